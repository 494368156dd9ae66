/* SPDX-License-Identifier: BSD-3-Clause */

/* What differs between a buffer in front of a device and one that is the whole store. */

#ifndef LWCKV_BUFFER_POLICY_H
#define LWCKV_BUFFER_POLICY_H

#include "pm/pm.h"
#include "util/tuning.h"

struct buffer_policy {
	/*
	 * Runs go to a device. Otherwise only copies free PM, nothing older lies beneath a run, and
	 * the buffer's count of live data is the store's.
	 */
	bool flushes;
	/* Writers leave this part of the chunks: for metadata, recovery's indexes and a copy. */
	uint32_t spare_share;
	/* Puts leave so many more, for the deletes that alone can make room. */
	uint32_t delete_percent;
	/* And so many runs for each partition, since a copy takes some before it frees any. */
	uint32_t spare_runs;
	/* Puts are taken up to so much of the capacity. Only a flush can correct the estimate. */
	uint32_t ceiling_percent;
	/* Splits may use so many of the partitions. The others are for the tables of level 1. */
	uint32_t partition_percent;
	/* A partition is split while at most so much of it is live. Otherwise it is flushed. */
	uint32_t split_live_percent;
};

static inline struct buffer_policy
buffer_policy_for(const struct pm *pm)
{
	if (pm_is_alone(pm)) {
		return (struct buffer_policy){.spare_share = 10,
					      .delete_percent = 2,
					      .spare_runs = 1,
					      .ceiling_percent = ADMIT_FULL_PERCENT + 1,
					      .partition_percent = 100,
					      .split_live_percent = 100};
	}
	return (struct buffer_policy){.flushes = true,
				      .spare_share = 32,
				      .ceiling_percent = ADMIT_CEILING_PERCENT,
				      .partition_percent = 50,
				      .split_live_percent = 75};
}

#endif
