/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs a job's computing in bounded slices: on a worker where there is one, and else here. */

#include "jobs/job.h"

/* The work of one slice, in bytes, with each record counting for more than its own. */
#define SLICE_BYTES (48U << 10)

static bool
slice_run_away(struct work *work)
{
	struct job *job = SPDK_CONTAINEROF(work, struct job, work);

	job->slice_rc = job->slice(job, SLICE_BYTES);
	job->slices_away++;
	if (job->slice_rc < 0 && job->slice_rc != STEP_BLOCKED) {
		snprintf(job->slice_cause, sizeof(job->slice_cause), "%s", cause_get());
	}
	return job->slice_rc == STEP_YIELD;
}

static void
slice_come_home(struct work *work)
{
	struct job *job = SPDK_CONTAINEROF(work, struct job, work);
	bool failed = job->slice_rc < 0 && job->slice_rc != STEP_BLOCKED;

	job->flow.away = false;
	job->shop->counters.worker_slices += job->slices_away;
	flow_io_end(&job->flow, failed ? fail(job->slice_rc, "%s", job->slice_cause) : 0);
}

bool
job_is_throttled(struct job *job)
{
	uint64_t bytes = job->output.writer.sent_bytes + job->values.stream.sent_bytes;

	job->output.writer.sent_bytes = job->values.stream.sent_bytes = 0;
	return !job->ops->unthrottled && job->shop->health->rc == 0 &&
	       throttle_charge(job->shop->throttle, THROTTLE_JOBS, bytes);
}

int
job_run_here(struct job *job, job_slice_fn slice)
{
	int rc = health_check(job->shop->health);

	if (job_is_throttled(job)) {
		return STEP_BLOCKED;
	}
	job->shop->sliced = true;
	return rc != 0 ? rc : slice(job, SLICE_BYTES);
}

int
job_run_anywhere(struct job *job, job_slice_fn slice)
{
	struct workshop *shop = job->shop;

	if (job->flow.away || job_is_throttled(job)) {
		return STEP_BLOCKED;
	}
	/* The shape's lost ranges change under a worker. */
	if (shop->workers == NULL || job->loop.retention.losses[1] != NULL ||
	    shop->health->rc != 0) {
		return job_run_here(job, slice);
	}

	/* The least slice gets past whatever sent the job home. */
	int rc = slice(job, 1);

	if (rc != STEP_YIELD) {
		shop->sliced = true;
		return rc;
	}
	job->slice = slice;
	job->slices_away = 0;
	job->work.run = slice_run_away;
	job->work.done = slice_come_home;
	job->flow.away = true;
	if (workers_submit(shop->workers, &job->work)) {
		flow_io_begin(&job->flow);
		return STEP_BLOCKED;
	}
	job->flow.away = false;
	return job_run_here(job, slice);
}
