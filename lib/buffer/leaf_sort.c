/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts a leaf's entries in order: all of them for a PMTable, and for a scan the few that it needs.
 */

#include "buffer/leaf.h"

#define LEAF_SORT_BINS 1024U
#define LEAF_INSERTION_SORT_MAX 12U
#define LEAF_SAMPLES 16U
/* A list is not narrowed unless it has this many times what is wanted. */
#define LEAF_SELECT_FACTOR 4U

struct leaf_sorter {
	const struct chunk_pool *chunks;
	int rc;
};

static bool
leaf_tie_before(struct leaf_sorter *sorter, const struct entry *a, const struct entry *b)
{
	struct record first, second;

	if (record_load(sorter->chunks, entry_offset(a), &first) != 0 ||
	    record_load(sorter->chunks, entry_offset(b), &second) != 0) {
		sorter->rc = -EBADMSG;
		return false;
	}
	return record_before(&first, &second);
}

static inline bool
leaf_before(struct leaf_sorter *sorter, const struct entry *a, const struct entry *b)
{
	return spdk_likely(a->word != b->word) ? a->word < b->word : leaf_tie_before(sorter, a, b);
}

static int
leaf_compare(const void *a, const void *b, void *sorter)
{
	return leaf_before(sorter, a, b) ? -1 : 1;
}

static void
leaf_sort_small(struct leaf_sorter *sorter, struct entry *entries, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++) {
		struct entry moving = entries[i];
		uint32_t at = i;

		for (; at > 0 && leaf_before(sorter, &moving, &entries[at - 1]); at--) {
			entries[at] = entries[at - 1];
		}
		entries[at] = moving;
	}
}

/*
 * Deals the entries into bins that divide the span of their words evenly, and sorts each crowded
 * bin the same way. A bin's span is a fraction of its parent's, which bounds the depth.
 */
static void
// NOLINTNEXTLINE(misc-no-recursion)
leaf_sort_range(struct leaf_sorter *sorter, struct entry *entries, struct entry *scratch,
		uint32_t count)
{
	uint64_t low = UINT64_MAX, high = 0;

	if (count <= LEAF_INSERTION_SORT_MAX) {
		leaf_sort_small(sorter, entries, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		low = spdk_min(low, entries[i].word);
		high = spdk_max(high, entries[i].word);
	}
	if (low == high) {
		qsort_r(entries, count, sizeof(*entries), leaf_compare, sorter);
		return;
	}

	uint32_t bin_bits = spdk_u32log2(spdk_min(2 * count, LEAF_SORT_BINS));
	uint32_t span_bits = 64 - (uint32_t)__builtin_clzll(high - low);
	uint32_t shift = span_bits - spdk_min(span_bits, bin_bits);
	uint32_t bins = (uint32_t)((high - low) >> shift) + 1;
	uint16_t starts[LEAF_SORT_BINS + 1];

	memset(starts, 0, (bins + 1) * sizeof(starts[0]));
	memcpy(scratch, entries, count * sizeof(*entries));
	for (uint32_t i = 0; i < count; i++) {
		starts[(scratch[i].word - low) >> shift]++;
	}
	for (uint32_t bin = 1; bin <= bins; bin++) {
		starts[bin] += starts[bin - 1];
	}
	for (uint32_t i = 0; i < count; i++) {
		entries[--starts[(scratch[i].word - low) >> shift]] = scratch[i];
	}
	for (uint32_t bin = 0; bin < bins; bin++) {
		if (starts[bin + 1] - starts[bin] > 1) {
			leaf_sort_range(sorter, entries + starts[bin], scratch,
					starts[bin + 1] - starts[bin]);
		}
	}
}

int
leaf_sort(const struct chunk_pool *chunks, struct entry *entries, uint32_t count,
	  struct entry *scratch)
{
	struct leaf_sorter sorter = {.chunks = chunks};

	leaf_sort_range(&sorter, entries, scratch, count);
	return sorter.rc;
}

/* Keys from this one on have no lower word, and keys below it no higher. */
static uint64_t
leaf_word_at(const struct leaf *leaf, struct key bound)
{
	struct key shared = {leaf->shared, leaf->shared_bytes};

	if (key_shared(shared, bound) == shared.len) {
		return key_word(bound, shared.len);
	}
	return key_compare(bound, shared) < 0 ? 0 : UINT64_MAX;
}

/* The least key that has the word. It lies in `bytes`. */
static struct key
leaf_key_at(const struct leaf *leaf, uint64_t word, uint8_t *bytes)
{
	uint32_t len = leaf->shared_bytes;

	memcpy(bytes, leaf->shared, len);
	for (; word != 0; word <<= 8) {
		bytes[len++] = word >> 56;
	}
	return (struct key){bytes, len};
}

static uint32_t
leaf_keep(struct entry *entries, uint32_t count, uint64_t low, uint64_t high)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < count; i++) {
		entries[kept] = entries[i];
		kept += entries[i].word - low <= high - low;
	}
	return kept;
}

/* Somewhat more than `wanted` are likely to lie before this word, or in reverse after it. */
static uint64_t
leaf_pivot(const struct entry *entries, uint32_t count, bool reverse, uint32_t wanted)
{
	uint32_t rank = wanted * LEAF_SAMPLES / count + 2;
	uint64_t words[LEAF_SAMPLES];

	/* They are in the order of their hashes, so any are a fair sample. */
	for (uint32_t i = 0; i < LEAF_SAMPLES; i++) {
		uint32_t at = i;

		for (; at > 0 && words[at - 1] > entries[i].word; at--) {
			words[at] = words[at - 1];
		}
		words[at] = entries[i].word;
	}
	return words[reverse ? LEAF_SAMPLES - 1 - rank : rank];
}

uint32_t
leaf_select(const struct leaf *leaf, struct entry *entries, struct bounds *bounds, bool reverse,
	    uint32_t wanted)
{
	uint64_t low = leaf_word_at(leaf, key_of(&bounds->lower));
	uint64_t high =
		bounds->upper.len > 0 ? leaf_word_at(leaf, key_of(&bounds->upper)) : UINT64_MAX;
	uint32_t count = leaf_keep(entries, leaf_list(leaf, entries), low, high);
	uint8_t bytes[LEAF_SHARED_BYTES_MAX + sizeof(uint64_t)];

	while (count / LEAF_SELECT_FACTOR > wanted && count > 2 * LEAF_SAMPLES) {
		uint64_t pivot = leaf_pivot(entries, count, reverse, wanted);

		/* The bounds must keep some keys. */
		if (pivot <= low || pivot >= high) {
			break;
		}
		if (reverse) {
			bounds_raise(bounds, leaf_key_at(leaf, pivot, bytes));
			low = pivot;
		} else {
			bounds_lower(bounds, leaf_key_at(leaf, pivot, bytes));
			high = pivot - 1;
		}
		count = leaf_keep(entries, count, low, high);
	}
	return count;
}
