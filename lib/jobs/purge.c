/* SPDX-License-Identifier: BSD-3-Clause */

/* The range tombstones that a walk has purged are forgotten. */

#include "jobs/job.h"

static void
purge_start(struct job *job)
{
	job->change.purged_seq = job->shop->inputs->walks[WALK_PURGE].purge_seq;
}

static const struct step g_purge_steps[] = {
	{"commit", job_commit},
	{},
};

const struct job_ops g_purge_job = {
	.steps = g_purge_steps,
	.start = purge_start,
};
