/* SPDX-License-Identifier: BSD-3-Clause */

/* A run: the records that one partition took between two freezes, or a copy's; and their indexes.
 */

#ifndef LWCKV_BUFFER_RUN_H
#define LWCKV_BUFFER_RUN_H

#include "buffer/pmtable.h"
#include "util/pool.h"

#define PAGE_NONE UINT32_MAX

struct run {
	struct record_tail tail;
	struct run_summary summary;
	/* On a device, the log has none of its records before this page. */
	uint64_t log_page;
	/* An estimate of the charge of its records that later ones have replaced. */
	uint64_t dead;
	/* That may be too low: it was recovered, or some of it has expired. */
	bool unsure;
	/* For a copy: the range tombstones up to this one cover nothing in it. */
	uint64_t erased_seq;
	/* If it is a copy that has kept versions for readers: the oldest view then, and one. */
	uint64_t kept_until;
	/* Of its records with a lifetime, as far as recovery has read them: their charge, the first
	 * and the last time, and the time up to which they are among the dead. */
	uint64_t expiring;
	uint64_t first_expiry_ms;
	uint64_t last_expiry_ms;
	uint64_t expired_ms;
	/* The index of the records since the last seal. NULL once the run is frozen. */
	struct leaf *leaf;
	/* Newest first; and those that were merged away, but that a reader may still have. */
	struct pmtable *pmtables;
	struct pmtable *merged;
	uint32_t pmtable_count;
	/* The chunks that its PMTables' pages come from, and the pages that are free. */
	uint32_t index_chunk;
	uint32_t index_chunk_count;
	uint32_t free_page;
	uint32_t free_pages;
	/* The partitions that it may have keys of. */
	uint32_t first_partition;
	uint32_t last_partition;
	/* One for the buffer, and one for each reader. */
	uint32_t refs;
	/* A job is flushing or copying it. */
	bool busy;
	/* The commit in progress retires it. */
	bool retiring;
	bool retired;
	/* A reader has been through its PMTables. */
	bool read;
	bool merge_due;
	TAILQ_ENTRY(run) link;
	TAILQ_ENTRY(run) merge_link;
};

TAILQ_HEAD(run_list, run);

/* What runs are made of. */
struct run_pool {
	struct chunk_pool *chunks;
	struct pool runs;
	struct pool leaves;
	struct pool pmtables;
	uint32_t page_shift;
	/* For each page of PM: the next of its PMTable, or of its run's free ones. */
	uint32_t *page_links;
	uint32_t leaf_entries;
	struct pmtable_builder builder;
	struct entry *scratch;
	/* Runs whose PMTables are worth merging. */
	struct run_list merges_due;
	/* Those that only readers still have. */
	uint32_t unlisted_runs;
	uint64_t seals;
};

void run_pool_init(struct run_pool *pool, struct chunk_pool *chunks, uint32_t runs, uint32_t leaves,
		   struct arena *arena);

/* A run with no leaf and no chunks. The caller sets up its tail. */
struct run *run_create(struct run_pool *pool);
void run_take_leaf(struct run_pool *pool, struct run *run);

/* Counts a record that is in the run's chunks. */
void run_count(struct run *run, const struct record *record, uint64_t offset);

/* Indexes and counts it. This may take one chunk. */
int run_index(struct run_pool *pool, struct run *run, const struct record *record, uint64_t hash,
	      uint64_t offset, uint64_t keep_seq);

/* Seals the leaf, and gives it up. */
int run_freeze(struct run_pool *pool, struct run *run);

/* For the next PMTable. */
uint32_t run_new_seed(struct run_pool *pool);

/* Stores a sealed table of the records since the newest PMTable. -ENOSPC if PM has no room. */
int run_add_pmtable(struct run_pool *pool, struct run *run, struct pmtable_builder *builder);

/* Gives the oldest PMTABLE_FAN_IN neighbours of equal weight that no job has, newest first, or
 * false. */
bool run_find_merge(const struct run *run, struct pmtable **tables);

/* Stores a sealed table in their place. */
int run_replace_pmtables(struct run_pool *pool, struct run *run, struct pmtable *const *tables,
			 struct pmtable_builder *builder);

/* Enters the run in `merges_due`, or takes it out, after a change to it. */
void run_review(struct run_pool *pool, struct run *run);

/* Recovery: gives the run an index chunk, whose pages are free unless `taken` says so. */
void run_add_index_chunk(struct run_pool *pool, struct run *run, uint32_t chunk,
			 const uint8_t *taken);

/* Like leaf_find(). */
int run_find(const struct run_pool *pool, const struct run *run, const struct query *query,
	     uint64_t *offset, struct record *record);

/* Adds the PMTables to the merge, each with the next of the cursors. Returns how many. */
uint32_t run_add_sources(const struct run_pool *pool, const struct run *run, struct key start,
			 struct pmtable_cursor *cursors, struct merge *merge);

/* The last reference gives the run's PM back. */
void run_unref(struct run_pool *pool, struct run *run);

static inline void
run_note_read(struct run_pool *pool, struct run *run)
{
	if (spdk_unlikely(!run->read)) {
		run->read = true;
		run_review(pool, run);
	}
}

static inline uint64_t
run_charge(const struct run *run)
{
	return run->summary.bytes + run->summary.records * RECORD_CHARGE_BYTES;
}

static inline uint64_t
run_live_charge(const struct run *run)
{
	return run_charge(run) - spdk_min(run_charge(run), run->dead);
}

static inline uint32_t
run_chunks(const struct run *run)
{
	return run->tail.chunk_count + run->index_chunk_count;
}

static inline uint32_t
run_span(const struct run *run)
{
	return run->last_partition - run->first_partition + 1;
}

#endif
