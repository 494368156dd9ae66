/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Dead bytes, estimated without reading the device. A key that is being written is looked up in the
 * samples of the older segments, if it could be in one.
 */

#include "compact/job.h"

struct older {
	const struct segment *segment;
	const uint8_t *line;
	uint32_t offset;
	/* It is in a level below the one being written. */
	bool below;
};

/* Lists the segments that may have older versions of the last key, newest first. */
static uint32_t
estimate_list(struct job *job, uint32_t point, struct older *list)
{
	const struct shape *shape = job->compactor->shape;
	struct builder *builder = &job->builder;
	uint32_t count = 0;

	for (uint32_t level = job->table->level + route_is_blank(job);
	     level < shape->geometry->levels; level++) {
		bool below = level > job->table->level;
		const struct table *table =
			below ? shape_table(shape, level, key_of(&builder->last_key)) : job->table;

		for (uint32_t i = table->segment_count; i-- > 0; count++) {
			const struct segment_info *info = &table->segments[i]->info;

			list[count] = (struct older){.segment = table->segments[i], .below = below};
			if (point < info->charge_max && info->sample_lines > 0) {
				list[count].offset =
					segment_sample_offset(info) +
					filter_offset(builder->last_hash, info->sample_lines);
				list[count].line =
					metadata_line(builder->metadata, info, list[count].offset);
			}
		}
	}
	return count;
}

/* Whether a segment before `end` in the list has the key, and so has made the later one's dead. */
static bool
estimate_is_covered(struct builder *builder, const struct older *list, const struct older *end)
{
	for (; list < end; list++) {
		const uint8_t *line =
			metadata_filter_line(builder->metadata, list->segment, builder->last_hash);

		if (segment_probe(list->segment, line, builder->last_hash) != FILTER_ABSENT) {
			builder->info.flags |= line == NULL ? SEGMENT_UNSURE : 0;
			return true;
		}
	}
	return false;
}

void
estimate_key(struct job *job)
{
	struct builder *builder = &job->builder;
	uint32_t unit = builder->index.sample_unit;
	uint32_t point = sample_point(builder->last_hash, unit);
	struct older list[LEVELS_MAX * TABLE_SEGMENTS_MAX];

	if (point >= job->compactor->shape->charge_max) {
		return;
	}

	uint32_t count = estimate_list(job, point, list);

	for (const struct older *older = list; older < list + count; older++) {
		if (older->line == NULL) {
			builder->info.flags |= older->offset != 0 ? SEGMENT_UNSURE : 0;
			continue;
		}

		uint32_t charge = sample_find(older->line, builder->last_hash);

		if (charge == 0) {
			continue;
		}
		if (!filter_line_holds(older->line,
				       block_seed(older->segment->seed, older->offset))) {
			builder->info.flags |= SEGMENT_UNSURE;
		} else if (!estimate_is_covered(builder, list, older)) {
			*(older->below ? &builder->info.covers_below : &builder->info.covers) +=
				spdk_max(charge, unit);
		}
		return;
	}
}
