/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/record.h"

#include "util/crc.h"

static uint32_t
record_seed(const struct chunk_pool *chunks, uint64_t offset)
{
	return crc_word(chunks->chunks[chunk_of(chunks, offset)].seed, offset);
}

static uint32_t
record_room(const struct chunk_pool *chunks, uint64_t offset)
{
	return chunks->chunk_bytes -
	       (uint32_t)((offset - chunks->base) & (chunks->chunk_bytes - 1));
}

/* What its first checksum covers. */
static uint32_t
record_head_bytes(uint32_t key_bytes, uint8_t kind)
{
	return record_key_offset(kind) + key_bytes +
	       ((kind & ~RECORD_EXPIRES) == RECORD_POINTER ? POINTER_SIZE_BYTES : 0);
}

static void
record_tail_grow(struct record_tail *tail, struct chunk_pool *chunks)
{
	struct chunk_label label = {
		.kind = tail->kind,
		.rank = tail->rank,
		.run_id = tail->run_id,
		.ordinal = tail->chunk_count++,
		.previous_end = tail->used_bytes,
	};
	uint32_t chunk = chunk_take(chunks, &label);

	if (label.ordinal == 0) {
		tail->first_chunk = chunk;
	} else {
		chunks->chunks[tail->chunk].next = chunk;
	}
	tail->chunk = chunk;
	tail->used_bytes = 0;
}

void
record_tail_init(struct record_tail *tail, struct chunk_pool *chunks, enum chunk_kind kind,
		 uint64_t run_id, uint64_t rank)
{
	*tail = (struct record_tail){run_id, rank != 0 ? rank : run_id, kind};
	record_tail_grow(tail, chunks);
}

uint64_t
record_append(struct record_tail *tail, struct chunk_pool *chunks, uint8_t *staging,
	      const struct record *record, const struct iovec *value, int value_count)
{
	uint8_t kind = record_stored_kind(record);
	uint32_t head_bytes = record_head_bytes(record->key.len, kind);

	if (head_bytes > chunks->chunk_bytes - tail->used_bytes) {
		record_tail_grow(tail, chunks);
	}

	uint64_t offset = chunk_offset(chunks, tail->chunk) + tail->used_bytes;
	uint32_t seed = record_seed(chunks, offset);
	uint32_t lead = tail->used_bytes % PM_LINE_BYTES;
	struct record_header *header = (struct record_header *)(staging + lead);
	uint8_t *at = (uint8_t *)header + record_key_offset(kind);

	/* Earlier records' bytes in the first line are rewritten as they are, so cannot tear. */
	memcpy(staging, tail->line, PM_LINE_BYTES);
	/* Without a lifetime, the key takes its place. */
	memcpy(header + 1, &record->expires_ms, sizeof(record->expires_ms));
	at = mempcpy(at, record->key.bytes, record->key.len);
	for (int i = 0; i < value_count; i++) {
		if (value[i].iov_len > 0) {
			at = mempcpy(at, value[i].iov_base, value[i].iov_len);
		}
	}
	memset(at, 0, PM_LINE_BYTES);
	*header = (struct record_header){
		.value_crc = crc_bytes(seed, at - record->value_bytes, record->value_bytes),
		.seq = record->seq,
		.value_bytes = record->value_bytes,
		.key_bytes = (uint16_t)record->key.len,
		.kind = kind,
		.flags = record->flags,
	};
	crc_seal(seed, header, head_bytes);

	uint32_t total = lead + record_span(record);

	memcpy(tail->line, staging + round_down(total, PM_LINE_BYTES), PM_LINE_BYTES);
	tail->used_bytes -= lead;
	for (uint32_t done = 0;;) {
		uint32_t piece = spdk_min(total - done, chunks->chunk_bytes - tail->used_bytes);

		pm_write(chunks->pm, chunk_offset(chunks, tail->chunk) + tail->used_bytes,
			 staging + done, round_up(piece, PM_LINE_BYTES));
		tail->used_bytes += piece;
		done += piece;
		if (done == total) {
			return offset;
		}
		record_tail_grow(tail, chunks);
	}
}

const struct record_header *
record_check(const struct chunk_pool *chunks, uint64_t offset, struct record *record)
{
	const struct record_header *header = pm_at(chunks->pm, offset);
	uint32_t room = record_room(chunks, offset);

	if (room < sizeof(*header) || header->key_bytes == 0 || header->key_bytes > KEY_BYTES_MAX ||
	    record_head_bytes(header->key_bytes, header->kind) > room ||
	    header->value_bytes > INLINE_BYTES_MAX ||
	    !crc_holds(record_seed(chunks, offset), header,
		       record_head_bytes(header->key_bytes, header->kind))) {
		return NULL;
	}
	*record = (struct record){
		.key = {(const uint8_t *)header + record_key_offset(header->kind),
			header->key_bytes},
		.seq = header->seq,
		.value_bytes = header->value_bytes,
		.kind = header->kind & ~RECORD_EXPIRES,
		.flags = header->flags,
		.expires_ms = header->kind & RECORD_EXPIRES ? load_u64(header + 1) : 0,
	};
	return record_read_size(record, record->key.bytes + record->key.len) ? header : NULL;
}

bool
record_peek(const struct chunk_pool *chunks, uint64_t offset, struct key key, struct iovec to,
	    struct record *record)
{
	struct {
		struct record_header header;
		uint8_t key[KEY_BYTES_MAX];
	} head;
	const uint8_t *from = pm_at(chunks->pm, offset);
	uint32_t head_bytes = record_head_bytes(key.len, RECORD_PUT),
		 room = record_room(chunks, offset);
	uint32_t seed = record_seed(chunks, offset);

	if (room < head_bytes) {
		return false;
	}
	/* Only copies are checked and used, so nothing changes after its check. */
	memcpy(&head, from, head_bytes);
	*record = (struct record){key, head.header.seq, head.header.value_bytes};
	return head.header.kind == RECORD_PUT && !(head.header.flags & RECORD_DAMAGED) &&
	       key_equal((struct key){head.key, head.header.key_bytes}, key) &&
	       record->value_bytes <= spdk_min(room - head_bytes, to.iov_len) &&
	       crc_holds(seed, &head, head_bytes) &&
	       crc_equal(crc_bytes(seed,
				   memcpy(to.iov_base, from + head_bytes, record->value_bytes),
				   record->value_bytes),
			 head.header.value_crc);
}

static int
record_damaged(uint64_t offset)
{
	return fail(-EBADMSG,
		    "the record at byte %" PRIu64 " of the PM file is damaged: export what can be "
		    "read, and then open the store with accept_data_loss",
		    offset);
}

int
record_load(const struct chunk_pool *chunks, uint64_t offset, struct record *record)
{
	return record_check(chunks, offset, record) != NULL ? 0 : record_damaged(offset);
}

int
record_copy_value(const struct chunk_pool *chunks, uint64_t offset, void *to)
{
	const struct record_header *header = pm_at(chunks->pm, offset);
	uint32_t head_bytes = record_key_offset(header->kind) + header->key_bytes;
	const uint8_t *from = (const uint8_t *)header + head_bytes;
	uint32_t room = record_room(chunks, offset) - head_bytes;
	uint32_t chunk = chunk_of(chunks, offset);
	uint32_t crc = record_seed(chunks, offset);

	for (uint32_t done = 0;;) {
		uint32_t piece = spdk_min(header->value_bytes - done, room);

		/* Check the copy: it is in cache, and it is what the caller gets. */
		crc = crc_bytes(crc, to != NULL ? memcpy((uint8_t *)to + done, from, piece) : from,
				piece);
		done += piece;
		if (done == header->value_bytes) {
			return crc_equal(crc, header->value_crc) &&
					       !(header->flags & RECORD_DAMAGED)
				       ? 0
				       : record_damaged(offset);
		}
		chunk = chunks->chunks[chunk].next;
		if (chunk == CHUNK_NONE) {
			return record_damaged(offset);
		}
		from = pm_at(chunks->pm, chunk_offset(chunks, chunk));
		room = chunks->chunk_bytes;
	}
}

const struct record_header *
record_walk(const struct chunk_pool *chunks, struct record_place *at, uint64_t *offset,
	    struct record *record)
{
	struct record_place place = *at;
	uint32_t next = chunks->chunks[place.chunk].next;
	const struct chunk_label *label = next != CHUNK_NONE ? chunk_label(chunks, next) : NULL;

	if (label != NULL && label->previous_end == place.used_bytes) {
		place = (struct record_place){next, 0};
	}
	if (place.used_bytes == chunks->chunk_bytes) {
		return NULL;
	}
	*offset = chunk_offset(chunks, place.chunk) + place.used_bytes;

	const struct record_header *header = record_check(chunks, *offset, record);

	if (header == NULL) {
		return NULL;
	}
	place.used_bytes += record_span(record);
	for (; place.used_bytes > chunks->chunk_bytes; place.used_bytes -= chunks->chunk_bytes) {
		place.chunk = chunks->chunks[place.chunk].next;
		if (place.chunk == CHUNK_NONE) {
			return NULL;
		}
	}
	__builtin_prefetch(pm_at(chunks->pm, chunk_offset(chunks, place.chunk) + place.used_bytes));
	*at = place;
	return header;
}

void
record_erase(struct chunk_pool *chunks, uint64_t offset)
{
	/* A key of no bytes is never valid, and its length is changed by one atomic store. */
	uint64_t field = offset + offsetof(struct record_header, key_bytes);
	uint64_t start = round_down(field, PM_LINE_BYTES);
	uint8_t line[PM_LINE_BYTES];

	memcpy(line, pm_at(chunks->pm, start), sizeof(line));
	memset(line + (field - start), 0, sizeof(uint16_t));
	pm_write(chunks->pm, start, line, sizeof(line));
}
