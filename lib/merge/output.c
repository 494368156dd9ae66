/* SPDX-License-Identifier: BSD-3-Clause */

#include "merge/output.h"

#include "dtable/cursor.h"
#include "util/tuning.h"

#define OUTPUT_STREAM_RANGES_MAX (STREAM_OWN_MIN / (LEVELS_MAX + 2))

void
output_init(struct output *out, struct dtables *dtables, struct arena *arena)
{
	const struct geometry *geometry = out->shape->geometry;

	out->losses = arena_take_sparse(arena, 1, sizeof(*out->losses));
	out->extents = arena_take_sparse(
		arena, (geometry_outputs_max(geometry) + 1UL) * STREAM_EXTENTS_MAX,
		sizeof(*out->extents));
	builder_init(&out->builder, &out->writer, dtables, geometry, arena);
}

void
output_begin(struct output *out, uint64_t shared_stream, bool moves_values)
{
	out->shared_stream = shared_stream;
	out->moves_values = moves_values;
	out->building = out->finishing = false;
	out->weight = out->probe_bytes = out->losses->count = out->losses->used_bytes = 0;
	out->loop->retention.losses[0] = out->losses;
	route_begin(out);
}

void
output_end(struct output *out)
{
	assert(!out->building && out->writer.extent_count == 0);
	route_end(out);
	edit_losses(out->edit, out->losses);
}

int
output_lose(struct output *out, struct key lower, struct key upper, uint64_t seq)
{
	uint32_t before = out->losses->used_bytes;

	assert(!out->flow->away);
	if (out->shape->losses->used_bytes + out->space->reserved.loss_bytes + LOSS_BYTES_MAX >
	    EDIT_LOSSES_BYTES) {
		return fail(-EBADMSG,
			    "the data is damaged in too many places: export what can be read");
	}
	losses_add(out->losses, lower, upper, seq);
	space_acquire(out->space, out->room,
		      (struct room){.loss_bytes = out->losses->used_bytes - before});
	return 0;
}

static int
output_lose_record(struct output *out, const struct record *record)
{
	struct key_buf upper;

	if (out->flow->away) {
		return STEP_BLOCKED;
	}
	key_copy_successor(&upper, record->key);
	out->building = out->builder.info.records > 0;
	return output_lose(out, record->key, key_of(&upper), record->seq);
}

/*
 * Data of like lifetime shares a stream, so each level has one. Flushes come in any order: where
 * they go straight to the last level, each part of the key space gets a stream, whose zones die
 * together when the sweep has passed.
 */
static uint64_t
output_level_stream(const struct output *out)
{
	const struct level *level = &out->shape->levels[out->shape->top];
	const struct zones *zones = out->writer.zones;
	uint64_t ranges = clamp(spdk_min(zones->active_max - 3, zones->count / STREAM_RANGE_ZONES),
				1, OUTPUT_STREAM_RANGES_MAX);
	uint64_t range = shape_depth(out->shape) > 1
				 ? 0
				 : level_find(level, out->table->lower) * ranges / level->count;

	return out->table->level + 1 + range * (LEVELS_MAX + 2);
}

static int
output_begin_segment(struct output *out, struct key key)
{
	if (out->flow->away) {
		return STEP_BLOCKED;
	}

	/* A table that is new or emptied gets its stream from the zone, once it is committed. Those
	 * of a series take no appends, so they share one. */
	if (out->series.direction == 0 || out->own_stream == STREAM_NONE) {
		out->own_stream =
			out->table_is_new ? out->shape->next_stream++ : out->table->stream;
	}

	bool rewritten =
		out->plan->source == out->table && out->plan->run_count == 0 && route_is_blank(out);

	/* An edit that cannot be applied must never reach the manifest. */
	if (out->segments_left == 0 || out->table_segments_left == 0) {
		return fail(-ENOSPC, "the store has too many segments");
	}
	stream_begin(&out->writer, out->own_stream,
		     out->shared_stream != 0 ? out->shared_stream : output_level_stream(out));
	builder_begin(&out->builder, (*out->next_id)++, out->shape->salt,
		      out->loop->retention.time_ms);
	out->builder.info.flags = rewritten ? SEGMENT_REWRITTEN : 0;
	out->builder.info.erased_seq = out->loop->retention.purged_seq;
	key_copy(&out->first_key, key);
	out->keys_before = out->series.keys;
	out->building = true;
	return 0;
}

void
output_keep_extents(struct output *out)
{
	struct stream_writer *writer = &out->writer;

	stream_end(writer);
	for (uint32_t i = 0; i < writer->extent_count; i++) {
		out->extents[out->extent_count++] = writer->extents[i];
	}
	writer->extent_count = 0;
}

static int
output_end_segment(struct output *out, const struct record *next)
{
	if (!out->building || out->flow->away) {
		return out->building ? STEP_BLOCKED : 0;
	}
	if (!out->finishing) {
		estimate_keys(out);
		out->part_weight += builder_weight(&out->builder);
		out->weight += builder_weight(&out->builder);
		out->finishing = true;
	}

	int rc = builder_finish(&out->builder);

	if (rc == 0) {
		if (out->moves_values) {
			out->builder.info.value_bytes = out->builder.info.value_covers = 0;
		}
		route_add(out, next);
		output_keep_extents(out);
		out->building = out->finishing = false;
	}
	return rc;
}

int
output_finish(struct output *out)
{
	return output_end_segment(out, NULL);
}

int
output_key(struct output *out, const struct record *record)
{
	int rc;

	if (out->probe_bytes >= OUTPUT_PROBE_BYTES) {
		return out->flow->away ? STEP_BLOCKED : STEP_YIELD;
	}
	if (out->building && (out->finishing || route_ends_segment(out, record)) &&
	    (rc = output_end_segment(out, record)) != 0) {
		return rc;
	}
	if (!out->building) {
		route_to(out, record->key);
	}
	return 0;
}

/* Pointers from PM or from a collection have the rank 0, and are new to the segments. */
int
output_keep(struct output *out, struct source *source)
{
	const struct record *record = &source->record;
	uint64_t weight = output_weight(out);
	int rc = out->building ? 0 : output_begin_segment(out, record->key);

	if (rc != 0 || (rc = builder_add(&out->builder, source)) != 0) {
		return rc == -EBADMSG ? output_lose_record(out, record) : rc;
	}
	if (record->kind == RECORD_POINTER && source->rank == 0) {
		ledger_count(out->ledger,
			     pointer_read(out->shape->geometry, record, out->builder.value), 1);
	}
	if (record->kind == RECORD_DELETE && record->seq > out->loop->retention.bookmark) {
		out->builder.info.flags |= SEGMENT_BOOKMARKED;
	}
	if (out->loop->inputs.first_of_key) {
		estimate_key(out);
		if (out->series_cuts_left > 0) {
			series_add(&out->series, record->seq, weight);
		}
	}
	out->loop->work_bytes += record->value_bytes;
	return 0;
}

void
output_drop(struct output *out, struct source *source)
{
	const struct record *record = &source->record;

	if (record->kind == RECORD_POINTER && source->rank > 0) {
		const uint8_t *pointer =
			SPDK_CONTAINEROF(source, struct segment_cursor, source)->value;

		ledger_count(out->ledger, pointer_read(out->shape->geometry, record, pointer), -1);
	}
	out->loop->work_bytes += record->flags & RECORD_STAGED ? 0 : record->value_bytes;
}
