/* SPDX-License-Identifier: BSD-3-Clause */

#include "plan/walk.h"

bool
walk_wants_run(const struct walk *walk, const struct shape *shape, const struct buffer *buffer,
	       const struct run *run)
{
	const struct radix *radix = &buffer->radix;
	struct key lower = radix->bounds[run->first_partition];
	struct key upper = radix_upper(radix, run->last_partition);

	if (walk->stage != WALK_RUNS) {
		return false;
	}
	if (walk->purge_seq == 0) {
		return run->tail.run_id < walk->horizon &&
		       key_is_below(lower, key_of(&walk->end)) &&
		       key_is_below(key_of(&walk->start), upper);
	}
	return (run->tail.run_id < walk->horizon || run->tail.kind == CHUNK_COPIES) &&
	       run->erased_seq < erasures_within(shape->erasures, lower, upper, walk->purge_seq);
}

uint32_t
walk_progress(const struct walk *walk, const struct shape *shape)
{
	uint64_t all = shape->values.live_bytes / 4 + 1, done = 0;

	for (uint32_t index = 0; index < shape->geometry->levels; index++) {
		const struct level *level = &shape->levels[index];

		all += level->weight;
		if (index == walk->level && walk->stage == WALK_TABLES) {
			done = all - shape->values.live_bytes / 4 - level->weight +
			       level->weight * level_find(level, key_of(&walk->position)) /
				       level->count;
		}
	}
	if (walk->stage == WALK_VALUES) {
		done = all - shape->values.live_bytes / 4 *
				     (shape->values.zone_count - walk->index) /
				     (shape->values.zone_count + 1);
	}
	return (uint32_t)((double)done / (double)all * 1000);
}
