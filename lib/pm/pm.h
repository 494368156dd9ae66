/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's PM: its superblock, its state, and group sync. */

#ifndef LWCKV_PM_PM_H
#define LWCKV_PM_PM_H

#include "pm/file.h"
#include "util/arena.h"
#include "util/flow.h"
#include "util/format.h"
#include "util/offload.h"

/* Leaves address records in 40 bits, in units of 8 bytes. */
#define PM_BYTES_MAX (1ULL << 41)

#define PM_JOURNAL_BYTES (48U << 10)

struct pm_layout {
	uint64_t bytes;
	/* Where the first chunk begins. */
	uint64_t chunks_offset;
	uint32_t chunk_bytes;
	uint32_t chunk_count;
	/* Not 0 if the store has no device: where the two copies of its journal begin. */
	uint64_t journal_offset;
};

struct pm_superblock {
	struct format_head head;
	/* Tells this PM file from others that the store has had. */
	uint64_t id;
	struct pm_layout layout;
};
SPDK_STATIC_ASSERT(sizeof(struct pm_superblock) == 96, "part of the format");

/* All records up to `seq` are durable, and they are `records` in number. */
struct pm_mark {
	uint64_t seq;
	uint64_t records;
};

struct pm_state {
	uint64_t epoch;
	/* The manifest's position: the number of its last commit. */
	uint64_t commit;
	struct pm_mark mark;
	/* Not 0: the bdevs have all that the file does, in the tree or in a log. */
	uint64_t spare;
};

struct pm {
	struct pm_file file;
	const char *path;
	struct pm_superblock superblock;
	uint32_t salt;
	/* Changed by the layers above, and then saved. */
	struct pm_state state;
	uint64_t state_turn;
	/* The shutdown stamp in the state that was loaded. */
	uint32_t loaded_stamp;
	/* This open has saved a state with a shutdown stamp. */
	bool stamped;
	/* After pm_prepare(): it has nothing, or only torn superblocks, as a power loss may leave
	 * it. */
	bool unused;
	uint64_t written_bytes;

	struct offload *helper;
	struct offload_call file_call;
	struct flow *file_flow;

	/* Tickets: the newest asked for, the one in progress or ended last, the one ended last. */
	uint64_t sync_wanted;
	uint64_t sync_started;
	uint64_t sync_ended;
	int sync_rc;
	struct offload_call sync_call;
};

void pm_layout_for(uint64_t bytes, bool alone, struct pm_layout *layout);

int pm_init(struct pm *pm, const char *path, bool read_only);

/* These are I/O of the flow. Opening an absent file succeeds: see pm_exists(). */
void pm_open(struct pm *pm, struct flow *flow);
/* Fills the holes of a store's file, and reads it ahead. Leaves any other file alone. */
void pm_prepare(struct pm *pm, struct flow *flow);
void pm_check_room(struct pm *pm, uint64_t bytes, struct flow *flow);
void pm_set_aside(struct pm *pm, struct flow *flow);
void pm_create(struct pm *pm, uint64_t bytes, bool alone, struct flow *flow);
void pm_erase(struct pm *pm, struct flow *flow);
void pm_close(struct pm *pm, struct flow *flow);

/* Without a file. */
int pm_create_in_memory(struct pm *pm, uint64_t bytes, struct arena *arena);

/* After pm_close(). */
void pm_fini(struct pm *pm);

static inline bool
pm_exists(const struct pm *pm)
{
	return pm->file.fd >= 0;
}

static inline bool
pm_is_alone(const struct pm *pm)
{
	return pm->superblock.layout.journal_offset != 0;
}

bool pm_is_blank(const struct pm *pm);

/* Writes the superblocks of a created file. */
void pm_format(struct pm *pm, const struct spdk_uuid *uuid, uint64_t id);

/* Reads the superblock and the state of an opened file. */
int pm_load(struct pm *pm);

/* After that: fails if the NVDIMMs may have lost writes since the store was last open. */
int pm_check_shutdown(const struct pm *pm);

/* After that: writes a damaged copy of the superblock anew. */
void pm_mend_superblock(struct pm *pm);

static inline const void *
pm_at(const struct pm *pm, uint64_t offset)
{
	return pm->file.base + offset;
}

static inline void
pm_write(struct pm *pm, uint64_t offset, const void *lines, size_t bytes)
{
	pm->written_bytes += bytes;
	pm_file_write(&pm->file, offset, lines, bytes);
}

/* Right after a sync: overwrites the older of the state's two copies, durably with the next. */
void pm_save_state(struct pm *pm);

/* At any time: overwrites both, so that damage to one cannot bring back an earlier state. */
void pm_save_state_twice(struct pm *pm);

/* Asks that all earlier writes become durable. Requests share syncs. Returns a ticket. */
uint64_t pm_sync(struct pm *pm);

/* Returns 0, STEP_BLOCKED, or the error of any sync so far: after one, none can be trusted. */
int pm_sync_result(const struct pm *pm, uint64_t ticket);

/* As a step: a whole sync. The ticket is 0 before and after. */
int pm_await_sync(struct pm *pm, uint64_t *ticket);

/* Fails once the file has had a memory error. */
int pm_check(const struct pm *pm);

bool pm_poll(struct pm *pm);

#endif
