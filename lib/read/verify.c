/* SPDX-License-Identifier: BSD-3-Clause */

/* A verify: a scan that keeps the damage, as ranges that do not touch, and not the records. */

#include "read/scan.h"

/* Keys that are in the buffer already stay where they are. */
static bool
verify_keep(struct op_scan *page, struct key *key)
{
	uintptr_t at = (uintptr_t)key->bytes - (uintptr_t)page->buffer;

	if (at < page->used_bytes) {
		return true;
	}
	if (key->len > page->buffer_bytes - page->used_bytes) {
		return false;
	}
	key->bytes = memcpy(page->buffer + page->used_bytes, key->bytes, key->len);
	page->used_bytes += key->len;
	return true;
}

/* Ranges come in any order, so all that lies before the one without room must still be read. */
static void
verify_cut(struct op *op, struct key lower, uint32_t ranges_before)
{
	struct scan *scan = op->scan.scan;
	struct key end = lower.len > 0 ? lower : KEY_LEAST;

	bounds_lower(&scan->keys, end);
	bounds_lower(&scan->slice.bounds, end);
	scan->cut_short = true;
	op->result.count = ranges_before;
}

/* Adds a range, in which an empty key is no bound. */
static int
verify_note(struct slice *slice, struct key lower, struct key upper, int rc)
{
	struct op *op = op_of(slice->flow);
	struct op_scan *page = &op->scan;
	struct lwckv_range *ranges = page->ranges;
	uint32_t first = 0, count = op->result.count;
	bool unreadable = rc != -EBADMSG;

	op->store->ops.counts.damage_errors += !unreadable;
	while (first < count &&
	       key_ends_before((struct key){ranges[first].end, ranges[first].end_len}, lower)) {
		first++;
	}

	uint32_t end = first;

	for (; end < count; end++) {
		struct key start = {ranges[end].start, ranges[end].start_len};
		struct key stop = {ranges[end].end, ranges[end].end_len};

		if (key_ends_before(upper, start)) {
			break;
		}
		lower = key_compare(start, lower) <= 0 ? start : lower;
		upper = upper.len > 0 && !key_ends_before(stop, upper) ? stop : upper;
		unreadable |= ranges[end].unreadable;
	}
	/* A range that is earlier than the last takes its place. */
	if (end == first && count == page->item_count && first < count) {
		count--;
		verify_cut(op, (struct key){ranges[count].start, ranges[count].start_len}, count);
	}
	if ((end == first && count == page->item_count) || !verify_keep(page, &lower) ||
	    !verify_keep(page, &upper)) {
		verify_cut(op, lower, first);
		return 0;
	}
	memmove(&ranges[first + 1], &ranges[end], (count - end) * sizeof(*ranges));
	ranges[first] =
		(struct lwckv_range){lower.bytes, lower.len, upper.bytes, upper.len, unreadable};
	op->result.count = count + 1 - (end - first);
	return 0;
}

static int
verify_record(struct op *op, struct source *source)
{
	struct scan *scan = op->scan.scan;
	struct key key = source->record.key;
	int rc;

	if (source->record.kind != RECORD_POINTER) {
		rc = source->copy_value(source, NULL);
	} else if (scan->key_bytes + sizeof(key.len) + key.len > SCAN_KEYS_BYTES ||
		   (rc = scan_fetch_value(scan, source, 0, scan->key_bytes)) == STEP_AGAIN) {
		return STEP_AGAIN;
	} else {
		memcpy(mempcpy(scan->fetched_keys + scan->key_bytes, &key.len, sizeof(key.len)),
		       key.bytes, key.len);
		scan->key_bytes += sizeof(key.len) + key.len;
		scan->large_bytes += source->record.large_bytes;
	}
	return rc != 0 ? slice_lose_key(&scan->slice, key, rc) : 0;
}

static void
verify_meet_damage(struct fetch *fetch, uint32_t tag, int rc)
{
	struct op *op = op_of(fetch->flow);
	const uint8_t *entry = op->scan.scan->fetched_keys + tag;

	slice_lose_key(&op->scan.scan->slice,
		       (struct key){entry + sizeof(uint32_t), load_u32(entry)}, rc);
}

static int
verify_meet_error(struct op *op, int rc)
{
	return slice_lose_all(&op->scan.scan->slice, rc);
}

static int
verify_turn(struct op *op, uint64_t work_bytes)
{
	struct lwckv_store *store = op->store;
	struct scan *scan = op->scan.scan;
	uint64_t bytes = work_bytes + scan->large_bytes;

	/* A part of the keys counts as all of them. */
	double all = (double)(store->manifest.shape.stored_charge + store->buffer.charge +
			      store->buffer.large_bytes + 1);
	int rc = progress_report(store, op->scan.opts.job,
				 (uint32_t)spdk_min((double)scan->seen_charge / all * 1000, 990.0));

	scan->large_bytes = 0;
	if (rc != 0 || (rc = shape_check_devices(&store->manifest.shape)) != 0) {
		return rc;
	}

	/* If others wait for what the slice holds, it is ended first, and paid for afterwards. */
	bool awaited = scan->has_view &&
		       (!STAILQ_EMPTY(&store->writers.queue) || space_has_waiters(&store->space) ||
			store->dtables.windows.first_in_line != NULL);

	return throttle_charge(&store->throttle, THROTTLE_VERIFY, bytes) && !awaited ? STEP_BLOCKED
										     : 0;
}

const struct scan_policy g_verify_policy = {
	.thorough = true,
	.on_record = verify_record,
	.on_loss = verify_note,
	.on_damage = verify_meet_damage,
	.on_turn = verify_turn,
	.on_error = verify_meet_error,
};
