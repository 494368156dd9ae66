/* SPDX-License-Identifier: BSD-3-Clause */

/* Records in PM. A run's records follow each other through its chain of chunks. */

#ifndef LWCKV_BUFFER_RECORD_H
#define LWCKV_BUFFER_RECORD_H

#include "pm/chunk.h"
#include "util/key.h"

#define RECORD_ALIGN_BYTES 8U

/* Header, time of expiry if there is one, and key lie in one chunk, with a pointer's size, which
 * their checksum covers. The value follows them, and may go on in later chunks. */
struct record_header {
	/* Of the rest of the header, and the key. Seeded by the chunk's generation and the offset.
	 */
	uint32_t crc;
	uint32_t value_crc;
	uint64_t seq;
	uint32_t value_bytes;
	uint16_t key_bytes;
	uint8_t kind;
	uint8_t flags;
};
SPDK_STATIC_ASSERT(sizeof(struct record_header) == 24, "part of the format");

/* Room to put a record together: after the rest of a line, and padded to whole lines. */
#define RECORD_STAGING_BYTES (4 * PM_LINE_BYTES + KEY_BYTES_MAX + INLINE_BYTES_MAX)

/* The end of a run's chain, where records are appended. */
struct record_tail {
	/* The id of a run is the generation of its first chunk. */
	uint64_t run_id;
	uint64_t rank;
	enum chunk_kind kind;
	uint32_t first_chunk;
	uint32_t chunk;
	uint32_t chunk_count;
	uint32_t used_bytes;
	/* A copy of the last, partly filled line. PM is written in whole lines, and never read. */
	uint8_t line[PM_LINE_BYTES];
};

/* A place in a chain. */
struct record_place {
	uint32_t chunk;
	uint32_t used_bytes;
};

/* Where the key starts, given the stored kind. */
static inline uint32_t
record_key_offset(uint8_t kind)
{
	return sizeof(struct record_header) + (kind & RECORD_EXPIRES ? sizeof(uint64_t) : 0);
}

static inline uint32_t
record_span(const struct record *record)
{
	return (uint32_t)round_up(record_key_offset(record_stored_kind(record)) + record->key.len +
					  record->value_bytes,
				  RECORD_ALIGN_BYTES);
}

/* Takes the run's first chunk. A new run's id is the next generation. A rank of 0 stands for the
 * run's id. */
void record_tail_init(struct record_tail *tail, struct chunk_pool *chunks, enum chunk_kind kind,
		      uint64_t run_id, uint64_t rank);

/* Returns the record's offset in PM. The chunks that it needs must be free. */
uint64_t record_append(struct record_tail *tail, struct chunk_pool *chunks, uint8_t *staging,
		       const struct record *record, const struct iovec *value, int value_count);

/* Checks the header and key at this offset. Returns NULL if they are torn or damaged. */
const struct record_header *record_check(const struct chunk_pool *chunks, uint64_t offset,
					 struct record *record);

/* The same for a record that must be there: returns 0 or -EBADMSG. */
int record_load(const struct chunk_pool *chunks, uint64_t offset, struct record *record);

/* Checks the value of a checked record, and copies it out unless `to` is NULL. */
int record_copy_value(const struct chunk_pool *chunks, uint64_t offset, void *to);

/* Checks the record at the place like record_check(), and moves past it. NULL at the end too. */
const struct record_header *record_walk(const struct chunk_pool *chunks, struct record_place *place,
					uint64_t *offset, struct record *record);

/* Makes the record at this offset, and so all that follow it, unreadable. */
void record_erase(struct chunk_pool *chunks, uint64_t offset);

/*
 * From any thread, while the chunk may be reused. Returns false unless the key's put lies there, in
 * that one chunk and with no lifetime, and its value has been copied whole.
 */
bool record_peek(const struct chunk_pool *chunks, uint64_t offset, struct key key, struct iovec to,
		 struct record *record);

#endif
