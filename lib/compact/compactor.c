/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/job.h"

#define JOB_STREAM_RANGES_MAX (STREAM_OWN_MIN / (LEVELS_MAX + 2))
#define COMPACTOR_CRAMPED_MAX (2 * COMPACTOR_JOBS_MAX)

static int
job_join(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_select(&job->edit, job->plan.target->level, job->plan.target->lower);
	edit_join(&job->edit);
	return STEP_NEXT;
}

static const struct step g_merge_steps[] = {
	{"open the inputs", pipeline_open},
	{"merge them into segments", pipeline_merge},
	{"keep copies of the hot records", pipeline_keep_hot},
	{"balance the emptied table", balance_source},
	{"commit", commit_job},
	{},
};

static const struct step g_join_steps[] = {
	{"join the tables", job_join},
	{"commit", commit_job},
	{},
};

static const struct step g_clean_steps[] = {
	{"copy the live segments", clean_zone},
	{"commit", commit_job},
	{},
};

static const struct step g_zero_copy_steps[] = {
	{"open the PMTables, and OR their filters", zero_copy_open},
	{"merge their entries", zero_copy_merge},
	{"store the result in their place", zero_copy_store},
	{},
};

static const struct step g_lazy_copy_steps[] = {
	{"open the runs", lazy_copy_open},
	{"copy their live records", lazy_copy_merge},
	{"make the copies durable", lazy_copy_sync},
	{"commit", commit_job},
	{},
};

static const struct step *const g_job_steps[JOB_KINDS] = {
	[JOB_FLUSH] = g_merge_steps,	     [JOB_PUSH_DOWN] = g_merge_steps,
	[JOB_REWRITE] = g_merge_steps,	     [JOB_WEIGHT_MERGE] = g_merge_steps,
	[JOB_JOIN] = g_join_steps,	     [JOB_CLEAN] = g_clean_steps,
	[JOB_ZERO_COPY] = g_zero_copy_steps, [JOB_LAZY_COPY] = g_lazy_copy_steps,
};

/*
 * Flushes come in any order. Where they go straight to the last level, each part of the key space
 * gets a stream, whose zones die together when the sweep has passed.
 */
static uint64_t
job_stream_range(const struct job *job)
{
	const struct shape *shape = job->compactor->shape;
	const struct zones *zones = job->writer.zones;
	uint64_t ranges =
		clamp(spdk_min(zones->active_max - 3, zones->count / 48), 1, JOB_STREAM_RANGES_MAX);

	if (shape->geometry->levels > 1) {
		return 0;
	}
	return level_find(shape->levels, job->table->lower) * ranges / shape->levels->count;
}

uint64_t
job_shared_stream(const struct job *job)
{
	/* Data of like lifetime: what is appended to each level, what is rewritten, what is
	 * cleaned. */
	switch (job->plan.kind) {
	case JOB_REWRITE:
	case JOB_WEIGHT_MERGE:
		return LEVELS_MAX + 1;
	case JOB_CLEAN:
		return LEVELS_MAX + 2;
	default:
		return job->table->level + 1 + job_stream_range(job) * (LEVELS_MAX + 2);
	}
}

void
job_keep_extents(struct job *job)
{
	struct stream_writer *writer = &job->writer;

	stream_end(writer);
	for (uint32_t i = 0; i < writer->extent_count; i++) {
		job->extents[job->extent_count++] = writer->extents[i];
		job->compactor->counters.written_bytes[job->plan.kind] +=
			(uint64_t)writer->extents[i].pages * PAGE_BYTES;
	}
	writer->extent_count = 0;
}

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

void
job_release_tables(struct job *job)
{
	if (job->has_tables) {
		job_mark_tables(job, false);
	}
}

void
job_unreserve_shape(struct job *job)
{
	job->compactor->inputs.tables_reserved -= job->plan.cuts;
	job->compactor->inputs.segments_reserved -= job->plan.segments;
	job->compactor->loss_bytes_pending -= job->losses->used_bytes;
	manifest_reserve(job->compactor->manifest, -job->manifest_bytes);
	job->manifest_bytes = 0;
	job->plan.cuts = job->plan.segments = job->losses->count = job->losses->used_bytes = 0;
}

static void
job_hold_runs(struct job *job)
{
	struct compactor *compactor = job->compactor;
	struct run_pool *pool = &compactor->buffer->pool;
	const struct plan *plan = &job->plan;

	job->chunks = job->dead_before = 0;
	for (uint32_t i = 0; i < plan->run_count; i++) {
		struct run *run = plan->runs[i];

		compactor_fail(compactor, buffer_freeze(compactor->buffer, run));
		run->busy = true;
		run->refs++;
		run_review(pool, run);
		job->chunks += run_chunks(run);
		job->dead_before += run->dead;
	}
	job->freed_chunks = job->chunks;
	job->chunks -= spdk_min(job->chunks, plan->chunks);
	if (plan->merging != NULL) {
		for (uint32_t i = 0; i < PMTABLE_FAN_IN; i++) {
			plan->pmtables[i]->busy = true;
		}
		plan->merging->refs++;
		run_review(pool, plan->merging);
	}
}

/* PMTables that could not be merged stay busy, so that it is not tried again. */
static void
job_release_runs(struct job *job)
{
	struct run_pool *pool = &job->compactor->buffer->pool;
	struct run *run;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		job->plan.runs[i]->busy = job->plan.runs[i]->retired;
		run_unref(pool, job->plan.runs[i]);
	}
	while ((run = TAILQ_FIRST(&job->copies)) != NULL) {
		TAILQ_REMOVE(&job->copies, run, link);
		run_unref(pool, run);
	}
	if (job->plan.merging != NULL) {
		run_review(pool, job->plan.merging);
		run_unref(pool, job->plan.merging);
	}
}

static void
job_count(struct job *job, int rc)
{
	struct compactor *compactor = job->compactor;
	bool optional = job->plan.kind == JOB_ZERO_COPY;

	/*
	 * Reserving cannot be exact, and the drive may take a zone away. A job that ran out has
	 * lost nothing, and its inputs stay.
	 */
	if ((rc == -ENOSPC || device_zone_changed(rc)) && compactor->rc == 0) {
		compactor->cramped += !optional;
	} else if (rc != 0) {
		compactor_fail(compactor, rc);
	} else {
		compactor->cramped = optional ? compactor->cramped : 0;
		compactor->counters.jobs[job->plan.kind]++;
		compactor->counters.retired_chunks += (uint64_t)spdk_max(job->freed_chunks, 0);
		compactor->counters.divisions += job->divisions;
		compactor->counters.balances += job->balanced;
	}
}

static void
job_done(struct flow *flow, int rc)
{
	struct job *job = job_of(flow);
	struct compactor *compactor = job->compactor;

	job_count(job, rc);
	pipeline_close(job);
	if (job->segment != NULL) {
		segment_unref(compactor->shape, job->segment);
	}
	job_keep_extents(job);
	stream_fini(&job->writer);
	for (uint32_t i = 0; i < job->extent_count; i++) {
		zones_release(compactor->shape->zones, &job->extents[i]);
	}
	job_release_runs(job);
	job_release_tables(job);
	job_unreserve_shape(job);
	compactor->inputs.running[job->plan.kind]--;
	compactor->inputs.chunks_flushing -= job->chunks;
	compactor->inputs.chunks_reserved -= job->plan.chunks;
	compactor->events++;
	pool_put(&compactor->jobs, job);
}

static void
job_start(struct compactor *compactor, const struct plan *plan)
{
	struct job *job = pool_take(&compactor->jobs);
	struct zones *zones = &compactor->shape->zones[plan->device];

	job->plan = *plan;
	job->edit.len = 0;
	job->extent_count = job->divisions = job->next_segment = job->hot_count = 0;
	job->borrowed[0] = job->borrowed[1] = NULL;
	job->segment = NULL;
	job->balanced = false;
	job_hold_runs(job);
	if (plan->kind == JOB_CLEAN) {
		zones_set_state(zones, &zones->zones[plan->zone], ZONE_CLOSED);
	}
	if (plan->swept != NULL) {
		compactor->inputs.sweeps[plan->swept->level] = level_find(
			&compactor->shape->levels[plan->swept->level], plan->swept->lower);
	}
	job_mark_tables(job, true);
	compactor->inputs.running[plan->kind]++;
	compactor->inputs.chunks_flushing += job->chunks;
	compactor->inputs.chunks_reserved += plan->chunks;
	compactor->inputs.tables_reserved += plan->cuts;
	compactor->inputs.segments_reserved += plan->segments;
	/* The last empty zone is for cleaning, which always gives one back. */
	stream_init(&job->writer, zones, &job->flow, plan->zones, plan->kind != JOB_CLEAN);
	flow_start(&job->flow, &compactor->queue, g_job_steps[plan->kind], job_done);
}

static void
compactor_start(struct compactor *compactor, const struct plan *plan)
{
	struct buffer *buffer = compactor->buffer;
	uint32_t partitions = buffer->radix.count;

	if (plan->kind == JOB_SPLIT_PARTITION) {
		compactor_fail(compactor, buffer_split(buffer, plan->partition, plan->cuts + 1));
	} else if (plan->kind == JOB_JOIN_PARTITIONS) {
		compactor_fail(compactor, buffer_join(buffer, plan->partition));
	} else {
		job_start(compactor, plan);
	}
	compactor->counters.jobs[plan->kind] += buffer->radix.count != partitions;
	compactor->events++;
}

static void
job_init(struct job *job, struct compactor *compactor, struct arena *arena)
{
	const struct geometry *geometry = compactor->shape->geometry;
	const struct run_pool *pool = &compactor->buffer->pool;
	uint32_t pmtables = spdk_min(pool->pmtables.count, PLAN_PMTABLES_MAX);

	job->compactor = compactor;
	TAILQ_INIT(&job->copies);
	ARENA_ARRAY(arena, job->pmtable_cursors, pmtables);
	job->sources = arena_take(arena, pmtables + TABLE_SEGMENTS_MAX, sizeof(void *));
	job->losses = arena_take_sparse(arena, 1, sizeof(*job->losses));
	pmtable_builder_init(&job->pmtable, pool->page_shift, PMTABLE_WEIGHT_MAX, arena);
	if (geometry->levels > 0) {
		edit_init(&job->edit, geometry_edit_bytes(geometry), arena);
		job->extents = arena_take_sparse(
			arena, (geometry_outputs_max(geometry) + 1UL) * STREAM_EXTENTS_MAX,
			sizeof(*job->extents));
		builder_init(&job->builder, &job->writer, &compactor->dtables->metadata,
			     geometry->table_bytes, arena);
	}
}

void
compactor_init(struct compactor *compactor, struct manifest *manifest, struct buffer *buffer,
	       struct dtables *dtables, uint32_t jobs, struct arena *arena)
{
	*compactor = (struct compactor){
		.manifest = manifest,
		.shape = &manifest->shape,
		.buffer = buffer,
		.dtables = dtables,
		.inputs = {.shape = &manifest->shape, .buffer = buffer},
		.paused = true,
	};
	flow_queue_init(&compactor->queue);
	commit_init(compactor, arena);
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
	       (inputs->chunks_wanted > 0 ||
		buffer_has_runs_before(compactor->buffer, inputs->drain_horizon));
}

bool
compactor_poll(struct compactor *compactor)
{
	uint64_t situation = compactor_situation(compactor);
	struct plan plan;

	commit_poll(compactor);
	if (compactor->paused || compactor->rc != 0 || compactor->jobs.free == 0 ||
	    (situation == compactor->planned_for && !compactor_is_awaited(compactor)) ||
	    (compactor->cramped && !compactor_is_idle(compactor))) {
		return false;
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
	}
	return result == PLAN_READY;
}

void
compactor_note_scan(struct compactor *compactor, struct table *table)
{
	if (plan_note_scan(compactor->shape, table) && !compactor->inputs.scanned) {
		compactor->inputs.scanned = true;
		compactor->events++;
	}
}

static void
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

void
compactor_fail(struct compactor *compactor, int rc)
{
	if (compactor->rc == 0 && rc != 0) {
		compactor->rc = rc;
		snprintf(compactor->cause, sizeof(compactor->cause), "%s", cause_get());
	}
}

void
views_add(struct views *views, uint64_t seq)
{
	assert(views->count < VIEWS_MAX && seq >= views_newest(views));
	views->seqs[views->count++] = seq;
}

void
views_remove(struct views *views, uint64_t seq)
{
	uint32_t at = 0;

	while (views->seqs[at] != seq) {
		at++;
	}
	views->count--;
	memmove(&views->seqs[at], &views->seqs[at + 1], (views->count - at) * sizeof(seq));
}
