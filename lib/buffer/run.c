/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/run.h"

#define RUN_PAGE_SHIFT_MAX 12U
#define RUN_PAGES_PER_CHUNK_SHIFT 3U
/* Without readers, merging only has to keep the flush's merge narrow. */
#define RUN_UNREAD_PMTABLES_MAX 16U

SPDK_STATIC_ASSERT(PMTABLE_LEAF_PAGES <= 1U << RUN_PAGES_PER_CHUNK_SHIFT, "a leaf needs one chunk");

void
run_pool_init(struct run_pool *pool, struct chunk_pool *chunks, uint32_t runs, uint32_t leaves,
	      struct arena *arena)
{
	uint32_t page_shift =
		spdk_min(chunks->shift - RUN_PAGES_PER_CHUNK_SHIFT, RUN_PAGE_SHIFT_MAX);
	uint64_t pm_bytes = chunks->pm->superblock.layout.bytes;

	*pool = (struct run_pool){.chunks = chunks,
				  .page_shift = page_shift,
				  .leaf_entries = pmtable_leaf_entries(page_shift)};
	TAILQ_INIT(&pool->merges_due);
	pool_init(&pool->runs, arena, runs, sizeof(struct run));
	pool_init(&pool->leaves, arena, leaves, sizeof(struct leaf));
	/* Enough for recovery to index a PM full of the smallest records. Writers wait when few are
	 * left. */
	pool_init(&pool->pmtables, arena,
		  (uint32_t)(2UL * runs + pm_bytes / pool->leaf_entries / RECORD_CHARGE_BYTES),
		  sizeof(struct pmtable));
	ARENA_ARRAY(arena, pool->page_links, pm_bytes >> page_shift);
	ARENA_ARRAY(arena, pool->scratch, pool->leaf_entries);
	pmtable_builder_init(&pool->builder, page_shift, 1, arena);
}

struct run *
run_create(struct run_pool *pool)
{
	struct run *run = pool_take(&pool->runs);

	*run = (struct run){.index_chunk = CHUNK_NONE, .free_page = PAGE_NONE, .refs = 1};
	return run;
}

void
run_take_leaf(struct run_pool *pool, struct run *run)
{
	run->leaf = pool_take(&pool->leaves);
	leaf_clear(run->leaf);
}

static void
run_free_page(struct run_pool *pool, struct run *run, uint32_t page)
{
	pool->page_links[page] = run->free_page;
	run->free_page = page;
	run->free_pages++;
}

void
run_add_index_chunk(struct run_pool *pool, struct run *run, uint32_t chunk, const uint8_t *taken)
{
	struct chunk_pool *chunks = pool->chunks;
	uint32_t first = (uint32_t)(chunk_offset(chunks, chunk) >> pool->page_shift);

	chunks->chunks[chunk].next = run->index_chunk;
	run->index_chunk = chunk;
	run->index_chunk_count++;
	for (uint32_t page = first + (chunks->chunk_bytes >> pool->page_shift); page-- > first;) {
		if (taken == NULL || !taken[page]) {
			run_free_page(pool, run, page);
		}
	}
}

static int
run_want_pages(struct run_pool *pool, struct run *run, uint32_t count)
{
	while (run->free_pages < count) {
		struct chunk_label label = {.kind = CHUNK_INDEX, .run_id = run->tail.run_id};

		if (pool->chunks->free == 0) {
			return fail(-ENOSPC,
				    "the PM file has no room for the index of its records");
		}
		run_add_index_chunk(pool, run, chunk_take(pool->chunks, &label), NULL);
	}
	return 0;
}

static void
run_free_merged(struct run_pool *pool, struct run *run)
{
	while (run->merged != NULL) {
		struct pmtable *table = run->merged;

		run->merged = table->next;
		for (uint32_t page = table->header_page, next; page != PAGE_NONE; page = next) {
			next = pool->page_links[page];
			run_free_page(pool, run, page);
		}
		pool_put(&pool->pmtables, table);
	}
}

/* Leaves `spare` pages free. */
static int
run_store(struct run_pool *pool, struct run *run, const struct pmtable_builder *builder,
	  uint32_t spare, struct pmtable **table)
{
	uint32_t pages[PMTABLE_PAGES_MAX] = {};
	uint32_t count = pmtable_page_count(builder);
	int rc = run_want_pages(pool, run, count + spare);

	if (rc != 0 || pool->pmtables.free == 0) {
		return rc != 0 ? rc : fail(-ENOSPC, "the PM file has too many indexes");
	}
	for (uint32_t i = 0; i < count; i++) {
		pages[i] = run->free_page;
		run->free_page = pool->page_links[pages[i]];
	}
	pool->page_links[pages[count - 1]] = PAGE_NONE;
	run->free_pages -= count;
	*table = pool_take(&pool->pmtables);
	pmtable_store(builder, pool->chunks->pm, run->tail.run_id, pages, *table);
	return 0;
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

int
run_add_pmtable(struct run_pool *pool, struct run *run, struct pmtable_builder *builder)
{
	struct pmtable *table;
	int rc = run_widen(pool->chunks, &run->summary.least_offset,
			   entry_offset(&builder->entries[0]), -1);

	if (rc == 0) {
		rc = run_widen(pool->chunks, &run->summary.greatest_offset,
			       entry_offset(&builder->entries[builder->facts.count - 1]), 1);
	}
	builder->facts.first_record =
		run->pmtables != NULL ? run->pmtables->facts.summary.records : 0;
	builder->facts.summary = run->summary;
	if (rc != 0 || (rc = run_store(pool, run, builder, 0, &table)) != 0) {
		return rc;
	}
	table->next = run->pmtables;
	run->pmtables = table;
	run->pmtable_count++;
	return 0;
}

bool
run_find_merge(const struct run *run, struct pmtable **tables)
{
	struct pmtable *window[PMTABLE_FAN_IN];
	uint32_t count = 0;
	bool found = false;

	for (struct pmtable *table = run->pmtables; table != NULL; table = table->next) {
		if (table->busy || table->facts.weight >= PMTABLE_WEIGHT_MAX) {
			count = 0;
			continue;
		}
		if (count > 0 &&
		    table->facts.weight != window[(count - 1) % PMTABLE_FAN_IN]->facts.weight) {
			count = 0;
		}
		window[count++ % PMTABLE_FAN_IN] = table;
		for (uint32_t i = 0; count >= PMTABLE_FAN_IN && i < PMTABLE_FAN_IN; i++) {
			tables[i] = window[(count + i) % PMTABLE_FAN_IN];
			found = true;
		}
	}
	return found;
}

int
run_replace_pmtables(struct run_pool *pool, struct run *run, struct pmtable *const *tables,
		     struct pmtable_builder *builder)
{
	struct pmtable **link = &run->pmtables, *oldest = tables[PMTABLE_FAN_IN - 1], *merged;

	builder->facts.first_record = oldest->facts.first_record;
	builder->facts.summary = tables[0]->facts.summary;

	int rc = run_store(pool, run, builder, run->leaf != NULL ? PMTABLE_LEAF_PAGES : 0, &merged);

	if (rc != 0) {
		return rc;
	}
	while (*link != tables[0]) {
		link = &(*link)->next;
	}
	*link = merged;
	merged->next = oldest->next;
	oldest->next = run->merged;
	run->merged = tables[0];
	run->pmtable_count -= PMTABLE_FAN_IN - 1;
	return 0;
}

void
run_review(struct run_pool *pool, struct run *run)
{
	struct pmtable *tables[PMTABLE_FAN_IN];
	bool due = !run->busy && (run->read || run->pmtable_count >= RUN_UNREAD_PMTABLES_MAX) &&
		   run_find_merge(run, tables);

	if (due && !run->merge_due) {
		TAILQ_INSERT_TAIL(&pool->merges_due, run, merge_link);
	} else if (!due && run->merge_due) {
		TAILQ_REMOVE(&pool->merges_due, run, merge_link);
	}
	run->merge_due = due;
}

uint32_t
run_new_seed(struct run_pool *pool)
{
	return crc_word(pool->chunks->pm->salt, pool->chunks->next_generation++);
}

static int
run_seal(struct run_pool *pool, struct run *run)
{
	int rc = pmtable_begin_leaf(&pool->builder, run->leaf,
				    leaf_list(run->leaf, pool->builder.entries), pool->chunks,
				    run_new_seed(pool), pool->scratch);

	while (rc == 0 && !pmtable_seal(&pool->builder)) {
	}
	if (rc != 0 || (rc = run_add_pmtable(pool, run, &pool->builder)) != 0) {
		return rc;
	}
	pool->seals++;
	run_review(pool, run);
	return 0;
}

void
run_count(struct run *run, const struct record *record, uint64_t offset)
{
	struct run_summary *summary = &run->summary;

	summary->records++;
	summary->tombstones += record->kind == RECORD_DELETE;
	summary->bytes += record->key.len + record->value_bytes;
	summary->newest_seq = spdk_max(summary->newest_seq, record->seq);
	summary->last_offset = offset;
	if (spdk_unlikely(record->expires_ms != 0)) {
		run->expiring += record_charge(record);
		run->first_expiry_ms =
			spdk_min(run->first_expiry_ms ?: UINT64_MAX, record->expires_ms);
		run->last_expiry_ms = spdk_max(run->last_expiry_ms, record->expires_ms);
	}
	if (record->flags & RECORD_STAGED) {
		summary->staged++;
		summary->staged_bytes += record->value_bytes;
	} else if (record->flags & RECORD_RANGE) {
		summary->range_seq = record->seq;
	} else if (record->kind == RECORD_POINTER) {
		summary->large_bytes += record->large_bytes;
		if (summary->pointer_seq == 0 || record->seq < summary->pointer_seq) {
			summary->pointer_seq = record->seq;
		}
	}
}

int
run_index(struct run_pool *pool, struct run *run, const struct record *record, uint64_t hash,
	  uint64_t offset, uint64_t keep_seq)
{
	struct leaf *leaf = run->leaf;
	int rc = 0;

	if (spdk_unlikely(leaf->count == pool->leaf_entries || !leaf_has_room(leaf)) &&
	    (rc = run_seal(pool, run)) == 0) {
		leaf_clear(leaf);
	}
	/* A leaf gets its room in PM as it starts, so that sealing it needs none. */
	if (rc != 0 ||
	    (leaf->count == 0 && (rc = run_want_pages(pool, run, PMTABLE_LEAF_PAGES)) != 0)) {
		return rc;
	}
	run_count(run, record, offset);
	return leaf_insert(leaf, pool->chunks, record->key, hash, offset, keep_seq);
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
run_find(const struct run_pool *pool, const struct run *run, const struct query *query,
	 uint64_t *offset, struct record *record)
{
	const struct pmtable *ahead = run->pmtables;
	int rc = -ENOENT;

	for (int i = 0; i < 8 && ahead != NULL; i++, ahead = ahead->next) {
		pmtable_prefetch(ahead, query->hash);
	}
	if (run->leaf != NULL && run->summary.newest_seq >= query->erased_seq) {
		rc = leaf_find(run->leaf, pool->chunks, query, offset, record);
	}
	for (const struct pmtable *table = run->pmtables; table != NULL && rc == -ENOENT;
	     table = table->next) {
		if (ahead != NULL) {
			pmtable_prefetch(ahead, query->hash);
			ahead = ahead->next;
		}
		if (table->facts.summary.newest_seq >= query->erased_seq) {
			rc = pmtable_find(table, pool->chunks, query, offset, record);
		}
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
	/* Once it has left the buffer, its one reference may be a reader's. */
	if (--run->refs == 0 || (run->refs == 1 && !run->retired)) {
		run_free_merged(pool, run);
	}
	if (run->refs > 0) {
		return;
	}
	while (run->pmtables != NULL) {
		pool_put(&pool->pmtables, run->pmtables);
		run->pmtables = run->pmtables->next;
	}
	pool->unlisted_runs -= run->retired;
	chunk_put_chain(pool->chunks, run->tail.first_chunk);
	chunk_put_chain(pool->chunks, run->index_chunk);
	pool_put(&pool->runs, run);
}
