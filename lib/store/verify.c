/* SPDX-License-Identifier: BSD-3-Clause */

/* A verify's result: ranges that do not touch, in the caller's array and buffer. */

#include "store/op.h"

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

void
verify_note(struct op *op, struct key lower, struct key upper)
{
	struct op_scan *page = &op->scan;
	struct lwckv_range *ranges = page->ranges;
	uint32_t first = 0, count = op->result.count;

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
	}
	if ((end == first && count == page->item_count) || !verify_keep(page, &lower) ||
	    !verify_keep(page, &upper)) {
		op->result.more = true;
		return;
	}
	memmove(&ranges[first + 1], &ranges[end], (count - end) * sizeof(*ranges));
	ranges[first] = (struct lwckv_range){lower.bytes, lower.len, upper.bytes, upper.len};
	op->result.count = count + 1 - (end - first);
}
