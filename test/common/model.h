/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An ordered map with history, over a fixed, sorted set of keys. It knows what every key held at
 * every version, so it can judge reads that ran beside writes.
 */

#ifndef LWCKV_TEST_COMMON_MODEL_H
#define LWCKV_TEST_COMMON_MODEL_H

#include "common/test.h"
#include "lwckv/lwckv.h"

#define MODEL_DELETED UINT32_MAX
#define MODEL_VALUE_BYTES_MAX (16U << 20)

enum key_style {
	KEYS_RANDOM = 1,
	KEYS_SEQUENTIAL = 2,
	/* Short, and of few different bytes, so that many are prefixes of others. */
	KEYS_BINARY = 4,
	KEYS_LONG_PREFIX = 8,
	/* Of up to the longest size, differing only at their ends. */
	KEYS_HUGE = 16,
};

struct model_key {
	uint8_t *bytes;
	uint32_t len;
	/* Its newest write, or 0. */
	uint32_t newest;
};

struct model_write {
	uint64_t version;
	uint32_t key;
	uint32_t size;
	/* The key's write before this one, or 0. */
	uint32_t older;
	bool ends_batch;
	/* The version that its value was first written under, or 0 for a counter. */
	uint64_t content;
	int64_t number;
	/* 0 for never. */
	uint64_t expires_ms;
};

static inline bool
model_is_live(const struct model_write *write, uint64_t time_ms)
{
	return write->size != MODEL_DELETED &&
	       (write->expires_ms == 0 || write->expires_ms > time_ms);
}

struct model {
	struct model_key *keys;
	uint32_t key_count;
	/* From 1. The first is the state of a key that was never written. */
	struct model_write *writes;
	uint32_t write_count;
	uint32_t write_capacity;
	uint64_t last_version;
	uint64_t live_charge;
};

/* `styles` is a mask. There may be fewer keys than asked for, as doubles are dropped. */
void model_init(struct model *model, uint64_t seed, unsigned styles, uint32_t keys);
void model_free(struct model *model);

/* Records a write under the next version. */
struct model_write *model_write(struct model *model, uint32_t key, uint32_t size, bool ends_batch);

/* The same for deletes of the keys `first` to before `end`, which share their version. */
void model_delete_range(struct model *model, uint32_t first, uint32_t end, bool ends_batch);

/* Forgets the last write. */
void model_pop(struct model *model);

/* Forgets the writes above the version. */
void model_roll_back(struct model *model, uint64_t version);

/* Undoes that, if nothing was written since. */
void model_roll_forward(struct model *model, uint32_t write_count);

/* The write that the key shows at the version. */
const struct model_write *model_at(const struct model *model, uint32_t key, uint64_t version);

/* Its value. A counter's is valid until the next call. */
const uint8_t *model_value(const struct model_write *write);

/* The first key that is not below this one. */
uint32_t model_find(const struct model *model, const void *key, size_t len);

struct model_get {
	uint32_t key;
	/* What was asked for, and where it is. */
	uint32_t offset;
	uint32_t bytes;
	const uint8_t *value;
};

/* A get must show what the key held at some version in this span, at the result's time. */
void model_check_get(const struct model *model, const struct model_get *get, uint64_t from,
		     uint64_t to, int rc, const struct lwckv_result *result);

/* The keys `first` to before `end`. */
struct model_scan {
	uint32_t first;
	uint32_t end;
	bool reverse;
};

/* A page must be the start of what they held at its version. Before damage, it may say that there
 * is more when there is not. */
void model_check_page(const struct model *model, const struct model_scan *scan,
		      const struct lwckv_item *items, const struct lwckv_result *result,
		      bool damaged);

#endif
