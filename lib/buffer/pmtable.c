/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/pmtable.h"

#include "util/crc.h"

/* Leaves keep only the signature, so the filter works on that, spread over 64 bits. */
static uint64_t
pmtable_filter_hash(uint32_t signature)
{
	uint64_t hash = signature * 0x9e3779b97f4a7c15ULL;

	return hash ^ hash >> 29;
}

static uint32_t
pmtable_entry_check(const struct pmtable *table, uint32_t index, uint64_t word, uint64_t offset)
{
	return crc_word(crc_word(table->seed + index, word), offset) >> 8;
}

uint32_t
pmtable_bytes(uint32_t entries)
{
	return filter_lines(entries) * FILTER_LINE_BYTES +
	       (uint32_t)round_up(entries * sizeof(struct entry), PM_LINE_BYTES);
}

int
pmtable_build(struct pmtable *table, const struct leaf *leaf, const struct chunk_pool *chunks,
	      uint32_t seed, uint8_t *image, void *scratch)
{
	uint32_t lines = filter_lines(leaf->count);
	uint32_t filter_bytes = lines * FILTER_LINE_BYTES;
	struct entry *entries = (struct entry *)(image + filter_bytes);
	int rc = leaf_sort(leaf, chunks, entries, scratch);

	*table = (struct pmtable){
		.filter = image,
		.entries = entries,
		.count = leaf->count,
		.shared_bytes = leaf->shared_bytes,
		.seed = seed,
	};
	memset(image, 0, filter_bytes);
	for (uint32_t i = 0; i < leaf->count; i++) {
		uint64_t offset = entry_offset(&entries[i]);

		filter_add(image, lines, pmtable_filter_hash(entry_tag(&entries[i])));
		entries[i].place =
			entry_place(offset, pmtable_entry_check(table, i, entries[i].word, offset));
	}
	for (uint32_t at = 0; at < filter_bytes; at += FILTER_LINE_BYTES) {
		crc_seal(seed + at, image + at, FILTER_LINE_BYTES);
	}
	return rc;
}

void
pmtable_store(struct pmtable *table, struct pm *pm, uint64_t offset)
{
	size_t filter_bytes = (size_t)((const uint8_t *)table->entries - table->filter);

	pm_write(pm, offset, table->filter, pmtable_bytes(table->count));
	table->filter = pm_at(pm, offset);
	table->entries = pm_at(pm, offset + filter_bytes);
}

static int
pmtable_check(const struct pmtable *table, uint32_t index)
{
	const struct entry *entry = &table->entries[index];

	if (entry_tag(entry) !=
	    pmtable_entry_check(table, index, entry->word, entry_offset(entry))) {
		return fail(-EBADMSG, "an index in the PM file is damaged: reopen the store");
	}
	return 0;
}

static int
pmtable_load(const struct pmtable *table, const struct chunk_pool *chunks, uint32_t index,
	     uint64_t *offset, struct record *record)
{
	int rc = pmtable_check(table, index);

	*offset = entry_offset(&table->entries[index]);
	return rc != 0 ? rc : record_load(chunks, *offset, record);
}

/* Finds the first entry that is not below the key, given that the key has the shared prefix. */
static int
pmtable_search(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
	       uint32_t *index)
{
	uint64_t word = key_word(key, table->shared_bytes);
	uint32_t low = 0, high = table->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		bool below = table->entries[middle].word < word;
		struct record record;
		uint64_t offset;
		int rc;

		if (table->entries[middle].word == word) {
			rc = pmtable_load(table, chunks, middle, &offset, &record);
			below = rc == 0 && key_compare(record.key, key) < 0;
		} else {
			rc = pmtable_check(table, middle);
		}
		if (rc != 0) {
			return rc;
		}
		if (below) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	*index = low;
	return 0;
}

void
pmtable_prefetch(const struct pmtable *table, uint64_t hash)
{
	uint64_t filter_hash = pmtable_filter_hash(leaf_signature(hash));

	__builtin_prefetch(table->filter + filter_offset(filter_hash, filter_lines(table->count)));
}

int
pmtable_find(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
	     uint64_t hash, uint64_t *offset, struct record *record)
{
	uint64_t filter_hash = pmtable_filter_hash(leaf_signature(hash));
	uint32_t line = filter_offset(filter_hash, filter_lines(table->count));
	uint32_t index;

	if (filter_probe(table->filter + line, table->seed + line, filter_hash) == FILTER_ABSENT) {
		return -ENOENT;
	}

	/* A key without the shared prefix lands anywhere, and is not found there either. */
	int rc = pmtable_search(table, chunks, key, &index);

	if (rc != 0 || index == table->count) {
		return rc != 0 ? rc : -ENOENT;
	}
	rc = pmtable_load(table, chunks, index, offset, record);
	return rc != 0 || key_equal(record->key, key) ? rc : -ENOENT;
}

static int
pmtable_cursor_seek(struct pmtable_cursor *cursor)
{
	const struct pmtable *table = cursor->table;
	struct record first;
	int rc = pmtable_load(table, cursor->chunks, 0, &cursor->offset, &first);

	if (rc != 0 || key_compare(cursor->start, first.key) <= 0) {
		return rc;
	}
	if (key_shared(cursor->start, first.key) < table->shared_bytes) {
		cursor->next = table->count;
		return 0;
	}
	return pmtable_search(table, cursor->chunks, cursor->start, &cursor->next);
}

static int
pmtable_cursor_advance(struct source *source)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);
	const struct pmtable *table = cursor->table;

	if (spdk_unlikely(!cursor->started)) {
		int rc = pmtable_cursor_seek(cursor);

		if (rc != 0) {
			return rc;
		}
		cursor->started = true;
	}
	if (cursor->next == table->count) {
		return SOURCE_END;
	}

	uint32_t index = cursor->next++;
	int rc = pmtable_load(table, cursor->chunks, index, &cursor->offset, &source->record);

	/* Records lie in order of arrival, so each is a cache miss. Start this one and the next. */
	if (rc == 0 && cursor->next < table->count) {
		const uint8_t *value = source->record.key.bytes + source->record.key.len;
		const uint8_t *next =
			pm_at(cursor->chunks->pm, entry_offset(&table->entries[index + 1]));

		for (uint32_t at = 0; at < spdk_min(source->record.value_bytes, 1024U);
		     at += PM_LINE_BYTES) {
			__builtin_prefetch(value + at + PM_LINE_BYTES, 0, 2);
		}
		__builtin_prefetch(next);
		__builtin_prefetch(next + sizeof(struct record_header) + source->record.key.len);
	}
	return rc;
}

static int
pmtable_cursor_copy_value(struct source *source, void *to)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);

	return record_copy_value(cursor->chunks, cursor->offset, to);
}

void
pmtable_cursor_init(struct pmtable_cursor *cursor, const struct pmtable *table,
		    const struct chunk_pool *chunks, struct key start)
{
	*cursor = (struct pmtable_cursor){
		.source = {.advance = pmtable_cursor_advance,
			   .copy_value = pmtable_cursor_copy_value},
		.chunks = chunks,
		.table = table,
		.start = start,
	};
}
