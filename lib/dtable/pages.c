/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/pages.h"

#define PAGES_BYTES_MIN 1024U
/* All may have been used, and one poll cannot go round them all. */
#define PAGES_CLOCK_STEPS_MAX 256U

/* The line before a page in PM. It needs no checksum: under a wrong tag the page fails its own. */
struct page_tag {
	uint64_t segment_id;
	uint32_t page;
	uint8_t padding[52];
};

void
pages_init(struct pages *pages, struct chunk_pool *chunks, enum chunk_kind kind,
	   uint32_t chunks_max, struct arena *arena)
{
	uint32_t page_bytes =
		(uint32_t)clamp(chunks->chunk_bytes / 128, PAGES_BYTES_MIN, PAGE_BYTES);

	*pages = (struct pages){
		.chunks = chunks,
		.kind = kind,
		.page_bytes = page_bytes,
		.page_shift = spdk_u32log2(page_bytes),
		.slots_per_chunk = chunks->chunk_bytes / (page_bytes + sizeof(struct page_tag)),
		.chunks_max = chunks_max,
	};

	uint32_t slots = chunks_max * pages->slots_per_chunk;

	pages->bucket_mask = spdk_align32pow2(slots + 1) - 1;
	ARENA_ARRAY(arena, pages->slots, slots + 1);
	ARENA_ARRAY(arena, pages->buckets, pages->bucket_mask + 1);
}

/* The link that leads to the page's slot, or else one that is 0. */
static uint32_t *
pages_link(const struct pages *pages, uint64_t segment_id, uint32_t page)
{
	uint32_t *link = pages_bucket(pages, segment_id, page);

	while (*link != 0 &&
	       (pages->slots[*link].segment_id != segment_id || pages->slots[*link].page != page)) {
		link = &pages->slots[*link].next;
	}
	return link;
}

static void
pages_free(struct pages *pages, uint32_t index)
{
	pages->slots[index].segment_id = 0;
	pages->slots[index].previous_free = 0;
	pages->slots[index].next = pages->free_slot;
	pages->slots[pages->free_slot].previous_free = index;
	pages->free_slot = index;
}

static void
pages_unlink_free(struct pages *pages, uint32_t index)
{
	const struct page_slot *slot = &pages->slots[index];

	*(index == pages->free_slot ? &pages->free_slot : &pages->slots[slot->previous_free].next) =
		slot->next;
	pages->slots[slot->next].previous_free = slot->previous_free;
}

static void
pages_drop(struct pages *pages, uint64_t segment_id, uint32_t page)
{
	uint32_t *link = pages_link(pages, segment_id, page);
	uint32_t index = *link;

	if (index != 0) {
		*link = pages->slots[index].next;
		pages->used_slots--;
		pages_free(pages, index);
	}
}

static void
pages_assign(struct pages *pages, uint32_t index, uint64_t segment_id, uint32_t page)
{
	struct page_slot *slot = &pages->slots[index];
	uint32_t *bucket = pages_bucket(pages, segment_id, page);

	*slot = (struct page_slot){segment_id, slot->offset, {page}, *bucket, true};
	*bucket = index;
	pages->used_slots++;
}

void
pages_adopt(struct pages *pages, uint32_t chunk, struct shape *shape)
{
	struct pm *pm = pages->chunks->pm;
	uint64_t offset = chunk_offset(pages->chunks, chunk);

	assert(pages->chunk_count < pages->chunks_max);
	pages->chunk_count++;
	for (uint32_t i = 0; i < pages->slots_per_chunk; i++) {
		const struct page_tag *tag = pm_at(pm, offset);
		uint32_t index = ++pages->slot_count;

		pages->slots[index].offset = offset + sizeof(*tag);
		offset += sizeof(*tag) + pages->page_bytes;
		if (shape != NULL && shape_segment(shape, tag->segment_id) != NULL &&
		    *pages_link(pages, tag->segment_id, tag->page) == 0) {
			pages_assign(pages, index, tag->segment_id, tag->page);
		} else {
			pages_free(pages, index);
		}
	}
}

void
pages_grow(struct pages *pages)
{
	struct chunk_label label = {.kind = pages->kind};

	pages_adopt(pages, chunk_take(pages->chunks, &label), NULL);
}

void
pages_shrink(struct pages *pages)
{
	uint32_t chunk = chunk_of(pages->chunks, pages->slots[pages->slot_count].offset);

	for (uint32_t i = 0; i < pages->slots_per_chunk; i++) {
		const struct page_slot *slot = &pages->slots[pages->slot_count];

		if (slot->segment_id != 0) {
			pages_drop(pages, slot->segment_id, slot->page);
		}
		pages_unlink_free(pages, pages->slot_count--);
	}
	pages->chunk_count--;
	chunk_put_chain(pages->chunks, chunk);
}

void
pages_insert(struct pages *pages, uint64_t segment_id, uint32_t page, const uint8_t *bytes,
	     uint32_t count)
{
	struct page_tag tag = {.page = page, .segment_id = segment_id};

	pages_drop(pages, segment_id, page);
	for (uint32_t steps = 1; pages->free_slot == 0 && pages->slot_count > 0; steps++) {
		pages->clock_hand = pages->clock_hand % pages->slot_count + 1;

		struct page_slot *slot = &pages->slots[pages->clock_hand];

		if (!slot->referenced || steps == PAGES_CLOCK_STEPS_MAX) {
			pages_drop(pages, slot->segment_id, slot->page);
		}
		slot->referenced = false;
	}

	uint32_t index = pages->free_slot;

	if (index != 0) {
		pages_unlink_free(pages, index);
		pm_write(pages->chunks->pm, pages->slots[index].offset - sizeof(tag), &tag,
			 sizeof(tag));
		pm_write(pages->chunks->pm, pages->slots[index].offset, bytes, count);
		pages_assign(pages, index, segment_id, page);
	}
}

void
pages_forget(struct pages *pages, uint64_t segment_id, uint32_t count)
{
	for (uint32_t page = 0; page < count && pages->used_slots > 0; page++) {
		pages_drop(pages, segment_id, page);
	}
}

const uint8_t *
pages_at(struct pages *pages, uint64_t segment_id, uint32_t offset)
{
	uint32_t index = *pages_link(pages, segment_id, offset >> pages->page_shift);

	if (index == 0) {
		return NULL;
	}
	pages->slots[index].referenced = true;
	return pm_at(pages->chunks->pm,
		     pages->slots[index].offset + (offset & (pages->page_bytes - 1)));
}

bool
pages_read(struct pages *pages, uint64_t segment_id, uint32_t offset, uint8_t *to, uint32_t count)
{
	for (uint32_t end = offset + count; offset < end;) {
		const uint8_t *from = pages_at(pages, segment_id, offset);
		uint32_t stop = spdk_min(end, (offset | (pages->page_bytes - 1)) + 1);

		if (from == NULL) {
			return false;
		}
		to = mempcpy(to, from, stop - offset);
		offset = stop;
	}
	return true;
}
