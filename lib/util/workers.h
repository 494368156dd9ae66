/* SPDX-License-Identifier: BSD-3-Clause */

/* Pollers on other reactors, which do a store's work of sorting, merging and checksums. */

#ifndef LWCKV_UTIL_WORKERS_H
#define LWCKV_UTIL_WORKERS_H

#include "spdk/cpuset.h"

#include "util/mailbox.h"

struct work {
	struct mail mail;
	/* On a worker: does a bounded slice, and returns whether it can do another. */
	bool (*run)(struct work *work);
	/* Afterwards, in workers_poll(). */
	void (*done)(struct work *work);
	uint32_t worker;
};

struct workers;

/* One on each of the cores. With none, the result is NULL, which the other functions accept. */
int workers_create(const struct spdk_cpuset *cores, struct workers **workers);

/* No work may be outstanding. */
void workers_destroy(struct workers *workers);

/* Returns false if every worker has enough to do. */
bool workers_submit(struct workers *workers, struct work *work);

/* Returns whether some work ended. */
bool workers_poll(struct workers *workers);

#endif
