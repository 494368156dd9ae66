/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/latency.h"

#include "spdk/env.h"

#define LATENCY_SUMMARIES_PER_SECOND 200U

/* Each power of two has 2 to the power of this many buckets. */
#define LATENCY_GRANULARITY 3U

static void
latency_free(void *histogram)
{
	spdk_histogram_data_free(histogram);
}

void
latency_init(struct latencies *latencies, struct arena *arena)
{
	for (int kind = 0; kind < OP_KINDS; kind++) {
		latencies->histograms[kind] =
			arena_adopt(arena, spdk_histogram_data_alloc_sized(LATENCY_GRANULARITY),
				    (64U << LATENCY_GRANULARITY) * sizeof(uint64_t), latency_free);
	}
}

static void
latency_take_bucket(void *arg, uint64_t start, uint64_t end, uint64_t count, uint64_t total,
		    uint64_t so_far)
{
	struct lwckv_latency *summary = arg;
	uint64_t before = so_far - count;

	if (count > 0) {
		summary->max = (uint64_t)((double)end * 1e9 / (double)spdk_get_ticks_hz());
		summary->p50 = before * 2 < total ? summary->max : summary->p50;
		summary->p99 = before * 100 < total * 99 ? summary->max : summary->p99;
		summary->p999 = before * 1000 < total * 999 ? summary->max : summary->p999;
	}
}

void
latency_summarize(struct latencies *latencies, uint64_t now)
{
	for (int kind = OP_GET; kind < OP_KINDS && latencies->stale; kind++) {
		spdk_histogram_data_iterate(latencies->histograms[kind], latency_take_bucket,
					    &latencies->summaries[kind]);
	}
	latencies->stale = false;
	latencies->due_ticks = now + spdk_get_ticks_hz() / LATENCY_SUMMARIES_PER_SECOND;
}
