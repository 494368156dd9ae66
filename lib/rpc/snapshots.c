/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that create, release and list snapshots. */

#include "rpc/method.h"

struct snapshot_params {
	char name[PATH_MAX];
	uint64_t lease_sec;
	uint64_t snapshot;
};

static void
rpc_snapshot_created(void *request, int rc, const struct lwckv_result *result)
{
	if (!rpc_refused(request, rc)) {
		struct spdk_json_write_ctx *w = rpc_begin_object(request);

		spdk_json_write_named_uint64(w, "snapshot", result->snapshot);
		spdk_json_write_named_uint64(w, "version", result->version);
		rpc_write_if_set(w, "time_ms", result->time_ms);
		rpc_end_object(request, w);
	}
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
		       : lwckv_release_snapshot(channel, params.snapshot, rpc_send_done, request),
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

static void
rpc_snapshots_listed(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;
	const struct lwckv_snapshot *snapshots = (const void *)list->items;
	struct spdk_json_write_ctx *w = rpc_list_begin(list, rc);

	for (uint32_t i = 0; w != NULL && i < result->count; i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "snapshot", snapshots[i].id);
		spdk_json_write_named_uint64(w, "version", snapshots[i].version);
		spdk_json_write_named_uint64(w, "lease_sec", snapshots[i].lease_sec);
		spdk_json_write_named_uint64(w, "idle_ms", snapshots[i].idle_ms);
		spdk_json_write_object_end(w);
	}
	rpc_list_end(list, w);
}

static int
rpc_get_snapshots(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		  struct rpc_error *error)
{
	struct lwckv_store *store;
	struct rpc_list *list;
	int rc = rpc_named_store(json, &store, error);

	if (rc != 0 || (rc = rpc_list_create(request, store,
					     LWCKV_SNAPSHOTS_MAX * sizeof(struct lwckv_snapshot),
					     &list, error)) != 0) {
		return rc;
	}
	return rpc_list_called(
		list,
		lwckv_get_snapshots(list->channel, (void *)list->items, rpc_snapshots_listed, list),
		error);
}
RPC_METHOD(get_snapshots)
