/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keys and values, and what a read of each may return. Any thread may call.
 *
 * Records are numbered in the order in which fillrandom and then inserts write them. A shuffle
 * gives each of the first `records` a rank, and keys rise with the rank, so a scan can be checked
 * without an index. Later records are further generations, which lie between the ranks.
 */

#ifndef LWCKV_BENCH_DATASET_H
#define LWCKV_BENCH_DATASET_H

#include "options.h"
#include "random.h"

#include <stdatomic.h>

#define BENCH_KEY_BYTES 16
#define DATASET_RECORDS_MAX (1ULL << 36)
#define DATASET_STAMPS 4096U

struct dataset {
	uint64_t records;
	uint64_t value_min;
	uint64_t value_sizes;
	bool pareto_values;
	uint64_t salt;
	struct shuffle ranks;
	/* The part of the 64-bit key space that a rank has, and a generation within it. */
	uint64_t rank_width;
	uint64_t generation_width;
	uint8_t *noise;
	/* A word for each of `capacity` records, in a mapping of its own. */
	_Atomic uint64_t *states;
	uint64_t capacity;
	/* The records whose first write may have started, and those whose insert has ended. */
	_Atomic uint64_t count;
	_Atomic uint64_t settled;
	/*
	 * A scan sees the store as it was at some moment since its start, but is checked later. So
	 * scans are numbered, and a put that ends stamps its record with the latest number. Many
	 * records share a stamp.
	 */
	_Atomic uint64_t scans;
	_Atomic uint64_t stamps[DATASET_STAMPS];
};

/* False if there is no memory. */
bool dataset_init(struct dataset *dataset, const struct options *options);
void dataset_fini(struct dataset *dataset);

static inline void
dataset_prefetch(const struct dataset *dataset, uint64_t record)
{
	__builtin_prefetch(&dataset->states[record]);
}

/* In hex, so that keys have the order of their words. */
static inline void
key_from_word(uint64_t word, char *key)
{
	for (int i = 0; i < BENCH_KEY_BYTES; i++) {
		key[i] = "0123456789abcdef"[word >> (60 - 4 * i) & 15];
	}
}

void dataset_key(const struct dataset *dataset, uint64_t record, char *key);

/* One that is never written, and lies among the others. */
void dataset_missing_key(const struct dataset *dataset, uint64_t record, char *key);

/* A word that names the record and the write, and then a window into random bytes. */
struct value {
	uint64_t tag;
	struct iovec parts[2];
};

static inline size_t
value_size(const struct value *value)
{
	return value->parts[0].iov_len + value->parts[1].iov_len;
}

bool value_equals(const struct value *value, const void *data, size_t size);

/* What a record's put with this version writes. */
void dataset_value(const struct dataset *dataset, uint64_t record, uint32_t version,
		   struct value *value);

/* Takes a new record's number. False if there is none left. */
bool dataset_insert(struct dataset *dataset, uint64_t *record);

/* Below this number, no insert is in flight. */
uint64_t dataset_settled(struct dataset *dataset);

void dataset_start_put(struct dataset *dataset, uint64_t record, struct value *value);
void dataset_end_put(struct dataset *dataset, uint64_t record);

/* No other operation on the record may be in flight. */
void dataset_end_delete(struct dataset *dataset, uint64_t record);

/* What a get must not fall behind. */
uint64_t dataset_start_get(const struct dataset *dataset, uint64_t record);

/* The checks return NULL, or what is wrong. `data` is NULL for an absent key. */
const char *dataset_check_get(const struct dataset *dataset, uint64_t record, uint64_t start,
			      const void *data, size_t size);

/* No delete may be in flight with a scan. */
struct scan_check {
	/* The first place that it has not passed. */
	uint64_t rank;
	uint64_t generation;
	uint64_t settled;
	uint64_t number;
};

void dataset_start_scan(struct dataset *dataset, uint64_t record, struct scan_check *check);

/* For scans from the lowest key, until the next write. It passes the deleted keys in advance. */
void dataset_start_first_scan(struct dataset *dataset, struct scan_check *check);

const char *dataset_check_item(const struct dataset *dataset, struct scan_check *check,
			       const char *key, size_t key_len, const void *data, size_t size);

/* For a scan that has found no more keys. */
const char *dataset_check_end(const struct dataset *dataset, struct scan_check *check);

#endif
