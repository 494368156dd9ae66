/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/driver.h"

#include "spdk/util.h"

/* Returns whether there is a result to check. */
static bool
request_end(struct request *request, int rc)
{
	struct driver *driver = request->driver;

	request->busy = false;
	driver->in_flight--;
	REQUIRE(rc == 0 || driver->deaf ||
			(driver->faulty && (rc == -EIO || rc == -EBADMSG || rc == -EROFS)),
		"error %d: %s", rc, lwckv_last_error());
	return rc == 0 && !driver->deaf;
}

static void
write_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	struct driver *driver = request->driver;

	if (!request_end(request, rc)) {
		driver->stopped = true;
		return;
	}
	REQUIRE(result->version == request->version, "version %" PRIu64 " for %" PRIu64,
		result->version, request->version);
	driver->acknowledged = spdk_max(driver->acknowledged, result->version);
	driver->durable = spdk_max(driver->durable, request->synced ? result->version : 0);
}

static void
get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	struct driver *driver = request->driver;

	if (request_end(request, rc == -ENOENT ? 0 : rc)) {
		model_check_get(&driver->model, request->key, request->version,
				driver->model.last_version, rc, result, request->buffer);
		/* What a reader has seen of a write that waits for its sync must not be taken back.
		 */
		if (driver->sync_percent == 100 && !driver->faulty) {
			driver->durable = spdk_max(driver->durable, result->version);
		}
	}
}

static void
scan_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	if (request_end(request, rc)) {
		REQUIRE(result->version >= request->version, "the scan's view is stale");
		model_check_page(&request->driver->model, request->key, request->end,
				 request->items, result, request->driver->faulty);
	}
}

static uint32_t
pick_key(struct driver *driver)
{
	uint32_t count = driver->model.key_count;
	uint32_t width = driver->pattern == HOT_KEYS ? 40 : count / 12 + 1;

	if (driver->pattern == SWEEP || driver->pattern == DELETE_RANGE) {
		return driver->focus++ % count;
	}
	if (driver->pattern == UNIFORM || random_below(&driver->random, 10) == 0) {
		return random_below(&driver->random, count);
	}
	return (driver->focus + random_below(&driver->random, width)) % count;
}

static uint32_t
pick_size(struct driver *driver, bool alone)
{
	uint32_t dice = random_below(&driver->random, 2000);

	if (driver->pattern == DELETE_RANGE || dice < 100 ||
	    driver->model.live_charge > driver->capacity * 95 / 100) {
		return MODEL_DELETED;
	}
	if (dice < 103 && alone) {
		return driver->large_bytes >> random_below(&driver->random, 2);
	}
	return random_below(&driver->random, dice < 400 ? 20 : 2 * driver->value_bytes);
}

static int
submit_write(struct driver *driver, struct request *request, uint32_t count)
{
	const struct lwckv_batch_op *op = request->ops;
	struct lwckv_write_opts opts;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t key = pick_key(driver), size = pick_size(driver, count == 1);

		if (driver->pattern == QUEUE) {
			bool tail = driver->focus++ % 2 != 0;

			key = (driver->focus / 2 +
			       (tail ? 0 : driver->capacity / 8 / driver->value_bytes)) %
			      driver->model.key_count;
			size = tail || driver->model.live_charge > driver->capacity * 95 / 100
				       ? MODEL_DELETED
				       : 3 * driver->value_bytes;
		}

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
	request->synced = random_below(&driver->random, 100) < driver->sync_percent;
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = !request->synced;
	if (count > 1) {
		return lwckv_write_batch(driver->channel, op, count, &opts, write_done, request);
	}
	if (op->type == LWCKV_BATCH_DELETE) {
		return lwckv_delete(driver->channel, op->key, op->key_len, &opts, write_done,
				    request);
	}
	return lwckv_put(driver->channel, op->key, op->key_len, op->value, 2, &opts, write_done,
			 request);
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

	const struct model_key *key = &driver->model.keys[request->key];

	return lwckv_get(driver->channel, key->bytes, key->len, request->iovs[0], 2, NULL, get_done,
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
	return lwckv_scan(driver->channel, request->items,
			  1 + random_below(&driver->random, DRIVER_PAGE_ITEMS), request->buffer,
			  DRIVER_PAGE_BYTES, &opts, scan_done, request);
}

static int
submit_any(struct driver *driver, struct request *request)
{
	uint32_t dice = random_below(&driver->random, 1000);

	if (dice < 4 || (driver->read_percent > 0 && dice < 30)) {
		return submit_scan(driver, request);
	}
	if (dice < 250 || random_below(&driver->random, 100) < driver->read_percent) {
		return submit_get(driver, request);
	}
	return submit_write(driver, request,
			    dice < 280 ? 1 + random_below(&driver->random, driver->batch_max) : 1);
}

uint32_t
driver_submit(struct driver *driver, uint64_t ops)
{
	uint32_t started = 0;

	for (uint32_t i = 0; i < DRIVER_DEPTH && started < ops && !driver->stopped; i++) {
		struct request *request = &driver->requests[i];

		if (request->busy) {
			continue;
		}
		request->driver = driver;
		request->busy = true;
		request->version = driver->acknowledged;
		driver->in_flight++;
		started++;

		int rc = submit_any(driver, request);

		REQUIRE(request->busy, "a callback ran inside its call");
		if (rc != 0) {
			request_end(request, rc);
			driver->stopped = true;
		}
	}
	return started;
}
