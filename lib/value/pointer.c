/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/pointer.h"

#include "util/cause.h"

struct pointer_reader
pointer_read(const struct geometry *geometry, const struct record *record, const uint8_t *pointer)
{
	return (struct pointer_reader){
		.in = {pointer + POINTER_SIZE_BYTES, pointer + record->value_bytes,
		       geometry->piece_bytes == 0},
		.piece_bytes = geometry->piece_bytes,
		.size = record->large_bytes,
	};
}

bool
pointer_next(struct pointer_reader *reader)
{
	struct decoder *in = &reader->in;
	struct piece *piece = &reader->piece;

	reader->position += piece->bytes;
	piece->offset += piece->bytes;
	piece->bytes = spdk_min(reader->piece_bytes, reader->size - reader->position);
	if (piece->bytes == 0) {
		return false;
	}

	uint32_t place = (uint32_t)decode_bounded(in, ZONE_COUNT_MAX);

	if (place > 0) {
		piece->zone = place - 1;
		piece->table_id = decode_varint(in);
		piece->offset = decode_bounded(in, INT64_MAX / 2);
	}

	const uint8_t *crc = decode_bytes(in, sizeof(piece->crc));

	in->bad |= piece->table_id == 0;
	piece->crc = in->bad ? 0 : load_u32(crc);
	return !in->bad;
}

int
pointer_damaged(void)
{
	return fail(-EBADMSG, "the pointer to a large value is damaged");
}

void
pointer_begin(struct pointer_writer *writer, uint8_t *to, uint32_t size)
{
	store_u32(to, size);
	*writer = (struct pointer_writer){.at = to + POINTER_SIZE_BYTES};
}

void
pointer_add(struct pointer_writer *writer, const struct piece *piece)
{
	const struct piece *last = &writer->last;

	if (piece->table_id == last->table_id && piece->offset == last->offset + last->bytes) {
		*writer->at++ = 0;
	} else {
		writer->at =
			varint_put(varint_put(writer->at, piece->zone + 1ULL), piece->table_id);
		writer->at = varint_put(writer->at, piece->offset);
	}
	writer->at = mempcpy(writer->at, &piece->crc, sizeof(piece->crc));
	writer->last = *piece;
}
