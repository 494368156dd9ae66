/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/seek.h"

void
seek_init(struct seek *seek, struct dtables *dtables, struct flow *flow,
	  const struct segment *segment, struct key key, uint8_t *buffer)
{
	seek->dtables = dtables;
	seek->flow = flow;
	seek->segment = segment;
	seek->key = key;
	seek->buffer = buffer;
	seek->filter = false;
	seek->floor = NULL;
	seek->draw = NULL;
	seek->span = (struct block_span){segment->info.root_offset, segment->info.root_bytes};
	seek->depth = segment->info.index_depth;
	seek->reading = false;
}

/* Reads a piece of metadata, with the rest of its pages, and puts those in PM for the next time. */
static int
seek_read(struct seek *seek, struct block_span span, const uint8_t **bytes)
{
	struct metadata *metadata = &seek->dtables->metadata;
	const struct segment_info *info = &seek->segment->info;
	uint32_t last_page = metadata_page_start(metadata, info, span.offset + span.bytes - 1);
	uint32_t from = round_down(metadata_page_start(metadata, info, span.offset), PAGE_BYTES);
	uint32_t to = round_up(spdk_min(last_page + metadata->pages.page_bytes, segment_end(info)),
			       PAGE_BYTES);

	int rc = seek->reading ? segment_read_result(&seek->read) : 0;
	/* The page that the device cannot read may be one that is not needed. */
	bool again = rc != 0 && rc != STEP_BLOCKED && !seek->narrow;

	seek->narrow = seek->reading && (seek->narrow || again);
	if (seek->narrow) {
		from = round_down(span.offset, PAGE_BYTES);
		to = round_up(span.offset + span.bytes, PAGE_BYTES);
	}
	if (!seek->reading || again) {
		metadata->misses++;
		segment_read(&seek->read, seek->dtables->zones, seek->flow, seek->segment, from,
			     to - from, seek->buffer);
		rc = STEP_BLOCKED;
	}
	seek->reading = rc == STEP_BLOCKED;
	if (rc == 0) {
		metadata_insert(metadata, info, from, seek->buffer, to - from);
		*bytes = seek->buffer + (span.offset - from);
	}
	return rc;
}

static int
seek_filter(struct seek *seek)
{
	const struct segment_info *info = &seek->segment->info;
	struct block_span span = {info->filter_offset +
					  filter_offset(seek->hash, info->filter_lines),
				  FILTER_LINE_BYTES};
	enum filter_answer answer = FILTER_UNKNOWN;
	const uint8_t *line;

	if (!seek->reading) {
		line = metadata_filter_line(&seek->dtables->metadata, seek->segment, seek->hash);
		answer = segment_probe(seek->segment, line, seek->hash);
	}
	if (answer == FILTER_UNKNOWN) {
		int rc = seek_read(seek, span, &line);

		if (rc == STEP_BLOCKED) {
			return rc;
		}
		/* A lost filter loses nothing: the index still leads to the key. */
		answer = segment_probe(seek->segment, rc == 0 ? line : NULL, seek->hash);
	}
	seek->filter = false;
	return answer == FILTER_ABSENT ? -ENOENT : 0;
}

static int
seek_descend(struct seek *seek)
{
	const struct segment *segment = seek->segment;
	struct block_span span = seek->span;
	const uint8_t *block = seek->buffer;

	if (span.offset < segment->info.data_bytes || span.bytes <= BLOCK_HEADER_BYTES ||
	    span.bytes > BLOCK_INDEX_BYTES_MAX ||
	    (uint64_t)span.offset + span.bytes > segment->info.filter_offset) {
		return segment_damaged(segment, segment->info.root_offset);
	}
	if (seek->reading ||
	    !metadata_read(&seek->dtables->metadata, &segment->info, span.offset, seek->buffer,
			   span.bytes) ||
	    !block_holds(block, span, segment->seed)) {
		int rc = seek_read(seek, span, &block);

		if (rc != 0) {
			return rc;
		}
		if (!block_holds(block, span, segment->seed)) {
			return segment_damaged(segment, span.offset);
		}
	}
	/* The first key of the index is the empty one, so there always is a child. */
	if ((seek->draw != NULL ? block_draw_child(block, seek->draw, &seek->span)
	     : seek->floor != NULL
		     ? block_find_child_below(block, seek->key, &seek->span, seek->floor)
		     : block_find_child(block, seek->key, &seek->span)) != 0) {
		return segment_damaged(segment, span.offset);
	}
	seek->depth--;
	return 0;
}

int
seek_run(struct seek *seek)
{
	const struct segment_info *info = &seek->segment->info;
	int rc = seek->filter ? seek_filter(seek) : 0;

	while (rc == 0 && seek->depth > 0) {
		rc = seek_descend(seek);
	}
	if (rc == 0 &&
	    (seek->span.bytes <= BLOCK_HEADER_BYTES || seek->span.bytes > BLOCK_DATA_BYTES_MAX ||
	     (uint64_t)seek->span.offset + seek->span.bytes > info->data_bytes)) {
		return segment_damaged(seek->segment, info->root_offset);
	}
	return rc;
}
