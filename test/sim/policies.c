/* SPDX-License-Identifier: BSD-3-Clause */

/* Crashes among lifetimes, prefix policies, bookmarks and growth. */

#include "sim/scenario.h"

#define GROWTH_EVENTS 100U
#define POLICY_KEYS 1500U
#define POLICY_ROUNDS 6U

static void
plan_crash(uint32_t events)
{
	world_plan(world_dice(4) == 0 ? PROCESS_CRASH : POWER_LOSS, 1 + world_dice(events));
}

/* Short lives lie over long ones, on the device too, and whole segments expire. */
static void
outlive_records(uint64_t seed)
{
	struct driver *driver = &g_trial.driver;

	scenario_begin_plainly(seed, POLICY_KEYS, 900);
	driver->lifetime_ms = 3000;
	for (uint32_t round = 0; round < POLICY_ROUNDS; round++) {
		driver->mortal_percent = round == seed % POLICY_ROUNDS ? 1 : 100;
		trial_work(700);
		trial_flush();
		plan_crash(40);
		driver->time_ms += world_dice(2) ? driver->lifetime_ms : 0;
		scenario_idle();
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

static int
put(const char *key, uint32_t size, uint64_t lifetime)
{
	struct lwckv_write_opts opts = {sizeof(opts), .lifetime = lifetime};
	struct iovec value = {g_trial.driver.requests->buffer, size};

	return trial_wait(lwckv_put(g_trial.driver.channel, key, strlen(key), &value, 1, &opts,
				    trial_done, NULL));
}

static int
get(const char *key)
{
	return trial_wait(lwckv_get(g_trial.driver.channel, key, strlen(key), NULL, 0, NULL,
				    trial_done, NULL));
}

/* For stores whose keys the model does not have. */
static void
reopen(int64_t time_ms)
{
	trial_restart();
	g_trial.driver.time_ms += time_ms;
	REQUIRE(trial_open() == 0, "%s", lwckv_last_error());
}

/* In each of the ways in which a caller can hear that a record has expired. */
static void
see_it_absent(uint32_t way)
{
	struct lwckv_channel *channel = g_trial.driver.channel;
	struct lwckv_batch_op check = {way == 2 ? LWCKV_BATCH_CHECK : LWCKV_BATCH_CHECK_EXISTS,
				       .key = "key", .key_len = 3};
	struct lwckv_item item;
	char buffer[64];

	if (way == 0) {
		REQUIRE(get("key") == -ENOENT, "it has not expired");
	} else if (way == 1) {
		REQUIRE(trial_wait(lwckv_scan(channel, &item, 1, buffer, sizeof(buffer), NULL,
					      trial_done, NULL)) == 0 &&
				trial_result()->count == 0,
			"it has not expired");
	} else {
		REQUIRE(trial_wait(lwckv_write_batch(channel, &check, 1, NULL, trial_done, NULL)) ==
				(way == 2 ? 0 : -ECANCELED),
			"it has not expired");
	}
}

static void
set_the_clock_back(uint64_t seed)
{
	scenario_begin_plainly(seed, 10, 10);
	for (uint32_t way = 0; way < 4; way++) {
		REQUIRE(put("key", 10, lwckv_ttl(1000)) == 0 && get("key") == 0, "%s",
			lwckv_last_error());
		g_trial.driver.time_ms = trial_result()->expires_at_ms - 1;
		REQUIRE(get("key") == 0, "it has expired early");
		g_trial.driver.time_ms++;
		see_it_absent(way);
		reopen(-60000);
		REQUIRE(get("key") == -ENOENT, "a clock that went back has revived a record");
		REQUIRE(put("key", 10, lwckv_until(g_trial.driver.time_ms + 1000)) == -EINVAL,
			"a record was taken that is absent at once");
		g_trial.counts.clocks_set_back++;
	}
	trial_end();
}

static void
fill_a_quota(uint64_t seed)
{
	struct lwckv_prefix tenant = {"t/", 2, 100000, 50000};
	uint64_t taken = 0;
	char key[16];
	int rc = 0;

	scenario_begin_plainly(seed, 10, 10);
	REQUIRE(trial_wait(lwckv_set_prefix(g_trial.driver.channel, &tenant, trial_done, NULL)) ==
			0,
		"%s", lwckv_last_error());
	for (uint32_t i = 0; rc == 0; i++) {
		if (i % 90 == 0) {
			reopen(0);
		}
		snprintf(key, sizeof(key), "t/%06u", i);
		rc = put(key, 444, LWCKV_LIFETIME_DEFAULT);
		taken += rc == 0 ? 500 : 0;
		REQUIRE(taken <= tenant.quota_bytes * 11 / 10, "the quota does not hold");
	}
	REQUIRE(rc == -EDQUOT && taken >= tenant.quota_bytes && put("u", 444, 0) == 0, "%s",
		lwckv_last_error());
	reopen(0);
	REQUIRE(put(key, 444, 0) == -EDQUOT, "the quota is gone");
	reopen((int64_t)tenant.default_ttl_ms);
	REQUIRE(get("t/000000") == -ENOENT && get("u") == 0 && put(key, 444, 0) == 0,
		"the prefix's lifetime does not hold");
	trial_end();
}

/* The store has room, so it keeps its bookmark through purges, compactions and crashes. */
static void
follow_changes(uint64_t seed)
{
	struct driver *driver = &g_trial.driver;

	scenario_begin_plainly(seed, POLICY_KEYS / 2, 200);
	driver->rare_spacing = 150;
	driver->mortal_percent = seed % 2 ? 0 : 100;
	driver->lifetime_ms = 2000;
	trial_work(1000);
	for (uint32_t round = 0; round < POLICY_ROUNDS; round++) {
		if (round % 3 == 0) {
			scenario_bookmark();
		}
		plan_crash(600);
		scenario_work(400);
		if (!g_world.crashed) {
			trial_compact(NULL);
			scenario_idle();
		}
		trial_recover(MISHAP_NONE, 0);
		REQUIRE(scenario_check_changes(), "%s", lwckv_last_error());
	}
	trial_end();
}

static uint64_t
capacity(void)
{
	struct lwckv_store_info info;

	lwckv_get_info(g_trial.store, &info, sizeof(info));
	return info.capacity_bytes;
}

static void
grown(void *outcome, int rc, const struct lwckv_result *result)
{
	/* The first of two devices may lack the room for a larger manifest. */
	REQUIRE(rc == 0 || rc == -EBUSY ||
			(rc == -EINVAL && g_trial.opts.capacity_bdev_name != NULL) ||
			trial_disturbed(),
		"%s", lwckv_last_error());
	*(int *)outcome = g_world.crashed ? -EIO : rc;
}

/* Makes so many operations in each turn. Returns the growth's result, or 1 after a crash. */
static int
await_growth(uint32_t ops)
{
	/* Its callback may come only once the store is closed. */
	static int outcome;

	outcome = 1;
	if (lwckv_grow_store(g_trial.driver.channel, grown, &outcome) != 0) {
		return -EBUSY;
	}
	while (outcome > 0 && !g_world.crashed) {
		trial_work(ops);
		world_poll();
	}
	return outcome;
}

/* Operations go on meanwhile, and snapshots stay. */
static void
grow(uint64_t seed)
{
	g_trial.hidden_zones = 36;
	trial_begin(seed, POLICY_KEYS * 3);
	g_trial.hidden_zones = 0;

	uint64_t before = capacity();

	scenario_work(5000);
	sim_drive_grow();
	for (uint32_t round = 0; round < 4 * POLICY_ROUNDS && capacity() == before; round++) {
		/* An open after a failed one skips versions, which the model could not foresee. */
		bool works = world_dice(4) > 0;

		world_plan(works ? POWER_LOSS : ANY_ERROR, 1 + world_dice(40 + 40 * round));

		int outcome = await_growth(works ? 20 : 0);
		uint64_t after = outcome == 0 && !trial_disturbed() ? capacity() : 0;

		g_trial.counts.growths += after > before;
		g_trial.counts.growths_cut_short += outcome != 0 && g_world.crashed;
		trial_work(works ? 300 : 0);
		trial_recover(MISHAP_NONE, 0);
		REQUIRE(capacity() >= before && (after == 0 || capacity() == after),
			"growth is lost");
	}
	/* The same keys, with larger values, take the new room. */
	g_trial.driver.capacity = capacity();
	g_trial.driver.value_bytes = 2500;
	g_trial.driver.batch_max = 3;
	for (uint32_t round = 0; round < 3; round++) {
		plan_crash(4000);
		scenario_work(4000);
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

static uint32_t
levels_in_use(void)
{
	struct lwckv_stats stats;

	lwckv_get_stats(g_trial.store, &stats, sizeof(stats));
	return stats.levels;
}

/* Each try crashes one event later, so some fall right after the superblock of the new size. */
static void
crash_ever_later_in_growth(uint64_t seed)
{
	g_trial.hidden_zones = 36;
	trial_begin(seed, POLICY_KEYS);
	g_trial.hidden_zones = 0;

	uint64_t before = capacity();

	scenario_work(1000);
	trial_flush();

	uint32_t levels = levels_in_use();

	sim_drive_grow();
	for (uint32_t event = 1; event < GROWTH_EVENTS && capacity() == before; event++) {
		world_plan(event % 2 ? PROCESS_CRASH : POWER_LOSS, event);
		await_growth(0);
		trial_recover(MISHAP_NONE, 0);
	}
	/* Tables that had left the last level would all be written again. */
	REQUIRE(levels_in_use() == levels, "growth has given the tables another level");
	scenario_work(1000);
	trial_recover(MISHAP_NONE, 0);
	trial_end();
}

void
scenario_policies(uint64_t seed)
{
	set_the_clock_back(seed);
	fill_a_quota(seed);
	follow_changes(seed);
	outlive_records(seed);
	if (!trial_is_alone() && seed & 4) {
		grow(seed);
		crash_ever_later_in_growth(seed);
	}
	sim_memory_release();
}
