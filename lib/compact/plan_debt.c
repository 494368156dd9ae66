/* SPDX-License-Identifier: BSD-3-Clause */

/* How full a level's tables may get, and how far its sweep is behind. */

#include "compact/planner.h"

/* Of a level's room: where its sweep starts, and by how much more it is in full debt. */
#define DEBT_START_PERCENT 36U
#define DEBT_SPAN_PERCENT 16U
/* A fuller store would pay too much in rewrites for a sweep that starts in time. */
#define DEBT_ROOM_PERCENT 250U

/*
 * A rewrite is the cheaper the more of its table is dead. So on a device of so many tables, those
 * of the last level may outgrow their zones: fully while it is no fuller than the first share, and
 * not at all from the second on.
 */
#define ROOMY_TABLES_MIN 128U
#define ROOMY_FULL_FROM 0.42
#define ROOMY_FULL_TO 0.6
#define ROOMY_MORE_ZONES 1.5

static uint64_t
debt_usable_bytes(const struct shape *shape, uint32_t level)
{
	const struct zones *zones = shape_level_zones(shape, level);

	return geometry_usable_bytes(shape->geometry, zones->index, zones->broken_count);
}

uint64_t
plan_spare_bytes(const struct shape *shape)
{
	uint64_t usable = debt_usable_bytes(shape, shape->geometry->levels - 1);

	return usable - spdk_min(usable, (uint64_t)spdk_max(shape->live_charge, 0));
}

/* From 0 to 1. It changes gradually, since each step down is a debt that slows the writers. */
static double
debt_roominess(const struct shape *shape, uint32_t level)
{
	uint64_t usable = debt_usable_bytes(shape, level);

	if (!shape_is_last(shape, level) ||
	    usable < ROOMY_TABLES_MIN * shape->geometry->table_bytes) {
		return 0;
	}

	double full = 1 - (double)plan_spare_bytes(shape) / (double)usable;

	return spdk_min(spdk_max((ROOMY_FULL_TO - full) / (ROOMY_FULL_TO - ROOMY_FULL_FROM), 0.0),
			1.0);
}

uint64_t
plan_table_room(const struct shape *shape, uint32_t level)
{
	return (uint64_t)((double)shape->geometry->table_bytes *
			  (1 + ROOMY_MORE_ZONES * debt_roominess(shape, level)));
}

double
plan_level_debt(const struct shape *shape, uint32_t index)
{
	const struct level *level = &shape->levels[index];
	uint64_t room = spdk_max(level->count, geometry_level_tables(shape->geometry, index)) *
			plan_table_room(shape, index);
	/* A sweep finds each table full when the level's are half full on average. */
	uint64_t filling = shape_is_last(shape, index) ? level->waste : level->weight;
	uint64_t lasting = level->weight - spdk_min(level->weight, filling);
	uint64_t usable = debt_usable_bytes(shape, index);

	/* Tables that overwrites have divided may have more room than their device. */
	room = spdk_min(room, spdk_max(usable, lasting * DEBT_ROOM_PERCENT / 100));

	double span = (double)spdk_max(room - spdk_min(room, lasting), room / 4) / 100;
	double start = spdk_max((double)(room - spdk_min(room, lasting)) / 100 * DEBT_START_PERCENT,
				(double)level->weight / 8);

	return spdk_max((double)filling - start, 0.0) / (span * DEBT_SPAN_PERCENT);
}

double
plan_debt(const struct shape *shape)
{
	double debt = 0;

	for (uint32_t index = 0; index < shape->geometry->levels; index++) {
		debt = spdk_max(debt, plan_level_debt(shape, index));
	}
	return spdk_min(debt, 1.0);
}
