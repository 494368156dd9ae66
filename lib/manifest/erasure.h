/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Range tombstones. They stay in one list, outside the runs and the segments, until no record that
 * they cover is left.
 */

#ifndef LWCKV_MANIFEST_ERASURE_H
#define LWCKV_MANIFEST_ERASURE_H

#include "util/key.h"

struct erasure {
	/* It covers the earlier versions of the keys from `lower` to below `upper`. */
	uint64_t seq;
	struct key lower;
	struct key upper;
	/* The greatest `upper` of this one and those before it. */
	struct key reach;
};

/* What one counts for besides its keys, and all together: with a device, and without. */
#define ERASURE_BYTES 64U
#define ERASURES_BYTES (128U << 10)
#define ERASURES_BYTES_ALONE (24U << 10)

struct erasures {
	uint32_t count;
	uint32_t key_bytes;
	/* By `lower`. */
	struct erasure ranges[ERASURES_BYTES / ERASURE_BYTES];
	/* The keys are in one half, and move to the other when some are dropped. */
	uint32_t half;
	uint8_t keys[2][ERASURES_BYTES];
};

static inline uint32_t
erasures_bytes(const struct erasures *erasures)
{
	return erasures->count * ERASURE_BYTES + erasures->key_bytes;
}

/* Whether any key lies beyond it. */
bool erasure_has_end(const struct erasure *erasure);

/* One that is there already is ignored. Returns false if there is no room. */
bool erasures_add(struct erasures *erasures, struct key lower, struct key upper, uint64_t seq);

/* Makes `to`, which may be `from`, hold those that are later than `after` and not than `until`. */
void erasures_select(struct erasures *to, const struct erasures *from, uint64_t after,
		     uint64_t until);

/*
 * Of those that overlap the keys from `lower` to below `upper`, the latest up to `view`, or 0. An
 * empty `upper` is no bound.
 */
uint64_t erasures_within(const struct erasures *erasures, struct key lower, struct key upper,
			 uint64_t view);

/* The same of those that cover all these keys. */
uint64_t erasures_over(const struct erasures *erasures, struct key lower, struct key upper,
		       uint64_t view);

/* Of those that cover the key, the latest up to `seq`, or 0, and the next, or UINT64_MAX. */
struct erasure_span {
	uint64_t latest;
	uint64_t next;
};

struct erasure_span erasures_search(const struct erasures *erasures, struct key key, uint64_t seq);

static inline struct erasure_span
erasures_around(const struct erasures *erasures, struct key key, uint64_t seq)
{
	return spdk_likely(erasures->count == 0) ? (struct erasure_span){0, UINT64_MAX}
						 : erasures_search(erasures, key, seq);
}

static inline bool
erasures_hide(const struct erasures *erasures, const struct record *record)
{
	return erasures_around(erasures, record->key, record->seq).next != UINT64_MAX;
}

#endif
