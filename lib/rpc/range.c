/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/range.h"

#include "spdk/crc32.h"
#include "spdk/endian.h"
#include "spdk/util.h"

/* A cursor is the last key and a checksum, which covers what the scan selects too. */
#define CURSOR_CRC_BYTES 4U
#define BOUND_SCRATCH_BYTES (2 * (LWCKV_KEY_BYTES_MAX + CURSOR_CRC_BYTES) + 8)

static uint32_t
cursor_crc(const struct lwckv_scan_opts *opts, const void *key, size_t key_len)
{
	const struct iovec parts[] = {{(void *)opts->start, opts->start_len},
				      {(void *)opts->end, opts->end_len},
				      {(void *)opts->prefix, opts->prefix_len},
				      {(void *)opts->delimiter, opts->delimiter_len},
				      {(void *)key, key_len}};
	uint32_t crc = ~(uint32_t)opts->reverse;

	for (size_t i = 0; i < SPDK_COUNTOF(parts); i++) {
		crc = spdk_crc32c_update(&parts[i].iov_len, sizeof(parts[i].iov_len), crc);
		if (parts[i].iov_len > 0) {
			crc = spdk_crc32c_update(parts[i].iov_base, parts[i].iov_len, crc);
		}
	}
	return crc;
}

/* Leaves its key as `after`. */
static int
cursor_open(struct lwckv_scan_opts *opts, struct rpc_error *error)
{
	if (opts->after_len > CURSOR_CRC_BYTES) {
		opts->after_len -= CURSOR_CRC_BYTES;
		if (from_le32((const uint8_t *)opts->after + opts->after_len) ==
		    cursor_crc(opts, opts->after, opts->after_len)) {
			return 0;
		}
	}
	return rpc_fail(
		error, -EINVAL,
		"the cursor is damaged, or is from a scan with other bounds or another direction");
}

void
rpc_write_cursor(struct spdk_json_write_ctx *w, const struct rpc_range *range,
		 const struct lwckv_item *last)
{
	uint8_t cursor[LWCKV_KEY_BYTES_MAX + CURSOR_CRC_BYTES];
	char scratch[BOUND_SCRATCH_BYTES];

	to_le32(mempcpy(cursor, last->key, last->key_len),
		cursor_crc(&range->opts, last->key, last->key_len));
	encoding_write(w, "cursor", ENCODING_BASE64, cursor, last->key_len + CURSOR_CRC_BYTES,
		       scratch);
}

void
rpc_write_range(struct spdk_json_write_ctx *w, enum encoding wanted,
		const struct lwckv_range *range)
{
	char scratch[BOUND_SCRATCH_BYTES];
	/* A bound is a piece of a key, so it may be no UTF-8 even where all keys are. */
	bool carried = encoding_can_carry(wanted, range->start, range->start_len) &&
		       encoding_can_carry(wanted, range->end, range->end_len);
	enum encoding encoding = carried ? wanted : ENCODING_BASE64;

	spdk_json_write_object_begin(w);
	encoding_write(w, "start", encoding, range->start, range->start_len, scratch);
	if (range->end_len > 0) {
		encoding_write(w, "end", encoding, range->end, range->end_len, scratch);
	}
	if (!carried) {
		spdk_json_write_named_string(w, "encoding", "base64");
	}
	if (range->unreadable) {
		spdk_json_write_named_bool(w, "unreadable", true);
	}
	spdk_json_write_object_end(w);
}

int
rpc_range_decode(struct rpc_range *range, const struct range_params *params,
		 struct rpc_error *error)
{
	struct lwckv_scan_opts *opts = &range->opts;
	const struct {
		const char *name;
		const struct spdk_json_val *string;
		enum encoding encoding;
		const void **key;
		size_t *len;
	} bounds[RANGE_KEYS] = {
		{"start", params->start, params->encoding, &opts->start, &opts->start_len},
		{"end", params->end, params->encoding, &opts->end, &opts->end_len},
		{"prefix", params->prefix, params->encoding, &opts->prefix, &opts->prefix_len},
		{"cursor", params->cursor, ENCODING_BASE64, &opts->after, &opts->after_len},
		{"delimiter", params->delimiter, params->encoding, &opts->delimiter,
		 &opts->delimiter_len},
	};
	int rc = 0;

	lwckv_scan_opts_init(opts, sizeof(*opts));
	opts->keys_only = params->keys_only;
	opts->reverse = params->reverse;
	opts->snapshot = params->snapshot;
	opts->since = params->since;
	for (int i = 0; i < RANGE_KEYS && rc == 0; i++) {
		if (bounds[i].string != NULL) {
			rc = encoding_decode(bounds[i].encoding, bounds[i].string, bounds[i].name,
					     &range->keys[i], error);
			*bounds[i].key = range->keys[i].data;
			*bounds[i].len = range->keys[i].len;
		}
	}
	return rc == 0 && opts->after_len > 0 ? cursor_open(opts, error) : rc;
}

void
rpc_range_fini(struct rpc_range *range)
{
	for (int i = 0; i < RANGE_KEYS; i++) {
		free(range->keys[i].data);
	}
}
