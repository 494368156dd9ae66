/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/encoding.h"

#include "spdk/base64.h"
#include "spdk/util.h"

static const char *const g_encoding_names[] = {"utf8", "base64", "hex"};
static const char g_hex_digits[] = "0123456789abcdef";

int
bytes_reserve(struct bytes *bytes, size_t count, struct rpc_error *error)
{
	if (bytes->data == NULL || count > bytes->capacity - bytes->len) {
		size_t capacity = spdk_max(2 * bytes->capacity, bytes->len + count + 1);
		uint8_t *data = realloc(bytes->data, capacity);

		if (data == NULL) {
			return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
		}
		bytes->data = data;
		bytes->capacity = capacity;
	}
	return 0;
}

int
bytes_append(struct bytes *bytes, const void *data, size_t len, struct rpc_error *error)
{
	int rc = bytes_reserve(bytes, len, error);

	if (rc == 0 && len > 0) {
		memcpy(bytes->data + bytes->len, data, len);
		bytes->len += len;
	}
	return rc;
}

const char *
encoding_name(enum encoding encoding)
{
	return g_encoding_names[encoding];
}

bool
encoding_parse(const struct spdk_json_val *name, enum encoding *encoding)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_encoding_names); i++) {
		if (spdk_json_strequal(name, g_encoding_names[i])) {
			*encoding = (enum encoding)i;
			return true;
		}
	}
	return false;
}

static bool
decode_hex(const char *text, size_t len, uint8_t *to, size_t *decoded)
{
	*decoded = len / 2;
	for (size_t i = 0; i < len; i++) {
		const char *digit = strchr(g_hex_digits, tolower((unsigned char)text[i]));

		if (digit == NULL || *digit == '\0') {
			return false;
		}
		to[i / 2] = (uint8_t)((i % 2 == 0 ? 0 : to[i / 2] << 4) | (digit - g_hex_digits));
	}
	return len % 2 == 0;
}

/* SPDK's decoder wants a C string that is not empty. `to` has room for it after the output. */
static bool
decode_base64(const char *text, size_t len, uint8_t *to, size_t *decoded)
{
	char *copy = (char *)to + len;

	*decoded = 0;
	*(char *)mempcpy(copy, text, len) = '\0';
	return len == 0 || (strlen(copy) == len && spdk_base64_decode(to, decoded, copy) == 0);
}

int
encoding_decode(enum encoding encoding, const struct spdk_json_val *string, const char *what,
		struct bytes *to, struct rpc_error *error)
{
	size_t decoded = string->len;
	int rc = bytes_reserve(to, 2 * (size_t)string->len + 1, error);

	if (rc != 0) {
		return rc;
	}
	if (encoding == ENCODING_UTF8) {
		memcpy(to->data + to->len, string->start, string->len);
	} else if (!(encoding == ENCODING_HEX ? decode_hex : decode_base64)(
			   string->start, string->len, to->data + to->len, &decoded)) {
		return rpc_fail(error, -EINVAL, "%s is not valid %s", what,
				g_encoding_names[encoding]);
	}
	to->len += decoded;
	return 0;
}

size_t
utf8_prefix(const uint8_t *bytes, size_t len)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	size_t at = 0;

	while (at < len) {
		if (bytes[at] < 0x80) {
			at++;
			continue;
		}

		size_t count = bytes[at] >= 0xf0 ? 4 : bytes[at] >= 0xe0 ? 3 : 2;
		uint32_t point = bytes[at] & (0xffU >> (count + 1));

		if (bytes[at] < 0xc0 || bytes[at] > 0xf4 || count > len - at) {
			return at;
		}
		for (size_t i = 1; i < count; i++) {
			if ((bytes[at + i] & 0xc0) != 0x80) {
				return at;
			}
			point = point << 6 | (bytes[at + i] & 0x3f);
		}
		if (point < least[count] || point > 0x10ffff ||
		    (point >= 0xd800 && point <= 0xdfff)) {
			return at;
		}
		at += count;
	}
	return at;
}

size_t
encoding_text_bytes(enum encoding encoding, const void *bytes, size_t len)
{
	size_t text = encoding == ENCODING_UTF8	 ? 0
		      : encoding == ENCODING_HEX ? 2 * len
						 : spdk_base64_get_encoded_strlen(len);

	/* SPDK escapes all but printable ASCII: a character of two bytes or more takes up to three
	 * times that. */
	for (const uint8_t *byte = bytes;
	     encoding == ENCODING_UTF8 && byte < (const uint8_t *)bytes + len; byte++) {
		text += *byte >= 0x80			? 3
			: *byte < ' ' || *byte == 0x7f	? 6
			: *byte == '"' || *byte == '\\' ? 2
							: 1;
	}
	return text;
}

void
encoding_write(struct spdk_json_write_ctx *w, const char *name, enum encoding encoding,
	       const void *bytes, size_t len, char *scratch)
{
	char *at = scratch;

	if (name != NULL) {
		spdk_json_write_name(w, name);
	}
	if (encoding == ENCODING_UTF8 || len == 0) {
		spdk_json_write_string_raw(w, bytes, len);
		return;
	}
	/* These need no escapes, so they skip SPDK's writer, which goes byte by byte. */
	*at++ = '"';
	if (encoding == ENCODING_BASE64) {
		spdk_base64_encode(at, bytes, len);
		at += spdk_base64_get_encoded_strlen(len);
	} else {
		for (const uint8_t *byte = bytes; byte < (const uint8_t *)bytes + len; byte++) {
			*at++ = g_hex_digits[*byte >> 4];
			*at++ = g_hex_digits[*byte & 15];
		}
	}
	*at++ = '"';
	spdk_json_write_val_raw(w, scratch, (size_t)(at - scratch));
}
