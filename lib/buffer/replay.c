/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/replay.h"

#define REPLAY_RECORDS_PER_STEP 256U
#define REPLAY_INDEX_CHUNK UINT32_MAX

enum {
	SEEN_RECORD = 1,
	SEEN_BATCH_END = 2,
};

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

static bool
replay_wants(const struct replay_facts *facts, const struct chunk_label *label)
{
	if (label->kind != CHUNK_RECORDS && label->kind != CHUNK_COPIES &&
	    label->kind != CHUNK_INDEX) {
		return false;
	}
	return (label->run_id >= facts->run_horizon && label->kind != CHUNK_COPIES) ||
	       bsearch(&label->run_id, facts->runs, facts->run_count, sizeof(uint64_t),
		       replay_order_ids) != NULL;
}

static uint32_t
replay_find_chunks(struct replay *replay)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;
	uint32_t count = 0;

	qsort(replay->facts.runs, replay->facts.run_count, sizeof(uint64_t), replay_order_ids);
	for (uint32_t chunk = 0; chunk < chunks->count; chunk++) {
		const struct chunk_label *label = chunk_label(chunks, chunk);

		if (label != NULL && replay_wants(&replay->facts, label)) {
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

static void
replay_walk_from(struct replay *replay, uint32_t run_index)
{
	replay->run_index = run_index;
	replay->previous = KEY_LOWEST;
	if (run_index < replay->run_count) {
		replay->place = replay->runs[run_index].sealed_end;
	}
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

/* Notes one record. Returns false at the end of the run. */
static bool
replay_survey_one(struct replay *replay)
{
	struct record record;
	uint64_t offset;
	const struct record_header *header =
		record_walk(replay->buffer->chunks, &replay->place, &offset, &record);

	if (header == NULL) {
		return false;
	}
	/* These cannot be torn, and their values are checked when they are read. */
	if (record.seq <= replay->facts.mark.seq) {
		replay->records_to_mark++;
		return true;
	}

	uint64_t above = record.seq - replay->facts.mark.seq - 1;

	if (above >= REPLAY_SEQ_WINDOW ||
	    record_copy_value(replay->buffer->chunks, offset, NULL) != 0) {
		return false;
	}
	replay->seen[above] =
		SEEN_RECORD | (header->flags & RECORD_BATCH_GOES_ON ? 0 : SEEN_BATCH_END);
	return true;
}

int
replay_survey(struct replay *replay)
{
	const struct replay_facts *facts = &replay->facts;
	uint32_t kept = 0;

	for (uint32_t i = 0; replay->run_index < replay->run_count; i++) {
		if (i == REPLAY_RECORDS_PER_STEP) {
			return STEP_AGAIN;
		}
		if (!replay_survey_one(replay)) {
			replay_walk_from(replay, replay->run_index + 1);
		}
	}
	replay->records_lost =
		facts->mark.records - facts->retired_records - replay->records_to_mark;
	if (replay->records_lost != 0 && !facts->accept_loss) {
		return fail(
			-EBADMSG,
			"the PM file '%s' is damaged: it has %" PRIu64 " of %" PRIu64
			" acknowledged records. Open with accept_data_loss to keep the rest; the "
			"keys of those lost may then show older values",
			replay->buffer->pm->path, replay->records_to_mark,
			facts->mark.records - facts->retired_records);
	}
	for (uint32_t above = 0; above < REPLAY_SEQ_WINDOW && replay->seen[above] != 0; above++) {
		if (replay->seen[above] & SEEN_BATCH_END) {
			kept = above + 1;
		}
	}
	replay->end = (struct pm_mark){facts->mark.seq + kept, facts->mark.records + kept};
	replay_walk_from(replay, 0);
	return STEP_NEXT;
}

static int
replay_begin_run(struct replay *replay)
{
	const struct replay_run *found = &replay->runs[replay->run_index];
	struct run_pool *pool = &replay->buffer->pool;

	if (pool->runs.free == 0) {
		return fail(-EBADMSG, "the PM file '%s' has too many runs",
			    replay->buffer->pm->path);
	}

	struct run *run = replay->run = run_create(pool);

	run->tail = found->tail;
	run->unsure = true;
	run->pmtables = found->pmtables;
	run->pmtable_count = found->pmtable_count;
	if (run->pmtables != NULL) {
		run->summary = run->pmtables->facts.summary;
	}
	for (uint32_t i = found->first_index; i < found->first_index + found->index_count; i++) {
		run_add_index_chunk(pool, run, replay->found[i].chunk, replay->pages_taken);
	}
	run_take_leaf(pool, run);
	return 0;
}

/* Keeps the chunks up to the end of the run's last kept record, and frees the rest. */
static int
replay_end_run(struct replay *replay, struct record_place end)
{
	const struct replay_run *found = &replay->runs[replay->run_index];
	struct buffer *buffer = replay->buffer;
	struct chunk *chunks = buffer->chunks->chunks;
	int rc = replay->run == NULL && found->pmtables != NULL ? replay_begin_run(replay) : 0;
	struct run *run = replay->run;

	replay->run = NULL;
	replay_walk_from(replay, replay->run_index + 1);
	if (run == NULL) {
		chunk_put_chain(buffer->chunks, found->tail.first_chunk);
		for (uint32_t i = found->first_index; i < found->first_index + found->index_count;
		     i++) {
			chunk_put_chain(buffer->chunks, replay->found[i].chunk);
		}
		return rc;
	}
	chunk_put_chain(buffer->chunks, chunks[end.chunk].next);
	chunks[end.chunk].next = CHUNK_NONE;
	run->tail.chunk_count = 0;
	for (uint32_t chunk = run->tail.first_chunk; chunk != CHUNK_NONE;
	     chunk = chunks[chunk].next) {
		run->tail.chunk_count++;
	}
	rc = run_freeze(&buffer->pool, run);
	return rc != 0 ? rc : buffer_adopt(buffer, run);
}

static int
replay_index_one(struct replay *replay)
{
	struct buffer *buffer = replay->buffer;
	struct record_place before = replay->place;
	struct record record;
	uint64_t offset;

	if (record_walk(buffer->chunks, &replay->place, &offset, &record) == NULL) {
		return replay_end_run(replay, before);
	}
	if (record.seq > replay->end.seq) {
		record_erase(buffer->chunks, offset);
		return replay_end_run(replay, before);
	}

	int rc = replay->run == NULL ? replay_begin_run(replay) : 0;

	if (rc != 0) {
		return rc;
	}
	/* Copies are in key order, and an older version was kept only for a reader. */
	if (replay->run->tail.kind == CHUNK_COPIES && key_equal(record.key, replay->previous)) {
		run_count(replay->run, &record, offset);
		return 0;
	}
	replay->previous = record.key;
	return run_index(&buffer->pool, replay->run, &record, key_hash(record.key), offset, 0);
}

int
replay_index(struct replay *replay)
{
	while (replay->header_count > 0) {
		pmtable_erase(replay->buffer->pm, replay->buffer->pool.page_shift,
			      replay->headers[--replay->header_count]);
	}
	for (uint32_t i = 0; replay->run_index < replay->run_count; i++) {
		int rc = i < REPLAY_RECORDS_PER_STEP ? replay_index_one(replay) : STEP_AGAIN;

		if (rc != 0) {
			return rc;
		}
	}
	replay->run = TAILQ_FIRST(&replay->buffer->runs);
	return STEP_NEXT;
}

/* Takes the next record, if it is a range tombstone. Returns 0, SOURCE_END or -EBADMSG. */
static int
replay_erasure(struct replay *replay, struct erasures *erasures)
{
	const struct buffer *buffer = replay->buffer;
	struct record record;
	uint64_t offset;

	if (record_walk(buffer->chunks, &replay->place, &offset, &record) == NULL) {
		return -EBADMSG;
	}
	if (record.flags & RECORD_RANGE && record.seq > replay->facts.committed_seq) {
		struct key upper = {buffer->staging, record.value_bytes};

		if (upper.len > KEY_BYTES_MAX ||
		    record_copy_value(buffer->chunks, offset, buffer->staging) != 0 ||
		    key_compare(record.key, upper) >= 0 ||
		    !erasures_add(erasures, record.key, upper, record.seq)) {
			return -EBADMSG;
		}
	}
	return record.seq >= replay->run->summary.range_seq ? SOURCE_END : 0;
}

int
replay_erasures(struct replay *replay, struct erasures *erasures)
{
	for (uint32_t i = 0; replay->run != NULL; i++) {
		struct run *run = replay->run;

		if (i == REPLAY_RECORDS_PER_STEP) {
			return STEP_AGAIN;
		}
		if (!replay->walking) {
			replay->place = (struct record_place){run->tail.first_chunk, 0};
		}

		int rc = run->summary.range_seq > replay->facts.committed_seq
				 ? replay_erasure(replay, erasures)
				 : SOURCE_END;

		if (rc < 0 && !replay->facts.accept_loss) {
			return fail(rc,
				    "the PM file '%s' is damaged, and has lost a range delete. "
				    "Open with accept_data_loss to keep the rest; the keys of that "
				    "range may then be back",
				    replay->buffer->pm->path);
		}
		replay->walking = rc == 0;
		replay->run = replay->walking ? run : TAILQ_NEXT(run, link);
	}
	replay->run = TAILQ_FIRST(&replay->buffer->runs);
	return STEP_NEXT;
}

int
replay_next_pointer(struct replay *replay, struct record *record)
{
	const struct buffer *buffer = replay->buffer;
	uint64_t offset;

	for (uint32_t i = 0; replay->run != NULL && i < REPLAY_RECORDS_PER_STEP; i++) {
		const struct run *run = replay->run;

		if (replay->walked == 0) {
			replay->place = (struct record_place){run->tail.first_chunk, 0};
		}
		if (run->summary.pointer_seq == 0 || replay->walked++ == run->summary.records) {
			replay->run = TAILQ_NEXT(run, link);
			replay->walked = 0;
		} else if (record_walk(buffer->chunks, &replay->place, &offset, record) == NULL) {
			return -EBADMSG;
		} else if (record->large_bytes > 0) {
			return record_copy_value(buffer->chunks, offset, buffer->staging);
		}
	}
	return replay->run != NULL ? STEP_AGAIN : -ENOENT;
}
