/* SPDX-License-Identifier: BSD-3-Clause */

/* Lifetimes and counters. The simulator has them under crashes. */

#include "store/load.h"

#define START_MS 1800000000000ULL

static int
put_for(struct rig *rig, const char *key, const char *text, uint64_t lifetime)
{
	struct lwckv_write_opts opts = {sizeof(opts), .lifetime = lifetime};
	struct iovec value = {(void *)text, strlen(text)};
	struct outcome outcome;

	return RIG_CALL(&outcome, lwckv_put, rig->channel, key, strlen(key), &value, 1, &opts);
}

TEST(lifetime_ends_by_the_machines_clock_and_outlasts_a_close)
{
	struct rig rig = {.no_pm = true};
	struct lwckv_result result;
	struct timespec now;
	char value[8];

	rig_begin(&rig);
	CU_ASSERT(put_for(&rig, "key", "old", LWCKV_LIFETIME_DEFAULT) == 0 && rig_flush(&rig) == 0);
	CU_ASSERT(put_for(&rig, "key", "new", lwckv_ttl(50)) == 0);
	CU_ASSERT(put_for(&rig, "long", "new", lwckv_ttl(3600000)) == 0);
	usleep(51000);
	CU_ASSERT(rig_get(&rig, "key", value, sizeof(value), &result) == -ENOENT);
	CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	CU_ASSERT(rig_get(&rig, "key", value, sizeof(value), &result) == -ENOENT);
	CU_ASSERT(rig_get(&rig, "long", value, sizeof(value), &result) == 0);
	clock_gettime(CLOCK_REALTIME, &now);
	CU_ASSERT(result.time_ms <= now.tv_sec * 1000ULL + now.tv_nsec / 1000000);
	CU_ASSERT(result.expires_at_ms > result.time_ms + 3000000);
	CU_ASSERT(put_for(&rig, "key", "", lwckv_ttl(0)) == -EINVAL);
	CU_ASSERT(put_for(&rig, "key", "", lwckv_ttl(UINT64_MAX)) == -E2BIG);
	CU_ASSERT(put_for(&rig, "key", "", 1000) == -EINVAL && error_says("lwckv_ttl"));
	rig_fini(&rig);
}

/* A record lives while a third of the capacity is written. */
static void
pass_through(struct rig *rig, uint32_t value_bytes, uint64_t times, double amplification_max)
{
	struct load load;

	rig_begin(rig);

	uint64_t capacity = rig_info(rig).capacity_bytes;

	load_init(&load, rig, times * capacity, value_bytes);
	load.lifetime = lwckv_ttl(1000);
	for (uint32_t step = load.keys / (times * 300); load.first_turn + step <= load.keys;
	     load.first_turn += step) {
		load_write_all(&load, LOAD_SCATTERED, step);
		rig->time_ms += 10;
	}

	struct lwckv_stats stats = rig_stats(rig);
	double amplification = (double)(stats.device_write_bytes - stats.log_write_bytes) /
			       (double)stats.user_bytes;

	printf("\n    write amplification %.3f, %" PRIu64 " segments dropped unread ",
	       amplification, stats.expired_segments);
	CU_ASSERT(load.failures == 0 && amplification <= amplification_max);
	rig->time_ms += 1000;
	for (time_t deadline = time(NULL) + 60; rig_info(rig).used_bytes > capacity / 10;
	     rig_poll()) {
		REQUIRE(time(NULL) < deadline, "%" PRIu64 " bytes are still used",
			rig_info(rig).used_bytes);
	}
	load_fini(&load);
	rig_fini(rig);
}

TEST(lifetime_ten_times_the_capacity_passes_through_a_store)
{
	const struct zns_model drive = {.zones = 128, .zone_bytes = 2 * MIB};

	pass_through(&(struct rig){.zns = drive, .time_ms = START_MS}, 1024, 10, 1.2);
	pass_through(&(struct rig){.zns = drive, .time_ms = START_MS, .no_pm = true}, 1024, 3, 1.2);
	pass_through(&(struct rig){.zns = drive, .time_ms = START_MS}, 32768, 3, 1.3);
	pass_through(&(struct rig){.alone = true, .time_ms = START_MS}, 200, 10, 0);
}

TEST(lifetime_expired_bytes_fail_no_write_in_a_full_store)
{
	for (int alone = 0; alone < 2; alone++) {
		struct rig rig = {.zns = {.zones = alone ? 0 : 128, .zone_bytes = 2 * MIB},
				  .alone = alone,
				  .time_ms = START_MS};
		struct outcome snapshot;
		struct load load;

		rig_begin(&rig);
		load_init(&load, &rig, rig_info(&rig).capacity_bytes * 5 / 4, 1000);

		/* A quarter of all records expire, spread over all tables. */
		uint32_t step = load.keys / 400;

		for (uint32_t i = 0; i < 320; i++, load.first_turn += step) {
			load.lifetime = i % 4 == 0 ? lwckv_ttl(1000) : LWCKV_LIFETIME_NEVER;
			load_write_all(&load, LOAD_SCATTERED, step);
		}
		CU_ASSERT(RIG_CALL(&snapshot, lwckv_create_snapshot, rig.channel, NULL) == 0);
		rig.time_ms += 1000;
		load_write_all(&load, LOAD_SCATTERED, 80ULL * step);
		CU_ASSERT(load.failures == 0 && rig_stats(&rig).snapshots_expired == 1);
		load_fini(&load);
		rig_fini(&rig);
	}
}

TEST(lifetime_of_a_large_value_can_change)
{
	static uint8_t value[3 << 20], copy[3 << 20];
	struct rig rig = {.time_ms = START_MS};
	struct lwckv_result result;
	struct outcome outcome;

	rig_begin(&rig);
	random_fill(&(uint64_t){1}, value, sizeof(value));
	CU_ASSERT(rig_put(&rig, "key", value, sizeof(value)) == 0);
	CU_ASSERT(RIG_CALL(&outcome, lwckv_expire, rig.channel, "key", 3, lwckv_ttl(10), NULL) ==
		  0);
	CU_ASSERT(rig_get(&rig, "key", copy, sizeof(copy), &result) == 0);
	CU_ASSERT(result.expires_at_ms == START_MS + 10 && memcmp(value, copy, sizeof(copy)) == 0);

	/* It ends while the value is on its way again. */
	outcome = (struct outcome){};
	CU_ASSERT(lwckv_expire(rig.channel, "key", 3, LWCKV_LIFETIME_NEVER, NULL, rig_done,
			       &outcome) == 0);
	for (uint64_t written = rig_stats(&rig).device_write_bytes;
	     rig_stats(&rig).device_write_bytes == written;) {
		rig_poll();
	}
	rig.time_ms += 10;
	CU_ASSERT(rig_wait(0, &outcome) == -ENOENT);
	CU_ASSERT(rig_get(&rig, "key", copy, sizeof(copy), &result) == -ENOENT);
	rig_fini(&rig);
}

static int
add(struct rig *rig, const char *key, int64_t delta, int64_t *sum)
{
	struct outcome outcome;
	int rc = RIG_CALL(&outcome, lwckv_add, rig->channel, key, strlen(key), delta, NULL);

	*sum = outcome.result.number;
	return rc;
}

TEST(counter_takes_only_what_printf_writes)
{
	static const char *const wrong[] = {"",
					    "-",
					    "+1",
					    "01",
					    "-0",
					    " 1",
					    "1 ",
					    "1.0",
					    "x",
					    "9223372036854775808",
					    "123456789012345678901234567890"};
	struct rig rig = {.alone = true};
	struct lwckv_result result;
	char text[32] = "";
	int64_t sum;

	rig_begin(&rig);
	for (size_t i = 0; i < sizeof(wrong) / sizeof(wrong[0]); i++) {
		CU_ASSERT(put_for(&rig, "key", wrong[i], 0) == 0 &&
			  add(&rig, "key", 1, &sum) == -EINVAL);
	}
	CU_ASSERT(add(&rig, "new", INT64_MIN, &sum) == 0 && sum == INT64_MIN);
	CU_ASSERT(add(&rig, "new", -1, &sum) == -ERANGE);
	CU_ASSERT(rig_get(&rig, "new", text, sizeof(text), &result) == 0 &&
		  strcmp(text, "-9223372036854775808") == 0);
	CU_ASSERT(put_for(&rig, "key", "0", 0) == 0 && add(&rig, "key", 0, &sum) == 0 && sum == 0);
	rig_fini(&rig);
}

TEST(counter_adds_to_cold_keys_read_together)
{
	enum {
		KEYS = 40,
		LAPS = 5
	};
	struct rig rig = {.no_pm = true};
	struct outcome outcomes[KEYS * LAPS] = {};
	char keys[KEYS][8];
	uint64_t reads = 0;

	rig_begin(&rig);
	for (int i = 0; i < KEYS; i++) {
		snprintf(keys[i], sizeof(keys[i]), "key%d", i);
		CU_ASSERT(put_for(&rig, keys[i], "100", 0) == 0);
	}
	CU_ASSERT(rig_close(&rig, true) == 0 && rig_open(&rig) == 0);
	for (int i = 0; i < KEYS * LAPS; i++) {
		const char *key = keys[i % KEYS];

		CU_ASSERT(lwckv_add(rig.channel, key, strlen(key), 1, NULL, rig_done,
				    &outcomes[i]) == 0);
	}
	for (; rig_stats(&rig).adds == 0; rig_poll()) {
		reads = rig_stats(&rig).gets;
	}
	CU_ASSERT(reads >= KEYS);
	for (int i = 0; i < KEYS * LAPS; i++) {
		CU_ASSERT(rig_wait(0, &outcomes[i]) == 0 &&
			  outcomes[i].result.number == 101 + i / KEYS);
	}
	rig_fini(&rig);
}
