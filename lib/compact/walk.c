/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/job.h"

#include "spdk/env.h"

#define WALK_STEPS_PER_POLL 32U
/* A purge waits for more range tombstones, and then takes at most one part of the time in so many.
 */
#define PURGE_WAITS_PER_SECOND 100U
#define PURGE_REST_FACTOR 20U
#define PURGE_REST_SECONDS_MAX 600U
/* An operator's walk collects the value tables of which so much is dead. */
#define WALK_DEAD_PERMILLE 100U

bool
walk_wants_run(const struct walk *walk, const struct shape *shape, const struct buffer *buffer,
	       const struct run *run)
{
	const struct radix *radix = &buffer->radix;
	struct key lower = radix->bounds[run->first_partition];
	struct key upper = radix_upper(radix, run->last_partition);

	if (walk->stage != WALK_RUNS) {
		return false;
	}
	if (walk->purge_seq == 0) {
		return run->tail.run_id < walk->horizon &&
		       key_is_below(lower, key_of(&walk->end)) &&
		       key_is_below(key_of(&walk->start), upper);
	}
	return (run->tail.run_id < walk->horizon || run->tail.kind == CHUNK_COPIES) &&
	       run->erased_seq < erasures_within(shape->erasures, lower, upper, walk->purge_seq);
}

static void
walk_enter(struct compactor *compactor, struct walk *walk, enum walk_stage stage)
{
	walk->stage = stage;
	walk->index = 0;
	walk->first_id = compactor->next_segment_id;
	key_copy(&walk->position, key_of(&walk->start));
	compactor->events++;
}

void
compactor_walk(struct compactor *compactor, enum walk_kind kind, struct key start, struct key end)
{
	struct walk *walk = &compactor->walks[kind];

	key_copy(&walk->start, start);
	key_copy(&walk->end, end);
	walk->level = 0;
	walk->start_ticks = spdk_get_ticks();
	walk->horizon = buffer_run_horizon(compactor->buffer);
	walk_enter(compactor, walk, WALK_RUNS);
	if (kind == WALK_MANUAL) {
		compactor_drain(compactor);
	}
	compactor_reconsider(compactor);
}

void
compactor_end_walk(struct compactor *compactor, enum walk_kind kind)
{
	compactor->walks[kind].waiting = false;
	walk_enter(compactor, &compactor->walks[kind], WALK_IDLE);
}

static bool
walk_has_runs(const struct compactor *compactor, const struct walk *walk)
{
	const struct buffer *buffer = compactor->buffer;
	const struct run *run;

	if (!pm_is_alone(buffer->pm) && walk->purge_seq == 0) {
		return buffer_has_runs_before(buffer, walk->horizon);
	}
	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (walk_wants_run(walk, compactor->shape, buffer, run)) {
			return true;
		}
	}
	return false;
}

/* A job that has the table may be older than the walk, so it is waited for. */
static bool
walk_wants_table(const struct walk *walk, const struct shape *shape, const struct table *table)
{
	uint64_t erased =
		erasures_within(shape->erasures, table->lower, table_upper(table), walk->purge_seq);
	bool wanted = false;

	for (uint32_t i = 0; i < table->segment_count; i++) {
		const struct segment_info *info = &table->segments[i]->info;

		wanted |= walk->purge_seq != 0 ? info->erased_seq < erased
					       : info->id < walk->first_id;
	}
	if (walk->purge_seq != 0) {
		return wanted || (table->busy && erased != 0);
	}
	return table->busy ||
	       (wanted && !(shape_is_last(shape, table->level) && table_is_settled(shape, table)));
}

/* Each of these returns false if it must wait for a job. */
static bool
walk_step_tables(struct compactor *compactor, struct walk *walk)
{
	const struct shape *shape = compactor->shape;

	if (walk->level == shape->geometry->levels) {
		walk_enter(compactor, walk, walk->purge_seq != 0 ? WALK_HOT : WALK_VALUES);
		return true;
	}

	const struct table *table = shape_table(shape, walk->level, key_of(&walk->position));

	if (walk_wants_table(walk, shape, table)) {
		return false;
	}
	if (table->next != NULL && key_is_below(table->next->lower, key_of(&walk->end))) {
		key_copy(&walk->position, table->next->lower);
	} else {
		walk->level++;
		walk_enter(compactor, walk, WALK_TABLES);
	}
	return true;
}

/* A value table may have any key, so only a walk through all of them collects. */
static bool
walk_step_values(struct compactor *compactor, struct walk *walk)
{
	const struct values *values = &compactor->shape->values;

	if (walk->index == values->zone_count || walk->start.len + walk->end.len > 0) {
		compactor_end_walk(compactor, WALK_MANUAL);
		return true;
	}

	const struct value_table *table = &values->tables[walk->index];

	if (table->sum.pages > 0 && table->sum.id < walk->first_id &&
	    plan_value_gain(&compactor->inputs, table, buffer_oldest_pointer(compactor->buffer)) >=
		    WALK_DEAD_PERMILLE) {
		return false;
	}
	walk->index++;
	return true;
}

static void
walk_end_purge(struct compactor *compactor, const struct walk *walk)
{
	uint64_t now = spdk_get_ticks();

	compactor->purge_ticks = now + spdk_min((now - walk->start_ticks) * PURGE_REST_FACTOR,
						PURGE_REST_SECONDS_MAX * spdk_get_ticks_hz());
	compactor_end_walk(compactor, WALK_PURGE);
}

static bool
walk_step(struct compactor *compactor, struct walk *walk)
{
	switch (walk->stage) {
	case WALK_RUNS:
		if (walk_has_runs(compactor, walk)) {
			return false;
		}
		walk_enter(compactor, walk, WALK_TABLES);
		return true;
	case WALK_TABLES:
		return walk_step_tables(compactor, walk);
	case WALK_HOT:
		if (hot_purge(&compactor->buffer->hot, compactor->shape->erasures, &walk->index)) {
			walk_enter(compactor, walk, WALK_COMMIT);
		}
		return true;
	case WALK_COMMIT:
		if (compactor->shape->purged_seq < walk->purge_seq) {
			return false;
		}
		walk_end_purge(compactor, walk);
		return true;
	default:
		return walk_step_values(compactor, walk);
	}
}

static void
walk_start_purge(struct compactor *compactor)
{
	const struct shape *shape = compactor->shape;
	const struct erasures *erasures = shape->erasures;
	uint64_t limit = spdk_min(compactor->buffer->durable.seq, shape->oldest_view);
	bool awaited = compactor->inputs.chunks_wanted > 0 || compactor->orders.queued_bytes > 0;
	bool urgent = compactor->inputs.auditing || (awaited && compactor_is_idle(compactor)) ||
		      compactor->walks[WALK_MANUAL].stage != WALK_IDLE ||
		      erasures_bytes(erasures) > geometry_erasures_bytes(shape->geometry) / 2;

	if (limit == compactor->purge_refused ||
	    (!urgent && spdk_get_ticks() < compactor->purge_ticks)) {
		return;
	}
	compactor->walks[WALK_PURGE].purge_seq =
		erasures_within(erasures, KEY_LOWEST, KEY_LOWEST, limit);
	if (compactor->walks[WALK_PURGE].purge_seq == 0) {
		compactor->purge_refused = limit;
		return;
	}
	compactor_walk(compactor, WALK_PURGE, KEY_LOWEST, KEY_LOWEST);
}

void
compactor_erase(struct compactor *compactor, struct key lower, struct key upper, uint64_t seq)
{
	if (compactor->shape->erasures->count == 0) {
		compactor->purge_ticks =
			spdk_max(compactor->purge_ticks,
				 spdk_get_ticks() + spdk_get_ticks_hz() / PURGE_WAITS_PER_SECOND);
	}
	erasures_add(compactor->shape->erasures, lower, upper, seq);
	buffer_want_durable(compactor->buffer, seq);
	compactor_reconsider(compactor);
}

void
walk_poll(struct compactor *compactor)
{
	if (compactor->shape->erasures->count > 0 &&
	    compactor->walks[WALK_PURGE].stage == WALK_IDLE) {
		walk_start_purge(compactor);
	}
	for (struct walk *walk = compactor->walks; walk < compactor->walks + WALKS; walk++) {
		bool waited = walk->waiting;
		uint32_t steps = 0;

		/* Only the end of a job lets it go on. */
		if (walk->stage == WALK_IDLE ||
		    (waited && compactor->walked_at == compactor->events)) {
			continue;
		}
		walk->waiting = false;
		while (walk->stage != WALK_IDLE &&
		       steps < (walk->stage == WALK_HOT ? 1 : WALK_STEPS_PER_POLL) &&
		       !(walk->waiting = !walk_step(compactor, walk))) {
			steps++;
		}
		compactor->events += walk->waiting && (!waited || steps > 0);
	}
	compactor->walked_at = compactor->events;
}

uint32_t
walk_progress(const struct walk *walk, const struct shape *shape)
{
	uint64_t all = shape->values.live_bytes / 4 + 1, done = 0;

	for (uint32_t index = 0; index < shape->geometry->levels; index++) {
		const struct level *level = &shape->levels[index];

		all += level->weight;
		if (index == walk->level && walk->stage == WALK_TABLES) {
			done = all - shape->values.live_bytes / 4 - level->weight +
			       level->weight * level_find(level, key_of(&walk->position)) /
				       level->count;
		}
	}
	if (walk->stage == WALK_VALUES) {
		done = all - shape->values.live_bytes / 4 *
				     (shape->values.zone_count - walk->index) /
				     (shape->values.zone_count + 1);
	}
	return (uint32_t)((double)done / (double)all * 1000);
}
