/* SPDX-License-Identifier: BSD-3-Clause */

/* One operation, from its call to its callback. */

#ifndef LWCKV_STORE_OP_H
#define LWCKV_STORE_OP_H

#include "store/store.h"

struct op_write {
	/* NULL for a put or a delete, whose one entry is `only`. */
	const struct lwckv_batch_op *ops;
	size_t count;
	uint32_t puts;
	/* Of keys and values. */
	uint64_t bytes;
	struct lwckv_write_opts opts;
	struct lwckv_batch_op only;
};

struct get_args {
	struct key key;
	const struct iovec *value;
	int value_count;
	uint64_t offset;
};

struct op_get {
	struct get_args args;
	uint64_t hash;
	uint8_t *buffer;
	uint8_t *window;
	/* It gets a copy in PM, unless a commit since this one may have taken a newer version away.
	 */
	bool earned_copy;
	uint64_t commits;
	uint64_t written_seq;
	bool seeking;
	bool reading;
	struct seek seek;
	/* The segments whose filters did not rule the key out, newest first, each with a reference.
	 */
	uint32_t next;
	uint32_t count;
	struct segment *segments[LEVELS_MAX * TABLE_SEGMENTS_MAX];
};

struct op_scan {
	struct lwckv_scan_opts opts;
	/* A scan has items, and a verify ranges: `item_count` of them. */
	struct lwckv_item *items;
	struct lwckv_range *ranges;
	uint32_t item_count;
	uint8_t *buffer;
	size_t buffer_bytes;
	size_t used_bytes;
	struct scan *scan;
};

/* A call of the public API, which may travel to the store's thread before it starts. */
struct call {
	/* Has the operation call back, or returns an error. */
	int (*start)(struct op *op, const struct call *call);
	bool writing;
	lwckv_op_fn cb_fn;
	void *cb_arg;
	union {
		struct op_write write;
		struct get_args get;
		struct op_scan scan;
	};
};

struct op {
	STAILQ_ENTRY(op) link;
	struct lwckv_store *store;
	lwckv_op_fn cb_fn;
	void *cb_arg;
	int rc;
	/* The callback waits until this is durable. */
	uint64_t sync_seq;
	struct lwckv_result result;
	union {
		struct op_write write;
		struct op_get get;
		struct op_scan scan;
		uint64_t flush_horizon;
	};
	/* Its cause is the operation's, whether or not that runs as a flow. */
	struct flow flow;
};

static inline struct op *
op_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct op, flow);
}

/* On the store's thread. */
int op_start(struct lwckv_store *store, const struct call *call);

/* On any other. */
int channel_send(struct lwckv_channel *channel, const struct call *call);

static inline int
channel_call(struct lwckv_channel *channel, const struct call *call)
{
	assert(spdk_get_thread() == channel->thread);
	if (call->cb_fn == NULL) {
		return fail(-EINVAL, "the callback is NULL");
	}
	return channel->poller == NULL ? op_start(channel->store, call)
				       : channel_send(channel, call);
}

/* Returns -ENOMEM, with the cause. */
int op_queue_is_full(void);

/* Makes the last turn's writes durable, and then the callbacks that are due. */
void op_persist_all(struct lwckv_store *store);
bool op_call_back_all(struct lwckv_store *store);

/* Queues the callback, with the current cause if rc is an error. */
void op_finish(struct op *op, int rc);

/* A read must not show a write that its writer still waits for, and power loss could take back. */
static inline void
op_await_writers(struct op *op, uint64_t seq)
{
	op->sync_seq = spdk_min(seq, op->store->buffer.wanted_seq);
}

int op_check_key(const void *key, size_t key_len);

/* Returns 0 if the write may go in now, STEP_BLOCKED, or an error. */
int admit_write(struct op *op);

/* In every poll. */
void admit_keep_pace(struct lwckv_store *store);

static inline uint64_t
write_charge(const struct op_write *write)
{
	return write->bytes + (uint64_t)write->count * RECORD_CHARGE_BYTES;
}

/* Lets the waiting writes in, as far as there is room. */
void write_admit_waiting(struct lwckv_store *store);

/* Adds a damaged range, in which an empty key is no bound, to a verify's result, or sets `more`. */
void verify_note(struct op *op, struct key lower, struct key upper);

void scan_pool_init(struct lwckv_store *store, uint32_t count, struct arena *arena);

#endif
