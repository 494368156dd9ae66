/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes to a bdev's file that are durable when they end, which no bdev offers. They use the
 * kernel's asynchronous I/O, since a helper thread may have to wait for a core that a reactor is
 * polling on.
 */

#ifndef LWCKV_ZONE_THROUGH_H
#define LWCKV_ZONE_THROUGH_H

#include "spdk/stdinc.h"

/* It starts as zeros, and has one write in flight at most. */
struct through {
	unsigned long context;
	uint64_t bytes;
	uint64_t yield_ticks;
};

/* Both fail with -ENOSPC if the write may be tried again, and otherwise with -EIO. */
int through_send(struct through *through, int fd, const void *buf, uint64_t offset, uint64_t bytes);
/* Returns STEP_BLOCKED until the write has ended. */
int through_poll(struct through *through);

void through_close(struct through *through);

#endif
