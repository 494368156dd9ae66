/* SPDX-License-Identifier: BSD-3-Clause */

/* A running job: hands out a workload's operations to any engine's threads, and checks them. */

#ifndef LWCKV_BENCH_JOB_H
#define LWCKV_BENCH_JOB_H

#include "dataset.h"
#include "mixgraph.h"
#include "stream.h"
#include "workload.h"

#include "spdk/histogram_data.h"
#include "spdk/util.h"

static inline uint64_t
clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SPDK_SEC_TO_NSEC + (uint64_t)now.tv_nsec;
}

/* What one thread has done. Others may read `ops` meanwhile. */
struct tally {
	_Atomic uint64_t ops;
	uint64_t writes;
	/* Records that gets and scans returned. */
	uint64_t found;
	/* Of the keys and values that `ops` moved, and of all that were written. */
	uint64_t bytes;
	uint64_t written_bytes;
	uint64_t end_ns;
	struct spdk_histogram_data *read_ns;
	struct spdk_histogram_data *write_ns;
};

/* False if there is no memory. It needs tally_fini() either way. */
bool tally_init(struct tally *tally);
void tally_fini(struct tally *tally);
void tally_add(struct tally *sum, const struct tally *tally);

#define JOB_HOT_KEYS 10U

struct job {
	const struct job_options *options;
	struct dataset *dataset;
	/* NULL unless the workload uses them. */
	struct streams *streams;
	uint64_t salt;
	/* The records that there were at the start, and where sequential order begins. */
	uint64_t records;
	uint64_t origin;
	struct zipf zipf;
	struct shuffle shuffle;
	struct mixgraph mixgraph;
	/* Where the first record lies. Each scan for it would take too long to work that out. */
	struct scan_check first;
	uint64_t op_limit;
	uint64_t start_ns;
	uint64_t end_ns;
	_Atomic bool stopping;
	_Atomic uint64_t errors;
	/* How many numbers of operations a lane takes at once. */
	uint64_t claim_ops;
	/* The operations that were handed out, and those of the writer. */
	_Alignas(64) _Atomic uint64_t issued;
	uint64_t writer_issued;
	/* The writes of each hot key. */
	struct {
		_Atomic uint64_t started;
		_Atomic uint64_t ended;
	} hot[JOB_HOT_KEYS];
};

/* The engine's runner zeroes it and sets `lane` and `of_writer`, and then uses it over and over. */
struct op {
	/* Which of the operations in flight it is. */
	uint64_t lane;
	/* The numbers that it has taken and not yet used. */
	uint64_t claimed;
	uint64_t claimed_end;
	/* Of its present step. */
	enum op_type type;
	bool of_writer;
	bool failed;
	uint64_t record;
	/* With a rate, when it is due. */
	uint64_t start_ns;
	uint64_t read_bytes;
	uint64_t written_bytes;
	uint64_t found;
	char key[BENCH_KEY_BYTES];
	/* A range delete stops below this key. */
	char end[BENCH_KEY_BYTES];
	struct value value;
	uint64_t get_state;
	/* The records that a scan still wants. */
	uint64_t scan_left;
	struct scan_check scan;
	/* Its stream, and there the next record of a scan or the end of a range delete. */
	uint64_t series;
	uint64_t position;
	/* Which of its lane's streams comes next. */
	uint64_t turn;
};

static inline bool
op_is_get(const struct op *op)
{
	return op->type == OP_GET || op->type == OP_GET_MISSING || op->type == OP_MODIFY;
}

/* As the run's job with this index. */
void job_init(struct job *job, const struct options *options, uint32_t index,
	      struct dataset *dataset, struct streams *streams);

void job_start_clock(struct job *job);

/* Ends the job early, and prints its first error. */
void job_fail(struct job *job, const char *message);

/* Gives an operation its number and its start_ns, which may be ahead. False at the job's end. */
bool job_schedule(struct job *job, struct op *op, uint64_t now_ns, uint64_t *number);

/* Makes that operation, once it is due. False if the job has failed. */
bool job_prepare(struct job *job, struct op *op, uint64_t number);

/* A get's result: NULL for an absent key. OP_MODIFY then becomes its put. */
void job_got(struct job *job, struct op *op, const void *data, size_t size);

/* Each record of a scan, in turn. */
void job_scanned(struct job *job, struct op *op, const char *key, size_t key_len, const void *data,
		 size_t size);

/* The counter after an add. */
void job_added(struct job *job, struct op *op, int64_t sum);

/* After a write or a whole scan has succeeded. True if `op` has turned into its next step. */
bool job_continue(struct job *job, struct op *op);

/* `error` is NULL, or the engine's. */
void job_finish(struct job *job, struct op *op, const char *error, struct tally *tally,
		uint64_t now_ns);

#endif
