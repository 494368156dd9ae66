/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that write in one request, and those that wait for writes. */

#include "rpc/batch.h"

struct write_params {
	struct rpc_op op;
	char name[PATH_MAX];
	const struct spdk_json_val *ops;
	enum encoding encoding;
	bool nosync;
	bool use_reserve;
	bool explain;
};

#define WRITE_PARAMS \
	PARAM_REQUIRED(struct write_params, name, NAME), \
		PARAM(struct write_params, encoding, ENCODING), \
		PARAM(struct write_params, nosync, BOOL), \
		PARAM(struct write_params, use_reserve, BOOL)

/* The type is that of its one entry, or 0 if it has `ops`. */
static int
rpc_write(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	  enum lwckv_batch_type type, const struct param *table, struct rpc_error *error)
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
	rc = type == 0 ? rpc_batch_add_ops(batch, params.encoding, params.ops, false, error)
		       : rpc_batch_add(batch, params.encoding, type, &params.op, error);
	if (rc != 0) {
		rpc_batch_free(batch);
		return rc;
	}
	return rpc_batch_submit(
		batch, store,
		&(struct rpc_commit){params.nosync, params.use_reserve, params.explain, type == 0},
		request, error);
}

#define WRITE_METHOD(name, type, ...) \
	static int rpc_##name(struct spdk_jsonrpc_request *request, \
			      const struct spdk_json_val *json, struct rpc_error *error) \
	{ \
		static const struct param table[] = {WRITE_PARAMS, __VA_ARGS__, {}}; \
\
		return rpc_write(request, json, type, table, error); \
	} \
	RPC_METHOD(name)

WRITE_METHOD(put, LWCKV_BATCH_PUT, OP_PARAM(key, STRING), OP_PARAM(value, STRING), OP_LIFETIME)
WRITE_METHOD(delete, LWCKV_BATCH_DELETE, OP_PARAM(key, STRING))
WRITE_METHOD(delete_range, LWCKV_BATCH_DELETE_RANGE, OP_RANGE)
WRITE_METHOD(add, LWCKV_BATCH_ADD, OP_PARAM(key, STRING), OP_PARAM(delta, INT64), OP_LIFETIME)
WRITE_METHOD(expire, LWCKV_BATCH_EXPIRE, OP_PARAM(key, STRING), OP_LIFETIME)
WRITE_METHOD(write_batch, 0, PARAM_REQUIRED(struct write_params, ops, ARRAY),
	     PARAM(struct write_params, explain, BOOL))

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
