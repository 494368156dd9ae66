/* SPDX-License-Identifier: BSD-3-Clause */

/* The method that sets a store's options. */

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

struct options_call {
	struct spdk_jsonrpc_request *request;
	struct lwckv_channel *channel;
	struct lwckv_options options;
};

static void
rpc_options_stored(void *arg, int rc, const struct lwckv_result *result)
{
	struct options_call *call = arg;
	const struct lwckv_options *options = &call->options;

	if (rc != 0) {
		rpc_send_error(call->request, rc, lwckv_last_error());
	} else {
		struct spdk_json_write_ctx *w = rpc_begin_object(call->request);

		spdk_json_write_named_uint64(
			w, "background_mb_per_sec",
			spdk_divide_round_up(options->background_bytes_per_sec, 1U << 20));
		spdk_json_write_named_bool(w, "durable_on_device", options->durable_on_device);
		spdk_json_write_named_uint32(w, "large_value_bytes", options->large_value_bytes);
		spdk_json_write_named_string(w, "value_path", g_value_paths[options->value_path]);
		rpc_end_object(call->request, w);
	}
	if (call->channel != NULL) {
		lwckv_put_channel(call->channel);
	}
	free(call);
}

/* A store that is online answers once it has stored them. Any other will when it is. */
static int
rpc_set_options(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	struct lwckv_store_info info;
	struct lwckv_options options;
	struct lwckv_store *store;
	struct options_call *call;
	int rc = rpc_decode_options(json, &store, &options, error);

	if (rc != 0 || (rc = rpc_called(lwckv_set_options(store, &options), error)) != 0) {
		return rc;
	}
	if ((call = malloc(sizeof(*call))) == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	lwckv_get_info(store, &info, sizeof(info));
	if (options.large_value_bytes == 0 && info.capacity_bytes != 0) {
		options.large_value_bytes = info.compression != LWCKV_COMPRESSION_NONE
						    ? LWCKV_STAGED_BYTES_MAX
						    : LWCKV_LARGE_VALUE_BYTES;
	}
	*call = (struct options_call){
		request, info.state == LWCKV_STATE_ONLINE ? lwckv_get_channel(store) : NULL,
		options};
	if (call->channel == NULL ||
	    (rc = lwckv_sync(call->channel, rpc_options_stored, call)) != 0) {
		rpc_options_stored(call, rc, NULL);
	}
	return 0;
}
RPC_METHOD(set_options)
