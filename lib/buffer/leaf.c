/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/leaf.h"

/* A key's slots: those of two buckets, then the overflow area. They fill in that order. */
#define LEAF_PROBES (2 + LEAF_OVERFLOW_BUCKETS)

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

uint32_t
leaf_list(const struct leaf *leaf, struct entry *entries)
{
	uint32_t count = 0;

	for (size_t bucket = 0; count < leaf->count; bucket++) {
		const struct entry *slots = leaf->buckets[bucket];

		for (uint32_t i = 0; i < LEAF_BUCKET_SLOTS && count < leaf->count; i++) {
			entries[count] = slots[i];
			count += slots[i].place != 0;
		}
	}
	return count;
}
