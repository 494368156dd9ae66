/* SPDX-License-Identifier: BSD-3-Clause */

/* Sends the output to the tables that its keys belong to, and divides those that can be cut. */

#include "merge/output.h"

static bool
route_passes(const struct table *table, struct key key)
{
	return table->next != NULL && key_compare(key, table->next->lower) >= 0;
}

static bool
route_can_cut(const struct output *out)
{
	return out->cuts_left > 0 && route_is_blank(out) &&
	       out->cut_key_bytes + KEY_BYTES_MAX + 8 <= EDIT_KEYS_BYTES;
}

static void
route_cut(struct output *out, struct key key)
{
	edit_cut(out->edit, key);
	out->cuts_left--;
	out->cut_key_bytes += key.len + 8;
	out->part_weight = 0;
	out->table_is_new = true;
	out->table_segments_left = TABLE_SEGMENTS_MAX;
}

static void
route_enter(struct output *out, struct table *table)
{
	out->table = table;
	out->table_is_new = out->plan->source != NULL && table == out->plan->source &&
			    out->plan->kept_segments == 0;
	out->table_segments_left = TABLE_SEGMENTS_MAX - route_older_segments(out);
	out->part_weight = 0;
	out->loop->retention.bottom =
		shape_is_last(out->shape, table->level) && route_is_blank(out);
}

void
route_begin(struct output *out)
{
	const struct plan *plan = out->plan;

	route_enter(out, plan->target);
	out->cuts_left = plan->cuts;
	out->segments_left = plan->segments;
	out->cut_key_bytes = 0;
	if (plan->source != NULL) {
		edit_select(out->edit, plan->source->level, plan->source->lower);
		edit_clear(out->edit, plan->kept_segments);
	}
	edit_select(out->edit, out->table->level, out->table->lower);
	/* An empty table stays empty outside the source's range, for other sources to divide. */
	if (plan_descends(plan) && route_can_cut(out) &&
	    key_compare(plan->source->lower, out->table->lower) > 0) {
		route_cut(out, plan->source->lower);
	}
}

static bool
route_part_is_full(const struct output *out, uint64_t open_weight)
{
	/* A push-down keeps one cut for the end of its range. */
	return out->part_weight + open_weight >= out->plan->part_weight && route_can_cut(out) &&
	       (!plan_descends(out->plan) || out->cuts_left > 1);
}

bool
route_ends_segment(const struct output *out, const struct record *record)
{
	uint64_t weight = builder_weight(&out->builder);

	return route_passes(out->table, record->key) || route_part_is_full(out, weight) ||
	       index_is_full(&out->builder.index) || weight >= out->shape->geometry->table_bytes;
}

void
route_to(struct output *out, struct key key)
{
	while (route_passes(out->table, key)) {
		edit_next(out->edit);
		route_enter(out, out->table->next);
	}
	if (out->part_weight > 0 && route_part_is_full(out, 0)) {
		route_cut(out, key_separator(key_of(&out->loop->inputs.previous), key));
	}
}

void
route_end(struct output *out)
{
	struct key end = plan_descends(out->plan) ? table_upper(out->plan->source) : KEY_LOWEST;

	if (end.len > 0 && route_can_cut(out) && !route_passes(out->table, end)) {
		route_cut(out, end);
	}
}
