/* SPDX-License-Identifier: BSD-3-Clause */

/* What large values cost, and that a full store takes them. */

#include "spdk/env.h"

#include "store/load.h"

static double
amplification_of_a_unique_load(enum lwckv_value_path path)
{
	struct rig rig = {.pm_bytes = 32 * MIB,
			  .zns = {.zones = 128, .zone_bytes = 4 * MIB, .active_max = 14}};
	struct load load;

	rig_begin(&rig);
	rig_set_values(&rig, path, 0);
	load_init(&load, &rig, 256 * MIB, 64 << 10);

	double amplification = load_put(&load, LOAD_SCATTERED, load.keys);
	struct lwckv_stats stats = rig_stats(&rig);

	printf("%.3f ", amplification);
	CU_ASSERT((path == LWCKV_VALUE_PATH_DIRECT ? stats.values_direct : stats.values_staged) ==
		  load.keys);
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
	return amplification;
}

TEST(a_large_value_is_written_once_on_either_path)
{
	CU_ASSERT(amplification_of_a_unique_load(LWCKV_VALUE_PATH_DIRECT) <= 1.1);
	CU_ASSERT(amplification_of_a_unique_load(LWCKV_VALUE_PATH_STAGED) <= 1.1);
}

TEST(a_large_value_costs_one_read)
{
	struct rig rig = {};
	struct load load;

	rig_begin(&rig);
	rig_set_values(&rig, LWCKV_VALUE_PATH_DIRECT, 0);
	load_init(&load, &rig, 16 * MIB, 16 << 10);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	/* The pointers are in PM, then on the device, then copied to PM, and found there again. */
	for (int round = 0; round < 4; round++) {
		uint64_t before = rig_stats(&rig).device_reads;

		load_get(&load, LOAD_SEQUENTIAL, load.keys);
		/* A value may lie across the end of a zone. */
		CU_ASSERT(rig_stats(&rig).device_reads - before <=
			  (round == 1 ? 2ULL : 1ULL) * load.keys + rig_stats(&rig).value_tables);
		CU_ASSERT(rig_flush(&rig) == 0);
		CU_ASSERT(round != 2 || (rig_close(&rig, true) == 0 && rig_open(&rig) == 0));
	}
	load_fini(&load);
	rig_fini(&rig);
}

TEST(pointers_in_pm_give_way_to_those_that_are_read_now)
{
	struct rig rig = {.zns = {.zones = 128, .zone_bytes = 4 * MIB}};
	struct load load;

	rig_begin(&rig);
	rig_set_values(&rig, LWCKV_VALUE_PATH_STAGED, 1024);
	load_init(&load, &rig, 200 * MIB, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);

	struct lwckv_stats before = rig_stats(&rig);

	load_get(&load, LOAD_SEQUENTIAL, load.keys);

	struct lwckv_stats after = rig_stats(&rig);
	double reads = (double)(after.device_reads - before.device_reads) / load.keys;

	printf("%.2f reads a get ", reads);
	CU_ASSERT(reads <= 1.2 && after.metadata_misses == before.metadata_misses);
	CU_ASSERT(after.pm_metadata_bytes < after.level_stats[0].bytes);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(a_scan_reads_large_values_in_spans)
{
	struct rig rig = {.pm_bytes = 64 * MIB,
			  .zns = {.zones = 128, .zone_bytes = 16 * MIB, .active_max = 128}};
	struct load load;

	rig_begin(&rig);
	rig_set_values(&rig, LWCKV_VALUE_PATH_STAGED, 0);
	load_init(&load, &rig, 640 * MIB, 16 << 10);
	load_put(&load, LOAD_SCATTERED, load.keys);

	struct lwckv_stats before = rig_stats(&rig);
	uint32_t values = load.keys / 10;

	load_scan(&load, 4 * values, 5 * values, 0);

	struct lwckv_stats after = rig_stats(&rig);
	double bytes = (double)(after.device_read_bytes - before.device_read_bytes) / values /
		       load.value_bytes;
	double reads = (double)(after.device_reads - before.device_reads) / values;

	printf("%.2f bytes a byte, %.3f reads a value ", bytes, reads);
	CU_ASSERT(bytes <= 1.5 && reads <= 0.1);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(a_full_store_takes_ten_times_its_capacity_in_mixed_sizes)
{
	static const enum lwckv_value_path paths[] = {LWCKV_VALUE_PATH_DIRECT,
						      LWCKV_VALUE_PATH_STAGED};
	struct rig rig = {.zns = {.zones = 128, .zone_bytes = 2 * MIB, .active_max = 8}};
	struct load load;

	rig_begin(&rig);

	uint64_t capacity = rig_info(&rig).capacity_bytes;

	load_init_mixed(&load, &rig, capacity);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	for (size_t i = 0; i < 2; i++) {
		CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
		rig_set_values(&rig, paths[i], 0);
		while (rig_stats(&rig).user_bytes < 5 * capacity * test_setting("LWCKV_SCALE", 1)) {
			load_write_all(&load, LOAD_UNIFORM, 500);
			REQUIRE(load.failures == 0, "%s", lwckv_last_error());
			CU_ASSERT(load.room < capacity / 10);
		}

		struct lwckv_stats stats = rig_stats(&rig);

		printf("%.2f ", (double)stats.device_write_bytes / (double)stats.user_bytes);
	}
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(dma_buffers_are_not_copied_and_a_part_reads_its_pieces)
{
	struct iovec value = {spdk_dma_malloc(LWCKV_VALUE_BYTES_MAX, 4096, NULL),
			      LWCKV_VALUE_BYTES_MAX};
	struct iovec part = {spdk_dma_malloc(MIB, 4096, NULL), MIB};
	struct outcome put = {}, aligned = {}, odd = {};
	struct lwckv_write_opts write;
	struct lwckv_read_opts read;
	struct rig rig = {};

	REQUIRE(value.iov_base != NULL && part.iov_base != NULL, "out of memory");
	random_fill(&(uint64_t){1}, value.iov_base, value.iov_len);
	lwckv_write_opts_init(&write, sizeof(write));
	lwckv_read_opts_init(&read, sizeof(read));
	write.dma = read.dma = true;
	rig_begin(&rig);
	CU_ASSERT(rig_wait(lwckv_put(rig.channel, "k", 1, &value, 1, &write, rig_done, &put),
			   &put) == 0);

	struct lwckv_stats before = rig_stats(&rig);

	CU_ASSERT(before.zero_copy_bytes >= value.iov_len * 99 / 100);
	read.offset = 0;
	CU_ASSERT(rig_wait(lwckv_get(rig.channel, "k", 1, &part, 1, &read, rig_done, &aligned),
			   &aligned) == 0);
	CU_ASSERT(memcmp(part.iov_base, value.iov_base, MIB) == 0);
	CU_ASSERT(rig_stats(&rig).zero_copy_bytes - before.zero_copy_bytes >= MIB * 9 / 10);

	before = rig_stats(&rig);
	read.offset = 9 * MIB + 77;
	part.iov_len = 1000;
	CU_ASSERT(rig_wait(lwckv_get(rig.channel, "k", 1, &part, 1, &read, rig_done, &odd), &odd) ==
		  0);
	CU_ASSERT(odd.result.size == value.iov_len &&
		  memcmp(part.iov_base, (char *)value.iov_base + read.offset, 1000) == 0);
	CU_ASSERT(rig_stats(&rig).device_read_bytes - before.device_read_bytes <= 128 << 10);
	spdk_dma_free(value.iov_base);
	spdk_dma_free(part.iov_base);
	rig_fini(&rig);
}
