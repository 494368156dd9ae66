/* SPDX-License-Identifier: BSD-3-Clause */

/* A segment's records in order, read ahead through one window. */

#ifndef LWCKV_DTABLE_CURSOR_H
#define LWCKV_DTABLE_CURSOR_H

#include "dtable/seek.h"
#include "util/merge.h"

struct segment_cursor;

/*
 * Hears of keys that a segment may have held and cannot give, from `lower` to below `upper`; an
 * empty key is no bound. If it returns 0, the cursor goes on after them.
 */
typedef int (*cursor_loss_fn)(void *arg, const struct segment_cursor *cursor, struct key lower,
			      struct key upper);

struct segment_cursor {
	struct source source;
	/* Has the flow, the segment, the first key, the window and the read. */
	struct seek seek;
	struct segment *segment;
	/* The opener may set these. Without the first, damage is an error. */
	cursor_loss_fn on_loss;
	void *on_loss_arg;
	/* After the last record, the index is read and checked too. */
	bool checks_index;

	bool seeking;
	/* Records below the first key may still come. */
	bool skipping;
	bool reading;
	/* It is looking in the index for the block at `lost_offset`. */
	bool locating;
	uint32_t lost_offset;
	uint32_t attempts;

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
