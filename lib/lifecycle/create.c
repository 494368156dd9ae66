/* SPDX-License-Identifier: BSD-3-Clause */

/* Creates a store: formats an empty one, and then recovers it like any other. */

#include "lifecycle/lifecycle.h"
#include "util/tuning.h"

#include "spdk/env.h"

#define MIB (1ULL << 20)
/* The simulator makes smaller stores, which go through their whole life in milliseconds. */
#ifndef CREATE_PM_BYTES_MIN
#define CREATE_PM_BYTES_MIN (16 * MIB)
#define CREATE_DEVICE_BYTES_MIN (256 * MIB)
#endif

SPDK_STATIC_ASSERT((int)LWCKV_COMPRESSION_LZ4 == CODEC_LZ4 &&
			   (int)LWCKV_COMPRESSION_ZSTD == CODEC_ZSTD,
		   "one list");

/* What is left of a large PM is warmed while the store serves. */
#define CREATE_WARM_SECONDS 10U

/* A full store's indexes and filters, for each 1 KiB record that it has room for. */
#define CREATE_METADATA_BYTES_PER_KIB 7U

static int
create_check_device(struct lwckv_store *store, uint32_t index)
{
	struct probe *probe = &store->life.opener->probes[index];
	const struct device *device = &store->devices[index];
	int rc = probe_finish(probe);

	if (index + 1 == store_device_count(store) && device->bytes < CREATE_DEVICE_BYTES_MIN) {
		return fail(-EINVAL,
			    "bdev '%s' is too small: it has %" PRIu64 " bytes, and a store needs "
			    "%llu MiB",
			    device->name, device->bytes, CREATE_DEVICE_BYTES_MIN / MIB);
	}
	if (store->opts.force || rc != 0) {
		return store->opts.force ? 0 : rc;
	}
	if (probe->found > 0) {
		return fail(-EEXIST, "bdev '%s' holds a store: open it, or pass force to erase it",
			    device->name);
	}
	return 0;
}

static int
create_check_devices(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = 0;

	for (uint32_t i = 0; i < store_device_count(store) && rc == 0; i++) {
		rc = create_check_device(store, i);
	}
	return rc;
}

static int
create_check_blank(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;
	uint32_t index = opener->blank_devices;

	if (store->opts.force || index == store_device_count(store)) {
		return STEP_NEXT;
	}

	int rc = blank_check(&opener->blank, &opener->probes[index], &store->zones[index], flow);

	if (rc != STEP_NEXT) {
		return rc;
	}
	if (opener->blank.has_data) {
		return fail(-EEXIST,
			    "bdev '%s' holds data, near byte %" PRIu64 ": pass force to erase it",
			    store->devices[index].name, opener->blank.data_offset);
	}
	opener->blank = (struct blank_check){};
	opener->blank_devices++;
	return STEP_AGAIN;
}

static int
create_check_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (!store->opts.force && !pm_is_blank(&store->pm)) {
		return fail(-EEXIST,
			    "the PM file '%s' holds data, perhaps another store's: give another "
			    "pm_path, or pass force to erase it",
			    store->pm.path);
	}
	pm_check_room(&store->pm, store->opts.pm_size_bytes, flow);
	return STEP_NEXT;
}

static uint64_t
create_natural_zone_bytes(const struct lwckv_store *store, uint32_t index)
{
	const struct device *device = &store->devices[index];

	return device->zone_bytes != 0
		       ? device->zone_bytes
		       : geometry_default_zone_bytes(store->opts.pm_size_bytes, device->bytes);
}

/* For an ordinary bdev. A table fits the zones of both devices, so the smaller ones are raised. */
static uint64_t
create_zone_bytes(const struct lwckv_store *store, uint32_t index)
{
	uint64_t other = create_natural_zone_bytes(store, store_device_count(store) - 1 - index);
	uint64_t bytes = spdk_max(create_natural_zone_bytes(store, index),
				  spdk_min(other, store->devices[index].bytes / 64));

	return store->opts.zone_size_bytes != 0 ? store->opts.zone_size_bytes
						: 1ULL << spdk_u64log2(bytes);
}

static int
create_plan_devices(struct lwckv_store *store, const struct spdk_uuid *uuid)
{
	struct superblock *superblock = &store->manifest.superblock;
	uint32_t last = store_device_count(store) - 1;
	uint64_t asked = store->opts.zone_size_bytes;

	if (asked != 0 && store->devices[0].zone_bytes != 0 &&
	    store->devices[last].zone_bytes != 0 && asked != store->devices[last].zone_bytes) {
		return fail(-EINVAL, "bdev '%s' has zones of its own: leave the zone size out",
			    store->devices[last].name);
	}
	for (uint32_t i = 0; i <= last; i++) {
		const struct zones *zones = &store->zones[i];
		int rc = open_lay_out_zones(store, i, create_zone_bytes(store, i));

		if (rc != 0) {
			return rc;
		}
		superblock->geometry.devices[i] = (struct device_geometry){
			zones->zone_bytes, spdk_max(zones->count, 1U), zones->zone_pages};
	}
	store->life.plan.raw_bytes = zones_raw_bytes(&store->zones[last]);

	int rc = geometry_plan(&superblock->geometry, store->opts.pm_size_bytes,
			       store->life.plan.raw_bytes);

	if (rc != 0) {
		return rc;
	}
	superblock->geometry.codec = store->opts.compression;
	format_head_init(&superblock->head, SUPERBLOCK_MAGIC, uuid);
	/* The first commit changes sides, to the one at the start of the device. */
	superblock->generation = 1;
	superblock->pm_kib = (uint32_t)(store->opts.pm_size_bytes >> 10);
	return open_init_manifest(store);
}

static int
create_plan(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct spdk_uuid uuid;

	spdk_uuid_generate(&uuid);
	return store_device_count(store) > 0
		       ? create_plan_devices(store, &uuid)
		       : open_init_alone(store, &uuid, store->opts.pm_size_bytes);
}

/* Before anything is erased, since the memory may not do. */
static int
create_measure(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	const struct device_geometry *last = &geometry->devices[store_device_count(store) > 1];
	struct lwckv_plan *plan = &store->life.plan;

	pm_layout_for(store->opts.pm_size_bytes, store_device_count(store) == 0,
		      &store->pm.superblock.layout);
	plan->capacity_bytes = geometry->capacity_bytes;
	plan->zone_size_bytes = last->zone_bytes;
	plan->zones = last->zone_count;
	plan->levels = geometry->levels;
	plan->pm_wanted_bytes =
		plan->raw_bytes / 1024 * CREATE_METADATA_BYTES_PER_KIB * 100 / METADATA_PM_PERCENT;
	if (!store->life.dry_run) {
		return budget_allocate(store);
	}

	int rc = budget_plan(store, plan);

	return rc != 0 ? rc : STEP_END;
}

static int
create_pm_file(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	pm_create(&store->pm, store->opts.pm_size_bytes, store_device_count(store) == 0, flow);
	return STEP_NEXT;
}

static int
create_format(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	open_format_pm(store);
	for (uint32_t i = 0; i < store_device_count(store); i++) {
		probe_wipe(&store->life.opener->probes[i], &store->zones[i], flow);
	}
	return STEP_NEXT;
}

static int
create_warm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->life.opener->warm_ticks =
		spdk_get_ticks() + CREATE_WARM_SECONDS * spdk_get_ticks_hz();
	warm_start(store);
	return STEP_NEXT;
}

/* An open serves meanwhile, since somebody waits for its data. */
static int
create_await_warmth(struct flow *flow)
{
	const struct lwckv_store *store = store_of(flow);

	return store->life.warming.running && spdk_get_ticks() < store->life.opener->warm_ticks
		       ? STEP_BLOCKED
		       : STEP_NEXT;
}

const struct step g_create_steps[] = {
	{"wait for the bdev", open_await_bdev},
	{"claim the bdev and the PM file", open_claim},
	{"report the zones", open_report_zones},
	{"look for superblocks", open_probe},
	{"check that the bdevs are large enough, and hold no store", create_check_devices},
	{"check that they hold nothing else", create_check_blank},
	{"check that the PM file is blank, and has room", create_check_pm},
	{"choose the geometry", create_plan},
	{"take all memory, or end a dry run with what that would be", create_measure},
	{"allocate the PM file", create_pm_file},
	{"format PM, and erase old superblocks", create_format},
	{"recover the empty store", open_recover},
	{"take the page faults of PM and DRAM", create_warm},
	{"wait for that", create_await_warmth},
	{},
};

int
create_check_pm_size(uint64_t bytes)
{
	if (bytes < CREATE_PM_BYTES_MIN || bytes > PM_BYTES_MAX) {
		return fail(-EINVAL, "the PM size must be from %llu to %llu MiB",
			    CREATE_PM_BYTES_MIN / MIB, PM_BYTES_MAX / MIB);
	}
	return 0;
}
