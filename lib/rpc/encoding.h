/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys and values as JSON strings. */

#ifndef LWCKV_RPC_ENCODING_H
#define LWCKV_RPC_ENCODING_H

#include "rpc/params.h"

enum encoding {
	ENCODING_UTF8,
	ENCODING_BASE64,
	ENCODING_HEX,
};

/* A growing array of bytes. */
struct bytes {
	uint8_t *data;
	size_t len;
	size_t capacity;
};

/* Makes room for `count` more. */
int bytes_reserve(struct bytes *bytes, size_t count, struct rpc_error *error);
int bytes_append(struct bytes *bytes, const void *data, size_t len, struct rpc_error *error);

const char *encoding_name(enum encoding encoding);
bool encoding_parse(const struct spdk_json_val *name, enum encoding *encoding);

/* Appends what the string stands for. `what` names it in the error. */
int encoding_decode(enum encoding encoding, const struct spdk_json_val *string, const char *what,
		    struct bytes *to, struct rpc_error *error);

/* The length of the longest start of the bytes that is UTF-8. */
size_t utf8_prefix(const uint8_t *bytes, size_t len);

static inline bool
encoding_can_carry(enum encoding encoding, const void *bytes, size_t len)
{
	return encoding != ENCODING_UTF8 || utf8_prefix(bytes, len) == len;
}

/* How long its JSON string is at most. */
size_t encoding_text_bytes(enum encoding encoding, const void *bytes, size_t len);

/* The scratch space that writing this many bytes needs. */
static inline size_t
encoding_scratch_bytes(size_t len)
{
	return 2 * len + 8;
}

/* In an array the name is NULL. */
void encoding_write(struct spdk_json_write_ctx *w, const char *name, enum encoding encoding,
		    const void *bytes, size_t len, char *scratch);

#endif
