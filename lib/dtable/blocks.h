/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The segments' data blocks in PM. While all of them fit, they are kept as they are written or
 * read. Otherwise it takes those that scans come back to, and blocks of pointers: a get's other
 * records are cheaper to keep one by one. Beyond its claim it has only the PM that nobody else
 * wants.
 */

#ifndef LWCKV_DTABLE_BLOCKS_H
#define LWCKV_DTABLE_BLOCKS_H

#include "dtable/pages.h"

enum block_reason {
	BLOCK_WRITTEN,
	BLOCK_GOT,
	BLOCK_SCANNED,
};

struct blocks {
	struct pages pages;
	uint32_t claim_chunks;
	/* All segments; they and the large values. */
	bool all_fit;
	bool values_fit;
	/* It takes nothing now. */
	bool closed;
	/* Signatures of the reads that it has turned down lately. */
	uint16_t *ghosts;
	uint64_t hits;
};

/* It may come to have about so many chunks. */
void blocks_init(struct blocks *blocks, struct chunk_pool *chunks, uint32_t pm_chunks,
		 struct arena *arena);

/* In every poll: gives a little back if others need it. Once `closed`, it gives back all. */
void blocks_poll(struct blocks *blocks, const struct shape *shape, uint32_t claim_chunks,
		 bool closed);

/* Offers whole pages of a segment, unchecked. */
void blocks_offer(struct blocks *blocks, const struct segment_info *info, uint32_t offset,
		  const uint8_t *bytes, uint32_t count, enum block_reason reason);

/* Like pages_read(). */
static inline bool
blocks_read(struct blocks *blocks, const struct segment_info *info, uint32_t offset, uint8_t *to,
	    uint32_t count)
{
	bool hit = blocks->pages.used_slots > 0 &&
		   pages_read(&blocks->pages, info->id, offset, to, count);

	blocks->hits += hit;
	return hit;
}

void blocks_forget(struct blocks *blocks, const struct segment_info *info);

#endif
