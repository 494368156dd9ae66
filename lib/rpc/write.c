/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that write in one request, and those that wait for writes. */

#include "rpc/batch.h"

struct write_params {
	char name[PATH_MAX];
	const struct spdk_json_val *key;
	const struct spdk_json_val *value;
	const struct spdk_json_val *start;
	const struct spdk_json_val *end;
	const struct spdk_json_val *ops;
	enum encoding encoding;
	bool nosync;
	bool use_reserve;
};

#define WRITE_PARAMS \
	PARAM_REQUIRED(struct write_params, name, NAME), \
		PARAM(struct write_params, encoding, ENCODING), \
		PARAM(struct write_params, nosync, BOOL), \
		PARAM(struct write_params, use_reserve, BOOL)

static int
rpc_write(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	  const struct param *table, struct rpc_error *error)
{
	struct write_params params = {};
	struct lwckv_store_info info;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_serving(params.name, &store, &info, error)) != 0) {
		return rc;
	}

	struct rpc_batch *batch = rpc_batch_create(&info);

	if (batch == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	if (params.ops != NULL) {
		rc = rpc_batch_add_ops(batch, params.encoding, params.ops, false, error);
	} else if (params.start != NULL) {
		rc = rpc_batch_add(batch, params.encoding, LWCKV_BATCH_DELETE_RANGE, params.start,
				   params.end, error);
	} else {
		rc = rpc_batch_add(batch, params.encoding,
				   params.value != NULL ? LWCKV_BATCH_PUT : LWCKV_BATCH_DELETE,
				   params.key, params.value, error);
	}
	if (rc != 0) {
		rpc_batch_free(batch);
		return rc;
	}
	return rpc_batch_submit(batch, store, params.nosync, params.use_reserve, request, error);
}

static int
rpc_put(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	struct rpc_error *error)
{
	static const struct param table[] = {
		WRITE_PARAMS,
		PARAM_REQUIRED(struct write_params, key, STRING),
		PARAM_REQUIRED(struct write_params, value, STRING),
		{},
	};

	return rpc_write(request, json, table, error);
}
RPC_METHOD(put)

static int
rpc_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	   struct rpc_error *error)
{
	static const struct param table[] = {
		WRITE_PARAMS, PARAM_REQUIRED(struct write_params, key, STRING), {}};

	return rpc_write(request, json, table, error);
}
RPC_METHOD(delete)

static int
rpc_delete_range(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	static const struct param table[] = {
		WRITE_PARAMS,
		PARAM_REQUIRED(struct write_params, start, STRING),
		PARAM_REQUIRED(struct write_params, end, STRING),
		{},
	};

	return rpc_write(request, json, table, error);
}
RPC_METHOD(delete_range)

static int
rpc_write_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	static const struct param table[] = {
		WRITE_PARAMS, PARAM_REQUIRED(struct write_params, ops, ARRAY), {}};

	return rpc_write(request, json, table, error);
}
RPC_METHOD(write_batch)

static int
rpc_await(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	  int (*call)(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg),
	  struct rpc_error *error)
{
	struct lwckv_store *store;
	int rc = rpc_named_store(json, &store, error);

	if (rc == 0) {
		struct lwckv_channel *channel = lwckv_get_channel(store);

		rc = rpc_called(call(channel, rpc_send_version, request), error);
		lwckv_put_channel(channel);
	}
	return rc;
}

static int
rpc_sync(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	 struct rpc_error *error)
{
	return rpc_await(request, json, lwckv_sync, error);
}
RPC_METHOD(sync)

static int
rpc_flush(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	  struct rpc_error *error)
{
	return rpc_await(request, json, lwckv_flush, error);
}
RPC_METHOD(flush)

static int
rpc_advance_version(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		    struct rpc_error *error)
{
	struct advance_params {
		char name[PATH_MAX];
		uint64_t version;
	} params;
	static const struct param table[] = {PARAM_REQUIRED(struct advance_params, name, NAME),
					     PARAM_REQUIRED(struct advance_params, version, UINT64),
					     {}};
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0) {
		struct lwckv_channel *channel = lwckv_get_channel(store);

		rc = rpc_called(
			lwckv_advance_version(channel, params.version, rpc_send_version, request),
			error);
		lwckv_put_channel(channel);
	}
	return rc;
}
RPC_METHOD(advance_version)
