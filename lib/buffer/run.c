/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/run.h"

#include "util/crc.h"

void
run_pool_init(struct run_pool *pool, struct chunk_pool *chunks, uint32_t runs, uint32_t leaves,
	      struct arena *arena)
{
	/* Each run's last PMTable may be tiny. The others take this much PM, with their records. */
	uint32_t least_bytes =
		pmtable_bytes(LEAF_ENTRIES_MIN) + LEAF_ENTRIES_MIN * record_span(1, 0);
	uint64_t pmtables = runs + (uint64_t)chunks->count * chunks->chunk_bytes / least_bytes;

	*pool = (struct run_pool){.chunks = chunks, .leaf_entries = LEAF_ENTRIES_MAX};
	while (pmtable_bytes(pool->leaf_entries) > chunks->chunk_bytes) {
		pool->leaf_entries -= LEAF_ENTRIES_MIN;
	}
	pool_init(&pool->runs, arena, runs, sizeof(struct run));
	pool_init(&pool->leaves, arena, leaves, sizeof(struct leaf));
	pool_init(&pool->pmtables, arena, (uint32_t)pmtables, sizeof(struct pmtable));
	ARENA_ARRAY(arena, pool->image, PMTABLE_BYTES_MAX);
	ARENA_ARRAY(arena, pool->scratch, PMTABLE_BYTES_MAX);
}

struct run *
run_create(struct run_pool *pool)
{
	struct run *run = pool_take(&pool->runs);

	*run = (struct run){
		.leaf = pool_take(&pool->leaves),
		.index_chunk = CHUNK_NONE,
		.index_used_bytes = pool->chunks->chunk_bytes,
		.refs = 1,
	};
	leaf_clear(run->leaf);
	return run;
}

/* Replaces the record at `*bound` by that at `offset` if that lies further in the direction. */
static int
run_widen(const struct chunk_pool *chunks, uint64_t *bound, uint64_t offset, int direction)
{
	struct record old, new;

	if (*bound != 0) {
		if (record_load(chunks, *bound, &old) != 0 ||
		    record_load(chunks, offset, &new) != 0) {
			return -EBADMSG;
		}
		if (key_compare(new.key, old.key) * direction <= 0) {
			return 0;
		}
	}
	*bound = offset;
	return 0;
}

static int
run_seal(struct run_pool *pool, struct run *run)
{
	struct chunk_pool *chunks = pool->chunks;
	uint32_t seed = crc_word(chunks->chunks[run->index_chunk].seed, run->index_used_bytes);
	struct pmtable table;
	int rc = pmtable_build(&table, run->leaf, chunks, seed, pool->image, pool->scratch);

	if (rc == 0) {
		rc = run_widen(chunks, &run->least_offset, entry_offset(&table.entries[0]), -1);
	}
	if (rc == 0) {
		rc = run_widen(chunks, &run->greatest_offset,
			       entry_offset(&table.entries[table.count - 1]), 1);
	}
	if (rc != 0) {
		return rc;
	}
	pmtable_store(&table, chunks->pm,
		      chunk_offset(chunks, run->index_chunk) + run->index_used_bytes);
	run->index_used_bytes += pmtable_bytes(table.count);
	table.next = run->pmtables;
	run->pmtables = pool_take(&pool->pmtables);
	*run->pmtables = table;
	run->pmtable_count++;
	pool->seals++;
	return 0;
}

int
run_index(struct run_pool *pool, struct run *run, const struct record *record, uint64_t hash,
	  uint64_t offset, uint64_t keep_seq)
{
	struct chunk_pool *chunks = pool->chunks;
	struct leaf *leaf = run->leaf;

	if (spdk_unlikely(leaf->count == pool->leaf_entries || !leaf_has_room(leaf))) {
		int rc = run_seal(pool, run);

		if (rc != 0) {
			return rc;
		}
		leaf_clear(leaf);
	}
	/* A leaf gets its room in PM as it starts, so that sealing it needs none. */
	if (leaf->count == 0 &&
	    run->index_used_bytes + pmtable_bytes(pool->leaf_entries) > chunks->chunk_bytes) {
		if (chunks->free == 0) {
			return fail(-ENOSPC,
				    "the PM file has no room for the index of its records");
		}

		uint32_t chunk = chunk_take(chunks, NULL);

		chunks->chunks[chunk].next = run->index_chunk;
		run->index_chunk = chunk;
		run->index_chunk_count++;
		run->index_used_bytes = 0;
	}
	run->records++;
	run->tombstones += record->kind == RECORD_DELETE;
	run->bytes += record->key.len + record->value_bytes;
	run->last_seq = record->seq;
	return leaf_insert(leaf, chunks, record->key, hash, offset, keep_seq);
}

int
run_freeze(struct run_pool *pool, struct run *run)
{
	int rc = run->leaf->count > 0 ? run_seal(pool, run) : 0;

	if (rc == 0) {
		pool_put(&pool->leaves, run->leaf);
		run->leaf = NULL;
	}
	return rc;
}

int
run_find(const struct run_pool *pool, const struct run *run, struct key key, uint64_t hash,
	 uint64_t *offset, struct record *record)
{
	const struct pmtable *ahead = run->pmtables;
	int rc = -ENOENT;

	for (int i = 0; i < 8 && ahead != NULL; i++, ahead = ahead->next) {
		pmtable_prefetch(ahead, hash);
	}
	if (run->leaf != NULL) {
		rc = leaf_find(run->leaf, pool->chunks, key, hash, offset, record);
	}
	for (const struct pmtable *table = run->pmtables; table != NULL && rc == -ENOENT;
	     table = table->next) {
		if (ahead != NULL) {
			pmtable_prefetch(ahead, hash);
			ahead = ahead->next;
		}
		rc = pmtable_find(table, pool->chunks, key, hash, offset, record);
	}
	return rc;
}

uint32_t
run_add_sources(const struct run_pool *pool, const struct run *run, struct key start,
		struct pmtable_cursor *cursors, struct merge *merge)
{
	for (const struct pmtable *table = run->pmtables; table != NULL; table = table->next) {
		pmtable_cursor_init(cursors, table, pool->chunks, start);
		merge_add(merge, &cursors++->source);
	}
	return run->pmtable_count;
}

void
run_unref(struct run_pool *pool, struct run *run)
{
	if (--run->refs > 0) {
		return;
	}
	while (run->pmtables != NULL) {
		pool_put(&pool->pmtables, run->pmtables);
		run->pmtables = run->pmtables->next;
	}
	chunk_put_chain(pool->chunks, run->tail.first_chunk);
	chunk_put_chain(pool->chunks, run->index_chunk);
	pool_put(&pool->runs, run);
}
