/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sealed leaf: its entries in key order, and a filter, put in PM with one copy. Every entry and
 * every line of the filter checks itself. Recovery rebuilds PMTables, so they are not in the
 * format.
 */

#ifndef LWCKV_BUFFER_PMTABLE_H
#define LWCKV_BUFFER_PMTABLE_H

#include "buffer/leaf.h"
#include "util/filter.h"
#include "util/merge.h"

#define PMTABLE_BYTES_MAX \
	(LEAF_ENTRIES_MAX * sizeof(struct entry) + \
	 (LEAF_ENTRIES_MAX / FILTER_KEYS_PER_LINE + 2UL) * FILTER_LINE_BYTES)

struct pmtable {
	/* The next older of its run. */
	struct pmtable *next;
	const uint8_t *filter;
	const struct entry *entries;
	uint32_t count;
	uint32_t shared_bytes;
	uint32_t seed;
};

struct pmtable_cursor {
	struct source source;
	const struct chunk_pool *chunks;
	const struct pmtable *table;
	struct key start;
	bool started;
	uint32_t next;
	uint64_t offset;
};

uint32_t pmtable_bytes(uint32_t entries);

/* Builds the leaf's PMTable in DRAM. `image` and `scratch` have PMTABLE_BYTES_MAX each. */
int pmtable_build(struct pmtable *table, const struct leaf *leaf, const struct chunk_pool *chunks,
		  uint32_t seed, uint8_t *image, void *scratch);

/* Copies a built table to PM, where it is read from then on. */
void pmtable_store(struct pmtable *table, struct pm *pm, uint64_t offset);

void pmtable_prefetch(const struct pmtable *table, uint64_t hash);

/* Like leaf_find(). */
int pmtable_find(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
		 uint64_t hash, uint64_t *offset, struct record *record);

/* `start` must stay valid until the first advance. */
void pmtable_cursor_init(struct pmtable_cursor *cursor, const struct pmtable *table,
			 const struct chunk_pool *chunks, struct key start);

#endif
