/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the keys of a value table, for its collection. */

#include "jobs/job.h"

static int
survey_table(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct collection *collection = &job->shop->collection;
	struct value_table *table = &job->shop->shape->values.tables[job->plan.zone];

	if (!collection->active) {
		survey_begin(&collection->survey, &table->sum);
		collection->active = true;
	}

	int rc = survey_read(&collection->survey, flow);

	if (rc == -EBADMSG) {
		table->spared = true;
		collection->active = false;
		return STEP_NEXT;
	}
	return rc;
}

static void
survey_end(struct job *job, int rc)
{
	job->shop->collection.active &= rc == 0;
}

static const struct step g_survey_steps[] = {
	{"read the directories", survey_table},
	{},
};

const struct job_ops g_survey_job = {
	.steps = g_survey_steps,
	.end = survey_end,
	.frees_nothing = true,
};
