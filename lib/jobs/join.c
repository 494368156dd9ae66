/* SPDX-License-Identifier: BSD-3-Clause */

/* Two light neighbours become one table. No data moves. */

#include "jobs/job.h"

static int
join_tables(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_select(&job->change.edit, job->plan.target->level, job->plan.target->lower);
	edit_join(&job->change.edit);
	return STEP_NEXT;
}

static const struct step g_join_steps[] = {
	{"join the tables", join_tables},
	{"commit", job_commit},
	{},
};

const struct job_ops g_join_job = {
	.steps = g_join_steps,
};
