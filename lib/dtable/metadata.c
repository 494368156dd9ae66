/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/metadata.h"

#include "dtable/block.h"
#include "util/tuning.h"

#define METADATA_SLOTS_PER_STEP 512U

static uint32_t
metadata_page(const struct metadata *metadata, const struct segment_info *info, uint32_t offset)
{
	return (offset - info->data_bytes) >> metadata->pages.page_shift;
}

void
metadata_init(struct metadata *metadata, struct chunk_pool *chunks, uint32_t pm_chunks,
	      uint32_t spare_chunks, struct arena *arena)
{
	*metadata = (struct metadata){.own_chunks = pm_chunks * METADATA_PM_PERCENT / 100,
				      .spare_chunks = spare_chunks};
	pages_init(&metadata->pages, chunks, CHUNK_METADATA,
		   pm_chunks * METADATA_BORROWING_PERCENT / 100, arena);
}

int
metadata_recover(struct metadata *metadata, struct shape *shape)
{
	struct pages *pages = &metadata->pages;
	uint32_t stop = pages->slot_count + METADATA_SLOTS_PER_STEP;

	while (metadata->recovered_chunks < pages->chunks->count &&
	       pages->chunk_count < metadata->own_chunks) {
		if (pages->slot_count >= stop) {
			return STEP_AGAIN;
		}

		uint32_t chunk = metadata->recovered_chunks++;
		const struct chunk_label *label = chunk_label(pages->chunks, chunk);

		if (label != NULL && label->kind == CHUNK_METADATA) {
			chunk_claim(pages->chunks, chunk);
			pages_adopt(pages, chunk, shape);
		}
	}
	return STEP_NEXT;
}

void
metadata_borrow(struct metadata *metadata)
{
	struct pages *pages = &metadata->pages;

	if (metadata->may_borrow && pages->free_slot == 0 &&
	    pages->chunk_count < pages->chunks_max &&
	    pages->chunks->free > chunk_cache_floor(pages->chunks)) {
		pages_grow(pages);
	}
}

void
metadata_poll(struct metadata *metadata, const struct shape *shape, bool writers_need_pm)
{
	struct pages *pages = &metadata->pages;
	uint64_t most_bytes = (uint64_t)pages->chunks_max * pages->chunks->chunk_bytes;

	/* Where most gets would miss anyway, the buffer and hot copies make better use of PM. */
	metadata->may_borrow =
		!writers_need_pm && shape->metadata_bytes <= most_bytes + most_bytes / 4;
	/* The chunk keeps its label. That is safe because a recovery claims only its own share. */
	if (!metadata->may_borrow && pages->chunk_count > metadata->own_chunks) {
		pages_shrink(pages);
	}
}

void
metadata_insert(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		const uint8_t *bytes, uint32_t count)
{
	struct pages *pages = &metadata->pages;
	uint32_t from = spdk_max(offset, info->data_bytes);
	uint32_t end = segment_end(info);

	for (uint32_t at = metadata_page_start(metadata, info, from + pages->page_bytes - 1);
	     at < end && spdk_min(at + pages->page_bytes, end) <= offset + count;
	     at += pages->page_bytes) {
		if (pages->free_slot == 0 && pages->chunk_count < metadata->own_chunks &&
		    pages->chunks->free > metadata->spare_chunks) {
			pages_grow(pages);
		}
		pages_insert(pages, info->id, metadata_page(metadata, info, at),
			     bytes + (at - offset), spdk_min(pages->page_bytes, end - at));
	}
}

bool
metadata_read(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
	      uint8_t *to, uint32_t count)
{
	return pages_read(&metadata->pages, info->id, offset - info->data_bytes, to, count);
}

void
metadata_forget(struct metadata *metadata, const struct segment_info *info)
{
	pages_forget(&metadata->pages, info->id,
		     metadata_page(metadata, info, segment_end(info)) + 1);
}

const uint8_t *
metadata_line(struct metadata *metadata, const struct segment_info *info, uint32_t offset)
{
	const uint8_t *line = pages_at(&metadata->pages, info->id, offset - info->data_bytes);

	__builtin_prefetch(line);
	return line;
}

static uint32_t
segment_filter_offset(const struct segment *segment, uint64_t hash)
{
	return segment->info.filter_offset + filter_offset(hash, segment->info.filter_lines);
}

const uint8_t *
metadata_filter_line(struct metadata *metadata, const struct segment *segment, uint64_t hash)
{
	return metadata_line(metadata, &segment->info, segment_filter_offset(segment, hash));
}

/* Each line is four cache misses away. Taken one step at a time for all, they overlap. */
void
metadata_filter_lines(struct metadata *metadata, struct segment *const *segments, uint32_t count,
		      uint64_t hash, const uint8_t **lines)
{
	const uint32_t *buckets[LEVELS_MAX * TABLE_SEGMENTS_MAX];

	for (uint32_t i = 0; i < count; i++) {
		__builtin_prefetch(segments[i]);
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct segment_info *info = &segments[i]->info;

		buckets[i] = pages_bucket(
			&metadata->pages, info->id,
			metadata_page(metadata, info, segment_filter_offset(segments[i], hash)));
		__builtin_prefetch(buckets[i]);
	}
	for (uint32_t i = 0; i < count; i++) {
		__builtin_prefetch(&metadata->pages.slots[*buckets[i]], 1);
	}
	for (uint32_t i = 0; i < count; i++) {
		lines[i] = metadata_filter_line(metadata, segments[i], hash);
	}
}

enum filter_answer
segment_probe(const struct segment *segment, const uint8_t *line, uint64_t hash)
{
	uint32_t offset = segment_filter_offset(segment, hash);

	return line == NULL ? FILTER_UNKNOWN
			    : filter_probe(line, block_seed(segment->seed, offset), hash);
}
