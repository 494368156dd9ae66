/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The manifest on the first device. A side is a superblock and then a chain of pages, which hold a
 * checkpoint and the commits since. Each side has two copies, which start in fixed zones. When a
 * side is long enough, and at every open, the other side is started afresh.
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
	/* The device that it is on, and the zone that it starts. On another than the first it is
	 * just a label.
	 */
	uint16_t device;
	uint16_t anchor;
	/* The size of the first PM file, and so of a rebuilt one unless it is given another. */
	uint32_t pm_kib;
};

SPDK_STATIC_ASSERT(sizeof(struct superblock) == 152, "part of the format");

/* Of the device that it is on. The label of the log's bdev has those in the place of the first. */
static inline const struct device_geometry *
superblock_zones(const struct superblock *superblock)
{
	return &superblock->geometry.devices[superblock->device % DEVICES_MAX];
}

/* The page ends a commit. */
#define MANIFEST_PAGE_LAST 1U
/* It is the last of its zone, and holds only the zone in which each copy goes on. */
#define MANIFEST_PAGE_LINK 2U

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

/* A place in both copies of a side. */
struct manifest_place {
	uint32_t zones[MANIFEST_COPIES];
	uint32_t page;
};

static inline struct manifest_place
manifest_side_start(uint64_t generation)
{
	return (struct manifest_place){
		{manifest_anchor(generation, 0), manifest_anchor(generation, 1)}};
}

/* Fills a page with the superblock, as the copy in that zone. */
static inline void
superblock_encode(void *page, struct superblock superblock, uint32_t device, uint32_t anchor)
{
	/* What belongs to a feature that we do not know is not written again. */
	superblock.head.compatible = 0;
	superblock.device = (uint16_t)device;
	superblock.anchor = (uint16_t)anchor;
	memset(page, 0, PAGE_BYTES);
	format_encode(page, &superblock.head, sizeof(superblock));
}

#endif
