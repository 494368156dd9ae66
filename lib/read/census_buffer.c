/* SPDX-License-Identifier: BSD-3-Clause */

/* The buffer's part of a census. It goes through one run in a turn. */

#include "read/census.h"

void
census_take_runs(struct census *census)
{
	struct buffer *buffer = &census->store->buffer;
	uint32_t first = radix_find(&buffer->radix, key_of(&census->keys.lower));
	struct run *run;

	census->run_count = 0;
	census->buffer_records = 0;
	census->buffer_large_bytes = 0;
	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (run->last_partition >= first &&
		    key_is_below(buffer->radix.bounds[run->first_partition],
				 key_of(&census->keys.upper))) {
			run->refs++;
			census->runs[census->run_count++] = run;
		}
	}
}

void
census_drop_runs(struct census *census)
{
	while (census->run_count > 0) {
		run_unref(&census->store->buffer.pool, census->runs[--census->run_count]);
	}
}

/* Returns how many of its entries are in the range. */
static uint32_t
census_find_entries(const struct census *census, const struct pmtable *table, uint32_t *first)
{
	const struct chunk_pool *chunks = &census->store->chunks;
	uint32_t end = table->facts.count;

	if (pmtable_rank(table, chunks, key_of(&census->keys.lower), first) != 0 ||
	    (census->keys.upper.len > 0 &&
	     pmtable_rank(table, chunks, key_of(&census->keys.upper), &end) != 0)) {
		return 0;
	}
	return end - *first;
}

/* The same of the leaf. It lists those entries, and says how many the leaf has in all. */
static uint32_t
census_list_leaf(struct census *census, const struct run *run, uint32_t *all)
{
	uint32_t count = 0;

	*all = run->leaf != NULL ? leaf_list(run->leaf, census->entries) : 0;
	for (const struct entry *entry = census->entries; entry < census->entries + *all; entry++) {
		struct record record;

		if (record_check(&census->store->chunks, entry_offset(entry), &record) != NULL &&
		    bounds_hold(&census->keys, record.key)) {
			census->entries[count++] = *entry;
		}
	}
	return count;
}

/* Gives the next run, or NULL after the last. */
static const struct run *
census_next_run(struct census *census)
{
	if (census->next < census->run_count) {
		return census->runs[census->next++];
	}
	census->next = 0;
	return NULL;
}

int
census_size_runs(struct census *census)
{
	const struct run *run = census_next_run(census);
	uint32_t first, in_leaf;

	if (run == NULL) {
		return STEP_NEXT;
	}

	uint64_t inside = census_list_leaf(census, run, &in_leaf);
	uint64_t all = in_leaf;

	for (const struct pmtable *table = run->pmtables; table != NULL; table = table->next) {
		all += table->facts.count;
		inside += census_find_entries(census, table, &first);
	}
	census->buffer_records += inside;
	if (inside == all) {
		census->buffer_large_bytes +=
			(double)(run->summary.large_bytes + run->summary.staged_bytes);
	}
	return STEP_YIELD;
}

/* One whose run has been flushed meanwhile is taken to be live still. */
static void
census_judge(struct census *census, const struct record *record)
{
	struct query query = query_newest(record->key);
	struct finding newest;

	if (census_may_count(census, record) &&
	    (buffer_find(&census->store->buffer, &query, &newest) != 0 ||
	     newest.record.seq == record->seq)) {
		census_count(census, record, census->comb.step);
	}
	spread_meet(&census->spread, record);
	spread_end_draw(&census->spread);
}

int
census_draw_runs(struct census *census)
{
	const struct chunk_pool *chunks = &census->store->chunks;
	const struct run *run = census_next_run(census);
	struct comb *comb = &census->comb;
	struct record record;
	uint32_t first, count, in_leaf;
	uint64_t offset;

	if (run == NULL) {
		census_drop_runs(census);
		return STEP_NEXT;
	}
	for (const struct pmtable *table = run->pmtables; table != NULL; table = table->next) {
		for (count = census_find_entries(census, table, &first); comb->mark < count;
		     comb_next(comb)) {
			if (pmtable_load(table, chunks, first + (uint32_t)comb->mark, &offset,
					 &record) == 0) {
				census_judge(census, &record);
			}
		}
		comb_pass(comb, count);
	}
	for (count = census_list_leaf(census, run, &in_leaf); comb->mark < count; comb_next(comb)) {
		if (record_check(chunks, entry_offset(&census->entries[(uint32_t)comb->mark]),
				 &record) != NULL) {
			census_judge(census, &record);
		}
	}
	comb_pass(comb, count);
	return STEP_YIELD;
}
