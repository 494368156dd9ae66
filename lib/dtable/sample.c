/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/sample.h"

/* After its checksum a line has ten entries: 24 bits of the hash, a quarter of the charge in 23
 * more, and SAMPLE_LARGE.
 */
#define SAMPLE_ENTRY_BYTES 6U
#define SAMPLE_FIELD_BITS 24
#define SAMPLE_FIELD_MASK ((1U << SAMPLE_FIELD_BITS) - 1)
#define SAMPLE_FIELD_LARGE (1U << (SAMPLE_FIELD_BITS - 1))
/* About one key in a thousand is then left out of a full line. */
#define SAMPLE_KEYS_PER_LINE 4U

static uint64_t
sample_entry(const uint8_t *line, uint32_t at)
{
	uint64_t entry = 0;

	memcpy(&entry, line + at, SAMPLE_ENTRY_BYTES);
	return entry;
}

static uint32_t
sample_weight(uint64_t entry)
{
	return (uint32_t)(entry >> SAMPLE_FIELD_BITS) & ~SAMPLE_FIELD_LARGE;
}

uint32_t
sample_lines(uint32_t keys)
{
	return (keys + SAMPLE_KEYS_PER_LINE - 1) / SAMPLE_KEYS_PER_LINE;
}

void
sample_add(uint8_t *sample, uint32_t lines, uint64_t hash, uint32_t charge)
{
	uint8_t *line = sample + filter_offset(hash, lines);
	uint64_t field = ((charge & ~SAMPLE_LARGE) + 2) / 4 |
			 (charge & SAMPLE_LARGE ? SAMPLE_FIELD_LARGE : 0);
	uint64_t entry = (hash & SAMPLE_FIELD_MASK) | field << SAMPLE_FIELD_BITS;

	/* Each place keeps the heavier, so a full line loses its lightest. */
	for (uint32_t at = 4; at < FILTER_LINE_BYTES && entry != 0; at += SAMPLE_ENTRY_BYTES) {
		uint64_t held = sample_entry(line, at);

		if (sample_weight(entry) > sample_weight(held)) {
			memcpy(line + at, &entry, SAMPLE_ENTRY_BYTES);
			entry = held;
		}
	}
}

uint32_t
sample_find(const uint8_t *line, uint64_t hash)
{
	for (uint32_t at = 4; at < FILTER_LINE_BYTES; at += SAMPLE_ENTRY_BYTES) {
		uint64_t entry = sample_entry(line, at);

		if (((entry ^ hash) & SAMPLE_FIELD_MASK) == 0) {
			return sample_weight(entry) * 4 |
			       (entry >> SAMPLE_FIELD_BITS & SAMPLE_FIELD_LARGE ? SAMPLE_LARGE : 0);
		}
	}
	return 0;
}
