/* SPDX-License-Identifier: BSD-3-Clause */

/* Creates a store: formats an empty one, and then recovers it like any other. */

#include "lifecycle/lifecycle.h"
#include "util/tuning.h"
#include "zone/backing.h"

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

/* A store without PM has a buffer of this part of its bdev, which gives it one level, or this size.
 */
#define CREATE_BUFFER_SHARE 16U
#define CREATE_BUFFER_BYTES_MAX (512 * MIB)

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
		return fail(-EEXIST, "bdev '%s' holds a store%s, or pass force to erase it",
			    device->name,
			    probe->superblocks[0]->device == LOG_DEVICE
				    ? "'s log: open that store with it"
				    : ": open it");
	}
	return 0;
}

static int
create_check_devices(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = 0;

	STORE_FOREACH_BDEV(i, store) {
		rc = rc ?: backing_check_mirror(store->devices[i].desc) ?: create_check_device(store, i);
	}
	return rc;
}

static int
create_check_blank(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;

	if (store->opts.force || opener->blank_devices == BDEVS_MAX) {
		return STEP_NEXT;
	}

	int rc = store->devices[opener->blank_devices].desc != NULL
			 ? open_check_blank(flow, "pass force to erase it")
			 : STEP_NEXT;

	opener->blank_devices += rc == STEP_NEXT;
	return rc == STEP_NEXT ? STEP_AGAIN : rc;
}

static uint64_t
create_default_buffer_bytes(const struct lwckv_store *store)
{
	uint64_t bytes = store->devices[store_device_count(store) - 1].bytes / CREATE_BUFFER_SHARE;

	bytes = spdk_min(bytes, store->opts.memory_bytes / 2 ?: bytes);
	return clamp(round_down(bytes, MIB), CREATE_PM_BYTES_MIN, CREATE_BUFFER_BYTES_MAX);
}

static int
create_check_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->life.opener->new_bytes =
		store->opts.pm_size_bytes ?: create_default_buffer_bytes(store);
	if (!store_has_pm(store)) {
		return pm_create_in_memory(&store->pm, store->life.opener->new_bytes,
					   &store->arena);
	}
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
		       : geometry_default_zone_bytes(store->life.opener->new_bytes, device->bytes);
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

	int rc = geometry_plan(&superblock->geometry, store->life.opener->new_bytes,
			       store->life.plan.raw_bytes,
			       store_wanted_medium(store) == LOG_ON_FIRST_BDEV);

	if (rc != 0) {
		return rc;
	}
	superblock->geometry.codec = store->opts.compression;
	format_head_init(&superblock->head, SUPERBLOCK_MAGIC, uuid);
	/* The first commit changes sides, to the one at the start of the device. */
	superblock->generation = 1;
	superblock->pm_kib = (uint32_t)(store->life.opener->new_bytes >> 10);
	rc = store->devices[LOG_DEVICE].desc != NULL ? medium_lay_out_log_bdev(store) : 0;
	return rc ?: medium_check_log_bdev(store, store->life.opener->new_bytes) ?: open_init_manifest(store);
}

static int
create_plan(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct spdk_uuid uuid;

	if (store_device_count(store) == 0 && store->pm.file.kind == PM_VOLATILE &&
	    !store->opts.emulate_pm) {
		return fail(-EINVAL,
			    "pm_path '%s' is in memory that a reboot erases, and the store with "
			    "it: give a "
			    "bdev_name for a log, or pass emulate_pm if its data may be lost",
			    store->pm.path);
	}
	spdk_uuid_generate(&uuid);
	return store_device_count(store) > 0
		       ? create_plan_devices(store, &uuid)
		       : open_init_alone(store, &uuid, store->life.opener->new_bytes);
}

/* Before anything is erased, since the memory may not do. */
static int
create_measure(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	const struct device_geometry *last = &geometry->devices[store_device_count(store) > 1];
	struct lwckv_plan *plan = &store->life.plan;

	pm_layout_for(store->life.opener->new_bytes, store_device_count(store) == 0,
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
create_wipe(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	STORE_FOREACH_BDEV(i, store) {
		probe_wipe(&store->life.opener->probes[i], &store->zones[i], flow);
	}
	return STEP_NEXT;
}

/* An ordinary bdev gives the log its last zones first, and then the same ones again. */
static int
create_prepare_log(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct zones *zones = store->wal.zones;

	if (zones != NULL) {
		uint64_t count =
			spdk_min(wal_zones_useful(&store->wal),
				 (zones->count - zones->first_data) / (zones->index == 0 ? 2 : 1));

		device_flow_io(zones->device, &store->life.opener->ios[0], flow, DEVICE_PREPARE,
			       NULL, (zones->count - count) * zones->zone_bytes,
			       count * zones->zone_bytes);
	}
	return STEP_NEXT;
}

static int
create_warm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	store->life.opener->warm_ticks =
		spdk_get_ticks() + CREATE_WARM_SECONDS * spdk_get_ticks_hz();
	return STEP_NEXT;
}

/* An open serves meanwhile, since somebody waits for its data. */
static int
create_await_warmth(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	warm_poll(store);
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
	{"allocate the PM file", medium_allocate_buffer},
	{"format it", medium_format_buffer},
	{"erase old superblocks", create_wipe},
	{"recover the empty store", open_recover},
	{"have a file's blocks ready for the log", create_prepare_log},
	{"set a time for the page faults of a PM file", create_warm},
	{"take them", create_await_warmth},
	{},
};

uint64_t
create_machine_bytes(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

int
create_check_size(uint64_t bytes, bool pm)
{
	if (!pm && bytes > create_machine_bytes()) {
		return fail(-EINVAL,
			    "the buffer is larger than the machine's %" PRIu64 " MiB of memory",
			    create_machine_bytes() >> 20);
	}
	if (bytes < CREATE_PM_BYTES_MIN || bytes > PM_BYTES_MAX) {
		return fail(-EINVAL, "the %s size must be from %llu to %llu MiB",
			    pm ? "PM" : "buffer's", CREATE_PM_BYTES_MIN / MIB, PM_BYTES_MAX / MIB);
	}
	return 0;
}
