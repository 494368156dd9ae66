/* SPDX-License-Identifier: BSD-3-Clause */

/* A table's newest segments become one, so that scans read fewer. */

#include "jobs/job.h"

static int
weight_merge_open(struct flow *flow)
{
	return job_open_tables(job_of(flow), JOB_STREAM_REWRITTEN, false);
}

static const struct step g_weight_merge_steps[] = {
	{"open the newest segments", weight_merge_open},
	{"merge them", job_merge_plainly},
	{"commit", job_commit},
	{},
};

const struct job_ops g_weight_merge_job = {
	.steps = g_weight_merge_steps,
};
