/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/latency.h"

#include "spdk/env.h"

#define LATENCY_SUMMARIES_PER_SECOND 200U

/* Where it ends. */
static uint64_t
latency_bucket_ns(uint32_t bucket)
{
	uint32_t shift =
		bucket >> LATENCY_BUCKET_BITS > 0 ? (bucket >> LATENCY_BUCKET_BITS) - 1 : 0;
	uint64_t ticks = (uint64_t)(bucket - (shift << LATENCY_BUCKET_BITS) + 1) << shift;

	return (uint64_t)((double)ticks * 1e9 / (double)spdk_get_ticks_hz());
}

static void
latency_summarize_kind(const uint64_t *buckets, struct lwckv_latency *summary)
{
	uint64_t before = 0;

	for (uint32_t bucket = 0; before < summary->count; before += buckets[bucket++]) {
		if (buckets[bucket] > 0) {
			summary->max = latency_bucket_ns(bucket);
			summary->p50 = before * 2 < summary->count ? summary->max : summary->p50;
			summary->p99 =
				before * 100 < summary->count * 99 ? summary->max : summary->p99;
			summary->p999 =
				before * 1000 < summary->count * 999 ? summary->max : summary->p999;
		}
	}
}

void
latency_summarize(struct latencies *latencies, uint64_t now)
{
	for (int kind = OP_GET; kind < OP_KINDS && latencies->stale; kind++) {
		latency_summarize_kind(latencies->buckets[kind], &latencies->summaries[kind]);
	}
	latencies->stale = false;
	latencies->due_ticks = now + spdk_get_ticks_hz() / LATENCY_SUMMARIES_PER_SECOND;
}
