/* SPDX-License-Identifier: BSD-3-Clause */

/* PM as a tier: what stays in it, what it costs, and a store that has nothing else. */

#include "common/test.h"
#include "store/load.h"

#define PM_BYTES (16 * MIB)

static const struct zns_model g_drive = {.zones = 128, .zone_bytes = 4 * MIB};

static void
start(struct rig *rig, struct load *load, uint64_t charge, uint32_t value_bytes)
{
	rig_init(rig);
	REQUIRE(rig_create(rig) == 0, "%s", lwckv_last_error());
	load_init(load, rig, charge > 0 ? charge : rig_info(rig).capacity_bytes, value_bytes);
}

static void
end(struct load *load)
{
	CU_ASSERT(load->failures == 0);
	load_check(load);
	REQUIRE(rig_close(load->rig, false) == 0 && rig_open(load->rig) == 0, "%s",
		lwckv_last_error());
	load_check(load);
	load_fini(load);
	rig_fini(load->rig);
}

/* Of keys that no load has. */
static void
delete_the_largest_batch(struct rig *rig)
{
	size_t count =
		rig_info(rig).max_batch_bytes / (LWCKV_RECORD_CHARGE_BYTES + sizeof(uint32_t));
	struct lwckv_batch_op *ops = calloc(count, sizeof(*ops));
	uint32_t *keys = calloc(count, sizeof(*keys));
	struct outcome outcome = {};

	REQUIRE(ops != NULL && keys != NULL, "out of memory");
	for (size_t i = 0; i < count; i++) {
		keys[i] = (uint32_t)i;
		ops[i] = (struct lwckv_batch_op){LWCKV_BATCH_DELETE, 0, NULL, &keys[i],
						 sizeof(*keys)};
	}
	REQUIRE(rig_wait(lwckv_write_batch(rig->channel, ops, count, NULL, rig_done, &outcome),
			 &outcome) == 0,
		"%s", lwckv_last_error());
	free(keys);
	free(ops);
}

static double
reads_for_a_get(struct load *load, uint64_t gets)
{
	uint64_t before = rig_stats(load->rig).device_reads;

	load_get(load, LOAD_UNIFORM, gets);
	return (double)(rig_stats(load->rig).device_reads - before) / (double)gets;
}

/* The load's indexes and filters are more than the cache's own share. */
static void
check_borrowing(struct load *load)
{
	CU_ASSERT(rig_stats(load->rig).pm_metadata_bytes <= PM_BYTES * 40 / 100);
	for (int round = 0; round < 2; round++) {
		load_get(load, LOAD_UNIFORM, 30000);

		double reads = reads_for_a_get(load, 5000);
		uint64_t borrowing = rig_stats(load->rig).pm_metadata_bytes;

		printf("\n    %.2f reads for a get, with %llu%% of PM ", reads,
		       borrowing * 100 / PM_BYTES);
		CU_ASSERT(reads <= 1.2);
		delete_the_largest_batch(load->rig);
		delete_the_largest_batch(load->rig);
		CU_ASSERT(rig_stats(load->rig).pm_metadata_bytes < borrowing);
	}
	load_get(load, LOAD_UNIFORM, 10000);
	load_write_all(load, LOAD_UNIFORM, 200000);
	CU_ASSERT(rig_stats(load->rig).pm_metadata_bytes <= PM_BYTES * 40 / 100);
}

TEST(tier_a_unique_load_of_100_times_pm_is_written_little_and_read_once)
{
	struct rig rig = {.zns = {.zones = 600, .zone_bytes = 4 * MIB}};
	struct load load;

	start(&rig, &load, 100 * PM_BYTES, 1024);

	double device = load_put(&load, LOAD_SCATTERED, load.keys);
	struct lwckv_stats stats = rig_stats(&rig);
	double pm = (double)stats.pm_write_bytes / (double)stats.user_bytes;

	printf("\n    %.2f bytes to PM and %.2f to the device for each byte put ", pm, device);
	CU_ASSERT(pm <= 1.3 && device <= 2.3);
	check_borrowing(&load);
	end(&load);
}

TEST(tier_merges_of_pmtables_copy_no_record)
{
	struct rig rig = {.pm_bytes = 256 * MIB, .alone = true};
	struct load load;

	start(&rig, &load, 10 * MIB, 1024);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	/* It is readers that make a merge worth its while. */
	load_get(&load, LOAD_UNIFORM, 10000);

	struct lwckv_stats stats = rig_stats(&rig);
	double each = (double)stats.pmtable_merge_bytes / (double)stats.pmtable_merge_entries;

	printf("\n    %" PRIu64 " merges wrote %.1f bytes for each record ", stats.pmtable_merges,
	       each);
	CU_ASSERT(stats.pmtable_merges > 0 && each < 32 && stats.lazy_copy_bytes == 0);
	end(&load);
}

TEST(tier_overwrites_of_a_quarter_of_pm_stay_off_the_device)
{
	struct rig rig = {.zns = g_drive};
	struct load load;

	start(&rig, &load, PM_BYTES / 4, 1024);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	for (enum load_order order = LOAD_SEQUENTIAL; order <= LOAD_ZIPFIAN; order++) {
		load_write_all(&load, order, load.keys * 30ULL * test_setting("LWCKV_SCALE", 1));
	}

	struct lwckv_stats stats = rig_stats(&rig);

	CU_ASSERT(stats.flush_bytes == 0 && stats.segments == 0 && stats.lazy_copies > 0);
	end(&load);
}

static double
hit_rate(struct load *load, uint64_t gets)
{
	struct lwckv_stats before = rig_stats(load->rig);

	load_get(load, LOAD_ZIPFIAN, gets);
	return (double)(rig_stats(load->rig).pm_hits - before.pm_hits) / (double)gets;
}

TEST(tier_hot_records_come_back_to_pm_and_follow_a_change)
{
	struct rig rig = {.zns = g_drive};
	struct load load;

	start(&rig, &load, 10 * PM_BYTES, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	for (int change = 0; change < 2; change++) {
		load.first_turn = change * (load.keys / 2);

		double cold = hit_rate(&load, 2000);

		hit_rate(&load, 200000);

		double warm = hit_rate(&load, 50000);

		printf("\n    %.2f of the gets are answered from PM, then %.2f ", cold, warm);
		CU_ASSERT(cold < 0.5 && warm >= 0.65);
	}
	/* No copy outlives its record. */
	load_put(&load, LOAD_ZIPFIAN, 20000);
	load_get(&load, LOAD_ZIPFIAN, 20000);
	end(&load);
}

TEST(tier_a_store_in_pm_alone_holds_its_capacity)
{
	for (uint32_t value_bytes = 40; value_bytes < 50000; value_bytes *= 25) {
		struct rig rig = {.alone = true};
		struct load load;

		start(&rig, &load, 0, value_bytes);
		CU_ASSERT(rig_info(&rig).capacity_bytes >= PM_BYTES / 2);
		load_put(&load, LOAD_SCATTERED, load.keys);
		for (enum load_order order = LOAD_SEQUENTIAL; order <= LOAD_ZIPFIAN; order++) {
			load_put(&load, order, load.keys * 10ULL);
		}
		end(&load);
	}
}

TEST(tier_a_full_store_in_pm_alone_refuses_puts_and_takes_deletes)
{
	struct rig rig = {.alone = true};
	struct load load;

	start(&rig, &load, PM_BYTES * 7 / 10, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	CU_ASSERT(load.failures > 0 && load.failures < load.keys / 5);
	load_thin(&load, 20);
	load.failures = 0;
	load_put(&load, LOAD_SEQUENTIAL, load.keys * 3ULL / 4);
	end(&load);
}

TEST(tier_memory_stays_under_its_ceiling_or_the_store_is_refused)
{
	struct rig rig = {.pm_bytes = 64 * MIB, .zns = g_drive};
	struct load load;

	rig_init(&rig);

	uint64_t unlimited = rig_plan(&rig).memory_bytes;

	rig.opts.memory_bytes = MIB;
	REQUIRE(rig_create(&rig) == -EINVAL, "1 MiB was enough");

	const char *least = strstr(lwckv_last_error(), "memory_mb of ");

	REQUIRE(least != NULL, "%s", lwckv_last_error());
	rig.opts.memory_bytes = strtoull(least + strlen("memory_mb of "), NULL, 10) * MIB;
	printf("\n    %" PRIu64 " MiB at least, %" PRIu64 " without a limit ",
	       rig.opts.memory_bytes >> 20, unlimited >> 20);
	REQUIRE(rig.opts.memory_bytes < unlimited && rig_create(&rig) == 0, "%s",
		lwckv_last_error());
	load_init(&load, &rig, 200 * MIB, 200);
	load_put(&load, LOAD_SCATTERED, load.keys);
	load_get(&load, LOAD_UNIFORM, 10000);
	CU_ASSERT(rig_info(&rig).memory_bytes <= rig.opts.memory_bytes);
	end(&load);
}

#define ALIKE_KEYS 3000U

/* They are alike in more bytes than an entry of a PMTable holds, so a search reads their records.
 */
static const char *
alike_key(uint32_t index)
{
	static char key[32];

	snprintf(key, sizeof(key), "%c-alike-alike-%05u", index % 100 == 0 ? 'z' : 'a', index);
	return key;
}

TEST(tier_a_damaged_key_in_pm_fails_no_get_of_a_distant_one)
{
	struct rig rig = {.pm_bytes = PM_BYTES, .alone = true};
	uint32_t value;

	rig_begin(&rig);
	for (uint32_t i = 0; i < ALIKE_KEYS; i++) {
		REQUIRE(rig_put(&rig, alike_key(i), &i, sizeof(i)) == 0, "%s", lwckv_last_error());
	}

	int fd = open(rig.pm_path, O_RDWR);
	char *pm = mmap(NULL, PM_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	for (uint32_t i = 10; i < ALIKE_KEYS / 4; i++) {
		char *stored = memmem(pm, PM_BYTES, alike_key(i), strlen(alike_key(i)));

		REQUIRE(stored != NULL, "key %u is not in PM", i);
		stored[1] ^= 1;
		CU_ASSERT(rig_get(&rig, alike_key(i), &value, sizeof(value), NULL) == -EBADMSG);
		CU_ASSERT(rig_get(&rig, alike_key(1), &value, sizeof(value), NULL) == 0 &&
			  value == 1);
		stored[1] ^= 1;
	}
	munmap(pm, PM_BYTES);
	close(fd);
	rig_fini(&rig);
}
