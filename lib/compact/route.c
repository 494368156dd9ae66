/* SPDX-License-Identifier: BSD-3-Clause */

/* Sends a job's output to the tables that its keys belong to, and divides those that can be cut. */

#include "compact/job.h"

static bool
route_passes(const struct table *table, struct key key)
{
	return table->next != NULL && key_compare(key, table->next->lower) >= 0;
}

static bool
route_can_cut(const struct job *job)
{
	return job->cuts_left > 0 && route_is_blank(job) &&
	       job->cut_key_bytes + KEY_BYTES_MAX + 8 <= EDIT_KEYS_BYTES;
}

static void
route_cut(struct job *job, struct key key)
{
	edit_cut(&job->edit, key);
	job->cuts_left--;
	job->cut_key_bytes += key.len + 8;
	job->part_weight = 0;
	job->table_is_new = true;
	job->table_segments_left = TABLE_SEGMENTS_MAX;
}

static void
route_enter(struct job *job, struct table *table)
{
	job->table = table;
	job->table_is_new = job->plan.source != NULL && table == job->plan.source &&
			    job->plan.kept_segments == 0;
	job->table_segments_left = TABLE_SEGMENTS_MAX - route_older_segments(job);
	job->part_weight = 0;
}

void
route_begin(struct job *job)
{
	const struct plan *plan = &job->plan;

	route_enter(job, plan->target);
	job->cuts_left = plan->cuts;
	job->segments_left = plan->segments;
	job->cut_key_bytes = 0;
	if (plan->source != NULL) {
		edit_select(&job->edit, plan->source->level, plan->source->lower);
		edit_clear(&job->edit, plan->kept_segments);
	}
	edit_select(&job->edit, job->table->level, job->table->lower);
	/* An empty table stays empty outside the source's range, for other sources to divide. */
	if (plan->kind == JOB_PUSH_DOWN && route_can_cut(job) &&
	    key_compare(plan->source->lower, job->table->lower) > 0) {
		route_cut(job, plan->source->lower);
	}
}

static bool
route_part_is_full(const struct job *job, uint64_t open_weight)
{
	/* A push-down keeps one cut for the end of its range. */
	return job->part_weight + open_weight >= job->plan.part_weight && route_can_cut(job) &&
	       (job->plan.kind != JOB_PUSH_DOWN || job->cuts_left > 1);
}

bool
route_ends_segment(const struct job *job, const struct record *record)
{
	uint64_t weight = builder_weight(&job->builder);

	return route_passes(job->table, record->key) || route_part_is_full(job, weight) ||
	       index_is_full(&job->builder.index) ||
	       weight >= job->compactor->shape->geometry->table_bytes;
}

void
route_to(struct job *job, struct key key)
{
	while (route_passes(job->table, key)) {
		edit_next(&job->edit);
		route_enter(job, job->table->next);
	}
	if (job->part_weight > 0 && route_part_is_full(job, 0)) {
		route_cut(job, key_separator(key_of(&job->merge.previous), key));
		job->divisions += job->plan.kind == JOB_REWRITE;
	}
}

void
route_end(struct job *job)
{
	struct key end =
		job->plan.kind == JOB_PUSH_DOWN ? table_upper(job->plan.source) : KEY_LOWEST;

	if (end.len > 0 && route_can_cut(job) && !route_passes(job->table, end)) {
		route_cut(job, end);
	}
}
