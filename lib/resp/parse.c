/* SPDX-License-Identifier: BSD-3-Clause */

#include "resp/parse.h"

#define PARSE_INLINE_BYTES_MAX (64U << 10)
/* A type, a sign, 19 digits and the line's end. */
#define PARSE_HEAD_BYTES_MAX 23U
/* The longest that INCRBYFLOAT can write. */
#define PARSE_FLOAT_BYTES_MAX 5120U

static ssize_t
parse_fail(struct parser *parser, const char *cause)
{
	snprintf(parser->error, sizeof(parser->error), "%s", cause);
	return -1;
}

bool
parse_integer(const uint8_t *text, size_t len, int64_t *number)
{
	bool negative = len > 1 && text[0] == '-';
	uint64_t magnitude = 0;

	if (len == 0 || len > 19U + negative || (text[negative] == '0' && len > 1)) {
		return false;
	}
	for (size_t i = negative; i < len; i++) {
		if (text[i] < '0' || text[i] > '9') {
			return false;
		}
		magnitude = magnitude * 10 + (text[i] - '0');
	}
	*number = (int64_t)(negative ? 0 - magnitude : magnitude);
	return magnitude <= (uint64_t)INT64_MAX + negative;
}

bool
parse_float(const uint8_t *text, size_t len, long double *number)
{
	char copy[PARSE_FLOAT_BYTES_MAX], *end;

	if (len == 0 || len >= sizeof(copy) || isspace(text[0])) {
		return false;
	}
	*(char *)mempcpy(copy, text, len) = '\0';
	*number = strtold(copy, &end);
	return end == copy + len && !isnan(*number);
}

/* A line of a type and a number. Returns as parse_request() does. */
static ssize_t
parse_head(const uint8_t *data, size_t len, int64_t *number)
{
	size_t end = 1;

	while (end < len && end < PARSE_HEAD_BYTES_MAX && data[end] != '\r') {
		end++;
	}
	if (end + 1 >= len && end < PARSE_HEAD_BYTES_MAX) {
		return 0;
	}
	return end < PARSE_HEAD_BYTES_MAX && data[end + 1] == '\n' &&
			       parse_integer(data + 1, end - 1, number)
		       ? (ssize_t)end + 2
		       : -1;
}

/* Goes on where the last call stopped, so a long request costs no more for coming in pieces. */
static ssize_t
parse_measure(struct parser *parser, const uint8_t *data, size_t len,
	      const struct parse_limits *limits)
{
	int64_t number;
	ssize_t head;

	if (parser->at == 0) {
		if ((head = parse_head(data, len, &number)) == 0) {
			return 0;
		}
		if (head < 0 || number > limits->args) {
			return parse_fail(parser, "invalid multibulk length");
		}
		*parser = (struct parser){(size_t)head, (uint32_t)spdk_max(number, 0)};
	}
	for (; parser->args_left > 0; parser->args_left--) {
		const uint8_t *at = data + parser->at;

		if (parser->at < len && *at != '$') {
			snprintf(parser->error, sizeof(parser->error), "expected '$', got '%c'",
				 isprint(*at) ? *at : '?');
			return -1;
		}
		if ((head = parse_head(at, len - parser->at, &number)) == 0) {
			return 0;
		}
		if (head < 0 || number < 0 || number > limits->arg_bytes) {
			return parse_fail(parser, "invalid bulk length");
		}

		size_t end = parser->at + (size_t)head + (size_t)number + 2;

		if (end > limits->request_bytes) {
			return parse_fail(parser, "the request is too large");
		}
		if (end > len) {
			return 0;
		}
		if (data[end - 2] != '\r' || data[end - 1] != '\n') {
			return parse_fail(parser, "a bulk string is longer than it says");
		}
		parser->at = end;
	}

	ssize_t size = (ssize_t)parser->at;

	parser->at = 0;
	return size;
}

static void
parse_add(struct buffer *args, const uint8_t *data, size_t len)
{
	buffer_append(args, &(struct arg){data, len}, sizeof(struct arg));
}

static void
parse_split(const uint8_t *data, size_t size, struct buffer *args)
{
	int64_t number = 0;

	for (size_t at = (size_t)parse_head(data, size, &number); at < size;
	     at += (size_t)number + 2) {
		at += (size_t)parse_head(data + at, size - at, &number);
		parse_add(args, data + at, (size_t)number);
	}
}

/* After a backslash within double quotes. */
static uint8_t
parse_escape(uint8_t **at, const uint8_t *end)
{
	static const char names[] = "nrtba", bytes[] = "\n\r\t\b\a";
	const uint8_t *text = (*at)++;
	const char *name = memchr(names, *text, sizeof(names) - 1);

	if (*text == 'x' && end - text > 2 && isxdigit(text[1]) && isxdigit(text[2])) {
		*at += 2;
		return (uint8_t)strtoul((char[]){(char)text[1], (char)text[2], '\0'}, NULL, 16);
	}
	return name != NULL ? (uint8_t)bytes[name - names] : *text;
}

/* Returns false if its quotes do not enclose the rest of the word. */
static bool
parse_word(uint8_t **from, const uint8_t *end, struct buffer *args)
{
	uint8_t *start = *from, *at = start, *to = start, quote = 0;

	while (at < end && (quote != 0 || !isspace(*at))) {
		uint8_t byte = *at++;

		if (quote == 0 && (byte == '"' || byte == '\'')) {
			quote = byte;
		} else if (quote != 0 && byte == quote) {
			if (at < end && !isspace(*at)) {
				return false;
			}
			quote = 0;
		} else if (byte == '\\' && at < end &&
			   (quote == '"' || (quote != 0 && *at == quote))) {
			*to++ = parse_escape(&at, end);
		} else {
			*to++ = byte;
		}
	}
	parse_add(args, start, (size_t)(to - start));
	*from = at;
	return quote == 0;
}

static ssize_t
parse_inline(struct parser *parser, uint8_t *data, size_t len, struct buffer *args)
{
	const uint8_t *end = memchr(data, '\n', spdk_min(len, PARSE_INLINE_BYTES_MAX));

	if (end == NULL) {
		return len < PARSE_INLINE_BYTES_MAX ? 0
						    : parse_fail(parser, "too big inline request");
	}
	for (uint8_t *at = data; at < end;) {
		if (isspace(*at)) {
			at++;
		} else if (!parse_word(&at, end, args)) {
			return parse_fail(parser, "unbalanced quotes in request");
		}
	}
	return end - data + 1;
}

ssize_t
parse_request(struct parser *parser, uint8_t *data, size_t len, const struct parse_limits *limits,
	      struct buffer *args)
{
	ssize_t size = 0;

	if (len > 0 && data[0] != '*') {
		size = parse_inline(parser, data, len, args);
	} else if (len > 0 && (size = parse_measure(parser, data, len, limits)) > 0) {
		parse_split(data, (size_t)size, args);
	}
	return args->failed ? parse_fail(parser, "the daemon is out of memory") : size;
}

/* After the bracket. Moves on past the closing one. */
static bool
pattern_class_has(const uint8_t **from, const uint8_t *end, uint8_t byte)
{
	const uint8_t *at = *from;
	bool negated = at < end && *at == '^', found = false;

	for (at += negated; at < end && *at != ']'; at++) {
		if (*at == '\\' && at + 1 < end) {
			found |= *++at == byte;
		} else if (at + 2 < end && at[1] == '-') {
			found |= byte >= spdk_min(at[0], at[2]) && byte <= spdk_max(at[0], at[2]);
			at += 2;
		} else {
			found |= *at == byte;
		}
	}
	*from = at + (at < end);
	return found != negated;
}

/* Takes one part that is no star. */
static bool
pattern_step(const uint8_t **at, const uint8_t *end, uint8_t byte)
{
	uint8_t part = *(*at)++;

	if (part == '[') {
		return pattern_class_has(at, end, byte);
	}
	return part == '?' || (part == '\\' && *at < end ? *(*at)++ : part) == byte;
}

/* Only the last star is ever tried again, so no pattern takes more than the product of the sizes.
 */
bool
pattern_matches(const struct arg *pattern, const uint8_t *text, size_t len)
{
	const uint8_t *at = pattern->data, *end = at + pattern->len, *after_star = NULL;

	for (size_t i = 0, starred = 0; i < len;) {
		if (at < end && *at == '*') {
			after_star = ++at;
			starred = i;
		} else if (at < end && pattern_step(&at, end, text[i])) {
			i++;
		} else if (after_star == NULL || after_star == end) {
			return after_star != NULL;
		} else {
			at = after_star;
			i = ++starred;
		}
	}
	while (at < end && *at == '*') {
		at++;
	}
	return at == end;
}

size_t
pattern_prefix(const struct arg *pattern, uint8_t *prefix, size_t most)
{
	static const char special[] = {'*', '?', '['};
	size_t len = 0;

	for (size_t i = 0; i < pattern->len && len < most &&
			   memchr(special, pattern->data[i], sizeof(special)) == NULL;
	     i++) {
		i += pattern->data[i] == '\\' && i + 1 < pattern->len;
		prefix[len++] = pattern->data[i];
	}
	return len;
}
