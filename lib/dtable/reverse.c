/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A segment in descending order. A block can be read only forwards, so that is done once to mark
 * its entries. A key is then put together from its own entry and the few that have its first bytes.
 */

#include "dtable/cursor.h"

/* They lie in the seek's buffer, which is free between two seeks. */
struct mark {
	/* From the block's first entry. */
	uint16_t offset;
	/* The last entry before it that shares less with its own predecessor. */
	uint16_t parent : 15;
	/* It is the version of its key that the view sees. */
	bool counts : 1;
};

#define REVERSE_MARKS_MAX (SEEK_BUFFER_BYTES / sizeof(struct mark))

static struct mark *
reverse_marks(const struct reverse_cursor *cursor)
{
	return (struct mark *)cursor->forward.seek.buffer;
}

/* The block must be at hand. */
static struct decoder
reverse_entry(const struct reverse_cursor *cursor, uint32_t index)
{
	const struct decoder *entries = &cursor->forward.block_entries;

	return (struct decoder){entries->at + reverse_marks(cursor)[index].offset, entries->end};
}

static uint32_t
reverse_shared(const struct reverse_cursor *cursor, uint32_t index)
{
	struct decoder in = reverse_entry(cursor, index);

	return (uint32_t)decode_varint(&in);
}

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

/* For the record that the forward cursor is at. */
static int
reverse_add_mark(struct reverse_cursor *cursor, bool counts)
{
	const struct segment_cursor *forward = &cursor->forward;
	struct mark *marks = reverse_marks(cursor);
	size_t offset = (size_t)(forward->entry - forward->block_entries.at);
	uint32_t index = cursor->count, parent = index - (index > 0);

	if (index == REVERSE_MARKS_MAX || offset > UINT16_MAX) {
		return segment_damaged(forward->segment, cursor->block);
	}
	marks[cursor->count++].offset = (uint16_t)offset;
	for (uint32_t shared = reverse_shared(cursor, index);
	     parent > 0 && reverse_shared(cursor, parent) >= shared;) {
		parent = marks[parent].parent;
	}
	marks[index].parent = parent;
	marks[index].counts = counts;
	return 0;
}

static int
reverse_mark(struct reverse_cursor *cursor)
{
	struct segment_cursor *forward = &cursor->forward;
	struct cursor_keys *keys = cursor_keys(forward);
	const struct record *record = &forward->source.record;
	int rc;

	/* Of the next blocks, only the older versions of this one's last key can matter. */
	while ((cursor->count == 0 || cursor->too_new ||
		forward->entries.at < forward->entries.end) &&
	       (rc = forward->source.advance(&forward->source)) != SOURCE_END) {
		if (rc != 0) {
			return rc;
		}
		if (!key_is_below(record->key, key_of(&keys->bound))) {
			break;
		}

		/* The block may start with the older versions of a key that belongs to an earlier
		 * one. */
		bool counts = record->seq <= cursor->view &&
			      key_compare(record->key, key_of(&keys->floor)) >= 0 &&
			      !(cursor->decided && key_equal(record->key, key_of(&keys->decided)));

		if (counts) {
			key_copy(&keys->decided, record->key);
			cursor->decided = true;
		}
		cursor->too_new = record->seq > cursor->view;
		/* Such a version is the first to give. */
		if (forward->block != cursor->block && counts) {
			cursor->phase = REVERSE_AT_RECORD;
			return 0;
		}
		if (forward->block == cursor->block &&
		    (rc = reverse_add_mark(cursor, counts)) != 0) {
			return rc;
		}
	}
	cursor->phase = REVERSE_CHOOSING;
	return 0;
}

/* Puts the forward cursor at a marked entry. */
static void
reverse_decode(struct reverse_cursor *cursor, uint32_t index)
{
	struct segment_cursor *forward = &cursor->forward;
	uint8_t *key = cursor_keys(forward)->record;
	struct decoder in = reverse_entry(cursor, index);
	struct block_entry entry;

	forward->value = block_get_record(&in, &entry, &forward->source.record);
	forward->source.record.key.len = entry.shared + entry.rest.len;
	memcpy(key + entry.shared, entry.rest.bytes, entry.rest.len);
	for (uint32_t missing = entry.shared; missing > 0; missing = entry.shared) {
		index = reverse_marks(cursor)[index].parent;
		in = reverse_entry(cursor, index);
		block_get_entry(&in, &entry);
		memcpy(key + entry.shared, entry.rest.bytes, missing - entry.shared);
	}
}

static int
reverse_choose(struct reverse_cursor *cursor)
{
	struct segment_cursor *forward = &cursor->forward;
	struct cursor_keys *keys = cursor_keys(forward);

	while (cursor->count > 0 && !reverse_marks(cursor)[cursor->count - 1].counts) {
		cursor->count--;
	}
	if (cursor->count == 0) {
		key_copy(&keys->bound, key_of(&keys->floor));
		cursor->phase = REVERSE_SEEKING;
		return keys->floor.len == 0 ? SOURCE_END : 0;
	}
	if (forward->block != cursor->block) {
		segment_cursor_rewind(forward, cursor->block);
		cursor->phase = REVERSE_RETURNING;
		return 0;
	}
	reverse_decode(cursor, --cursor->count);
	cursor->phase = REVERSE_AT_RECORD;
	return 0;
}

/* Takes the block again, after a look beyond it. */
static int
reverse_return(struct reverse_cursor *cursor)
{
	int rc = cursor->forward.source.advance(&cursor->forward.source);

	cursor->phase = rc == 0 ? REVERSE_CHOOSING : REVERSE_RETURNING;
	return rc;
}

static int
reverse_step(struct reverse_cursor *cursor)
{
	static int (*const phases[])(struct reverse_cursor *) = {
		[REVERSE_SEEKING] = reverse_seek,
		[REVERSE_MARKING] = reverse_mark,
		[REVERSE_CHOOSING] = reverse_choose,
		[REVERSE_RETURNING] = reverse_return,
	};
	int rc = 0;

	while (rc == 0 && cursor->phase != REVERSE_AT_RECORD) {
		rc = phases[cursor->phase](cursor);
	}
	if (rc == 0) {
		cursor->source.record = cursor->forward.source.record;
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
