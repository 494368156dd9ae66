/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Growth. Nearly all of a store's memory is sized by its geometry, so it is flushed and opened
 * again with a larger one, while calls wait. Every open starts a new side of the manifest, whose
 * superblock has the geometry, so that one write makes the change.
 */

#include "lifecycle/lifecycle.h"

struct growth {
	struct mvcc before;
	/* The open with the larger geometry has failed. */
	bool given_up;
};

static uint32_t
grow_zone_count(const struct lwckv_store *store, uint32_t device)
{
	const struct device_geometry *zones = &store->manifest.superblock.geometry.devices[device];
	uint64_t count = device_present_bytes(&store->devices[device]) / zones->zone_bytes;

	return (uint32_t)clamp(count, zones->zone_count, ZONE_COUNT_MAX + 1);
}

static bool
grow_has_room(const struct lwckv_store *store)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	bool room = false;

	for (uint32_t device = 0; device < store_device_count(store); device++) {
		room |= grow_zone_count(store, device) > geometry->devices[device].zone_count;
	}
	return room;
}

static int
grow_plan(const struct lwckv_store *store, struct geometry *geometry)
{
	uint32_t counts[DEVICES_MAX] = {}, last = store_device_count(store) - 1;

	for (uint32_t device = 0; device <= last; device++) {
		counts[device] = grow_zone_count(store, device);
		if (counts[device] > ZONE_COUNT_MAX) {
			return fail(-E2BIG, "bdev '%s' would have more than %u zones",
				    store->devices[device].name, ZONE_COUNT_MAX);
		}
	}
	return geometry_grow(geometry, counts, (uint64_t)store->manifest.superblock.pm_kib << 10,
			     (uint64_t)counts[last] * geometry->devices[last].zone_pages *
				     PAGE_BYTES,
			     store->life.logs_on_first);
}

static int
grow_check(struct lwckv_store *store)
{
	if (store->writers.compacting || store->readers.verifies.free == 0 || store->life.running) {
		return fail(-EBUSY,
			    "store '%s' is being compacted, verified or grown: wait for that, or "
			    "cancel it",
			    store->opts.name);
	}

	struct geometry geometry = store->manifest.superblock.geometry;

	store->life.logs_on_first = store->wal.medium == LOG_ON_FIRST_BDEV;
	return store_check(store, true) ?: grow_plan(store, &geometry);
}

/* A store that is too full to flush needs the room most. */
static int
grow_flush(struct flow *flow)
{
	struct op *op = op_of(flow);

	return store_await_drain(op->store, &op->waiter, op->flush_horizon) == STEP_BLOCKED
		       ? STEP_BLOCKED
		       : STEP_NEXT;
}

static int
grow_reopen(struct flow *flow)
{
	struct lwckv_store *store = op_of(flow)->store;
	int rc = grow_check(store);

	if (rc != 0) {
		return rc;
	}
	store->life.opener = calloc(1, sizeof(*store->life.opener));
	store->life.growth = calloc(1, sizeof(*store->life.growth));
	if (store->life.opener == NULL || store->life.growth == NULL) {
		free(store->life.opener);
		free(store->life.growth);
		store->life.opener = NULL;
		store->life.growth = NULL;
		return fail(-ENOMEM, "the process is out of memory");
	}
	store_hold_calls(store);
	store->life.growth_rc = 0;
	store->life.running = true;
	store->state = LWCKV_STATE_RECOVERING;
	store_flush_and_reopen(store);
	op_of(flow)->result.more = true;
	return STEP_NEXT;
}

static const struct step g_grow_steps[] = {
	{"flush most of the buffer while the store serves", grow_flush},
	{"hold all calls, and open it again", grow_reopen},
	{},
};

int
grow_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	if (store_device_count(store) == 0) {
		return fail(-EINVAL, "store '%s' is in PM alone, and only a bdev can grow",
			    store->opts.name);
	}
	op->result.size = store->manifest.superblock.geometry.capacity_bytes;
	if (!grow_has_room(store)) {
		op_finish(op, 0);
		return 0;
	}

	int rc = grow_check(store);

	if (rc == 0) {
		op->flush_horizon = sched_drain(&store->sched, true);
		flow_start(&op->flow, &store->queue, g_grow_steps, op_flow_done);
	}
	return rc;
}

int
grow_end_start(struct op *op, const struct call *call)
{
	const struct lifecycle *life = &op->store->life;

	op->result.size = op->store->manifest.superblock.geometry.capacity_bytes;
	op_finish(op, life->growth_rc != 0 ? fail(life->growth_rc, "the store could not grow: %s",
						  life->growth_cause)
					   : 0);
	return 0;
}

static void
grow_give_up(struct lwckv_store *store, int rc, const char *cause)
{
	store->life.growth->given_up = true;
	store->life.growth_rc = device_public_error(rc);
	snprintf(store->life.growth_cause, sizeof(store->life.growth_cause), "%s", cause);
}

static void
grow_end(struct lwckv_store *store)
{
	free(store->life.growth);
	store->life.growth = NULL;
	store->holding = false;
}

bool
grow_goes_on(struct lwckv_store *store, int rc)
{
	if (store->life.growth == NULL || !store->serving ||
	    store->state != LWCKV_STATE_RECOVERING) {
		return true;
	}
	/* An open could then lose the writes that are not synced yet, and nobody would hear of it.
	 */
	if ((rc != 0 && rc != -ENOSPC) || store->health.rc != 0) {
		grow_give_up(store, rc ?: -EIO, rc != 0 ? cause_get() : store->health.cause);
		grow_end(store);
		free(store->life.opener);
		store->life.opener = NULL;
		store->life.running = false;
		store->state = LWCKV_STATE_ONLINE;
		sched_set_stopped(&store->sched, false);
		return false;
	}
	/* Recovery would not keep the old versions that are in the buffer. */
	if (TAILQ_EMPTY(&store->buffer.runs)) {
		store->life.growth->before = store->mvcc;
	}
	return true;
}

int
grow_geometry(struct lwckv_store *store)
{
	return store->life.growth != NULL && !store->life.growth->given_up
		       ? grow_plan(store, &store->manifest.superblock.geometry)
		       : 0;
}

bool
grow_finish(struct lwckv_store *store, int rc)
{
	struct growth *growth = store->life.growth;

	if (growth == NULL) {
		return false;
	}
	if (rc != 0 && rc != -ECANCELED && !growth->given_up) {
		grow_give_up(store, rc, cause_get());
		return true;
	}
	if (rc == 0) {
		snapshot_adopt_all(&store->mvcc, &growth->before);
	}
	grow_end(store);
	return false;
}
