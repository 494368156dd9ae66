/* SPDX-License-Identifier: BSD-3-Clause */

/* Any bytes as requests of the Redis protocol: they parse alike, whole or byte by byte. */

#include "resp/parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
use(const struct arg *arg, const struct arg *before)
{
	uint8_t prefix[8];
	size_t len = pattern_prefix(before, prefix, sizeof(prefix));
	long double real;
	int64_t number;
	char text[24];

	if (pattern_matches(before, arg->data, arg->len) &&
	    (arg->len < len || memcmp(arg->data, prefix, len) != 0)) {
		abort();
	}
	if (parse_integer(arg->data, arg->len, &number) &&
	    ((size_t)snprintf(text, sizeof(text), "%" PRId64, number) != arg->len ||
	     memcmp(text, arg->data, arg->len) != 0 || !parse_float(arg->data, arg->len, &real))) {
		abort();
	}
}

/* Adds each argument, and any error, to `seen`. */
static void
parse_all(const uint8_t *data, size_t size, size_t step, struct buffer *seen)
{
	static const struct parse_limits limits = {100, 1000, 3000};
	uint8_t *copy = memcpy(malloc(size), data, size);
	struct parser parser = {};
	struct buffer args = {};
	ssize_t taken = 0;

	for (size_t at = 0, known = 0; taken > 0 || (taken == 0 && known < size);) {
		known = taken == 0 ? spdk_min(known + step, size) : known;
		buffer_cut(&args, 0);
		taken = parse_request(&parser, copy + at, known - at, &limits, &args);
		for (size_t i = 0; taken > 0 && i < BUFFER_COUNT(&args, struct arg); i++) {
			const struct arg *arg = BUFFER_AT(&args, struct arg, i);

			use(arg, i > 0 ? arg - 1 : arg);
			buffer_append(seen, arg->data, arg->len);
			buffer_append(seen, &i, sizeof(i));
		}
		at += (size_t)spdk_max(taken, 0);
	}
	buffer_append(seen, parser.error, strlen(parser.error) + 1);
	buffer_free(&args);
	free(copy);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer whole = {}, slowly = {};

	parse_all(data, size, size, &whole);
	parse_all(data, size, 1, &slowly);
	if (whole.len != slowly.len || (whole.data != NULL && slowly.data != NULL &&
					memcmp(whole.data, slowly.data, whole.len) != 0)) {
		abort();
	}
	buffer_free(&whole);
	buffer_free(&slowly);
	return 0;
}
