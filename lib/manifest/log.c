/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/log.h"

/* A side grows by its checkpoint's length and this, which bounds the time to load it. */
#define MANIFEST_LOG_PAGES 2048U
#define TABLE_EDIT_BYTES (KEY_BYTES_MAX + 16 + TABLE_SEGMENTS_MAX * EDIT_SEGMENT_BYTES_MAX)

static struct manifest *
manifest_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct manifest, flow);
}

static uint64_t
manifest_side_pages(const struct manifest *manifest)
{
	uint32_t end = geometry_first_data_zone(&manifest->superblock.geometry);
	uint64_t least = UINT64_MAX;

	for (uint32_t anchor = 0; anchor < MANIFEST_ANCHORS; anchor++) {
		uint64_t pages = 0;

		for (uint32_t zone = anchor; zone < end; zone += MANIFEST_ANCHORS) {
			pages += manifest->zones->zones[zone].capacity_pages;
		}
		least = spdk_min(least, pages);
	}
	return least;
}

static int
log_flush(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);

	device_flow_io(manifest->zones->device, &manifest->ios[0], flow, DEVICE_FLUSH, NULL, 0, 0);
	return STEP_NEXT;
}

/* Resets the new side's zones, and finishes the old side's so that they stop being active. */
static int
log_prepare_zones(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);
	struct zones *zones = manifest->zones;
	uint32_t new_side = (manifest->superblock.generation + 1) % MANIFEST_SIDES;

	if (!manifest->switching ||
	    manifest->zone_cursor == geometry_first_data_zone(&manifest->superblock.geometry)) {
		return STEP_NEXT;
	}

	uint32_t index = manifest->zone_cursor++;
	struct zone *zone = &zones->zones[index];
	bool reset = index % MANIFEST_ANCHORS / MANIFEST_COPIES == new_side;

	if (reset ? zone->written_pages > 0 : zone->active) {
		device_flow_io(zones->device, &manifest->ios[0], flow,
			       reset ? DEVICE_RESET : DEVICE_FINISH, NULL,
			       zone_offset(zones, index, 0), zones->zone_bytes);
		zone->written_pages = reset ? 0 : zone->capacity_pages;
	}
	zone->active = false;
	return STEP_AGAIN;
}

static void
log_write_copy(struct manifest *manifest, uint32_t copy, void *pages, uint32_t count)
{
	struct manifest_place *place = &manifest->places[copy];
	struct zones *zones = manifest->zones;
	struct zone *zone = &zones->zones[place->zone];

	device_flow_io(zones->device, &manifest->ios[copy], &manifest->flow, DEVICE_WRITE, pages,
		       zone_offset(zones, place->zone, place->page), (uint64_t)count * PAGE_BYTES);
	place->page += count;
	zone->written_pages = place->page;
	zone->active = place->page < zone->capacity_pages;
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
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		superblock->anchor = manifest_anchor(superblock->generation, copy);
		manifest->places[copy] = (struct manifest_place){.zone = superblock->anchor};
		memset(&manifest->pages[copy], 0, PAGE_BYTES);
		format_encode(&manifest->pages[copy], &superblock->head, sizeof(*superblock));
		log_write_copy(manifest, copy, &manifest->pages[copy], 1);
	}
	manifest->chain = manifest_chain_seed(superblock);
	manifest->pages_written = 1;
	manifest->checkpoint_table = manifest->shape.levels[0].tables[0];
	return STEP_NEXT;
}

static void
log_next_source(struct manifest *manifest)
{
	const struct table *table = manifest->checkpoint_table;
	struct edit *edit = &manifest->table_edit;

	if (table == NULL) {
		manifest->source = edit_read(manifest->edit).in;
		manifest->source_is_last = true;
		return;
	}
	edit->len = 0;
	if (table == manifest->shape.levels[0].tables[0]) {
		edit_losses(edit, manifest->shape.losses);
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
	crc_seal(manifest->chain, page, sizeof(*page));
	manifest->chain = page->crc;
}

static int
log_write_pages(struct flow *flow)
{
	struct manifest *manifest = manifest_of(flow);
	struct zones *zones = manifest->zones;
	uint32_t room = MANIFEST_IO_PAGES;
	uint32_t count = 0;
	bool last = false;

	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		struct manifest_place *place = &manifest->places[copy];
		uint32_t left = manifest_place_room(place, zones, &manifest->superblock.geometry);
		uint64_t offset = zone_offset(zones, place->zone, place->page);

		room = spdk_min(room, left);
		room = spdk_min(room, device_write_limit(zones->device, offset) / PAGE_BYTES);
	}
	if (room == 0) {
		return fail(-ENOSPC, "the manifest has outgrown its zones");
	}
	for (; count < room && !last; count++) {
		log_fill_page(manifest, &manifest->pages[count]);
		last = manifest->pages[count].flags == MANIFEST_PAGE_LAST;
	}
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		log_write_copy(manifest, copy, manifest->pages, count);
	}
	manifest->pages_written += count;
	if (manifest->switching) {
		manifest->pages_max = spdk_min(2 * manifest->pages_written + MANIFEST_LOG_PAGES,
					       manifest_side_pages(manifest));
	}
	return last ? STEP_NEXT : STEP_AGAIN;
}

static const struct step g_log_steps[] = {
	{"flush the data", log_flush},
	{"prepare the other side", log_prepare_zones},
	{"write its superblocks", log_write_superblocks},
	{"write the checkpoint and the edit", log_write_pages},
	{"flush the manifest", log_flush},
	{},
};

static void
log_done(struct flow *flow, int rc)
{
	flow_io_end(manifest_of(flow)->caller, rc);
}

void
manifest_init(struct manifest *manifest, struct zones *zones, struct arena *arena)
{
	manifest->zones = zones;
	manifest->pages = arena_take_dma(arena, (size_t)MANIFEST_IO_PAGES * PAGE_BYTES);
	edit_init(&manifest->table_edit, TABLE_EDIT_BYTES + EDIT_LOSSES_BYTES, arena);
	shape_init(&manifest->shape, &manifest->superblock.geometry, zones,
		   format_salt(&manifest->superblock.head.uuid), arena);
}

void
manifest_commit(struct manifest *manifest, const struct edit *edit, struct flow *caller)
{
	uint64_t pages = spdk_divide_round_up(edit->len, sizeof(manifest->pages->payload));

	manifest->caller = caller;
	manifest->edit = edit;
	manifest->switching = manifest->pages_written + pages > manifest->pages_max;
	manifest->zone_cursor = 0;
	manifest->source = (struct decoder){};
	manifest->source_is_last = false;
	flow_io_begin(caller);
	flow_start(&manifest->flow, caller->queue, g_log_steps, log_done);
}
