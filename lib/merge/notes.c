/* SPDX-License-Identifier: BSD-3-Clause */

#include "merge/notes.h"

static struct notes *
notes_of(struct source *source)
{
	return SPDK_CONTAINEROF(source, struct notes, source);
}

struct note *
notes_add(struct notes *notes, const struct record *record, const uint8_t *value,
	  uint32_t room_bytes)
{
	uint32_t span = note_span(record->key.len + record->value_bytes + room_bytes);
	struct note *note = (struct note *)(notes->bytes + notes->len);

	if (span > notes->capacity - notes->len) {
		return NULL;
	}
	*note = (struct note){
		record->seq, record->expires_ms,	record->value_bytes, room_bytes,
		0,	     (uint16_t)record->key.len, record->kind};
	memcpy(mempcpy(note + 1, record->key.bytes, record->key.len), value, record->value_bytes);
	notes->len += span;
	return note;
}

struct note *
notes_take(const struct notes *notes, uint32_t *offset)
{
	struct note *note = (struct note *)(notes->bytes + *offset);

	if (*offset == notes->len) {
		return NULL;
	}
	*offset += note_span(note->key_bytes + note->value_bytes + note->room_bytes);
	return note;
}

const uint8_t *
note_record(const struct note *note, struct record *record)
{
	const uint8_t *key = (const uint8_t *)(note + 1);

	*record = (struct record){{key, note->key_bytes},
				  note->seq,
				  note->value_bytes,
				  note->kind,
				  .expires_ms = note->expires_ms};
	record_read_size(record, key + note->key_bytes);
	return key + note->key_bytes;
}

static int
notes_advance(struct source *source)
{
	struct notes *notes = notes_of(source);
	struct note *note = notes_take(notes, &notes->next);

	if (note == NULL) {
		source->record.seq = 0;
		return SOURCE_END;
	}
	notes->value = note_record(note, &source->record);
	if (note->pointer_bytes > 0) {
		notes->value = note_room(note);
		source->record.kind = RECORD_POINTER;
		source->record.value_bytes = note->pointer_bytes;
		record_read_size(&source->record, notes->value);
	}
	return 0;
}

static int
notes_copy_value(struct source *source, void *to)
{
	memcpy(to, notes_of(source)->value, source->record.value_bytes);
	return 0;
}

void
notes_init(struct notes *notes, uint32_t capacity, struct arena *arena)
{
	*notes = (struct notes){
		.source = {.advance = notes_advance, .copy_value = notes_copy_value},
		.bytes = arena_take_sparse(arena, capacity, 1),
		.capacity = capacity,
	};
}
