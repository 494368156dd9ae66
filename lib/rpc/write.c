/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that write in one request. */

#include "rpc/batch.h"

struct write_params {
	char name[PATH_MAX];
	const struct spdk_json_val *key;
	const struct spdk_json_val *value;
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
	rc = params.ops != NULL
		     ? rpc_batch_add_ops(batch, params.encoding, params.ops, false, error)
		     : rpc_batch_add(batch, params.encoding, params.key, params.value, error);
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
rpc_write_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	static const struct param table[] = {
		WRITE_PARAMS, PARAM_REQUIRED(struct write_params, ops, ARRAY), {}};

	return rpc_write(request, json, table, error);
}
RPC_METHOD(write_batch)
