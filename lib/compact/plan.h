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

/* What a table of the level may weigh before it is full: a zone, or more if there is room. */
uint64_t plan_table_room(const struct shape *shape, uint32_t level);

/* From 0, while the sweeps of the levels keep up, to 1. */
double plan_debt(const struct shape *shape);

/* About how many staged values one flush can move. Each takes a note of PLAN_NOTE_BYTES. */
#define PLAN_NOTE_BYTES 56U

static inline uint32_t
plan_flush_values_max(const struct geometry *geometry)
{
	return (uint32_t)(geometry->table_bytes / 1024) + 1024;
}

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
		      (index) = (uint32_t)((uint64_t)(inputs)->window * left_ % (count)); \
	     left_ > 0; left_--, (index) = (index) + 1 < (count) ? (index) + 1 : 0)

/* The empty zones that a merge leaves for cleaning. */
#define PLAN_ZONES_AFTER_MERGE 2U

/* With fewer, streams of values are not worth a zone each. */
#define PLAN_ZONES_FEW 100U

/* Those that a job leaves if it adds data to the device: enough to merge any table. */
uint32_t plan_zones_kept(const struct shape *shape, const struct zones *zones);

/* What the open zones have left, in zones. Only a desperate plan counts on it. */
uint32_t plan_zones_in_pieces(const struct plan_inputs *inputs, const struct zones *zones);

/* Plans the job that empties or shrinks the table, or else one that must come before it. */
enum plan_attempt plan_relieve(const struct plan_inputs *inputs, struct table *table,
			       struct plan *plan);

/* The same for a table that is too full to take a segment. */
enum plan_attempt plan_unblock(const struct plan_inputs *inputs, struct table *table,
			       struct plan *plan);

/* Sets the plan's targets to the level's tables that overlap the range; `upper` may be NULL. */
void plan_targets(const struct level *level, struct key lower, const struct key *upper,
		  struct plan *plan);

/* Checks that the targets are idle and that there is room. A full target is left in `full`. */
enum plan_attempt plan_admit(const struct plan_inputs *inputs, struct plan *plan,
			     struct table **full);

/* How many tables the level can gain ahead of need. */
uint32_t plan_level_room(const struct plan_inputs *inputs, uint32_t level);

/* Of so many partitions that are due, the plan tries this many. */
#define PLAN_TRIES 12U

/* Shared runs count in part. */
struct partition_load {
	uint32_t chunks;
	uint32_t pmtables;
	uint64_t charge;
	uint64_t live;
	/* Of any of its runs. */
	bool shared;
	bool unsure;
	bool busy;
};

struct partition_load plan_load(const struct partition *partition);
bool plan_is_walked(const struct plan_inputs *inputs, const struct partition *partition);
bool plan_pm_is_filling(const struct plan_inputs *inputs);

/* Whether PM has room for all that is live in it, so that copies take the place of flushes. */
bool plan_keeps_all(const struct plan_inputs *inputs);

static inline uint32_t
plan_most_urgent(const uint64_t *urges, uint32_t count)
{
	uint32_t best = 0;

	for (uint32_t i = 1; i < count; i++) {
		best = urges[i] > urges[best] ? i : best;
	}
	return best;
}

typedef uint64_t (*plan_score_fn)(const struct shape *shape, const struct table *table);

/* Of the tables in these levels that no job has, the one that scores highest above 0, or NULL. */
struct table *plan_best_table(const struct plan_inputs *inputs, uint32_t first_level,
			      uint32_t end_level, plan_score_fn score_of);

enum plan_attempt plan_pm(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_zero_copy(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_weight_merge(const struct plan_inputs *inputs, struct plan *plan);

/* Plans the merge of the table's newest segments of like weight, and returns how many they are. */
uint32_t plan_group(struct table *table, struct plan *plan);

enum plan_attempt plan_direct(const struct plan_inputs *inputs, struct plan *plan);

/* Goes on with the collection in progress, or drops a table that needs none. */
enum plan_attempt plan_collect(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_start_collection(const struct plan_inputs *inputs, uint32_t zone,
					struct plan *plan);

/* The share of its zone that collecting the table now would free, in thousandths. */
uint32_t plan_value_gain(const struct plan_inputs *inputs, const struct value_table *table,
			 uint64_t oldest_pointer);

/* The zone of the table with the most of that. */
uint32_t plan_deadest_values(const struct plan_inputs *inputs, uint32_t *gain);

uint32_t plan_value_zones(const struct shape *shape, uint64_t bytes);

/* Relieves tables in turn before they fill, since an even load would fill them all at once. */
enum plan_attempt plan_stagger(const struct plan_inputs *inputs, struct plan *plan);

/* With `copying`, PM is making room by itself. */
enum plan_attempt plan_flush(const struct plan_inputs *inputs, bool copying, struct plan *plan);
/* The last resort: that pointer keeps all value tables written since from being collected. */
enum plan_attempt plan_flush_oldest_pointer(const struct plan_inputs *inputs, struct plan *plan);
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
