/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sends the output to the tables that its keys belong to, and divides those that can be cut.
 *
 * Keys that come in order would all land in one table, which would be divided again and again. So
 * where a series was still growing, an empty table is cut off for the keys to come. They fill
 * tables of their own there, and are written once.
 */

#include "merge/output.h"
#include "util/tuning.h"

static bool
route_passes(const struct table *table, struct key key)
{
	return table->next != NULL && key_compare(key, table->next->lower) >= 0;
}

static bool
route_can_cut(const struct output *out, uint32_t cuts_left)
{
	return cuts_left > 0 && route_is_blank(out) &&
	       out->cut_key_bytes + KEY_BYTES_MAX + 8 <= EDIT_KEYS_BYTES;
}

/* Uses one of these cuts, if there is one and the key lies inside the part. */
static void
route_cut(struct output *out, uint32_t *cuts_left, struct key key)
{
	if (!route_can_cut(out, *cuts_left) || key.len > KEY_BYTES_MAX ||
	    key_compare(key, key_of(&out->part_lower)) <= 0 || route_passes(out->table, key)) {
		return;
	}
	edit_cut(out->edit, key);
	key_copy(&out->part_lower, key);
	--*cuts_left;
	out->cut_key_bytes += key.len + 8;
	out->part_weight = 0;
	out->table_is_new = true;
	out->table_segments_left = TABLE_SEGMENTS_MAX;
}

static void
route_enter(struct output *out, struct table *table)
{
	out->table = table;
	out->table_is_new = table == out->plan->source && table->segment_count > 0 &&
			    out->plan->kept_segments == 0;
	out->table_segments_left = TABLE_SEGMENTS_MAX - route_older_segments(out);
	key_copy(&out->part_lower, table->lower);
	out->part_weight = 0;
	out->own_stream = STREAM_NONE;
	out->series = (struct series){};
	out->after_series = false;
	out->loop->retention.bottom =
		shape_is_last(out->shape, table->level) && route_is_blank(out);
}

static uint64_t
route_newest_seq(const struct plan *plan)
{
	uint64_t newest = 0;

	for (uint32_t i = 0; i < plan->run_count; i++) {
		newest = spdk_max(newest, plan->runs[i]->summary.newest_seq);
	}
	for (uint32_t i = 0; plan->source != NULL && i < plan->source->segment_count; i++) {
		newest = spdk_max(newest, plan->source->segments[i]->info.newest_seq);
	}
	return newest;
}

void
route_begin(struct output *out)
{
	const struct plan *plan = out->plan;

	route_enter(out, plan->target);
	out->cuts_left = plan->cuts;
	out->series_cuts_left = plan->series_cuts;
	out->newest_seq = route_newest_seq(plan);
	out->segments_left = plan->segments;
	out->cut_key_bytes = 0;
	if (plan->source != NULL) {
		edit_select(out->edit, plan->source->level, plan->source->lower);
		edit_clear(out->edit, plan->kept_segments);
	}
	edit_select(out->edit, out->table->level, out->table->lower);
	/* An empty table stays empty outside the source's range, for other sources to divide. */
	if (plan_descends(plan)) {
		route_cut(out, &out->cuts_left, plan->source->lower);
	}
}

/* Whether the output is in a series that was still growing, and is worth tables of its own. */
static bool
route_has_series(const struct output *out)
{
	return out->series.direction != 0 && series_is_recent(&out->series, out->newest_seq) &&
	       route_can_cut(out, out->series_cuts_left) &&
	       output_weight(out) - out->series.weight_before >= plan_series_weight(out->plan);
}

static bool
route_in_series(const struct output *out)
{
	return out->series.direction != 0 && out->series_cuts_left > 0;
}

static bool
route_part_is_full(const struct output *out, uint64_t open_weight)
{
	uint64_t weight = out->part_weight + open_weight;

	if (route_in_series(out)) {
		return weight >= out->shape->geometry->table_bytes * REWRITE_PART_PERCENT / 100 &&
		       route_can_cut(out, out->series_cuts_left);
	}
	/* A push-down keeps one cut for the end of its range. */
	return weight >= out->plan->part_weight && route_can_cut(out, out->cuts_left) &&
	       (!plan_descends(out->plan) || out->cuts_left > 1);
}

static bool
route_leaves_series(const struct output *out, const struct record *next)
{
	return (next == NULL || series_ends_at(&out->series, next->seq) ||
		route_passes(out->table, next->key)) &&
	       route_has_series(out);
}

bool
route_ends_segment(const struct output *out, const struct record *record)
{
	uint64_t weight = builder_weight(&out->builder);

	return route_passes(out->table, record->key) || route_part_is_full(out, weight) ||
	       index_is_full(&out->builder.index) || weight >= out->shape->geometry->table_bytes ||
	       (spdk_unlikely(out->series.direction != 0) && route_leaves_series(out, record));
}

void
route_add(struct output *out, const struct record *next)
{
	struct series *series = &out->series;
	struct key_buf after;

	/* Falling keys grow before their start. */
	if (series->direction < 0 && series->keys_before == out->keys_before &&
	    route_has_series(out)) {
		route_cut(out, &out->series_cuts_left, key_of(&out->first_key));
		out->part_weight = builder_weight(&out->builder);
	}
	edit_add(out->edit, &out->builder.info);
	out->segments_left--;
	out->table_segments_left--;
	if (!route_leaves_series(out, next)) {
		return;
	}
	/* Rising ones grow after their end, and so would falling ones that follow. */
	if (series->direction > 0 || (next != NULL && !route_passes(out->table, next->key))) {
		key_copy_successor(&after, key_of(&out->builder.last_key));
		route_cut(out, &out->series_cuts_left, key_of(&after));
	}
	out->after_series = series->direction > 0;
	series->direction = 0;
	series->block_keys = 0;
}

void
route_to(struct output *out, struct key key)
{
	while (route_passes(out->table, key)) {
		edit_next(out->edit);
		route_enter(out, out->table->next);
	}
	if (out->after_series) {
		route_cut(out, &out->series_cuts_left, key);
	} else if (out->part_weight > 0 && route_part_is_full(out, 0)) {
		route_cut(out, route_in_series(out) ? &out->series_cuts_left : &out->cuts_left,
			  key_separator(key_of(&out->loop->inputs.previous), key));
	}
	out->after_series = false;
}

void
route_end(struct output *out)
{
	if (plan_descends(out->plan)) {
		route_cut(out, &out->cuts_left, table_upper(out->plan->source));
	}
}
