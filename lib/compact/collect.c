/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/job.h"

/* A job takes no more keys once the notes are a quarter full. */
#define COLLECT_NOTES_BYTES (2U << 20)
#define COLLECT_SCRATCH_BYTES (1U << 20)
#define COLLECT_KEYS_PER_STEP 32U

static struct collection *
collection_of(struct job *job)
{
	return &job->compactor->collection;
}

static void
collect_note_damage(struct fetch *fetch, uint32_t tag, int rc)
{
	struct collection *collection = SPDK_CONTAINEROF(fetch, struct collection, fetch);

	collection->damaged = true;
	if (rc != -EBADMSG) {
		collection->read_rc = rc;
		snprintf(collection->read_cause, sizeof(collection->read_cause), "%s", cause_get());
	}
}

void
collection_init(struct collection *collection, const struct shape *shape, struct fetcher *fetcher,
		struct arena *arena)
{
	uint32_t needed = shape->geometry->levels > 0;

	survey_init(&collection->survey, shape, arena);
	notes_init(&collection->notes, needed * COLLECT_NOTES_BYTES, arena);
	collection->scratch.iov_len = (size_t)needed * COLLECT_SCRATCH_BYTES;
	collection->scratch.iov_base = arena_take_sparse(arena, collection->scratch.iov_len, 1);
	collection->fetch = (struct fetch){fetcher,
					   NULL,
					   collection->pieces,
					   COLLECT_PIECES,
					   collection->reads,
					   COLLECT_READS,
					   {&collection->scratch, 1},
					   false,
					   collect_note_damage};
}

int
collect_survey(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct collection *collection = collection_of(job);
	struct value_table *table = &job->compactor->shape->values.tables[job->plan.zone];

	if (!collection->active) {
		survey_begin(&collection->survey, &table->sum);
		collection->active = true;
	}

	int rc = survey_read(&collection->survey, flow);

	if (rc == -EBADMSG) {
		table->spared = true;
		collection->active = false;
		return STEP_NEXT;
	}
	return rc;
}

int
collect_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct collection *collection = collection_of(job);

	job->notes = &collection->notes;
	job->notes->len = job->notes->next = 0;
	job->values.stream_id =
		job->values.stream.zones->count < PLAN_ZONES_FEW ? STREAM_VALUES : STREAM_COLLECTED;
	collection->last = job->plan.target;
	for (uint32_t i = 1; i < job->plan.target_count; i++) {
		collection->last = collection->last->next;
	}
	collection->attempts = collection->key_notes = collection->scratch_len =
		collection->scratch_used = 0;
	collection->newer_seq = UINT64_MAX;
	collection->key_moves = collection->fetching = false;
	collection->reading = collection->writing = (struct collect_place){};
	collection->fetch.flow = flow;
	return STEP_NEXT;
}

static bool
collect_takes(const struct collection *collection, const struct piece *piece)
{
	return piece->table_id == collection->survey.table_id &&
	       piece->zone == collection->survey.zone;
}

static bool
collect_moves(struct job *job, const struct record *record, const uint8_t *value)
{
	struct pointer_reader pointer =
		pointer_read(job->compactor->shape->geometry, record, value);
	bool moves = false;

	while (record->kind == RECORD_POINTER && pointer_next(&pointer)) {
		moves |= collect_takes(collection_of(job), &pointer.piece);
	}
	return moves && !pointer.in.bad;
}

static void
collect_ask(struct job *job, struct lookup *lookup, struct query query)
{
	lookup_begin(lookup, job->compactor->shape, job->compactor->dtables, &job->flow, &query);
}

/* Returns whether there is a key to work on. */
static bool
collect_ask_ahead(struct job *job)
{
	struct collection *collection = collection_of(job);
	struct survey *survey = &collection->survey;

	while (collection->count < COLLECT_LOOKUPS && survey->count > 0 &&
	       job->notes->len < job->notes->capacity / 4 &&
	       key_is_below(survey_least(survey), table_upper(collection->last))) {
		uint32_t slot = (collection->first + collection->count++) % COLLECT_LOOKUPS;

		collect_ask(job, &collection->lookups[slot], query_newest(survey_least(survey)));
		collection->lookups[slot].modest = true;
		collection->answered[slot] = false;
		survey_pop(survey);
	}
	return collection->count > 0;
}

/* Their answers are taken when they are first. */
static void
collect_run_ahead(struct collection *collection)
{
	for (uint32_t i = 1; i < collection->count; i++) {
		uint32_t slot = (collection->first + i) % COLLECT_LOOKUPS;
		struct record record;
		const uint8_t *value;

		collection->answered[slot] =
			collection->answered[slot] ||
			lookup_run(&collection->lookups[slot], &record, &value) != STEP_BLOCKED;
	}
}

static void
collect_end_key(struct job *job)
{
	struct collection *collection = collection_of(job);

	lookup_end(&collection->lookups[collection->first]);
	collection->first = (collection->first + 1) % COLLECT_LOOKUPS;
	collection->count--;
	collection->key_notes = job->notes->len =
		collection->key_moves ? job->notes->len : collection->key_notes;
	collection->attempts = 0;
	collection->newer_seq = UINT64_MAX;
	collection->key_moves = false;
}

/*
 * A get takes the first version that it finds, so with one that moves for a reader's sake, all the
 * later ones are written again.
 */
static int
collect_note(struct job *job, struct lookup *lookup, const struct record *record,
	     const uint8_t *value)
{
	struct collection *collection = collection_of(job);
	struct query older = {lookup->query.key, lookup->query.hash,
			      views_before(&job->views, record->seq)};
	bool seen = job_sees(job, record, collection->newer_seq);
	bool moves = seen && collect_moves(job, record, value);
	uint32_t room =
		moves ? pointer_bytes_max(job->compactor->shape->geometry, record->large_bytes) : 0;

	if ((moves || (seen && older.view != 0)) &&
	    notes_add(job->notes, record, value, room) == NULL) {
		return fail(-ENOSPC, "snapshots keep too many versions of a key");
	}
	collection->key_moves |= moves;
	collection->newer_seq = record->seq;
	if (older.view == 0) {
		collect_end_key(job);
	} else {
		lookup_end(lookup);
		collect_ask(job, lookup, older);
	}
	return 0;
}

/*
 * Without an answer the key's value may be live, so the job ends. A merge needs no index: it either
 * saves the damaged segment's pointers, or records their keys as lost.
 */
static int
collect_give_way(struct collection *collection, const struct lookup *lookup, int rc)
{
	if (rc != -EBADMSG) {
		return rc;
	}
	collection->damaged_segment_id = lookup->segments[lookup->next]->info.id;
	key_copy(&collection->damaged_key, lookup->query.key);
	return JOB_GAVE_WAY;
}

static int
collect_ask_slice(struct job *job, uint32_t bytes)
{
	struct collection *collection = collection_of(job);
	int rc = 0;

	for (uint32_t i = 0; rc == 0 && collect_ask_ahead(job); i++) {
		struct lookup *lookup = &collection->lookups[collection->first];
		struct record record;
		const uint8_t *value;

		if (i == COLLECT_KEYS_PER_STEP) {
			return STEP_YIELD;
		}
		lookup->modest = false;
		rc = lookup_run(lookup, &record, &value);
		if (rc == 0) {
			rc = collect_note(job, lookup, &record, value);
		} else if (rc == STEP_BLOCKED) {
			collect_run_ahead(collection);
		} else if (rc == -ENOENT) {
			collect_end_key(job);
			rc = 0;
		} else {
			rc = ++collection->attempts < SEGMENT_READ_ATTEMPTS
				     ? 0
				     : collect_give_way(collection, lookup, rc);
		}
	}
	/* It may be waiting for a buffer, and not for a read. */
	return rc == STEP_BLOCKED ? STEP_YIELD : rc;
}

int
collect_ask_tree(struct flow *flow)
{
	return job_run_here(job_of(flow), collect_ask_slice);
}

/* Moves on to the next note that has room for a new pointer. */
static bool
collect_next_note(struct job *job, struct collect_place *place)
{
	struct record record;

	while ((place->note = notes_take(job->notes, &place->next_note)) != NULL &&
	       place->note->room_bytes == 0) {
	}
	if (place->note != NULL) {
		const uint8_t *value = note_record(place->note, &record);

		place->pointer = pointer_read(job->compactor->shape->geometry, &record, value);
	}
	return place->note != NULL;
}

static void
collect_gather(struct job *job)
{
	struct collection *collection = collection_of(job);
	struct collect_place *place = &collection->reading;

	collection->batch_start = *place;
	collection->scratch_len = collection->scratch_used = 0;
	collection->damaged = false;
	collection->read_rc = 0;
	collection->fetching = true;
	while (collection->fetch.count < COLLECT_PIECES &&
	       collection->scratch_len + PIECE_BYTES_MAX <= collection->scratch.iov_len &&
	       (place->note != NULL || collect_next_note(job, place))) {
		if (!pointer_next(&place->pointer)) {
			place->note = NULL;
		} else if (collect_takes(collection, &place->pointer.piece)) {
			fetch_add(&collection->fetch, &place->pointer.piece,
				  collection->scratch_len, 0);
			collection->scratch_len += place->pointer.piece.bytes;
		}
	}
}

/* A damaged piece is moved with its checksum, so it stays damaged. */
static int
collect_fetch(struct job *job)
{
	struct collection *collection = collection_of(job);

	if (!collection->fetching && collection->scratch_used == collection->scratch_len) {
		collect_gather(job);
	}

	int rc = collection->fetching ? fetch_run(&collection->fetch) : 0;

	if (rc == 0 && collection->fetching && collection->damaged &&
	    ++collection->attempts < SEGMENT_READ_ATTEMPTS) {
		collection->reading = collection->batch_start;
		collect_gather(job);
		return STEP_YIELD;
	}
	if (rc == 0 && collection->read_rc != 0) {
		return fail(collection->read_rc, "%s", collection->read_cause);
	}
	if (rc == 0) {
		job->compactor->counters.damaged_pieces +=
			collection->fetching && collection->damaged;
		collection->fetching = false;
		collection->attempts = 0;
	}
	return rc;
}

static int
collect_move_piece(struct job *job, const struct piece *piece)
{
	struct collection *collection = collection_of(job);

	if (!collect_takes(collection, piece)) {
		value_writer_keep(&job->values, piece);
		return 0;
	}

	int rc = collect_fetch(job);

	if (rc == 0) {
		rc = value_writer_move(&job->values, piece,
				       (uint8_t *)collection->scratch.iov_base +
					       collection->scratch_used);
	}
	collection->scratch_used += rc == 0 ? piece->bytes : 0;
	return rc;
}

static int
collect_move_slice(struct job *job, uint32_t bytes)
{
	struct collect_place *place = &collection_of(job)->writing;
	struct value_writer *writer = &job->values;

	for (uint32_t work = 0; work < bytes; work += JOB_RECORD_BYTES) {
		if (place->note == NULL) {
			if (!collect_next_note(job, place)) {
				return value_writer_end(writer);
			}
			value_writer_begin(
				writer,
				(struct key){(uint8_t *)(place->note + 1), place->note->key_bytes},
				place->pointer.size, note_room(place->note));
		}
		if (!place->pending && !(place->pending = pointer_next(&place->pointer))) {
			place->note->pointer_bytes =
				(uint32_t)(writer->pointer.at - note_room(place->note));
			place->note = NULL;
			job->compactor->counters.collected_values++;
			continue;
		}

		int rc = collect_move_piece(job, &place->pointer.piece);

		if (rc != 0) {
			return rc;
		}
		place->pending = false;
		work += collect_takes(collection_of(job), &place->pointer.piece)
				? place->pointer.piece.bytes
				: 0;
	}
	return STEP_YIELD;
}

int
collect_move(struct flow *flow)
{
	return job_run_here(job_of(flow), collect_move_slice);
}

int
collect_drop(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_drop_values(&job->edit, &job->compactor->shape->values.tables[job->plan.zone].sum);
	return STEP_NEXT;
}

void
collect_close(struct job *job, int rc)
{
	struct collection *collection = collection_of(job);

	if (job->plan.kind == JOB_COLLECT) {
		while (collection->count > 0) {
			collect_end_key(job);
		}
		fetch_clear(&collection->fetch);
	}
	/* The keys that a failed job took are gone, so the table must be surveyed again. */
	if (job->plan.kind == JOB_DROP_VALUES
		    ? job->plan.zone == collection->survey.zone
		    : rc != 0 && (job->plan.kind == JOB_COLLECT || job->plan.kind == JOB_SURVEY)) {
		collection->active = false;
	}
}
