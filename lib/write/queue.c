/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes take their turn in the order of their calls. While they wait, their large values are
 * already on their way to the device, and the keys that they depend on are being read.
 */

#include "write/entry.h"

/* Of one poll, in bytes that go to PM. The first write goes in whatever its size. */
#define WRITE_TURN_BYTES (128U << 10)

bool
write_has_orders_out(const struct op_write *write)
{
	struct order *order = write->first_order;

	for (uint32_t i = 0; order != NULL && i < write->orders; i++, order = order_next(order)) {
		if (order->state == ORDER_WRITING) {
			return true;
		}
	}
	return false;
}

static void
write_order(struct op *op)
{
	write_order_values(&op->write, op->store);
	trace_op(TRACE_ORDER, op, op->write.orders);
}

/* For the first in line. Returns false if it must wait. */
static bool
write_try(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct op_write *write = &op->write;
	/* Admission refuses it, as it did those before it, whose versions it may expect. */
	int rc = spdk_unlikely(write->reads > 0) ? admit_check_health(store, 0) ?: write_resolve(op)
						 : 0;

	if (spdk_unlikely(op->resolving.in_flight > 0)) {
		return false;
	}
	if (rc == 0 && write->orders > 0 && write->first_order == NULL &&
	    (rc = admit_orders(op, true)) == 0) {
		write_order(op);
	}
	if (rc == 0 && (rc = admit_write(op)) == 0) {
		space_leave(&store->space, &store->writers.waiter);
		write_append(op);
		return true;
	}
	if (rc == STEP_BLOCKED || write_has_orders_out(write)) {
		return false;
	}
	space_leave(&store->space, &store->writers.waiter);
	write_retire_orders(op);
	/* What an entry has found is not told before it is durable. */
	if (rc == op->rc && rc != -EIO && rc != -EBADMSG) {
		op_await_writers(op, UINT64_MAX);
		op_answer(op, rc);
	} else {
		op_finish(op, rc);
	}
	return true;
}

/* Orders are placed in the order of their writes, and an expire may yet turn out to have one. */
static void
write_order_ahead(struct lwckv_store *store)
{
	for (struct op *op; (op = store->writers.unordered) != NULL && op->write.expires == 0;
	     store->writers.unordered = STAILQ_NEXT(op, link)) {
		if (op->write.orders > 0 && op->write.first_order == NULL) {
			if (admit_orders(op, false) != 0) {
				return;
			}
			write_order(op);
		}
	}
}

void
write_admit_waiting(struct lwckv_store *store)
{
	struct writers *writers = &store->writers;
	uint64_t work = 0;

	for (struct op *op;
	     work < WRITE_TURN_BYTES && (op = STAILQ_FIRST(&store->writers.queue)) != NULL;) {
		struct op *next = STAILQ_NEXT(op, link);

		work += op->write.pm_bytes;
		STAILQ_REMOVE_HEAD(&store->writers.queue, link);
		if (!write_try(op)) {
			STAILQ_INSERT_HEAD(&store->writers.queue, op, link);
			break;
		}
		writers->left++;
		writers->unordered = writers->unordered == op ? next : writers->unordered;
		writers->unread = writers->unread == op ? next : writers->unread;
	}
	write_order_ahead(store);
	while (writers->unread != NULL && write_read_ahead(writers->unread)) {
		writers->unread = STAILQ_NEXT(writers->unread, link);
	}
	if (spdk_unlikely(!STAILQ_EMPTY(&writers->quotas.held))) {
		quota_poll(store);
	}
}

void
write_enqueue(struct op *op)
{
	struct lwckv_store *store = op->store;

	if (!STAILQ_EMPTY(&store->writers.queue) || !write_try(op)) {
		STAILQ_INSERT_TAIL(&store->writers.queue, op, link);
		store->writers.joined++;
		store->writers.unordered = store->writers.unordered ?: op;
		store->writers.unread = store->writers.unread ?: op;
		store->ops.counts.write_waits++;
		trace_op(TRACE_WAIT, op, (int64_t)op->write.bytes);
	}
}

void
writers_init(struct writers *writers)
{
	*writers = (struct writers){};
	STAILQ_INIT(&writers->queue);
	STAILQ_INIT(&writers->quotas.held);
}

void
writers_allocate(struct lwckv_store *store, uint32_t thrift, struct arena *arena)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	struct writers *writers = &store->writers;
	uint64_t bytes = spdk_max(store_batch_bytes_max(store),
				  geometry->levels > 0 ? geometry_value_bytes_max(geometry) : 0);

	writers->values_bytes = (uint32_t)spdk_max(bytes >> 2 * thrift, INLINE_BYTES_MAX);
	writers->values = arena_take_sparse(arena, writers->values_bytes, 1);
	writers->updates = arena_take_sparse(arena, LWCKV_BATCH_UPDATES_MAX, sizeof(struct update));
	writers->quotas.usages = arena_take_sparse(arena, PREFIXES_MAX, sizeof(struct usage));
}
