/* SPDX-License-Identifier: BSD-3-Clause */

/* A value table that nothing points into is dropped. */

#include "jobs/job.h"

static int
drop_values(struct flow *flow)
{
	struct job *job = job_of(flow);

	edit_drop_values(&job->change.edit, &job->shop->shape->values.tables[job->plan.zone].sum);
	return STEP_NEXT;
}

static void
drop_values_end(struct job *job, int rc)
{
	struct collection *collection = &job->shop->collection;

	collection->active &= job->plan.zone != collection->survey.zone;
}

static const struct step g_drop_values_steps[] = {
	{"drop the table", drop_values},
	{"commit", job_commit},
	{},
};

const struct job_ops g_drop_values_job = {
	.steps = g_drop_values_steps,
	.end = drop_values_end,
};
