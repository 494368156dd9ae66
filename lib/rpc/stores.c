/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that create, open, grow, close and describe stores. */

#include "resp/resp.h"
#include "rpc/method.h"

#include "spdk/env.h"
#include "spdk/util.h"

struct open_params {
	char name[PATH_MAX];
	char bdev_name[PATH_MAX];
	char capacity_bdev_name[PATH_MAX];
	char log_bdev_name[PATH_MAX];
	char core_mask[PATH_MAX];
	char pm_path[PATH_MAX];
	char uuid[PATH_MAX];
	const struct spdk_json_val *compression;
	uint64_t memory_mb;
	uint64_t pm_size_mb;
	uint64_t buffer_mb;
	uint64_t zone_size_mb;
	bool emulate_pm;
	bool replica;
	bool force;
	bool dry_run;
	bool wait;
	bool read_only;
	bool rebuild_pm;
	bool accept_data_loss;
};

#define OPEN_PARAMS \
	PARAM_REQUIRED(struct open_params, name, NAME), \
		PARAM(struct open_params, bdev_name, NAME), \
		PARAM(struct open_params, memory_mb, UINT64), \
		PARAM(struct open_params, pm_path, NAME), \
		PARAM(struct open_params, pm_size_mb, UINT64), \
		PARAM(struct open_params, buffer_mb, UINT64), \
		PARAM(struct open_params, emulate_pm, BOOL), \
		PARAM(struct open_params, replica, BOOL), \
		PARAM(struct open_params, log_bdev_name, NAME), \
		PARAM(struct open_params, capacity_bdev_name, NAME), \
		PARAM(struct open_params, core_mask, NAME), PARAM(struct open_params, uuid, NAME), \
		PARAM(struct open_params, wait, BOOL), PARAM(struct open_params, read_only, BOOL), \
		PARAM(struct open_params, rebuild_pm, BOOL), \
		PARAM(struct open_params, accept_data_loss, BOOL)

static const struct param g_create_params[] = {
	OPEN_PARAMS,
	PARAM(struct open_params, dry_run, BOOL),
	PARAM(struct open_params, zone_size_mb, UINT64),
	PARAM(struct open_params, compression, STRING),
	PARAM(struct open_params, force, BOOL),
	{},
};

static const struct param g_open_params[] = {
	OPEN_PARAMS,
	{},
};

static void
rpc_write_store(struct spdk_json_write_ctx *w, struct lwckv_store *store)
{
	struct lwckv_store_info info;

	lwckv_get_info(store, &info, sizeof(info));
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "name", info.name);
	spdk_json_write_named_string(w, "uuid", info.uuid);
	spdk_json_write_named_string(w, "state", lwckv_state_name(info.state));
	rpc_write_message(w, "reason", info.reason);
	rpc_write_if_given(w, "bdev_name", info.bdev_name);
	rpc_write_if_given(w, "capacity_bdev_name", info.capacity_bdev_name);
	rpc_write_if_given(w, "log_bdev_name", info.log_bdev_name);
	rpc_write_if_given(w, "core_mask", info.core_mask);
	spdk_json_write_named_uint32(w, "core", info.core);
	spdk_json_write_named_string(w, "pm_path", info.pm_path);
	spdk_json_write_named_string(w, "pm_kind", lwckv_pm_kind_name(info.pm_kind));
	spdk_json_write_named_bool(w, "logged", info.logged);
	spdk_json_write_named_uint64(w, "pm_size_bytes", info.pm_size_bytes);
	spdk_json_write_named_uint64(w, "zone_size_bytes", info.zone_size_bytes);
	spdk_json_write_named_uint64(w, "memory_bytes", info.memory_bytes);
	spdk_json_write_named_uint64(w, "capacity_bytes", info.capacity_bytes);
	spdk_json_write_named_uint64(w, "used_bytes", info.used_bytes);
	spdk_json_write_named_uint64(w, "max_value_bytes", info.max_value_bytes);
	spdk_json_write_named_uint64(w, "max_batch_bytes", info.max_batch_bytes);
	spdk_json_write_named_string(w, "compression", lwckv_compression_name(info.compression));
	spdk_json_write_named_uint32(w, "snapshots", info.snapshots);
	spdk_json_write_named_uint64(w, "pinned_bytes", info.pinned_bytes);
	spdk_json_write_object_end(w);
}

static void
rpc_opened(void *request, struct lwckv_store *store, int rc)
{
	if (rpc_refused(request, rc)) {
		return;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	rpc_write_store(w, store);
	spdk_jsonrpc_end_result(request, w);
}

static void
rpc_planned(void *request, const struct lwckv_plan *plan, int rc)
{
	if (rpc_refused(request, rc)) {
		return;
	}

	struct spdk_json_write_ctx *w = rpc_begin_object(request);

	spdk_json_write_named_uint64(w, "capacity_bytes", plan->capacity_bytes);
	spdk_json_write_named_uint64(w, "raw_bytes", plan->raw_bytes);
	spdk_json_write_named_uint64(w, "zone_size_bytes", plan->zone_size_bytes);
	spdk_json_write_named_uint64(w, "zones", plan->zones);
	spdk_json_write_named_uint64(w, "levels", plan->levels);
	spdk_json_write_named_uint64(w, "memory_bytes", plan->memory_bytes);
	spdk_json_write_named_uint64(w, "dma_bytes", plan->dma_bytes);
	spdk_json_write_named_uint64(w, "pm_wanted_bytes", plan->pm_wanted_bytes);
	rpc_end_object(request, w);
}

static int
rpc_open(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json, bool create,
	 struct rpc_error *error)
{
	static const char *const compressions[RPC_CHOICES] = {"none", "lz4", "zstd"};
	struct open_params params = {.wait = true};
	unsigned compression = LWCKV_COMPRESSION_NONE;
	struct lwckv_store_opts opts;
	int rc = params_decode(json, create ? g_create_params : g_open_params, &params, error);

	if (rc != 0 || (rc = rpc_choose("compression", params.compression, compressions,
					&compression, error)) != 0) {
		return rc;
	}
	lwckv_store_opts_init(&opts, sizeof(opts));
	opts.compression = compression;
	opts.name = params.name;
	opts.bdev_name = params.bdev_name;
	opts.capacity_bdev_name = params.capacity_bdev_name;
	opts.core_mask = params.core_mask;
	opts.spread = spdk_env_get_core_count() > 1;
	opts.pm_path = params.pm_path;
	opts.uuid = params.uuid[0] != '\0' ? params.uuid : NULL;
	opts.pm_size_bytes = rpc_mib_to_bytes(params.pm_size_mb);
	opts.buffer_bytes = rpc_mib_to_bytes(params.buffer_mb);
	opts.log_bdev_name = params.log_bdev_name;
	opts.emulate_pm = params.emulate_pm;
	opts.zone_size_bytes = rpc_mib_to_bytes(params.zone_size_mb);
	opts.memory_bytes = rpc_mib_to_bytes(params.memory_mb);
	opts.force = params.force;
	opts.wait = params.wait;
	opts.read_only = params.read_only;
	opts.rebuild_pm = params.rebuild_pm;
	opts.accept_data_loss = params.accept_data_loss;
	if (params.dry_run) {
		return rpc_called(lwckv_plan_store(&opts, rpc_planned, request), error);
	}
	if (lwckv_find_store(params.name) == NULL) {
		resp_end_replica(params.name);
		opts.clock_fn = params.replica ? resp_read_clock : NULL;
		if (params.replica && (opts.clock_arg = resp_begin_replica(params.name)) == NULL) {
			return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
		}
	}
	return rpc_called(
		(create ? lwckv_create_store : lwckv_open_store)(&opts, rpc_opened, request),
		error);
}

static int
rpc_create_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	return rpc_open(request, json, true, error);
}
RPC_METHOD(create_store)

static int
rpc_open_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	return rpc_open(request, json, false, error);
}
RPC_METHOD(open_store)

struct store_params {
	char name[PATH_MAX];
	bool flush;
};

static int
rpc_close_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	static const struct param table[] = {
		PARAM_REQUIRED(struct store_params, name, NAME),
		PARAM(struct store_params, flush, BOOL),
		{},
	};
	struct store_params params = {.flush = true};
	struct lwckv_close_opts opts;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_store(params.name, &store, error)) != 0) {
		return rc;
	}
	lwckv_close_opts_init(&opts, sizeof(opts));
	opts.flush = params.flush;
	return rpc_called(lwckv_close_store(store, &opts, rpc_send_true, request), error);
}
RPC_METHOD(close_store)

static int
rpc_delete_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	struct lwckv_store *store;
	int rc = rpc_named_store(json, &store, error);

	return rc != 0 ? rc : rpc_called(lwckv_delete_store(store, rpc_send_true, request), error);
}
RPC_METHOD(delete_store)

static void
rpc_grown(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;
	struct lwckv_store *store = lwckv_find_store((const char *)list->items);

	if (rc == 0 && store == NULL) {
		rpc_send_error(list->request, -ENODEV, "the store has grown, and was then closed");
	} else {
		rpc_opened(list->request, store, rc);
	}
	rpc_list_end(list, NULL);
}

static int
rpc_grow_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	struct lwckv_store_info info;
	struct lwckv_store *store;
	struct rpc_list *list;
	int rc = rpc_named_store(json, &store, error);

	if (rc != 0 ||
	    (rc = rpc_list_create(request, store, LWCKV_NAME_BYTES_MAX + 1, &list, error)) != 0) {
		return rc;
	}
	lwckv_get_info(store, &info, sizeof(info));
	snprintf((char *)list->items, LWCKV_NAME_BYTES_MAX + 1, "%s", info.name);
	return rpc_list_called(list, lwckv_grow_store(list->channel, rpc_grown, list), error);
}
RPC_METHOD(grow_store)

static void
rpc_probed(void *request, const struct lwckv_probe *probe, int rc)
{
	static const char *const contents[] = {"blank", "store", "capacity", "other", "log"};

	if (rpc_refused(request, rc)) {
		return;
	}

	struct spdk_json_write_ctx *w = rpc_begin_object(request);

	spdk_json_write_named_string(w, "contents", contents[probe->contents]);
	if (probe->uuid != NULL) {
		spdk_json_write_named_string(w, "uuid", probe->uuid);
		spdk_json_write_named_uint32(w, "format_version", probe->format_version);
		spdk_json_write_named_uint64(w, "capacity_bytes", probe->capacity_bytes);
		spdk_json_write_named_uint64(w, "zone_size_bytes", probe->zone_size_bytes);
		spdk_json_write_named_uint64(w, "pm_size_bytes", probe->pm_size_bytes);
		spdk_json_write_named_uint64(w, "devices", probe->devices);
	}
	rpc_end_object(request, w);
}

static int
rpc_probe(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	  struct rpc_error *error)
{
	static const struct param table[] = {PARAM_REQUIRED(struct open_params, bdev_name, NAME),
					     {}};
	struct open_params params;
	int rc = params_decode(json, table, &params, error);

	return rc != 0 ? rc : rpc_called(lwckv_probe(params.bdev_name, rpc_probed, request), error);
}
RPC_METHOD(probe)

static int
rpc_get_stores(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	static const struct param table[] = {PARAM(struct store_params, name, NAME), {}};
	struct store_params params = {};
	struct lwckv_store *only = NULL;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 ||
	    (params.name[0] != '\0' && (rc = rpc_find_store(params.name, &only, error)) != 0)) {
		return rc;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_array_begin(w);
	for (struct lwckv_store *store = NULL; (store = lwckv_next_store(store)) != NULL;) {
		if (only == NULL || store == only) {
			rpc_write_store(w, store);
		}
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(request, w);
	return 0;
}
RPC_METHOD(get_stores)
