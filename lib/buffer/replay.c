/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/replay.h"

#define REPLAY_RECORDS_PER_STEP 256U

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

static uint32_t
replay_find_chunks(struct replay *replay)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;
	const struct replay_facts *facts = &replay->facts;
	uint32_t count = 0;

	for (uint32_t chunk = 0; chunk < chunks->count; chunk++) {
		const struct chunk_label *label = chunk_label(chunks, chunk);

		if (label != NULL && label->kind == CHUNK_RECORDS &&
		    (label->run_id >= facts->run_horizon ||
		     bsearch(&label->run_id, facts->runs, facts->run_count, sizeof(uint64_t),
			     replay_order_ids) != NULL)) {
			replay->found[count++] =
				(struct replay_chunk){label->run_id, label->ordinal, chunk};
		}
	}
	qsort(replay->found, count, sizeof(replay->found[0]), replay_order_chunks);
	return count;
}

static void
replay_walk_from(struct replay *replay, uint32_t run_index)
{
	replay->run_index = run_index;
	if (run_index < replay->run_count) {
		replay->place = (struct replay_place){replay->runs[run_index].first_chunk, 0};
	}
}

int
replay_init(struct replay *replay, struct buffer *buffer, const struct replay_facts *facts,
	    struct arena *arena)
{
	struct chunk_pool *chunks = buffer->chunks;
	struct record_tail *tail = NULL;

	*replay = (struct replay){.buffer = buffer, .facts = *facts};
	ARENA_ARRAY(arena, replay->found, chunks->count);
	ARENA_ARRAY(arena, replay->runs, chunks->count);
	ARENA_ARRAY(arena, replay->seen, REPLAY_SEQ_WINDOW);
	if (arena->rc != 0) {
		return arena->rc;
	}

	uint32_t count = replay_find_chunks(replay);

	/* A chain ends at its first missing label. Nothing after that can have been durable. */
	for (const struct replay_chunk *found = replay->found; found < replay->found + count;
	     found++) {
		if (found->ordinal == 0) {
			tail = &replay->runs[replay->run_count++];
			*tail = (struct record_tail){.run_id = found->run_id,
						     .first_chunk = found->chunk};
		} else if (tail != NULL && tail->run_id == found->run_id &&
			   tail->chunk_count == found->ordinal) {
			chunks->chunks[tail->chunk].next = found->chunk;
		} else {
			continue;
		}
		chunk_claim(chunks, found->chunk);
		tail->chunk = found->chunk;
		tail->chunk_count++;
	}
	replay_walk_from(replay, 0);
	return 0;
}

/* Returns the record at the place and moves past it, or returns NULL at the end of the run. */
static const struct record_header *
replay_next(struct replay *replay, uint64_t *offset, struct record *record)
{
	const struct chunk_pool *chunks = replay->buffer->chunks;
	struct replay_place place = replay->place;
	uint32_t next = chunks->chunks[place.chunk].next;
	const struct chunk_label *label = next != CHUNK_NONE ? chunk_label(chunks, next) : NULL;

	if (label != NULL && label->previous_end == place.used_bytes) {
		place = (struct replay_place){next, 0};
	}
	if (place.used_bytes == chunks->chunk_bytes) {
		return NULL;
	}
	*offset = chunk_offset(chunks, place.chunk) + place.used_bytes;

	const struct record_header *header = record_check(chunks, *offset, record);

	if (header == NULL) {
		return NULL;
	}
	place.used_bytes += record_span(record->key.len, record->value_bytes);
	for (; place.used_bytes > chunks->chunk_bytes; place.used_bytes -= chunks->chunk_bytes) {
		place.chunk = chunks->chunks[place.chunk].next;
		if (place.chunk == CHUNK_NONE) {
			return NULL;
		}
	}
	__builtin_prefetch(pm_at(chunks->pm, chunk_offset(chunks, place.chunk) + place.used_bytes));
	replay->place = place;
	return header;
}

/* Notes one record. Returns false at the end of the run. */
static bool
replay_survey_one(struct replay *replay)
{
	struct record record;
	uint64_t offset;
	const struct record_header *header = replay_next(replay, &offset, &record);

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

/* Keeps the chunks up to the end of the run's last kept record, and frees the rest. */
static int
replay_end_run(struct replay *replay, struct replay_place end)
{
	struct buffer *buffer = replay->buffer;
	struct chunk *chunks = buffer->chunks->chunks;
	struct record_tail *tail = &replay->runs[replay->run_index];
	struct run *run = replay->run;

	replay->run = NULL;
	replay_walk_from(replay, replay->run_index + 1);
	if (run == NULL) {
		chunk_put_chain(buffer->chunks, tail->first_chunk);
		return 0;
	}
	chunk_put_chain(buffer->chunks, chunks[end.chunk].next);
	chunks[end.chunk].next = CHUNK_NONE;
	run->tail = *tail;
	run->tail.chunk_count = 0;
	for (uint32_t chunk = tail->first_chunk; chunk != CHUNK_NONE; chunk = chunks[chunk].next) {
		run->tail.chunk_count++;
	}

	int rc = run_freeze(&buffer->pool, run);

	return rc != 0 ? rc : buffer_adopt(buffer, run);
}

static int
replay_index_one(struct replay *replay)
{
	struct buffer *buffer = replay->buffer;
	struct replay_place before = replay->place;
	struct record record;
	uint64_t offset;

	if (replay_next(replay, &offset, &record) == NULL) {
		return replay_end_run(replay, before);
	}
	if (record.seq > replay->end.seq) {
		record_erase(buffer->chunks, offset);
		return replay_end_run(replay, before);
	}
	if (replay->run == NULL) {
		if (buffer->pool.runs.free == 0) {
			return fail(-EBADMSG, "the PM file '%s' has too many runs",
				    buffer->pm->path);
		}
		replay->run = run_create(&buffer->pool);
	}
	return run_index(&buffer->pool, replay->run, &record, key_hash(record.key), offset, 0);
}

int
replay_index(struct replay *replay)
{
	for (uint32_t i = 0; replay->run_index < replay->run_count; i++) {
		int rc = i < REPLAY_RECORDS_PER_STEP ? replay_index_one(replay) : STEP_AGAIN;

		if (rc != 0) {
			return rc;
		}
	}
	return STEP_NEXT;
}
