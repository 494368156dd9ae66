/* SPDX-License-Identifier: BSD-3-Clause */

/* The workloads by name: the operations that each makes, and the keys that it takes. */

#ifndef LWCKV_BENCH_WORKLOAD_H
#define LWCKV_BENCH_WORKLOAD_H

#include "options.h"

enum op_type {
	OP_GET,
	OP_GET_MISSING,
	/* A get, which then turns into a put of its key. */
	OP_MODIFY,
	OP_SCAN,
	OP_PUT,
	OP_INSERT,
	OP_DELETE,
	OP_DELETE_RANGE,
	OP_ADD,
};

enum key_order {
	ORDER_DISTRIBUTION,
	/* These take each key once. */
	ORDER_RISING,
	ORDER_FALLING,
	ORDER_SERIES,
	ORDER_NUMBERED,
	ORDER_SHUFFLED,
	/* Always the lowest key. */
	ORDER_FIRST,
	ORDER_MIXGRAPH,
	/* These have keys of their own: see stream.h. */
	ORDER_QUEUE,
	ORDER_TIMESERIES,
	/* Ten keys of the job's own, below all others. */
	ORDER_HOT,
};

struct workload {
	const char *name;
	enum op_type type;
	enum key_order order;
	enum distribution distribution;
	/* So many operations in a hundred are of another type. */
	uint32_t other_percent;
	enum op_type other_type;
	/* It makes an operation for each record, whatever `runtime` and `ops` say. */
	bool sweeps;
	/* One more operation in flight overwrites keys, and is not counted with the rest. */
	bool has_writer;
	bool scans_vary;
};

/* NULL if there is none. */
const struct workload *workload_find(const char *name, size_t length);

/* The most records that one of the job's scans asks for, or 1 if it makes none. */
uint64_t workload_longest_scan(const struct job_options *options);

static inline bool
workload_has_streams(const struct workload *workload)
{
	return workload->order == ORDER_QUEUE || workload->order == ORDER_TIMESERIES;
}

#endif
