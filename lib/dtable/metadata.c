/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/metadata.h"

#include "dtable/block.h"
#include "util/tuning.h"

#define METADATA_PAGE_BYTES_MIN 1024U
#define METADATA_SLOTS_PER_STEP 512U
#define METADATA_AGING_SLOTS 64U
/* In the number of a page that counts from the start of the data, and not from its end. */
#define METADATA_DATA_PAGE (1U << 31)

/* The line before a page in PM. It needs no checksum: under a wrong tag the page fails its own. */
struct metadata_tag {
	uint64_t segment_id;
	uint32_t page;
	uint8_t padding[52];
};

static uint32_t
metadata_page(const struct metadata *metadata, const struct segment_info *info, uint32_t offset)
{
	return offset < info->data_bytes ? METADATA_DATA_PAGE | offset >> metadata->page_shift
					 : (offset - info->data_bytes) >> metadata->page_shift;
}

static uint32_t *
metadata_bucket(const struct metadata *metadata, uint64_t segment_id, uint32_t page)
{
	/* The pages of a segment get neighbouring buckets. */
	return &metadata->buckets[(crc_word(0, segment_id) + page) & metadata->bucket_mask];
}

/* The link that leads to the page's slot, or else one that is 0. */
static uint32_t *
metadata_link(const struct metadata *metadata, uint64_t segment_id, uint32_t page)
{
	uint32_t *link = metadata_bucket(metadata, segment_id, page);

	while (*link != 0 && (metadata->slots[*link].segment_id != segment_id ||
			      metadata->slots[*link].page != page)) {
		link = &metadata->slots[*link].next;
	}
	return link;
}

static void
metadata_free(struct metadata *metadata, uint32_t index)
{
	metadata->slots[index].segment_id = 0;
	metadata->slots[index].previous_free = 0;
	metadata->slots[index].next = metadata->free_slot;
	metadata->slots[metadata->free_slot].previous_free = index;
	metadata->free_slot = index;
}

static void
metadata_unlink_free(struct metadata *metadata, uint32_t index)
{
	const struct metadata_slot *slot = &metadata->slots[index];

	*(index == metadata->free_slot ? &metadata->free_slot
				       : &metadata->slots[slot->previous_free].next) = slot->next;
	metadata->slots[slot->next].previous_free = slot->previous_free;
}

static void
metadata_drop(struct metadata *metadata, uint64_t segment_id, uint32_t page)
{
	uint32_t *link = metadata_link(metadata, segment_id, page);
	uint32_t index = *link;

	if (index != 0) {
		*link = metadata->slots[index].next;
		metadata->used_slots--;
		metadata_free(metadata, index);
	}
}

static void
metadata_assign(struct metadata *metadata, uint32_t index, uint64_t segment_id, uint32_t page)
{
	struct metadata_slot *slot = &metadata->slots[index];
	uint32_t *bucket = metadata_bucket(metadata, segment_id, page);

	*slot = (struct metadata_slot){segment_id, slot->offset, {page}, *bucket, true};
	*bucket = index;
	metadata->used_slots++;
}

/* With a shape, the slots keep the pages that they hold of its segments. */
static void
metadata_add_chunk(struct metadata *metadata, uint32_t chunk, struct shape *shape)
{
	struct pm *pm = metadata->chunks->pm;
	uint64_t offset = chunk_offset(metadata->chunks, chunk);

	metadata->chunk_count++;
	for (uint32_t i = 0; i < metadata->slots_per_chunk; i++) {
		const struct metadata_tag *tag = pm_at(pm, offset);
		uint32_t index = ++metadata->slot_count;

		metadata->slots[index].offset = offset + sizeof(*tag);
		offset += sizeof(*tag) + metadata->page_bytes;
		if (shape != NULL && shape_segment(shape, tag->segment_id) != NULL &&
		    *metadata_link(metadata, tag->segment_id, tag->page) == 0) {
			metadata_assign(metadata, index, tag->segment_id, tag->page);
		} else {
			metadata_free(metadata, index);
		}
	}
}

void
metadata_init(struct metadata *metadata, struct chunk_pool *chunks, uint32_t pm_chunks,
	      uint32_t spare_chunks, struct arena *arena)
{
	uint32_t page_bytes =
		(uint32_t)clamp(chunks->chunk_bytes / 128, METADATA_PAGE_BYTES_MIN, PAGE_BYTES);

	*metadata = (struct metadata){
		.chunks = chunks,
		.page_bytes = page_bytes,
		.page_shift = spdk_u32log2(page_bytes),
		.slots_per_chunk = chunks->chunk_bytes / (page_bytes + sizeof(struct metadata_tag)),
		.chunks_max = pm_chunks * METADATA_PM_PERCENT / 100,
		.borrowing_max = pm_chunks * METADATA_BORROWING_PERCENT / 100,
		.spare_chunks = spare_chunks,
	};

	uint32_t slots = metadata->borrowing_max * metadata->slots_per_chunk;

	metadata->bucket_mask = spdk_align32pow2(slots + 1) - 1;
	ARENA_ARRAY(arena, metadata->slots, slots + 1);
	ARENA_ARRAY(arena, metadata->buckets, metadata->bucket_mask + 1);
}

int
metadata_recover(struct metadata *metadata, struct shape *shape)
{
	struct chunk_pool *chunks = metadata->chunks;
	uint32_t stop = metadata->slot_count + METADATA_SLOTS_PER_STEP;

	while (metadata->recovered_chunks < chunks->count &&
	       metadata->chunk_count < metadata->chunks_max) {
		if (metadata->slot_count >= stop) {
			return STEP_AGAIN;
		}

		uint32_t chunk = metadata->recovered_chunks++;
		const struct chunk_label *label = chunk_label(chunks, chunk);

		if (label != NULL && label->kind == CHUNK_METADATA) {
			chunk_claim(chunks, chunk);
			metadata_add_chunk(metadata, chunk, shape);
		}
	}
	return STEP_NEXT;
}

static void
metadata_grow(struct metadata *metadata)
{
	struct chunk_label label = {.kind = CHUNK_METADATA};

	metadata_add_chunk(metadata, chunk_take(metadata->chunks, &label), NULL);
}

void
metadata_borrow(struct metadata *metadata)
{
	if (metadata->may_borrow && metadata->free_slot == 0 &&
	    metadata->chunk_count < metadata->borrowing_max &&
	    metadata->chunks->free > chunk_cache_floor(metadata->chunks)) {
		metadata_grow(metadata);
	}
}

/* The chunk keeps its label. That is safe because a recovery claims only the cache's own share. */
static void
metadata_return_chunk(struct metadata *metadata)
{
	uint32_t chunk = chunk_of(metadata->chunks, metadata->slots[metadata->slot_count].offset);

	for (uint32_t i = 0; i < metadata->slots_per_chunk; i++) {
		const struct metadata_slot *slot = &metadata->slots[metadata->slot_count];

		if (slot->segment_id != 0) {
			metadata_drop(metadata, slot->segment_id, slot->page);
		}
		metadata_unlink_free(metadata, metadata->slot_count--);
	}
	metadata->chunk_count--;
	chunk_put_chain(metadata->chunks, chunk);
}

void
metadata_poll(struct metadata *metadata, const struct shape *shape, bool writers_need_pm)
{
	uint64_t most_bytes = (uint64_t)metadata->borrowing_max * metadata->chunks->chunk_bytes;

	/* Where most gets would miss anyway, the buffer and hot copies make better use of PM. */
	metadata->may_borrow =
		!writers_need_pm && shape->metadata_bytes <= most_bytes + most_bytes / 4;
	if (!metadata->may_borrow && metadata->chunk_count > metadata->chunks_max) {
		metadata_return_chunk(metadata);
	}
}

/* For one more page, without evicting another. */
static bool
metadata_has_room(const struct metadata *metadata)
{
	return metadata->free_slot != 0 || (metadata->chunk_count < metadata->chunks_max &&
					    metadata->chunks->free > metadata->spare_chunks);
}

/* Returns 0 only while the cache has no chunk at all. */
static uint32_t
metadata_take_slot(struct metadata *metadata)
{
	if (metadata->free_slot == 0 && metadata_has_room(metadata)) {
		metadata_grow(metadata);
	}
	while (metadata->free_slot == 0 && metadata->slot_count > 0) {
		metadata->clock_hand = metadata->clock_hand % metadata->slot_count + 1;

		struct metadata_slot *slot = &metadata->slots[metadata->clock_hand];

		if (!slot->referenced) {
			metadata_drop(metadata, slot->segment_id, slot->page);
		}
		slot->referenced = false;
	}

	uint32_t index = metadata->free_slot;

	metadata_unlink_free(metadata, index);
	return index;
}

static void
metadata_insert_page(struct metadata *metadata, uint64_t segment_id, uint32_t page,
		     const uint8_t *bytes, uint32_t count)
{
	struct pm *pm = metadata->chunks->pm;
	struct metadata_tag tag = {.page = page, .segment_id = segment_id};

	metadata_drop(metadata, segment_id, page);

	uint32_t index = metadata_take_slot(metadata);

	if (index != 0) {
		pm_write(pm, metadata->slots[index].offset - sizeof(tag), &tag, sizeof(tag));
		pm_write(pm, metadata->slots[index].offset, bytes, count);
		metadata_assign(metadata, index, segment_id, page);
	}
}

void
metadata_insert(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
		const uint8_t *bytes, uint32_t count)
{
	uint32_t from = spdk_max(offset, info->data_bytes);
	uint32_t end = segment_end(info);

	for (uint32_t at = metadata_page_start(metadata, info, from + metadata->page_bytes - 1);
	     at < end && spdk_min(at + metadata->page_bytes, end) <= offset + count;
	     at += metadata->page_bytes) {
		metadata_insert_page(metadata, info->id, metadata_page(metadata, info, at),
				     bytes + (at - offset),
				     spdk_min(metadata->page_bytes, end - at));
	}
}

/* They have a clock of their own, so that they never evict an index or a filter. */
static bool
metadata_make_room_for_pointers(struct metadata *metadata)
{
	uint32_t most = metadata->chunks_max * metadata->slots_per_chunk / 2;

	for (uint32_t step = 0; metadata->used_slots >= most || !metadata_has_room(metadata);
	     step++) {
		if (step == METADATA_AGING_SLOTS || metadata->slot_count == 0) {
			return false;
		}
		metadata->pointer_hand = metadata->pointer_hand % metadata->slot_count + 1;

		struct metadata_slot *slot = &metadata->slots[metadata->pointer_hand];

		if (slot->segment_id != 0 && slot->page & METADATA_DATA_PAGE) {
			if (!slot->referenced) {
				metadata_drop(metadata, slot->segment_id, slot->page);
			}
			slot->referenced = false;
		}
	}
	return true;
}

void
metadata_offer_pointers(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
			const uint8_t *bytes, uint32_t count)
{
	for (uint32_t at = offset; at < spdk_min(offset + count, info->data_bytes);
	     at += metadata->page_bytes) {
		if (metadata_make_room_for_pointers(metadata)) {
			metadata_insert_page(metadata, info->id, metadata_page(metadata, info, at),
					     bytes + (at - offset), metadata->page_bytes);
		}
	}
}

/* Valid to the end of its page, and until the next insert. */
static const uint8_t *
metadata_at(struct metadata *metadata, const struct segment_info *info, uint32_t offset)
{
	uint32_t index = *metadata_link(metadata, info->id, metadata_page(metadata, info, offset));

	if (index == 0) {
		return NULL;
	}
	metadata->slots[index].referenced = true;
	return pm_at(metadata->chunks->pm,
		     metadata->slots[index].offset +
			     (offset - metadata_page_start(metadata, info, offset)));
}

bool
metadata_read(struct metadata *metadata, const struct segment_info *info, uint32_t offset,
	      uint8_t *to, uint32_t count)
{
	for (uint32_t end = offset + count; offset < end;) {
		const uint8_t *from = metadata_at(metadata, info, offset);
		uint32_t stop = spdk_min(end, metadata_page_start(metadata, info, offset) +
						      metadata->page_bytes);

		if (from == NULL) {
			return false;
		}
		to = mempcpy(to, from, stop - offset);
		offset = stop;
	}
	return true;
}

void
metadata_forget(struct metadata *metadata, const struct segment_info *info)
{
	for (uint32_t at = info->data_bytes; at < segment_end(info); at += metadata->page_bytes) {
		metadata_drop(metadata, info->id, metadata_page(metadata, info, at));
	}
	for (uint32_t at = 0; at < info->data_bytes && segment_is_pointers(info);
	     at += metadata->page_bytes) {
		metadata_drop(metadata, info->id, metadata_page(metadata, info, at));
	}
}

const uint8_t *
metadata_line(struct metadata *metadata, const struct segment_info *info, uint32_t offset)
{
	const uint8_t *line = metadata_at(metadata, info, offset);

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

		buckets[i] = metadata_bucket(
			metadata, info->id,
			metadata_page(metadata, info, segment_filter_offset(segments[i], hash)));
		__builtin_prefetch(buckets[i]);
	}
	for (uint32_t i = 0; i < count; i++) {
		__builtin_prefetch(&metadata->slots[*buckets[i]], 1);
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
