/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands that concern the connection: who it is, and its transaction. */

#include "resp/server.h"

#include "spdk/env.h"

#define WRONG_PASSWORD "WRONGPASS invalid username-password pair or user is disabled."

static void
ping_run(struct txn *txn, const struct call *call)
{
	if (call->count > 2) {
		txn_wrong_arity(txn->reply, call->command->name);
	} else if (call->count == 2) {
		reply_bulk(txn->reply, call->args[1].data, call->args[1].len);
	} else {
		reply_status(txn->reply, "PONG");
	}
}

static void
quit_run(struct txn *txn, const struct call *call)
{
	txn->conn->leaving = true;
	reply_status(txn->reply, "OK");
}

/* There is one user. Replies if it fails. */
static bool
session_authenticate(struct txn *txn, const struct arg *user, const struct arg *password)
{
	const struct resp_listener *listener = txn->conn->listener;
	bool right = (user == NULL || arg_is(user, "default")) &&
		     (listener->password_len == 0 || address_password_is(listener, password));

	txn->conn->authenticated |= right;
	if (!right) {
		reply_error(txn->reply, WRONG_PASSWORD);
	}
	return right;
}

static void
auth_run(struct txn *txn, const struct call *call)
{
	if (call->count > 3) {
		reply_error(txn->reply, REPLY_SYNTAX);
	} else if (call->count == 2 && txn->conn->listener->password_len == 0) {
		reply_error(txn->reply, "ERR AUTH <password> called without any password "
					"configured for the default user");
	} else if (session_authenticate(txn, call->count == 3 ? &call->args[1] : NULL,
					&call->args[call->count - 1])) {
		reply_status(txn->reply, "OK");
	}
}

/* CLIENT LIST shows it between blanks. Replies if it fails. */
static bool
session_set_word(struct txn *txn, char *word, size_t size, const struct arg *arg)
{
	bool valid = arg->len < size;

	for (size_t i = 0; i < arg->len && valid; i++) {
		valid = arg->data[i] > ' ' && arg->data[i] <= '~';
	}
	if (valid) {
		*(char *)mempcpy(word, arg->data, arg->len) = '\0';
	} else {
		reply_error(txn->reply,
			    "ERR it cannot contain spaces, newlines or special characters, or more "
			    "than %zu bytes",
			    size - 1);
	}
	return valid;
}

static void
session_introduce(struct txn *txn)
{
	struct reply *reply = txn->reply;

	reply_map(reply, 7);
	reply_text(reply, "server");
	reply_text(reply, "redis");
	reply_text(reply, "version");
	reply_text(reply, RESP_REDIS_VERSION);
	reply_text(reply, "proto");
	reply_integer(reply, reply->resp3 ? 3 : 2);
	reply_text(reply, "id");
	reply_integer(reply, (int64_t)txn->conn->id);
	reply_text(reply, "mode");
	reply_text(reply, "standalone");
	reply_text(reply, "role");
	reply_text(reply, "master");
	reply_text(reply, "modules");
	reply_array(reply, 0);
}

static void
hello_run(struct txn *txn, const struct call *call)
{
	const struct arg *name = NULL, *end = call->args + call->count;
	struct resp_conn *conn = txn->conn;

	if (call->count > 1 && !arg_is(&call->args[1], "2") && !arg_is(&call->args[1], "3")) {
		reply_error(txn->reply, "NOPROTO unsupported protocol version");
		return;
	}
	for (const struct arg *arg = call->args + 2; arg < end; arg += 2) {
		if (arg + 1 < end && arg_is(arg, "setname")) {
			name = arg + 1;
		} else if (arg + 2 >= end || !arg_is(arg, "auth")) {
			reply_error(txn->reply, "ERR Syntax error in HELLO option '%.*s'",
				    ARG_QUOTED(arg));
			return;
		} else if (!session_authenticate(txn, arg + 1, arg + 2)) {
			return;
		} else {
			arg++;
		}
	}
	if (!conn->authenticated) {
		reply_error(txn->reply,
			    "NOAUTH Authentication required: use HELLO 3 AUTH default PASSWORD");
	} else if (name == NULL || session_set_word(txn, conn->name, sizeof(conn->name), name)) {
		txn->reply->resp3 =
			call->count > 1 ? arg_is(&call->args[1], "3") : txn->reply->resp3;
		session_introduce(txn);
	}
}

static void
select_run(struct txn *txn, const struct call *call)
{
	if (arg_is(&call->args[1], "0")) {
		reply_status(txn->reply, "OK");
	} else {
		reply_error(txn->reply, "ERR DB index is out of range: a store is database 0");
	}
}

static void
reset_run(struct txn *txn, const struct call *call)
{
	conn_reset_multi(txn->conn);
	txn->conn->authenticated = txn->conn->listener->password_len == 0;
	txn->conn->name[0] = '\0';
	txn->reply->resp3 = false;
	reply_status(txn->reply, "RESET");
}

static void
client_describe(struct txn *txn, bool all)
{
	uint64_t now = spdk_get_ticks(), hz = spdk_get_ticks_hz();
	const struct resp_conn *conn;
	struct buffer text = {};

	TAILQ_FOREACH(conn, &txn->conn->listener->conns, link) {
		if (conn->fd >= 0 && (all || conn == txn->conn)) {
			buffer_printf(
				&text,
				"id=%" PRIu64 " addr=%s fd=%d name=%s age=%" PRIu64 " idle=%" PRIu64
				" flags=%c db=0 sub=0 psub=0 multi=%d qbuf=%zu omem=%zu tot-mem=%zu"
				" user=default resp=%d lib-name=%s lib-ver=%s\n",
				conn->id, conn->address, conn->fd, conn->name,
				(now - conn->opened_ticks) / hz, (now - conn->active_ticks) / hz,
				conn->in_multi ? 'x' : 'N',
				conn->in_multi ? (int)BUFFER_COUNT(&conn->queued, struct call) : -1,
				conn->in.len - conn->parsed + conn->later.len,
				conn->settled - conn->sent, conn_held_bytes(conn),
				conn->reply.resp3 ? 3 : 2, conn->library[0], conn->library[1]);
		}
	}
	reply_bulk(txn->reply, text.data, text.len);
	buffer_free(&text);
}

static void
client_kill(struct txn *txn, const struct arg *field, const struct arg *wanted)
{
	struct resp_conn *conn;
	int64_t count = 0;
	char id[24];

	TAILQ_FOREACH(conn, &txn->conn->listener->conns, link) {
		snprintf(id, sizeof(id), "%" PRIu64, conn->id);
		if (conn != txn->conn && conn->fd >= 0 &&
		    arg_is(wanted, arg_is(field, "id") ? id : conn->address)) {
			conn_close(conn);
			count++;
		}
	}
	reply_integer(txn->reply, count);
}

static void
client_run(struct txn *txn, const struct call *call)
{
	const struct arg *what = &call->args[1], *last = &call->args[call->count - 1];
	struct resp_conn *conn = txn->conn;

	if (call->count == 2 && arg_is(what, "id")) {
		reply_integer(txn->reply, (int64_t)conn->id);
	} else if (call->count == 2 && arg_is(what, "getname")) {
		cell_reply(txn, &(struct cell){.exists = conn->name[0] != '\0',
					       .value = {conn->name, strlen(conn->name)}});
	} else if (call->count == 2 && (arg_is(what, "info") || arg_is(what, "list"))) {
		client_describe(txn, arg_is(what, "list"));
	} else if (call->count == 3 && arg_is(what, "setname")) {
		if (session_set_word(txn, conn->name, sizeof(conn->name), last)) {
			reply_status(txn->reply, "OK");
		}
	} else if (call->count == 4 && arg_is(what, "setinfo") &&
		   (arg_is(what + 1, "lib-name") || arg_is(what + 1, "lib-ver"))) {
		if (session_set_word(txn, conn->library[arg_is(what + 1, "lib-ver")],
				     sizeof(conn->library[0]), last)) {
			reply_status(txn->reply, "OK");
		}
	} else if (call->count == 4 && arg_is(what, "kill") &&
		   (arg_is(what + 1, "id") || arg_is(what + 1, "addr"))) {
		client_kill(txn, what + 1, last);
	} else {
		reply_error(txn->reply,
			    "ERR unknown subcommand or wrong number of arguments for '%.*s'",
			    ARG_QUOTED(what));
	}
}

static void
multi_run(struct txn *txn, const struct call *call)
{
	if (txn->conn->in_multi) {
		reply_error(txn->reply, "ERR MULTI calls can not be nested");
	} else {
		txn->conn->in_multi = true;
		reply_status(txn->reply, "OK");
	}
}

/* Also an EXEC that cannot run. The connection runs any other. */
static void
discard_run(struct txn *txn, const struct call *call)
{
	bool executes = arg_is(call->args, "exec");

	if (!txn->conn->in_multi) {
		reply_error(txn->reply, "ERR %s without MULTI", executes ? "EXEC" : "DISCARD");
		return;
	}
	conn_reset_multi(txn->conn);
	if (executes) {
		reply_error(txn->reply,
			    "EXECABORT Transaction discarded because of previous errors.");
	} else {
		reply_status(txn->reply, "OK");
	}
}

bool
session_watch(struct txn *txn, const struct arg *key, uint64_t version)
{
	struct resp_conn *conn = txn->conn;
	uint8_t *copy = conn->queued_bytes < RESP_REQUEST_BYTES_MAX
				? buffer_allocate(NULL, key->len)
				: NULL;
	struct watch *watch = copy != NULL ? BUFFER_ADD(&conn->watches, struct watch) : NULL;

	if (watch == NULL) {
		free(copy);
		reply_error(txn->reply, "ERR the watched keys are over 64 MiB");
		return false;
	}
	*watch = (struct watch){version, {memcpy(copy, key->data, key->len), key->len}};
	conn->queued_bytes += key->len + sizeof(*watch);
	return true;
}

static void
watch_run(struct txn *txn, const struct call *call)
{
	if (txn->conn->in_multi) {
		reply_error(txn->reply, "ERR WATCH inside MULTI is not allowed");
		return;
	}
	/* The keys need not be of one moment, so it relies on none, and never runs again. */
	CALL_FOREACH_KEY(i, call) {
		if (!session_watch(txn, &call->args[i], call->args[i].cell->version)) {
			return;
		}
	}
	reply_status(txn->reply, "OK");
}

static void
unwatch_run(struct txn *txn, const struct call *call)
{
	if (!txn->conn->in_multi) {
		conn_reset_multi(txn->conn);
	}
	reply_status(txn->reply, "OK");
}

#define AT_ONCE (COMMAND_ALONE | COMMAND_AT_ONCE)

const struct command g_session_commands[] = {
	{"ping", ping_run, -1},
	{"echo", ping_run, 2},
	{"select", select_run, 2},
	{"client", client_run, -2, COMMAND_ALONE},
	{"auth", auth_run, -2, COMMAND_ALONE | COMMAND_BEFORE_AUTH},
	{"hello", hello_run, -1, COMMAND_ALONE | COMMAND_BEFORE_AUTH},
	{"quit", quit_run, -1, AT_ONCE | COMMAND_BEFORE_AUTH},
	{"reset", reset_run, 1, AT_ONCE | COMMAND_BEFORE_AUTH},
	{"multi", multi_run, 1, AT_ONCE},
	{"exec", discard_run, 1, AT_ONCE},
	{"discard", discard_run, 1, AT_ONCE},
	{"watch", watch_run, -2, AT_ONCE | COMMAND_LOOKS, 1, -1, 1},
	{"unwatch", unwatch_run, 1, COMMAND_ALONE},
	{},
};
