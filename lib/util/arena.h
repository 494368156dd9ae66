/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All of a store's memory, taken at open and given back together. Each array is sized for the
 * worst case, but is only address space until it is touched.
 */

#ifndef LWCKV_UTIL_ARENA_H
#define LWCKV_UTIL_ARENA_H

#include "spdk/stdinc.h"

struct arena {
	struct arena_block *blocks;
	/* All that was taken, and the DMA memory among it. */
	uint64_t bytes;
	uint64_t dma_bytes;
	/* Only the sizes matter, so no DMA memory is used. */
	bool measuring;
	/* The first failure, so that callers can ask for many arrays and check once. */
	int rc;
};

/* Both return page-aligned memory, or NULL with `rc` and the cause set. The first zeroes it. */
void *arena_take(struct arena *arena, size_t count, size_t size);
void *arena_take_dma(struct arena *arena, size_t bytes);

#define ARENA_ARRAY(arena, array, count) ((array) = arena_take(arena, count, sizeof((array)[0])))

void arena_free(struct arena *arena);

#endif
