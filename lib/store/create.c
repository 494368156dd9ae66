/* SPDX-License-Identifier: BSD-3-Clause */

/* Creates a store: formats an empty one, and then recovers it like any other. */

#include "store/open.h"

#define MIB (1ULL << 20)
/* The simulator makes smaller stores, which go through their whole life in milliseconds. */
#ifndef CREATE_PM_BYTES_MIN
#define CREATE_PM_BYTES_MIN (16 * MIB)
#define CREATE_DEVICE_BYTES_MIN (256 * MIB)
#endif

static int
create_check_blank(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct probe *probe = &store->opener->probe;
	const char *name = store->device.name;
	int rc = probe_finish(probe);

	if (store->device.bytes < CREATE_DEVICE_BYTES_MIN) {
		return fail(-EINVAL,
			    "bdev '%s' is too small: it has %" PRIu64 " bytes, and a store needs "
			    "%llu MiB",
			    name, store->device.bytes, CREATE_DEVICE_BYTES_MIN / MIB);
	}
	if (store->opts.force || rc != 0) {
		return store->opts.force ? STEP_NEXT : rc;
	}
	if (probe->found > 0) {
		return fail(-EEXIST, "bdev '%s' holds a store: open it, or pass force to erase it",
			    name);
	}
	if (!probe_is_blank(probe)) {
		return fail(-EEXIST, "bdev '%s' holds data: pass force to erase it", name);
	}
	if (!pm_is_blank(&store->pm)) {
		return fail(-EEXIST, "the PM file '%s' holds data: pass force to erase it",
			    store->pm.path);
	}
	return STEP_NEXT;
}

static int
create_plan(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct superblock *superblock = &store->manifest.superblock;
	const struct device *device = &store->device;
	const struct zones *zones = &store->zones;
	uint64_t zone_bytes = store->opts.zone_size_bytes;
	uint32_t capacity_pages = UINT32_MAX;
	struct spdk_uuid uuid;

	if (device->zone_bytes != 0 && zone_bytes != 0 && zone_bytes != device->zone_bytes) {
		return fail(-EINVAL, "bdev '%s' has zones of its own: leave the zone size out",
			    device->name);
	}
	if (zone_bytes == 0) {
		zone_bytes = geometry_default_zone_bytes(store->opts.pm_size_bytes, device->bytes);
	}

	int rc = open_lay_out_zones(store, zone_bytes);

	if (rc != 0) {
		return rc;
	}
	for (uint32_t i = 0; i < zones->count; i++) {
		capacity_pages = spdk_min(capacity_pages, zones->zones[i].capacity_pages);
	}
	rc = geometry_plan(&superblock->geometry, store->opts.pm_size_bytes, zones->zone_bytes,
			   spdk_min((uint64_t)capacity_pages * PAGE_BYTES, zones->zone_bytes),
			   zones->count);
	if (rc != 0) {
		return rc;
	}
	spdk_uuid_generate(&uuid);
	format_head_init(&superblock->head, SUPERBLOCK_MAGIC, &uuid);
	/* The first commit changes sides, to the one at the start of the device. */
	superblock->generation = 1;
	superblock->pm_kib = (uint32_t)(store->opts.pm_size_bytes >> 10);
	return open_init_manifest(store);
}

static int
create_pm_file(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	pm_create(&store->pm, store->opts.pm_size_bytes, flow);
	return STEP_NEXT;
}

static int
create_format(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	open_format_pm(store);
	probe_wipe(&store->opener->probe, &store->zones, flow);
	return STEP_NEXT;
}

static const struct step g_create_steps[] = {
	{"wait for the bdev", open_await_bdev},
	{"claim the bdev and the PM file", open_claim},
	{"report the zones", open_report_zones},
	{"look for superblocks", open_probe},
	{"check that nothing would be lost", create_check_blank},
	{"choose the geometry", create_plan},
	{"allocate the PM file", create_pm_file},
	{"format PM, and erase old superblocks", create_format},
	{"recover the empty store", open_recover},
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

static int
create_check_opts(const struct lwckv_store_opts *opts)
{
	uint64_t zone_bytes = opts->zone_size_bytes;

	if (opts->read_only || opts->rebuild_pm) {
		return fail(-EINVAL, "read_only and rebuild_pm are for an open, not a create");
	}
	if (zone_bytes != 0 &&
	    (!spdk_u64_is_pow2(zone_bytes) || zone_bytes < 1ULL << PROBE_ZONE_SHIFT_MIN ||
	     zone_bytes > 1ULL << PROBE_ZONE_SHIFT_MAX)) {
		return fail(-EINVAL, "the zone size must be a power of two, from 256 KiB to 8 GiB");
	}
	return create_check_pm_size(opts->pm_size_bytes);
}

int
lwckv_create_store(const struct lwckv_store_opts *their_opts, lwckv_open_fn cb_fn, void *cb_arg)
{
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));

	int rc = opts_copy(&opts, sizeof(opts), their_opts);

	if (rc != 0 || (rc = create_check_opts(&opts)) != 0) {
		return rc;
	}
	opts.wait = true;
	opts.uuid = NULL;
	return open_start(&opts, g_create_steps, cb_fn, cb_arg);
}
