/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Pages of segments in chunks of PM, found by a hash and evicted by a clock. Their contents check
 * themselves when they are used, so they are written with no ordering. The owner says when it
 * grows.
 */

#ifndef LWCKV_DTABLE_PAGES_H
#define LWCKV_DTABLE_PAGES_H

#include "manifest/shape.h"
#include "pm/chunk.h"
#include "util/crc.h"

struct page_slot {
	/* 0 if the slot is free. */
	uint64_t segment_id;
	uint64_t offset;
	union {
		uint32_t page;
		uint32_t previous_free;
	};
	/* In its bucket, or in the free list. Slots count from 1. */
	uint32_t next;
	bool referenced;
};

struct pages {
	struct chunk_pool *chunks;
	enum chunk_kind kind;
	uint32_t page_bytes;
	uint32_t page_shift;
	uint32_t slots_per_chunk;
	uint32_t chunk_count;
	uint32_t chunks_max;

	struct page_slot *slots;
	uint32_t slot_count;
	uint32_t used_slots;
	uint32_t free_slot;
	uint32_t clock_hand;
	uint32_t *buckets;
	uint32_t bucket_mask;
};

void pages_init(struct pages *pages, struct chunk_pool *chunks, enum chunk_kind kind,
		uint32_t chunks_max, struct arena *arena);

/* Takes a free chunk; gives the last one back, with the pages in it. */
void pages_grow(struct pages *pages);
void pages_shrink(struct pages *pages);

/* Takes a chunk that it had before a restart, and keeps its pages of the shape's segments. */
void pages_adopt(struct pages *pages, uint32_t chunk, struct shape *shape);

/* Evicts another if no slot is free. With no chunk at all, it does nothing. */
void pages_insert(struct pages *pages, uint64_t segment_id, uint32_t page, const uint8_t *bytes,
		  uint32_t count);

/* Drops a segment's first so many. */
void pages_forget(struct pages *pages, uint64_t segment_id, uint32_t count);

/* The pages of a segment get neighbouring buckets. */
static inline uint32_t *
pages_bucket(const struct pages *pages, uint64_t segment_id, uint32_t page)
{
	return &pages->buckets[(crc_word(0, segment_id) + page) & pages->bucket_mask];
}

/* The byte at this offset, or NULL. Valid to the end of its page, and until the next change. */
const uint8_t *pages_at(struct pages *pages, uint64_t segment_id, uint32_t offset);

/* Copies a piece out, unchecked. Returns false if some of it is not here. */
bool pages_read(struct pages *pages, uint64_t segment_id, uint32_t offset, uint8_t *to,
		uint32_t count);

#endif
