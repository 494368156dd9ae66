/* SPDX-License-Identifier: BSD-3-Clause */

/* From a loaded manifest and PM to a store that takes writes, under a new epoch. */

#include "lifecycle/lifecycle.h"

#include "spdk/log.h"

#include "util/reactor.h"
#include "value/pointer.h"

#define RECOVER_POINTERS_PER_STEP 1024U
/* More than a crash can lose the labels of. */
#define RECOVER_GENERATIONS_UNSEEN (1ULL << 32)

static struct lwckv_store *
recovering(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct opener, flow)->store;
}

static int
recover_check_shutdown(struct flow *flow)
{
	const struct lwckv_store *store = recovering(flow);

	return store->opts.accept_data_loss ? STEP_NEXT : pm_check_shutdown(&store->pm);
}

static int
recover_take_memory(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct spdk_cpuset cores = {};
	/* A create has taken it before it erased anything. */
	int rc = store->life.opener->steps != g_create_steps ? budget_allocate(store) : 0;

	if (rc == -EINVAL && store->life.resizing) {
		return fail(rc,
			    "after a crash it must first recover with its last buffer, and for "
			    "that %s: open it "
			    "once without that limit",
			    cause_get());
	}
	if (rc != 0 || store->opts.read_only ||
	    (!store->opts.spread && store->opts.core_mask[0] == '\0')) {
		return rc;
	}
	reactor_parse_mask(store->opts.core_mask, &cores);
	if (store->core < SPDK_CPUSET_SIZE) {
		spdk_cpuset_set_cpu(&cores, store->core, false);
	}
	return workers_create(&cores, &store->sched.shop.workers);
}

static int
recover_start_zones(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct opener *opener = store->life.opener;
	struct zones *log_zones = &store->zones[LOG_DEVICE];
	int rc = wal_adopt(&store->wal) ?: shape_start(&store->manifest.shape);

	/* A new PM file would not mend that. */
	opener->trying_plainly &= rc == 0;
	if (rc == 0 && log_zones->count > 0) {
		zones_start(log_zones, geometry_first_data_zone(LOG_DEVICE), log_zones->count);
	}
	store_load_options(store);
	store->clock.read_fn = store->opts.clock_fn;
	store->clock.read_arg = store->opts.clock_arg;
	commit_load(&store->sched.shop.committer);
	return rc ?: commit_repartition(&store->sched.shop.committer);
}

static int
recover_open_log(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct opener *opener = store->life.opener;
	struct replay_facts facts =
		replay_facts_of(&store->manifest.state, store->opts.accept_data_loss);

	if (store->wal.count == 0) {
		return STEP_NEXT;
	}

	int rc = log_reader_init(&opener->log_reader, &store->wal, facts.accept_loss,
				 &opener->arena);

	opener->log_reader.take = refill_take;
	opener->log_reader.arg = &opener->refill;
	opener->log_reader.writes_back =
		store->wal.zones->device->mirrored && !store->opts.read_only;
	return rc ?: refill_init(&opener->refill, &store->buffer, &facts, &opener->arena);
}

static int
recover_read_log(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	if (store->wal.count == 0) {
		return STEP_NEXT;
	}
	warm_poll(store);
	return log_reader_run(&store->life.opener->log_reader, flow);
}

static int
recover_end_log(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct log_reader *reader = &store->life.opener->log_reader;

	if (store->wal.count == 0) {
		return STEP_NEXT;
	}
	refill_end(&store->life.opener->refill);
	wal_end_at(&store->wal, reader->end_pages, reader->end_bytes);
	store->pm.state.mark = reader->mark;
	if (reader->skipping) {
		SPDK_WARNLOG("store '%s' has lost the writes in damaged pages of its log\n",
			     store->opts.name);
	}
	return STEP_NEXT;
}

static int
recover_find_runs(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct replay_facts facts =
		replay_facts_of(&store->manifest.state, store->opts.accept_data_loss);

	if (store->pm.state.mark.seq > facts.mark.seq) {
		facts.mark = store->pm.state.mark;
	}
	return replay_init(&store->life.opener->replay, &store->buffer, &facts,
			   &store->life.opener->arena);
}

static int
recover_pmtables(struct flow *flow)
{
	return replay_take_pmtables(&recovering(flow)->life.opener->replay);
}

static int
recover_survey(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	int rc = replay_survey(&store->life.opener->replay);

	if (rc == STEP_NEXT && store->life.opener->replay.records_lost != 0) {
		store->manifest.state.retired_records += store->life.opener->replay.records_lost;
		SPDK_WARNLOG("store '%s' has lost %" PRIu64 " records to damage\n",
			     store->opts.name, store->life.opener->replay.records_lost);
	}
	return rc;
}

static int
recover_metadata(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	return metadata_recover(&store->dtables.metadata, &store->manifest.shape);
}

static int
recover_begin_epoch(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct manifest_state *state = &store->manifest.state;
	/* In months at full speed, generations run on into the next epoch's. */
	uint64_t issued =
		spdk_max(store->life.opener->replay.newest_generation, state->run_horizon) +
		RECOVER_GENERATIONS_UNSEEN;
	uint64_t epoch = spdk_max(store->pm.state.epoch, state->epoch);

	for (uint32_t i = 1; i < BDEVS_MAX; i++) {
		const struct superblock *label = store->life.opener->labels[i];

		epoch = spdk_max(epoch, label != NULL ? label->epoch : 0);
	}
	epoch = spdk_max(epoch, issued >> FORMAT_EPOCH_SHIFT);
	if (epoch >= FORMAT_EPOCH_MAX && !store->opts.read_only) {
		return fail(-EROFS,
			    "the store has been opened %u times, which is the limit: open it with "
			    "read_only, and export it",
			    FORMAT_EPOCH_MAX);
	}
	state->epoch = epoch + 1;
	store->sched.shop.next_id = state->epoch << FORMAT_EPOCH_SHIFT;
	chunk_pool_start(&store->chunks, state->epoch);
	return STEP_NEXT;
}

static int
recover_index(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct replay *replay = &store->life.opener->replay;
	struct buffer *buffer = &store->buffer;
	int rc = replay_index(replay);

	log_restart(&buffer->log, replay->end);
	store->ops.counts.replayed_records = replay->records_to_mark - replay->records_sealed +
					     replay->end.seq - replay->facts.mark.seq;
	return rc == STEP_NEXT && !store->buffer.policy.flushes
		       ? buffer_follow_runs(buffer, plan_partitions_max(buffer))
		       : rc;
}

static int
recover_erasures(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	return replay_erasures(&store->life.opener->replay, store->manifest.shape.erasures);
}

static void
recover_pin(struct values *values, uint32_t zone, uint64_t seq)
{
	if (zone < values->zone_count) {
		values->tables[zone].pm_seq = spdk_max(values->tables[zone].pm_seq, seq);
	}
}

/* Only those that PM points into: flushing it may need the room that the others can give. */
static int
recover_value_tables(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct shape *shape = &store->manifest.shape;
	struct record record;
	int rc;

	for (uint32_t i = 0; (rc = replay_next_pointer(&store->life.opener->replay, &record)) == 0;
	     i++) {
		struct pointer_reader pointer =
			pointer_read(shape->geometry, &record, store->buffer.staging);

		while (pointer_next(&pointer)) {
			recover_pin(&shape->values, pointer.piece.zone, record.seq);
		}
		if (i == RECOVER_POINTERS_PER_STEP) {
			return STEP_AGAIN;
		}
	}
	/* What lies behind a damaged record can still be read through its PMTable. */
	for (uint32_t zone = 0; rc == -EBADMSG && zone < shape->values.zone_count; zone++) {
		recover_pin(&shape->values, zone, store->buffer.log.written.seq);
	}
	return rc == STEP_AGAIN ? rc : STEP_NEXT;
}

static int
recover_sync_pm(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	return pm_await_sync(&store->pm, &store->life.opener->sync_ticket);
}

/* A copy that was made up to a bookmark may have writes that the store has lost. */
static int
recover_check_bookmarks(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	const struct opener *opener = store->life.opener;
	struct catalog *catalog = store_catalog(store);
	bool lost = (opener->salvaging && !(store->manifest.state.flags & MANIFEST_WHOLE)) ||
		    opener->log_reader.skipping || opener->replay.records_lost != 0;

	while (lost && catalog->bookmark_count > 0) {
		bookmarks_drop(catalog, catalog->bookmarks[0]);
		commit_note_catalog(&store->sched.shop.committer);
	}
	return STEP_NEXT;
}

static int
recover_stamp_pm(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	const struct manifest_state *state = &store->manifest.state;
	const struct replay *replay = &store->life.opener->replay;
	struct buffer *buffer = &store->buffer;
	struct pm_mark mark = replay->end;

	/* After a crash, numbers that were issued to writes now lost are passed over. */
	if (state->commit > 0 && !(state->flags & MANIFEST_WHOLE)) {
		mark.seq = replay->facts.mark.seq + REPLAY_SEQ_WINDOW;
	}
	store->pm.state = (struct pm_state){state->epoch, state->commit, mark,
					    store->life.opener->new_bytes != 0};
	/* There is no telling how far the damaged pages went. The next open must not meet them. */
	if (store->life.opener->log_reader.skipping) {
		salvage_skip_versions(store);
		sched_drain(&store->sched, false);
	}
	log_restart(&buffer->log, store->pm.state.mark);
	pm_mend_superblock(&store->pm);
	pm_save_state_twice(&store->pm);
	return STEP_NEXT;
}

static int
recover_reset_zones(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	store->life.zones_started = true;
	manifest_reserve(&store->manifest, 0);

	int rc = store_check_zones(store);

	return rc == 0 && (shape_is_recycling(&store->manifest.shape) ||
			   zones_recycling(&store->zones[LOG_DEVICE]))
		       ? STEP_BLOCKED
		       : rc;
}

static int
recover_ask_placements(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	for (uint32_t i = 0; i < store_device_count(store); i++) {
		device_ask_placements(&store->devices[i], &store->life.opener->ios[i],
				      &store->manifest.pages[i], flow);
	}
	return STEP_NEXT;
}

static int
recover_stamp_label(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct opener *opener = store->life.opener;
	uint32_t device = ++opener->labelled;

	if (device == BDEVS_MAX) {
		opener->labelled = 0;
		return STEP_NEXT;
	}
	if (store->devices[device].desc != NULL) {
		label_write(&opener->labeller, &store->zones[device], &store->manifest.superblock,
			    &store->manifest.state,
			    opener->labels[device] != NULL ? opener->labels[device]->anchor : 0,
			    store->manifest.pages, flow);
	}
	return STEP_AGAIN;
}

static int
recover_stamp_device(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	return commit_state(&store->sched.shop.committer, &store->life.change, 0, flow);
}

static const struct step g_recover_steps[] = {
	{"check that no unsafe shutdown has cost writes", recover_check_shutdown},
	{"take all memory", recover_take_memory},
	{"tell the zones what they hold", recover_start_zones},
	{"open the log, if it has records", recover_open_log},
	{"fill the buffer from it", recover_read_log},
	{"end it after its last whole batch", recover_end_log},
	{"find the runs in the buffer", recover_find_runs},
	{"find their PMTables", recover_pmtables},
	{"find where their records end", recover_survey},
	{"find the aggregated metadata", recover_metadata},
	{"begin an epoch, and free the other chunks", recover_begin_epoch},
	{"index the records, and erase the rest", recover_index},
	{"find the range tombstones that the manifest lacks", recover_erasures},
	{"pin the value tables", recover_value_tables},
	{"drop the bookmarks if writes were lost", recover_check_bookmarks},
	{},
};

/* Not for a read-only open, whose writes to PM so far stay in this process. */
static const struct step g_stamp_steps[] = {
	{"make that durable", recover_sync_pm},
	{"stamp the epoch on PM", recover_stamp_pm},
	{"make that durable", recover_sync_pm},
	{"reset the dead zones, and finish the torn ones", recover_reset_zones},
	{"ask the drives for their placement handles", recover_ask_placements},
	{"stamp the epoch on the other bdevs", recover_stamp_label},
	{"stamp the epoch on the device", recover_stamp_device},
	{"stamp that commit on the other bdevs", recover_stamp_label},
	{},
};

static void
recover_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = recovering(flow);

	store->serving = rc == 0;
	if (store->serving && store->opts.read_only) {
		health_fail(&store->health, fail(-EROFS, "it was opened with read_only"));
	}
	flow_io_end(&store->life.flow, rc);
}

static void
recover_indexed(struct flow *flow, int rc)
{
	if (rc == 0 && recovering(flow)->life.opener->trying_plainly) {
		rc = salvage_refuse(recovering(flow));
	}
	if (rc != 0 || recovering(flow)->opts.read_only) {
		recover_done(flow, rc);
	} else {
		flow_start(flow, flow->queue, g_stamp_steps, recover_done);
	}
}

int
open_recover(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->life.opener->store = store;
	flow_io_begin(flow);
	flow_start(&store->life.opener->flow, &store->queue, g_recover_steps, recover_indexed);
	return STEP_NEXT;
}
