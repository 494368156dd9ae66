/* SPDX-License-Identifier: BSD-3-Clause */

/* Zero-copy compaction: PMTables of equal weight become one. Only offsets move. */

#include "jobs/job.h"

struct zero_copy {
	bool sealed;
};

static void
zero_copy_start(struct job *job)
{
	struct workshop *shop = job->shop;

	for (uint32_t i = 0; i < PMTABLE_FAN_IN; i++) {
		job->plan.pmtables[i]->busy = true;
	}
	job->plan.merging->refs++;
	run_review(&shop->buffer->pool, job->plan.merging);
	/* Without the range tombstones, since the merge must not come out empty. */
	retention_take(&job->loop.retention, &shop->mvcc->views, shop->shape->erasures, 0, 0);
}

static int
zero_copy_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct run_pool *pool = &job->shop->buffer->pool;
	struct pmtable *const *tables = job->plan.pmtables;

	job_open_runs(job);
	for (uint32_t i = 0; i < PMTABLE_FAN_IN; i++) {
		pmtable_cursor_init(&job->pmtable_cursors[i], tables[i], pool->chunks, KEY_LOWEST);
		job->pmtable_cursors[i].keys_only = true;
		merge_add(&job->loop.inputs, &job->pmtable_cursors[i].source);
	}
	pmtable_begin(&job->pmtable, run_new_seed(pool), PMTABLE_FAN_IN * tables[0]->facts.weight);
	pmtable_or_filters(&job->pmtable, tables, PMTABLE_FAN_IN);
	job->shop->counters.filters_ored += job->pmtable.filtered;
	return STEP_NEXT;
}

static int
zero_copy_keep(void *job, struct source *source)
{
	pmtable_add(&((struct job *)job)->pmtable, source->record.key,
		    SPDK_CONTAINEROF(source, struct pmtable_cursor, source)->offset);
	return 0;
}

static int
zero_copy_seal(void *arg)
{
	struct job *job = arg;
	struct zero_copy *state = job->state;

	state->sealed = state->sealed || pmtable_seal(&job->pmtable);
	return state->sealed ? STEP_NEXT : STEP_YIELD;
}

/* An entry costs half of what a record does. */
static int
zero_copy_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {.on_keep = zero_copy_keep, .on_end = zero_copy_seal};

	return loop_run(&job->loop, &sink, job, 2 * budget_bytes);
}

static int
zero_copy_merge(struct flow *flow)
{
	return job_run_anywhere(job_of(flow), zero_copy_slice);
}

static int
zero_copy_store(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct run_pool *pool = &job->shop->buffer->pool;
	uint64_t before = pool->chunks->pm->written_bytes;

	/* Its records are leaving, and so is the need. */
	if (job->plan.merging->busy) {
		return STEP_NEXT;
	}

	int rc = run_replace_pmtables(pool, job->plan.merging, job->plan.pmtables, &job->pmtable);

	job->shop->counters.written_bytes[JOB_ZERO_COPY] +=
		pool->chunks->pm->written_bytes - before;
	job->shop->counters.merged_entries += rc == 0 ? job->pmtable.facts.count : 0;
	job->shop->sliced = true;
	return rc;
}

/* PMTables that could not be merged stay busy, so that it is not tried again. */
static void
zero_copy_end(struct job *job, int rc)
{
	run_review(&job->shop->buffer->pool, job->plan.merging);
	run_unref(&job->shop->buffer->pool, job->plan.merging);
}

static const struct step g_zero_copy_steps[] = {
	{"open the PMTables, and OR their filters", zero_copy_open},
	{"merge their entries", zero_copy_merge},
	{"store the result in their place", zero_copy_store},
	{},
};

const struct job_ops g_zero_copy_job = {
	.steps = g_zero_copy_steps,
	.state_bytes = sizeof(struct zero_copy),
	.start = zero_copy_start,
	.end = zero_copy_end,
	.unthrottled = true,
	.in_pm = true,
	.frees_nothing = true,
	.optional = true,
};
