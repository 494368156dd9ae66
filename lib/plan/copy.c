/* SPDX-License-Identifier: BSD-3-Clause */

/* Which partition's live records are copied next, and from which of its runs. */

#include "plan/planner.h"
#include "util/tuning.h"

#define PM_RUNS_MAX 24U
/* A copy is one run, which one flush must be able to write to one table. */
#define PM_COPY_TABLES_MAX 4U

static uint32_t
run_live_chunks(const struct run *run)
{
	return (uint32_t)spdk_divide_round_up(run_chunks(run) * run_live_charge(run),
					      run_charge(run));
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
	    chunks + inputs->space->reserved.chunks > buffer->chunks->free ||
	    (uint64_t)(chunks + inputs->space->reserved.chunks) * buffer->chunks->chunk_bytes >
		    buffer->log.spare_bytes ||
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
	if (plan_load(inputs->buffer, partition).shared && !(lacks_runs && plan->run_count > 1)) {
		*plan = (struct plan){.kind = JOB_LAZY_COPY};
		return copy_shared(inputs, partition, plan);
	}
	plan->whole = plan->run_count == partition->run_count;
	plan->drops_tombstones = !inputs->buffer->policy.flushes;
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

/* The dead bytes, if they are at least this share of the partition and a chunk. */
static uint64_t
copy_worth(const struct buffer *buffer, struct partition_load load, uint32_t percent)
{
	uint64_t dead = load.charge - load.live;

	return dead >= load.charge * percent / 100 + buffer->chunks->chunk_bytes ? dead : 0;
}

/* In front of a device, a copy only spares it writes. */
static uint64_t
copy_urge_to_spare(const struct plan_inputs *inputs, const struct partition *partition,
		   struct partition_load load, bool filling)
{
	const struct buffer *buffer = inputs->buffer;
	bool keeps_all = plan_keeps_all(inputs);

	/* Otherwise the flush would write what the tombstones have deleted. */
	if (plan_drops_tombstones(inputs, load) && !load.shared &&
	    copy_worth(buffer, load, TIDY_IDLE_PERMILLE / 10) > 0) {
		return load.charge + 1;
	}
	if (keeps_all && ((load.shared && buffer->chunks->free < buffer->chunks->count / 2) ||
			  partition->run_count > PM_RUNS_MAX || plan_is_walked(inputs, partition) ||
			  (load.pmtables_paid && !plan_drops_tombstones(inputs, load)))) {
		return load.charge + 1;
	}
	return filling && !load.shared
		       ? copy_worth(buffer, load,
				    keeps_all ? PM_KEPT_DEAD_PERCENT : PM_DEAD_PERCENT)
		       : 0;
}

/* Without one, copies alone free runs and chunks. Runs that are lacking count for most. */
static uint64_t
copy_urge_to_free(const struct plan_inputs *inputs, const struct partition *partition,
		  struct partition_load load, bool filling)
{
	const struct need *need = &inputs->space->need;
	bool waiting = need->chunks > 0 || need->exact_usage;
	bool lacks_runs = partition->run_count > 1 && copy_lacks_runs(inputs->buffer);

	if (lacks_runs && run_span(partition->runs[0]) == 1 && run_span(partition->runs[1]) == 1) {
		return UINT64_MAX;
	}
	if (lacks_runs || load.shared || load.pmtables_paid || load.tombstones_paid ||
	    partition->run_count > PM_RUNS_MAX || plan_is_walked(inputs, partition)) {
		return load.charge + 1;
	}
	/* The sample may have missed a hot key, so no put is refused before all is counted. */
	if (need->exact_usage && copy_fresh_charge(partition) > 0) {
		return copy_fresh_charge(partition);
	}
	if (load.unsure && (filling || waiting)) {
		return spdk_max(load.charge - load.live, load.charge / 8);
	}
	if (!filling) {
		return 0;
	}
	return waiting ? load.charge - load.live
		       : copy_worth(inputs->buffer, load, PM_KEPT_DEAD_PERCENT);
}

/* What copying the partition would gain, in bytes, or 0 if it is not due. */
static uint64_t
copy_urge(const struct plan_inputs *inputs, const struct partition *partition, bool filling)
{
	struct partition_load load = plan_load(inputs->buffer, partition);

	if (load.busy || partition->run_count == 0 ||
	    partition->runs[0]->tail.rank < inputs->space->drain_horizon) {
		return 0;
	}
	return inputs->buffer->policy.flushes ? copy_urge_to_spare(inputs, partition, load, filling)
					      : copy_urge_to_free(inputs, partition, load, filling);
}

bool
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
