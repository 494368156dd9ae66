/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/builder.h"

#define BUILDER_METADATA_PER_STEP (32U << 10)

SPDK_STATIC_ASSERT(BUILDER_WRITE_BYTES + BLOCK_DATA_BYTES_MAX + PAGE_BYTES <= BUILDER_BUFFER_BYTES,
		   "a buffer that is not yet due must take one more block");

void
builder_init(struct builder *builder, struct stream_writer *writer, struct dtables *dtables,
	     const struct geometry *geometry, struct arena *arena)
{
	builder->writer = writer;
	builder->metadata = &dtables->metadata;
	builder->blocks = &dtables->blocks;
	builder->buffers[0] = arena_take_dma(arena, BUILDER_BUFFER_BYTES);
	builder->buffers[1] = arena_take_dma(arena, BUILDER_BUFFER_BYTES);
	index_init(&builder->index, geometry->table_bytes, arena);
	codec_init(&builder->codec, geometry->codec, BLOCK_DATA_BYTES_MAX, true, arena);
}

void
builder_begin(struct builder *builder, uint64_t id, uint32_t salt, uint64_t time_ms)
{
	calendar_begin(&builder->calendar, time_ms);
	builder->info = (struct segment_info){.id = id};
	builder->seed = crc_word(salt, id);
	builder->buffer_offset = builder->block_offset = builder->offset = 0;
	builder->block_key.len = builder->last_key.len = 0;
	builder->indexed = false;
	index_begin(&builder->index);
}

static uint8_t *
builder_at(const struct builder *builder, uint32_t offset)
{
	return builder->buffers[0] + (offset - builder->buffer_offset);
}

/* Between blocks: writes the buffer's first bytes, and carries the rest over to the other. */
static int
builder_write(struct builder *builder, uint32_t bytes)
{
	uint8_t *full = builder->buffers[0];
	int rc = builder->writer->flow->away ? STEP_BLOCKED : stream_progress(builder->writer);

	if (rc != 0) {
		return rc;
	}

	uint32_t data_end = builder->info.data_bytes > 0
				    ? round_up(builder->info.data_bytes, PAGE_BYTES)
				    : UINT32_MAX;

	blocks_offer(builder->blocks, &builder->info, builder->buffer_offset, full,
		     spdk_min(bytes, data_end - spdk_min(data_end, builder->buffer_offset)),
		     BLOCK_WRITTEN);
	builder->buffers[0] = builder->buffers[1];
	builder->buffers[1] = full;
	builder->buffer_offset += bytes;
	memcpy(builder->buffers[0], full + bytes, builder->offset - builder->buffer_offset);
	stream_write(builder->writer, full, bytes);
	return 0;
}

static int
builder_make_room(struct builder *builder)
{
	if (builder->offset - builder->buffer_offset < BUILDER_WRITE_BYTES) {
		return 0;
	}
	return builder_write(builder, BUILDER_WRITE_BYTES);
}

static void
builder_end_block(struct builder *builder)
{
	struct block_span span = {builder->block_offset, builder->offset - builder->block_offset};
	uint8_t *block = builder_at(builder, span.offset);

	span.bytes = block_close(block, span.bytes, &builder->codec);
	crc_seal(block_seed(builder->seed, span.offset), block, span.bytes);
	index_add_child(&builder->index, key_of(&builder->block_key), span);
	builder->block_offset = builder->offset = span.offset + span.bytes;
}

/*
 * Blocks are packed with no padding, but end at the last record that fits in their page. The record
 * that crosses into the next page gets a block of its own, so that most gets read one page.
 */
static void
builder_end_block_before(struct builder *builder, const struct record *record, uint32_t shared)
{
	uint32_t page_end = builder->codec.kind != CODEC_NONE
				    ? builder->block_offset + BLOCK_COMPRESSED_BYTES
				    : round_down(builder->block_offset, PAGE_BYTES) + PAGE_BYTES;
	uint32_t entry_bytes =
		(record->expires_ms != 0 ? 14 : 8) + record->key.len - shared + record->value_bytes;

	if (builder->offset + entry_bytes <= page_end ||
	    builder->offset - builder->block_offset < BLOCK_SEPARATOR_FACTOR * (shared + 1)) {
		return;
	}
	builder_end_block(builder);
	/* If the block starts among one key's older versions, a search for that key must not go
	 * there. */
	key_copy(&builder->block_key,
		 (struct key){record->key.bytes, spdk_min(shared + 1, record->key.len)});
	if (shared == record->key.len) {
		builder->block_key.bytes[builder->block_key.len++] = 0;
	}
}

static void
builder_count(struct builder *builder, const struct record *record, bool new_key)
{
	struct segment_info *info = &builder->info;
	bool large = record->kind == RECORD_POINTER;
	uint32_t charge = record->kind == RECORD_DELETE
				  ? 0
				  : record->key.len + record_size(record) + RECORD_CHARGE_BYTES;

	info->records++;
	info->tombstones += record->kind == RECORD_DELETE;
	info->flags |= large ? SEGMENT_POINTS : 0;
	info->newest_seq = spdk_max(info->newest_seq, record->seq);
	if (spdk_unlikely(record->expires_ms != 0)) {
		calendar_add(&builder->calendar, record->expires_ms, charge);
	}
	if (!new_key) {
		info->kept += charge;
		return;
	}
	key_copy(&builder->last_key, record->key);
	builder->last_hash = key_hash(record->key);
	index_add_key(&builder->index, builder->last_hash, charge | (large ? SAMPLE_LARGE : 0));
	info->charge += charge - record->large_bytes;
	info->value_bytes += record->large_bytes;
	info->charge_max = spdk_max(info->charge_max, charge);
}

int
builder_add(struct builder *builder, struct source *source)
{
	const struct record *record = &source->record;
	uint32_t shared = key_shared(key_of(&builder->last_key), record->key);
	bool new_key = shared < record->key.len;

	if (builder->offset > builder->block_offset) {
		builder_end_block_before(builder, record, shared);
	}

	bool new_block = builder->offset == builder->block_offset;
	int rc = new_block ? builder_make_room(builder) : 0;

	if (rc != 0) {
		return rc;
	}

	/* The end of a range tombstone, which PM has as a value, stays behind. */
	uint32_t value_bytes = record->kind == RECORD_DELETE ? 0 : record->value_bytes;
	uint8_t *start = builder_at(builder, builder->offset);
	uint8_t *value = block_put_entry(
		start + (new_block ? BLOCK_HEADER_BYTES : 0), record->key, new_block ? 0 : shared,
		(uint64_t)value_bytes << BLOCK_KIND_BITS | record_stored_kind(record), record->seq);

	value = record->expires_ms != 0 ? varint_put(value, record->expires_ms) : value;
	rc = record->kind == RECORD_DELETE ? 0 : source->copy_value(source, value);
	if (rc != 0) {
		return rc;
	}
	builder->value = value;
	builder->offset += (uint32_t)(value - start) + value_bytes;
	builder_count(builder, record, new_key);
	return 0;
}

/* Copies a piece of the metadata to the buffer, and to PM. */
static int
builder_add_metadata(struct builder *builder)
{
	uint32_t done = builder->offset - builder->info.data_bytes;
	uint32_t count = spdk_min(builder->index.len - done, BUILDER_METADATA_PER_STEP);
	int rc = builder_make_room(builder);

	if (rc == 0) {
		memcpy(builder_at(builder, builder->offset), builder->index.bytes + done, count);
		metadata_insert(builder->metadata, &builder->info, builder->offset,
				builder->index.bytes + done, count);
		builder->offset += count;
	}
	return rc;
}

int
builder_finish(struct builder *builder)
{
	struct segment_info *info = &builder->info;
	struct stream_writer *writer = builder->writer;
	int rc = 0;

	if (info->data_bytes == 0) {
		if (builder->offset > builder->block_offset) {
			builder_end_block(builder);
		}
		info->data_bytes = builder->offset;
		calendar_mark(&builder->calendar, info);
	}
	if (!builder->indexed &&
	    !(builder->indexed = index_finish(&builder->index, info, builder->seed))) {
		return STEP_BLOCKED;
	}
	if (builder->offset < segment_end(info)) {
		rc = builder_add_metadata(builder);
		if (rc != 0 || builder->offset < segment_end(info)) {
			return rc != 0 ? rc : STEP_BLOCKED;
		}
	}

	uint32_t end = round_up(builder->offset, PAGE_BYTES);

	if (builder->buffer_offset < end) {
		memset(builder_at(builder, builder->offset), 0, end - builder->offset);
		builder->offset = end;
		rc = builder_write(builder, end - builder->buffer_offset);
	}
	rc = rc != 0 ? rc : stream_progress(writer);
	if (rc == 0) {
		info->extent_count = writer->extent_count;
		memcpy(info->extents, writer->extents, sizeof(info->extents));
	}
	return rc;
}
