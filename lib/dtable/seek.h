/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds the one data block of a segment that could hold a key, from PM where it can. */

#ifndef LWCKV_DTABLE_SEEK_H
#define LWCKV_DTABLE_SEEK_H

#include "dtable/block.h"
#include "dtable/blocks.h"
#include "dtable/metadata.h"
#include "dtable/read.h"

/* Holds an index block, with the pages around it, and most data blocks. */
#define SEEK_BUFFER_BYTES (32U << 10)
/* Holds any block and the pages around it, and is what a cursor reads ahead into. */
#define WINDOW_DATA_BYTES (176U << 10)
/* After that a cursor has a seek's buffer, its keys, and in a store with compression a block. */
#define WINDOW_KEYS_BYTES (6UL * PAGE_BYTES)
#define WINDOW_BYTES (WINDOW_DATA_BYTES + SEEK_BUFFER_BYTES + WINDOW_KEYS_BYTES)

SPDK_STATIC_ASSERT(BLOCK_INDEX_BYTES_MAX + 4 * PAGE_BYTES <= SEEK_BUFFER_BYTES, "too small");
SPDK_STATIC_ASSERT(BLOCK_DATA_BYTES_MAX + 2 * PAGE_BYTES <= WINDOW_DATA_BYTES, "too small");

/* What the readers of segments share. */
struct dtables {
	struct zones *zones;
	struct metadata metadata;
	struct blocks blocks;
	/* Of DMA memory. */
	struct pool seek_buffers;
	struct pool windows;
	/* For the store's thread. */
	struct codec codec;
};

struct seek {
	struct dtables *dtables;
	struct flow *flow;
	const struct segment *segment;
	struct key key;
	uint64_t hash;
	/* Of SEEK_BUFFER_BYTES at least. */
	uint8_t *buffer;
	/* If the caller sets it, it seeks like block_find_child_below(). */
	struct key_buf *floor;
	/* Or like block_draw_child(). */
	struct draw *draw;
	/* The filter is still to be asked. */
	bool filter;
	/* The next block: one of the index while `depth` is not 0, and then the result. */
	struct block_span span;
	uint32_t depth;
	bool reading;
	/* The read is a second try, of the needed pages alone. */
	bool narrow;
	struct segment_read read;
};

void seek_init(struct seek *seek, struct dtables *dtables, struct flow *flow,
	       const struct segment *segment, struct key key, uint8_t *buffer);

/* Asks the filter first, so that an absent key ends early. */
static inline void
seek_with_filter(struct seek *seek, uint64_t hash)
{
	seek->filter = true;
	seek->hash = hash;
}

/* Returns 0, STEP_BLOCKED, an error, or -ENOENT with no cause: the filter ruled the key out. */
int seek_run(struct seek *seek);

#endif
