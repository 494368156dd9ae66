/* SPDX-License-Identifier: BSD-3-Clause */

/* How long operations take. */

#ifndef LWCKV_STORE_LATENCY_H
#define LWCKV_STORE_LATENCY_H

#include "spdk/stdinc.h"

#include "spdk/histogram_data.h"
#include "spdk/util.h"

#include "lwckv/lwckv.h"
#include "util/arena.h"

enum op_kind {
	OP_OTHER,
	OP_GET,
	OP_WRITE,
	OP_SCAN,
	OP_KINDS,
};

struct latencies {
	/* In ticks. */
	struct spdk_histogram_data *histograms[OP_KINDS];
	struct lwckv_latency summaries[OP_KINDS];
	/* The summaries are behind, and are next brought up to date then. */
	bool stale;
	uint64_t due_ticks;
};

void latency_init(struct latencies *latencies, struct arena *arena);

static inline void
latency_note(struct latencies *latencies, enum op_kind kind, uint64_t ticks)
{
	spdk_histogram_data_tally(latencies->histograms[kind], spdk_max(ticks, 1U));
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
