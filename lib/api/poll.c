/* SPDX-License-Identifier: BSD-3-Clause */

/* The poller that moves everything on. */

#include "api/api.h"
#include "lifecycle/lifecycle.h"
#include "read/read.h"

#include "spdk/log.h"

#include "util/reactor.h"

/* A get whose index is not in PM loses about as much time as so many writes to a small buffer. */
#define POLL_WRITES_PER_GET 10U

static void
store_become_read_only(struct lwckv_store *store)
{
	if (store->state == LWCKV_STATE_ONLINE) {
		SPDK_ERRLOG("store '%s' is read-only: %s\n", store->opts.name, store->health.cause);
	}
	store->state = LWCKV_STATE_READ_ONLY;
	if (strcmp(store->reason, store->health.cause) != 0) {
		snprintf(store->reason, sizeof(store->reason), "%s", store->health.cause);
		store_publish(store);
	}
}

static void
store_watch(struct lwckv_store *store)
{
	if (store->health.rc == 0) {
		health_fail(&store->health, store_check_zones(store));
	}
	if (store->state != LWCKV_STATE_ONLINE && store->state != LWCKV_STATE_READ_ONLY) {
		return;
	}
	if (store_check_bdevs(store) != 0) {
		store_fail(store, -EIO);
	} else if (pm_check(&store->pm) != 0) {
		store->torn = true;
		store_fail(store, -EIO);
	} else if (health_refuses_writes(&store->health)) {
		store_become_read_only(store);
	} else if (store->state == LWCKV_STATE_READ_ONLY) {
		store->state = LWCKV_STATE_ONLINE;
		store->reason[0] = '\0';
		SPDK_NOTICELOG("store '%s' takes writes again\n", store->opts.name);
	}
}

/* Divides the PM that the runs leave among the three caches. */
static void
store_poll_caches(struct lwckv_store *store)
{
	struct hot *hot = &store->buffer.hot;
	struct metadata *metadata = &store->dtables.metadata;
	struct blocks *blocks = &store->dtables.blocks;
	bool awaited = store->space.need.chunks > store->chunks.free;
	uint32_t all = store->health.rc == 0 ? store->chunks.count * CACHE_PM_PERCENT / 100 : 0;
	uint32_t left = all - spdk_min(all, metadata->pages.chunk_count);
	uint32_t claim = hot_share(hot, left,
				   hot->recent_scans + hot->recent_reads / CACHE_GETS_BLOCKS_SHARE);

	metadata_poll(metadata, &store->manifest.shape,
		      awaited || hot->recent_writes / POLL_WRITES_PER_GET > hot->recent_reads);
	blocks_poll(blocks, &store->manifest.shape, claim, awaited || store->health.rc != 0);
	hot_poll(hot, spdk_min(hot_share(hot, left, hot->recent_reads),
			       left - spdk_min(claim, blocks->pages.chunk_count)));
}

static bool
store_serve(struct lwckv_store *store, bool busy)
{
	store_watch(store);
	store_poll_caches(store);
	if (spdk_unlikely(atomic_load_explicit(&store->options_changed, memory_order_relaxed))) {
		store_take_options(store);
	}
	warm_poll(store);
	admit_watch_log(store);
	pace_poll(store);
	snapshot_poll(&store->mvcc, store->writers.pace.ticks);
	write_admit_waiting(store);
	op_persist_all(store);
	peek_poll(store);
	busy |= sched_poll(&store->sched, store->writers.pace.ticks);
	/* Whoever is answered finds its operation in the counts. */
	if (busy || !STAILQ_EMPTY(&store->ops.finished) ||
	    latency_is_due(&store->ops.latencies, store->writers.pace.ticks)) {
		store_publish(store);
	}
	return op_call_back_all(store) || busy;
}

int
store_poll(void *arg)
{
	struct lwckv_store *store = arg;
	bool at_home = store->thread == store->home.thread;
	bool closing = atomic_load_explicit(&store->close_request, memory_order_acquire) !=
		       CLOSE_NOT_ASKED;
	bool busy = store_serve_channels(store, false);

	/* What was sent before the close is taken before it. */
	if (spdk_unlikely(closing)) {
		store_take_close(store);
	}
	busy |= pm_poll(&store->pm);
	STORE_FOREACH_BDEV(i, store) {
		busy |= device_poll(&store->devices[i]);
		if (store->life.zones_started && store->health.rc == 0) {
			busy |= zones_poll(&store->zones[i]);
		}
	}
	busy |= flow_queue_run(&store->queue);
	busy |= sched_run(&store->sched);
	if (store->serving) {
		busy = store_serve(store, busy);
	}
	if (spdk_unlikely(store->state >= LWCKV_STATE_FAILED)) {
		store_wind_down(store);
	}
	if (spdk_unlikely(store->poller == NULL)) {
		store_serve_channels(store, true);
		if (store->opts.spread) {
			reactor_put(store->core, true);
		}
		/* From here on, the home thread may free the store. */
		store_notify(store, NOTICE_ENDED);
	} else if (spdk_unlikely(store->state != store->noticed_state)) {
		store_notify(store, NOTICE_STATE);
	}
	if (at_home) {
		store_announce(store);
	}
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}
