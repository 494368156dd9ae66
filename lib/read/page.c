/* SPDX-License-Identifier: BSD-3-Clause */

/* A scan's result: records in the caller's array and buffer, and on request the gaps among them. */

#include "read/scan.h"

/* Marks an item that is to be taken out again. */
#define PAGE_VERSION_LOST UINT64_MAX

/* The record as the page shows it, still with its own key and no value. */
static struct lwckv_item
page_item(const struct op *op, const struct record *record)
{
	struct key folder = scan_folder(&op->scan.opts, record->key);

	if (spdk_unlikely(folder.len > 0)) {
		return (struct lwckv_item){folder.bytes, folder.len};
	}
	if (spdk_unlikely(record->kind == RECORD_DELETE) ||
	    record_has_expired(record, op->result.time_ms)) {
		return (struct lwckv_item){record->key.bytes, record->key.len, NULL,
					   LWCKV_ITEM_DELETED, record->seq};
	}
	return (struct lwckv_item){record->key.bytes,	record->key.len, NULL,
				   record_size(record), record->seq,	 record->expires_ms};
}

/* Adds the record to the page, or notes that the page is full. */
static int
page_add(struct op *op, struct source *source)
{
	const struct record *record = &source->record;
	struct op_scan *page = &op->scan;
	struct lwckv_item item = page_item(op, record);
	bool has_value =
		!page->opts.keys_only && item.version != 0 && item.value_len != LWCKV_ITEM_DELETED;
	size_t bytes = item.key_len + (has_value ? item.value_len : 0);
	size_t value_at = page->used_bytes + item.key_len;
	int rc = 0;

	if (op->result.count == page->item_count || bytes > page->buffer_bytes - page->used_bytes) {
		op->result.more = true;
		op->result.size = op->result.count == 0 ? bytes : 0;
		return op->result.count > 0
			       ? 0
			       : fail(-E2BIG,
				      "the next record has %zu bytes, and the scan's buffer %zu",
				      bytes, page->buffer_bytes);
	}
	if (has_value) {
		item.value = page->buffer + value_at;
		rc = record->kind == RECORD_POINTER
			     ? scan_fetch_value(page->scan, source, (int64_t)value_at,
						op->result.count)
			     : source->copy_value(source, page->buffer + value_at);
	}
	if (rc != 0) {
		return rc;
	}
	if (item.version == 0) {
		key_copy(&page->scan->folder, (struct key){item.key, (uint32_t)item.key_len});
	}
	item.key = memcpy(page->buffer + page->used_bytes, item.key, item.key_len);
	page->items[op->result.count++] = item;
	page->used_bytes += bytes;
	return 0;
}

/* The slice ends before keys that are lost, and the next one fails. */
static int
page_meet_loss(struct slice *slice, struct key lower, struct key upper, int rc)
{
	struct bounds *bounds = &slice->bounds;

	if (slice->reverse ? upper.len == 0 || !key_is_below(upper, key_of(&bounds->upper))
			   : key_compare(lower, key_of(&bounds->lower)) <= 0 ||
				     key_compare(lower, key_of(&slice->merge.previous)) <= 0) {
		return rc != -EBADMSG ? rc
				      : fail(rc, "the next keys are damaged or lost: lwckv_verify "
						 "says where that ends");
	}
	if (slice->reverse) {
		bounds_raise(bounds, upper);
	} else {
		bounds_lower(bounds, lower);
	}
	return 0;
}

static void
page_meet_damage(struct fetch *fetch, uint32_t item, int rc)
{
	struct op *op = op_of(fetch->flow);

	if (item < op->result.count) {
		op->result.count = item;
		scan_fail(op, rc);
	}
}

static int
page_meet_error(struct op *op, int rc)
{
	scan_fail(op, rc);
	return 0;
}

const struct scan_policy g_page_policy = {
	.on_record = page_add,
	.on_loss = page_meet_loss,
	.on_damage = page_meet_damage,
	.on_error = page_meet_error,
};

static int
first_stop(struct op *op, struct source *source)
{
	op->result.count = 1;
	op->result.more = true;
	return 0;
}

const struct scan_policy g_first_policy = {
	.on_record = first_stop,
	.on_loss = page_meet_loss,
	.on_error = page_meet_error,
};

static struct key
gap_start(const struct lwckv_gap *gap)
{
	return (struct key){gap->start, (uint32_t)gap->start_len};
}

static struct key
gap_end(const struct lwckv_gap *gap)
{
	return (struct key){gap->end, (uint32_t)gap->end_len};
}

/* Widens the gap that these keys touch, or else adds one. */
static int
gaps_note(struct slice *slice, struct key lower, struct key upper, int rc)
{
	struct lwckv_gaps *gaps = op_of(slice->flow)->scan.opts.gaps;
	struct lwckv_gap *gap = gaps->ranges, *end = gap + gaps->count;

	while (gap < end && gap + 1 < gaps->ranges + LWCKV_GAPS_MAX &&
	       (key_ends_before(upper, gap_start(gap)) || key_ends_before(gap_end(gap), lower))) {
		gap++;
	}
	if (gap == end || key_compare(lower, gap_start(gap)) < 0) {
		memcpy(gap->start, lower.bytes, gap->start_len = lower.len);
	}
	if (gap == end || upper.len == 0 || key_ends_before(gap_end(gap), upper)) {
		memcpy(gap->end, upper.bytes, gap->end_len = upper.len);
	}
	gaps->count += gap == end;
	return 0;
}

/* Whether a later version of the record may be among what is missing. */
static bool
gaps_hide(const struct op *op, const struct record *record)
{
	const struct lwckv_gaps *gaps = op->scan.opts.gaps;

	for (const struct lwckv_gap *gap = gaps->ranges;
	     record->seq <= op->scan.scan->slice.damaged_seq && gap < gaps->ranges + gaps->count;
	     gap++) {
		if (key_compare(record->key, gap_start(gap)) >= 0 &&
		    key_is_below(record->key, gap_end(gap))) {
			return true;
		}
	}
	return losses_hide(op->store->manifest.shape.losses, record->key, record->seq);
}

static int
gaps_add_record(struct op *op, struct source *source)
{
	int rc = gaps_hide(op, &source->record) ? 0 : page_add(op, source);

	return rc == -EBADMSG ? slice_lose_key(&op->scan.scan->slice, source->record.key, rc) : rc;
}

/* The item stays until its neighbours have their values. */
static void
gaps_meet_damage(struct fetch *fetch, uint32_t tag, int rc)
{
	struct op *op = op_of(fetch->flow);
	struct lwckv_item *item = &op->scan.items[tag];

	if (tag < op->result.count) {
		slice_lose_key(&op->scan.scan->slice,
			       (struct key){item->key, (uint32_t)item->key_len}, rc);
		item->version = PAGE_VERSION_LOST;
	}
}

static void
gaps_drop_items(struct op *op)
{
	struct op_scan *page = &op->scan;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < op->result.count; i++) {
		if (page->items[i].version != PAGE_VERSION_LOST) {
			page->items[kept++] = page->items[i];
		}
	}
	/* The next page starts after this one's last item, so there must be one. */
	if (kept == 0 && op->result.count > 0 && op->result.more) {
		op->result.more = false;
		page->scan->phase = SCAN_FETCHING;
	}
	page->used_bytes = kept > 0 ? page->used_bytes : 0;
	op->result.count = kept;
}

static int
gaps_meet_error(struct op *op, int rc)
{
	rc = slice_lose_all(&op->scan.scan->slice, rc);
	return rc != 0 ? page_meet_error(op, rc) : 0;
}

const struct scan_policy g_gaps_policy = {
	.on_record = gaps_add_record,
	.on_loss = gaps_note,
	.on_damage = gaps_meet_damage,
	.on_fetched = gaps_drop_items,
	.on_error = gaps_meet_error,
};
