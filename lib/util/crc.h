/* SPDX-License-Identifier: BSD-3-Clause */

/* CRC32C without the customary inversions. Every use starts from a seed that names its place. */

#ifndef LWCKV_UTIL_CRC_H
#define LWCKV_UTIL_CRC_H

#include "spdk/stdinc.h"
#include "spdk/crc32.h"

#include "util/coding.h"

#ifdef __SSE4_2__
#include <nmmintrin.h>
#endif

static inline uint32_t
crc_word(uint32_t seed, uint64_t word)
{
#ifdef __SSE4_2__
	return (uint32_t)_mm_crc32_u64(seed, word);
#else
	return spdk_crc32c_update(&word, sizeof(word), seed);
#endif
}

static inline uint32_t
crc_bytes(uint32_t seed, const void *data, size_t bytes)
{
#ifdef __SSE4_2__
	/* For headers and keys, calling ISA-L costs more than the work. */
	if (bytes <= 128) {
		const uint8_t *at = data;

		for (; bytes >= 8; bytes -= 8, at += 8) {
			seed = crc_word(seed, load_u64(at));
		}
		if (bytes >= 4) {
			seed = _mm_crc32_u32(seed, load_u32(at));
			bytes -= 4;
			at += 4;
		}
		for (; bytes > 0; bytes--) {
			seed = _mm_crc32_u8(seed, *at++);
		}
		return seed;
	}
#endif
	return spdk_crc32c_update(data, bytes, seed);
}

/* For a unit whose first four bytes are the checksum of the rest. */
static inline void
crc_seal(uint32_t seed, void *unit, size_t bytes)
{
	store_u32(unit, crc_bytes(seed, (uint8_t *)unit + 4, bytes - 4));
}

static inline bool
crc_equal(uint32_t computed, uint32_t stored)
{
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
	/* Checksums must not shield the parsers from a fuzzer. What was never written still fails.
	 */
	return stored != 0 || computed == 0;
#else
	return stored == computed;
#endif
}

static inline bool
crc_holds(uint32_t seed, const void *unit, size_t bytes)
{
	return crc_equal(crc_bytes(seed, (const uint8_t *)unit + 4, bytes - 4), load_u32(unit));
}

#endif
