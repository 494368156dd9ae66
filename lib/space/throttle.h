/* SPDX-License-Identifier: BSD-3-Clause */

/* The limit on the bandwidth of background work. A verify and the jobs get half each while both
 * run. */

#ifndef LWCKV_SPACE_THROTTLE_H
#define LWCKV_SPACE_THROTTLE_H

#include "spdk/stdinc.h"

enum throttle_kind {
	THROTTLE_JOBS,
	THROTTLE_VERIFY,
	THROTTLES,
};

struct throttle {
	/* 0 for no limit. */
	uint64_t bytes_per_second;
	struct throttle_account {
		/* Its owner says whether it has work, and whether somebody waits for that. */
		bool active;
		bool exempt;
		/* The bytes that it may move now, and when that was worked out. */
		double credit_bytes;
		uint64_t ticks;
	} accounts[THROTTLES];
	uint64_t paused_turns;
};

/* Counts the bytes that were moved. Returns whether the work must pause. */
bool throttle_charge(struct throttle *throttle, enum throttle_kind kind, uint64_t bytes);

#endif
