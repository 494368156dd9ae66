/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts, deletes and batches: their checks, their admission, and the sync and flush that follow. */

#include "store/op.h"

/* Puts fail once the device's live data is over the first. With PM's it stays under the second. */
#define WRITE_FULL_PERCENT 102
#define WRITE_CEILING_PERCENT 104
#define WRITE_RESERVE_PERCENT 108
#define WRITE_RESERVE_BYTES (64U << 10)

static uint64_t
write_charge(const struct op_write *write)
{
	return write->bytes + (uint64_t)write->count * RECORD_CHARGE_BYTES;
}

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
write_check(struct op *op, const struct lwckv_batch_op *ops, size_t count)
{
	struct op_write *write = &op->write;
	uint64_t limit = store_batch_bytes_max(op->store);

	write->ops = ops;
	write->count = write->puts = 0;
	write->bytes = 0;
	for (; write->count < count && write_charge(write) <= limit; write->count++) {
		int rc = write_check_entry(write, &ops[write->count]);

		if (rc != 0) {
			return count == 1 ? rc
					  : fail(rc, "entry %u: %s", write->count, cause_get());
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

static int
write_check_capacity(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct op_write *write = &op->write;
	const struct buffer *buffer = &store->buffer;
	uint64_t capacity = store->manifest.superblock.geometry.capacity_bytes;
	uint64_t live = (uint64_t)spdk_max(store->manifest.shape.live_charge, 0);
	bool reserve = write->opts.use_reserve && write->bytes <= WRITE_RESERVE_BYTES;
	uint64_t ceiling =
		capacity / 100 * (reserve ? WRITE_RESERVE_PERCENT : WRITE_CEILING_PERCENT);

	if (write->puts == 0 || live + buffer->charge + write_charge(write) <= ceiling) {
		return 0;
	}
	/* Only a flush tells how much of PM's data replaces what the device has. */
	if (!TAILQ_EMPTY(&buffer->runs) &&
	    (buffer->tombstones > 0 || live <= capacity / 100 * WRITE_FULL_PERCENT)) {
		compactor_want(&store->compactor, store->chunks.count, false);
		return STEP_BLOCKED;
	}
	compactor_want(&store->compactor, 0, true);
	if (!store->compactor.full) {
		return STEP_BLOCKED;
	}
	return fail(-ENOSPC,
		    "store '%s' is full, with %" PRIu64 " of %" PRIu64 " bytes: delete some keys",
		    store->opts.name, live + buffer->charge, capacity);
}

/* Returns 0, STEP_BLOCKED, or an error. */
static int
write_admit(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct compactor *compactor = &store->compactor;
	const struct op_write *write = &op->write;
	uint32_t spare = store_spare_chunks(store);

	if (spdk_unlikely(compactor->rc != 0)) {
		return fail(-EROFS, "store '%s' is read-only: %s", store->opts.name,
			    compactor->cause);
	}

	int rc = write_check_capacity(op);

	if (rc == 0 && !buffer_has_room(&store->buffer, write->count, write->bytes, spare)) {
		compactor_want(
			compactor,
			spare + buffer_chunks_for(&store->buffer, write->count, write->bytes),
			false);
		rc = STEP_BLOCKED;
	}
	if (rc == STEP_BLOCKED && compactor->full) {
		return fail(-ENOSPC, "store '%s' has no room on its device for what PM holds",
			    store->opts.name);
	}
	return rc;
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
	int rc = write_admit(op);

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

/* With `only`, that is the batch, and is copied. */
static int
write_submit(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
	     const struct lwckv_batch_op *only, const struct lwckv_write_opts *opts,
	     lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_store *store = channel->store;
	struct op *op;
	int rc = op_begin(channel, true, cb_fn, cb_arg, &op);

	if (rc != 0) {
		return rc;
	}
	if (only != NULL) {
		op->write.only = *only;
		ops = &op->write.only;
	}
	op->write.opts = (struct lwckv_write_opts){};
	rc = opts_copy(&op->write.opts, sizeof(op->write.opts), opts);
	if (rc != 0 || (rc = write_check(op, ops, count)) != 0) {
		return op_refuse(op, rc);
	}
	if (!STAILQ_EMPTY(&store->waiting) || !write_try(op)) {
		STAILQ_INSERT_TAIL(&store->waiting, op, link);
		store->counts.write_waits++;
	}
	return 0;
}

int
lwckv_put(struct lwckv_channel *channel, const void *key, size_t key_len, const struct iovec *value,
	  int value_count, const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {LWCKV_BATCH_PUT, value_count, value, key, key_len};

	return write_submit(channel, NULL, 1, &only, opts, cb_fn, cb_arg);
}

int
lwckv_delete(struct lwckv_channel *channel, const void *key, size_t key_len,
	     const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_batch_op only = {.type = LWCKV_BATCH_DELETE, .key = key, .key_len = key_len};

	return write_submit(channel, NULL, 1, &only, opts, cb_fn, cb_arg);
}

int
lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		  const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg)
{
	if (ops == NULL && count > 0) {
		return fail(-EINVAL, "the batch's entries are NULL");
	}
	return write_submit(channel, ops, count, NULL, opts, cb_fn, cb_arg);
}

int
lwckv_sync(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct op *op;
	int rc = op_begin(channel, false, cb_fn, cb_arg, &op);

	if (rc == 0) {
		op->sync_seq = op->result.version = op->store->buffer.written.seq;
		op_finish(op, 0);
	}
	return rc;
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
	if (compactor->full) {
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

int
lwckv_flush(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_store *store = channel->store;
	struct op *op;
	int rc = op_begin(channel, true, cb_fn, cb_arg, &op);

	if (rc == 0) {
		op->result.version = store->buffer.written.seq;
		op->flush_horizon = compactor_drain(&store->compactor);
		flow_start(&op->flow, &store->queue, g_flush_steps, flush_done);
	}
	return rc;
}
