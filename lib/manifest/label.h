/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The label of a capacity device, or of the log's: the superblock, in each of its first two zones.
 * Every writable open stamps both in turn: with its epoch before its first commit, so that an older
 * copy of this device is noticed, and with that commit's number after it, for one of the first.
 */

#ifndef LWCKV_MANIFEST_LABEL_H
#define LWCKV_MANIFEST_LABEL_H

#include "manifest/edit.h"
#include "manifest/layout.h"

struct labeller {
	struct flow flow;
	struct flow *caller;
	struct zones *zones;
	struct superblock superblock;
	uint32_t copy;
	uint32_t last_copy;
	uint32_t attempts;
	void *page;
	struct device_io io;
};

/* Once the drive has broken one of the zones, the other's copy is left as it is. */
static inline bool
label_is_stamped(const struct zones *zones)
{
	return zones->zones[0].state != ZONE_BROKEN && zones->zones[1].state != ZONE_BROKEN;
}

/*
 * As I/O of the caller. `page` is DMA memory. The copy that was read is written last, since a crash
 * may have cost the other.
 */
void label_write(struct labeller *labeller, struct zones *zones,
		 const struct superblock *superblock, const struct manifest_state *state,
		 uint32_t copy_read, void *page, struct flow *caller);

#endif
