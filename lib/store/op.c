/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of an operation, and the poller that moves everything on. */

#include "store/op.h"

#include "spdk/log.h"

int
op_begin(struct lwckv_channel *channel, bool writing, lwckv_op_fn cb_fn, void *cb_arg,
	 struct op **result)
{
	struct lwckv_store *store = channel->store;
	int rc = spdk_likely(store->state == LWCKV_STATE_ONLINE) ? 0 : store_check(store, writing);

	assert(spdk_get_thread() == store->thread);
	if (rc != 0) {
		return rc;
	}
	if (cb_fn == NULL) {
		return fail(-EINVAL, "the callback is NULL");
	}
	if (store->ops.free == 0) {
		return fail(-ENOMEM, "%u operations are in flight: retry when one has completed",
			    LWCKV_QUEUE_DEPTH);
	}

	struct op *op = pool_take(&store->ops);

	op->store = store;
	op->cb_fn = cb_fn;
	op->cb_arg = cb_arg;
	op->sync_seq = 0;
	op->result = (struct lwckv_result){};
	*result = op;
	return 0;
}

int
op_refuse(struct op *op, int rc)
{
	pool_put(&op->store->ops, op);
	return rc;
}

int
op_check_key(const void *key, size_t key_len)
{
	if (key == NULL || key_len == 0) {
		return fail(-EINVAL, "the key is empty: keys are 1 to %u bytes", KEY_BYTES_MAX);
	}
	if (key_len > KEY_BYTES_MAX) {
		return fail(-E2BIG, "the key has %zu bytes: the limit is %u", key_len,
			    KEY_BYTES_MAX);
	}
	return 0;
}

void
op_finish(struct op *op, int rc)
{
	struct lwckv_store *store = op->store;

	op->rc = rc;
	if (rc != 0 && rc != -ENOENT) {
		snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
		op->sync_seq = 0;
	}
	if (op->sync_seq > store->buffer.durable.seq) {
		buffer_want_durable(&store->buffer, op->sync_seq);
		STAILQ_INSERT_TAIL(&store->unsynced, op, link);
	} else {
		STAILQ_INSERT_TAIL(&store->finished, op, link);
	}
}

/* Makes the last turn's writes durable with one fence or sync, and releases who waited for that. */
static void
store_persist(struct lwckv_store *store)
{
	struct op_list unsynced = STAILQ_HEAD_INITIALIZER(unsynced);
	struct buffer *buffer = &store->buffer;
	int rc = store->torn ? fail(-EIO, "%s", store->reason) : buffer_persist(buffer);

	if (rc != 0) {
		compactor_fail(&store->compactor, rc);
		buffer->wanted_seq = 0;
	} else if (store->checked_seq == buffer->durable.seq) {
		return;
	}
	store->checked_seq = buffer->durable.seq;
	STAILQ_CONCAT(&unsynced, &store->unsynced);
	while (!STAILQ_EMPTY(&unsynced)) {
		struct op *op = STAILQ_FIRST(&unsynced);

		STAILQ_REMOVE_HEAD(&unsynced, link);
		op_finish(op, rc != 0 ? rc : op->rc);
	}
}

static bool
store_call_back(struct lwckv_store *store)
{
	struct op_list finished = STAILQ_HEAD_INITIALIZER(finished);
	bool busy = !STAILQ_EMPTY(&store->finished);

	STAILQ_CONCAT(&finished, &store->finished);
	while (!STAILQ_EMPTY(&finished)) {
		struct op *op = STAILQ_FIRST(&finished);
		struct lwckv_result result = op->result;

		STAILQ_REMOVE_HEAD(&finished, link);
		if (op->rc == -ENOENT) {
			cause_set_literal("there is no such key");
		} else if (op->rc != 0) {
			cause_set("%s", op->flow.cause);
		}
		/* Free first, so that the callback can start the next one at full depth. */
		pool_put(&store->ops, op);
		op->cb_fn(op->cb_arg, op->rc, &result);
	}
	return busy;
}

static void
store_watch(struct lwckv_store *store)
{
	struct compactor *compactor = &store->compactor;

	if (store->zones.rc != 0 && compactor->rc == 0) {
		compactor_fail(compactor, fail(store->zones.rc, "%s", store->zones.cause));
	}
	if (store->state != LWCKV_STATE_ONLINE && store->state != LWCKV_STATE_READ_ONLY) {
		return;
	}
	if (device_check(&store->device) != 0) {
		store_fail(store, -EIO);
	} else if (pm_check(&store->pm) != 0) {
		store->torn = true;
		store_fail(store, -EIO);
	} else if (compactor->rc != 0 && store->state == LWCKV_STATE_ONLINE) {
		store->state = LWCKV_STATE_READ_ONLY;
		snprintf(store->reason, sizeof(store->reason), "%s", compactor->cause);
		SPDK_ERRLOG("store '%s' is read-only: %s\n", store->opts.name, store->reason);
	}
}

int
store_poll(void *arg)
{
	struct lwckv_store *store = arg;
	/* Closing ends inside this poll, and the store must outlast it. */
	struct lwckv_channel *channel = &store->channel;
	bool busy = pm_poll(&store->pm);

	channel->refs++;
	busy |= device_poll(&store->device);
	busy |= flow_queue_run(&store->queue);
	if (store->zones_started && store->compactor.rc == 0) {
		busy |= zones_poll(&store->zones);
	}
	if (store->serving) {
		store_watch(store);
		write_admit_waiting(store);
		store_persist(store);
		busy |= store_call_back(store);
		busy |= compactor_poll(&store->compactor);
	}
	if (spdk_unlikely(store->state != store->announced_state) && !store->closed &&
	    store->open_fn == NULL) {
		store->announced_state = store->state;
		if (store->opts.event_fn != NULL) {
			store->opts.event_fn(store->opts.event_arg, store, store->state);
		}
	}
	if (spdk_unlikely(store->state >= LWCKV_STATE_FAILED) && !store->closed) {
		store_wind_down(store);
	}
	lwckv_put_channel(channel);
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}
