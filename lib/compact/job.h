/* SPDX-License-Identifier: BSD-3-Clause */

/* A job in progress. Private to this folder. */

#ifndef LWCKV_COMPACT_JOB_H
#define LWCKV_COMPACT_JOB_H

#include "compact/compactor.h"
#include "dtable/builder.h"
#include "dtable/cursor.h"
#include "value/writer.h"

/* Keys at a quarter, a half and three quarters of a push-down. */
#define JOB_QUARTILES 3U

/* What a record counts for in a slice, besides its value. */
#define JOB_RECORD_BYTES 256U
#define JOB_PROBE_BYTES (16U << 10)
#define JOB_HOT_MAX 2048U

/* Ends a job that has changed nothing, and can run again after another. */
#define JOB_GAVE_WAY (-EAGAIN)

/* Does so much work. Returns like a step, with STEP_YIELD if there is more. */
typedef int (*job_slice_fn)(struct job *job, uint32_t bytes);

struct job {
	struct flow flow;
	struct compactor *compactor;
	struct plan plan;
	STAILQ_ENTRY(job) link;
	/* The PM that it is expected to free, and that it has freed. */
	uint32_t chunks;
	int64_t freed_chunks;

	/* Its change to the shape, and the extents that it holds until that is committed. */
	struct edit edit;
	int64_t manifest_bytes;
	struct extent *extents;
	uint32_t extent_count;
	struct stream_writer writer;
	/* The same for value tables. */
	struct ledger ledger;
	struct value_writer values;
	/* It found nothing to do, and has no commit. */
	bool idle;
	/* It reads the device. Lost ranges, which change under a worker, lie among its keys. */
	bool reads;
	bool near_loss;
	/* Tables that it has besides the plan's. */
	struct table *borrowed[2];
	bool has_tables;
	uint32_t divisions;
	bool balanced;

	/* On a worker. */
	struct work work;
	job_slice_fn slice;
	uint32_t slices_away;
	int slice_rc;
	char slice_cause[CAUSE_BYTES];

	/* Merging. */
	struct views views;
	/* The range tombstones that are durable. Up to `erased_seq`, no reader is older than they.
	 */
	struct erasures *erasures;
	uint64_t erased_seq;
	/* New pointers: a flush's own, with the one in the making, or the collection's. */
	struct notes *notes;
	struct notes own_notes;
	struct note *note;
	/* On the direct path: its orders, and the one in hand. */
	struct order_list orders;
	struct order *order;
	struct merge merge;
	struct source **sources;
	struct pmtable_cursor *pmtable_cursors;
	struct segment_cursor segment_cursors[TABLE_SEGMENTS_MAX];
	uint32_t segment_cursor_count;
	struct losses *losses;
	/* Keys that are still to be looked up in older samples: hash, length and bytes of each. */
	uint8_t probes[JOB_PROBE_BYTES + 12 + KEY_BYTES_MAX];
	uint32_t probe_bytes;
	uint32_t charge_max;
	/* The offsets of flushed records that are to keep a copy in PM. */
	uint64_t hot[JOB_HOT_MAX];
	uint32_t hot_count;
	bool keeps_hot;
	struct builder builder;
	bool building;
	bool finishing;

	/* Routing: the target that the output goes to, and the part of it if it is being divided.
	 */
	struct table *table;
	bool table_is_new;
	uint32_t cuts_left;
	/* That the job may still add: in all, and to this table or part. */
	uint32_t segments_left;
	uint32_t table_segments_left;
	uint32_t cut_key_bytes;
	uint64_t part_weight;
	uint64_t output_weight;
	/* What that is expected to come to. */
	uint64_t live_weight;
	struct key_buf quartiles[JOB_QUARTILES];
	uint32_t quartile_count;

	/* Within PM: the table in the making; the new runs, and the one that is being written. */
	struct pmtable_builder pmtable;
	struct run_list copies;
	struct run *copy;
	uint64_t dead_before;
	uint64_t sync_ticket;

	/* Cleaning: the next segment to look at, the one in hand, and the pages of it left to copy.
	 */
	uint32_t next_segment;
	struct segment *segment;
	uint32_t first_extent;
	uint32_t last_extent;
	uint32_t copy_offset;
	uint32_t copy_end;
	uint32_t copy_bytes;
	/* A read up to here has failed. */
	uint32_t careful_end;
	uint32_t attempts;
	struct segment_read read;
};

static inline struct job *
job_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct job, flow);
}

/* The stream that the job's output shares when its tables have none of their own. */
uint64_t job_shared_stream(const struct job *job);

/* Takes over the extents that the writer has filled. */
void job_keep_extents(struct job *job);

/* Lets other jobs have the job's tables. */
void job_release_tables(struct job *job);

/* Gives up the tables, segments and lost ranges that were set aside for the job. */
void job_unreserve_shape(struct job *job);

/* For a step that computes. A slice that may run anywhere must mind the flow's `away`. */
int job_run_here(struct job *job, job_slice_fn slice);
int job_run_anywhere(struct job *job, job_slice_fn slice);

/* Whether the limit on the background holds it up now. */
bool job_is_throttled(struct job *job);

/* Starts the merge with the plan's runs. */
void job_open_runs(struct job *job);

/* Whether anybody sees the record, given its key's next version or UINT64_MAX. */
bool job_sees(const struct job *job, const struct record *record, uint64_t newer_seq);

/* The same for the merge's record. */
bool job_sees_version(const struct job *job, const struct record *record);

/* At the commit: puts the copies into the buffer. */
int lazy_copy_adopt(struct job *job);

void job_init(struct job *job, struct compactor *compactor, struct arena *arena);
void job_start(struct compactor *compactor, const struct plan *plan);

/* As a job starts, and as it ends. */
void direct_take_orders(struct job *job);
void direct_return_orders(struct job *job, bool done);
void collect_close(struct job *job, int rc);

/* Starts a purge if one is due, and moves the walks on. */
void walk_poll(struct compactor *compactor);

/* Steps. */
int separate_open(struct flow *flow);
int separate_values(struct flow *flow);
int direct_write(struct flow *flow);
int collect_survey(struct flow *flow);
int collect_open(struct flow *flow);
int collect_ask_tree(struct flow *flow);
int collect_move(struct flow *flow);
int collect_drop(struct flow *flow);
int pipeline_open(struct flow *flow);
int pipeline_merge(struct flow *flow);
int pipeline_keep_hot(struct flow *flow);
int zero_copy_open(struct flow *flow);
int zero_copy_merge(struct flow *flow);
int zero_copy_store(struct flow *flow);
int lazy_copy_open(struct flow *flow);
int lazy_copy_merge(struct flow *flow);
int lazy_copy_sync(struct flow *flow);
int balance_source(struct flow *flow);
int clean_zone(struct flow *flow);
int commit_job(struct flow *flow);

void pipeline_close(struct job *job);

/* Starts the job's edit at its first target. */
void route_begin(struct job *job);

/* Whether the record, the first of its key, belongs in a new segment. */
bool route_ends_segment(const struct job *job, const struct record *record);

/* With no segment open: moves on to the table that takes the key, or cuts a new one for it. */
void route_to(struct job *job, struct key key);

void route_end(struct job *job);

/* How many segments of the current target stay. */
static inline uint32_t
route_older_segments(const struct job *job)
{
	return job->table == job->plan.source ? job->plan.kept_segments : job->table->segment_count;
}

/* Whether the current target holds nothing that stays, so that it can be cut. */
static inline bool
route_is_blank(const struct job *job)
{
	return route_older_segments(job) == 0;
}

/* Notes the key that was just added, if it may be in an older sample. There must be room. */
void estimate_key(struct job *job);

/* On the store's thread: adds what the noted keys make dead to the open segment. */
void estimate_keys(struct job *job);

/* Starts a commit, if one is due. */
void commit_poll(struct compactor *compactor);

/* Writes a stalled commit again. */
void commit_resume(struct compactor *compactor);
void commit_init(struct compactor *compactor, struct arena *arena);

#endif
