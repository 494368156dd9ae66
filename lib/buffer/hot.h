/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Copies in PM of records that are on the device and are often read. They form a queue, whose
 * oldest get another round if they were used. A copy is its key's newest version, since every write
 * drops it, unless a range tombstone covers it. Copies are never replayed.
 */

#ifndef LWCKV_BUFFER_HOT_H
#define LWCKV_BUFFER_HOT_H

#include "buffer/record.h"
#include "manifest/erasure.h"

#define HOT_BUCKET_SLOTS 8U

struct hot {
	struct chunk_pool *chunks;
	/* A slot is a copy's offset, its key's signature and its count of uses; or 0. */
	uint64_t (*buckets)[HOT_BUCKET_SLOTS];
	uint32_t bucket_count;
	uint64_t count;
	uint64_t uses;
	/* For keys without a copy that were read lately: a signature, and how often. Workers read
	 * it. */
	_Atomic uint16_t *ghosts;
	uint32_t ghost_count;

	/* The queue. It has no chunk while `chunk_count` is 0. */
	struct record_tail tail;
	struct record_place head;
	uint32_t chunk_count;
	/* What it may hold, which follows the share of reads; and the free chunks that it leaves.
	 */
	uint32_t budget_chunks;
	uint32_t spare_chunks;
	uint32_t recent_reads;
	uint32_t recent_writes;
	/* The buffer's. */
	uint8_t *staging;
	uint8_t *scratch;

	uint64_t hits;
	uint64_t copies;
};

/* It indexes about this many copies. */
void hot_init(struct hot *hot, struct chunk_pool *chunks, uint32_t copies, uint8_t *staging,
	      uint8_t *scratch, struct arena *arena);

/* Counts a get of a key that has no copy. Returns whether that has now earned one. */
bool hot_note_read(struct hot *hot, uint64_t hash);

/* Whether it has. From any thread. */
bool hot_is_earned(const struct hot *hot, uint64_t hash);

void hot_prefetch(const struct hot *hot, uint64_t hash);

/* Returns false unless there is a copy with a whole header. The caller checks the value. */
bool hot_find(struct hot *hot, struct key key, uint64_t hash, uint64_t *offset,
	      struct record *record);

/* Offers a copy of a key's newest version. `value` may be `scratch`. Returns whether it was taken.
 */
bool hot_insert(struct hot *hot, const struct record *record, uint64_t hash, const void *value);

void hot_drop_slowly(struct hot *hot, uint64_t hash);

static inline void
hot_drop(struct hot *hot, uint64_t hash)
{
	if (hot->count > 0) {
		hot_drop_slowly(hot, hash);
	}
}

/* Drops the copies that range tombstones cover, in a few buckets. Returns true at the end. */
bool hot_purge(struct hot *hot, const struct erasures *erasures, uint32_t *bucket);

/* In every poll: sets the budget, given the PM that metadata has, and gives back a little if over
 * it. */
void hot_poll(struct hot *hot, uint32_t metadata_chunks);

#endif
