/* SPDX-License-Identifier: BSD-3-Clause */

/* Spaces the writes out by what the jobs get done. */

#include <math.h>

#include "write/write.h"
#include "util/tuning.h"
#include "spdk/env.h"

#define PACE_BURST_BYTES (256U << 10)

static void
pace_measure(struct pace *pace, const struct lwckv_store *store, double busy_ticks)
{
	uint64_t retired = store->sched.shop.counters.retired_chunks;
	uint64_t written =
		store->devices[0].counters.written_bytes + store->devices[1].counters.written_bytes;

	pace->busy_ticks += busy_ticks;
	pace->written_bytes += (double)(written - pace->device_bytes);
	pace->device_bytes = written;
	pace->drained_bytes += (double)(retired - pace->retired_chunks) * store->chunks.chunk_bytes;
	pace->retired_chunks = retired;
	if (pace->drained_bytes > 2.0 * (double)store->pm.superblock.layout.bytes) {
		pace->drained_bytes /= 2;
		pace->written_bytes /= 2;
		pace->busy_ticks /= 2;
	}
}

/* Both limits fall gradually, so writers slow down long before they would have to stop. */
static double
pace_limit(const struct pace *pace, const struct lwckv_store *store)
{
	const struct chunk_pool *chunks = &store->chunks;
	uint32_t start = chunks->count * PLAN_PM_FREE_PERCENT / 100;
	uint32_t floor = store_spare_chunks(store);
	double debt = plan_merging(&store->sched.inputs) > 0 ? store->sched.debt : 0;
	double bytes =
		debt > 0 ? spdk_max(1 - debt, PACE_SHARE_MIN) * pace->written_bytes : INFINITY;

	if (chunks->free < start) {
		double room =
			(double)(chunks->free - spdk_min(chunks->free, floor)) / (start - floor);

		bytes = spdk_min(bytes, PACE_FACTOR * room * pace->drained_bytes);
	}
	return bytes / pace->busy_ticks;
}

void
pace_poll(struct lwckv_store *store)
{
	struct pace *pace = &store->writers.pace;
	bool draining = plan_running(&store->sched.inputs) > 0;
	uint64_t now = spdk_get_ticks();
	double ticks = (double)(now - pace->ticks);

	store->writers.wait_ticks += STAILQ_EMPTY(&store->writers.queue) ? 0 : now - pace->ticks;
	pace->ticks = now;
	pace_measure(pace, store, draining ? ticks : 0);

	double limit = draining && pace->drained_bytes > 0 && pace->busy_ticks > 0
			       ? pace_limit(pace, store)
			       : INFINITY;

	pace->credit_bytes =
		isinf(limit) ? INFINITY
			     : spdk_min(pace->credit_bytes + ticks * limit, PACE_BURST_BYTES);
}
