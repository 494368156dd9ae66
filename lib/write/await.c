/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations that wait for the background: sync, flush and compact. */

#include "write/write.h"

/* Waits in the queue for room. Returns STEP_BLOCKED for as long as the jobs can go on. */
static int
flush_await_jobs(struct lwckv_store *store, struct waiter *waiter, const char *what)
{
	int rc = store->health.rc != 0 ? store->health.rc
				       : space_wait(&store->space, waiter, (struct need){});

	if (rc == STEP_BLOCKED) {
		return rc;
	}
	space_leave(&store->space, waiter);
	return fail(rc, "cannot %s: %s", what,
		    rc == -ENOSPC && store->health.rc == 0 ? "the store has no room for that"
							   : store->health.cause);
}

int
store_await_drain(struct lwckv_store *store, struct waiter *waiter, uint64_t horizon)
{
	if (buffer_has_runs_before(&store->buffer, horizon)) {
		return flush_await_jobs(store, waiter, "flush");
	}
	space_leave(&store->space, waiter);
	return STEP_NEXT;
}

static int
flush_await_runs(struct flow *flow)
{
	return store_await_drain(op_of(flow)->store, &op_of(flow)->waiter,
				 op_of(flow)->flush_horizon);
}

static const struct step g_flush_steps[] = {
	{"wait for the runs to leave PM", flush_await_runs},
	{},
};

int
flush_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->sync_seq = op->result.version = store->buffer.log.written.seq;
	op->flush_horizon = sched_drain(&store->sched, true);
	flow_start(&op->flow, &store->queue, g_flush_steps, op_flow_done);
	return 0;
}

static int
sync_await_options(struct flow *flow)
{
	struct op *op = op_of(flow);

	if (!commit_is_settled(&op->store->sched.shop.committer)) {
		return flush_await_jobs(op->store, &op->waiter, "store the options");
	}
	space_leave(&op->store->space, &op->waiter);
	return STEP_NEXT;
}

static const struct step g_sync_steps[] = {
	{"wait for the options to be stored, and the log to move", sync_await_options},
	{},
};

int
sync_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->sync_seq = op->result.version = store->buffer.log.written.seq;
	if (store->opts.read_only || commit_is_settled(&store->sched.shop.committer)) {
		op_finish(op, 0);
	} else {
		flow_start(&op->flow, &store->queue, g_sync_steps, op_flow_done);
	}
	return 0;
}

/* A purge that has begun meanwhile is part of what the operator asked for. */
static int
compact_await_walk(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	const struct shape *shape = &store->manifest.shape;
	const struct walk *walk = &store->sched.walks[WALK_MANUAL],
			  *purge = &store->sched.walks[WALK_PURGE];

	if (walk->stage == WALK_IDLE &&
	    (purge->stage == WALK_IDLE || shape->purged_seq >= op->result.version)) {
		progress_report(store, op->scan.opts.job, 1000);
		return STEP_NEXT;
	}

	int rc = progress_report(store, op->scan.opts.job, walk_progress(walk, shape));

	return rc != 0 ? rc : flush_await_jobs(store, &op->waiter, "compact");
}

static const struct step g_compact_steps[] = {
	{"wait for the walk", compact_await_walk},
	{},
};

static void
compact_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = op_of(flow)->store;

	sched_end_walk(&store->sched, WALK_MANUAL);
	store->writers.compacting = false;
	space_leave(&store->space, &op_of(flow)->waiter);
	op_finish(op_of(flow), rc);
}

int
compact_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct key_buf lower, upper;

	if (store->writers.compacting) {
		return fail(-EBUSY, "store '%s' is being compacted: wait for that, or cancel it",
			    store->opts.name);
	}
	op->scan = call->scan;
	op->result.version = store->buffer.log.written.seq;
	store->writers.compacting = true;
	scan_bounds(&op->scan.opts, &lower, &upper);
	sched_retry_now(&store->sched);
	sched_walk(&store->sched, WALK_MANUAL, key_of(&lower), key_of(&upper));
	flow_start(&op->flow, &store->queue, g_compact_steps, compact_done);
	return 0;
}
