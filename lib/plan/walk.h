/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A walk has everything in a key range rewritten that is older than itself: the runs, and then the
 * tables, level by level. One purges what range tombstones cover, and the other is an operator's.
 */

#ifndef LWCKV_PLAN_WALK_H
#define LWCKV_PLAN_WALK_H

#include "buffer/buffer.h"
#include "manifest/shape.h"

enum walk_kind {
	WALK_PURGE,
	WALK_MANUAL,
	WALKS,
};

enum walk_stage {
	WALK_IDLE,
	WALK_RUNS,
	WALK_TABLES,
	/* A purge goes on to the hot copies and its commit; the other to the value tables. */
	WALK_HOT,
	WALK_COMMIT,
	WALK_VALUES,
};

struct walk {
	enum walk_stage stage;
	/* It is at something that needs a job. */
	bool waiting;
	/* For a purge: the last range tombstone that it is for. */
	uint64_t purge_seq;
	/* Runs from this id on are newer than it, and segments and value tables than its stage. */
	uint64_t horizon;
	uint64_t first_id;
	uint32_t level;
	/* A hot bucket, or a zone. */
	uint32_t index;
	struct key_buf start;
	struct key_buf position;
	struct key_buf end;
	uint64_t start_ticks;
};

/* Such a run is copied where the data stays in PM, and otherwise flushed. */
bool walk_wants_run(const struct walk *walk, const struct shape *shape, const struct buffer *buffer,
		    const struct run *run);

/* In thousandths. */
uint32_t walk_progress(const struct walk *walk, const struct shape *shape);

#endif
