/* SPDX-License-Identifier: BSD-3-Clause */

/* The one pool of PM chunks, from which records, PMTables and aggregated metadata all draw. */

#ifndef LWCKV_PM_CHUNK_H
#define LWCKV_PM_CHUNK_H

#include "pm/pm.h"
#include "util/arena.h"
#include "util/tuning.h"

#define CHUNK_LABELS_OFFSET 16384U
/* A record's header and longest key fit in one. */
#define CHUNK_BYTES_MIN 8192U
#define CHUNK_BYTES_MAX (1U << 20)
#define CHUNK_COUNT_MIN 32U
#define CHUNK_NONE UINT32_MAX

/* Stored. A chunk of a kind that a release does not know is free to it. */
enum chunk_kind {
	CHUNK_RECORDS = 1,
	CHUNK_METADATA = 2,
	/* Records that were copied from other runs. Their run counts only once a commit lists it.
	 */
	CHUNK_COPIES = 3,
	CHUNK_INDEX = 4,
	/* Copies of records or of data blocks, which no recovery needs. */
	CHUNK_HOT = 5,
};

/* Says what a chunk held when it was last labelled. Freeing a chunk does not change it. */
struct chunk_label {
	uint32_t crc;
	uint32_t kind;
	/* Never issued twice. It seeds the checksums of the chunk's records. */
	uint64_t generation;
	/* For records: the run, the place in it, and where the records of the chunk before end. */
	uint64_t run_id;
	uint32_t ordinal;
	uint32_t previous_end;
	/* Orders the runs. It is the id, or for copies the rank of the newest run that they came
	 * from. */
	uint64_t rank;
	uint8_t padding[24];
};
SPDK_STATIC_ASSERT(sizeof(struct chunk_label) == PM_LINE_BYTES, "part of the format");

struct chunk {
	/* The next of its owner's chain, or of the free list. */
	uint32_t next;
	uint32_t seed;
	bool claimed;
};

struct chunk_pool {
	struct pm *pm;
	struct chunk *chunks;
	uint64_t base;
	uint32_t shift;
	uint32_t chunk_bytes;
	uint32_t count;
	uint32_t free;
	uint32_t free_head;
	uint64_t next_generation;
};

/* Recovery then claims the chunks in use, and chunk_pool_start() frees the rest. */
void chunk_pool_init(struct chunk_pool *pool, struct pm *pm, struct arena *arena);

/* Returns NULL if the label is torn or was never written. */
const struct chunk_label *chunk_label(const struct chunk_pool *pool, uint32_t chunk);

void chunk_claim(struct chunk_pool *pool, uint32_t chunk);

void chunk_pool_start(struct chunk_pool *pool, uint64_t epoch);

/* Back to before the claims and the start. The labels stay. */
void chunk_pool_forget(struct chunk_pool *pool);

/* One must be free. With a label, whose generation it fills in, recovery can find the chunk. */
uint32_t chunk_take(struct chunk_pool *pool, struct chunk_label *label);

void chunk_put_chain(struct chunk_pool *pool, uint32_t first);

/* Caches take from the buffer only while more are free. It is few enough to make that flush. */
static inline uint32_t
chunk_cache_floor(const struct chunk_pool *pool)
{
	return pool->count * CHUNK_CACHE_FLOOR_PERCENT / 100;
}

static inline uint64_t
chunk_offset(const struct chunk_pool *pool, uint32_t chunk)
{
	return pool->base + ((uint64_t)chunk << pool->shift);
}

static inline uint32_t
chunk_of(const struct chunk_pool *pool, uint64_t offset)
{
	return (uint32_t)((offset - pool->base) >> pool->shift);
}

#endif
