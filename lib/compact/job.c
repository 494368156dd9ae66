/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a job: its steps, and what it holds from its start to its end. */

#include "compact/job.h"

#define JOB_STREAM_RANGES_MAX (STREAM_OWN_MIN / (LEVELS_MAX + 2))

SPDK_STATIC_ASSERT(VALUE_BUFFER_BYTES <= BUILDER_BUFFER_BYTES,
		   "the two writers share their buffers");

static int
job_join(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_select(&job->edit, job->plan.target->level, job->plan.target->lower);
	edit_join(&job->edit);
	return STEP_NEXT;
}

static const struct step g_merge_steps[] = {
	{"open the runs, if they have staged values", separate_open},
	{"write those to value tables", separate_values},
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

static const struct step g_direct_steps[] = {
	{"write the values", direct_write},
	{"commit", commit_job},
	{},
};

static const struct step g_survey_steps[] = {
	{"read the directories", collect_survey},
	{},
};

static const struct step g_collect_steps[] = {
	{"begin", collect_open},
	{"ask the tree which values are live", collect_ask_tree},
	{"move them", collect_move},
	{"open their new pointers", pipeline_open},
	{"write those to segments", pipeline_merge},
	{"commit", commit_job},
	{},
};

static const struct step g_drop_values_steps[] = {
	{"drop the table", collect_drop},
	{"commit", commit_job},
	{},
};

static const struct step g_purge_steps[] = {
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
	[JOB_DIRECT] = g_direct_steps,	     [JOB_SURVEY] = g_survey_steps,
	[JOB_COLLECT] = g_collect_steps,     [JOB_DROP_VALUES] = g_drop_values_steps,
	[JOB_PURGE] = g_purge_steps,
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
	case JOB_COLLECT:
		return 1;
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
		job->plan.runs[i]->busy = job->plan.runs[i]->retiring = job->plan.runs[i]->retired;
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
	/* It has made no room, so what failed before it will again. */
	bool idle = optional || job->idle || job->plan.kind == JOB_SURVEY;

	/*
	 * Reserving cannot be exact, and the drive may take a zone away. A job that ran out has
	 * lost nothing, and its inputs stay.
	 */
	if (rc == -ENOSPC || rc == JOB_GAVE_WAY || device_zone_changed(rc)) {
		compactor->cramped += !optional;
	} else if (rc == DEVICE_UNREADABLE) {
		retry_note_failure(compactor, rc);
	} else if (rc != 0) {
		compactor_fail(compactor, rc);
	} else {
		if (job->plan.kind < JOB_ZERO_COPY) {
			retry_note_success(compactor, job->reads);
		}
		compactor->cramped = idle ? compactor->cramped : 0;
		compactor->counters.jobs[job->plan.kind]++;
		compactor->counters.retired_chunks += (uint64_t)spdk_max(job->freed_chunks, 0);
		compactor->counters.divisions += job->divisions;
		compactor->counters.balances += job->balanced;
	}
}

static void
job_release_values(struct job *job, int rc)
{
	struct compactor_counters *counters = &job->compactor->counters;

	value_writer_fini(&job->values);
	counters->written_bytes[job->plan.kind] += job->values.written_bytes;
	counters->lent_bytes += job->values.lent_bytes;
	collect_close(job, rc);
	direct_return_orders(job, rc == 0);
	ledger_clear(&job->ledger);
}

/* A zone that was closed to be cleaned still counts against the drive's active limit. */
static void
job_reopen_zone(struct job *job)
{
	struct zones *zones = &job->compactor->shape->zones[job->plan.device];
	struct zone *zone = &zones->zones[job->plan.zone];

	if (zone->state == ZONE_CLOSED && zone->active) {
		zones_set_state(zones, zone, ZONE_OPEN);
	}
}

static void
job_done(struct flow *flow, int rc)
{
	struct job *job = job_of(flow);
	struct compactor *compactor = job->compactor;

	job_count(job, rc);
	pipeline_close(job);
	if (rc != 0 && job->plan.kind == JOB_CLEAN) {
		job_reopen_zone(job);
	}
	if (job->segment != NULL) {
		segment_unref(compactor->shape, job->segment);
	}
	job_keep_extents(job);
	stream_fini(&job->writer);
	job_release_values(job, rc);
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

/* A later view sees only the newest of the versions that the job has, which is kept anyway. */
static void
job_take_views(struct job *job)
{
	const struct compactor *compactor = job->compactor;
	/* A zero-copy merge must not come out empty. */
	uint64_t durable = job->plan.kind == JOB_ZERO_COPY ? 0 : compactor->buffer->durable.seq;

	job->views = compactor->views;
	job->erased_seq = spdk_min(durable, views_oldest(&job->views));
	if (job->erasures->count + compactor->shape->erasures->count > 0) {
		erasures_select(job->erasures, compactor->shape->erasures, 0, durable);
	}
}

static void
job_start_writers(struct job *job, struct zones *zones)
{
	const struct plan *plan = &job->plan;

	/* The last empty zone is for cleaning, which always gives one back. */
	stream_init(&job->writer, zones, &job->flow, plan->zones, plan->kind != JOB_CLEAN);
	stream_init(&job->values.stream, job->compactor->shape->values.zones, &job->flow,
		    plan->value_zones, 1);
	job->values.written_bytes = job->values.lent_bytes = 0;
	job->values.collecting = plan->kind == JOB_COLLECT;
	if (plan->kind == JOB_DIRECT) {
		direct_take_orders(job);
	}
}

/* Only the last level drops tombstones, and so has to ask about lost ranges. */
static bool
job_is_near_loss(const struct shape *shape, const struct plan *plan)
{
	const struct table *last = plan->target;

	if (last == NULL || shape->losses->count == 0 || !shape_is_last(shape, last->level)) {
		return false;
	}
	for (uint32_t i = 1; i < plan->target_count; i++) {
		last = last->next;
	}
	return losses_overlap(shape->losses, plan->target->lower, table_upper(last));
}

void
job_start(struct compactor *compactor, const struct plan *plan)
{
	struct job *job = pool_take(&compactor->jobs);
	struct zones *zones = &compactor->shape->zones[plan->device];

	job->plan = *plan;
	job->edit.len = 0;
	job->extent_count = job->divisions = job->next_segment = job->hot_count = 0;
	job->borrowed[0] = job->borrowed[1] = NULL;
	job->segment = NULL;
	job->balanced = job->idle = false;
	job->reads = plan_reads_device(plan);
	job->near_loss = job_is_near_loss(compactor->shape, plan);
	job_hold_runs(job);
	job_take_views(job);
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
	job_start_writers(job, zones);
	flow_start(&job->flow, &compactor->queue, g_job_steps[plan->kind], job_done);
}

void
job_init(struct job *job, struct compactor *compactor, struct arena *arena)
{
	const struct geometry *geometry = compactor->shape->geometry;
	const struct run_pool *pool = &compactor->buffer->pool;
	uint32_t pmtables = spdk_min(pool->pmtables.count, PLAN_PMTABLES_MAX);

	job->compactor = compactor;
	TAILQ_INIT(&job->copies);
	TAILQ_INIT(&job->orders);
	job->erasures = arena_take_sparse(arena, 1, sizeof(*job->erasures));
	ledger_init(&job->ledger, &compactor->shape->values, arena);
	job->values = (struct value_writer){.shape = compactor->shape,
					    .ledger = &job->ledger,
					    .buffers = job->builder.buffers,
					    .next_id = &compactor->next_segment_id};
	ARENA_ARRAY(arena, job->pmtable_cursors, pmtables);
	job->sources = arena_take(arena, pmtables + TABLE_SEGMENTS_MAX, sizeof(void *));
	job->losses = arena_take_sparse(arena, 1, sizeof(*job->losses));
	pmtable_builder_init(&job->pmtable, pool->page_shift, PMTABLE_WEIGHT_MAX, arena);
	if (geometry->levels > 0) {
		edit_init(&job->edit, geometry_edit_bytes(geometry), arena);
		job->extents = arena_take_sparse(
			arena, (geometry_outputs_max(geometry) + 1UL) * STREAM_EXTENTS_MAX,
			sizeof(*job->extents));
		builder_init(&job->builder, &job->writer, &compactor->dtables->metadata, geometry,
			     arena);
		notes_init(&job->own_notes, plan_flush_values_max(geometry) * PLAN_NOTE_BYTES,
			   arena);
	}
}
