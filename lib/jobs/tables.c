/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps that the kinds share which merge runs or segments into the segments of tables. */

#include "jobs/job.h"

void
job_open_runs(struct job *job)
{
	struct pmtable_cursor *cursors = job->pmtable_cursors;

	merge_init(&job->loop.inputs, job->sources);
	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		cursors += run_add_sources(&job->shop->buffer->pool, job->plan.runs[i], KEY_LOWEST,
					   cursors, &job->loop.inputs);
	}
}

static int
tables_lose_blocks(void *arg, const struct segment_cursor *cursor, struct key lower,
		   struct key upper, int rc)
{
	struct job *job = arg;
	uint64_t seq = cursor->segment->info.newest_seq;

	table_clip(job->plan.source, &lower, &upper);
	/* Keys that were deleted are no loss, whatever has kept them from being read. */
	if (erasures_over(job->loop.retention.erasures, lower, upper,
			  job->loop.retention.erased_seq) > seq) {
		return 0;
	}
	return rc == -EBADMSG ? output_lose(&job->output, lower, upper, seq) : rc;
}

/* A range tombstone covers all of it, and no value table has to hear of that. */
static bool
tables_can_skip(const struct job *job, const struct segment_info *info)
{
	const struct table *source = job->plan.source;

	return !(info->flags & SEGMENT_POINTS) &&
	       erasures_over(job->loop.retention.erasures, source->lower, table_upper(source),
			     job->loop.retention.erased_seq) > info->newest_seq;
}

static void
tables_open_segment(struct job *job, uint32_t index)
{
	struct segment_cursor *cursor = &job->segment_cursors[job->segment_cursor_count++];

	segment_cursor_open(cursor, job->shop->dtables, &job->flow,
			    job->plan.source->segments[index], KEY_LOWEST, WINDOW_DATA_BYTES);
	cursor->on_loss = tables_lose_blocks;
	cursor->on_loss_arg = job;
	cursor->codec = &job->output.builder.codec;
	cursor->source.rank = table_segment_rank(job->plan.source, index);
	merge_add(&job->loop.inputs, &cursor->source);
}

/* Only the last level drops tombstones, and so has to ask about lost ranges. */
static bool
tables_are_near_loss(const struct shape *shape, const struct plan *plan)
{
	const struct table *last = plan->target;

	if (shape->losses->count == 0 || !shape_is_last(shape, last->level)) {
		return false;
	}
	for (uint32_t i = 1; i < plan->target_count; i++) {
		last = last->next;
	}
	return losses_overlap(shape->losses, plan->target->lower, table_upper(last));
}

int
job_open_tables(struct job *job, uint64_t shared_stream, bool moves_values)
{
	struct workshop *shop = job->shop;
	const struct plan *plan = &job->plan;
	uint32_t segments =
		plan->source != NULL ? plan->source->segment_count - plan->kept_segments : 0;

	/* Scans ask earlier in each poll, so one of them would always be first in line. */
	if (segments > 0 && !pool_admit_first(&shop->dtables->windows, job, segments)) {
		return STEP_BLOCKED;
	}
	job_open_runs(job);
	for (uint32_t i = plan->kept_segments; i < plan->kept_segments + segments; i++) {
		if (!tables_can_skip(job, &plan->source->segments[i]->info)) {
			tables_open_segment(job, i);
		}
	}
	if (tables_are_near_loss(shop->shape, plan)) {
		job->loop.retention.losses[1] = shop->shape->losses;
	}
	output_begin(&job->output, shared_stream, moves_values);
	return 0;
}

void
job_close_tables(struct job *job)
{
	while (job->segment_cursor_count > 0) {
		segment_cursor_close(&job->segment_cursors[--job->segment_cursor_count],
				     job->shop->shape);
	}
}

int
job_merge_tables(struct job *job, job_slice_fn slice)
{
	if (!job->flow.away) {
		estimate_keys(&job->output);
	}

	int rc = job_run_anywhere(job, slice);

	if (rc == STEP_NEXT) {
		output_end(&job->output);
		job_close_tables(job);
	}
	return rc;
}

int
job_output_key(void *job, const struct record *record)
{
	return output_key(&((struct job *)job)->output, record);
}

int
job_output_keep(void *job, struct source *source)
{
	return output_keep(&((struct job *)job)->output, source);
}

void
job_output_drop(void *job, struct source *source)
{
	output_drop(&((struct job *)job)->output, source);
}

int
job_output_end(void *job)
{
	return output_finish(&((struct job *)job)->output);
}

static int
tables_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {job_output_key, job_output_keep, job_output_drop,
					      job_output_end};

	return loop_run(&job->loop, &sink, job, budget_bytes);
}

int
job_merge_plainly(struct flow *flow)
{
	return job_merge_tables(job_of(flow), tables_slice);
}
