/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that make and release snapshots. */

#include "store/op.h"

static int
snapshot_create_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->result.version = store->buffer.written.seq;

	int rc = snapshot_create(&store->mvcc, op->result.version, call->number,
				 store_live_charge(store), &op->result.snapshot);

	if (rc == 0) {
		op_finish(op, 0);
	}
	return rc;
}

static int
snapshot_release_start(struct op *op, const struct call *call)
{
	op_finish(op, snapshot_release(&op->store->mvcc, call->number));
	return 0;
}

int
lwckv_create_snapshot(struct lwckv_channel *channel, const struct lwckv_snapshot_opts *their_opts,
		      lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_snapshot_opts opts;

	lwckv_snapshot_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	return rc != 0 ? rc
		       : channel_call(channel, &(struct call){snapshot_create_start, false, cb_fn,
							      cb_arg, .number = opts.lease_sec});
}

int
lwckv_release_snapshot(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
		       void *cb_arg)
{
	return channel_call(channel, &(struct call){snapshot_release_start, false, cb_fn, cb_arg,
						    .number = snapshot});
}
