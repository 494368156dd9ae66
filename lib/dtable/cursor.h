/* SPDX-License-Identifier: BSD-3-Clause */

/* A segment's records in order, read ahead through one window. */

#ifndef LWCKV_DTABLE_CURSOR_H
#define LWCKV_DTABLE_CURSOR_H

#include "dtable/seek.h"
#include "util/merge.h"

struct segment_cursor;

/*
 * Hears of keys that a segment may have held and cannot give, from `lower` to below `upper`; an
 * empty key is no bound. `rc` is -EBADMSG or DEVICE_UNREADABLE, with the cause. If it returns 0,
 * the cursor goes on after them.
 */
typedef int (*cursor_loss_fn)(void *arg, const struct segment_cursor *cursor, struct key lower,
			      struct key upper, int rc);

struct segment_cursor {
	struct source source;
	/* Has the flow, the segment, the first key and the read. */
	struct seek seek;
	uint8_t *window;
	struct segment *segment;
	/* The opener may set these. Without the first, damage is an error. */
	cursor_loss_fn on_loss;
	void *on_loss_arg;
	/* Its own, if it leaves the store's thread. */
	struct codec *codec;
	/* After the last record, the index is read and checked too. */
	bool checks_index;
	/* It stays on the store's thread, and uses the blocks in PM. */
	bool cached;

	/* It has gone to the device for data. */
	bool has_read;
	bool seeking;
	/* Records below the first key may still come. */
	bool skipping;
	bool reading;
	/* It is looking in the index for the block at `lost_offset`. */
	bool locating;
	uint32_t lost_offset;
	/* Not 0: that block, or its index, could not be read at this byte of the device. */
	uint64_t unreadable_at;
	uint32_t attempts;

	/* The window holds these bytes of the segment. */
	uint32_t window_offset;
	uint32_t window_bytes;
	/* The read in flight is of those from here on. */
	uint32_t read_offset;
	uint32_t read_ahead_bytes;
	uint32_t next_block;
	/* The block that was taken last, or UINT32_MAX once the window has moved. */
	uint32_t block;
	uint32_t block_end;
	struct decoder block_entries;
	struct decoder entries;
	/* Of the record. */
	const uint8_t *entry;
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

/* The same segment from its end, with each key's version at the view alone. */
struct reverse_cursor {
	struct source source;
	struct segment_cursor forward;
	/* The opener may set it, and the forward cursor's argument. Without it damage is an error.
	 */
	cursor_loss_fn on_loss;
	uint64_t view;
	enum {
		REVERSE_SEEKING,
		REVERSE_MARKING,
		REVERSE_CHOOSING,
		REVERSE_RETURNING,
		REVERSE_AT_RECORD
	} phase;
	/* The block's offset, and its records that are still to come. */
	uint32_t block;
	uint32_t count;
	bool decided;
	/* The view does not see the record that was marked last. */
	bool too_new;
};

/* Once `forward` is open at the start. It gives the keys below `end`; the empty key is no end. */
void reverse_cursor_init(struct reverse_cursor *cursor, struct key end, uint64_t view);

/* The rest is shared by the two cursors' files. */

struct cursor_keys {
	uint8_t record[KEY_BYTES_MAX];
	union {
		struct {
			struct key_buf lost_lower;
			struct key_buf child;
		};
		struct {
			struct key_buf bound;
			struct key_buf floor;
			struct key_buf decided;
		};
	};
};
SPDK_STATIC_ASSERT(sizeof(struct cursor_keys) <= WINDOW_KEYS_BYTES, "too small");

static inline struct cursor_keys *
cursor_keys(const struct segment_cursor *cursor)
{
	return (struct cursor_keys *)(cursor->window + WINDOW_DATA_BYTES + SEEK_BUFFER_BYTES);
}

/* Its next record is the first of the block at this offset. */
void segment_cursor_rewind(struct segment_cursor *cursor, uint32_t block);

#endif
