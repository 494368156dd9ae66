/* SPDX-License-Identifier: BSD-3-Clause */

/* Replies, in either version of the protocol. */

#ifndef LWCKV_RESP_REPLY_H
#define LWCKV_RESP_REPLY_H

#include "resp/buffer.h"

#define REPLY_SYNTAX "ERR syntax error"
#define REPLY_NO_INTEGER "ERR value is not an integer or out of range"

struct reply {
	struct buffer out;
	bool resp3;
};

/* A line of that type, such as ':' for an integer and '*' for an array of so many. */
void reply_head(struct reply *reply, char type, int64_t number);

static inline void
reply_integer(struct reply *reply, int64_t number)
{
	reply_head(reply, ':', number);
}

static inline void
reply_array(struct reply *reply, size_t count)
{
	reply_head(reply, '*', (int64_t)count);
}

void reply_map(struct reply *reply, size_t pairs);
void reply_status(struct reply *reply, const char *text);
void reply_bulk(struct reply *reply, const void *data, size_t len);
void reply_text(struct reply *reply, const char *text);

/* `type` is '$' or '*', which only RESP2 tells apart. */
void reply_null(struct reply *reply, char type);

/* It starts with its code. Whatever it quotes stays on one line. */
void reply_error(struct reply *reply, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For an error of the store. */
void reply_errno(struct reply *reply, int rc, const char *cause);

void buffer_printf(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
