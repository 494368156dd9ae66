/* SPDX-License-Identifier: BSD-3-Clause */

/* What can happen only to a store with a log on a bdev. */

#include "sim/scenario.h"
#include "store/store.h"

#include "spdk/util.h"

#include "sim/drive.h"

#define MEDIA_CHANGES 24U
#define DAMAGE_TRIALS 6U
#define WITNESS_TRIES 200U

void
scenario_move_log(void)
{
	g_trial.options.durable_on_device ^= true;
	REQUIRE(lwckv_set_options(g_trial.store, &g_trial.options) == 0, "%s", lwckv_last_error());
	g_trial.counts.log_moves += g_trial.opts.pm_path != NULL && !g_world.pm_is_volatile;
}

static void
keep_a_log(void)
{
	g_trial.options.durable_on_device = true;
	REQUIRE(lwckv_set_options(g_trial.store, &g_trial.options) == 0 && trial_sync() == 0, "%s",
		lwckv_last_error());
}

/* The number on the drive of this page of the log. */
static uint32_t
log_page_number(const struct wal *wal, uint64_t page)
{
	uint32_t place;
	const struct wal_span *span = &wal->spans[wal_locate(wal, page, &place)];

	return (drive_model()->bdevs[wal->zones->index > 0].first_zone +
		zone_index(wal->zones, span->zone)) *
		       WORLD_ZONE_PAGES +
	       place;
}

/* For so many tenths of a second. */
static void
rest(uint32_t tenths)
{
	trial_await_jobs();
	g_world.haste = 20ULL * tenths;
	for (int polls = 0; polls < 500; polls++) {
		world_poll();
	}
	g_world.haste = 0;
}

/* With `last`, the page has the last write, which only the page after it tells from a torn one. */
static void
damage_log(bool last)
{
	static const enum mishap kinds[] = {DEVICE_BIT_FLIP, DEVICE_BLOCK_OVERWRITTEN,
					    DEVICE_BLOCK_UNREADABLE};
	const struct wal *wal = &g_trial.store->wal;
	enum mishap kind = kinds[world_dice(SPDK_COUNTOF(kinds))];
	uint32_t tries = 0;

	keep_a_log();
	/* An idle store would flush deletes, and so empty its log. */
	g_trial.driver.pattern = UNIFORM;
	do {
		REQUIRE(++tries < WITNESS_TRIES, "no later page ever vouches for the last write");
		trial_work(1 + world_dice(300));
		REQUIRE(trial_sync() == 0, "%s", lwckv_last_error());
		rest(15);
	} while (wal->records_end <= wal->tail || wal->witnessed < wal->records_end);

	uint32_t number = log_page_number(
		wal, wal->records_end - 1 - (last ? 0 : world_dice(wal->records_end - wal->tail)));
	uint8_t before[WORLD_PAGE_BYTES];

	trial_restart();
	memcpy(before, sim_drive_page(number), sizeof(before));
	do {
		if (kind == DEVICE_BIT_FLIP) {
			sim_drive_flip(number, log_page_used((const struct log_page *)before));
		} else {
			sim_drive_damage(kind, number);
		}
	} while (kind != DEVICE_BLOCK_UNREADABLE &&
		 memcmp(before, sim_drive_page(number), sizeof(before)) == 0);
	g_trial.counts.damaged_logs++;
	REQUIRE(trial_open() == (kind == DEVICE_BLOCK_UNREADABLE ? -EIO : -EBADMSG) &&
			strstr(lwckv_last_error(), "accept_data_loss") != NULL,
		"damage to the log has gone unnoticed: %s", lwckv_last_error());
	g_trial.opts.accept_data_loss = true;
	REQUIRE(trial_open() == 0, "%s", lwckv_last_error());
	g_trial.opts.accept_data_loss = false;
	trial_check_salvage();
	/* It empties the buffer by itself, and is then done with the damage. */
	rest(100);
	trial_restart();
	REQUIRE(trial_open() == 0, "%s", lwckv_last_error());
	trial_check_salvage();
}

void
ending_damage_log(void)
{
	damage_log(false);
}

/* No page is left to vouch for the others, but by now a commit has. */
static void
wipe_the_log(uint64_t seed)
{
	static uint32_t numbers[WORLD_ZONES_MAX * WORLD_ZONE_PAGES];
	uint32_t count = 0;

	trial_begin(seed, 100);
	keep_a_log();
	while (TAILQ_EMPTY(&g_trial.store->buffer.runs)) {
		trial_work(3);
		rest(100);
	}

	const struct wal *wal = &g_trial.store->wal;

	for (uint64_t page = wal->tail; page < wal->written; page++) {
		numbers[count++] = log_page_number(wal, page);
	}
	trial_restart();
	while (count > 0) {
		sim_drive_flip(numbers[--count], sizeof(uint32_t));
	}
	REQUIRE(trial_open() == -EBADMSG && strstr(lwckv_last_error(), "the log on bdev") != NULL,
		"the log is gone without a word: %s", lwckv_last_error());
	trial_end();
}

/* Both copies of its last commit are gone, and the log has gone on since. */
static void
lose_the_end_of_the_manifest(uint64_t seed)
{
	trial_begin(seed, 100);
	g_trial.driver.mixed_permille = g_trial.driver.rare_spacing = 0;
	g_trial.driver.value_bytes = g_trial.driver.large_bytes = 100;
	keep_a_log();
	trial_work(20);
	trial_flush();
	rest(100);

	struct manifest_place place = g_trial.store->manifest.place;

	trial_work(20);
	REQUIRE(trial_sync() == 0 && g_trial.store->manifest.place.page == place.page,
		"a commit came between");
	trial_restart();
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		sim_drive_flip(place.zones[copy] * WORLD_ZONE_PAGES + place.page - 1, 8);
	}
	REQUIRE(trial_open() == -ESTALE, "the store has gone back to an earlier commit");
	trial_end();
}

/* After a crash too, the next open may have PM or none, and a buffer of any size. */
static void
change_media(uint64_t seed)
{
	struct lwckv_store_info info;
	const char *log_bdev_name;

	trial_begin(seed, 2000);
	log_bdev_name = g_trial.opts.log_bdev_name;
	for (uint32_t i = 0; i < MEDIA_CHANGES; i++) {
		REQUIRE(trial_sync() == 0, "%s", lwckv_last_error());
		lwckv_get_info(g_trial.store, &info, sizeof(info));
		/* Its file has one size, so the log must be empty if that is another. */
		bool pm = world_dice(2), closes = !info.logged ||
						  (pm && info.pm_size_bytes != g_world.pm_bytes) ||
						  world_dice(4) == 0;

		world_plan(closes ? MISHAP_NONE : POWER_LOSS, 1 + world_dice(300));
		trial_work(1000);
		if (closes) {
			REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
			g_trial.opts.log_bdev_name = world_dice(2) ? log_bdev_name : NULL;
		}
		g_trial.options.durable_on_device = world_dice(2);
		trial_use_pm(pm, (512U << 10) + world_dice(1U << 20));
		trial_restart();
		if (!trial_try_recovery(world_dice(2) ? POWER_LOSS : MISHAP_NONE,
					1 + world_dice(100))) {
			/* A new side that was cut short looks like a damaged one. Nothing may be
			 * lost. */
			g_trial.opts.accept_data_loss = closes;
			trial_recover(MISHAP_NONE, 0);
			g_trial.opts.accept_data_loss = false;
		}
		lwckv_get_info(g_trial.store, &info, sizeof(info));
		REQUIRE(info.pm_size_bytes ==
				(g_trial.opts.pm_size_bytes | g_trial.opts.buffer_bytes),
			"the buffer has another size");
		g_trial.counts.media_changes++;
	}
	trial_end();
}

/* The writes that it was acknowledged with are in the log alone. */
static void
lose_untrusted_pm(uint64_t seed)
{
	trial_begin(seed, 2000);
	trial_work(300);
	keep_a_log();
	trial_work(300);
	world_crash(POWER_LOSS);
	trial_restart();
	sim_pm_lose();
	g_world.mishaps[PM_LOST]++;
	REQUIRE(trial_try_recovery(MISHAP_NONE, 0), "the store needs its PM");
	trial_end();
}

void
scenario_log_windows(uint64_t seed)
{
	for (uint32_t i = 0; i < DAMAGE_TRIALS; i++) {
		trial_begin(seed, 2000);
		g_world.random += i;
		damage_log(i % 2 == 0);
		trial_end();
	}
	wipe_the_log(seed);
	lose_the_end_of_the_manifest(seed);
	change_media(seed);
	lose_untrusted_pm(seed);
}
