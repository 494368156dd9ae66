/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The capacity that a store states, on zoned drives with limits. Each run overwrites its data once;
 * LWCKV_SCALE=10 makes that ten times.
 */

#include "common/test.h"
#include "store/load.h"

static uint64_t
rounds(const struct load *load)
{
	return load->keys * test_setting("LWCKV_SCALE", 1);
}

static void
end(struct load *load)
{
	CU_ASSERT(load->failures == 0);
	load_check(load);
	load_fini(load);
	rig_fini(load->rig);
}

/* PM is a 64th of the device. */
static double
uniform_amplification(uint32_t raw_percent)
{
	struct rig rig = {.zns = {.zones = 256, .zone_bytes = 4 * MIB, .active_max = 14}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 1024 * MIB * raw_percent / 100, 1024);

	double fill = load_put(&load, LOAD_SCATTERED, load.keys);

	/* Until the spare space is used up, overwrites are cheaper than they will be. */
	load_put(&load, LOAD_UNIFORM, load.keys * (100ULL - raw_percent) * 2 / raw_percent);

	struct lwckv_stats before = rig_stats(&rig);
	double steady = load_put(&load, LOAD_UNIFORM, rounds(&load));
	struct lwckv_stats after = rig_stats(&rig);
	double user = (double)(after.user_bytes - before.user_bytes);

	printf("\n    %u%% of raw: fill %.2f, then %.2f: flushes %.2f, push-downs %.2f, rewrites "
	       "%.2f, cleaning %.2f ",
	       raw_percent, fill, steady, (double)(after.flush_bytes - before.flush_bytes) / user,
	       (double)(after.push_down_bytes - before.push_down_bytes) / user,
	       (double)(after.rewrite_bytes - before.rewrite_bytes) / user,
	       (double)(after.cleaning_bytes - before.cleaning_bytes) / user);
	CU_ASSERT(after.device_appends > 0);
	end(&load);
	return steady;
}

TEST(capacity_holds_after_overwrites_of_a_part_of_the_keys)
{
	struct rig rig = {.zns = {.zones = 200, .zone_bytes = 2 * MIB, .active_max = 14}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, rig_info(&rig).capacity_bytes, 1024);

	uint32_t keys = load.keys;

	load.keys = keys * 2 / 5;
	load_put(&load, LOAD_UNIFORM, 5 * rounds(&load));
	load.keys = keys;
	load_put(&load, LOAD_SEQUENTIAL, keys);
	end(&load);
}

TEST(capacity_amplification_at_half_of_raw)
{
	CU_ASSERT(uniform_amplification(50) <= 3.5);
}

TEST(capacity_amplification_at_four_fifths_of_raw)
{
	CU_ASSERT(uniform_amplification(80) <= 7);
}

/* Writers outrun cleaning, and the manifest needs an active zone, all the time. */
static void
overwrite_a_full_store(struct rig rig)
{
	static const enum load_order orders[] = {LOAD_UNIFORM, LOAD_ZIPFIAN, LOAD_SEQUENTIAL};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, rig_info(&rig).capacity_bytes, 1024);
	printf("\n    fill %.2f;", load_put(&load, LOAD_SCATTERED, load.keys));
	for (size_t i = 0; i < 3; i++) {
		printf(" %.2f", load_put(&load, orders[i], rounds(&load)));
		CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	}
	CU_ASSERT(zns_active_peak(rig.drives[0]) <= rig.zns.active_max);
	end(&load);
}

TEST(zones_torn_inside_a_page_do_not_stay_active)
{
	struct rig rig = {
		.zns = {.zones = 64, .zone_bytes = 8 * MIB, .block_bytes = 512, .active_max = 6}};
	struct load load;
	uint32_t torn = 0;

	rig_begin(&rig);
	load_init(&load, &rig, 60 * MIB, 1024);
	for (uint32_t round = 0; round < 10; round++) {
		load.first_turn = round * load.keys / 10;
		load_put(&load, LOAD_SEQUENTIAL, load.keys / 10);
		CU_ASSERT(rig_close(&rig, true) == 0);
		torn += zns_active(rig.drives[0]);
		zns_tear(rig.drives[0]);
		CU_ASSERT_FATAL(rig_open(&rig) == 0);
		CU_ASSERT(zns_active(rig.drives[0]) <= 2);
	}
	/* Two of each round's are the manifest's. */
	CU_ASSERT(torn > 2 * 10 + rig.zns.active_max);
	end(&load);
}

TEST(capacity_holds_with_14_active_zones)
{
	/* No power of two in the count or the capacity, and 512-byte blocks. */
	overwrite_a_full_store((struct rig){.zns = {.zones = 203,
						    .zone_bytes = 2 * MIB,
						    .capacity_bytes = 1400 << 10,
						    .block_bytes = 512,
						    .active_max = 14}});
}

TEST(capacity_holds_with_6_active_zones_and_two_levels)
{
	overwrite_a_full_store(
		(struct rig){.pm_bytes = 16 * MIB,
			     .zns = {.zones = 330, .zone_bytes = 4 * MIB, .active_max = 6}});
}

TEST(capacity_holds_without_pm)
{
	struct rig rig = {.no_pm = true,
			  .zns = {.zones = 200, .zone_bytes = 2 * MIB, .active_max = 6}};

	overwrite_a_full_store(rig);
}

TEST(a_full_store_gains_a_log_and_keeps_its_capacity)
{
	struct rig rig = {.zns = {.zones = 128, .zone_bytes = 2 * MIB, .active_max = 6}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, rig_info(&rig).capacity_bytes, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	load_write_all(&load, LOAD_UNIFORM, load.keys / 4);
	CU_ASSERT(rig_close(&rig, false) == 0);
	rig.opts.emulate_pm = false;
	CU_ASSERT_FATAL(rig_open(&rig) == 0);
	load_put(&load, LOAD_UNIFORM, rounds(&load) / 4);
	CU_ASSERT(rig_stats(&rig).log_write_bytes > rig_stats(&rig).user_bytes);
	end(&load);
}

TEST(capacity_holds_on_two_devices)
{
	struct rig rig = {.zns = {.zones = 32, .zone_bytes = 2 * MIB, .active_max = 14},
			  .capacity_zns = {.zones = 200,
					   .zone_bytes = 2 * MIB,
					   .active_max = 8,
					   .conventional_zones = 5}};

	overwrite_a_full_store(rig);
}

TEST(a_first_drive_too_small_for_the_manifest_of_the_second_is_refused)
{
	struct rig rig = {.zns = {.zones = 20, .zone_bytes = 2 * MIB},
			  .capacity_zns = {.zones = 20000, .zone_bytes = 2 * MIB}};

	rig_init(&rig);
	CU_ASSERT(rig_create(&rig) == -EINVAL && strstr(lwckv_last_error(), "needs") != NULL);
	rig_fini(&rig);
}

TEST(a_drive_with_5_active_zones_is_refused)
{
	struct rig rig = {.zns = {.zones = 128, .zone_bytes = 2 * MIB, .active_max = 5}};

	rig_init(&rig);
	CU_ASSERT(rig_create(&rig) == -EINVAL &&
		  strstr(lwckv_last_error(), "allows 5 active zones") != NULL);
	rig_fini(&rig);
}

TEST(past_capacity_puts_fail_and_deletes_free_nearly_dead_zones)
{
	struct rig rig = {.zns = {.zones = 200, .zone_bytes = 2 * MIB, .active_max = 6}};
	struct load load;

	rig_begin(&rig);

	uint64_t capacity = rig_info(&rig).capacity_bytes;

	load_init(&load, &rig, capacity / 100 * 110, 2000);
	load_put(&load, LOAD_SCATTERED, load.keys);

	double taken = 1.1 * (double)(load.keys - load.failures) / load.keys;

	CU_ASSERT(taken >= 1 && taken <= 1.05);
	/* Only a twentieth of each zone stays live. The new keys need all the rest. */
	load_thin(&load, 20);
	load.failures = 0;
	load_put(&load, LOAD_SEQUENTIAL, load.keys * 9ULL / 10);
	end(&load);
}

TEST(with_plenty_of_zones_cleaning_copies_nothing)
{
	struct rig rig = {.zns = {.zones = 400, .zone_bytes = 2 * MIB}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 200 * MIB, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	load_put(&load, LOAD_UNIFORM, 2 * rounds(&load));

	struct lwckv_stats stats = rig_stats(&rig);

	printf("\n    %" PRIu64 " tables in %" PRIu64 " zones ", stats.tables,
	       stats.zones - stats.empty_zones - 4);
	CU_ASSERT(stats.rewrites > stats.tables / 4 && stats.cleaning_bytes == 0);
	/* One zone each, but for the few that spill into a second. */
	CU_ASSERT(stats.zones - stats.empty_zones - 4 <= stats.tables * 11 / 10);
	CU_ASSERT(zns_active_peak(rig.drives[0]) >= stats.tables * 9 / 10);
	end(&load);
}

TEST(a_20_tb_drive_opens_and_agrees_with_its_dry_run)
{
	struct rig rig = {.pm_bytes = 256 * MIB,
			  .zns = {.zones = 74506, .zone_bytes = 256 * MIB, .active_max = 128}};
	struct load load;

	rig_init(&rig);

	struct lwckv_plan plan = rig_plan(&rig);

	REQUIRE(rig_create(&rig) == 0, "%s", lwckv_last_error());
	printf("\n    %" PRIu64 " MiB of DRAM, %" PRIu64 " GiB of PM wanted ",
	       plan.memory_bytes >> 20, plan.pm_wanted_bytes >> 30);
	CU_ASSERT(plan.capacity_bytes == rig_info(&rig).capacity_bytes &&
		  plan.capacity_bytes > 16e12);
	CU_ASSERT(plan.memory_bytes == rig_info(&rig).memory_bytes);
	load_init(&load, &rig, 300 * MIB, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);

	/* What these records' metadata takes, scaled to the drive and to its share of PM. */
	double wanted = (double)rig_stats(&rig).pm_metadata_bytes / (300 * MIB) *
			(double)plan.raw_bytes / 0.4;

	printf("(%.0f by measure) ", wanted / (1 << 30));
	CU_ASSERT(wanted > 0.75 * (double)plan.pm_wanted_bytes &&
		  wanted <= (double)plan.pm_wanted_bytes);
	CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	end(&load);
}
