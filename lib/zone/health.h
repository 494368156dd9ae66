/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the failures so far allow a store to do, and when it tries again. A job that meets a failed
 * read or write is dropped with its inputs intact, and is planned again after a pause, which
 * doubles each time.
 *
 * After a failed read, only the jobs that read the device pause, so writers notice nothing while
 * there is room. After a failed write all jobs pause, and writes are refused until one succeeds.
 * Any other error stops all writing for good.
 */

#ifndef LWCKV_ZONE_HEALTH_H
#define LWCKV_ZONE_HEALTH_H

#include "zone/device.h"

struct health {
	/* The error that stops all jobs, or 0. Only DEVICE_REFUSED passes. */
	int rc;
	/* Of that error, or else of the last failed read or write. */
	char cause[CAUSE_BYTES];
	/* Failures with no success in between, and whether the last was a read's. */
	uint32_t failures;
	bool reading;
	/* The end of the pause, or 0. */
	uint64_t due_ticks;
	/* No job that reads the device starts until then. */
	bool resting;
	/* The last pause was cut short for one who waits. */
	bool asked;
	/* Writes are refused until a job succeeds, or none is left to do. */
	bool refusing;
};

/* Takes any result, with the current cause. The first error that will not pass is kept. */
void health_fail(struct health *health, int rc);

/* A job has ended well; no job is left to do. */
void health_note_success(struct health *health, bool has_read);
void health_note_idle(struct health *health);

/* Ends the pause if it is over, or with `early` at once. Returns whether one has ended. */
bool health_resume(struct health *health, bool early);

/*
 * For one who waits for a job that rests. Reads have failed for seconds, so it gets one try of its
 * own, and then the error.
 */
enum health_patience {
	HEALTH_WAIT,
	HEALTH_TRY_NOW,
	HEALTH_GIVE_ERROR
};
enum health_patience health_consult(struct health *health);

/* Returns the error that stops all jobs, with its cause, or 0. */
static inline int
health_check(const struct health *health)
{
	return health->rc != 0 ? fail(health->rc, "%s", health->cause) : 0;
}

static inline bool
health_refuses_writes(const struct health *health)
{
	return health->rc != 0 || health->refusing;
}

#endif
