/* SPDX-License-Identifier: BSD-3-Clause */

#include "mvcc/voids.h"

void
voids_init(struct voids *voids, struct arena *arena)
{
	*voids = (struct voids){};
	pool_init(&voids->pool, arena, VOIDS_MAX, sizeof(struct void_range));
}

/* How many end before the key, with a gap. */
static uint32_t
voids_rank(const struct voids *voids, struct key key)
{
	uint32_t low = 0, high = voids->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (key_ends_before(key_of(&voids->ranges[middle]->keys.upper), key)) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

static void
voids_remove(struct voids *voids, uint32_t at)
{
	pool_put(&voids->pool, voids->ranges[at]);
	voids->count--;
	memmove(&voids->ranges[at], &voids->ranges[at + 1], (voids->count - at) * sizeof(void *));
}

static void
voids_evict(struct voids *voids)
{
	uint32_t oldest = 0;

	for (uint32_t at = 1; at < voids->count; at++) {
		oldest = voids->ranges[at]->used < voids->ranges[oldest]->used ? at : oldest;
	}
	voids_remove(voids, oldest);
}

void
voids_add(struct voids *voids, const struct void_range *watch, struct bounds *keys)
{
	uint64_t view = watch->view, expired_ms = watch->expired_ms;

	bounds_raise(keys, key_of(&watch->keys.lower));
	bounds_lower(keys, key_of(&watch->keys.upper));
	if (bounds_are_empty(keys)) {
		return;
	}
	/* It takes in those that it touches. */
	for (uint32_t at = voids_rank(voids, key_of(&keys->lower));
	     at < voids->count &&
	     !key_ends_before(key_of(&keys->upper), key_of(&voids->ranges[at]->keys.lower));
	     voids_remove(voids, at)) {
		const struct void_range *other = voids->ranges[at];

		if (key_compare(key_of(&other->keys.lower), key_of(&keys->lower)) < 0) {
			key_copy(&keys->lower, key_of(&other->keys.lower));
		}
		if (keys->upper.len > 0 &&
		    key_is_below(key_of(&keys->upper), key_of(&other->keys.upper))) {
			key_copy(&keys->upper, key_of(&other->keys.upper));
		}
		view = spdk_max(view, other->view);
		expired_ms = spdk_max(expired_ms, other->expired_ms);
	}
	if (voids->count == VOIDS_MAX) {
		voids_evict(voids);
	}

	struct void_range *range = pool_take(&voids->pool);
	uint32_t at = voids_rank(voids, key_of(&keys->lower));

	bounds_copy(&range->keys, keys);
	range->reverse = watch->reverse;
	range->view = view;
	range->expired_ms = expired_ms;
	range->used = ++voids->uses;
	memmove(&voids->ranges[at + 1], &voids->ranges[at], (voids->count++ - at) * sizeof(void *));
	voids->ranges[at] = range;
}

const struct void_range *
voids_find(struct voids *voids, const struct bounds *keys, bool reverse, struct view view)
{
	struct void_range *found = NULL;

	for (uint32_t at = voids_rank(voids, key_of(&keys->lower));
	     at < voids->count && (found == NULL || reverse) &&
	     key_is_below(key_of(&voids->ranges[at]->keys.lower), key_of(&keys->upper));
	     at++) {
		struct void_range *range = voids->ranges[at];

		if (range->view <= view.seq && range->expired_ms <= view.time_ms &&
		    key_is_below(key_of(&keys->lower), key_of(&range->keys.upper))) {
			found = range;
		}
	}
	if (found != NULL) {
		found->used = ++voids->uses;
		voids->hits++;
	}
	return found;
}

static void
void_fill(struct void_range *range, struct key key)
{
	if (!bounds_hold(&range->keys, key)) {
		return;
	}
	if (range->reverse) {
		key_copy_successor(&range->keys.lower, key);
	} else {
		key_copy(&range->keys.upper, key);
	}
}

void
voids_fill_slowly(struct voids *voids, struct key key)
{
	uint32_t at = voids_rank(voids, key);
	struct void_range *watch;

	LIST_FOREACH(watch, &voids->watches, link) {
		void_fill(watch, key);
	}
	if (at < voids->count) {
		void_fill(voids->ranges[at], key);
		if (bounds_are_empty(&voids->ranges[at]->keys)) {
			voids_remove(voids, at);
		}
	}
}
