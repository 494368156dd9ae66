/* SPDX-License-Identifier: BSD-3-Clause */

/* What to rewrite next. It reads the store's state, changes nothing and does no I/O. */

#ifndef LWCKV_COMPACT_PLAN_H
#define LWCKV_COMPACT_PLAN_H

#include "buffer/buffer.h"
#include "manifest/shape.h"

#define PLAN_RUNS_MAX 64U
/* Flushing starts when less of PM than this is free, or about to be. */
#define PLAN_PM_FREE_PERCENT 20U

enum job_kind {
	/* Runs become segments of their level-1 tables. */
	JOB_FLUSH,
	/* A full table's records become segments of the tables below, which are not read. */
	JOB_PUSH_DOWN,
	/* A last-level table is merged in its place, and divided equally if it is large. */
	JOB_REWRITE,
	/* Two light neighbours become one table. No data moves. */
	JOB_JOIN,
	/* A zone's live segments are copied elsewhere. */
	JOB_CLEAN,
	JOB_KINDS,
};

struct plan {
	enum job_kind kind;
	/* The inputs: runs, oldest first, and a table that is emptied. Either may be missing. */
	struct run *runs[PLAN_RUNS_MAX];
	uint32_t run_count;
	struct table *source;
	/* The neighbouring tables that take the output. The source may be the one of them. */
	struct table *target;
	uint32_t target_count;
	/* A target that is empty, or the source, is divided into parts of this weight. */
	uint64_t part_weight;
	uint32_t cuts;
	/* The table that a sweep of its level has come to, if that is why the job runs. */
	const struct table *swept;
	/* The device that takes the output, and the zone to clean on it. */
	uint32_t device;
	uint32_t zone;

	/* An estimate of the output, and what must be set aside for it. */
	uint64_t weight;
	uint32_t zones;
	uint32_t segments;
};

struct plan_inputs {
	const struct shape *shape;
	const struct buffer *buffer;
	/* Runs below this id must go to the device. */
	uint64_t drain_horizon;
	/* A waiting writer needs this many free chunks. */
	uint32_t chunks_wanted;
	/* A writer would be refused on the estimate of live data, so that must be made exact. */
	bool auditing;
	/* What running jobs are doing, will free, and may take. */
	uint32_t running[JOB_KINDS];
	uint32_t chunks_flushing;
	uint32_t tables_reserved;
	uint32_t segments_reserved;
	/* Of many tables or zones, a plan looks at one window. This counts on to the next. */
	uint32_t window;
	/* For each level, the index of the table that reclaiming has come to. */
	uint32_t sweeps[LEVELS_MAX];
	/* Nothing else can be done, so a merge is tried even if it may not fit. */
	bool desperate;
};

enum plan_result {
	PLAN_READY,
	/* Nothing is due, or what is due waits for a running job. */
	PLAN_NOTHING,
	/* A flush or a writer has no room, and no job would make any. */
	PLAN_FULL,
};

enum plan_result plan_next(const struct plan_inputs *inputs, struct plan *plan);

/* Of the neighbours that no job has, the first of the two that weigh least together, or NULL. */
struct table *plan_lightest_pair(const struct plan_inputs *inputs, const struct level *level);

/* After this many windows, all tables and zones have been looked at. */
uint32_t plan_windows(const struct shape *shape);

/* A table is full at this many segments. */
#define PLAN_SEGMENTS_FULL (TABLE_SEGMENTS_MAX - 8)

/* The rest is shared by the planner's files. */

enum plan_attempt {
	ATTEMPT_READY,
	ATTEMPT_NOTHING,
	ATTEMPT_WAIT,
	ATTEMPT_NO_ZONES,
	ATTEMPT_NO_SEGMENTS,
};

#define PLAN_WINDOW 1024U

/* Gives each index of the present window on so many items. */
#define PLAN_FOREACH(index, inputs, count) \
	for (uint32_t left_ = spdk_min(count, PLAN_WINDOW), \
		      index = (uint32_t)((uint64_t)(inputs)->window * left_ % (count)); \
	     left_ > 0; left_--, (index) = (index) + 1 < (count) ? (index) + 1 : 0)

/* The empty zones that a merge leaves for cleaning. */
#define PLAN_ZONES_AFTER_MERGE 2U

/* Those that a job leaves if it adds data to the device: enough to merge any table. */
uint32_t plan_zones_kept(const struct shape *shape, const struct zones *zones);

/* Plans the job that empties or shrinks the table, or else one that must come before it. */
enum plan_attempt plan_relieve(const struct plan_inputs *inputs, struct table *table,
			       struct plan *plan);

/* Sets the plan's targets to the level's tables that overlap the range; `upper` may be NULL. */
void plan_targets(const struct level *level, struct key lower, const struct key *upper,
		  struct plan *plan);

/* Checks that the targets are idle and that there is room. A full target is left in `full`. */
enum plan_attempt plan_admit(const struct plan_inputs *inputs, struct plan *plan,
			     struct table **full);

/* How many tables the level can gain ahead of need. */
uint32_t plan_level_room(const struct plan_inputs *inputs, uint32_t level);

enum plan_attempt plan_flush(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_reclaim(const struct plan_inputs *inputs, uint32_t device, bool urgent,
			       struct plan *plan);

/* Plans a job that replaces estimates of dead records by facts, if any is in doubt. */
enum plan_attempt plan_audit(const struct plan_inputs *inputs, struct plan *plan);

/* The share of the table that is estimated to be dead, in thousandths. */
uint32_t plan_dead_permille(const struct shape *shape, const struct table *table);

static inline uint64_t
plan_live_weight(const struct shape *shape, const struct table *table)
{
	return table->weight * (1000 - plan_dead_permille(shape, table)) / 1000;
}

static inline uint32_t
plan_running(const struct plan_inputs *inputs)
{
	uint32_t count = 0;

	for (int kind = 0; kind < JOB_KINDS; kind++) {
		count += inputs->running[kind];
	}
	return count;
}

#endif
