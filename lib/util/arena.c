/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/arena.h"

#include "spdk/env.h"

#include "util/cause.h"
#include "util/coding.h"

#define ARENA_PAGE_BYTES 4096U
#define ARENA_HUGE_BYTES (2U << 20)

struct arena_block {
	struct arena_block *next;
	void *memory;
	/* NULL for memory that we have mapped. */
	void (*release)(void *memory);
	size_t mapped_bytes;
	size_t warm_bytes;
};

static void
arena_release(const struct arena_block *block)
{
	if (block->release != NULL) {
		block->release(block->memory);
	} else {
		munmap(block->memory, block->mapped_bytes);
	}
}

static void *
arena_keep(struct arena *arena, struct arena_block taken)
{
	struct arena_block *block = malloc(sizeof(*block));

	if (block == NULL) {
		arena_release(&taken);
		arena->rc = fail(-ENOMEM, "the process is out of memory");
		return NULL;
	}
	*block = taken;
	block->next = arena->blocks;
	arena->blocks = block;
	return block->memory;
}

void *
arena_take_sparse(struct arena *arena, size_t count, size_t size)
{
	/* A guard page follows, so that running off an array faults. */
	size_t bytes = round_up(count * size, ARENA_PAGE_BYTES);
	uint8_t *memory = mmap(NULL, bytes + ARENA_PAGE_BYTES, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED) {
		arena->rc = fail(-ENOMEM, "cannot reserve %zu bytes of address space", bytes);
		return NULL;
	}
	arena->bytes += bytes;
	mprotect(memory + bytes, ARENA_PAGE_BYTES, PROT_NONE);
	return arena_keep(arena,
			  (struct arena_block){NULL, memory, NULL, bytes + ARENA_PAGE_BYTES});
}

void *
arena_take(struct arena *arena, size_t count, size_t size)
{
	void *memory = arena_take_sparse(arena, count, size);

	if (memory != NULL) {
		arena->blocks->warm_bytes = round_up(count * size, ARENA_PAGE_BYTES);
	}
	/* Such are the hash tables, in which each lookup would otherwise miss the TLB. */
	if (memory != NULL && count * size >= ARENA_HUGE_BYTES) {
		madvise(memory, arena->blocks->warm_bytes, MADV_HUGEPAGE);
	}
	return memory;
}

void *
arena_take_dma(struct arena *arena, size_t bytes)
{
	arena->dma_bytes += bytes;
	if (arena->measuring || bytes == 0) {
		return arena_take(arena, bytes, 1);
	}

	void *memory = spdk_dma_malloc(bytes, ARENA_PAGE_BYTES, NULL);

	if (memory == NULL) {
		arena->rc = fail(-ENOMEM, "SPDK's DMA memory is used up: raise it with -s");
		return NULL;
	}
	arena->bytes += round_up(bytes, ARENA_PAGE_BYTES);
	return arena_keep(arena, (struct arena_block){NULL, memory, spdk_dma_free, 0,
						      round_down(bytes, ARENA_PAGE_BYTES)});
}

void *
arena_adopt(struct arena *arena, void *object, size_t bytes, void (*release)(void *object))
{
	if (object == NULL) {
		arena->rc = fail(-ENOMEM, "the process is out of memory");
		return NULL;
	}
	arena->bytes += bytes;
	return arena_keep(arena, (struct arena_block){NULL, object, release});
}

bool
arena_warm(const struct arena *arena, struct arena_warmth *warmth, size_t bytes)
{
	if (!warmth->started) {
		*warmth = (struct arena_warmth){arena->blocks, 0, true};
	}
	while (warmth->block != NULL && bytes > 0) {
		size_t left = warmth->block->warm_bytes - warmth->offset,
		       piece = left < bytes ? left : bytes;

		/* It leaves the contents alone. Kernels before 5.14 decline. */
		madvise((uint8_t *)warmth->block->memory + warmth->offset, piece,
			MADV_POPULATE_WRITE);
		warmth->offset += piece;
		bytes -= piece;
		if (piece == left) {
			*warmth = (struct arena_warmth){warmth->block->next, 0, true};
		}
	}
	return warmth->block != NULL;
}

void
arena_free(struct arena *arena)
{
	while (arena->blocks != NULL) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		arena_release(block);
		free(block);
	}
	*arena = (struct arena){};
}
