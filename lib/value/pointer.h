/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A pointer: a value's size, and its pieces. Each piece is a flag, its place unless it follows the
 * piece before, and its checksum. So the value itself lies on the device bare.
 */

#ifndef LWCKV_VALUE_POINTER_H
#define LWCKV_VALUE_POINTER_H

#include "manifest/geometry.h"
#include "util/crc.h"
#include "util/key.h"
#include "zone/zone.h"

#define POINTER_PIECE_BYTES_MAX 26U

SPDK_STATIC_ASSERT(POINTER_SIZE_BYTES + VALUE_PIECES_MAX * POINTER_PIECE_BYTES_MAX <=
			   POINTER_BYTES_MAX,
		   "too small");

struct piece {
	uint64_t table_id;
	/* In its zone. */
	uint64_t offset;
	uint32_t zone;
	uint32_t bytes;
	uint32_t crc;
};

struct pointer_reader {
	struct decoder in;
	uint32_t piece_bytes;
	uint32_t size;
	/* The present piece, and where it starts in the value. */
	struct piece piece;
	uint32_t position;
};

struct pointer_writer {
	uint8_t *at;
	struct piece last;
};

static inline uint32_t
pointer_bytes_max(const struct geometry *geometry, uint32_t size)
{
	return POINTER_SIZE_BYTES + (uint32_t)spdk_divide_round_up(size, geometry->piece_bytes) *
					    POINTER_PIECE_BYTES_MAX;
}

/* Of a pointer record. It stands before the first piece. */
struct pointer_reader pointer_read(const struct geometry *geometry, const struct record *record,
				   const uint8_t *pointer);

/* Returns false at the end, and then `in.bad` says whether the pointer made no sense. */
bool pointer_next(struct pointer_reader *reader);

/* Returns -EBADMSG, with the cause. */
int pointer_damaged(void);

void pointer_begin(struct pointer_writer *writer, uint8_t *to, uint32_t size);
void pointer_add(struct pointer_writer *writer, const struct piece *piece);

static inline uint32_t
piece_crc(const void *bytes, size_t count)
{
	return crc_bytes(UINT32_MAX, bytes, count);
}

#endif
