/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/erasure.h"

/* The least bound that is above all keys. */
static const uint8_t g_end[KEY_BYTES_MAX + 1] = {[0 ... KEY_BYTES_MAX - 1] = 0xff};
#define KEY_END ((struct key){g_end, sizeof(g_end)})

bool
erasure_has_end(const struct erasure *erasure)
{
	return key_compare(erasure->upper, KEY_END) < 0;
}

/* How many begin at the key or below it. */
static uint32_t
erasures_rank(const struct erasures *erasures, struct key key)
{
	uint32_t low = 0, high = erasures->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (key_compare(erasures->ranges[middle].lower, key) <= 0) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

static struct key
erasures_keep(struct erasures *erasures, struct key key)
{
	uint8_t *bytes = erasures->keys[erasures->half] + erasures->key_bytes;

	erasures->key_bytes += key.len;
	return (struct key){memcpy(bytes, key.bytes, key.len), key.len};
}

static void
erasures_put(struct erasures *erasures, uint32_t at, struct erasure erasure)
{
	struct erasure *range = &erasures->ranges[at];

	memmove(range + 1, range, (erasures->count++ - at) * sizeof(*range));
	range->seq = erasure.seq;
	range->lower = erasures_keep(erasures, erasure.lower);
	range->reach = range->upper = erasures_keep(erasures, erasure.upper);
	if (at > 0 && key_compare(range[-1].reach, range->reach) > 0) {
		range->reach = range[-1].reach;
	}
	for (; ++at < erasures->count && key_compare(range[1].reach, range->reach) < 0; range++) {
		range[1].reach = range->reach;
	}
}

bool
erasures_add(struct erasures *erasures, struct key lower, struct key upper, uint64_t seq)
{
	uint32_t rank = erasures_rank(erasures, lower);

	for (uint32_t at = rank; at-- > 0 && key_equal(erasures->ranges[at].lower, lower);) {
		if (erasures->ranges[at].seq == seq) {
			return true;
		}
	}
	if (erasures_bytes(erasures) + ERASURE_BYTES + lower.len + upper.len > ERASURES_BYTES) {
		return false;
	}
	erasures_put(erasures, rank, (struct erasure){seq, lower, upper});
	return true;
}

void
erasures_select(struct erasures *to, const struct erasures *from, uint64_t after, uint64_t until)
{
	uint32_t count = from->count;

	to->count = to->key_bytes = 0;
	to->half ^= to == from;
	for (uint32_t i = 0; i < count; i++) {
		if (from->ranges[i].seq > after && from->ranges[i].seq <= until) {
			erasures_put(to, to->count, from->ranges[i]);
		}
	}
}

uint64_t
erasures_within(const struct erasures *erasures, struct key lower, struct key upper, uint64_t view)
{
	uint32_t at = upper.len > 0 ? erasures_rank(erasures, upper) : erasures->count;
	uint64_t latest = 0;

	while (at-- > 0 && key_compare(erasures->ranges[at].reach, lower) > 0) {
		const struct erasure *range = &erasures->ranges[at];

		if (range->seq <= view && key_compare(range->upper, lower) > 0 &&
		    !key_equal(range->lower, upper)) {
			latest = spdk_max(latest, range->seq);
		}
	}
	return latest;
}

uint64_t
erasures_over(const struct erasures *erasures, struct key lower, struct key upper, uint64_t view)
{
	uint32_t at = erasures_rank(erasures, lower.len > 0 ? lower : KEY_LEAST);
	uint64_t latest = 0;

	upper = upper.len > 0 ? upper : KEY_END;
	while (at-- > 0 && key_compare(erasures->ranges[at].reach, upper) >= 0) {
		const struct erasure *range = &erasures->ranges[at];

		if (range->seq <= view && key_compare(range->upper, upper) >= 0) {
			latest = spdk_max(latest, range->seq);
		}
	}
	return latest;
}

struct erasure_span
erasures_search(const struct erasures *erasures, struct key key, uint64_t seq)
{
	struct erasure_span span = {0, UINT64_MAX};
	uint32_t at = erasures_rank(erasures, key);

	while (at-- > 0 && key_compare(erasures->ranges[at].reach, key) > 0) {
		const struct erasure *range = &erasures->ranges[at];

		if (key_compare(range->upper, key) <= 0) {
			continue;
		}
		if (range->seq <= seq) {
			span.latest = spdk_max(span.latest, range->seq);
		} else {
			span.next = spdk_min(span.next, range->seq);
		}
	}
	return span;
}
