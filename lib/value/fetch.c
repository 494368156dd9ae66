/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/fetch.h"

/* What one call checks and copies. */
#define FETCH_TURN_BYTES (128U << 10)

static int
fetch_order(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	if (a->zone != b->zone) {
		return a->zone < b->zone ? -1 : 1;
	}
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static uint64_t
piece_end(const struct piece *piece)
{
	return round_up(piece->offset + piece->bytes, PAGE_BYTES);
}

static void
fetch_damaged(struct fetch *fetch, const struct fetch_piece *wanted)
{
	const struct piece *piece = &wanted->piece;

	fetch->on_damage(
		fetch, wanted->tag,
		fail(-EBADMSG,
		     "the value in zone %u of bdev '%s', near page %" PRIu64 ", is damaged",
		     piece->zone, fetch->fetcher->zones->device->name, piece->offset / PAGE_BYTES));
}

static bool
fetch_can_read(const struct zones *zones, const struct piece *piece)
{
	if (piece->zone >= zones->count) {
		return false;
	}

	const struct zone *zone = &zones->zones[piece->zone];

	return zone->live_pages > 0 &&
	       piece_end(piece) <= (uint64_t)zone->written_pages * PAGE_BYTES;
}

/* The caller's memory, if the device can put the piece there. */
static uint8_t *
fetch_direct(const struct fetch *fetch, const struct fetch_piece *wanted)
{
	const struct piece *piece = &wanted->piece;

	if (!fetch->dma || wanted->to < 0) {
		return NULL;
	}

	struct iovec to = iovs_at(fetch->to, (uint64_t)wanted->to);

	return ((uintptr_t)to.iov_base | piece->offset | piece->bytes) % PAGE_BYTES == 0 &&
			       to.iov_len >= piece->bytes
		       ? to.iov_base
		       : NULL;
}

/* The pieces from `next` on that one read of up to so many bytes takes. Returns their end. */
static uint32_t
fetch_group(const struct fetch *fetch, uint64_t bytes_max, uint64_t *end)
{
	const struct fetch_piece *first = &fetch->pieces[fetch->next];
	const uint8_t *direct = fetch_direct(fetch, first);
	uint64_t start = round_down(first->piece.offset, PAGE_BYTES);
	uint32_t at = fetch->next + 1;

	for (*end = piece_end(&first->piece);
	     at < fetch->count && fetch->next >= fetch->careful_end; at++) {
		const struct piece *piece = &fetch->pieces[at].piece;

		if (piece->zone != first->piece.zone || piece_end(piece) - start > bytes_max ||
		    piece->offset > *end + fetch->fetcher->gap_bytes ||
		    !fetch_can_read(fetch->fetcher->zones, piece) ||
		    fetch_direct(fetch, &fetch->pieces[at]) !=
			    (direct != NULL ? direct + (*end - start) : NULL) ||
		    (direct != NULL && piece->offset != *end)) {
			break;
		}
		*end = spdk_max(*end, piece_end(piece));
	}
	return at;
}

static void
fetch_read_done(struct device_io *io, int rc)
{
	struct fetch_read *read = io->arg;
	struct zones *zones = read->fetch->fetcher->zones;

	zones_unpin(zones, &zones->zones[io->offset / zones->zone_bytes]);
	read->rc = rc;
	flow_io_end(read->fetch->flow, 0);
}

/* The smallest that will do, or else the largest. Nobody waits in line for these. */
static struct pool *
fetch_choose_pool(const struct fetcher *fetcher, uint64_t bytes)
{
	struct pool *chosen = NULL;

	for (uint32_t i = 0; i < FETCH_POOLS && (chosen == NULL || chosen->object_bytes < bytes);
	     i++) {
		struct pool *pool = fetcher->pools[i];

		chosen = pool->free > 0 && pool->first_in_line == NULL ? pool : chosen;
	}
	return chosen;
}

/* Returns false if there is no buffer. */
static bool
fetch_send(struct fetch *fetch, struct fetch_read *read)
{
	struct fetcher *fetcher = fetch->fetcher;
	const struct fetch_piece *first = &fetch->pieces[fetch->next];
	uint64_t start = round_down(first->piece.offset, PAGE_BYTES), end;
	uint8_t *buffer = fetch_direct(fetch, first);
	uint32_t last = fetch_group(fetch, FETCH_SPAN_BYTES, &end);
	struct pool *pool = NULL;

	if (buffer == NULL) {
		pool = fetch_choose_pool(fetcher, end - start);
		/* Waiting for a large buffer saves reads, as long as this fetch is about to free
		 * one. */
		if (pool == NULL || pool->object_bytes < piece_end(&first->piece) - start ||
		    (pool->object_bytes < end - start && fetch->busy_count > 0)) {
			return false;
		}
		last = fetch_group(fetch, pool->object_bytes, &end);
		buffer = pool_take(pool);
	}
	*read = (struct fetch_read){
		fetch,	     {.done = fetch_read_done, .arg = read}, pool, fetch->next, last, true,
		STEP_BLOCKED};
	fetch->next = last;
	fetch->busy_count++;
	fetcher->reads++;
	fetcher->zero_copy_bytes += pool == NULL ? end - start : 0;
	fetcher->zones->zones[first->piece.zone].pins++;
	flow_io_begin(fetch->flow);
	device_submit(fetcher->zones->device, &read->io, DEVICE_READ, buffer,
		      zone_offset(fetcher->zones, first->piece.zone, 0) + start, end - start);
	return true;
}

static void
fetch_deliver(struct fetch *fetch, const struct fetch_read *read, const struct fetch_piece *wanted)
{
	const struct piece *piece = &wanted->piece;
	uint8_t *bytes = (uint8_t *)read->io.buf +
			 (piece->offset - read->io.offset % fetch->fetcher->zones->zone_bytes);
	uint32_t skip = wanted->to < 0 ? (uint32_t)-wanted->to : 0;

	if (read->rc != 0) {
		fetch->on_damage(fetch, wanted->tag,
				 zones_read_error(fetch->fetcher->zones, read->io.offset));
	} else if (!crc_equal(piece_crc(bytes, piece->bytes), piece->crc)) {
		fetch_damaged(fetch, wanted);
	} else if (read->pool != NULL) {
		iovs_copy(fetch->to, (uint64_t)(wanted->to + skip), bytes + skip,
			  piece->bytes - skip, true);
	}
}

static void
fetch_end_read(struct fetch *fetch, struct fetch_read *read)
{
	if (read->pool != NULL) {
		pool_put(read->pool, read->io.buf);
	}
	read->busy = false;
	fetch->busy_count--;
}

/* Returns the bytes that are left of the turn. */
static int64_t
fetch_take(struct fetch *fetch, struct fetch_read *read, int64_t turn)
{
	/* The page that the device cannot read may be another piece's, or in a gap. */
	if (read->rc != 0 && read->end - read->first > 1) {
		fetch->next = spdk_min(fetch->next, read->first);
		fetch->careful_end = fetch->count;
		read->first = read->end;
	}
	for (; read->first < read->end && turn > 0; read->first++) {
		fetch_deliver(fetch, read, &fetch->pieces[read->first]);
		turn -= fetch->pieces[read->first].piece.bytes;
	}
	if (read->first == read->end) {
		fetch_end_read(fetch, read);
	}
	return turn;
}

int
fetch_run(struct fetch *fetch)
{
	int64_t turn = FETCH_TURN_BYTES;
	bool sending = true, ready = false;

	if (!fetch->sorted && fetch->count > 1) {
		qsort(fetch->pieces, fetch->count, sizeof(*fetch->pieces), fetch_order);
	}
	fetch->sorted = true;
	for (struct fetch_read *read = fetch->reads; read < fetch->reads + fetch->read_max;
	     read++) {
		if (read->busy && read->rc != STEP_BLOCKED) {
			turn = fetch_take(fetch, read, turn);
			ready |= read->busy;
		}
		while (fetch->next < fetch->count &&
		       !fetch_can_read(fetch->fetcher->zones, &fetch->pieces[fetch->next].piece)) {
			fetch_damaged(fetch, &fetch->pieces[fetch->next++]);
		}
		if (!read->busy && sending && fetch->next < fetch->count) {
			sending = fetch_send(fetch, read);
		}
	}
	if (fetch->next < fetch->count || fetch->busy_count > 0) {
		return ready ? STEP_YIELD : STEP_BLOCKED;
	}
	fetch_clear(fetch);
	return 0;
}

void
fetch_clear(struct fetch *fetch)
{
	for (struct fetch_read *read = fetch->reads; fetch->busy_count > 0; read++) {
		if (read->busy) {
			fetch_end_read(fetch, read);
		}
	}
	fetch->count = fetch->next = fetch->careful_end = 0;
	fetch->sorted = false;
}
