/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/trial.h"
#include "sim/drive.h"
#include "util/clock.h"

#include "spdk/util.h"

#define TRIAL_POLLS_MAX 20000000U
#define TRIAL_RANGES_MAX 1000U

struct trial g_trial;

static struct {
	bool done;
	int rc;
	struct lwckv_result result;
} g_outcome;

static void
trial_poll(uint32_t *polls)
{
	REQUIRE(++*polls < TRIAL_POLLS_MAX, "the store hangs");
	world_poll();
}

static void
trial_closed(void *arg, int rc)
{
	g_outcome.done = true;
	g_outcome.rc = rc;
}

void
trial_done(void *arg, int rc, const struct lwckv_result *result)
{
	g_outcome.result = *result;
	trial_closed(arg, rc);
}

static void
trial_opened(void *arg, struct lwckv_store *store, int rc)
{
	g_trial.store = store;
	g_trial.driver.channel = rc == 0 ? lwckv_get_channel(store) : NULL;
	REQUIRE(rc != 0 || lwckv_set_options(store, &g_trial.options) == 0, "%s",
		lwckv_last_error());
	trial_closed(arg, rc);
}

int
trial_wait(int rc)
{
	uint32_t polls = 0;

	for (g_outcome.done = false; rc == 0 && !g_outcome.done;) {
		trial_poll(&polls);
	}
	return rc != 0 ? rc : g_outcome.rc;
}

const struct lwckv_result *
trial_result(void)
{
	return &g_outcome.result;
}

bool
trial_disturbed(void)
{
	return g_world.crashed || g_world.faulted;
}

static void
trial_choose_drive(uint64_t seed)
{
	static const uint32_t active_limits[] = {0, 6, 14};
	static const uint32_t capacities[] = {WORLD_ZONE_PAGES, WORLD_ZONE_PAGES,
					      WORLD_ZONE_PAGES - 3, 33};
	static const uint32_t conventional[] = {0, 0, 1, 3, 7};
	/* 44 zones make one level, and the others two, on one bdev or two. */
	uint32_t zones = seed & 4 || WORLD_IS_LARGE ? WORLD_ZONES_MAX : 44;
	uint32_t first = seed & 4 && !WORLD_IS_LARGE && world_dice(2) ? 32 : zones;
	struct sim_drive_model model = {.zones = zones,
					.bdevs = {{0, first, seed & 1}, {first, zones - first}}};

	model.bdevs[0].conventional_zones = conventional[world_dice(5)];
	model.bdevs[1].conventional_zones = conventional[world_dice(5)];
	model.bdevs[1].zoned = world_dice(3) > 0;
	model.capacity_pages = capacities[world_dice(WORLD_IS_LARGE ? 3 : 4)];
	/* The manifest of both takes more of smaller zones. */
	if (first < zones && model.capacity_pages < WORLD_ZONE_PAGES / 4 * 3) {
		model.bdevs[0].zones += 4;
		model.bdevs[1].first_zone += 4;
		model.bdevs[1].zones -= 4;
	}
	model.active_max = active_limits[world_dice(3)];
	model.block_bytes = world_dice(2) ? 512 : 4096;
	model.write_pages_max = (WORLD_IS_LARGE ? 32U : 4U) << world_dice(4);
	model.appends = world_dice(2);
	model.nvme = world_dice(2);
	model.boundary_pages = world_dice(3) == 0 ? 8 : 0;
	model.bdevs[first < zones].hidden_zones = g_trial.hidden_zones / (first < zones ? 3 : 1);
	sim_drive_init(&model);
	g_trial.opts.capacity_bdev_name = first < zones ? "second" : NULL;
	if (first < zones && trial_is_logged() && world_dice(3) > 0) {
		g_trial.opts.log_bdev_name = g_trial.opts.capacity_bdev_name;
		g_trial.opts.capacity_bdev_name = NULL;
		g_trial.counts.own_log_bdevs++;
	}
}

void
trial_use_pm(bool pm, uint64_t buffer_bytes)
{
	g_trial.opts.pm_path = pm ? g_trial.pm_path : NULL;
	g_trial.opts.pm_size_bytes = pm ? g_world.pm_bytes : 0;
	g_trial.opts.buffer_bytes = pm ? 0 : buffer_bytes;
	g_trial.lacked_pm |= !pm;
}

static void
trial_choose_store(uint64_t seed, bool tiny, bool life)
{
	bool alone = trial_is_alone();

	g_trial.opts.name = g_trial.opts.bdev_name = "sim";
	g_trial.opts.clock_fn = driver_clock;
	g_trial.opts.clock_arg = &g_trial.driver;
	g_trial.opts.core_mask = world_dice(2) ? "workers" : NULL;
	g_trial.opts.compression = world_dice(4) == 0 ? 1 + world_dice(2) : LWCKV_COMPRESSION_NONE;
	/* Tiny records in a larger PM make many PMTables. */
	g_world.pm_bytes = (alone && life) || WORLD_IS_LARGE ? WORLD_PM_BYTES_MAX
			   : tiny || alone		     ? 2U << 20
							     : 512U << 10;
	/* A log backs DRAM, volatile PM, or PM that the operator does not trust. */
	uint32_t backed = trial_is_logged() ? 1 + world_dice(4) : 0;

	g_world.pm_is_volatile = backed == 3;
	g_trial.pm_path = sim_pm_init(seed & 2 || g_world.pm_is_volatile);
	g_trial.lacked_pm = false;
	trial_use_pm(backed != 1 && backed != 2, g_world.pm_bytes);
	g_trial.opts.zone_size_bytes = WORLD_ZONE_BYTES;
	if (alone) {
		g_trial.opts.bdev_name = g_trial.opts.capacity_bdev_name = NULL;
		g_trial.opts.zone_size_bytes = g_trial.opts.compression = 0;
	}
	g_trial.options = (struct lwckv_options){
		.opts_size = sizeof(g_trial.options),
		.value_path = world_dice(3),
		.large_value_bytes = world_dice(2) ? 2048 : 0,
		.background_bytes_per_sec = world_dice(8) == 0 ? 16U << 20 : 0,
		.durable_on_device = backed == 4,
	};
}

/* Returns the mean of what a key counts for. */
static uint32_t
trial_choose_load(uint64_t seed, bool tiny, bool life, bool huge_keys, uint64_t value_bytes_max)
{
	struct driver *driver = &g_trial.driver;
	bool mixed = !tiny && !huge_keys && !trial_is_alone() && (world_dice(2) || WORLD_IS_LARGE);

	driver->random = random_next(&g_world.random);
	driver->value_bytes = huge_keys ? 2000 : tiny ? 8 : world_dice(4) == 0 ? 60 : 1000;
	driver->large_bytes = tiny ? 500 : WORLD_IS_LARGE ? MODEL_VALUE_BYTES_MAX : 24000;
	driver->mixed_permille = !mixed ? 0 : life ? 20U << world_dice(6) : 30;
	driver->mixed_bytes =
		(uint32_t)(life ? value_bytes_max : spdk_min(value_bytes_max, 150000U));
	driver->batch_max = huge_keys ? 3 : 8;
	driver->sync_percent = world_dice(3) == 0 ? 2 : 100;
	driver->rare_spacing = world_dice(3) == 0 ? 0 : life ? 100U << world_dice(4) : 60;
	driver->dma = world_dice(2);
	driver->fallible = true;
	driver->mortal_percent = seed % 3 == 0 ? 0 : world_dice(4) == 0 ? 100 : 30;
	driver->lifetime_ms = (life ? 2000U : 50U) << world_dice(6);
	driver->update_percent = world_dice(2) ? 0 : 3;
	driver->pattern = UNIFORM;
	return (huge_keys ? 8000 : WORLD_IS_LARGE ? 20000 : 900) + driver->mixed_permille * 10;
}

void
trial_begin(uint64_t seed, uint32_t keys_max)
{
	struct driver *driver = &g_trial.driver;
	bool life = keys_max == TRIAL_KEYS_MAX, tiny = seed % 9 == 4 && life && !WORLD_IS_LARGE;
	struct lwckv_store_info info;

	g_world.random = g_trial.seed = seed;
	g_world.events = g_world.polls = 0;
	lwckv_store_opts_init(&g_trial.opts, sizeof(g_trial.opts));
	trial_choose_drive(seed);
	trial_choose_store(seed, tiny, life);
	g_trial.flushed = g_trial.bookmark = 0;
	driver->time_ms = 1800000000000;
	g_trial.damaged = g_world.power_lost = false;
	memset(driver, 0, offsetof(struct driver, requests));
	driver_init(driver);
	REQUIRE(trial_wait(lwckv_create_store(&g_trial.opts, trial_opened, NULL)) == 0, "%s",
		lwckv_last_error());
	lwckv_get_info(g_trial.store, &info, sizeof(info));
	driver->capacity = info.capacity_bytes;

	/* The bounds of their tables make the manifest outgrow a zone. */
	bool huge_keys = seed % 11 == 3 && !trial_is_alone() && !tiny && life && !WORLD_IS_LARGE;
	g_trial.huge_keys = huge_keys;

	uint32_t key_charge = trial_choose_load(seed, tiny, life, huge_keys, info.max_value_bytes);

	model_init(&driver->model, seed, huge_keys ? KEYS_HUGE : 1 + world_dice(15),
		   spdk_min(keys_max, info.capacity_bytes / key_charge));
}

void
trial_end(void)
{
	if (g_trial.store != NULL) {
		trial_close(false);
	}
	world_reboot();
	model_free(&g_trial.driver.model);
}

int
trial_open(void)
{
	return trial_wait(lwckv_open_store(&g_trial.opts, trial_opened, NULL));
}

int
trial_close(bool flush)
{
	struct lwckv_close_opts opts;
	struct lwckv_stats stats;

	if (lwckv_get_stats(g_trial.store, &stats, sizeof(stats)) == 0) {
		for (size_t i = 0; i < sizeof(stats) / sizeof(uint64_t); i++) {
			((uint64_t *)&g_trial.counts.totals)[i] += ((uint64_t *)&stats)[i];
		}
	}
	lwckv_close_opts_init(&opts, sizeof(opts));
	opts.flush = flush;
	g_trial.driver.deaf = g_world.crashed;

	int rc = trial_wait(lwckv_close_store(g_trial.store, &opts, trial_closed, NULL));

	if (rc == 0 && !trial_disturbed()) {
		g_trial.driver.durable = g_trial.driver.acknowledged;
	}
	lwckv_put_channel(g_trial.driver.channel);
	g_trial.store = NULL;
	return rc;
}

int
trial_flush(void)
{
	int rc = trial_wait(lwckv_flush(g_trial.driver.channel, trial_done, NULL));

	REQUIRE(rc == 0 || trial_disturbed() || g_trial.damaged, "%s", lwckv_last_error());
	if (rc == 0 && !g_world.crashed) {
		g_trial.flushed = g_trial.driver.durable = g_trial.driver.acknowledged;
	}
	return rc;
}

int
trial_sync(void)
{
	return trial_wait(lwckv_sync(g_trial.driver.channel, trial_done, NULL));
}

void
trial_advance_version(void)
{
	struct driver *driver = &g_trial.driver;
	uint64_t version = driver->model.last_version + (1ULL << (20 + world_dice(36)));
	int rc = trial_wait(lwckv_advance_version(driver->channel, version, trial_done, NULL));

	REQUIRE(rc == 0 || trial_disturbed(), "%s", lwckv_last_error());
	driver->stopped |= rc != 0;
	if (rc == 0 && !g_world.crashed) {
		driver->acknowledged = driver->synced = driver->durable = version;
		driver->model.last_version = version;
		g_trial.counts.advances++;
	}
}

void
world_on_mishap(void)
{
	g_trial.driver.deaf = g_world.crashed;
	g_trial.driver.faulty = true;
}

void
trial_work(uint32_t ops)
{
	struct driver *driver = &g_trial.driver;

	driver->faulty = g_trial.damaged || g_world.faulted;
	for (uint32_t polls = 0;
	     !g_world.crashed && ((ops > 0 && !driver->stopped) || driver->in_flight > 0);) {
		uint32_t burst = 1 + world_dice(DRIVER_DEPTH);

		ops -= driver_submit(driver, spdk_min(ops, burst));
		trial_poll(&polls);
	}
}

void
trial_restart(void)
{
	world_crash(world_dice(4) == 0 ? PROCESS_CRASH : POWER_LOSS);
	if (g_trial.store != NULL) {
		trial_close(false);
	}
	world_reboot();
	g_trial.driver.time_ms += CLOCK_LEASE_MS;
	g_trial.driver.deaf = g_trial.driver.stopped = false;
}

/* Gives the version of each key, or 0. Checks the values of those that the model knows. */
static bool
trial_read_all(uint64_t *versions)
{
	const struct model *model = &g_trial.driver.model;
	struct request *request = g_trial.driver.requests;
	struct lwckv_scan_opts opts;

	memset(versions, 0, model->key_count * sizeof(*versions));
	lwckv_scan_opts_init(&opts, sizeof(opts));
	for (uint32_t key = 0;;) {
		int rc = trial_wait(lwckv_scan(g_trial.driver.channel, request->items,
					       DRIVER_PAGE_ITEMS, request->buffer,
					       DRIVER_BUFFER_BYTES, &opts, trial_done, NULL));

		if (g_world.crashed || (rc != 0 && g_world.faulted)) {
			return false;
		}
		REQUIRE(rc == 0, "%s", lwckv_last_error());
		for (const struct lwckv_item *item = request->items;
		     item < request->items + g_outcome.result.count; item++) {
			while (key < model->key_count &&
			       test_compare(model->keys[key].bytes, model->keys[key].len, item->key,
					    item->key_len) != 0) {
				key++;
			}
			REQUIRE(key < model->key_count,
				"a key was never written, or is out of order");

			const struct model_write *write = model_at(model, key, item->version);

			REQUIRE(write->version == item->version &&
					write->expires_ms == item->expires_at_ms &&
					write->size == item->value_len &&
					memcmp(item->value, model_value(write), write->size) == 0,
				"key %u has version %" PRIu64 ", which it never had or had lost",
				key, item->version);
			versions[key++] = item->version;
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
		if (!g_outcome.result.more) {
			return true;
		}
	}
}

static bool
trial_matches(const struct model *model, const uint64_t *versions, uint32_t key)
{
	const struct model_write *write = &model->writes[model->keys[key].newest];

	return versions[key] == (model_is_live(write, g_trial.driver.time_ms) ? write->version : 0);
}

/* Returns false if another mishap came first. */
static bool
trial_check_recovery(void)
{
	static uint64_t versions[TRIAL_KEYS_MAX];
	struct driver *driver = &g_trial.driver;
	struct model *model = &driver->model;
	bool on_dax = g_trial.seed & 2 && !trial_is_logged();
	bool keeps_nosync = g_world.power_lost ? on_dax : !g_trial.lacked_pm;
	uint64_t promised = keeps_nosync ? driver->acknowledged : driver->durable;
	uint32_t mismatches = 0;

	if (!trial_read_all(versions)) {
		return false;
	}
	for (uint32_t key = 0; key < model->key_count; key++) {
		mismatches += !trial_matches(model, versions, key);
	}
	for (;;) {
		const struct model_write *last = &model->writes[model->write_count - 1];
		uint32_t key = last->key;

		if (mismatches == 0 && (last->ends_batch || last->version == 0)) {
			break;
		}
		REQUIRE(last->version > promised,
			"%u keys are wrong, at best, with the writes up to %" PRIu64, mismatches,
			promised);
		mismatches -= !trial_matches(model, versions, key);
		model_pop(model);
		mismatches += !trial_matches(model, versions, key);
	}
	/* The scan's view is the last version issued so far. */
	REQUIRE(g_outcome.result.version >= driver->acknowledged,
		"a version would be issued twice");
	driver->acknowledged = driver->synced = driver->durable = model->last_version =
		g_outcome.result.version;
	g_world.power_lost = false;
	g_trial.lacked_pm = g_trial.opts.pm_path == NULL;
	g_trial.counts.recoveries++;
	return true;
}

bool
trial_resume(void)
{
	struct lwckv_store_info info = {.state = LWCKV_STATE_READ_ONLY};
	uint32_t polls = 0;

	/* A failure that the store has yet to hear of would come in the way. */
	g_world.faulted = false;
	for (uint32_t online = 0; online < 200 && !trial_disturbed();
	     online = info.state == LWCKV_STATE_ONLINE ? online + 1 : 0) {
		trial_poll(&polls);
		lwckv_get_info(g_trial.store, &info, sizeof(info));
	}
	g_world.haste = 0;
	if (trial_disturbed() || trial_sync() != 0 || trial_disturbed() ||
	    !trial_check_recovery()) {
		return false;
	}
	g_trial.counts.resumes += g_trial.driver.stopped;
	g_trial.driver.stopped = false;
	return !trial_disturbed();
}

int
trial_compact(const struct lwckv_scan_opts *opts)
{
	return trial_wait(lwckv_compact(g_trial.driver.channel, opts, trial_done, NULL));
}

void
trial_give_up(uint32_t zone)
{
	const struct sim_bdev_model *bdev = drive_bdev_of(zone);

	/* No job reads the log's bdev. */
	if (bdev->first_zone > 0 && g_trial.opts.capacity_bdev_name == NULL) {
		return;
	}
	REQUIRE(trial_wait(lwckv_give_up_zone(g_trial.driver.channel, bdev->first_zone > 0,
					      zone - bdev->first_zone, trial_done, NULL)) == 0,
		"%s", lwckv_last_error());
}

void
trial_adopt_version(void)
{
	REQUIRE(trial_sync() == 0, "%s", lwckv_last_error());
	g_trial.driver.model.last_version = g_outcome.result.version;
}

static bool
trial_ranges_hold(const struct lwckv_range *ranges, uint32_t count, const struct model_key *key)
{
	for (const struct lwckv_range *range = ranges; range < ranges + count; range++) {
		if (test_compare(key->bytes, key->len, range->start, range->start_len) >= 0 &&
		    (range->end_len == 0 ||
		     test_compare(key->bytes, key->len, range->end, range->end_len) < 0)) {
			return true;
		}
	}
	return false;
}

void
trial_await_jobs(void)
{
	struct lwckv_stats stats;

	for (uint32_t polls = 0, idle = 0; idle < 10;
	     idle = stats.jobs_running == 0 ? idle + 1 : 0) {
		trial_poll(&polls);
		REQUIRE(lwckv_get_stats(g_trial.store, &stats, sizeof(stats)) == 0, "%s",
			lwckv_last_error());
	}
}

bool
trial_check_key(uint32_t index)
{
	struct driver *driver = &g_trial.driver;
	const struct model *model = &driver->model;
	const struct model_key *key = &model->keys[index];
	struct iovec value = {driver->requests[0].buffer, MODEL_VALUE_BYTES_MAX};
	int rc = trial_wait(lwckv_get(driver->channel, key->bytes, key->len, &value, 1, NULL,
				      trial_done, NULL));

	if (rc == -EBADMSG || rc == -EIO) {
		g_trial.counts.refused_gets++;
		return false;
	}
	model_check_get(model, &(struct model_get){index, 0, MODEL_VALUE_BYTES_MAX, value.iov_base},
			driver->acknowledged, model->last_version, rc, &g_outcome.result);
	return true;
}

static bool
trial_gaps_hold(const struct lwckv_gaps *gaps, const struct model_key *key)
{
	for (const struct lwckv_gap *gap = gaps->ranges; gap < gaps->ranges + gaps->count; gap++) {
		struct lwckv_range range = {gap->start, gap->start_len, gap->end, gap->end_len};

		if (trial_ranges_hold(&range, 1, key)) {
			return true;
		}
	}
	return false;
}

/* A scan that goes past damage gives no old value, and leaves out only keys that it names. */
static void
trial_check_gaps(bool reverse)
{
	static struct lwckv_gaps gaps;
	static uint64_t versions[TRIAL_KEYS_MAX];
	const struct model *model = &g_trial.driver.model;
	struct request *request = g_trial.driver.requests;
	struct lwckv_scan_opts opts = {sizeof(opts), .reverse = reverse, .gaps = &gaps};

	gaps.count = 0;
	memset(versions, 0, sizeof(versions));
	do {
		REQUIRE(trial_wait(lwckv_scan(g_trial.driver.channel, request->items,
					      1 + world_dice(world_dice(4) ? DRIVER_PAGE_ITEMS : 1),
					      request->buffer, DRIVER_BUFFER_BYTES, &opts,
					      trial_done, NULL)) == 0,
			"%s", lwckv_last_error());
		REQUIRE(g_outcome.result.count > 0 || !g_outcome.result.more, "a page is empty");
		for (const struct lwckv_item *item = request->items;
		     item < request->items + g_outcome.result.count; item++) {
			uint32_t key = model_find(model, item->key, item->key_len);
			const struct model_write *write = &model->writes[model->keys[key].newest];

			REQUIRE(versions[key] == 0 && write->version == item->version &&
					write->size == item->value_len &&
					memcmp(item->value, model_value(write), write->size) == 0,
				"a scan past damage gives key %u wrong, or twice", key);
			versions[key] = item->version;
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
	} while (g_outcome.result.more);
	for (uint32_t key = 0; key < model->key_count; key++) {
		REQUIRE(trial_matches(model, versions, key) ||
				trial_gaps_hold(&gaps, &model->keys[key]),
			"a scan has left out key %u without a word", key);
	}
	g_trial.counts.gaps += gaps.count;
}

/* In pages of any size. Returns the count. */
static uint32_t
trial_verify(struct lwckv_range *ranges)
{
	struct lwckv_scan_opts opts = {sizeof(opts)};
	uint8_t *keys = g_trial.driver.requests[1].buffer, *end = keys + DRIVER_BUFFER_BYTES;
	uint32_t count = 0, page = world_dice(2) ? TRIAL_RANGES_MAX / 2 : 1 + world_dice(3);

	do {
		REQUIRE(count < TRIAL_RANGES_MAX, "too many ranges");
		page = spdk_min(page, TRIAL_RANGES_MAX - count);
		REQUIRE(trial_wait(lwckv_verify(g_trial.driver.channel, ranges + count, page, keys,
						end - keys, &opts, trial_done, NULL)) == 0,
			"%s", lwckv_last_error());
		for (uint32_t i = 0; i < g_outcome.result.count; i++, count++) {
			opts.start = ranges[count].end;
			opts.start_len = ranges[count].end_len;
			keys = spdk_max(keys,
					(uint8_t *)ranges[count].start + ranges[count].start_len);
			keys = spdk_max(keys, (uint8_t *)ranges[count].end + ranges[count].end_len);
		}
	} while (g_outcome.result.more);
	return count;
}

uint32_t
trial_check_damage(void)
{
	const struct model *model = &g_trial.driver.model;
	struct lwckv_range ranges[TRIAL_RANGES_MAX];
	uint32_t errors = 0;

	/* A job that meets the damage widens it to a lost range, so let them end first. */
	trial_await_jobs();
	uint32_t range_count = trial_verify(ranges);

	for (uint32_t index = 0; index < model->key_count; index++) {
		if (!trial_check_key(index)) {
			REQUIRE(trial_ranges_hold(ranges, range_count, &model->keys[index]),
				"verify missed key %u: %s", index, lwckv_last_error());
			errors++;
		}
	}
	if (range_count > 0) {
		trial_check_gaps(world_dice(2));
	}
	return errors;
}

void
trial_delete_damage(void)
{
	static const uint8_t above_all[] = {[0 ... LWCKV_KEY_BYTES_MAX] = 0xff};
	struct driver *driver = &g_trial.driver;
	struct model *model = &driver->model;
	struct lwckv_range range;

	REQUIRE(trial_wait(lwckv_verify(driver->channel, &range, 1, driver->requests[1].buffer,
					DRIVER_PAGE_BYTES, NULL, trial_done, NULL)) == 0 &&
			g_outcome.result.count == 1 && range.unreadable,
		"%s", lwckv_last_error());
	if (range.end_len == 0) {
		range.end = above_all;
		range.end_len = sizeof(above_all);
	}
	model_delete_range(model, model_find(model, range.start, range.start_len),
			   model_find(model, range.end, range.end_len), true);
	REQUIRE(trial_wait(lwckv_delete_range(driver->channel, range.start, range.start_len,
					      range.end, range.end_len, NULL, trial_done, NULL)) ==
			0,
		"%s", lwckv_last_error());
	driver->acknowledged = g_outcome.result.version;
}

void
trial_recover(enum mishap mishap, uint32_t event)
{
	for (;; mishap = world_dice(2) ? trial_any_mishap() : MISHAP_NONE,
		event = 1 + world_dice(30)) {
		trial_restart();
		if (trial_try_recovery(mishap, event)) {
			return;
		}
	}
}

bool
trial_try_recovery(enum mishap mishap, uint32_t event)
{
	world_plan(mishap, event);

	int rc = trial_open();

	REQUIRE(rc == 0 || trial_disturbed(), "open: %s", lwckv_last_error());
	g_trial.reached = g_world.planned == MISHAP_NONE;
	world_plan(MISHAP_NONE, 0);
	return rc == 0 && !g_world.faulted && trial_check_recovery();
}

enum mishap
trial_any_mishap(void)
{
	return world_dice(3) > 0 ? POWER_LOSS + (world_dice(4) == 0)
				 : READ_ERROR + world_dice(ZONE_READ_ONLY - READ_ERROR + 1);
}

void
trial_copy(bool save)
{
	static struct driver saved;
	struct driver *driver = &g_trial.driver;

	world_copy(save);
	if (save) {
		memcpy(&saved, driver, offsetof(struct driver, requests));
	} else {
		/* Nothing was written since, so the model has only been taken back. */
		model_roll_forward(&driver->model, saved.model.write_count);
		memcpy(driver, &saved, offsetof(struct driver, requests));
	}
}

void
trial_read_blindly(void)
{
	struct driver *driver = &g_trial.driver;
	struct request *request = driver->requests;
	struct iovec value = {request->buffer, MODEL_VALUE_BYTES_MAX};
	struct lwckv_range ranges[8];
	struct lwckv_scan_opts opts;

	trial_wait(lwckv_verify(driver->channel, ranges, SPDK_COUNTOF(ranges), request->buffer,
				DRIVER_PAGE_BYTES, NULL, trial_done, NULL));
	lwckv_scan_opts_init(&opts, sizeof(opts));
	for (uint32_t index = 0; index < driver->model.key_count; index += 16) {
		const struct model_key *key = &driver->model.keys[index];

		trial_wait(lwckv_get(driver->channel, key->bytes, key->len, &value, 1, NULL,
				     trial_done, NULL));
		opts.start = key->bytes;
		opts.start_len = key->len;
		opts.reverse = index % 512 == 32;
		if (index % 512 == 16 || opts.reverse) {
			trial_wait(lwckv_scan(driver->channel, request->items, 100, request->buffer,
					      DRIVER_PAGE_BYTES, &opts, trial_done, NULL));
		}
	}
}

void
trial_check_salvage(void)
{
	static uint64_t versions[TRIAL_KEYS_MAX];
	const struct model *model = &g_trial.driver.model;

	REQUIRE(trial_read_all(versions), "the salvaged store cannot be read");
	REQUIRE(g_outcome.result.version >= model->last_version, "a version would be issued twice");
	for (uint32_t key = 0; key < model->key_count; key++) {
		const struct model_write *write = model_at(model, key, UINT64_MAX);

		while (versions[key] !=
		       (model_is_live(write, g_trial.driver.time_ms) ? write->version : 0)) {
			REQUIRE(write->version > g_trial.flushed,
				"key %u is older than the last flush", key);
			write = &model->writes[write->older];
		}
	}
}
