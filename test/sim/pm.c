/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libpmem. At a power loss any of the words that were not fenced survive; in an ordinary file, any
 * of the pages that were not synced, as they are or as they were at some earlier moment.
 */

#include "sim/world.h"
#include "pm/nvdimm.h"

#include <libpmem.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define LINE_BYTES 64U
#define UNFENCED_MAX (WORLD_PM_BYTES_MAX / LINE_BYTES)

struct unfenced {
	uint32_t offset;
	uint8_t bytes[LINE_BYTES];
};

static struct {
	bool dax;
	/* The kernel writes a page back about once in this many. */
	uint32_t write_back_polls;
	int fd;
	char path[32];
	/* What the process sees: the file, mapped. */
	uint8_t *mapped;
	uint8_t durable[WORLD_PM_BYTES_MAX];
	/* What it will see after the crash. */
	uint8_t survivor[WORLD_PM_BYTES_MAX];
	uint32_t unfenced_count;
	struct unfenced unfenced[UNFENCED_MAX];
} g_pm;

static void
sim_pm_erase(void)
{
	memset(g_pm.durable, 0, g_world.pm_bytes);
	g_pm.unfenced_count = 0;
}

const char *
sim_pm_init(bool dax)
{
	if (g_pm.mapped == NULL) {
		g_pm.fd = memfd_create("pm", 0);
		g_pm.mapped = mmap(NULL, WORLD_PM_BYTES_MAX, PROT_READ | PROT_WRITE, MAP_SHARED,
				   g_pm.fd, 0);
		REQUIRE(g_pm.mapped != MAP_FAILED, "no memory file");
		snprintf(g_pm.path, sizeof(g_pm.path), "/proc/self/fd/%d", g_pm.fd);
	}
	g_pm.dax = dax;
	g_pm.write_back_polls = world_dice(2) ? 4 : 1000;
	sim_pm_lose();
	return g_pm.path;
}

void
sim_pm_lose(void)
{
	REQUIRE(ftruncate(g_pm.fd, 0) == 0 && ftruncate(g_pm.fd, g_world.pm_bytes) == 0,
		"no memory file");
	sim_pm_erase();
}

void
sim_pm_copy(bool save)
{
	static uint8_t mapped[WORLD_PM_BYTES_MAX], durable[WORLD_PM_BYTES_MAX];
	static struct unfenced unfenced[UNFENCED_MAX];
	static uint32_t count;

	count = save ? g_pm.unfenced_count : count;
	g_pm.unfenced_count = count;
	memcpy(save ? mapped : g_pm.mapped, save ? g_pm.mapped : mapped, g_world.pm_bytes);
	memcpy(save ? durable : g_pm.durable, save ? g_pm.durable : durable, g_world.pm_bytes);
	memcpy(save ? unfenced : g_pm.unfenced, save ? g_pm.unfenced : unfenced,
	       count * sizeof(*unfenced));
}

uint8_t *
sim_pm_bytes(void)
{
	return g_pm.mapped;
}

static void
sim_pm_write_back(uint32_t page)
{
	size_t offset = (size_t)page * WORLD_PAGE_BYTES;

	memcpy(g_pm.durable + offset, g_pm.mapped + offset, WORLD_PAGE_BYTES);
}

void
sim_pm_write_back_all_but_one(void)
{
	uint32_t dirty = 0, kept = 0;

	for (uint32_t page = 0; !g_pm.dax && page < g_world.pm_bytes / WORLD_PAGE_BYTES; page++) {
		size_t offset = (size_t)page * WORLD_PAGE_BYTES;

		if (memcmp(g_pm.durable + offset, g_pm.mapped + offset, WORLD_PAGE_BYTES) == 0) {
			continue;
		}

		uint32_t other = page;

		if (world_dice(++dirty) == 0) {
			other = kept;
			kept = page;
		}
		if (dirty > 1) {
			sim_pm_write_back(other);
		}
	}
}

static void
sim_pm_lose_power(void)
{
	/* From nearly none to nearly all. */
	uint32_t percent = 2 + 48 * world_dice(3);
	uint32_t tears_one_in = world_dice(4) == 0 ? 1 : 10;

	for (uint32_t i = 0; i < g_pm.unfenced_count; i++) {
		bool survives = world_dice(100) < percent, torn = world_dice(tears_one_in) == 0;

		for (uint32_t at = 0; at < LINE_BYTES; at += 8) {
			if (torn ? world_dice(2) : survives) {
				memcpy(g_pm.durable + g_pm.unfenced[i].offset + at,
				       g_pm.unfenced[i].bytes + at, 8);
			}
		}
	}
	g_pm.unfenced_count = 0;
	for (uint32_t page = 0; !g_pm.dax && page < g_world.pm_bytes / WORLD_PAGE_BYTES; page++) {
		if (world_dice(100) < percent) {
			sim_pm_write_back(page);
		}
	}
}

void
sim_pm_crash(bool power_lost)
{
	if (power_lost) {
		sim_pm_lose_power();
	}
	if (power_lost && g_world.pm_is_volatile) {
		sim_pm_erase();
	}
	memcpy(g_pm.survivor, power_lost ? g_pm.durable : g_pm.mapped, g_world.pm_bytes);
}

void
sim_pm_reboot(void)
{
	if (g_world.crashed) {
		memcpy(g_pm.mapped, g_pm.survivor, g_world.pm_bytes);
	}
}

void
sim_pm_poll(void)
{
	if (!g_pm.dax && !g_world.crashed && world_dice(g_pm.write_back_polls) == 0) {
		/* The first pages hold the state and the labels. */
		sim_pm_write_back(
			world_dice(world_dice(2) ? 5 : g_world.pm_bytes / WORLD_PAGE_BYTES));
	}
}

void *
pmem_map_file(const char *path, size_t len, int flags, mode_t mode, size_t *mapped_len,
	      int *is_pmem)
{
	*mapped_len = g_world.pm_bytes;
	*is_pmem = g_pm.dax;
	return g_pm.mapped;
}

int
pmem_unmap(void *address, size_t len)
{
	return 0;
}

static void
sim_pm_persist_lines(void)
{
	for (uint32_t i = 0; i < g_pm.unfenced_count && !g_world.crashed; i++) {
		memcpy(g_pm.durable + g_pm.unfenced[i].offset, g_pm.unfenced[i].bytes, LINE_BYTES);
	}
	g_pm.unfenced_count *= g_world.crashed;
}

void *
pmem_memcpy(void *to, const void *from, size_t len, unsigned flags)
{
	bool is_pm = (uintptr_t)to - (uintptr_t)g_pm.mapped < WORLD_PM_BYTES_MAX;

	for (size_t at = 0; is_pm && at < len && !g_world.crashed; at += LINE_BYTES) {
		/* No cache holds this much. */
		if (g_pm.unfenced_count == UNFENCED_MAX) {
			sim_pm_persist_lines();
		}
		g_pm.unfenced[g_pm.unfenced_count].offset =
			(uint32_t)((uint8_t *)to - g_pm.mapped + at);
		memcpy(g_pm.unfenced[g_pm.unfenced_count++].bytes, (const uint8_t *)from + at,
		       LINE_BYTES);
	}
	return memcpy(to, from, len);
}

void
pmem_drain(void)
{
	if (g_pm.unfenced_count > 0) {
		world_event();
	}
	sim_pm_persist_lines();
}

/* DAX is an NVDIMM that has had no unsafe shutdown. */
struct nvdimm_survey
nvdimm_survey(const struct stat *file)
{
	return (struct nvdimm_survey){.shutdown_stamp = 1};
}

int
pmem_deep_drain(const void *address, size_t bytes)
{
	pmem_drain();
	return 0;
}

int
pmem_msync(const void *address, size_t len)
{
	world_event();
	if (world_strikes(SYNC_ERROR)) {
		return -1;
	}
	if (!g_world.crashed) {
		memcpy(g_pm.durable, g_pm.mapped, g_world.pm_bytes);
	}
	return 0;
}

const char *
pmem_errormsg(void)
{
	return "simulated";
}

/* NOLINTBEGIN: the linker gives these names their meaning. */
int __wrap_fstatfs(int fd, struct statfs *fs);
int __wrap_statx(int fd, const char *path, int flags, unsigned mask, struct statx *result);
int __wrap_fsync(int fd);
int __wrap_posix_fallocate(int fd, off_t offset, off_t len);

/* Unless it is tmpfs, is_pmem decides the kind. */
int
__wrap_fstatfs(int fd, struct statfs *fs)
{
	*fs = (struct statfs){.f_type = g_world.pm_is_volatile ? TMPFS_MAGIC : 0};
	return 0;
}

int
__wrap_statx(int fd, const char *path, int flags, unsigned mask, struct statx *result)
{
	return -1;
}

int
__wrap_fsync(int fd)
{
	return 0;
}

int
__wrap_posix_fallocate(int fd, off_t offset, off_t len)
{
	if (!g_world.crashed) {
		sim_pm_erase();
	}
	return ftruncate(fd, len) == 0 ? 0 : errno;
}
/* NOLINTEND */
