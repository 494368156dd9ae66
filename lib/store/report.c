/* SPDX-License-Identifier: BSD-3-Clause */

/* What a store says about itself. */

#include "store/store.h"

#include "spdk/env.h"

static const enum lwckv_pm_kind g_pm_kinds[] = {
	[PM_DAX] = LWCKV_PM_DAX,
	[PM_FILE] = LWCKV_PM_FILE,
	[PM_VOLATILE] = LWCKV_PM_VOLATILE,
	[PM_NONE] = LWCKV_PM_NONE,
};

static void
info_gather(const struct lwckv_store *store, struct lwckv_store_info *info)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;

	*info = (struct lwckv_store_info){
		.name = store->opts.name,
		.bdev_name = store->opts.bdev_name,
		.capacity_bdev_name = store->opts.capacity_bdev_name,
		.log_bdev_name = store->opts.log_bdev_name,
		.emulate_pm = store->opts.emulate_pm,
		.core_mask = store->opts.core_mask,
		.pm_path = store->opts.pm_path,
		.state = store->state,
		.core = store->core,
		.read_only = store->opts.read_only,
		.memory_ceiling_bytes = store->opts.memory_bytes,
	};
	if (store->serving) {
		info->pm_kind = g_pm_kinds[store->pm.file.kind];
		info->logged = store->wal.wanted_medium != LOG_IN_PM;
		info->capacity_bytes = geometry->capacity_bytes;
		info->pinned_bytes = snapshot_pinned_bytes(&store->mvcc, store_live_charge(store));
		info->used_bytes = store_live_charge(store) + info->pinned_bytes;
		info->snapshots = store->mvcc.snapshot_count;
		info->compression = geometry->codec;
		info->max_value_bytes = geometry_value_bytes_max(geometry);
		info->max_batch_bytes = store_batch_bytes_max(store);
		info->pm_size_bytes = store->pm.superblock.layout.bytes;
		info->zone_size_bytes = geometry->devices[store_device_count(store) > 1].zone_bytes;
		info->memory_bytes = store->arena.bytes;
	}
}

static void
stats_add_jobs(struct lwckv_stats *stats, const struct sched *sched)
{
	const struct job_counters *counters = &sched->shop.counters;

	stats->flushes = counters->jobs[JOB_FLUSH];
	stats->push_downs = counters->jobs[JOB_PUSH_DOWN];
	stats->rewrites = counters->jobs[JOB_REWRITE];
	stats->joins = counters->jobs[JOB_JOIN];
	stats->cleanings = counters->jobs[JOB_CLEAN];
	stats->divisions = counters->divisions;
	stats->balances = counters->balances;
	stats->expired_segments = counters->expired_segments;
	stats->bookmarks_dropped = counters->bookmarks_dropped;
	stats->bookmarks = sched->shop.committer.catalog->bookmark_count;
	stats->commits = sched->shop.committer.applied;
	stats->flush_bytes = counters->written_bytes[JOB_FLUSH];
	stats->push_down_bytes = counters->written_bytes[JOB_PUSH_DOWN];
	stats->rewrite_bytes = counters->written_bytes[JOB_REWRITE];
	stats->cleaning_bytes = counters->written_bytes[JOB_CLEAN];
	stats->weight_merges = counters->jobs[JOB_WEIGHT_MERGE];
	stats->weight_merge_bytes = counters->written_bytes[JOB_WEIGHT_MERGE];
	stats->pmtable_merges = counters->jobs[JOB_ZERO_COPY];
	stats->pmtable_merge_bytes = counters->written_bytes[JOB_ZERO_COPY];
	stats->pmtable_merge_entries = counters->merged_entries;
	stats->filters_ored = counters->filters_ored;
	stats->lazy_copies = counters->jobs[JOB_LAZY_COPY];
	stats->lazy_copy_bytes = counters->written_bytes[JOB_LAZY_COPY];
	stats->partition_splits = counters->jobs[JOB_SPLIT_PARTITION];
	stats->partition_joins = counters->jobs[JOB_JOIN_PARTITIONS];
	stats->direct_value_bytes = counters->written_bytes[JOB_DIRECT];
	stats->collection_bytes = counters->written_bytes[JOB_COLLECT];
	stats->collections = counters->jobs[JOB_DROP_VALUES];
	stats->collected_values = counters->collected_values;
	stats->purges = counters->jobs[JOB_PURGE];
	stats->throttled_polls = sched->shop.throttle->paused_turns;
	stats->snapshots_expired = sched->shop.mvcc->expired;
	stats->damage_errors += counters->damaged_pieces;
	stats->hot_kept = counters->hot_kept;
	stats->worker_slices = counters->worker_slices;
	stats->jobs_running = plan_running(&sched->inputs);
}

static void
stats_add_device(struct lwckv_stats *stats, const struct zones *zones)
{
	const struct device_counters *device = &zones->device->counters;

	stats->device_reads += device->reads;
	stats->device_read_bytes += device->read_bytes;
	stats->device_writes += device->writes;
	stats->device_write_bytes += device->written_bytes;
	stats->device_appends += device->appends;
	stats->device_errors += device->errors;
	stats->read_errors += device->read_errors;
	stats->write_errors += device->errors - device->read_errors;
	stats->device_flushes += device->flushes;
	stats->capacity_write_bytes += zones->index == 1 ? device->written_bytes : 0;
	stats->zones += zones->count;
	stats->empty_zones += zones->empty_count;
	stats->broken_zones += zones->broken_count;
}

static void
stats_gather(const struct lwckv_store *store, struct lwckv_stats *stats)
{
	const struct shape *shape = &store->manifest.shape;
	const struct chunk_pool *chunks = &store->chunks;

	*stats = store->ops.counts;
	STORE_FOREACH_BDEV(i, store) {
		stats_add_device(stats, &store->zones[i]);
	}
	stats_add_jobs(stats, &store->sched);
	stats->pm_write_bytes = store->pm.written_bytes;
	stats->log_write_bytes = store->wal.written_bytes;
	stats->log_syncs = store->wal.syncs;
	stats->log_zones = store->wal.count;
	stats->metadata_misses = store->dtables.metadata.misses;
	stats->seals = store->buffer.pool.seals;
	stats->pm_used_bytes = (uint64_t)(chunks->count - chunks->free) * chunks->chunk_bytes;
	stats->pm_metadata_bytes =
		(uint64_t)store->dtables.metadata.pages.chunk_count * chunks->chunk_bytes;
	stats->block_hits = store->dtables.blocks.hits;
	stats->pm_block_bytes =
		(uint64_t)store->dtables.blocks.pages.chunk_count * chunks->chunk_bytes;
	stats->void_hits = store->voids.hits;
	stats->hot_hits = store->buffer.hot.hits;
	stats->hot_copies = store->buffer.hot.copies;
	stats->pm_hot_bytes = (uint64_t)store->buffer.hot.chunk_count * chunks->chunk_bytes;
	stats->partitions = store->buffer.radix.count;
	stats->levels = shape_depth(shape);
	stats->tables = shape->tables.count - shape->tables.free - shape->top;
	stats->segments = shape->segments.count - shape->segments.free;
	stats->lost_ranges = shape->losses->count;
	stats->manifest_zones = manifest_zones(&store->manifest);
	stats->value_reads = store->fetcher.reads;
	stats->zero_copy_bytes =
		store->fetcher.zero_copy_bytes + store->sched.shop.counters.lent_bytes;
	stats->value_tables = shape->values.count;
	stats->value_live_bytes = shape->values.live_bytes + store->buffer.large_bytes;
	stats->range_tombstones = shape->erasures->count;
	stats->write_wait_us =
		(uint64_t)((double)store->writers.wait_ticks * 1e6 / (double)spdk_get_ticks_hz());
	for (uint32_t i = 0; i < shape_depth(shape); i++) {
		const struct level *level = &shape->levels[shape->top + i];

		stats->level_stats[i] =
			(struct lwckv_level_stats){level->count, level->segments, level->weight};
	}
	stats->get_latency = store->ops.latencies.summaries[OP_GET];
	stats->write_latency = store->ops.latencies.summaries[OP_WRITE];
	stats->scan_latency = store->ops.latencies.summaries[OP_SCAN];
}

static void
report_gather(const struct lwckv_store *store, struct report *report)
{
	if (store->holding) {
		return;
	}
	info_gather(store, &report->info);
	if (store->serving) {
		stats_gather(store, &report->stats);
	}
	memcpy(report->uuid, store->uuid, sizeof(report->uuid));
	memcpy(report->reason, store->reason, strlen(store->reason) + 1);
}

void
store_publish(struct lwckv_store *store)
{
	if (latency_is_due(&store->ops.latencies, store->writers.pace.ticks)) {
		latency_summarize(&store->ops.latencies, store->writers.pace.ticks);
	}
	if (store->thread != store->home.thread) {
		pthread_mutex_lock(&store->lock);
		report_gather(store, &store->published);
		pthread_mutex_unlock(&store->lock);
	}
}

const struct report *
store_report(struct lwckv_store *store)
{
	struct report *report = &store->home.report;

	assert(spdk_get_thread() == store->home.thread);
	if (store->thread == store->home.thread) {
		latency_summarize(&store->ops.latencies, store->writers.pace.ticks);
		report_gather(store, report);
	} else {
		pthread_mutex_lock(&store->lock);
		*report = store->published;
		pthread_mutex_unlock(&store->lock);
	}

	/* A report that stays has them already. */
	uint64_t peeks =
		store->thread == store->home.thread && store->holding ? 0 : store->peeks.count;

	report->stats.gets += peeks;
	report->stats.pm_hits += peeks;
	report->stats.hot_hits += peeks;
	report->info.uuid = report->uuid;
	report->info.reason = report->reason;
	if (store->home.close_fn != NULL) {
		report->info.state = LWCKV_STATE_CLOSING;
	}
	return report;
}

void
store_hold_calls(struct lwckv_store *store)
{
	if (store->thread == store->home.thread) {
		store_report(store);
	} else {
		store_publish(store);
	}
	store->holding = true;
}

void
store_notify(struct lwckv_store *store, enum notice notice)
{
	store_publish(store);
	store->noticed_state = store->state;
	atomic_fetch_or(&store->notices, notice);
}
