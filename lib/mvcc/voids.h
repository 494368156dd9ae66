/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Voids: ranges in which a scan has met many deleted keys and no live one. Later scans jump over
 * them, so the head of a queue costs no more for all that was deleted before it. They are a cache
 * in DRAM. A put shortens the one that it lands in, so a void is empty for every view from its own
 * on.
 */

#ifndef LWCKV_MVCC_VOIDS_H
#define LWCKV_MVCC_VOIDS_H

#include "spdk/queue.h"

#include "mvcc/views.h"
#include "util/bounds.h"
#include "util/pool.h"

#define VOIDS_MAX 64U

struct void_range {
	struct bounds keys;
	/* Scans come to it from above, so a put leaves its upper part, and otherwise its lower. */
	bool reverse;
	uint64_t view;
	/* Some of its keys had not expired before this time. */
	uint64_t expired_ms;
	/* The count of uses at its last. */
	uint64_t used;
	LIST_ENTRY(void_range) link;
};

struct voids {
	/* In key order. No two touch. */
	struct void_range *ranges[VOIDS_MAX];
	uint32_t count;
	struct pool pool;
	/* For each scan that may find some: keys that no put has reached since its view. */
	LIST_HEAD(, void_range) watches;
	uint64_t uses;
	uint64_t hits;
};

void voids_init(struct voids *voids, struct arena *arena);

/* The caller has set its keys, its direction, and its view, which must be the present. */
static inline void
voids_watch(struct voids *voids, struct void_range *watch)
{
	LIST_INSERT_HEAD(&voids->watches, watch, link);
}

static inline void
voids_end_watch(struct void_range *watch)
{
	LIST_REMOVE(watch, link);
}

/* The watch's view has none of these keys. It narrows them to those that are still absent. */
void voids_add(struct voids *voids, const struct void_range *watch, struct bounds *keys);

/* The first void, in that direction, that overlaps the keys and holds at the view; or NULL. */
const struct void_range *voids_find(struct voids *voids, const struct bounds *keys, bool reverse,
				    struct view view);

void voids_fill_slowly(struct voids *voids, struct key key);

/* For every put, in the turn in which it gets its version. */
static inline void
voids_fill(struct voids *voids, struct key key)
{
	if (voids->count > 0 || !LIST_EMPTY(&voids->watches)) {
		voids_fill_slowly(voids, key);
	}
}

#endif
