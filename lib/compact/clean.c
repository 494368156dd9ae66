/* SPDX-License-Identifier: BSD-3-Clause */

/* Cleaning: blocks are addressed within their segment, so moving one is a plain copy. */

#include "compact/job.h"

#define CLEAN_SEGMENTS_PER_STEP 1024U

/* Chooses the extents to copy: from the first to the last that is in the zone. */
static bool
clean_choose(struct job *job, const struct segment_info *info)
{
	uint32_t offset = 0;

	job->first_extent = UINT32_MAX;
	for (uint32_t i = 0; i < info->extent_count; i++) {
		if (info->extents[i].zone == job->plan.zone &&
		    segment_device(info) == job->plan.device) {
			job->first_extent = spdk_min(job->first_extent, i);
			job->last_extent = i;
		}
	}
	if (job->first_extent == UINT32_MAX) {
		return false;
	}
	/* The copy may come out in three pieces. If those would be too many, all is put together.
	 */
	if (info->extent_count - (job->last_extent - job->first_extent) + 2 > STREAM_EXTENTS_MAX) {
		job->first_extent = 0;
		job->last_extent = info->extent_count - 1;
	}
	for (uint32_t i = 0; i <= job->last_extent; i++) {
		if (i == job->first_extent) {
			job->copy_offset = offset;
		}
		offset += info->extents[i].pages * PAGE_BYTES;
	}
	job->copy_end = offset;
	job->copy_bytes = job->careful_end = 0;
	return true;
}

static int
clean_find_segment(struct job *job)
{
	const struct shape *shape = job->compactor->shape;

	/* What does not fit in one edit is left for the next job. */
	for (uint32_t i = 0; job->next_segment < shape->segments.fresh &&
			     job->extent_count < geometry_outputs_max(shape->geometry);
	     i++) {
		if (i == CLEAN_SEGMENTS_PER_STEP) {
			return STEP_AGAIN;
		}

		struct segment *segment = pool_object(&shape->segments, job->next_segment++);

		if (segment->in_table && clean_choose(job, &segment->info)) {
			segment_ref(segment);
			job->segment = segment;
			stream_begin(&job->writer, STREAM_NONE, job_shared_stream(job));
			job->writer.extents_max -= segment->info.extent_count -
						   (job->last_extent - job->first_extent + 1);
			return STEP_AGAIN;
		}
	}
	return STEP_NEXT;
}

static int
clean_end_segment(struct job *job)
{
	const struct segment_info *old = &job->segment->info;
	const struct stream_writer *writer = &job->writer;
	uint32_t after = old->extent_count - job->last_extent - 1;
	struct segment_info moved = *old;

	moved.extent_count = job->first_extent + writer->extent_count + after;
	memcpy(moved.extents + job->first_extent, writer->extents,
	       writer->extent_count * sizeof(struct extent));
	memcpy(moved.extents + moved.extent_count - after, old->extents + job->last_extent + 1,
	       after * sizeof(struct extent));
	edit_move(&job->edit, &moved);
	job_keep_extents(job);
	segment_unref(job->compactor->shape, job->segment);
	job->segment = NULL;
	return STEP_AGAIN;
}

static void
clean_read(struct job *job, uint32_t bytes)
{
	job->copy_bytes = spdk_min(job->copy_end - job->copy_offset, bytes);
	if (job->copy_bytes > 0) {
		segment_read(&job->read, job->compactor->shape->zones, &job->flow, job->segment,
			     job->copy_offset, job->copy_bytes, job->builder.buffers[0]);
	}
}

/*
 * After a failed read it goes page by page. An unreadable one ends the job. If its zone was given
 * up, it is copied as zeros, which its checksums then show as damage.
 */
static int
clean_await_read(struct job *job)
{
	int rc = job->copy_bytes > 0 ? segment_read_result(&job->read) : 0;

	if (rc == 0 || rc == STEP_BLOCKED) {
		return rc;
	}
	if (job->copy_bytes > PAGE_BYTES) {
		job->careful_end = job->copy_offset + job->copy_bytes;
	}
	if (++job->attempts < SEGMENT_READ_ATTEMPTS) {
		clean_read(job, PAGE_BYTES);
		return STEP_BLOCKED;
	}
	if (rc != -EBADMSG) {
		return rc;
	}
	memset(job->builder.buffers[0], 0, PAGE_BYTES);
	job->read.rc = 0;
	return 0;
}

/* Reads into one of the builder's buffers while the other is written. */
static int
clean_copy(struct job *job)
{
	uint8_t **buffers = job->builder.buffers;
	int rc = clean_await_read(job);

	if (rc != 0 || (rc = stream_progress(&job->writer)) != 0) {
		return rc;
	}
	if (job->copy_bytes == 0 && job->copy_offset == job->copy_end) {
		return clean_end_segment(job);
	}
	if (job->copy_bytes > 0) {
		uint8_t *full = buffers[0];

		buffers[0] = buffers[1];
		buffers[1] = full;
		stream_write(&job->writer, full, job->copy_bytes);
		job->copy_offset += job->copy_bytes;
	}
	job->attempts = 0;
	clean_read(job, job->copy_offset < job->careful_end ? PAGE_BYTES : BUILDER_WRITE_BYTES);
	return STEP_BLOCKED;
}

int
clean_zone(struct flow *flow)
{
	struct job *job = job_of(flow);
	int rc = compactor_check(job->compactor);

	if (rc != 0 || job_is_throttled(job)) {
		return rc != 0 ? rc : STEP_BLOCKED;
	}
	return job->segment == NULL ? clean_find_segment(job) : clean_copy(job);
}
