/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lost ranges: keys that a job found damaged, and left behind. An older version of such a key may
 * remain, or none, so a key there is an error until it is written or deleted again.
 */

#ifndef LWCKV_MANIFEST_LOSS_H
#define LWCKV_MANIFEST_LOSS_H

#include "manifest/geometry.h"
#include "util/key.h"

struct loss {
	/* What was lost had no later version than this. */
	uint64_t seq;
	/* From `lower` to below `upper`. An empty key is no bound. */
	struct key lower;
	struct key upper;
};

/* What a range counts for besides its keys, and the most that one can. */
#define LOSS_BYTES 64U
#define LOSS_BYTES_MAX (LOSS_BYTES + 2 * (KEY_BYTES_MAX + 1))

struct losses {
	uint32_t count;
	/* Of EDIT_LOSSES_BYTES. */
	uint32_t used_bytes;
	struct loss ranges[EDIT_LOSSES_BYTES / LOSS_BYTES];
	/* In the order of the ranges. */
	uint8_t keys[EDIT_LOSSES_BYTES];
};

/* Joins the range to one that it touches, if there is one. Returns false if there is no room. */
bool losses_add(struct losses *losses, struct key lower, struct key upper, uint64_t seq);

/* Drops the ranges that `is_cleared` says so of, and takes their room back. */
void losses_drop(struct losses *losses,
		 bool (*is_cleared)(const struct loss *loss, const void *arg), const void *arg);

/* Whether any lies among the keys from `lower` to below `upper`. */
bool losses_overlap(const struct losses *losses, struct key lower, struct key upper);

/* Whether a version of the key later than `seq` may be lost. With 0: any version. */
bool losses_hide(const struct losses *losses, struct key key, uint64_t seq);

static inline bool
loss_holds(const struct loss *loss, struct key key)
{
	return key_compare(key, loss->lower) >= 0 && key_is_below(key, loss->upper);
}

#endif
