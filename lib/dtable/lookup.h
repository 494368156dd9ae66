/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds one version of a key on the device: filters and indexes in PM, and then one read. */

#ifndef LWCKV_DTABLE_LOOKUP_H
#define LWCKV_DTABLE_LOOKUP_H

#include "dtable/cursor.h"

struct lookup {
	struct shape *shape;
	struct dtables *dtables;
	struct flow *flow;
	struct query query;
	/* The caller may set it: others come first, so it takes no buffer that is scarce. */
	bool modest;
	/* Of SEEK_BUFFER_BYTES, once it has had to read. */
	uint8_t *buffer;
	uint8_t *window;
	bool seeking;
	bool reading;
	/* The segment's newest version is too new, and a cursor goes on to the older ones. */
	bool deep;
	bool in_cursor;
	bool at_record;
	/* Has the seek. */
	struct segment_cursor cursor;
	/* The segments whose filters did not rule the key out, newest first, each with a reference.
	 */
	uint32_t next;
	uint32_t count;
	struct segment *segments[LEVELS_MAX * TABLE_SEGMENTS_MAX];
};

/* It sees the segments as they are now. With a `count` of 0, as for no query, it holds nothing. */
void lookup_begin(struct lookup *lookup, struct shape *shape, struct dtables *dtables,
		  struct flow *flow, const struct query *query);

/*
 * Returns 0, -ENOENT with no cause, STEP_BLOCKED or an error. The value is valid in this turn, and
 * another call gives it again. After an error, another call reads again.
 */
int lookup_run(struct lookup *lookup, struct record *record, const uint8_t **value);

/* For one that was begun with no query, and has `buffer`: reads the block that the cursor's seek
 * has found. Returns like lookup_run(), and the entries are valid as long. */
int lookup_read_block(struct lookup *lookup, struct decoder *entries);

/* Gives it `buffer`. Returns 0 or STEP_BLOCKED. */
int lookup_take_buffer(struct lookup *lookup);

/* No read may be in flight. The first leaves it `buffer`. */
void lookup_release(struct lookup *lookup);
void lookup_end(struct lookup *lookup);

#endif
