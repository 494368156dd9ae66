/* SPDX-License-Identifier: BSD-3-Clause */

#include "commit/commit.h"

SPDK_STATIC_ASSERT(BUFFER_PARTITIONS_MAX *BUFFER_RUNS_PER_PARTITION <= MANIFEST_RUNS_MAX,
		   "the manifest lists every run");

/* What a commit adds to the edits of its changes. */
#define COMMIT_OWN_BYTES (ERASURES_BYTES + CATALOG_BYTES_MAX + EDIT_STATE_BYTES_MAX)

/* With more tables than partitions, one partition may always have so many. */
#define COMMIT_PARTITION_TABLES 64U

static struct committer *
committer_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct committer, flow);
}

static uint64_t
commit_last_seq(const struct change *change)
{
	uint64_t last_seq = 0;

	for (uint32_t i = 0; i < change->run_count; i++) {
		last_seq = spdk_max(last_seq, change->runs[i]->summary.newest_seq);
	}
	return last_seq;
}

/*
 * The device must never hold a record that the log could lose the predecessors of. A change waits
 * for that outside any commit, since the log may need one to go on. After a failure it goes in, to
 * fail.
 */
static bool
commit_is_ready(const struct committer *committer, const struct change *change)
{
	return committer->buffer->log.durable.seq >= commit_last_seq(change) ||
	       committer->health->rc != 0;
}

static int
commit_check(struct flow *flow)
{
	const struct committer *committer = committer_of(flow);

	return committer->refusal != 0 ? fail(committer->refusal, "%s", committer->health->cause)
				       : health_check(committer->health) ?: pm_check(committer->buffer->pm);
}

/* Lists the runs that the buffer will hold after the commit. Returns where the log must start. */
static uint64_t
commit_list_runs(struct committer *committer, struct manifest_state *state)
{
	const struct change *change;
	const struct run *run;
	uint64_t oldest_page = UINT64_MAX;

	state->run_count = 0;
	STAILQ_FOREACH(change, &committer->changes, link) {
		for (uint32_t i = 0; i < change->run_count; i++) {
			assert(change->runs[i]->busy && change->runs[i]->leaf == NULL);
			change->runs[i]->retiring = true;
		}
	}
	TAILQ_FOREACH(run, &committer->buffer->runs, link) {
		if (run->retiring) {
			state->retired_records += run->summary.records;
		} else {
			state->runs[state->run_count++] = run->tail.run_id;
			oldest_page = spdk_min(oldest_page, run->log_page);
		}
	}
	STAILQ_FOREACH(change, &committer->changes, link) {
		TAILQ_FOREACH(run, &change->copies, link) {
			state->retired_records -= run->summary.records;
			state->runs[state->run_count++] = run->tail.run_id;
			oldest_page = spdk_min(oldest_page, run->log_page);
		}
	}
	return oldest_page;
}

static void
commit_find_bookmark(struct committer *committer)
{
	struct shape *shape = &committer->manifest->shape;

	shape->oldest_bookmark =
		spdk_min(bookmarks_oldest(shape->catalog), bookmarks_oldest(committer->catalog));
}

void
commit_load(struct committer *committer)
{
	clock_load(committer->clock, committer->manifest->state.clock_ms);
	catalog_copy(committer->catalog, committer->manifest->shape.catalog);
	commit_find_bookmark(committer);
}

uint64_t
commit_note_catalog(struct committer *committer)
{
	commit_find_bookmark(committer);
	return ++committer->catalog_changes;
}

static void
commit_compose_catalog(struct committer *committer)
{
	const struct manifest *manifest = committer->manifest;
	bool journal = manifest->journal.pm != NULL;

	committer->catalog_changes +=
		swaths_add(committer->catalog, manifest->shape.erasures, manifest->state.purged_seq,
			   journal ? SWATHS_MAX_ALONE : SWATHS_MAX);
	committer->composed_changes = committer->catalog_changes;
	if (committer->composed_changes != committer->stored_changes ||
	    (journal && !catalog_is_empty(committer->catalog))) {
		edit_catalog(&committer->edit, committer->catalog);
	}
}

static int
commit_compose(struct flow *flow)
{
	struct committer *committer = committer_of(flow);
	struct manifest_state *state = &committer->manifest->state;
	struct buffer *buffer = committer->buffer;
	const struct change *change;

	/* Recovery keeps no record across a gap in the numbers, so all must be below the new mark.
	 */
	if (committer->advance_seq > buffer->log.written.seq && log_is_durable(&buffer->log)) {
		log_restart(&buffer->log,
			    (struct pm_mark){committer->advance_seq, buffer->log.written.records});
	}
	/* A journal has no earlier commits. */
	edit_erasures(&committer->edit, committer->manifest->shape.erasures,
		      committer->manifest->journal.pm != NULL ? 0 : state->durable_seq,
		      buffer->log.durable.seq);
	state->commit++;
	state->flags = 0;
	state->durable_seq = buffer->log.durable.seq;
	state->durable_records = buffer->log.durable.records;
	state->run_horizon = buffer_run_horizon(buffer);
	STAILQ_FOREACH(change, &committer->changes, link) {
		state->flags |= change->flags;
		state->purged_seq = spdk_max(state->purged_seq, change->purged_seq);
	}
	state->options = committer->options;
	state->clock_ms = clock_to_store(committer->clock, !committer->stopped);
	commit_compose_catalog(committer);
	wal_compose(buffer->log.wal, commit_list_runs(committer, state),
		    TAILQ_EMPTY(&buffer->runs));
	edit_state(&committer->edit, state);
	committer->composed = true;
	return STEP_NEXT;
}

static int
commit_write(struct flow *flow)
{
	struct committer *committer = committer_of(flow);

	manifest_commit(committer->manifest, &committer->edit, committer->composed_changes != 0,
			flow);
	return STEP_NEXT;
}

/* With this, a manifest that has lost its tail is refused, and does not roll the store back. */
static int
commit_note_in_pm(struct flow *flow)
{
	struct committer *committer = committer_of(flow);
	struct pm *pm = committer->buffer->pm;
	const struct manifest_state *state = &committer->manifest->state;

	pm->state.commit = state->commit;
	pm->state.spare = state->log.medium != LOG_IN_PM || state->flags & MANIFEST_WHOLE;
	pm_save_state_twice(pm);
	committer->sync_ticket = pm_sync(pm);
	return STEP_NEXT;
}

static int
commit_await_pm(struct flow *flow)
{
	struct committer *committer = committer_of(flow);

	return pm_sync_result(committer->buffer->pm, committer->sync_ticket);
}

static int
commit_replace_runs(struct buffer *buffer, struct change *change)
{
	struct run *run;
	int rc = 0;

	for (uint32_t i = 0; i < change->run_count; i++) {
		buffer_retire(buffer, change->runs[i]);
	}
	while ((run = TAILQ_FIRST(&change->copies)) != NULL) {
		TAILQ_REMOVE(&change->copies, run, link);
		rc = buffer_adopt(buffer, run) != 0 ? -EBADMSG : rc;
	}
	return rc;
}

/* In one turn, so that readers see each record in PM or in a segment. */
static int
commit_apply(struct flow *flow)
{
	struct committer *committer = committer_of(flow);
	struct manifest *manifest = committer->manifest;
	struct edit_reader reader = edit_read(&committer->edit);
	struct change *change;

	STAILQ_FOREACH(change, &committer->changes, link) {
		if (change->on_durable != NULL) {
			change->on_durable(change);
		}
	}

	int rc = edit_apply(&reader, &manifest->shape, &manifest->state, UINT32_MAX);

	if (rc != 0) {
		return rc;
	}
	STAILQ_FOREACH(change, &committer->changes, link) {
		rc = commit_replace_runs(committer->buffer, change) != 0 ? -EBADMSG : rc;
	}
	wal_apply(committer->buffer->log.wal);
	committer->stored_options = manifest->state.options;
	committer->stored_changes = committer->composed_changes;
	commit_find_bookmark(committer);
	/* Whoever this is too early for asks again. */
	committer->clock->stored_ms = manifest->state.clock_ms;
	committer->clock->wanted = false;
	committer->applied++;
	if (committer->advance_seq <= manifest->state.durable_seq) {
		committer->advance_seq = 0;
	}
	return rc != 0 ? rc : commit_repartition(committer);
}

#define COMMIT_WRITE_STEP 2

static const struct step g_commit_steps[] = {
	{"check that the store may write", commit_check},
	{"add the state to the edit", commit_compose},
	[COMMIT_WRITE_STEP] = {"flush, write the manifest, flush", commit_write},
	{"note the manifest's position in PM", commit_note_in_pm},
	{"wait for PM", commit_await_pm},
	{"apply the edit and retire the runs", commit_apply},
	{},
};

static void
commit_answer(struct committer *committer, struct change_list *changes, int rc)
{
	struct change *change;

	while ((change = STAILQ_FIRST(changes)) != NULL) {
		STAILQ_REMOVE_HEAD(changes, link);
		manifest_reserve(committer->manifest, -(int64_t)change->edit.len);
		flow_io_end(change->flow, rc);
	}
}

static void
commit_end(struct committer *committer, int rc)
{
	commit_answer(committer, &committer->changes, rc);
	committer->running = committer->composed = committer->stalled = false;
	committer->ended++;
}

/*
 * After a failed write the device may have the commit or not, so its changes keep both their inputs
 * and their outputs until it is written again.
 */
static void
commit_done(struct flow *flow, int rc)
{
	struct committer *committer = committer_of(flow);
	struct change *change;

	health_fail(committer->health, rc);
	committer->stalled = rc == DEVICE_REFUSED && committer->composed && !committer->stopped;
	if (!committer->stalled) {
		commit_end(committer, rc);
		return;
	}
	STAILQ_FOREACH(change, &committer->changes, link) {
		if (change->on_stall != NULL) {
			change->on_stall(change);
		}
	}
}

void
commit_resume(struct committer *committer)
{
	assert(!committer->stopped);
	if (committer->stalled) {
		committer->stalled = false;
		flow_start(&committer->flow, committer->queue, &g_commit_steps[COMMIT_WRITE_STEP],
			   commit_done);
	}
}

/* One that will not be resumed is left for the next open to decide. */
static void
commit_poll_stalled(struct committer *committer)
{
	int rc = health_check(committer->health);

	commit_answer(committer, &committer->waiting, rc);
	if (committer->stopped || rc != DEVICE_REFUSED) {
		health_fail(committer->health, -EIO);
		commit_end(committer, -EIO);
	}
}

static void
commit_start(struct committer *committer)
{
	size_t room = committer->edit.capacity - COMMIT_OWN_BYTES;
	struct change *change, *next;

	assert(!committer->running);
	committer->running = true;
	committer->refusal = committer->health->rc;
	committer->edit.len = 0;
	STAILQ_FOREACH_SAFE(change, &committer->waiting, link, next) {
		if (!commit_is_ready(committer, change) ||
		    committer->edit.len + change->edit.len > room) {
			continue;
		}
		STAILQ_REMOVE(&committer->waiting, change, change, link);
		STAILQ_INSERT_TAIL(&committer->changes, change, link);
		if (change->edit.len > 0) {
			edit_append(&committer->edit, change->edit.bytes, change->edit.len);
		}
	}
	flow_start(&committer->flow, committer->queue, g_commit_steps, commit_done);
}

int
commit_submit(struct committer *committer, struct change *change, struct flow *flow)
{
	int rc = manifest_reserve(committer->manifest, (int64_t)change->edit.len);

	if (rc == 0) {
		change->flow = flow;
		flow_io_begin(flow);
		STAILQ_INSERT_TAIL(&committer->waiting, change, link);
	}
	return rc;
}

int
commit_state(struct committer *committer, struct change *change, uint32_t flags, struct flow *flow)
{
	assert(committer->stopped && STAILQ_EMPTY(&committer->waiting));
	*change = (struct change){.flags = flags};

	int rc = commit_submit(committer, change, flow);

	if (rc == 0) {
		commit_start(committer);
	}
	return rc;
}

/* Whether a commit is due even with no change. */
static bool
commit_is_due(struct committer *committer, bool running)
{
	struct log *log = &committer->buffer->log;

	if (committer->health->rc != 0 || (committer->stopped && !running)) {
		return false;
	}
	if (committer->advance_seq != 0) {
		log_want(log, log->written.seq);
	}
	return log->wal->wants_commit || committer->clock->wanted ||
	       committer->catalog_changes != committer->stored_changes ||
	       (committer->advance_seq != 0 && log_is_durable(log)) ||
	       memcmp(&committer->options, &committer->stored_options,
		      sizeof(committer->options)) != 0;
}

void
commit_poll(struct committer *committer, uint32_t expected, bool running)
{
	bool urgent = commit_is_due(committer, running);
	const struct change *change;
	uint32_t waiting = 0;

	if (spdk_unlikely(committer->stalled)) {
		commit_poll_stalled(committer);
	}
	if (committer->running) {
		return;
	}
	STAILQ_FOREACH(change, &committer->waiting, link) {
		if (commit_is_ready(committer, change)) {
			waiting++;
			urgent |= change->urgent;
		} else {
			log_want(&committer->buffer->log, commit_last_seq(change));
		}
	}
	if (urgent || (waiting > 0 && 2 * waiting >= expected)) {
		commit_start(committer);
	}
}

void
committer_init(struct committer *committer, struct manifest *manifest, struct buffer *buffer,
	       struct health *health, struct flow_queue *queue, struct clock *clock,
	       struct arena *arena)
{
	*committer = (struct committer){manifest, buffer, health, queue, clock, .stopped = true};
	committer->catalog = arena_take_sparse(arena, 1, sizeof(*committer->catalog));
	STAILQ_INIT(&committer->waiting);
	STAILQ_INIT(&committer->changes);
	edit_init(&committer->edit,
		  geometry_edit_bytes(manifest->shape.geometry) + COMMIT_OWN_BYTES, arena);
}

/*
 * Lists the tables whose bounds the partitions have, and then the level's end. Returns how many:
 * only the first, if one partition has far more than its share of tables.
 */
static uint32_t
commit_bounds_kept(const struct level *level, const struct buffer *buffer, uint32_t *tables)
{
	uint32_t most =
		spdk_max(2 * level->count / buffer->partition_pool.count, COMMIT_PARTITION_TABLES);
	uint32_t kept = 0;
	bool even = true;

	for (uint32_t i = 0; i < buffer->radix.count; i++) {
		tables[kept] = level_find(level, buffer->radix.bounds[i]);
		kept += key_equal(level->tables[tables[kept]]->lower, buffer->radix.bounds[i]);
	}
	tables[kept] = level->count;
	for (uint32_t i = 0; i < kept; i++) {
		even &= tables[i + 1] - tables[i] <= most;
	}
	kept = even ? kept : 1;
	tables[kept] = level->count;
	return kept;
}

int
commit_repartition(struct committer *committer)
{
	const struct shape *shape = &committer->manifest->shape;
	const struct level *level = &shape->levels[shape->top];
	struct buffer *buffer = committer->buffer;
	struct key *bounds = buffer->new_bounds;

	if (level->count == 0 ||
	    (committer->level1 == level && committer->level1_reshapes == level->reshapes)) {
		return 0;
	}
	committer->level1 = level;
	committer->level1_reshapes = level->reshapes;

	/* Bounds stay where they can, since moving one freezes runs. New ones are spread evenly. */
	uint32_t tables[BUFFER_PARTITIONS_MAX + 1];
	uint32_t kept = commit_bounds_kept(level, buffer, tables), count = 0;
	uint64_t candidates = spdk_max(level->count - kept, 1U), credit = 0;
	uint64_t spare = spdk_min(buffer->partition_pool.count - kept, candidates);

	for (uint32_t i = 0; i < kept; i++) {
		uint64_t width = tables[i + 1] - tables[i];

		credit += (width - 1) * spare;
		for (uint64_t parts = credit / candidates + 1, part = 0; part < parts; part++) {
			bounds[count++] = level->tables[tables[i] + width * part / parts]->lower;
		}
		credit %= candidates;
	}
	return buffer_repartition(buffer, bounds, count);
}
