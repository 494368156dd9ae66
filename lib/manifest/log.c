/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/log.h"

/* A side grows by its checkpoint's length and this, which bounds the time to load it. */
#define MANIFEST_LOG_PAGES 2048U
/* Of one commit, when the drive takes zones away under it. */
#define MANIFEST_ATTEMPTS 8U
#define TABLE_EDIT_BYTES (KEY_BYTES_MAX + 16 + TABLE_SEGMENTS_MAX * EDIT_SEGMENT_BYTES_MAX)

SPDK_STATIC_ASSERT(DEVICES_MAX <= MANIFEST_COPIES, "the flushes use the copies' I/Os");

static struct manifest *
manifest_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct manifest, flow);
}

static uint32_t
manifest_zone_pages(const struct manifest *manifest)
{
	return manifest->superblock.geometry.devices[0].zone_pages;
}

static struct manifest_growth *
manifest_growth(struct manifest *manifest, uint64_t generation)
{
	return &manifest->growth[generation % MANIFEST_SIDES];
}

void
manifest_grow(struct manifest *manifest, struct zone *zone)
{
	struct manifest_growth *growth = manifest_growth(manifest, manifest->superblock.generation);

	zone->manifest = true;
	TAILQ_INSERT_TAIL(&growth->zones, zone, link);
	growth->count++;
}

static void
manifest_shrink(struct manifest *manifest, uint64_t generation)
{
	struct manifest_growth *growth = manifest_growth(manifest, generation);

	for (; growth->count > 0; growth->count--) {
		struct zone *zone = TAILQ_FIRST(&growth->zones);

		TAILQ_REMOVE(&growth->zones, zone, link);
		manifest->zones->active_count += zone->active && zone->state != ZONE_BROKEN;
		zones_take_back(manifest->zones, zone);
	}
}

/* What both copies of a side of this many bytes need besides their anchors. */
static uint32_t
manifest_zones_for(const struct manifest *manifest, uint64_t bytes)
{
	uint64_t pages = bytes / sizeof(manifest->pages->payload) + 1;

	return MANIFEST_COPIES * (uint32_t)(pages / (manifest_zone_pages(manifest) - 1));
}

int
manifest_reserve(struct manifest *manifest, int64_t more_bytes)
{
	if (manifest->journal.pm != NULL) {
		return 0;
	}

	struct zones *zones = manifest->zones;
	uint64_t bytes = manifest->shape.checkpoint_bytes + manifest->shape.losses->used_bytes +
			 erasures_bytes(manifest->shape.erasures) +
			 catalog_bytes(manifest->shape.catalog) +
			 (uint64_t)manifest->shape.values.count * EDIT_VALUES_BYTES +
			 manifest->pending_bytes + (uint64_t)more_bytes + EDIT_STATE_BYTES_MAX;
	uint32_t held = manifest_growth(manifest, manifest->superblock.generation)->count;
	uint32_t now = manifest_zones_for(manifest, bytes);
	uint32_t ahead = manifest_zones_for(manifest, bytes + bytes / 8);

	/* After a change of side, as many must be there for the next. */
	now += now - spdk_min(now, held) + zones->log_kept;
	if (more_bytes > 0 && now > zones->kept && now > zones_free(zones)) {
		return fail(-ENOSPC, "the device has no zone left for the manifest");
	}
	manifest->pending_bytes += (uint64_t)more_bytes;
	zones->kept = now;
	zones->kept_ahead = 2 * ahead - spdk_min(ahead, held) + zones->log_kept_ahead;
	return 0;
}

static int
log_flush(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);

	for (uint32_t i = 0; i < geometry_device_count(&manifest->superblock.geometry); i++) {
		if (manifest->zones[i].device->dirty) {
			device_flow_io(manifest->zones[i].device, &manifest->ios[i], flow,
				       DEVICE_FLUSH, NULL, 0, 0);
		}
	}
	return STEP_NEXT;
}

static void
log_zone_io_done(struct device_io *io, int rc)
{
	struct manifest *manifest = io->arg;
	struct zones *zones = manifest->zones;
	struct zone *zone = &zones->zones[io->offset / zones->zone_bytes];

	if (device_zone_changed(rc)) {
		zones_set_state(zones, zone,
				rc == DEVICE_ZONE_BROKEN ? ZONE_BROKEN : ZONE_RESERVED);
	}
	/* Whatever the command has left, the zone is finished and reset before it is used again. */
	if (rc != 0) {
		zone->written_pages = zone->capacity_pages;
		zone->active = zone->sequential && !device_zone_changed(rc);
	}
	flow_io_end(&manifest->flow, rc);
}

static struct device_io *
log_zone_io(struct manifest *manifest, uint32_t copy)
{
	manifest->ios[copy].done = log_zone_io_done;
	manifest->ios[copy].arg = manifest;
	flow_io_begin(&manifest->flow);
	return &manifest->ios[copy];
}

static bool
log_finish_zone(struct manifest *manifest, struct zone *zone)
{
	if (!zone->active) {
		return false;
	}
	zone->active = false;
	zone->written_pages = zone->capacity_pages;
	zones_command(manifest->zones, zone, DEVICE_FINISH, log_zone_io(manifest, 0));
	return true;
}

/* Before it starts two zones, the manifest must have no active one. Returns false when that holds.
 */
static bool
log_finish_a_zone(struct manifest *manifest)
{
	struct zone *zone;

	for (uint32_t anchor = 0; anchor < MANIFEST_ANCHORS; anchor++) {
		if (log_finish_zone(manifest, &manifest->zones->zones[anchor])) {
			return true;
		}
	}
	for (uint32_t side = 0; side < MANIFEST_SIDES; side++) {
		TAILQ_FOREACH(zone, &manifest->growth[side].zones, link) {
			if (log_finish_zone(manifest, zone)) {
				return true;
			}
		}
	}
	return false;
}

static int
log_prepare_side(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);
	uint64_t generation = manifest->superblock.generation + 1;

	if (!manifest->switching) {
		return STEP_NEXT;
	}
	if (log_finish_a_zone(manifest)) {
		return STEP_AGAIN;
	}
	/* What an attempt before this one had taken. */
	manifest_shrink(manifest, generation);
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		struct zone *zone = &manifest->zones->zones[manifest_anchor(generation, copy)];

		if (zone->state != ZONE_BROKEN && zone->written_pages > 0) {
			zone->written_pages = 0;
			zones_command(manifest->zones, zone, DEVICE_RESET,
				      log_zone_io(manifest, copy));
		}
	}
	return STEP_NEXT;
}

/* A copy has a gap where the drive has broken its zone, and the other stands in. */
static int
log_write_copies(struct manifest *manifest, size_t stride, uint32_t count)
{
	struct manifest_place *place = &manifest->place;
	struct zones *zones = manifest->zones;
	uint32_t broken = 0;

	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		struct zone *zone = &zones->zones[place->zones[copy]];

		if (zone->state == ZONE_BROKEN) {
			broken++;
			continue;
		}
		zone->written_pages = place->page + count;
		zone->active = zone->sequential && zone->written_pages < zone->capacity_pages;
		device_submit(zones->device, log_zone_io(manifest, copy), DEVICE_WRITE,
			      manifest->pages + copy * stride,
			      zone_offset(zones, place->zones[copy], place->page),
			      (uint64_t)count * PAGE_BYTES);
	}
	place->page += count;
	manifest->pages_written += count;
	if (broken == MANIFEST_COPIES) {
		return fail(
			-EIO,
			"bdev '%s' has made the zones of both copies of the manifest read-only or "
			"offline: open the store with read_only, and export it",
			zones->device->name);
	}
	return 0;
}

static int
log_write_superblocks(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);
	struct superblock *superblock = &manifest->superblock;

	if (!manifest->switching) {
		return STEP_NEXT;
	}
	superblock->generation++;
	superblock->epoch = manifest->state.epoch;
	manifest->place = manifest_side_start(superblock->generation);
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		superblock_encode(&manifest->pages[copy], *superblock, 0,
				  manifest->place.zones[copy]);
	}
	manifest->chain = manifest_chain_seed(superblock);
	manifest->checkpoint_table = manifest->shape.levels[0].tables[0];
	manifest->checkpoint_zone = 0;
	return log_write_copies(manifest, 1, 1);
}

/* Returns false once the checkpoint has all the value tables. */
static bool
log_next_values(struct manifest *manifest)
{
	const struct values *values = &manifest->shape.values;
	struct edit *edit = &manifest->table_edit;

	while (manifest->checkpoint_zone < values->zone_count && edit->len < PAGE_BYTES) {
		const struct value_change *sum = &values->tables[manifest->checkpoint_zone++].sum;

		if (sum->pages > 0) {
			edit_values(edit, sum);
		}
	}
	return edit->len > 0;
}

static void
log_next_source(struct manifest *manifest)
{
	const struct table *table = manifest->checkpoint_table;
	struct edit *edit = &manifest->table_edit;

	edit->len = 0;
	if (table == NULL) {
		manifest->source_is_last = !log_next_values(manifest);
		manifest->source = edit_read(manifest->source_is_last ? manifest->edit : edit).in;
		return;
	}
	if (table == manifest->shape.levels[0].tables[0]) {
		edit_losses(edit, manifest->shape.losses);
		edit_erasures(edit, manifest->shape.erasures, 0, manifest->state.durable_seq);
		if (!catalog_is_empty(manifest->shape.catalog)) {
			edit_catalog(edit, manifest->shape.catalog);
		}
	}
	if (table->lower.len == 0) {
		edit_select(edit, table->level, table->lower);
	} else {
		edit_cut(edit, table->lower);
	}
	for (uint32_t i = 0; i < table->segment_count; i++) {
		edit_add(edit, &table->segments[i]->info);
	}
	manifest->source = edit_read(edit).in;
	manifest->checkpoint_table = table->next;
	if (table->next == NULL && !shape_is_last(&manifest->shape, table->level)) {
		manifest->checkpoint_table = manifest->shape.levels[table->level + 1].tables[0];
	}
}

static void
log_seal_page(struct manifest *manifest, struct manifest_page *page)
{
	crc_seal(manifest->chain, page, sizeof(*page));
	manifest->chain = page->crc;
}

static void
log_fill_page(struct manifest *manifest, struct manifest_page *page)
{
	struct decoder *source = &manifest->source;

	memset(page, 0, sizeof(*page));
	while (page->len < sizeof(page->payload) && page->flags == 0) {
		if (source->at == source->end) {
			log_next_source(manifest);
		}

		size_t len = spdk_min((size_t)(source->end - source->at),
				      sizeof(page->payload) - page->len);

		memcpy(page->payload + page->len, decode_bytes(source, len), len);
		page->len += len;
		if (source->at == source->end && manifest->source_is_last) {
			page->flags = MANIFEST_PAGE_LAST;
		}
	}
	log_seal_page(manifest, page);
}

/* Takes two empty zones, and names them in the last page of the present ones. */
static int
log_link(struct manifest *manifest)
{
	struct manifest_page *page = manifest->pages;
	struct zones *zones = manifest->zones;
	struct manifest_place next = {};

	if (zones->empty_count < MANIFEST_COPIES) {
		/* The store starts no more resets once it has failed, but this commit must end. */
		zones_poll(zones);
		if (zones->rc != 0) {
			return fail(zones->rc, "%s", zones->cause);
		}
		return zones->dead_count > 0
			       ? STEP_AGAIN
			       : fail(-ENOSPC, "the device has no zone left for the manifest");
	}
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		struct zone *zone = TAILQ_FIRST(&zones->empty);

		zones_set_state(zones, zone, ZONE_RESERVED);
		manifest_grow(manifest, zone);
		next.zones[copy] = zone_index(zones, zone);
	}
	*page = (struct manifest_page){.len = sizeof(next.zones), .flags = MANIFEST_PAGE_LINK};
	memcpy(page->payload, next.zones, sizeof(next.zones));
	log_seal_page(manifest, page);

	int rc = log_write_copies(manifest, 0, 1);

	manifest->place = next;
	return rc != 0 ? rc : STEP_AGAIN;
}

static int
log_write_pages(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);
	const struct manifest_place *place = &manifest->place;
	struct zones *zones = manifest->zones;
	uint32_t room =
		spdk_min(manifest_zone_pages(manifest) - 1 - place->page, MANIFEST_IO_PAGES);
	uint32_t count = 0;
	bool last = false;

	if (room == 0) {
		return log_link(manifest);
	}
	if (place->page == 0 && log_finish_a_zone(manifest)) {
		return STEP_AGAIN;
	}
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		uint64_t offset = zone_offset(zones, place->zones[copy], place->page);

		room = spdk_min(room, device_write_limit(zones->device, offset) / PAGE_BYTES);
	}
	for (; count < room && !last; count++) {
		log_fill_page(manifest, &manifest->pages[count]);
		last = manifest->pages[count].flags == MANIFEST_PAGE_LAST;
	}

	int rc = log_write_copies(manifest, 0, count);

	return rc != 0 || last ? rc : STEP_AGAIN;
}

/* Only a checkpoint grows into more zones. The commits after it end with the last of them. */
static int
log_retire_side(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);

	if (manifest->switching) {
		manifest_shrink(manifest, manifest->committed_generation);
		manifest->pages_left =
			spdk_min(manifest->pages_written + MANIFEST_LOG_PAGES,
				 manifest_zone_pages(manifest) - 1 - manifest->place.page);
	} else {
		manifest->pages_left -= manifest->pages_written;
	}
	return STEP_NEXT;
}

static const struct step g_log_steps[] = {
	{"flush the data", log_flush},
	{"prepare the other side", log_prepare_side},
	{"write its superblocks", log_write_superblocks},
	{"write the checkpoint and the edit", log_write_pages},
	{"flush the manifest", log_flush},
	{"free the old side's zones", log_retire_side},
	{},
};

static void log_done(struct flow *flow, int rc);

static void
log_start(struct manifest *manifest, bool switching)
{
	manifest->switching = switching;
	manifest->pages_written = 0;
	manifest->checkpoint_table = NULL;
	manifest->checkpoint_zone = UINT32_MAX;
	manifest->source = (struct decoder){};
	manifest->source_is_last = false;
	flow_start(&manifest->flow, manifest->caller->queue, g_log_steps, log_done);
}

static void
log_done(struct flow *flow, int rc)
{
	struct manifest *manifest = manifest_of(flow);

	/* The next attempt starts afresh, on the side that does not hold the last commit. */
	if (rc != 0) {
		manifest->superblock.generation = manifest->committed_generation;
		manifest->pages_left = 0;
	}
	if (device_zone_changed(rc) && ++manifest->attempts < MANIFEST_ATTEMPTS) {
		log_start(manifest, true);
		return;
	}
	flow_io_end(manifest->caller, device_zone_changed(rc) ? -EIO : rc);
}

void
manifest_init(struct manifest *manifest, struct zones *zones, struct pm *pm, struct arena *arena)
{
	manifest->zones = zones;
	for (uint32_t side = 0; side < MANIFEST_SIDES; side++) {
		TAILQ_INIT(&manifest->growth[side].zones);
	}
	if (geometry_device_count(&manifest->superblock.geometry) == 0) {
		journal_init(&manifest->journal, pm, arena);
	} else {
		manifest->pages = arena_take_dma(arena, (size_t)MANIFEST_IO_PAGES * PAGE_BYTES);
		edit_init(&manifest->table_edit,
			  TABLE_EDIT_BYTES + EDIT_LOSSES_BYTES + ERASURES_BYTES + CATALOG_BYTES_MAX,
			  arena);
	}
	shape_init(&manifest->shape, &manifest->superblock.geometry, zones,
		   format_salt(&manifest->superblock.head.uuid), arena);
}

void
manifest_commit(struct manifest *manifest, const struct edit *edit, bool catalogued,
		struct flow *caller)
{
	uint64_t pages = spdk_divide_round_up(edit->len, sizeof(manifest->pages->payload));

	if (manifest->journal.pm != NULL) {
		journal_commit(&manifest->journal, edit, caller);
		return;
	}

	uint64_t features = manifest->state.log.medium != LOG_IN_PM ? FORMAT_FEATURE_LOG : 0;

	features |= manifest->superblock.head.incompatible & FORMAT_FEATURE_POLICIES;
	features |= catalogued || manifest->state.clock_ms != 0 ? FORMAT_FEATURE_POLICIES : 0;
	/* Only a new side has a new superblock. */
	pages = features != manifest->superblock.head.incompatible ? UINT64_MAX : pages;
	manifest->superblock.head.incompatible = features;
	manifest->caller = caller;
	manifest->edit = edit;
	manifest->committed_generation = manifest->superblock.generation;
	manifest->attempts = 0;
	flow_io_begin(caller);
	log_start(manifest, pages > manifest->pages_left);
}
