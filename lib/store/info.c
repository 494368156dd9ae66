/* SPDX-License-Identifier: BSD-3-Clause */

/* What a store says about itself. */

#include "store/store.h"

static const enum lwckv_pm_kind g_pm_kinds[] = {
	[PM_DAX] = LWCKV_PM_DAX,
	[PM_FILE] = LWCKV_PM_FILE,
	[PM_VOLATILE] = LWCKV_PM_VOLATILE,
};

const char *
lwckv_state_name(enum lwckv_state state)
{
	static const char *const names[] = {"waiting",	 "recovering", "online",
					    "read_only", "failed",     "closing"};

	return state < SPDK_COUNTOF(names) ? names[state] : "unknown";
}

const char *
lwckv_pm_kind_name(enum lwckv_pm_kind kind)
{
	static const char *const names[] = {"unknown", "dax", "file", "volatile"};

	return names[kind < SPDK_COUNTOF(names) ? kind : LWCKV_PM_UNKNOWN];
}

void
lwckv_get_info(struct lwckv_store *store, struct lwckv_store_info *result, size_t info_size)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	struct lwckv_store_info info = {
		.name = store->opts.name,
		.uuid = store->uuid[0] != '\0' ? store->uuid : store->opts.uuid,
		.bdev_name = store->opts.bdev_name,
		.pm_path = store->opts.pm_path,
		.reason = store->reason,
		.state = store->state,
		.read_only = store->opts.read_only,
	};

	if (store->serving) {
		info.pm_kind = g_pm_kinds[store->pm.file.kind];
		info.capacity_bytes = geometry->capacity_bytes;
		info.used_bytes = (uint64_t)spdk_max(store->manifest.shape.live_charge, 0) +
				  store->buffer.charge;
		info.max_value_bytes = VALUE_BYTES_MAX;
		info.max_batch_bytes = store_batch_bytes_max(store);
		info.pm_size_bytes = store->pm.superblock.layout.bytes;
		info.zone_size_bytes = geometry->zone_bytes;
	}
	struct_export(result, info_size, &info, sizeof(info));
}

static void
stats_add_jobs(struct lwckv_stats *stats, const struct compactor *compactor)
{
	const struct compactor_counters *counters = &compactor->counters;

	stats->flushes = counters->jobs[JOB_FLUSH];
	stats->push_downs = counters->jobs[JOB_PUSH_DOWN];
	stats->rewrites = counters->jobs[JOB_REWRITE];
	stats->joins = counters->jobs[JOB_JOIN];
	stats->cleanings = counters->jobs[JOB_CLEAN];
	stats->divisions = counters->divisions;
	stats->balances = counters->balances;
	stats->commits = counters->commits;
	stats->flush_bytes = counters->written_bytes[JOB_FLUSH];
	stats->push_down_bytes = counters->written_bytes[JOB_PUSH_DOWN];
	stats->rewrite_bytes = counters->written_bytes[JOB_REWRITE];
	stats->cleaning_bytes = counters->written_bytes[JOB_CLEAN];
	stats->jobs_running = plan_running(&compactor->inputs);
}

int
lwckv_get_stats(struct lwckv_store *store, struct lwckv_stats *result, size_t stats_size)
{
	const struct device_counters *device = &store->device.counters;
	const struct shape *shape = &store->manifest.shape;
	const struct chunk_pool *chunks = &store->chunks;
	struct lwckv_stats stats = store->counts;
	int rc = store_check(store, false);

	if (rc != 0) {
		return rc;
	}
	stats.device_reads = device->reads;
	stats.device_read_bytes = device->read_bytes;
	stats.device_writes = device->writes;
	stats.device_write_bytes = device->written_bytes;
	stats.device_flushes = device->flushes;
	stats.pm_write_bytes = store->pm.written_bytes;
	stats.metadata_misses = store->dtables.metadata.misses;
	stats.seals = store->buffer.pool.seals;
	stats_add_jobs(&stats, &store->compactor);
	stats.pm_used_bytes = (uint64_t)(chunks->count - chunks->free) * chunks->chunk_bytes;
	stats.pm_metadata_bytes =
		(uint64_t)store->dtables.metadata.chunk_count * chunks->chunk_bytes;
	stats.partitions = store->buffer.radix.count;
	stats.levels = shape->geometry->levels;
	stats.tables = shape->tables.count - shape->tables.free;
	stats.segments = shape->segments.count - shape->segments.free;
	stats.lost_ranges = shape->losses->count;
	stats.zones = store->zones.count;
	stats.empty_zones = store->zones.empty_count;
	struct_export(result, stats_size, &stats, sizeof(stats));
	return 0;
}
