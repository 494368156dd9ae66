/* SPDX-License-Identifier: BSD-3-Clause */

/* The one pipeline of flush, push-down and rewrite: merge the inputs, keep what is needed, write
 * it. */

#include "compact/job.h"

#define PIPELINE_HOT_PER_STEP 32U

static int
pipeline_lose(struct job *job, struct key lower, struct key upper, uint64_t seq)
{
	struct compactor *compactor = job->compactor;
	uint32_t before = job->losses->used_bytes;

	if (compactor->shape->losses->used_bytes + compactor->loss_bytes_pending + LOSS_BYTES_MAX >
	    EDIT_LOSSES_BYTES) {
		return fail(-EBADMSG,
			    "the data is damaged in too many places: export what can be read");
	}
	losses_add(job->losses, lower, upper, seq);
	compactor->loss_bytes_pending += job->losses->used_bytes - before;
	return 0;
}

static int
pipeline_lose_blocks(void *arg, const struct segment_cursor *cursor, struct key lower,
		     struct key upper, int rc)
{
	struct job *job = arg;
	uint64_t seq = cursor->segment->info.newest_seq;

	table_clip(job->plan.source, &lower, &upper);
	/* Keys that were deleted are no loss, whatever has kept them from being read. */
	if (erasures_over(job->erasures, lower, upper, job->erased_seq) > seq) {
		return 0;
	}
	return rc == -EBADMSG ? pipeline_lose(job, lower, upper, seq) : rc;
}

static int
pipeline_lose_record(struct job *job, const struct record *record)
{
	struct key_buf upper;

	if (job->flow.away) {
		return STEP_BLOCKED;
	}
	key_copy_successor(&upper, record->key);
	job->building = job->builder.info.records > 0;
	return pipeline_lose(job, record->key, key_of(&upper), record->seq);
}

/* A range tombstone covers all of it, and no value table has to hear of that. */
static bool
pipeline_can_skip(const struct job *job, const struct segment_info *info)
{
	const struct table *source = job->plan.source;

	return !(info->flags & SEGMENT_POINTS) &&
	       erasures_over(job->erasures, source->lower, table_upper(source), job->erased_seq) >
		       info->newest_seq;
}

static void
pipeline_open_segment(struct job *job, uint32_t index)
{
	struct segment_cursor *cursor = &job->segment_cursors[job->segment_cursor_count++];

	segment_cursor_open(cursor, job->compactor->dtables, &job->flow,
			    job->plan.source->segments[index], KEY_LOWEST, WINDOW_DATA_BYTES);
	cursor->on_loss = pipeline_lose_blocks;
	cursor->on_loss_arg = job;
	cursor->codec = &job->builder.codec;
	cursor->source.rank = table_segment_rank(job->plan.source, index);
	merge_add(&job->merge, &cursor->source);
}

int
pipeline_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct compactor *compactor = job->compactor;
	const struct table *source = job->plan.source;
	uint32_t segments = source != NULL ? source->segment_count - job->plan.kept_segments : 0;

	/* Scans ask earlier in each poll, so one of them would always be first in line. */
	if (segments > 0 && !pool_admit_first(&compactor->dtables->windows, job, segments)) {
		return STEP_BLOCKED;
	}
	job_open_runs(job);
	for (uint32_t i = job->plan.kept_segments; i < job->plan.kept_segments + segments; i++) {
		if (!pipeline_can_skip(job, &source->segments[i]->info)) {
			pipeline_open_segment(job, i);
		}
	}
	if (job->plan.kind == JOB_COLLECT) {
		job->idle = job->notes->len == 0;
		merge_add(&job->merge, &job->notes->source);
	} else {
		job->notes->source.advance(&job->notes->source);
	}
	job->building = job->finishing = false;
	job->output_weight = job->quartile_count = job->probe_bytes = 0;
	job->keeps_hot = source == NULL && job->plan.kind == JOB_FLUSH &&
			 compactor->buffer->hot.budget_chunks > 0;
	job->live_weight = source != NULL ? plan_live_weight(compactor->shape, source) : 0;
	route_begin(job);
	return STEP_NEXT;
}

void
pipeline_close(struct job *job)
{
	while (job->segment_cursor_count > 0) {
		segment_cursor_close(&job->segment_cursors[--job->segment_cursor_count],
				     job->compactor->shape);
	}
}

static bool
pipeline_keeps(const struct job *job, const struct record *record)
{
	const struct views *views = &job->views;
	bool seen = job_sees_version(job, record);

	if (record->kind != RECORD_DELETE || !seen) {
		return seen;
	}
	/* A tombstone goes when nothing older can remain: below it, for a view, or in a lost range.
	 */
	return !shape_is_last(job->compactor->shape, job->table->level) || !route_is_blank(job) ||
	       views_oldest(views) < record->seq || losses_hide(job->losses, record->key, 0) ||
	       (!job->flow.away && losses_hide(job->compactor->shape->losses, record->key, 0));
}

static int
pipeline_begin_segment(struct job *job)
{
	struct compactor *compactor = job->compactor;

	if (job->flow.away) {
		return STEP_BLOCKED;
	}

	/* A table that this job makes or empties gets its stream from the zone, once it is
	 * committed. */
	uint64_t own = job->table_is_new ? compactor->shape->next_stream++ : job->table->stream;

	/* An edit that cannot be applied must never reach the manifest. */
	if (job->segments_left == 0 || job->table_segments_left == 0) {
		return fail(-ENOSPC, "the store has too many segments");
	}
	stream_begin(&job->writer, own, job_shared_stream(job));
	builder_begin(&job->builder, compactor->next_segment_id++, compactor->shape->salt);
	job->builder.info.flags =
		job->plan.source == job->table && job->plan.kind != JOB_FLUSH && route_is_blank(job)
			? SEGMENT_REWRITTEN
			: 0;
	job->builder.info.erased_seq = job->erased_seq;
	job->building = true;
	return 0;
}

static int
pipeline_end_segment(struct job *job)
{
	if (job->flow.away) {
		return STEP_BLOCKED;
	}
	job->compactor->sliced = true;
	if (!job->finishing) {
		estimate_keys(job);
		job->part_weight += builder_weight(&job->builder);
		job->output_weight += builder_weight(&job->builder);
		job->finishing = true;
	}

	int rc = builder_finish(&job->builder);

	if (rc == 0) {
		/* Each moved value makes its old self dead, whose table is about to go. */
		if (job->plan.kind == JOB_COLLECT) {
			job->builder.info.value_bytes = job->builder.info.value_covers = 0;
		}
		edit_add(&job->edit, &job->builder.info);
		job_keep_extents(job);
		job->segments_left--;
		job->table_segments_left--;
		job->building = job->finishing = false;
	}
	return rc;
}

static void
pipeline_note_quartile(struct job *job, struct key key)
{
	uint64_t done = job->output_weight + builder_weight(&job->builder);

	if (job->quartile_count < JOB_QUARTILES && job->merge.previous.len > 0 &&
	    done > job->live_weight * (job->quartile_count + 1) / 4) {
		key_copy(&job->quartiles[job->quartile_count++],
			 key_separator(key_of(&job->merge.previous), key));
	}
}

static void
pipeline_count_pointer(struct job *job, const struct record *record, const uint8_t *pointer,
		       int64_t sign)
{
	ledger_count(&job->ledger, pointer_read(job->compactor->shape->geometry, record, pointer),
		     sign);
}

/* A staged value that has gone to a value table is added as its pointer. */
static int
pipeline_add(struct job *job, struct source *source)
{
	struct source *noted = &job->notes->source;
	bool separated =
		source->record.flags & RECORD_STAGED && noted->record.seq == source->record.seq;

	if (separated) {
		noted->record.key = source->record.key;
		source = noted;
	}

	int rc = builder_add(&job->builder, source);

	if (rc == 0 && source->record.kind == RECORD_POINTER && source->rank == 0) {
		pipeline_count_pointer(job, &source->record, job->builder.value, 1);
	}
	if (rc == 0 && separated) {
		noted->advance(noted);
	}
	return rc;
}

/* Returns 0 once the record is dealt with. */
static int
pipeline_record(struct job *job, struct source *source)
{
	const struct record *record = &source->record;
	int rc;

	if (job->merge.first_of_key) {
		if (job->building && (job->finishing || route_ends_segment(job, record)) &&
		    (rc = pipeline_end_segment(job)) != 0) {
			return rc;
		}
		if (!job->building) {
			route_to(job, record->key);
		}
	}
	if (!pipeline_keeps(job, record)) {
		if (record->kind == RECORD_POINTER && source->rank > 0) {
			pipeline_count_pointer(
				job, record,
				SPDK_CONTAINEROF(source, struct segment_cursor, source)->value, -1);
		}
		return 0;
	}
	if (!job->building && (rc = pipeline_begin_segment(job)) != 0) {
		return rc;
	}
	rc = pipeline_add(job, source);
	if (rc == -EBADMSG) {
		return pipeline_lose_record(job, record);
	}
	if (rc == 0 && job->merge.first_of_key) {
		estimate_key(job);
		if (job->keeps_hot && job->hot_count < JOB_HOT_MAX && record->kind == RECORD_PUT &&
		    hot_is_earned(&job->compactor->buffer->hot, job->builder.last_hash)) {
			job->hot[job->hot_count++] =
				SPDK_CONTAINEROF(source, struct pmtable_cursor, source)->offset;
		}
		if (job->plan.kind == JOB_PUSH_DOWN) {
			pipeline_note_quartile(job, record->key);
		}
	}
	return rc;
}

static int
pipeline_slice(struct job *job, uint32_t bytes)
{
	struct source *source;
	int rc = 0;

	if (!job->flow.away) {
		estimate_keys(job);
	}
	for (uint32_t work = 0; work < bytes && job->probe_bytes < JOB_PROBE_BYTES;) {
		rc = merge_peek(&job->merge, &source);
		if (rc != 0 || (rc = pipeline_record(job, source)) != 0) {
			break;
		}
		work += JOB_RECORD_BYTES +
			(source->record.flags & RECORD_STAGED ? 0 : source->record.value_bytes);
		merge_consume(&job->merge);
	}
	if (rc == 0) {
		/* There is more to do even if a write is in flight. */
		return job->flow.away && job->probe_bytes >= JOB_PROBE_BYTES ? STEP_BLOCKED
									     : STEP_YIELD;
	}
	if (rc != SOURCE_END) {
		return rc;
	}
	return job->building ? pipeline_end_segment(job) : STEP_NEXT;
}

int
pipeline_merge(struct flow *flow)
{
	struct job *job = job_of(flow);
	int rc = job_run_anywhere(job, pipeline_slice);

	if (rc == STEP_NEXT) {
		route_end(job);
		edit_losses(&job->edit, job->losses);
		pipeline_close(job);
	}
	return rc;
}

/* Before the commit, while the buffer still says whether each is its key's newest version. */
int
pipeline_keep_hot(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct buffer *buffer = job->compactor->buffer;

	for (uint32_t i = 0; i < PIPELINE_HOT_PER_STEP && job->hot_count > 0; i++) {
		uint64_t offset = job->hot[--job->hot_count];
		struct finding newest;
		struct record record;

		if (record_load(buffer->chunks, offset, &record) != 0) {
			continue;
		}

		struct query query = query_newest(record.key);

		if (buffer_find(buffer, &query, &newest) == 0 && newest.offset == offset &&
		    !erasures_hide(job->compactor->shape->erasures, &record) &&
		    record_copy_value(buffer->chunks, offset, buffer->scratch) == 0) {
			job->compactor->counters.hot_kept +=
				hot_insert(&buffer->hot, &record, query.hash, buffer->scratch);
		}
		job->compactor->sliced = true;
	}
	return job->hot_count > 0 ? STEP_YIELD : STEP_NEXT;
}
