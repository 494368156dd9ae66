/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A census: what the live records of a range count for, from a sample. It takes the range's runs
 * and segments at one moment, draws records from them evenly, and asks the store whether each is
 * still its key's value. So deletes, overwrites, lifetimes and large values need no rule of their
 * own. It makes more such passes while the draws differ too much for their mean to be trusted.
 */

#ifndef LWCKV_READ_CENSUS_H
#define LWCKV_READ_CENSUS_H

#include "read/read.h"

/* Of the tables inside the range. All of those at its ends are taken. */
#define CENSUS_INNER_SEGMENTS 512U
#define CENSUS_SEGMENTS (CENSUS_INNER_SEGMENTS + 1 + 2 * LEVELS_MAX * TABLE_SEGMENTS_MAX)
#define CENSUS_BLOCK_RECORDS 4U

/* Marks at even steps along a line, each moved by chance within its step. */
struct comb {
	double step;
	/* The start of the next mark's step, and the mark, from where the line has come to. */
	double start;
	double mark;
	uint64_t random;
};

/* What the draws of one pass, from the buffer or from the device, have counted. */
struct spread {
	double draws;
	double sum;
	double squares;
	/* Of the draw in progress. */
	double charge;
	/* The large values of the runs or segments that are all in the range, until a draw meets
	 * one. */
	double unmet_bytes;
};

struct census_segment {
	struct segment *segment;
	/* How many like it it stands for. */
	double factor;
	/* Of its data in the range. If it may have other keys, that is still to be found. */
	uint32_t bytes;
	bool at_end;
};

struct census {
	struct lwckv_store *store;
	struct flow *flow;
	struct bounds keys;
	uint64_t time_ms;
	/* Sums over the passes so far. */
	double charge;
	double records;
	double variance;
	uint32_t passes;
	uint32_t passes_wanted;
	struct spread spread;
	struct comb comb;
	/* The run or the segment that it is at. */
	uint32_t next;

	struct run **runs;
	uint32_t run_count;
	uint64_t buffer_records;
	double buffer_large_bytes;
	struct entry entries[LEAF_ENTRIES_MAX];

	struct census_segment segments[CENSUS_SEGMENTS];
	uint32_t segment_count;
	double device_bytes;
	double device_weight;
	double device_large_bytes;
	struct lookup lookup;
	struct key_buf floor;
	struct draw draw;
	enum {
		CENSUS_IDLE,
		CENSUS_SEEKING_START,
		CENSUS_SEEKING_END,
		CENSUS_READING,
		CENSUS_PICKED,
		CENSUS_LOOKING_UP,
	} phase;
	/* Those of the block that are still to be looked up, and how many each stands for. */
	struct census_pick {
		struct record record;
		struct key_buf key;
		double factor;
	} picks[CENSUS_BLOCK_RECORDS];
	uint32_t pick_count;
	/* How many blocks it stands for. */
	double block_factor;
	/* A read has failed. */
	bool unread;
};

static inline double
comb_dice(struct comb *comb)
{
	comb->random++;
	return (double)(XXH3_64bits(&comb->random, sizeof(comb->random)) >> 11) / (1ULL << 53);
}

static inline void
comb_next(struct comb *comb)
{
	comb->start += comb->step;
	comb->mark = comb->start + comb->step * comb_dice(comb);
}

static inline void
comb_begin(struct comb *comb, double step)
{
	comb->step = step;
	comb->start = -step;
	comb_next(comb);
}

/* After the marks of a stretch of this length. */
static inline void
comb_pass(struct comb *comb, double length)
{
	comb->start -= length;
	comb->mark -= length;
}

/* Whether a record is a put in the range that has not expired, and no range tombstone covers. */
bool census_may_count(const struct census *census, const struct record *record);

static inline double
census_charge(const struct record *record)
{
	return (double)(record->key.len + record_size(record) + RECORD_CHARGE_BYTES);
}

/* A live record that stands for so many. */
static inline void
census_count(struct census *census, const struct record *record, double factor)
{
	census->records += factor;
	census->charge += factor * census_charge(record);
	census->spread.charge += factor * census_charge(record);
}

/* Each record that a draw comes to, live or not. */
static inline void
spread_meet(struct spread *spread, const struct record *record)
{
	if (record->kind == RECORD_POINTER || record->flags & RECORD_STAGED) {
		spread->unmet_bytes = 0;
	}
}

static inline void
spread_end_draw(struct spread *spread)
{
	spread->draws++;
	spread->sum += spread->charge;
	spread->squares += spread->charge * spread->charge;
	spread->charge = 0;
}

/* Of a result that leaves records out. Damaged ones count for nothing, but these may be there. */
static inline void
census_note(struct census *census, int rc)
{
	census->unread |= rc == DEVICE_UNREADABLE || rc == -EIO;
}

/*
 * For the buffer and for the device: takes what may have keys of the range; as a step, finds how
 * much of that lies in it; as a step after comb_begin(), draws from it; lets go of it. Damage
 * leaves some records out.
 */
void census_take_runs(struct census *census);
int census_size_runs(struct census *census);
int census_draw_runs(struct census *census);
void census_drop_runs(struct census *census);

void census_take_segments(struct census *census);
int census_size_segments(struct census *census);
int census_draw_segments(struct census *census);
void census_drop_segments(struct census *census);

#endif
