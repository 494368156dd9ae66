/* SPDX-License-Identifier: BSD-3-Clause */

/* The jobs that reshape tables: push-down, rewrite and join. */

#include "plan/planner.h"
#include "util/tuning.h"

/* A table that has too many segments has its light ones merged, if they are this many. */
#define PLAN_GROUP_MIN 12U
/* A table is divided only between blocks. */
#define PLAN_DIVISIBLE_BYTES (4ULL * PAGE_BYTES)

uint32_t
plan_dead_permille(const struct shape *shape, const struct table *table)
{
	uint64_t tombstones = table->tombstones * RECORD_CHARGE_BYTES;
	uint64_t expired = table_expired(shape, table).charge;
	/* The same records may be both replaced and expired. */
	uint64_t dead = spdk_max(table->covers, expired);

	if (shape_is_last(shape, table->level)) {
		dead += table_loose_tombstones(shape, table) * RECORD_CHARGE_BYTES;
	}
	return (uint32_t)spdk_min(dead * 1000 / (table->charge + tombstones + 1), 1000U);
}

/* Growing by halves would write a level that has gained one above it several times over. */
static uint64_t
plan_parts_ahead(const struct plan_inputs *inputs, const struct table *table)
{
	const struct shape *shape = inputs->shape;

	if (table->level == shape->top || !shape_is_last(shape, table->level) ||
	    plan_live_weight(shape, table) < shape->geometry->table_bytes) {
		return 1;
	}
	/* The other full tables need their share. */
	return spdk_min(plan_level_room(inputs, table->level) / spdk_max(shape->overweight[0], 1U) +
				1,
			LEVEL_FAN_OUT);
}

static void
plan_rewrite(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint64_t table_bytes = shape->geometry->table_bytes;
	/* One that overwrites have filled needs more room for them. In shared zones that costs
	 * none. */
	bool overwritten = table->weight > table_bytes * 3 / 4 &&
			   plan_dead_permille(shape, table) > REWRITE_HOT_DEAD_PERMILLE &&
			   !stream_zones_are_plentiful(shape_level_zones(shape, table->level));
	uint64_t most =
		table_bytes * (overwritten ? REWRITE_HOT_PART_PERCENT : REWRITE_PART_PERCENT) / 100;
	uint64_t live = plan_live_weight(shape, table);
	uint64_t parts = spdk_max(
		spdk_max(spdk_divide_round_up(live, most), plan_parts_ahead(inputs, table)), 1U);

	*plan = (struct plan){
		.kind = JOB_REWRITE,
		.source = table,
		.target = table,
		.target_count = 1,
		/* Slightly more than a share, so that the estimate's error leaves no sliver at the
		   end. */
		.part_weight = parts > 1 ? live * 21 / 20 / parts : table_bytes * 7 / 8,
		.cuts = (uint32_t)spdk_min(spdk_max(parts - 1, 1U), plan_tables_free(inputs)),
		.weight = spdk_min(table->weight, live * 9 / 8),
	};
}

/*
 * It may have records for more tables than one job can write to. Each of those takes a page at
 * least, and a full device may have few to spare until this very job has shown it what is dead.
 */
static bool
plan_is_too_wide(const struct plan_inputs *inputs, const struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct zones *zones = shape_level_zones(shape, plan->target->level);
	uint32_t most = geometry_outputs_max(shape->geometry) - 4 * TABLE_SEGMENTS_MAX;

	if (inputs->last_resort && zones != shape_level_zones(shape, plan->source->level) &&
	    plan_tables_free(inputs) > 0 && plan->weight > PLAN_DIVISIBLE_BYTES) {
		most = spdk_min(most, zones->zone_pages);
	}
	return plan->target_count > most && plan_records_max(plan) > most;
}

static void
plan_push_down(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t below = table->level + 1;
	uint32_t fan_out = (uint32_t)spdk_divide_round_up(shape_level_tables(shape, below),
							  shape->levels[table->level].count);

	fan_out = (uint32_t)clamp(fan_out, 1, LEVEL_FAN_OUT);
	*plan = (struct plan){
		.kind = JOB_PUSH_DOWN,
		.source = table,
		/* Ranges that are divided before they fill never have to be rewritten for it. */
		.part_weight = plan_live_weight(shape, table) * 21 / 20 / fan_out + 1,
		.cuts = spdk_min(fan_out + 1, plan_level_room(inputs, below)),
		.weight = table->weight,
	};
	plan_targets(&shape->levels[below], table->lower, table_upper(table), plan);
	if (plan_is_too_wide(inputs, plan)) {
		plan_rewrite(inputs, table, plan);
		plan->part_weight = plan->weight / 2;
	}
}

static enum plan_attempt
plan_for_room(const struct plan_inputs *inputs, struct table *table, bool blocking,
	      struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	enum plan_attempt attempt = ATTEMPT_NOTHING;

	for (; table != NULL; blocking = true) {
		bool grouped = blocking && plan_group(table, plan) >= PLAN_GROUP_MIN &&
			       plan->weight < shape->geometry->table_bytes / 8;

		if (!grouped) {
			(shape_is_last(shape, table->level) ? plan_rewrite
							    : plan_push_down)(inputs, table, plan);
		}
		attempt = plan_admit(inputs, plan, &table);
		/* Only a table that has filled can be where a series grows. */
		if (attempt == ATTEMPT_READY && (blocking || plan_descends(plan))) {
			plan_allow_series(inputs, plan);
		}
	}
	return attempt;
}

enum plan_attempt
plan_relieve(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	return plan_for_room(inputs, table, false, plan);
}

enum plan_attempt
plan_unblock(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	return plan_for_room(inputs, table, true, plan);
}

struct table *
plan_lightest_pair(const struct plan_inputs *inputs, const struct level *level)
{
	struct table *lightest = NULL;

	PLAN_FOREACH(i, inputs, level->count) {
		struct table *table = level->tables[i];

		if (table->next != NULL && !table->busy && !table->next->busy &&
		    table->segment_count + table->next->segment_count <= PLAN_SEGMENTS_FULL &&
		    (lightest == NULL || table->weight + table->next->weight <
						 lightest->weight + lightest->next->weight)) {
			lightest = table;
		}
	}
	return lightest;
}

enum plan_attempt
plan_join(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct geometry *geometry = inputs->shape->geometry;
	uint32_t free = inputs->shape->tables.free;

	if (free >= inputs->shape->tables.count / SERIES_TABLES_SHARE + PLAN_TABLES_SPARE ||
	    inputs->running[JOB_JOIN] > 0) {
		return ATTEMPT_NOTHING;
	}

	struct table *table =
		plan_lightest_pair(inputs, &inputs->shape->levels[geometry->levels - 1]);

	if (table == NULL ||
	    table->weight + table->next->weight >
		    geometry->table_bytes / (free < PLAN_TABLES_SPARE ? 1 : SERIES_TABLES_SHARE)) {
		return ATTEMPT_NOTHING;
	}
	*plan = (struct plan){.kind = JOB_JOIN, .target = table, .target_count = 2};
	return ATTEMPT_READY;
}

enum plan_attempt
plan_fewer_segments(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	struct table *most = shape->levels[0].tables[0];

	for (const struct level *level = shape->levels;
	     level < shape->levels + shape->geometry->levels; level++) {
		PLAN_FOREACH(i, inputs, level->count) {
			most = level->tables[i]->segment_count > most->segment_count
				       ? level->tables[i]
				       : most;
		}
	}
	if (most->segment_count < 2) {
		return ATTEMPT_WAIT;
	}
	/* In its place whatever its level: a push-down would need more segments first. */
	plan_rewrite(inputs, most, plan);
	return plan_admit(inputs, plan, &most);
}
