/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/pool.h"

static void
pool_init_over(struct pool *pool, struct arena *arena, uint32_t count, size_t object_bytes,
	       void *objects)
{
	*pool = (struct pool){
		.objects = objects,
		.object_bytes = object_bytes,
		.count = count,
		.free = count,
	};
	ARENA_ARRAY(arena, pool->returned, count);
}

void
pool_init(struct pool *pool, struct arena *arena, uint32_t count, size_t object_bytes)
{
	pool_init_over(pool, arena, count, object_bytes, arena_take(arena, count, object_bytes));
}

void
pool_init_dma(struct pool *pool, struct arena *arena, uint32_t count, size_t object_bytes)
{
	pool_init_over(pool, arena, count, object_bytes,
		       arena_take_dma(arena, count * object_bytes));
}

bool
pool_admit(struct pool *pool, const void *who, uint32_t count)
{
	assert(count <= pool->count);
	if (pool->first_in_line != NULL && pool->first_in_line != who) {
		return count == 0;
	}
	pool->first_in_line = count <= pool->free ? NULL : who;
	return count <= pool->free;
}
