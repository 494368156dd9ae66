/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/leaf.h"

/* A key's slots: those of two buckets, then the overflow area. They fill in that order. */
#define LEAF_PROBES (2 + LEAF_OVERFLOW_BUCKETS)
#define LEAF_SORT_BINS 1024U
#define LEAF_INSERTION_SORT_MAX 12U

static inline uint32_t
leaf_bucket(uint64_t hash, uint32_t probe)
{
	if (probe >= 2) {
		return LEAF_BUCKETS + probe - 2;
	}
	return (uint32_t)(((hash >> (probe * 20)) & 0xfffff) * LEAF_BUCKETS >> 20);
}

void
leaf_clear(struct leaf *leaf)
{
	memset(leaf->buckets, 0, sizeof(leaf->buckets));
	leaf->count = 0;
	leaf->shared_bytes = 0;
}

void
leaf_prefetch(const struct leaf *leaf, uint64_t hash)
{
	__builtin_prefetch(leaf->buckets[leaf_bucket(hash, 0)], 1);
	__builtin_prefetch(leaf->buckets[leaf_bucket(hash, 1)], 1);
}

bool
leaf_has_room(const struct leaf *leaf)
{
	return leaf->buckets[SPDK_COUNTOF(leaf->buckets) - 1][LEAF_BUCKET_SLOTS - 1].place == 0;
}

/* Shortens the shared prefix to what this key has of it, and moves the rest into the words. */
static void
leaf_share(struct leaf *leaf, struct key key)
{
	if (leaf->count == 0) {
		leaf->shared_bytes = spdk_min(key.len, LEAF_SHARED_BYTES_MAX);
		memcpy(leaf->shared, key.bytes, leaf->shared_bytes);
		return;
	}

	struct key old = {leaf->shared, leaf->shared_bytes};
	uint32_t shared = key_shared(old, key);

	if (spdk_likely(shared == old.len)) {
		return;
	}
	for (size_t bucket = 0; bucket < SPDK_COUNTOF(leaf->buckets); bucket++) {
		struct entry *slots = leaf->buckets[bucket];

		for (uint32_t i = 0; i < LEAF_BUCKET_SLOTS && slots[i].place != 0; i++) {
			entry_unshare(&slots[i], old, shared);
		}
	}
	leaf->shared_bytes = shared;
}

/* Returns 0 with the record if the entry is the key's, -ENOENT or -EBADMSG. */
static inline int
leaf_match(const struct entry *entry, const struct chunk_pool *chunks, struct key key,
	   uint64_t hash, struct record *record)
{
	if (entry_tag(entry) != leaf_signature(hash)) {
		return -ENOENT;
	}

	int rc = record_load(chunks, entry_offset(entry), record);

	return rc != 0 || key_equal(record->key, key) ? rc : -ENOENT;
}

int
leaf_insert(struct leaf *leaf, const struct chunk_pool *chunks, struct key key, uint64_t hash,
	    uint64_t offset, uint64_t keep_seq)
{
	assert(leaf_has_room(leaf));
	leaf_share(leaf, key);
	for (uint32_t probe = 0;; probe++) {
		struct entry *slots = leaf->buckets[leaf_bucket(hash, probe)];

		for (struct entry *slot = slots; slot < slots + LEAF_BUCKET_SLOTS; slot++) {
			if (slot->place != 0) {
				struct record old;
				int rc = leaf_match(slot, chunks, key, hash, &old);

				if (rc == -EBADMSG) {
					return rc;
				}
				if (rc != 0 || old.seq <= keep_seq) {
					continue;
				}
			}
			leaf->count += slot->place == 0;
			slot->word = key_word(key, leaf->shared_bytes);
			slot->place = entry_place(offset, leaf_signature(hash));
			return 0;
		}
	}
}

int
leaf_find(const struct leaf *leaf, const struct chunk_pool *chunks, const struct query *query,
	  uint64_t *offset, struct record *record)
{
	int found = -ENOENT;

	for (uint32_t probe = 0; probe < LEAF_PROBES; probe++) {
		const struct entry *slots = leaf->buckets[leaf_bucket(query->hash, probe)];

		for (const struct entry *slot = slots; slot < slots + LEAF_BUCKET_SLOTS; slot++) {
			if (slot->place == 0) {
				return found;
			}

			struct record version;
			int rc = leaf_match(slot, chunks, query->key, query->hash, &version);

			if (rc == -EBADMSG) {
				return rc;
			}
			if (rc == 0 && version.seq <= query->view &&
			    (found != 0 || version.seq > record->seq)) {
				*record = version;
				*offset = entry_offset(slot);
				found = 0;
			}
		}
	}
	return found;
}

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
leaf_sort(const struct leaf *leaf, const struct chunk_pool *chunks, struct entry *sorted,
	  struct entry *scratch)
{
	struct leaf_sorter sorter = {.chunks = chunks};
	uint32_t count = 0;

	for (size_t bucket = 0; count < leaf->count; bucket++) {
		const struct entry *slots = leaf->buckets[bucket];

		for (uint32_t i = 0; i < LEAF_BUCKET_SLOTS && count < leaf->count; i++) {
			sorted[count] = slots[i];
			count += slots[i].place != 0;
		}
	}
	leaf_sort_range(&sorter, sorted, scratch, count);
	return sorter.rc;
}
