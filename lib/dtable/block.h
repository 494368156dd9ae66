/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Blocks, of data and of the index. A block is its checksum, its size, and entries. An entry is
 * four varints (the bytes shared with the key before, the bytes that follow, and two numbers), the
 * rest of its key, and in a data block the time of expiry, if there is one, and the value.
 */

#ifndef LWCKV_DTABLE_BLOCK_H
#define LWCKV_DTABLE_BLOCK_H

#include "util/codec.h"
#include "util/crc.h"
#include "util/key.h"

#define BLOCK_HEADER_BYTES 8U
#define BLOCK_ENTRY_HEAD_BYTES_MAX (5 * VARINT_BYTES_MAX)
#define BLOCK_KIND_BITS 3
/* In the size of a data block: it holds the size of its entries, and then those compressed. */
#define BLOCK_COMPRESSED (1U << 31)
/* In a store with compression, a block ends at this size. */
#define BLOCK_COMPRESSED_BYTES (16U << 10)
/* A data block is at least this many times its key in the index, which bounds the index's size. */
#define BLOCK_SEPARATOR_FACTOR 8U
#define BLOCK_KEY_BYTES_MAX (KEY_BYTES_MAX + 1)
#define BLOCK_DATA_BYTES_MAX \
	((BLOCK_SEPARATOR_FACTOR + 1) * BLOCK_KEY_BYTES_MAX + BLOCK_ENTRY_HEAD_BYTES_MAX + \
	 INLINE_BYTES_MAX)
/* An index block ends once it has this many bytes besides its first key. */
#define BLOCK_INDEX_BYTES 384U
#define BLOCK_INDEX_BYTES_MAX \
	(BLOCK_INDEX_BYTES + 2 * (BLOCK_KEY_BYTES_MAX + BLOCK_ENTRY_HEAD_BYTES_MAX))

/* A block's place in its segment. */
struct block_span {
	uint32_t offset;
	uint32_t bytes;
};

struct block_entry {
	uint32_t shared;
	struct key rest;
	/* Data: the value's size and the kind. Index: the child's size. */
	uint64_t first;
	/* Data: the sequence number. Index: the child's offset, less the end of the child before.
	 */
	uint64_t second;
};

static inline uint32_t
block_seed(uint32_t segment_seed, uint32_t offset)
{
	return crc_word(segment_seed, offset);
}

static inline uint8_t *
block_put_entry(uint8_t *to, struct key key, uint32_t shared, uint64_t first, uint64_t second)
{
	to = varint_put(varint_put(to, shared), key.len - shared);
	to = varint_put(varint_put(to, first), second);
	return mempcpy(to, key.bytes + shared, key.len - shared);
}

static inline uint32_t
block_size(const uint8_t *block)
{
	return load_u32(block + 4) & ~BLOCK_COMPRESSED;
}

static inline void
block_set_size(uint8_t *block, uint32_t bytes)
{
	store_u32(block + 4, bytes);
}

static inline bool
block_holds(const uint8_t *block, struct block_span span, uint32_t segment_seed)
{
	return span.bytes > BLOCK_HEADER_BYTES && block_size(block) == span.bytes &&
	       crc_holds(block_seed(segment_seed, span.offset), block, span.bytes);
}

static inline struct decoder
block_entries(const uint8_t *block)
{
	return (struct decoder){block + BLOCK_HEADER_BYTES, block + block_size(block)};
}

static inline void
block_get_entry(struct decoder *in, struct block_entry *entry)
{
	entry->shared = (uint32_t)decode_bounded(in, BLOCK_KEY_BYTES_MAX);
	entry->rest.len = (uint32_t)decode_bounded(in, BLOCK_KEY_BYTES_MAX - entry->shared);
	entry->first = decode_varint(in);
	entry->second = decode_varint(in);
	entry->rest.bytes = decode_bytes(in, entry->rest.len);
}

/* Reads a data entry, all but the record's key. Returns its value. */
static inline const uint8_t *
block_get_record(struct decoder *in, struct block_entry *entry, struct record *record)
{
	block_get_entry(in, entry);
	record->seq = entry->second;
	record->kind = entry->first & (RECORD_EXPIRES - 1);
	record->expires_ms = spdk_unlikely(entry->first & RECORD_EXPIRES) ? decode_varint(in) : 0;
	record->value_bytes = (uint32_t)(entry->first >> BLOCK_KIND_BITS);
	record->flags = 0;

	const uint8_t *value = decode_bytes(in, record->value_bytes);

	in->bad = in->bad || entry->first >> BLOCK_KIND_BITS > INLINE_BYTES_MAX ||
		  !record_read_size(record, value);
	return value;
}

/* Compresses a data block in its place, if that gains enough. Sets its size, and returns it. */
uint32_t block_close(uint8_t *block, uint32_t bytes, struct codec *codec);

/* Gives the entries of a checked data block, in `scratch` if it is compressed. False for damage. */
bool block_open(const uint8_t *block, struct codec *codec, uint8_t *scratch,
		struct decoder *entries);

/* These search a checked block. They return 0, -ENOENT or -EBADMSG, and set no cause. */

/* The last child whose key is not above `key`. */
int block_find_child(const uint8_t *block, struct key key, struct block_span *child);

/* The last child whose key is below `key`, or the last of all for the empty key; and its key. */
int block_find_child_below(const uint8_t *block, struct key key, struct block_span *child,
			   struct key_buf *floor);

/* A way down an index to one of the blocks that may have keys from `lower` to below `upper`. */
struct draw {
	struct key lower;
	struct key upper;
	/* Where among their bytes, from 0 to below 1. The chance that the way so far has had. */
	double place;
	double chance;
};

/* Takes the next step of it. */
int block_draw_child(const uint8_t *block, struct draw *draw, struct block_span *child);

/* The newest version of the key. */
int block_find_record(struct decoder in, struct key key, struct record *record,
		      const uint8_t **value);

#endif
