/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Workload balance. A table that was just pushed down is empty, so its range can change for free.
 * If it filled much faster than a neighbour, that neighbour gets part of the range. If it filled
 * much faster than its whole level, it is halved, and two idle tables are joined to pay for that.
 */

#include "compact/job.h"

#define BALANCE_NEIGHBOUR_RATIO 1.5
#define BALANCE_LEVEL_RATIO 3.0

static uint64_t
balance_age(const struct level *level, const struct table *table)
{
	return level->received - table->emptied_at + 1;
}

/* The table's share of what its level has received since it was empty. */
static double
balance_rate(const struct level *level, const struct table *table)
{
	return (double)table->weight / (double)balance_age(level, table);
}

static void
balance_borrow(struct job *job, struct table *first, struct table *second)
{
	job->borrowed[0] = first;
	job->borrowed[1] = second;
	first->busy = second->busy = true;
}

static void
balance_cut(struct job *job, uint32_t quartile)
{
	const struct table *source = job->plan.source;

	edit_select(&job->edit, source->level, source->lower);
	edit_cut(&job->edit, key_of(&job->quartiles[quartile]));
	job->balanced = true;
}

static bool
balance_halve(struct job *job, const struct level *level, double rate)
{
	const struct geometry *geometry = job->compactor->shape->geometry;
	struct table *source = job->plan.source;

	if (rate * geometry_level_tables(geometry, source->level) < BALANCE_LEVEL_RATIO) {
		return false;
	}
	if (plan_level_room(&job->compactor->inputs, source->level) == 0) {
		struct table *pair = plan_lightest_pair(&job->compactor->inputs, level);

		if (pair == NULL || pair->weight + pair->next->weight > geometry->table_bytes ||
		    balance_rate(level, pair) + balance_rate(level, pair->next) > rate / 4) {
			return false;
		}
		balance_borrow(job, pair, pair->next);
		edit_select(&job->edit, pair->level, pair->lower);
		edit_join(&job->edit);
	}
	balance_cut(job, 1);
	return true;
}

/* A neighbour's rate, or one too high to be chosen if it cannot take part. */
static double
balance_neighbour_rate(const struct level *level, const struct table *source,
		       const struct table *neighbour)
{
	/* One that was emptied lately has not shown its rate yet. */
	if (neighbour == NULL || neighbour->busy ||
	    balance_age(level, neighbour) < balance_age(level, source) / 2) {
		return 1;
	}
	return balance_rate(level, neighbour);
}

static void
balance_give(struct job *job, const struct level *level, double rate)
{
	struct table *source = job->plan.source;
	uint32_t index = level_find(level, source->lower);
	struct table *before = index > 0 ? level->tables[index - 1] : NULL;
	double before_rate = balance_neighbour_rate(level, source, before);
	double after_rate = balance_neighbour_rate(level, source, source->next);
	double lighter = spdk_min(before_rate, after_rate);
	/* To even the two out: a half if the neighbour is nearly idle, or else a quarter. */
	bool half = lighter < rate / 4;

	if (rate < lighter * BALANCE_NEIGHBOUR_RATIO || (before == NULL && source->next == NULL)) {
		return;
	}
	if (before != NULL && before_rate < after_rate) {
		balance_borrow(job, before, source);
		balance_cut(job, half ? 1 : 0);
		edit_select(&job->edit, before->level, before->lower);
	} else {
		balance_borrow(job, source, source->next);
		balance_cut(job, half ? 1 : 2);
	}
	edit_join(&job->edit);
}

int
balance_source(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct compactor *compactor = job->compactor;

	if (job->plan.kind != JOB_PUSH_DOWN || job->quartile_count < JOB_QUARTILES ||
	    compactor->shape->tables.free <= compactor->inputs.tables_reserved) {
		return STEP_NEXT;
	}

	const struct level *level = &compactor->shape->levels[job->plan.source->level];
	double rate = balance_rate(level, job->plan.source);

	if (!balance_halve(job, level, rate)) {
		balance_give(job, level, rate);
	}
	job->plan.cuts += job->balanced;
	compactor->inputs.tables_reserved += job->balanced;
	return STEP_NEXT;
}
