/* SPDX-License-Identifier: BSD-3-Clause */

/* What a job of any kind holds from its start to its end. */

#include "jobs/job.h"

static void
job_mark_tables(struct job *job, bool busy)
{
	struct table *others[] = {job->plan.source, job->borrowed[0], job->borrowed[1]};
	struct table *table = job->plan.target;

	for (uint32_t i = 0; i < job->plan.target_count; i++, table = table->next) {
		table->busy = busy;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(others); i++) {
		if (others[i] != NULL) {
			others[i]->busy = busy;
		}
	}
	job->has_tables = busy;
}

/* An edit may free a table, so the job lets go of its own before that is applied. */
static void
job_release_shape(struct job *job)
{
	if (job->has_tables) {
		job_mark_tables(job, false);
	}
	space_release(job->shop->space, &job->shape_room);
}

static void
job_durable(struct change *change)
{
	struct job *job = SPDK_CONTAINEROF(change, struct job, change);
	uint32_t freed = 0, taken = 0;
	const struct run *run;

	if (job->ops->durable != NULL) {
		job->ops->durable(job);
	}
	for (uint32_t i = 0; i < change->run_count; i++) {
		freed += run_chunks(change->runs[i]);
	}
	TAILQ_FOREACH(run, &change->copies, link) {
		taken += run_chunks(run);
	}
	job->shop->counters.retired_chunks += freed - spdk_min(freed, taken);
	job_release_shape(job);
}

int
job_commit(struct flow *flow)
{
	struct job *job = job_of(flow);

	ledger_edit(&job->ledger, &job->change.edit);
	return job->idle ? STEP_NEXT : commit_submit(&job->shop->committer, &job->change, flow);
}

/* Returns their chunks. */
static uint32_t
job_hold_runs(struct job *job)
{
	struct buffer *buffer = job->shop->buffer;
	uint32_t chunks = 0;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		struct run *run = job->plan.runs[i];

		assert(!run->busy);
		health_fail(job->shop->health, buffer_freeze(buffer, run));
		run->busy = true;
		run->refs++;
		run_review(&buffer->pool, run);
		chunks += run_chunks(run);
	}
	return chunks;
}

static void
job_release_runs(struct job *job)
{
	struct run_pool *pool = &job->shop->buffer->pool;
	struct run *run;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		job->plan.runs[i]->busy = job->plan.runs[i]->retired;
		run_unref(pool, job->plan.runs[i]);
	}
	while ((run = TAILQ_FIRST(&job->change.copies)) != NULL) {
		TAILQ_REMOVE(&job->change.copies, run, link);
		run_unref(pool, run);
	}
}

/* What was committed is held by the shape now. The rest dies with this. */
static void
job_release_zones(struct job *job)
{
	struct job_counters *counters = &job->shop->counters;
	struct output *out = &job->output;

	output_keep_extents(out);
	stream_fini(&out->writer);
	value_writer_fini(&job->values);
	counters->written_bytes[job->plan.kind] += job->values.written_bytes;
	counters->lent_bytes += job->values.lent_bytes;
	ledger_clear(&job->ledger);
	for (; out->extent_count > 0; out->extent_count--) {
		const struct extent *extent = &out->extents[out->extent_count - 1];

		counters->written_bytes[job->plan.kind] += (uint64_t)extent->pages * PAGE_BYTES;
		zones_release(job->shop->shape->zones, extent);
	}
}

void
job_end(struct job *job, int rc)
{
	assert(job->flow.pending == 0 && !job->flow.away);
	job_close_tables(job);
	if (job->ops->end != NULL) {
		job->ops->end(job, rc);
	}
	job_release_zones(job);
	job_release_runs(job);
	job_release_shape(job);
	space_release(job->shop->space, &job->pm_room);
}

void
job_start(struct job *job, const struct job_ops *ops, const struct plan *plan,
	  void (*done)(struct flow *flow, int rc))
{
	struct workshop *shop = job->shop;
	struct change *change = &job->change;

	job->ops = ops;
	job->plan = *plan;
	job->reads = plan_reads_device(plan);
	job->idle = false;
	job->borrowed[0] = job->borrowed[1] = NULL;
	memset(job->state, 0, job->ops->state_bytes);
	*change = (struct change){.edit = change->edit,
				  .runs = job->plan.runs,
				  .run_count = plan->run_count,
				  .on_durable = job_durable};
	change->edit.len = 0;
	TAILQ_INIT(&change->copies);

	uint32_t chunks = job_hold_runs(job);

	job_mark_tables(job, true);
	retention_take(&job->loop.retention, &shop->mvcc->views, shop->shape->erasures,
		       shop->buffer->log.durable.seq, shop->inputs->walks[WALK_PURGE].purge_seq);
	job->loop.retention.time_ms = clock_for_reading(shop->mvcc->clock);
	job->loop.retention.bookmark = shop->shape->oldest_bookmark;
	job->loop.added = false;
	space_acquire(shop->space, &job->shape_room,
		      (struct room){.tables = plan->cuts + plan->series_cuts,
				    .segments = plan->segments});
	space_acquire(shop->space, &job->pm_room,
		      (struct room){.chunks = plan->chunks,
				    .chunks_freeing = chunks - spdk_min(chunks, plan->chunks)});
	/* Writers leave the last empty zone, which is for cleaning. */
	stream_init(&job->output.writer, &shop->shape->zones[plan->device], &job->flow, plan->zones,
		    1);
	stream_init(&job->values.stream, shop->shape->values.zones, &job->flow, plan->value_zones,
		    1);
	job->values.written_bytes = job->values.lent_bytes = job->values.collecting = 0;
	if (job->ops->start != NULL) {
		job->ops->start(job);
	}
	flow_start(&job->flow, &shop->queue, job->ops->steps, done);
}
