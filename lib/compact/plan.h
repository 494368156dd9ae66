/* SPDX-License-Identifier: BSD-3-Clause */

/* What to rewrite next. It reads the store's state, changes nothing and does no I/O. */

#ifndef LWCKV_COMPACT_PLAN_H
#define LWCKV_COMPACT_PLAN_H

#include "buffer/buffer.h"
#include "compact/walk.h"
#include "manifest/shape.h"

#define PLAN_RUNS_MAX 64U
/* Of one job's runs together. Any one run has fewer. */
#define PLAN_PMTABLES_MAX (3 * BUFFER_RUN_PMTABLES_MAX)
#define PLAN_ZERO_COPIES_MAX 3U
/* Each reads through many windows. */
#define PLAN_MERGES_MAX 2U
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
	/* A table's newest segments become one. */
	JOB_WEIGHT_MERGE,
	/* Large values go straight to value tables. */
	JOB_DIRECT,
	/* The three steps of a value table's collection. */
	JOB_SURVEY,
	JOB_COLLECT,
	JOB_DROP_VALUES,
	/* Range tombstones that cover nothing any more are forgotten. */
	JOB_PURGE,
	/* The rest stay within PM. A run's PMTables of equal weight become one. */
	JOB_ZERO_COPY,
	/* The live records of some runs are copied to new ones. */
	JOB_LAZY_COPY,
	/* These two only change bounds, at once. */
	JOB_SPLIT_PARTITION,
	JOB_JOIN_PARTITIONS,
	/* All runs are to be flushed, since their pointers hold up collection. */
	JOB_DRAIN,
	JOB_KINDS,
};

struct plan {
	enum job_kind kind;
	/* The inputs: runs, oldest first, and a table that is emptied. Either may be missing. */
	struct run *runs[PLAN_RUNS_MAX];
	uint32_t run_count;
	struct table *source;
	/* So many of its oldest segments stay as they are. */
	uint32_t kept_segments;
	/* The neighbouring tables that take the output. The source may be the one of them. */
	struct table *target;
	uint32_t target_count;
	/* A target that is empty, or the source, is divided into parts of this weight. */
	uint64_t part_weight;
	uint32_t cuts;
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
	uint32_t snapshots;
	/* Runs below this id must go to the device. */
	uint64_t drain_horizon;
	/* A waiting writer needs this many free chunks. */
	uint32_t chunks_wanted;
	/* A writer would be refused on the estimate of live data, so that must be made exact. */
	bool auditing;
	/* What running jobs are doing, will free, and may take. */
	uint32_t running[JOB_KINDS];
	uint32_t chunks_flushing;
	uint32_t chunks_reserved;
	uint32_t tables_reserved;
	uint32_t segments_reserved;
	/* Of many tables or zones, a plan looks at one window. This counts on to the next. */
	uint32_t window;
	/* For each level, the index of the table that reclaiming has come to. */
	uint32_t sweeps[LEVELS_MAX];
	/* Scans have paid for a merge. */
	bool scanned;
	/* A read has failed, so no job that reads the device starts for now. */
	bool resting;
	/* The last job ran out of room. */
	bool cramped;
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

/* Counts a scan of the table. Returns whether a merge of its segments is due, and could start. */
bool plan_note_scan(const struct plan_inputs *inputs, struct table *table);

/* How many partitions splitting may make. */
uint32_t plan_partitions_max(const struct buffer *buffer);

/* After this many windows, all tables and zones have been looked at. */
uint32_t plan_windows(const struct shape *shape);

/* From 0, while the sweeps of the levels keep up, to 1. */
double plan_debt(const struct shape *shape);

/* About how many staged values one flush can move. Each takes a note of PLAN_NOTE_BYTES. */
#define PLAN_NOTE_BYTES 56U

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

static inline bool
plan_reads_device(const struct plan *plan)
{
	return plan->kind == JOB_CLEAN || plan->kind == JOB_SURVEY || plan->kind == JOB_COLLECT ||
	       (plan->source != NULL && plan->source->segment_count > plan->kept_segments);
}

static inline bool
plan_must_rest(const struct plan_inputs *inputs, const struct plan *plan)
{
	return inputs->resting && plan_reads_device(plan);
}

/* Jobs that read whole segments. */
static inline uint32_t
plan_merging(const struct plan_inputs *inputs)
{
	return inputs->running[JOB_PUSH_DOWN] + inputs->running[JOB_REWRITE] +
	       inputs->running[JOB_WEIGHT_MERGE];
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
