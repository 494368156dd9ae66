/* SPDX-License-Identifier: BSD-3-Clause */

#include "random.h"

#include "spdk/util.h"

#define SHUFFLE_FACTOR 0x9e3779b97f4a7c15ULL
#define SHUFFLE_ROUNDS 3
/* Beyond these, an integral stands for the sum of the ranks' weights. */
#define ZIPF_EXACT_RANKS 1000U

void
shuffle_init(struct shuffle *shuffle, uint64_t count, uint64_t seed)
{
	uint32_t bits = 64 - (uint32_t)__builtin_clzll((count - 1) | 1);
	uint64_t inverse = SHUFFLE_FACTOR;

	/* Each of Newton's steps doubles the bits that are right. */
	for (int i = 0; i < 5; i++) {
		inverse *= 2 - SHUFFLE_FACTOR * inverse;
	}
	*shuffle = (struct shuffle){count, (1ULL << bits) - 1, (bits + 1) / 2, scramble(seed + 1),
				    inverse};
}

/* The rounds permute the next power of two, and are repeated until they land below the count. */
uint64_t
shuffle_apply(const struct shuffle *shuffle, uint64_t number)
{
	do {
		for (int round = 0; round < SHUFFLE_ROUNDS; round++) {
			number += shuffle->key >> (13 * round);
			number = number * SHUFFLE_FACTOR & shuffle->mask;
			number ^= number >> shuffle->shift;
		}
	} while (number >= shuffle->count);
	return number;
}

uint64_t
shuffle_undo(const struct shuffle *shuffle, uint64_t number)
{
	do {
		for (int round = SHUFFLE_ROUNDS - 1; round >= 0; round--) {
			number ^= number >> shuffle->shift;
			number *= shuffle->inverse;
			number = (number - (shuffle->key >> (13 * round))) & shuffle->mask;
		}
	} while (number >= shuffle->count);
	return number;
}

/* The method of Gray et al., which YCSB uses: two exact ranks, and a power law for the rest. */
void
zipf_init(struct zipf *zipf, uint64_t count, double theta)
{
	uint64_t exact = spdk_min(count, ZIPF_EXACT_RANKS);
	double rise = 1 - theta;
	double sum = (pow((double)count + 0.5, rise) - pow((double)exact + 0.5, rise)) / rise;

	for (uint64_t rank = 1; rank <= exact; rank++) {
		sum += pow((double)rank, -theta);
	}
	zipf->count = count;
	zipf->first = 1 / sum;
	zipf->first_two = count > 2 ? (1 + pow(2, -theta)) / sum : 1;
	zipf->slope = count > 2 ? (1 - pow(2 / (double)count, rise)) / (1 - zipf->first_two) : 0;
	zipf->power = 1 / rise;
}

uint64_t
zipf_rank(const struct zipf *zipf, uint64_t word)
{
	double chance = (double)(word >> 11) * 0x1p-53;

	if (chance < zipf->first_two) {
		return chance >= zipf->first;
	}

	double rank = (double)zipf->count * pow(1 - zipf->slope * (1 - chance), zipf->power);

	return spdk_min((uint64_t)rank, zipf->count - 1);
}
