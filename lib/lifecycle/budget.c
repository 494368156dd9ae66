/* SPDX-License-Identifier: BSD-3-Clause */

/* The store's memory: all is taken at the open, within the ceiling. */

#include "lifecycle/lifecycle.h"

#define BUDGET_THRIFT_MAX 4U
/* One job for so much PM; one seek buffer; one hot copy. */
#define BUDGET_JOB_PM_BYTES (4U << 20)
#define BUDGET_SEEK_PM_BYTES (256U << 10)
#define BUDGET_HOT_PM_BYTES 256U
#define BUDGET_SPANS 8U
/* A read of a value table skips up to this much. */
#define BUDGET_GAP_BYTES (32U << 10)

static void
budget_forget_segment(void *arg, const struct segment *segment)
{
	struct dtables *dtables = arg;

	metadata_forget(&dtables->metadata, &segment->info);
	blocks_forget(&dtables->blocks, &segment->info);
}

static void
budget_take_buffers(struct lwckv_store *store, uint32_t thrift, struct arena *arena)
{
	const struct geometry *geometry = store->manifest.shape.geometry;
	struct dtables *dtables = &store->dtables;
	uint64_t pm_bytes = store->pm.superblock.layout.bytes;
	uint32_t has_device = store_device_count(store) > 0;

	pool_init_dma(
		&dtables->seek_buffers, arena,
		has_device * ((uint32_t)clamp(pm_bytes / BUDGET_SEEK_PM_BYTES, 128, 256) >> thrift),
		SEEK_BUFFER_BYTES);
	/* Enough for a scan through every level, and a merge beside it. */
	pool_init_dma(&dtables->windows, arena,
		      has_device * (geometry->levels + (thrift < 2)) * TABLE_SEGMENTS_MAX,
		      WINDOW_BYTES + (geometry->codec != CODEC_NONE ? WINDOW_DATA_BYTES : 0));
	codec_init(&dtables->codec, geometry->codec, BLOCK_DATA_BYTES_MAX, false, arena);
	store->fetcher = (struct fetcher){
		.zones = store->manifest.shape.values.zones,
		.pools = {&dtables->seek_buffers, &dtables->windows, &store->fetcher.spans},
		.gap_bytes = BUDGET_GAP_BYTES};
	pool_init_dma(&store->fetcher.spans, arena,
		      has_device * spdk_max(BUDGET_SPANS >> thrift, 1U), FETCH_SPAN_BYTES);
}

/* Each degree of thrift halves what only buys speed. */
static void
budget_take(struct lwckv_store *store, uint32_t thrift, struct arena *arena)
{
	struct shape *shape = &store->manifest.shape;
	struct dtables *dtables = &store->dtables;
	uint64_t pm_bytes = store->pm.superblock.layout.bytes;
	uint32_t has_device = store_device_count(store) > 0;
	uint64_t jobs = clamp(pm_bytes / BUDGET_JOB_PM_BYTES, 6, SCHED_JOBS_MAX) >> thrift;

	shape->pm_bytes = pm_bytes;
	chunk_pool_init(&store->chunks, &store->pm, arena);
	buffer_init(&store->buffer, &store->chunks,
		    spdk_min(shape->geometry->table_bytes / 2, pm_bytes / 8),
		    (uint32_t)spdk_min(pm_bytes / BUDGET_HOT_PM_BYTES >> thrift, UINT32_MAX / 2),
		    arena);
	wal_init(&store->wal, &store->buffer.log, &store->manifest, &store->health, arena);
	dtables->zones = store->zones;
	metadata_init(&dtables->metadata, &store->chunks,
		      has_device * (store->chunks.count >> thrift / 2),
		      store_spare_chunks(store) / 2, arena);
	blocks_init(&dtables->blocks, &store->chunks,
		    has_device * (store->chunks.count >> thrift / 2), arena);
	budget_take_buffers(store, thrift, arena);
	orders_init(&store->orders, shape, arena);
	space_init(&store->space);
	store->mvcc = (struct mvcc){store->opts.name, shape, &store->clock};
	voids_init(&store->voids, arena);
	sched_init(&store->sched,
		   &(struct workshop){shape, &store->buffer, dtables, &store->fetcher,
				      &store->orders, &store->health, &store->mvcc, &store->space,
				      &store->throttle},
		   &store->manifest, (uint32_t)spdk_max(jobs, 2U), arena);
	operations_allocate(store, arena);
	readers_init(store, spdk_max(VIEWS_SCANS_MAX >> thrift, 1U), arena);
	census_init(store, arena);
	writers_allocate(store, thrift, arena);
	shape->on_free = budget_forget_segment;
	shape->on_free_arg = dtables;
}

/* Finds the least thrift that stays within the ceiling. */
static int
budget_fit(struct lwckv_store *store, uint32_t *thrift, struct lwckv_plan *plan)
{
	for (*thrift = 0; *thrift <= BUDGET_THRIFT_MAX; ++*thrift) {
		struct arena arena = {.measuring = true};

		budget_take(store, *thrift, &arena);
		plan->memory_bytes = store->arena.bytes + arena.bytes;
		plan->dma_bytes = store->arena.dma_bytes + arena.dma_bytes;

		int rc = arena.rc;

		arena_free(&arena);
		if (rc != 0 || store->opts.memory_bytes == 0 ||
		    plan->memory_bytes <= store->opts.memory_bytes) {
			return rc;
		}
	}
	return fail(-EINVAL, "this store needs a memory_mb of %" PRIu64 " at least",
		    (plan->memory_bytes >> 20) + 1);
}

int
budget_plan(struct lwckv_store *store, struct lwckv_plan *plan)
{
	return budget_fit(store, &(uint32_t){0}, plan);
}

int
budget_allocate(struct lwckv_store *store)
{
	uint32_t thrift = 0;
	int rc = store->opts.memory_bytes != 0 ? budget_fit(store, &thrift, &(struct lwckv_plan){})
					       : 0;

	if (rc == 0) {
		budget_take(store, thrift, &store->arena);
	}
	return rc != 0 ? rc : store->arena.rc;
}
