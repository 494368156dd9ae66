/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A segment's sample of its keys, with their charges. A key is in it with a chance in proportion to
 * its charge, up to the store's unit, and then stands for a unit at least. So whatever the sizes,
 * the samples that later writes hit add up to an unbiased estimate of what those writes made dead.
 */

#ifndef LWCKV_DTABLE_SAMPLE_H
#define LWCKV_DTABLE_SAMPLE_H

#include "util/filter.h"

#define SAMPLES_PER_TABLE 256U

/* In a charge: the value is in value tables. */
#define SAMPLE_LARGE (1U << 31)

static inline uint32_t
sample_unit(uint64_t table_bytes)
{
	return (uint32_t)(table_bytes / SAMPLES_PER_TABLE);
}

uint32_t sample_lines(uint32_t keys);

/* Lines are found and sealed like a filter's, and start as zeros. */
void sample_add(uint8_t *sample, uint32_t lines, uint64_t hash, uint32_t charge);

/* Gives the key's charge, or 0, from a checked line. */
uint32_t sample_find(const uint8_t *line, uint64_t hash);

#endif
