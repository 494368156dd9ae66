/* SPDX-License-Identifier: BSD-3-Clause */

/* A store whose bdev grows, and one whose bookmark has to make room. */

#include "store/load.h"

TEST(growth_takes_the_room_while_the_store_serves)
{
	for (int no_pm = 0; no_pm < 2; no_pm++) {
		struct rig rig = {.no_pm = no_pm};
		struct outcome grown = {}, snapshot;
		struct load load, then;

		rig_begin(&rig);

		uint64_t before = rig_info(&rig).capacity_bytes;

		CU_ASSERT(RIG_CALL(&grown, lwckv_grow_store, rig.channel) == 0 &&
			  grown.result.size == before);
		load_init(&load, &rig, 2 * before, 2000);
		load_init(&then, &rig, 2 * before, 2000);
		load_write_all(&load, LOAD_SCATTERED, load.keys / 4);
		memcpy(then.stamps, load.stamps, load.keys * sizeof(*load.stamps));
		CU_ASSERT(RIG_CALL(&snapshot, lwckv_create_snapshot, rig.channel, NULL) == 0);
		rig_resize(&rig, 8 * rig.device_bytes);
		grown = (struct outcome){};
		CU_ASSERT(lwckv_grow_store(rig.channel, rig_done, &grown) == 0);
		while (!grown.done) {
			load_write_all(&load, LOAD_UNIFORM, 10);
			CU_ASSERT(rig_info(&rig).state == LWCKV_STATE_ONLINE);
		}
		CU_ASSERT(grown.rc == 0 && grown.result.size > 8 * before);
		load_scan(&then, 0, then.keys, snapshot.result.snapshot);
		load_write_all(&load, LOAD_SCATTERED, load.keys);
		CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
		CU_ASSERT(load.failures == 0 && rig_info(&rig).capacity_bytes == grown.result.size);
		load_check(&load);
		load_fini(&then);
		load_fini(&load);
		rig_fini(&rig);
	}
}

TEST(growth_past_the_memory_ceiling_leaves_the_store_as_it_was)
{
	struct rig rig = {};
	struct lwckv_result result;
	struct outcome grown;

	rig_init(&rig);
	rig.opts.memory_bytes = rig_plan(&rig).memory_bytes;
	REQUIRE(rig_create(&rig) == 0 && rig_put(&rig, "key", "", 0) == 0, "%s",
		lwckv_last_error());

	uint64_t before = rig_info(&rig).capacity_bytes;

	rig_resize(&rig, 1000 * rig.device_bytes);
	CU_ASSERT(RIG_CALL(&grown, lwckv_grow_store, rig.channel) == -EINVAL &&
		  error_says("memory_mb"));
	CU_ASSERT(rig_info(&rig).capacity_bytes == before &&
		  rig_get(&rig, "key", NULL, 0, &result) == 0);
	rig_fini(&rig);
}

TEST(growth_of_tombstones_drops_the_bookmark_and_fails_no_write)
{
	for (int alone = 0; alone < 2; alone++) {
		struct rig rig = {.zns = {.zones = alone ? 0 : 128, .zone_bytes = 2 * MIB},
				  .alone = alone};
		struct lwckv_scan_opts opts = {sizeof(opts)};
		struct outcome outcome;
		struct lwckv_item item;
		char key[2000];

		rig_begin(&rig);
		CU_ASSERT(rig_put(&rig, "key", "", 0) == 0);
		CU_ASSERT(RIG_CALL(&outcome, lwckv_create_snapshot, rig.channel, NULL) == 0);

		uint64_t snapshot = outcome.result.snapshot, random = 1;

		CU_ASSERT(RIG_CALL(&outcome, lwckv_create_bookmark, rig.channel, snapshot) == 0);
		opts.since = outcome.result.version;
		CU_ASSERT(RIG_CALL(&outcome, lwckv_release_snapshot, rig.channel, snapshot) == 0);
		for (uint32_t i = 0; i < 150000; i++) {
			random_fill(&random, (uint8_t *)key, sizeof(key));
			REQUIRE(RIG_CALL(&outcome, lwckv_delete, rig.channel, key, sizeof(key),
					 NULL) == 0,
				"%s", lwckv_last_error());
		}
		CU_ASSERT(rig_put(&rig, "key", "", 0) == 0 &&
			  rig_stats(&rig).bookmarks_dropped == 1);
		CU_ASSERT(RIG_CALL(&outcome, lwckv_scan, rig.channel, &item, 1, key, sizeof(key),
				   &opts) == -ESTALE);
		CU_ASSERT(error_says("no bookmark"));
		rig_fini(&rig);
	}
}
