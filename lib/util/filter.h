/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A blocked Bloom filter. A key touches one cache line, and each line has its own checksum, so
 * every probe can afford to check what it reads. About one absent key in 1000 passes.
 */

#ifndef LWCKV_UTIL_FILTER_H
#define LWCKV_UTIL_FILTER_H

#include "spdk/stdinc.h"

#define FILTER_LINE_BYTES 64U
#define FILTER_KEYS_PER_LINE 30U

enum filter_answer {
	FILTER_ABSENT,
	FILTER_MAYBE,
	/* The line is damaged, or not at hand. */
	FILTER_UNKNOWN,
};

static inline uint32_t
filter_lines(uint32_t keys)
{
	return keys / FILTER_KEYS_PER_LINE + 1;
}

/* Where the hash's line begins. */
static inline uint32_t
filter_offset(uint64_t hash, uint32_t lines)
{
	return (uint32_t)(((hash >> 32) * lines) >> 32) * FILTER_LINE_BYTES;
}

/* The filter starts as zeros. After the last key, crc_seal() each line. */
void filter_add(uint8_t *filter, uint32_t lines, uint64_t hash);

bool filter_line_holds(const uint8_t *line, uint32_t seed);
enum filter_answer filter_probe(const uint8_t *line, uint32_t seed, uint64_t hash);

#endif
