/* SPDX-License-Identifier: BSD-3-Clause */

/* Moves the version on, for a restore. A commit makes the jump, so that the device knows of it. */

#include "write/write.h"

static int
advance_await_commit(struct flow *flow)
{
	const struct lwckv_store *store = op_of(flow)->store;
	int rc = health_check(&store->health);

	return rc == 0 && store->sched.shop.committer.advance_seq != 0 ? STEP_BLOCKED : rc;
}

static const struct step g_advance_steps[] = {
	{"wait for the commit", advance_await_commit},
	{},
};

int
advance_start(struct op *op, const struct call *call)
{
	struct committer *committer = &op->store->sched.shop.committer;
	uint64_t written_seq = op->store->buffer.log.written.seq;

	if (call->number > written_seq) {
		committer->advance_seq = spdk_max(committer->advance_seq, call->number);
	}
	op->sync_seq = op->result.version = spdk_max(written_seq, call->number);
	flow_start(&op->flow, &op->store->queue, g_advance_steps, op_flow_done);
	return 0;
}
