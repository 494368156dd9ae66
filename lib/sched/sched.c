/* SPDX-License-Identifier: BSD-3-Clause */

#include "sched/sched.h"

#include "spdk/env.h"
#include "spdk/log.h"

/* After so many jobs in a row have run out of room, none is tried until something changes. */
#define SCHED_OVERRUNS_MAX (2 * SCHED_JOBS_MAX)

void
sched_init(struct sched *sched, const struct workshop *parts, struct manifest *manifest,
	   uint32_t jobs, struct arena *arena)
{
	*sched = (struct sched){
		.shop = *parts,
		.inputs = {.shape = parts->shape,
			   .buffer = parts->buffer,
			   .orders = parts->orders,
			   .collection = &sched->shop.collection,
			   .walks = sched->walks,
			   .space = parts->space},
		.seen_bookmark = UINT64_MAX,
	};
	sched->shop.inputs = &sched->inputs;
	workshop_init(&sched->shop, manifest, arena);
	pool_init(&sched->jobs, arena, jobs, sizeof(struct job));
	for (uint32_t i = 0; i < jobs && arena->rc == 0; i++) {
		job_init(pool_object(&sched->jobs, i), &sched->shop, arena);
	}
}

static void
sched_job_done(struct flow *flow, int rc)
{
	struct job *job = job_of(flow);
	struct sched *sched = SPDK_CONTAINEROF(job->shop, struct sched, shop);

	/* Reserving cannot be exact, and the drive may take a zone away. Such a job has lost
	 * nothing. */
	if (rc == -ENOSPC || rc == JOB_GAVE_WAY || device_zone_changed(rc)) {
		sched->overruns += !job->ops->optional;
	} else if (rc != 0) {
		health_fail(sched->shop.health, rc);
	} else {
		if (!job->ops->in_pm) {
			health_note_success(sched->shop.health, job->reads);
		}
		sched->overruns = job->idle || job->ops->frees_nothing ? sched->overruns : 0;
		sched->shop.counters.jobs[job->plan.kind]++;
	}
	job_end(job, rc);
	sched->inputs.running[job->plan.kind]--;
	sched->events++;
	pool_put(&sched->jobs, job);
}

static void
sched_start(struct sched *sched, const struct plan *plan)
{
	const struct job_ops *ops = g_job_ops[plan->kind];

	sched->events++;
	sched->time_is_fresh = false;
	if (ops->run_now != NULL) {
		health_fail(sched->shop.health, ops->run_now(&sched->shop, plan));
		return;
	}
	if (plan->swept != NULL) {
		sched->inputs.sweeps[plan->swept->level] = level_find(
			&sched->shop.shape->levels[plan->swept->level], plan->swept->lower);
	}
	sched->inputs.running[plan->kind]++;
	job_start(pool_take(&sched->jobs), ops, plan, sched_job_done);
}

/* Gives the jobs their turns, until one has had a slice. Returns how many. */
static uint32_t
sched_run_slice(struct sched *sched)
{
	struct workshop *shop = &sched->shop;
	uint32_t turns = 0;

	shop->sliced = false;
	/* One turn more than there are jobs, for the commit. */
	while (turns <= sched->jobs.count - sched->jobs.free && !shop->sliced &&
	       flow_queue_run_one(&shop->queue)) {
		turns++;
	}
	return turns;
}

bool
sched_run(struct sched *sched)
{
	workers_poll(sched->shop.workers);
	if (sched_is_idle(sched)) {
		sched->ran_ticks = 0;
		return false;
	}

	/* Many scans make a poll long. With one slice in each, the jobs that they wait for would
	 * take ages. */
	uint64_t now = spdk_get_ticks(),
		 others = sched->ran_ticks != 0 ? now - sched->ran_ticks : 0;
	uint64_t end = now + spdk_min(others / JOBS_POLL_SHARE,
				      spdk_get_ticks_hz() / 1000000 * JOBS_POLL_US_MAX);
	uint32_t turns = 0;

	do {
		turns += sched_run_slice(sched);
		sched->ran_ticks = spdk_get_ticks();
	} while (sched->shop.sliced && sched->ran_ticks < end);
	return turns > 0;
}

void
sched_reconsider(struct sched *sched)
{
	sched->overruns = sched->windows_in_vain = 0;
	sched->events++;
}

/* Whether the planner has looked everywhere, and found no job for what is needed. */
static bool
sched_is_exhausted(const struct sched *sched)
{
	return sched->windows_in_vain > 0 &&
	       sched->windows_in_vain >= plan_windows(sched->shop.shape);
}

static void
sched_resume(struct sched *sched, bool early)
{
	if (!sched->shop.committer.stopped && health_resume(sched->shop.health, early)) {
		for (uint32_t i = 0; i < BDEVS_MAX; i++) {
			sched->shop.shape->zones[i].rc = 0;
		}
		commit_resume(&sched->shop.committer);
		sched_reconsider(sched);
	}
}

void
sched_retry_now(struct sched *sched)
{
	sched_resume(sched, true);
}

void
sched_note_time(struct sched *sched)
{
	struct workshop *shop = &sched->shop;

	shop->shape->expired_ms =
		views_earliest(&shop->mvcc->views, 0, clock_for_reading(shop->mvcc->clock));
	buffer_note_time(shop->buffer, shop->shape->expired_ms);
	sched->time_ticks = spdk_get_ticks() + spdk_get_ticks_hz() / 1000 * TIDY_EXPIRY_MS;
	sched->events++;
}

/* Copies may have kept tombstones for a bookmark that has gone. */
static void
sched_watch_bookmarks(struct sched *sched)
{
	uint64_t oldest = sched->shop.shape->oldest_bookmark;
	struct run *run;

	if (spdk_unlikely(oldest > sched->seen_bookmark)) {
		TAILQ_FOREACH(run, &sched->shop.buffer->runs, link) {
			run->unsure |= run->summary.tombstones > 0;
		}
		sched_reconsider(sched);
	}
	sched->seen_bookmark = oldest;
}

/* Turns what waiters, readers and commits have done since the last poll into events. */
static void
sched_watch(struct sched *sched)
{
	const struct workshop *shop = &sched->shop;
	const struct need *need = &shop->space->need;
	bool released = shop->shape->oldest_view > sched->seen_view;

	if (!need_equal(need, &sched->seen_need) || shop->mvcc->changes != sched->seen_snapshots ||
	    (released && sched_is_exhausted(sched))) {
		sched_reconsider(sched);
	}
	if (shop->committer.ended != sched->seen_commits) {
		sched->debt = plan_debt(shop->shape);
		sched->events++;
	}
	sched->events += released && shop->shape->kept > 0;
	sched->seen_need = *need;
	sched->seen_snapshots = shop->mvcc->changes;
	sched->seen_view = shop->shape->oldest_view;
	sched->seen_commits = shop->committer.ended;
	sched->inputs.snapshots = shop->mvcc->snapshot_count;
	sched->inputs.resting = shop->health->resting;
}

static void
sched_watch_writes(struct sched *sched, uint64_t now)
{
	uint64_t seq = sched->shop.buffer->log.written.seq;

	if (seq != sched->seen_seq || space_has_waiters(sched->shop.space)) {
		sched->seen_seq = seq;
		sched->idle_ticks = now + spdk_get_ticks_hz() / 1000 * TIDY_IDLE_MS;
		sched->inputs.idle = false;
	} else if (!sched->inputs.idle && now >= sched->idle_ticks) {
		sched->inputs.idle = true;
		sched->windows_unseen = plan_windows(sched->shop.shape);
		sched->events++;
	}
}

/* Changes whenever something happens that the planner must see. */
static uint64_t
sched_situation(const struct sched *sched)
{
	const struct buffer *buffer = sched->shop.buffer;
	const struct chunk_pool *chunks = buffer->chunks;
	const struct zones *zones = sched->shop.shape->zones;
	/* Chunks are taken all the time, so only each 256th of PM counts. */
	uint64_t free = chunks->free / (chunks->count / 256 + 1);
	uint64_t runs = buffer->pool.runs.free ^ (uint64_t)!TAILQ_EMPTY(&buffer->pool.merges_due)
							 << 12;

	return sched->events + buffer->log.due_page + zones[0].releases + zones[1].releases +
	       (free << 32) + (runs << 43) + (buffer->pool.seals / 64 << 56);
}

/* What copies have kept for readers counts as live in them, also once those have ended. */
static void
sched_doubt_copies(struct sched *sched)
{
	struct run *run;

	TAILQ_FOREACH(run, &sched->shop.buffer->runs, link) {
		run->unsure |=
			run->kept_until != 0 && run->kept_until <= sched->shop.shape->oldest_view;
	}
}

/* With no job whose end would be an event, nothing else would wake those who wait. */
static bool
sched_is_awaited(const struct sched *sched)
{
	const struct workshop *shop = &sched->shop;

	return sched_is_idle(sched) && !sched_is_exhausted(sched) &&
	       (space_has_waiters(shop->space) || shop->orders->queued_bytes > 0 ||
		buffer_has_runs_before(shop->buffer, shop->space->drain_horizon));
}

static bool
sched_plan(struct sched *sched)
{
	uint64_t situation = sched_situation(sched);
	struct plan plan;

	if (sched->jobs.free == 0 || (situation == sched->situation && !sched_is_awaited(sched)) ||
	    (sched->overruns > 0 && !sched_is_idle(sched))) {
		return false;
	}
	if (!sched->shop.buffer->policy.flushes) {
		sched_doubt_copies(sched);
	}
	sched->situation = situation;
	sched->inputs.careful = sched->overruns > 0;

	enum plan_result result =
		sched->overruns < SCHED_OVERRUNS_MAX ? plan_next(&sched->inputs, &plan) : PLAN_FULL;

	sched->inputs.window++;
	sched->inputs.scanned &= result == PLAN_READY;
	sched->windows_in_vain = result == PLAN_FULL ? sched->windows_in_vain + 1 : 0;
	sched->events += result == PLAN_FULL && !sched_is_exhausted(sched);
	if (sched->inputs.idle) {
		sched->windows_unseen =
			result == PLAN_READY ? plan_windows(sched->shop.shape)
					     : sched->windows_unseen - (sched->windows_unseen > 0);
		sched->events += sched->windows_unseen > 0;
	}
	if (result == PLAN_READY) {
		sched_start(sched, &plan);
	} else if (sched_is_idle(sched) && !shape_is_recycling(sched->shop.shape)) {
		health_note_idle(sched->shop.health);
	}
	return result == PLAN_READY;
}

/* Drops the oldest bookmark, if it may keep anything. Returns whether that may yet make room. */
static bool
sched_yield_bookmark(struct workshop *shop)
{
	struct committer *committer = &shop->committer;
	uint64_t oldest = shop->shape->oldest_bookmark;

	if (oldest == UINT64_MAX || shop->shape->tombstones + shop->buffer->tombstones == 0) {
		return false;
	}
	if (bookmarks_drop(committer->catalog, oldest)) {
		SPDK_WARNLOG("store '%s' has dropped its bookmark at version %" PRIu64
			     " to make room\n",
			     shop->mvcc->name, oldest);
		commit_note_catalog(committer);
		shop->counters.bookmarks_dropped++;
	}
	return true;
}

/* A waiter is failed only when no job, no retry of a read and no end of a reader can help it. */
static void
sched_answer_waiters(struct sched *sched)
{
	struct workshop *shop = &sched->shop;

	if (shop->health->resting) {
		enum health_patience patience = health_consult(shop->health);

		if (patience == HEALTH_TRY_NOW) {
			sched_retry_now(sched);
		} else if (patience == HEALTH_GIVE_ERROR) {
			space_refuse(shop->space, DEVICE_UNREADABLE, true);
		}
		return;
	}
	sched->time_is_fresh = !sched->time_is_fresh && shop->mvcc->clock->stored_ms != 0;
	if (sched->time_is_fresh) {
		sched_note_time(sched);
		sched->windows_in_vain = 0;
		return;
	}
	space_refuse(shop->space, -ENOSPC, false);
	if (space_has_waiters(shop->space) &&
	    !snapshot_yield(shop->mvcc, shop->buffer->log.written.seq) &&
	    !sched_yield_bookmark(shop)) {
		space_refuse(shop->space, -ENOSPC, true);
	}
}

static uint32_t
sched_count_sharers(const struct sched *sched)
{
	uint32_t count = 0;

	for (int kind = 0; kind < JOB_KINDS; kind++) {
		count += g_job_ops[kind]->shares_commits ? sched->inputs.running[kind] : 0;
	}
	return count;
}

bool
sched_poll(struct sched *sched, uint64_t now)
{
	struct workshop *shop = &sched->shop;
	struct throttle_account *account = &shop->throttle->accounts[THROTTLE_JOBS];

	sched_resume(sched, false);
	commit_poll(&shop->committer,
		    STAILQ_EMPTY(&shop->committer.waiting) ? 0 : sched_count_sharers(sched),
		    sched->jobs.free < sched->jobs.count);
	account->active = !sched_is_idle(sched);
	/* A close waits for the jobs, and a flush for any that has a table which it needs. */
	account->exempt = shop->committer.stopped ||
			  buffer_has_runs_before(shop->buffer, sched->awaited_horizon);
	if (shop->committer.stopped || shop->health->rc != 0) {
		return false;
	}
	if (shop->mvcc->clock->stored_ms != 0 && now >= sched->time_ticks) {
		sched_note_time(sched);
	}
	sched_watch(sched);
	sched_watch_bookmarks(sched);
	sched_watch_writes(sched, now);
	walk_poll(sched);

	bool started = sched_plan(sched);

	if (space_has_waiters(shop->space) && sched_is_exhausted(sched)) {
		sched_answer_waiters(sched);
	}
	return started;
}

uint64_t
sched_drain(struct sched *sched, bool awaited)
{
	const struct buffer *buffer = sched->shop.buffer;
	/* Without a device, there is nowhere else for them to be. */
	uint64_t horizon = buffer->policy.flushes ? buffer_run_horizon(buffer) : 0;

	sched->shop.space->drain_horizon = horizon;
	sched->awaited_horizon = awaited ? horizon : sched->awaited_horizon;
	sched_reconsider(sched);
	return horizon;
}

void
sched_note_scan(struct sched *sched, struct table *table, uint32_t read, uint32_t cached)
{
	if (table->segment_count < 2) {
		return;
	}
	table->scan_bytes +=
		(uint64_t)read * SCAN_READ_BYTES + (uint64_t)cached * SCAN_CACHED_BYTES;
	if (!sched->inputs.scanned && plan_scans_have_paid(&sched->inputs, table)) {
		sched->inputs.scanned = true;
		sched->events++;
	}
}

void
sched_note_tombstones(struct sched *sched, struct table *table, uint32_t count)
{
	table->scan_tombstones += count;
	sched->events += plan_scans_have_paid_for_tombstones(table);
}

void
sched_note_buffer_scan(struct sched *sched, const struct partition *partition,
		       struct scan_debt *debt, uint64_t records)
{
	debt->records += records;
	if (debt->records > plan_partition_price(&sched->inputs, partition)) {
		*debt = (struct scan_debt){.paid_horizon = buffer_run_horizon(sched->shop.buffer)};
		sched->events++;
	}
}

void
sched_note_orders(struct sched *sched)
{
	sched->events++;
	if (sched_is_exhausted(sched)) {
		sched_reconsider(sched);
	}
}
