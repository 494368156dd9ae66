/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Mixed operations, many in flight, against an ordered map. LWCKV_SEED picks another run, and
 * LWCKV_SCALE multiplies its length.
 */

#include "spdk/util.h"

#include "common/model.h"
#include "store/rig.h"

#define DEPTH 24U
#define BATCH_MAX 24U
#define PAGE_ITEMS 300U
#define PAGE_BYTES (400U << 10)

enum pattern {
	SWEEP,
	UNIFORM,
	HOT_RANGE,
	HOT_KEYS,
	DELETE_RANGE,
	PATTERNS
};

struct request {
	struct driver *driver;
	bool busy;
	uint32_t key;
	uint32_t end;
	/* What was acknowledged when it began, or for a write the version that it must get. */
	uint64_t version;
	struct lwckv_batch_op ops[BATCH_MAX];
	struct iovec iovs[BATCH_MAX][2];
	struct lwckv_item items[PAGE_ITEMS];
	uint8_t buffer[PAGE_BYTES];
};

struct driver {
	struct rig rig;
	struct model model;
	uint64_t random;
	uint32_t value_bytes;
	enum pattern pattern;
	uint32_t focus;
	uint64_t acknowledged;
	uint64_t capacity;
	uint32_t in_flight;
	struct lwckv_stats totals;
	struct request requests[DEPTH];
};

static void
request_end(struct request *request)
{
	request->busy = false;
	request->driver->in_flight--;
}

static void
write_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	REQUIRE(rc == 0, "write: %s", lwckv_last_error());
	REQUIRE(result->version == request->version, "version %" PRIu64, result->version);
	request->driver->acknowledged = spdk_max(request->driver->acknowledged, result->version);
	request_end(request);
}

static void
get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	const struct model *model = &request->driver->model;

	model_check_get(model, request->key, request->version, model->last_version, rc, result,
			request->buffer);
	request_end(request);
}

static void
scan_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	REQUIRE(rc == 0, "scan: %s", lwckv_last_error());
	REQUIRE(result->version >= request->version, "the scan's view is stale");
	model_check_page(&request->driver->model, request->key, request->end, request->items,
			 result);
	request_end(request);
}

static uint32_t
pick_key(struct driver *driver)
{
	uint32_t count = driver->model.key_count;
	bool focused = random_below(&driver->random, 10) > 0;

	if (driver->pattern == SWEEP || driver->pattern == DELETE_RANGE) {
		return driver->focus++ % count;
	}
	if (driver->pattern == UNIFORM || !focused) {
		return random_below(&driver->random, count);
	}
	return (driver->focus +
		random_below(&driver->random, driver->pattern == HOT_KEYS ? 40 : count / 12 + 1)) %
	       count;
}

static uint32_t
pick_size(struct driver *driver)
{
	uint32_t dice = random_below(&driver->random, 2000);

	if (driver->pattern == DELETE_RANGE || dice < 100 ||
	    driver->model.live_charge > driver->capacity * 95 / 100) {
		return MODEL_DELETED;
	}
	if (dice < 102) {
		return MODEL_VALUE_BYTES_MAX - random_below(&driver->random, 3) * 30000;
	}
	return random_below(&driver->random, dice < 400 ? 20 : 2 * driver->value_bytes);
}

static int
submit_write(struct driver *driver, struct request *request, uint32_t count)
{
	struct lwckv_channel *channel = driver->rig.channel;
	const struct lwckv_batch_op *op = request->ops;
	struct lwckv_write_opts opts;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t key = pick_key(driver), size = pick_size(driver);
		const struct model_write *write =
			model_write(&driver->model, key, size, i + 1 == count);
		uint32_t split = random_below(&driver->random, size + 1ULL);
		bool put = size != MODEL_DELETED;

		if (put) {
			request->iovs[i][0] = (struct iovec){(void *)model_value(write), split};
			request->iovs[i][1] =
				(struct iovec){(void *)(model_value(write) + split), size - split};
		}
		request->ops[i] = (struct lwckv_batch_op){
			put ? LWCKV_BATCH_PUT : LWCKV_BATCH_DELETE, 2, request->iovs[i],
			driver->model.keys[key].bytes, driver->model.keys[key].len};
	}
	request->version = driver->model.last_version;
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = random_below(&driver->random, 100) > 0;
	if (count > 1) {
		return lwckv_write_batch(channel, op, count, &opts, write_done, request);
	}
	if (op->type == LWCKV_BATCH_DELETE) {
		return lwckv_delete(channel, op->key, op->key_len, &opts, write_done, request);
	}
	return lwckv_put(channel, op->key, op->key_len, op->value, 2, &opts, write_done, request);
}

static int
submit_get(struct driver *driver, struct request *request)
{
	uint32_t split = random_below(&driver->random, 2) ? MODEL_VALUE_BYTES_MAX : 100;

	request->key = random_below(&driver->random, 2)
			       ? pick_key(driver)
			       : random_below(&driver->random, driver->model.key_count);
	request->iovs[0][0] = (struct iovec){request->buffer, split};
	request->iovs[0][1] =
		(struct iovec){request->buffer + split, MODEL_VALUE_BYTES_MAX - split};
	return lwckv_get(driver->rig.channel, driver->model.keys[request->key].bytes,
			 driver->model.keys[request->key].len, request->iovs[0], 2, NULL, get_done,
			 request);
}

static int
submit_scan(struct driver *driver, struct request *request)
{
	const struct model *model = &driver->model;
	const struct model_key *key = &model->keys[request->key = pick_key(driver)];
	struct lwckv_scan_opts opts;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	opts.keys_only = random_below(&driver->random, 4) == 0;
	request->end = model->key_count;
	if (random_below(&driver->random, 3) == 0) {
		opts.prefix = key->bytes;
		opts.prefix_len = key->len - random_below(&driver->random, spdk_min(key->len, 8U));
		request->key = request->end = model_find(model, opts.prefix, opts.prefix_len);
		while (request->end < model->key_count &&
		       model->keys[request->end].len >= opts.prefix_len &&
		       memcmp(model->keys[request->end].bytes, opts.prefix, opts.prefix_len) == 0) {
			request->end++;
		}
	} else {
		uint32_t end = request->key + random_below(&driver->random, 600);

		opts.start = key->bytes;
		opts.start_len = key->len;
		if (end < model->key_count) {
			opts.end = model->keys[end].bytes;
			opts.end_len = model->keys[end].len;
			request->end = end;
		}
	}
	return lwckv_scan(driver->rig.channel, request->items,
			  1 + random_below(&driver->random, PAGE_ITEMS), request->buffer,
			  PAGE_BYTES, &opts, scan_done, request);
}

static void
driver_run(struct driver *driver, uint64_t ops)
{
	for (time_t progress = time(NULL); ops > 0 || driver->in_flight > 0; rig_poll()) {
		REQUIRE(time(NULL) - progress < 300, "the store hangs");
		for (struct request *request = driver->requests;
		     request < driver->requests + DEPTH && ops > 0; request++) {
			if (request->busy) {
				continue;
			}

			uint32_t dice = random_below(&driver->random, 1000);

			request->driver = driver;
			request->busy = true;
			request->version = driver->acknowledged;

			int rc = dice < 4 ? submit_scan(driver, request)
				 : dice < 250
					 ? submit_get(driver, request)
					 : submit_write(driver, request,
							dice < 280
								? 1 + random_below(&driver->random,
										   BATCH_MAX)
								: 1);

			REQUIRE(rc == 0 && request->busy, "%s", lwckv_last_error());
			driver->in_flight++;
			progress = time(NULL);
			ops--;
		}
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

		REQUIRE(rig_wait(lwckv_scan(driver->rig.channel, request->items, PAGE_ITEMS,
					    request->buffer, PAGE_BYTES, &opts, rig_done, &page),
				 &page) == 0,
			"%s", lwckv_last_error());
		model_check_page(&driver->model, first, driver->model.key_count, request->items,
				 &page.result);
		more = page.result.more;
		if (more) {
			opts.after = request->items[page.result.count - 1].key;
			opts.after_len = request->items[page.result.count - 1].key_len;
			first = model_find(&driver->model, opts.after, opts.after_len) + 1;
		}
	}
}

static void
driver_reopen(struct driver *driver)
{
	struct lwckv_stats stats = rig_stats(&driver->rig);
	struct outcome sync = {};

	for (size_t i = 0; i < sizeof(stats) / sizeof(uint64_t); i++) {
		((uint64_t *)&driver->totals)[i] += ((uint64_t *)&stats)[i];
	}
	REQUIRE(rig_close(&driver->rig, random_below(&driver->random, 3) == 0) == 0, "%s",
		lwckv_last_error());
	if (random_below(&driver->random, 2) == 0) {
		rig_delete_bdevs(&driver->rig);
		rig_add_bdevs(&driver->rig);
	}
	REQUIRE(rig_open(&driver->rig) == 0, "%s", lwckv_last_error());
	REQUIRE(rig_wait(lwckv_sync(driver->rig.channel, rig_done, &sync), &sync) == 0, "%s",
		lwckv_last_error());
	REQUIRE(sync.result.version >= driver->model.last_version,
		"versions would be issued twice");
	driver->model.last_version = sync.result.version;
}

static struct lwckv_stats
run_model(struct rig rig, unsigned styles, uint32_t keys, uint32_t value_bytes, uint64_t ops)
{
	static const enum pattern patterns[] = {UNIFORM,  HOT_RANGE, SWEEP,	   UNIFORM,
						HOT_KEYS, HOT_RANGE, DELETE_RANGE, UNIFORM};
	struct driver *driver = calloc(1, sizeof(*driver));
	uint64_t seed = test_setting("LWCKV_SEED", 1);

	REQUIRE(driver != NULL, "out of memory");
	driver->rig = rig;
	driver->random = seed;
	driver->value_bytes = value_bytes;
	model_init(&driver->model, seed, styles, keys);
	rig_init(&driver->rig);
	REQUIRE(rig_create(&driver->rig) == 0, "%s", lwckv_last_error());
	driver->capacity = rig_info(&driver->rig).capacity_bytes;
	for (uint64_t round = 0; round < SPDK_COUNTOF(patterns) * test_setting("LWCKV_SCALE", 1);
	     round++) {
		/* Sequential keys come in order first. */
		driver->pattern = round == 0 && styles == KEYS_SEQUENTIAL
					  ? SWEEP
					  : patterns[round % SPDK_COUNTOF(patterns)];
		driver->focus = round == 0 ? 0 : random_below(&driver->random, keys);
		driver_run(driver, driver->pattern == DELETE_RANGE
					   ? keys / 8
					   : ops / (SPDK_COUNTOF(patterns) - 1));
		driver_reopen(driver);
		if (round % 4 == 3) {
			driver_check_all(driver);
		}
	}

	struct lwckv_stats totals = driver->totals;

	REQUIRE(rig_flush(&driver->rig) == 0, "%s", lwckv_last_error());

	double estimate =
		(double)rig_info(&driver->rig).used_bytes / (double)driver->model.live_charge;

	printf("\n    %" PRIu64 " seals, %" PRIu64 " flushes, %" PRIu64 " push-downs, %" PRIu64
	       " balances, %" PRIu64 " rewrites, %" PRIu64 " divisions, %" PRIu64 " joins, %" PRIu64
	       " cleanings; %" PRIu64
	       "%% full, estimated at %.3f of that; write amplification %.2f ",
	       totals.seals, totals.flushes, totals.push_downs, totals.balances, totals.rewrites,
	       totals.divisions, totals.joins, totals.cleanings,
	       driver->model.live_charge * 100 / driver->capacity, estimate,
	       (double)totals.device_write_bytes / (double)totals.user_bytes);
	CU_ASSERT(totals.seals > 0 && totals.flushes > 0);
	rig_fini(&driver->rig);
	model_free(&driver->model);
	free(driver);
	return totals;
}

static void
run_two_levels(struct rig rig)
{
	struct lwckv_stats totals =
		run_model(rig, KEYS_RANDOM | KEYS_SEQUENTIAL | KEYS_BINARY | KEYS_LONG_PREFIX,
			  450000, 1400, 1500000);

	CU_ASSERT(totals.push_downs > 0);
	CU_ASSERT(totals.balances > 0);
	CU_ASSERT(totals.divisions > 0);
	CU_ASSERT(totals.cleanings > 0);
}

TEST(model_two_levels_on_aio)
{
	run_two_levels((struct rig){.device_bytes = 704 * MIB});
}

TEST(model_two_levels_on_zone_block)
{
	/* 512-byte blocks, and zones that hold less than their size, and no power of two. */
	run_two_levels((struct rig){.device_bytes = 960 * MIB,
				    .block_bytes = 512,
				    .zone_capacity_bytes = 3 * MIB - 512});
}

TEST(model_sequential_keys_with_pm_in_a_file)
{
	CU_ASSERT(run_model((struct rig){.pm_on_disk = true}, KEYS_SEQUENTIAL, 100000, 1200, 200000)
			  .divisions > 0);
}

TEST(model_tiny_records)
{
	run_model((struct rig){}, KEYS_BINARY | KEYS_RANDOM, 600000, 10, 1000000);
}

TEST(model_huge_keys)
{
	CU_ASSERT(run_model((struct rig){}, KEYS_HUGE, 20000, 300, 80000).rewrites > 0);
}

TEST(model_few_large_zones)
{
	CU_ASSERT(run_model((struct rig){.zone_bytes = 16 * MIB}, KEYS_RANDOM, 40000, 1500, 200000)
			  .rewrites > 0);
}
