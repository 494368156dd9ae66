/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A job: one piece of background work, from its plan to its commit. This has what all kinds share:
 * the locks and the room that a job holds, its tools, and its change. Each kind is a file with a
 * struct job_ops, and is listed in plan/kinds.h.
 */

#ifndef LWCKV_JOBS_JOB_H
#define LWCKV_JOBS_JOB_H

#include "commit/commit.h"
#include "dtable/cursor.h"
#include "merge/notes.h"
#include "merge/output.h"
#include "mvcc/mvcc.h"
#include "space/throttle.h"
#include "util/workers.h"
#include "value/collection.h"
#include "value/fetch.h"
#include "value/orders.h"
#include "value/writer.h"

/* Ends a job that has changed nothing, and can run again after another. */
#define JOB_GAVE_WAY (-EAGAIN)

/* Shared streams, after those of the levels: for what is rewritten, and what is cleaned. */
#define JOB_STREAM_REWRITTEN (LEVELS_MAX + 1)
#define JOB_STREAM_CLEANED (LEVELS_MAX + 2)

struct job_counters {
	uint64_t jobs[JOB_KINDS];
	uint64_t written_bytes[JOB_KINDS];
	uint64_t divisions;
	uint64_t balances;
	uint64_t expired_segments;
	uint64_t bookmarks_dropped;
	/* The PM that flushes and copies have given back. */
	uint64_t retired_chunks;
	uint64_t merged_entries;
	uint64_t filters_ored;
	uint64_t hot_kept;
	uint64_t worker_slices;
	uint64_t collected_values;
	uint64_t lent_bytes;
	uint64_t damaged_pieces;
};

/* What a store's jobs work on and with. */
struct workshop {
	struct shape *shape;
	struct buffer *buffer;
	struct dtables *dtables;
	struct fetcher *fetcher;
	struct orders *orders;
	struct health *health;
	struct mvcc *mvcc;
	struct space *space;
	struct throttle *throttle;
	const struct plan_inputs *inputs;

	/* Of the jobs and the commit. */
	struct flow_queue queue;
	struct committer committer;
	struct collection collection;
	/* NULL if there are none. */
	struct workers *workers;
	/* For segments and value tables. */
	uint64_t next_id;
	/* A job has had a slice of this poll. */
	bool sliced;
	/* What a kind's `init` has made. */
	void *shared[JOB_KINDS];
	struct job_counters counters;
};

struct job;

struct job_ops {
	/* Ends with job_commit(), if the kind changes the shape. */
	const struct step *steps;
	/* In place of steps: does all at once, with no job. */
	int (*run_now)(struct workshop *shop, const struct plan *plan);
	/* Of `job->state`, which starts as zeros. */
	size_t state_bytes;
	/* May be NULL. At the open: makes what all jobs of the kind share. */
	void *(*init)(struct workshop *shop, struct arena *arena);
	/* May be NULL. In the turn of its plan; when its change is durable; at its end, well or
	 * not. */
	void (*start)(struct job *job);
	void (*durable)(struct job *job);
	void (*end)(struct job *job, int rc);
	/* Writers wait for it, or it stays in PM, so the limit on the background does not hold. */
	bool unthrottled;
	/* It does no I/O, so it says nothing of the device's health. */
	bool in_pm;
	/* It frees no room, so what has failed for lack of that will again. */
	bool frees_nothing;
	/* Nothing is wrong if it runs out of room. */
	bool optional;
	/* It is short, so a commit waits for half of those that are running. */
	bool shares_commits;
};

#define JOB_KIND_OPS(kind, name, traits) extern const struct job_ops g_##name##_job;
JOB_KIND_TABLE(JOB_KIND_OPS)

extern const struct job_ops *const g_job_ops[JOB_KINDS];

/* Works for up to `budget_bytes`. Returns like a step, with STEP_YIELD if there is more to do. */
typedef int (*job_slice_fn)(struct job *job, uint32_t budget_bytes);

struct job {
	struct flow flow;
	struct workshop *shop;
	const struct job_ops *ops;
	struct plan plan;
	void *state;
	/* It reads the device. It has found nothing to do, and has no commit. */
	bool reads;
	bool idle;

	/* Held until its change is durable: tables besides the plan's, and room in the shape. */
	bool has_tables;
	struct table *borrowed[2];
	struct room shape_room;
	/* Held until its end. */
	struct room pm_room;
	struct change change;
	struct ledger ledger;

	/* Tools, whose memory any kind may use. */
	struct loop loop;
	struct source **sources;
	struct pmtable_cursor *pmtable_cursors;
	struct segment_cursor segment_cursors[TABLE_SEGMENTS_MAX];
	uint32_t segment_cursor_count;
	struct output output;
	struct value_writer values;
	struct notes notes;
	struct pmtable_builder pmtable;

	/* While a worker has it. */
	struct work work;
	job_slice_fn slice;
	uint32_t slices_away;
	int slice_rc;
	char slice_cause[CAUSE_BYTES];
};

static inline struct job *
job_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct job, flow);
}

/* Once the workshop's pointers are set. */
void workshop_init(struct workshop *shop, struct manifest *manifest, struct arena *arena);
void job_init(struct job *job, struct workshop *shop, struct arena *arena);

/* Takes what the plan names, and runs the kind's steps. `done` must call job_end(). */
void job_start(struct job *job, const struct job_ops *ops, const struct plan *plan,
	       void (*done)(struct flow *flow, int rc));
void job_end(struct job *job, int rc);

/* The rest is for the kinds. */

/* A step: waits until the job's change is applied. */
int job_commit(struct flow *flow);

/* For a step that computes. A slice that may run anywhere must mind the flow's `away`. */
int job_run_here(struct job *job, job_slice_fn slice);
int job_run_anywhere(struct job *job, job_slice_fn slice);

/* Whether the limit on the background holds it up now. */
bool job_is_throttled(struct job *job);

/* Starts the loop's inputs with the plan's runs. */
void job_open_runs(struct job *job);

/* The same, and with the segments of the plan's source; begins the output. Returns 0 or
 * STEP_BLOCKED. */
int job_open_tables(struct job *job, uint64_t shared_stream, bool moves_values);
void job_close_tables(struct job *job);

/* For a step after that: runs the slice, and at its end closes the inputs and ends the output. */
int job_merge_tables(struct job *job, job_slice_fn slice);

/* A step: that with a sink which only passes the records on to the output. */
int job_merge_plainly(struct flow *flow);

/* The parts of that sink. */
int job_output_key(void *job, const struct record *record);
int job_output_keep(void *job, struct source *source);
void job_output_drop(void *job, struct source *source);
int job_output_end(void *job);

#endif
