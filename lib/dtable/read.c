/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/read.h"

/* The rest of the extent that holds this page of the segment. */
static struct extent
segment_locate(const struct segment *segment, uint32_t page)
{
	const struct extent *extent = segment->info.extents;
	const struct extent *last = extent + segment->info.extent_count - 1;

	for (; page >= extent->pages && extent < last; extent++) {
		page -= extent->pages;
	}
	return (struct extent){extent->device, extent->zone, extent->page + page,
			       extent->pages - page};
}

static void
segment_read_piece(struct segment_read *read)
{
	struct zones *zones = read->zones;
	struct extent extent = segment_locate(read->segment, read->offset / PAGE_BYTES);

	/* Cleaning may move the segment meanwhile, and must not reset the zone under us. */
	zones->zones[extent.zone].pins++;
	device_submit(zones->device, &read->io, DEVICE_READ, read->to,
		      zone_offset(zones, extent.zone, extent.page),
		      spdk_min(read->left_bytes, (uint64_t)extent.pages * PAGE_BYTES));
}

static void
segment_read_done(struct device_io *io, int rc)
{
	struct segment_read *read = io->arg;
	struct zones *zones = read->zones;

	zones_unpin(zones, &zones->zones[io->offset / zones->zone_bytes]);
	read->to += io->bytes;
	read->offset += io->bytes;
	read->left_bytes -= io->bytes;
	if (rc == 0 && read->left_bytes > 0) {
		segment_read_piece(read);
		return;
	}
	read->rc = rc;
	flow_io_end(read->flow, 0);
}

void
segment_read(struct segment_read *read, struct zones *all, struct flow *flow,
	     const struct segment *segment, uint32_t offset, uint32_t bytes, void *to)
{
	assert(offset % PAGE_BYTES == 0 && bytes % PAGE_BYTES == 0 && bytes > 0);
	assert((offset + bytes) / PAGE_BYTES <= segment_pages(&segment->info));
	read->zones = &all[segment_device(&segment->info)];
	read->flow = flow;
	read->segment = segment;
	read->to = to;
	read->offset = offset;
	read->left_bytes = bytes;
	read->rc = STEP_BLOCKED;
	read->io.done = segment_read_done;
	read->io.arg = read;
	flow_io_begin(flow);
	segment_read_piece(read);
}

int
segment_read_result(const struct segment_read *read)
{
	return read->rc != 0 && read->rc != STEP_BLOCKED
		       ? zones_read_error(read->zones, read->io.offset)
		       : read->rc;
}

int
segment_damaged(const struct segment *segment, uint32_t offset)
{
	struct extent extent = segment_locate(segment, offset / PAGE_BYTES);

	return fail(-EBADMSG, "the data in zone %u%s, near page %u, is damaged", extent.zone,
		    extent.device > 0 ? " of the capacity bdev" : "", extent.page);
}
