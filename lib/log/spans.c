/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The log's zones. It takes them from its device's empty ones, a little ahead of need, and gives
 * each back once all its records are of retired runs. Both take a commit, so that recovery finds
 * the log where the manifest says, and no zone is reset that it might read.
 */

#include "log/wal.h"

#include "spdk/env.h"

#include "util/tuning.h"

/* Besides the largest batch, so that the next writes gather while one is in flight. */
#define WAL_RING_SPARE_PAGES 128U
/* It leaves these to the jobs, unless it could not go on. */
#define WAL_ZONES_LEFT 2U

static uint64_t
wal_buffer_bytes(const struct wal *wal)
{
	return wal->log->pm->superblock.layout.bytes;
}

void
wal_init(struct wal *wal, struct log *log, struct manifest *manifest, struct health *health,
	 struct arena *arena)
{
	const struct geometry *geometry = manifest->shape.geometry;

	*wal = (struct wal){log,	   manifest,	       health, manifest->zones,
			    .io.arg = wal, .flush_io.arg = wal};
	log->wal = wal;
	log_use_pm(log);
	if (geometry->levels > 0) {
		wal->batch_pages =
			log_pages_for(geometry_logged_batch_bytes(geometry, wal_buffer_bytes(wal)));
		wal->ring_pages =
			wal->batch_pages + spdk_min(wal->batch_pages, WAL_RING_SPARE_PAGES);
		wal->ring = arena_take_dma(arena, (size_t)wal->ring_pages * PAGE_BYTES);
		ARENA_ARRAY(arena, wal->marks, wal->ring_pages);
	}
}

uint32_t
wal_locate(const struct wal *wal, uint64_t page, uint32_t *place)
{
	uint32_t index = 0;

	assert(page >= wal->base && page < wal->listed_end);
	for (page -= wal->base; page >= wal->spans[index].pages; index++) {
		page -= wal->spans[index].pages;
	}
	*place = (uint32_t)page;
	return index;
}

static uint64_t
wal_end_of(const struct wal *wal, uint32_t spans)
{
	uint64_t end = wal->base;

	for (uint32_t i = 0; i < spans; i++) {
		end += wal->spans[i].pages;
	}
	return end;
}

void
wal_cut(struct wal *wal)
{
	uint32_t place;
	uint32_t index = wal_locate(wal, wal->written, &place);

	wal->spans[index].pages = place;
	wal->listed_end = wal_end_of(wal, wal->listed);
	wal->cut = WAL_CUT;
}

/* Sets the zones aside that it may still take. */
static void
wal_keep_zones(const struct wal *wal, uint32_t least, uint32_t most)
{
	uint32_t held = wal->count + wal->leaving_count;

	zones_keep_for_log(wal->zones, least - spdk_min(least, held), most - spdk_min(most, held));
}

static void
wal_start(struct wal *wal, enum log_medium medium)
{
	struct log *log = wal->log;

	log_use_pm(log);
	wal->manifest->state.log.medium = medium;
	wal->zones = NULL;
	if (medium == LOG_IN_PM) {
		return;
	}
	log->ops = &g_wal_ops;
	wal->zones = &wal->all_zones[medium == LOG_ON_OWN_BDEV ? LOG_DEVICE : 0];
	wal->zones->active_max--;
	wal->zones_least = geometry_log_zones_least(wal->manifest->shape.geometry,
						    wal_buffer_bytes(wal), wal->zones->zone_pages);
	wal->zones_most = wal->zones_least;
	wal->zones_own = geometry_log_zones(wal->manifest->shape.geometry, wal_buffer_bytes(wal));
	wal->whole = wal->written_mark = log->written;
	wal->cut = WAL_UNCUT;
	wal->base = wal->listed_end = wal->tail = wal->durable = wal->written = 0;
	wal->committed = wal->oldest = wal->wanted_page = wal->records_end = wal->witnessed = 0;
	wal_begin_page(wal, 0);
}

int
wal_adopt(struct wal *wal)
{
	const struct log_layout *layout = &wal->manifest->state.log;

	wal->medium = layout->medium;
	wal_start(wal, layout->medium);
	for (; wal->zones != NULL && wal->count < layout->count; wal->count++) {
		const struct log_zone *listed = &layout->zones[wal->count];
		struct zone *zone =
			&wal->zones->zones[spdk_min(listed->zone, wal->zones->count - 1)];

		if (listed->zone < geometry_first_data_zone(wal->zones->index) ||
		    listed->zone >= wal->zones->count || zone->manifest || zone->log ||
		    zone->live_pages > 0 || listed->pages > zone->capacity_pages) {
			return fail(-EBADMSG,
				    "the manifest has the log in a zone that it cannot have");
		}
		zone->log = true;
		wal->spans[wal->count] = (struct wal_span){
			zone, listed->id,
			wal->count < layout->ended ? listed->pages : zone->capacity_pages,
			listed->last_bytes};
	}
	wal->listed = wal->count;
	wal->listed_end = wal_end_of(wal, wal->count);
	wal->tail = layout->first_page;
	return 0;
}

void
wal_end_at(struct wal *wal, uint64_t pages, uint32_t last_bytes)
{
	uint64_t left = pages;

	if (wal->zones == NULL) {
		return;
	}
	for (struct wal_span *span = wal->spans; span < wal->spans + wal->count; span++) {
		span->last_bytes = left > span->pages ? span->last_bytes
				   : left > 0	      ? last_bytes
						      : 0;
		span->pages = (uint32_t)spdk_min(span->pages, left);
		left -= span->pages;
	}
	wal->listed_end = wal->durable = wal->written = pages;
	wal->tail = spdk_min(wal->tail, pages);
	wal_begin_page(wal, pages);
}

/* Whether it may have one more zone than `count`, with the listed ones ending at this page. */
static bool
wal_may_take(const struct wal *wal, uint64_t end)
{
	const struct zones *zones = wal->zones;
	uint32_t manifest_zones = zones->kept - zones->log_kept;

	if (zones->empty_count == 0 || wal->count == MANIFEST_LOG_ZONES_MAX) {
		return false;
	}
	/* A failed write has cost the room that pages were admitted to. */
	if (end < wal->log->head_page + (wal_page(wal, wal->log->head_page)->bytes > 0)) {
		return zones_free(zones) > manifest_zones;
	}
	if (wal->count < wal->zones_least) {
		return zones_free(zones) > manifest_zones + (zones->index == 0);
	}
	return wal->count < wal->zones_most &&
	       (zones->index == LOG_DEVICE || zones_available(zones) > WAL_ZONES_LEFT);
}

bool
wal_can_grow(const struct wal *wal)
{
	return wal->count > wal->listed || wal_may_take(wal, wal->listed_end);
}

/* It takes zones while it has less room than this, up to twice as much. */
static uint64_t
wal_pages_ahead(const struct wal *wal)
{
	return spdk_max(wal->batch_pages, wal->budget_pages / LOG_AHEAD_SHARE);
}

static uint32_t
wal_zones_allowed(const struct wal *wal, uint64_t unused_bytes)
{
	const struct zones *zones = wal->zones;

	if (zones->index == LOG_DEVICE) {
		/* One is for after a failed write. */
		return zones->count - zones->first_data - zones->broken_count - 1;
	}
	if (geometry_device_count(wal->manifest->shape.geometry) > 1) {
		return zones->count / LOG_FIRST_DEVICE_SHARE;
	}
	return wal->zones_own +
	       (uint32_t)(unused_bytes / LOG_BORROWED_SHARE / PAGE_BYTES / zones->zone_pages);
}

static uint64_t
wal_pages_useful(const struct wal *wal)
{
	return wal_buffer_bytes(wal) * LOG_BUFFER_FACTOR / PAGE_BYTES;
}

/* The first is partly dead, and the last partly empty. */
uint32_t
wal_zones_useful(const struct wal *wal)
{
	return (uint32_t)spdk_min(wal_pages_useful(wal) / wal->zones->zone_pages + 2,
				  MANIFEST_LOG_ZONES_MAX * 3 / 4);
}

static void
wal_set_budget(struct wal *wal, uint64_t unused_bytes)
{
	wal->zones_most =
		spdk_max(spdk_min(wal_zones_allowed(wal, unused_bytes), wal_zones_useful(wal)),
			 wal->zones_least);
	wal->budget_pages =
		spdk_min(wal_pages_useful(wal), (wal->zones_most - 1ULL) * wal->zones->zone_pages);
	wal_keep_zones(wal, wal->zones_least, wal->zones_most);
}

static bool
wal_span_is_dead(const struct wal *wal, const struct wal_span *span, uint64_t end)
{
	return (span->pages == 0 || end <= wal->tail) && !span->zone->active;
}

static void
wal_move_tail(struct wal *wal, uint64_t oldest_page)
{
	wal->oldest = spdk_min(oldest_page, wal->log->head_page);
	wal->tail = spdk_max(wal->tail, spdk_min(wal->oldest, wal->durable));
}

/* Damage to all of its last pages would look like its end, unless the manifest knows of them. */
static bool
wal_is_far_ahead(struct wal *wal)
{
	uint64_t now = spdk_get_ticks();

	wal->committed_ticks = wal->durable == wal->committed ? now : wal->committed_ticks;
	return wal->durable - wal->committed >= WAL_COMMIT_PAGES ||
	       now - wal->committed_ticks > WAL_COMMIT_SECONDS * spdk_get_ticks_hz();
}

void
wal_watch(struct wal *wal, uint64_t unused_bytes, bool idle)
{
	struct log *log = wal->log;

	wal->wants_commit = wal->wanted_medium != wal->medium && idle && wal_is_quiet(wal) &&
			    log_is_durable(log);
	if (wal->zones == NULL) {
		return;
	}
	wal_set_budget(wal, unused_bytes);
	wal_move_tail(wal, idle ? UINT64_MAX : wal->oldest);

	uint64_t head = log->head_page, length = head - wal->tail;
	uint64_t due_length = wal->budget_pages * LOG_DUE_PERCENT / 100;
	uint64_t first_end = wal_end_of(wal, spdk_min(wal->count, 1U));
	bool grows = wal_can_grow(wal);

	/* In steps, since each makes the planner look again. */
	if (length > due_length && head - due_length >= log->due_page) {
		log->due_page = head - due_length + wal->budget_pages / LOG_DUE_STEPS + 1;
	}
	if (!grows && head + wal->batch_pages > wal->listed_end && first_end <= head) {
		log->due_page = spdk_max(log->due_page, first_end);
	}
	wal->wanted_page = spdk_max(wal->wanted_page, spdk_min(log->due_page, head));
	log->spare_bytes = (due_length - spdk_min(due_length, length)) * LOG_PAYLOAD_BYTES;
	wal->wants_commit |= wal_is_far_ahead(wal) ||
			     (wal->cut == WAL_CUT && wal->durable == wal->written) ||
			     (grows && head + wal_pages_ahead(wal) > wal->listed_end) ||
			     (wal->count > 0 && wal_span_is_dead(wal, wal->spans, first_end));
}

/* With `all`, as the log moves. Otherwise the dead ones, and empty ones that it has too many. */
static void
wal_drop_spans(struct wal *wal, bool all)
{
	uint64_t end = wal->base;
	uint32_t kept = 0;

	wal->leaving_zones = wal->zones;
	for (const struct wal_span *span = wal->spans; span < wal->spans + wal->count; span++) {
		bool surplus = kept >= wal->zones_most && end > wal->log->head_page;

		end += span->pages;
		if (all || surplus ||
		    ((kept == 0 || span->pages == 0) && wal_span_is_dead(wal, span, end))) {
			wal->leaving[wal->leaving_count++] = span->zone;
			wal->zones->active_count +=
				span->zone->active && span->zone->state != ZONE_BROKEN;
			wal->base = kept == 0 ? end : wal->base;
		} else {
			wal->spans[kept++] = *span;
		}
	}
	wal->count = wal->listed = kept;
	wal->listed_end = wal_end_of(wal, kept);
}

static void
wal_take_spans(struct wal *wal)
{
	struct zones *zones = wal->zones;

	for (uint64_t end = wal->listed_end;
	     end < wal->log->head_page + 2 * wal_pages_ahead(wal) && wal_may_take(wal, end);) {
		struct zone *zone = TAILQ_FIRST(&zones->empty);

		/* The one that was freed last: a file system syncs blocks faster that it already
		 * has. */
		zone = zone->sequential ? zone : TAILQ_LAST(&zones->empty, zone_list);
		zones_set_state(zones, zone, ZONE_RESERVED);
		zone->log = true;
		wal->spans[wal->count++] = (struct wal_span){
			zone, (wal->manifest->state.epoch << FORMAT_EPOCH_SHIFT) + wal->next_id++,
			zone->capacity_pages};
		end += zone->capacity_pages;
		wal_keep_zones(wal, wal->zones_least, wal->zones_most);
	}
}

/* The manifest is told only of pages that are durable. */
static void
wal_list_spans(const struct wal *wal, struct log_layout *layout)
{
	uint64_t durable = wal->durable - wal->base;

	layout->first_page = wal->tail - wal->base;
	layout->count = wal->count;
	for (uint32_t i = 0; i < wal->count; i++) {
		const struct wal_span *span = &wal->spans[i];
		uint32_t pages = (uint32_t)spdk_min(span->pages, durable);

		layout->zones[i] = (struct log_zone){span->id, zone_index(wal->zones, span->zone),
						     pages, span->last_bytes};
		layout->ended += layout->ended == i && pages == span->pages;
		durable -= pages;
	}
}

void
wal_compose(struct wal *wal, uint64_t oldest_page, bool may_move)
{
	struct log_layout *layout = &wal->manifest->state.log;

	if (wal->wanted_medium != wal->medium && may_move && wal_is_quiet(wal) &&
	    log_is_durable(wal->log)) {
		if (wal->zones != NULL) {
			wal_drop_spans(wal, true);
			wal_keep_zones(wal, 0, 0);
			wal->zones->active_max++;
		}
		wal_start(wal, wal->wanted_medium);
	}
	layout->buffer_bytes = wal_buffer_bytes(wal);
	layout->first_page = layout->ended = layout->count = 0;
	if (wal->zones == NULL) {
		return;
	}
	wal_move_tail(wal, oldest_page);
	if (wal->cut == WAL_CUT && wal->durable == wal->written) {
		wal->cut = WAL_CUT_IN_COMMIT;
	}
	if (layout->medium == wal->medium) {
		wal_drop_spans(wal, false);
	}
	wal_take_spans(wal);
	wal_list_spans(wal, layout);
	wal->committed = wal->durable;
	wal->committed_ticks = spdk_get_ticks();
}

void
wal_apply(struct wal *wal)
{
	wal->medium = wal->manifest->state.log.medium;
	wal->commit = wal->manifest->state.commit;
	wal->cut = wal->cut == WAL_CUT_IN_COMMIT ? WAL_UNCUT : wal->cut;
	wal->wants_commit = false;
	wal->listed = wal->count;
	wal->listed_end = wal_end_of(wal, wal->count);
	while (wal->leaving_count > 0) {
		zones_take_back(wal->leaving_zones, wal->leaving[--wal->leaving_count]);
	}
}
