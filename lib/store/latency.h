/* SPDX-License-Identifier: BSD-3-Clause */

/* How long operations take. */

#ifndef LWCKV_STORE_LATENCY_H
#define LWCKV_STORE_LATENCY_H

#include "spdk/stdinc.h"

#include "lwckv/lwckv.h"

enum op_kind {
	OP_OTHER,
	OP_GET,
	OP_WRITE,
	OP_SCAN,
	OP_KINDS,
};

/* Each power of two has so many buckets. */
#define LATENCY_BUCKET_BITS 3U
#define LATENCY_BUCKETS (48U << LATENCY_BUCKET_BITS)

struct latencies {
	uint64_t buckets[OP_KINDS][LATENCY_BUCKETS];
	struct lwckv_latency summaries[OP_KINDS];
	/* The summaries are behind, and are next brought up to date then. */
	bool stale;
	uint64_t due_ticks;
};

static inline void
latency_note(struct latencies *latencies, enum op_kind kind, uint64_t ticks)
{
	uint32_t shift = 63 - (uint32_t)__builtin_clzll(ticks | 1U << LATENCY_BUCKET_BITS) -
			 LATENCY_BUCKET_BITS;
	uint64_t bucket = ((uint64_t)shift << LATENCY_BUCKET_BITS) + (ticks >> shift);

	latencies->buckets[kind][bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1]++;
	latencies->summaries[kind].count++;
	latencies->stale = true;
}

static inline bool
latency_is_due(const struct latencies *latencies, uint64_t now)
{
	return latencies->stale && now >= latencies->due_ticks;
}

void latency_summarize(struct latencies *latencies, uint64_t now);

#endif
