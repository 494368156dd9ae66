/* SPDX-License-Identifier: BSD-3-Clause */

/* Records in DRAM, in order, that one step of a job leaves for a later one. */

#ifndef LWCKV_MERGE_NOTES_H
#define LWCKV_MERGE_NOTES_H

#include "util/arena.h"
#include "util/merge.h"

/* Its key follows, its value, and the room for a new pointer. */
struct note {
	uint64_t seq;
	uint64_t expires_ms;
	uint32_t value_bytes;
	uint32_t room_bytes;
	/* Not 0: the pointer in the room takes the value's place. */
	uint32_t pointer_bytes;
	uint16_t key_bytes;
	uint8_t kind;
};

struct notes {
	/* Gives them in turn. */
	struct source source;
	uint8_t *bytes;
	uint32_t capacity;
	uint32_t len;
	uint32_t next;
	const uint8_t *value;
};

void notes_init(struct notes *notes, uint32_t capacity, struct arena *arena);

/* Returns NULL if they are full. */
struct note *notes_add(struct notes *notes, const struct record *record, const uint8_t *value,
		       uint32_t room_bytes);

/* The note at this offset, which moves past it. NULL at the end. */
struct note *notes_take(const struct notes *notes, uint32_t *offset);

/* As it was added. Returns the value. */
const uint8_t *note_record(const struct note *note, struct record *record);

static inline uint8_t *
note_room(struct note *note)
{
	return (uint8_t *)(note + 1) + note->key_bytes + note->value_bytes;
}

static inline uint32_t
note_span(uint32_t bytes)
{
	return (uint32_t)round_up(sizeof(struct note) + bytes, _Alignof(struct note));
}

#endif
