/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/chunk.h"

#include "spdk/util.h"

#include "util/crc.h"

static uint64_t
chunk_label_offset(uint32_t chunk)
{
	return CHUNK_LABELS_OFFSET + (uint64_t)chunk * sizeof(struct chunk_label);
}

static void
chunk_put(struct chunk_pool *pool, uint32_t chunk)
{
	pool->chunks[chunk] = (struct chunk){.next = pool->free_head};
	pool->free_head = chunk;
	pool->free++;
}

static void
chunk_own(struct chunk_pool *pool, uint32_t chunk, uint64_t generation)
{
	pool->chunks[chunk] = (struct chunk){
		.next = CHUNK_NONE,
		.seed = crc_word(pool->pm->salt, generation),
		.claimed = true,
	};
}

void
chunk_pool_init(struct chunk_pool *pool, struct pm *pm, struct arena *arena)
{
	const struct pm_layout *layout = &pm->superblock.layout;

	*pool = (struct chunk_pool){
		.pm = pm,
		.base = layout->chunks_offset,
		.shift = spdk_u32log2(layout->chunk_bytes),
		.chunk_bytes = layout->chunk_bytes,
		.count = layout->chunk_count,
		.free_head = CHUNK_NONE,
	};
	ARENA_ARRAY(arena, pool->chunks, pool->count);
}

const struct chunk_label *
chunk_label(const struct chunk_pool *pool, uint32_t chunk)
{
	const struct chunk_label *label = pm_at(pool->pm, chunk_label_offset(chunk));

	return crc_holds(crc_word(pool->pm->salt, chunk), label, sizeof(*label)) ? label : NULL;
}

void
chunk_claim(struct chunk_pool *pool, uint32_t chunk)
{
	const struct chunk_label *label = pm_at(pool->pm, chunk_label_offset(chunk));

	chunk_own(pool, chunk, label->generation);
}

void
chunk_pool_start(struct chunk_pool *pool, uint64_t epoch)
{
	pool->next_generation = epoch << FORMAT_EPOCH_SHIFT;
	for (uint32_t chunk = pool->count; chunk-- > 0;) {
		if (!pool->chunks[chunk].claimed) {
			chunk_put(pool, chunk);
		}
	}
}

uint32_t
chunk_take(struct chunk_pool *pool, struct chunk_label *label)
{
	uint32_t chunk = pool->free_head;
	uint64_t generation = pool->next_generation++;

	assert(pool->free > 0);
	pool->free_head = pool->chunks[chunk].next;
	pool->free--;
	chunk_own(pool, chunk, generation);
	if (label != NULL) {
		label->generation = generation;
		crc_seal(crc_word(pool->pm->salt, chunk), label, sizeof(*label));
		pm_write(pool->pm, chunk_label_offset(chunk), label, sizeof(*label));
	}
	return chunk;
}

void
chunk_put_chain(struct chunk_pool *pool, uint32_t first)
{
	while (first != CHUNK_NONE) {
		uint32_t next = pool->chunks[first].next;

		chunk_put(pool, first);
		first = next;
	}
}

void
chunk_pool_forget(struct chunk_pool *pool)
{
	memset(pool->chunks, 0, pool->count * sizeof(pool->chunks[0]));
	pool->free = 0;
	pool->free_head = CHUNK_NONE;
}
