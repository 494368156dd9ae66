/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The store's time, by which records expire. It follows the machine's, and never goes back: nobody
 * hears that a record has expired before a commit has stored a time at which it had.
 */

#ifndef LWCKV_UTIL_CLOCK_H
#define LWCKV_UTIL_CLOCK_H

#include "spdk/stdinc.h"

/* A commit that a reader waits for stores a time this far ahead, so that few have to wait. It is
 * less than a restart takes. */
#define CLOCK_LEASE_MS 200U

struct clock {
	/* NULL for the machine's. */
	uint64_t (*read_fn)(void *arg);
	void *read_arg;
	uint64_t now_ms;
	/* How far it is ahead of what it follows. */
	uint64_t lead_ms;
	/* That of the last commit. 0 until the first lifetime is set. */
	uint64_t stored_ms;
	/* Somebody waits for a commit to store the present. */
	bool wanted;
	/* It goes on from this time, as of that reading of a steady clock, or of none yet. */
	uint64_t base_ns;
	uint64_t steady_ns;
};

/* At an open. */
void clock_load(struct clock *clock, uint64_t stored_ms);

uint64_t clock_now(struct clock *clock);

/* The same, given the machine's time and a steady clock. */
uint64_t clock_follow(struct clock *clock, uint64_t machine_ns, uint64_t steady_ns);

/* The present for a reader, who needs none if no record can expire. */
static inline uint64_t
clock_for_reading(struct clock *clock)
{
	return clock->stored_ms != 0 ? clock_now(clock) : 0;
}

/* Whether a crash can no longer take the clock back before this time. If not, asks for a commit. */
static inline bool
clock_secure(struct clock *clock, uint64_t time_ms)
{
	clock->wanted |= time_ms > clock->stored_ms;
	return time_ms <= clock->stored_ms;
}

/* What a commit stores. If no reader is left, that takes the lease back. */
uint64_t clock_to_store(struct clock *clock, bool readers);

#endif
