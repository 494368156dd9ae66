/* SPDX-License-Identifier: BSD-3-Clause */

/* A fixed number of equal objects. The one returned last is taken first, while it is in cache. */

#ifndef LWCKV_UTIL_POOL_H
#define LWCKV_UTIL_POOL_H

#include "util/arena.h"

struct pool {
	uint8_t *objects;
	size_t object_bytes;
	uint32_t count;
	uint32_t free;
	/* Objects from here on have never been taken, so their memory is untouched. */
	uint32_t fresh;
	void **returned;
	/* The first who had to wait. Nobody overtakes it, or one who needs many would starve. */
	const void *first_in_line;
};

void pool_init(struct pool *pool, struct arena *arena, uint32_t count, size_t object_bytes);
void pool_init_dma(struct pool *pool, struct arena *arena, uint32_t count, size_t object_bytes);

/* Whether `who` may take `count` objects now. If not, it must ask again until it may. */
bool pool_admit(struct pool *pool, const void *who, uint32_t count);

/* The same for one who goes before all others. These must be few. */
static inline bool
pool_admit_first(struct pool *pool, const void *who, uint32_t count)
{
	pool->first_in_line = who;
	return pool_admit(pool, who, count);
}

/* For one who stops asking. */
static inline void
pool_leave(struct pool *pool, const void *who)
{
	if (pool->first_in_line == who) {
		pool->first_in_line = NULL;
	}
}

/* One must be free. It holds what its last user left. */
static inline void *
pool_take(struct pool *pool)
{
	uint32_t returned = pool->free - (pool->count - pool->fresh);

	assert(pool->free > 0);
	pool->free--;
	if (returned > 0) {
		return pool->returned[returned - 1];
	}
	return pool->objects + pool->fresh++ * pool->object_bytes;
}

static inline void
pool_put(struct pool *pool, void *object)
{
	pool->returned[pool->free++ - (pool->count - pool->fresh)] = object;
}

static inline void *
pool_object(const struct pool *pool, uint32_t index)
{
	return pool->objects + index * pool->object_bytes;
}

static inline uint32_t
pool_index(const struct pool *pool, const void *object)
{
	return (uint32_t)((size_t)((const uint8_t *)object - pool->objects) / pool->object_bytes);
}

#endif
