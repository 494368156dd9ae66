/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The model of a social graph's store that RocksDB's db_bench calls mixgraph, with the parameters
 * that it is commonly run with. Each choice is a function of a random word.
 */

#ifndef LWCKV_BENCH_MIXGRAPH_H
#define LWCKV_BENCH_MIXGRAPH_H

#include "random.h"
#include "workload.h"

#define MIXGRAPH_RANGES 30U
#define MIXGRAPH_SCAN_MAX 10000U
#define MIXGRAPH_VALUE_MIN 10U
#define MIXGRAPH_VALUE_MAX 1024U

/* The keys are cut into equal ranges, of which one takes four fifths of the operations. */
struct mixgraph {
	uint64_t records;
	/* The sums of the ranges' weights, from the hottest on; and their places among the keys. */
	double weight_sums[MIXGRAPH_RANGES];
	struct shuffle places;
};

void mixgraph_init(struct mixgraph *mixgraph, uint64_t records, uint64_t seed);

/* A key's place in key order. */
uint64_t mixgraph_rank(const struct mixgraph *mixgraph, uint64_t word);

enum op_type mixgraph_op_type(uint64_t word);
uint64_t mixgraph_scan_length(uint64_t word);
uint64_t mixgraph_value_size(uint64_t word);

#endif
