/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs a job's computing in bounded slices: on a worker where there is one, and else here. */

#include "compact/job.h"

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
	job->compactor->counters.worker_slices += job->slices_away;
	flow_io_end(&job->flow, failed ? fail(job->slice_rc, "%s", job->slice_cause) : 0);
}

bool
job_is_throttled(struct job *job)
{
	uint64_t bytes = job->writer.sent_bytes + job->values.stream.sent_bytes;
	enum job_kind kind = job->plan.kind;

	job->writer.sent_bytes = job->values.stream.sent_bytes = 0;
	/* Writers wait for these. */
	return kind != JOB_FLUSH && kind != JOB_DIRECT && kind < JOB_ZERO_COPY &&
	       job->compactor->rc == 0 && compactor_throttle(job->compactor, THROTTLE_JOBS, bytes);
}

int
job_run_here(struct job *job, job_slice_fn slice)
{
	int rc = compactor_check(job->compactor);

	if (job_is_throttled(job)) {
		return STEP_BLOCKED;
	}
	job->compactor->sliced = true;
	return rc != 0 ? rc : slice(job, SLICE_BYTES);
}

int
job_run_anywhere(struct job *job, job_slice_fn slice)
{
	struct compactor *compactor = job->compactor;

	if (job->flow.away || job_is_throttled(job)) {
		return STEP_BLOCKED;
	}
	if (compactor->workers == NULL || job->near_loss || compactor->rc != 0) {
		return job_run_here(job, slice);
	}

	/* The least slice gets past whatever sent the job home. */
	int rc = slice(job, 1);

	if (rc != STEP_YIELD) {
		return rc;
	}
	job->slice = slice;
	job->slices_away = 0;
	job->work.run = slice_run_away;
	job->work.done = slice_come_home;
	job->flow.away = true;
	if (workers_submit(compactor->workers, &job->work)) {
		flow_io_begin(&job->flow);
		return STEP_BLOCKED;
	}
	job->flow.away = false;
	return job_run_here(job, slice);
}
