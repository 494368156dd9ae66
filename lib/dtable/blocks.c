/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/blocks.h"

#include "util/tuning.h"

#define BLOCKS_RETURNS_PER_POLL 4U
/* A scan that reads more at once is going through much, and will not come back soon. */
#define BLOCKS_SCAN_BYTES_MAX (160U << 10)
/* Data that stands for this many times as much in value tables is little more than their index. */
#define BLOCKS_POINTERS_FACTOR 4U

void
blocks_init(struct blocks *blocks, struct chunk_pool *chunks, uint32_t pm_chunks,
	    struct arena *arena)
{
	*blocks = (struct blocks){.closed = true};
	pages_init(&blocks->pages, chunks, CHUNK_HOT, pm_chunks * CACHE_PM_PERCENT / 100, arena);
	ARENA_ARRAY(arena, blocks->ghosts, blocks->pages.bucket_mask + 1);
}

static bool
blocks_leave_free(const struct blocks *blocks, uint32_t percent)
{
	return blocks->pages.chunks->free * 100ULL >
	       (uint64_t)blocks->pages.chunks->count * percent;
}

void
blocks_poll(struct blocks *blocks, const struct shape *shape, uint32_t claim_chunks, bool closed)
{
	struct pages *pages = &blocks->pages;
	uint64_t bytes = 0, room = (uint64_t)pages->chunks_max * pages->chunks->chunk_bytes;

	for (uint32_t level = shape->top; level < shape->geometry->levels; level++) {
		bytes += shape->levels[level].weight;
	}
	blocks->all_fit = bytes < room;
	blocks->values_fit = bytes + shape->values.live_bytes < room;
	blocks->claim_chunks = claim_chunks;
	blocks->closed = closed;
	for (uint32_t i = 0; i < BLOCKS_RETURNS_PER_POLL && pages->chunk_count > 0 &&
			     (closed || (pages->chunk_count > claim_chunks &&
					 !blocks_leave_free(blocks, BLOCKS_RETURN_FREE_PERCENT)));
	     i++) {
		pages_shrink(pages);
	}
}

static bool
blocks_find_room(struct blocks *blocks)
{
	struct pages *pages = &blocks->pages;

	if (pages->free_slot == 0 && pages->chunk_count < pages->chunks_max &&
	    blocks_leave_free(blocks, pages->chunk_count < blocks->claim_chunks
					      ? CHUNK_CACHE_FLOOR_PERCENT
					      : BLOCKS_TAKE_FREE_PERCENT)) {
		pages_grow(pages);
	}
	return pages->free_slot != 0;
}

/* Whether a read has begun there lately. */
static bool
blocks_recall(struct blocks *blocks, const struct segment_info *info, uint32_t offset)
{
	uint64_t hash = XXH3_64bits_withSeed(&offset, sizeof(offset), info->id);
	uint16_t *ghost = &blocks->ghosts[hash & blocks->pages.bucket_mask];
	bool recalled = *ghost == hash >> 48;

	*ghost = hash >> 48;
	return recalled;
}

static bool
blocks_want(struct blocks *blocks, const struct segment_info *info, uint32_t offset, uint32_t count,
	    enum block_reason reason)
{
	if (blocks->closed || blocks->all_fit || reason == BLOCK_WRITTEN) {
		return !blocks->closed && blocks->all_fit;
	}
	return reason == BLOCK_GOT
		       ? info->value_bytes / BLOCKS_POINTERS_FACTOR >= info->data_bytes
		       : count <= BLOCKS_SCAN_BYTES_MAX && blocks_recall(blocks, info, offset);
}

void
blocks_offer(struct blocks *blocks, const struct segment_info *info, uint32_t offset,
	     const uint8_t *bytes, uint32_t count, enum block_reason reason)
{
	struct pages *pages = &blocks->pages;

	if (!blocks_want(blocks, info, offset, count, reason)) {
		return;
	}
	/* What nobody has asked for evicts nothing. */
	for (uint32_t at = 0; at < count && (blocks_find_room(blocks) || reason != BLOCK_WRITTEN);
	     at += pages->page_bytes) {
		pages_insert(pages, info->id, (offset + at) >> pages->page_shift, bytes + at,
			     pages->page_bytes);
	}
}

void
blocks_forget(struct blocks *blocks, const struct segment_info *info)
{
	pages_forget(&blocks->pages, info->id,
		     round_up(info->data_bytes, PAGE_BYTES) >> blocks->pages.page_shift);
}
