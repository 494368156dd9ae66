/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The empty level above level 1 takes its place. No data moves. It gets some of the same bounds, so
 * that the buffer's runs need not be divided.
 */

#include "jobs/job.h"

static int
add_level_divide(struct flow *flow)
{
	struct job *job = job_of(flow);
	const struct shape *shape = job->shop->shape;
	const struct level *level = &shape->levels[shape->top];
	struct edit *edit = &job->change.edit;
	uint64_t parts = job->plan.cuts + 1;

	edit_select(edit, shape->top - 1, KEY_LOWEST);
	for (uint64_t part = 1; part < parts && edit->len + KEY_BYTES_MAX <= EDIT_KEYS_BYTES;
	     part++) {
		edit_cut(edit, level->tables[level->count * part / parts]->lower);
	}
	return STEP_NEXT;
}

static const struct step g_add_level_steps[] = {
	{"divide the level above", add_level_divide},
	{"commit", job_commit},
	{},
};

const struct job_ops g_add_level_job = {
	.steps = g_add_level_steps,
	.frees_nothing = true,
};
