/* SPDX-License-Identifier: BSD-3-Clause */

/* Starts the jobs that the planner chooses, several at once, and answers those who wait for them.
 */

#ifndef LWCKV_SCHED_SCHED_H
#define LWCKV_SCHED_SCHED_H

#include "jobs/job.h"

#define SCHED_JOBS_MAX 16U

struct sched {
	struct workshop shop;
	struct pool jobs;
	struct plan_inputs inputs;
	/* plan_debt() as of the last commit. */
	double debt;
	/* Somebody waits for the runs below this id to reach the device. */
	uint64_t awaited_horizon;

	/* Grows with all that the planner must see. While `situation` stays, so does the plan. */
	uint64_t events;
	uint64_t situation;
	/* What the last poll saw of the parts that change by themselves. */
	struct need seen_need;
	uint64_t seen_snapshots;
	uint64_t seen_view;
	uint64_t seen_commits;
	uint64_t seen_bookmark;
	/* When the planner is next told the time. It was just now, before waiters are refused. */
	uint64_t time_ticks;
	bool time_is_fresh;
	/* When the jobs last had their turns, or 0 if none was running. */
	uint64_t ran_ticks;
	/* The last write, and when the store counts as idle if there is no other. */
	uint64_t seen_seq;
	uint64_t idle_ticks;
	/* Plans that an idle store still needs, to have looked at every window. */
	uint32_t windows_unseen;
	/* Jobs in a row that ran out of room. After one, they run one at a time. */
	uint32_t overruns;
	/* Plans in a row that found no job for what is needed. Each has looked at one window. */
	uint32_t windows_in_vain;

	struct walk walks[WALKS];
	/* The count of events that the walks have seen. */
	uint64_t walked_at;
	/* No purge starts before then, unless a writer needs one; nor while this is all that it
	 * could be for. */
	uint64_t purge_ticks;
	uint64_t purge_refused;
};

/* `parts` has the workshop's pointers, but for the last. It starts stopped. */
void sched_init(struct sched *sched, const struct workshop *parts, struct manifest *manifest,
		uint32_t jobs, struct arena *arena);

/* While it is stopped no job starts, and those that run are not throttled. */
static inline void
sched_set_stopped(struct sched *sched, bool stopped)
{
	sched->shop.committer.stopped = stopped;
}

static inline bool
sched_is_idle(const struct sched *sched)
{
	return sched->jobs.free == sched->jobs.count && !sched->shop.committer.running;
}

/* Gives the jobs their turns: for one slice, or for more after a long poll. */
bool sched_run(struct sched *sched);

/* Starts a job if one is due, and refuses the waiters whom none can help. */
bool sched_poll(struct sched *sched, uint64_t now);

/* Ends a pause after a failed read or write. */
void sched_retry_now(struct sched *sched);

/*
 * Has all runs that exist now flushed. They are gone when none is before the returned horizon. If
 * that is `awaited`, the limit on the background does not hold until then.
 */
uint64_t sched_drain(struct sched *sched, bool awaited);

/* Tells the planner what has expired. */
void sched_note_time(struct sched *sched);

/* What has failed or found nothing to do is tried again. */
void sched_reconsider(struct sched *sched);

/* A scan has read so many of the table's segments from the device and from PM; has passed so many
 * of its tombstones; has spent as much in the partition as a copy of so many records. */
void sched_note_scan(struct sched *sched, struct table *table, uint32_t read, uint32_t cached);
void sched_note_tombstones(struct sched *sched, struct table *table, uint32_t count);
void sched_note_buffer_scan(struct sched *sched, const struct partition *partition,
			    struct scan_debt *debt, uint64_t records);

/* Large values were ordered. A range tombstone is about to be added. */
void sched_note_orders(struct sched *sched);
void sched_note_range_delete(struct sched *sched);

/* Starts an idle walk. An empty key is no bound. It is idle again at its end. */
void sched_walk(struct sched *sched, enum walk_kind kind, struct key start, struct key end);
void sched_end_walk(struct sched *sched, enum walk_kind kind);

/* For sched_poll(): starts a purge if one is due, and moves the walks on. */
void walk_poll(struct sched *sched);

#endif
