/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A zoned bdev in sparse memory, of any size, with the limits that zone_block lacks. It aborts on a
 * broken zone rule. Or else an ordinary one with placement handles, which records their use.
 */

#ifndef LWCKV_TEST_STORE_ZNS_H
#define LWCKV_TEST_STORE_ZNS_H

#include "spdk/stdinc.h"

struct zns_model {
	uint32_t zones;
	uint64_t zone_bytes;
	uint64_t capacity_bytes;
	uint32_t block_bytes;
	uint32_t active_max;
	uint32_t conventional_zones;
	/* Not 0: it shows no zones, and has so many reclaim unit handles. */
	uint32_t handles;
};

/* Of a drive with handles. */
struct zns_placements {
	uint64_t bytes[32];
	/* Writes without a handle; to a zone that has another's data and was not unmapped since. */
	uint64_t unplaced;
	uint64_t mixed;
	uint64_t unmaps;
};

struct zns;

struct zns *zns_create(const char *name, const struct zns_model *model);
void zns_free(struct zns *zns);

/* The medium outlasts its bdev. */
void zns_plug(struct zns *zns);
void zns_unplug(struct zns *zns, void (*done)(void *arg, int rc), void *arg);

/* As a power cut may: the first block of a write has reached each active zone. */
void zns_tear(struct zns *zns);

const struct zns_placements *zns_placements(const struct zns *zns);

uint32_t zns_active(const struct zns *zns);
/* The most zones that were active at once. */
uint32_t zns_active_peak(const struct zns *zns);

#endif
