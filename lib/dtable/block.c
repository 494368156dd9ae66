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

int
block_find_child(const uint8_t *block, struct key key, struct block_span *child)
{
	struct decoder in = block_entries(block);
	uint32_t matched = 0;
	uint64_t end = 0;
	int rc = -ENOENT;

	while (in.at < in.end) {
		struct block_entry entry;

		block_get_entry(&in, &entry);
		if (in.bad || entry.first > INT32_MAX || entry.second > INT32_MAX ||
		    end > INT32_MAX) {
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
block_find_record(const uint8_t *block, struct key key, struct record *record,
		  const uint8_t **value)
{
	struct decoder in = block_entries(block);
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
