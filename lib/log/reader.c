/* SPDX-License-Identifier: BSD-3-Clause */

#include "log/reader.h"

#define READER_PAGES 128U
/* Past a hole it looks at so many pages for one that vouches for it. Any further on has had a
 * commit. */
#define READER_SEARCH_PAGES (2 * WAL_COMMIT_PAGES)
#define READER_NO_HOLE UINT64_MAX

int
log_reader_init(struct log_reader *reader, struct wal *wal, bool accept_loss, struct arena *arena)
{
	const struct manifest_state *state = &wal->manifest->state;

	*reader = (struct log_reader){
		.wal = wal,
		.accept_loss = accept_loss,
		.read_pages = spdk_min(wal->batch_pages, READER_PAGES),
		.next = wal->tail,
		.hole = READER_NO_HOLE,
		.bytes = arena_take(arena, KEY_BYTES_MAX + INLINE_BYTES_MAX, 1),
		.mark = {state->durable_seq, state->durable_records},
	};
	for (uint32_t i = 0; i < LOG_READS; i++) {
		reader->reads[i].pages =
			arena_take_dma(arena, (size_t)reader->read_pages * PAGE_BYTES);
	}
	return arena->rc;
}

static void
reader_read_done(struct device_io *io, int rc)
{
	struct log_read *read = SPDK_CONTAINEROF(io, struct log_read, io);

	read->rc = rc;
	read->ended = true;
	flow_io_end(io->arg, 0);
}

/* A read beyond a write pointer is not sent, and stands for the rest of its span. */
static void
reader_send(struct log_reader *reader, struct flow *flow)
{
	const struct wal *wal = reader->wal;
	struct log_read *read = &reader->reads[reader->sent++ % LOG_READS];

	read->number = reader->next;
	read->span = wal_locate(wal, read->number, &read->place);

	const struct wal_span *span = &wal->spans[read->span];
	uint32_t readable = spdk_min(zone_readable_pages(span->zone), span->pages);

	read->rc = 0;
	read->checked = false;
	read->ended = read->place >= readable;
	read->count = read->ended ? 0 : spdk_min(readable - read->place, reader->read_pages);
	reader->next += read->ended ? span->pages - read->place : read->count;
	if (!read->ended) {
		read->io = (struct device_io){.done = reader_read_done, .arg = flow};
		flow_io_begin(flow);
		device_submit(
			wal->zones->device, &read->io, DEVICE_READ, read->pages,
			zone_offset(wal->zones, zone_index(wal->zones, span->zone), read->place),
			(uint64_t)read->count * PAGE_BYTES);
	}
}

static int
reader_damage(const struct log_reader *reader, uint64_t number)
{
	const struct wal *wal = reader->wal;
	uint32_t place;
	const struct wal_span *span = &wal->spans[wal_locate(wal, number, &place)];

	return fail(
		-EBADMSG,
		"the log on bdev '%s' is damaged in page %u of zone %u, which had acknowledged "
		"writes. Open with accept_data_loss to keep the rest; the keys of those lost may "
		"then show older values",
		wal->zones->device->name, place, zone_index(wal->zones, span->zone));
}

/* Returns false if the head makes no sense. */
static bool
reader_take_head(struct log_reader *reader, struct decoder *in, uint64_t zone_id)
{
	uint8_t tag = *decode_bytes(in, 1);
	struct record *record = &reader->record;

	record->kind = tag & ((1U << LOG_TAG_FLAGS_SHIFT) - 1);
	record->flags = (tag & ~(LOG_TAG_COPY | LOG_TAG_EXPIRES)) >> LOG_TAG_FLAGS_SHIFT;
	record->key.len = (uint32_t)decode_bounded(in, KEY_BYTES_MAX);
	record->value_bytes = (uint32_t)decode_bounded(in, INLINE_BYTES_MAX);
	record->seq = decode_varint(in);
	reader->entry.run_id = round_down(zone_id, 1ULL << FORMAT_EPOCH_SHIFT) + decode_varint(in);
	reader->entry.copy_rank = tag & LOG_TAG_COPY ? decode_varint(in) : 0;
	record->expires_ms = tag & LOG_TAG_EXPIRES ? decode_varint(in) : 0;
	reader->gathered = 0;
	reader->left = record->key.len + record->value_bytes;
	return !in->bad && record->key.len > 0;
}

static int
reader_take_record(struct log_reader *reader, const uint8_t *bytes)
{
	struct record *record = &reader->record;
	struct iovec value = {(void *)(bytes + record->key.len), record->value_bytes};
	struct log_entry entry = reader->entry;

	record->key.bytes = bytes;
	if (!record_read_size(record, value.iov_base)) {
		return fail(-EBADMSG, "the log holds a record that makes no sense");
	}
	if (entry.copy_rank == 0 && record->seq > reader->mark.seq) {
		reader->batch_records++;
		if (!(record->flags & RECORD_BATCH_GOES_ON)) {
			reader->mark = (struct pm_mark){record->seq, reader->mark.records +
									     reader->batch_records};
			reader->batch_records = 0;
		}
	}
	entry.record = record;
	entry.value = (struct iovs){&value, 1};
	return reader->take(reader->arg, &entry);
}

static int
reader_take_page(struct log_reader *reader, const struct wal_span *span, uint32_t place,
		 uint64_t number, const struct log_page *page)
{
	uint32_t bytes = place + 1 == span->pages && span->last_bytes != 0
				 ? spdk_min(span->last_bytes, page->bytes)
				 : page->bytes;
	struct decoder in = {page->payload, page->payload + bytes};

	if (!reader->in_step) {
		reader->left = 0;
		reader->in_step = page->first < bytes;
		in.at = reader->in_step ? in.at + page->first : in.end;
	}
	while (in.at < in.end) {
		if (reader->left == 0 && !reader_take_head(reader, &in, span->id)) {
			return fail(-EBADMSG, "the log holds a record that makes no sense");
		}

		uint32_t piece = spdk_min(reader->left, (uint32_t)(in.end - in.at));
		const uint8_t *from = decode_bytes(&in, piece);

		reader->left -= piece;
		if (reader->left > 0 || reader->gathered > 0) {
			memcpy(reader->bytes + reader->gathered, from, piece);
			reader->gathered += piece;
			from = reader->bytes;
		}

		int rc = reader->left == 0 ? reader_take_record(reader, from) : 0;

		if (rc != 0) {
			return rc;
		}
		if (reader->left == 0 && !(reader->record.flags & RECORD_BATCH_GOES_ON)) {
			reader->end_pages = number + 1;
			reader->end_bytes = (uint32_t)(in.at - page->payload);
		}
	}
	return 0;
}

static bool
reader_is_whole(const struct log_reader *reader, const struct log_read *read, uint32_t index)
{
	const struct log_page *page = &read->pages[index];

	return index < read->count && read->rc == 0 && page->bytes <= LOG_PAYLOAD_BYTES &&
	       crc_holds(log_page_seed(reader->wal->manifest->shape.salt,
				       reader->wal->spans[read->span].id, read->place + index),
			 page, log_page_used(page));
}

/* With the operator's consent, goes back to the hole and on past it. */
static int
reader_meet_damage(struct log_reader *reader)
{
	if (!reader->accept_loss) {
		return reader_damage(reader, reader->hole);
	}
	reader->skipping = true;
	reader->next = reader->hole;
	return STEP_AGAIN;
}

static int
reader_miss_page(struct log_reader *reader, const struct log_read *read, uint32_t index)
{
	const struct wal *wal = reader->wal;
	uint64_t number = read->number + index;
	uint32_t place = read->place + index;
	bool durable = place < wal->manifest->state.log.zones[read->span].pages;

	reader->hole = spdk_min(reader->hole, number);
	reader->in_step = false;
	if (read->rc != 0 && !reader->accept_loss) {
		zones_read_error(wal->zones, read->io.offset);
		return fail(DEVICE_UNREADABLE,
			    "%s, in the log. If that lasts, open with accept_data_loss to keep the "
			    "rest",
			    cause_get());
	}
	if (durable && !reader->skipping) {
		return reader_meet_damage(reader);
	}
	reader->searched += !durable;
	return 0;
}

static int
reader_check_page(struct log_reader *reader, const struct log_read *read, uint32_t index)
{
	const struct wal *wal = reader->wal;
	const struct log_page *page = &read->pages[index];
	uint64_t number = read->number + index;

	if (!reader_is_whole(reader, read, index)) {
		return reader_miss_page(reader, read, index);
	}
	reader->searched = 0;
	if ((int32_t)(page->commit - (uint32_t)wal->manifest->state.commit) > 0 &&
	    !reader->accept_loss) {
		return fail(-ESTALE,
			    "bdev '%s' is older than its log, or has lost the end of its manifest: "
			    "open with accept_data_loss to keep what is there",
			    wal->all_zones->device->name);
	}
	if (reader->hole == READER_NO_HOLE || reader->skipping) {
		return reader_take_page(reader, &wal->spans[read->span], read->place + index,
					number, page);
	}
	return number > reader->hole + page->lag ? reader_meet_damage(reader) : 0;
}

static void
reader_write_done(struct device_io *io, int rc)
{
	SPDK_CONTAINEROF(io, struct log_read, io)->ended = true;
	flow_io_end(io->arg, rc);
}

/* Returns false if the read has no such pages. */
static bool
reader_write_back(const struct log_reader *reader, struct log_read *read, struct flow *flow)
{
	const struct wal *wal = reader->wal;
	uint32_t durable = wal->manifest->state.log.zones[read->span].pages;
	uint32_t first = durable - spdk_min(durable, read->place);
	uint64_t end = spdk_min(read->count, reader->hole - spdk_min(reader->hole, read->number));

	if (first >= end) {
		return false;
	}
	read->checked = true;
	read->ended = false;
	read->io = (struct device_io){.done = reader_write_done, .arg = flow};
	flow_io_begin(flow);
	device_submit(wal->zones->device, &read->io, DEVICE_WRITE, &read->pages[first],
		      zone_offset(wal->zones, zone_index(wal->zones, wal->spans[read->span].zone),
				  read->place + first),
		      (end - first) * PAGE_BYTES);
	return true;
}

int
log_reader_run(struct log_reader *reader, struct flow *flow)
{
	struct log_read *read = &reader->reads[reader->taken % LOG_READS];
	int rc = 0;

	while (reader->sent - reader->taken < LOG_READS && reader->next < reader->wal->listed_end &&
	       reader->searched < READER_SEARCH_PAGES) {
		reader_send(reader, flow);
	}
	if (reader->taken == reader->sent || !read->ended) {
		return reader->taken == reader->sent ? STEP_NEXT : STEP_BLOCKED;
	}
	for (uint32_t i = 0; i < spdk_max(read->count, 1U) && rc == 0 && !read->checked; i++) {
		rc = reader_check_page(reader, read, i);
	}
	if (rc == 0 && reader->writes_back && !read->checked &&
	    reader_write_back(reader, read, flow)) {
		return STEP_YIELD;
	}
	/* After it has gone back, the reads in flight end and are ignored. */
	reader->taken = rc == STEP_AGAIN ? reader->sent : reader->taken + 1;
	return rc != 0 ? rc : STEP_YIELD;
}
