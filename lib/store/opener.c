/* SPDX-License-Identifier: BSD-3-Clause */

/* What creating and opening have in common: the start, the first steps and the end. */

#include "store/open.h"

#include "spdk/log.h"
#include "spdk/env.h"

/* lvol closes a new bdev some time after it says that it has examined it, and on another thread. */
#define OPEN_CLAIMS_MAX 12U
#define OPEN_CLAIM_FIRST_WAIT_US 500U

bool
open_bdevs_exist(const struct lwckv_store *store)
{
	for (uint32_t i = 0; i < store_device_count(store); i++) {
		if (!device_exists(store_bdev_name(store, i))) {
			return false;
		}
	}
	return true;
}

int
open_await_bdev(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->state == LWCKV_STATE_CLOSING) {
		return fail(-ECANCELED, "the store was closed before it opened");
	}
	if (!store->opts.wait && store->open_awaited) {
		store->open_awaited = false;
		store_notify(store, NOTICE_OPENED);
		return STEP_AGAIN;
	}
	if (!store->open_awaited && !open_bdevs_exist(store)) {
		return STEP_AGAIN;
	}
	store->state = LWCKV_STATE_RECOVERING;
	return device_await_examine(flow);
}

static int
open_claim_device(struct lwckv_store *store, uint32_t index)
{
	struct device *device = &store->devices[index];
	int rc = device_open(device, store_bdev_name(store, index), !store->opts.read_only);

	if (rc == -EAGAIN) {
		device_close(device);
		store->opener->claim_ticks =
			spdk_get_ticks() + (spdk_get_ticks_hz() * OPEN_CLAIM_FIRST_WAIT_US / 1000000
					    << store->opener->claims);
		return ++store->opener->claims < OPEN_CLAIMS_MAX ? STEP_AGAIN : -EBUSY;
	}
	store->bdev_was_gone |= rc == -ENODEV;
	if (rc != 0 || device->zone_bytes == 0) {
		return rc;
	}
	return zones_init(&store->zones[index], index, device, device->zone_bytes, &store->arena);
}

int
open_claim(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = spdk_get_ticks() < store->opener->claim_ticks ? STEP_AGAIN : 0;

	for (uint32_t i = 0; i < store_device_count(store) && rc == 0; i++) {
		rc = store->devices[i].desc == NULL ? open_claim_device(store, i) : 0;
	}
	if (rc == 0 &&
	    (rc = pm_init(&store->pm, store->opts.pm_path, store->opts.read_only)) == 0) {
		pm_open(&store->pm, flow);
	}
	return rc;
}

int
open_report_zones(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = STEP_NEXT;

	for (uint32_t i = 0; i < store_device_count(store) && rc == STEP_NEXT; i++) {
		rc = store->devices[i].zone_bytes != 0 ? zones_report(&store->zones[i], flow)
						       : STEP_NEXT;
	}
	return rc;
}

int
open_probe(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = 0;

	for (uint32_t i = 0; i < store_device_count(store) && rc == 0; i++) {
		rc = probe_start(&store->opener->probes[i], &store->devices[i],
				 store->devices[i].zone_bytes != 0 ? &store->zones[i] : NULL,
				 &store->opener->arena, flow);
	}
	return rc;
}

int
open_lay_out_zones(struct lwckv_store *store, uint32_t device, uint64_t zone_bytes)
{
	if (store->devices[device].zone_bytes != 0) {
		return 0;
	}
	return zones_init(&store->zones[device], device, &store->devices[device], zone_bytes,
			  &store->arena);
}

int
open_init_manifest(struct lwckv_store *store)
{
	spdk_uuid_fmt_lower(store->uuid, sizeof(store->uuid),
			    &store->manifest.superblock.head.uuid);
	manifest_init(&store->manifest, store->zones, &store->pm, &store->arena);
	return store->arena.rc;
}

int
open_init_alone(struct lwckv_store *store, const struct spdk_uuid *uuid, uint64_t pm_bytes)
{
	format_head_init(&store->manifest.superblock.head, SUPERBLOCK_MAGIC, uuid);
	geometry_plan_pm(&store->manifest.superblock.geometry, pm_bytes);
	return open_init_manifest(store);
}

void
open_format_pm(struct lwckv_store *store)
{
	struct spdk_uuid random;

	spdk_uuid_generate(&random);
	store->manifest.state.pm_id = load_u64(&random);
	pm_format(&store->pm, &store->manifest.superblock.head.uuid, store->manifest.state.pm_id);
}

static void
open_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);

	arena_free(&store->opener->arena);
	if (salvage_goes_on(store, rc)) {
		store_release(store);
		return;
	}
	free(store->opener);
	store->opener = NULL;
	store->lifecycle_running = false;
	/* Nothing is given up twice on one consent. */
	store->opts.rebuild_pm = store->opts.accept_data_loss = store->pm_refused = false;
	if (rc != 0 || store->dry_run) {
		/* Whoever waits hears of it once the bdevs and the PM file are free again. */
		store->lifecycle_rc = rc = device_public_error(rc);
		store_fail(store, rc);
		return;
	}
	SPDK_NOTICELOG("store '%s' is open%s, at version %" PRIu64 ", with PM in '%s'\n",
		       store->opts.name, store->opts.read_only ? " for reading" : "",
		       store->buffer.written.seq, store->opts.pm_path);
	sched_set_stopped(&store->sched, false);
	warm_start(store);
	if (store->opts.read_only) {
		snprintf(store->reason, sizeof(store->reason), "it was opened with read_only");
		health_fail(&store->health, fail(-EROFS, "%s", store->reason));
	}
	if (store->state != LWCKV_STATE_CLOSING) {
		store->state = store->opts.read_only ? LWCKV_STATE_READ_ONLY : LWCKV_STATE_ONLINE;
	}
	if (store->open_awaited) {
		store->open_awaited = false;
		store_notify(store, NOTICE_OPENED);
	}
}

void
open_begin(struct lwckv_store *store)
{
	STAILQ_INIT(&store->waiting);
	STAILQ_INIT(&store->unsynced);
	STAILQ_INIT(&store->finished);
	store->lifecycle_running = true;
	flow_start(&store->lifecycle, &store->queue, store->opener->steps, open_done);
}

static int
open_check_opts(const struct lwckv_store_opts *opts, bool has_callback)
{
	static const char name_bytes[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
	struct spdk_uuid uuid;

	if (!has_callback || spdk_get_thread() == NULL) {
		return fail(-EINVAL, "a store is opened on an SPDK thread, and with a callback");
	}
	if (opts->name == NULL || opts->name[0] == '\0' ||
	    strlen(opts->name) > LWCKV_NAME_BYTES_MAX ||
	    opts->name[strspn(opts->name, name_bytes)] != '\0') {
		return fail(-EINVAL, "name must be 1 to %u letters, digits, '.', '_' or '-'",
			    LWCKV_NAME_BYTES_MAX);
	}
	if (!open_has_bdev(opts) &&
	    ((opts->capacity_bdev_name != NULL && opts->capacity_bdev_name[0] != '\0') ||
	     opts->rebuild_pm || opts->zone_size_bytes != 0)) {
		return fail(-EINVAL,
			    "capacity_bdev_name, rebuild_pm and a zone size need a bdev_name");
	}
	if (open_has_bdev(opts) && opts->capacity_bdev_name != NULL &&
	    strcmp(opts->capacity_bdev_name, opts->bdev_name) == 0) {
		return fail(-EINVAL, "capacity_bdev_name must be another bdev than bdev_name");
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
open_start(const struct lwckv_store_opts *opts, const struct step *steps, lwckv_open_fn open_fn,
	   lwckv_plan_fn plan_fn, void *cb_arg)
{
	struct opener *opener = calloc(1, sizeof(*opener));
	struct lwckv_store *store;
	int rc = opener != NULL ? open_check_opts(opts, open_fn != NULL || plan_fn != NULL)
				: fail(-ENOMEM, "the process is out of memory");

	if (rc != 0 || (rc = store_alloc(opts, &store)) != 0) {
		free(opener);
		return rc;
	}
	opener->steps = steps;
	store->opener = opener;
	store->home.open_fn = open_fn;
	store->home.plan_fn = plan_fn;
	store->home.open_arg = cb_arg;
	store->open_awaited = true;
	store->dry_run = plan_fn != NULL;
	store_launch(store);
	return 0;
}
