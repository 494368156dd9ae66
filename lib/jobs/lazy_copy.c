/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lazy-copy compaction: the live records of some runs are copied to a new run for each partition,
 * in key order. It takes chunks as it goes, so it stays on the store's thread.
 */

#include "jobs/job.h"

struct lazy_copy {
	/* The run that is being written, and whether its last PMTable is half sealed. */
	struct run *run;
	bool sealing;
	/* What was known to be dead in the inputs at the start. */
	uint64_t dead_before;
	uint64_t sync_ticket;
};

static void
lazy_copy_start(struct job *job)
{
	struct lazy_copy *state = job->state;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		state->dead_before += job->plan.runs[i]->dead;
	}
	job->loop.retention.bottom = job->plan.drops_tombstones;
	job->pmtable.facts.count = 0;
}

static int
lazy_copy_open(struct flow *flow)
{
	job_open_runs(job_of(flow));
	return STEP_NEXT;
}

static int
lazy_copy_no_room(void)
{
	return fail(-ENOSPC, "the buffer has no room to copy its live records");
}

/* Returns 0 once the entries so far are a PMTable of the copy, STEP_YIELD, or an error. */
static int
lazy_copy_seal(void *arg)
{
	struct job *job = arg;
	struct lazy_copy *state = job->state;

	if (job->pmtable.facts.count == 0) {
		return 0;
	}
	state->sealing = !pmtable_seal(&job->pmtable);
	if (state->sealing) {
		return STEP_YIELD;
	}

	int rc = run_add_pmtable(&job->shop->buffer->pool, state->run, &job->pmtable);

	job->pmtable.facts.count = 0;
	return rc != 0 ? rc : STEP_YIELD;
}

/* Before a key's first version. A PMTable has all the versions of a key. */
static int
lazy_copy_route(void *arg, const struct record *record)
{
	struct job *job = arg;
	struct lazy_copy *state = job->state;
	struct buffer *buffer = job->shop->buffer;
	uint32_t partition = radix_find(&buffer->radix, record->key);
	bool leaves = state->run != NULL &&
		      radix_find(&buffer->radix, key_of(&job->loop.inputs.previous)) != partition;

	if (state->sealing || leaves ||
	    job->pmtable.facts.count + 2 * (VIEWS_MAX + 1) >
		    PMTABLE_WEIGHT_MAX * buffer->pool.leaf_entries) {
		int rc = lazy_copy_seal(job);

		if (rc != 0) {
			return rc;
		}
	}
	state->run = leaves ? NULL : state->run;
	return 0;
}

static int
lazy_copy_record(void *arg, struct source *source)
{
	struct job *job = arg;
	struct lazy_copy *state = job->state;
	struct buffer *buffer = job->shop->buffer;
	struct record copy = source->record, *record = &copy;
	struct iovec value = {buffer->scratch, record->value_bytes};

	if (buffer->chunks->free < buffer_chunks_for(buffer, 1, record->key.len + value.iov_len) ||
	    (state->run == NULL && buffer->pool.runs.free == 0) ||
	    buffer->pool.pmtables.free <= buffer->partition_pool.count) {
		return lazy_copy_no_room();
	}

	int rc = log_admit(&buffer->log, 0, record->key.len + value.iov_len);

	if (rc != 0) {
		return rc == -ENOSPC ? lazy_copy_no_room() : log_check(&buffer->log) ?: rc;
	}
	if (state->run == NULL) {
		state->run = run_create(&buffer->pool);
		record_tail_init(&state->run->tail, buffer->chunks, CHUNK_COPIES,
				 buffer_run_horizon(buffer),
				 job->plan.runs[job->plan.run_count - 1]->tail.rank);
		state->run->log_page = buffer->log.head_page;
		state->run->erased_seq = job->loop.retention.purged_seq;
		TAILQ_INSERT_TAIL(&job->change.copies, state->run, link);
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

	/* A slot that has outlived its chunk must not come to lead to an older version there. */
	hot_drop(&buffer->hot, key_hash(record->key));

	uint64_t offset = record_append(&state->run->tail, buffer->chunks, buffer->staging, record,
					&value, 1);

	log_append(&buffer->log,
		   &(struct log_entry){
			   record, {&value, 1}, state->run->tail.run_id, state->run->tail.rank});
	if (job->loop.retention.views.count > 0 &&
	    (!job->loop.inputs.first_of_key || record->kind == RECORD_DELETE ||
	     job->loop.retention.erasures->count > 0)) {
		state->run->kept_until = views_oldest(&job->loop.retention.views) + 1;
	}
	run_count(state->run, record, offset);
	pmtable_add(&job->pmtable, record->key, offset);
	job->loop.work_bytes += record->value_bytes;
	job->shop->counters.written_bytes[JOB_LAZY_COPY] += record_span(record);
	return 0;
}

static int
lazy_copy_slice(struct job *job, uint32_t budget_bytes)
{
	static const struct loop_sink sink = {
		.on_key = lazy_copy_route, .on_keep = lazy_copy_record, .on_end = lazy_copy_seal};

	return loop_run(&job->loop, &sink, job, budget_bytes);
}

static int
lazy_copy_merge(struct flow *flow)
{
	return job_run_here(job_of(flow), lazy_copy_slice);
}

static int
lazy_copy_sync(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct lazy_copy *state = job->state;

	return log_await(&job->shop->buffer->log, &state->sync_ticket);
}

/* Gives the copies their shares of what is dead. */
static void
lazy_copy_estimate(struct job *job)
{
	const struct lazy_copy *state = job->state;
	uint64_t charge = 0, dead = 0, copied = 0;
	bool unsure = false;
	struct run *run;

	for (uint32_t i = 0; i < job->plan.run_count; i++) {
		charge += run_charge(job->plan.runs[i]);
		dead += job->plan.runs[i]->dead;
		unsure |= job->plan.runs[i]->unsure && !job->plan.whole;
	}
	TAILQ_FOREACH(run, &job->change.copies, link) {
		copied += run_charge(run);
	}
	/* Those stay dead that were replaced by records which the job did not see. */
	dead -= spdk_min(dead, job->plan.whole ? state->dead_before : charge - copied);
	TAILQ_FOREACH(run, &job->change.copies, link) {
		run->dead = (uint64_t)((double)dead * (double)run_charge(run) / (double)copied);
		/* Whoever it has kept versions for may have gone meanwhile. */
		run->unsure = unsure || views_oldest(&job->shop->mvcc->views) >
						views_oldest(&job->loop.retention.views);
	}
}

static const struct step g_lazy_copy_steps[] = {
	{"open the runs", lazy_copy_open},
	{"copy their live records", lazy_copy_merge},
	{"make the copies durable", lazy_copy_sync},
	{"commit", job_commit},
	{},
};

const struct job_ops g_lazy_copy_job = {
	.steps = g_lazy_copy_steps,
	.state_bytes = sizeof(struct lazy_copy),
	.start = lazy_copy_start,
	.durable = lazy_copy_estimate,
	.unthrottled = true,
	.in_pm = true,
	.shares_commits = true,
};
