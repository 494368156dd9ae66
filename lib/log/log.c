/* SPDX-License-Identifier: BSD-3-Clause */

/* Group commit: one sync is in progress at a time, and covers all that was written before it. */

#include "log/log.h"

int
log_persist(struct log *log)
{
	assert(log->durable.seq <= log->written.seq);
	if (log->ticket == 0) {
		uint64_t behind = log->written.seq - log->durable.seq;

		if (behind == 0 || (log->wanted_seq <= log->durable.seq &&
				    behind <= LOG_SEQ_WINDOW / 2 && !log->ops->is_cheap(log))) {
			return 0;
		}
		log->syncing = log->written;
		log->ticket = log->ops->sync(log);
	}

	int rc = log->ops->result(log, log->ticket);

	if (rc == 0) {
		log->ticket = 0;
		log->durable = log->syncing;
	}
	return rc == STEP_BLOCKED ? 0 : rc;
}
