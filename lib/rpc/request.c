/* SPDX-License-Identifier: BSD-3-Clause */

/* One JSON-RPC request: its envelope, its charge, and the reply that its method writes. */

#include "rpc/drives.h"
#include "rpc/method.h"
#include "rpc/server.h"

#include "spdk/string.h"
#include "spdk/util.h"

/* A get is first tried with room for this much of its value. */
#define REQUEST_VALUE_BYTES (64U << 10)
/* The longest JSON escape of one byte. */
#define REQUEST_ESCAPE_BYTES 6U

/* Guards the servers' lists of requests, and each running request's `conn`. */
static pthread_mutex_t g_lock = PTHREAD_MUTEX_INITIALIZER;
static enum spdk_log_level g_log_level = SPDK_LOG_DISABLED;
static FILE *g_log_file;

RPC_REPLACES_SPDK void
spdk_jsonrpc_set_log_level(enum spdk_log_level level)
{
	g_log_level = level;
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_set_log_file(FILE *file)
{
	g_log_file = file;
}

static void
request_log(const char *what, const char *text, size_t len)
{
	if (g_log_level != SPDK_LOG_DISABLED) {
		spdk_log(g_log_level, NULL, 0, NULL, "%s: %.*s\n", what, (int)len, text);
	}
	if (g_log_file != NULL) {
		spdk_flog(g_log_file, NULL, 0, NULL, "%s: %.*s\n", what, (int)len, text);
	}
}

static int
request_write(void *arg, const void *data, size_t size)
{
	struct spdk_jsonrpc_request *request = arg;
	size_t len = request->reply != NULL ? request->reply->len : 0;

	if (len + size > RPC_REPLY_BYTES_MAX) {
		return request->reply_rc = -E2BIG;
	}
	if (request->reply == NULL || len + size > request->reply_room) {
		size_t room = spdk_min(2 * (len + size), RPC_REPLY_BYTES_MAX);
		struct rpc_reply *reply = realloc(request->reply, sizeof(*reply) + room);

		if (reply == NULL) {
			return request->reply_rc = -ENOMEM;
		}
		request->reply = reply;
		request->reply_room = room;
	}
	memcpy(request->reply->text + len, data, size);
	request->reply->len = len + size;
	return 0;
}

/* Returns what is wrong with it, or NULL. */
static const char *
request_decode(struct spdk_jsonrpc_request *request)
{
	const struct spdk_json_val *object = request->values;
	const char *flaw = NULL;

	if (object->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
		return "it is no object";
	}
	for (uint32_t at = 1; at <= object->len; at += 1 + spdk_json_val_len(&object[at + 1])) {
		const struct spdk_json_val *name = &object[at], *value = &object[at + 1];
		bool string = value->type == SPDK_JSON_VAL_STRING;
		bool null = value->type == SPDK_JSON_VAL_NULL;

		if (spdk_json_strequal(name, "method") && string && request->method == NULL) {
			request->method = value;
		} else if (spdk_json_strequal(name, "id") && request->id == NULL &&
			   (string || null || value->type == SPDK_JSON_VAL_NUMBER)) {
			request->id = null ? NULL : value;
		} else if (spdk_json_strequal(name, "params") && request->params == NULL &&
			   (null || value->type == SPDK_JSON_VAL_OBJECT_BEGIN ||
			    value->type == SPDK_JSON_VAL_ARRAY_BEGIN)) {
			request->params = null ? NULL : value;
		} else if (!spdk_json_strequal(name, "jsonrpc") ||
			   !spdk_json_strequal(value, "2.0")) {
			flaw = "its members are jsonrpc (\"2.0\"), method (a string), params (an "
			       "object) and id (a string or a number), once each";
		}
	}
	return flaw == NULL && request->method == NULL ? "it has no method" : flaw;
}

size_t
rpc_request_charge(const struct spdk_jsonrpc_request *request)
{
	static const char *const long_winded[] = {"lwckv_scan", "lwckv_multi_get"};

	for (size_t i = 0; i < SPDK_COUNTOF(long_winded) && request->flaw == NULL; i++) {
		if (spdk_json_strequal(request->method, long_winded[i])) {
			return RPC_REPLY_BYTES_MAX;
		}
	}
	return spdk_min(RPC_CHARGE_LEAST_BYTES + request->value_bytes * REQUEST_ESCAPE_BYTES,
			RPC_REPLY_BYTES_MAX);
}

struct spdk_jsonrpc_request *
rpc_request_create(struct spdk_jsonrpc_server_conn *conn, const char *text, size_t len,
		   size_t values)
{
	struct spdk_jsonrpc_request *request =
		malloc(sizeof(*request) + values * sizeof(request->values[0]) + len + 1);

	if (request == NULL) {
		return NULL;
	}
	*request = (struct spdk_jsonrpc_request){
		.conn = conn,
		.writer = spdk_json_write_begin(request_write, request, 0),
	};
	if (request->writer == NULL) {
		free(request);
		return NULL;
	}

	char *copy = (char *)&request->values[values];

	/* The space ends a number. */
	*(char *)mempcpy(copy, text, len) = ' ';
	request_log("request", copy, len);
	spdk_json_parse(copy, len + 1, request->values, values, NULL,
			SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);
	request->flaw = request_decode(request);
	if (request->flaw == NULL && spdk_json_strequal(request->method, "lwckv_get")) {
		request->value_bytes = REQUEST_VALUE_BYTES;
	}
	return request;
}

void
rpc_request_free(struct spdk_jsonrpc_request *request)
{
	drives_free_call(request->drive);
	spdk_json_write_end(request->writer);
	free(request->reply);
	free(request);
}

void
rpc_request_start(struct spdk_jsonrpc_request *request)
{
	struct spdk_jsonrpc_server *server = request->conn->server;

	request->again = false;
	pthread_mutex_lock(&g_lock);
	TAILQ_INSERT_TAIL(&server->running, request, link);
	pthread_mutex_unlock(&g_lock);
	if (request->flaw != NULL) {
		spdk_jsonrpc_send_error_response_fmt(request, SPDK_JSONRPC_ERROR_INVALID_REQUEST,
						     "Invalid request: %s", request->flaw);
	} else {
		request->drive =
			drives_begin_call(request->method, request->params, request->conn->pid);
		server->handler(request, request->method, request->params);
	}
}

/* The server frees it in a later poll, since a method may read its parameters after it answers. */
static void
request_end(struct spdk_jsonrpc_request *request)
{
	pthread_mutex_lock(&g_lock);
	if (request->conn != NULL) {
		struct spdk_jsonrpc_server *server = request->conn->server;

		TAILQ_REMOVE(&server->running, request, link);
		TAILQ_INSERT_TAIL(&server->ended, request, link);
		rpc_server_wake(server);
	} else {
		rpc_request_free(request);
	}
	pthread_mutex_unlock(&g_lock);
}

void
rpc_requests_collect(struct spdk_jsonrpc_server *server, struct rpc_request_list *ended)
{
	pthread_mutex_lock(&g_lock);
	TAILQ_CONCAT(ended, &server->ended, link);
	pthread_mutex_unlock(&g_lock);
}

void
rpc_requests_abandon(struct spdk_jsonrpc_server *server)
{
	struct spdk_jsonrpc_request *request;

	pthread_mutex_lock(&g_lock);
	TAILQ_FOREACH(request, &server->running, link) {
		request->conn = NULL;
	}
	pthread_mutex_unlock(&g_lock);
}

size_t
rpc_value_room(const struct spdk_jsonrpc_request *request)
{
	return rpc_server_is_ours() ? request->value_bytes : LWCKV_VALUE_BYTES_MAX;
}

void
rpc_run_again(struct spdk_jsonrpc_request *request, size_t value_bytes)
{
	request->again = true;
	request->value_bytes = value_bytes;
	request_end(request);
}

/* Discards whatever was written before. */
static struct spdk_json_write_ctx *
request_begin_reply(struct spdk_jsonrpc_request *request, const char *member)
{
	struct spdk_json_write_ctx *w = request->writer;

	spdk_json_write_reset(w);
	free(request->reply);
	request->reply = NULL;
	request->reply_rc = 0;
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "jsonrpc", "2.0");
	spdk_json_write_name(w, "id");
	if (request->id != NULL) {
		spdk_json_write_val(w, request->id);
	} else {
		spdk_json_write_null(w);
	}
	spdk_json_write_name(w, member);
	return w;
}

static void
request_write_error(struct spdk_jsonrpc_request *request, int code, const char *message)
{
	struct spdk_json_write_ctx *w = request_begin_reply(request, "error");

	spdk_json_write_object_begin(w);
	spdk_json_write_named_int32(w, "code", code);
	spdk_json_write_named_string(w, "message", message);
	spdk_json_write_object_end(w);
}

static bool
request_finish_reply(struct spdk_jsonrpc_request *request)
{
	spdk_json_write_object_end(request->writer);

	int rc = spdk_json_write_end(request->writer);

	request->writer = NULL;
	return rc == 0 && request_write(request, "\n", 1) == 0;
}

static void
request_send(struct spdk_jsonrpc_request *request)
{
	bool whole = request_finish_reply(request);

	if (!whole &&
	    (request->writer = spdk_json_write_begin(request_write, request, 0)) != NULL) {
		int rc = request->reply_rc;

		request_write_error(request, rc != 0 ? rc : -EILSEQ,
				    rc == -E2BIG    ? "the reply is over the limit of 32 MiB"
				    : rc == -ENOMEM ? "the daemon is out of memory"
						    : "the reply holds text that is not UTF-8");
		whole = request_finish_reply(request);
	}
	if (whole) {
		struct rpc_reply *fitted =
			realloc(request->reply, sizeof(*fitted) + request->reply->len);

		request->reply = fitted != NULL ? fitted : request->reply;
		request_log("response", request->reply->text, request->reply->len - 1);
	} else {
		request->reply_rc = -ENOMEM;
	}
	request_end(request);
}

RPC_REPLACES_SPDK struct spdk_json_write_ctx *
spdk_jsonrpc_begin_result(struct spdk_jsonrpc_request *request)
{
	return request_begin_reply(request, "result");
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_end_result(struct spdk_jsonrpc_request *request, struct spdk_json_write_ctx *w)
{
	if (request->id != NULL) {
		request_send(request);
		return;
	}
	/* A request without an id hears only of errors. */
	spdk_json_write_reset(w);
	free(request->reply);
	request->reply = NULL;
	request->reply_rc = 0;
	request_end(request);
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_send_bool_response(struct spdk_jsonrpc_request *request, bool value)
{
	spdk_json_write_bool(spdk_jsonrpc_begin_result(request), value);
	spdk_jsonrpc_end_result(request, request->writer);
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_send_error_response(struct spdk_jsonrpc_request *request, int error_code,
				 const char *msg)
{
	bool result;

	request->failed = true;
	if (drives_excuse(request->drive, msg, &result)) {
		spdk_jsonrpc_send_bool_response(request, result);
		return;
	}
	request_write_error(request, error_code, msg);
	request_send(request);
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_send_error_response_fmt(struct spdk_jsonrpc_request *request, int error_code,
				     const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);

	char *message = spdk_vsprintf_alloc(fmt, args);

	va_end(args);
	spdk_jsonrpc_send_error_response(request, error_code, message != NULL ? message : fmt);
	free(message);
}

RPC_REPLACES_SPDK struct spdk_jsonrpc_server_conn *
spdk_jsonrpc_get_conn(struct spdk_jsonrpc_request *request)
{
	return request->conn;
}
