/* SPDX-License-Identifier: BSD-3-Clause */

/* The method that sets a store's options, and their place in a saved configuration. */

#include "rpc/method.h"

#include "spdk/util.h"

static const char *const g_value_paths[RPC_CHOICES] = {"auto", "direct", "staged"};

struct options_params {
	char name[PATH_MAX];
	uint64_t background_mb_per_sec;
	uint64_t large_value_bytes;
	const struct spdk_json_val *value_path;
	bool durable_on_device;
};

static void
rpc_write_options(struct spdk_json_write_ctx *w, const struct lwckv_options *options)
{
	spdk_json_write_named_uint64(
		w, "background_mb_per_sec",
		spdk_divide_round_up(options->background_bytes_per_sec, 1U << 20));
	spdk_json_write_named_bool(w, "durable_on_device", options->durable_on_device);
	spdk_json_write_named_uint32(w, "large_value_bytes", options->large_value_bytes);
	spdk_json_write_named_string(w, "value_path", g_value_paths[options->value_path]);
}

void
rpc_write_options_config(struct spdk_json_write_ctx *w, struct lwckv_store *store, const char *name)
{
	struct lwckv_options options;

	lwckv_get_options(store, &options, sizeof(options));
	if (options.background_bytes_per_sec == 0 && options.large_value_bytes == 0 &&
	    options.value_path == LWCKV_VALUE_PATH_AUTO && !options.durable_on_device) {
		return;
	}
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "method", "lwckv_set_options");
	spdk_json_write_named_object_begin(w, "params");
	spdk_json_write_named_string(w, "name", name);
	rpc_write_options(w, &options);
	spdk_json_write_object_end(w);
	spdk_json_write_object_end(w);
}

/* What is left out stays, and which store's it is comes from the same parameters: so they are read
 * twice. */
static int
rpc_decode_options(const struct spdk_json_val *json, struct lwckv_store **store,
		   struct lwckv_options *options, struct rpc_error *error)
{
	static const struct param table[] = {
		PARAM_REQUIRED(struct options_params, name, NAME),
		PARAM(struct options_params, background_mb_per_sec, UINT64),
		PARAM(struct options_params, large_value_bytes, UINT64),
		PARAM(struct options_params, value_path, STRING),
		PARAM(struct options_params, durable_on_device, BOOL),
		{},
	};
	struct options_params params = {.background_mb_per_sec = UINT64_MAX};
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_store(params.name, store, error)) != 0) {
		return rc;
	}
	lwckv_get_options(*store, options, sizeof(*options));
	params.large_value_bytes = options->large_value_bytes;
	params.durable_on_device = options->durable_on_device;
	params_decode(json, table, &params, error);
	if (params.background_mb_per_sec != UINT64_MAX) {
		options->background_bytes_per_sec = rpc_mib_to_bytes(params.background_mb_per_sec);
	}
	options->large_value_bytes = (uint32_t)spdk_min(params.large_value_bytes, UINT32_MAX);
	options->durable_on_device = params.durable_on_device;
	return rpc_choose("value_path", params.value_path, g_value_paths, &options->value_path,
			  error);
}

static int
rpc_set_options(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	struct lwckv_store_info info;
	struct lwckv_options options;
	struct lwckv_store *store;
	int rc = rpc_decode_options(json, &store, &options, error);

	if (rc != 0 || (rc = rpc_called(lwckv_set_options(store, &options), error)) != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	lwckv_get_info(store, &info, sizeof(info));
	if (options.large_value_bytes == 0 && info.capacity_bytes != 0) {
		options.large_value_bytes = info.compression != LWCKV_COMPRESSION_NONE
						    ? LWCKV_STAGED_BYTES_MAX
						    : LWCKV_LARGE_VALUE_BYTES;
	}
	spdk_json_write_object_begin(w);
	rpc_write_options(w, &options);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
	return 0;
}
RPC_METHOD(set_options)
