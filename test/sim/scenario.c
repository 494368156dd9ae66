/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/scenario.h"

#include "spdk/util.h"

#define EPISODES (WORLD_IS_LARGE ? 15U : 60U)
#define SWEEP_OPS 250U

void
scenario_work(uint32_t ops)
{
	struct driver *driver = &g_trial.driver;

	if (g_trial.seed % 5 == 0) {
		/* It leaves ever more tables empty, until they are joined. */
		driver->pattern = QUEUE;
	} else {
		driver->pattern =
			world_dice(2) ? UNIFORM
				      : world_dice(world_dice(4) == 0 ? PATTERNS : DELETE_RANGE);
		driver->focus =
			world_dice(4) == 0 ? world_dice(driver->model.key_count) : driver->focus;
	}
	driver->read_percent = world_dice(4) == 0 ? 60 : 0;
	trial_work(ops);
}

void
scenario_begin_plainly(uint64_t seed, uint32_t keys, uint32_t value_bytes)
{
	struct driver *driver = &g_trial.driver;

	trial_begin(seed, keys);
	driver->value_bytes = driver->large_bytes = value_bytes;
	driver->mixed_permille = driver->rare_spacing = 0;
	driver->mortal_percent = driver->update_percent = 0;
	driver->sync_percent = 100;
	driver->batch_max = value_bytes < 1000 ? driver->batch_max : 1;
	g_trial.options.large_value_bytes = 2048;
	REQUIRE(lwckv_set_options(g_trial.store, &g_trial.options) == 0, "%s", lwckv_last_error());
}

void
scenario_idle(void)
{
	g_world.haste = 1000;
	for (uint32_t polls = 0; polls < 400 && !g_world.crashed; polls++) {
		world_poll();
	}
	g_world.haste = 0;
}

static void
episode(void)
{
	bool ends_in_order = world_dice(8) == 0;

	enum mishap mishap = trial_any_mishap();
	world_plan(mishap, 1 + world_dice(world_dice(2) ? 60 : 1500));
	if (trial_is_logged() && world_dice(4) == 0) {
		scenario_move_log();
	}
	if (world_dice(20) == 0) {
		scenario_work(world_dice(50));
		if (!g_world.crashed && !g_trial.driver.stopped) {
			trial_advance_version();
		}
	}
	if (g_trial.seed % 4 == 1 && world_dice(8) == 0 && !trial_disturbed()) {
		scenario_work(world_dice(50));
		scenario_bookmark();
	}
	scenario_work(ends_in_order ? 300 : 2000);
	/* The store goes on by itself, unless the power fails meanwhile. */
	if (g_world.faulted && mishap != FLUSH_ERROR && mishap < SYNC_ERROR && world_dice(2)) {
		world_plan(POWER_LOSS, 1 + world_dice(200));
		g_world.haste = 100;
		if (trial_resume()) {
			scenario_work(1000);
		}
	}
	if (world_dice(4) == 0) {
		scenario_idle();
	}
	if (ends_in_order && !g_world.crashed && !g_trial.driver.stopped) {
		if (world_dice(2)) {
			trial_flush();
		} else {
			trial_close(world_dice(2));
		}
	}
	trial_recover(world_dice(3) == 0 ? trial_any_mishap() : MISHAP_NONE, 1 + world_dice(30));
	if (g_trial.bookmark != 0 && world_dice(3) == 0) {
		scenario_check_changes();
	}
	if (world_dice(30) == 0) {
		scenario_check_estimate();
	}
}

static void
read_only_writes_nothing(void)
{
	static uint8_t before[WORLD_PM_BYTES_MAX];

	scenario_work(300);
	REQUIRE(trial_close(false) == 0, "%s", lwckv_last_error());

	uint64_t writes = sim_drive_writes();

	memcpy(before, sim_pm_bytes(), g_world.pm_bytes);
	g_trial.opts.read_only = true;
	REQUIRE(trial_open() == 0 && trial_check_damage() == 0 && trial_close(true) == 0, "%s",
		lwckv_last_error());
	REQUIRE(writes == sim_drive_writes() &&
			memcmp(before, sim_pm_bytes(), g_world.pm_bytes) == 0,
		"it wrote");
	g_trial.opts.read_only = false;
	trial_recover(MISHAP_NONE, 0);
}

/* Partitions are joined once their keys are gone, and copies have shown that. */
static void
shrink(void)
{
	g_trial.driver.pattern = DELETE_RANGE;
	trial_work(3 * g_trial.driver.model.key_count);
	g_trial.driver.pattern = HOT_KEYS;
	trial_work(20000);
}

void
scenario_life(uint64_t seed)
{
	static void (*const endings[])(void) = {ending_lose_pm, ending_damage_device,
						ending_damage_pm};
	void (*ending)(void) = endings[seed % SPDK_COUNTOF(endings)];

	trial_begin(seed, TRIAL_KEYS_MAX);
	ending = trial_is_alone() ? ending_damage_pm : ending;
	ending = trial_is_logged() && ending != ending_damage_device ? ending_damage_log : ending;
	/* A broken zone may be one copy of the manifest, and then the other must stay whole. */
	sim_drive_allow_breaks(ending != ending_damage_device);
	if (seed % 7 == 3) {
		scenario_watch_usage();
	}
	for (uint32_t i = 0; i < EPISODES; i++) {
		episode();
	}
	/* What takes long to come about. */
	scenario_work(g_trial.seed % 5 == 0 ? 30000 : 10000);
	if (trial_is_alone()) {
		shrink();
	}
	scenario_outages();
	read_only_writes_nothing();
	ending();
	trial_end();
	sim_memory_release();
}

static void
sweep_recovery(enum mishap mishap)
{
	trial_restart();
	trial_copy(true);
	for (uint32_t event = 1;; event++) {
		bool whole = trial_try_recovery(mishap, event);

		if (!g_trial.reached) {
			REQUIRE(whole, "a recovery failed with no mishap");
			return;
		}
		if (!whole) {
			trial_restart();
			REQUIRE(trial_try_recovery(MISHAP_NONE, 0), "the second recovery failed");
		}
		trial_close(false);
		world_reboot();
		trial_copy(false);
	}
}

void
scenario_sweep(uint64_t seed)
{
	/* In the workload, and in the recovery. 7 and 8 have no common factor, so each pair meets
	 * each kind of machine. */
	static const enum mishap pairs[7][2] = {
		{POWER_LOSS, POWER_LOSS},     {POWER_LOSS, ANY_ERROR},
		{PROCESS_CRASH, POWER_LOSS},  {ANY_ERROR, ANY_ERROR},
		{HOT_REMOVAL, PROCESS_CRASH}, {ZONE_FINISHED, POWER_LOSS},
		{ZONE_READ_ONLY, POWER_LOSS},
	};
	const enum mishap *pair = pairs[seed % SPDK_COUNTOF(pairs)];
	bool reached = true;

	for (uint32_t event = 1; reached; event++) {
		trial_begin(seed, SWEEP_OPS);
		sim_drive_allow_breaks(1);
		/* Only zoned drives, which odd seeds have, change their zones. */
		bool possible = trial_is_alone() ? pair[0] <= PROCESS_CRASH
						 : seed % 2 == 1 || (pair[0] != ZONE_FINISHED &&
								     pair[0] != ZONE_READ_ONLY);

		world_plan(possible ? pair[0] : POWER_LOSS, event);
		for (int i = 0; i < 2 && !g_world.crashed && !g_trial.driver.stopped; i++) {
			trial_work(SWEEP_OPS);
			if (!g_world.crashed && !g_trial.driver.stopped) {
				trial_flush();
			}
		}
		reached = g_world.planned == MISHAP_NONE;
		sweep_recovery(pair[1]);
		trial_end();
	}
	sim_memory_release();
}
