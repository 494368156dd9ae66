/* SPDX-License-Identifier: BSD-3-Clause */

/* A bdev that fails reads, writes or flushes for a time. */

#include "store/load.h"

#define FOR_LONG 1000000U

static void
await_online(struct rig *rig)
{
	for (time_t deadline = time(NULL) + 120; rig_info(rig).state != LWCKV_STATE_ONLINE;
	     rig_poll()) {
		REQUIRE(time(NULL) < deadline, "%s", rig_info(rig).reason);
	}
}

TEST(a_failed_flush_makes_the_store_read_only_until_it_is_opened_again)
{
	struct rig rig = {.faulty = true};

	rig_begin(&rig);
	CU_ASSERT(rig_put(&rig, "k", "v", 1) == 0);
	rig_inject(&rig, "flush", 1);
	CU_ASSERT(rig_flush(&rig) == -EIO && error_says("flush"));
	CU_ASSERT(rig_put(&rig, "k", "w", 1) == -EROFS);
	CU_ASSERT(rig_info(&rig).state == LWCKV_STATE_READ_ONLY);
	CU_ASSERT(rig_close(&rig, true) == -EIO);
	CU_ASSERT(rig_open(&rig) == 0 && rig_close(&rig, true) == 0 && rig_open(&rig) == 0);
	rig_inject(&rig, "read", 1);
	CU_ASSERT(rig_get(&rig, "k", NULL, 0, NULL) == -EIO);
	CU_ASSERT(rig_get(&rig, "k", NULL, 0, NULL) == 0);
	rig_fini(&rig);
}

/* A flush begins with its segment. A jump of the version writes only the manifest. */
TEST(a_store_takes_writes_again_once_its_bdev_does)
{
	for (uint32_t flushes = 0; flushes < 2; flushes++) {
		struct rig rig = {.faulty = true};
		struct outcome outcome = {};

		rig_begin(&rig);
		CU_ASSERT(rig_put(&rig, "k", "v", 1) == 0);
		rig_inject(&rig, "write", FOR_LONG);
		CU_ASSERT(rig_wait(flushes > 0 ? lwckv_flush(rig.channel, rig_done, &outcome)
					       : lwckv_advance_version(rig.channel, 100, rig_done,
								       &outcome),
				   &outcome) == -EIO);
		CU_ASSERT(error_says("failed a write"));
		while (rig_stats(&rig).write_errors < 5) {
			REQUIRE(rig_put(&rig, "k", "w", 1) == -EROFS, "a write was taken");
			REQUIRE(rig_get(&rig, "k", NULL, 0, NULL) == 0, "%s", lwckv_last_error());
		}
		rig_inject(&rig, "clear", 0);
		await_online(&rig);
		CU_ASSERT(rig_stats(&rig).flushes == flushes && rig_put(&rig, "l", "w", 1) == 0);
		CU_ASSERT(rig_close(&rig, true) == 0 && rig_open(&rig) == 0);
		CU_ASSERT(rig_get(&rig, "k", NULL, 0, NULL) == 0);
		CU_ASSERT(rig_get(&rig, "l", NULL, 0, NULL) == 0);
		rig_fini(&rig);
	}
}

/* The shorter outage ends after the four tries that a block gets. */
TEST(an_outage_during_a_rewrite_or_a_collection_loses_nothing)
{
	for (uint32_t round = 0; round < 4; round++) {
		uint32_t value_bytes = round % 2 == 0 ? 1000 : 20000;
		struct rig rig = {.faulty = true};
		struct outcome compaction = {};
		struct load load;

		rig_begin(&rig);
		load_init(&load, &rig, 12 * MIB, value_bytes);
		load_put(&load, LOAD_SCATTERED, load.keys);
		load_put(&load, LOAD_UNIFORM, load.keys / 2);
		CU_ASSERT(lwckv_compact(rig.channel, NULL, rig_done, &compaction) == 0);
		while (value_bytes >= LWCKV_LARGE_VALUE_BYTES &&
		       rig_stats(&rig).collected_values == 0) {
			REQUIRE(!compaction.done, "nothing was collected");
			rig_poll();
		}
		rig_inject(&rig, "read", round < 2 ? FOR_LONG : 12);
		if (round < 2) {
			CU_ASSERT(rig_wait(0, &compaction) == -EIO &&
				  error_says("lwckv_give_up_zone"));
			CU_ASSERT(rig_info(&rig).state == LWCKV_STATE_ONLINE);
			rig_inject(&rig, "clear", 0);
			CU_ASSERT(rig_compact(&rig) == 0);
		} else {
			CU_ASSERT(rig_wait(0, &compaction) == 0 &&
				  rig_stats(&rig).read_errors >= 4);
			rig_inject(&rig, "clear", 0);
		}
		CU_ASSERT(rig_stats(&rig).lost_ranges == 0);
		load_check(&load);
		load_fini(&load);
		rig_fini(&rig);
	}
}

TEST(what_stays_unreadable_is_lost_only_on_the_operators_word)
{
	struct rig rig = {.faulty = true};
	struct outcome outcome = {};
	uint32_t device, zone;

	rig_begin(&rig);
	CU_ASSERT(rig_put(&rig, "old", "v", 1) == 0 && rig_flush(&rig) == 0);
	CU_ASSERT(rig_put(&rig, "new", "v", 1) == 0);
	rig_inject(&rig, "read", FOR_LONG);
	REQUIRE(rig_compact(&rig) == -EIO && rig_stats(&rig).lost_ranges == 0, "it went on");
	// NOLINTNEXTLINE(cert-err34-c)
	CU_ASSERT(sscanf(strstr(lwckv_last_error(), "(device"), "(device %u, zone %u", &device,
			 &zone) == 2);
	CU_ASSERT(lwckv_give_up_zone(rig.channel, 1, zone, rig_done, &outcome) == -EINVAL);
	CU_ASSERT(rig_wait(lwckv_give_up_zone(rig.channel, device, zone, rig_done, &outcome),
			   &outcome) == 0);
	CU_ASSERT(rig_compact(&rig) == 0 && rig_stats(&rig).lost_ranges > 0);
	rig_inject(&rig, "clear", 0);
	CU_ASSERT(rig_get(&rig, "old", NULL, 0, NULL) == -EBADMSG);
	rig_fini(&rig);
}
