/* SPDX-License-Identifier: BSD-3-Clause */

/* The device's part of a census. It reads one block at a time. */

#include "read/census.h"

#define CENSUS_STEPS_PER_TURN 16U

/* What its live records may count for. */
static double
census_weight(const struct segment_info *info)
{
	return (double)(info->charge + info->value_bytes);
}

static void
census_take(struct census *census, struct segment *segment, double factor, bool at_end)
{
	segment_ref(segment);
	census->segments[census->segment_count++] =
		(struct census_segment){segment, factor, segment->info.data_bytes, at_end};
}

/* A segment has a chance in proportion to its weight, and a heavy one may be taken twice. */
static void
census_take_by_chance(struct census *census, const struct table *table)
{
	struct comb *comb = &census->comb;

	for (uint32_t i = 0; i < table->segment_count; i++) {
		double weight = census_weight(&table->segments[i]->info);
		uint32_t marks = 0;

		for (; comb->mark < weight; comb_next(comb)) {
			marks++;
		}
		comb_pass(comb, weight);
		if (marks > 0 && census->segment_count < CENSUS_SEGMENTS) {
			census_take(census, table->segments[i], marks * comb->step / weight, false);
		}
	}
}

/* Gives the table of each level that has the range's start, and then those up to its end. */
#define CENSUS_FOREACH_TABLE(table, census, shape) \
	for (uint32_t level_ = (shape)->top; level_ < (shape)->geometry->levels; level_++) \
		for (const struct table *(table) = \
			     shape_table(shape, level_, key_of(&(census)->keys.lower)); \
		     (table) != NULL && \
		     key_is_below((table)->lower, key_of(&(census)->keys.upper)); \
		     (table) = (table)->next)

static bool
census_has_all_of(const struct census *census, const struct table *table)
{
	struct key upper = key_of(&census->keys.upper);

	return key_compare(table->lower, key_of(&census->keys.lower)) >= 0 &&
	       (upper.len == 0 ||
		(table->next != NULL && key_compare(table->next->lower, upper) <= 0));
}

void
census_take_segments(struct census *census)
{
	struct lwckv_store *store = census->store;
	struct shape *shape = &store->manifest.shape;
	uint64_t segments = 0;
	double weight = 1;

	census->segment_count = 0;
	census->device_bytes = census->device_weight = census->device_large_bytes = 0;
	census->phase = CENSUS_IDLE;
	lookup_begin(&census->lookup, shape, &store->dtables, census->flow, NULL);
	CENSUS_FOREACH_TABLE(table, census, shape)
	{
		segments += census_has_all_of(census, table) ? table->segment_count : 0;
		weight += census_has_all_of(census, table)
				  ? (double)(table->charge + table->value_bytes)
				  : 0;
	}
	comb_begin(&census->comb, weight / CENSUS_INNER_SEGMENTS);
	CENSUS_FOREACH_TABLE(table, census, shape)
	{
		bool at_end = !census_has_all_of(census, table);

		if (!at_end && segments > CENSUS_INNER_SEGMENTS) {
			census_take_by_chance(census, table);
			continue;
		}
		for (uint32_t i = 0; i < table->segment_count; i++) {
			census_take(census, table->segments[i], 1, at_end);
		}
	}
}

void
census_drop_segments(struct census *census)
{
	lookup_end(&census->lookup);
	while (census->segment_count > 0) {
		segment_unref(&census->store->manifest.shape,
			      census->segments[--census->segment_count].segment);
	}
}

static struct seek *
census_seek(struct census *census, struct key key)
{
	struct seek *seek = &census->lookup.cursor.seek;

	seek_init(seek, &census->store->dtables, census->flow,
		  census->segments[census->next].segment, key, census->lookup.buffer);
	return seek;
}

/* Returns 0 once its `bytes` are those from the block with the range's start to that with its end.
 */
static int
census_find_ends(struct census *census, struct census_segment *part)
{
	struct seek *seek = &census->lookup.cursor.seek;
	int rc = lookup_take_buffer(&census->lookup);

	if (rc == 0 && census->phase == CENSUS_IDLE) {
		census_seek(census, key_of(&census->keys.upper))->floor = &census->floor;
		census->phase = CENSUS_SEEKING_END;
	}
	if (rc == 0 && census->phase == CENSUS_SEEKING_END && (rc = seek_run(seek)) == 0) {
		part->bytes = seek->span.offset + seek->span.bytes;
		census_seek(census, key_of(&census->keys.lower));
		census->phase = CENSUS_SEEKING_START;
	}
	if (rc == 0 && (rc = seek_run(seek)) == 0) {
		part->bytes -= spdk_min(part->bytes, seek->span.offset);
	}
	if (rc == STEP_BLOCKED) {
		return rc;
	}
	census_note(census, rc);
	part->bytes = rc == 0 ? part->bytes : 0;
	census->phase = CENSUS_IDLE;
	return 0;
}

static double
census_length(const struct census_segment *part)
{
	const struct segment_info *info = &part->segment->info;

	return part->factor * census_weight(info) * part->bytes / info->data_bytes;
}

int
census_size_segments(struct census *census)
{
	for (uint32_t steps = 0; census->next < census->segment_count; census->next++) {
		struct census_segment *part = &census->segments[census->next];

		if (part->at_end && steps++ == CENSUS_STEPS_PER_TURN) {
			return STEP_YIELD;
		}
		if (part->at_end && census_find_ends(census, part) != 0) {
			return STEP_BLOCKED;
		}
		census->device_bytes += part->factor * part->bytes;
		census->device_weight += census_length(part);
		if (part->bytes >= part->segment->info.data_bytes) {
			census->device_large_bytes +=
				part->factor * (double)part->segment->info.value_bytes;
		}
	}
	census->next = 0;
	return STEP_NEXT;
}

/* Moves to the next record of a block. Returns whether that is a new key's. */
static bool
census_next_record(struct decoder *in, struct key_buf *key, struct record *record)
{
	struct block_entry entry;

	block_get_record(in, &entry, record);
	in->bad |= entry.shared > key->len;
	if (in->bad) {
		in->at = in->end;
		return false;
	}
	memcpy(key->bytes + entry.shared, entry.rest.bytes, entry.rest.len);
	key->len = entry.shared + entry.rest.len;
	record->key = key_of(key);
	return entry.rest.len > 0;
}

/* Takes a few of the block's records that may count: half evenly, and half by their sizes. */
static void
census_pick(struct census *census, struct decoder entries)
{
	struct key_buf *key = &census->floor;
	struct record record;
	double count = 0, charge = 0, mark = comb_dice(&census->comb);

	key->len = 0;
	for (struct decoder in = entries; in.at < in.end;) {
		if (census_next_record(&in, key, &record) && census_may_count(census, &record)) {
			count++;
			charge += census_charge(&record);
		}
		spread_meet(&census->spread, &record);
	}
	key->len = 0;
	for (struct decoder in = entries;
	     in.at < in.end && census->pick_count < CENSUS_BLOCK_RECORDS;) {
		if (!census_next_record(&in, key, &record) || !census_may_count(census, &record)) {
			continue;
		}

		double share = (1 / count + census_charge(&record) / charge) / 2;
		double chance = count > CENSUS_BLOCK_RECORDS
					? spdk_min(share * CENSUS_BLOCK_RECORDS, 1)
					: 1;

		if ((mark -= chance) < 0) {
			struct census_pick *pick = &census->picks[census->pick_count++];

			key_copy(&pick->key, record.key);
			pick->record = record;
			pick->record.key = key_of(&pick->key);
			pick->factor = census->block_factor / chance;
			mark++;
		}
	}
}

/* Each of these returns 0 once it has moved on, or STEP_BLOCKED. */
static int
census_begin_draw(struct census *census)
{
	const struct census_segment *part = &census->segments[census->next];
	struct comb *comb = &census->comb;
	double length = census_length(part);

	if (comb->mark >= length) {
		comb_pass(comb, length);
		census->next++;
		return 0;
	}
	if (lookup_take_buffer(&census->lookup) != 0) {
		return STEP_BLOCKED;
	}
	census->draw = (struct draw){key_of(&census->keys.lower), key_of(&census->keys.upper),
				     comb->mark / length, 1};
	census->block_factor = part->factor * comb->step / length;
	census->pick_count = 0;
	census_seek(census, KEY_LOWEST)->draw = &census->draw;
	census->phase = CENSUS_READING;
	comb_next(comb);
	return 0;
}

static void
census_reset_lookup(struct census *census, const struct query *query)
{
	lookup_end(&census->lookup);
	lookup_begin(&census->lookup, &census->store->manifest.shape, &census->store->dtables,
		     census->flow, query);
}

static int
census_read(struct census *census)
{
	struct decoder entries;
	int rc = seek_run(&census->lookup.cursor.seek)
			 ?: lookup_read_block(&census->lookup, &entries);

	if (rc == STEP_BLOCKED) {
		return rc;
	}
	census_note(census, rc);
	if (rc == 0) {
		census->block_factor /= census->draw.chance;
		census_pick(census, entries);
	}
	census->phase = CENSUS_PICKED;
	return 0;
}

static int
census_ask(struct census *census)
{
	const struct segment *own = census->segments[census->next].segment;
	const struct lookup *lookup = &census->lookup;
	struct finding newer;

	if (census->pick_count == 0) {
		spread_end_draw(&census->spread);
		census_reset_lookup(census, NULL);
		census->phase = CENSUS_IDLE;
		return 0;
	}

	const struct record *record = &census->picks[--census->pick_count].record;
	struct query query = query_newest(record->key);

	if (buffer_find(&census->store->buffer, &query, &newer) == 0) {
		return 0;
	}
	census_reset_lookup(census, &query);
	if (lookup->count > 0 && lookup->segments[0] == own) {
		census_count(census, record, census->picks[census->pick_count].factor);
	} else {
		census->phase = CENSUS_LOOKING_UP;
	}
	return 0;
}

/* Collection leaves a version in two segments, and a merge since the start moves it to another. */
static int
census_look_up(struct census *census)
{
	const struct segment *own = census->segments[census->next].segment;
	const struct record *record = &census->picks[census->pick_count].record;
	struct lookup *lookup = &census->lookup;
	struct record newest;
	const uint8_t *value;
	int rc = lookup_run(lookup, &newest, &value);

	if (rc == STEP_BLOCKED) {
		return rc;
	}
	census_note(census, rc);
	if (rc == 0 && newest.seq == record->seq &&
	    (lookup->segments[lookup->next] == own || !own->in_table)) {
		census_count(census, record, census->picks[census->pick_count].factor);
	}
	census->phase = CENSUS_PICKED;
	return 0;
}

int
census_draw_segments(struct census *census)
{
	static int (*const phases[])(struct census *) = {
		[CENSUS_IDLE] = census_begin_draw,
		[CENSUS_READING] = census_read,
		[CENSUS_PICKED] = census_ask,
		[CENSUS_LOOKING_UP] = census_look_up,
	};

	for (uint32_t steps = 0; census->next < census->segment_count; steps++) {
		int rc = steps < CENSUS_STEPS_PER_TURN ? phases[census->phase](census) : STEP_YIELD;

		if (rc != 0) {
			return rc;
		}
	}
	return STEP_NEXT;
}
