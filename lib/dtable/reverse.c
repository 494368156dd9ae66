/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A segment in descending order. Blocks can be read only forwards, so each is read once to mark the
 * records that count, and then again up to each of them.
 */

#include "dtable/cursor.h"

static struct reverse_cursor *
reverse_of(struct source *source)
{
	return SPDK_CONTAINEROF(source, struct reverse_cursor, source);
}

/* Finds the last block that can have a key below the bound. */
static int
reverse_seek(struct reverse_cursor *cursor)
{
	struct segment_cursor *forward = &cursor->forward;
	struct cursor_keys *keys = cursor_keys(forward);
	struct seek *seek = &forward->seek;

	if (!forward->seeking) {
		seek_init(seek, seek->dtables, seek->flow, forward->segment, key_of(&keys->bound),
			  seek->buffer);
		seek->floor = &keys->floor;
		forward->seeking = true;
	}

	int rc = seek_run(seek);

	/* Whatever the index says, the way leads down. */
	if (rc == 0 && seek->span.offset >= cursor->block) {
		return segment_damaged(forward->segment, forward->segment->info.root_offset);
	}
	if (rc == 0) {
		forward->seeking = false;
		cursor->block = seek->span.offset;
		cursor->count = cursor->decided = cursor->too_new = 0;
		segment_cursor_rewind(forward, cursor->block);
		cursor->phase = REVERSE_MARKING;
	}
	return rc;
}

static int
reverse_mark(struct reverse_cursor *cursor)
{
	struct segment_cursor *forward = &cursor->forward;
	struct cursor_keys *keys = cursor_keys(forward);
	const struct record *record = &forward->source.record;
	int rc;

	while ((rc = forward->source.advance(&forward->source)) == 0 &&
	       key_is_below(record->key, key_of(&keys->bound))) {
		if (cursor->count == 8 * sizeof(keys->marks)) {
			return segment_damaged(forward->segment, cursor->block);
		}

		/* The block may start with the older versions of a key that belongs to an earlier
		 * one. */
		bool counts = record->seq <= cursor->view &&
			      key_compare(record->key, key_of(&keys->floor)) >= 0 &&
			      !(cursor->decided && key_equal(record->key, key_of(&keys->decided)));
		uint8_t bit = 1U << cursor->count % 8, *marks = &keys->marks[cursor->count++ / 8];

		*marks = counts ? *marks | bit : *marks & ~bit;
		if (counts) {
			key_copy(&keys->decided, record->key);
			cursor->decided = true;
		}
		cursor->too_new = record->seq > cursor->view;
	}

	/* Of the next block, only the older versions of this one's last key can matter. */
	bool beyond = forward->block == UINT32_MAX && forward->next_block > cursor->block;

	if (rc == STEP_BLOCKED || (rc < 0 && (!beyond || cursor->too_new))) {
		return rc;
	}
	cursor->phase = REVERSE_CHOOSING;
	return 0;
}

static int
reverse_choose(struct reverse_cursor *cursor)
{
	struct cursor_keys *keys = cursor_keys(&cursor->forward);

	while (cursor->count > 0) {
		cursor->count--;
		if (keys->marks[cursor->count / 8] & 1U << cursor->count % 8) {
			segment_cursor_rewind(&cursor->forward, cursor->block);
			cursor->steps = cursor->count + 1;
			cursor->phase = REVERSE_STEPPING;
			return 0;
		}
	}
	key_copy(&keys->bound, key_of(&keys->floor));
	cursor->phase = REVERSE_SEEKING;
	return keys->floor.len == 0 ? SOURCE_END : 0;
}

static int
reverse_step(struct reverse_cursor *cursor)
{
	struct source *forward = &cursor->forward.source;
	int rc = 0;

	while (rc == 0 && cursor->phase != REVERSE_STEPPING) {
		rc = cursor->phase == REVERSE_SEEKING	? reverse_seek(cursor)
		     : cursor->phase == REVERSE_MARKING ? reverse_mark(cursor)
							: reverse_choose(cursor);
	}
	while (rc == 0 && cursor->steps > 0 && (rc = forward->advance(forward)) == 0) {
		cursor->steps--;
	}
	if (rc == 0) {
		cursor->source.record = forward->record;
		cursor->phase = REVERSE_CHOOSING;
	}
	return rc;
}

/* Gives up the block, or without the index all the rest. */
static int
reverse_lose(struct reverse_cursor *cursor, int rc)
{
	struct segment_cursor *forward = &cursor->forward;
	struct cursor_keys *keys = cursor_keys(forward);

	if (cursor->phase == REVERSE_SEEKING) {
		keys->floor.len = 0;
	}
	cursor->count = 0;
	cursor->phase = REVERSE_CHOOSING;
	return cursor->on_loss(forward->on_loss_arg, forward, key_of(&keys->floor),
			       key_of(&keys->bound), rc);
}

static int
reverse_advance(struct source *source)
{
	struct reverse_cursor *cursor = reverse_of(source);
	int rc;

	while ((rc = reverse_step(cursor)) < 0 && rc != STEP_BLOCKED && cursor->on_loss != NULL &&
	       (rc = reverse_lose(cursor, rc)) == 0) {
	}
	return rc;
}

static int
reverse_copy_value(struct source *source, void *to)
{
	struct source *forward = &reverse_of(source)->forward.source;

	return forward->copy_value(forward, to);
}

void
reverse_cursor_init(struct reverse_cursor *cursor, struct key end, uint64_t view)
{
	cursor->source = (struct source){.advance = reverse_advance,
					 .copy_value = reverse_copy_value,
					 .rank = cursor->forward.source.rank};
	cursor->on_loss = NULL;
	cursor->view = view;
	cursor->phase = REVERSE_SEEKING;
	cursor->block = UINT32_MAX;
	key_copy(&cursor_keys(&cursor->forward)->bound, end);
}
