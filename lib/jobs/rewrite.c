/* SPDX-License-Identifier: BSD-3-Clause */

/* A table is merged in its place, and divided equally if it is large. */

#include "jobs/job.h"

static int
rewrite_open(struct flow *flow)
{
	return job_open_tables(job_of(flow), JOB_STREAM_REWRITTEN, false);
}

static void
rewrite_count(struct job *job)
{
	job->shop->counters.divisions += job->plan.cuts - job->output.cuts_left;
}

static const struct step g_rewrite_steps[] = {
	{"open the segments", rewrite_open},
	{"merge them", job_merge_plainly},
	{"commit", job_commit},
	{},
};

const struct job_ops g_rewrite_job = {
	.steps = g_rewrite_steps,
	.durable = rewrite_count,
};
