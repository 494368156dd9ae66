/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/drive.h"

#include "spdk/bdev_zone.h"
#include "spdk/util.h"

#define ZONE_PAGES WORLD_ZONE_PAGES
#define SECTOR_BYTES 512U

struct sim_zone {
	/* When each page, and the reset, entered the cache. 0 if it is not there. */
	uint64_t stamps[ZONE_PAGES];
	uint64_t reset_stamp;
	/* Write pointers, in pages. */
	uint32_t written;
	uint32_t durable_written;
	/* From this page on, both arrays are zeros. */
	uint32_t touched;
	bool cached;
	bool finished;
	bool writing;
	/* Of the appends in flight. */
	uint32_t appending_pages;
	bool sequential;
	bool read_only;
	bool offline;
	/* Since the drive was last saved. */
	bool changed;
	bool ever_written[ZONE_PAGES];
	bool unreadable[ZONE_PAGES];
	uint8_t pages[ZONE_PAGES][WORLD_PAGE_BYTES];
	uint8_t durable[ZONE_PAGES][WORLD_PAGE_BYTES];
};

static struct sim_drive_model g_model;
static struct sim_zone g_zones[WORLD_ZONES_MAX];
static uint64_t g_stamp;
static uint32_t g_breaks_left;

static struct sim_zone *
zone_to_change(uint64_t index)
{
	g_zones[index].changed = true;
	return &g_zones[index];
}

static void
zone_copy(struct sim_zone *to, const struct sim_zone *from)
{
	size_t bytes = (size_t)spdk_max(to->touched, from->touched) * WORLD_PAGE_BYTES;

	memcpy(to, from, offsetof(struct sim_zone, pages));
	memcpy(to->pages, from->pages, bytes);
	memcpy(to->durable, from->durable, bytes);
}

void
drive_copy(bool save)
{
	static struct sim_zone saved[WORLD_ZONES_MAX];
	static uint32_t breaks_left;

	for (uint32_t i = 0; i < WORLD_ZONES_MAX; i++) {
		if (save) {
			g_zones[i].changed = false;
			zone_copy(&saved[i], &g_zones[i]);
		} else if (g_zones[i].changed) {
			zone_copy(&g_zones[i], &saved[i]);
		}
	}
	g_breaks_left = breaks_left = save ? g_breaks_left : breaks_left;
}

const struct sim_drive_model *
drive_model(void)
{
	return &g_model;
}

const struct sim_bdev_model *
drive_bdev_of(uint32_t zone)
{
	return &g_model.bdevs[zone >= g_model.bdevs[0].zones];
}

bool
drive_is_sequential(uint32_t zone)
{
	return g_zones[zone].sequential;
}

void
drive_init(const struct sim_drive_model *model)
{
	static struct sim_zone blank;

	g_model = *model;
	g_breaks_left = 0;
	for (uint32_t i = 0; i < WORLD_ZONES_MAX; i++) {
		const struct sim_bdev_model *bdev = drive_bdev_of(i);

		zone_copy(&g_zones[i], &blank);
		g_zones[i].sequential =
			bdev->zoned && i >= bdev->first_zone + bdev->conventional_zones;
	}
}

static uint32_t
zone_capacity(const struct sim_zone *zone)
{
	return drive_bdev_of((uint32_t)(zone - g_zones))->zoned ? g_model.capacity_pages
								: ZONE_PAGES;
}

static bool
zone_is_active(const struct sim_zone *zone)
{
	return zone->sequential && !zone->finished && !zone->read_only &&
	       (zone->written > 0 || zone->writing || zone->appending_pages > 0) &&
	       zone->written < zone_capacity(zone);
}

void
drive_check_write(uint64_t offset, uint64_t bytes, bool append)
{
	const struct sim_bdev_model *bdev = drive_bdev_of(offset / WORLD_ZONE_BYTES);
	struct sim_zone *zone = zone_to_change(offset / WORLD_ZONE_BYTES);
	uint32_t page = offset % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES, active = 0;
	uint32_t pages = bytes / WORLD_PAGE_BYTES;

	REQUIRE(offset % WORLD_PAGE_BYTES == 0 && bytes % WORLD_PAGE_BYTES == 0 && bytes > 0,
		"unaligned write");
	REQUIRE(pages <= g_model.write_pages_max, "the bdev layer would split this write");
	REQUIRE(append || g_model.boundary_pages == 0 ||
			page % g_model.boundary_pages + pages <= g_model.boundary_pages,
		"the driver would split this write");
	REQUIRE(!append || (page == 0 && zone->sequential),
		"an append is not to a sequential zone's start");
	/* The engine hears of these only when an I/O fails. */
	if (zone->offline || (append && (zone->finished || zone->read_only))) {
		return;
	}
	page = append ? zone->written + zone->appending_pages : page;
	REQUIRE(page + pages <= zone_capacity(zone), "a write goes past its zone's capacity");
	REQUIRE(!zone->writing && (append || zone->appending_pages == 0),
		"two writes are in flight in one zone");
	REQUIRE(!zone->read_only, "a write to a read-only zone");
	zone->writing = !append;
	zone->appending_pages += append ? pages : 0;
	REQUIRE(!zone->sequential || append || (page == zone->written && !zone->finished),
		"a write at page %u, not at the write pointer %u", page, zone->written);
	for (uint32_t i = bdev->first_zone; i < bdev->first_zone + bdev->zones; i++) {
		active += zone_is_active(&g_zones[i]);
	}
	REQUIRE(g_model.active_max == 0 || active <= g_model.active_max, "%u zones are active",
		active);
}

void
drive_check_reset(uint32_t index)
{
	const struct sim_zone *zone = &g_zones[index];

	REQUIRE(!zone->writing && zone->appending_pages == 0,
		"a reset of a zone that is being written");
	REQUIRE(!zone->read_only || zone->offline, "a reset of a read-only zone");
	REQUIRE(zone->sequential || !drive_bdev_of(index)->zoned, "a reset of a conventional zone");
}

bool
drive_place_append(uint64_t *offset, uint64_t bytes)
{
	struct sim_zone *zone = zone_to_change(*offset / WORLD_ZONE_BYTES);

	zone->appending_pages -= spdk_min(zone->appending_pages, bytes / WORLD_PAGE_BYTES);
	*offset += (uint64_t)zone->written * WORLD_PAGE_BYTES;
	return !zone->finished;
}

bool
drive_read(void *to, uint64_t offset, uint64_t bytes)
{
	for (uint64_t at = offset; at < offset + bytes; at += WORLD_PAGE_BYTES) {
		const struct sim_zone *zone = &g_zones[at / WORLD_ZONE_BYTES];
		uint32_t page = at % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES;

		REQUIRE(at / WORLD_ZONE_BYTES < g_model.zones, "a read past the end");
		REQUIRE(!zone->sequential || zone->finished || zone->read_only ||
				page < zone->written,
			"a read past a write pointer");
		if (zone->offline || zone->unreadable[page]) {
			return false;
		}
		memcpy((uint8_t *)to + (at - offset), zone->pages[page], WORLD_PAGE_BYTES);
	}
	return true;
}

void
drive_write(const void *from, uint64_t offset, uint64_t bytes, bool failed)
{
	struct sim_zone *zone = zone_to_change(offset / WORLD_ZONE_BYTES);
	uint32_t first = offset % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES,
		 count = bytes / WORLD_PAGE_BYTES;

	count = failed ? world_dice(count + 1) : count;
	memcpy(zone->pages[first], from, (size_t)count * WORLD_PAGE_BYTES);
	for (uint32_t page = first; page < first + count; page++) {
		zone->stamps[page] = ++g_stamp;
		zone->ever_written[page] = true;
		zone->unreadable[page] = false;
	}
	zone->written = first + count;
	zone->touched = spdk_max(zone->touched, zone->written);
	zone->cached = true;
	zone->writing = false;
}

bool
drive_reset(uint32_t index)
{
	struct sim_zone *zone = zone_to_change(index);

	memset(zone->pages, 0, (size_t)zone->touched * WORLD_PAGE_BYTES);
	zone->reset_stamp = ++g_stamp;
	zone->written = 0;
	zone->finished = false;
	zone->cached = true;
	for (uint32_t page = 0; page < zone->touched; page++) {
		/* On an ordinary bdev this is an unmap, which is cached page by page. */
		zone->stamps[page] = zone->sequential ? 0 : g_stamp;
		zone->ever_written[page] = zone->unreadable[page] = false;
	}
	return true;
}

bool
drive_finish(uint32_t index)
{
	struct sim_zone *zone = zone_to_change(index);

	zone->finished = true;
	zone->writing = false;
	return true;
}

void
drive_report(uint32_t index, struct spdk_bdev_zone_info *info)
{
	const struct sim_zone *zone = &g_zones[index];
	uint64_t blocks = WORLD_PAGE_BYTES / g_model.block_bytes;

	index -= drive_bdev_of(index)->first_zone;
	*info = (struct spdk_bdev_zone_info){
		.zone_id = blocks * index * ZONE_PAGES,
		.write_pointer = blocks * (index * ZONE_PAGES + zone->written),
		.capacity = blocks * g_model.capacity_pages,
		.state = SPDK_BDEV_ZONE_STATE_FULL,
	};
	if (!zone->sequential) {
		info->write_pointer = UINT64_MAX;
		info->state = SPDK_BDEV_ZONE_STATE_NOT_WP;
	} else if (zone->read_only) {
		info->write_pointer = UINT64_MAX;
		info->state = zone->offline ? SPDK_BDEV_ZONE_STATE_OFFLINE
					    : SPDK_BDEV_ZONE_STATE_READ_ONLY;
	} else if (!zone->finished && zone->written < g_model.capacity_pages) {
		info->state = zone->written > 0 ? SPDK_BDEV_ZONE_STATE_CLOSED
						: SPDK_BDEV_ZONE_STATE_EMPTY;
	}
}

uint64_t
drive_stamp(void)
{
	return g_stamp;
}

static void
zone_persist(struct sim_zone *zone, uint64_t stamp)
{
	if (zone->sequential && zone->reset_stamp != 0) {
		if (zone->reset_stamp > stamp) {
			return;
		}
		memset(zone->durable, 0, (size_t)zone->touched * WORLD_PAGE_BYTES);
		zone->durable_written = 0;
	}
	zone->reset_stamp = 0;
	zone->cached = false;
	for (uint32_t page = 0; page < zone->touched; page++) {
		zone->cached |= zone->stamps[page] > stamp;
		if (zone->stamps[page] != 0 && zone->stamps[page] <= stamp) {
			memcpy(zone->durable[page], zone->pages[page], WORLD_PAGE_BYTES);
			zone->stamps[page] = 0;
			zone->durable_written = page + 1;
		}
	}
}

void
drive_persist(uint64_t offset, uint64_t bytes)
{
	struct sim_zone *zone = zone_to_change(offset / WORLD_ZONE_BYTES);
	uint32_t first = offset % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES;

	if (zone->sequential) {
		zone_persist(zone, UINT64_MAX);
	}
	memcpy(zone->durable[first], zone->pages[first], bytes);
	memset(&zone->stamps[first], 0, bytes / WORLD_PAGE_BYTES * sizeof(zone->stamps[0]));
}

bool
drive_flush(const struct sim_bdev_model *bdev, uint64_t stamp)
{
	for (uint32_t i = bdev->first_zone; i < bdev->first_zone + bdev->zones; i++) {
		if (g_zones[i].cached) {
			zone_persist(zone_to_change(i), stamp);
		}
	}
	return true;
}

/* A zone keeps a prefix of what happened to it. */
static void
zone_lose_power(struct sim_zone *zone)
{
	uint32_t page = world_dice(zone->written + 2);
	bool was_active = zone_is_active(zone);

	if (page > 0) {
		zone_persist(zone, page <= zone->written ? zone->stamps[page - 1] : UINT64_MAX);
	}
	if (zone->reset_stamp != 0 && world_dice(2)) {
		zone_persist(zone, zone->reset_stamp);
	}
	if (zone->written != zone->durable_written || zone->reset_stamp != 0) {
		memcpy(zone->pages, zone->durable, (size_t)zone->touched * WORLD_PAGE_BYTES);
		zone->written = zone->durable_written;
		/* A drive may finish a zone by itself, and must if it would go over its limit. */
		zone->finished = zone->written > 0 && (!was_active || world_dice(4) == 0);
	}
	memset(zone->stamps, 0, sizeof(zone->stamps));
	zone->reset_stamp = 0;
}

/* An ordinary bdev keeps any of its cached sectors. */
static void
pages_lose_power(struct sim_zone *zone, uint32_t percent)
{
	for (uint32_t page = 0; page < ZONE_PAGES; page++) {
		bool survives = zone->stamps[page] != 0 && world_dice(100) < percent;
		bool torn = zone->stamps[page] != 0 && world_dice(10) == 0;

		for (uint32_t at = 0; zone->stamps[page] != 0 && at < WORLD_PAGE_BYTES;
		     at += SECTOR_BYTES) {
			if (torn ? world_dice(2) : survives) {
				memcpy(zone->durable[page] + at, zone->pages[page] + at,
				       SECTOR_BYTES);
			} else {
				memcpy(zone->pages[page] + at, zone->durable[page] + at,
				       SECTOR_BYTES);
			}
		}
		zone->stamps[page] = 0;
	}
}

void
drive_lose_power(void)
{
	uint32_t percent = 2 + 48 * world_dice(3);

	for (uint32_t i = 0; i < g_model.zones; i++) {
		if (g_zones[i].cached && g_zones[i].sequential) {
			zone_lose_power(zone_to_change(i));
		} else if (g_zones[i].cached) {
			pages_lose_power(zone_to_change(i), percent);
		}
		g_zones[i].cached = false;
	}
}

void
drive_forget_writers(void)
{
	for (uint32_t i = 0; i < g_model.zones; i++) {
		g_zones[i].writing = false;
		g_zones[i].appending_pages = 0;
	}
}

uint8_t *
sim_drive_page(uint32_t number)
{
	struct sim_zone *zone = &g_zones[number / ZONE_PAGES];

	return zone->ever_written[number % ZONE_PAGES] ? zone->pages[number % ZONE_PAGES] : NULL;
}

void
sim_drive_allow_breaks(uint32_t count)
{
	g_breaks_left = count;
}

bool
drive_may_break(uint32_t zone)
{
	return g_breaks_left > 0 && g_zones[zone].sequential;
}

void
drive_break(uint32_t index, bool offline)
{
	struct sim_zone *zone = zone_to_change(index);

	g_breaks_left -= !offline;
	zone_persist(zone, UINT64_MAX);
	zone->read_only = true;
	zone->offline = offline;
	zone->writing = false;
}

bool
drive_is_broken(uint32_t zone)
{
	return g_zones[zone].read_only;
}

uint32_t
sim_drive_any_page(void)
{
	for (;;) {
		uint32_t number = world_dice((uint64_t)g_model.zones * ZONE_PAGES);

		if (sim_drive_page(number) != NULL) {
			return number;
		}
	}
}

static void
drive_replace(uint32_t number, const uint8_t *bytes)
{
	struct sim_zone *zone = zone_to_change(number / ZONE_PAGES);

	memmove(zone->pages[number % ZONE_PAGES], bytes, WORLD_PAGE_BYTES);
	if (zone->stamps[number % ZONE_PAGES] == 0) {
		memmove(zone->durable[number % ZONE_PAGES], bytes, WORLD_PAGE_BYTES);
	}
}

void
sim_drive_flip(uint32_t number, uint32_t bytes)
{
	sim_drive_page(number)[world_dice(bytes)] ^= 1U << world_dice(8);
	drive_replace(number, sim_drive_page(number));
}

void
sim_drive_damage(enum mishap kind, uint32_t number)
{
	if (kind == DEVICE_BIT_FLIP) {
		sim_drive_flip(number, WORLD_PAGE_BYTES);
	} else if (kind == DEVICE_BLOCK_OVERWRITTEN) {
		/* With another page, as valid as can be. */
		drive_replace(number,
			      g_zones[world_dice(g_model.zones)].pages[number % ZONE_PAGES]);
	} else if (kind == ZONE_OFFLINE) {
		drive_break(number / ZONE_PAGES, true);
	} else {
		zone_to_change(number / ZONE_PAGES)->unreadable[number % ZONE_PAGES] = true;
	}
}

void
drive_mislay(uint64_t offset, uint64_t bytes, bool elsewhere)
{
	uint32_t first = offset / WORLD_PAGE_BYTES, victim = sim_drive_any_page();

	/* One fault does not strike the same page in both copies of the manifest. */
	if (elsewhere && victim % ZONE_PAGES - first % ZONE_PAGES >= bytes / WORLD_PAGE_BYTES) {
		drive_replace(victim, sim_drive_page(first));
	}
	for (uint32_t number = first; number < first + bytes / WORLD_PAGE_BYTES; number++) {
		sim_drive_damage(DEVICE_BLOCK_OVERWRITTEN, number);
	}
}
