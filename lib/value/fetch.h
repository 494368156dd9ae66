/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads pieces of values. They are sorted by their place, neighbours share a read, and several
 * reads are in flight.
 */

#ifndef LWCKV_VALUE_FETCH_H
#define LWCKV_VALUE_FETCH_H

#include "util/iov.h"
#include "util/pool.h"
#include "value/pointer.h"

#define FETCH_SPAN_BYTES (512U << 10)
#define FETCH_POOLS 3U

/* What all fetches share. */
struct fetcher {
	struct zones *zones;
	/* Of DMA memory, with ever larger buffers. The last is `spans`. */
	struct pool *pools[FETCH_POOLS];
	struct pool spans;
	/* Reading this much more is cheaper than another read. */
	uint32_t gap_bytes;
	uint64_t reads;
	uint64_t zero_copy_bytes;
};

struct fetch_piece {
	struct piece piece;
	/* Where it goes in the iovecs. What lies before their start is left out. */
	int64_t to;
	uint32_t tag;
};

struct fetch_read {
	struct fetch *fetch;
	struct device_io io;
	/* NULL if it reads into the caller's memory. */
	struct pool *pool;
	uint32_t first;
	uint32_t end;
	bool busy;
	int rc;
};

struct fetch {
	struct fetcher *fetcher;
	struct flow *flow;
	struct fetch_piece *pieces;
	uint32_t piece_max;
	struct fetch_read *reads;
	uint32_t read_max;
	/* With no iovec, pieces are only checked. */
	struct iovs to;
	bool dma;
	/* Hears of each piece that is damaged or unreadable, with the cause set. */
	void (*on_damage)(struct fetch *fetch, uint32_t tag, int rc);

	uint32_t count;
	uint32_t next;
	uint32_t busy_count;
	bool sorted;
	/* A read of several pieces has failed, so they are read one by one. */
	uint32_t careful_end;
};

/* The fields up to `count` are the caller's to set, and the rest and the reads start as zeros. */
static inline void
fetch_add(struct fetch *fetch, const struct piece *piece, int64_t to, uint32_t tag)
{
	assert(fetch->count < fetch->piece_max && !fetch->sorted);
	fetch->pieces[fetch->count++] = (struct fetch_piece){*piece, to, tag};
}

/* Returns 0 once all are done and it is empty again, or else STEP_BLOCKED or STEP_YIELD. */
int fetch_run(struct fetch *fetch);

/* With no read in flight: drops the rest. */
void fetch_clear(struct fetch *fetch);

#endif
