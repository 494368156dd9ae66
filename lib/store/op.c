/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of an operation. */

#include "store/op.h"

#include "spdk/env.h"

int
op_queue_is_full(void)
{
	return fail(-ENOMEM, "%u operations are in flight: retry when one has completed",
		    LWCKV_QUEUE_DEPTH);
}

int
op_spawn(struct lwckv_store *store, const struct call *call)
{
	struct op *op = pool_take(&store->ops.pool);

	op->store = store;
	op->cb_fn = call->cb_fn;
	op->cb_arg = call->cb_arg;
	op->kind = call->kind;
	op->start_ticks = spdk_get_ticks();
	op->sync_seq = op->expired_ms = 0;
	op->nosync = false;
	op->internal = call->internal;
	op->owner = call->owner;
	op->result = (struct lwckv_result){};
	trace_op(TRACE_START, op, call->kind);

	int rc = call->start(op, call);

	if (rc != 0) {
		trace_op(TRACE_DONE, op, rc);
		pool_put(&store->ops.pool, op);
	}
	store->ops.internal += rc == 0 && call->internal;
	return rc;
}

int
op_start(struct lwckv_store *store, const struct call *call)
{
	if (spdk_unlikely(atomic_load_explicit(&store->options_changed, memory_order_relaxed)) &&
	    store->serving) {
		store_take_options(store);
	}

	int rc = store_check(store, call->writing);

	if (rc != 0 || !op_has_room(store, store->ops.promised + call->parts + 1)) {
		return rc != 0 ? rc : op_queue_is_full();
	}
	return op_spawn(store, call);
}

void
op_flow_done(struct flow *flow, int rc)
{
	op_finish(op_of(flow), rc);
}

int
op_check_iovs(const struct iovec *iov, int count)
{
	return count < 0 || (count > 0 && iov == NULL)
		       ? fail(-EINVAL, "the value's iovecs are NULL, or their count is negative")
		       : 0;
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

/* A store that cannot commit answers without. */
static uint64_t
op_secure_ms(const struct lwckv_store *store)
{
	return store->health.rc == 0 ? store->clock.stored_ms : LWCKV_TIME_MS_MAX * 2;
}

static void
op_queue(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct log *log = &store->buffer.log;
	bool unsynced = op->sync_seq > (op->nosync ? log->nosync_seq : log->durable.seq);

	if (spdk_unlikely(op->internal)) {
		if (op->owner != NULL) {
			op->owner->expired_ms = spdk_max(op->owner->expired_ms, op->expired_ms);
		}
		unsynced = false;
	} else if (spdk_unlikely(op->expired_ms != 0) && op->expired_ms > op_secure_ms(store)) {
		unsynced = !clock_secure(&store->clock, op->expired_ms);
	}
	if (unsynced) {
		log_want(log, op->nosync ? 0 : op->sync_seq);
		STAILQ_INSERT_TAIL(&store->ops.unsynced, op, link);
	} else {
		STAILQ_INSERT_TAIL(&store->ops.finished, op, link);
	}
}

void
op_answer(struct op *op, int rc)
{
	op->rc = rc;
	if (rc != 0 && rc != -ENOENT) {
		op->rc = device_public_error(rc);
		op->store->ops.counts.damage_errors += rc == -EBADMSG;
		snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
	}
	op_queue(op);
}

void
op_finish(struct op *op, int rc)
{
	if (rc != 0 && rc != -ENOENT) {
		op->sync_seq = op->expired_ms = 0;
	}
	op_answer(op, rc);
}

void
op_persist_all(struct lwckv_store *store)
{
	struct op_list unsynced = STAILQ_HEAD_INITIALIZER(unsynced);
	struct log *log = &store->buffer.log;
	int rc = store->torn ? fail(-EIO, "%s", store->reason) : log_persist(log);
	uint64_t reached = log->durable.seq + log->nosync_seq + op_secure_ms(store) +
			   store->sched.shop.committer.applied;

	if (rc != 0) {
		health_fail(&store->health, rc);
		log->wanted_seq = 0;
	} else if (store->ops.checked == reached) {
		return;
	}
	store->ops.checked = reached;
	STAILQ_CONCAT(&unsynced, &store->ops.unsynced);
	while (!STAILQ_EMPTY(&unsynced)) {
		struct op *op = STAILQ_FIRST(&unsynced);

		STAILQ_REMOVE_HEAD(&unsynced, link);
		if (rc != 0) {
			op_finish(op, rc);
		} else {
			op_queue(op);
		}
	}
}

bool
op_call_back_all(struct lwckv_store *store)
{
	struct op_list finished = STAILQ_HEAD_INITIALIZER(finished);
	bool busy = !STAILQ_EMPTY(&store->ops.finished);

	uint64_t now = busy ? spdk_get_ticks() : 0;

	STAILQ_CONCAT(&finished, &store->ops.finished);
	while (!STAILQ_EMPTY(&finished)) {
		struct op *op = STAILQ_FIRST(&finished);
		struct lwckv_result result = op->result;

		STAILQ_REMOVE_HEAD(&finished, link);
		if (op->rc == -ENOENT) {
			cause_set_literal("there is no such key");
		} else if (op->rc != 0) {
			cause_set("%s", op->flow.cause);
		}
		latency_note(&store->ops.latencies, op->kind, now - op->start_ticks);
		trace_op(TRACE_DONE, op, op->rc);
		store->ops.internal -= op->internal;
		/* Free first, so that the callback can start the next one at full depth. */
		pool_put(&store->ops.pool, op);
		op->cb_fn(op->cb_arg, op->rc, &result);
	}
	return busy;
}

int
opts_check_unused(const void *bytes, size_t count)
{
	uint8_t set = 0;

	for (size_t i = 0; i < count; i++) {
		set |= ((const uint8_t *)bytes)[i];
	}
	return set == 0 ? 0
			: fail(-EINVAL, "a reserved field is set, or one that this release of "
					"lwckv does not know");
}

void
struct_export(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, spdk_min(to_size, from_size));
}

void
operations_init(struct operations *ops)
{
	*ops = (struct operations){};
	STAILQ_INIT(&ops->unsynced);
	STAILQ_INIT(&ops->finished);
}

void
operations_allocate(struct lwckv_store *store, struct arena *arena)
{
	pool_init(&store->ops.pool, arena, LWCKV_QUEUE_DEPTH + OP_SPARE, sizeof(struct op));
	latency_init(&store->ops.latencies, arena);
}
