/* SPDX-License-Identifier: BSD-3-Clause */

/* A last-level table's oldest segments have expired, and are dropped unread. */

#include "jobs/job.h"

static int
shed_segments(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_select(&job->change.edit, job->plan.target->level, job->plan.target->lower);
	edit_shed(&job->change.edit, job->plan.shed_segments);
	return STEP_NEXT;
}

static void
shed_count(struct job *job)
{
	job->shop->counters.expired_segments += job->plan.shed_segments;
}

static const struct step g_shed_steps[] = {
	{"drop the segments", shed_segments},
	{"commit", job_commit},
	{},
};

const struct job_ops g_shed_job = {
	.steps = g_shed_steps,
	.durable = shed_count,
	.shares_commits = true,
};
