/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The simulated machine: a reactor, helper threads, PM and a drive, all moved by one seed. Every
 * fence, sync and I/O is an event, at which the machine may crash or a fault may strike.
 */

#ifndef LWCKV_TEST_SIM_WORLD_H
#define LWCKV_TEST_SIM_WORLD_H

#include "common/test.h"

#define WORLD_PM_BYTES_MAX (4U << 20)
/* It is built twice. The large machine is slow, and has room for the longest values. */
#ifndef WORLD_IS_LARGE
#define WORLD_IS_LARGE 0
#endif
#define WORLD_ZONE_BYTES (WORLD_IS_LARGE ? 4U << 20 : 256U << 10)
#define WORLD_ZONES_MAX 80U
#define WORLD_PAGE_BYTES 4096U
#define WORLD_ZONE_PAGES (WORLD_ZONE_BYTES / WORLD_PAGE_BYTES)

enum mishap {
	MISHAP_NONE,
	POWER_LOSS,
	PROCESS_CRASH,
	/* These strike the next I/O of their kind. */
	READ_ERROR,
	WRITE_ERROR,
	FLUSH_ERROR,
	RESET_ERROR,
	ZONE_COMMAND_ERROR,
	STRAY_APPEND,
	SYNC_ERROR,
	HOT_REMOVAL,
	/* So do these, and no operation may fail for them. */
	ZONE_FINISHED,
	ZONE_READ_ONLY,
	/* So do these, and the drive reports success. */
	LOST_WRITE,
	MISDIRECTED_WRITE,
	/* These are made by the scenario, or happen all the time. */
	NO_MEMORY,
	APPENDS_REORDERED,
	DEVICE_BIT_FLIP,
	DEVICE_BLOCK_OVERWRITTEN,
	DEVICE_BLOCK_UNREADABLE,
	ZONE_OFFLINE,
	INDEX_DAMAGED,
	SUPERBLOCK_DAMAGED,
	PM_BIT_FLIP,
	PM_LOST,
	MISHAPS,
	/* As a plan: the next I/O or sync fails, whatever it is. */
	ANY_ERROR,
};

/* For a time, the drive fails reads, or else writes, resets and finishes. */
struct outage {
	bool reads;
	/* Of those in the zones whose number is a multiple of `zone_step`. */
	uint32_t percent;
	uint32_t zone_step;
	uint64_t end_polls;
};

struct world {
	uint64_t random;
	uint32_t pm_bytes;
	/* A power loss erases it. */
	bool pm_is_volatile;
	uint64_t events;
	/* The clock, and what each poll adds to it besides one. */
	uint64_t polls;
	uint64_t haste;
	struct outage outage;
	/* What happens at which event, and what then waits for its I/O. */
	enum mishap planned;
	uint64_t planned_event;
	enum mishap armed;
	/* After a crash the engine runs on until it is closed, but nothing that it does counts. */
	bool crashed;
	bool power_lost;
	bool faulted;
	uint64_t mishaps[MISHAPS];
};

extern struct world g_world;

static inline uint32_t
world_dice(uint64_t sides)
{
	return random_below(&g_world.random, sides);
}

void world_plan(enum mishap mishap, uint64_t events_from_now);
void world_event(void);

/* Whether this fault is due. It then is over. */
bool world_strikes(enum mishap fault);

/* Whether the outage fails such an I/O. */
bool world_is_out(bool read, uint32_t zone);

/* The scenario's, or NULL: runs after each poll. */
extern void (*g_world_on_poll)(void);

/* The scenario's: hears of each crash and fault as it happens. */
void world_on_mishap(void);

void world_crash(enum mishap kind);

/* Once the store is closed: the media come back as the crash left them. */
void world_reboot(void);

void world_poll(void);

/* With the store closed: saves the machine, or takes it back to that moment. */
void world_copy(bool save);

/* With no store open: gives the memory of earlier ones back to the system. */
void sim_memory_release(void);

/* PM. `dax`: fences make it durable, and otherwise syncs. */
const char *sim_pm_init(bool dax);
void sim_pm_crash(bool power_lost);
void sim_pm_reboot(void);
void sim_pm_poll(void);
/* Of a file's dirty pages. */
void sim_pm_write_back_all_but_one(void);
void sim_pm_lose(void);
void sim_pm_copy(bool save);
uint8_t *sim_pm_bytes(void);

/* The drive: one row of zones, which one bdev or two divide between them. */
struct sim_bdev_model {
	uint32_t first_zone;
	uint32_t zones;
	bool zoned;
	/* At its start. */
	uint32_t conventional_zones;
	/* At its end, until it grows. */
	uint32_t hidden_zones;
};

struct sim_drive_model {
	struct sim_bdev_model bdevs[2];
	uint32_t zones;
	bool appends;
	/* Its bdevs are those of bdev_nvme. */
	bool nvme;
	/* Not 0: the drive splits writes that cross a multiple of this. */
	uint32_t boundary_pages;
	uint32_t capacity_pages;
	uint32_t active_max;
	uint32_t block_bytes;
	uint32_t write_pages_max;
};

void sim_drive_init(const struct sim_drive_model *model);
void sim_drive_crash(bool power_lost);
void sim_drive_remove(void);
void sim_drive_grow(void);
void sim_drive_reboot(void);
void sim_drive_poll(void);

/* Writes, flushes and zone commands so far. */
uint64_t sim_drive_writes(void);

/* The page as reads see it, or NULL if it was never written. */
uint8_t *sim_drive_page(uint32_t number);

/* How many zones the drive may still make read-only. */
void sim_drive_allow_breaks(uint32_t count);

/* Lasting damage, of one of the DEVICE_ kinds or ZONE_OFFLINE, to a page that was written. */
void sim_drive_damage(enum mishap kind, uint32_t number);
uint32_t sim_drive_any_page(void);

/* Flips a bit in the page's first bytes. */
void sim_drive_flip(uint32_t number, uint32_t bytes);

#endif
