/* SPDX-License-Identifier: BSD-3-Clause */

/* What a job reads, and which of those versions anybody still sees. */

#include "compact/job.h"

void
job_open_runs(struct job *job)
{
	struct pmtable_cursor *cursors = job->pmtable_cursors;

	merge_init(&job->merge, job->sources);
	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		cursors += run_add_sources(&job->compactor->buffer->pool, job->plan.runs[i],
					   KEY_LOWEST, cursors, &job->merge);
	}
}

bool
job_sees(const struct job *job, const struct record *record, uint64_t newer_seq)
{
	newer_seq =
		spdk_min(newer_seq, erasures_around(job->erasures, record->key, record->seq).next);
	return newer_seq == UINT64_MAX || views_before(&job->views, newer_seq) >= record->seq;
}

bool
job_sees_version(const struct job *job, const struct record *record)
{
	return job_sees(job, record, job->merge.first_of_key ? UINT64_MAX : job->merge.newer_seq);
}
