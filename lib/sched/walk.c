/* SPDX-License-Identifier: BSD-3-Clause */

#include "sched/sched.h"
#include "util/tuning.h"

#include "spdk/env.h"

#define WALK_STEPS_PER_POLL 32U
/* A purge waits for more range tombstones, and then takes at most one part of the time in so many.
 */
#define PURGE_WAITS_PER_SECOND 100U
#define PURGE_REST_SECONDS_MAX 600U

static void
walk_enter(struct sched *sched, struct walk *walk, enum walk_stage stage)
{
	walk->stage = stage;
	walk->index = 0;
	walk->first_id = sched->shop.next_id;
	key_copy(&walk->position, key_of(&walk->start));
	sched->events++;
}

void
sched_walk(struct sched *sched, enum walk_kind kind, struct key start, struct key end)
{
	struct walk *walk = &sched->walks[kind];

	key_copy(&walk->start, start);
	key_copy(&walk->end, end);
	walk->level = 0;
	walk->start_ticks = spdk_get_ticks();
	walk->horizon = buffer_run_horizon(sched->shop.buffer);
	walk_enter(sched, walk, WALK_RUNS);
	if (kind == WALK_MANUAL) {
		sched_note_time(sched);
		sched_drain(sched, false);
	}
	sched_reconsider(sched);
}

void
sched_end_walk(struct sched *sched, enum walk_kind kind)
{
	sched->walks[kind].waiting = false;
	walk_enter(sched, &sched->walks[kind], WALK_IDLE);
}

static bool
walk_has_runs(const struct sched *sched, const struct walk *walk)
{
	const struct buffer *buffer = sched->shop.buffer;
	const struct run *run;

	if (buffer->policy.flushes && walk->purge_seq == 0) {
		return buffer_has_runs_before(buffer, walk->horizon);
	}
	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (walk_wants_run(walk, sched->shop.shape, buffer, run)) {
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
walk_step_tables(struct sched *sched, struct walk *walk)
{
	const struct shape *shape = sched->shop.shape;

	if (walk->level == shape->geometry->levels) {
		walk_enter(sched, walk, walk->purge_seq != 0 ? WALK_HOT : WALK_VALUES);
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
		walk_enter(sched, walk, WALK_TABLES);
	}
	return true;
}

/* A value table may have any key, so only a walk through all of them collects. */
static bool
walk_step_values(struct sched *sched, struct walk *walk)
{
	const struct values *values = &sched->shop.shape->values;

	if (walk->index == values->zone_count || walk->start.len + walk->end.len > 0) {
		sched_end_walk(sched, WALK_MANUAL);
		return true;
	}

	const struct value_table *table = &values->tables[walk->index];

	if (table->sum.pages > 0 && table->sum.id < walk->first_id &&
	    plan_value_gain(&sched->inputs, table, buffer_oldest_pointer(sched->shop.buffer)) >=
		    WALK_DEAD_PERMILLE) {
		return false;
	}
	walk->index++;
	return true;
}

static void
walk_end_purge(struct sched *sched, const struct walk *walk)
{
	uint64_t now = spdk_get_ticks();

	sched->purge_ticks = now + spdk_min((now - walk->start_ticks) * PURGE_REST_FACTOR,
					    PURGE_REST_SECONDS_MAX * spdk_get_ticks_hz());
	sched_end_walk(sched, WALK_PURGE);
}

static bool
walk_step(struct sched *sched, struct walk *walk)
{
	switch (walk->stage) {
	case WALK_RUNS:
		if (walk_has_runs(sched, walk)) {
			return false;
		}
		walk_enter(sched, walk, WALK_TABLES);
		return true;
	case WALK_TABLES:
		return walk_step_tables(sched, walk);
	case WALK_HOT:
		if (walk->purge_seq > sched->shop.shape->oldest_view &&
		    sched->shop.shape->losses->count > 0) {
			walk_end_purge(sched, walk);
			return true;
		}
		if (hot_purge(&sched->shop.buffer->hot, sched->shop.shape->erasures,
			      &walk->index)) {
			walk_enter(sched, walk, WALK_COMMIT);
		}
		return true;
	case WALK_COMMIT:
		if (sched->shop.shape->purged_seq < walk->purge_seq) {
			return false;
		}
		walk_end_purge(sched, walk);
		return true;
	default:
		return walk_step_values(sched, walk);
	}
}

static void
walk_start_purge(struct sched *sched)
{
	const struct shape *shape = sched->shop.shape;
	const struct erasures *erasures = shape->erasures;
	bool crowded = erasures_bytes(erasures) > geometry_erasures_bytes(shape->geometry) / 2;
	/* Under an older reader it frees nothing but the list, and cannot drop a lost range. */
	uint64_t limit =
		spdk_min(sched->shop.buffer->log.durable.seq,
			 crowded && shape->losses->count == 0 ? UINT64_MAX : shape->oldest_view);
	bool awaited = sched->shop.space->need.chunks > 0 || sched->shop.orders->queued_bytes > 0;
	bool urgent = sched->shop.space->need.exact_usage || (awaited && sched_is_idle(sched)) ||
		      sched->walks[WALK_MANUAL].stage != WALK_IDLE || crowded;

	if (limit == sched->purge_refused || (!urgent && spdk_get_ticks() < sched->purge_ticks)) {
		return;
	}
	sched->walks[WALK_PURGE].purge_seq =
		erasures_within(erasures, KEY_LOWEST, KEY_LOWEST, limit);
	if (sched->walks[WALK_PURGE].purge_seq == 0) {
		sched->purge_refused = limit;
		return;
	}
	sched_walk(sched, WALK_PURGE, KEY_LOWEST, KEY_LOWEST);
}

void
sched_note_range_delete(struct sched *sched)
{
	if (sched->shop.shape->erasures->count == 0) {
		sched->purge_ticks =
			spdk_max(sched->purge_ticks,
				 spdk_get_ticks() + spdk_get_ticks_hz() / PURGE_WAITS_PER_SECOND);
	}
	sched_reconsider(sched);
}

void
walk_poll(struct sched *sched)
{
	if (sched->shop.shape->erasures->count > 0 && sched->walks[WALK_PURGE].stage == WALK_IDLE) {
		walk_start_purge(sched);
	}
	for (struct walk *walk = sched->walks; walk < sched->walks + WALKS; walk++) {
		bool waited = walk->waiting;
		uint32_t steps = 0;

		/* Only the end of a job lets it go on. */
		if (walk->stage == WALK_IDLE || (waited && sched->walked_at == sched->events)) {
			continue;
		}
		walk->waiting = false;
		while (walk->stage != WALK_IDLE &&
		       steps < (walk->stage == WALK_HOT ? 1 : WALK_STEPS_PER_POLL) &&
		       !(walk->waiting = !walk_step(sched, walk))) {
			steps++;
		}
		sched->events += walk->waiting && (!waited || steps > 0);
	}
	sched->walked_at = sched->events;
}
