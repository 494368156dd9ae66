/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of every zone, on zoned and ordinary bdevs alike, and the reset of dead ones. */

#ifndef LWCKV_ZONE_ZONE_H
#define LWCKV_ZONE_ZONE_H

#include "util/arena.h"
#include "zone/device.h"

#define ZONE_COUNT_MAX (1U << 22)
#define ZONE_RESETS_MAX 4
#define ZONE_REPORT_COUNT 256
/* The two copies of the manifest, or of a capacity device's label, are always active. */
#define ZONE_ACTIVE_MANIFEST 2U
#define ZONE_ACTIVE_MIN 6U

/* Of an open zone found at recovery that no one table owns. */
#define STREAM_NONE 0U
/* Shared by large values: new ones, and those that collection has moved. */
#define STREAM_VALUES 63U
#define STREAM_COLLECTED 55U

/* Pages in one zone. */
struct extent {
	uint32_t device : 8;
	uint32_t zone : 24;
	uint32_t page;
	uint32_t pages;
};

enum zone_state {
	/* Not ours to allocate: the manifest's, the log's, or not yet known. */
	ZONE_RESERVED,
	ZONE_EMPTY,
	ZONE_OPEN,
	/* A write was cut short in it. It is active until it has been finished. */
	ZONE_TORN,
	/* Takes no more writes, and holds live data. */
	ZONE_CLOSED,
	/* Dead, and waits for its reset. */
	ZONE_DEAD,
	/* The drive has made it read-only or taken it offline. */
	ZONE_BROKEN,
};

struct zone {
	TAILQ_ENTRY(zone) link;
	/* The stream that an open zone belongs to. */
	uint64_t stream;
	uint32_t capacity_pages;
	uint32_t written_pages;
	uint32_t live_pages;
	/* Those of them that no table lists, so that cleaning cannot move them yet. */
	uint32_t unlisted_pages;
	/* Reads in flight. */
	uint32_t pins;
	enum zone_state state;
	/* A writer has it. */
	bool busy;
	/* Counts against the drive's active limit. */
	bool active;
	/* It has a write pointer. Others are written like it, but only the manifest knows how far.
	 */
	bool sequential;
	/* At the open, its write pointer was inside a page. */
	bool torn;
	bool recovered;
	/* The manifest has grown into it; the log has it. */
	bool manifest;
	bool log;
	/* The operator's word: until its reset, what cannot be read in it counts as damaged. */
	bool given_up;
};

TAILQ_HEAD(zone_list, zone);

struct zones {
	struct device *device;
	/* Its place among the store's devices. */
	uint32_t index;
	struct zone *zones;
	uint64_t zone_bytes;
	/* The least capacity. */
	uint32_t zone_pages;
	uint32_t count;
	uint32_t first_data;

	struct zone_list empty;
	struct zone_list open;
	struct zone_list dead;
	struct zone_list torn;
	uint32_t empty_count;
	/* Those being reset, or finished, included. */
	uint32_t dead_count;
	uint32_t torn_count;
	uint32_t broken_count;
	uint32_t active_count;
	uint32_t active_max;
	uint32_t busy_count;
	/* Empty zones that running jobs may still take. */
	uint32_t reserved;
	/* Those that the manifest needs for its next side, and the log to go on; those that they
	 * soon may. The log's part of each. */
	uint32_t kept;
	uint32_t kept_ahead;
	uint32_t log_kept;
	uint32_t log_kept_ahead;
	/* Grows whenever space comes back. */
	uint64_t releases;
	/* A reset or a finish has failed. The zone is tried again once this is cleared. */
	int rc;
	char cause[CAUSE_BYTES];

	struct device_io reset_ios[ZONE_RESETS_MAX];
	struct device_io report_io;
	struct spdk_bdev_zone_info report[ZONE_REPORT_COUNT];
	uint32_t reported;
	uint32_t reporting;
};

int zones_init(struct zones *zones, uint32_t index, struct device *device, uint64_t zone_bytes,
	       struct arena *arena);

/* A step, for a zoned bdev: learns the capacities and write pointers. */
int zones_report(struct zones *zones, struct flow *flow);

/* Of all the zones' capacities. */
uint64_t zones_raw_bytes(const struct zones *zones);

/* Functions that take an extent take the array of all devices' zones. */

/* Tells of each live extent, and whose it is. Fails if the drive has not written that far. */
int zones_recover(struct zones *all, const struct extent *extent, uint64_t stream);

/* After that: zones without live extents are reset, and partly written ones take writes again. */
void zones_start(struct zones *zones, uint32_t first_data, uint32_t count);

/* The zone's write pointer is unknown, so it takes no more writes. */
void zones_tear(struct zones *zones, struct zone *zone);

/* Sends a reset or a finish, unless the zone is conventional. The caller sets `done` and `arg`. */
void zones_command(struct zones *zones, const struct zone *zone, enum device_op op,
		   struct device_io *io);

/* Resets the dead zones, and finishes the torn ones. */
bool zones_poll(struct zones *zones);

/* Whether neither is in flight. */
bool zones_quiet(const struct zones *zones);

/* Empty zones that nobody has reserved, counting those that soon will be. */
uint32_t zones_available(const struct zones *zones);

bool zones_contain(const struct zones *all, const struct extent *extent);

/* A zone is reset once no extent holds it, no read pins it and no writer has it. */
void zones_hold(struct zones *all, const struct extent *extent);
/* A held extent is no longer in a table, though readers may still have it. */
void zones_unlist(struct zones *all, const struct extent *extent);
/* Of an unlisted extent. */
void zones_release(struct zones *all, const struct extent *extent);
void zones_unpin(struct zones *zones, struct zone *zone);

/*
 * The error of a read at this byte that has failed, with its cause: DEVICE_UNREADABLE, or -EBADMSG
 * if the zone was given up.
 */
int zones_read_error(const struct zones *zones, uint64_t offset);

void zones_keep_for_log(struct zones *zones, uint32_t now, uint32_t ahead);

/* After `active_max` was lowered: returns whether it holds, and otherwise works towards that. */
bool zones_make_way(struct zones *zones);

/* The manifest or the log is done with a zone that it had taken, and has counted it if it is
 * active. */
void zones_take_back(struct zones *zones, struct zone *zone);

/* Moves a zone between states, and their lists. */
void zones_set_state(struct zones *zones, struct zone *zone, enum zone_state state);
void zones_set_active(struct zones *zones, struct zone *zone, bool active);

/* Whether a zone is about to be empty, or to leave the active ones. */
static inline bool
zones_recycling(const struct zones *zones)
{
	return zones->dead_count + zones->torn_count > 0;
}

/* Empty, or soon to be. */
static inline uint32_t
zones_free(const struct zones *zones)
{
	return zones->empty_count + zones->dead_count;
}

/* A drive may refuse to read past a write pointer. */
static inline uint32_t
zone_readable_pages(const struct zone *zone)
{
	return zone->sequential ? zone->written_pages : zone->capacity_pages;
}

static inline struct zone *
zone_of(const struct zones *all, const struct extent *extent)
{
	return &all[extent->device].zones[extent->zone];
}

static inline uint32_t
zone_index(const struct zones *zones, const struct zone *zone)
{
	return (uint32_t)(zone - zones->zones);
}

static inline uint64_t
zone_offset(const struct zones *zones, uint32_t zone, uint32_t page)
{
	return zone * zones->zone_bytes + (uint64_t)page * PAGE_BYTES;
}

#endif
