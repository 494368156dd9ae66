/* SPDX-License-Identifier: BSD-3-Clause */

/* What the superblocks of PM and device have in common. */

#ifndef LWCKV_UTIL_FORMAT_H
#define LWCKV_UTIL_FORMAT_H

#include "spdk/stdinc.h"
#include "spdk/assert.h"
#include "spdk/uuid.h"

#define FORMAT_VERSION 1
/* Of those that an older release must refuse: the last writes are in a log on a bdev. */
#define FORMAT_FEATURE_LOG 1ULL
/* It has had lifetimes, prefix policies or bookmarks. */
#define FORMAT_FEATURE_POLICIES 2ULL
/* The checksum covers this much, so that later versions can add fields. */
#define FORMAT_SUPERBLOCK_BYTES 512U

/* Ids that are never issued twice: the epoch above these bits, and a counter in them. */
#define FORMAT_EPOCH_SHIFT 40
/* Ids have room above it, for a counter that overflows. */
#define FORMAT_EPOCH_MAX 16000000U

struct format_head {
	uint32_t crc;
	uint32_t version;
	char magic[8];
	/* Features that a reader who does not know them may ignore; may only read; must refuse. */
	uint64_t compatible;
	uint64_t read_only_compatible;
	uint64_t incompatible;
	struct spdk_uuid uuid;
};
SPDK_STATIC_ASSERT(sizeof(struct format_head) == 56, "part of the format");

void format_head_init(struct format_head *head, const char *magic, const struct spdk_uuid *uuid);

/* `to` receives FORMAT_SUPERBLOCK_BYTES: the superblock, zeros, and the checksum of both. */
void format_encode(void *to, const struct format_head *superblock, size_t bytes);

bool format_is_intact(const void *superblock, const char *magic);

/* Fails unless this release may open it so. */
int format_check(const struct format_head *head, const char *what, bool writing);

/* Seeds every checksum of a store, so that what an earlier one left behind is never valid. */
uint32_t format_salt(const struct spdk_uuid *uuid);

/* Whether the bytes are all 0x00, or all 0xff. */
bool format_is_blank(const uint8_t *bytes, size_t count);

#endif
