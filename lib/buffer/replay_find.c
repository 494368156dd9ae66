/* SPDX-License-Identifier: BSD-3-Clause */

/* The first half of a replay: finds each run's chunks, and the PMTables that are whole. */

#include "buffer/replay.h"

#define REPLAY_INDEX_CHUNK UINT32_MAX

static int
replay_order_ids(const void *a, const void *b)
{
	return (load_u64(a) > load_u64(b)) - (load_u64(a) < load_u64(b));
}

static int
replay_order_chunks(const void *left, const void *right)
{
	const struct replay_chunk *a = left, *b = right;
	int order = replay_order_ids(&a->run_id, &b->run_id);

	return order != 0 ? order : (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

struct replay_facts
replay_facts_of(struct manifest_state *state, bool accept_loss)
{
	qsort(state->runs, state->run_count, sizeof(uint64_t), replay_order_ids);
	return (struct replay_facts){
		.mark = {state->durable_seq, state->durable_records},
		.retired_records = state->retired_records,
		.committed_seq = state->durable_seq,
		.run_horizon = state->run_horizon,
		.runs = state->runs,
		.run_count = state->run_count,
		.accept_loss = accept_loss,
	};
}

bool
replay_wants_run(const struct replay_facts *facts, uint64_t run_id, enum chunk_kind kind)
{
	if (kind != CHUNK_RECORDS && kind != CHUNK_COPIES && kind != CHUNK_INDEX) {
		return false;
	}
	return (run_id >= facts->run_horizon && kind != CHUNK_COPIES) ||
	       bsearch(&run_id, facts->runs, facts->run_count, sizeof(uint64_t),
		       replay_order_ids) != NULL;
}

static uint32_t
replay_find_chunks(struct replay *replay)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;
	uint32_t count = 0;

	for (uint32_t chunk = 0; chunk < chunks->count; chunk++) {
		const struct chunk_label *label = chunk_label(chunks, chunk);

		if (label == NULL) {
			continue;
		}
		replay->newest_generation = spdk_max(replay->newest_generation, label->generation);
		if (replay_wants_run(&replay->facts, label->run_id, label->kind)) {
			replay->found[count++] = (struct replay_chunk){
				label->run_id,
				label->kind == CHUNK_INDEX ? REPLAY_INDEX_CHUNK : label->ordinal,
				chunk};
		}
	}
	qsort(replay->found, count, sizeof(replay->found[0]), replay_order_chunks);
	return count;
}

/* A chain ends at its first missing label. Nothing after that can have been durable. */
static void
replay_claim(struct replay *replay, const struct replay_chunk *found)
{
	struct chunk_pool *chunks = replay->buffer->chunks;
	struct replay_run *last = &replay->runs[replay->run_count - (replay->run_count > 0)];

	if (found->ordinal == 0) {
		const struct chunk_label *label = chunk_label(chunks, found->chunk);

		last = &replay->runs[replay->run_count++];
		last->tail =
			(struct record_tail){found->run_id, label->rank, label->kind, found->chunk};
		last->sealed_end = (struct record_place){found->chunk, 0};
	} else if (replay->run_count == 0 || last->tail.run_id != found->run_id ||
		   (found->ordinal != REPLAY_INDEX_CHUNK &&
		    found->ordinal != last->tail.chunk_count)) {
		return;
	} else if (found->ordinal == REPLAY_INDEX_CHUNK) {
		last->first_index = last->index_count++ == 0 ? (uint32_t)(found - replay->found)
							     : last->first_index;
		chunk_claim(chunks, found->chunk);
		return;
	} else {
		chunks->chunks[last->tail.chunk].next = found->chunk;
	}
	chunk_claim(chunks, found->chunk);
	last->tail.chunk = found->chunk;
	last->tail.chunk_count++;
}

int
replay_init(struct replay *replay, struct buffer *buffer, const struct replay_facts *facts,
	    struct arena *arena)
{
	struct chunk_pool *chunks = buffer->chunks;
	size_t pages = buffer->pm->superblock.layout.bytes >> buffer->pool.page_shift;

	*replay = (struct replay){.buffer = buffer, .facts = *facts};
	ARENA_ARRAY(arena, replay->found, chunks->count);
	ARENA_ARRAY(arena, replay->runs, chunks->count);
	ARENA_ARRAY(arena, replay->seen, REPLAY_SEQ_WINDOW);
	ARENA_ARRAY(arena, replay->pages_taken, pages);
	ARENA_ARRAY(arena, replay->headers, pages);
	if (arena->rc != 0) {
		return arena->rc;
	}

	uint32_t count = replay_find_chunks(replay);

	for (uint32_t i = 0; i < count; i++) {
		replay_claim(replay, &replay->found[i]);
	}
	return 0;
}

/* Whether the offset lies in a chunk of this kind that the run has. */
static bool
replay_owns(const struct replay *replay, const struct replay_run *run, uint64_t offset,
	    enum chunk_kind kind)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;

	if (offset < chunks->base || offset >= chunk_offset(chunks, chunks->count) ||
	    offset % RECORD_ALIGN_BYTES != 0) {
		return false;
	}

	const struct chunk_label *label = chunk_label(chunks, chunk_of(chunks, offset));

	return chunks->chunks[chunk_of(chunks, offset)].claimed && label != NULL &&
	       label->kind == kind && label->run_id == run->tail.run_id;
}

static const struct pmtable_header *
replay_header(const struct replay *replay, uint32_t page)
{
	return pm_at(replay->buffer->pm, (uint64_t)page << replay->buffer->pool.page_shift);
}

/* Appends the run's headers to `headers`. */
static void
replay_find_headers(struct replay *replay, const struct replay_run *run)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;
	uint32_t shift = replay->buffer->pool.page_shift;

	for (uint32_t i = run->first_index; i < run->first_index + run->index_count; i++) {
		uint32_t first = (uint32_t)(chunk_offset(chunks, replay->found[i].chunk) >> shift);

		for (uint32_t page = first; page < first + (chunks->chunk_bytes >> shift); page++) {
			if (pmtable_header_at(chunks->pm, shift, run->tail.run_id, page) != NULL) {
				replay->headers[replay->header_count++] = page;
			}
		}
	}
}

/* In the order of their first records, and the longest first. */
static int
replay_order_headers(const void *left, const void *right, void *replay)
{
	const struct pmtable_facts *a = &replay_header(replay, load_u32(left))->facts;
	const struct pmtable_facts *b = &replay_header(replay, load_u32(right))->facts;
	int order = replay_order_ids(&a->first_record, &b->first_record);

	return order != 0 ? order : replay_order_ids(&b->summary.records, &a->summary.records);
}

/* Takes the table as the run's newest if it is whole, and so are the chunks that it rests on. */
static void
replay_take_pmtable(struct replay *replay, struct replay_run *run, uint32_t header_page)
{
	struct run_pool *pool = &replay->buffer->pool;
	const struct chunk_pool *chunks = pool->chunks;
	const struct pmtable_header *header = replay_header(replay, header_page);
	const struct run_summary *summary = &header->facts.summary;
	bool whole = pool->pmtables.free > 0 &&
		     replay_owns(replay, run, summary->last_offset, run->tail.kind) &&
		     replay_owns(replay, run, summary->least_offset, run->tail.kind) &&
		     replay_owns(replay, run, summary->greatest_offset, run->tail.kind);
	struct record_place end = {};
	struct pmtable table;
	struct record record;
	uint64_t offset;

	for (uint32_t i = 0; i < header->page_count && whole; i++) {
		whole = replay_owns(replay, run, (uint64_t)header->pages[i] << pool->page_shift,
				    CHUNK_INDEX);
	}
	if (whole) {
		end.chunk = chunk_of(chunks, summary->last_offset);
		end.used_bytes = (uint32_t)(summary->last_offset - chunk_offset(chunks, end.chunk));
	}
	if (!whole || record_walk(chunks, &end, &offset, &record) == NULL ||
	    !pmtable_recover(chunks->pm, pool->page_shift, header_page, &table)) {
		return;
	}
	for (uint32_t i = 0, page = header_page; page != PAGE_NONE;
	     page = pool->page_links[page], i++) {
		replay->pages_taken[page] = true;
		pool->page_links[page] = i < header->page_count ? header->pages[i] : PAGE_NONE;
		if (pool->page_links[page] != PAGE_NONE &&
		    replay->pages_taken[pool->page_links[page]]) {
			pool->page_links[page] = PAGE_NONE;
		}
	}
	table.next = run->pmtables;
	run->pmtables = pool_take(&pool->pmtables);
	*run->pmtables = table;
	run->pmtable_count++;
	run->sealed_end = end;
}

static uint64_t
replay_sealed_records(const struct replay_run *run)
{
	return run->pmtables != NULL ? run->pmtables->facts.summary.records : 0;
}

int
replay_take_pmtables(struct replay *replay)
{
	if (replay->run_index == replay->run_count) {
		replay_walk_from(replay, 0);
		return STEP_NEXT;
	}

	struct replay_run *run = &replay->runs[replay->run_index++];
	uint32_t first = replay->header_count, stale = first;

	replay_find_headers(replay, run);
	qsort_r(replay->headers + first, replay->header_count - first, sizeof(uint32_t),
		replay_order_headers, replay);
	for (uint32_t i = first; i < replay->header_count; i++) {
		const struct pmtable_facts *facts =
			&replay_header(replay, replay->headers[i])->facts;

		/* Its records may be lost, and later marks would pass over that. */
		if (facts->summary.newest_seq > replay->facts.mark.seq ||
		    replay->facts.accept_loss) {
			replay->headers[stale++] = replay->headers[i];
		} else if (facts->first_record == replay_sealed_records(run)) {
			replay_take_pmtable(replay, run, replay->headers[i]);
		}
	}
	replay->header_count = stale;
	replay->records_to_mark += replay_sealed_records(run);
	replay->records_sealed += replay_sealed_records(run);
	return STEP_AGAIN;
}
