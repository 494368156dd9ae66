/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations that make and release snapshots. */

#include "read/read.h"

int
snapshot_create_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->result.version = store->buffer.log.written.seq;

	int rc = snapshot_create(&store->mvcc, op->result.version, call->number,
				 store_live_charge(store), &op->result.snapshot);

	if (rc == 0) {
		op_finish(op, 0);
	}
	return rc;
}

int
snapshot_release_start(struct op *op, const struct call *call)
{
	op_finish(op, snapshot_release(&op->store->mvcc, call->number));
	return 0;
}
