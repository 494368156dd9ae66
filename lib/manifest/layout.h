/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The manifest on the device. A side is a superblock and then a chain of pages, which hold a
 * checkpoint and the commits since. Each side has two copies, in zones of their own. When a side
 * is long enough, and at every open, the other side is started afresh.
 */

#ifndef LWCKV_MANIFEST_LAYOUT_H
#define LWCKV_MANIFEST_LAYOUT_H

#include "manifest/geometry.h"
#include "util/crc.h"
#include "util/format.h"
#include "zone/zone.h"

#define SUPERBLOCK_MAGIC "LWCKV-DV"
/* Pages in one I/O. */
#define MANIFEST_IO_PAGES 16U

struct superblock {
	struct format_head head;
	struct geometry geometry;
	/* Counts the changes of side; its lowest bit is the side. */
	uint64_t generation;
	/* Of the open that wrote it. Orders two attempts at one generation. */
	uint64_t epoch;
	/* The zone that it starts. */
	uint32_t anchor;
	/* The size of the first PM file, and so of a rebuilt one unless it is given another. */
	uint32_t pm_kib;
};
SPDK_STATIC_ASSERT(sizeof(struct superblock) == 128, "part of the format");

/* The page ends a commit. */
#define MANIFEST_PAGE_LAST 1U

struct manifest_page {
	/* Seeded by that of the page before. */
	uint32_t crc;
	uint16_t len;
	uint16_t flags;
	uint8_t payload[PAGE_BYTES - 8];
};

/* The seed of a side's first page. */
static inline uint32_t
manifest_chain_seed(const struct superblock *superblock)
{
	uint32_t salt = format_salt(&superblock->head.uuid);

	return crc_word(crc_word(salt, superblock->generation), superblock->epoch);
}

static inline uint32_t
manifest_anchor(uint64_t generation, uint32_t copy)
{
	return (uint32_t)(generation % MANIFEST_SIDES) * MANIFEST_COPIES + copy;
}

/* A place in one copy of a side, whose zones are every fourth from its anchor. */
struct manifest_place {
	uint32_t zone;
	uint32_t page;
};

/* Moves past a zone's end. Returns the pages left in the zone, or 0 at the end of the side. */
static inline uint32_t
manifest_place_room(struct manifest_place *place, const struct zones *zones,
		    const struct geometry *geometry)
{
	for (; place->zone < geometry_first_data_zone(geometry); place->zone += MANIFEST_ANCHORS) {
		uint32_t capacity = zones->zones[place->zone].capacity_pages;

		if (place->page < capacity) {
			return capacity - place->page;
		}
		place->page -= capacity;
	}
	return 0;
}

#endif
