/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The owner of the room that is short: what running jobs have set aside, and the queue of those who
 * wait for jobs to free some. The planner reads both. Zones are set aside by their streams.
 */

#ifndef LWCKV_SPACE_SPACE_H
#define LWCKV_SPACE_SPACE_H

#include "spdk/queue.h"
#include "spdk/stdinc.h"

struct room {
	/* Of the shape's pools and its budget for lost ranges. */
	uint32_t tables;
	uint32_t segments;
	uint32_t loss_bytes;
	/* Of PM: what a job may take, and what it is expected to give back. */
	uint32_t chunks;
	uint32_t chunks_freeing;
};

/* With none of these, a waiter waits for jobs that are due anyway. */
struct need {
	/* So many chunks of PM must be free. */
	uint32_t chunks;
	/* A put would be refused on the estimate of live data, so that must be made exact. */
	bool exact_usage;
	/* The log must have another zone of the first device. */
	bool log_zone;
	/* It would not fit even if no snapshot kept anything, so none expires for it. */
	bool spares_snapshots;
};

/* As the planner sees them. */
static inline bool
need_equal(const struct need *a, const struct need *b)
{
	return a->chunks == b->chunks && a->exact_usage == b->exact_usage &&
	       a->log_zone == b->log_zone;
}

/* It starts as zeros. */
struct waiter {
	TAILQ_ENTRY(waiter) link;
	bool queued;
	struct need need;
	/* It was refused, and has not been told yet. */
	int rc;
};

struct space {
	struct room reserved;
	TAILQ_HEAD(, waiter) waiters;
	/* What the waiters need together. */
	struct need need;
	/* Runs below this id must go to the device. */
	uint64_t drain_horizon;
};

void space_init(struct space *space);

/* Adds `more` to what the holder has. The planner has made sure that it is there. */
void space_acquire(struct space *space, struct room *held, struct room more);
void space_release(struct space *space, struct room *held);

/* Joins the queue, or stays in it with this need. Returns STEP_BLOCKED, or once why it was refused.
 */
int space_wait(struct space *space, struct waiter *waiter, struct need need);
void space_leave(struct space *space, struct waiter *waiter);

/* No job can help: takes the waiters out of the queue with this error, or only those who spare
 * snapshots. */
void space_refuse(struct space *space, int rc, bool all);

static inline bool
space_has_waiters(const struct space *space)
{
	return !TAILQ_EMPTY(&space->waiters);
}

#endif
