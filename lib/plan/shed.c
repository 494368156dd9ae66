/* SPDX-License-Identifier: BSD-3-Clause */

/* Which segments can be dropped unread, because their records have expired. */

#include "plan/planner.h"

/* Its value tables would have to hear of each pointer. */
static bool
shed_takes(const struct shape *shape, const struct segment_info *info)
{
	uint64_t last_ms = info->expiry_marks[EXPIRY_MARKS - 1];

	return (info->tombstones == info->records ||
		(last_ms != 0 && last_ms <= shape->expired_ms)) &&
	       info->newest_seq <= spdk_min(shape->oldest_view, shape->oldest_bookmark) &&
	       !(info->flags & SEGMENT_POINTS);
}

/* Only the oldest of the last level hide no older version. */
static uint64_t
shed_count(const struct shape *shape, const struct table *table)
{
	uint32_t count = 0;

	while (count < table->segment_count && shed_takes(shape, &table->segments[count]->info)) {
		count++;
	}
	return count > 0 && !losses_overlap(shape->losses, table->lower, table_upper(table)) ? count
											     : 0;
}

enum plan_attempt
plan_shed(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	uint32_t last_level = shape->geometry->levels - 1;
	struct table *table =
		shape->expired_ms != 0 && !inputs->careful
			? plan_best_table(inputs, last_level, last_level + 1, shed_count)
			: NULL;

	if (table == NULL) {
		return ATTEMPT_NOTHING;
	}
	*plan = (struct plan){.kind = JOB_SHED,
			      .target = table,
			      .target_count = 1,
			      .shed_segments = (uint32_t)shed_count(shape, table)};
	return ATTEMPT_READY;
}
