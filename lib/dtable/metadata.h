/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Aggregated metadata: the segments' indexes and filters, gathered in PM, so that a get reads the
 * device once. It is a cache of pages. Their contents check themselves when they are used, so they
 * are written with no ordering, and are found again after a crash.
 */

#ifndef LWCKV_DTABLE_METADATA_H
#define LWCKV_DTABLE_METADATA_H

#include "manifest/shape.h"
#include "pm/chunk.h"
#include "util/filter.h"

#define METADATA_POINTERS_FACTOR 4U

struct metadata_slot {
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

struct metadata {
	struct chunk_pool *chunks;
	uint32_t page_bytes;
	uint32_t page_shift;
	uint32_t slots_per_chunk;
	uint32_t chunk_count;
	uint32_t chunks_max;
	uint32_t borrowing_max;
	bool may_borrow;
	/* It grows only while more chunks than this are free. */
	uint32_t spare_chunks;

	struct metadata_slot *slots;
	uint32_t slot_count;
	uint32_t used_slots;
	uint32_t free_slot;
	uint32_t clock_hand;
	uint32_t pointer_hand;
	uint32_t *buckets;
	uint32_t bucket_mask;

	uint32_t recovered_chunks;
	uint64_t misses;
};

/* Its shares of PM are those of so many chunks. */
void metadata_init(struct metadata *metadata, struct chunk_pool *chunks, uint32_t pm_chunks,
		   uint32_t spare_chunks, struct arena *arena);

/* A step, before the chunk pool starts: claims the cache's chunks and keeps what is still of use.
 */
int metadata_recover(struct metadata *metadata, struct shape *shape);

/* For a get that has missed: makes room beyond the cache's own share, if that can end the misses.
 */
void metadata_borrow(struct metadata *metadata);

/* Returns a borrowed chunk if writers need it, or the shape's metadata has outgrown PM. */
void metadata_poll(struct metadata *metadata, const struct shape *shape, bool writers_need_pm);

/* The offset at which the page that holds this one starts. */
static inline uint32_t
metadata_page_start(const struct metadata *metadata, const struct segment_info *info,
		    uint32_t offset)
{
	uint32_t origin = offset < info->data_bytes ? 0 : info->data_bytes;

	return origin + (uint32_t)round_down(offset - origin, metadata->page_bytes);
}

/* Its data is little more than an index of value tables, and so counts as metadata. */
static inline bool
segment_is_pointers(const struct segment_info *info)
{
	return info->value_bytes / METADATA_POINTERS_FACTOR >= info->data_bytes;
}

/* Offers a piece of a segment. It keeps the whole pages of metadata in it. */
void metadata_insert(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		     const uint8_t *bytes, uint32_t count);

/* Offers whole pages of such a segment's data. They fill the cache no further than to half. */
void metadata_offer_pointers(struct metadata *metadata, const struct segment_info *info,
			     uint32_t offset, const uint8_t *bytes, uint32_t count);

/* Copies a piece out, unchecked. Returns false if some of it is not here. */
bool metadata_read(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		   uint8_t *to, uint32_t count);

void metadata_forget(struct metadata *metadata, const struct segment_info *info);

/* Finds a line of the filter or the sample, and starts to fetch it. Returns NULL if it is not here.
 */
const uint8_t *metadata_line(struct metadata *metadata, const struct segment_info *info,
			     uint32_t offset);

/* The same for the hash's line of the filter. */
const uint8_t *metadata_filter_line(struct metadata *metadata, const struct segment *segment,
				    uint64_t hash);

/* The same for each of the segments that a key may be in. */
void metadata_filter_lines(struct metadata *metadata, struct segment *const *segments,
			   uint32_t count, uint64_t hash, const uint8_t **lines);

/* Probes that line, which may be NULL. */
enum filter_answer segment_probe(const struct segment *segment, const uint8_t *line, uint64_t hash);

#endif
