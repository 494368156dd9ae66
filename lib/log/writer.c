/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Group commit, pipelined: records gather in the ring while one write is in flight, and a lone one
 * goes at once. The write goes through the drive's cache, or else a flush follows it beside the
 * next.
 */

#include "log/wal.h"

#include "spdk/env.h"

/* Records that nobody waits for are written once they fill so many pages, or after a pause. */
#define WAL_GATHER_PAGES 32U
#define WAL_GATHERS_PER_SECOND 1000U
/* The last records get a page after them, which tells damage to them from a torn write. */
#define WAL_WITNESSES_PER_SECOND 10U

static int
wal_admit(const struct log *log, uint64_t bytes)
{
	const struct wal *wal = log->wal;
	uint64_t end = log->head_page + log_pages_for(bytes);

	if (spdk_unlikely(end > wal->tail + wal->budget_pages + wal->batch_pages)) {
		return -ENOSPC;
	}
	if (spdk_unlikely(end > wal->listed_end)) {
		return wal_can_grow(wal) ? STEP_BLOCKED : -ENOSPC;
	}
	return end < wal->written + wal->ring_pages ? 0 : STEP_BLOCKED;
}

static struct log_page *
wal_turn_page(struct wal *wal)
{
	uint64_t head = wal->log->head_page;
	struct log_page *page = wal_page(wal, head);

	memset(page->payload + page->bytes, 0, LOG_PAYLOAD_BYTES - page->bytes);
	wal->marks[head % wal->ring_pages] = wal->whole;
	wal->records_end = page->bytes > 0 ? head + 1 : wal->records_end;
	wal_begin_page(wal, head + 1);
	for (uint32_t at = 0; at < PAGE_BYTES; at += SPDK_CACHE_LINE_SIZE) {
		__builtin_prefetch((const uint8_t *)wal_page(wal, head + 2) + at, 1, 2);
	}
	return wal_page(wal, head + 1);
}

static struct log_page *
wal_put(struct wal *wal, struct log_page *page, const uint8_t *bytes, size_t count)
{
	while (count > 0) {
		page = page->bytes < LOG_PAYLOAD_BYTES ? page : wal_turn_page(wal);

		size_t piece = spdk_min(count, LOG_PAYLOAD_BYTES - page->bytes);

		memcpy(page->payload + page->bytes, bytes, piece);
		page->bytes += piece;
		bytes += piece;
		count -= piece;
	}
	return page;
}

static void
wal_append(struct log *log, const struct log_entry *entry)
{
	struct wal *wal = log->wal;
	const struct record *record = entry->record;
	struct log_page *page = wal_page(wal, log->head_page);

	if (LOG_PAYLOAD_BYTES - page->bytes < LOG_HEAD_BYTES_MAX) {
		page = wal_turn_page(wal);
	}
	page->first = spdk_min(page->first, page->bytes);

	uint8_t *at = page->payload + page->bytes;

	*at++ = record->kind | record->flags << LOG_TAG_FLAGS_SHIFT |
		(entry->copy_rank != 0 ? LOG_TAG_COPY : 0) |
		(record->expires_ms != 0 ? LOG_TAG_EXPIRES : 0);
	at = varint_put(at, record->key.len);
	at = varint_put(at, record->value_bytes);
	at = varint_put(at, record->seq);
	at = varint_put(at, entry->run_id - (wal->manifest->state.epoch << FORMAT_EPOCH_SHIFT));
	at = entry->copy_rank != 0 ? varint_put(at, entry->copy_rank) : at;
	at = record->expires_ms != 0 ? varint_put(at, record->expires_ms) : at;
	page->bytes = (uint16_t)(at - page->payload);
	page = wal_put(wal, page, record->key.bytes, record->key.len);
	for (int i = 0; i < entry->value.count; i++) {
		page = wal_put(wal, page, entry->value.iov[i].iov_base,
			       entry->value.iov[i].iov_len);
	}
	if (!(record->flags & RECORD_BATCH_GOES_ON)) {
		wal->whole = log->written;
	}
	/* With a PM file, such a write outlives the process, so it waits for its page's write. */
	log->nosync_seq = log->pm->file.kind == PM_NONE ? log->written.seq : log->nosync_seq;
}

static void
wal_fail(struct wal *wal, int rc)
{
	wal->rc = rc;
	snprintf(wal->cause, sizeof(wal->cause), "%s", cause_get());
}

/* Ends a write or a finish. A zone that the drive has taken away is no reason to pause. */
static struct zone *
wal_end_command(struct wal *wal, int rc)
{
	struct zone *zone = &wal->zones->zones[wal->io.offset / wal->zones->zone_bytes];

	wal->io.done = NULL;
	if (rc == DEVICE_ZONE_BROKEN) {
		zones_set_state(wal->zones, zone, ZONE_BROKEN);
	}
	if (device_zone_changed(rc)) {
		zone->active = false;
	} else {
		health_fail(wal->health, rc);
	}
	if (rc == -EIO) {
		wal_fail(wal, rc);
	}
	return zone;
}

static void
wal_finished(struct device_io *io, int rc)
{
	wal_end_command(io->arg, rc)->active &= rc != 0;
}

static void
wal_note_durable(struct wal *wal, uint64_t pages, struct pm_mark mark)
{
	wal->syncs++;
	wal->answering = true;
	wal->durable = pages;
	if (mark.seq > wal->log->durable.seq) {
		wal->log->durable = mark;
	}
}

static void
wal_written(struct device_io *io, int rc)
{
	struct wal *wal = io->arg;
	struct zone *zone = wal_end_command(wal, rc);

	if (rc != 0) {
		wal_cut(wal);
		return;
	}
	zone->active &= zone->written_pages < zone->capacity_pages;
	wal->written += io->bytes / PAGE_BYTES;
	wal->written_bytes += io->bytes;
	wal->written_mark = wal->marks[(wal->written - 1) % wal->ring_pages];
	wal->log->nosync_seq = spdk_max(wal->log->nosync_seq, wal->written_mark.seq);
	if (io->op == DEVICE_WRITE_THROUGH) {
		wal_note_durable(wal, wal->written, wal->written_mark);
	}
}

static void
wal_flushed(struct device_io *io, int rc)
{
	struct wal *wal = io->arg;

	io->done = NULL;
	if (rc != 0) {
		wal_fail(wal, rc);
		return;
	}
	wal_note_durable(wal, wal->flushing, wal->flushing_mark);
}

/* The log has one active zone. Returns whether it has one that takes no more pages. */
static bool
wal_finish_a_zone(struct wal *wal)
{
	uint64_t end = wal->base;

	for (const struct wal_span *span = wal->spans;
	     span < wal->spans + wal->count && (end += span->pages) <= wal->written; span++) {
		if (!span->zone->active) {
			continue;
		}
		if (wal->health->rc == 0) {
			wal->io.done = wal_finished;
			zones_command(wal->zones, span->zone, DEVICE_FINISH, &wal->io);
		}
		return true;
	}
	return false;
}

static void
wal_send(struct wal *wal)
{
	uint32_t place;
	const struct wal_span *span = &wal->spans[wal_locate(wal, wal->written, &place)];
	uint64_t offset = zone_offset(wal->zones, zone_index(wal->zones, span->zone), place);
	struct log_page *pages = wal_page(wal, wal->written);
	struct device *device = wal->zones->device;
	bool through = device->writes_through;
	uint32_t count = spdk_min(span->pages - place, wal->ring_pages - (pages - wal->ring));

	/* Such a write makes only its own pages durable. */
	assert(!through || wal->durable == wal->written);
	if (place == 0 && span->zone->sequential && !zones_make_way(wal->zones)) {
		return;
	}
	count = spdk_min(
		count, (through ? device_write_through_limit : device_write_limit)(device, offset) /
			       PAGE_BYTES);
	if (wal->log->head_page - wal->written < count &&
	    wal_page(wal, wal->log->head_page)->bytes > 0) {
		wal_turn_page(wal);
	}
	count = spdk_min(count, wal->log->head_page - wal->written);
	for (uint32_t i = 0; i < count; i++) {
		pages[i].lag = (uint32_t)(wal->written + i - wal->durable);
		pages[i].commit = (uint32_t)wal->commit;
		crc_seal(log_page_seed(wal->manifest->shape.salt, span->id, place + i), &pages[i],
			 log_page_used(&pages[i]));
	}
	wal->witnessed = wal->durable;
	span->zone->written_pages = place + count;
	span->zone->active = span->zone->sequential;
	wal->io.done = wal_written;
	device_submit(device, &wal->io, through ? DEVICE_WRITE_THROUGH : DEVICE_WRITE, pages,
		      offset, (uint64_t)count * PAGE_BYTES);
}

static bool
wal_has_unsent(const struct wal *wal)
{
	return wal->log->head_page > wal->written || wal_page(wal, wal->log->head_page)->bytes > 0;
}

static bool
wal_has_rested(uint64_t since_ticks, uint64_t now, uint32_t per_second)
{
	return now - since_ticks > spdk_get_ticks_hz() / per_second;
}

static void
wal_write(struct wal *wal, uint64_t now)
{
	const struct log *log = wal->log;

	if (wal->io.done != NULL || wal_finish_a_zone(wal) || wal->cut != WAL_UNCUT ||
	    wal->written == wal->listed_end) {
		return;
	}
	/* Their next writes can join a small group. Two that took turns would each pay for a sync.
	 */
	if (wal->answering && log->head_page - wal->written < WAL_GATHER_PAGES / 2) {
		return;
	}
	if (!wal_has_unsent(wal)) {
		if (wal->witnessed >= wal->records_end || wal->durable < wal->records_end ||
		    !wal_has_rested(wal->write_ticks, now, WAL_WITNESSES_PER_SECOND)) {
			return;
		}
		wal_turn_page(wal);
	}
	if (log->wanted_seq > wal->written_mark.seq || log->nosync_seq < log->written.seq ||
	    wal->wanted_page > wal->written || log->head_page - wal->written >= WAL_GATHER_PAGES ||
	    wal_has_rested(wal->write_ticks, now, WAL_GATHERS_PER_SECOND)) {
		wal->write_ticks = now;
		wal_send(wal);
	}
}

/* What nobody waits for is flushed within a second. */
static void
wal_flush(struct wal *wal, uint64_t now)
{
	const struct log *log = wal->log;

	if (wal->flush_io.done == NULL && wal->written > wal->durable &&
	    ((log_is_awaited(log) && wal->written_mark.seq > log->durable.seq) ||
	     wal->wanted_page > wal->durable || wal->cut != WAL_UNCUT ||
	     wal_has_rested(wal->flush_ticks, now, 1))) {
		wal->flush_ticks = now;
		wal->flushing = wal->written;
		wal->flushing_mark = wal->written_mark;
		wal->flush_io.done = wal_flushed;
		device_submit(wal->zones->device, &wal->flush_io, DEVICE_FLUSH, NULL, 0, 0);
	}
}

/* To start a zone it may need a commit or a finish, and neither is tried during a failure. */
static int
wal_check(const struct log *log)
{
	const struct wal *wal = log->wal;

	if (wal->rc != 0) {
		return fail(wal->rc, "%s", wal->cause);
	}
	if (spdk_likely(wal->health->rc == 0) || wal->io.done != NULL || !wal_has_unsent(wal)) {
		return 0;
	}

	uint32_t place = 0;

	if (wal->written < wal->listed_end) {
		wal_locate(wal, wal->written, &place);
	}
	return place == 0 ? health_check(wal->health) : 0;
}

static int
wal_persist(struct log *log)
{
	struct wal *wal = log->wal;
	uint64_t now = spdk_get_ticks();

	if (wal->rc == 0) {
		wal_flush(wal, now);
		wal_write(wal, now);
	}
	wal->answering = false;
	if (spdk_unlikely(wal->written == wal->listed_end) && wal_has_unsent(wal) &&
	    !wal_can_grow(wal) && !zones_recycling(wal->zones) && wal->leaving_count == 0 &&
	    wal->rc == 0) {
		wal_fail(wal, fail(-ENOSPC, "bdev '%s' has no zone left for the log",
				   wal->zones->device->name));
	}
	return wal_check(log);
}

static int
wal_await(struct log *log, uint64_t *ticket)
{
	struct wal *wal = log->wal;
	int rc = wal_check(log);

	if (*ticket == 0) {
		*ticket = log->head_page + (wal_page(wal, log->head_page)->bytes > 0);
		wal->wanted_page = *ticket;
	}
	if (rc == 0 && wal->durable < *ticket) {
		return STEP_BLOCKED;
	}
	*ticket = 0;
	return rc;
}

const struct log_ops g_wal_ops = {wal_admit, wal_append, wal_persist, wal_await, wal_check};
