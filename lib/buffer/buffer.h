/* SPDX-License-Identifier: BSD-3-Clause */

/* The write buffer: partitions of the key space, whose runs are both the log and the data. */

#ifndef LWCKV_BUFFER_BUFFER_H
#define LWCKV_BUFFER_BUFFER_H

#include "buffer/hot.h"
#include "buffer/policy.h"
#include "buffer/run.h"
#include "log/log.h"
#include "util/radix.h"

#define BUFFER_PARTITIONS_MAX 512U
#define BUFFER_RUNS_PER_PARTITION 4U
/* A run is frozen at this many. */
#define BUFFER_RUN_PMTABLES_MAX 1024U

/* What scans have spent in a partition for one reason. */
struct scan_debt {
	/* Counted in records that a job would move. */
	uint64_t records;
	/* They have paid for a job on the runs below this id. */
	uint64_t paid_horizon;
};

struct partition {
	/* The newest of `runs` if that takes writes, or NULL. */
	struct run *active;
	/* Those that may hold its keys, oldest first. */
	struct run **runs;
	uint32_t run_count;
	/* A split has found too few keys, and no run was added since. */
	bool indivisible;
	struct scan_debt pmtables_debt;
	struct scan_debt tombstones_debt;
	struct key_buf lower;
};

struct buffer {
	struct pm *pm;
	struct buffer_policy policy;
	struct chunk_pool *chunks;
	struct run_pool pool;
	struct hot hot;
	/* By rank: oldest first. */
	struct run_list runs;

	struct radix radix;
	/* Indexed like the radix tree's bounds. */
	struct partition **partitions;
	struct pool partition_pool;
	struct partition **partitions_scratch;
	struct run **run_lists;
	/* Room to put new bounds together. */
	struct key *new_bounds;

	/* A run is frozen at this size. */
	uint64_t run_bytes_max;
	uint8_t *staging;
	/* Holds any value, within one turn. */
	uint8_t *scratch;
	/* What all runs count for against the capacity, how much of it is dead, and their
	 * tombstones. */
	uint64_t charge;
	uint64_t dead;
	uint64_t tombstones;
	/* What their pointers stand for, dead or not. */
	uint64_t large_bytes;
	/* Dead records are counted in a sample, as in segments. No put has been larger. */
	uint32_t sample_unit;
	uint32_t charge_max;

	struct log log;
	/* Of the last batch that is complete. */
	uint64_t batch_end_seq;
	/* No later record has left its run. */
	uint64_t retired_seq;
};

void buffer_init(struct buffer *buffer, struct chunk_pool *chunks, uint64_t run_bytes_max,
		 uint32_t hot_copies, struct arena *arena);

/* The most chunks that a batch of these records and bytes, of keys and values, can take. */
uint32_t buffer_chunks_for(const struct buffer *buffer, uint32_t records, uint64_t bytes);

/* Whether the batch can be appended now, and leave `spare_chunks` free. */
bool buffer_has_room(const struct buffer *buffer, uint32_t records, uint64_t bytes,
		     uint32_t spare_chunks);

/* What writers leave. */
static inline uint32_t
buffer_spare_runs(const struct buffer *buffer)
{
	return buffer->policy.spare_runs * buffer->partition_pool.count;
}

/*
 * Appends a record under the next sequence number. A batch is appended in one turn, after
 * buffer_has_room() and log_admit(). Readers may still need versions up to `keep_seq`. Fails only
 * on damage to PM.
 */
int buffer_append(struct buffer *buffer, struct record *record, const struct iovec *value,
		  int value_count, uint64_t keep_seq);

/* A record in a run. */
struct finding {
	struct record record;
	uint64_t offset;
	struct run *run;
};

/* Returns like leaf_find(). */
int buffer_find(struct buffer *buffer, const struct query *query, struct finding *found);

/* Counts what has expired by then as dead, or else doubts the count. */
void buffer_note_time(struct buffer *buffer, uint64_t time_ms);

/* No pointer in PM is older than this. */
uint64_t buffer_oldest_pointer(const struct buffer *buffer);

/* Ends the run's writes, if it still takes them. */
int buffer_freeze(struct buffer *buffer, struct run *run);

/* Takes in a frozen run, from recovery or a copy. */
int buffer_adopt(struct buffer *buffer, struct run *run);

/* Forgets a run that is on the device, or was copied. */
void buffer_retire(struct buffer *buffer, struct run *run);

/* Gives the partitions these bounds, which begin with the empty key. No record moves. */
int buffer_repartition(struct buffer *buffer, const struct key *bounds, uint32_t count);

/* Divides a partition at the quantiles of its keys, into at most this many parts. */
int buffer_split(struct buffer *buffer, uint32_t index, uint32_t parts);

/* Joins a partition and the next. */
int buffer_join(struct buffer *buffer, uint32_t index);

/* After recovery: makes up to this many partitions, with bounds in the gaps between runs. */
int buffer_follow_runs(struct buffer *buffer, uint32_t most);

static inline uint64_t
buffer_live_charge(const struct buffer *buffer)
{
	return buffer->charge - spdk_min(buffer->charge, buffer->dead);
}

/* Shared by the buffer's two files. */
struct partition *partition_create(struct buffer *buffer, struct key lower);
int buffer_locate(const struct buffer *buffer, struct run *run);
void buffer_list_run(struct buffer *buffer, struct run *run);

/* Runs that begin later have this id or a greater one. */
static inline uint64_t
buffer_run_horizon(const struct buffer *buffer)
{
	return buffer->chunks->next_generation;
}

static inline bool
buffer_has_runs_before(const struct buffer *buffer, uint64_t horizon)
{
	return !TAILQ_EMPTY(&buffer->runs) && TAILQ_FIRST(&buffer->runs)->tail.rank < horizon;
}

#endif
