/* SPDX-License-Identifier: BSD-3-Clause */

/* Partition-based compaction: a table's newest segments are merged once scans have paid for it. */

#include "plan/planner.h"
#include "util/tuning.h"

/* A table's newest segments. */
struct group {
	uint32_t count;
	uint64_t weight;
	uint64_t records;
};

static const struct segment_info *
group_next(const struct group *group, const struct table *table)
{
	return &table->segments[table->segment_count - 1 - group->count]->info;
}

static void
group_grow(struct group *group, const struct table *table)
{
	group->weight += segment_weight(group_next(group, table));
	group->records += group_next(group, table)->records;
	group->count++;
}

/* What scans have spent on the reads that its merge would have spared them. */
static uint64_t
group_debt(const struct group *group, const struct shape *shape, const struct table *table)
{
	uint64_t table_bytes = shape->geometry->table_bytes;
	uint64_t outputs = spdk_max(group->records / segment_keys_max(table_bytes),
				    group->weight / table_bytes) +
			   1;

	return table->scan_bytes * (group->count - spdk_min(group->count, outputs)) /
	       table->segment_count;
}

/* Finds the group whose debt is furthest over its weight, and returns by how much, or 0. */
static uint64_t
group_find_paid(const struct shape *shape, const struct table *table, struct group *paid)
{
	uint64_t most = 0;

	for (struct group group = {};
	     table->scan_bytes > 0 && group.count < table->segment_count;) {
		group_grow(&group, table);

		uint64_t debt = group_debt(&group, shape, table);

		if (debt > group.weight + most) {
			most = debt - group.weight;
			*paid = group;
		}
	}
	return most;
}

static void
group_plan(const struct group *group, struct table *table, struct plan *plan)
{
	*plan = (struct plan){.kind = JOB_WEIGHT_MERGE,
			      .source = table,
			      .kept_segments = table->segment_count - group->count,
			      .target = table,
			      .target_count = 1,
			      .weight = group->weight};
}

static uint64_t
scan_debt(const struct shape *shape, const struct table *table)
{
	return group_find_paid(shape, table, &(struct group){});
}

bool
plan_scans_have_paid(const struct plan_inputs *inputs, const struct table *table)
{
	return !table->busy && plan_merging(inputs) < PLAN_MERGES_MAX &&
	       scan_debt(inputs->shape, table) > 0;
}

uint32_t
plan_group(struct table *table, struct plan *plan)
{
	struct group group = {};

	while (group.count < table->segment_count &&
	       (group.count == 0 ||
		segment_weight(group_next(&group, table)) <= 2 * group.weight)) {
		group_grow(&group, table);
	}
	group_plan(&group, table, plan);
	return group.count;
}

enum plan_attempt
plan_weight_merge(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	struct table *table = plan_best_table(inputs, 0, shape->geometry->levels, scan_debt), *full;

	if (table == NULL) {
		return ATTEMPT_NOTHING;
	}

	struct group paid = {};

	group_find_paid(shape, table, &paid);
	group_plan(&paid, table, plan);
	return plan_admit(inputs, plan, &full) == ATTEMPT_READY ? ATTEMPT_READY : ATTEMPT_NOTHING;
}
