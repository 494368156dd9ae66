/* SPDX-License-Identifier: BSD-3-Clause */

/* Geometry, edits, and the planner's choices, with no device. */

#include "common/test.h"
#include "value/collection.h"
#include "plan/planner.h"
#include "manifest/edit.h"

#define MIB (1ULL << 20)
#define KEY(text) ((struct key){(const uint8_t *)(text), sizeof(text) - 1})

static struct {
	struct arena arena;
	struct device device;
	struct zones zones[DEVICES_MAX];
	struct geometry geometry;
	struct shape shape;
	struct space space;
	struct edit edit;
	struct manifest_state state;
	uint32_t next_zone;
} g;

static int
plan_geometry(struct geometry *geometry, uint64_t pm_bytes, uint64_t zone_bytes, uint32_t zones)
{
	*geometry = (struct geometry){.devices = {{zone_bytes, zones, zone_bytes / PAGE_BYTES}}};
	return geometry_plan(geometry, pm_bytes, zone_bytes * zones, false);
}

static void
set_up_devices(uint32_t devices)
{
	arena_free(&g.arena);
	g.device = (struct device){.name = "none", .bytes = 2048 * MIB};
	g.geometry = (struct geometry){};
	memset(g.zones, 0, sizeof(g.zones));
	for (uint32_t i = 0; i < devices; i++) {
		g.geometry.devices[i] =
			(struct device_geometry){2 * MIB, 1024, 2 * MIB / PAGE_BYTES};
		zones_init(&g.zones[i], i, &g.device, 2 * MIB, &g.arena);
	}
	REQUIRE(geometry_plan(&g.geometry, 16 * MIB, g.device.bytes, false) == 0 &&
			g.geometry.levels == 2,
		"geometry");
	shape_init(&g.shape, &g.geometry, g.zones, 1, &g.arena);
	g.shape.pm_bytes = 16 * MIB;
	edit_init(&g.edit, 1 << 16, &g.arena);
	g.next_zone = geometry_first_data_zone(0);
}

static void
set_up(void)
{
	set_up_devices(1);
}

static struct segment_info
add_segment(uint32_t pages, uint64_t covers)
{
	struct segment_info info = {
		.id = g.next_zone,
		.data_bytes = 64,
		.root_offset = 64,
		.root_bytes = 20,
		.index_depth = 1,
		.filter_offset = 128,
		.filter_lines = 1,
		.records = 10,
		.charge = (uint64_t)pages * PAGE_BYTES,
		.covers = covers,
		.extent_count = 1,
		.extents = {{0, g.next_zone, 0, pages}},
	};

	g.next_zone++;
	edit_add(&g.edit, &info);
	return info;
}

static int
apply(void)
{
	struct edit_reader reader = edit_read(&g.edit);

	g.edit.len = 0;
	return edit_apply(&reader, &g.shape, &g.state, UINT32_MAX);
}

TEST(the_geometry_has_no_more_levels_than_it_needs)
{
	struct geometry geometry;

	CU_ASSERT(geometry_default_zone_bytes(512 * MIB, 16384 * MIB) == 64 * MIB);
	CU_ASSERT(plan_geometry(&geometry, 512 * MIB, 64 * MIB, 256) == 0);
	CU_ASSERT(geometry.levels == 1 && geometry.level1_tables == 128 &&
		  geometry_is_sane(&geometry));
	CU_ASSERT(plan_geometry(&geometry, 16384 * MIB, 256 * MIB, 75000) == 0);
	CU_ASSERT(geometry.levels == 3 && geometry_is_sane(&geometry));
	CU_ASSERT(plan_geometry(&geometry, 16 * MIB, 64 * MIB, 13) == -EINVAL);
	CU_ASSERT(strstr(cause_get(), "too small") != NULL);
}

TEST(from_200_zones_the_capacity_is_four_fifths_of_raw)
{
	static const uint64_t zone_sizes[] = {MIB / 8, MIB + 4096, 17 * MIB, 256 * MIB, 1077 * MIB};
	struct geometry geometry;

	for (size_t i = 0; i < SPDK_COUNTOF(zone_sizes); i++) {
		for (uint32_t zones = 200; zones < 80000; zones += zones / 50) {
			CU_ASSERT_FATAL(plan_geometry(&geometry, 16 * MIB, zone_sizes[i], zones) ==
					0);
			CU_ASSERT(geometry.capacity_bytes * 5 >= zone_sizes[i] * zones * 4);
			CU_ASSERT(geometry.capacity_bytes <
				  geometry_usable_bytes(&geometry, 0, 0) / 100 * 88);
		}
	}
}

TEST(edits_cut_join_move_and_clear)
{
	const struct level *level = &g.shape.levels[0];

	set_up();
	edit_select(&g.edit, 0, KEY_LOWEST);

	struct segment_info first = add_segment(3, 0);

	edit_cut(&g.edit, KEY("m"));
	add_segment(5, 0);
	CU_ASSERT(apply() == 0 && level->count == 2);
	CU_ASSERT(level_find(level, KEY("lzz")) == 0 && level_find(level, KEY("m")) == 1);

	uint32_t old_zone = first.extents[0].zone;

	first.extents[0].zone = 100;
	edit_move(&g.edit, &first);
	edit_select(&g.edit, 0, KEY("a"));
	edit_join(&g.edit);
	CU_ASSERT(apply() == 0 && level->count == 1 &&
		  level->tables[0]->weight == 8ULL * PAGE_BYTES);
	CU_ASSERT(g.zones->zones[old_zone].live_pages == 0 && g.zones->zones[100].live_pages == 3);

	struct segment *read = shape_segment(&g.shape, first.id);

	segment_ref(read);
	edit_select(&g.edit, 0, KEY("z"));
	edit_clear(&g.edit, 0);
	CU_ASSERT(apply() == 0 && g.shape.live_charge == 0 && g.zones->zones[100].live_pages == 3);
	segment_unref(&g.shape, read);
	CU_ASSERT(g.zones->zones[100].live_pages == 0);
}

TEST(edits_that_make_no_sense_are_damage)
{
	set_up();
	edit_clear(&g.edit, 0);
	CU_ASSERT(apply() == -EBADMSG);
	edit_select(&g.edit, 2, KEY_LOWEST);
	CU_ASSERT(apply() == -EBADMSG);
	edit_select(&g.edit, 0, KEY_LOWEST);
	edit_cut(&g.edit, KEY("m"));
	edit_cut(&g.edit, KEY("a"));
	CU_ASSERT(apply() == -EBADMSG);
	edit_select(&g.edit, 0, KEY_LOWEST);
	add_segment(513, 0);
	CU_ASSERT(apply() == -EBADMSG);
	edit_select(&g.edit, 0, KEY("m"));
	g.edit.len--;
	CU_ASSERT(apply() == -EBADMSG);
}

TEST(a_push_down_first_has_a_full_child_divided)
{
	struct plan_inputs inputs = {.shape = &g.shape, .space = &g.space};
	struct plan plan;

	set_up();
	edit_select(&g.edit, 0, KEY_LOWEST);
	add_segment(500, 0);
	edit_select(&g.edit, 1, KEY_LOWEST);
	edit_cut(&g.edit, KEY("m"));
	add_segment(100, 0);
	CU_ASSERT(apply() == 0 && shape_start(&g.shape) == 0);

	struct table *parent = g.shape.levels[0].tables[0], *child = g.shape.levels[1].tables[1];

	CU_ASSERT(plan_relieve(&inputs, parent, &plan) == ATTEMPT_READY);
	CU_ASSERT(plan.kind == JOB_PUSH_DOWN && plan.source == parent && plan.target_count == 2);

	edit_select(&g.edit, 1, KEY("m"));
	add_segment(400, 0);
	CU_ASSERT(apply() == 0 && plan_relieve(&inputs, parent, &plan) == ATTEMPT_READY);
	/* With nothing dead in it, it may spill for a while. */
	CU_ASSERT(plan.kind == JOB_PUSH_DOWN);

	edit_select(&g.edit, 1, KEY("m"));
	add_segment(200, 0);
	CU_ASSERT(apply() == 0 && plan_relieve(&inputs, parent, &plan) == ATTEMPT_READY);
	CU_ASSERT(plan.kind == JOB_REWRITE && plan.source == child);
	/* Its level has room for far more tables, so it is divided ahead of need. */
	CU_ASSERT(plan.cuts == 9 && plan.part_weight >= child->weight / 10 &&
		  plan.part_weight < child->weight / 9);
	child->busy = true;
	CU_ASSERT(plan_relieve(&inputs, parent, &plan) == ATTEMPT_WAIT);
}

static void
fill_last_level(uint32_t tables, uint32_t segments, uint32_t pages)
{
	set_up();
	for (uint32_t i = 0; i < tables; i++) {
		uint8_t bound[] = {i >> 8, i & 0xff};

		edit_select(&g.edit, 1, (struct key){bound, sizeof(bound)});
		if (i > 0) {
			edit_cut(&g.edit, (struct key){bound, sizeof(bound)});
		}
		for (uint32_t n = 0; n < segments; n++) {
			add_segment(pages, 0);
		}
		REQUIRE(apply() == 0, "%s", cause_get());
	}
}

TEST(a_level_is_added_for_the_data_and_not_for_the_drive)
{
	struct plan_inputs inputs = {.shape = &g.shape, .space = &g.space};
	struct plan plan;

	fill_last_level(128, 6, 100);
	CU_ASSERT(shape_depth(&g.shape) == 1 && shape_level_tables(&g.shape, 1) == 128);
	CU_ASSERT(!plan_needs_level(&inputs));
	/* Keys in order. */
	fill_last_level(900, 1, 400);
	CU_ASSERT(!plan_needs_level(&inputs));

	fill_last_level(128, 6, 125);
	CU_ASSERT(plan_needs_level(&inputs));
	CU_ASSERT(plan_add_level(&inputs, &plan) == ATTEMPT_READY && plan.target_count == 128);
	g.shape.levels[1].tables[77]->busy = true;
	CU_ASSERT(plan_add_level(&inputs, &plan) == ATTEMPT_WAIT);
	edit_select(&g.edit, 0, KEY_LOWEST);
	edit_cut(&g.edit, KEY("m"));
	CU_ASSERT(apply() == 0 && shape_depth(&g.shape) == 2 && !plan_needs_level(&inputs));
}

/* Otherwise no rewrite could start there again, however much of the device were dead. */
TEST(a_push_down_of_last_resort_leaves_the_second_device_room_to_reclaim)
{
	struct plan_inputs inputs = {.shape = &g.shape, .space = &g.space, .last_resort = true};
	struct plan plan;

	set_up_devices(2);
	edit_select(&g.edit, 0, KEY_LOWEST);
	add_segment(500, 0);
	CU_ASSERT_FATAL(apply() == 0 && shape_start(&g.shape) == 0);

	struct table *parent = g.shape.levels[0].tables[0];

	CU_ASSERT(plan_relieve(&inputs, parent, &plan) == ATTEMPT_READY && plan.device == 1);
	g.zones[1].dead_count = 0;
	g.zones[1].empty_count = plan.zones + PLAN_ZONES_AFTER_MERGE;
	CU_ASSERT(plan_relieve(&inputs, parent, &plan) == ATTEMPT_READY);
	g.zones[1].empty_count--;
	CU_ASSERT(plan_relieve(&inputs, parent, &plan) == ATTEMPT_NO_ZONES);
}

TEST(cleaning_is_chosen_only_when_it_is_much_cheaper)
{
	struct collection collection = {};
	struct buffer buffer = {};
	struct plan_inputs inputs = {
		.shape = &g.shape, .space = &g.space, .buffer = &buffer, .collection = &collection};
	struct plan plan;

	set_up();
	edit_select(&g.edit, 1, KEY_LOWEST);

	struct zone *zone = &g.zones->zones[add_segment(256, 0).extents[0].zone];

	add_segment(256, 128ULL * PAGE_BYTES);
	CU_ASSERT(apply() == 0 && shape_start(&g.shape) == 0);
	/* The table is a quarter dead, and the zone half. */
	zones_set_state(g.zones, zone, ZONE_CLOSED);
	CU_ASSERT(plan_reclaim(&inputs, 0, false, &plan) == ATTEMPT_READY &&
		  plan.kind == JOB_REWRITE);
	zone->live_pages = 20;
	CU_ASSERT(plan_reclaim(&inputs, 0, false, &plan) == ATTEMPT_READY &&
		  plan.kind == JOB_CLEAN);
	CU_ASSERT(plan.zone == zone_index(g.zones, zone));
}

static bool
is_older(const struct loss *loss, const void *seq)
{
	return loss->seq < *(const uint64_t *)seq;
}

TEST(lost_ranges_that_are_joined_or_cleared_give_their_room_back)
{
	static struct losses losses;

	CU_ASSERT(losses_add(&losses, KEY("x"), KEY("y"), 1));
	for (uint64_t seq = 2; seq < 2 * EDIT_LOSSES_BYTES / LOSS_BYTES; seq++) {
		REQUIRE(losses_add(&losses, KEY("b"), KEY("c"), seq) &&
				losses_add(&losses, KEY("a"), KEY("bb"), seq),
			"no room for one range");
		losses_drop(&losses, is_older, &seq);
	}
	CU_ASSERT(losses.count == 1 && losses.used_bytes == LOSS_BYTES + 2);
	CU_ASSERT(key_equal(losses.ranges->lower, KEY("a")) &&
		  key_equal(losses.ranges->upper, KEY("c")));
	CU_ASSERT(losses_overlap(&losses, KEY("b"), KEY_LOWEST));
	CU_ASSERT(!losses_overlap(&losses, KEY("c"), KEY_LOWEST));
}

TEST(no_merge_is_planned_while_reads_rest)
{
	struct plan_inputs inputs = {.shape = &g.shape, .space = &g.space, .resting = true};
	struct plan plan;

	set_up();
	edit_select(&g.edit, 0, KEY_LOWEST);
	add_segment(500, 0);
	CU_ASSERT(apply() == 0 && shape_start(&g.shape) == 0);
	CU_ASSERT(plan_relieve(&inputs, g.shape.levels[0].tables[0], &plan) == ATTEMPT_WAIT);
	CU_ASSERT(plan_reclaim(&inputs, 0, true, &plan) == ATTEMPT_WAIT);
	inputs.resting = false;
	CU_ASSERT(plan_relieve(&inputs, g.shape.levels[0].tables[0], &plan) == ATTEMPT_READY);
}
