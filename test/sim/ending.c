/* SPDX-License-Identifier: BSD-3-Clause */

/* How a life ends: with damage, after which the store may refuse but never be wrong. */

#include "sim/scenario.h"
#include "store/store.h"

#include "spdk/util.h"

#include "sim/drive.h"

#define SUPERBLOCK_FIELD_BYTES 88U

void
ending_lose_pm(void)
{
	scenario_work(500);
	trial_flush();
	if (world_dice(2)) {
		trial_advance_version();
	}
	world_plan(POWER_LOSS, 1 + world_dice(500));
	scenario_work(2000);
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

static bool
has_second_copy(uint32_t number)
{
	for (uint32_t other = number % WORLD_ZONE_PAGES;
	     other < drive_model()->zones * WORLD_ZONE_PAGES; other += WORLD_ZONE_PAGES) {
		if (other != number && sim_drive_page(other) != NULL &&
		    memcmp(sim_drive_page(other) + 4, sim_drive_page(number) + 4, 64) == 0) {
			return true;
		}
	}
	return false;
}

/* The first page of a zone with a superblock or a label. */
static uint32_t
any_superblock(void)
{
	const struct sim_bdev_model *second = &drive_model()->bdevs[1];
	uint32_t zone = world_dice(second->zones > 0 ? 6 : 4);

	return (zone < 4 ? zone : second->first_zone + zone - 4) * WORLD_ZONE_PAGES;
}

/* A page that ends with padding is a segment's last, and so holds its index and filter. */
static void
damage_indexes(void)
{
	for (uint32_t tries = 0, hit = 0; tries < 10000 && hit < 6; tries++) {
		uint32_t number = sim_drive_any_page(), bytes = WORLD_PAGE_BYTES;

		while (bytes > 0 && sim_drive_page(number)[bytes - 1] == 0) {
			bytes--;
		}
		if (bytes > 0 && bytes < WORLD_PAGE_BYTES - 8 && !has_second_copy(number)) {
			for (uint32_t flips = bytes / 256 + 1; flips > 0; flips--) {
				sim_drive_flip(number, bytes);
			}
			hit++;
		}
	}
}

/* The zones that have an unreadable page. */
static bool g_unreadable[WORLD_ZONES_MAX];

static void
damage_closed_store(enum mishap kind)
{
	if (kind == INDEX_DAMAGED) {
		damage_indexes();
	} else if (kind == SUPERBLOCK_DAMAGED) {
		sim_drive_flip(any_superblock(), SUPERBLOCK_FIELD_BYTES);
		sim_pm_bytes()[world_dice(2) * WORLD_PAGE_BYTES +
			       world_dice(SUPERBLOCK_FIELD_BYTES)] ^= 1U << world_dice(8);
	} else if (kind == ZONE_OFFLINE) {
		uint32_t number = world_dice(4) == 0 ? any_superblock() : sim_drive_any_page();

		if (!drive_is_sequential(number / WORLD_ZONE_PAGES)) {
			return;
		}
		sim_drive_damage(kind, number);
		g_unreadable[number / WORLD_ZONE_PAGES] = true;
	} else {
		uint32_t number = sim_drive_any_page();

		sim_drive_damage(kind, number);
		g_unreadable[number / WORLD_ZONE_PAGES] |= kind == DEVICE_BLOCK_UNREADABLE;
	}
	g_world.mishaps[kind]++;
}

/* Each round does damage, and goes on writing so that jobs meet it. */
void
ending_damage_device(void)
{
	/* A zone that stays offline comes last, as it may be one copy of the manifest. */
	static const enum mishap rounds[] = {
		SUPERBLOCK_DAMAGED,	 SUPERBLOCK_DAMAGED,
		SUPERBLOCK_DAMAGED,	 DEVICE_BIT_FLIP,
		INDEX_DAMAGED,		 DEVICE_BLOCK_OVERWRITTEN,
		DEVICE_BLOCK_UNREADABLE, LOST_WRITE,
		MISDIRECTED_WRITE,	 ZONE_OFFLINE,
	};
	struct lwckv_stats stats;

	memset(g_unreadable, 0, sizeof(g_unreadable));
	for (size_t round = 0; round < SPDK_COUNTOF(rounds); round++) {
		enum mishap kind = rounds[round];
		bool at_a_write = kind == LOST_WRITE || kind == MISDIRECTED_WRITE;

		g_trial.damaged = kind != SUPERBLOCK_DAMAGED;
		if (at_a_write) {
			world_plan(kind, 1 + world_dice(100));
			scenario_work(1000);
		}
		/* A new PM file has no copy of the indexes, so those on the device are read. */
		g_trial.opts.rebuild_pm =
			kind == INDEX_DAMAGED || (g_trial.damaged && world_dice(2));
		/* Damage to a log has an ending of its own. */
		REQUIRE(trial_close(g_trial.opts.rebuild_pm || trial_is_logged()) == 0, "%s",
			lwckv_last_error());
		world_plan(MISHAP_NONE, 0);
		if (g_trial.opts.rebuild_pm) {
			sim_pm_lose();
		}
		if (!at_a_write) {
			damage_closed_store(kind);
		}
		REQUIRE(trial_open() == 0, "damage in one place costs the store: %s",
			lwckv_last_error());
		trial_adopt_version();
		for (uint32_t zone = 0; zone < WORLD_ZONES_MAX; zone++) {
			if (g_unreadable[zone]) {
				trial_give_up(zone);
			}
		}
		REQUIRE(trial_check_damage() == 0 || g_trial.damaged, "a superblock has cost data");
		scenario_work(g_trial.damaged ? 3000 : 100);
		if (g_trial.driver.stopped) {
			/* An offline zone with about 30 segments of huge keys reaches the stated
			 * limit. */
			REQUIRE(strstr(g_trial.store->reason, "too many places") != NULL &&
					g_trial.huge_keys,
				"damage has stopped the writes: %s", g_trial.store->reason);
			return;
		}
	}
	trial_check_damage();
	lwckv_get_stats(g_trial.store, &stats, sizeof(stats));
	g_trial.counts.lost_ranges += stats.lost_ranges;
}

/* Damages each page in turn, reads the newest keys, and mends it again. */
static void
sweep_pm(void)
{
	const struct model *model = &g_trial.driver.model;

	scenario_work(300);
	REQUIRE(trial_close(false) == 0 && trial_open() == 0, "%s", lwckv_last_error());
	trial_adopt_version();
	trial_await_jobs();
	for (size_t page = 0; page < g_world.pm_bytes; page += WORLD_PAGE_BYTES) {
		uint64_t seed = random_next(&g_world.random);

		for (int pass = 0; pass < 2; pass++) {
			uint64_t random = seed;

			for (int flips = 0; flips < 32; flips++) {
				uint32_t bit = random_below(&random, WORLD_PAGE_BYTES * 8UL);

				sim_pm_bytes()[page + bit / 8] ^= 1U << bit % 8;
			}
			for (uint32_t age = 1;
			     pass == 0 && age < spdk_min(model->write_count, 200U); age++) {
				trial_check_key(model->writes[model->write_count - age].key);
			}
		}
		g_world.mishaps[PM_BIT_FLIP] += 32;
	}
}

/* While the store runs, and then across a restart. */
void
ending_damage_pm(void)
{
	uint8_t superblock[512];

	memcpy(superblock, sim_pm_bytes(), sizeof(superblock));
	sweep_pm();
	g_trial.damaged = true;
	for (int round = 0; round < 20 && !g_trial.driver.stopped; round++) {
		for (uint32_t flips = g_trial.seed % 2 ? 1 : 40; flips > 0; flips--) {
			sim_pm_bytes()[world_dice(g_world.pm_bytes)] ^= 1U << world_dice(8);
			g_world.mishaps[PM_BIT_FLIP]++;
		}
		scenario_work(200);
	}
	if (g_trial.driver.stopped || trial_close(false) != 0) {
		g_trial.counts.stops_for_pm++;
		return;
	}
	sim_pm_bytes()[world_dice(g_world.pm_bytes)] ^= 1U << world_dice(8);

	bool nameless =
		memcmp(sim_pm_bytes(), superblock, sizeof(superblock)) != 0 &&
		memcmp(sim_pm_bytes() + WORLD_PAGE_BYTES, superblock, sizeof(superblock)) != 0;
	int rc = trial_open();

	REQUIRE(nameless ? rc == -ESTALE : rc == 0 || rc == -EBADMSG, "%s", lwckv_last_error());
	g_trial.counts.stops_for_pm += rc != 0;
	if (rc == 0) {
		trial_adopt_version();
		trial_check_damage();
	}
}
