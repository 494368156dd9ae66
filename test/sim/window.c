/* SPDX-License-Identifier: BSD-3-Clause */

/* Scenarios for the narrow windows that a life seldom finds. */

#include "sim/scenario.h"
#include "store/store.h"

#include "spdk/util.h"

#include "pm/chunk.h"
#include "sim/drive.h"
#include "value/directory.h"

#define UNSYNCED_TRIALS 12U
#define RECOVERY_EVENTS 48U
#define JOURNAL_TRIALS 150U
#define FLUSH_KEYS 16U
#define FLUSH_POLLS 3U

static void
reopen(void)
{
	REQUIRE(trial_open() == 0, "%s", lwckv_last_error());
	trial_adopt_version();
}

/* Such a table stands for records that may be lost, and the second recovery has a later mark. */
static void
crash_twice_after_unsynced_pmtables(uint64_t seed)
{
	for (uint32_t i = 0; i < UNSYNCED_TRIALS; i++) {
		scenario_begin_plainly(seed, TRIAL_KEYS_MAX, 8);
		g_world.random += i;
		trial_work(world_dice(1500));
		g_trial.driver.sync_percent = 0;
		trial_work(world_dice(1500));
		if (i % 4 != 0) {
			sim_pm_write_back_all_but_one();
		}
		trial_recover(MISHAP_NONE, 0);
		trial_recover(MISHAP_NONE, 0);
		trial_end();
	}
}

/* What is written twice loses its second copy, and then its first. */
static void
crash_ever_earlier_in_recovery(uint64_t seed)
{
	scenario_begin_plainly(seed, 100, 1000);
	for (int round = 0; round < 4; round++) {
		trial_work(100);
		for (uint32_t event = RECOVERY_EVENTS; event > 0; event--) {
			trial_restart();
			trial_try_recovery(POWER_LOSS, event);
		}
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

/* A close writes an NVDIMM's state again, and must not give damage a new checksum. */
static void
damage_the_state_before_a_close(uint64_t seed)
{
	scenario_begin_plainly(seed, 100, 100);
	trial_work(20);
	trial_await_jobs();

	/* Its two copies take turns, in the pages after the superblocks. */
	uint8_t *line = sim_pm_bytes() + (2 + g_trial.store->pm.state_turn % 2) * WORLD_PAGE_BYTES;

	/* In the count of acknowledged records, which follows the line's head of 16 bytes. */
	line[16 + offsetof(struct pm_state, mark.records) + 4] ^= 1;
	REQUIRE(trial_close(false) == 0, "%s", lwckv_last_error());
	trial_recover(MISHAP_NONE, 0);
	trial_end();
}

static void
lose_pmtables(void)
{
	struct chunk_label *labels = (void *)(sim_pm_bytes() + CHUNK_LABELS_OFFSET);
	const struct pm_superblock *superblock = (void *)sim_pm_bytes();

	for (uint32_t i = 0; i < superblock->layout.chunk_count; i++) {
		if (labels[i].kind == CHUNK_INDEX) {
			labels[i] = (struct chunk_label){};
		}
	}
}

/* New PMTables then take chunks, which a commit that is only in the page cache may have freed. */
static void
lose_power_after_a_process_crash(uint64_t seed)
{
	scenario_begin_plainly(seed, TRIAL_KEYS_MAX, 30);
	g_trial.driver.sync_percent = 0;
	for (uint32_t i = 0; i < JOURNAL_TRIALS; i++) {
		world_plan(PROCESS_CRASH, 1 + world_dice(8));
		trial_work(20000);
		trial_restart();
		lose_pmtables();
		trial_try_recovery(POWER_LOSS, 1 + world_dice(2));
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

static void
flushed(void *done, int rc, const struct lwckv_result *result)
{
	*(bool *)done = true;
}

static void
flip_key_in_pm(const struct model_key *key)
{
	uint8_t *end = sim_pm_bytes() + g_world.pm_bytes;

	/* The superblocks and the state come first. */
	for (uint8_t *at = sim_pm_bytes() + CHUNK_LABELS_OFFSET;
	     (at = memmem(at, end - at, key->bytes, key->len)) != NULL; at += key->len) {
		at[key->len - 1] ^= 0x80;
		g_world.mishaps[PM_BIT_FLIP]++;
	}
}

/* The flush has checked the next key of each of two runs, and takes more than one slice. */
static void
damage_a_key_during_its_flush(uint64_t seed, uint32_t key, uint32_t polls)
{
	const struct model *model = &g_trial.driver.model;
	bool done = false;

	scenario_begin_plainly(seed, FLUSH_KEYS, 8000);
	g_trial.options.large_value_bytes = 64U << 10;
	for (int run = 0; run < 2; run++) {
		REQUIRE(trial_close(false) == 0, "%s", lwckv_last_error());
		reopen();
		trial_work(FLUSH_KEYS);
	}
	REQUIRE(lwckv_flush(g_trial.driver.channel, flushed, &done) == 0, "%s", lwckv_last_error());
	while (polls-- > 0) {
		world_poll();
	}
	key %= model->key_count;
	flip_key_in_pm(&model->keys[key]);
	g_trial.damaged = true;
	trial_flush();
	trial_check_key(key);
	trial_end();
	REQUIRE(done, "a flush was never answered");
}

/* Most of this drive's pages hold live values. */
static void
damage_large_values(uint64_t seed)
{
	scenario_begin_plainly(seed, 100, 8000);
	trial_work(100);
	g_trial.damaged = true;
	for (int round = 0; round < 6; round++) {
		REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
		sim_drive_damage(DEVICE_BIT_FLIP, sim_drive_any_page());
		g_world.mishaps[DEVICE_BIT_FLIP]++;
		reopen();
		trial_check_damage();
	}
	trial_end();
}

/* If the page ends with a whole directory, changes each of its keys. */
static bool
flip_directory(uint8_t *page)
{
	struct directory_footer footer;
	uint32_t end = WORLD_PAGE_BYTES - sizeof(footer);

	memcpy(&footer, page + end, sizeof(footer));
	if (footer.key_bytes == 0 || footer.key_bytes > end ||
	    footer.previous_page >= WORLD_ZONE_PAGES) {
		return false;
	}
	for (uint32_t at = end - footer.key_bytes;
	     (at += sizeof(uint16_t) + directory_key(page + at).len) <= end;) {
		page[at - 1] ^= 0x80;
		g_world.mishaps[DEVICE_BIT_FLIP]++;
	}
	return true;
}

/* That costs a zone and no value, though collection meets it. */
static void
damage_directories(uint64_t seed)
{
	scenario_begin_plainly(seed, 1500, 3000);
	trial_work(2000);
	REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
	for (uint32_t tries = 0, hit = 0; tries < 10000 && hit < 2; tries++) {
		hit += flip_directory(sim_drive_page(sim_drive_any_page()));
	}
	reopen();
	for (int round = 0; round < 3; round++) {
		trial_work(2000);
		REQUIRE(trial_check_damage() == 0, "a directory has cost values");
	}
	trial_end();
}

/* The number on the drive of the page that holds this byte of the segment. */
static uint32_t
segment_page(const struct segment_info *info, uint32_t offset)
{
	const struct extent *extent = info->extents;
	uint32_t page = offset / WORLD_PAGE_BYTES;

	for (; page >= extent->pages; extent++) {
		page -= extent->pages;
	}
	return (drive_model()->bdevs[extent->device].first_zone + extent->zone) * WORLD_ZONE_PAGES +
	       extent->page + page;
}

static const struct table *
last_level(void)
{
	const struct shape *shape = &g_trial.store->manifest.shape;

	return shape->levels[shape->geometry->levels - 1].tables[0];
}

/* Collection cannot look its keys up, but their pointers are intact, and so must the values stay.
 */
static void
damage_indexes_of_pointers(uint64_t seed)
{
	struct lwckv_scan_opts tables_alone = {sizeof(tables_alone), .start = "", .start_len = 1};

	scenario_begin_plainly(seed, 400, 3000);
	trial_work(1000);
	REQUIRE(trial_compact(&tables_alone) == 0 && trial_close(true) == 0, "%s",
		lwckv_last_error());
	sim_pm_lose();
	g_trial.opts.rebuild_pm = true;
	reopen();

	for (const struct table *table = last_level(); table != NULL; table = table->next) {
		for (uint32_t i = 0; i < table->segment_count; i++) {
			const struct segment_info *info = &table->segments[i]->info;

			sim_drive_page(segment_page(
				info, info->root_offset))[info->root_offset % WORLD_PAGE_BYTES] ^=
				1;
			g_world.mishaps[DEVICE_BIT_FLIP]++;
		}
	}
	REQUIRE(trial_compact(NULL) == 0 && trial_resume(), "%s", lwckv_last_error());
	trial_end();
}

/* Jobs wait for a page that stays unreadable, until the operator deletes its keys. */
static void
delete_what_is_unreadable(uint64_t seed)
{
	struct lwckv_stats stats;

	scenario_begin_plainly(seed, 400, 500);
	trial_work(1000);
	REQUIRE(trial_compact(NULL) == 0, "%s", lwckv_last_error());

	const struct table *table = last_level();

	while (table->segment_count == 0) {
		table = table->next;
	}
	sim_drive_damage(DEVICE_BLOCK_UNREADABLE, segment_page(&table->segments[0]->info, 0));
	g_world.mishaps[DEVICE_BLOCK_UNREADABLE]++;
	g_world.haste = 100;
	trial_delete_damage();
	REQUIRE(trial_compact(NULL) == 0 && trial_resume(), "%s", lwckv_last_error());
	REQUIRE(lwckv_get_stats(g_trial.store, &stats, sizeof(stats)) == 0 &&
			stats.lost_ranges == 0,
		"deleted keys count as lost");
	trial_end();
}

/* A caller that reuses a get's buffer too early spoils its own result, and nobody else's. */
static void
scribble_on_a_get(uint64_t seed)
{
	const struct model *model = &g_trial.driver.model;
	struct iovec value = {g_trial.driver.requests[1].buffer, MODEL_VALUE_BYTES_MAX};

	scenario_begin_plainly(seed, 30, 16000);
	trial_work(100);
	trial_flush();
	for (uint32_t i = 0; i < 4 * model->key_count; i++) {
		const struct model_key *key = &model->keys[i / 4];
		bool done = false;

		REQUIRE(lwckv_get(g_trial.driver.channel, key->bytes, key->len, &value, 1, NULL,
				  flushed, &done) == 0,
			"%s", lwckv_last_error());
		while (!done) {
			world_poll();
			memset(value.iov_base, 0, 100);
		}
		REQUIRE(i % 4 < 3 || trial_check_key(i / 4), "%s", lwckv_last_error());
	}
	trial_end();
}

static bool
peek(const struct model_key *key, struct record *record)
{
	return hot_peek(&g_trial.store->buffer.hot, (struct key){key->bytes, key->len},
			(struct iovec){g_trial.driver.requests[1].buffer, MODEL_VALUE_BYTES_MAX},
			record, &g_trial.store->peeks.erased_seq);
}

/* As another thread does, for which the record may change at any moment. */
static void
peek_at_damage(uint64_t seed)
{
	const struct model *model = &g_trial.driver.model;

	scenario_begin_plainly(seed, 20, 100);
	trial_work(50);
	for (uint32_t index = 0; index < model->key_count; index++) {
		const struct model_key *key = &model->keys[index];
		struct query query = query_newest((struct key){key->bytes, key->len});
		struct finding found;
		struct record record;

		if (!trial_check_key(index) || !peek(key, &record) || record.value_bytes == 0 ||
		    buffer_find(&g_trial.store->buffer, &query, &found) != 0) {
			continue;
		}

		uint8_t *header = (uint8_t *)pm_at(&g_trial.store->pm, found.offset);
		uint8_t *bytes[] = {header + offsetof(struct record_header, seq) + 1,
				    header + sizeof(struct record_header) + key->len};

		for (size_t i = 0; i < SPDK_COUNTOF(bytes); i++) {
			*bytes[i] ^= 0x80;
			REQUIRE(!peek(key, &record), "a peek has taken a damaged record");
			*bytes[i] ^= 0x80;
		}
	}
	trial_end();
}

/* The older side ends with a clean close, so it looks as if nothing were missing. */
static void
rebuild_while_the_manifest_is_unreadable(uint64_t seed)
{
	scenario_begin_plainly(seed, 100, 500);
	REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
	reopen();
	trial_work(100);

	uint64_t generation = g_trial.store->manifest.superblock.generation;

	REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
	for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		sim_drive_damage(DEVICE_BLOCK_UNREADABLE,
				 manifest_anchor(generation, copy) * WORLD_ZONE_PAGES);
	}
	REQUIRE(trial_open() == -EIO, "%s", lwckv_last_error());
	sim_pm_lose();
	g_trial.opts.rebuild_pm = true;
	REQUIRE(trial_open() == -EIO, "a rebuild has taken the store back to an earlier close");
	trial_end();
}

static void
fail_reads_of_values(void)
{
	if (g_trial.store->fetcher.reads > 0) {
		g_world.outage = (struct outage){true, 100, 1, g_world.polls + 20000};
		g_world_on_poll = NULL;
	}
}

/* The collection's lookups have worked, and then it cannot read the values that it is to move. */
static void
fail_reads_as_values_move(uint64_t seed)
{
	scenario_begin_plainly(seed, 400, 3000);
	trial_work(1000);
	REQUIRE(trial_close(true) == 0, "%s", lwckv_last_error());
	reopen();
	g_world.haste = 10;
	g_world_on_poll = fail_reads_of_values;
	REQUIRE(trial_compact(NULL) == 0, "%s", lwckv_last_error());
	g_world_on_poll = NULL;
	REQUIRE(trial_resume(), "%s", lwckv_last_error());
	trial_end();
}

/* A queue leaves ever more tables empty, until they are joined. */
static void
crash_among_joins(uint64_t seed)
{
	uint64_t before = g_trial.counts.totals.joins;

	scenario_begin_plainly(seed, TRIAL_KEYS_MAX, 8000);
	g_trial.options.large_value_bytes = 64U << 10;
	g_trial.driver.pattern = QUEUE;
	for (uint32_t round = 0; g_trial.counts.totals.joins < before + 3; round++) {
		REQUIRE(round < 200, "tables are not joined");
		trial_work(2000);
		trial_recover(MISHAP_NONE, 0);
	}
	trial_end();
}

void
scenario_windows(uint64_t seed)
{
	crash_twice_after_unsynced_pmtables(seed);
	crash_ever_earlier_in_recovery(seed);
	peek_at_damage(seed);
	if (seed & 2 && !trial_is_logged()) {
		damage_the_state_before_a_close(seed);
	}
	if (seed % 64 == 2 && !trial_is_alone()) {
		crash_among_joins(seed);
	}
	if (trial_is_logged()) {
		scenario_log_windows(seed);
	} else if (trial_is_alone()) {
		lose_power_after_a_process_crash(seed);
	} else if (seed % 3 == 0) {
		damage_directories(seed);
		damage_indexes_of_pointers(seed);
		scribble_on_a_get(seed);
		fail_reads_as_values_move(seed);
	} else {
		damage_large_values(seed);
		delete_what_is_unreadable(seed);
		rebuild_while_the_manifest_is_unreadable(seed);
		for (uint32_t i = 0; i < FLUSH_KEYS * FLUSH_POLLS; i++) {
			damage_a_key_during_its_flush(seed, i / FLUSH_POLLS, 2 + i % FLUSH_POLLS);
		}
	}
	sim_memory_release();
}
