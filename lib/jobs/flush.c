/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs become segments of their level-1 tables. First the large values that were staged in PM go to
 * value tables, in key order, and their pointers are noted for the segments.
 */

#include "jobs/job.h"

#define FLUSH_HOT_MAX 2048U
#define FLUSH_HOT_PER_STEP 32U

struct flush {
	/* The note of the value that is being written. */
	struct note *note;
	/* The offsets of flushed records that are to keep a copy in PM. */
	bool keeps_hot;
	uint32_t hot_count;
	uint64_t hot[FLUSH_HOT_MAX];
};

static void
flush_start(struct job *job)
{
	job->notes.len = job->notes.next = 0;
}

static int
separate_open(struct flow *flow)
{
	if (job_of(flow)->plan.value_bytes > 0) {
		job_open_runs(job_of(flow));
	}
	return STEP_NEXT;
}

/* Returns 0 once the record is dealt with. One that is left without a note stays with its key. */
static int
separate_record(struct job *job, struct source *source)
{
	struct workshop *shop = job->shop;
	struct flush *flush = job->state;
	struct value_writer *writer = &job->values;
	const struct record *record = &source->record;
	struct iovec value = {shop->buffer->scratch, record->value_bytes};
	uint64_t stream = trie_stream(&shop->orders->trie, record->key);
	int rc = 0;

	if (flush->note == NULL && stream != writer->stream_id &&
	    (rc = value_writer_end(writer)) != 0) {
		return rc;
	}
	if (source->copy_value(source, value.iov_base) != 0) {
		return flush->note != NULL ? -EBADMSG : 0;
	}
	if (flush->note == NULL) {
		flush->note = notes_add(
			&job->notes,
			&(struct record){KEY_LOWEST, record->seq, .expires_ms = record->expires_ms},
			value.iov_base,
			pointer_bytes_max(shop->shape->geometry, record->value_bytes));
		if (flush->note == NULL) {
			return 0;
		}
		writer->stream_id = stream;
		value_writer_begin(writer, record->key, record->value_bytes,
				   note_room(flush->note));
	}
	while (rc == 0 && writer->position < writer->size) {
		rc = value_writer_add(writer, (struct iovs){&value, 1}, false);
	}
	if (rc == 0) {
		flush->note->pointer_bytes =
			(uint32_t)(writer->pointer.at - note_room(flush->note));
		flush->note = NULL;
	}
	return rc;
}

static int
separate_keep(void *arg, struct source *source)
{
	struct job *job = arg;

	if (!(source->record.flags & RECORD_STAGED)) {
		return 0;
	}

	/* Copying it out again after each wait would cost more than waiting first. */
	int rc = value_writer_ready(&job->values);

	job->loop.work_bytes += source->record.value_bytes;
	return rc != 0 ? rc : separate_record(job, source);
}

static int
separate_end(void *job)
{
	return value_writer_end(&((struct job *)job)->values);
}

static int
separate_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {.on_keep = separate_keep, .on_end = separate_end};

	return loop_run(&job->loop, &sink, job, budget_bytes);
}

static int
separate_values(struct flow *flow)
{
	return job_of(flow)->plan.value_bytes > 0 ? job_run_here(job_of(flow), separate_slice)
						  : STEP_NEXT;
}

static int
flush_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct flush *flush = job->state;
	int rc = job_open_tables(job, 0, false);

	if (rc == 0) {
		job->notes.source.advance(&job->notes.source);
		flush->keeps_hot =
			job->plan.source == NULL && job->shop->buffer->hot.budget_chunks > 0;
	}
	return rc;
}

/* A staged value that has gone to a value table is written as its pointer. */
static int
flush_keep(void *arg, struct source *source)
{
	struct job *job = arg;
	struct flush *flush = job->state;
	struct source *noted = &job->notes.source;
	const struct record *record = &source->record;
	bool separated = record->flags & RECORD_STAGED && noted->record.seq == record->seq;

	if (separated) {
		noted->record.key = record->key;
	}

	int rc = output_keep(&job->output, separated ? noted : source);

	if (rc == 0 && separated) {
		noted->advance(noted);
	}
	if (rc == 0 && flush->keeps_hot && job->loop.inputs.first_of_key &&
	    flush->hot_count < FLUSH_HOT_MAX && record->kind == RECORD_PUT &&
	    hot_is_earned(&job->shop->buffer->hot, job->output.builder.last_hash)) {
		flush->hot[flush->hot_count++] =
			SPDK_CONTAINEROF(source, struct pmtable_cursor, source)->offset;
	}
	return rc;
}

static int
flush_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {job_output_key, flush_keep, job_output_drop,
					      job_output_end};

	return loop_run(&job->loop, &sink, job, budget_bytes);
}

static int
flush_merge(struct flow *flow)
{
	return job_merge_tables(job_of(flow), flush_slice);
}

/* Before the commit, while the buffer still says whether each is its key's newest version. */
static int
flush_keep_hot(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct flush *flush = job->state;
	struct buffer *buffer = job->shop->buffer;

	for (uint32_t i = 0; i < FLUSH_HOT_PER_STEP && flush->hot_count > 0; i++) {
		uint64_t offset = flush->hot[--flush->hot_count];
		struct finding newest;
		struct record record;

		if (record_load(buffer->chunks, offset, &record) != 0) {
			continue;
		}

		struct query query = query_newest(record.key);

		if (buffer_find(buffer, &query, &newest) == 0 && newest.offset == offset &&
		    !erasures_hide(job->shop->shape->erasures, &record) &&
		    record_copy_value(buffer->chunks, offset, buffer->scratch) == 0) {
			job->shop->counters.hot_kept +=
				hot_insert(&buffer->hot, &record, query.hash, buffer->scratch);
		}
		job->shop->sliced = true;
	}
	return flush->hot_count > 0 ? STEP_YIELD : STEP_NEXT;
}

static const struct step g_flush_steps[] = {
	{"open the runs, if they have staged values", separate_open},
	{"write those to value tables", separate_values},
	{"open the runs", flush_open},
	{"merge them into segments", flush_merge},
	{"keep copies of the hot records", flush_keep_hot},
	{"commit", job_commit},
	{},
};

const struct job_ops g_flush_job = {
	.steps = g_flush_steps,
	.state_bytes = sizeof(struct flush),
	.start = flush_start,
	.unthrottled = true,
	.shares_commits = true,
};
