/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/writer.h"
#include "util/tuning.h"

/* Shorter stretches are copied, so that one write takes several. */
#define WRITER_LEND_BYTES_MIN (32U << 10)

static uint8_t *
writer_at(const struct value_writer *writer)
{
	return writer->buffers[0] + (writer->offset - writer->buffer_offset);
}

static void
writer_pad(struct value_writer *writer, uint64_t offset)
{
	memset(writer_at(writer), 0, offset - writer->offset);
	writer->offset = offset;
}

/* Writes the buffer's whole pages, and carries the rest over to the other. */
static int
writer_send(struct value_writer *writer)
{
	uint32_t bytes = round_down(writer->offset - writer->buffer_offset, PAGE_BYTES);
	uint8_t *full = writer->buffers[0];
	int rc = stream_progress(&writer->stream);

	if (rc != 0 || bytes == 0) {
		return rc;
	}
	writer->buffers[0] = writer->buffers[1];
	writer->buffers[1] = full;
	writer->buffer_offset += bytes;
	memcpy(writer->buffers[0], full + bytes, writer->offset - writer->buffer_offset);
	stream_write(&writer->stream, full, bytes);
	return 0;
}

static int
writer_open(struct value_writer *writer)
{
	int rc = stream_claim(&writer->stream, writer->stream_id);

	if (rc != 0) {
		return rc;
	}

	const struct zone *zone = writer->stream.zone;
	uint32_t index = zone_index(writer->stream.zones, zone);
	struct value_table *table = &writer->shape->values.tables[index];

	if (table->sum.id == 0) {
		table->sum.id = (*writer->next_id)++;
	}
	writer->change = ledger_write(writer->ledger, index);
	writer->start = writer->buffer_offset = writer->offset =
		(uint64_t)zone->written_pages * PAGE_BYTES;
	writer->limit = (uint64_t)zone->capacity_pages * PAGE_BYTES;
	writer->piece_bytes = writer->key_bytes = 0;
	writer->listed = false;
	return 0;
}

static uint64_t
writer_directory_end(uint64_t offset, uint32_t key_bytes)
{
	return round_up(offset + key_bytes + sizeof(struct directory_footer), PAGE_BYTES);
}

/* The next writer may have the zone as soon as this is written, so it is the table's tail now. */
static void
writer_close(struct value_writer *writer, uint64_t end)
{
	struct value_change *change = writer->change;
	struct value_table *table = &writer->shape->values.tables[change->zone];
	struct directory_footer footer = {table->tail_page, writer->key_bytes};

	writer_pad(writer, end - sizeof(footer) - writer->key_bytes);

	uint8_t *keys = writer_at(writer), *at = mempcpy(keys, writer->keys, writer->key_bytes);

	writer->previous_page = table->tail_page;
	table->tail_page = change->end_page = (uint32_t)(end / PAGE_BYTES);
	change->slack_bytes += writer->collecting ? end - writer->start - writer->piece_bytes : 0;
	memcpy(at, &footer, sizeof(footer));
	footer.crc =
		directory_crc(writer->shape, change->id, change->end_page, keys, writer->key_bytes);
	memcpy(at, &footer, sizeof(footer));
	writer->offset = end;
	writer->closing = true;
}

static void
writer_leave(struct value_writer *writer)
{
	struct stream_writer *stream = &writer->stream;

	stream_end(stream);
	if (stream->extent_count > 0) {
		writer->change->pages += stream->extents[0].pages;
		writer->written_bytes += (uint64_t)stream->extents[0].pages * PAGE_BYTES;
	}
	stream->extent_count = 0;
	writer->change = NULL;
	writer->closing = writer->closed = false;
}

int
value_writer_end(struct value_writer *writer)
{
	if (writer->change == NULL) {
		return 0;
	}
	if (!writer->closing) {
		writer_close(writer, writer_directory_end(writer->offset, writer->key_bytes));
	}

	int rc = writer->closed ? 0 : writer_send(writer);

	writer->closed = rc == 0;
	if (rc == 0 && (rc = stream_progress(&writer->stream)) == 0) {
		writer_leave(writer);
	}
	return rc;
}

static uint32_t
writer_keys_with_value(const struct value_writer *writer)
{
	return writer->key_bytes + (writer->listed ? 0 : sizeof(uint16_t) + writer->key.len);
}

static void
writer_list(struct value_writer *writer)
{
	uint16_t len = (uint16_t)writer->key.len;

	if (!writer->listed) {
		memcpy(mempcpy(writer->keys + writer->key_bytes, &len, sizeof(len)),
		       writer->key.bytes, len);
		writer->key_bytes = writer_keys_with_value(writer);
		writer->listed = true;
	}
}

int
value_writer_ready(struct value_writer *writer)
{
	if (writer->closing) {
		return value_writer_end(writer);
	}
	return writer->change != NULL && writer->offset - writer->buffer_offset >= VALUE_WRITE_BYTES
		       ? writer_send(writer)
		       : 0;
}

/* Makes `offset` the place of a piece of this size. */
static int
writer_make_room(struct value_writer *writer, uint32_t bytes)
{
	for (;;) {
		int rc = value_writer_ready(writer);

		if (rc != 0 || (writer->change == NULL && (rc = writer_open(writer)) != 0)) {
			return rc;
		}

		uint64_t start = round_up(writer->offset, PAGE_BYTES);
		uint32_t key_bytes = writer_keys_with_value(writer);

		if (start - writer->offset > writer->size / WRITER_PADDING_SHARE) {
			start = writer->offset;
		}
		/* The zone is filled up, or it would stay active. */
		if (writer_directory_end(start + bytes, key_bytes) > writer->limit) {
			writer_close(writer, writer->limit);
		} else if (key_bytes + sizeof(struct directory_footer) > DIRECTORY_BYTES_MAX) {
			writer_close(writer,
				     writer_directory_end(writer->offset, writer->key_bytes));
		} else {
			writer_pad(writer, start);
			writer_list(writer);
			return 0;
		}
	}
}

static uint32_t
writer_piece_bytes(const struct value_writer *writer)
{
	return spdk_min(writer->shape->geometry->piece_bytes, writer->size - writer->position);
}

void
value_writer_keep(struct value_writer *writer, const struct piece *piece)
{
	pointer_add(&writer->pointer, piece);
	writer->position += piece->bytes;
}

static void
writer_place(struct value_writer *writer, uint32_t bytes, uint32_t crc)
{
	const struct value_change *change = writer->change;

	value_writer_keep(writer,
			  &(struct piece){change->id, writer->offset, change->zone, bytes, crc});
	writer->offset += bytes;
	writer->piece_bytes += bytes;
}

/* How much of the caller's memory, in whole pieces, the next write can take as it is. */
static uint32_t
writer_lendable(const struct value_writer *writer, struct iovec from)
{
	uint64_t room = writer->limit - writer->offset - writer_directory_end(0, writer->key_bytes);
	uint32_t left = writer->size - writer->position;
	uint32_t bytes =
		(uint32_t)spdk_min(spdk_min(from.iov_len, room), spdk_min(left, VALUE_WRITE_BYTES));

	if (bytes < left || left % PAGE_BYTES != 0) {
		bytes = round_down(bytes, writer->shape->geometry->piece_bytes);
	}
	return ((uintptr_t)from.iov_base | writer->offset) % PAGE_BYTES == 0 &&
			       bytes >= WRITER_LEND_BYTES_MIN
		       ? bytes
		       : 0;
}

static int
writer_lend(struct value_writer *writer, uint8_t *from, uint32_t bytes)
{
	int rc = writer_send(writer);

	if (rc != 0 || (rc = stream_progress(&writer->stream)) != 0) {
		return rc;
	}
	stream_write(&writer->stream, from, bytes);
	writer->lent_bytes += bytes;
	for (const uint8_t *end = from + bytes; from < end;) {
		uint32_t piece = writer_piece_bytes(writer);

		writer_place(writer, piece, piece_crc(from, piece));
		from += piece;
	}
	writer->buffer_offset = writer->offset;
	return 0;
}

int
value_writer_add(struct value_writer *writer, struct iovs value, bool dma)
{
	uint32_t bytes = writer_piece_bytes(writer);
	int rc = writer_make_room(writer, bytes);

	if (rc != 0) {
		return rc;
	}

	struct iovec from = iovs_at(value, writer->position);
	uint32_t lendable = dma ? writer_lendable(writer, from) : 0;

	if (lendable > 0) {
		return writer_lend(writer, from.iov_base, lendable);
	}
	iovs_copy(value, writer->position, writer_at(writer), bytes, false);
	writer_place(writer, bytes, piece_crc(writer_at(writer), bytes));
	return 0;
}

int
value_writer_move(struct value_writer *writer, const struct piece *old, const uint8_t *bytes)
{
	int rc = writer_make_room(writer, old->bytes);

	if (rc == 0) {
		memcpy(writer_at(writer), bytes, old->bytes);
		writer_place(writer, old->bytes, old->crc);
	}
	return rc;
}

void
value_writer_begin(struct value_writer *writer, struct key key, uint32_t size, uint8_t *pointer)
{
	writer->key = key;
	writer->size = size;
	writer->position = 0;
	writer->listed = false;
	pointer_begin(&writer->pointer, pointer, size);
}

void
value_writer_fini(struct value_writer *writer)
{
	/* A directory that was not written must not be in the chain of a later bundle. */
	if (writer->change != NULL) {
		struct value_table *table = &writer->shape->values.tables[writer->change->zone];

		if (writer->closing && !writer->closed) {
			table->tail_page = writer->previous_page;
		}
		writer_leave(writer);
	}
	stream_fini(&writer->stream);
}
