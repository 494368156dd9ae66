/* SPDX-License-Identifier: BSD-3-Clause */

/* One SPDK thread on each reactor, which all the stores there share. */

#ifndef LWCKV_UTIL_REACTOR_H
#define LWCKV_UTIL_REACTOR_H

#include "spdk/cpuset.h"
#include "spdk/thread.h"

/* The reactors that a mask names. An empty mask names all. Fails unless it names one at least. */
int reactor_parse_mask(const char *mask, struct spdk_cpuset *cores);

/* The one of them that has the fewest stores; of equals, not the caller's. */
uint32_t reactor_least_used(const struct spdk_cpuset *cores);

/* For a store, or for a worker. Returns NULL, with the cause, if the thread cannot be made. */
struct spdk_thread *reactor_get(uint32_t core, bool store);

/* On that thread. It exits after its last user. */
void reactor_put(uint32_t core, bool store);

#endif
