/* SPDX-License-Identifier: BSD-3-Clause */

#include "resp/reply.h"

#include "resp/resp.h"

void
reply_head(struct reply *reply, char type, int64_t number)
{
	char text[24], *end = text + sizeof(text), *at = end;
	uint64_t left = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;

	*--at = '\n';
	*--at = '\r';
	do {
		*--at = (char)('0' + left % 10);
	} while ((left /= 10) > 0);
	if (number < 0) {
		*--at = '-';
	}
	*--at = type;
	buffer_append(&reply->out, at, (size_t)(end - at));
}

void
reply_map(struct reply *reply, size_t pairs)
{
	reply_head(reply, reply->resp3 ? '%' : '*', (int64_t)(reply->resp3 ? pairs : 2 * pairs));
}

static void
reply_line(struct reply *reply, char type, const char *text)
{
	buffer_append(&reply->out, &type, 1);
	buffer_append(&reply->out, text, strlen(text));
	buffer_append(&reply->out, "\r\n", 2);
}

void
reply_status(struct reply *reply, const char *text)
{
	reply_line(reply, '+', text);
}

void
reply_bulk(struct reply *reply, const void *data, size_t len)
{
	reply_head(reply, '$', (int64_t)len);
	buffer_append(&reply->out, data, len);
	buffer_append(&reply->out, "\r\n", 2);
}

void
reply_text(struct reply *reply, const char *text)
{
	reply_bulk(reply, text, strlen(text));
}

void
reply_null(struct reply *reply, char type)
{
	if (reply->resp3) {
		reply_line(reply, '_', "");
	} else {
		reply_head(reply, type, -1);
	}
}

void
reply_error(struct reply *reply, const char *format, ...)
{
	char text[RESP_CAUSE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (char *at = text; *at != '\0'; at++) {
		*at = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
	}
	reply_line(reply, '-', text);
}

void
reply_errno(struct reply *reply, int rc, const char *cause)
{
	const char *code = rc == -ENOSPC || rc == -EDQUOT ? "OOM"
			   : rc == -EROFS		  ? "READONLY"
			   : rc == -EAGAIN		  ? "LOADING"
			   : rc == -EIO || rc == -EBADMSG ? "IOERR"
							  : "ERR";

	reply_error(reply, "%s %s", code, cause);
}

void
buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	buffer_append(buffer, text, strlen(text));
}
