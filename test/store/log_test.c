/* SPDX-License-Identifier: BSD-3-Clause */

/* A store without PM: what its log writes, and where. */

#include "common/test.h"
#include "store/load.h"

static void
end(struct load *load)
{
	CU_ASSERT(load->failures == 0);
	CU_ASSERT_FATAL(rig_close(load->rig, false) == 0 && rig_open(load->rig) == 0);
	load_check(load);
	load_fini(load);
	rig_fini(load->rig);
}

static double
load_amplification(uint32_t value_bytes)
{
	struct rig rig = {
		.no_pm = true, .pm_bytes = 32 * MIB, .zns = {.zones = 256, .zone_bytes = 4 * MIB}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 200 * MIB, value_bytes);

	double amplification = load_put(&load, LOAD_SCATTERED, load.keys);

	printf("%.3f ", amplification);
	/* Twice the buffer, and the two at its ends. */
	CU_ASSERT(rig_stats(&rig).log_zones <= 18);
	end(&load);
	return amplification;
}

TEST(a_load_is_written_twice_and_large_values_once)
{
	CU_ASSERT(load_amplification(1024) <= 2.2);
	CU_ASSERT(load_amplification(64 << 10) <= 1.1);
}

TEST(keys_that_are_overwritten_stay_out_of_the_tree_and_the_log_stays_short)
{
	struct rig rig = {.no_pm = true, .zns = {.zones = 256, .zone_bytes = 2 * MIB}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 2 * MIB, 1024);
	load_write_all(&load, LOAD_UNIFORM, 100ULL * load.keys);

	struct lwckv_stats stats = rig_stats(&rig);

	CU_ASSERT(stats.lazy_copies > 0 && stats.flush_bytes < stats.user_bytes / 50);
	CU_ASSERT(stats.log_write_bytes < stats.user_bytes * 3 / 2 && stats.log_zones <= 18);
	end(&load);
}

TEST(each_zone_has_one_placement_handle_and_the_log_has_its_own)
{
	struct rig rig = {.no_pm = true,
			  .zone_bytes = 2 * MIB,
			  .zns = {.zones = 256, .zone_bytes = 2 * MIB, .handles = 8}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 100 * MIB, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	load_put(&load, LOAD_UNIFORM, 3ULL * load.keys);

	const struct zns_placements *seen = zns_placements(rig.drives[0]);
	struct lwckv_stats stats = rig_stats(&rig);
	uint64_t tree_bytes = 0;

	for (uint32_t handle = 1; handle < rig.zns.handles; handle++) {
		CU_ASSERT(seen->bytes[handle] > 0);
		tree_bytes += seen->bytes[handle];
	}
	CU_ASSERT(seen->unplaced == 0 && seen->mixed == 0 && seen->unmaps > 0);
	CU_ASSERT(seen->bytes[0] >= stats.log_write_bytes);
	CU_ASSERT(tree_bytes >= stats.flush_bytes + stats.rewrite_bytes && stats.rewrite_bytes > 0);
	end(&load);
}
