/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/filter.h"

#include "util/crc.h"

#define FILTER_PROBES 8
#define FILTER_CRC_BITS 32U
#define FILTER_BITS (FILTER_LINE_BYTES * 8 - FILTER_CRC_BITS)

static inline uint32_t
filter_next_bit(uint32_t *state)
{
	*state *= 0x9e3779b1U;
	return FILTER_CRC_BITS + (uint32_t)(((uint64_t)*state * FILTER_BITS) >> 32);
}

void
filter_add(uint8_t *filter, uint32_t lines, uint64_t hash)
{
	uint8_t *line = filter + filter_offset(hash, lines);
	uint32_t state = (uint32_t)hash;

	for (int i = 0; i < FILTER_PROBES; i++) {
		uint32_t bit = filter_next_bit(&state);

		line[bit / 8] |= 1U << (bit % 8);
	}
}

bool
filter_line_holds(const uint8_t *line, uint32_t seed)
{
	return crc_holds(seed, line, FILTER_LINE_BYTES);
}

enum filter_answer
filter_probe(const uint8_t *line, uint32_t seed, uint64_t hash)
{
	uint32_t state = (uint32_t)hash;
	uint32_t present = 1;

	if (!filter_line_holds(line, seed)) {
		return FILTER_UNKNOWN;
	}
	for (int i = 0; i < FILTER_PROBES; i++) {
		uint32_t bit = filter_next_bit(&state);

		present &= (uint32_t)line[bit / 8] >> (bit % 8);
	}
	return present ? FILTER_MAYBE : FILTER_ABSENT;
}
