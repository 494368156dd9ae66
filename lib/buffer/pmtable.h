/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A PMTable: entries in key order and a filter, in pages of PM that a header lists. Every entry and
 * every line of the filter checks itself. PMTables are a cache with a version of their own:
 * recovery takes those that are whole, and indexes the other records again.
 */

#ifndef LWCKV_BUFFER_PMTABLE_H
#define LWCKV_BUFFER_PMTABLE_H

#include "buffer/leaf.h"
#include "util/crc.h"
#include "util/filter.h"
#include "util/merge.h"

/* This many of equal weight merge. The weight of a sealed leaf is 1. */
#define PMTABLE_FAN_IN 4U
#define PMTABLE_WEIGHT_MAX (PMTABLE_FAN_IN * PMTABLE_FAN_IN)
/* A leaf's filter has room for the keys of its first merge, which then only ORs them. */
#define PMTABLE_LEAF_FILTER_PAGES 2U
#define PMTABLE_LEAF_ENTRY_PAGES 4U
#define PMTABLE_LEAF_PAGES (1 + PMTABLE_LEAF_FILTER_PAGES + PMTABLE_LEAF_ENTRY_PAGES)
#define PMTABLE_FILTER_PAGES_MAX 9U
#define PMTABLE_PAGES_MAX \
	(1 + PMTABLE_FILTER_PAGES_MAX + PMTABLE_WEIGHT_MAX * PMTABLE_LEAF_ENTRY_PAGES)

/* A run's records, from its start up to some record. */
struct run_summary {
	uint64_t records;
	uint64_t tombstones;
	/* Of keys and values. */
	uint64_t bytes;
	uint64_t newest_seq;
	/* The values that are bound for value tables, and their bytes. */
	uint64_t staged;
	uint64_t staged_bytes;
	/* What its pointers stand for, and the first of them, or 0. */
	uint64_t large_bytes;
	uint64_t pointer_seq;
	/* The last range tombstone, or 0. */
	uint64_t range_seq;
	/* The last of them, and the sealed ones with the least and the greatest key. */
	uint64_t last_offset;
	uint64_t least_offset;
	uint64_t greatest_offset;
};

struct pmtable_facts {
	/* It indexes the run's records from this one to the summary's end, less versions that are
	 * dead. */
	uint64_t first_record;
	struct run_summary summary;
	uint32_t count;
	uint32_t seed;
	uint32_t contents_crc;
	uint16_t shared_bytes;
	uint8_t filter_pages;
	uint8_t weight;
};

struct pmtable_header {
	/* Seeded by the version, the run and the page. */
	uint32_t crc;
	uint32_t page_count;
	struct pmtable_facts facts;
	/* The filter's, then the entries'. */
	uint32_t pages[PMTABLE_PAGES_MAX - 1];
	uint8_t padding[24];
};

struct pmtable {
	/* The next older of its run. */
	struct pmtable *next;
	struct pmtable_facts facts;
	/* In PM, where the list is not trusted. Or NULL: the entries lie at `base`, with no filter.
	 */
	const uint32_t *pages;
	const uint8_t *base;
	uint32_t page_shift;
	uint32_t page_limit;
	uint32_t header_page;
	/* A job is merging it. */
	bool busy;
};

/* Puts a PMTable together in DRAM. */
struct pmtable_builder {
	uint32_t page_shift;
	struct pmtable_facts facts;
	struct entry *entries;
	uint8_t *filter;
	uint8_t shared[LEAF_SHARED_BYTES_MAX];
	/* The filter has all the keys already. */
	bool filtered;
	uint32_t sealed;
};

struct pmtable_cursor {
	struct source source;
	const struct chunk_pool *chunks;
	const struct pmtable *table;
	struct key start;
	bool started;
	/* The opener may set it. */
	bool keys_only;
	uint32_t next;
	uint64_t offset;
	uint64_t view;
};

static inline uint32_t
pmtable_leaf_entries(uint32_t page_shift)
{
	return (PMTABLE_LEAF_ENTRY_PAGES << page_shift) / sizeof(struct entry);
}

/* With room for a table of this weight. */
void pmtable_builder_init(struct pmtable_builder *builder, uint32_t page_shift, uint32_t weight,
			  struct arena *arena);

/* A table starts from so many of a leaf's entries, which the caller has put in `entries`, or empty.
 * The seed must be new. */
int pmtable_begin_leaf(struct pmtable_builder *builder, const struct leaf *leaf, uint32_t count,
		       const struct chunk_pool *chunks, uint32_t seed, struct entry *scratch);
void pmtable_begin(struct pmtable_builder *builder, uint32_t seed, uint32_t weight);

/* Then takes the union of these tables' filters as its own, if they have room for all the keys. */
void pmtable_or_filters(struct pmtable_builder *builder, struct pmtable *const *tables,
			uint32_t count);

/* In record order. */
void pmtable_add(struct pmtable_builder *builder, struct key key, uint64_t offset);

/* Does a bounded piece of the checksums, and returns whether they are done. */
bool pmtable_seal(struct pmtable_builder *builder);

/* Of a sealed table, with its header. */
uint32_t pmtable_page_count(const struct pmtable_builder *builder);

/* Copies it to these pages of PM. The caller has set `first_record` and `summary`. */
void pmtable_store(const struct pmtable_builder *builder, struct pm *pm, uint64_t run_id,
		   const uint32_t *pages, struct pmtable *table);

/* Or reads it where it is, until the builder starts another. */
void pmtable_view(const struct pmtable_builder *builder, struct pmtable *table);

/* Recovery. Returns NULL unless the page holds one of the run's headers. */
const struct pmtable_header *pmtable_header_at(const struct pm *pm, uint32_t page_shift,
					       uint64_t run_id, uint32_t page);

/* Returns false unless all of the table that such a header describes is whole. */
bool pmtable_recover(const struct pm *pm, uint32_t page_shift, uint32_t header_page,
		     struct pmtable *table);
void pmtable_erase(struct pm *pm, uint32_t page_shift, uint32_t header_page);

void pmtable_prefetch(const struct pmtable *table, uint64_t hash);

/* Like leaf_find(). */
int pmtable_find(const struct pmtable *table, const struct chunk_pool *chunks,
		 const struct query *query, uint64_t *offset, struct record *record);

/* How many of its entries are below the key. Returns 0 or -EBADMSG. */
int pmtable_rank(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
		 uint32_t *rank);

/* The record of one entry. */
int pmtable_load(const struct pmtable *table, const struct chunk_pool *chunks, uint32_t index,
		 uint64_t *offset, struct record *record);

/* `start` must stay valid until the first advance. */
void pmtable_cursor_init(struct pmtable_cursor *cursor, const struct pmtable *table,
			 const struct chunk_pool *chunks, struct key start);

/* Has it go down from below `start`, or from the end, with each key's version at the view alone. */
void pmtable_cursor_reverse(struct pmtable_cursor *cursor, uint64_t view);

/* Shared by the two files of PMTables. */

/* Leaves keep only the signature, so the filter works on that, spread over 64 bits. */
static inline uint64_t
pmtable_filter_hash(uint32_t signature)
{
	uint64_t hash = signature * 0x9e3779b97f4a7c15ULL;

	return hash ^ hash >> 29;
}

static inline uint32_t
pmtable_entry_check(uint32_t seed, uint32_t index, const struct entry *entry)
{
	return crc_word(crc_word(seed + index, entry->word), entry_offset(entry)) >> 8;
}

/* A byte of the filter, which the entries follow. */
static inline const void *
pmtable_at(const struct pmtable *table, size_t offset)
{
	if (table->pages == NULL) {
		return table->base + offset;
	}

	size_t page = spdk_min(table->pages[offset >> table->page_shift], table->page_limit);

	return table->base + (page << table->page_shift) +
	       (offset & ((1U << table->page_shift) - 1));
}

#endif
