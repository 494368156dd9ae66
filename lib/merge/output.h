/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The sink that writes segments. It routes each key to the table that takes it, divides the tables
 * that can be cut, and describes all that in an edit. On a worker it returns STEP_BLOCKED wherever
 * it needs the store's thread.
 */

#ifndef LWCKV_MERGE_OUTPUT_H
#define LWCKV_MERGE_OUTPUT_H

#include "dtable/builder.h"
#include "merge/loop.h"
#include "merge/series.h"
#include "plan/plan.h"
#include "value/ledger.h"

#define OUTPUT_PROBE_BYTES (16U << 10)

struct output {
	/* The owner sets these once. */
	struct shape *shape;
	struct space *space;
	uint64_t *next_id;
	const struct plan *plan;
	struct flow *flow;
	struct loop *loop;
	struct edit *edit;
	struct ledger *ledger;
	struct room *room;

	/* The stream of tables that have none of their own; 0 is that of their level. */
	uint64_t shared_stream;
	/* Its pointers stand for values that were counted where they lay before. */
	bool moves_values;

	struct stream_writer writer;
	struct builder builder;
	bool building;
	bool finishing;
	/* What it holds until the job ends, and the weight of its whole segments. */
	struct extent *extents;
	uint32_t extent_count;
	uint64_t weight;
	struct losses *losses;

	/* The target that takes the records now, and the part of it if it is being divided. */
	struct table *table;
	bool table_is_new;
	struct key_buf part_lower;
	uint64_t part_weight;
	uint32_t cuts_left;
	uint32_t cut_key_bytes;
	/* The segments that it may still add: in all, and to this table or part. */
	uint32_t segments_left;
	uint32_t table_segments_left;

	/* The keys in order that it is at, if any; the cuts that are left for such; the inputs'
	 * newest version. */
	struct series series;
	uint32_t series_cuts_left;
	uint64_t newest_seq;
	/* The segment that was finished last ended a series, so the next one starts a table. */
	bool after_series;
	/* Of the open segment: its first key, the keys before that, and its own stream. */
	struct key_buf first_key;
	uint64_t keys_before;
	uint64_t own_stream;

	/* Keys that are still to be looked up in older samples: hash, length and bytes of each. */
	uint8_t probes[OUTPUT_PROBE_BYTES + 12 + KEY_BYTES_MAX];
	uint32_t probe_bytes;
	uint32_t charge_max;
};

/* Once the first fields are set. */
void output_init(struct output *out, struct dtables *dtables, struct arena *arena);

/* Before the loop: starts the edit. After it: ends the edit. */
void output_begin(struct output *out, uint64_t shared_stream, bool moves_values);
void output_end(struct output *out);

/* The parts of a loop's sink. */
int output_key(struct output *out, const struct record *record);
int output_keep(struct output *out, struct source *source);
void output_drop(struct output *out, struct source *source);
int output_finish(struct output *out);

/* Records these keys as lost, up to that version. Not on a worker. */
int output_lose(struct output *out, struct key lower, struct key upper, uint64_t seq);

/* Takes over the extents that the writer has filled. */
void output_keep_extents(struct output *out);

/* On the store's thread: adds what the keys so far make dead to the open segment. */
void estimate_keys(struct output *out);

/* The rest is shared by the output's files. */

/* Notes the key that was just added, if it may be in an older sample. There must be room. */
void estimate_key(struct output *out);

void route_begin(struct output *out);
/* Whether the record, the first of its key, belongs in a new segment. */
bool route_ends_segment(const struct output *out, const struct record *record);
/* Adds the finished segment to the edit. `next` is the record after it, or NULL. */
void route_add(struct output *out, const struct record *next);
/* With no segment open: moves on to the table that takes the key, or cuts a new one for it. */
void route_to(struct output *out, struct key key);
void route_end(struct output *out);

/* Of all its segments, the open one too. */
static inline uint64_t
output_weight(const struct output *out)
{
	return out->weight + (out->building && !out->finishing ? builder_weight(&out->builder) : 0);
}

/* How many segments of the current target stay. */
static inline uint32_t
route_older_segments(const struct output *out)
{
	return out->table == out->plan->source ? out->plan->kept_segments
					       : out->table->segment_count;
}

/* Whether the current target holds nothing that stays, so that it can be cut. */
static inline bool
route_is_blank(const struct output *out)
{
	return route_older_segments(out) == 0;
}

#endif
