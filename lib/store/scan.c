/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One page of a scan. It goes through the key space in slices, each within one partition and one
 * table of each level, and holds only the current slice's runs and segments. Its view keeps the
 * versions that it sees from being dropped in the slices ahead. A verify is a scan that keeps the
 * damage and not the records.
 */

#include "dtable/cursor.h"
#include "store/op.h"

#define SCAN_TURN_BYTES (64U << 10)
#define SCAN_RECORD_BYTES 256U

struct scan_cursor {
	struct segment_cursor cursor;
	uint32_t level;
};

struct scan {
	uint64_t view;
	/* Where the slice starts and ends, and where the scan ends. A length of 0 is no end. */
	struct key_buf position;
	struct key_buf slice_end;
	struct key_buf end;
	bool in_slice;
	bool slice_failed;
	/* The version of the current key that the view sees has gone by. */
	bool key_decided;

	struct merge merge;
	struct source **sources;
	struct run **runs;
	uint32_t run_count;
	struct pmtable_cursor *pmtable_cursors;
	/* A sorted copy of the leaf. */
	struct pmtable leaf;
	struct pmtable_builder leaf_builder;
	struct scan_cursor *cursors;
	uint32_t cursor_count;
};

void
scan_pool_init(struct lwckv_store *store, uint32_t count, struct arena *arena)
{
	const struct run_pool *runs = &store->buffer.pool;
	size_t segments = (size_t)store->manifest.shape.geometry->levels * TABLE_SEGMENTS_MAX;

	pool_init(&store->scans, arena, count, sizeof(struct scan));
	for (uint32_t i = 0; i < count && arena->rc == 0; i++) {
		struct scan *scan = pool_object(&store->scans, i);

		/* One partition could have all the PMTables. */
		scan->sources = arena_take_sparse(arena, runs->pmtables.count + 1 + segments,
						  sizeof(void *));
		scan->pmtable_cursors = arena_take_sparse(arena, runs->pmtables.count + 1,
							  sizeof(*scan->pmtable_cursors));
		scan->runs = arena_take(arena, runs->runs.count, sizeof(void *));
		pmtable_builder_init(&scan->leaf_builder, runs->page_shift, 1, arena);
		ARENA_ARRAY(arena, scan->cursors, segments);
	}
}

static void
scan_raise(struct key_buf *start, const void *key, size_t len, bool exclusive)
{
	struct key bound = {key, (uint32_t)len};

	if (len == 0 || key_compare(bound, key_of(start)) < 0) {
		return;
	}
	if (exclusive) {
		key_copy_successor(start, bound);
	} else {
		key_copy(start, bound);
	}
}

static void
scan_lower(struct key_buf *end, struct key bound)
{
	if (bound.len > 0 && (end->len == 0 || key_compare(bound, key_of(end)) < 0)) {
		key_copy(end, bound);
	}
}

static bool
scan_reaches(const struct key_buf *end, struct key key)
{
	return end->len > 0 && key_compare(key, key_of(end)) >= 0;
}

static int
scan_begin(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	const struct lwckv_scan_opts *opts = &op->scan.opts;

	if (!pool_admit(&store->scans, op, 1)) {
		return STEP_BLOCKED;
	}

	struct scan *scan = op->scan.scan = pool_take(&store->scans);

	scan->position.len = scan->end.len = 0;
	scan_raise(&scan->position, opts->start, opts->start_len, false);
	scan_raise(&scan->position, opts->prefix, opts->prefix_len, false);
	scan_raise(&scan->position, opts->after, opts->after_len, true);
	/* The least key above all that have the prefix. */
	scan_lower(&scan->end, (struct key){opts->prefix, (uint32_t)opts->prefix_len});
	while (scan->end.len > 0 && ++scan->end.bytes[scan->end.len - 1] == 0) {
		scan->end.len--;
	}
	scan_lower(&scan->end, (struct key){opts->end, (uint32_t)opts->end_len});
	scan->view = op->result.version = store->buffer.written.seq;
	views_add(&store->compactor.views, scan->view);
	op_await_writers(op, scan->view);
	return STEP_NEXT;
}

static int
scan_open_partition(struct scan *scan, struct buffer *buffer)
{
	struct key position = key_of(&scan->position);
	uint32_t index = radix_find(&buffer->radix, position);
	const struct partition *partition = buffer->partitions[index];
	struct pmtable_cursor *cursors = scan->pmtable_cursors;

	if (index + 1 < buffer->radix.count) {
		scan_lower(&scan->slice_end, buffer->radix.bounds[index + 1]);
	}
	for (uint32_t i = 0; i < partition->run_count; i++) {
		struct run *run = scan->runs[scan->run_count++] = partition->runs[i];

		run->refs++;
		run_note_read(&buffer->pool, run);
		cursors += run_add_sources(&buffer->pool, run, position, cursors, &scan->merge);
	}
	if (partition->active == NULL) {
		return 0;
	}
	pmtable_cursor_init(cursors, &scan->leaf, buffer->chunks, position);
	merge_add(&scan->merge, &cursors->source);

	int rc = pmtable_begin_leaf(&scan->leaf_builder, partition->active->leaf, buffer->chunks, 0,
				    buffer->pool.scratch);

	pmtable_view(&scan->leaf_builder, &scan->leaf);
	return rc;
}

/* A scan's slice ends before keys that are lost, and the next one fails. */
static int
scan_meet_loss(struct op *op, struct key lower, struct key upper)
{
	struct scan *scan = op->scan.scan;

	if ((upper.len > 0 && key_compare(upper, key_of(&scan->position)) <= 0) ||
	    scan_reaches(&scan->slice_end, lower)) {
		return 0;
	}
	if (op->scan.ranges != NULL) {
		verify_note(op, lower, upper);
		return 0;
	}
	if (key_compare(lower, key_of(&scan->position)) <= 0 ||
	    key_compare(lower, key_of(&scan->merge.previous)) <= 0) {
		return fail(-EBADMSG,
			    "the next keys are damaged or lost: lwckv_verify says where that ends");
	}
	scan_lower(&scan->slice_end, lower);
	return 0;
}

static int
scan_meet_damage(void *arg, const struct segment_cursor *cursor, struct key lower, struct key upper)
{
	struct op *op = arg;
	uint32_t level = SPDK_CONTAINEROF(cursor, struct scan_cursor, cursor)->level;

	if (shape_check_devices(&op->store->manifest.shape) != 0) {
		return -EIO;
	}
	/* A table is cut only once it has given up its segments. */
	if (cursor->segment->in_table) {
		table_clip(shape_table(&op->store->manifest.shape, level,
				       key_of(&op->scan.scan->position)),
			   &lower, &upper);
	}
	return scan_meet_loss(op, lower, upper);
}

/* Half as much again as the segment's share of the page, so that one read is enough. */
static uint32_t
scan_read_ahead(const struct op *op, const struct segment_info *info, uint64_t slice_weight)
{
	uint64_t page_bytes = (uint64_t)(op->scan.item_count - op->result.count) *
			      (info->data_bytes / info->records) * 3 / 2;
	uint64_t share = spdk_min(page_bytes, op->scan.buffer_bytes) * (info->data_bytes >> 10) /
			 (slice_weight / 1024 + 1);

	return (uint32_t)round_up(spdk_min(share, WINDOW_DATA_BYTES), PAGE_BYTES) + 2 * PAGE_BYTES;
}

static void
scan_open_table(struct op *op, const struct table *table, uint64_t slice_weight)
{
	struct scan *scan = op->scan.scan;
	struct key position = key_of(&scan->position);

	if (table->next != NULL) {
		scan_lower(&scan->slice_end, table->next->lower);
	}
	for (uint32_t i = 0; i < table->segment_count; i++) {
		struct segment_cursor *cursor = &scan->cursors[scan->cursor_count].cursor;

		scan->cursors[scan->cursor_count++].level = table->level;
		segment_cursor_open(cursor, &op->store->dtables, &op->flow, table->segments[i],
				    key_equal(position, table->lower) ? KEY_LOWEST : position,
				    scan_read_ahead(op, &table->segments[i]->info, slice_weight));
		cursor->on_loss = scan_meet_damage;
		cursor->on_loss_arg = op;
		cursor->checks_index = op->scan.ranges != NULL;
		merge_add(&scan->merge, &cursor->source);
	}
}

static int
scan_open_slice(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct shape *shape = &store->manifest.shape;
	struct scan *scan = op->scan.scan;
	struct table *tables[LEVELS_MAX];
	uint32_t levels = shape->geometry->levels;
	uint32_t segments = 0;
	uint64_t weight = 0;

	for (uint32_t level = 0; level < levels; level++) {
		tables[level] = shape_table(shape, level, key_of(&scan->position));
		segments += tables[level]->segment_count;
		weight += tables[level]->weight;
	}
	if (!pool_admit(&store->dtables.windows, op, segments)) {
		return STEP_BLOCKED;
	}
	scan->in_slice = true;
	key_copy(&scan->slice_end, key_of(&scan->end));
	merge_init(&scan->merge, scan->sources);
	for (uint32_t level = 0; level < levels; level++) {
		scan_open_table(op, tables[level], weight);
		if (op->scan.ranges == NULL) {
			compactor_note_scan(&store->compactor, tables[level]);
		}
	}

	int rc = scan_open_partition(scan, &store->buffer);

	for (uint32_t i = 0; i < shape->losses->count && rc == 0; i++) {
		const struct loss *loss = &shape->losses->ranges[i];

		rc = scan_meet_loss(op, loss->lower, loss->upper);
	}
	return rc;
}

static void
scan_close_slice(struct op *op)
{
	struct scan *scan = op->scan.scan;

	while (scan->cursor_count > 0) {
		segment_cursor_close(&scan->cursors[--scan->cursor_count].cursor,
				     &op->store->manifest.shape);
	}
	while (scan->run_count > 0) {
		run_unref(&op->store->buffer.pool, scan->runs[--scan->run_count]);
	}
	scan->in_slice = scan->slice_failed = false;
}

/* Adds the record to the page, or notes that the page is full. */
static int
scan_emit(struct op *op, struct source *source)
{
	const struct record *record = &source->record;
	struct op_scan *page = &op->scan;
	size_t bytes = record->key.len + (page->opts.keys_only ? 0 : record->value_bytes);
	uint8_t *to = page->buffer + page->used_bytes;

	if (op->result.count == page->item_count || bytes > page->buffer_bytes - page->used_bytes) {
		op->result.more = true;
		return op->result.count > 0
			       ? 0
			       : fail(-E2BIG,
				      "the next record has %zu bytes, and the scan's buffer %zu",
				      bytes, page->buffer_bytes);
	}

	int rc = page->opts.keys_only ? 0 : source->copy_value(source, to + record->key.len);

	if (rc != 0) {
		return rc;
	}
	page->items[op->result.count++] = (struct lwckv_item){
		.key = memcpy(to, record->key.bytes, record->key.len),
		.key_len = record->key.len,
		.value = page->opts.keys_only ? NULL : to + record->key.len,
		.value_len = record->value_bytes,
		.version = record->seq,
	};
	page->used_bytes += bytes;
	return 0;
}

static int
scan_check_value(struct op *op, struct source *source)
{
	struct key_buf upper;

	if (source->copy_value(source, NULL) != 0) {
		key_copy_successor(&upper, source->record.key);
		verify_note(op, source->record.key, key_of(&upper));
	}
	return 0;
}

/* Returns SOURCE_END at the end of the slice or of the page, and 0 at the end of the turn. */
static int
scan_slice(struct op *op)
{
	struct scan *scan = op->scan.scan;

	for (uint32_t work = 0; work < SCAN_TURN_BYTES;) {
		struct source *source;
		int rc = merge_peek(&scan->merge, &source);

		if (rc != 0 || scan_reaches(&scan->slice_end, source->record.key)) {
			return rc != 0 ? rc : SOURCE_END;
		}
		scan->key_decided &= !scan->merge.first_of_key;
		if (!scan->key_decided && source->record.seq <= scan->view) {
			scan->key_decided = true;
			if (source->record.kind == RECORD_PUT) {
				rc = (op->scan.ranges != NULL ? scan_check_value
							      : scan_emit)(op, source);
			}
			if (rc != 0 || op->result.more) {
				return rc != 0 ? rc : SOURCE_END;
			}
		}
		work += source->record.value_bytes + SCAN_RECORD_BYTES;
		merge_consume(&scan->merge);
	}
	return 0;
}

static int
scan_fill(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct scan *scan = op->scan.scan;
	int rc = 0;

	if (scan_reaches(&scan->end, key_of(&scan->position))) {
		return STEP_NEXT;
	}
	if (!scan->in_slice) {
		rc = scan_open_slice(op);
	}
	rc = rc != 0 ? rc : scan->slice_failed ? SOURCE_END : scan_slice(op);
	if (rc == -EBADMSG && op->scan.ranges != NULL) {
		/* An index or a key in PM is damaged, so nothing in the slice can be relied on. */
		verify_note(op, key_of(&scan->position), key_of(&scan->slice_end));
		scan->slice_failed = true;
		return STEP_AGAIN;
	}
	if (rc != SOURCE_END) {
		return rc != 0 ? rc : STEP_YIELD;
	}
	scan_close_slice(op);
	key_copy(&scan->position, key_of(&scan->slice_end));
	return op->result.more || scan->position.len == 0 ? STEP_NEXT : STEP_YIELD;
}

static const struct step g_scan_steps[] = {
	{"take a view", scan_begin},
	{"fill the page", scan_fill},
	{},
};

static void
scan_done(struct flow *flow, int rc)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;

	scan_close_slice(op);
	views_remove(&store->compactor.views, op->scan.scan->view);
	pool_put(&store->scans, op->scan.scan);
	/* What came before the damage is a page, and the next one gets the error. */
	if (rc == -EBADMSG && op->result.count > 0) {
		op->result.more = true;
		rc = 0;
	}
	op_finish(op, rc);
}

static int
scan_check_bound(const char *name, const void *key, size_t len)
{
	int rc = len > 0 ? op_check_key(key, len) : 0;

	return rc != 0 ? fail(rc, "%s: %s", name, cause_get()) : 0;
}

static int
scan_start(struct op *op, const struct call *call)
{
	op->scan = call->scan;
	op->store->counts.scans++;
	flow_start(&op->flow, &op->store->queue, g_scan_steps, scan_done);
	return 0;
}

static int
scan_submit(struct lwckv_channel *channel, struct op_scan *page,
	    const struct lwckv_scan_opts *their_opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	const struct lwckv_scan_opts *opts = &page->opts;
	int rc = opts_copy(&page->opts, sizeof(page->opts), their_opts);

	if ((page->items == NULL && page->ranges == NULL) || page->item_count == 0 ||
	    page->buffer == NULL) {
		return fail(-EINVAL,
			    "a scan or a verify needs a buffer, and room for one result at least");
	}
	if (rc != 0 || (rc = scan_check_bound("start", opts->start, opts->start_len)) != 0 ||
	    (rc = scan_check_bound("end", opts->end, opts->end_len)) != 0 ||
	    (rc = scan_check_bound("prefix", opts->prefix, opts->prefix_len)) != 0 ||
	    (rc = scan_check_bound("after", opts->after, opts->after_len)) != 0) {
		return rc;
	}
	return channel_call(channel,
			    &(struct call){scan_start, false, cb_fn, cb_arg, .scan = *page});
}

int
lwckv_scan(struct lwckv_channel *channel, struct lwckv_item *items, uint32_t item_count,
	   void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts, lwckv_op_fn cb_fn,
	   void *cb_arg)
{
	struct op_scan page = {.items = items,
			       .item_count = item_count,
			       .buffer = buffer,
			       .buffer_bytes = buffer_bytes};

	return scan_submit(channel, &page, opts, cb_fn, cb_arg);
}

int
lwckv_verify(struct lwckv_channel *channel, struct lwckv_range *ranges, uint32_t range_count,
	     void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
	     lwckv_op_fn cb_fn, void *cb_arg)
{
	struct op_scan page = {.ranges = ranges,
			       .item_count = range_count,
			       .buffer = buffer,
			       .buffer_bytes = buffer_bytes};

	return scan_submit(channel, &page, opts, cb_fn, cb_arg);
}
