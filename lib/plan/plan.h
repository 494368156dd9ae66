/* SPDX-License-Identifier: BSD-3-Clause */

/* What to rewrite next. It reads the store's state, changes nothing and does no I/O. */

#ifndef LWCKV_PLAN_PLAN_H
#define LWCKV_PLAN_PLAN_H

#include "buffer/buffer.h"
#include "plan/walk.h"
#include "manifest/shape.h"
#include "plan/kinds.h"
#include "space/space.h"

#define PLAN_RUNS_MAX 64U
/* Of one job's runs together. Any one run has fewer. */
#define PLAN_PMTABLES_MAX (3 * BUFFER_RUN_PMTABLES_MAX)
#define PLAN_ZERO_COPIES_MAX 3U
/* Each reads through many windows. */
#define PLAN_MERGES_MAX 2U

struct plan {
	enum job_kind kind;
	/* The inputs: runs, oldest first, and a table that is emptied. Either may be missing. */
	struct run *runs[PLAN_RUNS_MAX];
	uint32_t run_count;
	struct table *source;
	/* So many of its oldest segments stay as they are. */
	uint32_t kept_segments;
	/* So many of the target's oldest are dropped unread. */
	uint32_t shed_segments;
	/* The neighbouring tables that take the output. The source may be the one of them. */
	struct table *target;
	uint32_t target_count;
	/* A target that is empty, or the source, is divided into parts of this weight. */
	uint64_t part_weight;
	uint32_t cuts;
	/* Besides those, for keys that turn out to have been written in order. */
	uint32_t series_cuts;
	/* The table that a sweep of its level has come to, if that is why the job runs. */
	const struct table *swept;
	/* The device that takes the output, and the zone to clean or collect. */
	uint32_t device;
	uint32_t zone;

	/* An estimate of the output, and what must be set aside for it. */
	uint64_t weight;
	uint32_t zones;
	uint32_t segments;
	uint32_t chunks;
	/* The same for what goes to value tables. */
	uint64_t value_bytes;
	uint32_t value_zones;
	/* The runs' PMTables. */
	uint32_t sources;
	/* For a copy: it has all of a partition's runs; nothing older lies beneath them. */
	bool whole;
	bool drops_tombstones;
	/* For a zero-copy merge: the run, and its tables, newest first. */
	struct run *merging;
	struct pmtable *pmtables[PMTABLE_FAN_IN];
	/* To split, or to join with the next. */
	uint32_t partition;
};

struct collection;
struct orders;

struct plan_inputs {
	const struct shape *shape;
	const struct buffer *buffer;
	const struct orders *orders;
	const struct collection *collection;
	/* WALKS of them. */
	const struct walk *walks;
	const struct space *space;
	uint32_t snapshots;
	uint32_t running[JOB_KINDS];
	/* Of many tables or zones, a plan looks at one window. This counts on to the next. */
	uint32_t window;
	/* For each level, the index of the table that reclaiming has come to. */
	uint32_t sweeps[LEVELS_MAX];
	/* Scans have paid for a merge. */
	bool scanned;
	/* Nothing was written for a while. */
	bool idle;
	/* A read has failed, so no job that reads the device starts for now. */
	bool resting;
	/* The last job ran out of room, so PM is flushed and not copied. */
	bool careful;
	/* Nothing else can be done, so a merge is tried even if it may not fit. */
	bool last_resort;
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

/* Whether scans have paid for a merge of the table's segments, and that could start. */
bool plan_scans_have_paid(const struct plan_inputs *inputs, const struct table *table);

/* Whether they have paid for its tombstones to go. */
bool plan_scans_have_paid_for_tombstones(const struct table *table);

/* What they must pay for a copy or a flush of the partition, in records. */
uint64_t plan_partition_price(const struct plan_inputs *inputs, const struct partition *partition);

/* How many partitions splitting may make. */
uint32_t plan_partitions_max(const struct buffer *buffer);

/* After this many windows, all tables and zones have been looked at. */
uint32_t plan_windows(const struct shape *shape);

/* From 0, while the sweeps of the levels keep up, to 1. */
double plan_debt(const struct shape *shape);

/* About how many staged values one flush can move. Each takes a note of PLAN_NOTE_BYTES. */
#define PLAN_NOTE_BYTES 64U

static inline uint32_t
plan_flush_values_max(const struct geometry *geometry)
{
	return (uint32_t)(geometry->table_bytes / 1024) + 1024;
}

/* With fewer, streams of values are not worth a zone each. */
#define PLAN_ZONES_FEW 100U

/* How many tables the level can gain ahead of need. */
uint32_t plan_level_room(const struct plan_inputs *inputs, uint32_t level);

/* The share of its zone that collecting the table now would free, in thousandths. */
uint32_t plan_value_gain(const struct plan_inputs *inputs, const struct value_table *table,
			 uint64_t oldest_pointer);

/* The share of the table that is estimated to be dead, in thousandths. */
uint32_t plan_dead_permille(const struct shape *shape, const struct table *table);

static inline uint64_t
plan_live_weight(const struct shape *shape, const struct table *table)
{
	return table->weight * (1000 - plan_dead_permille(shape, table)) / 1000;
}

/* Less of its output in order is not worth a table. */
static inline uint64_t
plan_series_weight(const struct plan *plan)
{
	return spdk_max(plan->weight / SERIES_PER_JOB_MAX, SERIES_BYTES_MIN);
}

/* A push-down. */
static inline bool
plan_descends(const struct plan *plan)
{
	return plan->source != NULL && plan->source->level != plan->target->level;
}

static inline bool
plan_reads_device(const struct plan *plan)
{
	return job_kind_has(plan->kind, TRAIT_READS) ||
	       (plan->source != NULL && plan->source->segment_count > plan->kept_segments);
}

static inline bool
plan_must_rest(const struct plan_inputs *inputs, const struct plan *plan)
{
	return inputs->resting && plan_reads_device(plan);
}

static inline uint32_t
plan_running_with(const struct plan_inputs *inputs, enum job_trait trait)
{
	uint32_t count = 0;

	for (int kind = 0; kind < JOB_KINDS; kind++) {
		count += job_kind_has(kind, trait) ? inputs->running[kind] : 0;
	}
	return count;
}

static inline uint32_t
plan_merging(const struct plan_inputs *inputs)
{
	return plan_running_with(inputs, TRAIT_MERGES);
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
