/* SPDX-License-Identifier: BSD-3-Clause */

/* Little-endian integers and varints. */

#ifndef LWCKV_UTIL_CODING_H
#define LWCKV_UTIL_CODING_H

#include "spdk/stdinc.h"
#include "spdk/likely.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "media structs are used in place");

#define VARINT_BYTES_MAX 10

static inline uint32_t
load_u32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint64_t
load_u64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline void
store_u32(void *to, uint32_t value)
{
	memcpy(to, &value, sizeof(value));
}

/* Returns the end of what it wrote. */
static inline uint8_t *
varint_put(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7) {
		*to++ = (uint8_t)value | 0x80;
	}
	*to++ = (uint8_t)value;
	return to;
}

/* Reads untrusted bytes. Past their end it gives zeros and sets `bad`, so check once, at the end.
 */
struct decoder {
	const uint8_t *at;
	const uint8_t *end;
	bool bad;
};

static inline uint64_t
decode_varint(struct decoder *in)
{
	uint64_t value = 0;

	if (spdk_likely(in->at < in->end && *in->at < 0x80)) {
		return *in->at++;
	}
	for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		uint8_t byte = *in->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80) {
			return value;
		}
	}
	in->bad = true;
	return 0;
}

/* Signed numbers are stored with their sign in the lowest bit. */
static inline uint64_t
zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t
unzigzag(uint64_t value)
{
	return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

static inline uint64_t
decode_bounded(struct decoder *in, uint64_t max)
{
	uint64_t value = decode_varint(in);

	if (spdk_unlikely(value > max)) {
		in->bad = true;
		return 0;
	}
	return value;
}

/* The bytes may be read only if `bad` is still unset. */
static inline const uint8_t *
decode_bytes(struct decoder *in, uint64_t count)
{
	const uint8_t *bytes = in->at;

	if (spdk_unlikely(count > (uint64_t)(in->end - in->at))) {
		in->bad = true;
	} else {
		in->at += count;
	}
	return bytes;
}

static inline uint64_t
round_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t
round_down(uint64_t value, uint64_t power_of_two)
{
	return value & ~(power_of_two - 1);
}

static inline uint64_t
clamp(uint64_t value, uint64_t low, uint64_t high)
{
	value = value > high ? high : value;
	return value < low ? low : value;
}

#endif
