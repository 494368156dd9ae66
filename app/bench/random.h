/* SPDX-License-Identifier: BSD-3-Clause */

/* Random choices as functions of a number, so that any thread or engine makes the same ones. */

#ifndef LWCKV_BENCH_RANDOM_H
#define LWCKV_BENCH_RANDOM_H

#include "spdk/stdinc.h"

/* YCSB's. */
#define ZIPF_THETA 0.99

/* A bijection. */
static inline uint64_t
scramble(uint64_t x)
{
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93ULL;
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93ULL;
	return x ^ x >> 32;
}

/* Scales a random word to below `count`. */
static inline uint64_t
random_below(uint64_t word, uint64_t count)
{
	return (uint64_t)((unsigned __int128)word * count >> 64);
}

/* A random order of the numbers below `count`, which takes no memory. */
struct shuffle {
	uint64_t count;
	uint64_t mask;
	uint32_t shift;
	uint64_t key;
	uint64_t inverse;
};

void shuffle_init(struct shuffle *shuffle, uint64_t count, uint64_t seed);
uint64_t shuffle_apply(const struct shuffle *shuffle, uint64_t number);
uint64_t shuffle_undo(const struct shuffle *shuffle, uint64_t number);

/* Ranks below `count`, with 0 the likeliest. spdk_zipf has state, and ignores its seed. */
struct zipf {
	uint64_t count;
	/* The chances of rank 0, and of ranks 0 and 1. */
	double first;
	double first_two;
	double slope;
	double power;
};

void zipf_init(struct zipf *zipf, uint64_t count, double theta);
uint64_t zipf_rank(const struct zipf *zipf, uint64_t word);

#endif
