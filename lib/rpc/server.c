/* SPDX-License-Identifier: BSD-3-Clause */

/* The listening socket and the poll: which clients are let in, served next, or dropped. */

#include "rpc/server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "spdk/env.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#include "rpc/activity.h"

#define SERVER_CONNS_MAX 256U
#define SERVER_BACKLOG 512
/* For each poll. */
#define SERVER_EVENTS_MAX 64
#define SERVER_TURNS_MAX 8U
#define SERVER_POLL_US 10U
/* SPDK polls every 4 ms. It pauses a server by ceasing to, so our poller ends after this long. */
#define SERVER_PAUSE_US 10000U
/* When others need the room, a connection is dropped after it has been idle or behind this long. */
#define SERVER_PATIENCE_US 1000000U

static struct rpc_activity g_activity = {.fd = -1};

struct rpc_activity
rpc_activity(void)
{
	return g_activity;
}

static bool
server_has_passed(uint64_t since_ticks, uint64_t us)
{
	return spdk_get_ticks() - since_ticks > us * spdk_get_ticks_hz() / 1000000;
}

static int
server_watch(struct spdk_jsonrpc_server *server, int fd, uint32_t events, void *owner)
{
	return epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){events | EPOLLET, {.ptr = owner}});
}

void
rpc_server_wake(struct spdk_jsonrpc_server *server)
{
	/* Each write is an edge, so nothing needs to read it. */
	if (spdk_interrupt_mode_is_enabled()) {
		eventfd_write(server->wake_fd, 1);
	}
}

static bool
server_take_events(struct spdk_jsonrpc_server *server)
{
	struct epoll_event events[SERVER_EVENTS_MAX];
	int count = epoll_wait(server->epoll_fd, events, SERVER_EVENTS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct spdk_jsonrpc_server_conn *conn = events[i].data.ptr;
		bool gone = events[i].events & (EPOLLHUP | EPOLLERR);

		if (events[i].data.ptr == server) {
			server->acceptable = true;
		} else if (conn != NULL) {
			conn->hung_up |= gone;
			conn->readable |= gone || events[i].events & EPOLLIN;
			conn->writable |= gone || events[i].events & EPOLLOUT;
		}
	}
	return count == SERVER_EVENTS_MAX;
}

static bool
server_take_ended(struct spdk_jsonrpc_server *server)
{
	struct rpc_request_list ended = TAILQ_HEAD_INITIALIZER(ended);
	struct spdk_jsonrpc_request *request, *next;

	rpc_requests_collect(server, &ended);

	bool any = !TAILQ_EMPTY(&ended);

	TAILQ_FOREACH_SAFE(request, &ended, link, next) {
		rpc_conn_take_ended(request);
	}
	return any;
}

/* One that has replies to read goes only when all have. */
static bool
server_is_idler(const struct spdk_jsonrpc_server_conn *conn,
		const struct spdk_jsonrpc_server_conn *other)
{
	bool owed = !STAILQ_EMPTY(&conn->replies), other_owed = !STAILQ_EMPTY(&other->replies);

	return owed != other_owed ? other_owed : conn->active_ticks < other->active_ticks;
}

/* Drops the connection that has been idle longest, if a new one waits and one is idle enough. */
static bool
server_make_way(struct spdk_jsonrpc_server *server)
{
	struct spdk_jsonrpc_server_conn *conn, *idlest = NULL;

	server->acceptable = poll(&(struct pollfd){server->listen_fd, POLLIN}, 1, 0) > 0;
	if (!server->acceptable) {
		return false;
	}
	TAILQ_FOREACH(conn, &server->conns, link) {
		bool waits = conn->running > 0 || (conn->writable && !TAILQ_EMPTY(&conn->waiting));

		if (conn->fd >= 0 && (!waits || conn->hung_up) &&
		    (idlest == NULL || server_is_idler(conn, idlest))) {
			idlest = conn;
		}
	}
	if (idlest != NULL && server_has_passed(idlest->active_ticks, SERVER_PATIENCE_US)) {
		rpc_conn_close(idlest, "it was idle longest, and a new one needs its place");
		return true;
	}
	if (!server->logged_full) {
		server->logged_full = true;
		SPDK_WARNLOG("all %u RPC connections are in use: new ones wait until one ends or "
			     "is idle\n",
			     server->open_conns);
	}
	return false;
}

static bool
server_accept(struct spdk_jsonrpc_server *server)
{
	if (server->open_conns == SERVER_CONNS_MAX) {
		return server_make_way(server);
	}

	int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
		return server_make_way(server);
	}
	if (fd < 0) {
		server->acceptable = errno != EAGAIN;
		server->logged_full &= server->acceptable;
		return false;
	}

	struct spdk_jsonrpc_server_conn *conn = rpc_conn_create(server, fd);

	if (conn == NULL) {
		SPDK_WARNLOG("refused an RPC connection: the daemon is out of memory\n");
		close(fd);
	} else if (server_watch(server, fd, EPOLLIN | EPOLLOUT, conn) != 0) {
		rpc_conn_close(conn, spdk_strerror(errno));
	}
	return true;
}

/* Those that were served go to the back, so that the next poll begins with the others. */
static bool
server_serve(struct spdk_jsonrpc_server *server)
{
	struct spdk_jsonrpc_server_conn *conn, *next;
	uint32_t turns = 0;

	TAILQ_FOREACH_SAFE(conn, &server->conns, link, next) {
		g_activity.count += conn->running > 0;
		if (conn->fd < 0 && conn->running == 0) {
			TAILQ_REMOVE(&server->conns, conn, link);
			free(conn);
		} else if (turns < SERVER_TURNS_MAX && conn->fd >= 0 && rpc_conn_serve(conn)) {
			turns++;
			TAILQ_REMOVE(&server->conns, conn, link);
			TAILQ_INSERT_TAIL(&server->conns, conn, link);
		}
	}
	return turns > 0;
}

/* Drops the client that has most unread, among those whose oldest reply has waited too long. */
static bool
server_shed(struct spdk_jsonrpc_server *server)
{
	struct spdk_jsonrpc_server_conn *conn, *worst = NULL;

	TAILQ_FOREACH(conn, &server->conns, link) {
		const struct rpc_reply *oldest = STAILQ_FIRST(&conn->replies);

		if (oldest != NULL && server_has_passed(oldest->queued_ticks, SERVER_PATIENCE_US) &&
		    (worst == NULL || conn->unread_bytes > worst->unread_bytes)) {
			worst = conn;
		}
	}
	if (worst != NULL) {
		rpc_conn_close(worst, "it does not read its replies, and others need the room");
	}
	return worst != NULL;
}

static bool
server_poll(struct spdk_jsonrpc_server *server)
{
	bool busy = server_take_events(server);

	server->starved = false;
	busy |= server_take_ended(server);
	busy |= server_serve(server);
	busy |= server->acceptable && server_accept(server);
	busy |= server->starved && server->unread_bytes > RPC_CHARGE_SERVER_BYTES / 2 &&
		server_shed(server);
	g_activity.count += busy || server->starved;
	g_activity.fd = server->epoll_fd;
	if (busy) {
		rpc_server_wake(server);
	}
	return busy;
}

static void
server_stop_poller(struct spdk_jsonrpc_server *server)
{
	spdk_poller_unregister(&server->poller);
	spdk_interrupt_unregister(&server->interrupt);
}

static int
server_poll_promptly(void *arg)
{
	struct spdk_jsonrpc_server *server = arg;

	if (server_has_passed(server->polled_ticks, SERVER_PAUSE_US)) {
		server_stop_poller(server);
		return SPDK_POLLER_IDLE;
	}
	return server_poll(server) ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

/* In interrupt mode the epoll wakes the reactor, and the poller's timer does not. */
static void
server_start_poller(struct spdk_jsonrpc_server *server)
{
	server->poller = SPDK_POLLER_REGISTER(server_poll_promptly, server, SERVER_POLL_US);
	if (server->poller != NULL && spdk_interrupt_mode_is_enabled()) {
		spdk_poller_register_interrupt(server->poller, NULL, NULL);
		server->interrupt =
			SPDK_INTERRUPT_REGISTER(server->epoll_fd, server_poll_promptly, server);
	}
}

static int
server_poll_for_spdk(struct spdk_jsonrpc_server *server)
{
	server->polled_ticks = spdk_get_ticks();
	/* Not before: framework_start_init pauses the server, and that must hold at once. */
	if (server->poller == NULL && spdk_rpc_get_state() == SPDK_RPC_RUNTIME &&
	    spdk_get_thread() != NULL && spdk_thread_is_app_thread(NULL)) {
		server_start_poller(server);
	}
	server_poll(server);
	return 0;
}

RPC_REPLACES_SPDK int spdk_jsonrpc_server_poll(struct spdk_jsonrpc_server *server)
	__attribute__((alias("server_poll_for_spdk")));

bool
rpc_server_is_ours(void)
{
	/* The compiler must not take an alias for its target. */
	int (*volatile linked)(struct spdk_jsonrpc_server * server) = spdk_jsonrpc_server_poll;

	return linked == server_poll_for_spdk;
}

static void
server_free(struct spdk_jsonrpc_server *server)
{
	g_activity.fd = g_activity.fd == server->epoll_fd ? -1 : g_activity.fd;
	close(server->listen_fd);
	close(server->epoll_fd);
	close(server->wake_fd);
	free(server);
}

RPC_REPLACES_SPDK struct spdk_jsonrpc_server *
spdk_jsonrpc_server_listen(int domain, int protocol, struct sockaddr *listen_addr,
			   socklen_t addrlen, spdk_jsonrpc_handle_request_fn handle_request)
{
	struct spdk_jsonrpc_server *server = calloc(1, sizeof(*server));

	if (server == NULL) {
		return NULL;
	}
	server->handler = handle_request;
	TAILQ_INIT(&server->conns);
	TAILQ_INIT(&server->running);
	TAILQ_INIT(&server->ended);
	server->listen_fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	server->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	/* There is no authentication. Linux gives the socket's file the mode that it had before. */
	if (server->listen_fd < 0 || server->epoll_fd < 0 || server->wake_fd < 0 ||
	    fchmod(server->listen_fd, 0600) != 0 ||
	    setsockopt(server->listen_fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
	    bind(server->listen_fd, listen_addr, addrlen) != 0 ||
	    listen(server->listen_fd, SERVER_BACKLOG) != 0 ||
	    server_watch(server, server->listen_fd, EPOLLIN, server) != 0 ||
	    server_watch(server, server->wake_fd, EPOLLIN, NULL) != 0) {
		SPDK_ERRLOG("cannot listen for JSON-RPC: %s\n", spdk_strerror(errno));
		server_free(server);
		return NULL;
	}
	return server;
}

RPC_REPLACES_SPDK void
spdk_jsonrpc_server_shutdown(struct spdk_jsonrpc_server *server)
{
	struct spdk_jsonrpc_server_conn *conn, *next;

	server_stop_poller(server);
	rpc_requests_abandon(server);
	server_take_ended(server);
	TAILQ_FOREACH_SAFE(conn, &server->conns, link, next) {
		rpc_conn_send(conn);
		rpc_conn_close(conn, NULL);
		free(conn);
	}
	server_free(server);
}
