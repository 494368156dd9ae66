/* SPDX-License-Identifier: BSD-3-Clause */

/* What to do about value tables: write to them directly, collect one, or drop one. */

#include "value/collection.h"
#include "value/orders.h"
#include "plan/planner.h"

#define VALUE_DIRECT_JOBS_MAX 4U
/* Of one job, unless a value is longer. */
#define VALUE_DIRECT_BYTES (1U << 20)
/* A collection keeps flushes from a quarter of level 1 at a time, or from so many tables. */
#define VALUE_COLLECT_TABLES 16U
/* About what a moved value's record takes besides its key. */
#define VALUE_POINTER_WEIGHT 64U
#define VALUE_IDLE_TRIES 64U

uint32_t
plan_value_zones(const struct shape *shape, uint64_t bytes)
{
	uint64_t zone_bytes = (uint64_t)shape->values.zones->zone_pages * PAGE_BYTES;

	return bytes == 0 ? 0 : (uint32_t)spdk_divide_round_up(bytes + bytes / 16, zone_bytes);
}

enum plan_attempt
plan_direct(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct zones *zones = shape->values.zones;
	const struct order *first = TAILQ_FIRST(&inputs->orders->queued);

	if (first == NULL || inputs->running[JOB_DIRECT] >= VALUE_DIRECT_JOBS_MAX) {
		return first == NULL ? ATTEMPT_NOTHING : ATTEMPT_WAIT;
	}
	*plan = (struct plan){.kind = JOB_DIRECT, .device = zones->index};
	plan->value_bytes =
		spdk_max(first->size,
			 spdk_min(inputs->orders->queued_bytes,
				  spdk_min(VALUE_DIRECT_BYTES, shape->geometry->table_bytes / 2)));
	plan->value_zones = plan_value_zones(shape, plan->value_bytes);
	/* The flush of its pointers must find room after it. */
	return zones_available(zones) >= plan->value_zones + plan_zones_kept(shape, zones) + 1
		       ? ATTEMPT_READY
		       : ATTEMPT_NO_ZONES;
}

/* Nothing writes to it any more, and only segments point into it. */
static bool
value_is_at_rest(const struct plan_inputs *inputs, const struct value_table *table,
		 uint64_t oldest_pointer)
{
	const struct values *values = &inputs->shape->values;

	return table->sum.pages > 0 && table->writers == 0 &&
	       table->order <= inputs->orders->retired && table->pm_seq < oldest_pointer &&
	       values->zones->zones[table->sum.zone].state == ZONE_CLOSED;
}

uint32_t
plan_value_gain(const struct plan_inputs *inputs, const struct value_table *table,
		uint64_t oldest_pointer)
{
	if (table->spared || !value_is_at_rest(inputs, table, oldest_pointer)) {
		return 0;
	}

	const struct zone *zone = &inputs->shape->values.zones->zones[table->sum.zone];
	uint64_t bytes = (uint64_t)zone->capacity_pages * PAGE_BYTES;
	uint64_t kept = (uint64_t)(zone->live_pages - table->sum.pages) * PAGE_BYTES +
			(uint64_t)spdk_max(table->sum.live_bytes, 0) + table->sum.slack_bytes;

	return (uint32_t)((bytes - spdk_min(bytes, kept)) * 1000 / bytes);
}

uint32_t
plan_deadest_values(const struct plan_inputs *inputs, uint32_t *gain)
{
	const struct values *values = &inputs->shape->values;
	uint64_t oldest_pointer = buffer_oldest_pointer(inputs->buffer);
	uint32_t best = 0;

	*gain = 0;
	PLAN_FOREACH(zone, inputs, values->zone_count) {
		uint32_t own = plan_value_gain(inputs, &values->tables[zone], oldest_pointer);

		if (own > *gain) {
			*gain = own;
			best = zone;
		}
	}
	return best;
}

static enum plan_attempt
plan_for_table(const struct plan_inputs *inputs, enum job_kind kind, uint32_t zone,
	       struct plan *plan)
{
	*plan = (struct plan){
		.kind = kind, .device = inputs->shape->values.zones->index, .zone = zone};
	return plan_must_rest(inputs, plan) ? ATTEMPT_WAIT : ATTEMPT_READY;
}

enum plan_attempt
plan_start_collection(const struct plan_inputs *inputs, uint32_t zone, struct plan *plan)
{
	const struct values *values = &inputs->shape->values;

	if (plan_running_with(inputs, TRAIT_COLLECTS) > 0 || inputs->collection->active) {
		return ATTEMPT_WAIT;
	}
	if (values->tables[zone].idle) {
		return plan_for_table(inputs, JOB_DROP_VALUES, zone, plan);
	}
	if (plan_for_table(inputs, JOB_SURVEY, zone, plan) != ATTEMPT_READY) {
		return ATTEMPT_WAIT;
	}
	return zones_available(values->zones) + plan_zones_in_pieces(inputs, values->zones) >
			       PLAN_ZONES_AFTER_MERGE - inputs->last_resort
		       ? ATTEMPT_READY
		       : ATTEMPT_NO_ZONES;
}

static enum plan_attempt
plan_move(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct survey *survey = &inputs->collection->survey;
	const struct shape *shape = inputs->shape;
	struct table *table = shape_table(shape, shape->top, survey_least(survey));

	*plan = (struct plan){
		.kind = JOB_COLLECT,
		.target = table,
		.target_count = 1,
		.zone = survey->zone,
		.weight = (uint64_t)survey->count * VALUE_POINTER_WEIGHT + survey->key_bytes,
	};
	while (plan->target_count <
		       spdk_max(shape->levels[shape->top].count / 4, VALUE_COLLECT_TABLES) &&
	       (table = table->next) != NULL && !table->busy) {
		plan->target_count++;
	}

	enum plan_attempt attempt = plan_admit(inputs, plan, &table);

	if (table != NULL) {
		return plan_unblock(inputs, table, plan);
	}
	if (attempt == ATTEMPT_READY &&
	    zones_available(shape->values.zones) +
			    plan_zones_in_pieces(inputs, shape->values.zones) <
		    PLAN_ZONES_AFTER_MERGE) {
		plan->device = shape->values.zones->index;
		return ATTEMPT_NO_ZONES;
	}
	return attempt;
}

/* The table with the segment that collection has found damaged, or NULL. */
static struct table *
plan_damaged_table(const struct plan_inputs *inputs)
{
	const struct collection *collection = inputs->collection;

	for (uint32_t level = 0;
	     collection->damaged_segment_id != 0 && level < inputs->shape->geometry->levels;
	     level++) {
		struct table *table =
			shape_table(inputs->shape, level, key_of(&collection->damaged_key));

		for (uint32_t i = 0; i < table->segment_count; i++) {
			if (table->segments[i]->info.id == collection->damaged_segment_id) {
				return table;
			}
		}
	}
	return NULL;
}

enum plan_attempt
plan_collect(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct values *values = &inputs->shape->values;
	const struct survey *survey = &inputs->collection->survey;
	const struct value_table *table = TAILQ_FIRST(&values->idle);

	if (plan_running_with(inputs, TRAIT_COLLECTS) > 0) {
		return ATTEMPT_WAIT;
	}

	uint64_t oldest_pointer = table != NULL ? buffer_oldest_pointer(inputs->buffer) : 0;

	for (uint32_t i = 0; i < VALUE_IDLE_TRIES && table != NULL;
	     i++, table = TAILQ_NEXT(table, idle_link)) {
		if (value_is_at_rest(inputs, table, oldest_pointer)) {
			return plan_for_table(inputs, JOB_DROP_VALUES, table->sum.zone, plan);
		}
	}
	if (!inputs->collection->active) {
		struct table *damaged = plan_damaged_table(inputs);

		return damaged != NULL ? plan_relieve(inputs, damaged, plan) : ATTEMPT_NOTHING;
	}
	return survey->count > 0
		       ? plan_move(inputs, plan)
		       : plan_for_table(inputs, survey->end_page > 0 ? JOB_SURVEY : JOB_DROP_VALUES,
					survey->zone, plan);
}
