/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a planned job may start: its tables are idle and have room, and so has the device. */

#include "plan/planner.h"
#include "util/tuning.h"

/* Kept free so that a rewrite that frees segments can always run. */
#define PLAN_SEGMENTS_SPARE 32U

static uint32_t
plan_zones_for(const struct zones *zones, uint64_t bytes)
{
	return (uint32_t)spdk_divide_round_up(bytes, (uint64_t)zones->zone_pages * PAGE_BYTES);
}

uint32_t
plan_zones_kept(const struct shape *shape, const struct zones *zones)
{
	return plan_zones_for(zones, shape_weight_max(shape)) + PLAN_ZONES_AFTER_MERGE + 1;
}

uint32_t
plan_zones_in_pieces(const struct plan_inputs *inputs, const struct zones *zones)
{
	const struct zone *zone;
	uint64_t pages = 0;

	TAILQ_FOREACH(zone, &zones->open, link) {
		pages += zone->capacity_pages - zone->written_pages;
	}
	return inputs->last_resort ? (uint32_t)(pages / zones->zone_pages) : 0;
}

uint32_t
plan_tables_free(const struct plan_inputs *inputs)
{
	return inputs->shape->tables.free - inputs->space->reserved.tables;
}

uint32_t
plan_level_room(const struct plan_inputs *inputs, uint32_t level)
{
	uint32_t wanted = shape_level_tables(inputs->shape, level);
	uint32_t count = inputs->shape->levels[level].count + inputs->space->reserved.tables;
	uint32_t free = plan_tables_free(inputs);

	return spdk_min(wanted - spdk_min(wanted, count),
			free - spdk_min(free, 2 * PLAN_TABLES_SPARE));
}

void
plan_targets(const struct level *level, struct key lower, struct key upper, struct plan *plan)
{
	uint32_t first = level_find(level, lower);
	uint32_t last = level->count - 1;

	if (upper.len > 0) {
		last = level_find(level, upper);
		last -= key_equal(level->tables[last]->lower, upper);
	}
	plan->target = level->tables[first];
	plan->target_count = last - first + 1;
}

static uint32_t
plan_segments_for(const struct geometry *geometry, uint64_t weight)
{
	return (uint32_t)(weight * SEGMENTS_PER_WEIGHT / geometry->table_bytes) + 2;
}

static bool
plan_fits(const struct plan_inputs *inputs, const struct table *table, const struct plan *plan)
{
	const struct geometry *geometry = inputs->shape->geometry;

	/* However skewed the keys are, there must be room for the segments. */
	if (table->segment_count >= PLAN_SEGMENTS_FULL ||
	    table->segment_count + plan_segments_for(geometry, plan->weight) > TABLE_SEGMENTS_MAX) {
		return table->segment_count == 0;
	}
	/* Relieving the last two would gain nothing, so they take a segment of any size. */
	if (inputs->last_resort || table->segment_count <= 1 || table_is_rewritten(table)) {
		return true;
	}

	/* Dividing one that has little dead would only copy it. And one that a sweep is on its way
	 * to need not hold up the writers. */
	bool spills = shape_is_last(inputs->shape, table->level) &&
		      (plan_dead_permille(inputs->shape, table) < PLAN_SPILL_PERMILLE ||
		       plan_debt(inputs->shape) > 0);

	return table->weight + plan->weight / plan->target_count <=
	       geometry->table_bytes * (spills ? PLAN_SPILL_PERCENT : 100) / 100;
}

uint64_t
plan_records_max(const struct plan *plan)
{
	uint64_t records = 0;

	if (plan->kind != JOB_PUSH_DOWN) {
		return plan->weight / RECORD_CHARGE_BYTES;
	}
	assert(plan->source != NULL);
	for (uint32_t i = 0; i < plan->source->segment_count; i++) {
		records += plan->source->segments[i]->info.records;
	}
	return records;
}

static enum plan_attempt
plan_reserve(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct geometry *geometry = shape->geometry;
	const struct zones *zones = shape_level_zones(shape, plan->target->level);
	/* It frees nothing on this device. */
	bool brings =
		job_kind_has(plan->kind, TRAIT_BRINGS) ||
		(plan->source != NULL && zones != shape_level_zones(shape, plan->source->level));
	bool adds = brings || plan->source == NULL;
	uint64_t records = plan_records_max(plan);
	uint32_t outputs = (uint32_t)spdk_min(plan->target_count + plan->cuts, records + 1);

	plan->device = zones->index;
	plan->zones = plan_zones_for(zones, plan->weight + (uint64_t)outputs * PAGE_BYTES);
	plan->segments = spdk_min(outputs + plan_segments_for(geometry, plan->weight),
				  geometry_outputs_max(geometry));
	if (inputs->space->reserved.segments + plan->segments +
		    (job_kind_has(plan->kind, TRAIT_FREES_SEGMENTS) ? 0 : PLAN_SEGMENTS_SPARE) >
	    shape->segments.free) {
		return ATTEMPT_NO_SEGMENTS;
	}
	plan->value_zones = plan_value_zones(shape, plan->value_bytes);
	if (inputs->last_resort && zones_free(zones) + plan_zones_in_pieces(inputs, zones) >=
					   zones->kept + PLAN_ZONES_AFTER_MERGE +
						   (brings ? plan->zones + plan->value_zones : 0)) {
		return ATTEMPT_READY;
	}

	const struct zones *values = shape->values.zones;
	uint32_t left = adds ? plan_zones_kept(shape, zones) : PLAN_ZONES_AFTER_MERGE;

	/* A collection that has begun must be able to end, and its segments are small. */
	if (job_kind_has(plan->kind, TRAIT_COLLECTS)) {
		plan->zones = 0;
		left = PLAN_ZONES_AFTER_MERGE;
	}
	if (zones_available(zones) <
	    plan->zones + left + (zones == values ? plan->value_zones : 0)) {
		return ATTEMPT_NO_ZONES;
	}
	if (plan->value_zones > 0 &&
	    zones_available(values) < plan->value_zones + plan_zones_kept(shape, values)) {
		plan->device = values->index;
		return ATTEMPT_NO_ZONES;
	}
	return ATTEMPT_READY;
}

void
plan_allow_series(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct table *table = plan->target;
	uint32_t tables = plan_tables_free(inputs) - plan->cuts;
	uint32_t segments = spdk_min(shape->segments.free - inputs->space->reserved.segments,
				     geometry_outputs_max(shape->geometry)) -
			    plan->segments;
	bool blank = plan->source == table && plan->kept_segments == 0;

	for (uint32_t i = 0; i < plan->target_count; i++, table = table->next) {
		blank |= table->segment_count == 0;
	}
	if (!blank || !shape_is_last(shape, plan->target->level) || inputs->careful ||
	    inputs->last_resort) {
		return;
	}
	tables -= spdk_min(tables, shape->tables.count / SERIES_TABLES_SHARE);
	segments -= spdk_min(segments, PLAN_SEGMENTS_SPARE);
	plan->series_cuts = (uint32_t)spdk_min(2 * (plan->weight / plan_series_weight(plan)),
					       spdk_min(tables, segments));
	plan->segments += plan->series_cuts;
}

enum plan_attempt
plan_admit(const struct plan_inputs *inputs, struct plan *plan, struct table **full)
{
	struct table *table = plan->target;

	*full = NULL;
	if ((plan->source != NULL && plan->source->busy) || plan_must_rest(inputs, plan)) {
		return ATTEMPT_WAIT;
	}
	for (uint32_t i = 0; i < plan->target_count; i++, table = table->next) {
		if (table->busy) {
			return ATTEMPT_WAIT;
		}
		if (table != plan->source && !plan_fits(inputs, table, plan)) {
			*full = table;
			return ATTEMPT_WAIT;
		}
	}
	if (job_kind_has(plan->kind, TRAIT_MERGES) && plan_merging(inputs) >= PLAN_MERGES_MAX) {
		return ATTEMPT_WAIT;
	}
	return plan_reserve(inputs, plan);
}
