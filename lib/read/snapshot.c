/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations that make, release and list snapshots. */

#include "read/read.h"

#include "spdk/env.h"

int
snapshot_create_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;

	op->result.version = store->buffer.log.written.seq;

	int rc = snapshot_create(&store->mvcc, op->result.version, call->number,
				 store_live_charge(store), &op->result.snapshot);

	if (rc == 0) {
		op->result.time_ms = store->clock.stored_ms != 0 ? store->clock.now_ms : 0;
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

int
snapshot_list_start(struct op *op, const struct call *call)
{
	const struct mvcc *mvcc = &op->store->mvcc;
	struct lwckv_snapshot *list = call->list.array;
	uint64_t hz = spdk_get_ticks_hz();

	for (const struct snapshot *snapshot = mvcc->snapshots;
	     snapshot < mvcc->snapshots + mvcc->snapshot_count; snapshot++) {
		list[op->result.count++] = (struct lwckv_snapshot){
			snapshot->id, snapshot->view.seq, snapshot->view.time_ms,
			snapshot->lease_ticks / hz,
			(spdk_get_ticks() - snapshot->used_ticks) / (hz / 1000)};
	}
	op_finish(op, 0);
	return 0;
}
