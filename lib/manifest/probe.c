/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/probe.h"

#include "spdk/util.h"

static void
probe_read_done(struct device_io *io, int rc)
{
	struct probe_read *read = io->arg;

	read->rc = rc;
	flow_io_end(read->flow, 0);
}

void
probe_read(struct probe_read *read, struct device *device, struct flow *flow, void *buf,
	   uint64_t offset, uint64_t bytes)
{
	*read = (struct probe_read){
		.io = {.done = probe_read_done, .arg = read, .buf = buf, .offset = offset},
		.flow = flow,
	};
	if (bytes > 0) {
		flow_io_begin(flow);
		device_submit(device, &read->io, DEVICE_READ, buf, offset, bytes);
	}
}

uint32_t
probe_offsets(const struct device *device, uint64_t *offsets)
{
	uint32_t count = 0;

	if (device->zone_bytes != 0) {
		for (; count < MANIFEST_ANCHORS; count++) {
			offsets[count] = count * device->zone_bytes;
		}
		return count;
	}
	offsets[count++] = 0;
	offsets[count++] = 1ULL << PROBE_ZONE_SHIFT_MIN;
	for (uint32_t shift = PROBE_ZONE_SHIFT_MIN; shift <= PROBE_ZONE_SHIFT_MAX; shift++) {
		offsets[count++] = 2ULL << shift;
		offsets[count++] = 3ULL << shift;
	}
	return count;
}

uint64_t
probe_readable(const struct device *device, const struct zones *zones, uint64_t offset)
{
	if (zones == NULL) {
		return offset < device->bytes ? round_down(device->bytes - offset, PAGE_BYTES) : 0;
	}

	uint64_t zone = offset / zones->zone_bytes;
	uint64_t end = zone < zones->count ? zone_offset(zones, (uint32_t)zone,
							 zone_readable_pages(&zones->zones[zone]))
					   : 0;

	return end > offset ? end - offset : 0;
}

int
probe_start(struct probe *probe, struct device *device, const struct zones *zones,
	    struct arena *arena, struct flow *flow)
{
	uint64_t offsets[PROBE_PLACES_MAX];

	probe->device = device;
	probe->count = probe_offsets(device, offsets);

	uint8_t *buf = arena_take_dma(arena, PROBE_HEAD_BYTES + (size_t)probe->count * PAGE_BYTES);

	if (buf == NULL) {
		return arena->rc;
	}
	probe_read(&probe->head, device, flow, buf, 0,
		   spdk_min(probe_readable(device, zones, 0), PROBE_HEAD_BYTES));
	buf += PROBE_HEAD_BYTES;
	for (uint32_t i = 0; i < probe->count; i++, buf += PAGE_BYTES) {
		probe_read(&probe->places[i], device, flow, buf, offsets[i],
			   spdk_min(probe_readable(device, zones, offsets[i]), PAGE_BYTES));
	}
	return 0;
}

static const struct superblock *
probe_superblock(const struct probe_read *place)
{
	bool read = place->rc == 0 && place->io.bytes > 0;

	return read && format_is_intact(place->io.buf, SUPERBLOCK_MAGIC) ? place->io.buf : NULL;
}

static bool
probe_is_in_place(const struct superblock *superblock, uint64_t offset)
{
	if (superblock->device >= BDEVS_MAX ||
	    superblock->anchor >= geometry_first_data_zone(superblock->device)) {
		return false;
	}

	uint64_t zone_bytes = superblock_zones(superblock)->zone_bytes;

	return zone_bytes != 0 && zone_bytes < 1ULL << 60 &&
	       superblock->anchor * zone_bytes == offset;
}

static void
probe_insert(struct probe *probe, const struct superblock *superblock)
{
	uint32_t at = probe->found++;

	for (; at > 0; at--) {
		const struct superblock *other = probe->superblocks[at - 1];

		if (other->generation > superblock->generation ||
		    (other->generation == superblock->generation &&
		     other->epoch >= superblock->epoch)) {
			break;
		}
		probe->superblocks[at] = other;
	}
	probe->superblocks[at] = superblock;
}

int
probe_finish(struct probe *probe)
{
	const struct superblock *first = NULL;
	int read_rc = probe->head.rc;

	for (uint32_t i = 0; i < probe->count; i++) {
		const struct superblock *superblock = probe_superblock(&probe->places[i]);

		read_rc = spdk_min(read_rc, probe->places[i].rc);
		/* One that is not where it says it is, or not like the first, is a user's value. */
		if (superblock == NULL ||
		    !probe_is_in_place(superblock, probe->places[i].io.offset)) {
			continue;
		}
		first = first != NULL ? first : superblock;
		if (first->device == superblock->device &&
		    spdk_uuid_compare(&first->head.uuid, &superblock->head.uuid) == 0 &&
		    superblock_zones(first)->zone_bytes ==
			    superblock_zones(superblock)->zone_bytes &&
		    first->geometry.table_bytes == superblock->geometry.table_bytes) {
			probe_insert(probe, superblock);
		}
	}
	if (probe->found == 0 && read_rc != 0) {
		return fail(read_rc, "cannot read the start of bdev '%s'", probe->device->name);
	}
	return 0;
}

void
probe_wipe(struct probe *probe, struct zones *zones, struct flow *flow)
{
	struct device *device = probe->device;

	for (uint32_t i = 0; i < probe->count; i++) {
		struct device_io *io = &probe->places[i].io;

		if (device->zone_bytes != 0 && zones->zones[i].sequential) {
			device_flow_io(device, io, flow, DEVICE_RESET, NULL, io->offset, 0);
			zones->zones[i].written_pages = 0;
			zones->zones[i].active = false;
		} else if (probe_superblock(&probe->places[i]) != NULL) {
			memset(io->buf, 0, PAGE_BYTES);
			device_flow_io(device, io, flow, DEVICE_WRITE, io->buf, io->offset,
				       PAGE_BYTES);
		}
	}
}
