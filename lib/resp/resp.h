/* SPDX-License-Identifier: BSD-3-Clause */

/* A server for the Redis protocol, on the public header alone. Only on the application's thread. */

#ifndef LWCKV_RESP_RESP_H
#define LWCKV_RESP_RESP_H

#include "spdk/stdinc.h"

#define RESP_CAUSE_BYTES 512U

struct resp_options {
	const char *store;
	/* A path, or HOST:PORT. */
	const char *listen;
	/* Empty for none. */
	const char *password_file;
	bool no_auth;
};

struct resp_listener;

/* After an error, `cause` has up to RESP_CAUSE_BYTES. */
int resp_start(const struct resp_options *options, struct resp_listener **listener, char *cause);

/* Closes its connections. Their writes in flight may still take effect. */
void resp_stop(struct resp_listener *listener);

/* Takes NULL for the first, and gives NULL after the last. */
struct resp_listener *resp_next(struct resp_listener *listener);

/* With the port that it got, if it asked for 0. */
const struct resp_options *resp_options(const struct resp_listener *listener);
uint32_t resp_connections(const struct resp_listener *listener);

struct resp_command {
	const char *name;
	/* With its name; if it is negative, so many at least. Its keys are as COMMAND gives them.
	 */
	int arity, first_key, last_key, key_step;
	bool writes;
	/* It may need room in the store. */
	bool grows;
	/* It reads the store, and writes nothing. */
	bool reads;
	/* It may need room for the largest value. */
	bool inflates;
};

/* Start with `at` 0. Returns false after the last. */
bool resp_next_command(size_t *at, struct resp_command *command);

/*
 * Before the open of a store that is a replica of a cluster, whose node then gives it the time.
 * These are the store's clock_fn and clock_arg; the second is NULL without memory.
 */
uint64_t resp_read_clock(void *replica);
void *resp_begin_replica(const char *store);

/* Before the open of any other. */
void resp_end_replica(const char *store);
bool resp_is_replica(const char *store);

/* No listener is left, and no command of one. */
bool resp_has_ended(void);

struct resp_activity {
	/* Grows with all that the server does, and while a command is running. */
	uint64_t count;
	/* It becomes readable when a client wants something. -1 while nothing listens. */
	int fd;
	/* There are listeners, and each is a replica's. */
	bool only_replicas;
};

struct resp_activity resp_activity(void);

#endif
