/* SPDX-License-Identifier: BSD-3-Clause */

/* The order in which a job's work becomes durable, and only then visible. */

#include "compact/job.h"

SPDK_STATIC_ASSERT(BUFFER_PARTITIONS_MAX *BUFFER_RUNS_PER_PARTITION <= MANIFEST_RUNS_MAX,
		   "the manifest lists every run");

/* What a commit adds to its jobs' edits. */
#define COMMIT_OWN_BYTES (ERASURES_BYTES + EDIT_STATE_BYTES_MAX)

static struct compactor *
compactor_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct compactor, commit.flow);
}

/* The device must never hold a record that PM could lose the predecessors of. */
static int
commit_sync_runs(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);
	struct buffer *buffer = compactor->buffer;
	uint64_t last_seq = 0;
	struct job *job;
	int rc = compactor_check(compactor);

	if (rc != 0 || (rc = pm_check(buffer->pm)) != 0) {
		return rc;
	}
	STAILQ_FOREACH(job, &compactor->commit.jobs, link) {
		for (uint32_t i = 0; i < job->plan.run_count; i++) {
			job->plan.runs[i]->retiring = true;
			last_seq = spdk_max(last_seq, job->plan.runs[i]->summary.newest_seq);
		}
	}
	/* Recovery keeps no record across a gap in the numbers, so all must be below the new mark.
	 */
	if (compactor->commit.advance_seq > buffer->written.seq) {
		last_seq = buffer->written.seq;
	}
	buffer_want_durable(buffer, last_seq);
	return buffer->durable.seq >= last_seq ? STEP_NEXT : STEP_BLOCKED;
}

static int
commit_compose(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);
	struct manifest_state *state = &compactor->manifest->state;
	struct commit *commit = &compactor->commit;
	struct buffer *buffer = compactor->buffer;
	const struct run *run;
	const struct job *job;

	if (commit->advance_seq > buffer->written.seq) {
		assert(buffer->durable.seq == buffer->written.seq);
		buffer->written.seq = buffer->durable.seq = commit->advance_seq;
	}

	/* A journal has no earlier commits. */
	edit_erasures(&commit->edit, compactor->shape->erasures,
		      pm_is_alone(buffer->pm) ? 0 : state->durable_seq, buffer->durable.seq);
	state->commit++;
	state->flags = commit->flags;
	state->durable_seq = buffer->durable.seq;
	state->durable_records = buffer->durable.records;
	state->run_horizon = buffer_run_horizon(buffer);
	state->run_count = 0;
	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (run->retiring) {
			state->retired_records += run->summary.records;
		} else {
			state->runs[state->run_count++] = run->tail.run_id;
		}
	}
	STAILQ_FOREACH(job, &commit->jobs, link) {
		if (job->plan.kind == JOB_PURGE) {
			state->purged_seq = compactor->walks[WALK_PURGE].purge_seq;
		}
		TAILQ_FOREACH(run, &job->copies, link) {
			state->retired_records -= run->summary.records;
			state->runs[state->run_count++] = run->tail.run_id;
		}
	}
	edit_state(&commit->edit, state);
	return STEP_NEXT;
}

static int
commit_write(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);

	compactor->commit.composed = true;
	manifest_commit(compactor->manifest, &compactor->commit.edit, flow);
	return STEP_NEXT;
}

/* With this, a manifest that has lost its tail is refused, and does not roll the store back. */
static int
commit_note_in_pm(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);
	struct pm *pm = compactor->buffer->pm;

	pm->state.commit = compactor->manifest->state.commit;
	pm_save_state_twice(pm);
	compactor->commit.sync_ticket = pm_sync(pm);
	return STEP_NEXT;
}

static int
commit_await_pm(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);

	return pm_sync_result(compactor->buffer->pm, compactor->commit.sync_ticket);
}

/* In one turn, so that readers see each record in PM or in a segment. */
static int
commit_apply(struct flow *flow)
{
	struct compactor *compactor = compactor_of(flow);
	struct edit_reader reader = edit_read(&compactor->commit.edit);
	struct job *job;

	STAILQ_FOREACH(job, &compactor->commit.jobs, link) {
		job_release_tables(job);
	}

	int rc = edit_apply(&reader, compactor->shape, &compactor->manifest->state, UINT32_MAX);

	if (rc != 0) {
		return rc;
	}
	STAILQ_FOREACH(job, &compactor->commit.jobs, link) {
		for (uint32_t i = 0; i < job->plan.run_count; i++) {
			buffer_retire(compactor->buffer, job->plan.runs[i]);
		}
		job_unreserve_shape(job);
		rc = job->plan.kind == JOB_LAZY_COPY && rc == 0 ? lazy_copy_adopt(job) : rc;
	}
	compactor->counters.commits++;
	if (compactor->commit.advance_seq <= compactor->manifest->state.durable_seq) {
		compactor->commit.advance_seq = 0;
	}
	compactor->debt = plan_debt(compactor->shape);
	manifest_reserve(compactor->manifest, 0);
	return rc != 0 ? rc : compactor_repartition(compactor);
}

#define COMMIT_WRITE_STEP 2

static const struct step g_commit_steps[] = {
	{"make the runs durable in PM", commit_sync_runs},
	{"add the state to the edit", commit_compose},
	[COMMIT_WRITE_STEP] = {"flush, write the manifest, flush", commit_write},
	{"note the manifest's position in PM", commit_note_in_pm},
	{"wait for PM", commit_await_pm},
	{"apply the edit and retire the runs", commit_apply},
	{},
};

static void
commit_end_jobs(struct job_list *jobs, int rc)
{
	while (!STAILQ_EMPTY(jobs)) {
		struct job *job = STAILQ_FIRST(jobs);

		STAILQ_REMOVE_HEAD(jobs, link);
		flow_io_end(&job->flow, rc);
	}
}

static void
commit_end(struct commit *commit, int rc)
{
	commit_end_jobs(&commit->jobs, rc);
	if (commit->caller != NULL) {
		flow_io_end(commit->caller, rc);
	}
	commit->caller = NULL;
	commit->flags = 0;
	commit->running = commit->composed = commit->stalled = false;
}

/*
 * After a failed write the device may have the commit or not, so its jobs keep both their inputs
 * and their outputs until it is written again. Writers are not kept waiting for that.
 */
static void
commit_done(struct flow *flow, int rc)
{
	struct compactor *compactor = compactor_of(flow);
	struct commit *commit = &compactor->commit;
	struct job *job;

	compactor_fail(compactor, rc);
	compactor->events++;
	commit->stalled = rc == DEVICE_REFUSED && commit->composed && commit->caller == NULL;
	if (!commit->stalled) {
		commit_end(commit, rc);
		return;
	}
	STAILQ_FOREACH(job, &commit->jobs, link) {
		direct_return_orders(job, false);
	}
}

void
commit_resume(struct compactor *compactor)
{
	struct commit *commit = &compactor->commit;

	if (commit->stalled) {
		commit->stalled = false;
		flow_start(&commit->flow, &compactor->queue, &g_commit_steps[COMMIT_WRITE_STEP],
			   commit_done);
	}
}

/* One that will not be resumed is left for the next open to decide. */
static void
commit_poll_stalled(struct compactor *compactor)
{
	int rc = compactor_check(compactor);

	commit_end_jobs(&compactor->commit.waiting, rc);
	if (compactor->paused || rc != DEVICE_REFUSED) {
		compactor_fail(compactor, -EIO);
		commit_end(&compactor->commit, -EIO);
	}
}

static void
commit_start(struct compactor *compactor)
{
	struct commit *commit = &compactor->commit;
	size_t room = commit->edit.capacity - COMMIT_OWN_BYTES;
	struct job *job;

	commit->running = true;
	commit->edit.len = 0;
	while ((job = STAILQ_FIRST(&commit->waiting)) != NULL &&
	       commit->edit.len + job->edit.len <= room) {
		STAILQ_REMOVE_HEAD(&commit->waiting, link);
		STAILQ_INSERT_TAIL(&commit->jobs, job, link);
		if (job->edit.len > 0) {
			edit_append(&commit->edit, job->edit.bytes, job->edit.len);
		}
	}
	flow_start(&commit->flow, &compactor->queue, g_commit_steps, commit_done);
}

int
commit_job(struct flow *flow)
{
	struct job *job = job_of(flow);
	struct commit *commit = &job->compactor->commit;

	ledger_edit(&job->ledger, &job->edit);

	int rc = job->idle ? 0 : manifest_reserve(job->compactor->manifest, (int64_t)job->edit.len);

	if (rc != 0 || job->idle) {
		return rc;
	}
	job->manifest_bytes = (int64_t)job->edit.len;
	flow_io_begin(flow);
	STAILQ_INSERT_TAIL(&commit->waiting, job, link);
	return STEP_NEXT;
}

void
commit_poll(struct compactor *compactor)
{
	struct commit *commit = &compactor->commit;
	uint32_t waiting = 0;
	bool awaited = commit->advance_seq != 0 && compactor->rc == 0 && !compactor->paused;
	const struct job *job;

	if (spdk_unlikely(commit->stalled)) {
		commit_poll_stalled(compactor);
	}
	if (commit->running || (STAILQ_EMPTY(&commit->waiting) && !awaited)) {
		return;
	}
	STAILQ_FOREACH(job, &commit->waiting, link) {
		waiting++;
		awaited |= job->plan.kind == JOB_DIRECT;
	}
	/* A commit flushes the device twice. Flush jobs are short, so half of them share one. */
	if (awaited || 2 * waiting >= compactor->inputs.running[JOB_FLUSH] +
					      compactor->inputs.running[JOB_LAZY_COPY]) {
		commit_start(compactor);
	}
}

void
compactor_commit_state(struct compactor *compactor, uint32_t flags, struct flow *caller)
{
	assert(compactor_is_idle(compactor));
	flow_io_begin(caller);
	compactor->commit.caller = caller;
	compactor->commit.flags = flags;
	commit_start(compactor);
}

void
commit_init(struct compactor *compactor, struct arena *arena)
{
	struct commit *commit = &compactor->commit;

	STAILQ_INIT(&commit->waiting);
	STAILQ_INIT(&commit->jobs);
	edit_init(&commit->edit, geometry_edit_bytes(compactor->shape->geometry) + COMMIT_OWN_BYTES,
		  arena);
}
