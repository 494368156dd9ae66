/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/stream.h"
#include "util/tuning.h"

#include "spdk/util.h"

/* Tables get zones of their own only where the drive allows far more than the shared streams. */
#define STREAM_OWN_ACTIVE_MIN 64U
#define STREAM_SHARED_ACTIVE 16U

static uint32_t
zone_room(const struct zone *zone)
{
	return zone->capacity_pages - zone->written_pages;
}

/* Whether more than one in `share` of the zones is available. */
static bool
stream_spare(const struct zones *zones, uint32_t share)
{
	return zones_available(zones) > spdk_max((zones->count - zones->first_data) / share, 8U);
}

bool
stream_zones_are_plentiful(const struct zones *zones)
{
	return stream_spare(zones, STREAM_PLENTY_SHARE) &&
	       zones->active_max >= STREAM_OWN_ACTIVE_MIN &&
	       zones->active_count + STREAM_SHARED_ACTIVE < zones->active_max;
}

bool
stream_zones_are_scarce(const struct zones *zones)
{
	return !stream_spare(zones, STREAM_SCARCE_SHARE);
}

static bool
stream_can_open(const struct stream_writer *writer)
{
	const struct zones *zones = writer->zones;

	return zones->empty_count > 0 && zones_free(zones) > zones->kept + writer->floor &&
	       zones->active_count < zones->active_max;
}

static struct zone *
stream_open(struct stream_writer *writer, uint64_t stream)
{
	struct zones *zones = writer->zones;
	struct zone *zone = TAILQ_FIRST(&zones->empty);

	zones_set_state(zones, zone, ZONE_OPEN);
	zones_set_active(zones, zone, true);
	zone->stream = stream;
	if (writer->reserved > 0) {
		writer->reserved--;
		zones->reserved--;
	}
	return zone;
}

/* The open zones that a writer could have. */
struct stream_choices {
	struct zone *own;
	struct zone *shared;
	/* With the most room: of any stream, and of no shared one. */
	struct zone *any;
	struct zone *unshared;
	bool shared_is_busy;
};

static void
stream_survey(const struct stream_writer *writer, struct stream_choices *choices)
{
	struct zone *zone;

	TAILQ_FOREACH(zone, &writer->zones->open, link) {
		bool shared = zone->stream != STREAM_NONE && zone->stream < STREAM_OWN_MIN;

		if (zone->busy) {
			choices->shared_is_busy |= zone->stream == writer->shared_stream;
			continue;
		}
		if (zone->stream == writer->shared_stream) {
			choices->shared = zone;
		} else if (zone->stream == writer->own_stream && zone->stream != STREAM_NONE) {
			choices->own = zone;
		}
		if (choices->any == NULL || zone_room(zone) > zone_room(choices->any)) {
			choices->any = zone;
		}
		if (!shared &&
		    (choices->unshared == NULL || zone_room(zone) > zone_room(choices->unshared))) {
			choices->unshared = zone;
		}
	}
}

/* The placement policy. Returns NULL if the writer must wait, or the drive is full. */
static struct zone *
stream_place(struct stream_writer *writer)
{
	struct zones *zones = writer->zones;
	struct stream_choices choices = {};
	bool scarce = stream_zones_are_scarce(zones);
	bool own = writer->own_stream != STREAM_NONE && stream_zones_are_plentiful(zones);
	uint64_t stream = own ? writer->own_stream : writer->shared_stream;

	/* Going on in an empty zone keeps the extents few. */
	if (writer->extent_count > 0 && stream_can_open(writer)) {
		return stream_open(writer, stream);
	}
	stream_survey(writer, &choices);
	if (choices.own != NULL) {
		return choices.own;
	}
	if (!own && choices.shared != NULL) {
		return choices.shared;
	}
	if (scarce && choices.unshared != NULL) {
		/* Half-empty zones of single tables would exhaust the drive: fill them up. */
		choices.unshared->stream = writer->shared_stream;
		return choices.unshared;
	}
	if (scarce && choices.shared_is_busy) {
		return NULL;
	}
	if (stream_can_open(writer)) {
		return stream_open(writer, stream);
	}
	if (zones->dead_count > 0 || choices.any == NULL) {
		return NULL;
	}
	/* At the active limit, streams merge. */
	choices.any->stream = writer->shared_stream;
	return choices.any;
}

static int
stream_acquire(struct stream_writer *writer)
{
	struct zones *zones = writer->zones;

	if (writer->extent_count == writer->extents_max) {
		return fail(-ENOSPC, "the free space on the device is in too small pieces");
	}
	writer->zone = stream_place(writer);
	if (writer->zone == NULL) {
		if (zones->busy_count > 0 || zones_recycling(zones)) {
			return STEP_BLOCKED;
		}
		return fail(-ENOSPC, "the device has no zone left to write to");
	}
	writer->zone->busy = true;
	zones->busy_count++;
	return 0;
}

void
stream_end(struct stream_writer *writer)
{
	if (writer->zone != NULL) {
		writer->zone->busy = false;
		writer->zones->busy_count--;
		writer->zone = NULL;
	}
}

static void
stream_note_extent(struct stream_writer *writer, const struct device_io *io)
{
	const struct zones *zones = writer->zones;
	struct extent extent = {
		.device = zones->index,
		.zone = zone_index(zones, writer->zone),
		.page = (uint32_t)(io->offset % zones->zone_bytes / PAGE_BYTES),
		.pages = (uint32_t)(io->bytes / PAGE_BYTES),
	};
	struct extent *last = &writer->extents[writer->extent_count - (writer->extent_count > 0)];

	if (writer->extent_count > 0 && last->zone == extent.zone &&
	    last->page + last->pages == extent.page) {
		last->pages += extent.pages;
	} else {
		writer->extents[writer->extent_count++] = extent;
	}
}

static void
stream_end_writes(struct stream_writer *writer)
{
	struct zone *zone = writer->zone;
	int rc = writer->rc;

	for (uint32_t i = 0; i < writer->io_count; i++) {
		stream_note_extent(writer, &writer->ios[i]);
	}
	if (device_zone_changed(rc)) {
		zones_set_state(writer->zones, zone,
				rc == DEVICE_ZONE_BROKEN ? ZONE_BROKEN : ZONE_CLOSED);
		zones_set_active(writer->zones, zone, false);
		writer->left_bytes = 0;
	} else if (rc != 0) {
		zones_tear(writer->zones, zone);
		writer->left_bytes = 0;
	} else if (zone_room(zone) == 0) {
		zones_set_state(writer->zones, zone, ZONE_CLOSED);
		zones_set_active(writer->zones, zone, false);
		stream_end(writer);
	}
	/* Keep the drive busy without waiting for the flow's turn, which repeats any failure. */
	stream_progress(writer);
}

/* Writes that are in flight together must fill the pages that were set aside for them. */
static int
stream_check_place(const struct stream_writer *writer, struct device_io *io)
{
	uint64_t landed = io->offset;
	uint64_t end = zone_offset(writer->zones, zone_index(writer->zones, writer->zone),
				   writer->zone->written_pages);

	if (landed >= writer->start_offset && landed + io->bytes <= end) {
		return 0;
	}
	io->offset = writer->start_offset;
	return fail(DEVICE_REFUSED,
		    "bdev '%s' has put a zone append at byte %" PRIu64 ", and not from %" PRIu64
		    " on",
		    writer->zones->device->name, landed, writer->start_offset);
}

static void
stream_written(struct device_io *io, int rc)
{
	struct stream_writer *writer = io->arg;

	rc = rc != 0 ? rc : stream_check_place(writer, io);
	/* Of several errors, the one that tells the zone's state counts. */
	if (rc != 0 && writer->rc != DEVICE_ZONE_BROKEN &&
	    (writer->rc == 0 || device_zone_changed(rc))) {
		writer->rc = rc;
	}
	if (--writer->in_flight == 0) {
		stream_end_writes(writer);
	}
	flow_io_end(writer->flow, rc);
}

/* Each append may start an extent. So may the write after them, and two more zones. */
static uint32_t
stream_appends(const struct stream_writer *writer, uint32_t write_limit)
{
	uint32_t spare =
		writer->extents_max - spdk_min(writer->extents_max, writer->extent_count + 3);
	uint32_t count = spdk_min(spare, STREAM_APPENDS_MAX);
	uint32_t bytes = spdk_min(writer->left_bytes, count * writer->zones->device->append_bytes);

	return writer->zone->sequential && bytes > write_limit ? count : 0;
}

static void
stream_send(struct stream_writer *writer)
{
	struct zones *zones = writer->zones;
	struct zone *zone = writer->zone;
	uint64_t offset = zone_offset(zones, zone_index(zones, zone), zone->written_pages);
	uint32_t limit = device_write_limit(zones->device, offset);
	uint32_t appends = stream_appends(writer, limit);
	uint32_t count = 0;

	writer->start_offset = offset;
	limit = appends > 0 ? zones->device->append_bytes : limit;
	do {
		uint32_t pages =
			spdk_min(spdk_min(writer->left_bytes, limit) / PAGE_BYTES, zone_room(zone));
		struct device_io *io = &writer->ios[count++];

		io->buf = writer->at;
		io->offset = offset;
		io->bytes = (uint64_t)pages * PAGE_BYTES;
		zone->written_pages += pages;
		zone->live_pages += pages;
		zone->unlisted_pages += pages;
		offset += io->bytes;
		writer->at += io->bytes;
		writer->left_bytes -= io->bytes;
	} while (count < appends && writer->left_bytes > 0 && zone_room(zone) > 0);
	writer->io_count = writer->in_flight = count;
	for (struct device_io *io = writer->ios; io < writer->ios + count; io++) {
		io->done = stream_written;
		io->stream = zone->stream;
		io->arg = writer;
		flow_io_begin(writer->flow);
		device_submit(zones->device, io, appends > 0 ? DEVICE_APPEND : DEVICE_WRITE,
			      io->buf, io->offset, io->bytes);
	}
}

int
stream_progress(struct stream_writer *writer)
{
	if (writer->in_flight > 0) {
		return STEP_BLOCKED;
	}
	if (writer->left_bytes == 0) {
		return writer->rc;
	}

	int rc = writer->zone == NULL ? stream_acquire(writer) : 0;

	if (rc != 0) {
		return rc;
	}
	stream_send(writer);
	return STEP_BLOCKED;
}

void
stream_init(struct stream_writer *writer, struct zones *zones, struct flow *flow, uint32_t reserve,
	    uint32_t floor)
{
	writer->zones = zones;
	writer->flow = flow;
	writer->reserved = reserve;
	writer->floor = floor;
	writer->extent_count = writer->left_bytes = 0;
	writer->rc = 0;
	zones->reserved += reserve;
}

void
stream_fini(struct stream_writer *writer)
{
	stream_end(writer);
	writer->zones->reserved -= writer->reserved;
	writer->reserved = 0;
}

void
stream_begin(struct stream_writer *writer, uint64_t own, uint64_t shared)
{
	writer->own_stream = own;
	writer->shared_stream = shared;
	writer->extent_count = 0;
	writer->extents_max = STREAM_EXTENTS_MAX;
}

int
stream_claim(struct stream_writer *writer, uint64_t stream)
{
	stream_begin(writer, STREAM_NONE, stream);
	writer->extents_max = 1;
	return stream_acquire(writer);
}

void
stream_write(struct stream_writer *writer, void *pages, uint32_t bytes)
{
	assert(writer->in_flight == 0 && writer->left_bytes == 0 && bytes % PAGE_BYTES == 0);
	writer->at = pages;
	writer->left_bytes = bytes;
	writer->sent_bytes += bytes;
	stream_progress(writer);
}
