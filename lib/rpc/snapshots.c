/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that create and release snapshots. */

#include "rpc/method.h"

struct snapshot_params {
	char name[PATH_MAX];
	uint64_t lease_sec;
	uint64_t snapshot;
};

static void
rpc_snapshot_created(void *request, int rc, const struct lwckv_result *result)
{
	if (rc != 0) {
		rpc_send_error(request, rc, lwckv_last_error());
		return;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "snapshot", result->snapshot);
	spdk_json_write_named_uint64(w, "version", result->version);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}

static void
rpc_snapshot_released(void *request, int rc, const struct lwckv_result *result)
{
	rpc_send_true(request, rc);
}

static int
rpc_snapshot(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json, bool create,
	     struct rpc_error *error)
{
	static const struct param tables[][3] = {
		{PARAM_REQUIRED(struct snapshot_params, name, NAME),
		 PARAM_REQUIRED(struct snapshot_params, snapshot, UINT64)},
		{PARAM_REQUIRED(struct snapshot_params, name, NAME),
		 PARAM(struct snapshot_params, lease_sec, UINT64)},
	};
	struct lwckv_snapshot_opts opts;
	struct lwckv_store *store;

	lwckv_snapshot_opts_init(&opts, sizeof(opts));

	struct snapshot_params params = {.lease_sec = opts.lease_sec};
	int rc = params_decode(json, tables[create], &params, error);

	if (rc != 0 || (rc = rpc_find_store(params.name, &store, error)) != 0) {
		return rc;
	}

	struct lwckv_channel *channel = lwckv_get_channel(store);

	opts.lease_sec = params.lease_sec;
	rc = rpc_called(
		create ? lwckv_create_snapshot(channel, &opts, rpc_snapshot_created, request)
		       : lwckv_release_snapshot(channel, params.snapshot, rpc_snapshot_released,
						request),
		error);
	lwckv_put_channel(channel);
	return rc;
}

static int
rpc_create_snapshot(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		    struct rpc_error *error)
{
	return rpc_snapshot(request, json, true, error);
}
RPC_METHOD(create_snapshot)

static int
rpc_release_snapshot(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		     struct rpc_error *error)
{
	return rpc_snapshot(request, json, false, error);
}
RPC_METHOD(release_snapshot)
