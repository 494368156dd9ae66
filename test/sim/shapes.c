/* SPDX-License-Identifier: BSD-3-Clause */

/* Scenarios in which the shape follows the data. */

#include "sim/scenario.h"
#include "store/store.h"

#define SERIES_EPISODES 6U
#define VOID_KEYS 600U
#define VOID_ROUNDS 4U

static void
crash_among_series(uint64_t seed)
{
	const struct shape *shape;

	scenario_begin_plainly(seed, TRIAL_KEYS_MAX, 150);
	g_trial.driver.pattern = world_dice(3) == 0 ? SWEEP : SERIES;
	for (uint32_t i = 0; i < SERIES_EPISODES; i++) {
		world_plan(POWER_LOSS, 1 + world_dice(1500));
		trial_work(1000);
		trial_recover(MISHAP_NONE, 0);
	}
	shape = &g_trial.store->manifest.shape;
	for (const struct table *table = shape->levels[shape->geometry->levels - 1].tables[0];
	     table != NULL; table = table->next) {
		/* Only such a cut lies just after a key. */
		g_trial.counts.series_tables +=
			table->lower.len > 0 && table->lower.bytes[table->lower.len - 1] == 0;
	}
	trial_end();
}

static void
crash_as_a_level_is_added(void)
{
	if (g_trial.store->sched.inputs.running[JOB_ADD_LEVEL] > 0) {
		g_world_on_poll = NULL;
		g_trial.counts.levels_added++;
		world_plan(POWER_LOSS, 1 + world_dice(12));
	}
}

/* Its drive has room for little more than one level holds. */
static void
outgrow_a_level(uint64_t seed)
{
	scenario_begin_plainly(seed, TRIAL_KEYS_MAX, 3000);
	g_trial.options.large_value_bytes = 64U << 10;
	trial_recover(MISHAP_NONE, 0);
	for (uint32_t round = 0; round < 8 && g_trial.store->manifest.shape.top > 0; round++) {
		g_world_on_poll = crash_as_a_level_is_added;
		trial_work(2500);
		g_world_on_poll = NULL;
		trial_recover(MISHAP_NONE, 0);
	}
	for (uint32_t round = 0; round < 4; round++) {
		world_plan(POWER_LOSS, 1 + world_dice(3000));
		scenario_work(2000);
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

/* Scans find long stretches of deleted keys, and puts land in those, during the scans too. */
static void
refill_voids(uint64_t seed)
{
	struct driver *driver = &g_trial.driver;

	scenario_begin_plainly(seed, VOID_KEYS, 300);
	for (uint32_t round = 0; round < VOID_ROUNDS; round++) {
		driver->read_percent = 0;
		driver->pattern = SWEEP;
		trial_work(VOID_KEYS / 2);
		if (world_dice(2)) {
			trial_flush();
		}
		driver->pattern = DELETE_RANGE;
		trial_work(VOID_KEYS / 2);
		driver->read_percent = 90;
		driver->rare_spacing = 100;
		driver->pattern = UNIFORM;
		trial_work(300);
		driver->rare_spacing = 0;
		scenario_idle();
	}
	trial_recover(MISHAP_NONE, 0);
	trial_end();
}

void
scenario_shapes(uint64_t seed)
{
	refill_voids(seed);
	if (!trial_is_alone() && seed % 2 == 0) {
		crash_among_series(seed);
	}
	if (!trial_is_alone() && seed & 4) {
		outgrow_a_level(seed);
	}
	sim_memory_release();
}
