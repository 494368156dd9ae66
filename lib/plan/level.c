/* SPDX-License-Identifier: BSD-3-Clause */

/* When the data has outgrown the levels in use. */

#include "plan/planner.h"
#include "util/tuning.h"

enum plan_attempt
plan_add_level(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	const struct level *level = &shape->levels[shape->top];
	uint32_t tables = geometry_level_tables(shape->geometry, shape->pm_bytes, shape->top - 1,
						shape->top - 1);

	/* It locks all of level 1, so that no two jobs ever take different levels for that. */
	*plan = (struct plan){
		.kind = JOB_ADD_LEVEL,
		.target = level->tables[0],
		.target_count = level->count,
		.cuts = spdk_min(clamp(tables, 2, level->count) - 1, plan_tables_free(inputs))};
	for (uint32_t i = 0; i < level->count; i++) {
		if (level->tables[i]->busy) {
			return ATTEMPT_WAIT;
		}
	}
	return plan->cuts > 0 ? ATTEMPT_READY : ATTEMPT_WAIT;
}

bool
plan_needs_level(const struct plan_inputs *inputs)
{
	const struct shape *shape = inputs->shape;
	uint32_t last = shape->geometry->levels - 1;
	const struct level *top = &shape->levels[shape->top], *bottom = &shape->levels[last];
	uint64_t room = shape_level_tables(shape, last) * shape->geometry->table_bytes;

	return shape->top > 0 && top->count > 1 && shape->tables.free > 0 &&
	       bottom->weight > bottom->waste + room * LEVEL_OUTGROWN_PERCENT / 100 &&
	       (top != bottom || top->appended_weight > room * LEVEL_OUTGROWN_PERCENT / 200);
}
