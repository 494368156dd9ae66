/* SPDX-License-Identifier: BSD-3-Clause */

/* The scenarios: sim FIRST_SEED COUNT. A seed replays its run exactly. */

#include "sim/trial.h"

#include "spdk/log.h"
#include "spdk/util.h"

#define EPISODES 60U
#define SWEEP_OPS 250U

static const char *const g_mishap_names[MISHAPS] = {
	NULL,
	"power losses",
	"process crashes",
	"read errors",
	"write errors",
	"flush errors",
	"reset errors",
	"sync errors",
	"hot removals",
	"submissions turned away",
	"bits flipped on the device",
	"pages overwritten on the device",
	"bits flipped in PM",
	"PM files lost",
};

static uint64_t g_lost_ranges, g_damaged_reads, g_refusals;

static enum mishap
any_mishap(void)
{
	return world_dice(3) > 0 ? POWER_LOSS + (world_dice(4) == 0)
				 : READ_ERROR + world_dice(HOT_REMOVAL - READ_ERROR + 1);
}

/* With a mishap at this event of the first recovery. More may follow. */
static void
recover(enum mishap mishap, uint32_t event)
{
	for (;; mishap = world_dice(2) ? any_mishap() : MISHAP_NONE, event = 1 + world_dice(30)) {
		trial_restart();
		world_plan(mishap, event);

		int rc = trial_open();

		REQUIRE(rc == 0 || g_world.crashed || g_world.faulted, "open: %s",
			lwckv_last_error());
		world_plan(MISHAP_NONE, 0);
		if (rc == 0 && !g_world.faulted && trial_check_recovery()) {
			return;
		}
	}
}

static void
work(uint32_t ops)
{
	struct driver *driver = &g_trial.driver;

	driver->pattern =
		world_dice(2) ? UNIFORM : world_dice(world_dice(4) == 0 ? PATTERNS : DELETE_RANGE);
	driver->focus = world_dice(4) == 0 ? world_dice(driver->model.key_count) : driver->focus;
	trial_work(ops);
}

static void
episode(void)
{
	bool ends_in_order = world_dice(8) == 0;

	world_plan(any_mishap(), 1 + world_dice(world_dice(2) ? 60 : 1500));
	work(ends_in_order ? 300 : 2000);
	if (ends_in_order && !g_world.crashed && !g_trial.driver.stopped) {
		if (world_dice(2)) {
			trial_flush();
		} else {
			trial_close(world_dice(2));
		}
	}
	recover(world_dice(3) == 0 ? any_mishap() : MISHAP_NONE, 1 + world_dice(30));
}

static void
read_only_writes_nothing(void)
{
	static uint8_t before[WORLD_PM_BYTES];

	work(300);
	REQUIRE(trial_close(false) == 0, "%s", lwckv_last_error());

	uint64_t writes = sim_drive_writes();

	memcpy(before, sim_pm_bytes(), sizeof(before));
	g_trial.opts.read_only = true;
	REQUIRE(trial_open() == 0 && trial_check_damage() == 0 && trial_close(true) == 0, "%s",
		lwckv_last_error());
	REQUIRE(writes == sim_drive_writes() && memcmp(before, sim_pm_bytes(), sizeof(before)) == 0,
		"it wrote");
	g_trial.opts.read_only = false;
	recover(MISHAP_NONE, 0);
}

static void
lose_pm(void)
{
	work(500);
	trial_flush();
	world_plan(POWER_LOSS, 1 + world_dice(500));
	work(2000);
	trial_restart();
	sim_pm_lose();
	g_world.mishaps[PM_LOST]++;
	REQUIRE(trial_open() == -ESTALE && strstr(lwckv_last_error(), "accept_data_loss") != NULL,
		"%s", lwckv_last_error());
	g_trial.opts.rebuild_pm = true;
	REQUIRE(trial_open() == -ESTALE, "a salvage was not asked for");
	g_trial.opts.accept_data_loss = true;
	REQUIRE(trial_open() == 0, "%s", lwckv_last_error());
	trial_check_salvage();
}

/* Each round closes the store, does damage, and goes on writing so that jobs meet it. */
static void
damage_device(void)
{
	for (int round = 0; round < 6; round++) {
		bool whole_page = world_dice(2);
		struct lwckv_stats stats;

		/* A new PM file has no copy of the indexes, so those on the device are read. */
		g_trial.opts.rebuild_pm = world_dice(2);
		REQUIRE(trial_close(g_trial.opts.rebuild_pm) == 0, "%s", lwckv_last_error());
		sim_drive_damage(whole_page);
		g_world.mishaps[whole_page ? DEVICE_BLOCK_OVERWRITTEN : DEVICE_BIT_FLIP]++;
		g_trial.damaged = true;
		REQUIRE(trial_open() == 0, "one damaged page costs the store: %s",
			lwckv_last_error());
		trial_adopt_version();
		g_damaged_reads += trial_check_damage();
		work(3000);
		REQUIRE(!g_trial.driver.stopped, "damage has stopped the writes");
		lwckv_get_stats(g_trial.store, &stats, sizeof(stats));
		g_lost_ranges += round == 5 ? stats.lost_ranges : 0;
	}
	g_damaged_reads += trial_check_damage();
}

/* While the store runs, and then across a restart. It may refuse to go on, but never be wrong. */
static void
damage_pm(void)
{
	g_trial.damaged = true;
	for (int round = 0; round < 20 && !g_trial.driver.stopped; round++) {
		for (uint32_t flips = g_trial.seed % 2 ? 1 : 40; flips > 0; flips--) {
			sim_pm_bytes()[world_dice(WORLD_PM_BYTES)] ^= 1U << world_dice(8);
			g_world.mishaps[PM_BIT_FLIP]++;
		}
		work(200);
	}
	if (g_trial.driver.stopped || trial_close(false) != 0) {
		g_refusals++;
		return;
	}
	sim_pm_bytes()[world_dice(WORLD_PM_BYTES)] ^= 1U << world_dice(8);

	int rc = trial_open();

	REQUIRE(rc == 0 || rc == -EBADMSG, "%s", lwckv_last_error());
	g_refusals += rc != 0;
	if (rc == 0) {
		trial_adopt_version();
		g_damaged_reads += trial_check_damage();
	}
}

static void
life(uint64_t seed)
{
	static void (*const endings[])(void) = {lose_pm, damage_device, damage_pm};

	trial_begin(seed, TRIAL_KEYS_MAX);
	for (uint32_t i = 0; i < EPISODES; i++) {
		episode();
	}
	read_only_writes_nothing();
	endings[seed % SPDK_COUNTOF(endings)]();
	trial_end();
}

/* One short workload, with the mishap at each of its events in turn, and again in the recovery. */
static void
sweep(uint64_t seed, enum mishap mishap)
{
	bool reached = true;

	for (uint32_t event = 1; reached; event++) {
		trial_begin(seed, SWEEP_OPS);
		world_plan(mishap, event);
		for (int i = 0; i < 2 && !g_world.crashed && !g_trial.driver.stopped; i++) {
			trial_work(SWEEP_OPS);
			if (!g_world.crashed && !g_trial.driver.stopped) {
				trial_flush();
			}
		}
		reached = g_world.planned == MISHAP_NONE;
		recover(mishap, 1 + event % 29);
		trial_end();
	}
}

static void
name_the_seed(int signal)
{
	// NOLINTNEXTLINE: the program is about to end
	dprintf(STDERR_FILENO, "To replay this: sim %" PRIu64 " 1\n", g_trial.seed);
}

static bool
report(const char *name, uint64_t count)
{
	printf("%12" PRIu64 " %s\n", count, name);
	return count > 0;
}

int
main(int argc, char **argv)
{
	REQUIRE(argc == 3, "usage: sim FIRST_SEED COUNT");

	uint64_t first = strtoull(argv[1], NULL, 0), count = strtoull(argv[2], NULL, 0);
	const struct lwckv_stats *totals = &g_trial.totals;
	bool all = true;

	spdk_log_set_print_level(SPDK_LOG_DISABLED);
	spdk_log_set_level(SPDK_LOG_DISABLED);
	signal(SIGABRT, name_the_seed);
	for (uint64_t seed = first; seed < first + count; seed++) {
		life(seed);
		/* 7 and 8 have no common factor, so each mishap meets each kind of machine. */
		sweep(seed, seed % 7 < 2 ? POWER_LOSS : READ_ERROR + seed % 7 - 2);
	}
	for (enum mishap mishap = POWER_LOSS; mishap < MISHAPS; mishap++) {
		all &= report(g_mishap_names[mishap], g_world.mishaps[mishap]);
	}
	all &= report("recoveries checked", g_trial.recoveries);
	all &= report("seals", totals->seals);
	all &= report("flushes", totals->flushes);
	all &= report("push-downs", totals->push_downs);
	all &= report("balances", totals->balances);
	all &= report("rewrites", totals->rewrites);
	all &= report("divisions", totals->divisions);
	all &= report("cleanings", totals->cleanings);
	all &= report("lost ranges", g_lost_ranges);
	all &= report("gets refused for damage", g_damaged_reads);
	report("joins", totals->joins);
	report("stores stopped by damage to PM", g_refusals);
	/* A replay of one seed need not meet everything. */
	REQUIRE(all || count == 1, "something never happened");
	printf("%" PRIu64 " passed, 0 failed\n", count);
	return 0;
}
