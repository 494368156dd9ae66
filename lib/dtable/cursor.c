/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/cursor.h"

static uint32_t
cursor_index_end(const struct segment_cursor *cursor)
{
	return cursor->segment->info.root_offset + cursor->segment->info.root_bytes;
}

static void
cursor_jump(struct segment_cursor *cursor, uint32_t offset)
{
	cursor->next_block = offset;
	cursor->window_offset = cursor->window_bytes = 0;
	cursor->block = UINT32_MAX;
}

/* Fills the window from the offset on: from PM up to `needed` if that is there, or else reads up to
 * `end`. */
static int
cursor_load(struct segment_cursor *cursor, uint32_t offset, uint32_t needed, uint32_t end)
{
	struct seek *seek = &cursor->seek;
	uint8_t *to = cursor->window + (offset - cursor->window_offset);

	cursor->block = UINT32_MAX;
	cursor->reading = !cursor->cached || cursor->attempts > 0 ||
			  !blocks_read(&seek->dtables->blocks, &cursor->segment->info, offset, to,
				       needed - offset);
	cursor->window_bytes = (cursor->reading ? end : needed) - cursor->window_offset;
	if (!cursor->reading) {
		return 0;
	}
	cursor->has_read = true;
	cursor->read_offset = offset;
	cursor->read_ahead_bytes = spdk_min(2 * cursor->read_ahead_bytes, WINDOW_DATA_BYTES);
	segment_read(&seek->read, seek->dtables->zones, seek->flow, cursor->segment, offset,
		     end - offset, to);
	return STEP_BLOCKED;
}

static int
cursor_end_read(struct segment_cursor *cursor)
{
	const struct segment_info *info = &cursor->segment->info;
	uint32_t end = cursor->window_offset + cursor->window_bytes;
	int rc = segment_read_result(&cursor->seek.read);

	cursor->reading = rc == STEP_BLOCKED;
	if (rc == 0 && cursor->cached && end <= round_up(info->data_bytes, PAGE_BYTES)) {
		blocks_offer(&cursor->seek.dtables->blocks, info, cursor->read_offset,
			     cursor->window + (cursor->read_offset - cursor->window_offset),
			     end - cursor->read_offset, BLOCK_SCANNED);
	}
	return rc;
}

/* Going backwards, it reads what lies before the block, and as much of that as it can tell. */
static void
cursor_read_behind(struct segment_cursor *cursor, uint32_t limit)
{
	struct seek *seek = &cursor->seek;
	uint32_t first = round_down(cursor->next_block, PAGE_BYTES);
	uint32_t end = spdk_min(round_up(cursor->next_block + seek->span.bytes, PAGE_BYTES),
				spdk_min(first + WINDOW_DATA_BYTES, round_up(limit, PAGE_BYTES)));
	uint32_t behind = spdk_min(spdk_min(first, cursor->read_ahead_bytes),
				   first + WINDOW_DATA_BYTES - end);

	/* PM has no need to read ahead. */
	if (cursor->cached &&
	    pages_at(&seek->dtables->blocks.pages, cursor->segment->info.id, first) != NULL) {
		cursor_jump(cursor, cursor->next_block);
		return;
	}
	cursor->window_offset = first - behind;
	cursor_load(cursor, cursor->window_offset, end, end);
}

void
segment_cursor_rewind(struct segment_cursor *cursor, uint32_t block)
{
	bool at_hand = cursor->block == block;

	cursor->source.record.key.len = 0;
	cursor->entries = at_hand ? cursor->block_entries : (struct decoder){};
	cursor->next_block = at_hand ? cursor->block_end : block;
	if (!at_hand && (block < cursor->window_offset || cursor->window_bytes == 0)) {
		cursor_read_behind(cursor, cursor->segment->info.data_bytes);
	}
}

/* Makes the window hold this many bytes from the next block on, and reads no further than `limit`.
 */
static int
cursor_fill(struct segment_cursor *cursor, uint32_t bytes, uint32_t limit)
{
	struct seek *seek = &cursor->seek;
	uint32_t window_end = cursor->window_offset + cursor->window_bytes;

	if (seek->flow->away && (cursor->next_block + bytes > window_end || cursor->reading)) {
		return STEP_BLOCKED;
	}
	if (cursor->reading) {
		int rc = cursor_end_read(cursor);

		if (rc != 0) {
			return rc;
		}
	}
	if (cursor->next_block + bytes > window_end) {
		uint32_t start = round_down(cursor->next_block, PAGE_BYTES);
		uint32_t kept = window_end - spdk_min(window_end, start);
		uint32_t needed = round_up(cursor->next_block + bytes, PAGE_BYTES);
		uint32_t end = spdk_max(
			needed,
			start + kept + (cursor->attempts > 0 ? 0 : cursor->read_ahead_bytes));

		end = spdk_min(end, start + WINDOW_DATA_BYTES);
		end = spdk_min(end, round_up(limit, PAGE_BYTES));
		memmove(cursor->window, cursor->window + cursor->window_bytes - kept, kept);
		cursor->window_offset = start;
		return cursor_load(cursor, start + kept, needed, end);
	}
	return 0;
}

static const uint8_t *
cursor_block(const struct segment_cursor *cursor)
{
	return cursor->window + (cursor->next_block - cursor->window_offset);
}

static int
cursor_check_block(struct segment_cursor *cursor, uint32_t limit, struct decoder *entries)
{
	const struct segment *segment = cursor->segment;
	uint32_t left = limit - cursor->next_block;
	int rc = left > BLOCK_HEADER_BYTES ? cursor_fill(cursor, BLOCK_HEADER_BYTES, limit)
					   : segment_damaged(segment, cursor->next_block);

	if (rc != 0) {
		return rc;
	}

	struct block_span span = {cursor->next_block, block_size(cursor_block(cursor))};

	if (span.bytes > spdk_min(left, BLOCK_DATA_BYTES_MAX)) {
		return segment_damaged(segment, span.offset);
	}
	rc = cursor_fill(cursor, span.bytes, limit);
	if (rc == 0 && !(block_holds(cursor_block(cursor), span, segment->seed) &&
			 block_open(cursor_block(cursor), cursor->codec,
				    cursor->window + WINDOW_BYTES, entries))) {
		return segment_damaged(segment, span.offset);
	}
	return rc;
}

/* Gives the entries of the next block, which ends by `limit`, and moves past it. */
static int
cursor_take_block(struct segment_cursor *cursor, uint32_t limit, struct decoder *entries)
{
	int rc;

	while ((rc = cursor_check_block(cursor, limit, entries)) != 0 && rc != STEP_BLOCKED) {
		cursor_jump(cursor, cursor->next_block);
		if (++cursor->attempts == SEGMENT_READ_ATTEMPTS) {
			break;
		}
	}
	if (rc == 0) {
		cursor->block = cursor->next_block;
		cursor->block_entries = *entries;
		cursor->block_end = cursor->next_block += block_size(cursor_block(cursor));
	}
	if (rc == DEVICE_UNREADABLE) {
		cursor->unreadable_at = cursor->seek.read.io.offset;
	}
	if (rc != STEP_BLOCKED) {
		cursor->attempts = 0;
	}
	return rc;
}

static int
cursor_report_loss(struct segment_cursor *cursor, struct key lower, struct key upper)
{
	int rc = cursor->unreadable_at != 0
			 ? zones_read_error(cursor->seek.read.zones, cursor->unreadable_at)
			 : segment_damaged(cursor->segment, cursor->lost_offset);

	cursor->unreadable_at = 0;
	return cursor->on_loss(cursor->on_loss_arg, cursor, lower, upper, rc);
}

/* Looks through an index block for the first child after the lost one. Returns its offset, or 0. */
static uint32_t
cursor_locate_in(struct segment_cursor *cursor, struct decoder entries)
{
	struct cursor_keys *keys = cursor_keys(cursor);
	uint32_t data_bytes = cursor->segment->info.data_bytes;
	uint64_t end = 0;

	keys->child.len = 0;
	while (entries.at < entries.end) {
		struct block_entry entry;

		block_get_entry(&entries, &entry);
		if (entries.bad || entry.shared > keys->child.len ||
		    entry.second >= data_bytes - end) {
			return data_bytes;
		}
		memcpy(keys->child.bytes + entry.shared, entry.rest.bytes, entry.rest.len);
		keys->child.len = entry.shared + entry.rest.len;
		if (end + entry.second > cursor->lost_offset) {
			return (uint32_t)(end + entry.second);
		}
		key_copy(&keys->lost_lower, key_of(&keys->child));
		if (entry.first >= data_bytes - end - entry.second) {
			return data_bytes;
		}
		end += entry.second + entry.first;
	}
	return 0;
}

/* Finds the lost block's keys and its end in the index. Without the index, all the rest is lost. */
static int
cursor_locate(struct segment_cursor *cursor)
{
	struct cursor_keys *keys = cursor_keys(cursor);
	uint32_t data_bytes = cursor->segment->info.data_bytes;
	uint32_t resume = 0;

	while (resume == 0) {
		struct decoder entries;
		int rc = cursor_take_block(cursor, cursor_index_end(cursor), &entries);

		if (rc == STEP_BLOCKED) {
			return rc;
		}
		resume = rc == 0 ? cursor_locate_in(cursor, entries) : data_bytes;
	}
	cursor->locating = false;
	cursor_jump(cursor, resume);

	struct key lower = key_of(&keys->lost_lower);

	/* Such a block may start with older versions of the key without the zero. */
	lower.len -= lower.len > 0 && lower.bytes[lower.len - 1] == 0;
	return cursor_report_loss(cursor, lower,
				  resume < data_bytes ? key_of(&keys->child) : KEY_LOWEST);
}

static int
cursor_lose_all(struct segment_cursor *cursor, int rc)
{
	if (rc == STEP_BLOCKED || cursor->on_loss == NULL) {
		return rc;
	}
	cursor->lost_offset = cursor->next_block;
	cursor_jump(cursor, cursor_index_end(cursor));
	return cursor_report_loss(cursor, KEY_LOWEST, KEY_LOWEST);
}

/* Returns 0 once it has made some progress, with or without entries. */
static int
cursor_next_block(struct segment_cursor *cursor)
{
	uint32_t data_bytes = cursor->segment->info.data_bytes;
	struct decoder index;
	int rc;

	if (cursor->locating) {
		return cursor_locate(cursor);
	}
	if (cursor->next_block >= data_bytes) {
		if (!cursor->checks_index || cursor->next_block == cursor_index_end(cursor)) {
			return SOURCE_END;
		}
		rc = cursor_take_block(cursor, cursor_index_end(cursor), &index);
		return rc != 0 ? cursor_lose_all(cursor, rc) : 0;
	}
	cursor->source.record.key.len = 0;
	rc = cursor_take_block(cursor, data_bytes, &cursor->entries);
	if (rc == 0 || rc == STEP_BLOCKED || cursor->on_loss == NULL) {
		return rc;
	}
	cursor->locating = true;
	cursor->lost_offset = cursor->next_block;
	cursor_keys(cursor)->lost_lower.len = 0;
	cursor_jump(cursor, data_bytes);
	return 0;
}

static int
cursor_next_record(struct segment_cursor *cursor)
{
	struct record *record = &cursor->source.record;
	struct block_entry entry;

	while (cursor->entries.at == cursor->entries.end) {
		int rc = cursor_next_block(cursor);

		if (rc != 0) {
			return rc;
		}
	}
	cursor->entry = cursor->entries.at;
	cursor->value = block_get_record(&cursor->entries, &entry, record);

	uint32_t key_bytes = entry.shared + entry.rest.len;

	if (cursor->entries.bad || entry.shared > record->key.len || key_bytes == 0 ||
	    key_bytes > KEY_BYTES_MAX) {
		return segment_damaged(cursor->segment, cursor->next_block - 1);
	}
	memcpy(cursor_keys(cursor)->record + entry.shared, entry.rest.bytes, entry.rest.len);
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
		if (rc == STEP_BLOCKED) {
			return rc;
		}
		/* The blocks can be read from the start without the index. */
		cursor->next_block = rc == 0 ? cursor->seek.span.offset : 0;
		cursor->seeking = false;
	}
	for (;;) {
		rc = cursor_next_record(cursor);
		if (rc != 0 || !cursor->skipping) {
			return rc;
		}
		if (key_compare(source->record.key, cursor->seek.key) >= 0) {
			cursor->skipping = false;
			return 0;
		}
	}
}

static int
cursor_copy_value(struct source *source, void *to)
{
	if (to != NULL) {
		memcpy(to, SPDK_CONTAINEROF(source, struct segment_cursor, source)->value,
		       source->record.value_bytes);
	}
	return 0;
}

void
segment_cursor_open(struct segment_cursor *cursor, struct dtables *dtables, struct flow *flow,
		    struct segment *segment, struct key start, uint32_t read_ahead_bytes)
{
	*cursor = (struct segment_cursor){
		.source = {.advance = cursor_advance, .copy_value = cursor_copy_value},
		.window = pool_take(&dtables->windows),
		.segment = segment,
		.codec = &dtables->codec,
		.block = UINT32_MAX,
		.seeking = start.len > 0,
		.skipping = start.len > 0,
		.read_ahead_bytes = read_ahead_bytes,
	};
	segment_ref(segment);
	seek_init(&cursor->seek, dtables, flow, segment, start, cursor->window + WINDOW_DATA_BYTES);
	cursor->source.record.key.bytes = cursor_keys(cursor)->record;
}

void
segment_cursor_close(struct segment_cursor *cursor, struct shape *shape)
{
	pool_put(&cursor->seek.dtables->windows, cursor->window);
	segment_unref(shape, cursor->segment);
}
