/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes commits to the manifest. */

#ifndef LWCKV_MANIFEST_LOG_H
#define LWCKV_MANIFEST_LOG_H

#include "manifest/edit.h"
#include "manifest/layout.h"

struct manifest {
	/* Of the side in use. */
	struct superblock superblock;
	struct manifest_state state;
	struct shape shape;
	struct zones *zones;

	/* Where the next page goes in each copy. Before the first commit of an open: nowhere. */
	struct manifest_place places[MANIFEST_COPIES];
	uint32_t chain;
	uint64_t pages_written;
	uint64_t pages_max;

	/* The commit in progress. */
	struct flow flow;
	struct flow *caller;
	const struct edit *edit;
	bool switching;
	uint32_t zone_cursor;
	/* The bytes that go into pages next: one table of the checkpoint, or at last the edit. */
	struct decoder source;
	bool source_is_last;
	struct table *checkpoint_table;
	struct edit table_edit;
	struct manifest_page *pages;
	struct device_io ios[MANIFEST_COPIES];
};

/* The superblock must be set. */
void manifest_init(struct manifest *manifest, struct zones *zones, struct arena *arena);

/*
 * As I/O of the caller: flushes the device, appends the edit, which ends with the state, and
 * flushes again. The shape must not change meanwhile; the caller applies the edit afterwards.
 */
void manifest_commit(struct manifest *manifest, const struct edit *edit, struct flow *caller);

#endif
