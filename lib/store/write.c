/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes take their turn in the order of their calls. While they wait, their large values are
 * already on their way to the device.
 */

#include "store/op.h"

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
write_retire_orders(struct op *op)
{
	struct order *order = op->write.first_order;

	for (uint32_t i = 0; order != NULL && i < op->write.orders;
	     i++, order = order_next(order)) {
		order_retire(&op->store->orders, order, op->store->buffer.written.seq);
	}
}

static void
write_flushed(struct flow *flow, int rc)
{
	/* It is in PM whatever the error, and only this one says that it may have taken effect. */
	op_finish(op_of(flow), rc != 0 ? -EIO : 0);
}

static void
write_apply(struct op *op)
{
	struct lwckv_store *store = op->store;
	int rc = batch_apply(&op->write, store);

	write_retire_orders(op);
	if (rc != 0) {
		store->torn = true;
		store_fail(store, rc);
		op_finish(op, -EIO);
		return;
	}
	op->result.version = store->buffer.written.seq;
	op->sync_seq =
		op->write.opts.nosync && store->pm.file.kind == PM_FILE ? 0 : op->result.version;
	trace_op(TRACE_APPEND, op, (int64_t)op->result.version);
	if (spdk_unlikely(store->options.durable_on_device) && !op->write.opts.nosync) {
		flush_await(op, write_flushed);
	} else {
		op_finish(op, 0);
	}
}

static void
write_checked(void *arg, int rc, const struct lwckv_result *result)
{
	struct op *op = arg;
	struct op_write *write = &op->write;
	uint64_t wanted = write->ops[write->next_check].version;

	if ((rc == 0 || rc == -ENOENT) && result->version != wanted) {
		op->store->counts.checks_failed++;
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
	batch_order(&op->write, op->store);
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
		space_leave(&op->store->space, &op->store->write_waiter);
		write_apply(op);
		return true;
	}
	/* A job may be reading the caller's memory. */
	if (rc == STEP_BLOCKED || write_has_orders_out(write)) {
		return false;
	}
	space_leave(&op->store->space, &op->store->write_waiter);
	write_retire_orders(op);
	op_finish(op, rc);
	return true;
}

static void
write_order_ahead(struct lwckv_store *store)
{
	for (struct op *op; (op = store->unordered) != NULL;
	     store->unordered = STAILQ_NEXT(op, link)) {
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
	     work < WRITE_TURN_BYTES && (op = STAILQ_FIRST(&store->waiting)) != NULL;) {
		struct op *next = STAILQ_NEXT(op, link);

		work += op->write.pm_bytes;
		STAILQ_REMOVE_HEAD(&store->waiting, link);
		if (!write_try(op)) {
			STAILQ_INSERT_HEAD(&store->waiting, op, link);
			break;
		}
		store->unordered = store->unordered == op ? next : store->unordered;
	}
	write_order_ahead(store);
}

static int
write_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct op_write *write = &op->write;

	*write = call->write;
	write->ops = write->ops != NULL ? write->ops : &write->only;
	op->rc = 0;

	int rc = batch_measure(write, store);

	if (rc == 0 && (!STAILQ_EMPTY(&store->waiting) || !write_try(op))) {
		STAILQ_INSERT_TAIL(&store->waiting, op, link);
		store->unordered = store->unordered != NULL ? store->unordered : op;
		store->counts.write_waits++;
		trace_op(TRACE_WAIT, op, (int64_t)write->bytes);
	}
	return rc;
}

static int
write_call(struct lwckv_channel *channel, struct op_write write,
	   const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {write_start, true, cb_fn, cb_arg, OP_WRITE, .write = write};
	int rc = OPTS_COPY(&call.write.opts, opts);

	return rc != 0 ? rc : channel_call(channel, &call);
}

int
lwckv_put(struct lwckv_channel *channel, const void *key, size_t key_len, const struct iovec *value,
	  int value_count, const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct op_write write = {.count = 1,
				 .only = {LWCKV_BATCH_PUT, value_count, value, key, key_len}};

	return write_call(channel, write, opts, cb_fn, cb_arg);
}

int
lwckv_delete(struct lwckv_channel *channel, const void *key, size_t key_len,
	     const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct op_write write = {
		.count = 1, .only = {.type = LWCKV_BATCH_DELETE, .key = key, .key_len = key_len}};

	return write_call(channel, write, opts, cb_fn, cb_arg);
}

int
lwckv_delete_range(struct lwckv_channel *channel, const void *start, size_t start_len,
		   const void *end, size_t end_len, const struct lwckv_write_opts *opts,
		   lwckv_op_fn cb_fn, void *cb_arg)
{
	struct op_write write = {
		.count = 1,
		.only = {LWCKV_BATCH_DELETE_RANGE, 0, NULL, start, start_len, end, end_len}};

	return write_call(channel, write, opts, cb_fn, cb_arg);
}

int
lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		  const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the batch's entries are NULL");
	}
	return write_call(channel, (struct op_write){.ops = ops, .count = count}, opts, cb_fn,
			  cb_arg);
}
