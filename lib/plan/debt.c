/* SPDX-License-Identifier: BSD-3-Clause */

/* How far a level's sweep is behind. */

#include "plan/planner.h"
#include "util/tuning.h"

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

double
plan_level_debt(const struct shape *shape, uint32_t index)
{
	const struct level *level = &shape->levels[index];
	uint64_t room = spdk_max(level->count, shape_level_tables(shape, index)) *
			shape->geometry->table_bytes;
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

	for (uint32_t index = shape->top; index < shape->geometry->levels; index++) {
		debt = spdk_max(debt, plan_level_debt(shape, index));
	}
	return spdk_min(debt, 1.0);
}
