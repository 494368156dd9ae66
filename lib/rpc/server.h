/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The JSON-RPC server, in place of SPDK's. That one looks at its socket every 4 ms, never frees a
 * connection that closes with requests running, and keeps any number of unread replies.
 *
 * server.c, connection.c and request.c define the server's half of spdk/jsonrpc.h, so SPDK still
 * has the socket's path and lock file, the parser and the methods. The definitions are weak: a
 * program that links all of SPDK's library statically gets SPDK's server whole, and no error.
 *
 * A request is charged the size that its reply may have, and a reply its real size until the client
 * has read it. A request starts only when its charge fits, so a client that does not read stops.
 */

#ifndef LWCKV_RPC_SERVER_H
#define LWCKV_RPC_SERVER_H

#include "spdk/stdinc.h"
#include "spdk/jsonrpc.h"
#include "spdk/queue.h"

#define RPC_REPLACES_SPDK __attribute__((weak))

/* As in SPDK. */
#define RPC_REQUEST_BYTES_MAX (32U << 10)
#define RPC_REQUEST_VALUES_MAX 1024
#define RPC_REPLY_BYTES_MAX (32U << 20)

/* For a method whose reply is short, or is written at once. It covers the request itself. */
#define RPC_CHARGE_LEAST_BYTES (64U << 10)
#define RPC_CHARGE_CONNECTION_BYTES (64U << 20)
#define RPC_CHARGE_SERVER_BYTES (256U << 20)

struct rpc_reply {
	STAILQ_ENTRY(rpc_reply) link;
	uint64_t queued_ticks;
	size_t len;
	char text[];
};

struct spdk_jsonrpc_request {
	/* Among its connection's waiting requests, or its server's running or ended ones. */
	TAILQ_ENTRY(spdk_jsonrpc_request) link;
	/* NULL once the server has shut down. */
	struct spdk_jsonrpc_server_conn *conn;
	const struct spdk_json_val *method;
	const struct spdk_json_val *params;
	const struct spdk_json_val *id;
	/* Not NULL if it is no valid request: why. */
	const char *flaw;
	/* While it runs. */
	size_t charge_bytes;
	/* Not 0 for a get: the longest value that its charge covers. */
	size_t value_bytes;
	/* It has ended without a reply, to run again with a larger charge. */
	bool again;
	/* Not NULL if it makes or deletes a drive's bdev. */
	struct drive_call *drive;
	bool failed;

	struct spdk_json_write_ctx *writer;
	struct rpc_reply *reply;
	size_t reply_room;
	/* Why the reply could not be written. */
	int reply_rc;
	/* Its text follows them. */
	struct spdk_json_val values[];
};

TAILQ_HEAD(rpc_request_list, spdk_jsonrpc_request);

struct spdk_jsonrpc_server_conn {
	TAILQ_ENTRY(spdk_jsonrpc_server_conn) link;
	struct spdk_jsonrpc_server *server;
	/* -1 once it is closed. It is freed when its last request has ended. */
	int fd;
	pid_t pid;
	/* Set by epoll's edges. The first two are cleared when the socket would block. */
	bool readable;
	bool writable;
	bool hung_up;
	/* No more requests will come. */
	bool at_end;
	bool logged_limit;
	uint64_t active_ticks;

	/* The next request, behind any gets that are to run again. */
	struct rpc_request_list waiting;
	uint32_t running;
	/* Those running, and those that are to run again. */
	uint32_t gets;
	size_t charge_bytes;

	STAILQ_HEAD(, rpc_reply) replies;
	/* Of the first reply. */
	size_t sent_bytes;
	/* The replies' part of the charge. */
	size_t unread_bytes;

	/* Its requests come from an array, and whether that has had a reply yet. */
	bool in_array;
	bool array_answered;

	spdk_jsonrpc_conn_closed_fn close_fn;
	void *close_arg;

	/* What is not parsed yet, and whether more than part of a request may be there. */
	size_t input_start;
	size_t input_end;
	bool parsable;
	char input[RPC_REQUEST_BYTES_MAX];
};

struct spdk_jsonrpc_server {
	spdk_jsonrpc_handle_request_fn handler;
	int listen_fd;
	int epoll_fd;
	/* An eventfd, for a reactor that sleeps until the epoll has an event. */
	int wake_fd;
	bool acceptable;
	bool logged_full;

	/* When SPDK polled it last. */
	uint64_t polled_ticks;
	struct spdk_poller *poller;
	struct spdk_interrupt *interrupt;

	TAILQ_HEAD(, spdk_jsonrpc_server_conn) conns;
	uint32_t open_conns;
	size_t charge_bytes;
	size_t unread_bytes;
	/* In this poll, a client that reads its replies has had to wait for the server's limit. */
	bool starved;

	/* A request may end on any thread, so request.c locks these. */
	struct rpc_request_list running;
	struct rpc_request_list ended;
};

/* False in a program that has SPDK's server, whose requests are not the struct above. */
bool rpc_server_is_ours(void);

/* From any thread. */
void rpc_server_wake(struct spdk_jsonrpc_server *server);

/* Takes the socket, and puts the connection in the server's list. Returns NULL without memory. */
struct spdk_jsonrpc_server_conn *rpc_conn_create(struct spdk_jsonrpc_server *server, int fd);

/* Sends replies and starts requests, a bounded number of each. Returns whether it did anything. */
bool rpc_conn_serve(struct spdk_jsonrpc_server_conn *conn);

/* Sends what the socket takes now. Returns whether it did anything. */
bool rpc_conn_send(struct spdk_jsonrpc_server_conn *conn);

/* Takes a request of its own that has ended: queues the reply, and frees the request. */
void rpc_conn_take_ended(struct spdk_jsonrpc_request *request);

/* Drops its replies and waiting requests. The reason, unless it is NULL, is logged. */
void rpc_conn_close(struct spdk_jsonrpc_server_conn *conn, const char *reason);

/* Copies and decodes valid JSON of so many values. Returns NULL without memory. */
struct spdk_jsonrpc_request *rpc_request_create(struct spdk_jsonrpc_server_conn *conn,
						const char *text, size_t len, size_t values);
void rpc_request_free(struct spdk_jsonrpc_request *request);

/* The size that its reply may have. */
size_t rpc_request_charge(const struct spdk_jsonrpc_request *request);

/* Calls its method. */
void rpc_request_start(struct spdk_jsonrpc_request *request);

/* Moves the requests that have ended to the list. */
void rpc_requests_collect(struct spdk_jsonrpc_server *server, struct rpc_request_list *ended);

/* Parts the running requests from the server, so that each frees itself at its end. */
void rpc_requests_abandon(struct spdk_jsonrpc_server *server);

#endif
