/* SPDX-License-Identifier: BSD-3-Clause */

/* What ordinary workloads cost in device reads and writes: on any drive, in any order, after
 * deletes. */

#include "store/load.h"

#define PM_BYTES (16 * MIB)

static const struct zns_model g_large_drive = {.zones = 4000, .zone_bytes = 2 * MIB};

static void
start(struct rig *rig, struct load *load, uint64_t charge, uint32_t value_bytes)
{
	rig_begin(rig);
	load_init(load, rig, charge, value_bytes);
}

static void
reopen(struct rig *rig)
{
	REQUIRE(rig_close(rig, true) == 0 && rig_open(rig) == 0, "%s", lwckv_last_error());
}

static void
end(struct load *load)
{
	CU_ASSERT(load->failures == 0);
	load_check(load);
	load_fini(load);
	rig_fini(load->rig);
}

static void
await_jobs(struct rig *rig)
{
	for (uint32_t quiet = 0; quiet < 100;
	     quiet = rig_stats(rig).jobs_running == 0 ? quiet + 1 : 0) {
		rig_poll();
	}
}

static uint64_t
tree_bytes(struct rig *rig)
{
	struct lwckv_stats stats = rig_stats(rig);

	return stats.level_stats[0].bytes + stats.level_stats[1].bytes;
}

TEST(workload_a_load_is_written_once_on_a_drive_of_500_times_the_buffer)
{
	struct rig rig = {.zns = g_large_drive};
	struct load load;

	start(&rig, &load, 12 * PM_BYTES, 1024);

	double amplification = load_put(&load, LOAD_SCATTERED, load.keys);

	printf("\n    write amplification %.3f ", amplification);
	CU_ASSERT(amplification <= 1.15 && rig_stats(&rig).levels == 1);
	end(&load);
}

TEST(workload_keys_in_order_are_written_once)
{
	static const enum load_order orders[] = {LOAD_SEQUENTIAL, LOAD_FALLING, LOAD_SERIES};

	for (size_t i = 0; i < sizeof(orders) / sizeof(orders[0]); i++) {
		struct rig rig = {.zns = g_large_drive};
		struct load load;

		/* More than one level holds of random keys. */
		start(&rig, &load, 25 * PM_BYTES, 1024);
		load.keys -= load.keys % LOAD_SERIES_COUNT;

		double amplification = load_put(&load, orders[i], load.keys);
		struct lwckv_stats stats = rig_stats(&rig);

		printf("\n    write amplification %.3f, in %" PRIu64 " tables and %" PRIu64
		       " zones ",
		       amplification, stats.tables, stats.zones - stats.empty_zones);
		CU_ASSERT(amplification <= (orders[i] == LOAD_SERIES ? 1.3 : 1.05) &&
			  stats.levels == 1);
		end(&load);
	}
}

/* Returns the device reads that it took. */
static uint64_t
scan_one(struct load *load, bool reverse, uint32_t expected)
{
	uint64_t before = rig_stats(load->rig).device_reads;
	struct lwckv_scan_opts opts = {sizeof(opts), .reverse = reverse};
	char buffer[2048], key[LOAD_KEY_BYTES + 1];
	struct outcome outcome = {};
	struct lwckv_item item;

	snprintf(key, sizeof(key), "%016x", expected);
	REQUIRE(rig_wait(lwckv_scan(load->rig->channel, &item, 1, buffer, sizeof(buffer), &opts,
				    rig_done, &outcome),
			 &outcome) == 0 &&
			outcome.result.count == 1 && memcmp(item.key, key, LOAD_KEY_BYTES) == 0,
		"the first key is not %s", key);
	return rig_stats(load->rig).device_reads - before;
}

TEST(workload_deleted_keys_do_not_stay_in_the_way_of_a_scan)
{
	struct rig rig = {.zns = g_large_drive};
	struct load load;

	start(&rig, &load, 4 * PM_BYTES, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);

	uint32_t first = load.keys * 2 / 5, last = load.keys * 4 / 5;

	load_delete(&load, 0, first);
	load_delete(&load, last + 1, load.keys);
	REQUIRE(rig_flush(&rig) == 0, "%s", lwckv_last_error());
	await_jobs(&rig);
	CU_ASSERT(tree_bytes(&rig) < 2 * PM_BYTES);
	for (int reverse = 0; reverse < 2; reverse++) {
		uint64_t reads[4];

		for (int i = 0; i < 4; i++) {
			reads[i] = scan_one(&load, reverse, reverse ? last : first);
			await_jobs(&rig);
		}
		printf("\n    %" PRIu64 " reads, and at last %" PRIu64 " ", reads[0], reads[3]);
		/* The first goes through what is left of them in one table. */
		CU_ASSERT(reads[0] <= 100 && reads[3] <= 3 && rig_stats(&rig).void_hits > 0);
	}
	/* A key that comes back among them is found. */
	load.first_turn = first / 2;
	load_write_all(&load, LOAD_SEQUENTIAL, 1);
	scan_one(&load, false, first / 2);
	end(&load);
}

static void
check_that_room_returns_unasked(uint32_t value_bytes)
{
	struct rig rig = {.zns = g_large_drive};
	struct load load;

	start(&rig, &load, 3 * PM_BYTES, value_bytes);
	load_write_all(&load, LOAD_SEQUENTIAL, load.keys);
	load_delete(&load, 0, load.keys);
	for (time_t deadline = time(NULL) + 60;
	     rig_info(&rig).used_bytes > MIB / 4 || tree_bytes(&rig) > MIB / 4; rig_poll()) {
		REQUIRE(time(NULL) < deadline,
			"%" PRIu64 " bytes are still used, and %" PRIu64 " in tables",
			rig_info(&rig).used_bytes, tree_bytes(&rig));
	}
	end(&load);
}

TEST(workload_an_emptied_queue_gives_its_room_back_unasked)
{
	check_that_room_returns_unasked(1024);
	check_that_room_returns_unasked(256 * 1024);
}

TEST(workload_data_that_fits_is_served_from_memory_after_a_flush)
{
	for (int no_pm = 0; no_pm < 2; no_pm++) {
		struct rig rig = {.zns = g_large_drive, .no_pm = no_pm};
		struct load load;

		start(&rig, &load, PM_BYTES / 4, 100);
		load_put(&load, LOAD_SCATTERED, load.keys);
		for (int round = 0; round < 2; round++) {
			uint64_t before = rig_stats(&rig).device_reads;

			load_get(&load, LOAD_UNIFORM, 5000);
			load_check(&load);
			CU_ASSERT(rig_stats(&rig).device_reads == before);
			reopen(&rig);
			load_check(&load);
			load_get(&load, LOAD_SEQUENTIAL, load.keys);
		}
		end(&load);
	}
}

TEST(workload_a_range_that_scans_come_back_to_stays_in_memory)
{
	struct rig rig = {.zns = g_large_drive};
	struct load load;
	uint64_t reads = 0;

	start(&rig, &load, 4 * PM_BYTES, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	for (int round = 0; round < 10; round++) {
		reads = rig_stats(&rig).device_reads;
		load_scan(&load, 5000, 5020, 0);
	}
	CU_ASSERT(rig_stats(&rig).device_reads == reads && rig_stats(&rig).block_hits > 0);
	end(&load);
}

TEST(workload_a_snapshot_outlasts_any_number_of_range_deletes)
{
	for (int alone = 0; alone < 2; alone++) {
		struct rig rig = {.zns = alone ? (struct zns_model){} : g_large_drive,
				  .alone = alone};
		struct outcome snapshot = {};
		struct load load, then;

		start(&rig, &load, alone ? PM_BYTES / 8 : PM_BYTES, 200);
		load_write_all(&load, LOAD_SCATTERED, load.keys);
		load_init(&then, &rig, alone ? PM_BYTES / 8 : PM_BYTES, 200);
		memcpy(then.stamps, load.stamps, load.keys * sizeof(*load.stamps));
		REQUIRE(rig_wait(lwckv_create_snapshot(rig.channel, NULL, rig_done, &snapshot),
				 &snapshot) == 0,
			"%s", lwckv_last_error());
		for (uint32_t i = 0; i < 2500; i++) {
			uint32_t index = 1 + i * 7919 % (load.keys - 4);
			struct outcome outcome = {};
			char bounds[2][101];

			/* Each lies just after a key. */
			snprintf(bounds[0], sizeof(bounds[0]), "%016x%084d", index - 1, 0);
			snprintf(bounds[1], sizeof(bounds[1]), "%016x%084d", index + 1, 0);
			REQUIRE(rig_wait(lwckv_delete_range(rig.channel, bounds[0], 100, bounds[1],
							    100, NULL, rig_done, &outcome),
					 &outcome) == 0,
				"%s", lwckv_last_error());
			load.stamps[index] = load.stamps[index + 1] = 0;
		}
		CU_ASSERT(rig_stats(&rig).snapshots_expired == 0 && rig_stats(&rig).purges > 3);
		load_scan(&then, 0, then.keys, snapshot.result.snapshot);
		load_check(&load);
		load_fini(&then);
		REQUIRE(rig_close(&rig, false) == 0 && rig_open(&rig) == 0, "%s",
			lwckv_last_error());
		end(&load);
	}
}
