/* SPDX-License-Identifier: BSD-3-Clause */

/* For any length of time the drive fails reads, or writes, and then works again. Nothing is lost.
 */

#include "sim/scenario.h"

#include "store/store.h"

#define OUTAGE_ROUNDS (WORLD_IS_LARGE ? 6U : 20U)
/* The longest is 2^23 polls, or 84 s. It takes about so many, since the clock then runs faster. */
#define OUTAGE_SHIFT_MAX 23U
#define OUTAGE_POLLS 3000U

static struct {
	bool reads;
	/* The kinds of job that have had their outage; the polls that the next still runs for. */
	uint32_t struck;
	uint32_t countdown;
} g_plan;

static void
outage_begin(void)
{
	uint64_t polls = 1ULL << world_dice(OUTAGE_SHIFT_MAX + 1);

	g_world.outage = (struct outage){.reads = g_plan.reads,
					 .percent = world_dice(3) > 0 ? 100 : 70,
					 .zone_step = world_dice(3) > 0 ? 1 : 2 + world_dice(3),
					 .end_polls = g_world.polls + polls};
	g_world.haste = polls / OUTAGE_POLLS;
	g_world.faulted = true;
	g_world_on_poll = NULL;
	world_on_mishap();
	if (world_dice(4) == 0) {
		world_plan(POWER_LOSS, 1 + world_dice(world_dice(2) ? 30 : 300));
	}
}

static void
outage_await_job(void)
{
	for (uint32_t kind = JOB_KINDS; kind-- > 0;) {
		if (g_trial.store->sched.inputs.running[kind] > 0 &&
		    !(g_plan.struck & 1U << kind) && g_plan.countdown-- == 0) {
			g_plan.struck |= 1U << kind;
			(*(g_plan.reads ? &g_trial.counts.read_outages[kind]
					: &g_trial.counts.write_outages))++;
			outage_begin();
			return;
		}
	}
}

static void
outage_round(void)
{
	struct lwckv_stats stats;

	g_plan.reads = world_dice(3) > 0;
	g_plan.countdown = world_dice(1U << world_dice(7));
	g_world_on_poll = outage_await_job;
	scenario_work(1500);
	if (g_world_on_poll != NULL) {
		g_world_on_poll = NULL;
		g_plan.struck = 0;
		return;
	}
	/* It goes past what it cannot read, which must not then pass for empty. */
	if (g_plan.reads && !g_world.crashed) {
		trial_wait(lwckv_estimate(g_trial.driver.channel,
					  &(struct lwckv_scan_opts){sizeof(struct lwckv_scan_opts)},
					  trial_done, NULL));
	}
	while (g_world.polls < g_world.outage.end_polls && !g_world.crashed) {
		world_poll();
	}
	g_world.haste = 100;
	if (g_world.crashed || !trial_resume()) {
		trial_recover(MISHAP_NONE, 0);
	}
	world_plan(MISHAP_NONE, 0);
	REQUIRE(lwckv_get_stats(g_trial.store, &stats, sizeof(stats)) == 0 &&
			stats.lost_ranges == 0,
		"an outage has cost a range");
}

void
scenario_outages(void)
{
	g_plan.struck = 0;
	for (uint32_t round = 0; round < OUTAGE_ROUNDS && !trial_is_alone(); round++) {
		outage_round();
	}
}
