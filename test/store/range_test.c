/* SPDX-License-Identifier: BSD-3-Clause */

/* What snapshots and range deletes keep, free and cost. */

#include "store/load.h"

static uint64_t
take_snapshot(struct rig *rig, uint64_t lease_sec)
{
	struct lwckv_snapshot_opts opts;
	struct outcome outcome = {};

	lwckv_snapshot_opts_init(&opts, sizeof(opts));
	opts.lease_sec = lease_sec;
	return rig_wait(lwckv_create_snapshot(rig->channel, &opts, rig_done, &outcome), &outcome) ==
			       0
		       ? outcome.result.snapshot
		       : 0;
}

static int
read_at(struct rig *rig, uint64_t snapshot)
{
	struct lwckv_read_opts opts;
	struct outcome outcome = {};

	lwckv_read_opts_init(&opts, sizeof(opts));
	opts.snapshot = snapshot;
	return rig_wait(lwckv_get(rig->channel, "0000000000000000", LOAD_KEY_BYTES, NULL, 0, &opts,
				  rig_done, &outcome),
			&outcome);
}

static void
delete_keys(struct load *load, uint32_t first, uint32_t end)
{
	char bounds[2][LOAD_KEY_BYTES + 1];
	struct outcome outcome = {};

	sprintf(bounds[0], "%016x", first);
	sprintf(bounds[1], "%016x", end);
	REQUIRE(rig_wait(lwckv_delete_range(load->rig->channel, bounds[0], LOAD_KEY_BYTES,
					    bounds[1], LOAD_KEY_BYTES, NULL, rig_done, &outcome),
			 &outcome) == 0,
		"%s", lwckv_last_error());
	memset(load->stamps + first, 0, (end - first) * sizeof(*load->stamps));
}

static void
await_purge(struct rig *rig)
{
	for (time_t deadline = time(NULL) + 120; rig_stats(rig).range_tombstones > 0; rig_poll()) {
		REQUIRE(time(NULL) < deadline, "the range is never purged");
	}
}

static void
hold_a_snapshot(uint32_t value_bytes)
{
	struct rig rig = {.zns = {.zones = 32, .zone_bytes = 2 * MIB, .active_max = 14},
			  .capacity_zns = {.zones = 200, .zone_bytes = 2 * MIB, .active_max = 8}};
	struct load load, frozen;

	rig_begin(&rig);
	load_init(&load, &rig, 60 * MIB, value_bytes);
	load_init(&frozen, &rig, 60 * MIB, value_bytes);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	memcpy(frozen.stamps, load.stamps, load.keys * sizeof(*load.stamps));

	uint64_t snapshot = take_snapshot(&rig, 0);

	load_put(&load, LOAD_UNIFORM, 2ULL * load.keys);
	delete_keys(&load, load.keys / 4, load.keys / 2);
	load_thin(&load, 2);
	CU_ASSERT(rig_compact(&rig) == 0);

	struct lwckv_stats stats = rig_stats(&rig);

	CU_ASSERT(stats.push_downs > 0 && stats.rewrites > 0 &&
		  (stats.collected_values > 0) == (value_bytes >= LWCKV_LARGE_VALUE_BYTES));
	CU_ASSERT(rig_info(&rig).pinned_bytes >= 40 * MIB);
	load_scan(&frozen, 0, frozen.keys, snapshot);
	load_check(&load);
	load_fini(&load);
	load_fini(&frozen);
	rig_fini(&rig);
}

TEST(a_snapshot_holds_through_compaction_and_collection)
{
	hold_a_snapshot(1000);
	hold_a_snapshot(20000);
}

TEST(a_forgotten_snapshot_expires_before_a_put_fails)
{
	for (uint32_t value_bytes = 2000; value_bytes <= 20000; value_bytes *= 10) {
		struct rig rig = {.zns = {.zones = 128, .zone_bytes = 2 * MIB, .active_max = 8}};
		struct load load;

		rig_begin(&rig);
		load_init(&load, &rig, rig_info(&rig).capacity_bytes * 9 / 10, value_bytes);
		load_write_all(&load, LOAD_SCATTERED, load.keys);

		uint64_t snapshot = take_snapshot(&rig, 0);

		load_put(&load, LOAD_SCATTERED, load.keys);
		CU_ASSERT(load.failures == 0 && rig_stats(&rig).snapshots_expired == 1);
		CU_ASSERT(read_at(&rig, snapshot) == -ETIME);
		load_check(&load);
		load_fini(&load);
		rig_fini(&rig);
	}
}

TEST(a_put_that_would_fail_anyway_expires_no_snapshot)
{
	for (int alone = 0; alone < 2; alone++) {
		struct rig rig = {.alone = alone};
		struct load load;

		rig_begin(&rig);
		load_init(&load, &rig, rig_info(&rig).capacity_bytes * 11 / 10, 3000);
		load_write_all(&load, LOAD_SEQUENTIAL, load.keys);

		uint64_t snapshot = take_snapshot(&rig, 0), failures = load.failures;

		load.first_turn = load.keys - 1;
		load_write_all(&load, LOAD_SEQUENTIAL, 1);
		CU_ASSERT(failures > 0 && load.failures == failures + 1);
		CU_ASSERT(read_at(&rig, snapshot) == 0);
		load_fini(&load);
		rig_fini(&rig);
	}
}

TEST(a_range_delete_leaves_other_keys_in_pm)
{
	struct rig rig = {};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 3 * MIB, 1000);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	delete_keys(&load, 100, 200);
	await_purge(&rig);
	CU_ASSERT(rig_stats(&rig).flush_bytes == 0);
	CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(snapshots_are_limited_and_leased)
{
	struct rig rig = {.alone = true};

	rig_begin(&rig);

	uint64_t leased = take_snapshot(&rig, 1), kept = take_snapshot(&rig, 0);

	while (rig_info(&rig).snapshots < LWCKV_SNAPSHOTS_MAX) {
		REQUIRE(take_snapshot(&rig, 0) != 0, "%s", lwckv_last_error());
	}
	CU_ASSERT(take_snapshot(&rig, 0) == 0 && error_says("64 snapshots"));
	for (time_t deadline = time(NULL) + 60; rig_info(&rig).snapshots == LWCKV_SNAPSHOTS_MAX;
	     rig_poll()) {
		REQUIRE(time(NULL) < deadline, "the lease never ends");
	}
	CU_ASSERT(read_at(&rig, leased) == -ETIME && read_at(&rig, kept) == -ENOENT);
	CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	CU_ASSERT(take_snapshot(&rig, 0) != 0 && read_at(&rig, kept) == -ETIME);
	rig_fini(&rig);
}

/* The bytes that it reads to find the first key from this one on. */
static uint64_t
seek_cost(struct load *load, uint32_t index, uint32_t expected)
{
	char start[LOAD_KEY_BYTES + 1], buffer[256];
	uint64_t before = rig_stats(load->rig).device_read_bytes;
	struct outcome outcome = {};
	struct lwckv_scan_opts opts;
	struct lwckv_item item;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	opts.start = start;
	opts.start_len = sprintf(start, "%016x", index);
	REQUIRE(rig_wait(lwckv_scan(load->rig->channel, &item, 1, buffer, sizeof(buffer), &opts,
				    rig_done, &outcome),
			 &outcome) == 0,
		"%s", lwckv_last_error());
	sprintf(start, "%016x", expected);
	CU_ASSERT(outcome.result.count == 1 && memcmp(item.key, start, LOAD_KEY_BYTES) == 0);
	return rig_stats(load->rig).device_read_bytes - before;
}

static void
load_a_million(struct load *load, struct rig *rig)
{
	rig_begin(rig);
	load_init(load, rig, 1020000ULL * (LOAD_KEY_BYTES + 32 + LWCKV_RECORD_CHARGE_BYTES), 32);
	load_put(load, LOAD_SEQUENTIAL, load->keys);
}

TEST(a_range_delete_is_one_record_and_frees_its_space_unasked)
{
	struct rig rig = {};
	struct load load;

	load_a_million(&load, &rig);

	struct lwckv_stats before = rig_stats(&rig);
	uint64_t used = rig_info(&rig).used_bytes, usual = seek_cost(&load, 500000, 500000);
	/* It holds the purge back, whose reads would count as the seek's. */
	uint64_t snapshot = take_snapshot(&rig, 0);
	struct outcome released = {};

	delete_keys(&load, 10000, 1010000);
	CU_ASSERT(rig_stats(&rig).pm_write_bytes - before.pm_write_bytes < 1024);
	CU_ASSERT(seek_cost(&load, 10000, 1010000) <= 4 * usual);
	CU_ASSERT(rig_wait(lwckv_release_snapshot(rig.channel, snapshot, rig_done, &released),
			   &released) == 0);
	await_purge(&rig);
	CU_ASSERT(rig_info(&rig).used_bytes < used / 20);
	CU_ASSERT(rig_stats(&rig).level_stats[0].bytes < before.level_stats[0].bytes / 20);
	CU_ASSERT(seek_cost(&load, 10000, 1010000) <= 4 * usual);
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(a_seek_across_compacted_deletes_costs_what_any_does)
{
	struct rig rig = {};
	struct load load;

	load_a_million(&load, &rig);

	uint64_t usual = seek_cost(&load, 500000, 500000);

	load_thin(&load, 1010000);
	CU_ASSERT(rig_compact(&rig) == 0);
	CU_ASSERT(seek_cost(&load, 1, 1010000) <= usual);
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}
