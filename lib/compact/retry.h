/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Waits out a device that fails reads or writes. The job that has met the failure is dropped with
 * its inputs intact, and the planner comes to it again after a pause, which doubles each time.
 *
 * After a failed read, only the jobs that read the device pause, so writers notice nothing while
 * there is room. After a failed write all jobs pause, and writes are refused until one succeeds.
 */

#ifndef LWCKV_COMPACT_RETRY_H
#define LWCKV_COMPACT_RETRY_H

#include "spdk/stdinc.h"

struct compactor;

struct retry {
	/* With no success in between, and whether the last was a read's. */
	uint32_t failures;
	bool reading;
	/* The end of the pause, or 0. */
	uint64_t due_ticks;
	/* The last pause was cut short for one who waits. */
	bool asked;
	/* The store is read-only until a job succeeds, or none is left to do. */
	bool refusing;
};

/* Of DEVICE_UNREADABLE or DEVICE_REFUSED, with the current cause. */
void retry_note_failure(struct compactor *compactor, int rc);
void retry_note_success(struct compactor *compactor, bool has_read);
void retry_note_idle(struct compactor *compactor);

/* Ends the pause: when it is due, or at once. */
void retry_poll(struct compactor *compactor);
void retry_now(struct compactor *compactor);

/*
 * For one who waits for a job that pauses after a failed read. Returns whether to tell it so: reads
 * have failed for seconds, and once more in a try that was made for its sake.
 */
bool retry_disappoints(struct compactor *compactor);

#endif
