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

/*
 * For the calling thread. From Linux 6.12 on, a thread that wakes takes the core at once only from
 * one with a longer time slice. So one that polls asks for such a slice: otherwise the helpers, and
 * the kernel's own workers that end a sync, wait for the next tick, which is twenty times the sync.
 */
void reactor_set_polling(bool polling);

/* Now and then the kernel makes one of them wait all the same. So a thread that has only waited
 * since then offers its core, about as often as a sync ends. */
void reactor_give_way(uint64_t *since_ticks);

#endif
