/* SPDX-License-Identifier: BSD-3-Clause */

/* The sizes that a store is given when it is created. A pure function of its PM and devices. */

#ifndef LWCKV_MANIFEST_GEOMETRY_H
#define LWCKV_MANIFEST_GEOMETRY_H

#include "zone/device.h"

#define LEVELS_MAX 6
#define TABLE_SEGMENTS_MAX 40U
#define LEVEL_FAN_OUT 10U
#define PIECE_BYTES_MAX (64U << 10)
#define VALUE_PIECES_MAX 1024U
/* Two sides that alternate, in two copies. */
#define MANIFEST_SIDES 2U
#define MANIFEST_COPIES 2U
#define MANIFEST_ANCHORS (MANIFEST_SIDES * MANIFEST_COPIES)
/* The most that one segment, and the manifest's state, take in an edit. */
#define EDIT_SEGMENT_BYTES 140U
#define EDIT_EXTENT_BYTES 13U
#define EDIT_EXPIRY_BYTES 49U
#define EDIT_SEGMENT_BYTES_MAX (EDIT_SEGMENT_BYTES + 8 * EDIT_EXTENT_BYTES + EDIT_EXPIRY_BYTES)
#define EDIT_LOG_BYTES_MAX (6U << 10)
#define EDIT_STATE_BYTES_MAX ((20U << 10) + 512 + EDIT_LOG_BYTES_MAX)
#define EDIT_VALUES_BYTES 40U
/* All lost ranges together. */
#define EDIT_LOSSES_BYTES (256UL << 10)
/* Room in one edit for the keys of new tables. */
#define EDIT_KEYS_BYTES (160U << 10)

struct device_geometry {
	uint64_t zone_bytes;
	/* 0 if there is no such device. */
	uint32_t zone_count;
	/* The least that a zone holds. */
	uint32_t zone_pages;
};

/* Stored in the superblock. */
struct geometry {
	struct device_geometry devices[DEVICES_MAX];
	uint64_t table_bytes;
	uint64_t capacity_bytes;
	/* The most that it can have. */
	uint32_t levels;
	/* Of level 1 once it has them all, with the first buffer. */
	uint32_t level1_tables;
	uint32_t tables_max;
	uint32_t segments_max;
	/* Large values are checksummed, placed and moved in pieces of this size. */
	uint32_t piece_bytes;
	/* Of data blocks: an enum codec_kind. */
	uint32_t codec;
};

SPDK_STATIC_ASSERT(sizeof(struct geometry) == 72, "part of the format");

/* The zone size for an ordinary bdev. */
uint64_t geometry_default_zone_bytes(uint64_t pm_bytes, uint64_t device_bytes);

/*
 * Fills in the rest from `devices`. `raw_bytes` is what the zones of the last of them hold. If it
 * is `logged`, the first has the log too.
 */
int geometry_plan(struct geometry *geometry, uint64_t pm_bytes, uint64_t raw_bytes, bool logged);
/* Plans it again for more zones. It loses no level and no capacity. */
int geometry_grow(struct geometry *geometry, const uint32_t *zone_counts, uint64_t pm_bytes,
		  uint64_t raw_bytes, bool logged);
/* For a store without a device, which has no levels. */
void geometry_plan_pm(struct geometry *geometry, uint64_t pm_bytes);
bool geometry_is_sane(const struct geometry *geometry);

/* What the device's zones hold outside the reserve, with this many of them out of use. */
uint64_t geometry_usable_bytes(const struct geometry *geometry, uint32_t device,
			       uint32_t zones_out);

/* How many tables a level is divided into ahead of need, while those from `top` on are in use. */
uint32_t geometry_level_tables(const struct geometry *geometry, uint64_t pm_bytes, uint32_t top,
			       uint32_t level);

/* What a batch may count for; the most that it then takes in the log, with its pointers. */
uint64_t geometry_batch_bytes(const struct geometry *geometry, uint64_t pm_bytes);
uint64_t geometry_logged_batch_bytes(const struct geometry *geometry, uint64_t pm_bytes);

/* The zones of this size that the log needs; those that it has of the first device, however full.
 */
uint32_t geometry_log_zones_least(const struct geometry *geometry, uint64_t pm_bytes,
				  uint32_t zone_pages);
uint32_t geometry_log_zones(const struct geometry *geometry, uint64_t pm_bytes);

/* The longest value. */
uint32_t geometry_value_bytes_max(const struct geometry *geometry);

/* What all range tombstones together may count for. */
uint32_t geometry_erasures_bytes(const struct geometry *geometry);

/* The most segments that one job writes. */
uint32_t geometry_outputs_max(const struct geometry *geometry);

/* The longest edit of one job, and the longest checkpoint. */
uint32_t geometry_edit_bytes(const struct geometry *geometry);
uint64_t geometry_checkpoint_bytes(const struct geometry *geometry);

static inline uint32_t
geometry_device_count(const struct geometry *geometry)
{
	return (geometry->devices[0].zone_count > 0) + (geometry->devices[1].zone_count > 0);
}

/* It has the last level and the value tables. */
static inline uint32_t
geometry_last_device(const struct geometry *geometry)
{
	return geometry->devices[1].zone_count > 0;
}

static inline uint32_t
geometry_level_device(const struct geometry *geometry, uint32_t level)
{
	return level + 1 == geometry->levels ? geometry_device_count(geometry) - 1 : 0;
}

/* Before it are the manifest's anchors, or the two copies of another device's label. */
static inline uint32_t
geometry_first_data_zone(uint32_t device)
{
	return device == 0 ? MANIFEST_ANCHORS : MANIFEST_COPIES;
}

#endif
