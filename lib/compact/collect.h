/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Collection of one value table. A survey reads its keys. Then, a few level-1 tables at a time, a
 * job asks the device's tree about each, moves the live values in key order, and adds a segment
 * with their new pointers. It has those tables, so no flush makes the answers stale. PM takes no
 * part: a table is collected only once PM has no pointer into it.
 */

#ifndef LWCKV_COMPACT_COLLECT_H
#define LWCKV_COMPACT_COLLECT_H

#include "compact/notes.h"
#include "dtable/lookup.h"
#include "value/fetch.h"
#include "value/survey.h"

#define COLLECT_LOOKUPS 16U
#define COLLECT_PIECES 256U
#define COLLECT_READS 16U

/* A place among the pieces of the notes that are to move. */
struct collect_place {
	uint32_t next_note;
	struct note *note;
	struct pointer_reader pointer;
	/* The pointer's present piece is still to be dealt with. */
	bool pending;
};

struct collection {
	bool active;
	struct survey survey;
	struct notes notes;

	/* A ring. The first goes on to the versions that readers see. */
	struct lookup lookups[COLLECT_LOOKUPS];
	bool answered[COLLECT_LOOKUPS];
	uint32_t first;
	uint32_t count;
	uint32_t attempts;
	/* Of the first one's key: where its notes start, its last version, and whether any moves.
	 */
	uint32_t key_notes;
	uint64_t newer_seq;
	bool key_moves;
	/* The last of the job's tables. */
	const struct table *last;

	struct collect_place reading;
	struct collect_place writing;
	struct fetch fetch;
	struct fetch_piece pieces[COLLECT_PIECES];
	struct fetch_read reads[COLLECT_READS];
	/* The pieces that were read, one after another, and how far they are written. */
	struct iovec scratch;
	uint32_t scratch_len;
	uint32_t scratch_used;
	struct collect_place batch_start;
	bool fetching;
	/* Of those pieces: some are damaged; the error of one that could not be read, or 0. */
	bool damaged;
	int read_rc;
	char read_cause[CAUSE_BYTES];

	/* Not 0: this segment could not say where the key's value is, so it is to be rewritten. */
	uint64_t damaged_segment_id;
	struct key_buf damaged_key;
};

void collection_init(struct collection *collection, const struct shape *shape,
		     struct fetcher *fetcher, struct arena *arena);

#endif
