/* SPDX-License-Identifier: BSD-3-Clause */

/* A scan's result: records in the caller's array and buffer. */

#include "store/scan.h"

/* Adds the record to the page, or notes that the page is full. */
static int
page_add(struct op *op, struct source *source)
{
	const struct record *record = &source->record;
	struct op_scan *page = &op->scan;
	size_t bytes = record->key.len + (page->opts.keys_only ? 0 : record_size(record));
	size_t value_at = page->used_bytes + record->key.len;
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
	if (!page->opts.keys_only) {
		rc = record->kind == RECORD_POINTER
			     ? scan_fetch_value(page->scan, source, (int64_t)value_at,
						op->result.count)
			     : source->copy_value(source, page->buffer + value_at);
	}
	if (rc != 0) {
		return rc;
	}
	page->items[op->result.count++] = (struct lwckv_item){
		.key = memcpy(page->buffer + page->used_bytes, record->key.bytes, record->key.len),
		.key_len = record->key.len,
		.value = page->opts.keys_only ? NULL : page->buffer + value_at,
		.value_len = record_size(record),
		.version = record->seq,
	};
	page->used_bytes += bytes;
	return 0;
}

/* The slice ends before keys that are lost, and the next one fails. */
static int
page_meet_loss(struct slice *slice, struct key lower, struct key upper)
{
	struct bounds *bounds = &slice->bounds;

	if (slice->reverse ? upper.len == 0 || !key_is_below(upper, key_of(&bounds->upper))
			   : key_compare(lower, key_of(&bounds->lower)) <= 0 ||
				     key_compare(lower, key_of(&slice->merge.previous)) <= 0) {
		return fail(-EBADMSG,
			    "the next keys are damaged or lost: lwckv_verify says where that ends");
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

static const struct scan_policy g_page_policy = {
	.on_record = page_add,
	.on_loss = page_meet_loss,
	.on_damage = page_meet_damage,
	.on_error = page_meet_error,
};

int
lwckv_scan(struct lwckv_channel *channel, struct lwckv_item *items, uint32_t item_count,
	   void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts, lwckv_op_fn cb_fn,
	   void *cb_arg)
{
	struct op_scan page = {.policy = &g_page_policy,
			       .items = items,
			       .item_count = item_count,
			       .buffer = buffer,
			       .buffer_bytes = buffer_bytes};

	return scan_submit(channel,
			   &(struct call){NULL, false, cb_fn, cb_arg, OP_SCAN, .scan = page}, opts);
}
