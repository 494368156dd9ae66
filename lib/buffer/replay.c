/* SPDX-License-Identifier: BSD-3-Clause */

/* The second half of a replay: walks through the records that no PMTable stands for. */

#include "buffer/replay.h"

#define REPLAY_RECORDS_PER_STEP 256U

enum {
	SEEN_RECORD = 1,
	SEEN_BATCH_END = 2,
};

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

		if (upper.len > KEY_BYTES_MAX + 1 ||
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
