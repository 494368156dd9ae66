/* SPDX-License-Identifier: BSD-3-Clause */

/* Describes the zones. */

#include "read/read.h"

#define ZONES_PAGE_MAX 4096U

static enum lwckv_zone_state
zones_public_state(const struct zones *zones, const struct zone *zone)
{
	static const enum lwckv_zone_state states[] = {
		[ZONE_RESERVED] = LWCKV_ZONE_RESETTING, [ZONE_EMPTY] = LWCKV_ZONE_EMPTY,
		[ZONE_OPEN] = LWCKV_ZONE_OPEN,		[ZONE_CLOSED] = LWCKV_ZONE_FULL,
		[ZONE_DEAD] = LWCKV_ZONE_RESETTING,	[ZONE_BROKEN] = LWCKV_ZONE_BROKEN,
		[ZONE_TORN] = LWCKV_ZONE_FULL,
	};

	if (zone->state == ZONE_RESERVED && zone->log) {
		return LWCKV_ZONE_LOG;
	}
	return zone->state == ZONE_RESERVED &&
			       (zone->manifest || zone_index(zones, zone) < zones->first_data)
		       ? LWCKV_ZONE_MANIFEST
		       : states[zone->state];
}

static struct lwckv_zone
zones_describe(const struct values *values, const struct zones *zones, uint32_t index,
	       uint64_t oldest_pointer)
{
	const struct zone *zone = &zones->zones[index];
	struct value_change table =
		zones == values->zones ? values->tables[index].sum : (struct value_change){};
	/* How much of a table PM points at is not known until that is flushed. */
	bool pinned = table.pages > 0 && values->tables[index].pm_seq >= oldest_pointer;

	return (struct lwckv_zone){
		.device = zones->index,
		.index = index,
		.state = zones_public_state(zones, zone),
		.capacity_bytes = (uint64_t)zone->capacity_pages * PAGE_BYTES,
		.written_bytes = (uint64_t)zone->written_pages * PAGE_BYTES,
		.live_bytes = (uint64_t)(zone->live_pages - table.pages) * PAGE_BYTES +
			      (pinned ? (uint64_t)table.pages * PAGE_BYTES
				      : spdk_min((uint64_t)spdk_max(table.live_bytes, 0),
						 (uint64_t)table.pages * PAGE_BYTES)),
		.value_bytes = (uint64_t)table.pages * PAGE_BYTES,
	};
}

int
zones_list(struct op *op, const struct call *call)
{
	const struct lwckv_store *store = op->store;
	const struct op_zones *page = &call->zones;
	uint64_t stored = (uint64_t)store->zones[0].count + store->zones[1].count;
	uint64_t count = stored + store->zones[LOG_DEVICE].count, at = page->first;
	uint64_t oldest_pointer = buffer_oldest_pointer(&store->buffer);

	for (; at < count && op->result.count < spdk_min(page->count, ZONES_PAGE_MAX); at++) {
		uint32_t device = (at >= store->zones[0].count) + (at >= stored);
		uint64_t first =
			device == LOG_DEVICE ? stored : (uint64_t)device * store->zones[0].count;
		struct lwckv_zone zone =
			zones_describe(&store->manifest.shape.values, &store->zones[device],
				       (uint32_t)(at - first), oldest_pointer);

		struct_export((uint8_t *)page->zones + op->result.count++ * page->zone_size,
			      page->zone_size, &zone, sizeof(zone));
	}
	op->result.more = at < count;
	op_finish(op, 0);
	return 0;
}
