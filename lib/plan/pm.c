/* SPDX-License-Identifier: BSD-3-Clause */

/* What to do within PM: split and join partitions, copy their live records, merge PMTables. */

#include "plan/planner.h"
#include "util/tuning.h"

#define PM_PARTITIONS_MAX 64U

uint32_t
plan_partitions_max(const struct buffer *buffer)
{
	uint32_t count = buffer->partition_pool.count;

	return (uint32_t)clamp(count * buffer->policy.partition_percent / 100, 2,
			       PM_PARTITIONS_MAX);
}

bool
plan_keeps_all(const struct plan_inputs *inputs)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t pm_bytes = buffer->pm->superblock.layout.bytes;

	return !buffer->policy.flushes ||
	       (buffer_live_charge(buffer) <= pm_bytes * PM_KEPT_PERCENT / 100 && !inputs->careful);
}

bool
plan_pm_is_filling(const struct plan_inputs *inputs)
{
	const struct buffer *buffer = inputs->buffer;
	const struct chunk_pool *chunks = buffer->chunks;
	uint32_t wanted =
		spdk_max(chunks->count * PLAN_PM_FREE_PERCENT / 100, inputs->space->need.chunks);

	return chunks->free + inputs->space->reserved.chunks_freeing < wanted ||
	       buffer->pool.runs.free < buffer->partition_pool.count ||
	       buffer->pool.pmtables.free < 2 * buffer->partition_pool.count + 32;
}

/* One partition's part. Few runs have more, and divisions would be most of the planner's time. */
static uint64_t
plan_share(const struct run *run, uint64_t all)
{
	return run->first_partition == run->last_partition ? all : all / run_span(run);
}

struct partition_load
plan_load(const struct buffer *buffer, const struct partition *partition)
{
	struct partition_load load = {};

	for (uint32_t i = 0; i < partition->run_count; i++) {
		const struct run *run = partition->runs[i];

		load.chunks += plan_share(run, run_chunks(run));
		load.charge += plan_share(run, run_charge(run));
		load.live += plan_share(run, run_live_charge(run));
		load.records += plan_share(run, run->summary.records);
		load.tombstones += plan_share(run, run->summary.tombstones);
		load.pmtables += run->pmtable_count;
		load.pmtables_paid |= run->tail.run_id < partition->pmtables_debt.paid_horizon;
		load.tombstones_paid |= run->tail.run_id < partition->tombstones_debt.paid_horizon;
		load.due |= run->log_page < buffer->log.due_page;
		load.shared |= run_span(run) > 1;
		load.unsure |= run->unsure;
		load.busy |= run->busy;
	}
	return load;
}

bool
plan_is_walked(const struct plan_inputs *inputs, const struct partition *partition)
{
	for (const struct walk *walk = inputs->walks; walk < inputs->walks + WALKS; walk++) {
		for (uint32_t i = 0; walk->stage == WALK_RUNS && i < partition->run_count; i++) {
			if (walk_wants_run(walk, inputs->shape, inputs->buffer,
					   partition->runs[i])) {
				return true;
			}
		}
	}
	return false;
}

/* Neighbours that have little together; the least, if `needed`. With a device, a flush does it. */
static bool
plan_join_partitions(const struct plan_inputs *inputs, bool needed, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t least =
		buffer->pm->superblock.layout.bytes / PM_PARTITION_SHARE / (needed ? 1 : 16);
	uint64_t before = plan_load(buffer, buffer->partitions[0]).charge;
	bool found = false;

	for (uint32_t i = 1; i < buffer->radix.count && !buffer->policy.flushes; i++) {
		struct partition_load load = plan_load(buffer, buffer->partitions[i]);
		uint64_t size = needed ? load.live : load.charge;

		if (before + size < least) {
			least = before + size;
			*plan = (struct plan){.kind = JOB_JOIN_PARTITIONS, .partition = i - 1};
			found = true;
		}
		before = size;
	}
	return found;
}

/* With a device, only where the data stays in PM. Otherwise partitions follow the tables. */
static bool
plan_repartition(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t most = buffer->pm->superblock.layout.bytes / PM_PARTITION_SHARE;
	uint32_t room = plan_partitions_max(buffer) -
			spdk_min(plan_partitions_max(buffer), buffer->radix.count);

	for (uint32_t i = 0; i < buffer->radix.count && plan_keeps_all(inputs); i++) {
		const struct partition *partition = buffer->partitions[i];
		struct partition_load load = plan_load(buffer, partition);

		if (load.live <= most || partition->indivisible || load.shared ||
		    (!load.pmtables_paid &&
		     load.live > load.charge * buffer->policy.split_live_percent / 100)) {
			continue;
		}
		if (room == 0) {
			return plan_join_partitions(inputs, true, plan);
		}
		*plan = (struct plan){.kind = JOB_SPLIT_PARTITION,
				      .partition = i,
				      .cuts = (uint32_t)spdk_min(load.live * 3 / most, room)};
		return true;
	}
	return plan_join_partitions(inputs, false, plan);
}

enum plan_attempt
plan_pm(const struct plan_inputs *inputs, struct plan *plan)
{
	if (inputs->careful && inputs->buffer->policy.flushes) {
		return ATTEMPT_NOTHING;
	}
	if (plan_repartition(inputs, plan) || plan_copy(inputs, plan)) {
		return ATTEMPT_READY;
	}
	return inputs->running[JOB_LAZY_COPY] > 0 ? ATTEMPT_WAIT : ATTEMPT_NOTHING;
}

enum plan_attempt
plan_zero_copy(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct run_pool *pool = &inputs->buffer->pool;
	struct run *run = TAILQ_FIRST(&pool->merges_due);

	*plan = (struct plan){.kind = JOB_ZERO_COPY, .merging = run};
	if (run == NULL || inputs->running[JOB_ZERO_COPY] >= PLAN_ZERO_COPIES_MAX ||
	    !run_find_merge(run, plan->pmtables)) {
		return ATTEMPT_NOTHING;
	}

	uint32_t pages =
		PMTABLE_LEAF_PAGES * (PMTABLE_FAN_IN * plan->pmtables[0]->facts.weight + 1);

	plan->chunks = (pages << pool->page_shift >> pool->chunks->shift) + 1;
	return pool->chunks->free > inputs->space->reserved.chunks + plan->chunks +
					    pool->chunks->count / 8
		       ? ATTEMPT_READY
		       : ATTEMPT_NOTHING;
}
