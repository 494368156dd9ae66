/* SPDX-License-Identifier: BSD-3-Clause */

/* The RH-Tree's hash leaf: the index, in DRAM, of a run's newest records. */

#ifndef LWCKV_BUFFER_LEAF_H
#define LWCKV_BUFFER_LEAF_H

#include "buffer/record.h"
#include "util/bounds.h"

#define LEAF_ENTRIES_MAX 1024U
#define LEAF_BUCKET_SLOTS 4U
#define LEAF_BUCKETS 384U
#define LEAF_OVERFLOW_BUCKETS 16U
/* No leaf is full with fewer. */
#define LEAF_ENTRIES_MIN (LEAF_OVERFLOW_BUCKETS * LEAF_BUCKET_SLOTS)
#define LEAF_SHARED_BYTES_MAX 120U

#define ENTRY_OFFSET_BITS 40

/* A record, as leaves and PMTables index it. */
struct entry {
	/* The eight bytes of its key after those that all keys share. Most sorting needs no more.
	 */
	uint64_t word;
	/* Its offset in PM, and above that 24 bits: in a leaf, the key's signature. */
	uint64_t place;
};

struct leaf {
	struct entry buckets[LEAF_BUCKETS + LEAF_OVERFLOW_BUCKETS][LEAF_BUCKET_SLOTS];
	uint32_t count;
	uint32_t shared_bytes;
	uint8_t shared[LEAF_SHARED_BYTES_MAX];
};
SPDK_STATIC_ASSERT(sizeof(struct leaf) % PM_LINE_BYTES == 0, "a bucket is one cache line");

static inline uint64_t
entry_offset(const struct entry *entry)
{
	return (entry->place & ((1ULL << ENTRY_OFFSET_BITS) - 1)) * RECORD_ALIGN_BYTES;
}

static inline uint32_t
entry_tag(const struct entry *entry)
{
	return (uint32_t)(entry->place >> ENTRY_OFFSET_BITS);
}

static inline uint64_t
entry_place(uint64_t offset, uint32_t tag)
{
	return offset / RECORD_ALIGN_BYTES | (uint64_t)tag << ENTRY_OFFSET_BITS;
}

/* The keys now share only so many bytes of the old prefix. The rest moves into the word. */
static inline void
entry_unshare(struct entry *entry, struct key old, uint32_t shared)
{
	uint32_t lost = old.len - shared;

	entry->word = key_word(old, shared) | (lost < 8 ? entry->word >> (8 * lost) : 0);
}

static inline uint32_t
leaf_signature(uint64_t hash)
{
	return (uint32_t)(hash >> ENTRY_OFFSET_BITS);
}

void leaf_clear(struct leaf *leaf);

void leaf_prefetch(const struct leaf *leaf, uint64_t hash);

/* The overflow area has room, so any key can be inserted. */
bool leaf_has_room(const struct leaf *leaf);

/* Replaces an older version of the key, unless a reader may need it: `keep_seq` or below. */
int leaf_insert(struct leaf *leaf, const struct chunk_pool *chunks, struct key key, uint64_t hash,
		uint64_t offset, uint64_t keep_seq);

/* Returns 0, -ENOENT with no cause, or -EBADMSG. */
int leaf_find(const struct leaf *leaf, const struct chunk_pool *chunks, const struct query *query,
	      uint64_t *offset, struct record *record);

/* Copies the entries out, in no order, and returns their count. */
uint32_t leaf_list(const struct leaf *leaf, struct entry *entries);

/*
 * The same for those that may lie within the bounds. If they are far
 * more than `wanted`, it first narrows the bounds to about so many: the lowest, or in reverse the
 * highest.
 */
uint32_t leaf_select(const struct leaf *leaf, struct entry *entries, struct bounds *bounds,
		     bool reverse, uint32_t wanted);

/* Puts entries in record order. `scratch` has room for as many. */
int leaf_sort(const struct chunk_pool *chunks, struct entry *entries, uint32_t count,
	      struct entry *scratch);

#endif
