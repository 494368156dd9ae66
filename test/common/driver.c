/* SPDX-License-Identifier: BSD-3-Clause */

/* The mix of operations, and the writes. */

#include "common/driver.h"

#include "spdk/util.h"

void
driver_init(struct driver *driver)
{
	static uint8_t buffers[DRIVER_DEPTH][DRIVER_BUFFER_BYTES] __attribute__((aligned(4096)));

	for (uint32_t i = 0; i < DRIVER_DEPTH; i++) {
		driver->requests[i].buffer = buffers[i];
	}
}

bool
request_end(struct request *request, int rc)
{
	struct driver *driver = request->driver;

	request->busy = false;
	driver->in_flight--;
	driver->checking &= !request->checks;
	driver->timed -= request->timed;
	REQUIRE(rc == 0 || driver->deaf || (rc == -ETIME && request->at_snapshot) ||
			(driver->faulty && (rc == -EIO || rc == -EBADMSG || rc == -EROFS)),
		"error %d: %s", rc, lwckv_last_error());
	return rc == 0 && !driver->deaf;
}

static void
write_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	struct driver *driver = request->driver;

	if (request->doomed) {
		REQUIRE(rc != 0, "a check has passed with a wrong version");
		request_end(request, rc == -ECANCELED ? 0 : rc);
		return;
	}
	if (!request_end(request, rc)) {
		driver->stopped = true;
		return;
	}
	REQUIRE(result->version == request->version, "version %" PRIu64 " for %" PRIu64,
		result->version, request->version);
	for (uint32_t i = 0; i < request->entries; i++) {
		REQUIRE(request->ops[i].type != LWCKV_BATCH_ADD ||
				request->results[i].number == request->sums[i],
			"an add gives a wrong sum");
	}
	driver->deeds[DEED_CHECK_PASSED] += request->checks;
	driver->acknowledged = spdk_max(driver->acknowledged, result->version);
	driver->synced = spdk_max(driver->synced, request->synced ? result->version : 0);
	driver->durable = spdk_max(driver->durable, driver->synced);
}

uint32_t
driver_pick_key(struct driver *driver)
{
	uint32_t count = driver->model.key_count;
	uint32_t width = driver->pattern == HOT_KEYS ? 40 : count / 12 + 1;

	if (driver->pattern == SWEEP || driver->pattern == DELETE_RANGE) {
		return driver->focus++ % count;
	}
	if (driver->pattern == SERIES) {
		uint32_t length = count / 3, series = driver->focus % 3,
			 step = driver->focus++ / 3 % length;

		return series * length + (series == 0 ? length - 1 - step : step);
	}
	if (driver->pattern == UNIFORM || driver_dice(driver, 10) == 0) {
		return driver_dice(driver, count);
	}
	return (driver->focus + driver_dice(driver, width)) % count;
}

/* The larger, the rarer. Half are whole pages. */
static uint32_t
pick_mixed_size(struct driver *driver, uint32_t most)
{
	uint32_t size = 1024;

	while (size < most && driver_dice(driver, 100) < 62) {
		size *= 2;
	}
	size += driver_dice(driver, size);
	size = size > 4096 && driver_dice(driver, 2) ? size & ~4095U : size;
	return spdk_min(size, most);
}

static uint32_t
pick_size(struct driver *driver, bool alone)
{
	uint32_t dice = driver_dice(driver, 2000);
	uint32_t size = driver_dice(driver, dice < 400 ? 20 : 2 * driver->value_bytes);

	if (driver_dice(driver, 1000) < driver->mixed_permille) {
		size = pick_mixed_size(driver, alone ? driver->mixed_bytes : 3000);
	} else if (dice < 103 && alone) {
		size = driver->large_bytes >> driver_dice(driver, 2);
	}
	return driver->pattern == DELETE_RANGE || dice < 100 ||
			       driver->model.live_charge + size > driver->capacity * 95 / 100
		       ? MODEL_DELETED
		       : size;
}

static struct lwckv_batch_op
make_range_delete(struct driver *driver, bool ends_batch)
{
	struct model *model = &driver->model;
	uint32_t first = driver_pick_key(driver) % (model->key_count - 1);
	uint32_t width =
		1 +
		driver_dice(driver, driver_dice(driver, 8) == 0 ? model->key_count / 8 + 1 : 20);
	uint32_t end = spdk_min(first + width, model->key_count);
	static const uint8_t above_all[] = {[0 ... LWCKV_KEY_BYTES_MAX] = 0xff};

	model_delete_range(model, first, end, ends_batch);
	return (struct lwckv_batch_op){LWCKV_BATCH_DELETE_RANGE,
				       0,
				       NULL,
				       model->keys[first].bytes,
				       first > 0 ? model->keys[first].len : 0,
				       end < model->key_count ? model->keys[end].bytes : above_all,
				       end < model->key_count ? model->keys[end].len
							      : sizeof(above_all)};
}

static struct lwckv_batch_op
make_entry(struct driver *driver, struct request *request, uint32_t index, bool alone,
	   bool ends_batch)
{
	struct iovec *iovs = request->iovs[index];

	if (!driver->faulty && driver_dice(driver, 100) < driver->update_percent &&
	    make_update(driver, request, index, alone, ends_batch)) {
		return request->ops[index];
	}
	if (driver->rare_spacing > 0 && driver_dice(driver, driver->rare_spacing) == 0) {
		return make_range_delete(driver, ends_batch);
	}

	uint32_t key = driver_pick_key(driver), size = pick_size(driver, alone);

	if (driver->pattern == QUEUE) {
		bool tail = driver->focus++ % 2 != 0;

		key = (driver->focus / 2 +
		       (tail ? 0 : driver->capacity / 8 / driver->value_bytes)) %
		      driver->model.key_count;
		size = tail || driver->model.live_charge > driver->capacity * 95 / 100
			       ? MODEL_DELETED
			       : 3 * driver->value_bytes;
	}

	struct model_write *write = model_write(&driver->model, key, size, ends_batch);
	uint32_t split = driver_dice(driver, 2) ? driver_dice(driver, size + 1ULL) : 0;
	bool put = size != MODEL_DELETED;

	if (put) {
		iovs[0] = (struct iovec){(void *)model_value(write), split};
		iovs[1] = (struct iovec){(void *)(model_value(write) + split), size - split};
		driver->deeds[DEED_LONGEST_VALUE] += size == MODEL_VALUE_BYTES_MAX;
	}
	return (struct lwckv_batch_op){put ? LWCKV_BATCH_PUT : LWCKV_BATCH_DELETE,
				       2,
				       iovs,
				       driver->model.keys[key].bytes,
				       driver->model.keys[key].len,
				       .lifetime = put ? make_lifetime(driver, request, write) : 0};
}

static int
submit_write(struct driver *driver, struct request *request, uint32_t count)
{
	struct model *model = &driver->model;
	struct lwckv_batch_op *op = request->ops;
	uint64_t before = model->last_version;
	struct lwckv_write_opts opts;
	bool checks = count > 1 && !driver->faulty && driver_dice(driver, 3) == 0;

	request->entries = count;
	if (checks) {
		op[count] = make_check(driver, request);
	}
	for (uint32_t i = 0; i < count; i++) {
		op[i] = make_entry(driver, request, i, count == 1, i + 1 == count);
	}
	if (request->doomed) {
		model_roll_back(model, before);
	}
	request->version = model->last_version;
	request->synced = driver_dice(driver, 100) < driver->sync_percent;
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = !request->synced;
	opts.dma = driver->dma;
	opts.results = request->results;
	if (count > 1) {
		return lwckv_write_batch(driver->channel, op, count + checks, &opts, write_done,
					 request);
	}
	if (op->type == LWCKV_BATCH_EXPIRE) {
		return lwckv_expire(driver->channel, op->key, op->key_len, op->lifetime, &opts,
				    write_done, request);
	}
	opts.lifetime = op->lifetime;
	if (op->type == LWCKV_BATCH_ADD) {
		return lwckv_add(driver->channel, op->key, op->key_len, op->delta, &opts,
				 write_done, request);
	}
	if (op->type == LWCKV_BATCH_DELETE_RANGE) {
		return lwckv_delete_range(driver->channel, op->key, op->key_len, op->end,
					  op->end_len, &opts, write_done, request);
	}
	if (op->type == LWCKV_BATCH_DELETE) {
		return lwckv_delete(driver->channel, op->key, op->key_len, &opts, write_done,
				    request);
	}
	return lwckv_put(driver->channel, op->key, op->key_len, op->value, 2, &opts, write_done,
			 request);
}

static int
submit_rare(struct driver *driver, struct request *request)
{
	uint32_t dice = driver_dice(driver, 20);

	if (dice == 0) {
		return submit_compaction(driver, request);
	}
	return dice < 6 ? submit_iterator(driver, request) : submit_snapshot(driver, request);
}

static int
submit_any(struct driver *driver, struct request *request)
{
	uint32_t dice = driver_dice(driver, 1000);

	if (driver->rare_spacing > 0 && driver_dice(driver, driver->rare_spacing) == 0) {
		return submit_rare(driver, request);
	}
	if (dice < 4 || (driver->read_percent > 0 && dice < 30)) {
		return submit_scan(driver, request);
	}
	if (dice < 250 || driver_dice(driver, 100) < driver->read_percent) {
		return dice % 50 == 0 ? submit_multi_get(driver, request)
				      : submit_get(driver, request);
	}
	return submit_write(driver, request,
			    dice < 280 ? 1 + driver_dice(driver, driver->batch_max) : 1);
}

uint32_t
driver_submit(struct driver *driver, uint64_t ops)
{
	uint32_t started = 0;

	for (uint32_t i = 0;
	     i < DRIVER_DEPTH && started < ops && !driver->stopped && !driver->checking; i++) {
		struct request *request = &driver->requests[i];

		if (request->busy) {
			continue;
		}
		memset(request, 0, offsetof(struct request, version));
		request->driver = driver;
		request->busy = true;
		request->version = driver->acknowledged;
		request->time_ms = driver->time_ms += driver->timed == 0;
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
