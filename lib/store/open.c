/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens a store: finds its manifest and its PM, and makes sure that they belong together. */

#include "store/open.h"

/* lvol closes a new bdev a few polls after it says that it has examined it. */
#define OPEN_CLAIMS_MAX 16U

int
open_await_bdev(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	const struct lwckv_store_opts *opts = &store->opts;

	if (store->state == LWCKV_STATE_CLOSING) {
		return fail(-ECANCELED, "the store was closed before it opened");
	}
	if (!opts->wait && store->open_fn != NULL) {
		lwckv_open_fn open_fn = store->open_fn;

		store->open_fn = NULL;
		open_fn(store->open_arg, store, 0);
		return STEP_AGAIN;
	}
	if (!opts->wait && !device_exists(opts->bdev_name)) {
		return STEP_AGAIN;
	}
	store->state = LWCKV_STATE_RECOVERING;
	return device_await_examine(flow);
}

int
open_claim(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	const struct lwckv_store_opts *opts = &store->opts;
	int rc = device_open(&store->device, opts->bdev_name, !opts->read_only);

	if (rc == -EAGAIN) {
		device_close(&store->device);
		return ++store->opener->claims < OPEN_CLAIMS_MAX ? STEP_AGAIN : -EBUSY;
	}
	if (rc != 0 || (rc = pm_init(&store->pm, opts->pm_path, opts->read_only)) != 0) {
		return rc;
	}
	pm_open(&store->pm, flow);
	if (store->device.zone_bytes == 0) {
		return STEP_NEXT;
	}
	return zones_init(&store->zones, &store->device, store->device.zone_bytes, &store->arena);
}

int
open_report_zones(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	return store->device.zone_bytes != 0 ? zones_report(&store->zones, flow) : STEP_NEXT;
}

int
open_probe(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	return probe_start(&store->opener->probe, &store->device,
			   store->device.zone_bytes != 0 ? &store->zones : NULL,
			   &store->opener->arena, flow);
}

int
open_lay_out_zones(struct lwckv_store *store, uint64_t zone_bytes)
{
	if (store->device.zone_bytes != 0) {
		return 0;
	}
	return zones_init(&store->zones, &store->device, zone_bytes, &store->arena);
}

int
open_init_manifest(struct lwckv_store *store)
{
	spdk_uuid_fmt_lower(store->uuid, sizeof(store->uuid),
			    &store->manifest.superblock.head.uuid);
	manifest_init(&store->manifest, &store->zones, &store->arena);
	return store->arena.rc;
}

void
open_format_pm(struct lwckv_store *store)
{
	struct spdk_uuid random;

	spdk_uuid_generate(&random);
	store->manifest.state.pm_id = load_u64(&random);
	pm_format(&store->pm, &store->manifest.superblock.head.uuid, store->manifest.state.pm_id);
}

static int
open_check_superblock(const struct lwckv_store *store, const struct superblock *superblock)
{
	const struct geometry *geometry = &superblock->geometry;
	const struct device *device = &store->device;
	struct spdk_uuid wanted;
	int rc = format_check(&superblock->head, "the store", !store->opts.read_only);

	if (rc != 0) {
		return rc;
	}
	if (spdk_uuid_parse(&wanted, store->opts.uuid) == 0 &&
	    spdk_uuid_compare(&wanted, &superblock->head.uuid) != 0) {
		return fail(-ENODEV, "the store on bdev '%s' is not %s", device->name,
			    store->opts.uuid);
	}
	if (!geometry_is_sane(geometry)) {
		return fail(-EBADMSG, "the superblock on bdev '%s' is damaged", device->name);
	}
	if (device->bytes / geometry->zone_bytes < geometry->zone_count ||
	    (device->zone_bytes != 0 && device->zone_bytes != geometry->zone_bytes)) {
		return fail(-EINVAL,
			    "bdev '%s' no longer has the store's %u zones of %" PRIu64 " bytes",
			    device->name, geometry->zone_count, geometry->zone_bytes);
	}
	return 0;
}

static int
open_read_superblock(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->opener;
	int rc = probe_finish(&opener->probe);

	if (rc != 0) {
		return rc;
	}
	if (opener->probe.found == 0) {
		return fail(-ENODEV, "bdev '%s' holds no store: lwckv_create_store makes one",
			    store->device.name);
	}
	store->manifest.superblock = *opener->probe.superblocks[0];
	if ((rc = open_check_superblock(store, &store->manifest.superblock)) != 0 ||
	    (rc = open_lay_out_zones(store, store->manifest.superblock.geometry.zone_bytes)) != 0 ||
	    (rc = open_init_manifest(store)) != 0) {
		return rc;
	}
	return loader_init(&opener->loader, &store->manifest, &opener->probe, &opener->arena);
}

static int
open_load_manifest(struct flow *flow)
{
	return loader_run(&store_of(flow)->opener->loader, flow);
}

/* After a crash of the process, its last commit may be only in the drive's cache. */
static int
open_flush_device(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (!store->opts.read_only) {
		device_flow_io(&store->device, &store->opener->io, flow, DEVICE_FLUSH, NULL, 0, 0);
	}
	return STEP_NEXT;
}

/* PM is stamped before the device at an open, and after it at a commit. A crash may come between.
 */
static int
open_match_pm(struct lwckv_store *store)
{
	const struct manifest_state *device = &store->manifest.state;
	struct pm *pm = &store->pm;

	if (!pm_exists(pm)) {
		return fail(-ENODEV, "there is no PM file '%s'", pm->path);
	}

	int rc = pm_load(pm);

	if (rc != 0) {
		return rc;
	}
	if (spdk_uuid_compare(&pm->superblock.head.uuid, &store->manifest.superblock.head.uuid) !=
	    0) {
		return fail(-ESTALE, "the PM file '%s' belongs to another store", pm->path);
	}
	if (pm->superblock.id != device->pm_id || pm->state.commit + 1 < device->commit ||
	    pm->state.epoch < device->epoch) {
		return fail(-ESTALE, "the PM file '%s' is older than the store on bdev '%s'",
			    pm->path, store->device.name);
	}
	if (pm->state.commit > device->commit) {
		return fail(-ESTALE,
			    "bdev '%s' is older than the PM file '%s', or has lost the end of its "
			    "manifest",
			    store->device.name, pm->path);
	}
	return STEP_NEXT;
}

static int
open_load_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->opts.rebuild_pm) {
		salvage_format_pm(store);
		return STEP_NEXT;
	}

	int rc = open_match_pm(store);

	return rc == -ENODEV || rc == -ESTALE || rc == -EBADMSG ? salvage_advise(store, rc) : rc;
}

static const struct step g_open_steps[] = {
	{"wait for the bdev", open_await_bdev},
	{"claim the bdev and the PM file", open_claim},
	{"report the zones", open_report_zones},
	{"look for superblocks", open_probe},
	{"check the newest", open_read_superblock},
	{"load the manifest", open_load_manifest},
	{"make it durable, before anything builds on it", open_flush_device},
	{"allocate a new PM file, if asked to", salvage_allocate_pm},
	{"format that, or match the old one to the manifest", open_load_pm},
	{"recover", open_recover},
	{},
};

static void
open_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);
	lwckv_open_fn open_fn = store->open_fn;

	arena_free(&store->opener->arena);
	free(store->opener);
	store->opener = NULL;
	store->lifecycle_running = false;
	if (rc != 0) {
		/* Whoever waits hears of it once the bdev and the PM file are free again. */
		store->lifecycle_rc = rc;
		store_fail(store, rc);
		return;
	}
	store->compactor.paused = false;
	if (store->opts.read_only) {
		snprintf(store->reason, sizeof(store->reason), "it was opened with read_only");
		compactor_fail(&store->compactor, fail(-EROFS, "%s", store->reason));
	}
	if (store->state != LWCKV_STATE_CLOSING) {
		store->state = store->opts.read_only ? LWCKV_STATE_READ_ONLY : LWCKV_STATE_ONLINE;
	}
	store->open_fn = NULL;
	if (open_fn != NULL) {
		store->announced_state = store->state;
		open_fn(store->open_arg, store, 0);
	}
}

static int
open_check_opts(const struct lwckv_store_opts *opts, lwckv_open_fn cb_fn)
{
	static const char name_bytes[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
	struct spdk_uuid uuid;

	if (cb_fn == NULL || spdk_get_thread() == NULL) {
		return fail(-EINVAL, "a store is opened on an SPDK thread, and with a callback");
	}
	if (opts->name == NULL || opts->name[0] == '\0' ||
	    strlen(opts->name) > LWCKV_NAME_BYTES_MAX ||
	    opts->name[strspn(opts->name, name_bytes)] != '\0') {
		return fail(-EINVAL, "name must be 1 to %u letters, digits, '.', '_' or '-'",
			    LWCKV_NAME_BYTES_MAX);
	}
	if (opts->bdev_name == NULL || opts->bdev_name[0] == '\0') {
		return fail(-EINVAL, "bdev_name is missing");
	}
	if (opts->pm_path == NULL || opts->pm_path[0] == '\0') {
		return fail(-EINVAL, "pm_path is missing");
	}
	if (opts->uuid != NULL && spdk_uuid_parse(&uuid, opts->uuid) != 0) {
		return fail(-EINVAL, "uuid is not a UUID");
	}
	return 0;
}

int
open_start(const struct lwckv_store_opts *opts, const struct step *steps, lwckv_open_fn cb_fn,
	   void *cb_arg)
{
	struct lwckv_store *store;
	int rc = open_check_opts(opts, cb_fn);

	if (rc != 0 || (rc = store_alloc(opts, &store)) != 0) {
		return rc;
	}
	store->opener = calloc(1, sizeof(*store->opener));
	if (store->opener == NULL) {
		store_free(store);
		return fail(-ENOMEM, "the process is out of memory");
	}
	store->open_fn = cb_fn;
	store->open_arg = cb_arg;
	store->lifecycle_running = true;
	flow_start(&store->lifecycle, &store->queue, steps, open_done);
	return 0;
}

int
lwckv_open_store(const struct lwckv_store_opts *their_opts, lwckv_open_fn cb_fn, void *cb_arg)
{
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));

	int rc = opts_copy(&opts, sizeof(opts), their_opts);

	if (rc == 0 && opts.rebuild_pm && opts.read_only) {
		rc = fail(-EINVAL, "rebuild_pm writes, so it cannot go with read_only");
	}
	if (rc == 0 && opts.rebuild_pm && opts.pm_size_bytes != 0) {
		rc = create_check_pm_size(opts.pm_size_bytes);
	}
	return rc != 0 ? rc : open_start(&opts, g_open_steps, cb_fn, cb_arg);
}
