/* SPDX-License-Identifier: BSD-3-Clause */

/* How to get empty zones back: by dropping dead records from a table, or by cleaning a zone. */

#include "plan/planner.h"
#include "util/tuning.h"

/* Bytes copied for each byte freed, in thousandths. */
static uint64_t
reclaim_cost(uint32_t dead_permille)
{
	return (1000 - dead_permille) * 1000ULL / spdk_max(dead_permille, 1U);
}

/* The zone that cleaning gains most from. An open one's unwritten part is no gain. */
static uint32_t
reclaim_deadest_zone(const struct plan_inputs *inputs, const struct zones *zones,
		     uint32_t *dead_permille)
{
	uint32_t best = 0;

	*dead_permille = 0;
	PLAN_FOREACH(i, inputs, zones->count) {
		const struct zone *zone = &zones->zones[i];

		if ((zone->state != ZONE_CLOSED && zone->state != ZONE_OPEN) || zone->busy ||
		    zone->unlisted_pages > 0 || zone->live_pages == 0 ||
		    (zones == inputs->shape->values.zones &&
		     inputs->shape->values.tables[i].sum.pages > 0)) {
			continue;
		}

		uint64_t used =
			zone->state == ZONE_OPEN ? zone->written_pages : zone->capacity_pages;
		uint32_t dead = (uint32_t)((used - zone->live_pages) * 1000 / zone->capacity_pages);

		if (dead > *dead_permille) {
			*dead_permille = dead;
			best = i;
		}
	}
	return best;
}

struct table *
plan_best_table(const struct plan_inputs *inputs, uint32_t first_level, uint32_t end_level,
		plan_score_fn score_of)
{
	const struct shape *shape = inputs->shape;
	struct table *best = NULL;
	uint64_t most = 0;

	for (const struct level *level = &shape->levels[first_level];
	     level < &shape->levels[end_level]; level++) {
		PLAN_FOREACH(i, inputs, level->count) {
			uint64_t score =
				level->tables[i]->busy ? 0 : score_of(shape, level->tables[i]);

			if (score > most) {
				most = score;
				best = level->tables[i];
			}
		}
	}
	return best;
}

/*
 * Goes round the level in key order, passing over tables that score much less than the best.
 * Neighbours are then written together and die together, so their zones need no cleaning.
 */
static struct table *
reclaim_sweep(const struct plan_inputs *inputs, uint32_t level_index, plan_score_fn score_of)
{
	const struct shape *shape = inputs->shape;
	const struct level *level = &shape->levels[level_index];
	struct table *best = plan_best_table(inputs, level_index, level_index + 1, score_of);
	/* A push-down costs the same for each byte whenever it comes, so none is put off. */
	uint64_t share = shape_is_last(shape, level_index) ? RECLAIM_SWEEP_PERCENT : 0;
	uint64_t enough = best != NULL ? score_of(shape, best) * share / 100 : UINT64_MAX;

	for (uint32_t i = 0; i < spdk_min(level->count, PLAN_WINDOW); i++) {
		struct table *table =
			level->tables[(inputs->sweeps[level_index] + i) % level->count];

		if (!table->busy && score_of(shape, table) > enough) {
			return table;
		}
	}
	return best;
}

/* The share that a rewrite would free, counting the padding of segments and a page for the commit.
 */
static uint64_t
reclaim_rewrite_gain(const struct shape *shape, const struct table *table)
{
	/* One that was just rewritten keeps what it has for a reader's sake. */
	if (table_is_settled(shape, table)) {
		return 0;
	}

	uint64_t found = (table->value_covers + table_expired(shape, table).value_bytes +
			  table_released(shape, table)) /
			 RECLAIM_FINDING_SHARE;
	uint64_t dead = table->weight - plan_live_weight(shape, table) +
			(table->segment_count - 1UL) * PAGE_BYTES / 2;

	return spdk_min((dead + found) * 1000 / (table->weight + found + 4UL * PAGE_BYTES), 999U);
}

static uint64_t
reclaim_waste(const struct shape *shape, const struct table *table)
{
	struct expired expired = table_expired(shape, table);

	return table_waste(table) + table->value_covers + expired.charge + expired.value_bytes;
}

static uint64_t
reclaim_weight(const struct shape *shape, const struct table *table)
{
	return table->weight;
}

/* What its estimate of dead records may have missed. */
static uint64_t
reclaim_doubt(const struct shape *shape, const struct table *table)
{
	uint64_t doubt = table_released(shape, table) + table_expired(shape, table).charge;

	for (uint32_t i = 0; i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;

		doubt += info->flags & SEGMENT_UNSURE
				 ? info->charge + info->value_bytes + info->tombstones
				 : 0;
	}
	return doubt;
}

/* Whatever the estimates say, merging it may free something. */
static uint64_t
reclaim_hope(const struct shape *shape, const struct table *table)
{
	if (shape_is_last(shape, table->level) && table_is_settled(shape, table)) {
		return 0;
	}
	return reclaim_waste(shape, table) + reclaim_doubt(shape, table) +
	       (table->segment_count > 1 || !shape_is_last(shape, table->level)
			? table->segment_count
			: 0);
}

static bool
reclaim_relieve(const struct plan_inputs *inputs, struct table *table, struct plan *plan)
{
	if (table == NULL || plan_relieve(inputs, table, plan) != ATTEMPT_READY) {
		return false;
	}
	plan->swept = table;
	return true;
}

enum plan_attempt
plan_audit(const struct plan_inputs *inputs, struct plan *plan)
{
	struct table *table =
		plan_best_table(inputs, 0, inputs->shape->geometry->levels, reclaim_doubt);

	return table != NULL ? plan_relieve(inputs, table, plan) : ATTEMPT_NOTHING;
}

enum plan_attempt
plan_stagger(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;

	for (uint32_t index = shape->geometry->levels; index-- > shape->top;) {
		plan_score_fn score_of =
			shape_is_last(shape, index) ? reclaim_rewrite_gain : reclaim_weight;

		if (plan_level_debt(shape, index) > 0 &&
		    reclaim_relieve(inputs, reclaim_sweep(inputs, index, score_of), plan)) {
			return ATTEMPT_READY;
		}
	}
	return ATTEMPT_NOTHING;
}

static bool
reclaim_clean(const struct zones *zones, uint32_t zone, struct plan *plan)
{
	*plan = (struct plan){.kind = JOB_CLEAN, .device = zones->index, .zone = zone, .zones = 1};
	return zones_free(zones) > zones->kept + zones->reserved;
}

/* The first of two devices gives its data away, unless a zone is nearly free for the taking. */
static bool
reclaim_upper_device(const struct plan_inputs *inputs, uint32_t worthwhile, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t zone_dead, zone = reclaim_deadest_zone(inputs, shape->zones, &zone_dead);

	if (zone_dead >= 800 && reclaim_clean(shape->zones, zone, plan)) {
		return true;
	}
	for (uint32_t level = shape->geometry->levels - 1; level-- > shape->top;) {
		if (reclaim_relieve(inputs, reclaim_sweep(inputs, level, reclaim_weight), plan)) {
			return true;
		}
	}
	return zone_dead >= worthwhile && reclaim_clean(shape->zones, zone, plan);
}

/* Records in upper levels make others dead without freeing them. */
static bool
reclaim_upper_levels(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint64_t waste = 0, most = 0;
	uint32_t upper = 0;

	for (uint32_t level = 0; level + 1 < shape->geometry->levels; level++) {
		uint64_t own = shape->levels[level].waste + shape->levels[level].value_waste;

		upper = own > most ? level : upper;
		most = spdk_max(most, own);
		waste += own;
	}
	return waste > plan_spare_bytes(shape) * RECLAIM_UPPER_PERCENT / 100 &&
	       reclaim_relieve(inputs, reclaim_sweep(inputs, upper, reclaim_waste), plan);
}

/* Pointers in PM keep their tables from being collected, and hide what they have made dead. */
static bool
reclaim_drain(const struct plan_inputs *inputs, uint64_t bytes, struct plan *plan)
{
	*plan = (struct plan){.kind = JOB_DRAIN};
	return inputs->buffer->large_bytes > bytes &&
	       !buffer_has_runs_before(inputs->buffer, inputs->space->drain_horizon);
}

static bool
reclaim_last_device(const struct plan_inputs *inputs, uint32_t worthwhile, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t last = shape->geometry->levels - 1;
	const struct zones *zones = shape_level_zones(shape, last);
	uint32_t zone_dead, zone = reclaim_deadest_zone(inputs, zones, &zone_dead);
	uint32_t value_dead, value_zone = plan_deadest_values(inputs, &value_dead);
	struct table *table = reclaim_sweep(inputs, last, reclaim_rewrite_gain);
	uint32_t table_dead = table != NULL ? (uint32_t)reclaim_rewrite_gain(shape, table) : 0;
	bool collects = value_dead >= spdk_max(worthwhile, RECLAIM_COLLECT_PERMILLE_MIN);

	if (reclaim_drain(inputs, plan_spare_bytes(shape) / RECLAIM_POINTERS_SHARE, plan) ||
	    reclaim_upper_levels(inputs, plan)) {
		return true;
	}
	if (collects && value_dead >= spdk_max(table_dead, zone_dead) &&
	    plan_start_collection(inputs, value_zone, plan) == ATTEMPT_READY) {
		return true;
	}
	/* A rewrite also leaves fewer segments, and frees zones by itself, so cleaning must be
	 * cheap. */
	if (table_dead >= spdk_max(worthwhile, value_dead) &&
	    reclaim_cost(zone_dead) * 100 >= reclaim_cost(table_dead) * RECLAIM_CLEAN_PERCENT &&
	    reclaim_relieve(inputs, table, plan)) {
		return true;
	}
	return (zone_dead >= worthwhile && reclaim_clean(zones, zone, plan)) ||
	       (collects && plan_start_collection(inputs, value_zone, plan) == ATTEMPT_READY);
}

enum plan_attempt
plan_reclaim(const struct plan_inputs *inputs, uint32_t device, bool urgent, struct plan *plan)
{
	const struct geometry *geometry = inputs->shape->geometry;
	uint32_t worthwhile = urgent ? RECLAIM_PERMILLE_URGENT : RECLAIM_PERMILLE_MIN;

	/* One at a time, since each changes what the next should be. */
	if (plan_merging(inputs) + inputs->running[JOB_JOIN] + inputs->running[JOB_CLEAN] > 0 ||
	    inputs->resting) {
		return ATTEMPT_WAIT;
	}

	enum plan_attempt collecting = plan_collect(inputs, plan);

	if (collecting == ATTEMPT_READY || collecting == ATTEMPT_WAIT) {
		return collecting;
	}
	if (device + 1 < geometry_device_count(geometry)) {
		return reclaim_upper_device(inputs, worthwhile, plan) ? ATTEMPT_READY
								      : ATTEMPT_NO_ZONES;
	}
	return reclaim_last_device(inputs, worthwhile, plan) ||
			       (urgent &&
				reclaim_relieve(
					inputs,
					plan_best_table(inputs, 0, geometry->levels, reclaim_hope),
					plan)) ||
			       (urgent && reclaim_drain(inputs, 0, plan))
		       ? ATTEMPT_READY
		       : ATTEMPT_NO_ZONES;
}
