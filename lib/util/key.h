/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys: their order, their hash, and the records that carry them. */

#ifndef LWCKV_UTIL_KEY_H
#define LWCKV_UTIL_KEY_H

#include "spdk/stdinc.h"
#include "spdk/util.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "util/coding.h"

#define KEY_BYTES_MAX 4096U
#define VALUE_BYTES_MAX (16U << 20)
/* The longest value that can lie with its key. */
#define INLINE_BYTES_MAX (128U << 10)
/* What a record counts for against the capacity, besides its key and value. */
#define RECORD_CHARGE_BYTES 48U

/* Borrowed bytes. The empty key is below every real one. */
struct key {
	const uint8_t *bytes;
	uint32_t len;
};

#define KEY_LOWEST ((struct key){(const uint8_t *)"", 0})

#define KEY_LEAST ((struct key){(const uint8_t *)"", 1})

/* A copy. One byte more than a key can have lets it hold the successor of any key. */
struct key_buf {
	uint32_t len;
	uint8_t bytes[KEY_BYTES_MAX + 1];
};

/* Stored on both media, in two bits. */
enum record_kind {
	RECORD_PUT = 0,
	RECORD_DELETE = 1,
	/* A put whose value is in value tables. In its place is a pointer, which starts with its
	 * size. */
	RECORD_POINTER = 2,
	RECORD_KINDS,
};

/* Beside the stored kind: the record has a time of expiry. */
#define RECORD_EXPIRES 4U

/* A later record belongs to the same batch. */
#define RECORD_BATCH_GOES_ON 1U
/* It is the copy of a record whose value was damaged. */
#define RECORD_DAMAGED 2U
/* A put whose value goes to a value table when it is flushed. */
#define RECORD_STAGED 4U
/* A delete of all keys from its own to below its value. */
#define RECORD_RANGE 8U

struct record {
	struct key key;
	uint64_t seq;
	uint32_t value_bytes;
	enum record_kind kind;
	/* The size of the value that a pointer stands for. Otherwise 0. */
	uint32_t large_bytes;
	/* Only the buffer and the log have any. */
	uint8_t flags;
	/* From this time of the store's clock on, it is like a tombstone. 0 is never. */
	uint64_t expires_ms;
};

static inline bool
record_has_expired(const struct record *record, uint64_t time_ms)
{
	return spdk_unlikely(record->expires_ms != 0) && record->expires_ms <= time_ms;
}

static inline uint8_t
record_stored_kind(const struct record *record)
{
	return record->kind | (record->expires_ms != 0 ? RECORD_EXPIRES : 0);
}

#define POINTER_SIZE_BYTES 4U
#define POINTER_BYTES_MAX (28U << 10)

/* Takes a pointer's size from its start. Returns false if the record makes no sense. */
static inline bool
record_read_size(struct record *record, const uint8_t *value)
{
	record->large_bytes = 0;
	if (spdk_likely(record->kind != RECORD_POINTER)) {
		return record->kind < RECORD_KINDS;
	}
	if (record->value_bytes <= POINTER_SIZE_BYTES || record->value_bytes > POINTER_BYTES_MAX) {
		return false;
	}
	record->large_bytes = load_u32(value);
	return record->large_bytes > 0 && record->large_bytes <= VALUE_BYTES_MAX;
}

/* Of the value that was put. */
static inline uint32_t
record_size(const struct record *record)
{
	return record->kind == RECORD_POINTER ? record->large_bytes : record->value_bytes;
}

static inline struct key
key_of(const struct key_buf *buf)
{
	return (struct key){buf->bytes, buf->len};
}

static inline void
key_copy(struct key_buf *to, struct key key)
{
	memcpy(to->bytes, key.bytes, key.len);
	to->len = key.len;
}

/* The least key above this one. */
static inline void
key_copy_successor(struct key_buf *to, struct key key)
{
	key_copy(to, key);
	to->bytes[to->len++] = 0;
}

/* Makes it the least key above all that start with it, or the empty one if there is none. */
static inline void
key_pass_prefix(struct key_buf *key)
{
	while (key->len > 0 && ++key->bytes[key->len - 1] == 0) {
		key->len--;
	}
}

/* Gives a bound of one byte more than a key the length of one. It divides the keys as before. */
static inline void
key_shorten_bound(struct key_buf *bound)
{
	if (bound->len > KEY_BYTES_MAX) {
		bound->len = KEY_BYTES_MAX;
		key_pass_prefix(bound);
	}
}

/* The length of the prefix that two keys share. */
static inline uint32_t
key_shared(struct key a, struct key b)
{
	uint32_t most = spdk_min(a.len, b.len);
	uint32_t at = 0;

	for (; at + 8 <= most; at += 8) {
		uint64_t diff = load_u64(a.bytes + at) ^ load_u64(b.bytes + at);

		if (diff != 0) {
			return at + (uint32_t)__builtin_ctzll(diff) / 8;
		}
	}
	while (at < most && a.bytes[at] == b.bytes[at]) {
		at++;
	}
	return at;
}

/* The order of two keys whose shared length is known. */
static inline int
key_order(struct key a, struct key b, uint32_t shared)
{
	if (shared < a.len && shared < b.len) {
		return a.bytes[shared] - b.bytes[shared];
	}
	return (int)a.len - (int)b.len;
}

static inline int
key_compare(struct key a, struct key b)
{
	return key_order(a, b, key_shared(a, b));
}

/* For qsort(), of keys or of structs that start with one. */
static inline int
key_sort_order(const void *a, const void *b)
{
	return key_compare(*(const struct key *)a, *(const struct key *)b);
}

static inline bool
key_equal(struct key a, struct key b)
{
	return a.len == b.len && key_shared(a, b) == a.len;
}

static inline bool
key_starts_with(struct key key, struct key prefix)
{
	return key_shared(key, prefix) == prefix.len;
}

/* Whether a range that ends below `upper` leaves a gap before `lower`. An empty `upper` is no end.
 */
static inline bool
key_ends_before(struct key upper, struct key lower)
{
	return upper.len > 0 && key_compare(upper, lower) < 0;
}

/* Whether the key is below the end of such a range. */
static inline bool
key_is_below(struct key key, struct key upper)
{
	return upper.len == 0 || key_compare(key, upper) < 0;
}

/* The shortest key that is above `below` and not above `key`. */
static inline struct key
key_separator(struct key below, struct key key)
{
	return (struct key){key.bytes, key_shared(below, key) + 1};
}

/* Eight bytes from `skip` on, padded with zeros, as a number that sorts like them. */
static inline uint64_t
key_word(struct key key, uint32_t skip)
{
	uint64_t word = 0;

	if (key.len >= skip + 8) {
		return __builtin_bswap64(load_u64(key.bytes + skip));
	}
	for (uint32_t at = skip; at < key.len; at++) {
		word |= (uint64_t)key.bytes[at] << (56 - 8 * (at - skip));
	}
	return word;
}

/* Part of the format: the filters of segments depend on it. */
static inline uint64_t
key_hash(struct key key)
{
	return XXH3_64bits(key.bytes, key.len);
}

/* Asks for a key's newest version up to `view`. */
struct query {
	struct key key;
	uint64_t hash;
	uint64_t view;
	/* The latest range tombstone that it sees over the key, or 0. A source with only earlier
	 * versions is not read, so its damage costs nothing. */
	uint64_t erased_seq;
};

static inline struct query
query_newest(struct key key)
{
	return (struct query){key, key_hash(key), UINT64_MAX};
}

/* A key is in a sample if its charge is above this point, which is below the sample's unit. */
static inline uint32_t
sample_point(uint64_t hash, uint32_t unit)
{
	return (uint32_t)((hash * 0x9e3779b97f4a7c15ULL >> 32) * unit >> 32);
}

/* Keys ascend, and the versions of one key descend. */
static inline bool
record_before(const struct record *a, const struct record *b)
{
	int order = key_compare(a->key, b->key);

	return order < 0 || (order == 0 && a->seq > b->seq);
}

static inline uint64_t
record_charge(const struct record *record)
{
	return record->key.len + (uint64_t)record->value_bytes + RECORD_CHARGE_BYTES;
}

#endif
