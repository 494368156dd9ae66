/* SPDX-License-Identifier: BSD-3-Clause */

/* Closes a store, and lets go of the PM and bdev of one that has failed. */

#include "store/store.h"

static int
close_await_ops(struct flow *flow)
{
	const struct lwckv_store *store = store_of(flow);

	return store->ops.free == store->ops.count ? STEP_NEXT : STEP_BLOCKED;
}

static int
close_sync(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct buffer *buffer = &store->buffer;

	if (buffer->durable.seq == buffer->written.seq) {
		sched_retry_now(&store->sched);
		store->close_horizon = store->close_request == CLOSE_WITH_FLUSH
					       ? sched_drain(&store->sched, true)
					       : 0;
		return STEP_NEXT;
	}
	if (store->torn || store->pm.sync_rc != 0 || store->pm.file.faulted) {
		return fail(-EIO, "the last writes are not durable: %s", store->health.cause);
	}
	buffer_want_durable(buffer, buffer->written.seq);
	return STEP_BLOCKED;
}

static int
close_drain(struct flow *flow)
{
	return store_await_drain(store_of(flow), &store_of(flow)->close_waiter,
				 store_of(flow)->close_horizon);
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

	if (TAILQ_EMPTY(&store->buffer.runs) && store->health.rc == 0) {
		return commit_state(&store->sched.shop.committer, &store->change, MANIFEST_WHOLE,
				    flow);
	}
	return STEP_NEXT;
}

static const struct step g_close_steps[] = {
	{"wait for the operations in flight", close_await_ops},
	{"make every write durable", close_sync},
	{"flush the buffer", close_drain},
	{"let the jobs end", close_stop_jobs},
	{"note that the device holds everything", close_mark_whole},
	{},
};

static int
close_await_resets(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->serving = store->zones_started = false;
	return store->warming.running || !zones_quiet(&store->zones[0]) ||
			       !zones_quiet(&store->zones[1])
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
	for (uint32_t i = 0; i < DEVICES_MAX; i++) {
		store->bdev_was_gone |= store->devices[i].removed;
		device_close(&store->devices[i]);
	}
	arena_free(&store->arena);
	store->released = true;
	store->lifecycle_running = false;
	if (store->opener != NULL) {
		store_open_again(store);
	}
}

void
store_release(struct lwckv_store *store)
{
	flow_start(&store->lifecycle, &store->queue, g_release_steps, release_done);
}

static void
close_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);

	store->lifecycle_rc = device_public_error(rc);
	if (rc != 0) {
		snprintf(store->reason, sizeof(store->reason), "the store is closed, but %s",
			 cause_get());
	}
	store_release(store);
}

void
store_take_close(struct lwckv_store *store)
{
	if (atomic_load_explicit(&store->close_request, memory_order_acquire) != CLOSE_NOT_ASKED) {
		store->state = LWCKV_STATE_CLOSING;
	}
}

void
store_wind_down(struct lwckv_store *store)
{
	if (store->lifecycle_running) {
		return;
	}
	if (store->released && (store->open_awaited || store->state == LWCKV_STATE_CLOSING)) {
		store->state = LWCKV_STATE_CLOSING;
		spdk_poller_unregister(&store->poller);
		return;
	}
	if (store->released) {
		store_await_bdevs(store);
		return;
	}
	store->lifecycle_running = true;
	store->close_started = store->serving && store->state == LWCKV_STATE_CLOSING;
	if (store->close_started) {
		flow_start(&store->lifecycle, &store->queue,
			   store->close_request == CLOSE_AND_ERASE ? g_erase_steps : g_close_steps,
			   close_done);
		return;
	}
	if (store->serving) {
		store->unflushed = store->torn || (store_device_count(store) > 0 &&
						   !TAILQ_EMPTY(&store->buffer.runs));
	}
	store_release(store);
}

static int
close_ask(struct lwckv_store *store, enum close_request request, lwckv_close_fn cb_fn, void *cb_arg)
{
	if (cb_fn == NULL || spdk_get_thread() != store->home.thread) {
		return fail(-EINVAL,
			    "a store is closed on the thread that opened it, and with a callback");
	}
	if (store->home.close_fn != NULL) {
		return state_check(store, LWCKV_STATE_CLOSING, "", false);
	}
	if (request == CLOSE_AND_ERASE) {
		const struct report *report = store_report(store);
		int rc = state_check(store, report->info.state, report->reason, true);

		if (rc != 0) {
			return rc;
		}
	}
	store->home.close_fn = cb_fn;
	store->home.close_arg = cb_arg;
	store->close_request = request;
	if (store->thread == store->home.thread) {
		store_take_close(store);
	}
	return 0;
}

int
lwckv_close_store(struct lwckv_store *store, const struct lwckv_close_opts *their_opts,
		  lwckv_close_fn cb_fn, void *cb_arg)
{
	struct lwckv_close_opts opts;

	lwckv_close_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	return rc != 0 ? rc
		       : close_ask(store,
				   opts.flush && !store->opts.read_only ? CLOSE_WITH_FLUSH
									: CLOSE_WITHOUT_FLUSH,
				   cb_fn, cb_arg);
}

int
lwckv_delete_store(struct lwckv_store *store, lwckv_close_fn cb_fn, void *cb_arg)
{
	return close_ask(store, CLOSE_AND_ERASE, cb_fn, cb_arg);
}
