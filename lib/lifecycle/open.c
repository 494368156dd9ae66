/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens a store: finds its manifest and its PM, and makes sure that they belong together. */

#include "lifecycle/lifecycle.h"

#include "spdk/env.h"
#include "spdk/string.h"

/* A failed store whose bdevs are back tries to open once in this many polls. */
#define OPEN_RETRY_POLLS 1024U

static int
open_check_superblock(const struct lwckv_store *store, const struct superblock *superblock)
{
	const char *name = store->opts.bdev_name;
	struct spdk_uuid wanted;
	int rc = format_check(&superblock->head, "the store", !store->opts.read_only);

	if (rc != 0) {
		return rc;
	}
	if (spdk_uuid_parse(&wanted, store->uuid) == 0 &&
	    spdk_uuid_compare(&wanted, &superblock->head.uuid) != 0) {
		return fail(-ENODEV,
			    "the store on bdev '%s' is not %s: leave uuid out to open it, and save "
			    "the configuration again",
			    name, store->uuid);
	}
	if (superblock->device != 0) {
		return fail(-EINVAL, "bdev '%s' is a store's %s", name,
			    superblock->device == 1 ? "second: give it as capacity_bdev_name"
						    : "log: give it as log_bdev_name");
	}
	if (!geometry_is_sane(&superblock->geometry)) {
		return fail(-EBADMSG, "the superblock on bdev '%s' is damaged", name);
	}
	if (geometry_device_count(&superblock->geometry) != store_device_count(store)) {
		return fail(-EINVAL, "the store on bdev '%s' has %s", name,
			    store_device_count(store) == 1
				    ? "a second: give it as capacity_bdev_name"
				    : "no second: leave capacity_bdev_name out");
	}
	return 0;
}

static int
open_read_label(struct lwckv_store *store)
{
	int rc = open_find_label(store, 1);

	if (rc != 0 || store->life.opener->labels[1] != NULL) {
		return rc;
	}
	return fail(-ESTALE, "bdev '%s' is not the capacity bdev of the store on '%s'",
		    store->opts.capacity_bdev_name, store->opts.bdev_name);
}

static int
open_match_zones(struct lwckv_store *store, uint32_t index)
{
	const struct device_geometry *geometry =
		&store->manifest.superblock.geometry.devices[index];
	const struct device *device = &store->devices[index];
	bool fits = device->bytes / geometry->zone_bytes >= geometry->zone_count &&
		    (device->zone_bytes == 0 ||
		     (device->zone_bytes == geometry->zone_bytes &&
		      store->zones[index].zone_pages >= geometry->zone_pages));

	if (!fits) {
		return fail(-EINVAL,
			    "bdev '%s' no longer has the store's %u zones of %" PRIu64 " bytes",
			    device->name, geometry->zone_count, geometry->zone_bytes);
	}
	return open_lay_out_zones(store, index, geometry->zone_bytes);
}

static int
open_read_superblock(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;
	int rc = probe_finish(&opener->probes[0]);

	if (rc != 0) {
		return rc;
	}
	if (opener->probes[0].found == 0 && store->devices[0].encrypted) {
		return fail(-EKEYREJECTED,
			    "bdev '%s' shows no store: its key is wrong, unless lwckv_probe finds "
			    "it blank",
			    store->opts.bdev_name);
	}
	if (opener->probes[0].found == 0) {
		const struct device_io *head = &opener->probes[0].head.io;
		const uint8_t *bytes = head->buf;
		bool blank = bytes[0] == 0 && memcmp(bytes, bytes + 1, head->bytes - 1) == 0;

		return fail(-ENODEV, "bdev '%s' holds no store%s", store->opts.bdev_name,
			    blank ? ": lwckv_create_store makes one"
				  : " of its own, but it has data: if it is a part of a RAID, or "
				    "encrypted, name the bdev on top of it");
	}
	store->manifest.superblock = *opener->probes[0].superblocks[0];
	rc = open_check_superblock(store, &store->manifest.superblock);
	if (rc == 0 && store_device_count(store) > 1) {
		rc = open_read_label(store);
	}
	rc = rc ?: grow_geometry(store);
	for (uint32_t i = 0; i < store_device_count(store) && rc == 0; i++) {
		rc = open_match_zones(store, i);
	}
	if (rc != 0 || (rc = open_init_manifest(store)) != 0) {
		return rc;
	}
	return loader_init(&opener->loader, &store->manifest, &opener->probes[0], &opener->arena);
}

static int
open_load_manifest(struct flow *flow)
{
	return loader_run(&store_of(flow)->life.opener->loader, flow);
}

/* After a crash of the process, its last commit may be only in the drive's cache. */
static int
open_flush_device(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->opts.read_only) {
		return STEP_NEXT;
	}
	STORE_FOREACH_BDEV(i, store) {
		device_flow_io(&store->devices[i], &store->life.opener->ios[i], flow, DEVICE_FLUSH,
			       NULL, 0, 0);
	}
	return STEP_NEXT;
}

static int
open_match_label(struct flow *flow)
{
	const struct lwckv_store *store = store_of(flow);

	if (store_device_count(store) > 1 && label_is_stamped(&store->zones[1]) &&
	    store->life.opener->labels[1]->epoch < store->manifest.state.epoch) {
		return fail(-ESTALE, "the capacity bdev '%s' is older than the store on bdev '%s'",
			    store->opts.capacity_bdev_name, store->opts.bdev_name);
	}
	for (uint32_t i = 1; i < BDEVS_MAX && !store->opts.accept_data_loss; i++) {
		const struct superblock *label = store->life.opener->labels[i];

		if (label != NULL && label->generation > store->manifest.state.commit) {
			return salvage_check_reads(store)
				       ?: fail(-ESTALE,
					       "bdev '%s' is older than '%s', which has been "
					       "opened with a "
					       "later state of it. "
					       "With accept_data_loss, what '%s' has of that is "
					       "lost",
					       store->opts.bdev_name, store_bdev_name(store, i),
					       store_bdev_name(store, i));
		}
	}
	return STEP_NEXT;
}

/* PM is stamped before the device at an open, and after it at a commit. A crash may come between.
 */
int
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
		    0 ||
	    pm_is_alone(pm)) {
		return fail(-ESTALE, "the PM file '%s' belongs to another store", pm->path);
	}
	if (pm->superblock.id != device->pm_id) {
		return fail(
			-ESTALE,
			"the PM file '%s' is an earlier one of the store on bdev '%s', which has "
			"since been moved to another, or rebuilt",
			pm->path, store->opts.bdev_name);
	}
	if (pm->state.commit + 1 < device->commit || pm->state.epoch < device->epoch) {
		return fail(-ESTALE, "the PM file '%s' is older than the store on bdev '%s'",
			    pm->path, store->opts.bdev_name);
	}
	if (pm->state.commit > device->commit) {
		return fail(-ESTALE,
			    "bdev '%s' is older than the PM file '%s', or has lost the end of its "
			    "manifest",
			    store->opts.bdev_name, pm->path);
	}
	return STEP_NEXT;
}

static int
open_load_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->life.opener->new_bytes != 0) {
		return open_sync_pm(flow);
	}

	int rc = open_match_pm(store);

	return rc == -ENODEV || rc == -ESTALE || rc == -EBADMSG ? salvage_advise(store, rc) : rc;
}

static int
open_prepare_pm(struct flow *flow)
{
	if (store_has_pm(store_of(flow))) {
		pm_prepare(&store_of(flow)->pm, flow);
	}
	return STEP_NEXT;
}

const struct step g_open_steps[] = {
	{"wait for the bdev", open_await_bdev},
	{"claim the bdev and the PM file", open_claim},
	{"fill the file's holes", open_prepare_pm},
	{"report the zones", open_report_zones},
	{"look for superblocks", open_probe},
	{"check the newest", open_read_superblock},
	{"load the manifest", open_load_manifest},
	{"find the label of the log's bdev, or check that it is blank", medium_match_log_bdev},
	{"match the labels to the manifest", open_match_label},
	{"make them durable, before anything builds on them", open_flush_device},
	{"check that nothing is lost without the PM file or the log", salvage_check},
	{"choose between the PM file and a new buffer", medium_choose_buffer},
	{"allocate a new one", medium_allocate_buffer},
	{"format it", medium_format_buffer},
	{"make that durable, or match the old one to the manifest", open_load_pm},
	{"recover", open_recover},
	{},
};

static int
open_load_alone(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct manifest *manifest = &store->manifest;
	struct pm *pm = &store->pm;
	struct spdk_uuid wanted;
	int rc = pm_exists(pm) ? pm_load(pm) : fail(-ENODEV, "there is no PM file '%s'", pm->path);

	if (rc != 0) {
		return rc;
	}
	if (!pm_is_alone(pm)) {
		return fail(-EINVAL,
			    "the store of the PM file '%s' has a bdev: give it as bdev_name",
			    pm->path);
	}
	if (spdk_uuid_parse(&wanted, store->uuid) == 0 &&
	    spdk_uuid_compare(&wanted, &pm->superblock.head.uuid) != 0) {
		return fail(-ENODEV, "the store in the PM file '%s' is not %s", pm->path,
			    store->uuid);
	}
	if ((rc = open_init_alone(store, &pm->superblock.head.uuid, pm->superblock.layout.bytes)) !=
		    0 ||
	    (rc = journal_load(&manifest->journal, &manifest->shape, &manifest->state)) != 0) {
		return rc;
	}
	if (pm->state.commit > manifest->state.commit) {
		return fail(-EBADMSG, "the journal in the PM file '%s' has lost its last commit",
			    pm->path);
	}
	return STEP_NEXT;
}

const struct step g_open_alone_steps[] = {
	{"call back, if the caller does not wait", open_await_bdev},
	{"claim the PM file", open_claim},
	{"fill the file's holes", open_prepare_pm},
	{"load its journal", open_load_alone},
	{"make it durable, before anything builds on it", open_sync_pm},
	{"recover", open_recover},
	{},
};

void
store_open_again(struct lwckv_store *store)
{
	*store->life.opener = (struct opener){.steps = g_open_steps};
	open_begin(store);
}

void
store_await_bdevs(struct lwckv_store *store)
{
	bool due = store->life.bdev_was_gone ||
		   (store->life.retry_ticks != 0 && spdk_get_ticks() >= store->life.retry_ticks);

	/* In every poll, since a client can replace a bdev within microseconds. */
	if (store_missing_bdev(store) != NULL) {
		store->life.bdev_was_gone = true;
	} else if (due && ++store->life.idle_polls % OPEN_RETRY_POLLS == 0 &&
		   (store->life.opener = calloc(1, sizeof(*store->life.opener))) != NULL) {
		store->life.bdev_was_gone = false;
		store->reason[0] = '\0';
		store->state = LWCKV_STATE_WAITING;
		store_open_again(store);
	}
}
