/* SPDX-License-Identifier: BSD-3-Clause */

/* The listeners and their one poll: which clients are let in, served, or dropped. */

#include "resp/server.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "spdk/env.h"
#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/thread.h"

/* For each poll. */
#define SERVER_EVENTS_MAX 64
#define SERVER_ACCEPTS_MAX 16
/* Each look at the sockets is a system call, which an idle server makes only so often. */
#define SERVER_IDLE_LOOK_US 10U
#define SERVER_IDLE_AFTER_US 1000U
#define SERVER_AUTH_SECONDS 10U
/* A client that has vanished is noticed after about five minutes. */
#define SERVER_KEEPALIVE_SECONDS 120
#define SERVER_KEEPALIVE_INTERVAL_SECONDS 20
/* Descriptors that are left for the stores and for JSON-RPC. */
#define SERVER_SPARE_FILES 384U

static struct {
	TAILQ_HEAD(, resp_listener) listeners;
	/* The connections that have something to do. */
	TAILQ_HEAD(conn_list, resp_conn) ready;
	struct spdk_poller *poller;
	int epoll_fd;
	uint64_t activity;
	uint64_t last_id;
	size_t held_bytes;
	uint64_t busy_ticks;
	uint64_t looked_ticks;
	uint64_t swept_ticks;
} g_server = {TAILQ_HEAD_INITIALIZER(g_server.listeners), TAILQ_HEAD_INITIALIZER(g_server.ready),
	      NULL, -1};

/* A listener's pointer has this bit in the epoll. */
#define SERVER_LISTENER_TAG 1U

void
server_wake(struct resp_conn *conn)
{
	if (!conn->is_ready) {
		conn->is_ready = true;
		TAILQ_INSERT_TAIL(&g_server.ready, conn, ready_link);
	}
}

void
server_watch(struct resp_conn *conn, uint32_t events)
{
	if (events != conn->events) {
		conn->events = events;
		epoll_ctl(g_server.epoll_fd, EPOLL_CTL_MOD, conn->fd,
			  &(struct epoll_event){events, {.ptr = conn}});
	}
}

static void
server_tune_tcp(struct resp_conn *conn, const struct sockaddr *peer, socklen_t len)
{
	char host[INET6_ADDRSTRLEN] = "", port[8] = "";

	setsockopt(conn->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(conn->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	setsockopt(conn->fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){SERVER_KEEPALIVE_SECONDS},
		   sizeof(int));
	setsockopt(conn->fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){SERVER_KEEPALIVE_INTERVAL_SECONDS},
		   sizeof(int));
	getnameinfo(peer, len, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(conn->address, sizeof(conn->address), "%s:%s", host, port);
}

static bool
server_has_room(const struct resp_listener *listener, int fd)
{
	struct rlimit files = {};

	getrlimit(RLIMIT_NOFILE, &files);
	return listener->conn_count < RESP_CONNS_MAX &&
	       (rlim_t)fd + spdk_min(SERVER_SPARE_FILES, files.rlim_cur / 2) < files.rlim_cur;
}

/* Those that have not authenticated cannot keep others out. */
static bool
server_make_way(struct resp_listener *listener)
{
	struct resp_conn *conn;

	TAILQ_FOREACH(conn, &listener->conns, link) {
		if (conn->fd >= 0 && !conn->authenticated) {
			conn_close(conn);
			return true;
		}
	}
	return false;
}

static bool
server_accept(struct resp_listener *listener)
{
	static const char full[] = "-ERR max number of clients reached\r\n";
	struct sockaddr_storage peer = {};
	socklen_t len = sizeof(peer);
	int fd =
		accept4(listener->fd, (struct sockaddr *)&peer, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		return false;
	}

	struct resp_conn *conn = server_has_room(listener, fd) || server_make_way(listener)
					 ? calloc(1, sizeof(*conn))
					 : NULL;

	if (conn == NULL || epoll_ctl(g_server.epoll_fd, EPOLL_CTL_ADD, fd,
				      &(struct epoll_event){EPOLLIN, {.ptr = conn}}) != 0) {
		send(fd, full, sizeof(full) - 1, MSG_NOSIGNAL);
		listener->refused++;
		close(fd);
		free(conn);
		return true;
	}
	conn->listener = listener;
	conn->fd = fd;
	conn->refusals_before = g_buffer_refusals;
	conn->events = EPOLLIN;
	conn->id = ++g_server.last_id;
	conn->authenticated = listener->password_len == 0;
	conn->opened_ticks = conn->active_ticks = spdk_get_ticks();
	snprintf(conn->address, sizeof(conn->address), "local:%" PRIu64, conn->id);
	if (listener->port != 0) {
		server_tune_tcp(conn, (struct sockaddr *)&peer, len);
	}
	TAILQ_INSERT_TAIL(&listener->conns, conn, link);
	listener->conn_count++;
	listener->accepted++;
	return true;
}

static bool
server_take_events(void)
{
	struct epoll_event events[SERVER_EVENTS_MAX];
	int count = epoll_wait(g_server.epoll_fd, events, SERVER_EVENTS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct resp_conn *conn = events[i].data.ptr;

		if (events[i].data.u64 & SERVER_LISTENER_TAG) {
			struct resp_listener *listener =
				(void *)((char *)events[i].data.ptr - SERVER_LISTENER_TAG);

			for (int left = SERVER_ACCEPTS_MAX; left > 0 && server_accept(listener);
			     left--) {
			}
		} else if (conn->fd >= 0 && events[i].events & EPOLLIN) {
			conn_receive(conn);
		} else if (events[i].events & EPOLLERR) {
			conn_close(conn);
		} else {
			server_wake(conn);
		}
	}
	return count > 0;
}

/* The store may have been closed, and opened again. */
static void
server_find_store(struct resp_listener *listener)
{
	struct lwckv_store *store = lwckv_find_store(listener->store);

	if (store != NULL && store != listener->open_store && listener->running == 0) {
		if (listener->channel != NULL) {
			lwckv_put_channel(listener->channel);
		}
		listener->channel = lwckv_get_channel(store);
		listener->open_store = listener->channel != NULL ? store : NULL;
	}
	if (store != NULL) {
		listener->replica = replica_find(listener->store) ?: listener->replica;
		lwckv_get_info(store, &listener->info, sizeof(listener->info));
	}
}

static void
server_shed(void)
{
	struct resp_conn *conn, *worst = NULL;
	struct resp_listener *listener;

	TAILQ_FOREACH(listener, &g_server.listeners, link) {
		TAILQ_FOREACH(conn, &listener->conns, link) {
			worst = worst == NULL || conn->held_bytes > worst->held_bytes ? conn
										      : worst;
		}
	}
	if (worst != NULL && worst->fd >= 0) {
		SPDK_WARNLOG("closing Redis client %s, which holds %zu MiB: all together hold too "
			     "much\n",
			     worst->address, worst->held_bytes >> 20);
		conn_close(worst);
	}
}

/* Those that it wakes meanwhile wait for the next poll. */
static void
server_serve(void)
{
	struct resp_conn *conn, *last = TAILQ_LAST(&g_server.ready, conn_list);

	for (bool more = true; more;) {
		conn = TAILQ_FIRST(&g_server.ready);
		more = conn != last;
		TAILQ_REMOVE(&g_server.ready, conn, ready_link);
		conn->is_ready = false;
		g_server.held_bytes -= conn->held_bytes;
		if (conn->fd < 0 && !conn->running) {
			TAILQ_REMOVE(&conn->listener->conns, conn, link);
			conn_free(conn);
			continue;
		}
		conn_serve(conn);
		g_server.held_bytes += conn->held_bytes = conn_held_bytes(conn);
		if (g_server.held_bytes > RESP_MEMORY_BYTES_MAX) {
			server_shed();
		}
	}
}

static void
server_sweep(struct resp_listener *listener, uint64_t now)
{
	struct resp_conn *conn;

	TAILQ_FOREACH(conn, &listener->conns, link) {
		if (!conn->authenticated &&
		    now > conn->active_ticks + SERVER_AUTH_SECONDS * spdk_get_ticks_hz()) {
			conn_close(conn);
		}
	}
}

static void
server_free(struct resp_listener *listener)
{
	if (listener->channel != NULL) {
		lwckv_put_channel(listener->channel);
	}
	for (size_t i = 0; i < RESP_CURSORS_MAX && listener->cursors[i].used != 0; i++) {
		buffer_free(&listener->cursors[i].steps[0].key);
		buffer_free(&listener->cursors[i].steps[1].key);
	}
	buffer_free(&listener->drawn);
	explicit_bzero(listener->password, sizeof(listener->password));
	TAILQ_REMOVE(&g_server.listeners, listener, link);
	free(listener);
	if (TAILQ_EMPTY(&g_server.listeners)) {
		spdk_poller_unregister(&g_server.poller);
		close(g_server.epoll_fd);
		g_server.epoll_fd = -1;
	}
}

static int
server_poll(void *arg)
{
	uint64_t now = spdk_get_ticks(), us = spdk_get_ticks_hz() / 1000000;
	bool busy = false, sweeps = now - g_server.swept_ticks > spdk_get_ticks_hz();
	struct resp_listener *listener, *next;

	if (now - g_server.busy_ticks < SERVER_IDLE_AFTER_US * us ||
	    now - g_server.looked_ticks > SERVER_IDLE_LOOK_US * us) {
		g_server.looked_ticks = now;
		busy = server_take_events();
	}
	TAILQ_FOREACH_SAFE(listener, &g_server.listeners, link, next) {
		if (!TAILQ_EMPTY(&g_server.ready)) {
			server_find_store(listener);
		}
		if (sweeps) {
			server_sweep(listener, now);
		}
		busy |= txn_poll(listener);
		g_server.activity += listener->running > 0;
		if (listener->fd < 0 && TAILQ_EMPTY(&listener->conns)) {
			server_free(listener);
		}
	}
	if (!TAILQ_EMPTY(&g_server.ready)) {
		server_serve();
		busy = true;
	}
	g_server.swept_ticks = sweeps ? now : g_server.swept_ticks;
	g_server.busy_ticks = busy ? now : g_server.busy_ticks;
	g_server.activity += busy;
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static int
server_add(struct resp_listener *listener, char *cause)
{
	if (g_server.epoll_fd < 0) {
		g_server.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	}
	if (g_server.poller == NULL) {
		g_server.poller = SPDK_POLLER_REGISTER(server_poll, NULL, 0);
	}
	if (g_server.poller == NULL ||
	    epoll_ctl(g_server.epoll_fd, EPOLL_CTL_ADD, listener->fd,
		      &(struct epoll_event){
			      EPOLLIN, {.ptr = (char *)listener + SERVER_LISTENER_TAG}}) != 0) {
		snprintf(cause, RESP_CAUSE_BYTES, "cannot poll the socket: %s",
			 spdk_strerror(errno));
		address_close(listener);
		return -ENOMEM;
	}
	return 0;
}

int
resp_start(const struct resp_options *options, struct resp_listener **result, char *cause)
{
	struct resp_listener *listener = *result = calloc(1, sizeof(*listener));

	if (listener == NULL) {
		snprintf(cause, RESP_CAUSE_BYTES, "the daemon is out of memory");
		return -ENOMEM;
	}
	snprintf(listener->store, sizeof(listener->store), "%s", options->store);
	snprintf(listener->listen, sizeof(listener->listen) - sizeof(":65535"), "%s",
		 options->listen);
	snprintf(listener->password_file, sizeof(listener->password_file), "%s",
		 options->password_file);
	listener->options = (struct resp_options){listener->store, listener->listen,
						  listener->password_file, options->no_auth};
	listener->started_ticks = spdk_get_ticks();
	/* A cursor from before a restart must not name another scan. */
	listener->seed = (unsigned int)(listener->started_ticks ^ (uint64_t)time(NULL));
	listener->cursor_clock = (uint64_t)rand_r(&listener->seed) << 8;
	TAILQ_INIT(&listener->conns);
	STAILQ_INIT(&listener->waiting);
	STAILQ_INIT(&listener->stalled);
	TAILQ_INSERT_TAIL(&g_server.listeners, listener, link);

	int rc = address_listen(listener, cause) ?: server_add(listener, cause);

	if (rc != 0) {
		server_free(listener);
	}
	return rc;
}

void
resp_stop(struct resp_listener *listener)
{
	struct resp_conn *conn;

	address_close(listener);
	TAILQ_FOREACH(conn, &listener->conns, link) {
		conn_close(conn);
	}
}

struct resp_listener *
resp_next(struct resp_listener *listener)
{
	do {
		listener = listener == NULL ? TAILQ_FIRST(&g_server.listeners)
					    : TAILQ_NEXT(listener, link);
	} while (listener != NULL && listener->fd < 0);
	return listener;
}

const struct resp_options *
resp_options(const struct resp_listener *listener)
{
	return &listener->options;
}

uint32_t
resp_connections(const struct resp_listener *listener)
{
	return listener->conn_count;
}

bool
resp_has_ended(void)
{
	return TAILQ_EMPTY(&g_server.listeners);
}

struct resp_activity
resp_activity(void)
{
	struct resp_activity activity = {g_server.activity, g_server.epoll_fd, !resp_has_ended()};
	struct resp_listener *listener;

	TAILQ_FOREACH(listener, &g_server.listeners, link) {
		activity.only_replicas &= listener->replica != NULL;
	}
	return activity;
}
