/* SPDX-License-Identifier: BSD-3-Clause */

#include "read/scan.h"

#define SCAN_TURN_BYTES (64U << 10)
#define SCAN_RECORD_BYTES 256U
/* To go through so many records of a folder costs less than to start again after it. */
#define SCAN_FOLDER_RECORDS 16U

static void
scan_pool_init(struct lwckv_store *store, struct pool *pool, uint32_t count, struct arena *arena)
{
	pool_init(pool, arena, count, sizeof(struct scan));
	for (uint32_t i = 0; i < count && arena->rc == 0; i++) {
		slice_init(&((struct scan *)pool_object(pool, i))->slice, store, arena);
	}
}

void
readers_init(struct lwckv_store *store, uint32_t scans, struct arena *arena)
{
	scan_pool_init(store, &store->readers.scans, scans, arena);
	scan_pool_init(store, &store->readers.verifies, 1, arena);
}

static struct pool *
scan_pool(const struct op *op)
{
	return op->scan.policy->thorough ? &op->store->readers.verifies : &op->store->readers.scans;
}

static struct key
scan_key(const void *bytes, size_t len)
{
	return len > 0 ? (struct key){bytes, (uint32_t)len} : KEY_LOWEST;
}

struct key
scan_folder(const struct lwckv_scan_opts *opts, struct key key)
{
	const uint8_t *found =
		opts->delimiter_len > 0 && key.len > opts->prefix_len
			? memmem(key.bytes + opts->prefix_len, key.len - opts->prefix_len,
				 opts->delimiter, opts->delimiter_len)
			: NULL;

	return found != NULL ? (struct key){key.bytes,
					    (uint32_t)(found + opts->delimiter_len - key.bytes)}
			     : KEY_LOWEST;
}

/* Leaves the keys that come after all of the folder's. */
static void
scan_pass_folder(struct bounds *bounds, struct key folder, bool reverse)
{
	struct key_buf end;

	key_copy(&end, folder);
	key_pass_prefix(&end);
	if (reverse || end.len == 0) {
		bounds_lower(bounds, folder);
	}
	if (!reverse) {
		bounds_raise(bounds, end.len > 0 ? key_of(&end) : folder);
	}
}

void
scan_bounds(const struct lwckv_scan_opts *opts, struct key_buf *lower, struct key_buf *upper)
{
	struct key prefix = scan_key(opts->prefix, opts->prefix_len),
		   after = scan_key(opts->after, opts->after_len);
	struct bounds bounds;

	key_copy(&bounds.upper, prefix);
	key_pass_prefix(&bounds.upper);
	bounds.lower.len = 0;
	if (opts->reverse) {
		bounds_lower(&bounds, after);
	} else if (after.len > 0) {
		key_copy_successor(&bounds.lower, after);
	}
	if (after.len > 0 && scan_folder(opts, after).len == after.len) {
		scan_pass_folder(&bounds, after, opts->reverse);
	}
	bounds_raise(&bounds, prefix);
	bounds_raise(&bounds, scan_key(opts->start, opts->start_len));
	bounds_lower(&bounds, scan_key(opts->end, opts->end_len));
	key_copy(lower, key_of(&bounds.lower));
	key_copy(upper, key_of(&bounds.upper));
}

static int
scan_take_view(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct scan *scan = op->scan.scan;
	struct view view;
	int rc = snapshot_use(&store->mvcc, op->scan.opts.snapshot, &view);

	if (rc == 0) {
		scan->slice.view = op->result.version =
			spdk_min(view.seq, store->buffer.log.written.seq);
		scan->slice.time_ms = op->result.time_ms = view.time_ms;
		scan->has_view = true;
		mvcc_add_view(&store->mvcc, (struct view){scan->slice.view, view.time_ms});
		op_await_writers(op, scan->slice.view);
	}
	return rc;
}

static void
scan_drop_view(struct scan *scan)
{
	if (scan->has_view) {
		mvcc_remove_view(&scan->slice.store->mvcc,
				 (struct view){scan->slice.view, scan->slice.time_ms});
		scan->has_view = false;
	}
}

static int
scan_begin(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	struct op_scan *page = &op->scan;

	if (!pool_admit(scan_pool(op), op, 1)) {
		int rc = page->policy->thorough ? progress_report(store, page->opts.job, 0) : 0;

		return rc != 0 ? rc : STEP_BLOCKED;
	}
	store->throttle.accounts[THROTTLE_VERIFY].active |= page->policy->thorough;

	struct scan *scan = page->scan = pool_take(scan_pool(op));
	struct slice *slice = &scan->slice;

	scan_bounds(&page->opts, &scan->keys.lower, &scan->keys.upper);
	scan->policy = page->policy;
	scan->work_bytes = scan->seen_charge = scan->large_bytes = scan->key_bytes = scan->rc = 0;
	scan->page = (struct iovec){page->buffer, page->buffer_bytes};
	scan->fetch = (struct fetch){&store->fetcher,
				     flow,
				     scan->pieces,
				     SCAN_PIECES,
				     scan->reads,
				     SCAN_READS,
				     {&scan->page, page->items != NULL},
				     false,
				     scan->policy->on_damage};
	slice->flow = flow;
	slice->number = 0;
	slice->reverse = page->opts.reverse;
	slice->thorough = scan->policy->thorough;
	slice->on_loss = scan->policy->on_loss;
	slice->passes_losses = page->opts.gaps != NULL;
	slice->incomplete = false;
	slice->since = page->opts.since;
	scan->cut_short = false;
	scan->folder.len = scan->folder_records = 0;

	int rc = changes_check(store, slice->since) ?: scan_take_view(op);

	if (rc == 0) {
		trail_begin(&scan->trail, slice, &scan->keys);
	}
	return rc == 0 && bounds_are_empty(&scan->keys) ? STEP_END : rc;
}

int
scan_fetch_value(struct scan *scan, struct source *source, int64_t to, uint32_t tag)
{
	const struct geometry *geometry = scan->slice.store->manifest.shape.geometry;
	struct pointer_reader pointer = pointer_read(geometry, &source->record, scan->pointer);

	if (pointer.in.bad || pointer.size > geometry->piece_bytes * VALUE_PIECES_MAX) {
		return pointer_damaged();
	}
	if (scan->fetch.count + spdk_divide_round_up(pointer.size, pointer.piece_bytes) >
	    SCAN_PIECES) {
		return STEP_AGAIN;
	}

	int rc = source->copy_value(source, scan->pointer);

	while (rc == 0 && pointer_next(&pointer)) {
		fetch_add(&scan->fetch, &pointer.piece, to + pointer.position, tag);
	}
	return rc == 0 && pointer.in.bad ? pointer_damaged() : rc;
}

void
scan_fail(struct op *op, int rc)
{
	op->scan.scan->rc = rc;
	snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
}

/* For the version of a key that the view sees. */
static int
scan_decide(struct op *op, struct source *source)
{
	struct scan *scan = op->scan.scan;
	struct slice *slice = &scan->slice;
	const struct record *record = &source->record;

	if (spdk_unlikely(slice->since != 0)) {
		op_sees_expired(op, record, slice->time_ms);
		return record->seq > spdk_max(slice->since, slice->erased_seq)
			       ? scan->policy->on_record(op, source)
			       : 0;
	}
	if (record->kind == RECORD_DELETE || record->seq <= slice->erased_seq ||
	    op_sees_expired(op, record, slice->time_ms)) {
		trail_pass_dead(&scan->trail, slice, source);
		return 0;
	}
	trail_pass_live(&scan->trail, slice, record->key);
	return scan->policy->on_record(op, source);
}

/* Returns 0 at the end of the slice or of the page, and otherwise like a step. */
static int
scan_merge(struct op *op)
{
	struct scan *scan = op->scan.scan;
	struct slice *slice = &scan->slice;

	for (uint64_t end = scan->work_bytes + SCAN_TURN_BYTES; scan->work_bytes < end;) {
		struct source *source;
		int rc = merge_peek(&slice->merge, &source);

		if (rc != 0 || !slice_holds(slice, source->record.key)) {
			return rc == SOURCE_END ? 0 : rc;
		}

		const struct record *record = &source->record;

		scan->key_decided &= !slice->merge.first_of_key;
		if (spdk_unlikely(scan->folder.len > 0) &&
		    key_starts_with(record->key, key_of(&scan->folder))) {
			if (++scan->folder_records > SCAN_FOLDER_RECORDS) {
				return 0;
			}
		} else if (!scan->key_decided && record->seq <= slice->view) {
			scan->folder.len = scan->folder_records = 0;
			if ((rc = scan_decide(op, source)) != 0 || op->result.more) {
				return rc;
			}
			scan->key_decided = true;
		}
		scan->work_bytes += record->value_bytes + SCAN_RECORD_BYTES;
		scan->seen_charge += record_charge(record) + record->large_bytes;
		merge_consume(&slice->merge);
	}
	return STEP_YIELD;
}

/* Returns 0 once the phase is another. */
static int
scan_read_slice(struct op *op)
{
	struct scan *scan = op->scan.scan;
	int rc = 0;

	if (!scan->has_view && (rc = scan_take_view(op)) != 0) {
		return rc;
	}
	if (!scan->slice.open) {
		scan->phase = SCAN_MERGING;
		scan->slice.items = scan->folder_records > SCAN_FOLDER_RECORDS
					    ? SCAN_FOLDER_RECORDS
					    : op->scan.item_count - op->result.count;
		scan->slice.bytes = op->scan.buffer_bytes;
		rc = slice_open(&scan->slice, &scan->keys);
		if (scan->slice.open) {
			op->expired_ms = spdk_max(op->expired_ms,
						  scan->slice.is_void ? scan->slice.void_ms : 0);
			trail_enter_slice(&scan->trail, &scan->slice);
		}
	}
	if (rc == 0 && scan->phase == SCAN_MERGING) {
		rc = scan_merge(op);
		scan->phase = rc == 0		 ? SCAN_ENDING_SLICE
			      : rc == STEP_AGAIN ? SCAN_FETCHING
						 : SCAN_MERGING;
	}
	if (rc < 0 && rc != STEP_BLOCKED) {
		scan->slice.incomplete = true;
		rc = scan->policy->on_error(op, rc);
		scan->phase = SCAN_ENDING_SLICE;
	}
	return rc == STEP_AGAIN ? 0 : rc;
}

static int
scan_leave_slice(struct op *op)
{
	struct scan *scan = op->scan.scan;
	struct slice *slice = &scan->slice;
	struct key end = key_of(slice->reverse ? &slice->bounds.lower : &slice->bounds.upper);
	/* The rest of the slice may lie beyond a large folder. */
	bool jumps = scan->folder.len > 0 && scan->folder_records > SCAN_FOLDER_RECORDS;

	if (!jumps) {
		key_copy(slice->reverse ? &scan->keys.upper : &scan->keys.lower, end);
	}
	if (scan->folder.len > 0) {
		scan_pass_folder(&scan->keys, key_of(&scan->folder), slice->reverse);
		scan->folder.len = 0;
	}

	bool last = (end.len == 0 && !jumps) || bounds_are_empty(&scan->keys);

	if (slice->open) {
		trail_leave_slice(&scan->trail, slice, last && scan->rc == 0 && !op->result.more);
	}
	slice_close(slice);
	if (scan->policy->thorough) {
		scan_drop_view(scan);
	}
	if (scan->rc != 0) {
		return fail(scan->rc, "%s", op->flow.cause);
	}
	return op->result.more || last ? STEP_NEXT : STEP_YIELD;
}

static int
scan_fill(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct scan *scan = op->scan.scan;
	int rc = scan->policy->on_turn != NULL ? scan->policy->on_turn(op, scan->work_bytes) : 0;

	scan->work_bytes = 0;
	if (rc != 0 || (rc = scan_read_slice(op)) != 0 || (rc = fetch_run(&scan->fetch)) != 0) {
		return rc;
	}
	scan->key_bytes = 0;
	if (scan->policy->on_fetched != NULL) {
		scan->policy->on_fetched(op);
	}
	if (scan->phase == SCAN_FETCHING && scan->rc == 0 && !op->result.more) {
		scan->phase = SCAN_MERGING;
		return STEP_YIELD;
	}
	/* A source that was starting when another failed may still be reading. */
	if (flow->pending > 0) {
		return STEP_AGAIN;
	}
	return scan_leave_slice(op);
}

static const struct step g_scan_steps[] = {
	{"take a place and a view", scan_begin},
	{"go through the slices", scan_fill},
	{},
};

static void
scan_done(struct flow *flow, int rc)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	struct scan *scan = op->scan.scan;

	if (scan != NULL && scan->cut_short && rc == 0) {
		/* A range that was found later may have taken in all the rest. */
		op->result.more =
			op->result.count == 0 || op->scan.ranges[op->result.count - 1].end_len > 0;
		rc = op->result.count > 0
			     ? 0
			     : fail(-E2BIG, "the verify's buffer has no room for a range");
	}
	if (scan != NULL) {
		fetch_clear(&scan->fetch);
		trail_end(&scan->trail);
		slice_close(&scan->slice);
		scan_drop_view(scan);
		pool_put(scan_pool(op), scan);
		store->throttle.accounts[THROTTLE_VERIFY].active &= !scan->policy->thorough;
	}
	pool_leave(scan_pool(op), op);
	/* What came before the damage is a page, and the next one gets the error. */
	if ((rc == -EBADMSG || rc == DEVICE_UNREADABLE) && op->result.count > 0) {
		op->result.more = true;
		rc = 0;
	}
	/* Without the bookmark, a job may have dropped a tombstone before the scan came to it. */
	op_finish(op, rc ?: changes_check(store, op->scan.opts.since));
}

int
scan_start(struct op *op, const struct call *call)
{
	op->scan = call->scan;
	op->store->ops.counts.scans++;
	op->store->buffer.hot.recent_scans += CACHE_SCAN_GETS;
	flow_start(&op->flow, &op->store->queue, g_scan_steps, scan_done);
	return 0;
}
