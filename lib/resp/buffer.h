/* SPDX-License-Identifier: BSD-3-Clause */

/* A growing array of bytes. */

#ifndef LWCKV_RESP_BUFFER_H
#define LWCKV_RESP_BUFFER_H

#include "spdk/stdinc.h"
#include "spdk/likely.h"
#include "spdk/util.h"

#define BUFFER_BYTES_MAX (192U << 20)
/* An empty one that is larger gives its memory back. */
#define BUFFER_KEPT_BYTES (32U << 10)

/* It starts as zeros. */
struct buffer {
	uint8_t *data;
	size_t len;
	size_t capacity;
	/* It had no room for something, until it is cut back. */
	bool failed;
};

/* Like realloc(), for all that a command takes. It counts how often there was no memory. */
void *buffer_allocate(void *old, size_t bytes);
extern uint64_t g_buffer_refusals;

/* Returns where `count` more bytes go, or NULL. */
static inline uint8_t *
buffer_reserve(struct buffer *buffer, size_t count)
{
	if (spdk_unlikely(count > buffer->capacity - buffer->len || buffer->data == NULL)) {
		size_t capacity = spdk_max(buffer->len + count,
					   spdk_min(2 * buffer->capacity + 256, BUFFER_BYTES_MAX));
		uint8_t *data = count <= BUFFER_BYTES_MAX - buffer->len
					? buffer_allocate(buffer->data, capacity)
					: NULL;

		if (data == NULL) {
			buffer->failed = true;
			return NULL;
		}
		buffer->data = data;
		buffer->capacity = capacity;
	}
	return buffer->data + buffer->len;
}

/* The same, and counts them. */
static inline void *
buffer_extend(struct buffer *buffer, size_t count)
{
	uint8_t *at = buffer_reserve(buffer, count);

	buffer->len += at != NULL ? count : 0;
	return at;
}

static inline void
buffer_append(struct buffer *buffer, const void *data, size_t count)
{
	void *at = buffer_extend(buffer, count);

	if (at != NULL && count > 0) {
		memcpy(at, data, count);
	}
}

static inline void
buffer_cut(struct buffer *buffer, size_t len)
{
	buffer->len = len;
	buffer->failed = false;
}

static inline void
buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){};
}

static inline void
buffer_clear(struct buffer *buffer)
{
	if (buffer->capacity > BUFFER_KEPT_BYTES) {
		buffer_free(buffer);
	}
	buffer_cut(buffer, 0);
}

/* For one that holds an array. */
#define BUFFER_ADD(buffer, type) ((type *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_AT(buffer, type, index) ((type *)(buffer)->data + (index))
#define BUFFER_COUNT(buffer, type) ((buffer)->len / sizeof(type))

#endif
