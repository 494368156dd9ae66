/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes PM and the store's memory resident, on the helper, so that the reactor takes no page fault.
 */

#include "lifecycle/lifecycle.h"

/* Of one call on the helper, which syncs wait behind. */
#define WARM_CALL_BYTES (4U << 20)

static int
warm_blocking(struct offload_call *call)
{
	struct warming *warming = SPDK_CONTAINEROF(call, struct warming, call);
	struct lwckv_store *store = SPDK_CONTAINEROF(warming, struct lwckv_store, life.warming);
	uint64_t left = store->pm.superblock.layout.bytes - warming->pm_offset;

	if (left == 0) {
		return arena_warm(&store->arena, &warming->arena, WARM_CALL_BYTES);
	}
	pm_file_warm(&store->pm.file, warming->pm_offset, spdk_min(left, WARM_CALL_BYTES));
	warming->pm_offset += spdk_min(left, WARM_CALL_BYTES);
	return 1;
}

static void
warm_done(struct offload_call *call, int more)
{
	struct lwckv_store *store = SPDK_CONTAINEROF(call, struct lwckv_store, life.warming.call);

	store->life.warming.running = false;
	if (more && store->state <= LWCKV_STATE_READ_ONLY) {
		warm_start(store);
	}
}

void
warm_start(struct lwckv_store *store)
{
	if (store->life.warming.running) {
		return;
	}
	store->life.warming.running = true;
	store->life.warming.call.fn = warm_blocking;
	store->life.warming.call.done = warm_done;
	offload_submit(store->pm.helper, &store->life.warming.call);
}
