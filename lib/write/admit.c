/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a write may go in now: the store's capacity, the room in PM, and the pace of the jobs. */

#include "write/write.h"
#include "util/tuning.h"

#define ADMIT_RESERVE_BYTES (64U << 10)
/* Large values that are on their way are at most this much, or this part of the capacity. */
#define ADMIT_ORDERS_BYTES (64U << 20)

/* Less than is stated only if the drive has lost zones, or indexes of huge keys take much room. */
static uint64_t
admit_capacity(const struct lwckv_store *store)
{
	const struct shape *shape = &store->manifest.shape;

	if (shape->geometry->levels == 0) {
		return shape->geometry->capacity_bytes;
	}

	const struct zones *zones = shape_level_zones(shape, shape->geometry->levels - 1);
	uint64_t first_bytes = geometry_usable_bytes(
		shape->geometry, 0,
		shape->zones->broken_count + shape->zones->kept_ahead -
			shape->zones->log_kept_ahead + manifest_zones(&store->manifest) +
			wal_zones_outside(&store->wal));
	/* All writes go through the first device, so it must keep its reserve too. */
	uint64_t last_bytes =
		zones->index == 0 || first_bytes == 0
			? first_bytes
			: geometry_usable_bytes(shape->geometry, 1, zones->broken_count);
	double room = (double)last_bytes * ADMIT_ZONES_SHARE;

	if (shape->stored_bytes > 0) {
		room *= (double)shape->stored_charge / (double)shape->stored_bytes;
	}
	return spdk_min(shape->geometry->capacity_bytes, (uint64_t)room);
}

/* What counts against the capacity. */
static uint64_t
admit_used(const struct lwckv_store *store)
{
	return store_live_charge(store) + store->orders.pending_bytes +
	       (store->mvcc.snapshot_count > 0 ? store->manifest.shape.kept : 0);
}

static bool
admit_has_capacity(const struct op *op, uint64_t used, uint64_t capacity)
{
	const struct lwckv_store *store = op->store;
	const struct op_write *write = &op->write;
	bool reserve = write->opts.use_reserve && write->bytes <= ADMIT_RESERVE_BYTES;
	uint64_t percent = store->buffer.policy.ceiling_percent;

	return write->puts == 0 ||
	       used + write_charge(write) <=
		       capacity / 100 * (reserve ? ADMIT_RESERVE_PERCENT : percent) ||
	       (write->orders > 0 && used <= capacity / 100 * ADMIT_LARGE_PERCENT);
}

/* Whether the write might fit if no reader kept anything. */
static bool
admit_blames_readers(const struct op *op, uint64_t capacity)
{
	const struct lwckv_store *store = op->store;

	return !store->buffer.policy.flushes || store->manifest.shape.erasures->count > 0 ||
	       store->clock.stored_ms != 0 ||
	       admit_has_capacity(op, store_live_charge(store), capacity);
}

/* Waits in the queue for room. Returns STEP_BLOCKED, or the error once no job can make any. */
static int
admit_wait(struct lwckv_store *store, struct need need)
{
	int rc = space_wait(&store->space, &store->writers.waiter, need);

	store->health.refusing |= rc == DEVICE_UNREADABLE;
	return rc == -ENOSPC
		       ? fail(rc, "store '%s' has no room left to compact in: delete some keys",
			      store->opts.name)
		       : rc;
}

static int
admit_check_capacity(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct buffer *buffer = &store->buffer;
	uint64_t capacity = admit_capacity(store);

	if (spdk_likely(admit_has_capacity(op, admit_used(store), capacity))) {
		return 0;
	}
	/* Only a flush tells how much of PM's data replaces what the device has. One small record
	 * may replace a large value. */
	if (buffer->policy.flushes && !TAILQ_EMPTY(&buffer->runs) &&
	    (buffer->tombstones > 0 || op->write.orders > 0 ||
	     store->manifest.shape.values.count > 0 ||
	     store->manifest.shape.live_charge <= (int64_t)capacity / 100 * ADMIT_FULL_PERCENT)) {
		return admit_wait(store, (struct need){.chunks = store->chunks.count});
	}

	int rc = admit_wait(store,
			    (struct need){.exact_usage = true,
					  .spares_snapshots = !admit_blames_readers(op, capacity)});

	if (rc != -ENOSPC) {
		return rc;
	}
	return fail(
		rc, "store '%s' is full, with %" PRIu64 " of %" PRIu64 " bytes%s: delete some keys",
		store->opts.name, admit_used(store), capacity,
		capacity < store->manifest.superblock.geometry.capacity_bytes
			? " (broken zones, the log, or the indexes of very long keys take the rest)"
			: "");
}

void
admit_watch_log(struct lwckv_store *store)
{
	const struct run *newest = TAILQ_LAST(&store->buffer.runs, run_list);
	uint64_t capacity = store->manifest.superblock.geometry.capacity_bytes;

	wal_watch(&store->wal, capacity - spdk_min(capacity, admit_used(store)), newest == NULL);
	if (spdk_unlikely(wal_is_moving(&store->wal)) && newest != NULL &&
	    newest->tail.rank >= store->space.drain_horizon) {
		sched_drain(&store->sched, true);
	}
}

static int
admit_check_log(struct op *op)
{
	struct lwckv_store *store = op->store;
	int rc = spdk_unlikely(wal_is_moving(&store->wal))
			 ? -ENOSPC
			 : log_admit(&store->buffer.log, op->write.records, op->write.pm_bytes);

	if (spdk_likely(rc != -ENOSPC)) {
		return rc;
	}

	struct need need = {.log_zone = wal_lacks_zone(&store->wal)};

	if (need.log_zone || !TAILQ_EMPTY(&store->buffer.runs)) {
		return admit_wait(store, need);
	}
	/* It needs only a commit, which no job has a part in. */
	space_leave(&store->space, &store->writers.waiter);
	return STEP_BLOCKED;
}

static int
admit_check_room(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct shape *shape = &store->manifest.shape;
	const struct op_write *write = &op->write;
	uint32_t spare =
		store_spare_chunks(store) +
		(write->puts > 0 ? store->chunks.count * store->buffer.policy.delete_percent / 100
				 : 0);

	if (write->erasure_bytes > 0 && erasures_bytes(shape->erasures) + write->erasure_bytes >
						geometry_erasures_bytes(shape->geometry)) {
		return admit_wait(store, (struct need){.exact_usage = true});
	}
	if (buffer_has_room(&store->buffer, write->records, write->pm_bytes,
			    spare + store->space.reserved.chunks)) {
		return admit_check_log(op);
	}
	/* What jobs reserve is not asked for: each change of the wish makes failed jobs be tried
	 * again. */
	return admit_wait(store,
			  (struct need){spare + buffer_chunks_for(&store->buffer, write->records,
								  write->pm_bytes)});
}

int
admit_check_health(const struct lwckv_store *store, int rc)
{
	return spdk_unlikely(health_refuses_writes(&store->health))
		       ? fail(-EROFS, "store '%s' is read-only: %s", store->opts.name,
			      store->health.cause)
		       : rc;
}

int
admit_orders(struct op *op, bool first)
{
	struct lwckv_store *store = op->store;
	const struct orders *orders = &store->orders;
	uint64_t capacity = admit_capacity(store);

	if (first) {
		return admit_check_health(store, admit_check_capacity(op));
	}
	return orders->len + op->write.order_bytes <= orders->capacity &&
			       admit_has_capacity(op, admit_used(store), capacity) &&
			       orders->pending_bytes + op->write.bytes <=
				       spdk_min(capacity / ADMIT_ORDERS_SHARE, ADMIT_ORDERS_BYTES)
		       ? 0
		       : STEP_BLOCKED;
}

static bool
admit_values_are_stored(const struct op_write *write)
{
	struct order *order = write->first_order;

	for (uint32_t i = 0; i < write->orders; i++, order = order_next(order)) {
		if (order->state != ORDER_DONE) {
			return false;
		}
	}
	return true;
}

/* The first lifetime waits for the clock to be stored, as does whatever relies on an expiry. */
static bool
admit_awaits_commit(struct op *op)
{
	struct lwckv_store *store = op->store;
	bool mortal = op->write.mortal || store_catalog(store)->ttls > 0;

	return store->sched.shop.committer.advance_seq != 0 ||
	       !clock_secure(&store->clock, spdk_max(op->expired_ms, mortal));
}

int
admit_write(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct op_write *write = &op->write;
	int rc;

	if ((store->writers.pace.credit_bytes < 0 || admit_awaits_commit(op)) &&
	    !health_refuses_writes(&store->health)) {
		return STEP_BLOCKED;
	}
	if (write->orders == 0) {
		rc = admit_check_capacity(op);
	} else {
		rc = admit_values_are_stored(write) ? 0 : admit_wait(store, (struct need){});
	}
	rc = admit_check_health(store, rc != 0 ? rc : admit_check_room(op));
	store->writers.pace.credit_bytes -=
		rc == 0 ? (double)(write->pm_bytes + (uint64_t)write->records * RECORD_CHARGE_BYTES)
			: 0;
	return rc;
}
