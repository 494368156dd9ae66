/* SPDX-License-Identifier: BSD-3-Clause */

/* A segment's records in order, read ahead through one window. */

#ifndef LWCKV_DTABLE_CURSOR_H
#define LWCKV_DTABLE_CURSOR_H

#include "dtable/seek.h"
#include "util/merge.h"

struct segment_cursor {
	struct source source;
	/* Has the flow, the segment, the first key, the window and the read. */
	struct seek seek;
	struct segment *segment;
	bool seeking;
	/* Records below the first key may still come. */
	bool skipping;
	bool reading;

	/* The window holds these bytes of the segment. */
	uint32_t window_offset;
	uint32_t window_bytes;
	uint32_t read_ahead_bytes;
	uint32_t next_block;
	struct decoder entries;
	const uint8_t *value;
};

/*
 * Takes a window, which must be free, and a reference. `start` must stay valid until the first
 * record. Each read is twice the one before, from `read_ahead_bytes` on.
 */
void segment_cursor_open(struct segment_cursor *cursor, struct dtables *dtables, struct flow *flow,
			 struct segment *segment, struct key start, uint32_t read_ahead_bytes);

/* The flow must have no I/O in flight. */
void segment_cursor_close(struct segment_cursor *cursor, struct shape *shape);

#endif
