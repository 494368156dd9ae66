/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes take their turn in the order of their calls. While they wait, their large values are
 * already on their way to the device.
 */

#include "write/write.h"

/* Of one poll, in bytes that go to PM. The first write goes in whatever its size. */
#define WRITE_TURN_BYTES (128U << 10)

static bool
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
write_checked(void *arg, int rc, const struct lwckv_result *result)
{
	struct op *op = arg;
	struct op_write *write = &op->write;
	uint64_t wanted = write->ops[write->next_check].version;

	if ((rc == 0 || rc == -ENOENT) && result->version != wanted) {
		op->store->ops.counts.checks_failed++;
		rc = fail(-ECANCELED,
			  "entry %u: the key's version is %" PRIu64 ", not %" PRIu64
			  " (0 is absent)",
			  write->next_check, result->version, wanted);
	}
	op->rc = rc == -ENOENT ? 0 : rc;
	snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
	write->checking = false;
	write->next_check++;
	write->checks--;
}

/* It is first in line meanwhile, so nothing changes what the gets find. */
static int
write_run_checks(struct op *op)
{
	struct op_write *write = &op->write;

	if (op->rc != 0) {
		return fail(op->rc, "%s", op->flow.cause);
	}
	/* Admission refuses it, as it did those before it, whose versions it may expect. */
	if (health_refuses_writes(&op->store->health) && !write->checking) {
		return 0;
	}
	if (write->checks > 0 && !write->checking) {
		while (write->ops[write->next_check].type != LWCKV_BATCH_CHECK) {
			write->next_check++;
		}

		const struct lwckv_batch_op *entry = &write->ops[write->next_check];

		write->checking = true;
		op_spawn(op->store,
			 &(struct call){get_start, false, write_checked, op,
					.get = {{entry->key, (uint32_t)entry->key_len}}});
	}
	return write->checks > 0 ? STEP_BLOCKED : 0;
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
	struct op_write *write = &op->write;
	int rc = write_run_checks(op);

	if (rc == 0 && write->orders > 0 && write->first_order == NULL &&
	    (rc = admit_orders(op, true)) == 0) {
		write_order(op);
	}
	if (rc == 0 && (rc = admit_write(op)) == 0) {
		space_leave(&op->store->space, &op->store->writers.waiter);
		write_append(op);
		return true;
	}
	/* A job may be reading the caller's memory. */
	if (rc == STEP_BLOCKED || write_has_orders_out(write)) {
		return false;
	}
	space_leave(&op->store->space, &op->store->writers.waiter);
	write_retire_orders(op);
	op_finish(op, rc);
	return true;
}

static void
write_order_ahead(struct lwckv_store *store)
{
	for (struct op *op; (op = store->writers.unordered) != NULL;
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
		store->writers.unordered =
			store->writers.unordered == op ? next : store->writers.unordered;
	}
	write_order_ahead(store);
}

void
write_enqueue(struct op *op)
{
	struct lwckv_store *store = op->store;

	if (!STAILQ_EMPTY(&store->writers.queue) || !write_try(op)) {
		STAILQ_INSERT_TAIL(&store->writers.queue, op, link);
		store->writers.unordered =
			store->writers.unordered != NULL ? store->writers.unordered : op;
		store->ops.counts.write_waits++;
		trace_op(TRACE_WAIT, op, (int64_t)op->write.bytes);
	}
}

void
writers_init(struct writers *writers)
{
	*writers = (struct writers){};
	STAILQ_INIT(&writers->queue);
}
