/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Queues and time series. Each is a stream: keys that rise without end, of which the oldest are
 * deleted. They lie below the dataset's keys, so the dataset's scans never meet them.
 *
 * A job deals its streams out among its operations in flight, and none is shared. What a scan must
 * return is therefore known exactly, from two numbers.
 */

#ifndef LWCKV_BENCH_STREAM_H
#define LWCKV_BENCH_STREAM_H

#include "options.h"

struct job;
struct op;

/* It holds the positions from `head` to below `tail`. */
struct stream {
	uint64_t head;
	uint64_t tail;
} __attribute__((aligned(64)));

/* They last from one job to the next, like the dataset. */
struct streams {
	struct stream queues[BENCH_SERIES_MAX];
	struct stream series[BENCH_SERIES_MAX];
};

/* Makes an operation's first step. `op` has the type and scan length that the job has drawn. */
void stream_start(const struct job *job, struct op *op);

/* Notes that a step has succeeded, and makes the next. False if there is none. */
bool stream_advance(const struct job *job, struct op *op);

/* Returns NULL, or what is wrong with a scan's next record. */
const char *stream_check_item(const struct job *job, struct op *op, const char *key, size_t key_len,
			      const void *data, size_t size);

#endif
