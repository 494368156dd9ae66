/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads PMTables. */

#include "buffer/pmtable.h"

static inline const struct entry *
pmtable_entry(const struct pmtable *table, uint32_t index)
{
	return pmtable_at(table, ((size_t)table->facts.filter_pages << table->page_shift) +
					 index * sizeof(struct entry));
}

static int
pmtable_check(const struct pmtable *table, uint32_t index, const struct entry *entry)
{
	if (entry_tag(entry) != pmtable_entry_check(table->facts.seed, index, entry)) {
		return fail(-EBADMSG, "an index in the PM file is damaged: reopen the store");
	}
	return 0;
}

int
pmtable_load(const struct pmtable *table, const struct chunk_pool *chunks, uint32_t index,
	     uint64_t *offset, struct record *record)
{
	const struct entry *entry = pmtable_entry(table, index);
	int rc = pmtable_check(table, index, entry);

	*offset = entry_offset(entry);
	return rc != 0 ? rc : record_load(chunks, *offset, record);
}

static inline int
pmtable_is_below(const struct pmtable *table, const struct chunk_pool *chunks, uint32_t index,
		 struct key key, uint64_t word, bool *below)
{
	const struct entry *entry = pmtable_entry(table, index);
	struct record record;
	uint64_t offset;

	if (entry->word != word) {
		*below = entry->word < word;
		return pmtable_check(table, index, entry);
	}

	int rc = pmtable_load(table, chunks, index, &offset, &record);

	*below = rc == 0 && key_compare(record.key, key) < 0;
	return rc;
}

/*
 * Finds the first entry that is not below the key, given that the key has the shared prefix. It
 * goes round damage, so only the keys next to that fail, which are those that a verify names.
 */
static int
pmtable_search(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
	       uint32_t *index)
{
	uint64_t word = key_word(key, table->facts.shared_bytes);
	uint32_t low = 0, high = table->facts.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2, probe = middle;
		bool below;

		while (pmtable_is_below(table, chunks, probe, key, word, &below) != 0) {
			probe = probe + 1 < high ? probe + 1 : low;
			if (probe == middle) {
				return -EBADMSG;
			}
		}
		if (below) {
			low = probe + 1;
		} else {
			high = probe;
		}
	}
	*index = low;
	return 0;
}

static uint32_t
pmtable_filter_offset(const struct pmtable *table, uint64_t filter_hash)
{
	return filter_offset(filter_hash,
			     ((uint32_t)table->facts.filter_pages << table->page_shift) /
				     FILTER_LINE_BYTES);
}

void
pmtable_prefetch(const struct pmtable *table, uint64_t hash)
{
	__builtin_prefetch(pmtable_at(
		table, pmtable_filter_offset(table, pmtable_filter_hash(leaf_signature(hash)))));
}

int
pmtable_find(const struct pmtable *table, const struct chunk_pool *chunks,
	     const struct query *query, uint64_t *offset, struct record *record)
{
	uint64_t filter_hash = pmtable_filter_hash(leaf_signature(query->hash));
	uint32_t line = pmtable_filter_offset(table, filter_hash);
	uint32_t index = 0;

	if (filter_probe(pmtable_at(table, line), table->facts.seed + line, filter_hash) ==
	    FILTER_ABSENT) {
		return -ENOENT;
	}

	/* A key without the shared prefix lands anywhere, and is not found there either. */
	int rc = pmtable_search(table, chunks, query->key, &index);

	while (rc == 0 && index < table->facts.count &&
	       (rc = pmtable_load(table, chunks, index++, offset, record)) == 0 &&
	       key_equal(record->key, query->key)) {
		if (record->seq <= query->view) {
			return 0;
		}
	}
	return rc != 0 ? rc : -ENOENT;
}

int
pmtable_rank(const struct pmtable *table, const struct chunk_pool *chunks, struct key key,
	     uint32_t *rank)
{
	struct record first;
	uint64_t offset;
	int rc = pmtable_load(table, chunks, 0, &offset, &first);

	*rank = 0;
	if (rc != 0 || key_compare(key, first.key) <= 0) {
		return rc;
	}
	if (key_shared(key, first.key) < table->facts.shared_bytes) {
		*rank = table->facts.count;
		return 0;
	}
	return pmtable_search(table, chunks, key, rank);
}

static int
pmtable_cursor_advance(struct source *source)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);
	const struct pmtable *table = cursor->table;

	if (spdk_unlikely(!cursor->started)) {
		int rc = pmtable_rank(table, cursor->chunks, cursor->start, &cursor->next);

		if (rc != 0) {
			return rc;
		}
		cursor->started = true;
	}
	if (cursor->next == table->facts.count) {
		return SOURCE_END;
	}

	int rc = pmtable_load(table, cursor->chunks, cursor->next++, &cursor->offset,
			      &source->record);

	/* Records lie in order of arrival, so each is a cache miss. Start this one and the next. */
	if (rc == 0 && cursor->next < table->facts.count) {
		const uint8_t *value = source->record.key.bytes + source->record.key.len;
		const uint8_t *next =
			pm_at(cursor->chunks->pm, entry_offset(pmtable_entry(table, cursor->next)));

		for (uint32_t at = 0;
		     !cursor->keys_only && at < spdk_min(source->record.value_bytes, 1024U);
		     at += PM_LINE_BYTES) {
			__builtin_prefetch(value + at + PM_LINE_BYTES, 0, 2);
		}
		__builtin_prefetch(next);
		__builtin_prefetch(next + sizeof(struct record_header) + source->record.key.len);
	}
	return rc;
}

/* Going down, a key's versions come oldest first. */
static int
pmtable_cursor_retreat(struct source *source)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);
	bool found = false;
	int rc = 0;

	if (!cursor->started) {
		rc = pmtable_rank(cursor->table, cursor->chunks, cursor->start, &cursor->next);
		cursor->next = cursor->start.len > 0 ? cursor->next : cursor->table->facts.count;
		cursor->started = true;
	}
	for (; rc == 0 && cursor->next > 0; cursor->next--) {
		struct record record;
		uint64_t offset;

		rc = pmtable_load(cursor->table, cursor->chunks, cursor->next - 1, &offset,
				  &record);
		if (rc != 0 || (found && !key_equal(record.key, source->record.key))) {
			return rc;
		}
		if (record.seq <= cursor->view) {
			source->record = record;
			cursor->offset = offset;
			found = true;
		}
	}
	return rc != 0 || found ? rc : SOURCE_END;
}

void
pmtable_cursor_reverse(struct pmtable_cursor *cursor, uint64_t view)
{
	cursor->source.advance = pmtable_cursor_retreat;
	cursor->view = view;
}

static int
pmtable_cursor_copy_value(struct source *source, void *to)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);

	return record_copy_value(cursor->chunks, cursor->offset, to);
}

static int
pmtable_cursor_recheck(struct source *source)
{
	struct pmtable_cursor *cursor = SPDK_CONTAINEROF(source, struct pmtable_cursor, source);
	struct record record;

	return record_load(cursor->chunks, cursor->offset, &record);
}

void
pmtable_cursor_init(struct pmtable_cursor *cursor, const struct pmtable *table,
		    const struct chunk_pool *chunks, struct key start)
{
	*cursor = (struct pmtable_cursor){
		.source = {.advance = pmtable_cursor_advance,
			   .copy_value = pmtable_cursor_copy_value,
			   .recheck = pmtable_cursor_recheck},
		.chunks = chunks,
		.table = table,
		.start = start,
	};
}
