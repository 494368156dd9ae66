/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/cursor.h"

static uint8_t *
cursor_key_bytes(const struct segment_cursor *cursor)
{
	return cursor->seek.buffer + WINDOW_DATA_BYTES;
}

/* Makes the window hold this many bytes from the next block on. */
static int
cursor_fill(struct segment_cursor *cursor, uint32_t bytes)
{
	struct seek *seek = &cursor->seek;
	uint32_t window_end = cursor->window_offset + cursor->window_bytes;

	if (cursor->next_block + bytes > window_end && !cursor->reading) {
		uint32_t start = round_down(cursor->next_block, PAGE_BYTES);
		uint32_t kept = window_end - spdk_min(window_end, start);
		uint32_t end = spdk_max(round_up(cursor->next_block + bytes, PAGE_BYTES),
					start + kept + cursor->read_ahead_bytes);

		end = spdk_min(end, start + WINDOW_DATA_BYTES);
		end = spdk_min(end, round_up(cursor->segment->info.data_bytes, PAGE_BYTES));
		memmove(seek->buffer, seek->buffer + cursor->window_bytes - kept, kept);
		cursor->window_offset = start;
		cursor->window_bytes = end - start;
		cursor->read_ahead_bytes =
			spdk_min(2 * cursor->read_ahead_bytes, WINDOW_DATA_BYTES);
		cursor->reading = true;
		segment_read(&seek->read, seek->dtables->zones, seek->flow, cursor->segment,
			     start + kept, end - start - kept, seek->buffer + kept);
	}
	if (cursor->reading) {
		int rc = segment_read_result(&seek->read);

		if (rc != 0) {
			return rc;
		}
		cursor->reading = false;
	}
	return 0;
}

static const uint8_t *
cursor_block(const struct segment_cursor *cursor)
{
	return cursor->seek.buffer + (cursor->next_block - cursor->window_offset);
}

static int
cursor_next_block(struct segment_cursor *cursor)
{
	const struct segment *segment = cursor->segment;
	uint32_t left = segment->info.data_bytes - cursor->next_block;

	if (left == 0) {
		return SOURCE_END;
	}

	int rc = left > BLOCK_HEADER_BYTES ? cursor_fill(cursor, BLOCK_HEADER_BYTES)
					   : segment_damaged(segment, cursor->next_block);

	if (rc != 0) {
		return rc;
	}

	struct block_span span = {cursor->next_block, block_size(cursor_block(cursor))};

	if (span.bytes > spdk_min(left, BLOCK_DATA_BYTES_MAX)) {
		return segment_damaged(segment, span.offset);
	}
	rc = cursor_fill(cursor, span.bytes);
	if (rc != 0) {
		return rc;
	}
	if (!block_holds(cursor_block(cursor), span, segment->seed)) {
		return segment_damaged(segment, span.offset);
	}
	cursor->entries = block_entries(cursor_block(cursor));
	cursor->source.record.key.len = 0;
	cursor->next_block += span.bytes;
	return 0;
}

static int
cursor_next_record(struct segment_cursor *cursor)
{
	struct record *record = &cursor->source.record;
	struct block_entry entry;

	if (cursor->entries.at == cursor->entries.end) {
		int rc = cursor_next_block(cursor);

		if (rc != 0) {
			return rc;
		}
	}
	cursor->value = block_get_record(&cursor->entries, &entry, record);

	uint32_t key_bytes = entry.shared + entry.rest.len;

	if (cursor->entries.bad || entry.shared > record->key.len || key_bytes == 0 ||
	    key_bytes > KEY_BYTES_MAX) {
		return segment_damaged(cursor->segment, cursor->next_block - 1);
	}
	memcpy(cursor_key_bytes(cursor) + entry.shared, entry.rest.bytes, entry.rest.len);
	record->key.len = key_bytes;
	return 0;
}

static int
cursor_advance(struct source *source)
{
	struct segment_cursor *cursor = SPDK_CONTAINEROF(source, struct segment_cursor, source);
	int rc;

	if (spdk_unlikely(cursor->seeking)) {
		rc = seek_run(&cursor->seek);
		if (rc != 0) {
			return rc;
		}
		cursor->seeking = false;
		cursor->next_block = cursor->seek.span.offset;
	}
	do {
		rc = cursor_next_record(cursor);
		if (rc != 0) {
			return rc;
		}
		cursor->skipping =
			cursor->skipping && key_compare(source->record.key, cursor->seek.key) < 0;
	} while (cursor->skipping);
	return 0;
}

static int
cursor_copy_value(struct source *source, void *to)
{
	memcpy(to, SPDK_CONTAINEROF(source, struct segment_cursor, source)->value,
	       source->record.value_bytes);
	return 0;
}

void
segment_cursor_open(struct segment_cursor *cursor, struct dtables *dtables, struct flow *flow,
		    struct segment *segment, struct key start, uint32_t read_ahead_bytes)
{
	*cursor = (struct segment_cursor){
		.source = {.advance = cursor_advance, .copy_value = cursor_copy_value},
		.segment = segment,
		.seeking = start.len > 0,
		.skipping = start.len > 0,
		.read_ahead_bytes = read_ahead_bytes,
	};
	segment_ref(segment);
	seek_init(&cursor->seek, dtables, flow, segment, start, pool_take(&dtables->windows));
	cursor->source.record.key.bytes = cursor_key_bytes(cursor);
}

void
segment_cursor_close(struct segment_cursor *cursor, struct shape *shape)
{
	pool_put(&cursor->seek.dtables->windows, cursor->seek.buffer);
	segment_unref(shape, cursor->segment);
}
