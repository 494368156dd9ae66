/* SPDX-License-Identifier: BSD-3-Clause */

/* How to get empty zones back: by dropping dead records from a table, or by cleaning a zone. */

#include "compact/plan.h"

/* Less than this is not worth a job, unless writers would otherwise fail. */
#define RECLAIM_PERMILLE_MIN 50U
#define RECLAIM_PERMILLE_URGENT 10U

/* Bytes copied for each byte freed, in thousandths. */
static uint64_t
reclaim_cost(uint32_t dead_permille)
{
	return (1000 - dead_permille) * 1000ULL / spdk_max(dead_permille, 1U);
}

/* The zone that cleaning gains most from. An open one's unwritten part is no gain. */
static uint32_t
reclaim_deadest_zone(const struct zones *zones, uint32_t *dead_permille)
{
	uint32_t best = 0;

	*dead_permille = 0;
	for (uint32_t i = zones->first_data; i < zones->count; i++) {
		const struct zone *zone = &zones->zones[i];

		if ((zone->state != ZONE_CLOSED && zone->state != ZONE_OPEN) || zone->busy ||
		    zone->unlisted_pages > 0 || zone->live_pages == 0) {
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

static struct table *
reclaim_deadest_table(const struct shape *shape, uint32_t *dead_permille)
{
	const struct level *level = &shape->levels[shape->geometry->levels - 1];
	struct table *best = NULL;
	uint64_t most = 0;

	*dead_permille = 0;
	for (uint32_t i = 0; i < level->count; i++) {
		struct table *table = level->tables[i];
		uint32_t dead = plan_dead_permille(shape, table);

		/* One that was just rewritten keeps what it has for a reader's sake. */
		if (!table->busy && dead * table->weight > most && !table_is_rewritten(table)) {
			most = dead * table->weight;
			*dead_permille = dead;
			best = table;
		}
	}
	return best;
}

/* Records in upper levels make others dead without freeing them. Gives the heaviest table there. */
static struct table *
reclaim_upper_table(const struct shape *shape, uint64_t *upper_weight)
{
	struct table *best = NULL;

	*upper_weight = 0;
	for (uint32_t index = 0; !shape_is_last(shape, index); index++) {
		const struct level *level = &shape->levels[index];

		*upper_weight += level->weight;
		for (uint32_t i = 0; i < level->count; i++) {
			struct table *table = level->tables[i];

			if (!table->busy && table->weight > (best != NULL ? best->weight : 0)) {
				best = table;
			}
		}
	}
	return best;
}

static uint64_t
reclaim_spare_bytes(const struct shape *shape)
{
	const struct zones *zones = shape->zones;
	uint64_t raw = (uint64_t)(zones->count - zones->first_data) *
		       zones->zones[0].capacity_pages * PAGE_BYTES;

	return raw - (uint64_t)spdk_min(spdk_max(shape->live_charge, 0), (int64_t)raw);
}

/* The estimates take a dead record to be of average size, and it may be far from that. */
static uint64_t
reclaim_doubt(const struct table *table)
{
	/* The filters' false positives alone make a few thousandths look dead. */
	uint64_t doubt = table->covers > table->charge / 100 ? table->covers : 0;

	for (uint32_t i = 0; i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;

		doubt += info->flags & SEGMENT_UNSURE ? info->charge : 0;
	}
	return table_is_rewritten(table) ? 0 : doubt + table->tombstones * RECORD_CHARGE_BYTES;
}

enum plan_attempt
plan_audit(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct level *level = &shape->levels[shape->geometry->levels - 1];
	uint64_t upper_weight, most = 0;
	struct table *upper = reclaim_upper_table(shape, &upper_weight);
	struct table *doubtful = NULL;

	for (uint32_t i = 0; i < level->count; i++) {
		struct table *table = level->tables[i];
		uint64_t doubt = reclaim_doubt(table);

		if (doubt > most && !table->busy) {
			most = doubt;
			doubtful = table;
		}
	}
	doubtful = doubtful != NULL ? doubtful : upper;
	return doubtful != NULL ? plan_relieve(inputs, doubtful, plan) : ATTEMPT_NOTHING;
}

enum plan_attempt
plan_reclaim(const struct plan_inputs *inputs, bool urgent, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t worthwhile = urgent ? RECLAIM_PERMILLE_URGENT : RECLAIM_PERMILLE_MIN;
	uint32_t zone_dead, table_dead;
	uint64_t upper_weight;

	/* One at a time, since each changes what the next should be. */
	if (plan_running(inputs) > inputs->running[JOB_FLUSH]) {
		return ATTEMPT_WAIT;
	}

	uint32_t zone = reclaim_deadest_zone(shape->zones, &zone_dead);
	struct table *table = reclaim_deadest_table(shape, &table_dead);
	struct table *upper = reclaim_upper_table(shape, &upper_weight);

	if (upper != NULL && upper_weight > reclaim_spare_bytes(shape) / 2 &&
	    plan_relieve(inputs, upper, plan) == ATTEMPT_READY) {
		return ATTEMPT_READY;
	}
	/* A rewrite also leaves fewer segments, and frees zones by itself, so cleaning must be
	 * cheap. */
	if (table_dead >= worthwhile &&
	    reclaim_cost(zone_dead) * 100 >= reclaim_cost(table_dead) * 15 &&
	    plan_relieve(inputs, table, plan) == ATTEMPT_READY) {
		return ATTEMPT_READY;
	}
	if (zone_dead >= worthwhile && zones_available(shape->zones) > 0) {
		*plan = (struct plan){.kind = JOB_CLEAN, .zone = zone, .zones = 1};
		return ATTEMPT_READY;
	}
	return urgent && plan_audit(inputs, plan) == ATTEMPT_READY ? ATTEMPT_READY
								   : ATTEMPT_NO_ZONES;
}
