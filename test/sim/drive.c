/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/drive.h"

#include "spdk/bdev_zone.h"

#define ZONE_PAGES (WORLD_ZONE_BYTES / WORLD_PAGE_BYTES)
#define SECTOR_BYTES 512U

struct sim_zone {
	uint8_t pages[ZONE_PAGES][WORLD_PAGE_BYTES];
	uint8_t durable[ZONE_PAGES][WORLD_PAGE_BYTES];
	/* When each page, and the reset, entered the cache. 0 if it is not there. */
	uint64_t stamps[ZONE_PAGES];
	uint64_t reset_stamp;
	/* Write pointers, in pages. */
	uint32_t written;
	uint32_t durable_written;
	bool finished;
	bool writing;
	/* Anything but zeros is in it. */
	bool used;
	bool ever_written[ZONE_PAGES];
};

static struct sim_drive_model g_model;
static struct sim_zone g_zones[WORLD_ZONES_MAX];
static uint64_t g_stamp;

const struct sim_drive_model *
drive_model(void)
{
	return &g_model;
}

void
drive_init(const struct sim_drive_model *model)
{
	g_model = *model;
	for (uint32_t i = 0; i < WORLD_ZONES_MAX; i++) {
		if (g_zones[i].used) {
			memset(&g_zones[i], 0, sizeof(g_zones[i]));
		}
	}
}

static bool
zone_is_active(const struct sim_zone *zone)
{
	return !zone->finished && (zone->written > 0 || zone->writing) &&
	       zone->written < g_model.capacity_pages;
}

void
drive_check_write(uint64_t offset, uint64_t bytes)
{
	struct sim_zone *zone = &g_zones[offset / WORLD_ZONE_BYTES];
	uint32_t page = offset % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES, active = 0;

	REQUIRE(offset % WORLD_PAGE_BYTES == 0 && bytes % WORLD_PAGE_BYTES == 0 && bytes > 0,
		"unaligned write");
	REQUIRE(bytes / WORLD_PAGE_BYTES <= g_model.write_pages_max,
		"the bdev layer would split this write");
	REQUIRE(offset / WORLD_ZONE_BYTES < g_model.zones &&
			page + bytes / WORLD_PAGE_BYTES <= g_model.capacity_pages,
		"a write goes past its zone's capacity");
	REQUIRE(!zone->writing, "two writes are in flight in one zone");
	zone->writing = zone->used = true;
	if (!g_model.zoned) {
		return;
	}
	REQUIRE(page == zone->written && !zone->finished,
		"a write at page %u, not at the write pointer %u", page, zone->written);
	for (uint32_t i = 0; i < g_model.zones; i++) {
		active += zone_is_active(&g_zones[i]);
	}
	REQUIRE(g_model.active_max == 0 || active <= g_model.active_max, "%u zones are active",
		active);
}

void
drive_check_reset(uint32_t zone)
{
	REQUIRE(zone < g_model.zones && !g_zones[zone].writing,
		"a reset of a zone that is being written");
}

void
drive_read(void *to, uint64_t offset, uint64_t bytes)
{
	for (uint64_t at = offset; at < offset + bytes; at += WORLD_PAGE_BYTES) {
		const struct sim_zone *zone = &g_zones[at / WORLD_ZONE_BYTES];
		uint32_t page = at % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES;

		REQUIRE(at / WORLD_ZONE_BYTES < g_model.zones, "a read past the end");
		REQUIRE(!g_model.zoned || zone->finished || page < zone->written,
			"a read past a write pointer");
		memcpy((uint8_t *)to + (at - offset), zone->pages[page], WORLD_PAGE_BYTES);
	}
}

void
drive_write(const void *from, uint64_t offset, uint64_t bytes, bool failed)
{
	struct sim_zone *zone = &g_zones[offset / WORLD_ZONE_BYTES];
	uint32_t first = offset % WORLD_ZONE_BYTES / WORLD_PAGE_BYTES,
		 count = bytes / WORLD_PAGE_BYTES;

	count = failed ? world_dice(count + 1) : count;
	memcpy(zone->pages[first], from, (size_t)count * WORLD_PAGE_BYTES);
	for (uint32_t page = first; page < first + count; page++) {
		zone->stamps[page] = ++g_stamp;
		zone->ever_written[page] = true;
	}
	zone->written = first + count;
	zone->writing = false;
}

void
drive_reset(uint32_t index)
{
	struct sim_zone *zone = &g_zones[index];

	memset(zone->pages, 0, sizeof(zone->pages));
	zone->used = true;
	zone->reset_stamp = ++g_stamp;
	zone->written = 0;
	zone->finished = false;
	for (uint32_t page = 0; page < ZONE_PAGES; page++) {
		/* On an ordinary bdev this is an unmap, which is cached page by page. */
		zone->stamps[page] = g_model.zoned ? 0 : g_stamp;
		zone->ever_written[page] = false;
	}
}

void
drive_finish(uint32_t zone)
{
	g_zones[zone].finished = true;
}

void
drive_report(uint32_t index, struct spdk_bdev_zone_info *info)
{
	const struct sim_zone *zone = &g_zones[index];
	uint64_t blocks = WORLD_PAGE_BYTES / g_model.block_bytes;

	*info = (struct spdk_bdev_zone_info){
		.zone_id = blocks * index * ZONE_PAGES,
		.write_pointer = blocks * (index * ZONE_PAGES + zone->written),
		.capacity = blocks * g_model.capacity_pages,
		.state = SPDK_BDEV_ZONE_STATE_FULL,
	};
	if (!zone->finished && zone->written < g_model.capacity_pages) {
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
	if (g_model.zoned && zone->reset_stamp != 0) {
		if (zone->reset_stamp > stamp) {
			return;
		}
		memset(zone->durable, 0, sizeof(zone->durable));
		zone->durable_written = 0;
	}
	zone->reset_stamp = 0;
	for (uint32_t page = 0; page < ZONE_PAGES; page++) {
		if (zone->stamps[page] != 0 && zone->stamps[page] <= stamp) {
			memcpy(zone->durable[page], zone->pages[page], WORLD_PAGE_BYTES);
			zone->stamps[page] = 0;
			zone->durable_written = page + 1;
		}
	}
}

void
drive_flush(uint64_t stamp)
{
	for (uint32_t i = 0; i < g_model.zones; i++) {
		zone_persist(&g_zones[i], stamp);
	}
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
		memcpy(zone->pages, zone->durable, sizeof(zone->pages));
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
		if (g_model.zoned) {
			zone_lose_power(&g_zones[i]);
		} else {
			pages_lose_power(&g_zones[i], percent);
		}
	}
}

void
drive_forget_writers(void)
{
	for (uint32_t i = 0; i < g_model.zones; i++) {
		g_zones[i].writing = false;
	}
}

uint8_t *
sim_drive_page(uint32_t number)
{
	struct sim_zone *zone = &g_zones[number / ZONE_PAGES];

	return zone->ever_written[number % ZONE_PAGES] ? zone->pages[number % ZONE_PAGES] : NULL;
}

void
sim_drive_damage(bool whole_page)
{
	for (;;) {
		uint32_t number = world_dice((uint64_t)g_model.zones * ZONE_PAGES),
			 page = number % ZONE_PAGES;
		struct sim_zone *zone = &g_zones[number / ZONE_PAGES];

		if (!zone->ever_written[page]) {
			continue;
		}
		if (whole_page) {
			/* What a misdirected write leaves, or a lost one: another page, as valid as
			 * can be. */
			memmove(zone->pages[page], g_zones[world_dice(g_model.zones)].pages[page],
				WORLD_PAGE_BYTES);
		} else {
			zone->pages[page][world_dice(WORLD_PAGE_BYTES)] ^= 1U << world_dice(8);
		}
		memcpy(zone->durable[page], zone->pages[page], WORLD_PAGE_BYTES);
		return;
	}
}
