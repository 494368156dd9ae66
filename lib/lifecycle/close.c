/* SPDX-License-Identifier: BSD-3-Clause */

/* Closes a store, and lets go of the PM and bdev of one that has failed. */

#include "lifecycle/lifecycle.h"
#include "read/read.h"

static int
close_await_ops(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	return store->ops.pool.free == store->ops.pool.count && peek_stop(store) ? STEP_NEXT
										 : STEP_BLOCKED;
}

static int
close_retry(struct flow *flow)
{
	sched_retry_now(&store_of(flow)->sched);
	return STEP_NEXT;
}

static int
close_sync(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct log *log = &store->buffer.log;
	bool flushes = store->close_request == CLOSE_WITH_FLUSH || store->life.resizing ||
		       store->life.growth != NULL;

	if (log_is_durable(log)) {
		store->life.close_horizon = flushes ? sched_drain(&store->sched, true) : 0;
		return STEP_NEXT;
	}
	if (store->torn || log_check(log) != 0) {
		return fail(-EIO, "the last writes are not durable: %s", store->health.cause);
	}
	log_want(log, log->written.seq);
	return STEP_BLOCKED;
}

static int
close_drain(struct flow *flow)
{
	return store_await_drain(store_of(flow), &store_of(flow)->life.close_waiter,
				 store_of(flow)->life.close_horizon);
}

static int
close_stop_jobs(struct flow *flow)
{
	struct sched *sched = &store_of(flow)->sched;

	sched_set_stopped(sched, true);
	return sched_is_idle(sched) ? STEP_NEXT : STEP_BLOCKED;
}

static int
close_mark_whole(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct committer *committer = &store->sched.shop.committer;
	bool whole = TAILQ_EMPTY(&store->buffer.runs);

	if ((whole || store->wal.medium != LOG_IN_PM || !commit_is_settled(committer) ||
	     store->clock.stored_ms > clock_for_reading(&store->clock)) &&
	    store->health.rc == 0) {
		return commit_state(committer, &store->life.change, whole ? MANIFEST_WHOLE : 0,
				    flow);
	}
	return STEP_NEXT;
}

static const struct step g_close_steps[] = {
	{"wait for the operations in flight", close_await_ops},
	{"end a pause after a failure", close_retry},
	{"make every write durable", close_sync},
	{"flush the buffer", close_drain},
	{"let the jobs end", close_stop_jobs},
	{"note that the tree holds everything, or where the log ends", close_mark_whole},
	{},
};

static int
close_await_resets(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->serving = store->life.zones_started = false;
	return store->life.warming.running || !zones_quiet(&store->zones[0]) ||
			       !zones_quiet(&store->zones[1]) ||
			       !zones_quiet(&store->zones[LOG_DEVICE]) || !wal_is_quiet(&store->wal)
		       ? STEP_BLOCKED
		       : STEP_NEXT;
}

static const struct step g_erase_steps[] = {
	{"wait for the operations in flight", close_await_ops},
	{"let the jobs end", close_stop_jobs},
	{"let the resets end", close_await_resets},
	{"erase the store", store_erase},
	{},
};

static int
release_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->pm.helper != NULL) {
		pm_close(&store->pm, flow);
	}
	return STEP_NEXT;
}

static const struct step g_release_steps[] = {
	{"wait for the operations in flight", close_await_ops},
	{"let the jobs end", close_stop_jobs},
	{"let the resets end", close_await_resets},
	{"unmap PM", release_pm},
	{},
};

static void
release_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);

	workers_destroy(store->sched.shop.workers);
	store->sched.shop.workers = NULL;
	pm_fini(&store->pm);
	for (uint32_t i = 0; i < BDEVS_MAX; i++) {
		store->life.bdev_was_gone |= store->devices[i].removed;
		device_close(&store->devices[i]);
	}
	/* Its histograms go with the memory. */
	store->ops.latencies.stale = false;
	arena_free(&store->arena);
	store->life.released = true;
	store->life.running = false;
	if (store->life.opener != NULL) {
		store_open_again(store);
	}
}

void
store_release(struct lwckv_store *store)
{
	flow_start(&store->life.flow, &store->queue, g_release_steps, release_done);
}

static void
close_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);

	store->life.rc = device_public_error(rc);
	if (rc != 0) {
		snprintf(store->reason, sizeof(store->reason), "the store is closed, but %s",
			 cause_get());
	}
	store_release(store);
}

/* If the flush has failed, the next open keeps the buffer as it was. */
static void
close_reopen(struct flow *flow, int rc)
{
	if (grow_goes_on(store_of(flow), rc)) {
		store_release(store_of(flow));
	}
}

void
store_flush_and_reopen(struct lwckv_store *store)
{
	store->life.resized = true;
	sched_set_stopped(&store->sched, false);
	flow_start(&store->life.flow, &store->queue, g_close_steps, close_reopen);
}

void
store_wind_down(struct lwckv_store *store)
{
	if (store->life.running) {
		return;
	}
	if (store->life.released &&
	    (store->life.open_awaited || store->state == LWCKV_STATE_CLOSING)) {
		store->state = LWCKV_STATE_CLOSING;
		spdk_poller_unregister(&store->poller);
		return;
	}
	if (store->life.released) {
		store_await_bdevs(store);
		return;
	}
	store->life.running = true;
	store->life.close_started = store->serving && store->state == LWCKV_STATE_CLOSING;
	if (store->life.close_started) {
		flow_start(&store->life.flow, &store->queue,
			   store->close_request == CLOSE_AND_ERASE ? g_erase_steps : g_close_steps,
			   close_done);
		return;
	}
	if (store->serving) {
		store->life.unflushed = store->torn || (store_device_count(store) > 0 &&
							!TAILQ_EMPTY(&store->buffer.runs));
	}
	store_release(store);
}
