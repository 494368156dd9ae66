/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/shape.h"

#include "util/crc.h"
#include "util/tuning.h"

/* What a table takes in an edit besides its key. */
#define TABLE_CUT_BYTES 8U

static int
segment_order(const struct segment *a, const struct segment *b)
{
	return (a->info.id > b->info.id) - (a->info.id < b->info.id);
}

RB_GENERATE_STATIC(segment_tree, segment, node, segment_order);

/* Enters a segment in the shape's sums, or with -1 takes it out. */
static void
shape_count_segment(struct shape *shape, const struct segment_info *info, int64_t sign)
{
	shape->live_charge += sign * (int64_t)(info->charge + info->value_bytes - info->covers -
					       info->covers_below - info->value_covers);
	shape->kept += sign * info->kept;
	shape->tombstones += sign * info->tombstones;
	shape->stored_bytes += sign * (segment_end(info) + info->value_bytes);
	shape->metadata_bytes += sign * (segment_end(info) - info->data_bytes);
	shape->stored_charge += sign * (info->charge + info->value_bytes + info->kept +
					(uint64_t)info->tombstones * RECORD_CHARGE_BYTES);
	shape->checkpoint_bytes +=
		sign * (EDIT_SEGMENT_BYTES + info->extent_count * EDIT_EXTENT_BYTES +
			(info->expiry_marks[0] != 0 ? EDIT_EXPIRY_BYTES : 0));
	shape->charge_max = spdk_max(shape->charge_max, info->charge_max);
}

/* The same for a table's own sums, around a change to them. */
static void
shape_count_table(struct shape *shape, const struct table *table, int64_t sign)
{
	struct level *level = &shape->levels[table->level];
	uint64_t over = table->weight / (shape->geometry->table_bytes + 1);

	level->segments += sign * table->segment_count;
	level->weight += sign * table->weight;
	level->appended_weight +=
		table->segment_count >= LEVEL_APPENDED_SEGMENTS ? sign * table->weight : 0;
	level->waste += sign * table_waste(table);
	level->value_waste += sign * table->value_covers;
	if (over > 0) {
		shape->overweight[spdk_min(over, TABLE_OVERWEIGHT_MAX) - 1] += sign;
	}
}

int
shape_check_devices(const struct shape *shape)
{
	int rc = 0;

	for (uint32_t i = 0; i < geometry_device_count(shape->geometry) && rc == 0; i++) {
		rc = device_check(shape->zones[i].device);
	}
	return rc;
}

uint64_t
shape_weight_max(const struct shape *shape)
{
	uint32_t over = TABLE_OVERWEIGHT_MAX;

	while (over > 0 && shape->overweight[over - 1] == 0) {
		over--;
	}
	return (over + 1) * shape->geometry->table_bytes;
}

static void
table_reset(struct shape *shape, struct table *table)
{
	table->segment_count = table->expiring = 0;
	table->scan_bytes = table->scan_tombstones = table->records = table->value_bytes =
		table->value_covers = table->kept = 0;
	table->weight = table->charge = table->covers = table->covers_below = table->tombstones = 0;
	table->stream = shape->next_stream++;
	table->emptied_at = shape->levels[table->level].received;
}

static struct table *
table_insert(struct shape *shape, uint32_t level_index, uint32_t index, struct key lower)
{
	struct level *level = &shape->levels[level_index];
	struct table *table = pool_take(&shape->tables);
	uint8_t *key = table->inline_key;

	if (lower.len > sizeof(table->inline_key)) {
		key = shape->long_keys + (size_t)pool_index(&shape->tables, table) * KEY_BYTES_MAX;
	}
	memcpy(key, lower.bytes, lower.len);
	table->lower = (struct key){key, lower.len};
	table->level = level_index;
	table->busy = false;
	table->next = index < level->count ? level->tables[index] : NULL;
	table_reset(shape, table);
	memmove(&level->tables[index + 1], &level->tables[index],
		(level->count - index) * sizeof(struct table *));
	level->tables[index] = table;
	shape->checkpoint_bytes += lower.len + TABLE_CUT_BYTES;
	level->count++;
	level->reshapes++;
	return table;
}

void
shape_init(struct shape *shape, const struct geometry *geometry, struct zones *zones, uint32_t salt,
	   struct arena *arena)
{
	*shape = (struct shape){
		.geometry = geometry,
		.zones = zones,
		.salt = salt,
		.top = geometry->levels - geometry_device_count(geometry),
		.next_stream = STREAM_OWN_MIN,
		.oldest_view = UINT64_MAX,
		.oldest_bookmark = UINT64_MAX,
	};
	pool_init(&shape->tables, arena, geometry->tables_max, sizeof(struct table));
	pool_init(&shape->segments, arena, geometry->segments_max, sizeof(struct segment));
	shape->losses = arena_take_sparse(arena, 1, sizeof(*shape->losses));
	shape->erasures = arena_take_sparse(arena, 1, sizeof(*shape->erasures));
	shape->catalog = arena_take_sparse(arena, 1, sizeof(*shape->catalog));
	values_init(&shape->values, zones, geometry_last_device(geometry),
		    geometry->devices[geometry_last_device(geometry)].zone_count, arena);
	shape->long_keys = arena_take_sparse(arena, geometry->tables_max, KEY_BYTES_MAX);
	for (uint32_t level = 0; level < geometry->levels; level++) {
		shape->levels[level].tables =
			arena_take(arena, geometry->tables_max, sizeof(void *));
		if (arena->rc == 0) {
			table_insert(shape, level, 0, KEY_LOWEST);
		}
	}
}

static int
table_start(struct shape *shape, struct table *table)
{
	int rc = 0;

	table->emptied_at = 0;
	for (uint32_t i = 0; i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;

		for (uint32_t e = 0; e < info->extent_count && rc == 0; e++) {
			rc = zones_recover(shape->zones, &info->extents[e], table->stream);
		}
	}
	return rc;
}

int
shape_start(struct shape *shape)
{
	const struct geometry *geometry = shape->geometry;
	int rc = values_start(&shape->values);

	for (struct level *level = shape->levels; level < &shape->levels[geometry->levels];
	     level++) {
		level->received = level->weight;
		for (uint32_t i = 0; i < level->count && rc == 0; i++) {
			rc = table_start(shape, level->tables[i]);
		}
	}
	if (rc != 0) {
		return rc;
	}
	for (uint32_t device = 0; device < geometry_device_count(geometry); device++) {
		zones_start(&shape->zones[device], geometry_first_data_zone(device),
			    geometry->devices[device].zone_count);
	}
	return 0;
}

uint32_t
level_find(const struct level *level, struct key key)
{
	uint32_t low = 0;

	for (uint32_t count = level->count; count > 1;) {
		uint32_t half = count / 2;

		low += key_compare(level->tables[low + half]->lower, key) <= 0 ? half : 0;
		count -= half;
	}
	return low;
}

struct segment *
shape_segment(struct shape *shape, uint64_t id)
{
	struct segment wanted;

	wanted.info.id = id;
	return RB_FIND(segment_tree, &shape->by_id, &wanted);
}

static bool
shape_hold(struct shape *shape, const struct segment_info *info)
{
	for (uint32_t i = 0; i < info->extent_count; i++) {
		const struct extent *extent = &info->extents[i];

		if (extent->device != segment_device(info) ||
		    extent->zone >= shape->geometry->devices[extent->device].zone_count ||
		    extent->zone < geometry_first_data_zone(extent->device) ||
		    !zones_contain(shape->zones, extent)) {
			return false;
		}
		zones_hold(shape->zones, extent);
	}
	return true;
}

static void
shape_unlist(struct shape *shape, const struct segment_info *info)
{
	for (uint32_t i = 0; i < info->extent_count; i++) {
		zones_unlist(shape->zones, &info->extents[i]);
	}
}

static void
shape_release(struct shape *shape, const struct segment_info *info)
{
	for (uint32_t i = 0; i < info->extent_count; i++) {
		zones_release(shape->zones, &info->extents[i]);
	}
}

void
segment_unref(struct shape *shape, struct segment *segment)
{
	if (--segment->refs > 0) {
		return;
	}
	if (shape->on_free != NULL) {
		shape->on_free(shape->on_free_arg, segment);
	}
	shape_release(shape, &segment->info);
	shape->unlisted_segments--;
	pool_put(&shape->segments, segment);
}

struct table *
shape_cut(struct shape *shape, struct table *table, struct key key)
{
	if (shape->tables.free == 0 || key_compare(key, table->lower) <= 0 ||
	    (table->next != NULL && key_compare(key, table->next->lower) >= 0)) {
		return NULL;
	}

	uint32_t index = level_find(&shape->levels[table->level], key);

	shape->top = spdk_min(shape->top, table->level);
	table->next = table_insert(shape, table->level, index + 1, key);
	/* If it stays empty, the keys that come to it go on where this table's have ended. */
	if (table->segment_count > 0) {
		table->next->stream = table->stream;
	}
	return table->next;
}

bool
shape_join(struct shape *shape, struct table *table)
{
	struct level *level = &shape->levels[table->level];
	struct table *next = table->next;

	if (next == NULL || table->segment_count + next->segment_count > TABLE_SEGMENTS_MAX) {
		return false;
	}
	shape_count_table(shape, table, -1);
	shape_count_table(shape, next, -1);
	if (next->weight > table->weight) {
		table->stream = next->stream;
		table->emptied_at = next->emptied_at;
	}
	/* Their keys are disjoint, so the order between the two lists does not matter. */
	for (uint32_t i = 0; i < next->segment_count; i++) {
		table->segments[table->segment_count++] = next->segments[i];
	}
	table->weight += next->weight;
	table->charge += next->charge;
	table->covers += next->covers;
	table->records += next->records;
	table->tombstones += next->tombstones;
	table->covers_below += next->covers_below;
	table->value_bytes += next->value_bytes;
	table->value_covers += next->value_covers;
	table->kept += next->kept;
	table->expiring += next->expiring;
	table->next = next->next;
	shape_count_table(shape, table, 1);
	shape->checkpoint_bytes -= next->lower.len + TABLE_CUT_BYTES;

	uint32_t index = level_find(level, next->lower);

	level->count--;
	level->reshapes++;
	memmove(&level->tables[index], &level->tables[index + 1],
		(level->count - index) * sizeof(struct table *));
	pool_put(&shape->tables, next);
	return true;
}

static void
table_count_segment(struct table *table, const struct segment_info *info, int64_t sign)
{
	table->weight += sign * segment_weight(info);
	table->charge += sign * info->charge;
	table->covers += sign * info->covers;
	table->covers_below += sign * info->covers_below;
	table->value_bytes += sign * info->value_bytes;
	table->value_covers += sign * info->value_covers;
	table->kept += sign * info->kept;
	table->records += sign * info->records;
	table->tombstones += sign * info->tombstones;
	table->expiring += sign * (info->expiry_marks[0] != 0);
}

static void
shape_drop(struct shape *shape, struct table *table, struct segment *segment)
{
	table_count_segment(table, &segment->info, -1);
	shape_count_segment(shape, &segment->info, -1);
	segment->in_table = false;
	shape->unlisted_segments++;
	shape_unlist(shape, &segment->info);
	RB_REMOVE(segment_tree, &shape->by_id, segment);
	segment_unref(shape, segment);
}

void
shape_clear(struct shape *shape, struct table *table, uint32_t kept)
{
	shape_count_table(shape, table, -1);
	while (table->segment_count > kept) {
		shape_drop(shape, table, table->segments[--table->segment_count]);
	}
	table->scan_bytes = table->scan_tombstones = 0;
	if (kept == 0) {
		table_reset(shape, table);
	}
	shape_count_table(shape, table, 1);
}

/* Only this share of the older segments' charge is left for it to make dead. */
static void
shape_uncover(struct shape *shape, struct table *table, struct segment_info *info, double share)
{
	table_count_segment(table, info, -1);
	shape_count_segment(shape, info, -1);
	info->covers = (uint64_t)((double)info->covers * share);
	info->flags |= info->covers > 0 ? SEGMENT_UNSURE : 0;
	table_count_segment(table, info, 1);
	shape_count_segment(shape, info, 1);
}

void
shape_shed(struct shape *shape, struct table *table, uint32_t count)
{
	uint64_t dropped = 0, left = 0;

	shape_count_table(shape, table, -1);
	for (uint32_t i = 0; i < table->segment_count; i++) {
		struct segment *segment = table->segments[i];

		if (i < count) {
			dropped += segment->info.charge;
			shape_drop(shape, table, segment);
			continue;
		}
		if (dropped > 0) {
			shape_uncover(shape, table, &segment->info,
				      (double)left / (double)(left + dropped));
		}
		left += segment->info.charge;
		table->segments[i - count] = segment;
	}
	table->segment_count -= count;
	if (table->segment_count == 0) {
		table_reset(shape, table);
	}
	shape_count_table(shape, table, 1);
}

bool
shape_add(struct shape *shape, struct table *table, const struct segment_info *info)
{
	if (table->segment_count == TABLE_SEGMENTS_MAX || shape->segments.free == 0 ||
	    shape_segment(shape, info->id) != NULL || !shape_hold(shape, info)) {
		return false;
	}

	struct segment *segment = pool_take(&shape->segments);
	struct level *level = &shape->levels[table->level];

	*segment = (struct segment){
		.info = *info,
		.seed = crc_word(shape->salt, info->id),
		.refs = 1,
		.in_table = true,
	};
	RB_INSERT(segment_tree, &shape->by_id, segment);
	shape->top = spdk_min(shape->top, table->level);
	shape_count_table(shape, table, -1);
	table->segments[table->segment_count++] = segment;

	/* A new table's first segment was written before the table was there to own its zone. */
	uint64_t stream = zone_of(shape->zones, &info->extents[info->extent_count - 1])->stream;

	if (table->segment_count == 1 && stream >= STREAM_OWN_MIN) {
		table->stream = stream;
	}
	table_count_segment(table, info, 1);
	level->received += segment_weight(info);
	shape_count_table(shape, table, 1);
	shape_count_segment(shape, info, 1);
	return true;
}

uint64_t
table_released(const struct shape *shape, const struct table *table)
{
	uint64_t released = 0;

	for (uint32_t i = 0; table->kept + table->tombstones > 0 && i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;

		if (info->newest_seq > shape->oldest_view) {
			continue;
		}
		released += info->kept;
		if (info->flags & SEGMENT_BOOKMARKED &&
		    info->newest_seq <= shape->oldest_bookmark) {
			released += (uint64_t)info->tombstones * RECORD_CHARGE_BYTES;
		}
	}
	return released;
}

struct expired
table_expired(const struct shape *shape, const struct table *table)
{
	struct expired expired = {};

	for (uint32_t i = 0; table->expiring > 0 && i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;
		uint32_t share = 0;

		for (uint32_t mark = 0; mark < EXPIRY_MARKS && info->expiry_marks[mark] != 0 &&
					info->expiry_marks[mark] <= shape->expired_ms;
		     mark++) {
			share = expiry_share(mark);
		}
		expired.charge += spdk_divide_round_up(info->charge * share, EXPIRY_WHOLE);
		expired.value_bytes += info->value_bytes * share / EXPIRY_WHOLE;
	}
	return expired;
}

uint64_t
table_loose_tombstones(const struct shape *shape, const struct table *table)
{
	uint64_t loose = table->tombstones;

	for (uint32_t i = 0; shape->oldest_bookmark != UINT64_MAX && i < table->segment_count;
	     i++) {
		const struct segment_info *info = &table->segments[i]->info;

		loose -= info->newest_seq > shape->oldest_bookmark ? info->tombstones : 0;
	}
	return loose;
}

static bool
shape_has_purged(const struct loss *loss, const void *arg)
{
	const struct shape *shape = arg;

	/* An older reader would miss those keys. */
	return erasures_over(shape->erasures, loss->lower, loss->upper,
			     spdk_min(shape->purged_seq, shape->oldest_view)) > loss->seq;
}

void
shape_purge(struct shape *shape, uint64_t seq)
{
	shape->purged_seq = seq;
	losses_drop(shape->losses, shape_has_purged, shape);
	erasures_select(shape->erasures, shape->erasures, seq, UINT64_MAX);
}

bool
shape_move(struct shape *shape, const struct segment_info *moved)
{
	struct segment *segment = shape_segment(shape, moved->id);

	if (segment == NULL) {
		return true;
	}
	if (segment_pages(moved) != segment_pages(&segment->info) || !shape_hold(shape, moved)) {
		return false;
	}
	shape_unlist(shape, &segment->info);
	shape_release(shape, &segment->info);
	shape_count_segment(shape, &segment->info, -1);
	segment->info.extent_count = moved->extent_count;
	memcpy(segment->info.extents, moved->extents, sizeof(moved->extents));
	shape_count_segment(shape, &segment->info, 1);
	return true;
}
