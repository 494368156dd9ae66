/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The first step of a flush: the large values that were staged in PM go to value tables, in key
 * order. Their pointers are noted for the segments.
 */

#include "compact/job.h"

int
separate_open(struct flow *flow)
{
	struct job *job = job_of(flow);

	job->notes = &job->own_notes;
	job->notes->len = job->notes->next = 0;
	job->note = NULL;
	if (job->plan.value_bytes > 0) {
		job_open_runs(job);
	}
	return STEP_NEXT;
}

/* Returns 0 once the record is dealt with. One that is left without a note stays with its key. */
static int
separate_record(struct job *job, struct source *source)
{
	struct compactor *compactor = job->compactor;
	struct value_writer *writer = &job->values;
	const struct record *record = &source->record;
	struct iovec value = {compactor->buffer->scratch, record->value_bytes};
	uint64_t stream = trie_stream(&compactor->trie, record->key);
	int rc = 0;

	if (job->note == NULL && stream != writer->stream_id &&
	    (rc = value_writer_end(writer)) != 0) {
		return rc;
	}
	if (source->copy_value(source, value.iov_base) != 0) {
		return job->note != NULL ? -EBADMSG : 0;
	}
	if (job->note == NULL) {
		job->note = notes_add(
			job->notes, &(struct record){KEY_LOWEST, record->seq}, value.iov_base,
			pointer_bytes_max(compactor->shape->geometry, record->value_bytes));
		if (job->note == NULL) {
			return 0;
		}
		writer->stream_id = stream;
		value_writer_begin(writer, record->key, record->value_bytes, note_room(job->note));
	}
	while (rc == 0 && writer->position < writer->size) {
		rc = value_writer_add(writer, (struct iovs){&value, 1}, false);
	}
	if (rc == 0) {
		job->note->pointer_bytes = (uint32_t)(writer->pointer.at - note_room(job->note));
		job->note = NULL;
	}
	return rc;
}

static int
separate_slice(struct job *job, uint32_t bytes)
{
	struct source *source;

	for (uint32_t work = 0; work < bytes; work += JOB_RECORD_BYTES) {
		int rc = merge_peek(&job->merge, &source);

		if (rc != 0) {
			return rc == SOURCE_END ? value_writer_end(&job->values) : rc;
		}
		if (source->record.flags & RECORD_STAGED &&
		    job_sees_version(job, &source->record)) {
			/* Copying it out again after each wait would cost more than waiting first.
			 */
			rc = value_writer_ready(&job->values);
			if (rc != 0 || (rc = separate_record(job, source)) != 0) {
				return rc;
			}
			work += source->record.value_bytes;
		}
		merge_consume(&job->merge);
	}
	return STEP_YIELD;
}

int
separate_values(struct flow *flow)
{
	struct job *job = job_of(flow);

	return job->plan.value_bytes > 0 ? job_run_here(job, separate_slice) : STEP_NEXT;
}
