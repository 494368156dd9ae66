/* SPDX-License-Identifier: BSD-3-Clause */

/* Moves the live values of some keys out of a value table: see value/collection.h. */

#include "dtable/lookup.h"
#include "jobs/job.h"

/* A job takes no more keys once the notes are a quarter full. */
#define COLLECT_NOTES_BYTES (2U << 20)
#define COLLECT_SCRATCH_BYTES (1U << 20)
#define COLLECT_KEYS_PER_STEP 32U
#define COLLECT_LOOKUPS 16U
#define COLLECT_PIECES 256U
#define COLLECT_READS 16U

/* A place among the pieces of the notes that are to move. */
struct collect_place {
	uint32_t next_note;
	struct note *note;
	struct pointer_reader pointer;
	/* The pointer's present piece is still to be dealt with. */
	bool pending;
};

/* One job collects at a time, so the store has one of these. */
struct collector {
	struct collection *collection;
	struct notes notes;

	/* A ring. The first goes on to the versions that readers see. */
	struct lookup lookups[COLLECT_LOOKUPS];
	bool answered[COLLECT_LOOKUPS];
	uint32_t first;
	uint32_t count;
	uint32_t attempts;
	/* Of the first one's key: where its notes start, its last version, and whether any moves.
	 */
	uint32_t key_notes;
	uint64_t newer_seq;
	bool key_moves;
	/* The last of the job's tables. */
	const struct table *last;

	struct collect_place reading;
	struct collect_place writing;
	struct fetch fetch;
	struct fetch_piece pieces[COLLECT_PIECES];
	struct fetch_read reads[COLLECT_READS];
	/* The pieces that were read, one after another, and how far they are written. */
	struct iovec scratch;
	uint32_t scratch_len;
	uint32_t scratch_used;
	struct collect_place batch_start;
	bool fetching;
	/* Of those pieces: some are damaged; the error of one that could not be read, or 0. */
	bool damaged;
	int read_rc;
	char read_cause[CAUSE_BYTES];
};

static struct collector *
collector_of(struct job *job)
{
	return job->shop->shared[JOB_COLLECT];
}

static void
collect_note_damage(struct fetch *fetch, uint32_t tag, int rc)
{
	struct collector *collector = SPDK_CONTAINEROF(fetch, struct collector, fetch);

	collector->damaged = true;
	if (rc != -EBADMSG) {
		collector->read_rc = rc;
		snprintf(collector->read_cause, sizeof(collector->read_cause), "%s", cause_get());
	}
}

static int
collect_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct collector *collector = collector_of(job);

	job->values.collecting = true;
	collector_of(job)->notes.len = collector_of(job)->notes.next = 0;
	job->values.stream_id =
		job->values.stream.zones->count < PLAN_ZONES_FEW ? STREAM_VALUES : STREAM_COLLECTED;
	collector->last = job->plan.target;
	for (uint32_t i = 1; i < job->plan.target_count; i++) {
		collector->last = collector->last->next;
	}
	collector->attempts = collector->key_notes = collector->scratch_len =
		collector->scratch_used = 0;
	collector->newer_seq = UINT64_MAX;
	collector->key_moves = collector->fetching = false;
	collector->reading = collector->writing = (struct collect_place){};
	collector->fetch.flow = flow;
	return STEP_NEXT;
}

static bool
collect_takes(const struct collector *collector, const struct piece *piece)
{
	return piece->table_id == collector->collection->survey.table_id &&
	       piece->zone == collector->collection->survey.zone;
}

static bool
collect_moves(struct job *job, const struct record *record, const uint8_t *value)
{
	struct pointer_reader pointer = pointer_read(job->shop->shape->geometry, record, value);
	bool moves = false;

	while (record->kind == RECORD_POINTER && pointer_next(&pointer)) {
		moves |= collect_takes(collector_of(job), &pointer.piece);
	}
	return moves && !pointer.in.bad;
}

static void
collect_ask(struct job *job, struct lookup *lookup, struct query query)
{
	lookup_begin(lookup, job->shop->shape, job->shop->dtables, &job->flow, &query);
}

/* Returns whether there is a key to work on. */
static bool
collect_ask_ahead(struct job *job)
{
	struct collector *collector = collector_of(job);
	struct survey *survey = &collector->collection->survey;

	while (collector->count < COLLECT_LOOKUPS && survey->count > 0 &&
	       collector_of(job)->notes.len < collector_of(job)->notes.capacity / 4 &&
	       key_is_below(survey_least(survey), table_upper(collector->last))) {
		uint32_t slot = (collector->first + collector->count++) % COLLECT_LOOKUPS;

		collect_ask(job, &collector->lookups[slot], query_newest(survey_least(survey)));
		collector->lookups[slot].modest = true;
		collector->answered[slot] = false;
		survey_pop(survey);
	}
	return collector->count > 0;
}

/* Their answers are taken when they are first. */
static void
collect_run_ahead(struct collector *collector)
{
	for (uint32_t i = 1; i < collector->count; i++) {
		uint32_t slot = (collector->first + i) % COLLECT_LOOKUPS;
		struct record record;
		const uint8_t *value;

		collector->answered[slot] =
			collector->answered[slot] ||
			lookup_run(&collector->lookups[slot], &record, &value) != STEP_BLOCKED;
	}
}

static void
collect_end_key(struct job *job)
{
	struct collector *collector = collector_of(job);

	lookup_end(&collector->lookups[collector->first]);
	collector->first = (collector->first + 1) % COLLECT_LOOKUPS;
	collector->count--;
	collector->key_notes = collector_of(job)->notes.len =
		collector->key_moves ? collector_of(job)->notes.len : collector->key_notes;
	collector->attempts = 0;
	collector->newer_seq = UINT64_MAX;
	collector->key_moves = false;
}

/*
 * A get takes the first version that it finds, so with one that moves for a reader's sake, all the
 * later ones are written again.
 */
static int
collect_note(struct job *job, struct lookup *lookup, const struct record *record,
	     const uint8_t *value)
{
	struct collector *collector = collector_of(job);
	struct query older = {lookup->query.key, lookup->query.hash,
			      views_before(&job->loop.retention.views, record->seq)};
	bool seen = retention_keeps(&job->loop.retention, record, collector->newer_seq);
	bool moves = seen && !retention_has_expired(&job->loop.retention, record) &&
		     collect_moves(job, record, value);
	uint32_t room =
		moves ? pointer_bytes_max(job->shop->shape->geometry, record->large_bytes) : 0;

	if ((moves || (seen && older.view != 0)) &&
	    notes_add(&collector_of(job)->notes, record, value, room) == NULL) {
		return fail(-ENOSPC, "snapshots keep too many versions of a key");
	}
	collector->key_moves |= moves;
	collector->newer_seq = record->seq;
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
collect_give_way(struct collector *collector, const struct lookup *lookup, int rc)
{
	if (rc != -EBADMSG) {
		return rc;
	}
	collector->collection->damaged_segment_id = lookup->segments[lookup->next]->info.id;
	key_copy(&collector->collection->damaged_key, lookup->query.key);
	return JOB_GAVE_WAY;
}

static int
collect_ask_slice(struct job *job, uint32_t budget_bytes)
{
	struct collector *collector = collector_of(job);
	int rc = 0;

	for (uint32_t i = 0; rc == 0 && collect_ask_ahead(job); i++) {
		struct lookup *lookup = &collector->lookups[collector->first];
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
			collect_run_ahead(collector);
		} else if (rc == -ENOENT) {
			collect_end_key(job);
			rc = 0;
		} else {
			rc = ++collector->attempts < SEGMENT_READ_ATTEMPTS
				     ? 0
				     : collect_give_way(collector, lookup, rc);
		}
	}
	/* It may be waiting for a buffer, and not for a read. */
	return rc == STEP_BLOCKED ? STEP_YIELD : rc;
}

static int
collect_ask_tree(struct flow *flow)
{
	return job_run_here(job_of(flow), collect_ask_slice);
}

/* Moves on to the next note that has room for a new pointer. */
static bool
collect_next_note(struct job *job, struct collect_place *place)
{
	struct record record;

	while ((place->note = notes_take(&collector_of(job)->notes, &place->next_note)) != NULL &&
	       place->note->room_bytes == 0) {
	}
	if (place->note != NULL) {
		const uint8_t *value = note_record(place->note, &record);

		place->pointer = pointer_read(job->shop->shape->geometry, &record, value);
	}
	return place->note != NULL;
}

static void
collect_gather(struct job *job)
{
	struct collector *collector = collector_of(job);
	struct collect_place *place = &collector->reading;

	collector->batch_start = *place;
	collector->scratch_len = collector->scratch_used = 0;
	collector->damaged = false;
	collector->read_rc = 0;
	collector->fetching = true;
	while (collector->fetch.count < COLLECT_PIECES &&
	       collector->scratch_len + PIECE_BYTES_MAX <= collector->scratch.iov_len &&
	       (place->note != NULL || collect_next_note(job, place))) {
		if (!pointer_next(&place->pointer)) {
			place->note = NULL;
		} else if (collect_takes(collector, &place->pointer.piece)) {
			fetch_add(&collector->fetch, &place->pointer.piece, collector->scratch_len,
				  0);
			collector->scratch_len += place->pointer.piece.bytes;
		}
	}
}

/* A damaged piece is moved with its checksum, so it stays damaged. */
static int
collect_fetch(struct job *job)
{
	struct collector *collector = collector_of(job);

	if (!collector->fetching && collector->scratch_used == collector->scratch_len) {
		collect_gather(job);
	}

	int rc = collector->fetching ? fetch_run(&collector->fetch) : 0;

	if (rc == 0 && collector->fetching && collector->damaged &&
	    ++collector->attempts < SEGMENT_READ_ATTEMPTS) {
		collector->reading = collector->batch_start;
		collect_gather(job);
		return STEP_YIELD;
	}
	if (rc == 0 && collector->read_rc != 0) {
		return fail(collector->read_rc, "%s", collector->read_cause);
	}
	if (rc == 0) {
		job->shop->counters.damaged_pieces += collector->fetching && collector->damaged;
		collector->fetching = false;
		collector->attempts = 0;
	}
	return rc;
}

static int
collect_move_piece(struct job *job, const struct piece *piece)
{
	struct collector *collector = collector_of(job);

	if (!collect_takes(collector, piece)) {
		value_writer_keep(&job->values, piece);
		return 0;
	}

	int rc = collect_fetch(job);

	if (rc == 0) {
		rc = value_writer_move(&job->values, piece,
				       (uint8_t *)collector->scratch.iov_base +
					       collector->scratch_used);
	}
	collector->scratch_used += rc == 0 ? piece->bytes : 0;
	return rc;
}

static int
collect_move_slice(struct job *job, uint32_t budget_bytes)
{
	struct collect_place *place = &collector_of(job)->writing;
	struct value_writer *writer = &job->values;

	for (uint32_t work = 0; work < budget_bytes; work += LOOP_RECORD_BYTES) {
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
			job->shop->counters.collected_values++;
			continue;
		}

		int rc = collect_move_piece(job, &place->pointer.piece);

		if (rc != 0) {
			return rc;
		}
		place->pending = false;
		work += collect_takes(collector_of(job), &place->pointer.piece)
				? place->pointer.piece.bytes
				: 0;
	}
	return STEP_YIELD;
}

static int
collect_move(struct flow *flow)
{
	return job_run_here(job_of(flow), collect_move_slice);
}

/* The pointers go to level 1, under their old versions. */
static int
collect_open_pointers(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct notes *notes = &collector_of(job)->notes;
	int rc = job_open_tables(job, 1, true);

	job->idle = notes->len == 0;
	merge_add(&job->loop.inputs, &notes->source);
	return rc;
}

static void
collect_end(struct job *job, int rc)
{
	struct collector *collector = collector_of(job);

	while (collector->count > 0) {
		collect_end_key(job);
	}
	fetch_clear(&collector->fetch);
	/* The keys that a failed job took are gone, so the table must be surveyed again. */
	collector->collection->active &= rc == 0;
}

static void *
collect_init(struct workshop *shop, struct arena *arena)
{
	struct collector *collector =
		shop->shape->geometry->levels > 0 ? arena_take(arena, 1, sizeof(*collector)) : NULL;

	if (collector != NULL) {
		collector->collection = &shop->collection;
		notes_init(&collector->notes, COLLECT_NOTES_BYTES, arena);
		collector->scratch = (struct iovec){
			arena_take_sparse(arena, COLLECT_SCRATCH_BYTES, 1), COLLECT_SCRATCH_BYTES};
		collector->fetch = (struct fetch){.fetcher = shop->fetcher,
						  .pieces = collector->pieces,
						  .piece_max = COLLECT_PIECES,
						  .reads = collector->reads,
						  .read_max = COLLECT_READS,
						  .to = {&collector->scratch, 1},
						  .on_damage = collect_note_damage};
	}
	return collector;
}

static const struct step g_collect_steps[] = {
	{"begin", collect_open},
	{"ask the tree which values are live", collect_ask_tree},
	{"move them", collect_move},
	{"open their new pointers", collect_open_pointers},
	{"write those to segments", job_merge_plainly},
	{"commit", job_commit},
	{},
};

const struct job_ops g_collect_job = {
	.steps = g_collect_steps,
	.init = collect_init,
	.end = collect_end,
};
