/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A value table is a chain of bundles. A bundle is pieces of values and then a directory, which
 * ends with its page. That lists the values' keys, so that collection can ask the tree about them.
 */

#ifndef LWCKV_VALUE_DIRECTORY_H
#define LWCKV_VALUE_DIRECTORY_H

#include "manifest/shape.h"
#include "util/crc.h"

#define DIRECTORY_BYTES_MAX (16U << 10)

/* Follows the keys, each of which is its size in two bytes and its bytes. */
struct directory_footer {
	/* Where the directory before it in the table ends, or 0. */
	uint32_t previous_page;
	uint32_t key_bytes;
	/* Of the keys and the rest of this. */
	uint32_t crc;
};

static inline uint32_t
directory_crc(const struct shape *shape, uint64_t table_id, uint32_t end_page, const uint8_t *keys,
	      uint32_t key_bytes)
{
	return crc_bytes(crc_word(crc_word(shape->salt, table_id), end_page), keys,
			 key_bytes + offsetof(struct directory_footer, crc));
}

static inline struct key
directory_key(const uint8_t *entry)
{
	return (struct key){entry + sizeof(uint16_t), entry[0] | (uint32_t)entry[1] << 8};
}

#endif
