/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The log on a device is a stream of records, cut into pages. Each page can be checked alone, and
 * none is written twice in one place.
 */

#ifndef LWCKV_LOG_PAGE_H
#define LWCKV_LOG_PAGE_H

#include "util/crc.h"
#include "zone/device.h"

#define LOG_NO_RECORD UINT16_MAX

struct log_page {
	/* Of the rest of the header, and the payload that is used. */
	uint32_t crc;
	uint16_t bytes;
	/* Where the first record begins that does so in this page, or LOG_NO_RECORD. */
	uint16_t first;
	/* All but so many of the pages before it were durable when it was sent. */
	uint32_t lag;
	/* The low bits of the number of the manifest's last commit. */
	uint32_t commit;
	uint8_t payload[PAGE_BYTES - 16];
};
SPDK_STATIC_ASSERT(sizeof(struct log_page) == PAGE_BYTES, "part of the format");

#define LOG_PAYLOAD_BYTES ((uint32_t)sizeof(((struct log_page *)NULL)->payload))

/*
 * A record's head lies in one page. It is a tag, and then varints: the sizes of the key and the
 * value, the sequence number, the run's id less the first of its epoch, for a copy the rank, and
 * the time of expiry if there is one.
 */
#define LOG_HEAD_BYTES_MAX (1 + 2 + 3 + 4 * VARINT_BYTES_MAX)
/* The tag is the record's kind, its flags above that, and these. */
#define LOG_TAG_FLAGS_SHIFT 2
#define LOG_TAG_COPY 0x40U
#define LOG_TAG_EXPIRES 0x80U

/* The most pages that records of this charge touch. */
static inline uint32_t
log_pages_for(uint64_t bytes)
{
	return (uint32_t)(bytes / (LOG_PAYLOAD_BYTES - LOG_HEAD_BYTES_MAX)) + 2;
}

/* A zone gets a new id each time that the log takes it, so what it held before is never valid. */
static inline uint32_t
log_page_seed(uint32_t salt, uint64_t zone_id, uint32_t page)
{
	return crc_word(crc_word(salt, zone_id), page);
}

static inline size_t
log_page_used(const struct log_page *page)
{
	return offsetof(struct log_page, payload) + page->bytes;
}

#endif
