/* SPDX-License-Identifier: BSD-3-Clause */

/* A plain thread for the system calls that block, so that the reactor never does. */

#ifndef LWCKV_UTIL_OFFLOAD_H
#define LWCKV_UTIL_OFFLOAD_H

#include "spdk/stdinc.h"
#include "spdk/queue.h"

#include "util/cause.h"

struct offload_call {
	STAILQ_ENTRY(offload_call) link;
	/* Runs on the helper thread. */
	int (*fn)(struct offload_call *call);
	/* Runs in offload_poll(), with the cause that fn left. */
	void (*done)(struct offload_call *call, int rc);
	int rc;
	char cause[CAUSE_BYTES];
};

struct offload;

int offload_create(struct offload **offload);

/* No call may be outstanding. */
void offload_destroy(struct offload *offload);

void offload_submit(struct offload *offload, struct offload_call *call);

/* Returns whether a call ended. */
bool offload_poll(struct offload *offload);

#endif
