/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/blank.h"

#include "spdk/util.h"

#include "zone/backing.h"

/* GPT, md, ZFS and firmware RAID have metadata within this much of a device's end. */
#define BLANK_TAIL_PAGES 256U
/* The first page of so many zones is read. A disk has its conventional zones first. */
#define BLANK_ZONES_MAX 1024U

/* Returns false after the last place. `zones` is NULL if the device is not zoned. */
static bool
blank_place_offset(const struct device *device, const struct zones *zones, uint32_t place,
		   uint64_t *offset)
{
	uint64_t anchors[PROBE_PLACES_MAX];

	if (place < BLANK_TAIL_PAGES) {
		/* On a smaller device it wraps, and cannot be read. */
		*offset = round_down(device->bytes, PAGE_BYTES) - (place + 1ULL) * PAGE_BYTES;
		return true;
	}
	place -= BLANK_TAIL_PAGES;
	if (zones != NULL) {
		*offset = zone_offset(zones, place, 0);
		return place < spdk_min(zones->count, BLANK_ZONES_MAX);
	}
	/* These are also a first partition, and the spare superblocks of ext4, btrfs and LUKS. */
	if (place < probe_offsets(device, anchors)) {
		*offset = anchors[place];
		return true;
	}
	return false;
}

/* Finds the next page that can be read. */
static bool
blank_next_page(const struct device *device, const struct zones *zones, bool sequential_too,
		uint32_t *place, uint64_t *offset)
{
	while (blank_place_offset(device, zones, (*place)++, offset)) {
		if (probe_readable(device, zones, *offset) > 0 &&
		    (zones == NULL || sequential_too ||
		     !zones->zones[*offset / zones->zone_bytes].sequential)) {
			return true;
		}
	}
	return false;
}

/* Nothing can be lost in a zone that the drive has made read-only or taken offline. */
static void
blank_check_pointers(struct blank_check *check, const struct zones *zones, bool full_is_unknown)
{
	for (uint32_t i = 0; i < zones->count && !check->has_data; i++) {
		const struct zone *zone = &zones->zones[i];

		check->has_data = zone->state != ZONE_BROKEN &&
				  (zone->written_pages > 0 || zone->torn) &&
				  (zone->active || !full_is_unknown);
		check->data_offset = zone_offset(zones, i, 0);
	}
}

static uint32_t
blank_pages_with_data(const struct device_io *io)
{
	uint32_t pages = 0;

	_Static_assert(PROBE_HEAD_BYTES / PAGE_BYTES <= 32, "a bit for each");
	for (uint32_t i = 0; i < io->bytes / PAGE_BYTES; i++) {
		pages |= (uint32_t)!format_is_blank((uint8_t *)io->buf + (size_t)i * PAGE_BYTES,
						    PAGE_BYTES)
			 << i;
	}
	return pages;
}

int
blank_check(struct blank_check *check, const struct probe *probe, const struct zones *zones,
	    struct flow *flow)
{
	struct device *device = probe->device;
	const struct probe_read *last =
		check->place == 0 && check->doubted == 0 ? &probe->head : &check->read;
	bool forgets = backing_forgets_zones(device->desc);
	uint64_t offset;

	zones = device->zone_bytes != 0 ? zones : NULL;
	if (last->rc != 0) {
		return fail(last->rc,
			    "cannot read byte %" PRIu64 " of bdev '%s' to see if it is blank",
			    last->io.offset, device->name);
	}

	uint32_t pages = blank_pages_with_data(&last->io);

	/* A page that was never written has zeros beneath the cipher, and an erased one above it.
	 */
	if (pages != 0 && check->doubted == 0 && device->ciphertext != NULL) {
		check->doubted = pages;
		probe_read(&check->read, device->ciphertext, flow, last->io.buf, last->io.offset,
			   last->io.bytes);
		return STEP_AGAIN;
	}
	check->has_data = (pages & (check->doubted ?: UINT32_MAX)) != 0;
	check->doubted = 0;
	check->data_offset = last->io.offset;
	if (check->place == 0 && zones != NULL) {
		blank_check_pointers(check, zones, forgets);
	}
	if (check->has_data || !blank_next_page(device, zones, forgets, &check->place, &offset)) {
		return STEP_NEXT;
	}
	probe_read(&check->read, device, flow, probe->head.io.buf, offset, PAGE_BYTES);
	return STEP_AGAIN;
}

int
blank_restore(struct zones *zones, uint32_t *place, struct device_io *io, void *zeros,
	      struct flow *flow)
{
	struct device *device = zones->device;
	uint64_t offset;

	if (!blank_next_page(device, device->zone_bytes != 0 ? zones : NULL, false, place,
			     &offset)) {
		return STEP_NEXT;
	}
	device_flow_io(device, io, flow, DEVICE_WRITE, zeros, offset, PAGE_BYTES);
	return STEP_AGAIN;
}
