/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Dead bytes, estimated without reading the device. A key that is being written is looked up in the
 * samples of the older segments, if it could be in one.
 */

#include "merge/output.h"
#include "util/tuning.h"

struct older {
	const struct segment *segment;
	const uint8_t *line;
	uint32_t offset;
	/* It is in a level below the one being written. */
	bool below;
};

/* Lists the segments that may have older versions of the key, newest first. */
static uint32_t
estimate_list(struct output *out, struct key key, uint64_t hash, struct older *list)
{
	const struct shape *shape = out->shape;
	struct builder *builder = &out->builder;
	uint32_t point = sample_point(hash, builder->index.sample_unit), count = 0;

	for (uint32_t level = out->table->level; level < shape->geometry->levels; level++) {
		bool below = level > out->table->level;
		const struct table *table = below ? shape_table(shape, level, key) : out->table;

		for (uint32_t i = below ? table->segment_count : route_older_segments(out); i-- > 0;
		     count++) {
			const struct segment_info *info = &table->segments[i]->info;

			list[count] = (struct older){.segment = table->segments[i], .below = below};
			if (point < info->charge_max && info->sample_lines > 0) {
				list[count].offset = segment_sample_offset(info) +
						     filter_offset(hash, info->sample_lines);
				list[count].line =
					metadata_line(builder->metadata, info, list[count].offset);
			}
		}
	}
	return count;
}

/* Whether a segment before `end` in the list has the key, and so has made the later one's dead. */
static bool
estimate_is_covered(struct builder *builder, uint64_t hash, const struct older *list,
		    const struct older *end)
{
	for (; list < end; list++) {
		const uint8_t *line = metadata_filter_line(builder->metadata, list->segment, hash);

		if (segment_probe(list->segment, line, hash) != FILTER_ABSENT) {
			builder->info.flags |= line == NULL ? SEGMENT_UNSURE : 0;
			return true;
		}
	}
	return false;
}

/* A sample stands for a unit at least. Of a large value's, only a little is in the segment. */
static void
estimate_count(struct builder *builder, bool below, struct key key, uint32_t sample)
{
	uint64_t charge = sample & ~SAMPLE_LARGE;
	uint64_t all = spdk_max(charge, builder->index.sample_unit);
	uint64_t own =
		sample & SAMPLE_LARGE
			? all * spdk_min(key.len + RECORD_CHARGE_BYTES, charge) / (charge + 1)
			: all;

	*(below ? &builder->info.covers_below : &builder->info.covers) += own;
	builder->info.value_covers += all - own;
}

static void
estimate_probe(struct output *out, struct key key, uint64_t hash)
{
	struct builder *builder = &out->builder;
	uint64_t erased = erasures_around(out->shape->erasures, key, UINT64_MAX).latest;
	uint64_t capacity = out->shape->geometry->capacity_bytes;
	struct older list[LEVELS_MAX * TABLE_SEGMENTS_MAX];
	uint32_t count = estimate_list(out, key, hash, list);

	for (const struct older *older = list; older < list + count; older++) {
		if (older->line == NULL) {
			builder->info.flags |= older->offset != 0 ? SEGMENT_UNSURE : 0;
			continue;
		}

		uint32_t charge = sample_find(older->line, hash);

		if (charge == 0) {
			continue;
		}
		if (!filter_line_holds(older->line,
				       block_seed(older->segment->seed, older->offset))) {
			builder->info.flags |= SEGMENT_UNSURE;
			return;
		}
		/* What a range tombstone covers stops counting when it is purged. */
		if (older->segment->info.erased_seq < erased) {
			return;
		}
		if (!estimate_is_covered(builder, hash, list, older)) {
			estimate_count(builder, older->below, key, charge);
		} else if ((charge & ~SAMPLE_LARGE) > capacity / ESTIMATE_WEIGHTY_SHARE) {
			builder->info.flags |= SEGMENT_UNSURE;
		}
		return;
	}
}

void
estimate_key(struct output *out)
{
	const struct builder *builder = &out->builder;
	uint8_t *at = out->probes + out->probe_bytes;

	if (sample_point(builder->last_hash, builder->index.sample_unit) < out->charge_max &&
	    !(route_is_blank(out) && shape_is_last(out->shape, out->table->level))) {
		at = mempcpy(at, &builder->last_hash, sizeof(uint64_t));
		at = mempcpy(at, &builder->last_key, sizeof(uint32_t) + builder->last_key.len);
		out->probe_bytes = (uint32_t)(at - out->probes);
	}
}

void
estimate_keys(struct output *out)
{
	for (const uint8_t *at = out->probes; at < out->probes + out->probe_bytes;) {
		struct key key = {at + sizeof(uint64_t) + sizeof(uint32_t),
				  load_u32(at + sizeof(uint64_t))};

		estimate_probe(out, key, load_u64(at));
		at = key.bytes + key.len;
	}
	out->probe_bytes = 0;
	out->charge_max = out->shape->charge_max;
}
