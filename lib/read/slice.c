/* SPDX-License-Identifier: BSD-3-Clause */

#include "read/slice.h"

/* Some of a leaf's keys are deleted or too new, and a page looks one record ahead. */
#define SLICE_LEAF_SPARE 8U

void
slice_init(struct slice *slice, struct lwckv_store *store, struct arena *arena)
{
	const struct run_pool *runs = &store->buffer.pool;
	size_t segments = (size_t)store->manifest.shape.geometry->levels * TABLE_SEGMENTS_MAX;

	slice->store = store;
	/* One partition could have all the PMTables. */
	slice->sources =
		arena_take_sparse(arena, runs->pmtables.count + 1 + segments, sizeof(void *));
	slice->pmtable_cursors =
		arena_take_sparse(arena, runs->pmtables.count + 1, sizeof(*slice->pmtable_cursors));
	slice->runs = arena_take(arena, runs->runs.count, sizeof(void *));
	pmtable_builder_init(&slice->leaf_builder, runs->page_shift, 1, arena);
	ARENA_ARRAY(arena, slice->cursors, segments);
}

/* Where it starts, and its sources do. */
static struct key
slice_start(const struct slice *slice)
{
	return key_of(slice->reverse ? &slice->bounds.upper : &slice->bounds.lower);
}

/* Ends the slice at this bound, if that lies inside it. */
static void
slice_cut(struct slice *slice, struct key bound)
{
	if (key_compare(bound, key_of(&slice->bounds.lower)) > 0 &&
	    key_is_below(bound, key_of(&slice->bounds.upper))) {
		key_copy(slice->reverse ? &slice->bounds.lower : &slice->bounds.upper, bound);
	}
}

/* Of ranges in key order, given the one that holds the start and its lower bound: the slice's. */
static uint32_t
slice_index(const struct slice *slice, uint32_t index, struct key lower, uint32_t count)
{
	if (!slice->reverse) {
		return index;
	}
	return slice_start(slice).len == 0 ? count - 1
					   : index - key_equal(lower, slice_start(slice));
}

static struct table *
slice_table(const struct slice *slice, const struct level *level)
{
	uint32_t index = level_find(level, slice_start(slice));

	return level->tables[slice_index(slice, index, level->tables[index]->lower, level->count)];
}

/* Whether a source with no later version can have any that counts. */
static bool
slice_wants(const struct slice *slice, uint64_t newest_seq)
{
	return newest_seq >= slice->erased_seq && newest_seq > slice->since;
}

static void
slice_add_pmtable(struct slice *slice, struct pmtable_cursor *cursor, const struct pmtable *table)
{
	pmtable_cursor_init(cursor, table, &slice->store->chunks, slice_start(slice));
	if (slice->reverse) {
		pmtable_cursor_reverse(cursor, slice->view);
	}
	merge_add(&slice->merge, &cursor->source);
}

/* Sorts no more of it than the page is likely to need, and ends the slice there. */
static int
slice_open_leaf(struct slice *slice, const struct leaf *leaf, struct pmtable_cursor *cursor)
{
	struct buffer *buffer = &slice->store->buffer;
	uint64_t wanted = slice->thorough ? LEAF_ENTRIES_MAX
					  : ((uint64_t)slice->items + SLICE_LEAF_SPARE)
						    << spdk_min(2 * slice->number, 10U);
	uint32_t count = leaf_select(leaf, slice->leaf_builder.entries, &slice->bounds,
				     slice->reverse, (uint32_t)spdk_min(wanted, LEAF_ENTRIES_MAX));
	int rc = pmtable_begin_leaf(&slice->leaf_builder, leaf, count, buffer->chunks, 0,
				    buffer->pool.scratch);

	if (count > 0) {
		pmtable_view(&slice->leaf_builder, &slice->leaf);
		slice_add_pmtable(slice, cursor, &slice->leaf);
	}
	return rc;
}

static int
slice_open_partition(struct slice *slice, struct partition *partition)
{
	struct buffer *buffer = &slice->store->buffer;
	struct pmtable_cursor *cursors = slice->pmtable_cursors;
	uint32_t searches = 0;

	for (uint32_t i = 0; i < partition->run_count; i++) {
		struct run *run = slice->runs[slice->run_count++] = partition->runs[i];

		run->refs++;
		run_note_read(&buffer->pool, run);
		/* Those of a copy do not overlap, and another copy would leave as many. */
		searches += run->tail.kind == CHUNK_COPIES && run_span(run) == 1
				    ? 1
				    : run->pmtable_count;
		for (const struct pmtable *table = run->pmtables; table != NULL;
		     table = table->next) {
			if (slice_wants(slice, table->facts.summary.newest_seq)) {
				slice_add_pmtable(slice, cursors++, table);
			}
		}
	}
	if (searches > SCAN_SOURCES_FREE && !slice->thorough && slice->since == 0) {
		sched_note_buffer_scan(&slice->store->sched, partition, &partition->pmtables_debt,
				       (uint64_t)(searches - SCAN_SOURCES_FREE) *
					       SCAN_SOURCE_RECORDS);
	}
	return partition->active != NULL &&
			       slice_wants(slice, partition->active->summary.newest_seq)
		       ? slice_open_leaf(slice, partition->active->leaf, cursors)
		       : 0;
}

/* Its bounds are then such as a caller may give back. */
static int
slice_meet_loss(struct slice *slice, struct key lower, struct key upper, int rc)
{
	struct key_buf end;

	if (!key_is_below(key_of(&slice->bounds.lower), upper) ||
	    !key_is_below(lower, key_of(&slice->bounds.upper))) {
		return 0;
	}
	lower.len = spdk_min(lower.len, KEY_BYTES_MAX);
	key_copy(&end, upper);
	key_shorten_bound(&end);
	slice->incomplete = true;
	return slice->on_loss(slice, lower, key_of(&end), rc);
}

int
slice_lose_key(struct slice *slice, struct key key, int rc)
{
	struct key_buf upper;

	key_copy_successor(&upper, key);
	return slice_meet_loss(slice, key, key_of(&upper), rc);
}

int
slice_lose_all(struct slice *slice, int rc)
{
	return rc == -EBADMSG ? slice_meet_loss(slice, key_of(&slice->bounds.lower),
						key_of(&slice->bounds.upper), rc)
			      : rc;
}

static int
slice_meet_damage(void *arg, const struct segment_cursor *cursor, struct key lower,
		  struct key upper, int rc)
{
	struct slice *slice = arg;
	const struct shape *shape = &slice->store->manifest.shape;
	uint32_t level = SPDK_CONTAINEROF(cursor, struct slice_cursor, cursor.forward)->level;

	if (shape_check_devices(shape) != 0) {
		return -EIO;
	}
	/* A table is cut only once it has given up its segments. */
	if (cursor->segment->in_table) {
		table_clip(slice_table(slice, &shape->levels[level]), &lower, &upper);
	}
	slice->damaged_seq = spdk_max(slice->damaged_seq, cursor->segment->info.newest_seq);
	return slice_meet_loss(slice, lower, upper, rc);
}

/* Half as much again as the segment's share of the page, so that one read is enough. */
static uint32_t
slice_read_ahead(const struct slice *slice, const struct segment_info *info, uint64_t slice_weight)
{
	uint64_t page_bytes = (uint64_t)slice->items * (info->data_bytes / info->records) * 3 / 2;
	uint64_t share = spdk_min(page_bytes, slice->bytes) * (info->data_bytes >> 10) /
			 (slice_weight / 1024 + 1);

	return (uint32_t)round_up(spdk_min(share, WINDOW_DATA_BYTES), PAGE_BYTES) + 2 * PAGE_BYTES;
}

static void
slice_open_segment(struct slice *slice, const struct table *table, uint32_t index,
		   uint64_t slice_weight)
{
	struct reverse_cursor *both = &slice->cursors[slice->cursor_count].cursor;
	struct segment_cursor *cursor = &both->forward;
	bool seeks = !slice->reverse && !key_equal(slice_start(slice), table->lower);

	slice->cursors[slice->cursor_count++].level = table->level;
	segment_cursor_open(cursor, &slice->store->dtables, slice->flow, table->segments[index],
			    seeks ? slice_start(slice) : KEY_LOWEST,
			    slice->thorough ? WINDOW_DATA_BYTES
					    : slice_read_ahead(slice, &table->segments[index]->info,
							       slice_weight));
	cursor->source.rank = table_segment_rank(table, index);
	cursor->cached = !slice->thorough;
	if (slice->reverse) {
		reverse_cursor_init(both, slice_start(slice), slice->view);
		both->on_loss = slice->passes_losses ? slice_meet_damage : NULL;
		cursor->on_loss_arg = slice;
		merge_add(&slice->merge, &both->source);
		return;
	}
	cursor->on_loss = slice_meet_damage;
	cursor->on_loss_arg = slice;
	cursor->checks_index = slice->thorough;
	merge_add(&slice->merge, &cursor->source);
}

/* No slice lies below the least key or above the greatest, where only a lost range could be met. */
static void
slice_meet_erasures(struct slice *slice, const struct erasures *erasures)
{
	for (const struct erasure *range = erasures->ranges;
	     range < erasures->ranges + erasures->count; range++) {
		if (range->seq <= slice->view && !key_equal(range->lower, KEY_LEAST)) {
			slice_cut(slice, range->lower);
		}
		if (range->seq <= slice->view && erasure_has_end(range)) {
			slice_cut(slice, range->upper);
		}
	}
	struct key first = slice->bounds.lower.len > 0 ? key_of(&slice->bounds.lower) : KEY_LEAST;

	slice->erased_seq = erasures_around(erasures, first, slice->view).latest;
}

/* Ends the slice before the next void, or with the void that it starts in. Returns whether that is
 * so. */
static bool
slice_meet_void(struct slice *slice)
{
	const struct void_range *range =
		slice->thorough || slice->since != 0
			? NULL
			: voids_find(&slice->store->voids, &slice->bounds, slice->reverse,
				     (struct view){slice->view, slice->time_ms});

	if (range == NULL) {
		return false;
	}

	struct key lower = key_of(&range->keys.lower), upper = key_of(&range->keys.upper);
	bool inside = slice->reverse ? upper.len == 0 || !key_is_below(upper, slice_start(slice))
				     : key_compare(lower, slice_start(slice)) <= 0;

	slice->void_ms = range->expired_ms;
	slice_cut(slice, inside == slice->reverse ? lower : upper);
	return inside;
}

/* Narrows it to one table of each level and one partition, which it returns. */
static struct partition *
slice_locate(struct slice *slice, struct table **tables)
{
	const struct shape *shape = &slice->store->manifest.shape;
	const struct radix *radix = &slice->store->buffer.radix;
	uint32_t index = radix_find(radix, slice_start(slice));

	index = slice_index(slice, index, radix->bounds[index], radix->count);
	bounds_raise(&slice->bounds, radix->bounds[index]);
	bounds_lower(&slice->bounds, radix_upper(radix, index));
	for (uint32_t level = shape->top; level < shape->geometry->levels; level++) {
		tables[level] = slice_table(slice, &shape->levels[level]);
		bounds_raise(&slice->bounds, tables[level]->lower);
		bounds_lower(&slice->bounds, table_upper(tables[level]));
	}
	slice_meet_erasures(slice, shape->erasures);
	return slice->store->buffer.partitions[index];
}

static void
slice_begin(struct slice *slice)
{
	slice->open = true;
	slice->damaged_seq = 0;
	values_begin_read(&slice->store->manifest.shape.values, &slice->reader);
	merge_init(&slice->merge, slice->sources);
	slice->merge.reverse = slice->reverse;
}

static int
slice_open_sources(struct slice *slice)
{
	struct lwckv_store *store = slice->store;
	struct shape *shape = &store->manifest.shape;
	struct table *tables[LEVELS_MAX];
	struct partition *partition = slice_locate(slice, tables);
	uint32_t levels = shape->geometry->levels, segments = 0;
	uint64_t weight = 0;

	for (uint32_t level = shape->top; level < levels; level++) {
		segments += tables[level]->segment_count;
		weight += tables[level]->weight;
	}
	if (!pool_admit(&store->dtables.windows, slice, segments)) {
		return STEP_BLOCKED;
	}
	slice_begin(slice);
	for (uint32_t level = shape->top; level < levels; level++) {
		for (uint32_t i = 0; i < tables[level]->segment_count; i++) {
			if (slice_wants(slice, tables[level]->segments[i]->info.newest_seq)) {
				slice_open_segment(slice, tables[level], i, weight);
			}
		}
	}

	int rc = slice_open_partition(slice, partition);

	slice->number++;
	for (const struct loss *loss = shape->losses->ranges;
	     loss < shape->losses->ranges + shape->losses->count && rc == 0; loss++) {
		rc = loss->seq >= slice->erased_seq
			     ? slice_meet_loss(slice, loss->lower, loss->upper, -EBADMSG)
			     : 0;
	}
	return rc;
}

int
slice_open(struct slice *slice, const struct bounds *keys)
{
	bounds_copy(&slice->bounds, keys);
	slice->is_void = slice_meet_void(slice);
	if (!slice->is_void) {
		return slice_open_sources(slice);
	}
	slice_begin(slice);
	return 0;
}

/* Charges each table for the segments that it has made the scan go to. */
static void
slice_charge_tables(struct slice *slice)
{
	struct lwckv_store *store = slice->store;
	uint32_t read = 0, all = 0;

	for (const struct slice_cursor *at = slice->cursors, *end = at + slice->cursor_count;
	     at < end; at++) {
		read += at->cursor.forward.has_read;
		all++;
		if (at + 1 == end || at[1].level != at->level) {
			sched_note_scan(
				&store->sched,
				slice_table(slice, &store->manifest.shape.levels[at->level]), read,
				all - read);
			read = all = 0;
		}
	}
}

void
slice_close(struct slice *slice)
{
	struct lwckv_store *store = slice->store;

	pool_leave(&store->dtables.windows, slice);
	if (!slice->open) {
		return;
	}
	if (!slice->thorough && slice->since == 0) {
		slice_charge_tables(slice);
	}
	while (slice->cursor_count > 0) {
		segment_cursor_close(&slice->cursors[--slice->cursor_count].cursor.forward,
				     &store->manifest.shape);
	}
	while (slice->run_count > 0) {
		run_unref(&store->buffer.pool, slice->runs[--slice->run_count]);
	}
	values_end_read(&store->manifest.shape.values, &slice->reader);
	slice->open = false;
}
