/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All of a store's memory, taken at open and given back together. Each array is sized for the
 * worst case.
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

/* Like arena_take(), for room of which only extreme records or damage would use much. It is not
 * warmed. */
void *arena_take_sparse(struct arena *arena, size_t count, size_t size);

/*
 * Takes over an object that a library has allocated, and counts `bytes` as the most that it grows
 * to. Returns it, or NULL like the others, also if it is NULL.
 */
void *arena_adopt(struct arena *arena, void *object, size_t bytes, void (*release)(void *object));

/* How far warming has come. It starts as zeros. */
struct arena_warmth {
	const struct arena_block *block;
	size_t offset;
	bool started;
};

/* Makes up to this many more bytes resident. From any thread. Returns false at the end. */
bool arena_warm(const struct arena *arena, struct arena_warmth *warmth, size_t bytes);

void arena_free(struct arena *arena);

#endif
