/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/edit.h"

#include "util/filter.h"

/* Stored. A change is its type, the length of its body in two bytes, and the body. */
enum change {
	CHANGE_SELECT = 1,
	CHANGE_NEXT = 2,
	CHANGE_CUT = 3,
	CHANGE_JOIN = 4,
	CHANGE_CLEAR = 5,
	CHANGE_ADD = 6,
	CHANGE_MOVE = 7,
	CHANGE_STATE = 8,
	CHANGE_LOSE = 9,
	CHANGE_ERASE = 10,
	CHANGE_VALUES = 11,
	CHANGE_DROP_VALUES = 12,
	CHANGE_SHED = 13,
	CHANGE_CATALOG = 14,
	CHANGE_CLOCK = 15,
};

SPDK_STATIC_ASSERT(EDIT_SEGMENT_BYTES + STREAM_EXTENTS_MAX * EDIT_EXTENT_BYTES +
				   EDIT_EXPIRY_BYTES ==
			   EDIT_SEGMENT_BYTES_MAX,
		   "one bound");
SPDK_STATIC_ASSERT(CATALOG_BYTES_MAX <= UINT16_MAX, "it is one change");

#define CHANGE_HEADER_BYTES 3U
#define SEGMENT_BYTES_MAX (1U << 30)
#define CHARGE_MAX (1ULL << 48)

void
edit_init(struct edit *edit, size_t capacity, struct arena *arena)
{
	*edit = (struct edit){.bytes = arena_take_sparse(arena, capacity, 1), .capacity = capacity};
}

void
edit_append(struct edit *edit, const void *bytes, size_t len)
{
	assert(len <= edit->capacity - edit->len);
	memcpy(edit->bytes + edit->len, bytes, len);
	edit->len += len;
}

static void
edit_number(struct edit *edit, uint64_t value)
{
	uint8_t bytes[VARINT_BYTES_MAX];

	edit_append(edit, bytes, (size_t)(varint_put(bytes, value) - bytes));
}

static void
edit_key(struct edit *edit, struct key key)
{
	edit_number(edit, key.len);
	edit_append(edit, key.bytes, key.len);
}

/* Returns where the body starts. */
static size_t
edit_begin(struct edit *edit, enum change type)
{
	uint8_t header[CHANGE_HEADER_BYTES] = {type};

	edit_append(edit, header, sizeof(header));
	return edit->len;
}

static void
edit_end(struct edit *edit, size_t body)
{
	uint16_t len = (uint16_t)(edit->len - body);

	memcpy(edit->bytes + body - sizeof(len), &len, sizeof(len));
}

void
edit_select(struct edit *edit, uint32_t level, struct key key)
{
	size_t body = edit_begin(edit, CHANGE_SELECT);

	edit_number(edit, level);
	edit_key(edit, key);
	edit_end(edit, body);
}

void
edit_next(struct edit *edit)
{
	edit_begin(edit, CHANGE_NEXT);
}

void
edit_cut(struct edit *edit, struct key key)
{
	size_t body = edit_begin(edit, CHANGE_CUT);

	edit_key(edit, key);
	edit_end(edit, body);
}

void
edit_join(struct edit *edit)
{
	edit_begin(edit, CHANGE_JOIN);
}

void
edit_clear(struct edit *edit, uint32_t kept)
{
	size_t body = edit_begin(edit, CHANGE_CLEAR);

	edit_number(edit, kept);
	edit_end(edit, body);
}

void
edit_shed(struct edit *edit, uint32_t count)
{
	size_t body = edit_begin(edit, CHANGE_SHED);

	edit_number(edit, count);
	edit_end(edit, body);
}

static void
edit_place(struct edit *edit, const struct segment_info *info)
{
	edit_number(edit, info->id);
	edit_number(edit, info->extent_count);
	for (uint32_t i = 0; i < info->extent_count; i++) {
		edit_number(edit, info->extents[i].device);
		edit_number(edit, info->extents[i].zone);
		edit_number(edit, info->extents[i].page);
		edit_number(edit, info->extents[i].pages);
	}
}

static void
decode_place(struct decoder *in, struct segment_info *info)
{
	info->id = decode_varint(in);
	info->extent_count = (uint32_t)decode_bounded(in, STREAM_EXTENTS_MAX);
	for (uint32_t i = 0; i < info->extent_count; i++) {
		info->extents[i].device = (uint32_t)decode_bounded(in, DEVICES_MAX - 1);
		info->extents[i].zone = (uint32_t)decode_bounded(in, ZONE_COUNT_MAX);
		info->extents[i].page = (uint32_t)decode_bounded(in, UINT32_MAX);
		info->extents[i].pages =
			(uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX / PAGE_BYTES);
	}
}

void
edit_add(struct edit *edit, const struct segment_info *info)
{
	size_t body = edit_begin(edit, CHANGE_ADD);

	edit_place(edit, info);
	edit_number(edit, info->flags);
	edit_number(edit, info->data_bytes);
	edit_number(edit, info->root_offset);
	edit_number(edit, info->root_bytes);
	edit_number(edit, info->index_depth);
	edit_number(edit, info->filter_offset);
	edit_number(edit, info->filter_lines);
	edit_number(edit, info->records);
	edit_number(edit, info->tombstones);
	edit_number(edit, info->charge);
	edit_number(edit, info->covers);
	edit_number(edit, info->covers_below);
	edit_number(edit, info->newest_seq);
	edit_number(edit, info->sample_lines);
	edit_number(edit, info->charge_max);
	edit_number(edit, info->value_bytes);
	edit_number(edit, info->value_covers);
	edit_number(edit, info->kept);
	edit_number(edit, info->erased_seq);
	for (uint32_t i = 0; i < EXPIRY_MARKS && info->expiry_marks[i] != 0; i++) {
		edit_number(edit, info->expiry_marks[i]);
	}
	edit_end(edit, body);
}

static bool
decode_segment(struct decoder *in, struct segment_info *info)
{
	decode_place(in, info);
	info->flags = (uint32_t)decode_bounded(in, UINT32_MAX);
	info->data_bytes = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX);
	info->root_offset = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX);
	info->root_bytes = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX);
	info->index_depth = (uint32_t)decode_bounded(in, SEGMENT_INDEX_DEPTH_MAX);
	info->filter_offset = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX);
	info->filter_lines = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX / FILTER_LINE_BYTES);
	info->records = (uint32_t)decode_bounded(in, UINT32_MAX);
	info->tombstones = (uint32_t)decode_bounded(in, info->records);
	info->charge = decode_bounded(in, CHARGE_MAX);
	info->covers = decode_bounded(in, CHARGE_MAX);
	info->covers_below = decode_bounded(in, CHARGE_MAX);
	info->newest_seq = decode_varint(in);
	info->sample_lines = (uint32_t)decode_bounded(in, SEGMENT_BYTES_MAX / FILTER_LINE_BYTES);
	info->charge_max = (uint32_t)decode_bounded(in, UINT32_MAX);
	info->value_bytes = decode_bounded(in, CHARGE_MAX);
	info->value_covers = decode_bounded(in, CHARGE_MAX);
	info->kept = decode_bounded(in, CHARGE_MAX);
	info->erased_seq = decode_varint(in);
	for (uint32_t i = 0; i < EXPIRY_MARKS && in->at < in->end && !in->bad; i++) {
		info->expiry_marks[i] = decode_varint(in);
	}

	return !in->bad && info->records > 0 && info->index_depth > 0 && info->filter_lines > 0 &&
	       info->data_bytes <= info->root_offset &&
	       info->root_offset + info->root_bytes <= info->filter_offset &&
	       (info->filter_offset - info->data_bytes) % FILTER_LINE_BYTES == 0 &&
	       segment_end(info) <= (uint64_t)segment_pages(info) * PAGE_BYTES;
}

void
edit_move(struct edit *edit, const struct segment_info *info)
{
	size_t body = edit_begin(edit, CHANGE_MOVE);

	edit_place(edit, info);
	edit_end(edit, body);
}

static void
edit_range(struct edit *edit, enum change type, struct key lower, struct key upper, uint64_t seq)
{
	size_t body = edit_begin(edit, type);

	edit_key(edit, lower);
	edit_key(edit, upper);
	edit_number(edit, seq);
	edit_end(edit, body);
}

void
edit_losses(struct edit *edit, const struct losses *losses)
{
	for (const struct loss *loss = losses->ranges; loss < losses->ranges + losses->count;
	     loss++) {
		edit_range(edit, CHANGE_LOSE, loss->lower, loss->upper, loss->seq);
	}
}

void
edit_erasures(struct edit *edit, const struct erasures *erasures, uint64_t after, uint64_t until)
{
	for (const struct erasure *range = erasures->ranges;
	     range < erasures->ranges + erasures->count; range++) {
		if (range->seq > after && range->seq <= until) {
			edit_range(edit, CHANGE_ERASE, range->lower, range->upper, range->seq);
		}
	}
}

void
edit_values(struct edit *edit, const struct value_change *change)
{
	size_t body = edit_begin(edit, CHANGE_VALUES);

	edit_number(edit, change->zone);
	edit_number(edit, change->id);
	edit_number(edit, change->pages);
	edit_number(edit, change->end_page);
	edit_number(edit, change->slack_bytes);
	edit_number(edit, zigzag(change->live_bytes));
	edit_end(edit, body);
}

void
edit_drop_values(struct edit *edit, const struct value_change *table)
{
	size_t body = edit_begin(edit, CHANGE_DROP_VALUES);

	edit_number(edit, table->zone);
	edit_number(edit, table->id);
	edit_end(edit, body);
}

static bool
edit_apply_values(enum change type, struct decoder *in, struct values *values)
{
	struct value_change change = {.zone = (uint32_t)decode_bounded(in, ZONE_COUNT_MAX)};

	change.id = decode_varint(in);
	if (type == CHANGE_DROP_VALUES) {
		return !in->bad && values_drop(values, change.zone, change.id);
	}
	change.pages = (uint32_t)decode_bounded(in, INT32_MAX);
	change.end_page = (uint32_t)decode_bounded(in, INT32_MAX);
	change.slack_bytes = decode_bounded(in, CHARGE_MAX);
	change.live_bytes = unzigzag(decode_bounded(in, CHARGE_MAX));
	return !in->bad && values_change(values, &change);
}

static void
edit_log(struct edit *edit, const struct log_layout *log)
{
	edit_number(edit, log->medium);
	edit_number(edit, log->buffer_bytes);
	edit_number(edit, log->first_page);
	edit_number(edit, log->ended);
	edit_number(edit, log->count);
	for (const struct log_zone *zone = log->zones; zone < log->zones + log->count; zone++) {
		edit_number(edit, zone->id);
		edit_number(edit, zone->zone);
		edit_number(edit, zone->pages);
		edit_number(edit, zone->last_bytes);
	}
}

static void
decode_log(struct decoder *in, struct log_layout *log)
{
	log->medium = decode_bounded(in, LOG_ON_OWN_BDEV);
	log->buffer_bytes = decode_varint(in);
	log->first_page = decode_bounded(in, CHARGE_MAX);
	log->ended = (uint32_t)decode_bounded(in, MANIFEST_LOG_ZONES_MAX);
	log->count = (uint32_t)decode_bounded(in, MANIFEST_LOG_ZONES_MAX);
	for (struct log_zone *zone = log->zones; zone < log->zones + log->count; zone++) {
		zone->id = decode_varint(in);
		zone->zone = (uint32_t)decode_bounded(in, ZONE_COUNT_MAX);
		zone->pages = (uint32_t)decode_bounded(in, INT32_MAX);
		zone->last_bytes = (uint32_t)decode_bounded(in, PAGE_BYTES);
	}
}

void
edit_state(struct edit *edit, const struct manifest_state *state)
{
	size_t body;

	/* As a change of its own, which a release that knows no lifetimes refuses. */
	if (state->clock_ms != 0) {
		body = edit_begin(edit, CHANGE_CLOCK);
		edit_number(edit, state->clock_ms);
		edit_end(edit, body);
	}
	body = edit_begin(edit, CHANGE_STATE);
	edit_number(edit, state->epoch);
	edit_number(edit, state->commit);
	edit_number(edit, state->pm_id);
	edit_number(edit, state->flags);
	edit_number(edit, state->durable_seq);
	edit_number(edit, state->durable_records);
	edit_number(edit, state->retired_records);
	edit_number(edit, state->purged_seq);
	edit_number(edit, state->run_horizon);
	edit_number(edit, state->run_count);
	for (uint32_t i = 0; i < state->run_count; i++) {
		edit_number(edit, state->run_horizon - state->runs[i]);
	}
	edit_log(edit, &state->log);
	for (uint32_t i = 0; i < MANIFEST_OPTIONS; i++) {
		edit_number(edit, state->options.numbers[i]);
	}
	edit_end(edit, body);
}

static void
decode_state(struct decoder *in, struct manifest_state *state)
{
	state->epoch = decode_varint(in);
	state->commit = decode_varint(in);
	state->pm_id = decode_varint(in);
	state->flags = (uint32_t)decode_bounded(in, UINT32_MAX);
	state->durable_seq = decode_varint(in);
	state->durable_records = decode_varint(in);
	state->retired_records = decode_varint(in);
	state->purged_seq = decode_varint(in);
	state->run_horizon = decode_varint(in);
	state->run_count = (uint32_t)decode_bounded(in, MANIFEST_RUNS_MAX);
	for (uint32_t i = 0; i < state->run_count; i++) {
		state->runs[i] = state->run_horizon - decode_varint(in);
	}
	/* It may end here, or after any of the options. */
	state->log.medium = LOG_IN_PM;
	state->log.buffer_bytes = state->log.count = 0;
	if (in->at < in->end) {
		decode_log(in, &state->log);
	}
	for (uint32_t i = 0; i < MANIFEST_OPTIONS; i++) {
		state->options.numbers[i] = in->at < in->end ? decode_varint(in) : 0;
	}
}

static bool
decode_key(struct decoder *in, struct key *key, uint32_t len_max)
{
	key->len = (uint32_t)decode_bounded(in, len_max);
	key->bytes = decode_bytes(in, key->len);
	return !in->bad;
}

void
edit_catalog(struct edit *edit, const struct catalog *catalog)
{
	size_t body = edit_begin(edit, CHANGE_CATALOG);

	edit_number(edit, catalog->bookmark_count);
	for (uint32_t i = 0; i < catalog->bookmark_count; i++) {
		edit_number(edit, catalog->bookmarks[i]);
	}
	edit_number(edit, catalog->swath_count);
	for (uint32_t i = 0; i < catalog->swath_count; i++) {
		edit_number(edit, catalog->swaths[i].seq);
		edit_key(edit, swath_key(&catalog->swaths[i].lower));
		edit_key(edit, swath_key(&catalog->swaths[i].upper));
	}
	edit_number(edit, catalog->prefix_count);
	for (uint32_t i = 0; i < catalog->prefix_count; i++) {
		edit_key(edit, prefix_key(catalog, i));
		edit_number(edit, catalog->prefixes[i].quota_bytes);
		edit_number(edit, catalog->prefixes[i].ttl_ms);
	}
	edit_end(edit, body);
}

static void
decode_swath_bound(struct decoder *in, struct swath_bound *bound)
{
	struct key key;

	if (decode_key(in, &key, SWATH_KEY_BYTES)) {
		memcpy(bound->bytes, key.bytes, bound->len = key.len);
	}
}

static bool
decode_catalog(struct decoder *in, struct catalog *catalog)
{
	struct key key;

	catalog_clear(catalog);
	catalog->bookmark_count = (uint32_t)decode_bounded(in, BOOKMARKS_MAX);
	for (uint32_t i = 0; i < catalog->bookmark_count; i++) {
		catalog->bookmarks[i] = decode_varint(in);
	}
	catalog->swath_count = (uint32_t)decode_bounded(in, SWATHS_MAX);
	for (uint32_t i = 0; i < catalog->swath_count; i++) {
		catalog->swaths[i].seq = decode_varint(in);
		decode_swath_bound(in, &catalog->swaths[i].lower);
		decode_swath_bound(in, &catalog->swaths[i].upper);
	}
	for (uint64_t left = decode_varint(in); left > 0 && decode_key(in, &key, KEY_BYTES_MAX);
	     left--) {
		uint64_t quota_bytes = decode_varint(in);
		uint64_t ttl_ms = decode_bounded(in, CHARGE_MAX);

		in->bad |= !prefixes_set(catalog, key, quota_bytes, ttl_ms, PREFIXES_BYTES);
	}
	return !in->bad;
}

static bool
edit_apply_range(enum change type, struct decoder *body, struct shape *shape)
{
	struct key lower, upper;

	decode_key(body, &lower, KEY_BYTES_MAX + 1);
	decode_key(body, &upper, KEY_BYTES_MAX + 1);

	uint64_t seq = decode_varint(body);

	if (body->bad || type == CHANGE_LOSE) {
		return !body->bad && losses_add(shape->losses, lower, upper, seq);
	}
	return lower.len > 0 && key_compare(lower, upper) < 0 &&
	       erasures_add(shape->erasures, lower, upper, seq);
}

static bool
edit_apply_to_table(enum change type, struct decoder *body, struct shape *shape,
		    struct table **table)
{
	struct segment_info info = {};
	struct key key;

	switch (type) {
	case CHANGE_NEXT:
		*table = (*table)->next;
		return *table != NULL;
	case CHANGE_CUT:
		*table = decode_key(body, &key, KEY_BYTES_MAX) ? shape_cut(shape, *table, key)
							       : NULL;
		return *table != NULL;
	case CHANGE_JOIN:
		return shape_join(shape, *table);
	case CHANGE_CLEAR:
		shape_clear(shape, *table, (uint32_t)decode_bounded(body, (*table)->segment_count));
		return !body->bad;
	case CHANGE_SHED:
		shape_shed(shape, *table, (uint32_t)decode_bounded(body, (*table)->segment_count));
		return !body->bad;
	case CHANGE_ADD:
		return decode_segment(body, &info) && shape_add(shape, *table, &info);
	default:
		return false;
	}
}

/* Whatever follows the fields that we know in a body is ignored: later versions may add some. */
static bool
edit_apply_one(struct edit_reader *reader, struct shape *shape, struct manifest_state *state)
{
	const uint8_t *header = decode_bytes(&reader->in, CHANGE_HEADER_BYTES);
	uint32_t len = reader->in.bad ? 0 : header[1] | (uint32_t)header[2] << 8;
	const uint8_t *bytes = decode_bytes(&reader->in, len);

	if (reader->in.bad) {
		return false;
	}

	struct decoder body = {bytes, bytes + len};
	struct segment_info info = {};
	struct key key;
	uint32_t level;

	switch (header[0]) {
	case CHANGE_SELECT:
		level = (uint32_t)decode_bounded(&body, LEVELS_MAX) + reader->levels_gained;
		body.bad |= level >= shape->geometry->levels;
		reader->table = decode_key(&body, &key, KEY_BYTES_MAX)
					? shape_table(shape, level, key)
					: NULL;
		return reader->table != NULL;
	case CHANGE_MOVE:
		decode_place(&body, &info);
		return !body.bad && shape_move(shape, &info);
	case CHANGE_LOSE:
	case CHANGE_ERASE:
		return edit_apply_range(header[0], &body, shape);
	case CHANGE_VALUES:
	case CHANGE_DROP_VALUES:
		return edit_apply_values(header[0], &body, &shape->values);
	case CHANGE_CATALOG:
		return decode_catalog(&body, shape->catalog);
	case CHANGE_CLOCK:
		state->clock_ms = decode_bounded(&body, CHARGE_MAX);
		return !body.bad;
	case CHANGE_STATE:
		decode_state(&body, state);
		if (state->purged_seq > shape->purged_seq) {
			shape_purge(shape, state->purged_seq);
		}
		return !body.bad;
	default:
		return reader->table != NULL &&
		       edit_apply_to_table(header[0], &body, shape, &reader->table);
	}
}

int
edit_apply(struct edit_reader *reader, struct shape *shape, struct manifest_state *state,
	   uint32_t count)
{
	for (; reader->in.at < reader->in.end; count--) {
		if (count == 0) {
			return STEP_AGAIN;
		}
		if (!edit_apply_one(reader, shape, state)) {
			return fail(-EBADMSG, "the manifest holds a change that makes no sense");
		}
	}
	return STEP_NEXT;
}
