/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/plan.h"

/* Kept free so that a division, and a rewrite that frees segments, can always run. */
#define PLAN_TABLES_SPARE 8U
#define PLAN_SEGMENTS_SPARE 32U
/* Space is reclaimed ahead of need, by two zones or one in this many. */
#define PLAN_AHEAD_SHARE 200U
#define PLAN_SPILL_PERMILLE 100U
/* A table that has too many segments has its light ones merged, if they are this many. */
#define PLAN_GROUP_MIN 12U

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
	return inputs->desperate ? (uint32_t)(pages / zones->zone_pages) : 0;
}

uint32_t
plan_windows(const struct shape *shape)
{
	uint32_t most = shape->tables.count - shape->tables.free;

	for (uint32_t device = 0; device < DEVICES_MAX; device++) {
		most = spdk_max(most, shape->geometry->devices[device].zone_count);
	}
	return most / PLAN_WINDOW + 1;
}

uint32_t
plan_dead_permille(const struct shape *shape, const struct table *table)
{
	uint64_t tombstones = table->tombstones * RECORD_CHARGE_BYTES;
	uint64_t dead = table->covers + (shape_is_last(shape, table->level) ? tombstones : 0);

	return (uint32_t)spdk_min(dead * 1000 / (table->charge + tombstones + 1), 1000U);
}

static uint32_t
plan_tables_free(const struct plan_inputs *inputs)
{
	return inputs->shape->tables.free - inputs->tables_reserved;
}

uint32_t
plan_level_room(const struct plan_inputs *inputs, uint32_t level)
{
	uint32_t wanted = geometry_level_tables(inputs->shape->geometry, level);
	uint32_t count = inputs->shape->levels[level].count + inputs->tables_reserved;
	uint32_t free = plan_tables_free(inputs);

	return spdk_min(wanted - spdk_min(wanted, count),
			free - spdk_min(free, 2 * PLAN_TABLES_SPARE));
}

void
plan_targets(const struct level *level, struct key lower, const struct key *upper,
	     struct plan *plan)
{
	uint32_t first = level_find(level, lower);
	uint32_t last = level->count - 1;

	if (upper != NULL) {
		last = level_find(level, *upper);
		last -= key_equal(level->tables[last]->lower, *upper);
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
	if (inputs->desperate || table->segment_count <= 1 || table_is_rewritten(table)) {
		return true;
	}

	/* Dividing one that has little dead would only copy it. And one that a sweep is on its way
	 * to need not hold up the writers. */
	bool spills = shape_is_last(inputs->shape, table->level) &&
		      (plan_dead_permille(inputs->shape, table) < PLAN_SPILL_PERMILLE ||
		       plan_debt(inputs->shape) > 0);

	uint64_t most = plan_table_room(inputs->shape, table->level);

	return table->weight + plan->weight / plan->target_count <=
	       spdk_max(most, spills ? geometry->table_bytes * 7 / 4 : 0);
}

static enum plan_attempt
plan_reserve(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct geometry *geometry = shape->geometry;
	const struct zones *zones = shape_level_zones(shape, plan->target->level);
	bool adds = plan->kind == JOB_FLUSH || plan->source == NULL ||
		    zones != shape_level_zones(shape, plan->source->level);
	uint32_t outputs = (uint32_t)spdk_min(plan->target_count + plan->cuts,
					      plan->weight / RECORD_CHARGE_BYTES + 1);

	plan->device = zones->index;
	plan->zones = plan_zones_for(zones, plan->weight + (uint64_t)outputs * PAGE_BYTES);
	plan->segments = spdk_min(outputs + plan_segments_for(geometry, plan->weight),
				  geometry_outputs_max(geometry));
	if (inputs->segments_reserved + plan->segments +
		    (plan->kind == JOB_REWRITE ? 0 : PLAN_SEGMENTS_SPARE) >
	    shape->segments.free) {
		return ATTEMPT_NO_SEGMENTS;
	}
	plan->value_zones = plan_value_zones(shape, plan->value_bytes);
	if (inputs->desperate &&
	    zones_free(zones) + plan_zones_in_pieces(inputs, zones) >=
		    zones->kept + PLAN_ZONES_AFTER_MERGE +
			    (plan->kind == JOB_FLUSH ? plan->zones + plan->value_zones : 0)) {
		return ATTEMPT_READY;
	}

	const struct zones *values = shape->values.zones;
	uint32_t left = adds ? plan_zones_kept(shape, zones) : PLAN_ZONES_AFTER_MERGE;

	/* A collection that has begun must be able to end, and its segments are small. */
	if (plan->kind == JOB_COLLECT) {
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

enum plan_attempt
plan_admit(const struct plan_inputs *inputs, struct plan *plan, struct table **full)
{
	struct table *table = plan->target;

	*full = NULL;
	if (plan->source != NULL && plan->source->busy) {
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
	if (plan->kind != JOB_FLUSH && plan->kind != JOB_COLLECT &&
	    plan_merging(inputs) >= PLAN_MERGES_MAX) {
		return ATTEMPT_WAIT;
	}
	return plan_reserve(inputs, plan);
}

static void
plan_rewrite(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint64_t table_bytes = shape->geometry->table_bytes;
	/* One that overwrites have filled needs more room for them. In shared zones that costs
	 * none. */
	bool overwritten = table->weight > table_bytes * 3 / 4 &&
			   plan_dead_permille(shape, table) > 300 &&
			   !stream_zones_are_plentiful(shape_level_zones(shape, table->level));
	uint64_t most = table_bytes * (overwritten ? 5 : 7) / 10;
	uint64_t live = plan_live_weight(shape, table);
	uint64_t parts = spdk_max(spdk_divide_round_up(live, most), 1U);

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

/* It may have records for more tables than one job can write to. */
static bool
plan_is_too_wide(const struct shape *shape, const struct plan *plan)
{
	uint32_t most = geometry_outputs_max(shape->geometry) - 4 * TABLE_SEGMENTS_MAX;
	uint64_t records = 0;

	for (uint32_t i = 0; i < plan->source->segment_count; i++) {
		records += plan->source->segments[i]->info.records;
	}
	return plan->target_count > most && records > most;
}

static void
plan_push_down(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t below = table->level + 1;
	uint32_t fan_out = (uint32_t)spdk_divide_round_up(
		geometry_level_tables(shape->geometry, below), shape->levels[table->level].count);

	fan_out = (uint32_t)clamp(fan_out, 1, LEVEL_FAN_OUT);
	*plan = (struct plan){
		.kind = JOB_PUSH_DOWN,
		.source = table,
		/* Ranges that are divided before they fill never have to be rewritten for it. */
		.part_weight = plan_live_weight(shape, table) * 21 / 20 / fan_out + 1,
		.cuts = spdk_min(fan_out + 1, plan_level_room(inputs, below)),
		.weight = table->weight,
	};
	plan_targets(&shape->levels[below], table->lower,
		     table->next != NULL ? &table->next->lower : NULL, plan);
	if (plan_is_too_wide(shape, plan)) {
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

static enum plan_attempt
plan_join(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct geometry *geometry = inputs->shape->geometry;

	if (inputs->shape->tables.free >= PLAN_TABLES_SPARE || inputs->running[JOB_JOIN] > 0) {
		return ATTEMPT_NOTHING;
	}

	struct table *table =
		plan_lightest_pair(inputs, &inputs->shape->levels[geometry->levels - 1]);

	if (table == NULL || table->weight + table->next->weight > geometry->table_bytes) {
		return ATTEMPT_NOTHING;
	}
	*plan = (struct plan){.kind = JOB_JOIN, .target = table, .target_count = 2};
	return ATTEMPT_READY;
}

static enum plan_attempt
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

static enum plan_attempt
plan_ahead(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	enum plan_attempt attempt = plan_join(inputs, plan);

	for (uint32_t device = 0;
	     device < geometry_device_count(shape->geometry) && attempt != ATTEMPT_READY;
	     device++) {
		const struct zones *zones = &shape->zones[device];
		uint32_t ahead = spdk_max(zones->count / PLAN_AHEAD_SHARE, 2U);

		if (zones_free(zones) < zones->kept_ahead + plan_zones_kept(shape, zones) + ahead) {
			attempt = plan_reclaim(inputs, device, false, plan);
		}
	}
	return attempt;
}

/* For the device that `plan` lacks zones on. Relieving the first may need room on the second. */
static enum plan_attempt
plan_make_room(const struct plan_inputs *inputs, struct plan *plan)
{
	struct plan_inputs desperate = *inputs;
	uint32_t first = plan->device;
	enum plan_attempt attempt = ATTEMPT_NO_ZONES;

	desperate.desperate = true;
	for (int pass = 0; pass < (plan_running(inputs) == 0 ? 2 : 1); pass++) {
		for (uint32_t device = first;
		     device < geometry_device_count(inputs->shape->geometry) &&
		     attempt == ATTEMPT_NO_ZONES;
		     device++) {
			attempt = plan_reclaim(pass == 0 ? inputs : &desperate, device, true, plan);
		}
	}
	if (attempt == ATTEMPT_NO_ZONES && plan_running(inputs) == 0 &&
	    plan_flush_oldest_pointer(&desperate, plan) == ATTEMPT_READY) {
		return ATTEMPT_READY;
	}
	return attempt;
}

/* A walk runs one job at a time. */
static enum plan_attempt
plan_walk(const struct plan_inputs *inputs, struct plan *plan)
{
	for (const struct walk *walk = inputs->walks; walk < inputs->walks + WALKS; walk++) {
		if (walk->waiting && walk->stage == WALK_VALUES) {
			return plan_start_collection(inputs, walk->index, plan);
		}
		if (walk->waiting && walk->stage == WALK_TABLES) {
			return plan_merging(inputs) > 0
				       ? ATTEMPT_WAIT
				       : plan_relieve(inputs,
						      shape_table(inputs->shape, walk->level,
								  key_of(&walk->position)),
						      plan);
		}
	}
	return ATTEMPT_NOTHING;
}

/* Returns the first that is ready, or else the one that lacks the most. */
static enum plan_attempt
plan_work(const struct plan_inputs *inputs, bool copying, struct plan *plan)
{
	static enum plan_attempt (*const planners[])(const struct plan_inputs *, struct plan *) = {
		plan_collect, plan_direct, plan_walk};
	enum plan_attempt worst = ATTEMPT_NOTHING;
	uint32_t device = 0;

	for (size_t i = 0; i <= SPDK_COUNTOF(planners); i++) {
		enum plan_attempt attempt = i < SPDK_COUNTOF(planners)
						    ? planners[i](inputs, plan)
						    : plan_flush(inputs, copying, plan);

		if (attempt == ATTEMPT_READY) {
			return attempt;
		}
		if (attempt > worst ||
		    (attempt == ATTEMPT_NO_ZONES && worst == attempt && plan->device < device)) {
			worst = attempt;
			device = plan->device;
		}
	}
	plan->device = device;
	return worst;
}

static enum plan_attempt
plan_device(const struct plan_inputs *inputs, bool copying, struct plan *plan)
{
	enum plan_attempt attempt = plan_ahead(inputs, plan);
	struct plan sweep;

	if (attempt != ATTEMPT_READY) {
		attempt = plan_work(inputs, copying, plan);
		/* A sweep goes before flushes, but not before a merge that a flush waits for. */
		if ((attempt != ATTEMPT_READY || plan->source == NULL || plan->kind == JOB_FLUSH) &&
		    plan_stagger(inputs, &sweep) == ATTEMPT_READY) {
			*plan = sweep;
			return ATTEMPT_READY;
		}
	}
	if (attempt == ATTEMPT_NOTHING && inputs->auditing) {
		attempt = plan_audit(inputs, plan);
	}
	if (attempt == ATTEMPT_NO_SEGMENTS) {
		attempt = plan_fewer_segments(inputs, plan);
	}
	if (attempt == ATTEMPT_NO_ZONES) {
		attempt = plan_make_room(inputs, plan);
	}
	if (attempt == ATTEMPT_NOTHING && inputs->scanned) {
		attempt = plan_weight_merge(inputs, plan);
	}
	return attempt;
}

static bool
plan_lacks_pm(const struct plan_inputs *inputs)
{
	const struct buffer *buffer = inputs->buffer;

	return inputs->chunks_wanted > buffer->chunks->free ||
	       (inputs->chunks_wanted > 0 && buffer->pool.runs.free < buffer->radix.count);
}

/* A job, a walk, or a reader that still has what was dropped, may yet make room. */
static bool
plan_has_hope(const struct plan_inputs *inputs)
{
	const struct shape *shape = inputs->shape;
	const struct walk *purge = &inputs->walks[WALK_PURGE];

	return plan_running(inputs) > 0 || shape->unlisted_segments > 0 ||
	       inputs->buffer->pool.unlisted_runs > 0 || !TAILQ_EMPTY(&shape->values.lingering) ||
	       (purge->stage == WALK_IDLE
			? erasures_within(shape->erasures, KEY_LOWEST, KEY_LOWEST,
					  inputs->snapshots > 0 ? shape->oldest_view
								: UINT64_MAX) != 0
			: !purge->waiting);
}

enum plan_result
plan_next(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct walk *purge = &inputs->walks[WALK_PURGE];

	if (purge->stage == WALK_COMMIT && purge->waiting && inputs->running[JOB_PURGE] == 0) {
		*plan = (struct plan){.kind = JOB_PURGE};
		return PLAN_READY;
	}

	enum plan_attempt attempt = plan_zero_copy(inputs, plan);

	if (attempt != ATTEMPT_READY) {
		attempt = plan_pm(inputs, plan);
	}
	if (attempt != ATTEMPT_READY && inputs->shape->geometry->levels > 0) {
		attempt = plan_device(inputs, attempt == ATTEMPT_WAIT && plan_keeps_all(inputs),
				      plan);
	} else if (attempt == ATTEMPT_NOTHING && (plan_lacks_pm(inputs) || purge->waiting ||
						  inputs->walks[WALK_MANUAL].waiting)) {
		attempt = ATTEMPT_WAIT;
	}
	if (attempt == ATTEMPT_READY) {
		return PLAN_READY;
	}
	if (plan_has_hope(inputs)) {
		return PLAN_NOTHING;
	}
	return attempt != ATTEMPT_NOTHING || inputs->auditing ? PLAN_FULL : PLAN_NOTHING;
}
