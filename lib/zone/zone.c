/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/zone.h"

#include "spdk/util.h"

/* Whatever the drive allows. Streams are found by a linear search of the open zones. */
#define ZONE_ACTIVE_MAX 2048U

/* NULL for a state that has no list. */
static struct zone_list *
zones_list(struct zones *zones, enum zone_state state)
{
	switch (state) {
	case ZONE_EMPTY:
		return &zones->empty;
	case ZONE_OPEN:
		return &zones->open;
	case ZONE_TORN:
		return &zones->torn;
	case ZONE_DEAD:
		return &zones->dead;
	default:
		return NULL;
	}
}

void
zones_set_state(struct zones *zones, struct zone *zone, enum zone_state state)
{
	if (zones_list(zones, zone->state) != NULL) {
		TAILQ_REMOVE(zones_list(zones, zone->state), zone, link);
	}
	if (zones_list(zones, state) != NULL) {
		TAILQ_INSERT_TAIL(zones_list(zones, state), zone, link);
	}
	zones->empty_count += (state == ZONE_EMPTY) - (zone->state == ZONE_EMPTY);
	zones->broken_count += (state == ZONE_BROKEN) - (zone->state == ZONE_BROKEN);
	zone->state = state;
}

void
zones_set_active(struct zones *zones, struct zone *zone, bool active)
{
	zones->active_count += active - zone->active;
	zone->active = active;
}

static void
zones_reap(struct zones *zones, struct zone *zone)
{
	if ((zone->state == ZONE_OPEN || zone->state == ZONE_TORN || zone->state == ZONE_CLOSED) &&
	    zone->live_pages == 0 && zone->pins == 0 && !zone->busy) {
		zones->torn_count -= zone->state == ZONE_TORN;
		zones_set_state(zones, zone, ZONE_DEAD);
		zones->dead_count++;
	}
}

void
zones_tear(struct zones *zones, struct zone *zone)
{
	zones_set_state(zones, zone, ZONE_TORN);
	zones->torn_count++;
}

int
zones_init(struct zones *zones, uint32_t index, struct device *device, uint64_t zone_bytes,
	   struct arena *arena)
{
	uint32_t limit = device->active_zones_max;

	if (limit != 0 && limit < ZONE_ACTIVE_MIN) {
		return fail(-EINVAL, "bdev '%s' allows %u active zones, and a store needs %u",
			    device->name, limit, ZONE_ACTIVE_MIN);
	}
	if (zone_bytes % PAGE_BYTES != 0 || zone_bytes / PAGE_BYTES > INT32_MAX ||
	    device->bytes / zone_bytes > ZONE_COUNT_MAX) {
		return fail(-EINVAL,
			    "bdev '%s' cannot have zones of %" PRIu64 " bytes: they must be "
			    "a multiple of %u, and at most %u in number",
			    device->name, zone_bytes, PAGE_BYTES, ZONE_COUNT_MAX);
	}
	*zones = (struct zones){
		.device = device,
		.index = index,
		.zone_bytes = zone_bytes,
		.zone_pages = (uint32_t)(zone_bytes / PAGE_BYTES),
		.count = (uint32_t)(device->bytes / zone_bytes),
		.active_max = limit != 0 ? spdk_min(limit - ZONE_ACTIVE_MANIFEST, ZONE_ACTIVE_MAX)
					 : ZONE_ACTIVE_MAX,
	};
	TAILQ_INIT(&zones->empty);
	TAILQ_INIT(&zones->open);
	TAILQ_INIT(&zones->dead);
	TAILQ_INIT(&zones->torn);
	ARENA_ARRAY(arena, zones->zones, zones->count);
	for (uint32_t i = 0; arena->rc == 0 && i < zones->count; i++) {
		zones->zones[i].capacity_pages = (uint32_t)(zone_bytes / PAGE_BYTES);
	}
	return arena->rc;
}

static void
zones_learn(struct zones *zones, struct zone *zone, const struct spdk_bdev_zone_info *info)
{
	uint32_t blocks_per_page = PAGE_BYTES / zones->device->block_bytes;

	/* An offline zone may report none. */
	if (info->capacity >= blocks_per_page) {
		zone->capacity_pages = (uint32_t)(info->capacity / blocks_per_page);
	}
	zones->zone_pages = spdk_min(zones->zone_pages, zone->capacity_pages);
	zone->sequential = info->state != SPDK_BDEV_ZONE_STATE_NOT_WP;

	switch (info->state) {
	case SPDK_BDEV_ZONE_STATE_NOT_WP:
	case SPDK_BDEV_ZONE_STATE_EMPTY:
		break;
	case SPDK_BDEV_ZONE_STATE_IMP_OPEN:
	case SPDK_BDEV_ZONE_STATE_EXP_OPEN:
	case SPDK_BDEV_ZONE_STATE_CLOSED:
		zone->active = true;
		zone->written_pages =
			(uint32_t)((info->write_pointer - info->zone_id) / blocks_per_page);
		zone->torn = (info->write_pointer - info->zone_id) % blocks_per_page != 0;
		break;
	case SPDK_BDEV_ZONE_STATE_FULL:
		zone->written_pages = zone->capacity_pages;
		break;
	default:
		zone->written_pages = zone->capacity_pages;
		zones_set_state(zones, zone, ZONE_BROKEN);
		break;
	}
}

int
zones_report(struct zones *zones, struct flow *flow)
{
	for (uint32_t i = 0; i < zones->reporting; i++) {
		zones_learn(zones, &zones->zones[zones->reported++], &zones->report[i]);
	}
	zones->reporting = spdk_min(zones->count - zones->reported, ZONE_REPORT_COUNT);
	if (zones->reporting == 0) {
		return STEP_NEXT;
	}
	device_flow_io(zones->device, &zones->report_io, flow, DEVICE_REPORT, zones->report,
		       zone_offset(zones, zones->reported, 0),
		       zones->reporting * sizeof(zones->report[0]));
	return STEP_AGAIN;
}

uint64_t
zones_raw_bytes(const struct zones *zones)
{
	uint64_t pages = 0;

	for (uint32_t i = 0; i < zones->count; i++) {
		pages += zones->zones[i].capacity_pages;
	}
	return pages * PAGE_BYTES;
}

int
zones_recover(struct zones *all, const struct extent *extent, uint64_t stream)
{
	struct zone *zone = zone_of(all, extent);
	uint32_t end = extent->page + extent->pages;

	if (!zone->sequential) {
		zone->written_pages = spdk_max(zone->written_pages, end);
	} else if (end > zone->written_pages) {
		return fail(-EBADMSG,
			    "zone %u of bdev '%s' ends before data that the store wrote to it",
			    extent->zone, all[extent->device].device->name);
	}
	zone->stream = !zone->recovered || zone->stream == stream ? stream : STREAM_NONE;
	zone->recovered = true;
	return 0;
}

void
zones_start(struct zones *zones, uint32_t first_data, uint32_t count)
{
	zones->first_data = first_data;
	zones->count = count;
	for (uint32_t i = first_data; i < count; i++) {
		struct zone *zone = &zones->zones[i];

		if (zone->state == ZONE_BROKEN || zone->manifest || zone->log) {
			continue;
		}
		/* We write whole pages, so it cannot go on. */
		if (zone->torn) {
			zone->written_pages = zone->capacity_pages;
		}
		if (!zone->sequential) {
			zone->active = zone->written_pages > 0 &&
				       zone->written_pages < zone->capacity_pages;
		}
		zones->active_count += zone->active;
		if (zone->written_pages == 0 && !zone->active) {
			zones_set_state(zones, zone, ZONE_EMPTY);
			continue;
		}
		if (zone->torn) {
			zones_tear(zones, zone);
		} else {
			zones_set_state(zones, zone,
					zone->written_pages < zone->capacity_pages ? ZONE_OPEN
										   : ZONE_CLOSED);
		}
		zones_reap(zones, zone);
	}
}

/* Ends a reset or a finish. After a failure the zone waits in `state` again, and this gives NULL.
 */
static struct zone *
zones_end_command(struct device_io *io, int rc, enum zone_state state)
{
	struct zones *zones = io->arg;
	struct zone *zone = &zones->zones[io->offset / zones->zone_bytes];

	io->done = NULL;
	if (rc != 0 && rc != DEVICE_ZONE_BROKEN) {
		zones->rc = rc;
		snprintf(zones->cause, sizeof(zones->cause), "%s", cause_get());
		zones_set_state(zones, zone, state);
		return NULL;
	}
	zones->releases++;
	zones_set_active(zones, zone, false);
	return zone;
}

static void
zones_finish_done(struct device_io *io, int rc)
{
	struct zones *zones = io->arg;
	struct zone *zone = zones_end_command(io, rc, ZONE_TORN);

	if (zone != NULL) {
		zones->torn_count--;
		zones_set_state(zones, zone, rc == 0 ? ZONE_CLOSED : ZONE_BROKEN);
		zones_reap(zones, zone);
	}
}

static void
zones_reset_done(struct device_io *io, int rc)
{
	struct zones *zones = io->arg;
	struct zone *zone = zones_end_command(io, rc, ZONE_DEAD);

	if (zone != NULL) {
		zones->dead_count--;
		zone->written_pages = rc == 0 ? 0 : zone->written_pages;
		zone->given_up = false;
		zones_set_state(zones, zone, rc == 0 ? ZONE_EMPTY : ZONE_BROKEN);
	}
}

void
zones_command(struct zones *zones, const struct zone *zone, enum device_op op, struct device_io *io)
{
	io->offset = zone_offset(zones, zone_index(zones, zone), 0);
	if (zones->device->zone_bytes != 0 && !zone->sequential) {
		io->done(io, 0);
	} else {
		device_submit(zones->device, io, op, NULL, io->offset, zones->zone_bytes);
	}
}

bool
zones_poll(struct zones *zones)
{
	bool busy = false;

	for (int i = 0; i < ZONE_RESETS_MAX && zones_recycling(zones) && zones->rc == 0; i++) {
		struct device_io *io = &zones->reset_ios[i];
		bool resets = !TAILQ_EMPTY(&zones->dead);
		struct zone *zone = TAILQ_FIRST(resets ? &zones->dead : &zones->torn);

		if (io->done == NULL && zone != NULL) {
			zones_set_state(zones, zone, ZONE_RESERVED);
			io->done = resets ? zones_reset_done : zones_finish_done;
			io->arg = zones;
			zones_command(zones, zone, resets ? DEVICE_RESET : DEVICE_FINISH, io);
			busy = true;
		}
	}
	return busy;
}

bool
zones_quiet(const struct zones *zones)
{
	for (int i = 0; i < ZONE_RESETS_MAX; i++) {
		if (zones->reset_ios[i].done != NULL) {
			return false;
		}
	}
	return true;
}

uint32_t
zones_available(const struct zones *zones)
{
	return zones_free(zones) - spdk_min(zones_free(zones), zones->reserved + zones->kept_ahead);
}

bool
zones_contain(const struct zones *all, const struct extent *extent)
{
	return extent->zone < all[extent->device].count && extent->pages > 0 &&
	       (uint64_t)extent->page + extent->pages <= zone_of(all, extent)->capacity_pages;
}

void
zones_hold(struct zones *all, const struct extent *extent)
{
	zone_of(all, extent)->live_pages += extent->pages;
}

void
zones_unlist(struct zones *all, const struct extent *extent)
{
	zone_of(all, extent)->unlisted_pages += extent->pages;
}

void
zones_release(struct zones *all, const struct extent *extent)
{
	struct zone *zone = zone_of(all, extent);

	assert(zone->live_pages >= extent->pages);
	zone->live_pages -= extent->pages;
	zone->unlisted_pages -= extent->pages;
	all[extent->device].releases++;
	zones_reap(&all[extent->device], zone);
}

void
zones_keep_for_log(struct zones *zones, uint32_t now, uint32_t ahead)
{
	zones->kept += now - zones->log_kept;
	zones->kept_ahead += ahead - zones->log_kept_ahead;
	zones->log_kept = now;
	zones->log_kept_ahead = ahead;
}

bool
zones_make_way(struct zones *zones)
{
	struct zone *zone;

	if (zones->active_count <= zones->active_max) {
		return true;
	}
	TAILQ_FOREACH(zone, &zones->open, link) {
		if (!zone->busy && !zones_recycling(zones)) {
			zones_tear(zones, zone);
			break;
		}
	}
	return false;
}

void
zones_take_back(struct zones *zones, struct zone *zone)
{
	zone->manifest = zone->log = false;
	if (zone->state != ZONE_BROKEN) {
		zones_set_state(zones, zone, ZONE_CLOSED);
		zones_reap(zones, zone);
	}
}

void
zones_unpin(struct zones *zones, struct zone *zone)
{
	zone->pins--;
	zones_reap(zones, zone);
}

int
zones_read_error(const struct zones *zones, uint64_t offset)
{
	uint32_t zone = (uint32_t)(offset / zones->zone_bytes);
	bool given_up = zones->zones[zone].given_up && !zones->device->removed;

	return fail(given_up ? -EBADMSG : DEVICE_UNREADABLE,
		    "bdev '%s' failed a read at byte %" PRIu64 " (device %u, zone %u)",
		    zones->device->name, offset, zones->index, zone);
}
