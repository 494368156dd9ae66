/* SPDX-License-Identifier: BSD-3-Clause */

/* Records that are durable where they lie: after a fence, or in a file after an msync. */

#include "log/log.h"

static bool
in_pm_is_cheap(const struct log *log)
{
	return ((const struct pm *)log->medium)->file.kind != PM_FILE;
}

static uint64_t
in_pm_sync(struct log *log)
{
	return pm_sync(log->medium);
}

/* The mark lets recovery tell a record that is missing from a torn end. */
static int
in_pm_result(struct log *log, uint64_t ticket)
{
	struct pm *pm = log->medium;
	int rc = pm_sync_result(pm, ticket);

	if (rc == 0) {
		pm->state.mark = log->syncing;
		pm_save_state(pm);
	}
	return rc;
}

void
log_init_in_pm(struct log *log, struct pm *pm)
{
	static const struct log_ops ops = {in_pm_is_cheap, in_pm_sync, in_pm_result};

	*log = (struct log){.ops = &ops, .medium = pm};
}
