/* SPDX-License-Identifier: BSD-3-Clause */

/* From a loaded manifest and PM to a store that takes writes, under a new epoch. */

#include "store/op.h"
#include "store/open.h"

#include "spdk/log.h"

#define RECOVER_SEEK_BUFFERS 256U

static struct lwckv_store *
recovering(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct opener, flow)->store;
}

static void
recover_forget_segment(void *metadata, const struct segment *segment)
{
	metadata_forget(metadata, &segment->info);
}

int
recover_allocate(struct lwckv_store *store)
{
	struct shape *shape = &store->manifest.shape;
	struct dtables *dtables = &store->dtables;
	struct arena *arena = &store->arena;
	uint64_t pm_bytes = store->pm.superblock.layout.bytes;

	chunk_pool_init(&store->chunks, &store->pm, arena);
	buffer_init(&store->buffer, &store->chunks,
		    spdk_min(shape->geometry->table_bytes / 4, pm_bytes / 8), arena);
	dtables->zones = store->zones;
	metadata_init(&dtables->metadata, &store->chunks, store_spare_chunks(store) / 2, arena);
	pool_init_dma(
		&dtables->seek_buffers, arena,
		(uint32_t)clamp(pm_bytes >> 18, RECOVER_SEEK_BUFFERS / 2, RECOVER_SEEK_BUFFERS),
		SEEK_BUFFER_BYTES);
	/* Enough for a scan through every level beside a merge. */
	pool_init_dma(&dtables->windows, arena, (shape->geometry->levels + 1) * TABLE_SEGMENTS_MAX,
		      WINDOW_BYTES);
	compactor_init(&store->compactor, &store->queue, &store->manifest, &store->buffer, dtables,
		       arena);
	pool_init(&store->ops, arena, LWCKV_QUEUE_DEPTH, sizeof(struct op));
	scan_pool_init(store);
	shape->on_free = recover_forget_segment;
	shape->on_free_arg = &dtables->metadata;
	return arena->rc;
}

static int
recover_take_memory(struct flow *flow)
{
	return recover_allocate(recovering(flow));
}

static int
recover_find_runs(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	const struct manifest_state *state = &store->manifest.state;
	struct replay_facts facts = {
		.mark = {state->durable_seq, state->durable_records},
		.retired_records = state->retired_records,
		.run_horizon = state->run_horizon,
		.runs = state->runs,
		.run_count = state->run_count,
		.accept_loss = store->opts.accept_data_loss,
	};
	int rc = shape_start(&store->manifest.shape);

	if (rc != 0 || (rc = compactor_repartition(&store->compactor)) != 0) {
		return rc;
	}
	if (store->pm.state.mark.seq > facts.mark.seq) {
		facts.mark = store->pm.state.mark;
	}
	return replay_init(&store->opener->replay, &store->buffer, &facts, &store->opener->arena);
}

static int
recover_survey(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	int rc = replay_survey(&store->opener->replay);

	if (rc == STEP_NEXT && store->opener->replay.records_lost != 0) {
		store->manifest.state.retired_records += store->opener->replay.records_lost;
		SPDK_WARNLOG("store '%s' has lost %" PRIu64 " records to damage in its PM file\n",
			     store->opts.name, store->opener->replay.records_lost);
	}
	return rc;
}

static int
recover_metadata(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	int rc = metadata_recover(&store->dtables.metadata, &store->manifest.shape);

	if (rc == STEP_NEXT) {
		uint64_t epoch = spdk_max(store->pm.state.epoch, store->manifest.state.epoch);

		epoch = spdk_max(epoch, store->opener->label_epoch) + 1;
		store->manifest.state.epoch = epoch;
		store->compactor.next_segment_id = epoch << FORMAT_EPOCH_SHIFT;
		chunk_pool_start(&store->chunks, epoch);
	}
	return rc;
}

static int
recover_index(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	store->buffer.written = store->buffer.durable = store->opener->replay.end;
	return replay_index(&store->opener->replay);
}

static int
recover_sync_pm(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	struct opener *opener = store->opener;

	if (opener->sync_ticket == 0) {
		opener->sync_ticket = pm_sync(&store->pm);
	}

	int rc = pm_sync_result(&store->pm, opener->sync_ticket);

	if (rc != STEP_BLOCKED) {
		opener->sync_ticket = 0;
	}
	return rc;
}

static int
recover_stamp_pm(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);
	const struct manifest_state *state = &store->manifest.state;
	const struct replay *replay = &store->opener->replay;
	struct buffer *buffer = &store->buffer;
	struct pm_mark mark = replay->end;

	/* After a crash, numbers that were issued to writes now lost are passed over. */
	if (state->commit > 0 && !(state->flags & MANIFEST_WHOLE)) {
		mark.seq = replay->facts.mark.seq + REPLAY_SEQ_WINDOW;
	}
	buffer->written = buffer->durable = mark;
	store->pm.state = (struct pm_state){state->epoch, state->commit, mark};
	pm_mend_superblock(&store->pm);
	pm_save_state_twice(&store->pm);
	return STEP_NEXT;
}

static int
recover_reset_zones(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	store->zones_started = true;
	manifest_reserve(&store->manifest, 0);

	int rc = store_check_zones(store);

	return rc == 0 && store->zones[0].dead_count + store->zones[1].dead_count > 0 ? STEP_BLOCKED
										      : rc;
}

static int
recover_stamp_label(struct flow *flow)
{
	struct lwckv_store *store = recovering(flow);

	if (store_device_count(store) > 1) {
		label_write(&store->opener->labeller, &store->zones[1], &store->manifest.superblock,
			    store->manifest.state.epoch, store->manifest.pages, flow);
	}
	return STEP_NEXT;
}

static int
recover_stamp_device(struct flow *flow)
{
	compactor_commit_state(&recovering(flow)->compactor, 0, flow);
	return STEP_NEXT;
}

static const struct step g_recover_steps[] = {
	{"take all memory", recover_take_memory},
	{"find the runs in PM", recover_find_runs},
	{"find where their records end", recover_survey},
	{"find the aggregated metadata", recover_metadata},
	{"index the records, and erase the rest", recover_index},
	{},
};

/* Not for a read-only open, whose writes to PM so far stay in this process. */
static const struct step g_stamp_steps[] = {
	{"make that durable", recover_sync_pm},
	{"stamp the epoch on PM", recover_stamp_pm},
	{"make that durable", recover_sync_pm},
	{"reset the dead zones", recover_reset_zones},
	{"stamp the epoch on the capacity device", recover_stamp_label},
	{"stamp the epoch on the device", recover_stamp_device},
	{},
};

static void
recover_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = recovering(flow);

	store->serving = rc == 0;
	flow_io_end(&store->lifecycle, rc);
}

static void
recover_indexed(struct flow *flow, int rc)
{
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

	store->opener->store = store;
	flow_io_begin(flow);
	flow_start(&store->opener->flow, &store->queue, g_recover_steps, recover_indexed);
	return STEP_NEXT;
}
