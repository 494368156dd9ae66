/* SPDX-License-Identifier: BSD-3-Clause */

/* One operation, from its call to its callback. */

#ifndef LWCKV_STORE_OP_H
#define LWCKV_STORE_OP_H

#include "store/store.h"

struct op_write {
	const struct lwckv_batch_op *ops;
	uint32_t count;
	uint32_t puts;
	/* Of keys and values. */
	uint64_t bytes;
	struct lwckv_write_opts opts;
	/* `ops` of a put or a delete. */
	struct lwckv_batch_op only;
};

struct op_get {
	struct key key;
	uint64_t hash;
	const struct iovec *value;
	int value_count;
	uint64_t offset;
	uint8_t *buffer;
	uint8_t *window;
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

int op_begin(struct lwckv_channel *channel, bool writing, lwckv_op_fn cb_fn, void *cb_arg,
	     struct op **op);

/* Takes back an operation whose call is failing. Returns rc. */
int op_refuse(struct op *op, int rc);

/* Queues the callback, with the current cause if rc is an error. */
void op_finish(struct op *op, int rc);

/* A read must not show a write that its writer still waits for, and power loss could take back. */
static inline void
op_await_writers(struct op *op, uint64_t seq)
{
	op->sync_seq = spdk_min(seq, op->store->buffer.wanted_seq);
}

int op_check_key(const void *key, size_t key_len);

/* Lets the waiting writes in, as far as there is room. */
void write_admit_waiting(struct lwckv_store *store);

/* Adds a damaged range, in which an empty key is no bound, to a verify's result, or sets `more`. */
void verify_note(struct op *op, struct key lower, struct key upper);

void scan_pool_init(struct lwckv_store *store);

#endif
