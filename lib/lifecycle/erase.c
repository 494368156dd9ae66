/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Erases a store. Its manifest goes first, and the older side of that before the newer, so a crash
 * leaves the whole store or none.
 */

#include "lifecycle/lifecycle.h"
#include "manifest/blank.h"

static struct lwckv_store *
erasing(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct lwckv_store, life.erasing);
}

/* The anchors of the manifest or the label, and then the rest. */
static uint32_t
erase_zone_at(const struct lwckv_store *store, uint32_t device, uint32_t place)
{
	return device == 0 && place < MANIFEST_ANCHORS
		       ? manifest_anchor(store->manifest.superblock.generation + 1 +
						 place / MANIFEST_COPIES,
					 place % MANIFEST_COPIES)
		       : place;
}

/* A zone without a write pointer keeps its data unless the bdev unmaps, so its start is
 * overwritten. */
static int
erase_anchor(struct lwckv_store *store, struct zones *zones, struct zone *zone)
{
	struct device_io *io = &store->manifest.ios[0];
	uint64_t offset = zone_offset(zones, zone_index(zones, zone), 0) + store->life.erased_bytes;

	if (!zone->sequential &&
	    store->life.erased_bytes <
		    spdk_min(PROBE_HEAD_BYTES, (uint64_t)zone->capacity_pages * PAGE_BYTES)) {
		memset(store->manifest.pages, 0, PAGE_BYTES);
		device_flow_io(zones->device, io, &store->life.erasing, DEVICE_WRITE,
			       store->manifest.pages, offset, PAGE_BYTES);
		store->life.erased_bytes += PAGE_BYTES;
		return STEP_AGAIN;
	}
	return STEP_NEXT;
}

static int
erase_zones(struct flow *flow)
{
	struct lwckv_store *store = erasing(flow);
	uint32_t device = store->life.erased_device, place = store->life.erased_zones;
	struct zones *zones = &store->zones[device];
	struct device_io *io = &store->manifest.ios[0];

	if (place == zones->count) {
		store->life.erased_zones = 0;
		return ++store->life.erased_device < BDEVS_MAX ? STEP_AGAIN : STEP_NEXT;
	}
	if (store->life.erased_bytes == 0 && zones->device->dirty && place <= zones->first_data) {
		device_flow_io(zones->device, io, flow, DEVICE_FLUSH, NULL, 0, 0);
		return STEP_AGAIN;
	}

	struct zone *zone = &zones->zones[erase_zone_at(store, device, place)];

	if (place < zones->first_data && erase_anchor(store, zones, zone) == STEP_AGAIN) {
		return STEP_AGAIN;
	}
	store->life.erased_zones++;
	store->life.erased_bytes = 0;
	if (zone->state != ZONE_BROKEN &&
	    (zone->sequential ? zone->written_pages > 0 || zone->active
			      : place >= zones->first_data)) {
		io->done = device_flow_io_done;
		io->arg = flow;
		flow_io_begin(flow);
		zones_command(zones, zone, DEVICE_RESET, io);
	}
	return STEP_AGAIN;
}

static int
erase_traces(struct flow *flow)
{
	struct lwckv_store *store = erasing(flow);
	int rc = STEP_NEXT;

	STORE_FOREACH_BDEV(i, store) {
		memset(store->manifest.pages, 0, PAGE_BYTES);
		rc = rc
			     ?: blank_restore(&store->zones[i], &store->life.erased_places[i],
					      &store->manifest.ios[0], store->manifest.pages, flow);
	}
	return rc;
}

static int
erase_pm(struct flow *flow)
{
	pm_erase(&erasing(flow)->pm, flow);
	return STEP_NEXT;
}

static const struct step g_erase_steps[] = {
	{"erase the zones", erase_zones},
	{"erase what a create would take for data", erase_traces},
	{"erase PM", erase_pm},
	{},
};

static void
erase_done(struct flow *flow, int rc)
{
	flow_io_end(&erasing(flow)->life.flow,
		    rc != 0 ? fail(-EIO, "it may not be erased: %s", cause_get()) : 0);
}

int
store_erase(struct flow *lifecycle)
{
	struct lwckv_store *store = store_of(lifecycle);

	/* A file is kept allocated for the sake of later writes, and none are to come. */
	STORE_FOREACH_BDEV(i, store) {
		store->devices[i].unmaps |= store->devices[i].backing_fd >= 0;
	}
	flow_io_begin(lifecycle);
	flow_start(&store->life.erasing, &store->queue, g_erase_steps, erase_done);
	return STEP_NEXT;
}
