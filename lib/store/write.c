/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts, deletes and batches: their checks, their turn, and the sync and flush that follow. */

#include "store/op.h"

static uint64_t
write_value_bytes(const struct lwckv_batch_op *entry)
{
	uint64_t bytes = 0;

	for (int i = 0; entry->type == LWCKV_BATCH_PUT && i < entry->value_count; i++) {
		bytes += spdk_min(entry->value[i].iov_len, UINT32_MAX);
	}
	return bytes;
}

static int
write_check_entry(struct op_write *write, const struct lwckv_batch_op *entry)
{
	int rc = op_check_key(entry->key, entry->key_len);

	if (rc != 0) {
		return rc;
	}
	if (entry->type != LWCKV_BATCH_PUT && entry->type != LWCKV_BATCH_DELETE) {
		return fail(-EINVAL, "%d is not a type of batch entry", entry->type);
	}
	if (entry->type == LWCKV_BATCH_PUT &&
	    (entry->value_count < 0 || (entry->value_count > 0 && entry->value == NULL))) {
		return fail(-EINVAL, "the value's iovecs are NULL, or their count is negative");
	}

	uint64_t value_bytes = write_value_bytes(entry);

	if (value_bytes > VALUE_BYTES_MAX) {
		return fail(-E2BIG, "the value has %" PRIu64 " bytes: max_value_bytes is %u",
			    value_bytes, VALUE_BYTES_MAX);
	}
	write->puts += entry->type == LWCKV_BATCH_PUT;
	write->bytes += entry->key_len + value_bytes;
	return 0;
}

static int
write_check(struct op *op, size_t count)
{
	struct op_write *write = &op->write;
	uint64_t limit = store_batch_bytes_max(op->store);

	for (write->count = 0; write->count < count && write_charge(write) <= limit;
	     write->count++) {
		int rc = write_check_entry(write, &write->ops[write->count]);

		if (rc != 0) {
			return count == 1 ? rc
					  : fail(rc, "entry %zu: %s", write->count, cause_get());
		}
	}
	if (write_charge(write) > limit) {
		return fail(-E2BIG,
			    "the batch is over max_batch_bytes, which is %" PRIu64 " and counts "
			    "%u bytes for each entry besides its key and value",
			    limit, RECORD_CHARGE_BYTES);
	}
	return 0;
}

static void
write_apply(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct op_write *write = &op->write;
	uint64_t keep_seq = views_newest(&store->compactor.views);

	for (uint32_t i = 0; i < write->count; i++) {
		const struct lwckv_batch_op *entry = &write->ops[i];
		bool put = entry->type == LWCKV_BATCH_PUT;
		struct record record = {
			.key = {entry->key, (uint32_t)entry->key_len},
			.value_bytes = (uint32_t)write_value_bytes(entry),
			.kind = put ? RECORD_PUT : RECORD_DELETE,
		};

		if (buffer_append(&store->buffer, &record, entry->value,
				  put ? entry->value_count : 0, i + 1 < write->count,
				  keep_seq) != 0) {
			store->torn = true;
			store_fail(store, -EBADMSG);
			op_finish(op, -EIO);
			return;
		}
	}
	store->counts.puts += write->puts;
	store->counts.deletes += write->count - write->puts;
	store->counts.user_bytes += write->bytes;
	op->result.version = store->buffer.written.seq;
	op->sync_seq =
		write->opts.nosync && store->pm.file.kind == PM_FILE ? 0 : op->result.version;
	op_finish(op, 0);
}

/* Returns false if the write must wait. */
static bool
write_try(struct op *op)
{
	int rc = admit_write(op);

	if (rc == 0) {
		write_apply(op);
	} else if (rc != STEP_BLOCKED) {
		op_finish(op, rc);
	}
	return rc != STEP_BLOCKED;
}

void
write_admit_waiting(struct lwckv_store *store)
{
	while (!STAILQ_EMPTY(&store->waiting)) {
		struct op *op = STAILQ_FIRST(&store->waiting);

		STAILQ_REMOVE_HEAD(&store->waiting, link);
		if (!write_try(op)) {
			STAILQ_INSERT_HEAD(&store->waiting, op, link);
			return;
		}
	}
	compactor_want(&store->compactor, 0, false);
}

static int
write_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->write = call->write;
	if (op->write.ops == NULL) {
		op->write.ops = &op->write.only;
	}

	int rc = write_check(op, call->write.count);

	if (rc == 0 && (!STAILQ_EMPTY(&store->waiting) || !write_try(op))) {
		STAILQ_INSERT_TAIL(&store->waiting, op, link);
		store->counts.write_waits++;
	}
	return rc;
}

static int
write_call(struct lwckv_channel *channel, struct op_write write,
	   const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct call call = {write_start, true, cb_fn, cb_arg, .write = write};
	int rc = opts_copy(&call.write.opts, sizeof(call.write.opts), opts);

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
lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		  const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the batch's entries are NULL");
	}
	return write_call(channel, (struct op_write){.ops = ops, .count = count}, opts, cb_fn,
			  cb_arg);
}

static int
sync_start(struct op *op, const struct call *call)
{
	op->sync_seq = op->result.version = op->store->buffer.written.seq;
	op_finish(op, 0);
	return 0;
}

int
lwckv_sync(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	return channel_call(channel, &(struct call){sync_start, false, cb_fn, cb_arg});
}

int
store_await_drain(struct lwckv_store *store, uint64_t horizon)
{
	const struct compactor *compactor = &store->compactor;

	if (!buffer_has_runs_before(&store->buffer, horizon)) {
		return STEP_NEXT;
	}
	if (compactor->rc != 0) {
		return fail(compactor->rc, "cannot flush: %s", compactor->cause);
	}
	if (compactor->stuck) {
		return fail(-ENOSPC, "cannot flush: the device has no room for what PM holds");
	}
	return STEP_BLOCKED;
}

static int
flush_await(struct flow *flow)
{
	return store_await_drain(op_of(flow)->store, op_of(flow)->flush_horizon);
}

static const struct step g_flush_steps[] = {
	{"wait for the runs to leave PM", flush_await},
	{},
};

static void
flush_done(struct flow *flow, int rc)
{
	op_finish(op_of(flow), rc);
}

static int
flush_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->sync_seq = op->result.version = store->buffer.written.seq;
	op->flush_horizon = compactor_drain(&store->compactor);
	flow_start(&op->flow, &store->queue, g_flush_steps, flush_done);
	return 0;
}

int
lwckv_flush(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	return channel_call(channel, &(struct call){flush_start, true, cb_fn, cb_arg});
}
