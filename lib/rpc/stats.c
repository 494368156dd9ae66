/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods for monitoring. */

#include "rpc/method.h"

#include "spdk/util.h"

#define ZONES_LIMIT_MAX 4096U

#define STAT(field) \
	{ \
#field, offsetof(struct lwckv_stats, field) \
	}

static const struct {
	const char *name;
	size_t offset;
} g_stats[] = {
	STAT(puts),
	STAT(deletes),
	STAT(range_deletes),
	STAT(checks_failed),
	STAT(snapshots_expired),
	STAT(gets),
	STAT(scans),
	STAT(user_bytes),
	STAT(pm_hits),
	STAT(hot_hits),
	STAT(hot_copies),
	STAT(hot_kept),
	STAT(block_hits),
	STAT(void_hits),
	STAT(write_waits),
	STAT(write_wait_us),
	STAT(throttled_polls),
	STAT(values_direct),
	STAT(values_staged),
	STAT(value_reads),
	STAT(zero_copy_bytes),
	STAT(device_reads),
	STAT(device_read_bytes),
	STAT(device_writes),
	STAT(device_write_bytes),
	STAT(device_appends),
	STAT(capacity_write_bytes),
	STAT(device_flushes),
	STAT(device_errors),
	STAT(read_errors),
	STAT(write_errors),
	STAT(damage_errors),
	STAT(pm_write_bytes),
	STAT(metadata_misses),
	STAT(seals),
	STAT(pmtable_merges),
	STAT(filters_ored),
	STAT(pmtable_merge_entries),
	STAT(lazy_copies),
	STAT(pmtable_merge_bytes),
	STAT(lazy_copy_bytes),
	STAT(partition_splits),
	STAT(partition_joins),
	STAT(worker_slices),
	STAT(replayed_records),
	STAT(flushes),
	STAT(push_downs),
	STAT(rewrites),
	STAT(divisions),
	STAT(balances),
	STAT(joins),
	STAT(cleanings),
	STAT(weight_merges),
	STAT(collections),
	STAT(collected_values),
	STAT(purges),
	STAT(commits),
	STAT(flush_bytes),
	STAT(push_down_bytes),
	STAT(rewrite_bytes),
	STAT(cleaning_bytes),
	STAT(weight_merge_bytes),
	STAT(direct_value_bytes),
	STAT(collection_bytes),
	STAT(log_write_bytes),
	STAT(log_syncs),
	STAT(expired_segments),
	STAT(adds),
	STAT(quota_refusals),
	STAT(estimates),
	STAT(bookmarks_dropped),
	STAT(jobs_running),
	STAT(pm_used_bytes),
	STAT(pm_metadata_bytes),
	STAT(pm_hot_bytes),
	STAT(pm_block_bytes),
	STAT(partitions),
	STAT(levels),
	STAT(tables),
	STAT(segments),
	STAT(zones),
	STAT(empty_zones),
	STAT(manifest_zones),
	STAT(broken_zones),
	STAT(lost_ranges),
	STAT(value_tables),
	STAT(value_live_bytes),
	STAT(range_tombstones),
	STAT(log_zones),
	STAT(bookmarks),
};
_Static_assert(SPDK_COUNTOF(g_stats) * sizeof(uint64_t) ==
		       sizeof(struct lwckv_stats) -
			       LWCKV_LEVELS_MAX * sizeof(struct lwckv_level_stats) -
			       3 * sizeof(struct lwckv_latency),
	       "list them all");

static void
rpc_write_latency(struct spdk_json_write_ctx *w, const char *name,
		  const struct lwckv_latency *latency)
{
	spdk_json_write_named_object_begin(w, name);
	spdk_json_write_named_uint64(w, "count", latency->count);
	spdk_json_write_named_uint64(w, "p50", latency->p50);
	spdk_json_write_named_uint64(w, "p99", latency->p99);
	spdk_json_write_named_uint64(w, "p99.9", latency->p999);
	spdk_json_write_named_uint64(w, "max", latency->max);
	spdk_json_write_object_end(w);
}

static int
rpc_get_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      struct rpc_error *error)
{
	struct lwckv_store *store;
	struct lwckv_stats stats;
	int rc = rpc_named_store(json, &store, error);

	if (rc != 0 ||
	    (rc = rpc_called(lwckv_get_stats(store, &stats, sizeof(stats)), error)) != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = rpc_begin_object(request);

	for (size_t i = 0; i < SPDK_COUNTOF(g_stats); i++) {
		spdk_json_write_named_uint64(w, g_stats[i].name,
					     *(uint64_t *)((char *)&stats + g_stats[i].offset));
	}
	spdk_json_write_named_array_begin(w, "level_stats");
	for (const struct lwckv_level_stats *level = stats.level_stats;
	     level < stats.level_stats + stats.levels; level++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "tables", level->tables);
		spdk_json_write_named_uint64(w, "segments", level->segments);
		spdk_json_write_named_uint64(w, "bytes", level->bytes);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_object_begin(w, "latency_ns");
	rpc_write_latency(w, "get", &stats.get_latency);
	rpc_write_latency(w, "write", &stats.write_latency);
	rpc_write_latency(w, "scan", &stats.scan_latency);
	spdk_json_write_object_end(w);
	rpc_end_object(request, w);
	return 0;
}
RPC_METHOD(get_stats)

struct rpc_zones {
	struct spdk_jsonrpc_request *request;
	uint64_t first;
	struct lwckv_zone zones[ZONES_LIMIT_MAX];
};

static void
rpc_send_zones(const struct rpc_zones *page, const struct lwckv_result *result)
{
	static const char *const states[] = {"manifest",  "empty",  "open", "full",
					     "resetting", "broken", "log"};
	struct spdk_json_write_ctx *w = rpc_begin_object(page->request);

	spdk_json_write_named_array_begin(w, "zones");
	for (const struct lwckv_zone *zone = page->zones; zone < page->zones + result->count;
	     zone++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint32(w, "device", zone->device);
		spdk_json_write_named_uint32(w, "index", zone->index);
		spdk_json_write_named_string(w, "state", states[zone->state]);
		spdk_json_write_named_uint64(w, "capacity_bytes", zone->capacity_bytes);
		spdk_json_write_named_uint64(w, "written_bytes", zone->written_bytes);
		spdk_json_write_named_uint64(w, "live_bytes", zone->live_bytes);
		spdk_json_write_named_uint64(w, "value_bytes", zone->value_bytes);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	if (result->more) {
		spdk_json_write_named_uint64(w, "next", page->first + result->count);
	}
	rpc_end_object(page->request, w);
}

static void
rpc_zones_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_zones *page = arg;

	if (rc != 0) {
		rpc_send_error(page->request, rc, lwckv_last_error());
	} else {
		rpc_send_zones(page, result);
	}
	free(page);
}

static int
rpc_get_zones(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      struct rpc_error *error)
{
	struct zones_params {
		char name[PATH_MAX];
		uint64_t first;
		uint64_t limit;
	} params = {.limit = ZONES_LIMIT_MAX};
	static const struct param table[] = {
		PARAM_REQUIRED(struct zones_params, name, NAME),
		PARAM(struct zones_params, first, UINT64),
		PARAM(struct zones_params, limit, UINT64),
		{},
	};
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_store(params.name, &store, error)) != 0) {
		return rc;
	}

	struct rpc_zones *page = malloc(sizeof(*page));

	if (page == NULL) {
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}

	struct lwckv_channel *channel = lwckv_get_channel(store);

	page->request = request;
	page->first = params.first;
	rc = rpc_called(lwckv_get_zones(channel, params.first, page->zones,
					(uint32_t)spdk_min(params.limit, ZONES_LIMIT_MAX),
					sizeof(page->zones[0]), rpc_zones_done, page),
			error);
	lwckv_put_channel(channel);
	if (rc != 0) {
		free(page);
	}
	return rc;
}
RPC_METHOD(get_zones)

static void
rpc_zone_given_up(void *request, int rc, const struct lwckv_result *result)
{
	rpc_send_true(request, rc);
}

static int
rpc_give_up_zone(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	struct zone_params {
		char name[PATH_MAX];
		uint64_t device;
		uint64_t zone;
	} params = {};
	static const struct param table[] = {
		PARAM_REQUIRED(struct zone_params, name, NAME),
		PARAM(struct zone_params, device, UINT64),
		PARAM_REQUIRED(struct zone_params, zone, UINT64),
		{},
	};
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = rpc_find_store(params.name, &store, error)) == 0) {
		struct lwckv_channel *channel = lwckv_get_channel(store);

		rc = rpc_called(lwckv_give_up_zone(channel,
						   (uint32_t)spdk_min(params.device, UINT32_MAX),
						   (uint32_t)spdk_min(params.zone, UINT32_MAX),
						   rpc_zone_given_up, request),
				error);
		lwckv_put_channel(channel);
	}
	return rc;
}
RPC_METHOD(give_up_zone)
