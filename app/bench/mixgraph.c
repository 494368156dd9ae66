/* SPDX-License-Identifier: BSD-3-Clause */

#include "mixgraph.h"

#include "spdk/util.h"

/* Each is named after db_bench's option. */
#define MIX_GET_PERCENT 83U
#define MIX_PUT_PERCENT 14U
#define KEYRANGE_DIST_A 14.18
#define KEYRANGE_DIST_B (-2.917)
#define KEYRANGE_DIST_C 0.0164
#define KEYRANGE_DIST_D (-0.08082)
#define KEY_DIST_A 0.002312
#define KEY_DIST_B 0.3467
#define VALUE_K 0.2615
#define VALUE_SIGMA 25.45
#define ITER_K 2.517
#define ITER_SIGMA 14.236

/* Above 0, and up to 1. */
static double
chance(uint64_t word)
{
	return (double)((word >> 11) + 1) * 0x1p-53;
}

/* A draw from the generalized Pareto distribution. As in db_bench, its tail wraps at `limit`. */
static uint64_t
pareto(uint64_t word, double shape, double scale, uint64_t limit)
{
	double draw = ceil(scale / shape * (pow(chance(word), -shape) - 1));

	return (uint64_t)(draw < (double)limit ? draw : fmod(draw, (double)limit));
}

void
mixgraph_init(struct mixgraph *mixgraph, uint64_t records, uint64_t seed)
{
	double sum = 0;

	mixgraph->records = records;
	for (uint32_t i = 0; i < MIXGRAPH_RANGES; i++) {
		sum += KEYRANGE_DIST_A * exp(KEYRANGE_DIST_B * (i + 1)) +
		       KEYRANGE_DIST_C * exp(KEYRANGE_DIST_D * (i + 1));
		mixgraph->weight_sums[i] = sum;
	}
	shuffle_init(&mixgraph->places, MIXGRAPH_RANGES, seed);
}

uint64_t
mixgraph_rank(const struct mixgraph *mixgraph, uint64_t word)
{
	double weight = chance(word) * mixgraph->weight_sums[MIXGRAPH_RANGES - 1];
	uint32_t range = 0;

	while (range < MIXGRAPH_RANGES - 1 && mixgraph->weight_sums[range] < weight) {
		range++;
	}

	uint64_t place = shuffle_apply(&mixgraph->places, range);
	uint64_t start = mixgraph->records * place / MIXGRAPH_RANGES;
	uint64_t end = mixgraph->records * (place + 1) / MIXGRAPH_RANGES;
	/* Within a range, popularity follows a power law, and popular keys are scattered. */
	uint64_t popularity =
		(uint64_t)ceil(pow(chance(scramble(~word)) / KEY_DIST_A, 1 / KEY_DIST_B));

	return start + random_below(scramble(popularity), end - start);
}

enum op_type
mixgraph_op_type(uint64_t word)
{
	uint64_t percent = random_below(word, 100);

	if (percent < MIX_GET_PERCENT) {
		return OP_GET;
	}
	return percent < MIX_GET_PERCENT + MIX_PUT_PERCENT ? OP_PUT : OP_SCAN;
}

uint64_t
mixgraph_scan_length(uint64_t word)
{
	uint64_t length = pareto(word, ITER_K, ITER_SIGMA, MIXGRAPH_SCAN_MAX);

	return spdk_max(length, 1U);
}

uint64_t
mixgraph_value_size(uint64_t word)
{
	uint64_t size = pareto(word, VALUE_K, VALUE_SIGMA, MIXGRAPH_VALUE_MAX);

	return spdk_max(size, MIXGRAPH_VALUE_MIN);
}
