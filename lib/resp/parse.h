/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests, and the numbers and patterns in them. Nothing here knows a command. */

#ifndef LWCKV_RESP_PARSE_H
#define LWCKV_RESP_PARSE_H

#include "resp/buffer.h"

struct arg {
	const uint8_t *data;
	size_t len;
	/* Of a key, once its transaction has begun. */
	struct cell *cell;
};

struct parse_limits {
	uint32_t args;
	uint32_t arg_bytes;
	uint32_t request_bytes;
};

/* How far a request is known to be whole. It starts as zeros. */
struct parser {
	size_t at;
	uint32_t args_left;
	char error[64];
};

/*
 * Adds the arguments of the first request to `args`, and returns its size; or 0 if it is not whole,
 * and -1 if it is wrong. An inline request is unquoted in place. An empty one has no arguments.
 */
ssize_t parse_request(struct parser *parser, uint8_t *data, size_t len,
		      const struct parse_limits *limits, struct buffer *args);

/* As printf() writes it, and in no other way. */
bool parse_integer(const uint8_t *text, size_t len, int64_t *number);
bool parse_float(const uint8_t *text, size_t len, long double *number);

static inline bool
arg_is(const struct arg *arg, const char *word)
{
	return arg->len == strlen(word) &&
	       strncasecmp((const char *)arg->data, word, arg->len) == 0;
}

/* With *, ?, [a-z], [^a] and a backslash. */
bool pattern_matches(const struct arg *pattern, const uint8_t *text, size_t len);

/* Copies what all matches start with, up to `most` bytes, and returns its size. */
size_t pattern_prefix(const struct arg *pattern, uint8_t *prefix, size_t most);

#endif
