/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A full table's records become segments of the tables below, which are not read.
 *
 * A hot range would be pushed down over and over. The table is empty afterwards, so its range can
 * change for free: if it filled much faster than a neighbour, that gets part of the range. If it
 * filled much faster than its whole level, it is halved, and two idle tables are joined to pay for
 * it.
 */

#include "jobs/job.h"
#include "util/tuning.h"

#define PUSH_DOWN_QUARTILES 3U

struct push_down {
	/* What the output is expected to weigh, and the keys at its quarters. */
	uint64_t live_weight;
	struct key_buf quartiles[PUSH_DOWN_QUARTILES];
	uint32_t quartile_count;
	bool balanced;
};

static int
push_down_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct push_down *push = job->state;

	push->live_weight = plan_live_weight(job->shop->shape, job->plan.source);
	return job_open_tables(job, 0, false);
}

static int
push_down_keep(void *arg, struct source *source)
{
	struct job *job = arg;
	struct push_down *push = job->state;
	const struct merge *inputs = &job->loop.inputs;
	int rc = output_keep(&job->output, source);

	if (rc == 0 && inputs->first_of_key && push->quartile_count < PUSH_DOWN_QUARTILES &&
	    inputs->previous.len > 0 &&
	    output_weight(&job->output) > push->live_weight * (push->quartile_count + 1) / 4) {
		key_copy(&push->quartiles[push->quartile_count++],
			 key_separator(key_of(&inputs->previous), source->record.key));
	}
	return rc;
}

static int
push_down_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {job_output_key, push_down_keep, job_output_drop,
					      job_output_end};

	return loop_run(&job->loop, &sink, job, budget_bytes);
}

static int
push_down_merge(struct flow *flow)
{
	return job_merge_tables(job_of(flow), push_down_slice);
}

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
	struct push_down *push = job->state;

	edit_select(&job->change.edit, source->level, source->lower);
	edit_cut(&job->change.edit, key_of(&push->quartiles[quartile]));
	push->balanced = true;
}

static bool
balance_halve(struct job *job, const struct level *level, double rate)
{
	const struct geometry *geometry = job->shop->shape->geometry;
	struct table *source = job->plan.source;

	if (rate * shape_level_tables(job->shop->shape, source->level) < BALANCE_LEVEL_RATIO) {
		return false;
	}
	if (plan_level_room(job->shop->inputs, source->level) == 0) {
		struct table *pair = plan_lightest_pair(job->shop->inputs, level);

		if (pair == NULL || pair->weight + pair->next->weight > geometry->table_bytes ||
		    balance_rate(level, pair) + balance_rate(level, pair->next) > rate / 4) {
			return false;
		}
		balance_borrow(job, pair, pair->next);
		edit_select(&job->change.edit, pair->level, pair->lower);
		edit_join(&job->change.edit);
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
		edit_select(&job->change.edit, before->level, before->lower);
	} else {
		balance_borrow(job, source, source->next);
		balance_cut(job, half ? 1 : 2);
	}
	edit_join(&job->change.edit);
}

static int
balance_source(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct workshop *shop = job->shop;
	const struct push_down *push = job->state;
	const struct level *level = &shop->shape->levels[job->plan.source->level];
	double rate = balance_rate(level, job->plan.source);

	if (push->quartile_count < PUSH_DOWN_QUARTILES ||
	    shop->shape->tables.free <= shop->space->reserved.tables) {
		return STEP_NEXT;
	}
	if (!balance_halve(job, level, rate)) {
		balance_give(job, level, rate);
	}
	space_acquire(shop->space, &job->shape_room, (struct room){.tables = push->balanced});
	return STEP_NEXT;
}

static void
push_down_count(struct job *job)
{
	job->shop->counters.balances += ((struct push_down *)job->state)->balanced;
}

static const struct step g_push_down_steps[] = {
	{"open the segments", push_down_open},
	{"merge them into the level below", push_down_merge},
	{"balance the emptied table", balance_source},
	{"commit", job_commit},
	{},
};

const struct job_ops g_push_down_job = {
	.steps = g_push_down_steps,
	.state_bytes = sizeof(struct push_down),
	.durable = push_down_count,
};
