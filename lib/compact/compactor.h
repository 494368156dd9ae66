/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs the jobs that the planner picks, several at once, and commits them. */

#ifndef LWCKV_COMPACT_COMPACTOR_H
#define LWCKV_COMPACT_COMPACTOR_H

#include "compact/collect.h"
#include "compact/direct.h"
#include "compact/plan.h"
#include "compact/retry.h"
#include "compact/views.h"
#include "value/trie.h"
#include "util/workers.h"
#include "dtable/seek.h"
#include "manifest/log.h"

#define COMPACTOR_JOBS_MAX 16U
struct compactor_counters {
	uint64_t jobs[JOB_KINDS];
	uint64_t written_bytes[JOB_KINDS];
	uint64_t divisions;
	uint64_t balances;
	uint64_t commits;
	/* The PM that flushes and copies have given back. */
	uint64_t retired_chunks;
	uint64_t merged_entries;
	uint64_t filters_ored;
	uint64_t hot_kept;
	uint64_t worker_slices;
	uint64_t collected_values;
	uint64_t lent_bytes;
	uint64_t throttled_polls;
	uint64_t damaged_pieces;
};

enum throttle_kind {
	THROTTLE_JOBS,
	THROTTLE_VERIFY,
	THROTTLES,
};

/* The bytes that may be moved now, and when that was worked out. */
struct throttle {
	double credit_bytes;
	uint64_t ticks;
};

struct job;

/* One commit is in progress at a time, and takes all the jobs that were waiting for it. */
struct commit {
	struct flow flow;
	bool running;
	/* Its edit is whole, and may be on the device. Its write has failed, and is to be repeated.
	 */
	bool composed;
	bool stalled;
	STAILQ_HEAD(job_list, job) waiting;
	struct job_list jobs;
	/* Waits for a commit of its own, which need not hold a job. */
	struct flow *caller;
	uint32_t flags;
	struct edit edit;
	uint64_t sync_ticket;
	/* Not 0: the next commit moves the sequence number on to this, and writes wait for that. */
	uint64_t advance_seq;
};

struct compactor {
	/* The jobs' and the commit's. */
	struct flow_queue queue;
	/* A job has had a slice of this poll. */
	bool sliced;
	/* NULL if there are none. */
	struct workers *workers;
	struct manifest *manifest;
	struct shape *shape;
	struct buffer *buffer;
	struct dtables *dtables;
	struct views views;
	struct trie trie;
	struct orders orders;
	struct collection collection;
	struct walk walks[WALKS];
	/* The count of events that the walks have seen. */
	uint64_t walked_at;
	/* No purge starts before then, unless a writer wants one; nor while this is all that it
	 * could be for. */
	uint64_t purge_ticks;
	uint64_t purge_refused;
	/* A limit on the background, or 0. A verify and the jobs get half each while both run. */
	uint64_t bytes_per_second;
	struct throttle throttles[THROTTLES];
	bool verifying;
	uint64_t awaited_horizon;

	struct plan_inputs inputs;
	/* plan_debt() as of the last commit. */
	double debt;
	struct pool jobs;
	struct commit commit;
	uint64_t next_segment_id;
	/* Lost ranges that jobs have found, and not yet committed. */
	uint32_t loss_bytes_pending;
	/* What the last plan was made for. While it stays the same, so does the plan. */
	uint64_t planned_for;
	uint64_t events;
	/* What the partitions follow. */
	uint64_t level1_reshapes;

	/* No new job starts. */
	bool paused;
	/* Jobs in a row that ran out of space. After one, they run one at a time. */
	uint32_t cramped;
	/* Plans in a row that found no job for what is wanted, and whether that covers all windows.
	 */
	uint32_t fruitless;
	bool stuck;
	struct retry retry;
	/* The error that stopped all writing. Only DEVICE_REFUSED passes. Without one, `cause` is
	 * that of the failure which `retry` waits out. */
	int rc;
	char cause[CAUSE_BYTES];
	struct compactor_counters counters;
};

/* It starts paused. */
void compactor_init(struct compactor *compactor, struct manifest *manifest, struct buffer *buffer,
		    struct dtables *dtables, struct fetcher *fetcher, uint32_t jobs,
		    struct arena *arena);

/* Gives the jobs their turns, until one has had a slice. */
bool compactor_run(struct compactor *compactor);

/* Starts a job, if one is due. */
bool compactor_poll(struct compactor *compactor);

/* A scan reads the table. */
void compactor_note_scan(struct compactor *compactor, struct table *table);

/* Says what the first waiting writer needs: free chunks, or an exact figure of the live data. */
void compactor_want(struct compactor *compactor, uint32_t chunks, bool audit);

/* Has all runs that exist now flushed. They are gone when none is before the returned horizon. */
uint64_t compactor_drain(struct compactor *compactor);

/* The same for a caller who waits, so the limit on the background does not hold until then. */
uint64_t compactor_await_drain(struct compactor *compactor);

/* What has failed or found nothing to do is tried again. */
void compactor_reconsider(struct compactor *compactor);

/* A reader begins, or ends. */
void compactor_add_view(struct compactor *compactor, uint64_t seq);
void compactor_remove_view(struct compactor *compactor, uint64_t seq);

/* Takes a range tombstone, which is in the buffer. There must be room. */
void compactor_erase(struct compactor *compactor, struct key lower, struct key upper, uint64_t seq);

/* Starts an idle walk. An empty key is no bound. It is idle again at its end. */
void compactor_walk(struct compactor *compactor, enum walk_kind kind, struct key start,
		    struct key end);
void compactor_end_walk(struct compactor *compactor, enum walk_kind kind);

/* Counts what the background has moved. Returns whether it must pause. */
bool compactor_throttle(struct compactor *compactor, enum throttle_kind kind, uint64_t bytes);

/* Keeps the first error that will not pass, with the current cause. No commit starts after one. */
void compactor_fail(struct compactor *compactor, int rc);

/* Returns that error, with its cause, or 0. */
static inline int
compactor_check(const struct compactor *compactor)
{
	return compactor->rc != 0 ? fail(compactor->rc, "%s", compactor->cause) : 0;
}

static inline bool
compactor_refuses_writes(const struct compactor *compactor)
{
	return compactor->rc != 0 || compactor->retry.refusing;
}

static inline bool
compactor_is_idle(const struct compactor *compactor)
{
	return compactor->jobs.free == compactor->jobs.count && !compactor->commit.running;
}

/* As I/O of the caller: commits the manifest's state with these flags, while no job runs. */
void compactor_commit_state(struct compactor *compactor, uint32_t flags, struct flow *caller);

/* Gives the buffer's partitions the bounds of the level-1 tables, as far as there are partitions.
 */
int compactor_repartition(struct compactor *compactor);

#endif
