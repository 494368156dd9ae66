/* SPDX-License-Identifier: BSD-3-Clause */

/* What to do within PM: split and join partitions, copy their live records, merge PMTables. */

#include "compact/plan.h"

/* Live data of up to this share of PM stays there, however often it is overwritten. */
#define PM_KEPT_PERCENT 38U
/* Otherwise a partition is copied, and not flushed, only if this much of it is dead. */
#define PM_DEAD_PERCENT 60U
/* A copy needs room for a partition's live records, so those are kept below this share of PM. */
#define PM_PARTITION_SHARE 16U
#define PM_PARTITIONS_MAX 64U
#define PM_RUNS_MAX 24U
/* A copy is one run, which one flush must be able to write to one table. */
#define PM_COPY_TABLES_MAX 4U

uint32_t
plan_partitions_max(const struct buffer *buffer)
{
	uint32_t count = buffer->partition_pool.count;

	/* The others are for the tables of level 1. */
	return spdk_min(pm_is_alone(buffer->pm) ? count : spdk_max(count / 2, 2U),
			PM_PARTITIONS_MAX);
}

bool
plan_keeps_all(const struct plan_inputs *inputs)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t pm_bytes = buffer->pm->superblock.layout.bytes;

	return pm_is_alone(buffer->pm) ||
	       (buffer_live_charge(buffer) <= pm_bytes * PM_KEPT_PERCENT / 100 && !inputs->cramped);
}

bool
plan_pm_is_filling(const struct plan_inputs *inputs)
{
	const struct buffer *buffer = inputs->buffer;
	const struct chunk_pool *chunks = buffer->chunks;
	uint32_t wanted =
		spdk_max(chunks->count * PLAN_PM_FREE_PERCENT / 100, inputs->chunks_wanted);

	return chunks->free + inputs->chunks_flushing < wanted ||
	       buffer->pool.runs.free < buffer->partition_pool.count ||
	       buffer->pool.pmtables.free < 2 * buffer->partition_pool.count + 32;
}

static uint32_t
run_live_chunks(const struct run *run)
{
	return (uint32_t)spdk_divide_round_up(run_chunks(run) * run_live_charge(run),
					      run_charge(run));
}

struct partition_load
plan_load(const struct partition *partition)
{
	struct partition_load load = {};

	for (uint32_t i = 0; i < partition->run_count; i++) {
		const struct run *run = partition->runs[i];

		load.chunks += run_chunks(run) / run_span(run);
		load.charge += run_charge(run) / run_span(run);
		load.live += run_live_charge(run) / run_span(run);
		load.pmtables += run->pmtable_count;
		load.shared |= run_span(run) > 1;
		load.unsure |= run->unsure;
		load.busy |= run->busy;
	}
	return load;
}

static uint64_t
copy_bytes_max(const struct plan_inputs *inputs)
{
	const struct geometry *geometry = inputs->shape->geometry;

	return geometry->levels > 0 ? PM_COPY_TABLES_MAX * geometry->table_bytes : UINT64_MAX;
}

/* Adds the run if the copy then still has room. */
static bool
copy_take(const struct plan_inputs *inputs, struct run *run, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	uint32_t live = run_live_chunks(run);
	/* What runs outside the plan have made dead is copied too. */
	uint32_t chunks = plan->chunks + (run_span(run) > 1 ? run_chunks(run) : live + live / 16);

	chunks += plan->run_count == 0
			  ? 2 * run_span(run) + buffer_chunks_for(buffer, 1, buffer->charge_max)
			  : 0;
	if (plan->run_count > 0 &&
	    (uint64_t)chunks * buffer->chunks->chunk_bytes > copy_bytes_max(inputs)) {
		return false;
	}
	if (run->busy || plan->run_count == PLAN_RUNS_MAX ||
	    chunks + inputs->chunks_reserved > buffer->chunks->free ||
	    buffer->pool.runs.free <= run_span(run) ||
	    plan->sources + run->pmtable_count + 1 > PLAN_PMTABLES_MAX) {
		return false;
	}
	plan->chunks = chunks;
	plan->sources += run->pmtable_count + 1;
	plan->runs[plan->run_count++] = run;
	return true;
}

/* Whether the run directly follows the other in all its partitions, and they are the same. */
static bool
copy_follows(const struct buffer *buffer, const struct run *older, const struct run *run)
{
	if (run->first_partition != older->first_partition ||
	    run->last_partition != older->last_partition) {
		return false;
	}
	for (uint32_t i = run->first_partition; i <= run->last_partition; i++) {
		struct run *const *runs = buffer->partitions[i]->runs;

		while (*runs != older) {
			runs++;
		}
		if (runs[1] != run) {
			return false;
		}
	}
	return true;
}

static bool
copy_leaves_equal_rank(const struct buffer *buffer, const struct run *last)
{
	for (uint32_t i = last->first_partition; i <= last->last_partition; i++) {
		const struct partition *partition = buffer->partitions[i];

		for (uint32_t at = 1; at < partition->run_count; at++) {
			if (partition->runs[at - 1] == last &&
			    partition->runs[at]->tail.rank == last->tail.rank) {
				return true;
			}
		}
	}
	return false;
}

/*
 * Runs of equal rank are in no order, so they must share no key. A copy gets the rank of its last
 * run: if it holds older ones too, no other run of that rank may stay behind.
 */
static void
copy_trim(const struct buffer *buffer, struct plan *plan)
{
	while (plan->run_count > 1 &&
	       plan->runs[0]->tail.rank < plan->runs[plan->run_count - 1]->tail.rank &&
	       copy_leaves_equal_rank(buffer, plan->runs[plan->run_count - 1])) {
		plan->run_count--;
	}
}

static bool
copy_lacks_runs(const struct buffer *buffer)
{
	return buffer->pool.runs.free <= buffer->partition_pool.count ||
	       buffer->pool.runs.free < buffer_spare_runs(buffer) + buffer->radix.count;
}

static bool
copy_has_older_shared(const struct buffer *buffer, const struct run *run)
{
	const struct run *older = TAILQ_FIRST(&buffer->runs);

	while (run_span(older) == 1) {
		older = TAILQ_NEXT(older, link);
	}
	return older->tail.rank < run->tail.rank;
}

/* Shared runs are dealt out to their partitions first, so that no copy needs room for several. */
static bool
copy_shared(const struct plan_inputs *inputs, const struct partition *partition, struct plan *plan)
{
	struct run *const *run = partition->runs, *const *end = run + partition->run_count;

	while (run_span(*run) == 1) {
		run++;
	}
	/* The oldest's pieces can be merged with what lies before them, which frees runs. */
	if (copy_lacks_runs(inputs->buffer) && copy_has_older_shared(inputs->buffer, *run)) {
		return false;
	}
	for (bool more = true; more && copy_take(inputs, *run, plan); run++) {
		more = run + 1 < end && copy_follows(inputs->buffer, run[0], run[1]);
	}
	copy_trim(inputs->buffer, plan);
	return plan->run_count > 0;
}

/* The oldest runs, up to the first that is shared. Dealing that one out takes more runs, so they
 * come first if few are left. */
static bool
copy_partition(const struct plan_inputs *inputs, const struct partition *partition,
	       struct plan *plan)
{
	bool lacks_runs = copy_lacks_runs(inputs->buffer);

	*plan = (struct plan){.kind = JOB_LAZY_COPY};
	while (plan->run_count < partition->run_count &&
	       run_span(partition->runs[plan->run_count]) == 1 &&
	       copy_take(inputs, partition->runs[plan->run_count], plan)) {
	}
	copy_trim(inputs->buffer, plan);
	if (plan_load(partition).shared && !(lacks_runs && plan->run_count > 1)) {
		*plan = (struct plan){.kind = JOB_LAZY_COPY};
		return copy_shared(inputs, partition, plan);
	}
	plan->whole = plan->run_count == partition->run_count;
	plan->drops_tombstones = pm_is_alone(inputs->buffer->pm);
	return plan->whole || plan->run_count > (lacks_runs ? 1 : PM_RUNS_MAX);
}

/* Of what was written since the last copy. */
static uint64_t
copy_fresh_charge(const struct partition *partition)
{
	uint64_t charge = 0;

	for (uint32_t i = 0; i < partition->run_count; i++) {
		const struct run *run = partition->runs[i];

		charge += i > 0 || run->tail.kind != CHUNK_COPIES || run->unsure ? run_charge(run)
										 : 0;
	}
	return charge;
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

/* What copying the partition would gain, in bytes, or 0 if it is not due. Runs that are lacking
 * count for most. */
static uint64_t
copy_urge(const struct plan_inputs *inputs, const struct partition *partition, bool filling)
{
	const struct buffer *buffer = inputs->buffer;
	struct partition_load load = plan_load(partition);
	bool alone = pm_is_alone(buffer->pm), keeps_all = plan_keeps_all(inputs);
	bool waiting = inputs->chunks_wanted > 0 || inputs->auditing;
	uint64_t dead = load.charge - load.live;
	uint64_t worthwhile = load.charge * (keeps_all ? 12 : PM_DEAD_PERCENT) / 100 +
			      buffer->chunks->chunk_bytes;

	if (load.busy || partition->run_count == 0 ||
	    partition->runs[0]->tail.rank < inputs->drain_horizon) {
		return 0;
	}
	if (alone && copy_lacks_runs(buffer) && partition->run_count > 1 &&
	    run_span(partition->runs[0]) == 1 && run_span(partition->runs[1]) == 1) {
		return UINT64_MAX;
	}
	if (keeps_all &&
	    ((load.shared && (alone || buffer->chunks->free < buffer->chunks->count / 2)) ||
	     partition->run_count > PM_RUNS_MAX)) {
		return load.charge + 1;
	}
	if ((alone && partition->run_count > 1 && copy_lacks_runs(buffer)) ||
	    (keeps_all && plan_is_walked(inputs, partition))) {
		return load.charge + 1;
	}
	/* The sample may have missed a hot key, so no put is refused before all is counted. */
	if (alone && inputs->auditing && copy_fresh_charge(partition) > 0) {
		return copy_fresh_charge(partition);
	}
	if (alone && load.unsure && (filling || waiting)) {
		return spdk_max(dead, load.charge / 8);
	}
	return filling && !load.shared && dead >= (alone && waiting ? 1 : worthwhile) ? dead : 0;
}

static bool
plan_copy(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	bool filling = plan_pm_is_filling(inputs);
	uint64_t urges[BUFFER_PARTITIONS_MAX] = {};

	for (uint32_t i = 0; i < buffer->radix.count; i++) {
		urges[i] = copy_urge(inputs, buffer->partitions[i], filling);
	}
	for (uint32_t tries = 0; tries < PLAN_TRIES || plan_running(inputs) == 0; tries++) {
		uint32_t best = plan_most_urgent(urges, buffer->radix.count);

		if (urges[best] == 0 || copy_partition(inputs, buffer->partitions[best], plan)) {
			return urges[best] > 0;
		}
		urges[best] = 0;
	}
	return false;
}

/* Neighbours that have little together; the least, if `needed`. */
static bool
plan_join_partitions(const struct plan_inputs *inputs, bool needed, struct plan *plan)
{
	const struct buffer *buffer = inputs->buffer;
	uint64_t least =
		buffer->pm->superblock.layout.bytes / PM_PARTITION_SHARE / (needed ? 1 : 16);
	uint64_t before = plan_load(buffer->partitions[0]).charge;
	bool found = false;

	for (uint32_t i = 1; i < buffer->radix.count; i++) {
		struct partition_load load = plan_load(buffer->partitions[i]);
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
	bool alone = pm_is_alone(buffer->pm);

	for (uint32_t i = 0; i < buffer->radix.count && plan_keeps_all(inputs); i++) {
		const struct partition *partition = buffer->partitions[i];
		struct partition_load load = plan_load(partition);

		if (load.live <= most || partition->indivisible || load.shared ||
		    (!alone && load.live > load.charge * 3 / 4)) {
			continue;
		}
		if (room == 0) {
			return alone && plan_join_partitions(inputs, true, plan);
		}
		*plan = (struct plan){.kind = JOB_SPLIT_PARTITION,
				      .partition = i,
				      .cuts = (uint32_t)spdk_min(load.live * 3 / most, room)};
		return true;
	}
	return alone && plan_join_partitions(inputs, false, plan);
}

enum plan_attempt
plan_pm(const struct plan_inputs *inputs, struct plan *plan)
{
	if (inputs->cramped && !pm_is_alone(inputs->buffer->pm)) {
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
	return pool->chunks->free > inputs->chunks_reserved + plan->chunks + pool->chunks->count / 8
		       ? ATTEMPT_READY
		       : ATTEMPT_NOTHING;
}
