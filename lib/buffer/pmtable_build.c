/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes PMTables, and finds them again after a restart. */

#include "buffer/pmtable.h"

#include "util/crc.h"

/* Raise it with any change to PMTables. Those of another version are then passed over. */
#define PMTABLE_VERSION 1U
#define PMTABLE_ENTRIES_PER_STEP 2048U
/* Somewhat more than a filter is made for. */
#define PMTABLE_OR_KEYS_PER_LINE 32U

SPDK_STATIC_ASSERT(sizeof(struct pmtable_header) % PM_LINE_BYTES == 0 &&
			   sizeof(struct pmtable_header) <= 1024,
		   "whole lines of the smallest page");

static uint32_t
pmtable_filter_bytes(const struct pmtable_builder *builder)
{
	return (uint32_t)builder->facts.filter_pages << builder->page_shift;
}

static uint32_t
pmtable_pages_for(uint64_t bytes, uint32_t page_shift)
{
	return (uint32_t)(round_up(bytes, 1U << page_shift) >> page_shift);
}

void
pmtable_builder_init(struct pmtable_builder *builder, uint32_t page_shift, uint32_t weight,
		     struct arena *arena)
{
	builder->page_shift = page_shift;
	ARENA_ARRAY(arena, builder->entries, (size_t)weight * pmtable_leaf_entries(page_shift));
	ARENA_ARRAY(arena, builder->filter,
		    (weight > 1 ? PMTABLE_FILTER_PAGES_MAX : PMTABLE_LEAF_FILTER_PAGES)
			    << page_shift);
}

void
pmtable_begin(struct pmtable_builder *builder, uint32_t seed, uint32_t weight)
{
	builder->facts = (struct pmtable_facts){.seed = seed, .weight = (uint8_t)weight};
	builder->filtered = false;
	builder->sealed = 0;
}

int
pmtable_begin_leaf(struct pmtable_builder *builder, const struct leaf *leaf, uint32_t count,
		   const struct chunk_pool *chunks, uint32_t seed, struct entry *scratch)
{
	pmtable_begin(builder, seed, 1);
	builder->facts.count = count;
	builder->facts.shared_bytes = (uint16_t)leaf->shared_bytes;
	return leaf_sort(chunks, builder->entries, count, scratch);
}

void
pmtable_or_filters(struct pmtable_builder *builder, struct pmtable *const *tables, uint32_t count)
{
	uint32_t bytes = PMTABLE_LEAF_FILTER_PAGES << builder->page_shift;
	uint32_t keys = 0;

	for (uint32_t i = 0; i < count; i++) {
		keys += tables[i]->facts.weight == 1 ? tables[i]->facts.count : UINT16_MAX;
	}
	if (keys > bytes / FILTER_LINE_BYTES * PMTABLE_OR_KEYS_PER_LINE) {
		return;
	}
	memset(builder->filter, 0, bytes);
	for (uint32_t i = 0; i < count; i++) {
		for (uint32_t at = 0; at < bytes; at += FILTER_LINE_BYTES) {
			const uint8_t *line = pmtable_at(tables[i], at);

			if (!filter_line_holds(line, tables[i]->facts.seed + at)) {
				return;
			}
			for (uint32_t byte = 0; byte < FILTER_LINE_BYTES; byte++) {
				builder->filter[at + byte] |= line[byte];
			}
		}
	}
	builder->facts.filter_pages = PMTABLE_LEAF_FILTER_PAGES;
	builder->filtered = true;
}

void
pmtable_add(struct pmtable_builder *builder, struct key key, uint64_t offset)
{
	struct pmtable_facts *facts = &builder->facts;

	if (facts->count == 0) {
		facts->shared_bytes = (uint16_t)spdk_min(key.len, LEAF_SHARED_BYTES_MAX);
		memcpy(builder->shared, key.bytes, facts->shared_bytes);
	}

	struct key old = {builder->shared, facts->shared_bytes};
	uint32_t shared = key_shared(old, key);

	for (uint32_t i = 0; shared < old.len && i < facts->count; i++) {
		entry_unshare(&builder->entries[i], old, shared);
	}
	facts->shared_bytes = (uint16_t)shared;
	builder->entries[facts->count++] = (struct entry){
		key_word(key, shared),
		entry_place(offset, builder->filtered ? 0 : leaf_signature(key_hash(key)))};
}

bool
pmtable_seal(struct pmtable_builder *builder)
{
	struct pmtable_facts *facts = &builder->facts;
	uint32_t end = spdk_min(builder->sealed + PMTABLE_ENTRIES_PER_STEP, facts->count);

	if (facts->filter_pages == 0) {
		uint32_t pages =
			pmtable_pages_for((uint64_t)filter_lines(facts->count) * FILTER_LINE_BYTES,
					  builder->page_shift);

		facts->filter_pages =
			(uint8_t)(facts->weight == 1 ? PMTABLE_LEAF_FILTER_PAGES : pages);
		memset(builder->filter, 0, pmtable_filter_bytes(builder));
	}
	for (uint32_t i = builder->sealed; i < end; i++) {
		struct entry *entry = &builder->entries[i];

		if (!builder->filtered) {
			filter_add(builder->filter,
				   pmtable_filter_bytes(builder) / FILTER_LINE_BYTES,
				   pmtable_filter_hash(entry_tag(entry)));
		}
		entry->place = entry_place(entry_offset(entry),
					   pmtable_entry_check(facts->seed, i, entry));
	}
	builder->sealed = end;
	if (end < facts->count) {
		return false;
	}
	for (uint32_t at = 0; at < pmtable_filter_bytes(builder); at += FILTER_LINE_BYTES) {
		crc_seal(facts->seed + at, builder->filter + at, FILTER_LINE_BYTES);
	}
	facts->contents_crc =
		crc_bytes(facts->seed, builder->filter, pmtable_filter_bytes(builder));
	facts->contents_crc = crc_bytes(facts->contents_crc, builder->entries,
					facts->count * sizeof(struct entry));
	return true;
}

static uint32_t
pmtable_contents_bytes(const struct pmtable_facts *facts, uint32_t page_shift)
{
	return ((uint32_t)facts->filter_pages << page_shift) +
	       facts->count * (uint32_t)sizeof(struct entry);
}

uint32_t
pmtable_page_count(const struct pmtable_builder *builder)
{
	return 1 + pmtable_pages_for(pmtable_contents_bytes(&builder->facts, builder->page_shift),
				     builder->page_shift);
}

static uint32_t
pmtable_header_seed(const struct pm *pm, uint64_t run_id, uint32_t page)
{
	return crc_word(crc_word(pm->salt + PMTABLE_VERSION, run_id), page);
}

static void
pmtable_attach(struct pmtable *table, const struct pm *pm, uint32_t page_shift,
	       uint32_t header_page, const struct pmtable_facts *facts)
{
	const struct pmtable_header *header = pm_at(pm, (uint64_t)header_page << page_shift);

	*table = (struct pmtable){
		.facts = *facts,
		.pages = header->pages,
		.base = pm_at(pm, 0),
		.page_shift = page_shift,
		.page_limit = (uint32_t)(pm->superblock.layout.bytes >> page_shift) - 1,
		.header_page = header_page,
	};
}

void
pmtable_store(const struct pmtable_builder *builder, struct pm *pm, uint64_t run_id,
	      const uint32_t *pages, struct pmtable *table)
{
	struct pmtable_header header = {.page_count = pmtable_page_count(builder) - 1,
					.facts = builder->facts};
	uint32_t shift = builder->page_shift, filter_bytes = pmtable_filter_bytes(builder);
	uint32_t bytes = pmtable_contents_bytes(&builder->facts, shift);

	for (uint32_t i = 0, at = 0; at < bytes; i++, at += 1U << shift) {
		header.pages[i] = pages[i + 1];
		pm_write(pm, (uint64_t)header.pages[i] << shift,
			 at < filter_bytes
				 ? builder->filter + at
				 : (const uint8_t *)builder->entries + (at - filter_bytes),
			 round_up(spdk_min(bytes - at, 1U << shift), PM_LINE_BYTES));
	}
	crc_seal(pmtable_header_seed(pm, run_id, pages[0]), &header, sizeof(header));
	pm_write(pm, (uint64_t)pages[0] << shift, &header, sizeof(header));
	pmtable_attach(table, pm, shift, pages[0], &builder->facts);
}

void
pmtable_view(const struct pmtable_builder *builder, struct pmtable *table)
{
	*table = (struct pmtable){.facts = builder->facts,
				  .base = (const uint8_t *)builder->entries};
	for (uint32_t i = 0; i < table->facts.count; i++) {
		struct entry *entry = &builder->entries[i];

		entry->place = entry_place(entry_offset(entry),
					   pmtable_entry_check(table->facts.seed, i, entry));
	}
}

const struct pmtable_header *
pmtable_header_at(const struct pm *pm, uint32_t page_shift, uint64_t run_id, uint32_t page)
{
	const struct pmtable_header *header = pm_at(pm, (uint64_t)page << page_shift);
	const struct pmtable_facts *facts = &header->facts;

	if (header->page_count >= PMTABLE_PAGES_MAX || facts->count == 0 ||
	    facts->filter_pages == 0 ||
	    facts->count > PMTABLE_WEIGHT_MAX * pmtable_leaf_entries(page_shift) ||
	    facts->shared_bytes > LEAF_SHARED_BYTES_MAX ||
	    facts->first_record >= facts->summary.records || facts->weight == 0 ||
	    facts->count > facts->weight * pmtable_leaf_entries(page_shift) ||
	    (facts->weight == 1 && facts->filter_pages != PMTABLE_LEAF_FILTER_PAGES) ||
	    header->page_count !=
		    pmtable_pages_for(pmtable_contents_bytes(facts, page_shift), page_shift)) {
		return NULL;
	}
	return crc_holds(pmtable_header_seed(pm, run_id, page), header, sizeof(*header)) ? header
											 : NULL;
}

bool
pmtable_recover(const struct pm *pm, uint32_t page_shift, uint32_t header_page,
		struct pmtable *table)
{
	const struct pmtable_header *header = pm_at(pm, (uint64_t)header_page << page_shift);
	uint32_t bytes = pmtable_contents_bytes(&header->facts, page_shift);
	uint32_t crc = header->facts.seed;

	pmtable_attach(table, pm, page_shift, header_page, &header->facts);
	for (uint32_t at = 0; at < bytes; at += 1U << page_shift) {
		crc = crc_bytes(crc, pmtable_at(table, at), spdk_min(bytes - at, 1U << page_shift));
	}
	return crc_equal(crc, header->facts.contents_crc);
}

void
pmtable_erase(struct pm *pm, uint32_t page_shift, uint32_t header_page)
{
	static const uint8_t zeros[PM_LINE_BYTES];

	pm_write(pm, (uint64_t)header_page << page_shift, zeros, sizeof(zeros));
}
