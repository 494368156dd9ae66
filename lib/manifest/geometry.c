/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/geometry.h"

#include "spdk/util.h"

#include "util/cause.h"
#include "util/key.h"
#include "zone/device.h"

#define MIB (1ULL << 20)
#define TABLE_BYTES_MAX (256 * MIB)
#define TABLE_BYTES_MIN (32ULL * PAGE_BYTES)
#define TABLES_MAX (1U << 24)
#define SEGMENTS_PER_TABLE 16U
/* Level 1 holds this many times the PM, so that a table fills in about ten flushes. */
#define LEVEL1_PM_FACTOR 16U
#define LEVEL1_TABLES_MAX 512U
/* Outside the capacity: the empty zones that jobs need, and shared streams' partly written ones. */
#define RESERVE_ZONES 7U
#define CAPACITY_PERCENT 85U

uint64_t
geometry_default_zone_bytes(uint64_t pm_bytes, uint64_t device_bytes)
{
	uint64_t bytes = clamp(spdk_min(pm_bytes / 8, device_bytes / 256), 2 * MIB, 256 * MIB);

	/* A small PM must not give a large drive millions of zones. */
	return 1ULL << spdk_u64log2(spdk_max(bytes, device_bytes >> 16));
}

/* Tables are about seven tenths full after a division. */
static uint64_t
geometry_tables_worth_having(const struct geometry *geometry)
{
	return spdk_max(geometry->capacity_bytes * 7 / 10 / geometry->table_bytes, 1U);
}

static uint32_t
geometry_levels(uint64_t pm_bytes, uint64_t capacity_bytes)
{
	uint64_t level_bytes = pm_bytes * LEVEL1_PM_FACTOR;
	uint32_t levels = 1;

	/* The last level may widen to twice its size, which is cheaper than one more. */
	for (; level_bytes * 2 < capacity_bytes && levels < LEVELS_MAX; levels++) {
		level_bytes *= LEVEL_FAN_OUT;
	}
	return levels;
}

int
geometry_plan(struct geometry *geometry, uint64_t pm_bytes, uint64_t zone_bytes,
	      uint64_t zone_capacity_bytes, uint32_t zone_count)
{
	uint64_t raw_bytes = zone_capacity_bytes * zone_count;

	if (zone_capacity_bytes < TABLE_BYTES_MIN) {
		return fail(-EINVAL, "a zone holds %" PRIu64 " bytes, and must hold at least %llu",
			    zone_capacity_bytes, TABLE_BYTES_MIN);
	}
	*geometry = (struct geometry){
		.zone_bytes = zone_bytes,
		.zone_count = zone_count,
		.table_bytes = spdk_min(zone_capacity_bytes, TABLE_BYTES_MAX),
	};
	/* With this many tables, some two neighbours always fit in one. */
	geometry->tables_max = (uint32_t)(raw_bytes / geometry->table_bytes * 5 / 2) + 32;
	geometry->segments_max = geometry->tables_max * SEGMENTS_PER_TABLE;

	uint64_t side_bytes = geometry_checkpoint_bytes(geometry) + geometry_edit_bytes(geometry) +
			      EDIT_STATE_BYTES_MAX;

	/* The extra is for the superblock and the pages' headers. */
	side_bytes += side_bytes / 64 + 2ULL * PAGE_BYTES;
	geometry->manifest_zones = (uint32_t)spdk_divide_round_up(side_bytes, zone_capacity_bytes);
	geometry->levels = geometry_levels(pm_bytes, raw_bytes * CAPACITY_PERCENT / 100);

	uint32_t overhead = geometry_first_data_zone(geometry) + RESERVE_ZONES + geometry->levels;

	if (zone_count < overhead + 2) {
		return fail(-EINVAL,
			    "the device is too small: it has %u zones of %" PRIu64 " bytes, "
			    "and a store needs %u; use a larger device or smaller zones",
			    zone_count, zone_capacity_bytes, overhead + 2);
	}
	geometry->capacity_bytes =
		(zone_count - overhead) * zone_capacity_bytes * CAPACITY_PERCENT / 100;
	geometry->level1_tables = (uint32_t)spdk_min(
		clamp(pm_bytes * LEVEL1_PM_FACTOR / geometry->table_bytes, 4, LEVEL1_TABLES_MAX),
		geometry_tables_worth_having(geometry));
	return 0;
}

bool
geometry_is_sane(const struct geometry *geometry)
{
	return geometry->table_bytes >= TABLE_BYTES_MIN &&
	       geometry->table_bytes <= TABLE_BYTES_MAX &&
	       geometry->zone_bytes >= geometry->table_bytes && geometry->levels >= 1 &&
	       geometry->levels <= LEVELS_MAX && geometry->manifest_zones >= 1 &&
	       geometry->manifest_zones < geometry->zone_count / MANIFEST_ANCHORS &&
	       geometry->level1_tables >= 1 && geometry->tables_max >= 32 &&
	       geometry->tables_max <= TABLES_MAX &&
	       geometry->segments_max >= geometry->tables_max &&
	       geometry->segments_max <= geometry->tables_max * SEGMENTS_PER_TABLE;
}

uint32_t
geometry_level_tables(const struct geometry *geometry, uint32_t level)
{
	uint64_t tables = geometry->level1_tables;

	for (uint32_t i = 0; i < level; i++) {
		tables *= LEVEL_FAN_OUT;
	}
	return (uint32_t)spdk_min(tables, geometry_tables_worth_having(geometry));
}

uint32_t
geometry_edit_bytes(const struct geometry *geometry)
{
	/* A few keys that select tables, those of new tables, and a segment on every table. */
	return 8 * KEY_BYTES_MAX + EDIT_KEYS_BYTES + EDIT_LOSSES_BYTES +
	       (geometry->tables_max + 64UL) * (EDIT_SEGMENT_BYTES_MAX + 8);
}

uint64_t
geometry_checkpoint_bytes(const struct geometry *geometry)
{
	return (uint64_t)geometry->tables_max * (KEY_BYTES_MAX + 8) +
	       (uint64_t)geometry->segments_max * EDIT_SEGMENT_BYTES_MAX + EDIT_LOSSES_BYTES;
}
