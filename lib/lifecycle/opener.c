/* SPDX-License-Identifier: BSD-3-Clause */

/* What creating and opening have in common: the start, the first steps and the end. */

#include "lifecycle/lifecycle.h"

#include "spdk/log.h"
#include "spdk/env.h"

/* lvol closes a new bdev some time after it says that it has examined it, and on another thread. */
#define OPEN_CLAIMS_MAX 12U
#define OPEN_CLAIM_FIRST_WAIT_US 500U
/* After a failed read or write. Each try may use up an epoch, which at this pace last two years. */
#define OPEN_RETRY_SECONDS 4U

int
open_await_bdev(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	if (store->state == LWCKV_STATE_CLOSING) {
		return fail(-ECANCELED, "the store was closed before it opened");
	}
	if (!store->opts.wait && store->life.open_awaited) {
		store->life.open_awaited = false;
		store_notify(store, NOTICE_OPENED);
		return STEP_AGAIN;
	}
	if (!store->life.open_awaited && store_missing_bdev(store) != NULL) {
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
		store->life.opener->claim_ticks =
			spdk_get_ticks() + (spdk_get_ticks_hz() * OPEN_CLAIM_FIRST_WAIT_US / 1000000
					    << store->life.opener->claims);
		return ++store->life.opener->claims < OPEN_CLAIMS_MAX ? STEP_AGAIN : -EBUSY;
	}
	store->life.bdev_was_gone |= rc == -ENODEV;
	if (rc != 0 || device->zone_bytes == 0) {
		return rc;
	}
	return zones_init(&store->zones[index], index, device, device->zone_bytes, &store->arena);
}

/* Keys and values are on every medium of a store, so one that is encrypted has no other. */
static int
open_check_encryption(const struct lwckv_store *store)
{
	const char *encrypted = NULL, *clear = NULL;

	STORE_FOREACH_BDEV(i, store) {
		*(store->devices[i].encrypted ? &encrypted : &clear) = store->devices[i].name;
	}
	if (encrypted != NULL && store_has_pm(store)) {
		return fail(
			-EINVAL,
			"bdev '%s' is encrypted, and a PM file would hold keys and values in the "
			"clear: leave pm_path out",
			encrypted);
	}
	if (encrypted != NULL && clear != NULL) {
		return fail(
			-EINVAL,
			"bdev '%s' is encrypted, and '%s' would hold keys and values in the clear: "
			"put a crypto bdev on it too",
			encrypted, clear);
	}
	return 0;
}

int
open_claim(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = spdk_get_ticks() < store->life.opener->claim_ticks ? STEP_AGAIN : 0;

	STORE_FOREACH_BDEV(i, store) {
		rc = rc == 0 && store->devices[i].desc == NULL ? open_claim_device(store, i) : rc;
	}
	if (rc == 0 && (rc = open_check_encryption(store)) == 0 &&
	    (rc = pm_init(&store->pm, store->opts.pm_path, store->opts.read_only)) == 0 &&
	    store_has_pm(store)) {
		pm_open(&store->pm, flow);
	}
	return rc;
}

int
open_report_zones(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	int rc = STEP_NEXT;

	for (uint32_t i = 0; i < BDEVS_MAX && rc == STEP_NEXT; i++) {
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

	STORE_FOREACH_BDEV(i, store) {
		rc = rc
			     ?: probe_start(&store->life.opener->probes[i], &store->devices[i],
					    store->devices[i].zone_bytes != 0 ? &store->zones[i]
									      : NULL,
					    &store->life.opener->arena, flow);
	}
	return rc;
}

int
open_check_blank(struct flow *flow, const char *advice)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;
	uint32_t index = opener->blank_devices;
	int rc = blank_check(&opener->blank, &opener->probes[index], &store->zones[index], flow);

	if (rc == STEP_NEXT && opener->blank.has_data) {
		return fail(-EEXIST, "bdev '%s' holds data, near byte %" PRIu64 "%s: %s",
			    store->devices[index].name, opener->blank.data_offset,
			    store->devices[index].encrypted
				    ? ", which may be a store under another key"
				    : "",
			    advice);
	}
	if (rc == STEP_NEXT) {
		opener->blank = (struct blank_check){};
	}
	return rc;
}

int
open_find_label(struct lwckv_store *store, uint32_t device)
{
	struct opener *opener = store->life.opener;
	struct probe *probe = &opener->probes[device];
	int rc = probe_finish(probe);

	/* A misdirected write may have put another superblock in the place of one copy. */
	for (uint32_t i = 0; i < probe->found && rc == 0; i++) {
		const struct superblock *label = probe->superblocks[i];

		if (label->device == device &&
		    spdk_uuid_compare(&label->head.uuid, &store->manifest.superblock.head.uuid) ==
			    0) {
			opener->labels[device] = label;
			return format_check(&label->head,
					    device == 1 ? "the capacity bdev" : "the log bdev",
					    !store->opts.read_only);
		}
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

/* After a crash of the process, the last commit of a journal may be only in the page cache. */
int
open_sync_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);

	return store->opts.read_only ? STEP_NEXT
				     : pm_await_sync(&store->pm, &store->life.opener->sync_ticket);
}

static void
open_done(struct flow *flow, int rc)
{
	struct lwckv_store *store = store_of(flow);

	arena_free(&store->life.opener->arena);
	if (salvage_goes_on(store, rc) || grow_finish(store, rc)) {
		store_release(store);
		return;
	}
	/* Nothing is given up twice on one consent. */
	store->opts.rebuild_pm = store->opts.accept_data_loss = store->life.pm_refused = false;
	if (rc == 0 && store->life.resizing) {
		store_flush_and_reopen(store);
		return;
	}
	free(store->life.opener);
	store->life.opener = NULL;
	store->life.running = false;
	if (rc == -ENODEV && store->manifest.state.log.medium != LOG_IN_PM && store_has_pm(store) &&
	    !pm_exists(&store->pm)) {
		rc = fail(rc,
			  "%s. The store has a log, so nothing is lost: make the folder, or give "
			  "another pm_path",
			  cause_get());
	}
	if (!store->life.open_awaited && (rc == DEVICE_REFUSED || rc == DEVICE_UNREADABLE)) {
		store->life.retry_ticks =
			spdk_get_ticks() + OPEN_RETRY_SECONDS * spdk_get_ticks_hz();
		rc = fail(rc, "%s. The open is tried again every %u s; read_only needs no write",
			  cause_get(), OPEN_RETRY_SECONDS);
	}
	if (rc != 0 || store->life.dry_run) {
		/* Whoever waits hears of it once the bdevs and the PM file are free again. */
		store->life.rc = rc = device_public_error(rc);
		store_fail(store, rc);
		return;
	}
	SPDK_NOTICELOG("store '%s' is open%s, at version %" PRIu64 ", %s%s%s\n", store->opts.name,
		       store->opts.read_only ? " for reading" : "", store->buffer.log.written.seq,
		       store_has_pm(store) ? "with PM in " : "without PM", store->opts.pm_path,
		       store->wal.wanted_medium != LOG_IN_PM ? ", with a log" : "");
	sched_set_stopped(&store->sched, false);
	if (store->opts.read_only) {
		snprintf(store->reason, sizeof(store->reason), "%s", store->health.cause);
	}
	if (store->state != LWCKV_STATE_CLOSING) {
		store->state = store->opts.read_only ? LWCKV_STATE_READ_ONLY : LWCKV_STATE_ONLINE;
	}
	if (store->life.open_awaited) {
		store->life.open_awaited = false;
		store_notify(store, NOTICE_OPENED);
	}
}

void
open_begin(struct lwckv_store *store)
{
	/* A store that had failed starts afresh. Its other parts do so when they take their memory.
	 */
	assert(!store->serving && !store->life.zones_started && store->arena.bytes == 0);
	store->torn = store->life.released = store->life.resizing = false;
	store->life.retry_ticks = 0;
	store->life.warming = (struct warming){};
	store->health = (struct health){};
	store->throttle = (struct throttle){};
	store->wal = (struct wal){};
	memset(store->zones, 0, sizeof(store->zones));
	memset(&store->manifest, 0, sizeof(store->manifest));
	operations_init(&store->ops);
	writers_init(&store->writers);
	store->life.running = true;
	flow_start(&store->life.flow, &store->queue, store->life.opener->steps, open_done);
}
