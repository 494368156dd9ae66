/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/geometry.h"

#include "manifest/catalog.h"
#include "util/codec.h"

#include "spdk/util.h"

#include "util/key.h"
#include "util/tuning.h"

#define MIB (1ULL << 20)
#define TABLE_BYTES_MAX (256 * MIB)
#define TABLE_BYTES_MIN (32ULL * PAGE_BYTES)
#define TABLES_MAX (1U << 24)
#define SEGMENTS_PER_TABLE 16U
#define LEVEL1_TABLES_MAX 512U
/* The last level may widen by this much, which is cheaper than one more. */
#define LAST_LEVEL_WIDENING 2U
/* Outside the capacity: the empty zones that jobs need, and shared streams' partly written ones. */
#define RESERVE_ZONES 7U
#define CAPACITY_PERCENT 85U
#define PM_CAPACITY_PERCENT 60U
/* In a checkpoint, with its segments, unless its key is very long. */
#define MANIFEST_TABLE_BYTES 2048U
/* A piece that does not fit leaves the end of its zone empty. */
#define PIECES_PER_TABLE 32U
/* An overwrite needs room for both values. */
#define VALUES_PER_CAPACITY 10U
#define BATCH_BYTES_MAX (4 * MIB)
#define OUTPUTS_MAX 4096U
/* From this many zones on, the capacity is at least this share of all that they hold. */
#define PROMISE_ZONES 200U
#define PROMISE_PERCENT 80U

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

	for (; level_bytes * LAST_LEVEL_WIDENING < capacity_bytes && levels < LEVELS_MAX;
	     levels++) {
		level_bytes *= LEVEL_FAN_OUT;
	}
	return levels;
}

static uint32_t
geometry_overhead_zones(const struct geometry *geometry, uint32_t device)
{
	return geometry_first_data_zone(device) + RESERVE_ZONES + geometry->levels;
}

uint64_t
geometry_usable_bytes(const struct geometry *geometry, uint32_t device, uint32_t zones_out)
{
	const struct device_geometry *zones = &geometry->devices[device];
	uint32_t out = geometry_overhead_zones(geometry, device) + zones_out;

	return (uint64_t)(zones->zone_count - spdk_min(zones->zone_count, out)) *
	       zones->zone_pages * PAGE_BYTES;
}

static int
geometry_check_device(const struct geometry *geometry, uint32_t device, uint32_t more_zones)
{
	const struct device_geometry *zones = &geometry->devices[device];
	const char *name = device == 0 ? "the device" : "the capacity device";
	uint64_t zone_bytes = (uint64_t)zones->zone_pages * PAGE_BYTES;
	uint32_t needed = geometry_overhead_zones(geometry, device) + 2 + more_zones;

	if (zone_bytes < TABLE_BYTES_MIN) {
		return fail(-EINVAL,
			    "a zone of %s holds %" PRIu64 " bytes, and must hold at least %llu",
			    name, zone_bytes, TABLE_BYTES_MIN);
	}
	if (zones->zone_count < needed) {
		return fail(-EINVAL,
			    "%s is too small: it has %u zones of %" PRIu64 " bytes, "
			    "and a store needs %u; use a larger device or smaller zones",
			    name, zones->zone_count, zone_bytes, needed);
	}
	return 0;
}

static uint32_t
geometry_level1_tables(const struct geometry *geometry, uint64_t pm_bytes, uint32_t depth)
{
	uint64_t tables =
		clamp(pm_bytes * LEVEL1_PM_FACTOR / geometry->table_bytes, 4, LEVEL1_TABLES_MAX);
	/* So that the tables of all levels can have zones of their own, until they fill. */
	uint64_t most = geometry_tables_worth_having(geometry) / (depth > 1 ? 6 : 1);

	most = spdk_min(most,
			geometry_usable_bytes(geometry, 0, 0) * 7 / 10 / geometry->table_bytes);
	return (uint32_t)clamp(most, 1, tables);
}

/* A batch is never split between flushes, and must not bring one table too many segments. */
uint64_t
geometry_batch_bytes(const struct geometry *geometry, uint64_t pm_bytes)
{
	return spdk_min(
		spdk_min(pm_bytes / (geometry->levels > 0 ? 16 : 64), 4 * geometry->table_bytes),
		BATCH_BYTES_MAX);
}

/* A pointer takes less than a hundredth of its value. */
uint64_t
geometry_logged_batch_bytes(const struct geometry *geometry, uint64_t pm_bytes)
{
	return geometry_batch_bytes(geometry, pm_bytes) + geometry_value_bytes_max(geometry) / 100;
}

/* One that is nearly full, and room for any batch with the pages' headers. */
uint32_t
geometry_log_zones_least(const struct geometry *geometry, uint64_t pm_bytes, uint32_t zone_pages)
{
	uint64_t bytes = geometry_logged_batch_bytes(geometry, pm_bytes);

	return 1 +
	       (uint32_t)spdk_divide_round_up((bytes + bytes / 64) / PAGE_BYTES + 3, zone_pages);
}

uint32_t
geometry_log_zones(const struct geometry *geometry, uint64_t pm_bytes)
{
	const struct device_geometry *zones = &geometry->devices[0];
	uint64_t useful = pm_bytes * LOG_BUFFER_FACTOR / PAGE_BYTES / zones->zone_pages + 2;

	return spdk_max(geometry_log_zones_least(geometry, pm_bytes, zones->zone_pages),
			spdk_min(zones->zone_count / LOG_OWN_SHARE, useful));
}

int
geometry_plan(struct geometry *geometry, uint64_t pm_bytes, uint64_t raw_bytes, bool logged)
{
	uint32_t last = geometry_device_count(geometry) - 1;
	uint64_t all_bytes = 0;

	geometry->levels = spdk_max(geometry_levels(pm_bytes, raw_bytes / 100 * CAPACITY_PERCENT),
				    spdk_max(geometry->levels, last + 1));
	geometry->table_bytes = TABLE_BYTES_MAX;
	for (uint32_t device = 0; device <= last; device++) {
		uint64_t zone_bytes = (uint64_t)geometry->devices[device].zone_pages * PAGE_BYTES;
		int rc = geometry_check_device(geometry, device, 0);

		if (rc != 0) {
			return rc;
		}
		geometry->table_bytes = spdk_min(geometry->table_bytes, zone_bytes);
		all_bytes += zone_bytes * geometry->devices[device].zone_count;
	}

	/* With this many tables, some two neighbours always fit in one. */
	uint64_t tables = all_bytes / geometry->table_bytes * 5 / 2 + 32;

	if (tables > TABLES_MAX) {
		return fail(-EINVAL,
			    "zones of %" PRIu64 " bytes are too small for so large a store",
			    geometry->table_bytes);
	}
	geometry->piece_bytes =
		(uint32_t)clamp(1ULL << spdk_u64log2(geometry->table_bytes / PIECES_PER_TABLE),
				PAGE_BYTES, PIECE_BYTES_MAX);
	geometry->tables_max = (uint32_t)tables;
	geometry->segments_max = geometry->tables_max * SEGMENTS_PER_TABLE;
	/* The longest value, and so the log's zones, depend on the capacity a little. */
	geometry->capacity_bytes = geometry_usable_bytes(geometry, last, 0);

	uint32_t log_zones = logged ? geometry_log_zones(geometry, pm_bytes) : 0;

	geometry->capacity_bytes =
		geometry_usable_bytes(geometry, last, last == 0 ? log_zones : 0) *
		CAPACITY_PERCENT / 100;
	if (geometry->devices[last].zone_count >= PROMISE_ZONES) {
		geometry->capacity_bytes =
			spdk_max(geometry->capacity_bytes,
				 spdk_divide_round_up(raw_bytes * PROMISE_PERCENT, 100));
	}
	geometry->level1_tables = geometry_level1_tables(geometry, pm_bytes, geometry->levels);

	/* The first of two devices may be small, and the manifest of all the tables grows on it. */
	uint64_t manifest_zones = tables * MANIFEST_TABLE_BYTES /
				  ((uint64_t)geometry->devices[0].zone_pages * PAGE_BYTES);

	return geometry_check_device(
		geometry, 0,
		log_zones + (last > 0 ? (uint32_t)manifest_zones * MANIFEST_ANCHORS : 0));
}

int
geometry_grow(struct geometry *geometry, const uint32_t *zone_counts, uint64_t pm_bytes,
	      uint64_t raw_bytes, bool logged)
{
	struct geometry grown = *geometry;

	for (uint32_t device = 0; device < geometry_device_count(geometry); device++) {
		grown.devices[device].zone_count = zone_counts[device];
	}

	int rc = geometry_plan(&grown, pm_bytes, raw_bytes, logged);

	if (rc != 0) {
		return rc;
	}
	/* A little more room may be less than one more level, or a log, now keeps back. */
	if (grown.capacity_bytes < geometry->capacity_bytes) {
		grown.levels = geometry->levels;
		grown.capacity_bytes = geometry->capacity_bytes;
	}
	*geometry = grown;
	return 0;
}

void
geometry_plan_pm(struct geometry *geometry, uint64_t pm_bytes)
{
	/* A run is up to half a table, and a copy must have room for one. */
	*geometry = (struct geometry){.table_bytes = pm_bytes / 12,
				      .capacity_bytes = pm_bytes * PM_CAPACITY_PERCENT / 100};
}

bool
geometry_is_sane(const struct geometry *geometry)
{
	if (geometry->devices[0].zone_count == 0) {
		return false;
	}
	for (uint32_t device = 0; device < geometry_device_count(geometry); device++) {
		const struct device_geometry *zones = &geometry->devices[device];

		if (zones->zone_count <= geometry_first_data_zone(device) ||
		    zones->zone_pages > zones->zone_bytes / PAGE_BYTES ||
		    (uint64_t)zones->zone_pages * PAGE_BYTES < geometry->table_bytes) {
			return false;
		}
	}
	return geometry->table_bytes >= TABLE_BYTES_MIN &&
	       geometry->table_bytes <= TABLE_BYTES_MAX && geometry->codec < CODEC_KINDS &&
	       spdk_u32_is_pow2(geometry->piece_bytes) && geometry->piece_bytes >= PAGE_BYTES &&
	       geometry->piece_bytes <= PIECE_BYTES_MAX &&
	       geometry->levels >= geometry_device_count(geometry) &&
	       geometry->levels <= LEVELS_MAX && geometry->level1_tables >= 1 &&
	       geometry->tables_max >= 32 && geometry->tables_max <= TABLES_MAX &&
	       geometry->segments_max >= geometry->tables_max &&
	       geometry->segments_max <= geometry->tables_max * SEGMENTS_PER_TABLE;
}

uint32_t
geometry_level_tables(const struct geometry *geometry, uint64_t pm_bytes, uint32_t top,
		      uint32_t level)
{
	uint64_t tables = geometry_level1_tables(geometry, pm_bytes, geometry->levels - top);

	for (uint32_t i = top; i < level; i++) {
		tables *= LEVEL_FAN_OUT;
	}
	return (uint32_t)spdk_min(tables, geometry_tables_worth_having(geometry));
}

uint32_t
geometry_value_bytes_max(const struct geometry *geometry)
{
	uint64_t bytes = spdk_min(
		round_down(geometry->capacity_bytes / VALUES_PER_CAPACITY, INLINE_BYTES_MAX),
		(uint64_t)geometry->piece_bytes * VALUE_PIECES_MAX);

	return (uint32_t)clamp(bytes, INLINE_BYTES_MAX, VALUE_BYTES_MAX);
}

uint32_t
geometry_erasures_bytes(const struct geometry *geometry)
{
	return geometry->levels > 0 ? ERASURES_BYTES : ERASURES_BYTES_ALONE;
}

uint32_t
geometry_outputs_max(const struct geometry *geometry)
{
	return spdk_min(geometry->tables_max, OUTPUTS_MAX) + 4 * TABLE_SEGMENTS_MAX;
}

uint32_t
geometry_edit_bytes(const struct geometry *geometry)
{
	/* A few keys that select tables, those of new tables, its segments, a step over every
	 * table, and a change to every value table. */
	return 8 * KEY_BYTES_MAX + EDIT_KEYS_BYTES + EDIT_LOSSES_BYTES +
	       (uint64_t)geometry_outputs_max(geometry) * (EDIT_SEGMENT_BYTES_MAX + 8) +
	       3UL * geometry->tables_max +
	       (uint64_t)geometry->devices[geometry_last_device(geometry)].zone_count *
		       EDIT_VALUES_BYTES;
}

uint64_t
geometry_checkpoint_bytes(const struct geometry *geometry)
{
	return (uint64_t)geometry->tables_max * (KEY_BYTES_MAX + 8) +
	       (uint64_t)geometry->segments_max * EDIT_SEGMENT_BYTES_MAX + EDIT_LOSSES_BYTES +
	       ERASURES_BYTES + CATALOG_BYTES_MAX +
	       (uint64_t)geometry->devices[geometry_last_device(geometry)].zone_count *
		       EDIT_VALUES_BYTES;
}
