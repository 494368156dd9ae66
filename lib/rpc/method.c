/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/method.h"

/* A message may quote the caller, be cut inside a character, and end up on a terminal. */
static void
rpc_make_printable(struct rpc_error *to, const char *message)
{
	uint8_t *text = (uint8_t *)to->message;

	rpc_error_set(to, "%s", message);
	for (size_t at = 0, len = strlen(to->message); at < len; at++) {
		if (text[at] < ' ' || text[at] == 0x7f ||
		    (text[at] == 0xc2 && text[at + 1] < 0xa0)) {
			text[at] = '?';
		}
	}
	for (size_t at = 0, len = strlen(to->message);
	     (at += utf8_prefix(text + at, len - at)) < len;) {
		text[at] = '?';
	}
}

void
rpc_send_error(struct spdk_jsonrpc_request *request, int rc, const char *message)
{
	struct rpc_error printable;

	rpc_make_printable(&printable, message);
	spdk_jsonrpc_send_error_response(request, rc, printable.message);
}

void
rpc_write_message(struct spdk_json_write_ctx *w, const char *name, const char *message)
{
	struct rpc_error printable;

	rpc_make_printable(&printable, message);
	spdk_json_write_named_string(w, name, printable.message);
}

void
rpc_run(rpc_method_fn method, struct spdk_jsonrpc_request *request,
	const struct spdk_json_val *params)
{
	struct rpc_error error;
	int rc = method(request, params, &error);

	if (rc != 0) {
		rpc_send_error(request, rc, error.message);
	}
}

bool
rpc_refused(struct spdk_jsonrpc_request *request, int rc)
{
	if (rc != 0) {
		rpc_send_error(request, rc, lwckv_last_error());
	}
	return rc != 0;
}

struct spdk_json_write_ctx *
rpc_begin_object(struct spdk_jsonrpc_request *request)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_object_begin(w);
	return w;
}

void
rpc_end_object(struct spdk_jsonrpc_request *request, struct spdk_json_write_ctx *w)
{
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}

void
rpc_send_true(void *request, int rc)
{
	if (!rpc_refused(request, rc)) {
		spdk_jsonrpc_send_bool_response(request, true);
	}
}

void
rpc_send_done(void *request, int rc, const struct lwckv_result *result)
{
	rpc_send_true(request, rc);
}

void
rpc_send_number(struct spdk_jsonrpc_request *request, const char *name, uint64_t number)
{
	struct spdk_json_write_ctx *w = rpc_begin_object(request);

	spdk_json_write_named_uint64(w, name, number);
	rpc_end_object(request, w);
}

void
rpc_send_version(void *request, int rc, const struct lwckv_result *result)
{
	if (!rpc_refused(request, rc)) {
		rpc_send_number(request, "version", result->version);
	}
}

int
rpc_find_store(const char *name, struct lwckv_store **store, struct rpc_error *error)
{
	*store = lwckv_find_store(name);
	if (*store == NULL) {
		return rpc_fail(error, -ENODEV,
				"there is no store '%.100s': lwckv_get_stores lists them", name);
	}
	return 0;
}

int
rpc_find_serving(const char *name, struct lwckv_store **store, struct lwckv_store_info *info,
		 struct rpc_error *error)
{
	struct lwckv_stats stats;
	int rc = rpc_find_store(name, store, error);

	if (rc != 0) {
		return rc;
	}
	lwckv_get_info(*store, info, sizeof(*info));
	return info->state == LWCKV_STATE_ONLINE
		       ? 0
		       : rpc_called(lwckv_get_stats(*store, &stats, sizeof(stats)), error);
}

int
rpc_named_store(const struct spdk_json_val *json, struct lwckv_store **store,
		struct rpc_error *error)
{
	struct name_params {
		char name[PATH_MAX];
	} params;
	static const struct param table[] = {PARAM_REQUIRED(struct name_params, name, NAME), {}};
	int rc = params_decode(json, table, &params, error);

	return rc != 0 ? rc : rpc_find_store(params.name, store, error);
}

int
rpc_list_create(struct spdk_jsonrpc_request *request, struct lwckv_store *store, size_t bytes,
		struct rpc_list **list, struct rpc_error *error)
{
	*list = malloc(sizeof(**list) + bytes);
	if (*list == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	**list = (struct rpc_list){request, lwckv_get_channel(store)};
	return 0;
}

int
rpc_list_called(struct rpc_list *list, int rc, struct rpc_error *error)
{
	if (rpc_called(rc, error) != 0) {
		rpc_list_end(list, NULL);
	}
	return rc;
}

struct spdk_json_write_ctx *
rpc_list_begin(struct rpc_list *list, int rc)
{
	if (rpc_refused(list->request, rc)) {
		return NULL;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(list->request);

	spdk_json_write_array_begin(w);
	return w;
}

void
rpc_list_end(struct rpc_list *list, struct spdk_json_write_ctx *w)
{
	if (w != NULL) {
		spdk_json_write_array_end(w);
		spdk_jsonrpc_end_result(list->request, w);
	}
	lwckv_put_channel(list->channel);
	free(list);
}

int
rpc_choose(const char *what, const struct spdk_json_val *string, const char *const *names,
	   unsigned *choice, struct rpc_error *error)
{
	for (unsigned i = 0; i < RPC_CHOICES && string != NULL; i++) {
		if (spdk_json_strequal(string, names[i])) {
			*choice = i;
			return 0;
		}
	}
	return string == NULL ? 0
			      : rpc_fail(error, -EINVAL, "%s must be \"%s\", \"%s\" or \"%s\"",
					 what, names[0], names[1], names[2]);
}
