/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes an application frugal: small pools, and reactors that sleep while nobody has work for them.
 */

#ifndef LWCKV_APP_REST_H
#define LWCKV_APP_REST_H

#include "spdk/event.h"

/* Work that other threads bring, beside that of the sockets. */
struct rest_bell {
	/* Whoever brings some adds to this, and then writes to the eventfd if `napping` is set. */
	_Atomic uint64_t count;
	_Atomic bool napping;
	int fd;
};

/*
 * Stores bring their own buffers and mailboxes, and wait when there is no bdev_io. So the pools
 * that SPDK's threads cache from need not be large. The command line and a configuration may raise
 * them.
 */
void rest_shrink_pools(struct spdk_app_opts *app, uint32_t reactors);

/* On the application's thread. The bell may be NULL. */
void rest_start(struct rest_bell *bell);
void rest_stop(void);

#endif
