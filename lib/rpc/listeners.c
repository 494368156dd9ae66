/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods that start and stop listeners for the Redis protocol. */

#include "resp/resp.h"
#include "rpc/method.h"

struct listener_params {
	char name[PATH_MAX];
	char listen[PATH_MAX];
	char password_file[PATH_MAX];
	bool no_auth;
};

static void
rpc_write_listener(struct spdk_json_write_ctx *w, const struct resp_listener *listener)
{
	const struct resp_options *options = resp_options(listener);

	spdk_json_write_named_string(w, "name", options->store);
	spdk_json_write_named_string(w, "listen", options->listen);
	rpc_write_if_given(w, "password_file", options->password_file);
	if (options->no_auth) {
		spdk_json_write_named_bool(w, "no_auth", true);
	}
}

static int
rpc_resp_start(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	static const struct param table[] = {
		PARAM_REQUIRED(struct listener_params, name, NAME),
		PARAM_REQUIRED(struct listener_params, listen, NAME),
		PARAM(struct listener_params, password_file, NAME),
		PARAM(struct listener_params, no_auth, BOOL),
		{},
	};
	struct listener_params params = {};
	struct resp_listener *listener;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	_Static_assert(sizeof(error->message) >= RESP_CAUSE_BYTES, "it takes the cause");
	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0 &&
	    (rc = resp_start(&(struct resp_options){params.name, params.listen,
						    params.password_file, params.no_auth},
			     &listener, error->message)) == 0) {
		struct spdk_json_write_ctx *w = rpc_begin_object(request);

		rpc_write_listener(w, listener);
		rpc_end_object(request, w);
	}
	return rc;
}
RPC_METHOD(resp_start)

static int
rpc_resp_stop(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      struct rpc_error *error)
{
	static const struct param table[] = {PARAM_REQUIRED(struct listener_params, listen, NAME),
					     {}};
	struct listener_params params;
	int rc = params_decode(json, table, &params, error);

	for (struct resp_listener *each = NULL; rc == 0 && (each = resp_next(each)) != NULL;) {
		if (strcmp(resp_options(each)->listen, params.listen) == 0) {
			resp_stop(each);
			rpc_send_true(request, 0);
			return 0;
		}
	}
	return rc
		       ?: rpc_fail(error, -ENODEV,
				   "nothing listens on '%.200s': lwckv_resp_get_listeners lists "
				   "what does",
				   params.listen);
}
RPC_METHOD(resp_stop)

static int
rpc_resp_get_listeners(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		       struct rpc_error *error)
{
	int rc = params_decode(json, &(struct param){}, NULL, error);

	if (rc != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_array_begin(w);
	for (struct resp_listener *each = NULL; (each = resp_next(each)) != NULL;) {
		spdk_json_write_object_begin(w);
		rpc_write_listener(w, each);
		spdk_json_write_named_uint32(w, "connections", resp_connections(each));
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(request, w);
	return 0;
}
RPC_METHOD(resp_get_listeners)

static int
rpc_resp_get_commands(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		      struct rpc_error *error)
{
	struct resp_command command;
	int rc = params_decode(json, &(struct param){}, NULL, error);

	if (rc != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_array_begin(w);
	for (size_t at = 0; resp_next_command(&at, &command);) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", command.name);
		spdk_json_write_named_int32(w, "arity", command.arity);
		spdk_json_write_named_int32(w, "first_key", command.first_key);
		spdk_json_write_named_int32(w, "last_key", command.last_key);
		spdk_json_write_named_int32(w, "key_step", command.key_step);
		spdk_json_write_named_bool(w, "reads", command.reads);
		spdk_json_write_named_bool(w, "writes", command.writes);
		spdk_json_write_named_bool(w, "grows", command.grows);
		spdk_json_write_named_bool(w, "inflates", command.inflates);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(request, w);
	return 0;
}
RPC_METHOD(resp_get_commands)

void
rpc_listeners_write_config(struct spdk_json_write_ctx *w, const char *store)
{
	for (struct resp_listener *each = NULL; (each = resp_next(each)) != NULL;) {
		if (strcmp(resp_options(each)->store, store) == 0) {
			spdk_json_write_object_begin(w);
			spdk_json_write_named_string(w, "method", "lwckv_resp_start");
			spdk_json_write_named_object_begin(w, "params");
			rpc_write_listener(w, each);
			spdk_json_write_object_end(w);
			spdk_json_write_object_end(w);
		}
	}
}
