/* SPDX-License-Identifier: BSD-3-Clause */

/* One client: cuts its input into requests, starts those that fit, and sends the replies. */

#include "rpc/server.h"

#include <sys/epoll.h>

#include "spdk/env.h"
#include "spdk/util.h"

#include "rpc/drives.h"

/* For each turn. */
#define CONN_STARTS_MAX 16U
#define CONN_SENDS_MAX 64
/* What malloc() adds to a reply. */
#define CONN_REPLY_OVERHEAD_BYTES (sizeof(struct rpc_reply) + 16)

#define CONN_PARSE_ERROR(why) \
	"{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"Parse " \
	"error: " why "\"}}\n", \
		why

struct spdk_jsonrpc_server_conn *
rpc_conn_create(struct spdk_jsonrpc_server *server, int fd)
{
	struct spdk_jsonrpc_server_conn *conn = malloc(sizeof(*conn));
	struct ucred peer = {};

	if (conn == NULL) {
		return NULL;
	}
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	memset(conn, 0, offsetof(struct spdk_jsonrpc_server_conn, input));
	conn->server = server;
	conn->fd = fd;
	conn->pid = peer.pid;
	conn->readable = conn->writable = true;
	conn->active_ticks = spdk_get_ticks();
	TAILQ_INIT(&conn->waiting);
	STAILQ_INIT(&conn->replies);
	TAILQ_INSERT_TAIL(&server->conns, conn, link);
	server->open_conns++;
	return conn;
}

static void
conn_charge(struct spdk_jsonrpc_server_conn *conn, ssize_t bytes, bool unread)
{
	conn->charge_bytes += bytes;
	conn->server->charge_bytes += bytes;
	conn->unread_bytes += unread ? bytes : 0;
	conn->server->unread_bytes += unread ? bytes : 0;
}

static void
conn_free_first_reply(struct spdk_jsonrpc_server_conn *conn)
{
	struct rpc_reply *reply = STAILQ_FIRST(&conn->replies);

	STAILQ_REMOVE_HEAD(&conn->replies, link);
	conn_charge(conn, -(ssize_t)(reply->len + CONN_REPLY_OVERHEAD_BYTES), true);
	free(reply);
}

void
rpc_conn_close(struct spdk_jsonrpc_server_conn *conn, const char *reason)
{
	struct spdk_jsonrpc_request *request, *next;

	if (conn->fd < 0) {
		return;
	}
	if (reason != NULL) {
		SPDK_WARNLOG(
			"dropped the RPC connection of process %d: %s (%u requests running, %zu "
			"bytes of replies unread)\n",
			conn->pid, reason, conn->running, conn->unread_bytes);
	}
	/* A forked child may share the socket, so closing it does not take it out of the epoll. */
	epoll_ctl(conn->server->epoll_fd, EPOLL_CTL_DEL, conn->fd, NULL);
	close(conn->fd);
	conn->fd = -1;
	conn->server->open_conns--;
	TAILQ_FOREACH_SAFE(request, &conn->waiting, link, next) {
		rpc_request_free(request);
	}
	TAILQ_INIT(&conn->waiting);
	while (!STAILQ_EMPTY(&conn->replies)) {
		conn_free_first_reply(conn);
	}
	if (conn->close_fn != NULL) {
		conn->close_fn(conn, conn->close_arg);
	}
}

static void
conn_queue(struct spdk_jsonrpc_server_conn *conn, struct rpc_reply *reply)
{
	if (conn->fd < 0) {
		free(reply);
		return;
	}
	reply->queued_ticks = spdk_get_ticks();
	STAILQ_INSERT_TAIL(&conn->replies, reply, link);
	conn_charge(conn, (ssize_t)(reply->len + CONN_REPLY_OVERHEAD_BYTES), true);
}

static void
conn_queue_text(struct spdk_jsonrpc_server_conn *conn, const char *text)
{
	size_t len = strlen(text);
	struct rpc_reply *reply = malloc(sizeof(*reply) + len);

	if (reply == NULL) {
		rpc_conn_close(conn, "the daemon is out of memory");
		return;
	}
	reply->len = len;
	memcpy(reply->text, text, reply->len);
	conn_queue(conn, reply);
}

void
rpc_conn_take_ended(struct spdk_jsonrpc_request *request)
{
	struct spdk_jsonrpc_server_conn *conn = request->conn;

	drives_end_call(request->drive, !request->failed);
	request->drive = NULL;
	conn->running--;
	conn->active_ticks = spdk_get_ticks();
	conn_charge(conn, -(ssize_t)request->charge_bytes, false);
	if (request->again && conn->fd >= 0) {
		struct spdk_jsonrpc_request *next = TAILQ_LAST(&conn->waiting, rpc_request_list);

		if (next != NULL && !next->again) {
			TAILQ_INSERT_BEFORE(next, request, link);
		} else {
			TAILQ_INSERT_TAIL(&conn->waiting, request, link);
		}
		return;
	}
	conn->gets -= request->value_bytes != 0;
	if (request->reply_rc != 0) {
		rpc_conn_close(conn, "the daemon is out of memory");
	} else if (request->reply != NULL) {
		if (conn->in_array) {
			conn_queue_text(conn, conn->array_answered ? "," : "[");
			conn->array_answered = true;
			/* Only the array ends with a line break. */
			request->reply->len--;
		}
		conn_queue(conn, request->reply);
		request->reply = NULL;
	}
	rpc_request_free(request);
}

bool
rpc_conn_send(struct spdk_jsonrpc_server_conn *conn)
{
	struct iovec pieces[CONN_SENDS_MAX];
	struct msghdr message = {.msg_iov = pieces};
	size_t skip = conn->sent_bytes;

	if (!conn->writable || STAILQ_EMPTY(&conn->replies)) {
		return false;
	}
	for (struct rpc_reply *reply = STAILQ_FIRST(&conn->replies);
	     reply != NULL && message.msg_iovlen < CONN_SENDS_MAX;
	     reply = STAILQ_NEXT(reply, link), skip = 0) {
		pieces[message.msg_iovlen++] =
			(struct iovec){reply->text + skip, reply->len - skip};
	}

	ssize_t sent = sendmsg(conn->fd, &message, MSG_NOSIGNAL);

	if (sent < 0) {
		conn->writable = errno == EINTR;
		if (errno != EAGAIN && errno != EINTR) {
			rpc_conn_close(conn, "the client has gone");
		}
		return true;
	}
	conn->active_ticks = spdk_get_ticks();
	conn->sent_bytes += (size_t)sent;
	while (!STAILQ_EMPTY(&conn->replies) &&
	       conn->sent_bytes >= STAILQ_FIRST(&conn->replies)->len) {
		conn->sent_bytes -= STAILQ_FIRST(&conn->replies)->len;
		conn_free_first_reply(conn);
	}
	return true;
}

/* A stream of JSON cannot be read on after an error. The requests before it are still answered. */
static void
conn_refuse_input(struct spdk_jsonrpc_server_conn *conn, const char *reply, const char *why)
{
	SPDK_WARNLOG("refused a request of process %d, and will close its connection: %s\n",
		     conn->pid, why);
	conn_queue_text(conn, reply);
	conn->at_end = true;
	conn->parsable = false;
}

static bool
conn_receive(struct spdk_jsonrpc_server_conn *conn)
{
	size_t len = conn->input_end - conn->input_start;

	if (len == sizeof(conn->input)) {
		conn_refuse_input(conn, CONN_PARSE_ERROR("the request is over 32 KiB"));
		return true;
	}
	if (!conn->readable) {
		return false;
	}
	memmove(conn->input, conn->input + conn->input_start, len);
	conn->input_start = 0;
	conn->input_end = len;

	ssize_t got = recv(conn->fd, conn->input + len, sizeof(conn->input) - len, 0);

	if (got > 0) {
		conn->input_end += (size_t)got;
		conn->parsable = true;
		conn->active_ticks = spdk_get_ticks();
	} else if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
		conn->readable = errno == EINTR;
	} else {
		conn->at_end = true;
		if (len > 0) {
			SPDK_WARNLOG("dropped a request that process %d did not finish\n",
				     conn->pid);
		}
	}
	return true;
}

/* The replies to an array are an array, so no other request may run beside its own. */
static bool
conn_cross_bracket(struct spdk_jsonrpc_server_conn *conn)
{
	if (conn->running > 0) {
		return false;
	}
	if (conn->array_answered) {
		conn_queue_text(conn, "]\n");
	}
	conn->in_array = !conn->in_array;
	conn->array_answered = false;
	conn->input_start++;
	return true;
}

/* Takes the next request from the input. Returns false if that has to wait. */
static bool
conn_parse(struct spdk_jsonrpc_server_conn *conn)
{
	char *text = conn->input + conn->input_start, *end = conn->input + conn->input_end;
	void *after;

	while (text < end && (isspace((unsigned char)*text) || (conn->in_array && *text == ','))) {
		text++;
	}
	conn->input_start = (size_t)(text - conn->input);
	/* An array is entered only when it is whole and valid. */
	if (conn->in_array && *text == ']') {
		return conn_cross_bracket(conn);
	}

	ssize_t values = spdk_json_parse(text, (size_t)(end - text), NULL, 0, &after, 0);

	if (values == SPDK_JSON_PARSE_INCOMPLETE) {
		conn->parsable = false;
	} else if (values <= 0) {
		conn_refuse_input(conn, CONN_PARSE_ERROR("the request is not valid JSON"));
	} else if (values > RPC_REQUEST_VALUES_MAX) {
		conn_refuse_input(conn, CONN_PARSE_ERROR("the request has over 1024 JSON values"));
	} else if (!conn->in_array && *text == '[' && values > 2) {
		return conn_cross_bracket(conn);
	} else {
		size_t len = (size_t)((char *)after - text);
		struct spdk_jsonrpc_request *request =
			rpc_request_create(conn, text, len, (size_t)values);

		if (request == NULL) {
			rpc_conn_close(conn, "the daemon is out of memory");
			return true;
		}
		conn->input_start += len;
		TAILQ_INSERT_TAIL(&conn->waiting, request, link);
	}
	return true;
}

/*
 * Clients that leave replies unread share half of the server's limit, so that the others find room.
 * A connection that holds nothing may always start a short request, such as one for statistics.
 */
static bool
conn_has_room(struct spdk_jsonrpc_server_conn *conn, size_t bytes)
{
	struct spdk_jsonrpc_server *server = conn->server;
	bool behind = !conn->writable;

	if (conn->charge_bytes == 0 && bytes == RPC_CHARGE_LEAST_BYTES) {
		return true;
	}
	if (conn->charge_bytes + bytes <= RPC_CHARGE_CONNECTION_BYTES) {
		if (server->charge_bytes + bytes <= RPC_CHARGE_SERVER_BYTES / (behind ? 2 : 1)) {
			return true;
		}
		server->starved |= !behind;
	}
	if (behind && !conn->logged_limit &&
	    spdk_get_ticks() - conn->active_ticks > spdk_get_ticks_hz()) {
		conn->logged_limit = true;
		SPDK_WARNLOG("process %d has left %zu bytes of replies unread: its requests wait "
			     "until it reads them\n",
			     conn->pid, conn->unread_bytes);
	}
	return false;
}

static bool
conn_start(struct spdk_jsonrpc_server_conn *conn, struct spdk_jsonrpc_request *request)
{
	bool get = request->value_bytes != 0;

	/* A get may run again, and must not then see what a later request has done. */
	if (!get && conn->gets > 0) {
		return false;
	}
	request->charge_bytes = rpc_request_charge(request);
	if (!conn_has_room(conn, request->charge_bytes)) {
		return false;
	}
	TAILQ_REMOVE(&conn->waiting, request, link);
	conn_charge(conn, (ssize_t)request->charge_bytes, false);
	conn->running++;
	conn->gets += get && !request->again;
	rpc_request_start(request);
	return true;
}

static bool
conn_step(struct spdk_jsonrpc_server_conn *conn)
{
	if (!TAILQ_EMPTY(&conn->waiting)) {
		return conn_start(conn, TAILQ_FIRST(&conn->waiting));
	}
	if (conn->parsable) {
		return conn_parse(conn);
	}
	if (!conn->at_end) {
		return conn_receive(conn);
	}
	/* A client that has only shut its sending side down still gets its replies. */
	bool owed = conn->running > 0 || !STAILQ_EMPTY(&conn->replies);

	if (!owed || conn->hung_up) {
		rpc_conn_close(conn, owed ? "the client has gone" : NULL);
	}
	return conn->fd < 0;
}

bool
rpc_conn_serve(struct spdk_jsonrpc_server_conn *conn)
{
	bool sent = rpc_conn_send(conn);
	uint32_t steps = 0;

	/* A request takes two steps. */
	while (steps < 2 * CONN_STARTS_MAX && conn->fd >= 0 && conn_step(conn)) {
		steps++;
	}
	return sent || steps > 0;
}

RPC_REPLACES_SPDK int
spdk_jsonrpc_conn_add_close_cb(struct spdk_jsonrpc_server_conn *conn,
			       spdk_jsonrpc_conn_closed_fn cb, void *ctx)
{
	if (conn->close_fn != NULL) {
		return conn->close_fn == cb && conn->close_arg == ctx ? -EEXIST : -ENOSPC;
	}
	conn->close_fn = cb;
	conn->close_arg = ctx;
	return 0;
}

RPC_REPLACES_SPDK int
spdk_jsonrpc_conn_del_close_cb(struct spdk_jsonrpc_server_conn *conn,
			       spdk_jsonrpc_conn_closed_fn cb, void *ctx)
{
	if (conn->close_fn == NULL || conn->close_fn != cb || conn->close_arg != ctx) {
		return -ENOENT;
	}
	conn->close_fn = NULL;
	return 0;
}
