/* SPDX-License-Identifier: BSD-3-Clause */

/* What the caller of a verify or a compaction, and the store's thread, tell each other. */

#include "store/op.h"

enum {
	JOB_PERMILLE,
	JOB_CANCELLED,
};

uint32_t
lwckv_job_percent(const struct lwckv_job *job)
{
	return __atomic_load_n(&job->opaque[JOB_PERMILLE], __ATOMIC_RELAXED) / 10;
}

void
lwckv_job_cancel(struct lwckv_job *job)
{
	__atomic_store_n(&job->opaque[JOB_CANCELLED], 1, __ATOMIC_RELAXED);
}

int
progress_report(struct lwckv_store *store, struct lwckv_job *job, uint32_t permille)
{
	if (job != NULL && permille / 10 > lwckv_job_percent(job)) {
		__atomic_store_n(&job->opaque[JOB_PERMILLE], permille, __ATOMIC_RELAXED);
	}
	if (job != NULL && __atomic_load_n(&job->opaque[JOB_CANCELLED], __ATOMIC_RELAXED)) {
		return fail(-ECANCELED, "the job was cancelled");
	}
	return store_check(store, false);
}
