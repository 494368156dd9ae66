/* SPDX-License-Identifier: BSD-3-Clause */

/* A run: the records that one partition took between two freezes, and their indexes. */

#ifndef LWCKV_BUFFER_RUN_H
#define LWCKV_BUFFER_RUN_H

#include "buffer/pmtable.h"
#include "util/pool.h"

struct run {
	struct record_tail tail;
	/* The index of the records since the last seal. NULL once the run is frozen. */
	struct leaf *leaf;
	/* Newest first. */
	struct pmtable *pmtables;
	uint32_t pmtable_count;
	/* The chunks of the PMTables, newest first. The newest has room for the leaf. */
	uint32_t index_chunk;
	uint32_t index_chunk_count;
	uint32_t index_used_bytes;

	uint64_t records;
	uint64_t tombstones;
	/* Of keys and values. */
	uint64_t bytes;
	uint64_t last_seq;
	/* The sealed records with the least and the greatest key. */
	uint64_t least_offset;
	uint64_t greatest_offset;

	/* The partitions that it may have keys of. */
	uint32_t first_partition;
	uint32_t last_partition;
	/* One for the buffer, and one for each reader. */
	uint32_t refs;
	/* A job is flushing it. */
	bool busy;
	/* The commit in progress retires it. */
	bool retiring;
	TAILQ_ENTRY(run) link;
};

/* What runs are made of. */
struct run_pool {
	struct chunk_pool *chunks;
	struct pool runs;
	struct pool leaves;
	struct pool pmtables;
	/* A leaf is sealed at this many entries, so that its PMTable fits in a chunk. */
	uint32_t leaf_entries;
	uint8_t *image;
	uint8_t *scratch;
	uint64_t seals;
};

void run_pool_init(struct run_pool *pool, struct chunk_pool *chunks, uint32_t runs, uint32_t leaves,
		   struct arena *arena);

/* A run with an empty leaf and no chunks. The caller sets up its tail. */
struct run *run_create(struct run_pool *pool);

/* Indexes a record that is in the run's chunks. This may take one chunk. */
int run_index(struct run_pool *pool, struct run *run, const struct record *record, uint64_t hash,
	      uint64_t offset, uint64_t keep_seq);

/* Seals the leaf, and gives it up. */
int run_freeze(struct run_pool *pool, struct run *run);

/* Like leaf_find(). */
int run_find(const struct run_pool *pool, const struct run *run, struct key key, uint64_t hash,
	     uint64_t *offset, struct record *record);

/* Adds the PMTables to the merge, each with the next of the cursors. Returns how many. */
uint32_t run_add_sources(const struct run_pool *pool, const struct run *run, struct key start,
			 struct pmtable_cursor *cursors, struct merge *merge);

/* The last reference gives the run's PM back. */
void run_unref(struct run_pool *pool, struct run *run);

static inline uint64_t
run_charge(const struct run *run)
{
	return run->bytes + run->records * RECORD_CHARGE_BYTES;
}

static inline uint32_t
run_chunks(const struct run *run)
{
	return run->tail.chunk_count + run->index_chunk_count;
}

#endif
