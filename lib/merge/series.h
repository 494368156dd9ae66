/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Recognises keys that were written in order, rising or falling, among a merge's output. Their
 * versions then change in small steps, all one way, and jump where the series ends. Writers may be
 * a little out of step, and other keys may be written in between.
 */

#ifndef LWCKV_MERGE_SERIES_H
#define LWCKV_MERGE_SERIES_H

#include "spdk/stdinc.h"
#include "spdk/util.h"

#include "util/tuning.h"

/* It judges so many keys at a time. */
#define SERIES_BLOCK_KEYS 64U
/* Their versions go one way by this many mean steps at least. Random ones seldom go by three. */
#define SERIES_BLOCK_STEPS 4U

struct series {
	/* 1 if later keys were written later, -1 if earlier, 0 if this is no series yet. */
	int direction;
	uint64_t first_seq;
	uint64_t last_seq;
	/* The keys and the weight that the output had before it. */
	uint64_t keys_before;
	uint64_t weight_before;

	/* The same of the open block, and its steps together. */
	uint64_t block_seq;
	uint64_t block_weight;
	uint64_t block_steps;
	uint32_t block_keys;
	uint64_t keys;
};

static inline uint64_t
series_distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static inline uint64_t
series_span(const struct series *series)
{
	return series_distance(series->first_seq, series->last_seq);
}

/* Whether a key with this version, if it came next, would be no part of the series. */
static inline bool
series_ends_at(const struct series *series, uint64_t seq)
{
	return series->direction != 0 &&
	       series_distance(seq, series->last_seq) > series_span(series) / 2;
}

/* Whether it was still being written at that version. */
static inline bool
series_is_recent(const struct series *series, uint64_t newest_seq)
{
	return spdk_max(series->first_seq, series->last_seq) + series_span(series) / 8 >=
	       newest_seq;
}

static inline void
series_judge_block(struct series *series)
{
	uint64_t span = series_distance(series->block_seq, series->last_seq);
	bool ordered = span / SERIES_BLOCK_STEPS > series->block_steps / SERIES_BLOCK_KEYS &&
		       span <= (uint64_t)SERIES_BLOCK_KEYS * SERIES_WRITES_SHARE;
	int direction = !ordered ? 0 : series->last_seq > series->block_seq ? 1 : -1;

	if (direction != series->direction) {
		series->direction = direction;
		series->first_seq = series->block_seq;
		series->keys_before = series->keys - SERIES_BLOCK_KEYS;
		series->weight_before = series->block_weight;
	}
	series->block_keys = 0;
}

/* Takes the next key's newest version, and what the output weighed before it. */
static inline void
series_add(struct series *series, uint64_t seq, uint64_t weight)
{
	if (series_ends_at(series, seq)) {
		series->direction = 0;
		series->block_keys = 0;
	}
	if (series->block_keys++ == 0) {
		series->block_seq = series->last_seq = seq;
		series->block_weight = weight;
		series->block_steps = 0;
	}
	series->block_steps += series_distance(seq, series->last_seq);
	series->last_seq = seq;
	series->keys++;
	if (series->block_keys == SERIES_BLOCK_KEYS) {
		series_judge_block(series);
	}
}

#endif
