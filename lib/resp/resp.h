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

/* No listener is left, and no command of one. */
bool resp_has_ended(void);

struct resp_activity {
	/* Grows with all that the server does, and while a command is running. */
	uint64_t count;
	/* It becomes readable when a client wants something. -1 while nothing listens. */
	int fd;
};

struct resp_activity resp_activity(void);

#endif
