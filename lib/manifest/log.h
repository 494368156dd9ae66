/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes commits to the manifest. */

#ifndef LWCKV_MANIFEST_LOG_H
#define LWCKV_MANIFEST_LOG_H

#include "manifest/journal.h"
#include "manifest/layout.h"

/* The zones that a side has grown into, beyond its anchors. */
struct manifest_growth {
	struct zone_list zones;
	uint32_t count;
};

struct manifest {
	/* Of the side in use. */
	struct superblock superblock;
	struct manifest_state state;
	struct shape shape;
	/* Of all devices. The manifest is on the first. */
	struct zones *zones;
	/* Takes its place if there is no device. */
	struct journal journal;
	struct manifest_growth growth[MANIFEST_SIDES];
	/* Of the edits that jobs have made room for. */
	uint64_t pending_bytes;

	/* Where the next page goes. Before the first commit of an open: nowhere. */
	struct manifest_place place;
	uint32_t chain;
	uint64_t pages_left;

	/* The commit in progress. */
	struct flow flow;
	struct flow *caller;
	const struct edit *edit;
	uint64_t committed_generation;
	uint32_t attempts;
	bool switching;
	uint64_t pages_written;
	/* The bytes that go into pages next: a part of the checkpoint, or at last the edit. */
	struct decoder source;
	bool source_is_last;
	struct table *checkpoint_table;
	uint32_t checkpoint_zone;
	struct edit table_edit;
	struct manifest_page *pages;
	struct device_io ios[MANIFEST_COPIES];
};

/* The superblock must be set. */
void manifest_init(struct manifest *manifest, struct zones *zones, struct pm *pm,
		   struct arena *arena);

/* Besides its anchors. */
static inline uint32_t
manifest_zones(const struct manifest *manifest)
{
	return manifest->growth[0].count + manifest->growth[1].count;
}

/* Gives the zone to the side in use. It must not be in a list. */
void manifest_grow(struct manifest *manifest, struct zone *zone);

/*
 * Keeps enough zones empty for a new side that ends with edits of this many more bytes. Fails with
 * -ENOSPC, and changes nothing, if they are not there.
 */
int manifest_reserve(struct manifest *manifest, int64_t bytes);

/*
 * As I/O of the caller: flushes the devices, appends the edit, which ends with the state, and
 * flushes again. The shape must not change meanwhile; the caller applies the edit afterwards.
 * After DEVICE_REFUSED the edit may be on the device or not, so only the same edit may follow.
 * It is `catalogued` if it has the catalog.
 */
void manifest_commit(struct manifest *manifest, const struct edit *edit, bool catalogued,
		     struct flow *caller);

#endif
