/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The simulated machine: a reactor, helper threads, PM and a drive, all moved by one seed. Every
 * fence, sync and I/O is an event, at which the machine may crash or a fault may strike.
 */

#ifndef LWCKV_TEST_SIM_WORLD_H
#define LWCKV_TEST_SIM_WORLD_H

#include "common/test.h"

#define WORLD_PM_BYTES (512U << 10)
#define WORLD_ZONE_BYTES (256U << 10)
#define WORLD_ZONES_MAX 112U
#define WORLD_PAGE_BYTES 4096U

enum mishap {
	MISHAP_NONE,
	POWER_LOSS,
	PROCESS_CRASH,
	/* These strike the next I/O of their kind. */
	READ_ERROR,
	WRITE_ERROR,
	FLUSH_ERROR,
	RESET_ERROR,
	SYNC_ERROR,
	HOT_REMOVAL,
	/* These are made by the scenario, or happen all the time. */
	NO_MEMORY,
	DEVICE_BIT_FLIP,
	DEVICE_BLOCK_OVERWRITTEN,
	PM_BIT_FLIP,
	PM_LOST,
	MISHAPS,
};

struct world {
	uint64_t random;
	uint64_t events;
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

/* The scenario's: hears of each crash and fault as it happens. */
void world_on_mishap(void);

void world_crash(enum mishap kind);

/* Once the store is closed: the media come back as the crash left them. */
void world_reboot(void);

void world_poll(void);

/* PM. `dax`: fences make it durable, and otherwise syncs. */
const char *sim_pm_init(bool dax);
void sim_pm_crash(bool power_lost);
void sim_pm_reboot(void);
void sim_pm_poll(void);
void sim_pm_lose(void);
uint8_t *sim_pm_bytes(void);

/* The drive. */
struct sim_drive_model {
	bool zoned;
	uint32_t zones;
	uint32_t capacity_pages;
	uint32_t active_max;
	uint32_t block_bytes;
	uint32_t write_pages_max;
};

void sim_drive_init(const struct sim_drive_model *model);
void sim_drive_crash(bool power_lost);
void sim_drive_remove(void);
void sim_drive_reboot(void);
void sim_drive_poll(void);
uint64_t sim_drive_writes(void);

/* The page as the drive would read it, or NULL if it was never written. */
uint8_t *sim_drive_page(uint32_t number);

/* Damages a page that was written. */
void sim_drive_damage(bool whole_page);

#endif
