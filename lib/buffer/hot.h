/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Copies in PM of records that are on the device and are often read. They form a queue, whose
 * oldest get another round if they were used. A copy is its key's newest version, since every write
 * drops it, unless a range tombstone covers it. Copies are never replayed.
 *
 * The same index leads straight to records in runs that were read, which spares a search of each
 * PMTable. A slot may outlive its chunk: the checksums there then have another seed.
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
	uint32_t recent_scans;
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

/* Counts a get of a key. Returns whether that has now earned a copy. */
bool hot_note_read(struct hot *hot, uint64_t hash);

/* Whether it has. From any thread. */
bool hot_is_earned(const struct hot *hot, uint64_t hash);

/* Before a get; before hot_drop(). */
void hot_prefetch(const struct hot *hot, uint64_t hash);
void hot_prefetch_drop(const struct hot *hot, uint64_t hash);

/* Returns false unless there is a copy with a whole header. The caller checks the value. */
bool hot_find(struct hot *hot, struct key key, uint64_t hash, uint64_t *offset,
	      struct record *record);

/* The same from any thread, with the value as in record_peek(). It was the newest at some time in
 * the call, and later than `erased_seq` then. */
bool hot_peek(const struct hot *hot, struct key key, struct iovec to, struct record *record,
	      const _Atomic uint64_t *erased_seq);

/* Offers a copy of a key's newest version. `value` may be `scratch`. Returns whether it was taken.
 */
bool hot_insert(struct hot *hot, const struct record *record, uint64_t hash, const void *value);

/* Notes where a run has the key's newest version, which is a put. */
void hot_point(struct hot *hot, uint64_t hash, uint64_t offset);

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

/* The part of these chunks that so many of the recent operations earn. */
static inline uint32_t
hot_share(const struct hot *hot, uint32_t chunks, uint32_t ops)
{
	return (uint32_t)((uint64_t)chunks * ops /
			  (hot->recent_reads + hot->recent_scans + hot->recent_writes + 1));
}

/* In every poll: gives back a little if it is over the budget. */
void hot_poll(struct hot *hot, uint32_t budget_chunks);

#endif
