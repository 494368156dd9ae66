/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Mixed operations, many in flight, against an ordered map. LWCKV_SEED picks another run, and
 * LWCKV_SCALE multiplies its length.
 */

#include "spdk/util.h"

#include "common/driver.h"
#include "store/rig.h"

static void
driver_run(struct driver *driver, uint64_t ops)
{
	for (time_t progress = time(NULL); ops > 0 || driver->in_flight > 0; rig_poll()) {
		uint32_t started = driver_submit(driver, ops);

		progress = started > 0 ? time(NULL) : progress;
		REQUIRE(time(NULL) - progress < 300, "the store hangs");
		ops -= started;
	}
}

static void
driver_check_all(struct driver *driver)
{
	struct request *request = driver->requests;
	struct lwckv_scan_opts opts;
	uint32_t first = 0;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	for (bool more = true; more;) {
		struct outcome page = {};

		REQUIRE(rig_wait(lwckv_scan(driver->channel, request->items, DRIVER_PAGE_ITEMS,
					    request->buffer, DRIVER_BUFFER_BYTES, &opts, rig_done,
					    &page),
				 &page) == 0,
			"%s", lwckv_last_error());
		model_check_page(&driver->model,
				 &(struct model_scan){first, driver->model.key_count},
				 request->items, &page.result, false);
		more = page.result.more;
		if (more) {
			opts.after = request->items[page.result.count - 1].key;
			opts.after_len = request->items[page.result.count - 1].key_len;
			first = model_find(&driver->model, opts.after, opts.after_len) + 1;
		}
	}
}

static void
driver_reopen(struct driver *driver, struct rig *rig, struct lwckv_stats *totals)
{
	struct lwckv_stats stats = rig_stats(rig);
	struct outcome sync = {};

	for (size_t i = 0; i < sizeof(stats) / sizeof(uint64_t); i++) {
		((uint64_t *)totals)[i] += ((uint64_t *)&stats)[i];
	}
	REQUIRE(rig_close(rig, random_below(&driver->random, 3) == 0) == 0, "%s",
		lwckv_last_error());
	if (random_below(&driver->random, 2) == 0) {
		rig_delete_bdevs(rig);
		rig_add_bdevs(rig);
	}
	REQUIRE(rig_open(rig) == 0, "%s", lwckv_last_error());
	driver->channel = rig->channel;
	rig_set_values(rig, random_below(&driver->random, 3), 0);
	REQUIRE(rig_wait(lwckv_sync(driver->channel, rig_done, &sync), &sync) == 0, "%s",
		lwckv_last_error());
	REQUIRE(sync.result.version >= driver->model.last_version,
		"versions would be issued twice");
	driver->model.last_version = sync.result.version;
}

struct workload {
	unsigned styles;
	uint32_t keys;
	uint32_t value_bytes;
	uint64_t ops;
	/* As in the driver. */
	uint32_t mixed_permille;
	uint32_t rare_spacing;
	enum lwckv_compression compression;
};

static struct driver *
driver_create(struct rig *rig, const struct workload *work)
{
	struct driver *driver = calloc(1, sizeof(*driver));
	uint64_t seed = test_setting("LWCKV_SEED", 1);

	REQUIRE(driver != NULL, "out of memory");
	driver_init(driver);
	driver->random = seed;
	model_init(&driver->model, seed, work->styles, work->keys);
	rig_init(rig);
	rig->opts.compression = work->compression;
	if (work->mixed_permille >= 100) {
		rig->opts.clock_fn = driver_clock;
		rig->opts.clock_arg = driver;
		driver->mortal_percent = 10;
		driver->lifetime_ms = 20000;
		driver->update_percent = 3;
	}
	REQUIRE(rig_create(rig) == 0, "%s", lwckv_last_error());
	driver->channel = rig->channel;
	driver->value_bytes = work->value_bytes;
	driver->mixed_permille = work->mixed_permille;
	driver->mixed_bytes = rig_info(rig).max_value_bytes;
	driver->large_bytes =
		work->mixed_permille >= 10 ? driver->mixed_bytes : LWCKV_STAGED_BYTES_MAX;
	driver->rare_spacing = work->rare_spacing;
	/* The driver's buffers are ordinary memory, which only a file can take. */
	driver->dma = !rig->given;
	driver->batch_max = DRIVER_BATCH_MAX;
	driver->sync_percent = 1;
	driver->capacity = rig_info(rig).capacity_bytes;
	return driver;
}

static struct lwckv_stats
run_model(struct rig rig, struct workload work)
{
	static const enum pattern patterns[] = {UNIFORM,  HOT_RANGE, SWEEP,	   UNIFORM,
						HOT_KEYS, HOT_RANGE, DELETE_RANGE, UNIFORM};
	struct driver *driver = driver_create(&rig, &work);
	struct lwckv_stats totals = {};

	for (uint64_t round = 0; round < SPDK_COUNTOF(patterns) * test_setting("LWCKV_SCALE", 1);
	     round++) {
		/* Sequential keys come in order first. */
		driver->pattern = round == 0 && work.styles == KEYS_SEQUENTIAL
					  ? SWEEP
					  : patterns[round % SPDK_COUNTOF(patterns)];
		driver->focus = round == 0 ? 0 : random_below(&driver->random, work.keys);
		driver_run(driver, driver->pattern == DELETE_RANGE
					   ? work.keys / 8
					   : work.ops / (SPDK_COUNTOF(patterns) - 1));
		driver_reopen(driver, &rig, &totals);
		if (round % 4 == 3) {
			driver_check_all(driver);
		}
	}

	REQUIRE(rig_flush(&rig) == 0, "%s", lwckv_last_error());

	double estimate = (double)rig_info(&rig).used_bytes / (double)driver->model.live_charge;

	printf("\n    %" PRIu64 " seals, %" PRIu64 " flushes, %" PRIu64 " push-downs, %" PRIu64
	       " balances, %" PRIu64 " rewrites, %" PRIu64 " divisions, %" PRIu64 " joins, %" PRIu64
	       " cleanings; %" PRIu64
	       "%% full, estimated at %.3f of that; write amplification %.2f ",
	       totals.seals, totals.flushes, totals.push_downs, totals.balances, totals.rewrites,
	       totals.divisions, totals.joins, totals.cleanings,
	       driver->model.live_charge * 100 / driver->capacity, estimate,
	       (double)totals.device_write_bytes / (double)totals.user_bytes);
	CU_ASSERT(totals.seals > 0 && (totals.flushes > 0) != rig.alone &&
		  totals.device_errors == 0);
	for (int deed = 0; deed < DEEDS && work.mixed_permille >= 100; deed++) {
		REQUIRE(driver->deeds[deed] > 0, "deed %d was never done", deed);
	}
	rig_fini(&rig);
	model_free(&driver->model);
	free(driver);
	return totals;
}

static void
run_two_levels(struct rig rig)
{
	struct lwckv_stats totals =
		run_model(rig, (struct workload){KEYS_RANDOM | KEYS_SEQUENTIAL | KEYS_BINARY |
							 KEYS_LONG_PREFIX,
						 450000, 1400, 1000000});

	CU_ASSERT(totals.push_downs > 0);
	CU_ASSERT(totals.balances > 0);
	CU_ASSERT(totals.divisions > 0);
}

TEST(model_two_levels_on_aio)
{
	run_two_levels((struct rig){.device_bytes = 704 * MIB});
}

TEST(model_two_levels_on_zone_block_without_pm)
{
	/* 512-byte blocks, and zones that hold less than their size, and no power of two. */
	run_two_levels((struct rig){.device_bytes = 960 * MIB,
				    .no_pm = true,
				    .block_bytes = 512,
				    .zone_capacity_bytes = 3 * MIB - 512});
}

TEST(model_sequential_keys_with_pm_in_a_file)
{
	CU_ASSERT(run_model((struct rig){.pm_on_disk = true},
			    (struct workload){KEYS_SEQUENTIAL, 100000, 1200, 200000})
			  .divisions > 0);
}

TEST(model_tiny_records)
{
	run_model((struct rig){},
		  (struct workload){KEYS_BINARY | KEYS_RANDOM, 600000, 10, 700000,
				    .rare_spacing = 100000, .compression = LWCKV_COMPRESSION_LZ4});
}

TEST(model_in_pm_alone)
{
	CU_ASSERT(run_model((struct rig){.alone = true, .pm_bytes = 32 * MIB},
			    (struct workload){KEYS_RANDOM | KEYS_BINARY, 60000, 300, 400000,
					      .rare_spacing = 10000})
			  .lazy_copies > 0);
}

TEST(model_values_of_every_size_without_pm)
{
	struct lwckv_stats totals = run_model(
		(struct rig){.no_pm = true},
		(struct workload){KEYS_RANDOM | KEYS_LONG_PREFIX, 8000, 500, 30000, 100, 400});

	CU_ASSERT(totals.values_direct > 0 && totals.values_staged > 0 &&
		  totals.replayed_records > 0);
}

TEST(model_huge_keys)
{
	run_model((struct rig){},
		  (struct workload){KEYS_HUGE, 20000, 300, 60000, .rare_spacing = 2000,
				    .compression = LWCKV_COMPRESSION_ZSTD});
}

TEST(model_few_large_zones)
{
	run_model((struct rig){.zone_bytes = 16 * MIB},
		  (struct workload){KEYS_RANDOM, 40000, 1500, 150000, 2, 10000});
}

TEST(model_values_of_every_size)
{
	struct lwckv_stats totals = run_model(
		(struct rig){}, (struct workload){KEYS_RANDOM | KEYS_SEQUENTIAL | KEYS_LONG_PREFIX,
						  8000, 500, 40000, 100, 400});

	CU_ASSERT(totals.values_direct > 0 && totals.collected_values > 0 && totals.purges > 0);
}

static void
test_model_on_a_given_drive(void)
{
	uint64_t ops = test_setting("LWCKV_DRIVE_OPS", 0);

	run_model((struct rig){.given = true},
		  (struct workload){KEYS_RANDOM | KEYS_SEQUENTIAL, spdk_min(ops / 4, 90000), 2500,
				    ops, 10, 2000});
}

/* Only the emulated machine gives one. */
__attribute__((constructor)) static void
register_model_on_a_given_drive(void)
{
	if (getenv("LWCKV_DRIVE_CONFIG") != NULL) {
		test_register(__FILE__, "model_on_a_given_drive", test_model_on_a_given_drive);
	}
}
