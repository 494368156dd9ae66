/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection: takes its requests apart, groups them into transactions, and sends the replies. */

#include "resp/server.h"

#include <sys/epoll.h>

#include "spdk/env.h"

#define CONN_READ_BYTES (16U << 10)
#define CONN_READ_BYTES_MAX (1U << 20)
/* Of what is taken apart at once, and so of a pipeline's transaction. */
#define CONN_CALLS_MAX LWCKV_MULTI_GET_MAX
#define CONN_CALLS_BYTES (256U << 10)
/* With so much unsent, its commands wait. It is still read: many clients read only after they have
 * sent all. */
#define CONN_UNSENT_BYTES (1U << 20)
/* While its commands run, it is not read further ahead than this. */
#define CONN_AHEAD_BYTES (1U << 20)
#define CONN_BACKLOG_BYTES_MAX (128U << 20)

static const struct parse_limits g_limits[] = {
	{16, 4 * RESP_PASSWORD_BYTES_MAX, 16U << 10},
	{RESP_ARGS_MAX, LWCKV_VALUE_BYTES_MAX, RESP_REQUEST_BYTES_MAX},
};

static uint32_t
conn_call_count(const struct resp_conn *conn)
{
	return (uint32_t)BUFFER_COUNT(&conn->calls, struct call);
}

static struct call *
conn_call(const struct resp_conn *conn, uint32_t index)
{
	return BUFFER_AT(&conn->calls, struct call, index);
}

static size_t
conn_backlog_bytes(const struct resp_conn *conn)
{
	return conn->in.len - conn->parsed + conn->later.len;
}

static bool
conn_is_behind(const struct resp_conn *conn)
{
	return spdk_max(conn->settled - conn->sent, conn->sent) > CONN_UNSENT_BYTES;
}

size_t
conn_held_bytes(const struct resp_conn *conn)
{
	return conn->in.capacity + conn->later.capacity + conn->args.capacity +
	       conn->reply.out.capacity + conn->queued_bytes + conn->txn.values.capacity;
}

void
conn_close(struct resp_conn *conn)
{
	if (conn->fd >= 0) {
		close(conn->fd);
		conn->fd = -1;
		conn->listener->conn_count--;
		server_wake(conn);
	}
}

void
conn_reset_multi(struct resp_conn *conn)
{
	for (size_t i = 0; i < BUFFER_COUNT(&conn->queued, struct call); i++) {
		free(BUFFER_AT(&conn->queued, struct call, i)->args);
	}
	for (size_t i = 0; i < BUFFER_COUNT(&conn->watches, struct watch); i++) {
		free((void *)BUFFER_AT(&conn->watches, struct watch, i)->key.data);
	}
	buffer_clear(&conn->queued);
	buffer_clear(&conn->watches);
	conn->in_multi = conn->multi_failed = false;
	conn->queued_bytes = conn->queued_flags = 0;
}

void
conn_free(struct resp_conn *conn)
{
	struct buffer *buffers[] = {&conn->in,	   &conn->later,     &conn->args,   &conn->calls,
				    &conn->queued, &conn->reply.out, &conn->watches};

	conn_reset_multi(conn);
	for (size_t i = 0; i < SPDK_COUNTOF(buffers); i++) {
		buffer_free(buffers[i]);
	}
	txn_free(&conn->txn);
	free(conn);
}

void
conn_receive(struct resp_conn *conn)
{
	struct buffer *to = conn->calls.len > 0 || conn->later.len > 0 ? &conn->later : &conn->in;
	size_t room =
		spdk_min(spdk_max(conn_backlog_bytes(conn), CONN_READ_BYTES), CONN_READ_BYTES_MAX);
	uint8_t *at = conn_backlog_bytes(conn) < (conn->authenticated ? CONN_BACKLOG_BYTES_MAX
								      : 2 * CONN_AHEAD_BYTES)
			      ? buffer_reserve(to, room)
			      : NULL;
	ssize_t count = at != NULL ? recv(conn->fd, at, room, 0) : -1;

	if (count < 0 && (at == NULL || (errno != EAGAIN && errno != EINTR))) {
		conn_close(conn);
		return;
	}
	to->len += (size_t)spdk_max(count, 0);
	conn->drained |= count == 0;
	conn->active_ticks = spdk_get_ticks();
	server_wake(conn);
}

static void
conn_send(struct resp_conn *conn)
{
	struct buffer *out = &conn->reply.out;
	ssize_t count = conn->sent < conn->settled ? send(conn->fd, out->data + conn->sent,
							  conn->settled - conn->sent, MSG_NOSIGNAL)
						   : 0;

	if (count < 0 && errno != EAGAIN && errno != EINTR) {
		conn_close(conn);
	}
	conn->sent += (size_t)spdk_max(count, 0);
	/* A transaction has noted places in it. */
	if (conn->running || conn->sent == 0) {
		return;
	}
	if (conn->sent == conn->settled) {
		buffer_clear(out);
		conn->sent = conn->settled = 0;
	} else if (conn->sent > conn->settled / 2) {
		out->len = conn->settled -= conn->sent;
		memmove(out->data, out->data + conn->sent, out->len);
		conn->sent = 0;
	}
}

/* While no call points into `in`. It moves bytes only once most of them are parsed. */
static void
conn_gather(struct resp_conn *conn)
{
	size_t left = conn->in.len - conn->parsed;

	if (left == 0) {
		struct buffer used = conn->in;

		buffer_clear(&used);
		conn->in = conn->later.len > 0 ? conn->later : used;
		conn->later = conn->later.len > 0 ? used : conn->later;
		conn->parsed = 0;
		return;
	}
	if (left <= conn->parsed) {
		memmove(conn->in.data, conn->in.data + conn->parsed, left);
		conn->in.len = left;
		conn->parsed = 0;
	}
	if (conn->later.len > 0) {
		buffer_append(&conn->in, conn->later.data, conn->later.len);
		buffer_clear(&conn->later);
	}
}

static void
conn_parse(struct resp_conn *conn)
{
	buffer_clear(&conn->args);
	buffer_cut(&conn->calls, 0);
	conn->next_call = 0;
	conn->calls_max = CONN_CALLS_MAX;
	conn_gather(conn);

	size_t start = conn->parsed;
	ssize_t size = 1;

	/* Until it has authenticated, each command may change the limits of the next. */
	while (size > 0 && conn->parsed < conn->in.len &&
	       (conn->calls.len == 0 ||
		(conn->authenticated && conn_call_count(conn) < CONN_CALLS_MAX &&
		 conn->parsed - start < CONN_CALLS_BYTES))) {
		size_t before = BUFFER_COUNT(&conn->args, struct arg);

		size = conn->parser.error[0] != '\0'
			       ? -1
			       : parse_request(&conn->parser, conn->in.data + conn->parsed,
					       conn->in.len - conn->parsed,
					       &g_limits[conn->authenticated], &conn->args);

		struct call call = {
			.count = (uint32_t)(BUFFER_COUNT(&conn->args, struct arg) - before)};

		conn->parsed += (size_t)spdk_max(size, 0);
		if (size > 0 && call.count > 0) {
			buffer_append(&conn->calls, &call, sizeof(call));
		}
	}
	for (size_t i = 0, first = 0; i < conn_call_count(conn);
	     first += conn_call(conn, i++)->count) {
		conn_call(conn, i)->args = BUFFER_AT(&conn->args, struct arg, first);
	}
	if (conn->calls.failed || conn->in.failed) {
		conn_close(conn);
	} else if (conn->calls.len == 0 && size < 0) {
		reply_error(&conn->reply, "ERR Protocol error: %s%s", conn->parser.error,
			    conn->authenticated ? "" : ", before AUTH");
		conn->leaving = true;
	} else if (conn->calls.len == 0) {
		conn->leaving = conn->drained;
	}
}

/* Looks its command up. If it cannot run, tells `reply`, unless that is NULL. */
static bool
conn_accepts(struct resp_conn *conn, struct call *call, struct reply *reply)
{
	const struct command *command = command_find(call->args);

	if (command != NULL && command->flags & COMMAND_FOR_NODE &&
	    conn->listener->replica == NULL) {
		command = NULL;
	}
	call->command = command;

	bool fits =
		command != NULL && (command->arity < 0 ? call->count >= (uint32_t)-command->arity
						       : call->count == (uint32_t)command->arity);
	bool allowed =
		conn->authenticated || (command != NULL && command->flags & COMMAND_BEFORE_AUTH);
	bool keyed = true;

	fits = fits && (command->step < 2 || call->count % 2 == 1);
	if (fits) {
		call->flags = command->flags | (command->needs != NULL ? command->needs(call) : 0);
		CALL_FOREACH_KEY(i, call) {
			keyed &= call->args[i].len > 0 &&
				 call->args[i].len <= LWCKV_KEY_BYTES_MAX &&
				 (conn->entry.time_ms == 0 ||
				  call->args[i].len < g_position_key.len ||
				  memcmp(call->args[i].data, g_position_key.data,
					 g_position_key.len) != 0);
		}
	}
	if (reply == NULL || (fits && allowed && keyed)) {
		return fits && allowed && keyed;
	}
	if (arg_is(call->args, "post") || arg_is(call->args, "host:")) {
		/* A web page has made a browser connect, and the request's body is to follow. */
		conn->leaving = true;
	} else if (!allowed) {
		reply_error(reply, "NOAUTH Authentication required.");
	} else if (command == NULL) {
		reply_error(reply, "ERR unknown command '%.*s'", ARG_QUOTED(call->args));
	} else if (!fits) {
		txn_wrong_arity(reply, command->name);
	} else {
		reply_error(reply, "ERR keys are 1 to %u bytes%s", LWCKV_KEY_BYTES_MAX,
			    conn->entry.time_ms != 0
				    ? ", and in a cluster none starts with 8 bytes of 0xff"
				    : "");
	}
	return false;
}

/* Returns NULL, or the error. */
static const char *
conn_queue(struct resp_conn *conn, const struct call *call)
{
	size_t bytes = call->count * sizeof(struct arg);
	struct call copy = *call;

	for (uint32_t i = 0; i < call->count; i++) {
		bytes += call->args[i].len;
	}
	if (call->command->lists != NULL && conn->queued_flags & COMMAND_WRITES) {
		return "ERR in a transaction, a command that reads a range must come before the "
		       "writes";
	}
	conn->queued_bytes += bytes + sizeof(copy) + (call->command->lists != NULL ? 1U << 20 : 0);
	if (conn->queued_bytes > RESP_REQUEST_BYTES_MAX ||
	    (copy.args = buffer_allocate(NULL, bytes)) == NULL) {
		conn->queued_bytes = spdk_min(conn->queued_bytes, RESP_REQUEST_BYTES_MAX);
		return "ERR the transaction is over 64 MiB";
	}

	uint8_t *at = (uint8_t *)(copy.args + copy.count);

	for (uint32_t i = 0; i < call->count; i++) {
		copy.args[i] = (struct arg){at, call->args[i].len};
		at = mempcpy(at, call->args[i].data, call->args[i].len);
	}
	buffer_append(&conn->queued, &copy, sizeof(copy));
	if (conn->queued.failed) {
		free(copy.args);
		return "ERR the daemon is out of memory";
	}
	conn->queued_flags |= call->flags;
	return NULL;
}

/* How many of the next calls can share a transaction. */
static uint32_t
conn_group(struct resp_conn *conn)
{
	struct call *first = conn_call(conn, conn->next_call);
	uint32_t count = 1, flags = first->flags, args = first->count;
	uint32_t most = spdk_min(conn->calls_max, conn_call_count(conn) - conn->next_call);

	if (flags & COMMAND_VALUES) {
		most = (uint32_t)spdk_min(most,
					  RESP_GUESSES_BYTES_MAX / (conn->txn.guess_bytes + 1));
	}
	for (; count < most && !(flags & COMMAND_ALONE); count++) {
		struct call *call = first + count;

		if (!conn_accepts(conn, call, NULL) || call->flags & COMMAND_ALONE ||
		    (call->flags & COMMAND_TIMED && flags & COMMAND_WRITES) ||
		    (call->count > 3 && (args += call->count) > 8 * CONN_CALLS_MAX)) {
			break;
		}
		flags |= call->flags;
	}
	return count;
}

static void
conn_run(struct resp_conn *conn, struct call *calls, uint32_t count, bool atomic)
{
	conn->running = true;
	conn->listener->running++;
	txn_start(conn, calls, count, atomic);
}

static void
conn_advance(struct resp_conn *conn, uint32_t count)
{
	conn->next_call += count;
	conn->entry.done += count;
	conn->listener->commands += count;
	conn->settled = conn->reply.out.len;
	if (conn->reply.out.failed) {
		conn_close(conn);
	}
}

void
conn_ran(struct resp_conn *conn, bool split)
{
	conn->running = false;
	conn->listener->running--;
	if (split) {
		conn->calls_max = conn->txn.call_count / 2;
	} else {
		conn_advance(conn, conn->txn.atomic ? 1 : conn->txn.call_count);
	}
	if (conn->txn.atomic) {
		conn_reset_multi(conn);
	}
	server_wake(conn);
}

static void
conn_step(struct resp_conn *conn)
{
	struct call *call = conn_call(conn, conn->next_call);
	const char *error;

	if (!conn_accepts(conn, call, &conn->reply)) {
		conn->multi_failed |= conn->in_multi;
	} else if (conn->in_multi && !conn->multi_failed && arg_is(call->args, "exec")) {
		conn_run(conn, (void *)conn->queued.data,
			 (uint32_t)BUFFER_COUNT(&conn->queued, struct call), true);
		return;
	} else if (!conn->in_multi || call->flags & COMMAND_AT_ONCE) {
		conn_run(conn, call, conn_group(conn), false);
		return;
	} else if ((error = conn_queue(conn, call)) != NULL) {
		reply_error(&conn->reply, "%s", error);
		conn->multi_failed = true;
	} else {
		reply_status(&conn->reply, "QUEUED");
	}
	conn_advance(conn, 1);
}

static bool
conn_can_step(const struct resp_conn *conn)
{
	return conn->fd >= 0 && !conn->running && !conn->leaving && !conn_is_behind(conn);
}

/* It takes apart at most one lot of calls, and then the others have their turn. */
void
conn_serve(struct resp_conn *conn)
{
	/* The replies to one lot go out together. */
	if (conn->fd >= 0 && (conn_is_behind(conn) || conn->next_call == conn_call_count(conn))) {
		conn_send(conn);
	}
	if (conn_can_step(conn) && conn->next_call == conn_call_count(conn)) {
		conn_parse(conn);
		conn->settled = conn->reply.out.len;
	}
	while (conn_can_step(conn) && conn->next_call < conn_call_count(conn)) {
		conn_step(conn);
		if (!conn->running) {
			server_wake(conn);
		}
	}
	if (conn->fd >= 0 && conn->leaving) {
		conn_send(conn);
		if (conn->sent == conn->settled && !conn->running) {
			conn_close(conn);
		}
	}
	if (conn->fd >= 0) {
		bool reads = !conn->drained && !conn->leaving &&
			     (conn->calls.len == 0 || conn_is_behind(conn) ||
			      conn_backlog_bytes(conn) < CONN_AHEAD_BYTES);
		bool stuck = conn->sent < conn->settled && !conn->is_ready && !conn->running;

		server_watch(conn, (reads ? EPOLLIN : 0) | (stuck ? EPOLLOUT : 0));
	}
}
