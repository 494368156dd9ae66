/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store's memory, kept from one open to the next: mapping it and faulting it in again would take
 * most of the simulator's time. DMA memory comes back dirty, as it may from SPDK.
 */

#include "sim/world.h"

#include "spdk/env.h"

#define REGIONS_MAX 4096U
#define REGION_BYTES_MAX (64U << 20)

static struct region {
	uint8_t *memory;
	size_t bytes;
	bool dma;
	bool taken;
	bool guarded;
} g_regions[REGIONS_MAX];
static uint32_t g_count;
/* The one that was used last. Opens take regions in one order, and closes free them in the other.
 */
static uint32_t g_last;

/* NOLINTBEGIN: the linker gives these names their meaning. */
void *__real_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t bytes);
int __wrap_munmap(void *address, size_t bytes);
int __wrap_madvise(void *address, size_t bytes, int advice);
int __real_mprotect(void *address, size_t bytes, int protection);
int __wrap_mprotect(void *address, size_t bytes, int protection);

static void *
region_take(size_t bytes, bool dma)
{
	for (uint32_t i = 0; i < g_count; i++) {
		struct region *region = &g_regions[(g_last + i) % g_count];

		if (!region->taken && region->bytes == bytes && region->dma == dma) {
			g_last = (g_last + i) % g_count;
			region->taken = true;
			return region->memory;
		}
	}
	REQUIRE(g_count < REGIONS_MAX, "too many regions");
	g_last = g_count++;
	g_regions[g_last] =
		(struct region){__real_mmap(NULL, bytes, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
				bytes, dma, true};
	REQUIRE(g_regions[g_last].memory != MAP_FAILED, "out of memory");
	return g_regions[g_last].memory;
}

static bool
region_put(const void *memory)
{
	for (uint32_t i = g_count; i > 0; i--) {
		if (g_regions[(g_last + i) % g_count].memory == memory) {
			g_last = (g_last + i) % g_count;
			g_regions[g_last].taken = false;
			return true;
		}
	}
	return false;
}

void *
__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	if (flags != (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) || bytes > REGION_BYTES_MAX) {
		return __real_mmap(address, bytes, protection, flags, fd, offset);
	}
	return region_take(bytes, false);
}

int
__wrap_mprotect(void *address, size_t bytes, int protection)
{
	struct region *region = &g_regions[g_last];
	bool guard = (uint8_t *)address + bytes == region->memory + region->bytes;

	if (guard && region->guarded) {
		return 0;
	}
	region->guarded |= guard;
	return __real_mprotect(address, bytes, protection);
}

int
__wrap_madvise(void *address, size_t bytes, int advice)
{
	return 0;
}

int
__wrap_munmap(void *address, size_t bytes)
{
	static uint8_t resident[REGION_BYTES_MAX / WORLD_PAGE_BYTES];
	size_t pages = bytes / WORLD_PAGE_BYTES - 1;

	if (!region_put(address)) {
		return __real_munmap(address, bytes);
	}
	memset(resident, 1, pages);
	/* A page that is swapped out is not resident either, so the simulator needs enough memory.
	 */
	REQUIRE(pages <= 2 || mincore(address, bytes, resident) == 0, "no such memory");
	for (size_t page = 0; page < pages; page++) {
		if (resident[page] & 1) {
			memset((uint8_t *)address + page * WORLD_PAGE_BYTES, 0, WORLD_PAGE_BYTES);
		}
	}
	return 0;
}
/* NOLINTEND */

void
sim_memory_release(void)
{
	for (g_last = 0; g_count > 0; g_count--) {
		REQUIRE(!g_regions[g_count - 1].taken, "a closed store still has memory");
		__real_munmap(g_regions[g_count - 1].memory, g_regions[g_count - 1].bytes);
	}
}

void *
spdk_dma_malloc(size_t size, size_t align, uint64_t *unused)
{
	return region_take(size, true);
}

void
spdk_dma_free(void *buffer)
{
	region_put(buffer);
}
