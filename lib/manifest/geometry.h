/* SPDX-License-Identifier: BSD-3-Clause */

/* The sizes that a store is given when it is created. A pure function of its PM and device. */

#ifndef LWCKV_MANIFEST_GEOMETRY_H
#define LWCKV_MANIFEST_GEOMETRY_H

#include "spdk/stdinc.h"
#include "spdk/assert.h"

#define LEVELS_MAX 6
#define LEVEL_FAN_OUT 10U
/* Two sides that alternate, in two copies. */
#define MANIFEST_SIDES 2U
#define MANIFEST_COPIES 2U
#define MANIFEST_ANCHORS (MANIFEST_SIDES * MANIFEST_COPIES)
/* The most that one segment, and the manifest's state, take in an edit. */
#define EDIT_SEGMENT_BYTES_MAX 176U
#define EDIT_STATE_BYTES_MAX (48U << 10)
#define LOSSES_MAX 32U
/* Each has two keys. */
#define EDIT_LOSSES_BYTES (LOSSES_MAX * 8224UL)
/* Room in one edit for the keys of new tables. */
#define EDIT_KEYS_BYTES (160U << 10)

/* Stored in the superblock. */
struct geometry {
	uint64_t zone_bytes;
	uint64_t table_bytes;
	uint64_t capacity_bytes;
	uint32_t zone_count;
	/* Of each copy of each side. */
	uint32_t manifest_zones;
	uint32_t levels;
	/* How many tables level 1 is divided into ahead of need. */
	uint32_t level1_tables;
	uint32_t tables_max;
	uint32_t segments_max;
};
SPDK_STATIC_ASSERT(sizeof(struct geometry) == 48, "part of the format");

/* The zone size for an ordinary bdev. */
uint64_t geometry_default_zone_bytes(uint64_t pm_bytes, uint64_t device_bytes);

int geometry_plan(struct geometry *geometry, uint64_t pm_bytes, uint64_t zone_bytes,
		  uint64_t zone_capacity_bytes, uint32_t zone_count);

bool geometry_is_sane(const struct geometry *geometry);

/* Like level1_tables, for any level, counted from 0. */
uint32_t geometry_level_tables(const struct geometry *geometry, uint32_t level);

/* The longest edit of one job, and the longest checkpoint. */
uint32_t geometry_edit_bytes(const struct geometry *geometry);
uint64_t geometry_checkpoint_bytes(const struct geometry *geometry);

static inline uint32_t
geometry_first_data_zone(const struct geometry *geometry)
{
	return geometry->manifest_zones * MANIFEST_ANCHORS;
}

#endif
