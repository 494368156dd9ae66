/* SPDX-License-Identifier: BSD-3-Clause */

/* A zone's live segments move elsewhere. Blocks are addressed within their segment, so that is a
 * plain copy. */

#include "jobs/job.h"

#define CLEAN_SEGMENTS_PER_STEP 1024U

struct clean {
	/* The next segment to look at, and the one in hand with its extents that move. */
	uint32_t next_segment;
	struct segment *segment;
	uint32_t first_extent;
	uint32_t last_extent;
	/* The bytes of it that are left to copy, and those that are being read. */
	uint32_t copy_offset;
	uint32_t copy_end;
	uint32_t copy_bytes;
	/* A read up to here has failed. */
	uint32_t careful_end;
	uint32_t attempts;
	struct segment_read read;
};

/* Chooses the extents to copy: from the first to the last that is in the zone. */
static bool
clean_choose(struct job *job, const struct segment_info *info)
{
	struct clean *clean = job->state;
	uint32_t offset = 0;

	clean->first_extent = UINT32_MAX;
	for (uint32_t i = 0; i < info->extent_count; i++) {
		if (info->extents[i].zone == job->plan.zone &&
		    segment_device(info) == job->plan.device) {
			clean->first_extent = spdk_min(clean->first_extent, i);
			clean->last_extent = i;
		}
	}
	if (clean->first_extent == UINT32_MAX) {
		return false;
	}
	/* The copy may come out in three pieces. If those would be too many, all is put together.
	 */
	if (info->extent_count - (clean->last_extent - clean->first_extent) + 2 >
	    STREAM_EXTENTS_MAX) {
		clean->first_extent = 0;
		clean->last_extent = info->extent_count - 1;
	}
	for (uint32_t i = 0; i <= clean->last_extent; i++) {
		if (i == clean->first_extent) {
			clean->copy_offset = offset;
		}
		offset += info->extents[i].pages * PAGE_BYTES;
	}
	clean->copy_end = offset;
	clean->copy_bytes = clean->careful_end = 0;
	return true;
}

static int
clean_find_segment(struct job *job)
{
	struct clean *clean = job->state;
	const struct shape *shape = job->shop->shape;

	/* What does not fit in one edit is left for the next job. */
	for (uint32_t i = 0; clean->next_segment < shape->segments.fresh &&
			     job->output.extent_count < geometry_outputs_max(shape->geometry);
	     i++) {
		if (i == CLEAN_SEGMENTS_PER_STEP) {
			return STEP_AGAIN;
		}

		struct segment *segment = pool_object(&shape->segments, clean->next_segment++);

		if (segment->in_table && clean_choose(job, &segment->info)) {
			segment_ref(segment);
			clean->segment = segment;
			stream_begin(&job->output.writer, STREAM_NONE, JOB_STREAM_CLEANED);
			job->output.writer.extents_max -=
				segment->info.extent_count -
				(clean->last_extent - clean->first_extent + 1);
			return STEP_AGAIN;
		}
	}
	return STEP_NEXT;
}

static int
clean_end_segment(struct job *job)
{
	struct clean *clean = job->state;
	const struct segment_info *old = &clean->segment->info;
	const struct stream_writer *writer = &job->output.writer;
	uint32_t after = old->extent_count - clean->last_extent - 1;
	struct segment_info moved = *old;

	moved.extent_count = clean->first_extent + writer->extent_count + after;
	memcpy(moved.extents + clean->first_extent, writer->extents,
	       writer->extent_count * sizeof(struct extent));
	memcpy(moved.extents + moved.extent_count - after, old->extents + clean->last_extent + 1,
	       after * sizeof(struct extent));
	edit_move(&job->change.edit, &moved);
	output_keep_extents(&job->output);
	segment_unref(job->shop->shape, clean->segment);
	clean->segment = NULL;
	return STEP_AGAIN;
}

static void
clean_read(struct job *job, uint32_t bytes)
{
	struct clean *clean = job->state;

	clean->copy_bytes = spdk_min(clean->copy_end - clean->copy_offset, bytes);
	if (clean->copy_bytes > 0) {
		segment_read(&clean->read, job->shop->shape->zones, &job->flow, clean->segment,
			     clean->copy_offset, clean->copy_bytes, job->output.builder.buffers[0]);
	}
}

/*
 * After a failed read it goes page by page. An unreadable one ends the job. If its zone was given
 * up, it is copied as zeros, which its checksums then show as damage.
 */
static int
clean_await_read(struct job *job)
{
	struct clean *clean = job->state;
	int rc = clean->copy_bytes > 0 ? segment_read_result(&clean->read) : 0;

	if (rc == 0 || rc == STEP_BLOCKED) {
		return rc;
	}
	if (clean->copy_bytes > PAGE_BYTES) {
		clean->careful_end = clean->copy_offset + clean->copy_bytes;
	}
	if (++clean->attempts < SEGMENT_READ_ATTEMPTS) {
		clean_read(job, PAGE_BYTES);
		return STEP_BLOCKED;
	}
	if (rc != -EBADMSG) {
		return rc;
	}
	memset(job->output.builder.buffers[0], 0, PAGE_BYTES);
	clean->read.rc = 0;
	return 0;
}

/* Reads into one of the builder's buffers while the other is written. */
static int
clean_copy(struct job *job)
{
	struct clean *clean = job->state;
	uint8_t **buffers = job->output.builder.buffers;
	int rc = clean_await_read(job);

	if (rc != 0 || (rc = stream_progress(&job->output.writer)) != 0) {
		return rc;
	}
	if (clean->copy_bytes == 0 && clean->copy_offset == clean->copy_end) {
		return clean_end_segment(job);
	}
	if (clean->copy_bytes > 0) {
		uint8_t *full = buffers[0];

		buffers[0] = buffers[1];
		buffers[1] = full;
		stream_write(&job->output.writer, full, clean->copy_bytes);
		clean->copy_offset += clean->copy_bytes;
	}
	clean->attempts = 0;
	clean_read(job, clean->copy_offset < clean->careful_end ? PAGE_BYTES : BUILDER_WRITE_BYTES);
	return STEP_BLOCKED;
}

static int
clean_zone(struct flow *flow)
{
	struct job *job = job_of(flow);
	const struct clean *clean = job->state;
	int rc = health_check(job->shop->health);

	if (rc != 0 || job_is_throttled(job)) {
		return rc != 0 ? rc : STEP_BLOCKED;
	}
	return clean->segment == NULL ? clean_find_segment(job) : clean_copy(job);
}

/* It may take the last empty zone, since it always gives one back. */
static void
clean_start(struct job *job)
{
	struct zones *zones = job->output.writer.zones;

	job->output.writer.floor = 0;
	zones_set_state(zones, &zones->zones[job->plan.zone], ZONE_CLOSED);
}

static void
clean_end(struct job *job, int rc)
{
	const struct clean *clean = job->state;
	struct zones *zones = job->output.writer.zones;
	struct zone *zone = &zones->zones[job->plan.zone];

	if (clean->segment != NULL) {
		segment_unref(job->shop->shape, clean->segment);
	}
	/* A zone that was closed to be cleaned still counts against the drive's active limit. */
	if (rc != 0 && zone->state == ZONE_CLOSED && zone->active) {
		zones_set_state(zones, zone, ZONE_OPEN);
	}
}

static const struct step g_clean_steps[] = {
	{"copy the live segments", clean_zone},
	{"commit", job_commit},
	{},
};

const struct job_ops g_clean_job = {
	.steps = g_clean_steps,
	.state_bytes = sizeof(struct clean),
	.start = clean_start,
	.end = clean_end,
};
