/* SPDX-License-Identifier: BSD-3-Clause */

/* The driver's operations that change no key. */

#include "common/driver.h"

#include "spdk/util.h"

/* Returns its id, or 0 for the present. */
static uint64_t
pick_snapshot(struct driver *driver, struct request *request)
{
	uint32_t slot = driver_dice(driver, 2UL * DRIVER_SNAPSHOTS);

	request->at_snapshot = slot < DRIVER_SNAPSHOTS && driver->snapshots[slot].id != 0;
	if (!request->at_snapshot) {
		return 0;
	}
	request->version = driver->snapshots[slot].version;
	request->time_ms = driver->snapshots[slot].time_ms;
	return driver->snapshots[slot].id;
}

/* A store in which nothing can expire need not say. */
static void
check_time(const struct request *request, const struct lwckv_result *result)
{
	const struct driver *driver = request->driver;

	REQUIRE(driver->mortal_percent == 0 || result->time_ms == 0 || request->time_ms == 0 ||
			(result->time_ms >= request->time_ms &&
			 result->time_ms <=
				 (request->at_snapshot ? request->time_ms : driver->time_ms)),
		"a read sees the time %" PRIu64 ", and began at %" PRIu64, result->time_ms,
		request->time_ms);
}

static void
check_get(struct request *request, const struct model_get *get, int rc,
	  const struct lwckv_result *result)
{
	struct driver *driver = request->driver;

	model_check_get(&driver->model, get, request->version,
			request->at_snapshot ? request->version : driver->model.last_version, rc,
			result);
	check_time(request, result);
	driver->deeds[DEED_EXPIRED_READ] +=
		rc == -ENOENT &&
		model_at(&driver->model, get->key, request->version)->expires_ms != 0;
	driver->deeds[DEED_SNAPSHOT_READ] += request->at_snapshot;
	driver->deeds[DEED_PARTIAL_READ] +=
		get->offset > 0 && result->size > get->offset + get->bytes;
	/* What a reader has seen of a write that waits for its sync must not be taken back. */
	if (driver->sync_percent == 100 && !driver->faulty) {
		driver->durable = spdk_max(driver->durable, result->version);
	}
}

static void
get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	if (request_end(request, rc == -ENOENT ? 0 : rc)) {
		check_get(request, request->gets, rc, result);
	}
}

static uint32_t
pick_read_key(struct driver *driver)
{
	return driver_dice(driver, 2) ? driver_pick_key(driver)
				      : driver_dice(driver, driver->model.key_count);
}

int
submit_get(struct driver *driver, struct request *request)
{
	const struct model *model = &driver->model;
	struct model_get *get = request->gets;
	struct lwckv_read_opts opts;

	*get = (struct model_get){pick_read_key(driver), 0, MODEL_VALUE_BYTES_MAX, request->buffer};

	const struct model_key *key = &model->keys[get->key];
	uint32_t size = model->writes[key->newest].size % MODEL_DELETED;

	if (driver_dice(driver, 4) == 0) {
		get->offset =
			driver_dice(driver, size + 2) & (driver_dice(driver, 2) ? ~4095U : ~0U);
		get->bytes = driver_dice(driver, size + 2);
	}

	uint32_t split = driver_dice(driver, 2) ? get->bytes : spdk_min(get->bytes, 100);

	request->iovs[0][0] = (struct iovec){request->buffer, split};
	request->iovs[0][1] = (struct iovec){request->buffer + split, get->bytes - split};
	lwckv_read_opts_init(&opts, sizeof(opts));
	opts.offset = get->offset;
	opts.dma = driver->dma;
	opts.snapshot = pick_snapshot(driver, request);
	return lwckv_get(driver->channel, key->bytes, key->len, request->iovs[0], 2, &opts,
			 get_done, request);
}

static void
multi_get_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	if (!request_end(request, rc)) {
		return;
	}
	/* All are of one moment. */
	REQUIRE(request->at_snapshot || result->version >= request->version,
		"the multi-get is stale");
	for (uint32_t i = 0; i < DRIVER_MULTI_GETS; i++) {
		const struct lwckv_get_op *op = &request->get_ops[i];
		uint64_t version = request->at_snapshot ? request->version : result->version;

		model_check_get(&request->driver->model, &request->gets[i], version, version,
				op->rc,
				&(struct lwckv_result){op->version, op->size,
						       .expires_at_ms = op->expires_at_ms,
						       .time_ms = result->time_ms});
	}
	request->driver->deeds[DEED_MULTI_GET]++;
}

int
submit_multi_get(struct driver *driver, struct request *request)
{
	const uint32_t bytes = DRIVER_PAGE_BYTES / DRIVER_MULTI_GETS;
	struct lwckv_read_opts opts;

	for (uint32_t i = 0; i < DRIVER_MULTI_GETS; i++) {
		uint8_t *buffer = request->buffer + (size_t)i * bytes;

		request->gets[i] = (struct model_get){pick_read_key(driver), 0, bytes, buffer};
		request->iovs[i][0] = (struct iovec){buffer, bytes};

		const struct model_key *key = &driver->model.keys[request->gets[i].key];

		request->get_ops[i] =
			(struct lwckv_get_op){key->bytes, key->len, request->iovs[i], 1};
	}
	lwckv_read_opts_init(&opts, sizeof(opts));
	opts.snapshot = pick_snapshot(driver, request);
	return lwckv_multi_get(driver->channel, request->get_ops, DRIVER_MULTI_GETS, &opts,
			       multi_get_done, request);
}

static void
check_page(struct request *request, const struct lwckv_result *result)
{
	struct driver *driver = request->driver;

	REQUIRE(request->at_snapshot ? result->version == request->version
				     : result->version >= request->version,
		"the scan's view is wrong");
	check_time(request, result);
	model_check_page(&driver->model, &request->scan, request->items, result, driver->faulty);
	driver->deeds[DEED_SNAPSHOT_READ] += request->at_snapshot;
	driver->deeds[DEED_REVERSE_SCAN] += request->scan.reverse;
}

static void
scan_done(void *arg, int rc, const struct lwckv_result *result)
{
	if (request_end(arg, rc)) {
		check_page(arg, result);
	}
}

static void
pick_range(struct driver *driver, struct model_scan *scan, struct lwckv_scan_opts *opts)
{
	const struct model *model = &driver->model;

	*scan = (struct model_scan){driver_pick_key(driver), model->key_count,
				    driver_dice(driver, 3) == 0};

	const struct model_key *key = &model->keys[scan->first];

	lwckv_scan_opts_init(opts, sizeof(*opts));
	opts->keys_only = driver_dice(driver, 4) == 0;
	opts->reverse = scan->reverse;
	if (driver_dice(driver, 3) == 0) {
		opts->prefix = key->bytes;
		opts->prefix_len = key->len - driver_dice(driver, spdk_min(key->len, 8U));
		scan->first = scan->end = model_find(model, opts->prefix, opts->prefix_len);
		while (scan->end < model->key_count &&
		       model->keys[scan->end].len >= opts->prefix_len &&
		       memcmp(model->keys[scan->end].bytes, opts->prefix, opts->prefix_len) == 0) {
			scan->end++;
		}
		return;
	}

	uint32_t end = scan->first + driver_dice(driver, 600);

	opts->start = key->bytes;
	opts->start_len = key->len;
	if (end < model->key_count) {
		opts->end = model->keys[end].bytes;
		opts->end_len = model->keys[end].len;
		scan->end = end;
	}
}

int
submit_scan(struct driver *driver, struct request *request)
{
	struct lwckv_scan_opts opts;

	pick_range(driver, &request->scan, &opts);
	opts.snapshot = pick_snapshot(driver, request);
	return lwckv_scan(driver->channel, request->items,
			  1 + driver_dice(driver, DRIVER_PAGE_ITEMS), request->buffer,
			  spdk_max(DRIVER_PAGE_BYTES, driver->mixed_bytes + LWCKV_KEY_BYTES_MAX),
			  &opts, scan_done, request);
}

/* The rest of the range starts with this key, or after it. */
static void
iterator_narrow(struct model_scan *scan, uint32_t key, bool after)
{
	if (scan->reverse) {
		scan->end = spdk_min(scan->end, key + !after);
	} else {
		scan->first = spdk_max(scan->first, key + after);
	}
}

static void
iterator_filled(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	struct driver *driver = request->driver;
	const struct model *model = &driver->model;
	const struct lwckv_item *item;
	uint32_t count = 0;

	while ((item = lwckv_iterator_next(request->iterator)) != NULL) {
		request->items[count++] = *item;
	}
	if (rc == 0 && !driver->deaf) {
		REQUIRE(count == result->count, "the iterator gives another count than its fill");
		check_page(request, result);
		driver->deeds[DEED_ITERATOR_PAGE]++;
	}
	request->at_snapshot = true;
	request->version = result->version;
	request->time_ms = result->time_ms;
	if (rc == 0 && result->more && request->pages_left-- > 0) {
		iterator_narrow(&request->scan,
				model_find(model, request->items[count - 1].key,
					   request->items[count - 1].key_len),
				true);
		rc = lwckv_iterator_fill(request->iterator, iterator_filled, request);
		if (rc == 0) {
			return;
		}
	}
	request_end(request, rc);
	lwckv_iterator_free(request->iterator);
}

int
submit_iterator(struct driver *driver, struct request *request)
{
	struct lwckv_scan_opts opts;

	pick_range(driver, &request->scan, &opts);
	request->iterator = lwckv_iterator_create(driver->channel, &opts);
	request->pages_left = 1;
	REQUIRE(request->iterator != NULL, "%s", lwckv_last_error());
	if (driver_dice(driver, 2)) {
		uint32_t index =
			(request->scan.first + driver_dice(driver, 300)) % driver->model.key_count;
		const struct model_key *key = &driver->model.keys[index];

		REQUIRE(lwckv_iterator_seek(request->iterator, key->bytes, key->len) == 0, "%s",
			lwckv_last_error());
		iterator_narrow(&request->scan, index, false);
	}

	int rc = lwckv_iterator_fill(request->iterator, iterator_filled, request);

	if (rc != 0) {
		lwckv_iterator_free(request->iterator);
	}
	return rc;
}

static void
snapshot_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;
	struct driver *driver = request->driver;

	if (request_end(request, rc) && result->snapshot != 0) {
		REQUIRE(result->version >= request->version, "the snapshot is stale");
		/* One that is still in that place is forgotten, and must do no harm. */
		driver->snapshots[request->pages_left] = (struct driver_snapshot){
			result->snapshot, result->version, result->time_ms};
	}
}

int
submit_snapshot(struct driver *driver, struct request *request)
{
	uint32_t slot = request->pages_left = driver_dice(driver, DRIVER_SNAPSHOTS);
	uint64_t id = driver->snapshots[slot].id;

	/* Half of the time there is none, and the store may drop all that is dead. */
	if (id == 0 && driver->model.write_count / 1000 % 2 == 0) {
		return lwckv_create_snapshot(driver->channel, NULL, snapshot_done, request);
	}
	request->at_snapshot = true;
	driver->snapshots[slot].id = 0;
	return lwckv_release_snapshot(driver->channel, id, snapshot_done, request);
}

static void
compaction_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct request *request = arg;

	request->driver->deeds[DEED_COMPACTION] += request_end(request, rc);
	request->driver->compacting = false;
}

int
submit_compaction(struct driver *driver, struct request *request)
{
	struct lwckv_scan_opts opts;

	if (driver->compacting) {
		return submit_get(driver, request);
	}
	pick_range(driver, &request->scan, &opts);

	int rc = lwckv_compact(driver->channel, driver_dice(driver, 8) == 0 ? NULL : &opts,
			       compaction_done, request);

	driver->compacting = rc == 0;
	return rc;
}
