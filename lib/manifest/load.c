/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/load.h"

#define LOADER_CHANGES_PER_STEP 256U

static void
loader_start_side(struct loader *loader)
{
	const struct superblock *superblock = loader->probe->superblocks[loader->candidate];
	struct manifest *manifest = loader->manifest;
	struct manifest_growth *growth =
		&manifest->growth[manifest->superblock.generation % MANIFEST_SIDES];
	struct zone *zone;

	TAILQ_FOREACH(zone, &growth->zones, link) {
		zone->manifest = false;
	}
	TAILQ_INIT(&growth->zones);
	growth->count = 0;

	/* An older side may be from before the store grew. */
	struct geometry geometry = manifest->superblock.geometry;

	manifest->superblock = *superblock;
	manifest->superblock.geometry = geometry;
	loader->levels_gained = geometry.levels - superblock->geometry.levels;
	loader->chain = manifest_chain_seed(superblock);
	loader->commit.len = 0;
	loader->count = loader->next = 0;
	loader->place = manifest_side_start(superblock->generation);
	loader->place.page = 1;
}

int
loader_init(struct loader *loader, struct manifest *manifest, const struct probe *probe,
	    struct arena *arena)
{
	const struct geometry *geometry = &manifest->superblock.geometry;

	*loader = (struct loader){.manifest = manifest, .probe = probe};
	edit_init(&loader->commit,
		  geometry_checkpoint_bytes(geometry) + geometry_edit_bytes(geometry) +
			  EDIT_STATE_BYTES_MAX,
		  arena);
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		loader->copies[copy].pages =
			arena_take_dma(arena, (size_t)MANIFEST_IO_PAGES * PAGE_BYTES);
	}
	loader_start_side(loader);
	return arena->rc;
}

/* Reads the same pages of both copies. Returns false at the end of the side. */
static bool
loader_read(struct loader *loader, struct flow *flow)
{
	struct zones *zones = loader->manifest->zones;
	struct manifest_place *place = &loader->place;
	uint32_t zone_pages = loader->manifest->superblock.geometry.devices[0].zone_pages;

	loader->next = 0;
	loader->count = spdk_min(zone_pages - place->page, loader->singly ? 1U : MANIFEST_IO_PAGES);
	for (uint32_t i = 0; i < MANIFEST_COPIES && loader->count > 0; i++) {
		struct loader_copy *copy = &loader->copies[i];
		uint32_t readable = zone_readable_pages(&zones->zones[place->zones[i]]);

		copy->count = spdk_min(loader->count, readable - spdk_min(readable, place->page));
		probe_read(&copy->read, zones->device, flow, copy->pages,
			   zone_offset(zones, place->zones[i], place->page),
			   (uint64_t)copy->count * PAGE_BYTES);
	}
	place->page += loader->count;
	return loader->count > 0;
}

static int
loader_follow(struct loader *loader, const struct manifest_page *link)
{
	struct manifest *manifest = loader->manifest;

	memcpy(loader->place.zones, link->payload, sizeof(loader->place.zones));
	loader->place.page = loader->count = loader->next = 0;
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		uint32_t zone = loader->place.zones[copy];

		if (zone < MANIFEST_ANCHORS ||
		    zone >= manifest->superblock.geometry.devices[0].zone_count ||
		    manifest->zones->zones[zone].manifest) {
			return fail(-EBADMSG, "the manifest goes on in a zone that it cannot have");
		}
		manifest_grow(manifest, &manifest->zones->zones[zone]);
	}
	return STEP_AGAIN;
}

/* The next page from whichever copy has it whole, or NULL where the chain ends. */
static const struct manifest_page *
loader_next_page(struct loader *loader)
{
	for (uint32_t i = 0; i < MANIFEST_COPIES; i++) {
		const struct loader_copy *copy = &loader->copies[i];
		const struct manifest_page *page = &copy->pages[loader->next];

		if (copy->read.rc == 0 && loader->next < copy->count &&
		    crc_holds(loader->chain, page, sizeof(*page))) {
			loader->chain = page->crc;
			loader->next++;
			return page;
		}
	}
	return NULL;
}

static int
loader_end_side(struct loader *loader)
{
	const char *name = loader->manifest->zones->device->name;

	if (loader->copies[0].read.rc != 0 && loader->copies[1].read.rc != 0) {
		return fail(-EIO, "cannot read either copy of the manifest on bdev '%s'", name);
	}
	if (loader->commits > 0) {
		return STEP_NEXT;
	}
	/* A crash cut this side's start short, so the one before it still counts. */
	if (++loader->candidate == loader->probe->found) {
		return fail(-EBADMSG, "bdev '%s' has a store's superblock but no whole manifest",
			    name);
	}
	loader_start_side(loader);
	return STEP_AGAIN;
}

int
loader_run(struct loader *loader, struct flow *flow)
{
	struct manifest *manifest = loader->manifest;

	if (loader->applying) {
		int rc = edit_apply(&loader->reader, &manifest->shape, &manifest->state,
				    LOADER_CHANGES_PER_STEP);

		if (rc != STEP_NEXT) {
			return rc;
		}
		loader->applying = false;
		loader->commit.len = 0;
		loader->commits++;
	}
	if (loader->next == loader->count) {
		return loader_read(loader, flow) ? STEP_AGAIN : loader_end_side(loader);
	}

	const struct manifest_page *page = loader_next_page(loader);

	/* One bad page fails a whole read, which may hold the only good copy of this one. */
	if (page == NULL && !loader->singly &&
	    (loader->copies[0].read.rc != 0 || loader->copies[1].read.rc != 0)) {
		loader->singly = true;
		loader->place.page -= loader->count - loader->next;
		loader->next = loader->count;
		return STEP_AGAIN;
	}
	if (page == NULL) {
		return loader_end_side(loader);
	}
	if (page->flags & MANIFEST_PAGE_LINK) {
		return loader_follow(loader, page);
	}
	if (page->len > sizeof(page->payload) ||
	    page->len > loader->commit.capacity - loader->commit.len) {
		return fail(-EBADMSG, "the manifest holds a commit that is too long");
	}
	edit_append(&loader->commit, page->payload, page->len);
	if (page->flags & MANIFEST_PAGE_LAST) {
		loader->reader = edit_read(&loader->commit);
		loader->reader.levels_gained = spdk_min(loader->levels_gained, LEVELS_MAX);
		loader->applying = true;
	}
	return STEP_AGAIN;
}
