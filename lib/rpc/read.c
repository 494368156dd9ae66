/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that read: get, multi-get, scan and estimate. */

#include "rpc/range.h"

#include "spdk/util.h"

#define SCAN_LIMIT_DEFAULT 1000U
#define SCAN_LIMIT_MAX 10000U
/* Escaped as JSON, this is still within the limit of a response. A longer record is a page alone.
 */
#define SCAN_PAGE_BYTES (4U << 20)
/* SPDK drops the connection on a response over 32 MiB. */
#define VALUE_TEXT_BYTES_MAX (31U << 20)
/* A multi-get shares this among its keys, and runs again if a value needs more. */
#define GETS_FIRST_BYTES (1U << 20)
#define GETS_BYTES_MAX LWCKV_VALUE_BYTES_MAX

struct rpc_read {
	struct spdk_jsonrpc_request *request;
	struct lwckv_channel *channel;
	enum encoding encoding;
	uint64_t offset;
	uint64_t length;
	/* A get's key is the first of its keys. */
	struct rpc_range range;
	/* Scratch space follows. Only what is used of the two becomes resident. */
	struct iovec data;
	/* A multi-get has `limit` of these, in place of items. */
	struct rpc_gets *gets;
	uint32_t limit;
	struct lwckv_item items[];
};

static void
rpc_read_free(struct rpc_read *read)
{
	if (read != NULL) {
		rpc_range_fini(&read->range);
		lwckv_put_channel(read->channel);
		free(read->range.opts.gaps);
		free(read->data.iov_base);
		free(read->gets);
		free(read);
	}
}

static int
rpc_read_take_buffer(struct rpc_read *read, size_t bytes, struct rpc_error *error)
{
	free(read->data.iov_base);
	read->data = (struct iovec){malloc(bytes + encoding_scratch_bytes(bytes)), bytes};
	return read->data.iov_base != NULL
		       ? 0
		       : rpc_fail(error, -ENOMEM, "the daemon is out of memory");
}

static char *
rpc_read_scratch(const struct rpc_read *read)
{
	return (char *)read->data.iov_base + read->data.iov_len;
}

static int
rpc_read_create(struct spdk_jsonrpc_request *request, struct lwckv_store *store,
		enum encoding encoding, uint32_t items, struct rpc_read **read,
		struct rpc_error *error)
{
	*read = malloc(sizeof(**read) + items * sizeof(struct lwckv_item));
	if (*read == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	**read = (struct rpc_read){request, lwckv_get_channel(store), encoding, .limit = items};
	return 0;
}

static int
rpc_check_text(enum encoding encoding, const void *bytes, size_t len, struct rpc_error *error)
{
	if (!encoding_can_carry(encoding, bytes, len)) {
		return rpc_fail(error, -EILSEQ, "a key or value is not UTF-8: use encoding base64");
	}
	if (len > SCAN_PAGE_BYTES &&
	    encoding_text_bytes(encoding, bytes, len) > VALUE_TEXT_BYTES_MAX) {
		return rpc_fail(error, -E2BIG,
				"in this encoding the value is over SPDK's limit of 32 MiB for a "
				"response: use encoding base64");
	}
	return 0;
}

/* A get's item has no key. */
static void
rpc_write_item(struct spdk_json_write_ctx *w, const struct rpc_read *read,
	       const struct lwckv_item *item)
{
	char *scratch = rpc_read_scratch(read);

	spdk_json_write_object_begin(w);
	if (item->key != NULL) {
		encoding_write(w, "key", read->encoding, item->key, item->key_len, scratch);
	}
	if (item->value_len == LWCKV_ITEM_DELETED) {
		spdk_json_write_named_bool(w, "deleted", true);
	} else {
		if (item->value != NULL) {
			encoding_write(w, "value", read->encoding, item->value, item->value_len,
				       scratch);
		}
		spdk_json_write_named_uint64(w, "size", item->value_len);
	}
	spdk_json_write_named_uint64(w, "version", item->version);
	rpc_write_if_set(w, "expires_at_ms", item->expires_at_ms);
	spdk_json_write_object_end(w);
}

static int
rpc_send_value(struct rpc_read *read, const struct lwckv_result *result, struct rpc_error *error)
{
	size_t len = spdk_min(result->size - spdk_min(result->size, read->offset), read->length);

	if (len > read->data.iov_len) {
		rpc_run_again(read->request, len);
		return 0;
	}

	int rc = rpc_check_text(read->encoding, read->data.iov_base, len, error);

	if (rc != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = rpc_begin_object(read->request);

	encoding_write(w, "value", read->encoding, read->data.iov_base, len,
		       rpc_read_scratch(read));
	spdk_json_write_named_uint64(w, "size", result->size);
	spdk_json_write_named_uint64(w, "version", result->version);
	rpc_write_if_set(w, "expires_at_ms", result->expires_at_ms);
	rpc_end_object(read->request, w);
	return 0;
}

static void
rpc_get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;
	struct rpc_error error;

	if ((rc = rpc_called(rc, &error)) != 0 ||
	    (rc = rpc_send_value(read, result, &error)) != 0) {
		rpc_send_error(read->request, rc, error.message);
	}
	rpc_read_free(read);
}

static int
rpc_get(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	struct rpc_error *error)
{
	struct get_params {
		char name[PATH_MAX];
		enum encoding encoding;
		const struct spdk_json_val *key;
		uint64_t offset;
		uint64_t length;
		uint64_t snapshot;
	} params = {.length = UINT64_MAX};
	static const struct param table[] = {
		PARAM_REQUIRED(struct get_params, name, NAME),
		PARAM_REQUIRED(struct get_params, key, STRING),
		PARAM(struct get_params, encoding, ENCODING),
		PARAM(struct get_params, offset, UINT64),
		PARAM(struct get_params, length, UINT64),
		PARAM(struct get_params, snapshot, UINT64),
		{},
	};
	struct rpc_read *read = NULL;
	struct lwckv_store_info info;
	struct lwckv_read_opts opts;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_serving(params.name, &store, &info, error)) == 0 &&
	    (rc = rpc_read_create(request, store, params.encoding, 0, &read, error)) == 0 &&
	    (rc = rpc_read_take_buffer(read, spdk_min(params.length, rpc_value_room(request)),
				       error)) == 0 &&
	    (rc = encoding_decode(params.encoding, params.key, "key", read->range.keys, error)) ==
		    0) {
		lwckv_read_opts_init(&opts, sizeof(opts));
		read->offset = opts.offset = params.offset;
		read->length = params.length;
		opts.snapshot = params.snapshot;
		rc = rpc_called(lwckv_get(read->channel, read->range.keys->data,
					  read->range.keys->len, &read->data, 1, &opts,
					  rpc_get_done, read),
				error);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}
RPC_METHOD(get)

static void
rpc_write_gaps(struct spdk_json_write_ctx *w, enum encoding encoding, const struct lwckv_gaps *gaps)
{
	spdk_json_write_named_array_begin(w, "lost");
	for (const struct lwckv_gap *gap = gaps->ranges; gap < gaps->ranges + gaps->count; gap++) {
		rpc_write_range(
			w, encoding,
			&(struct lwckv_range){gap->start, gap->start_len, gap->end, gap->end_len});
	}
	spdk_json_write_array_end(w);
}

static int
rpc_send_page(struct rpc_read *read, const struct lwckv_result *result, struct rpc_error *error)
{
	const struct lwckv_item *end = read->items + result->count;

	for (const struct lwckv_item *item = read->items; item < end; item++) {
		int rc = rpc_check_text(read->encoding, item->key, item->key_len, error);

		if (rc != 0 ||
		    (item->value != NULL && (rc = rpc_check_text(read->encoding, item->value,
								 item->value_len, error)) != 0)) {
			return rc;
		}
	}

	struct spdk_json_write_ctx *w = rpc_begin_object(read->request);

	spdk_json_write_named_array_begin(w, "items");
	for (const struct lwckv_item *item = read->items; item < end; item++) {
		if (item->version != 0) {
			rpc_write_item(w, read, item);
		}
	}
	spdk_json_write_array_end(w);
	if (read->range.opts.delimiter_len > 0) {
		spdk_json_write_named_array_begin(w, "prefixes");
		for (const struct lwckv_item *item = read->items; item < end; item++) {
			if (item->version == 0) {
				encoding_write(w, NULL, read->encoding, item->key, item->key_len,
					       rpc_read_scratch(read));
			}
		}
		spdk_json_write_array_end(w);
	}
	if (result->more) {
		rpc_write_cursor(w, &read->range, &end[-1]);
	}
	if (read->range.opts.gaps != NULL && read->range.opts.gaps->count > 0) {
		rpc_write_gaps(w, read->encoding, read->range.opts.gaps);
	}
	rpc_end_object(read->request, w);
	return 0;
}

static void rpc_scan_done(void *arg, int rc, const struct lwckv_result *result);

static int
rpc_scan_page(struct rpc_read *read, size_t bytes, struct rpc_error *error)
{
	int rc = rpc_read_take_buffer(read, bytes, error);

	return rc != 0 ? rc
		       : rpc_called(lwckv_scan(read->channel, read->items, read->limit,
					       read->data.iov_base, bytes, &read->range.opts,
					       rpc_scan_done, read),
				    error);
}

static void
rpc_scan_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;
	struct rpc_error error;

	if (rc == -E2BIG) {
		read->limit = 1;
		rc = rpc_scan_page(read, result->size, &error);
		if (rc == 0) {
			return;
		}
	} else if ((rc = rpc_called(rc, &error)) == 0) {
		rc = rpc_send_page(read, result, &error);
	}
	if (rc != 0) {
		rpc_send_error(read->request, rc, error.message);
	}
	rpc_read_free(read);
}

static int
rpc_scan(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	 struct rpc_error *error)
{
	static const struct param table[] = {
		RANGE_PARAMS,
		PARAM(struct range_params, cursor, STRING),
		PARAM(struct range_params, delimiter, STRING),
		PARAM(struct range_params, since, UINT64),
		PARAM(struct range_params, limit, UINT64),
		PARAM(struct range_params, snapshot, UINT64),
		PARAM(struct range_params, keys_only, BOOL),
		PARAM(struct range_params, reverse, BOOL),
		PARAM(struct range_params, skip_lost, BOOL),
		{},
	};
	struct range_params params = {.limit = SCAN_LIMIT_DEFAULT};
	struct rpc_read *read = NULL;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && params.limit == 0) {
		return rpc_fail(error, -EINVAL, "limit must be 1 or more");
	}
	if (rc == 0 && params.delimiter != NULL && params.delimiter->len == 0) {
		return rpc_fail(error, -EINVAL, "the delimiter is empty");
	}
	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0 &&
	    (rc = rpc_read_create(request, store, params.encoding,
				  (uint32_t)spdk_min(params.limit, SCAN_LIMIT_MAX), &read,
				  error)) == 0 &&
	    (rc = rpc_range_decode(&read->range, &params, error)) == 0) {
		rc = params.skip_lost && (read->range.opts.gaps =
						  calloc(1, sizeof(struct lwckv_gaps))) == NULL
			     ? rpc_fail(error, -ENOMEM, "the daemon is out of memory")
			     : rpc_scan_page(read, SCAN_PAGE_BYTES, error);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}
RPC_METHOD(scan)

static void
rpc_estimated(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;

	if (!rpc_refused(read->request, rc)) {
		struct spdk_json_write_ctx *w = rpc_begin_object(read->request);

		spdk_json_write_named_uint64(w, "bytes", result->size);
		spdk_json_write_named_int64(w, "records", result->number);
		rpc_end_object(read->request, w);
	}
	rpc_read_free(read);
}

static int
rpc_estimate(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	     struct rpc_error *error)
{
	static const struct param table[] = {RANGE_PARAMS, {}};
	struct range_params params = {};
	struct rpc_read *read = NULL;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0 &&
	    (rc = rpc_read_create(request, store, params.encoding, 0, &read, error)) == 0 &&
	    (rc = rpc_range_decode(&read->range, &params, error)) == 0) {
		rc = rpc_called(
			lwckv_estimate(read->channel, &read->range.opts, rpc_estimated, read),
			error);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}
RPC_METHOD(estimate)

/* Its keys are the first of the range's, one after the other. */
struct rpc_gets {
	struct lwckv_read_opts opts;
	struct lwckv_get_op ops[LWCKV_MULTI_GET_MAX];
	struct iovec values[LWCKV_MULTI_GET_MAX];
};

static void rpc_gets_done(void *arg, int rc, const struct lwckv_result *result);

/* Gives each value the room that its `size` asks for, or more. */
static int
rpc_gets_submit(struct rpc_read *read, struct rpc_error *error)
{
	struct rpc_gets *gets = read->gets;
	size_t total = 0;

	for (uint32_t i = 0; i < read->limit; i++) {
		gets->values[i].iov_len =
			spdk_max(gets->ops[i].size, GETS_FIRST_BYTES / read->limit);
		total += gets->values[i].iov_len;
	}
	if (total > GETS_BYTES_MAX + GETS_FIRST_BYTES) {
		return rpc_fail(error, -E2BIG,
				"together the values are over %u MiB: ask for fewer keys",
				GETS_BYTES_MAX >> 20);
	}

	int rc = rpc_read_take_buffer(read, total, error);
	uint8_t *key = read->range.keys->data, *value = read->data.iov_base;

	for (uint32_t i = 0; i < read->limit && rc == 0; i++) {
		gets->ops[i] =
			(struct lwckv_get_op){key, gets->ops[i].key_len, &gets->values[i], 1};
		gets->values[i].iov_base = value;
		key += gets->ops[i].key_len;
		value += gets->values[i].iov_len;
	}
	return rc != 0 ? rc
		       : rpc_called(lwckv_multi_get(read->channel, gets->ops, read->limit,
						    &gets->opts, rpc_gets_done, read),
				    error);
}

static int
rpc_gets_send(struct rpc_read *read, struct rpc_error *error)
{
	const struct lwckv_get_op *ops = read->gets->ops, *end = ops + read->limit;

	for (const struct lwckv_get_op *op = ops; op < end; op++) {
		int rc = op->rc == 0 ? rpc_check_text(read->encoding, op->value->iov_base, op->size,
						      error)
				     : 0;

		if (rc != 0) {
			return rc;
		}
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(read->request);

	spdk_json_write_array_begin(w);
	for (const struct lwckv_get_op *op = ops; op < end; op++) {
		if (op->rc != 0) {
			spdk_json_write_null(w);
		} else {
			rpc_write_item(w, read,
				       &(struct lwckv_item){NULL, 0, op->value->iov_base, op->size,
							    op->version, op->expires_at_ms});
		}
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(read->request, w);
	return 0;
}

static void
rpc_gets_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_read *read = arg;
	struct rpc_error error;
	bool cut = false;

	for (uint32_t i = 0; i < read->limit && rc == 0; i++) {
		cut |= read->gets->ops[i].size > read->gets->values[i].iov_len;
	}
	if ((rc = rpc_called(rc, &error)) == 0) {
		rc = cut ? rpc_gets_submit(read, &error) : rpc_gets_send(read, &error);
	}
	if (rc != 0) {
		rpc_send_error(read->request, rc, error.message);
	}
	if (rc != 0 || !cut) {
		rpc_read_free(read);
	}
}

static int
rpc_gets_decode(struct rpc_read *read, const struct spdk_json_val *keys, struct rpc_error *error)
{
	if ((read->gets = calloc(1, sizeof(*read->gets))) == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	for (const struct spdk_json_val *key = keys + 1; key <= keys + keys->len; key++) {
		size_t before = read->range.keys->len;

		if (key->type != SPDK_JSON_VAL_STRING) {
			return rpc_fail(error, -EINVAL, "keys must be an array of strings");
		}
		if (read->limit == LWCKV_MULTI_GET_MAX) {
			return rpc_fail(error, -E2BIG, "there are more than %u keys",
					LWCKV_MULTI_GET_MAX);
		}

		int rc = encoding_decode(read->encoding, key, "key", read->range.keys, error);

		if (rc != 0) {
			return rpc_fail(error, rc, "key %u: %s", read->limit, error->message);
		}
		read->gets->ops[read->limit++].key_len = read->range.keys->len - before;
	}
	return 0;
}

static int
rpc_multi_get(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      struct rpc_error *error)
{
	struct gets_params {
		char name[PATH_MAX];
		enum encoding encoding;
		const struct spdk_json_val *keys;
		uint64_t snapshot;
	} params = {};
	static const struct param table[] = {
		PARAM_REQUIRED(struct gets_params, name, NAME),
		PARAM_REQUIRED(struct gets_params, keys, ARRAY),
		PARAM(struct gets_params, encoding, ENCODING),
		PARAM(struct gets_params, snapshot, UINT64),
		{},
	};
	struct rpc_read *read = NULL;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0 &&
	    (rc = rpc_read_create(request, store, params.encoding, 0, &read, error)) == 0 &&
	    (rc = rpc_gets_decode(read, params.keys, error)) == 0) {
		lwckv_read_opts_init(&read->gets->opts, sizeof(read->gets->opts));
		read->gets->opts.snapshot = params.snapshot;
		rc = rpc_gets_submit(read, error);
	}
	if (rc != 0) {
		rpc_read_free(read);
	}
	return rc;
}
RPC_METHOD(multi_get)
