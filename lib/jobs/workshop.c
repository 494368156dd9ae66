/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of the kinds of job, and the memory that jobs take at the open. */

#include "jobs/job.h"

SPDK_STATIC_ASSERT(VALUE_BUFFER_BYTES <= BUILDER_BUFFER_BYTES,
		   "the two writers share their buffers");

#define JOB_KIND_ENTRY(kind, name, traits) [kind] = &g_##name##_job,

const struct job_ops *const g_job_ops[JOB_KINDS] = {JOB_KIND_TABLE(JOB_KIND_ENTRY)};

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
		output_init(&job->output, shop->dtables, arena);
		notes_init(&job->notes, plan_flush_values_max(geometry) * PLAN_NOTE_BYTES, arena);
	}
}

void
workshop_init(struct workshop *shop, struct manifest *manifest, struct arena *arena)
{
	flow_queue_init(&shop->queue);
	committer_init(&shop->committer, manifest, shop->buffer, shop->health, &shop->queue,
		       shop->mvcc->clock, arena);
	survey_init(&shop->collection.survey, shop->shape, arena);
	for (int kind = 0; kind < JOB_KINDS; kind++) {
		shop->shared[kind] =
			g_job_ops[kind]->init != NULL ? g_job_ops[kind]->init(shop, arena) : NULL;
	}
}
