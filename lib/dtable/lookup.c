/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/lookup.h"

void
lookup_begin(struct lookup *lookup, struct shape *shape, struct dtables *dtables, struct flow *flow,
	     const struct query *query)
{
	const uint8_t *lines[SPDK_COUNTOF(lookup->segments)];
	uint32_t count = 0;

	memset(lookup, 0, offsetof(struct lookup, cursor));
	lookup->shape = shape;
	lookup->dtables = dtables;
	lookup->flow = flow;
	lookup->count = lookup->next = 0;
	if (query == NULL) {
		return;
	}
	lookup->query = *query;
	for (uint32_t level = shape->top; level < shape->geometry->levels; level++) {
		const struct table *table = shape_table(shape, level, query->key);

		for (uint32_t i = table->segment_count; i-- > 0; count++) {
			lookup->segments[count] = table->segments[i];
		}
	}
	metadata_filter_lines(&dtables->metadata, lookup->segments, count, query->hash, lines);
	for (uint32_t i = 0; i < count; i++) {
		if (lookup->segments[i]->info.newest_seq >= query->erased_seq &&
		    segment_probe(lookup->segments[i], lines[i], query->hash) != FILTER_ABSENT) {
			segment_ref(lookup->segments[i]);
			lookup->segments[lookup->count++] = lookup->segments[i];
		}
	}
}

int
lookup_take_buffer(struct lookup *lookup)
{
	struct pool *buffers = &lookup->dtables->seek_buffers;

	if (lookup->buffer != NULL) {
		return 0;
	}
	if ((lookup->modest && buffers->free <= buffers->count / 2) ||
	    !pool_admit(buffers, lookup, 1)) {
		return STEP_BLOCKED;
	}
	lookup->buffer = pool_take(buffers);
	return 0;
}

static bool
lookup_may_take_window(struct lookup *lookup)
{
	return !lookup->modest && pool_admit(&lookup->dtables->windows, lookup, 1);
}

static void
lookup_put_window(struct lookup *lookup)
{
	if (lookup->window != NULL) {
		pool_put(&lookup->dtables->windows, lookup->window);
		lookup->window = NULL;
	}
}

static void
lookup_leave_segment(struct lookup *lookup)
{
	lookup_put_window(lookup);
	if (lookup->in_cursor) {
		segment_cursor_close(&lookup->cursor, lookup->shape);
	}
	lookup->seeking = lookup->deep = lookup->in_cursor = lookup->at_record = false;
}

static bool
lookup_open_block(struct lookup *lookup, const uint8_t *block, struct decoder *entries)
{
	const struct seek *seek = &lookup->cursor.seek;
	struct codec *codec = &lookup->dtables->codec;

	return block_holds(block, seek->span, seek->segment->seed) &&
	       block_open(block, codec, codec->scratch, entries);
}

int
lookup_read_block(struct lookup *lookup, struct decoder *entries)
{
	struct dtables *dtables = lookup->dtables;
	struct seek *seek = &lookup->cursor.seek;
	const struct segment_info *info = &seek->segment->info;
	uint32_t from = round_down(seek->span.offset, PAGE_BYTES);
	uint32_t bytes = round_up(seek->span.offset + seek->span.bytes, PAGE_BYTES) - from;

	if (bytes > SEEK_BUFFER_BYTES && lookup->window == NULL) {
		if (!lookup_may_take_window(lookup)) {
			return STEP_BLOCKED;
		}
		lookup->window = pool_take(&dtables->windows);
	}

	uint8_t *buffer = lookup->window != NULL ? lookup->window : lookup->buffer;
	uint8_t *block = buffer + (seek->span.offset - from);

	if (!lookup->reading) {
		if (blocks_read(&dtables->blocks, info, seek->span.offset, block,
				seek->span.bytes) &&
		    lookup_open_block(lookup, block, entries)) {
			return 0;
		}
		lookup->reading = true;
		segment_read(&seek->read, dtables->zones, lookup->flow, seek->segment, from, bytes,
			     buffer);
	}

	int rc = segment_read_result(&seek->read);

	if (rc == 0 && !lookup_open_block(lookup, block, entries)) {
		return segment_damaged(seek->segment, seek->span.offset);
	}
	if (rc == 0) {
		blocks_offer(&dtables->blocks, info, from, buffer, bytes, BLOCK_GOT);
	}
	return rc;
}

static int
lookup_newest(struct lookup *lookup, struct record *record, const uint8_t **value)
{
	struct seek *seek = &lookup->cursor.seek;
	struct decoder entries = {};

	if (!lookup->seeking) {
		seek_init(seek, lookup->dtables, lookup->flow, lookup->segments[lookup->next],
			  lookup->query.key, lookup->buffer);
		seek_with_filter(seek, lookup->query.hash);
		lookup->seeking = true;
		lookup->reading = false;
	}

	int rc = seek_run(seek);

	if (rc == STEP_BLOCKED) {
		metadata_borrow(&lookup->dtables->metadata);
	}
	if (rc != 0 || (rc = lookup_read_block(lookup, &entries)) != 0) {
		return rc;
	}
	rc = block_find_record(entries, lookup->query.key, record, value);
	return rc == -EBADMSG ? segment_damaged(seek->segment, seek->span.offset) : rc;
}

static int
lookup_older(struct lookup *lookup, struct record *record, const uint8_t **value)
{
	struct source *source = &lookup->cursor.source;

	if (!lookup->in_cursor) {
		if (!lookup_may_take_window(lookup)) {
			return STEP_BLOCKED;
		}
		segment_cursor_open(&lookup->cursor, lookup->dtables, lookup->flow,
				    lookup->segments[lookup->next], lookup->query.key,
				    2 * PAGE_BYTES);
		lookup->in_cursor = true;
	}
	while (!lookup->at_record) {
		int rc = source->advance(source);

		if (rc != 0 || !key_equal(source->record.key, lookup->query.key)) {
			return rc < 0 ? rc : -ENOENT;
		}
		lookup->at_record = source->record.seq <= lookup->query.view;
	}
	*record = source->record;
	record->key = lookup->query.key;
	*value = lookup->cursor.value;
	return 0;
}

/* Returns -ENOENT if the segment has no such version. */
static int
lookup_in_segment(struct lookup *lookup, struct record *record, const uint8_t **value)
{
	if (!lookup->deep) {
		int rc = lookup_newest(lookup, record, value);

		if (rc != 0 || record->seq <= lookup->query.view) {
			return rc;
		}
		lookup_put_window(lookup);
		lookup->deep = true;
	}
	return lookup_older(lookup, record, value);
}

int
lookup_run(struct lookup *lookup, struct record *record, const uint8_t **value)
{
	int rc = -ENOENT;

	for (; lookup->next < lookup->count; lookup->next++) {
		rc = lookup_take_buffer(lookup);
		rc = rc != 0 ? rc : lookup_in_segment(lookup, record, value);
		if (rc == 0 || rc == STEP_BLOCKED) {
			break;
		}
		lookup_leave_segment(lookup);
		if (rc != -ENOENT) {
			break;
		}
	}
	return rc;
}

void
lookup_release(struct lookup *lookup)
{
	lookup_leave_segment(lookup);
	pool_leave(&lookup->dtables->windows, lookup);
	pool_leave(&lookup->dtables->seek_buffers, lookup);
	while (lookup->count > 0) {
		segment_unref(lookup->shape, lookup->segments[--lookup->count]);
	}
}

void
lookup_end(struct lookup *lookup)
{
	lookup_release(lookup);
	if (lookup->buffer != NULL) {
		pool_put(&lookup->dtables->seek_buffers, lookup->buffer);
		lookup->buffer = NULL;
	}
}
