/* SPDX-License-Identifier: BSD-3-Clause */

/* What the planner's files give each other. */

#ifndef LWCKV_PLAN_PLANNER_H
#define LWCKV_PLAN_PLANNER_H

#include "plan/plan.h"

/* A table is full at this many segments. */
#define PLAN_SEGMENTS_FULL (TABLE_SEGMENTS_MAX - 8)

enum plan_attempt {
	ATTEMPT_READY,
	ATTEMPT_NOTHING,
	ATTEMPT_WAIT,
	ATTEMPT_NO_ZONES,
	ATTEMPT_NO_SEGMENTS,
};

/* Kept free so that a division can always run. */
#define PLAN_TABLES_SPARE 8U

#define PLAN_WINDOW 1024U

/* Gives each index of the present window on so many items. */
#define PLAN_FOREACH(index, inputs, count) \
	for (uint32_t left_ = spdk_min(count, PLAN_WINDOW), \
		      (index) = (uint32_t)((uint64_t)(inputs)->window * left_ % (count)); \
	     left_ > 0; left_--, (index) = (index) + 1 < (count) ? (index) + 1 : 0)

/* The empty zones that a merge leaves for cleaning. */
#define PLAN_ZONES_AFTER_MERGE 2U

/* Those that a job leaves if it adds data to the device: enough to merge any table. */
uint32_t plan_zones_kept(const struct shape *shape, const struct zones *zones);

/* What the open zones have left, in zones. Only a plan of last resort counts on it. */
uint32_t plan_zones_in_pieces(const struct plan_inputs *inputs, const struct zones *zones);

/* Plans the job that empties or shrinks the table, or else one that must come before it. */
enum plan_attempt plan_relieve(const struct plan_inputs *inputs, struct table *table,
			       struct plan *plan);

/* The same for a table that is too full to take a segment. */
enum plan_attempt plan_unblock(const struct plan_inputs *inputs, struct table *table,
			       struct plan *plan);

/* Sets the plan's targets to the level's tables that overlap the range. */
void plan_targets(const struct level *level, struct key lower, struct key upper, struct plan *plan);

/* Checks that the targets are idle and that there is room. A full target is left in `full`. */
enum plan_attempt plan_admit(const struct plan_inputs *inputs, struct plan *plan,
			     struct table **full);

/* For an admitted plan: if it writes to an empty table of the last level, sets aside tables for
 * series. */
void plan_allow_series(const struct plan_inputs *inputs, struct plan *plan);

/* Of so many partitions that are due, the plan tries this many. */
#define PLAN_TRIES 12U

/* Shared runs count in part. */
struct partition_load {
	uint32_t chunks;
	uint32_t pmtables;
	uint64_t charge;
	uint64_t live;
	uint64_t records;
	uint64_t tombstones;
	/* Of any of its runs. `due`: it keeps the log too long. Scans have `paid` for fewer of
	 * these. */
	bool due;
	bool pmtables_paid;
	bool tombstones_paid;
	bool shared;
	bool unsure;
	bool busy;
};

struct partition_load plan_load(const struct buffer *buffer, const struct partition *partition);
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

/* Whether the last level is too full for the levels in use, and the store can have another. */
bool plan_needs_level(const struct plan_inputs *inputs);
enum plan_attempt plan_add_level(const struct plan_inputs *inputs, struct plan *plan);

/* Each of these plans a job of its kind, if one is due. */
enum plan_attempt plan_join(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_fewer_segments(const struct plan_inputs *inputs, struct plan *plan);
bool plan_copy(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_pm(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_zero_copy(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_weight_merge(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_shed(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_tidy(const struct plan_inputs *inputs, struct plan *plan);

/* Whether a partition is to be flushed for the sake of its tombstones. */
bool plan_drops_tombstones(const struct plan_inputs *inputs, struct partition_load load);

/* Plans the merge of the table's newest segments of like weight, and returns how many they are. */
uint32_t plan_group(struct table *table, struct plan *plan);

enum plan_attempt plan_direct(const struct plan_inputs *inputs, struct plan *plan);

/* Goes on with the collection in progress, or drops a table that needs none. */
enum plan_attempt plan_collect(const struct plan_inputs *inputs, struct plan *plan);
enum plan_attempt plan_start_collection(const struct plan_inputs *inputs, uint32_t zone,
					struct plan *plan);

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

uint32_t plan_tables_free(const struct plan_inputs *inputs);

/* The most records that it can write. */
uint64_t plan_records_max(const struct plan *plan);

/* What the last level's device has besides the live data and the reserve. */
uint64_t plan_spare_bytes(const struct shape *shape);

/* How far the level is on its way from where its sweep starts to where writers would stall. */
double plan_level_debt(const struct shape *shape, uint32_t index);

#endif
