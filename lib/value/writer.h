/* SPDX-License-Identifier: BSD-3-Clause */

/* Appends large values to value tables. It fills one buffer while the other is written. */

#ifndef LWCKV_VALUE_WRITER_H
#define LWCKV_VALUE_WRITER_H

#include "util/iov.h"
#include "value/directory.h"
#include "value/ledger.h"

/* A buffer is written once it has this much, and has room for a piece and a directory more. */
#define VALUE_WRITE_BYTES (256U << 10)
#define VALUE_BUFFER_BYTES \
	(VALUE_WRITE_BYTES + PIECE_BYTES_MAX + 2 * DIRECTORY_BYTES_MAX + 4 * PAGE_BYTES)

struct value_writer {
	struct stream_writer stream;
	struct shape *shape;
	struct ledger *ledger;
	/* Two, of DMA memory. */
	uint8_t **buffers;
	uint64_t *next_id;
	/* For the next bundle. */
	uint64_t stream_id;
	/* Its padding is not worth collecting. */
	bool collecting;
	/* What it has written, and of that from the caller's memory. */
	uint64_t written_bytes;
	uint64_t lent_bytes;

	/* The open bundle, or NULL. Offsets count from its zone's start. */
	struct value_change *change;
	uint64_t start;
	uint64_t buffer_offset;
	uint64_t offset;
	uint64_t limit;
	uint64_t piece_bytes;
	/* Its directory is in the buffer; that is being written. */
	bool closing;
	bool closed;
	uint32_t previous_page;
	uint32_t key_bytes;
	uint8_t keys[DIRECTORY_BYTES_MAX];

	/* The value in hand. */
	struct key key;
	uint32_t size;
	uint32_t position;
	bool listed;
	struct pointer_writer pointer;
};

/* The first fields are the caller's to set. The key must stay valid for all the value's pieces. */
void value_writer_begin(struct value_writer *writer, struct key key, uint32_t size,
			uint8_t *pointer);

/*
 * These return 0, STEP_BLOCKED or an error, and then have done nothing. They add the value's next
 * piece: from the whole value, which with `dma` must stay until value_writer_end(); or as it was.
 */
int value_writer_add(struct value_writer *writer, struct iovs value, bool dma);
int value_writer_move(struct value_writer *writer, const struct piece *old, const uint8_t *bytes);

/* Does the waiting that the next piece is known to need. Returns like these. */
int value_writer_ready(struct value_writer *writer);

/* The next piece stays where it is. */
void value_writer_keep(struct value_writer *writer, const struct piece *piece);

/* Ends the open bundle, if there is one, and waits for its writes. */
int value_writer_end(struct value_writer *writer);

/* With no I/O in flight, after an error too. */
void value_writer_fini(struct value_writer *writer);

#endif
