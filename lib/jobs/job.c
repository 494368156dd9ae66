/* SPDX-License-Identifier: BSD-3-Clause */

#include "jobs/job.h"

SPDK_STATIC_ASSERT(VALUE_BUFFER_BYTES <= BUILDER_BUFFER_BYTES,
		   "the two writers share their buffers");

#define JOB_KIND_ENTRY(kind, name) [kind] = &g_##name##_job,

const struct job_ops *const g_job_ops[JOB_KINDS] = {JOB_KIND_TABLE(JOB_KIND_ENTRY)};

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
job_start(struct job *job, const struct plan *plan, void (*done)(struct flow *flow, int rc))
{
	struct workshop *shop = job->shop;
	struct change *change = &job->change;

	job->ops = g_job_ops[plan->kind];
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
		       shop->buffer->durable.seq);
	space_acquire(shop->space, &job->shape_room,
		      (struct room){.tables = plan->cuts, .segments = plan->segments});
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

void
job_init(struct job *job, struct workshop *shop, struct arena *arena)
{
	const struct geometry *geometry = shop->shape->geometry;
	const struct run_pool *pool = &shop->buffer->pool;
	uint32_t pmtables = spdk_min(pool->pmtables.count, PLAN_PMTABLES_MAX);
	size_t state_bytes = 0;

	for (int kind = 0; kind < JOB_KINDS; kind++) {
		state_bytes = spdk_max(state_bytes, g_job_ops[kind]->state_bytes);
	}
	job->shop = shop;
	job->state = arena_take(arena, 1, state_bytes);
	job->loop.retention.erasures = arena_take_sparse(arena, 1, sizeof(struct erasures));
	ledger_init(&job->ledger, &shop->shape->values, arena);
	job->values = (struct value_writer){.shape = shop->shape,
					    .ledger = &job->ledger,
					    .buffers = job->output.builder.buffers,
					    .next_id = &shop->next_id};
	job->output = (struct output){shop->shape,	 shop->space,  &shop->next_id,
				      &job->plan,	 &job->flow,   &job->loop,
				      &job->change.edit, &job->ledger, &job->shape_room};
	ARENA_ARRAY(arena, job->pmtable_cursors, pmtables);
	job->sources = arena_take(arena, pmtables + TABLE_SEGMENTS_MAX, sizeof(void *));
	pmtable_builder_init(&job->pmtable, pool->page_shift, PMTABLE_WEIGHT_MAX, arena);
	if (geometry->levels > 0) {
		edit_init(&job->change.edit, geometry_edit_bytes(geometry), arena);
		output_init(&job->output, &shop->dtables->metadata, arena);
		notes_init(&job->notes, plan_flush_values_max(geometry) * PLAN_NOTE_BYTES, arena);
	}
}

void
workshop_init(struct workshop *shop, struct manifest *manifest, struct arena *arena)
{
	flow_queue_init(&shop->queue);
	committer_init(&shop->committer, manifest, shop->buffer, shop->health, &shop->queue, arena);
	survey_init(&shop->collection.survey, shop->shape, arena);
	for (int kind = 0; kind < JOB_KINDS; kind++) {
		shop->shared[kind] =
			g_job_ops[kind]->init != NULL ? g_job_ops[kind]->init(shop, arena) : NULL;
	}
}
