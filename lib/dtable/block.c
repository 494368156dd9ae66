/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/block.h"

/*
 * Orders an entry against the key without putting the entry's key together. `matched` is what the
 * key shares with the entry before, which was not above it.
 */
static inline int
block_order(const struct block_entry *entry, struct key key, uint32_t *matched)
{
	if (entry->shared != *matched) {
		return entry->shared > *matched ? -1 : 1;
	}

	struct key rest = {key.bytes + *matched, key.len - *matched};
	uint32_t shared = key_shared(entry->rest, rest);

	*matched += shared;
	return key_order(entry->rest, rest, shared);
}

static inline bool
block_get_child(struct decoder *in, struct block_entry *entry, uint64_t end)
{
	block_get_entry(in, entry);
	return !in->bad && entry->first <= INT32_MAX && entry->second <= INT32_MAX &&
	       end <= INT32_MAX;
}

int
block_find_child(const uint8_t *block, struct key key, struct block_span *child)
{
	struct decoder in = block_entries(block);
	uint32_t matched = 0;
	uint64_t end = 0;
	int rc = -ENOENT;

	while (in.at < in.end) {
		struct block_entry entry;

		if (!block_get_child(&in, &entry, end)) {
			return -EBADMSG;
		}
		if (block_order(&entry, key, &matched) > 0) {
			break;
		}
		*child = (struct block_span){(uint32_t)(end + entry.second), (uint32_t)entry.first};
		end += entry.second + entry.first;
		rc = 0;
	}
	return rc;
}

int
block_find_child_below(const uint8_t *block, struct key key, struct block_span *child,
		       struct key_buf *floor)
{
	struct decoder in = block_entries(block);
	uint32_t matched = 0;
	uint64_t end = 0;
	int rc = -ENOENT;

	for (floor->len = 0; in.at < in.end; rc = 0) {
		struct block_entry entry;

		if (!block_get_child(&in, &entry, end) || entry.shared > floor->len) {
			return -EBADMSG;
		}
		if (key.len > 0 && block_order(&entry, key, &matched) >= 0) {
			break;
		}
		memcpy(floor->bytes + entry.shared, entry.rest.bytes, entry.rest.len);
		floor->len = entry.shared + entry.rest.len;
		*child = (struct block_span){(uint32_t)(end + entry.second), (uint32_t)entry.first};
		end += entry.second + entry.first;
	}
	return rc;
}

int
block_draw_child(const uint8_t *block, struct draw *draw, struct block_span *child)
{
	struct decoder in = block_entries(block);
	struct block_span first, last;
	struct block_entry entry;
	struct key_buf floor;
	int rc = block_find_child(block, draw->lower, &first);

	/* A block that begins inside the range has no child below it. */
	first.offset = rc == 0 ? first.offset : 0;
	if (rc == -EBADMSG || block_find_child_below(block, draw->upper, &last, &floor) != 0) {
		return -EBADMSG;
	}
	for (uint64_t end = 0; in.at < in.end && block_get_child(&in, &entry, end);
	     end += entry.second + entry.first) {
		*child = (struct block_span){(uint32_t)(end + entry.second), (uint32_t)entry.first};
		first.offset = end == 0 ? spdk_max(first.offset, child->offset) : first.offset;

		double all = (double)last.offset + last.bytes - first.offset;
		double inside = first.offset + draw->place * all - child->offset;

		if (child->offset >= last.offset || inside < child->bytes) {
			draw->place = spdk_min(spdk_max(inside / (child->bytes + 1), 0.0), 1.0);
			draw->chance *= child->bytes / all;
			return 0;
		}
	}
	return -EBADMSG;
}

uint32_t
block_close(uint8_t *block, uint32_t bytes, struct codec *codec)
{
	uint32_t plain = bytes - BLOCK_HEADER_BYTES, packed = 0;
	uint8_t *entries = block + BLOCK_HEADER_BYTES;

	if (codec->kind != CODEC_NONE && plain > 64) {
		packed = codec_compress(codec, entries, plain, plain * 7 / 8);
	}
	if (packed == 0) {
		block_set_size(block, bytes);
		return bytes;
	}
	memcpy(mempcpy(entries, &plain, sizeof(plain)), codec->scratch, packed);
	bytes = BLOCK_HEADER_BYTES + sizeof(plain) + packed;
	block_set_size(block, bytes | BLOCK_COMPRESSED);
	return bytes;
}

bool
block_open(const uint8_t *block, struct codec *codec, uint8_t *scratch, struct decoder *entries)
{
	*entries = block_entries(block);
	if (spdk_likely(!(load_u32(block + 4) & BLOCK_COMPRESSED))) {
		return true;
	}

	const uint8_t *size = decode_bytes(entries, sizeof(uint32_t));
	uint32_t plain = entries->bad ? 0 : load_u32(size);
	bool whole = plain > 0 && plain <= BLOCK_DATA_BYTES_MAX &&
		     codec_expand(codec, entries->at, (uint32_t)(entries->end - entries->at),
				  scratch, plain);

	*entries = whole ? (struct decoder){scratch, scratch + plain} : (struct decoder){};
	return whole;
}

int
block_find_record(struct decoder in, struct key key, struct record *record, const uint8_t **value)
{
	uint32_t matched = 0;

	while (in.at < in.end) {
		struct block_entry entry;

		*value = block_get_record(&in, &entry, record);
		if (in.bad) {
			return -EBADMSG;
		}

		int order = block_order(&entry, key, &matched);

		if (order >= 0) {
			record->key = key;
			return order == 0 ? 0 : -ENOENT;
		}
	}
	return -ENOENT;
}
