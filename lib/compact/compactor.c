/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/job.h"

#include "spdk/env.h"

/* Of a second: how far the background may run ahead of its limit. */
#define COMPACTOR_BURST_SHARE 50
#define COMPACTOR_CRAMPED_MAX (2 * COMPACTOR_JOBS_MAX)

static void
compactor_start(struct compactor *compactor, const struct plan *plan)
{
	struct buffer *buffer = compactor->buffer;
	uint32_t partitions = buffer->radix.count;

	if (plan->kind == JOB_SPLIT_PARTITION) {
		compactor_fail(compactor, buffer_split(buffer, plan->partition, plan->cuts + 1));
	} else if (plan->kind == JOB_JOIN_PARTITIONS) {
		compactor_fail(compactor, buffer_join(buffer, plan->partition));
	} else if (plan->kind == JOB_DRAIN) {
		compactor->inputs.drain_horizon = buffer_run_horizon(buffer);
	} else {
		job_start(compactor, plan);
	}
	compactor->counters.jobs[plan->kind] += buffer->radix.count != partitions;
	compactor->events++;
}

void
compactor_init(struct compactor *compactor, struct manifest *manifest, struct buffer *buffer,
	       struct dtables *dtables, struct fetcher *fetcher, uint32_t jobs, struct arena *arena)
{
	*compactor = (struct compactor){
		.manifest = manifest,
		.shape = &manifest->shape,
		.buffer = buffer,
		.dtables = dtables,
		.inputs = {.shape = &manifest->shape,
			   .buffer = buffer,
			   .orders = &compactor->orders,
			   .collection = &compactor->collection,
			   .walks = compactor->walks},
		.paused = true,
	};
	flow_queue_init(&compactor->queue);
	commit_init(compactor, arena);
	trie_init(&compactor->trie, manifest->shape.values.zones, arena);
	orders_init(&compactor->orders, manifest->shape.geometry, arena);
	collection_init(&compactor->collection, &manifest->shape, fetcher, arena);
	pool_init(&compactor->jobs, arena, jobs, sizeof(struct job));
	for (uint32_t i = 0; i < jobs && arena->rc == 0; i++) {
		job_init(pool_object(&compactor->jobs, i), compactor, arena);
	}
}

bool
compactor_run(struct compactor *compactor)
{
	uint32_t turns = 0;

	workers_poll(compactor->workers);
	compactor->sliced = false;
	/* One turn more than there are jobs, for the commit. */
	while (turns <= compactor->jobs.count - compactor->jobs.free && !compactor->sliced &&
	       flow_queue_run_one(&compactor->queue)) {
		turns++;
	}
	return turns > 0;
}

/* Changes whenever something happens that the planner must see. */
static uint64_t
compactor_situation(const struct compactor *compactor)
{
	const struct buffer *buffer = compactor->buffer;
	const struct chunk_pool *chunks = buffer->chunks;
	const struct zones *zones = compactor->shape->zones;
	/* Chunks are taken all the time, so only each 256th of PM counts. */
	uint64_t free = chunks->free / (chunks->count / 256 + 1);
	uint64_t runs = buffer->pool.runs.free ^ (uint64_t)!TAILQ_EMPTY(&buffer->pool.merges_due)
							 << 12;

	return compactor->events + zones[0].releases + zones[1].releases + (free << 32) +
	       (runs << 43) + (buffer->pool.seals / 64 << 56);
}

/* With no job whose end would be an event, nothing else would wake those who wait. */
static bool
compactor_is_awaited(const struct compactor *compactor)
{
	const struct plan_inputs *inputs = &compactor->inputs;

	return compactor_is_idle(compactor) && !compactor->stuck &&
	       (inputs->chunks_wanted > 0 || inputs->auditing ||
		compactor->orders.queued_bytes > 0 ||
		buffer_has_runs_before(compactor->buffer, inputs->drain_horizon));
}

/* What copies have kept for readers counts as live in them, also once those have ended. */
static void
compactor_doubt_copies(struct compactor *compactor)
{
	struct run *run;

	TAILQ_FOREACH(run, &compactor->buffer->runs, link) {
		run->unsure |=
			run->kept_until != 0 && run->kept_until <= compactor->shape->oldest_view;
	}
}

bool
compactor_poll(struct compactor *compactor)
{
	struct plan plan;

	retry_poll(compactor);
	commit_poll(compactor);
	if (!compactor->paused && compactor->rc == 0) {
		walk_poll(compactor);
	}

	uint64_t situation = compactor_situation(compactor);

	if (compactor->paused || compactor->rc != 0 || compactor->jobs.free == 0 ||
	    (situation == compactor->planned_for && !compactor_is_awaited(compactor)) ||
	    (compactor->cramped && !compactor_is_idle(compactor))) {
		return false;
	}
	if (pm_is_alone(compactor->buffer->pm)) {
		compactor_doubt_copies(compactor);
	}
	compactor->planned_for = situation;
	compactor->inputs.cramped = compactor->cramped > 0;

	enum plan_result result = compactor->cramped < COMPACTOR_CRAMPED_MAX
					  ? plan_next(&compactor->inputs, &plan)
					  : PLAN_FULL;

	compactor->inputs.window++;
	compactor->inputs.scanned &= result == PLAN_READY;
	compactor->fruitless = result == PLAN_FULL ? compactor->fruitless + 1 : 0;
	compactor->stuck = compactor->fruitless >= plan_windows(compactor->shape);
	compactor->events += result == PLAN_FULL && !compactor->stuck;
	if (result == PLAN_READY) {
		compactor_start(compactor, &plan);
	} else if (compactor_is_idle(compactor) && !shape_is_recycling(compactor->shape)) {
		retry_note_idle(compactor);
	}
	return result == PLAN_READY;
}

void
compactor_note_scan(struct compactor *compactor, struct table *table)
{
	if (plan_note_scan(&compactor->inputs, table) && !compactor->inputs.scanned) {
		compactor->inputs.scanned = true;
		compactor->events++;
	}
}

void
compactor_reconsider(struct compactor *compactor)
{
	compactor->stuck = false;
	compactor->cramped = compactor->fruitless = 0;
	compactor->events++;
}

void
compactor_want(struct compactor *compactor, uint32_t chunks, bool audit)
{
	if (compactor->inputs.chunks_wanted != chunks || compactor->inputs.auditing != audit) {
		compactor->inputs.chunks_wanted = chunks;
		compactor->inputs.auditing = audit;
		compactor_reconsider(compactor);
	}
}

uint64_t
compactor_drain(struct compactor *compactor)
{
	/* Without a device, there is nowhere else for them to be. */
	compactor->inputs.drain_horizon =
		pm_is_alone(compactor->buffer->pm) ? 0 : buffer_run_horizon(compactor->buffer);
	compactor_reconsider(compactor);
	return compactor->inputs.drain_horizon;
}

uint64_t
compactor_await_drain(struct compactor *compactor)
{
	return compactor->awaited_horizon = compactor_drain(compactor);
}

void
compactor_fail(struct compactor *compactor, int rc)
{
	if (rc == 0 || rc == compactor->rc ||
	    (compactor->rc != 0 && compactor->rc != DEVICE_REFUSED)) {
		return;
	}
	if (rc == DEVICE_REFUSED) {
		retry_note_failure(compactor, rc);
	} else {
		snprintf(compactor->cause, sizeof(compactor->cause), "%s", cause_get());
	}
	compactor->rc = rc;
}

void
compactor_add_view(struct compactor *compactor, uint64_t seq)
{
	views_add(&compactor->views, seq);
	compactor->shape->oldest_view = views_oldest(&compactor->views);
}

void
compactor_remove_view(struct compactor *compactor, uint64_t seq)
{
	views_remove(&compactor->views, seq);
	compactor->shape->oldest_view = views_oldest(&compactor->views);
	compactor->events += compactor->shape->kept > 0 && compactor->shape->oldest_view > seq;
	if (compactor->stuck && seq < compactor->buffer->written.seq) {
		compactor_reconsider(compactor);
	}
}

bool
compactor_throttle(struct compactor *compactor, enum throttle_kind kind, uint64_t bytes)
{
	struct throttle *throttle = &compactor->throttles[kind];

	/* A close waits for the jobs, and a flush for any that has a table which it needs. */
	if (spdk_likely(compactor->bytes_per_second == 0) || compactor->paused ||
	    (kind == THROTTLE_JOBS &&
	     buffer_has_runs_before(compactor->buffer, compactor->awaited_horizon))) {
		return false;
	}

	bool shared = compactor->verifying && !compactor_is_idle(compactor);
	double rate = (double)compactor->bytes_per_second / (shared ? 2 : 1);
	uint64_t now = spdk_get_ticks();
	double earned = rate * (double)(now - throttle->ticks) / (double)spdk_get_ticks_hz();

	throttle->credit_bytes =
		spdk_min(throttle->credit_bytes + earned, rate / COMPACTOR_BURST_SHARE) -
		(double)bytes;
	throttle->ticks = now;
	compactor->counters.throttled_polls += throttle->credit_bytes < 0;
	return throttle->credit_bytes < 0;
}

int
compactor_repartition(struct compactor *compactor)
{
	const struct level *level = &compactor->shape->levels[0];
	struct buffer *buffer = compactor->buffer;
	const struct radix *radix = &buffer->radix;
	struct key *bounds = buffer->new_bounds;
	uint32_t count = 0;

	if (compactor->level1_reshapes == level->reshapes) {
		return 0;
	}
	compactor->level1_reshapes = level->reshapes;

	/* Bounds stay where they can, since moving one freezes runs. New ones are spread evenly. */
	uint64_t spare = buffer->partition_pool.count - radix->count;
	uint64_t candidates = level->count - spdk_min(level->count, radix->count);
	uint64_t credit = 0;

	for (uint32_t i = 0; i < level->count; i++) {
		struct key bound = level->tables[i]->lower;

		if (key_equal(radix->bounds[radix_find(radix, bound)], bound)) {
			bounds[count++] = bound;
		} else if ((credit += buffer->partition_pool.count - radix->count) >= candidates &&
			   spare > 0) {
			credit -= candidates;
			spare--;
			bounds[count++] = bound;
		}
	}
	return buffer_repartition(buffer, bounds, count);
}
