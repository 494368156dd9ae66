/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lazy-copy compaction: the live records of some runs are copied to a new run for each partition,
 * in key order. It takes chunks as it goes, so it stays on the store's thread.
 */

#include "compact/job.h"

int
lazy_copy_open(struct flow *flow)
{
	struct job *job = job_of(flow);

	job_open_runs(job);
	job->copy = NULL;
	job->pmtable.facts.count = 0;
	job->finishing = false;
	return STEP_NEXT;
}

static int
lazy_copy_no_room(void)
{
	return fail(-ENOSPC, "the PM file has no room to copy its live records");
}

/* Returns 0 once the entries so far are a PMTable of the copy, STEP_YIELD, or an error. */
static int
lazy_copy_seal(struct job *job)
{
	if (job->pmtable.facts.count == 0) {
		return 0;
	}
	job->finishing = !pmtable_seal(&job->pmtable);
	if (job->finishing) {
		return STEP_YIELD;
	}

	int rc = run_add_pmtable(&job->compactor->buffer->pool, job->copy, &job->pmtable);

	job->pmtable.facts.count = 0;
	return rc != 0 ? rc : STEP_YIELD;
}

/* Before a key's first version. A PMTable has all the versions of a key. */
static int
lazy_copy_route(struct job *job, struct key key)
{
	struct buffer *buffer = job->compactor->buffer;
	uint32_t partition = radix_find(&buffer->radix, key);
	bool leaves = job->copy != NULL &&
		      radix_find(&buffer->radix, key_of(&job->merge.previous)) != partition;

	if (job->finishing || leaves ||
	    job->pmtable.facts.count + VIEWS_MAX + 1 >
		    PMTABLE_WEIGHT_MAX * buffer->pool.leaf_entries) {
		int rc = lazy_copy_seal(job);

		if (rc != 0) {
			return rc;
		}
	}
	job->copy = leaves ? NULL : job->copy;
	return 0;
}

static int
lazy_copy_record(struct job *job, struct source *source)
{
	struct buffer *buffer = job->compactor->buffer;
	struct record copy = source->record, *record = &copy;
	struct iovec value = {buffer->scratch, record->value_bytes};

	if (buffer->chunks->free < buffer_chunks_for(buffer, 1, record->key.len + value.iov_len) ||
	    (job->copy == NULL && buffer->pool.runs.free == 0) ||
	    buffer->pool.pmtables.free <= buffer->partition_pool.count) {
		return lazy_copy_no_room();
	}
	if (job->copy == NULL) {
		job->copy = run_create(&buffer->pool);
		record_tail_init(&job->copy->tail, buffer->chunks, CHUNK_COPIES,
				 job->plan.runs[job->plan.run_count - 1]->tail.rank);
		job->copy->erased_seq = job->erased_seq;
		TAILQ_INSERT_TAIL(&job->copies, job->copy, link);
	}
	if (job->pmtable.facts.count == 0) {
		pmtable_begin(&job->pmtable, run_new_seed(&buffer->pool), PMTABLE_WEIGHT_MAX);
	}

	/* A damaged value is copied as one, so that its key stays an error. */
	copy.flags = (copy.flags & RECORD_STAGED) |
		     (source->copy_value(source, value.iov_base) != 0 ? RECORD_DAMAGED : 0);
	if (copy.kind == RECORD_POINTER) {
		store_u32(value.iov_base, copy.large_bytes);
	}

	uint64_t offset =
		record_append(&job->copy->tail, buffer->chunks, buffer->staging, record, &value, 1);

	if (job->views.count > 0 && (!job->merge.first_of_key || record->kind == RECORD_DELETE ||
				     job->erasures->count > 0)) {
		job->copy->kept_until = views_oldest(&job->views) + 1;
	}
	run_count(job->copy, record, offset);
	pmtable_add(&job->pmtable, record->key, offset);
	job->compactor->counters.written_bytes[JOB_LAZY_COPY] +=
		record_span(record->key.len, record->value_bytes);
	return 0;
}

static bool
lazy_copy_keeps(const struct job *job, const struct record *record)
{
	if (!job_sees_version(job, record)) {
		return false;
	}
	return record->kind != RECORD_DELETE || !job->plan.drops_tombstones ||
	       views_oldest(&job->views) < record->seq;
}

static int
lazy_copy_slice(struct job *job, uint32_t bytes)
{
	struct source *source;

	for (uint32_t work = 0; work < bytes; work += JOB_RECORD_BYTES) {
		int rc = merge_peek(&job->merge, &source);

		if (rc == SOURCE_END) {
			return lazy_copy_seal(job);
		}
		if (rc != 0 || (job->merge.first_of_key &&
				(rc = lazy_copy_route(job, source->record.key)) != 0)) {
			return rc;
		}
		if (lazy_copy_keeps(job, &source->record)) {
			rc = lazy_copy_record(job, source);
			work += source->record.value_bytes;
		}
		if (rc != 0) {
			return rc;
		}
		merge_consume(&job->merge);
	}
	return STEP_YIELD;
}

int
lazy_copy_merge(struct flow *flow)
{
	return job_run_here(job_of(flow), lazy_copy_slice);
}

int
lazy_copy_sync(struct flow *flow)
{
	struct job *job = job_of(flow);

	return pm_await_sync(job->compactor->buffer->pm, &job->sync_ticket);
}

int
lazy_copy_adopt(struct job *job)
{
	struct buffer *buffer = job->compactor->buffer;
	uint64_t charge = 0, dead = 0, copied = 0;
	bool unsure = false;
	struct run *run;
	int rc = 0;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		charge += run_charge(job->plan.runs[i]);
		dead += job->plan.runs[i]->dead;
		unsure |= job->plan.runs[i]->unsure && !job->plan.whole;
	}
	TAILQ_FOREACH(run, &job->copies, link) {
		copied += run_charge(run);
	}
	/* Those stay dead that were replaced by records which the job did not see. */
	dead -= spdk_min(dead, job->plan.whole ? job->dead_before : charge - copied);
	while ((run = TAILQ_FIRST(&job->copies)) != NULL) {
		TAILQ_REMOVE(&job->copies, run, link);
		run->dead = (uint64_t)((double)dead * (double)run_charge(run) / (double)copied);
		/* Whoever it has kept versions for may have gone meanwhile. */
		run->unsure =
			unsure || views_oldest(&job->compactor->views) > views_oldest(&job->views);
		job->freed_chunks -= run_chunks(run);
		rc = buffer_adopt(buffer, run) != 0 ? -EBADMSG : rc;
	}
	return rc;
}
