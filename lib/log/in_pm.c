/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Records that are durable where they lie: after a fence, or in a file after an msync. One sync is
 * in progress at a time, and covers all that was written before it.
 */

#include "log/log.h"

static int
in_pm_admit(const struct log *log, uint64_t bytes)
{
	return 0;
}

/* A file's pages outlive the process. */
static void
in_pm_append(struct log *log, const struct log_entry *entry)
{
	log->nosync_seq = log->pm->file.kind == PM_FILE ? log->written.seq : log->nosync_seq;
}

static int
in_pm_persist(struct log *log)
{
	struct pm *pm = log->pm;

	if (log->ticket == 0) {
		/* A fence costs so little that it is not put off until somebody waits. */
		if (log_is_durable(log) || (pm->file.kind == PM_FILE && !log_is_awaited(log))) {
			return 0;
		}
		log->syncing = log->written;
		log->ticket = pm_sync(pm);
	}

	int rc = pm_sync_result(pm, log->ticket);

	if (rc == 0) {
		log->ticket = 0;
		/* The mark lets recovery tell a record that is missing from a torn end. */
		log->durable = pm->state.mark = log->syncing;
		log->nosync_seq = spdk_max(log->nosync_seq, log->durable.seq);
		pm_save_state(pm);
	}
	return rc == STEP_BLOCKED ? 0 : rc;
}

static int
in_pm_await(struct log *log, uint64_t *ticket)
{
	return pm_await_sync(log->pm, ticket);
}

static int
in_pm_check(const struct log *log)
{
	return pm_sync_result(log->pm, 0);
}

void
log_use_pm(struct log *log)
{
	static const struct log_ops ops = {in_pm_admit, in_pm_append, in_pm_persist, in_pm_await,
					   in_pm_check};

	log->ops = &ops;
	log->due_page = 0;
	log->spare_bytes = UINT64_MAX;
}
