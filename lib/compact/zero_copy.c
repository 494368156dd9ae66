/* SPDX-License-Identifier: BSD-3-Clause */

/* Zero-copy compaction: PMTables of equal weight become one. Only offsets move. */

#include "compact/job.h"

int
zero_copy_open(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct run_pool *pool = &job->compactor->buffer->pool;
	struct pmtable *const *tables = job->plan.pmtables;

	job_open_runs(job);
	for (uint32_t i = 0; i < PMTABLE_FAN_IN; i++) {
		pmtable_cursor_init(&job->pmtable_cursors[i], tables[i], pool->chunks, KEY_LOWEST);
		job->pmtable_cursors[i].keys_only = true;
		merge_add(&job->merge, &job->pmtable_cursors[i].source);
	}
	pmtable_begin(&job->pmtable, run_new_seed(pool), PMTABLE_FAN_IN * tables[0]->facts.weight);
	pmtable_or_filters(&job->pmtable, tables, PMTABLE_FAN_IN);
	job->compactor->counters.filters_ored += job->pmtable.filtered;
	job->finishing = false;
	return STEP_NEXT;
}

static int
zero_copy_slice(struct job *job, uint32_t bytes)
{
	struct source *source;

	for (uint32_t work = 0; work < bytes; work += JOB_RECORD_BYTES / 2) {
		int rc = merge_peek(&job->merge, &source);

		if (rc == SOURCE_END) {
			job->finishing = job->finishing || pmtable_seal(&job->pmtable);
			return job->finishing ? STEP_NEXT : STEP_YIELD;
		}
		if (rc != 0) {
			return rc;
		}
		if (job_sees_version(job, &source->record)) {
			pmtable_add(
				&job->pmtable, source->record.key,
				SPDK_CONTAINEROF(source, struct pmtable_cursor, source)->offset);
		}
		merge_consume(&job->merge);
	}
	return STEP_YIELD;
}

int
zero_copy_merge(struct flow *flow)
{
	return job_run_anywhere(job_of(flow), zero_copy_slice);
}

int
zero_copy_store(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct run_pool *pool = &job->compactor->buffer->pool;
	uint64_t before = pool->chunks->pm->written_bytes;

	/* Its records are leaving, and so is the need. */
	if (job->plan.merging->busy) {
		return STEP_NEXT;
	}

	int rc = run_replace_pmtables(pool, job->plan.merging, job->plan.pmtables, &job->pmtable);

	job->compactor->counters.written_bytes[JOB_ZERO_COPY] +=
		pool->chunks->pm->written_bytes - before;
	job->compactor->counters.merged_entries += rc == 0 ? job->pmtable.facts.count : 0;
	job->compactor->sliced = true;
	return rc;
}
