/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/format.h"

#include "util/cause.h"
#include "util/crc.h"

#define FORMAT_SEED 0xffffffffU

void
format_head_init(struct format_head *head, const char *magic, const struct spdk_uuid *uuid)
{
	*head = (struct format_head){.version = FORMAT_VERSION, .uuid = *uuid};
	memcpy(head->magic, magic, sizeof(head->magic));
}

void
format_encode(void *to, const struct format_head *superblock, size_t bytes)
{
	memset(to, 0, FORMAT_SUPERBLOCK_BYTES);
	memcpy(to, superblock, bytes);
	crc_seal(FORMAT_SEED, to, FORMAT_SUPERBLOCK_BYTES);
}

bool
format_is_intact(const void *superblock, const char *magic)
{
	const struct format_head *head = superblock;

	return memcmp(head->magic, magic, sizeof(head->magic)) == 0 &&
	       crc_holds(FORMAT_SEED, superblock, FORMAT_SUPERBLOCK_BYTES);
}

int
format_check(const struct format_head *head, const char *what, bool writing)
{
	if (head->version != FORMAT_VERSION) {
		return fail(-EINVAL,
			    "%s has format %u, and this release reads %u: use a newer lwckv", what,
			    head->version, FORMAT_VERSION);
	}
	if ((head->incompatible & ~(FORMAT_FEATURE_LOG | FORMAT_FEATURE_POLICIES)) != 0) {
		return fail(-EINVAL,
			    "%s has features %#" PRIx64 " that this release cannot read: "
			    "use a newer lwckv",
			    what, head->incompatible);
	}
	if (writing && head->read_only_compatible != 0) {
		return fail(-EROFS,
			    "%s has features %#" PRIx64 " that this release cannot write: "
			    "use a newer lwckv",
			    what, head->read_only_compatible);
	}
	return 0;
}

uint32_t
format_salt(const struct spdk_uuid *uuid)
{
	return crc_bytes(FORMAT_SEED, uuid, sizeof(*uuid));
}

bool
format_is_blank(const uint8_t *bytes, size_t count)
{
	return count == 0 ||
	       ((bytes[0] == 0 || bytes[0] == 0xff) && memcmp(bytes, bytes + 1, count - 1) == 0);
}
