/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that read: get, scan and verify. */

#include "rpc/method.h"

#include "spdk/util.h"

#define SCAN_LIMIT_DEFAULT 1000U
#define SCAN_LIMIT_MAX 10000U
/* Escaped as JSON, this is still within SPDK's 32 MiB for a response. */
#define SCAN_PAGE_BYTES (4U << 20)

#define VERIFY_RANGES_MAX 1000U

_Static_assert(sizeof(struct lwckv_range) <= sizeof(struct lwckv_item), "they share an array");

struct read_params {
	char name[PATH_MAX];
	enum encoding encoding;
	const struct spdk_json_val *key;
	uint64_t offset;
	uint64_t length;
	const struct spdk_json_val *start;
	const struct spdk_json_val *end;
	const struct spdk_json_val *prefix;
	const struct spdk_json_val *cursor;
	uint64_t limit;
	bool keys_only;
};

enum {
	KEY_START,
	KEY_END,
	KEY_PREFIX,
	KEY_CURSOR,
	KEYS
};

struct rpc_read {
	struct spdk_jsonrpc_request *request;
	enum encoding encoding;
	uint64_t offset;
	/* A get's key is the first. */
	struct bytes keys[KEYS];
	struct iovec data;
	char *scratch;
	union {
		struct lwckv_item *items;
		struct lwckv_range *ranges;
	};
};

static void
rpc_read_free(struct rpc_read *read)
{
	for (int i = 0; read != NULL && i < KEYS; i++) {
		free(read->keys[i].data);
	}
	free(read);
}

/* One allocation holds the items, the data and the scratch space. */
static int
rpc_read_create(struct spdk_jsonrpc_request *request, const struct read_params *params,
		const struct lwckv_store_info *info, size_t items, size_t data_bytes,
		struct rpc_read **result, struct rpc_error *error)
{
	size_t scratch_bytes =
		encoding_scratch_bytes(spdk_max(info->max_value_bytes, LWCKV_KEY_BYTES_MAX));
	struct rpc_read *read = malloc(sizeof(*read) + items * sizeof(struct lwckv_item) +
				       data_bytes + scratch_bytes);

	*result = read;
	if (read == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	*read = (struct rpc_read){
		.request = request, .encoding = params->encoding, .offset = params->offset};
	read->items = (struct lwckv_item *)(read + 1);
	read->data = (struct iovec){read->items + items, data_bytes};
	read->scratch = (char *)read->data.iov_base + data_bytes;
	return 0;
}

static void
rpc_send_value(struct rpc_read *read, const struct lwckv_result *result)
{
	size_t len =
		spdk_min(result->size - spdk_min(result->size, read->offset), read->data.iov_len);

	if (!encoding_can_carry(read->encoding, read->data.iov_base, len)) {
		rpc_send_error(read->request, -EILSEQ,
			       "the value is not UTF-8: use encoding base64");
		return;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(read->request);

	spdk_json_write_object_begin(w);
	encoding_write(w, "value", read->encoding, read->data.iov_base, len, read->scratch);
	spdk_json_write_named_uint64(w, "size", result->size);
	spdk_json_write_named_uint64(w, "version", result->version);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(read->request, w);
}

static void
rpc_get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;

	if (rc != 0) {
		rpc_send_error(read->request, rc, lwckv_last_error());
	} else {
		rpc_send_value(read, result);
	}
	rpc_read_free(read);
}

static int
rpc_get(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	struct rpc_error *error)
{
	static const struct param table[] = {
		PARAM_REQUIRED(struct read_params, name, NAME),
		PARAM_REQUIRED(struct read_params, key, STRING),
		PARAM(struct read_params, encoding, ENCODING),
		PARAM(struct read_params, offset, UINT64),
		PARAM(struct read_params, length, UINT64),
		{},
	};
	struct read_params params = {.length = UINT64_MAX};
	struct rpc_read *read = NULL;
	struct lwckv_store_info info;
	struct lwckv_read_opts opts;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_serving(params.name, &store, &info, error)) == 0 &&
	    (rc = rpc_read_create(request, &params, &info, 0,
				  spdk_min(params.length, info.max_value_bytes), &read, error)) ==
		    0 &&
	    (rc = encoding_decode(params.encoding, params.key, "key", &read->keys[0], error)) ==
		    0) {
		struct lwckv_channel *channel = lwckv_get_channel(store);

		lwckv_read_opts_init(&opts, sizeof(opts));
		opts.offset = params.offset;
		rc = rpc_called(lwckv_get(channel, read->keys[0].data, read->keys[0].len,
					  &read->data, 1, &opts, rpc_get_done, read),
				error);
		lwckv_put_channel(channel);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}
RPC_METHOD(get)

static void
rpc_send_page(struct rpc_read *read, const struct lwckv_result *result)
{
	const struct lwckv_item *end = read->items + result->count;

	for (const struct lwckv_item *item = read->items; item < end; item++) {
		if (!encoding_can_carry(read->encoding, item->key, item->key_len) ||
		    (item->value != NULL &&
		     !encoding_can_carry(read->encoding, item->value, item->value_len))) {
			rpc_send_error(read->request, -EILSEQ,
				       "a key or value is not UTF-8: use encoding base64");
			return;
		}
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(read->request);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_array_begin(w, "items");
	for (const struct lwckv_item *item = read->items; item < end; item++) {
		spdk_json_write_object_begin(w);
		encoding_write(w, "key", read->encoding, item->key, item->key_len, read->scratch);
		if (item->value != NULL) {
			encoding_write(w, "value", read->encoding, item->value, item->value_len,
				       read->scratch);
		}
		spdk_json_write_named_uint64(w, "version", item->version);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	if (result->more) {
		encoding_write(w, "cursor", ENCODING_BASE64, end[-1].key, end[-1].key_len,
			       read->scratch);
	}
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(read->request, w);
}

static void
rpc_scan_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;

	if (rc != 0) {
		rpc_send_error(read->request, rc, lwckv_last_error());
	} else {
		rpc_send_page(read, result);
	}
	rpc_read_free(read);
}

static int
rpc_scan_opts(struct rpc_read *read, const struct read_params *params, struct lwckv_scan_opts *opts,
	      struct rpc_error *error)
{
	static const char *const names[KEYS] = {"start", "end", "prefix", "cursor"};
	const struct spdk_json_val *strings[KEYS] = {params->start, params->end, params->prefix,
						     params->cursor};
	struct bytes *keys = read->keys;

	for (int i = 0; i < KEYS; i++) {
		int rc = strings[i] == NULL
				 ? 0
				 : encoding_decode(i == KEY_CURSOR ? ENCODING_BASE64
								   : params->encoding,
						   strings[i], names[i], &keys[i], error);

		if (rc != 0) {
			return rc;
		}
	}
	lwckv_scan_opts_init(opts, sizeof(*opts));
	opts->start = keys[KEY_START].data;
	opts->start_len = keys[KEY_START].len;
	opts->end = keys[KEY_END].data;
	opts->end_len = keys[KEY_END].len;
	opts->prefix = keys[KEY_PREFIX].data;
	opts->prefix_len = keys[KEY_PREFIX].len;
	opts->after = keys[KEY_CURSOR].data;
	opts->after_len = keys[KEY_CURSOR].len;
	opts->keys_only = params->keys_only;
	return 0;
}

static void
rpc_write_range(struct spdk_json_write_ctx *w, const struct rpc_read *read,
		const struct lwckv_range *range)
{
	/* A bound is a piece of a key, so it may be no UTF-8 even where all keys are. */
	bool carried = encoding_can_carry(read->encoding, range->start, range->start_len) &&
		       encoding_can_carry(read->encoding, range->end, range->end_len);
	enum encoding encoding = carried ? read->encoding : ENCODING_BASE64;

	spdk_json_write_object_begin(w);
	encoding_write(w, "start", encoding, range->start, range->start_len, read->scratch);
	if (range->end_len > 0) {
		encoding_write(w, "end", encoding, range->end, range->end_len, read->scratch);
	}
	if (!carried) {
		spdk_json_write_named_string(w, "encoding", "base64");
	}
	spdk_json_write_object_end(w);
}

static void
rpc_verify_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;

	if (rc != 0) {
		rpc_send_error(read->request, rc, lwckv_last_error());
		rpc_read_free(read);
		return;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(read->request);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_array_begin(w, "errors");
	for (uint32_t i = 0; i < result->count; i++) {
		rpc_write_range(w, read, &read->ranges[i]);
	}
	spdk_json_write_array_end(w);
	if (result->more) {
		spdk_json_write_named_bool(w, "more", true);
	}
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(read->request, w);
	rpc_read_free(read);
}

static int
rpc_read_range(struct spdk_jsonrpc_request *request, const struct read_params *params, bool verify,
	       struct rpc_error *error)
{
	uint32_t limit = (uint32_t)spdk_min(params->limit, SCAN_LIMIT_MAX);
	struct rpc_read *read = NULL;
	struct lwckv_store_info info;
	struct lwckv_scan_opts opts;
	struct lwckv_store *store;
	int rc = rpc_find_serving(params->name, &store, &info, error);

	if (rc == 0) {
		rc = rpc_read_create(request, params, &info, limit, SCAN_PAGE_BYTES, &read, error);
	}
	if (rc == 0 && (rc = rpc_scan_opts(read, params, &opts, error)) == 0) {
		struct lwckv_channel *channel = lwckv_get_channel(store);
		void *buffer = read->data.iov_base;

		if (verify) {
			rc = lwckv_verify(channel, read->ranges, limit, buffer, SCAN_PAGE_BYTES,
					  &opts, rpc_verify_done, read);
		} else {
			rc = lwckv_scan(channel, read->items, limit, buffer, SCAN_PAGE_BYTES, &opts,
					rpc_scan_done, read);
		}
		rc = rpc_called(rc, error);
		lwckv_put_channel(channel);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}

#define RANGE_PARAMS \
	PARAM_REQUIRED(struct read_params, name, NAME), \
		PARAM(struct read_params, encoding, ENCODING), \
		PARAM(struct read_params, start, STRING), PARAM(struct read_params, end, STRING)

static int
rpc_scan(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	 struct rpc_error *error)
{
	static const struct param table[] = {
		RANGE_PARAMS,
		PARAM(struct read_params, prefix, STRING),
		PARAM(struct read_params, cursor, STRING),
		PARAM(struct read_params, limit, UINT64),
		PARAM(struct read_params, keys_only, BOOL),
		{},
	};
	struct read_params params = {.limit = SCAN_LIMIT_DEFAULT};
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && params.limit == 0) {
		return rpc_fail(error, -EINVAL, "limit must be 1 or more");
	}
	return rc != 0 ? rc : rpc_read_range(request, &params, false, error);
}
RPC_METHOD(scan)

static int
rpc_verify(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	   struct rpc_error *error)
{
	static const struct param table[] = {RANGE_PARAMS, {}};
	struct read_params params = {.limit = VERIFY_RANGES_MAX};
	int rc = params_decode(json, table, &params, error);

	return rc != 0 ? rc : rpc_read_range(request, &params, true, error);
}
RPC_METHOD(verify)
