/* SPDX-License-Identifier: BSD-3-Clause */

/* An estimate: counts a small range with a scan, and takes a census of a larger one. */

#include "read/census.h"
#include "read/scan.h"
#include "util/tuning.h"

static void
census_pool_init(struct lwckv_store *store, struct pool *pool, struct arena *arena)
{
	struct run **runs = arena_take_sparse(arena, store->buffer.pool.runs.count, sizeof(void *));

	pool_init(pool, arena, 1, sizeof(struct census));
	if (arena->rc == 0) {
		((struct census *)pool_object(pool, 0))->runs = runs;
	}
}

void
census_init(struct lwckv_store *store, struct arena *arena)
{
	census_pool_init(store, &store->readers.censuses, arena);
	census_pool_init(store, &store->readers.quota_censuses, arena);
}

bool
census_may_count(const struct census *census, const struct record *record)
{
	return record->kind != RECORD_DELETE && bounds_hold(&census->keys, record->key) &&
	       !record_has_expired(record, census->time_ms) &&
	       !erasures_hide(census->store->manifest.shape.erasures, record);
}

static struct pool *
census_pool(const struct op *op)
{
	return op->internal ? &op->store->readers.quota_censuses : &op->store->readers.censuses;
}

static struct census *
census_of(struct flow *flow)
{
	return op_of(flow)->estimate.census;
}

static int
census_begin(struct flow *flow)
{
	struct op *op = op_of(flow);

	if (!pool_admit(census_pool(op), op, 1)) {
		return STEP_BLOCKED;
	}

	struct census *census = op->estimate.census = pool_take(census_pool(op));

	census->store = op->store;
	census->flow = flow;
	census->charge = census->records = census->variance = 0;
	census->passes = 0;
	census->passes_wanted = 1;
	census->unread = false;
	census->comb.random = op->store->buffer.log.written.seq;
	scan_bounds(&op->estimate.opts, &census->keys.lower, &census->keys.upper);
	return STEP_NEXT;
}

static int
census_begin_pass(struct flow *flow)
{
	struct census *census = census_of(flow);

	census->time_ms = clock_for_reading(&census->store->clock);
	census->next = 0;
	census->passes++;
	census_take_runs(census);
	census_take_segments(census);
	return bounds_are_empty(&census->keys) ? STEP_END : STEP_NEXT;
}

static int
census_size_buffer(struct flow *flow)
{
	return census_size_runs(census_of(flow));
}

static int
census_size_device(struct flow *flow)
{
	return census_size_segments(census_of(flow));
}

static int
tally_record(struct op *op, struct source *source)
{
	census_count(op->owner->estimate.census, &source->record, 1);
	return 0;
}

static int
tally_loss(struct slice *slice, struct key lower, struct key upper, int rc)
{
	census_note(op_of(slice->flow)->owner->estimate.census, rc);
	return 0;
}

static int
tally_error(struct op *op, int rc)
{
	census_note(op->owner->estimate.census, rc);
	return 0;
}

static void
tally_done(void *flow, int rc, const struct lwckv_result *result)
{
	flow_io_end(flow, rc);
}

static int
census_choose(struct flow *flow)
{
	static const struct scan_policy tally = {
		.on_record = tally_record, .on_loss = tally_loss, .on_error = tally_error};
	struct op *op = op_of(flow);
	struct census *census = census_of(flow);
	double blocks = op->estimate.blocks, records = blocks * CENSUS_BUFFER_FACTOR;

	if (census->device_bytes > blocks * PAGE_BYTES * census->passes_wanted ||
	    (double)census->buffer_records > records * census->passes_wanted) {
		comb_begin(&census->comb, spdk_max((double)census->buffer_records / records, 1));
		census->spread = (struct spread){.unmet_bytes = census->buffer_large_bytes};
		return STEP_NEXT;
	}
	census->charge = census->records = census->variance = 0;
	census->passes = 1;
	census_drop_runs(census);
	census_drop_segments(census);
	flow_io_begin(flow);
	return op_spawn(op->store, &(struct call){scan_start, false, tally_done, flow,
						  .internal = true, .owner = op,
						  .scan = {&tally, op->estimate.opts,
							   .item_count = LEAF_ENTRIES_MAX,
							   .buffer_bytes = WINDOW_DATA_BYTES}})
		       ?: STEP_END;
}

/* Of its sum. Large values that no draw has met may all be live, or none. */
static double
spread_variance(const struct spread *spread)
{
	return spread->squares - spread->sum * spread->sum / spdk_max(spread->draws, 1) +
	       spread->unmet_bytes * spread->unmet_bytes;
}

static int
census_draw_buffer(struct flow *flow)
{
	struct census *census = census_of(flow);
	int rc = census_draw_runs(census);

	if (rc != STEP_NEXT) {
		return rc;
	}
	/* With a step of 1 every record is drawn, and nothing is left to chance. */
	census->variance += spread_variance(&census->spread) * (1 - 1 / census->comb.step);
	census->spread = (struct spread){.unmet_bytes = census->device_large_bytes};
	if (census->device_bytes > 0) {
		double blocks = spdk_min(op_of(flow)->estimate.blocks,
					 census->device_bytes / PAGE_BYTES * CENSUS_BLOCK_RECORDS);

		comb_begin(&census->comb, census->device_weight / blocks);
	}
	return STEP_NEXT;
}

static int
census_draw_device(struct flow *flow)
{
	struct census *census = census_of(flow);
	int rc = census_draw_segments(census);

	if (rc == STEP_NEXT) {
		census->variance += spread_variance(&census->spread);
	}
	return rc;
}

static const struct step g_census_steps[] = {
	{"wait for a turn", census_begin},
	{"take the runs and the segments", census_begin_pass},
	{"find how much of the runs is in the range", census_size_buffer},
	{"and of the segments", census_size_device},
	{"if that is little, count it instead", census_choose},
	{"draw from the runs", census_draw_buffer},
	{"draw from the segments", census_draw_device},
	{},
};

/* The error of a mean falls with the root of the passes. */
static uint32_t
census_passes_wanted(const struct census *census, const struct op_estimate *estimate)
{
	double bytes = spdk_max(census->charge / census->passes, (double)estimate->scale_bytes);
	double error = spdk_max(bytes * estimate->error_percent / 100, 1);
	uint32_t most = CENSUS_BLOCKS_MAX / estimate->blocks;

	return (uint32_t)spdk_min(census->variance / census->passes / (error * error) + 1, most);
}

static void
census_done(struct flow *flow, int rc)
{
	struct op *op = op_of(flow);
	struct census *census = op->estimate.census;

	census_drop_runs(census);
	census_drop_segments(census);
	rc = rc ?: shape_check_devices(&op->store->manifest.shape);
	if (rc == 0 && census->unread) {
		rc = fail(-EIO, "the device has failed a read, so the estimate would be too low");
	}
	census->passes_wanted = census_passes_wanted(census, &op->estimate);
	if (rc == 0 && census->passes < census->passes_wanted) {
		flow_start(flow, &op->store->queue, g_census_steps + 1, census_done);
		return;
	}
	op->result.size = (uint64_t)(census->charge / census->passes + 0.5);
	op->result.number = (int64_t)(census->records / census->passes + 0.5);
	pool_put(census_pool(op), census);
	op_finish(op, rc);
}

int
estimate_start(struct op *op, const struct call *call)
{
	op->estimate = call->estimate;
	op->store->ops.counts.estimates++;
	flow_start(&op->flow, &op->store->queue, g_census_steps, census_done);
	return 0;
}
