/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes the buffer and the store's memory resident, on the helper, so that the reactor takes few
 * page faults. A PM file has its memory already. DRAM is taken only a little ahead of need.
 */

#include "lifecycle/lifecycle.h"

/* Of one call on the helper, which syncs wait behind. */
#define WARM_CALL_BYTES (4U << 20)
/* A buffer in DRAM is warmed as far again as it is used, up to this much. */
#define WARM_AHEAD_BYTES (32U << 20)
/* The rest of the memory is warmed once this part of the buffer is used. */
#define WARM_JOBS_SHARE 64U

static uint64_t
warm_used_bytes(const struct lwckv_store *store)
{
	return (uint64_t)(store->chunks.count - store->chunks.free) * store->chunks.chunk_bytes;
}

/* Chunks are first taken in the order of their places. */
static uint64_t
warm_buffer_end(const struct lwckv_store *store)
{
	uint64_t used = warm_used_bytes(store), bytes = store->pm.superblock.layout.bytes;

	return store->pm.file.kind == PM_NONE
		       ? spdk_min(round_down(used + spdk_min(used, WARM_AHEAD_BYTES),
					     WARM_CALL_BYTES),
				  bytes)
		       : bytes;
}

static int
warm_buffer(struct offload_call *call)
{
	struct lwckv_store *store = SPDK_CONTAINEROF(call, struct lwckv_store, life.warming.call);
	struct warming *warming = &store->life.warming;
	uint64_t bytes =
		spdk_min(store->pm.superblock.layout.bytes - warming->pm_offset, WARM_CALL_BYTES);

	pm_file_warm(&store->pm.file, warming->pm_offset, bytes);
	warming->pm_offset += bytes;
	return 0;
}

static int
warm_arena(struct offload_call *call)
{
	struct lwckv_store *store = SPDK_CONTAINEROF(call, struct lwckv_store, life.warming.call);

	store->life.warming.arena_is_warm =
		!arena_warm(&store->arena, &store->life.warming.arena, WARM_CALL_BYTES);
	return 0;
}

static void
warm_done(struct offload_call *call, int rc)
{
	struct lwckv_store *store = SPDK_CONTAINEROF(call, struct lwckv_store, life.warming.call);

	store->life.warming.running = false;
}

void
warm_poll(struct lwckv_store *store)
{
	struct warming *warming = &store->life.warming;

	if (warming->running || store->state > LWCKV_STATE_READ_ONLY) {
		return;
	}
	/* What the reactor has reached first is resident. */
	if (store->pm.file.kind == PM_NONE) {
		warming->pm_offset = spdk_max(warming->pm_offset,
					      round_up(warm_used_bytes(store), WARM_CALL_BYTES));
	}
	if (warming->pm_offset < warm_buffer_end(store)) {
		warming->call.fn = warm_buffer;
	} else if (!warming->arena_is_warm &&
		   warm_used_bytes(store) > store->pm.superblock.layout.bytes / WARM_JOBS_SHARE) {
		warming->call.fn = warm_arena;
	} else {
		return;
	}
	warming->running = true;
	warming->call.done = warm_done;
	offload_submit(store->pm.helper, &warming->call);
}
