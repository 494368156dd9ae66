/* SPDX-License-Identifier: BSD-3-Clause */

/* Which kind of job comes first. */

#include "plan/planner.h"
#include "util/tuning.h"

uint32_t
plan_windows(const struct shape *shape)
{
	uint32_t most = shape->tables.count - shape->tables.free;

	for (uint32_t device = 0; device < DEVICES_MAX; device++) {
		most = spdk_max(most, shape->geometry->devices[device].zone_count);
	}
	return most / PLAN_WINDOW + 1;
}

static enum plan_attempt
plan_ahead(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	enum plan_attempt attempt = plan_shed(inputs, plan);

	attempt = attempt == ATTEMPT_READY ? attempt : plan_join(inputs, plan);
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
	struct plan_inputs last_resort = *inputs;
	uint32_t first = plan->device;
	enum plan_attempt attempt = ATTEMPT_NO_ZONES;

	last_resort.last_resort = true;
	for (int pass = 0; pass < (plan_running(inputs) == 0 ? 2 : 1); pass++) {
		for (uint32_t device = first;
		     device < geometry_device_count(inputs->shape->geometry) &&
		     attempt == ATTEMPT_NO_ZONES;
		     device++) {
			attempt =
				plan_reclaim(pass == 0 ? inputs : &last_resort, device, true, plan);
		}
	}
	if (attempt == ATTEMPT_NO_ZONES && plan_running(inputs) == 0 &&
	    plan_flush_oldest_pointer(&last_resort, plan) == ATTEMPT_READY) {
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
	/* Nothing else starts meanwhile, since some table would always be busy. But a flush may be
	 * waiting for the log. */
	if (!inputs->careful && !inputs->space->need.log_zone && plan_needs_level(inputs)) {
		return plan_add_level(inputs, plan);
	}

	enum plan_attempt attempt = plan_ahead(inputs, plan);
	struct plan sweep;

	if (attempt != ATTEMPT_READY) {
		attempt = plan_work(inputs, copying, plan);
		/* A sweep goes before flushes, but not before a merge that a flush waits for. */
		if ((attempt != ATTEMPT_READY || plan->source == NULL ||
		     job_kind_has(plan->kind, TRAIT_BRINGS)) &&
		    plan_stagger(inputs, &sweep) == ATTEMPT_READY) {
			*plan = sweep;
			return ATTEMPT_READY;
		}
	}
	if (attempt == ATTEMPT_NOTHING && inputs->space->need.exact_usage) {
		attempt = plan_audit(inputs, plan);
	}
	if (attempt == ATTEMPT_NOTHING && inputs->space->need.log_zone) {
		plan->device = 0;
		attempt = ATTEMPT_NO_ZONES;
	}
	if (attempt == ATTEMPT_NO_SEGMENTS) {
		attempt = plan_fewer_segments(inputs, plan);
	}
	if (attempt == ATTEMPT_NO_ZONES) {
		attempt = plan_make_room(inputs, plan);
	}
	if (attempt == ATTEMPT_NOTHING) {
		attempt = plan_tidy(inputs, plan);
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

	return inputs->space->need.chunks > buffer->chunks->free ||
	       (inputs->space->need.chunks > 0 && buffer->pool.runs.free < buffer->radix.count);
}

/* A job, a walk, or a reader that still has what was dropped, may yet make room. */
static bool
plan_has_hope(const struct plan_inputs *inputs)
{
	const struct shape *shape = inputs->shape;
	const struct walk *purge = &inputs->walks[WALK_PURGE];

	return plan_running(inputs) > 0 || shape->unlisted_segments > 0 ||
	       shape_is_recycling(shape) || inputs->buffer->pool.unlisted_runs > 0 ||
	       !TAILQ_EMPTY(&shape->values.lingering) ||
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
	return attempt != ATTEMPT_NOTHING || inputs->space->need.exact_usage ? PLAN_FULL
									     : PLAN_NOTHING;
}
