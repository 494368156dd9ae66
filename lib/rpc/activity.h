/* SPDX-License-Identifier: BSD-3-Clause */

/* What the daemon must know of the RPC server in order to rest. Only on the application's thread.
 */

#ifndef LWCKV_RPC_ACTIVITY_H
#define LWCKV_RPC_ACTIVITY_H

#include "spdk/stdinc.h"

struct rpc_activity {
	/* Grows with all that the server does, and while a request is running. */
	uint64_t count;
	/* It becomes readable when a client wants something. -1 while no server listens. */
	int fd;
};

struct rpc_activity rpc_activity(void);

#endif
