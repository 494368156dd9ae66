/* SPDX-License-Identifier: BSD-3-Clause */

/* What the caller of a verify or a compaction, and the store's thread, tell each other. */

#include "store/op.h"

int
progress_report(struct lwckv_store *store, struct lwckv_job *job, uint32_t permille)
{
	if (job != NULL &&
	    permille / 10 > __atomic_load_n(&job->opaque[JOB_PERMILLE], __ATOMIC_RELAXED) / 10) {
		__atomic_store_n(&job->opaque[JOB_PERMILLE], permille, __ATOMIC_RELAXED);
	}
	if (job != NULL && __atomic_load_n(&job->opaque[JOB_CANCELLED], __ATOMIC_RELAXED)) {
		return fail(-ECANCELED, "the job was cancelled");
	}
	return store_check(store, false);
}
