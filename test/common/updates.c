/* SPDX-License-Identifier: BSD-3-Clause */

/* The entries that depend on what the store holds, or on its time. Writes take effect in the order
 * of their calls, so the model knows what they will find. */

#include "common/driver.h"

#include "spdk/util.h"

uint64_t
driver_clock(void *driver)
{
	return ((struct driver *)driver)->time_ms;
}

static void
stop_time(struct driver *driver, struct request *request)
{
	driver->timed += !request->timed;
	request->timed = true;
}

/* Its read may fail, and take the versions of later writes with it. */
static void
depend_on_store(struct driver *driver, struct request *request)
{
	stop_time(driver, request);
	request->checks = true;
	driver->checking = driver->fallible;
}

uint64_t
make_lifetime(struct driver *driver, struct request *request, struct model_write *write)
{
	if (driver_dice(driver, 100) >= driver->mortal_percent) {
		return driver_dice(driver, 2) ? LWCKV_LIFETIME_DEFAULT : LWCKV_LIFETIME_NEVER;
	}

	uint32_t ms = 1 + driver_dice(driver, driver->lifetime_ms);

	if (driver_dice(driver, 200) == 0) {
		stop_time(driver, request);
		write->expires_ms = driver->time_ms + ms;
		return lwckv_ttl(ms);
	}
	write->expires_ms = driver->time_ms + (driver_dice(driver, 50) == 0 ? 0 : ms);
	return lwckv_until(write->expires_ms);
}

static void
make_add(struct driver *driver, struct request *request, uint32_t index, struct model_write old,
	 bool ends_batch)
{
	struct lwckv_batch_op *op = &request->ops[index];
	bool live = model_is_live(&old, driver->time_ms);

	op->type = LWCKV_BATCH_ADD;
	op->delta = (int64_t)random_next(&driver->random) >> (24 + driver_dice(driver, 40));
	request->sums[index] = (live ? old.number : 0) + op->delta;

	struct model_write *write = model_write(
		&driver->model, old.key,
		(uint32_t)snprintf(NULL, 0, "%" PRId64, request->sums[index]), ends_batch);

	write->content = 0;
	write->number = request->sums[index];
	op->lifetime = make_lifetime(driver, request, write);
	write->expires_ms = live ? old.expires_ms : write->expires_ms;
	driver->deeds[DEED_ADD] += live;
}

bool
make_update(struct driver *driver, struct request *request, uint32_t index, bool alone,
	    bool ends_batch)
{
	struct model *model = &driver->model;
	/* A few keys come up again and again, in one batch too. */
	uint32_t key = driver_dice(driver, 2) ? driver_pick_key(driver)
					      : driver_dice(driver, 4) * (model->key_count / 4);
	struct model_write old = model->writes[model->keys[key].newest];
	bool live = model_is_live(&old, driver->time_ms);
	struct lwckv_batch_op *op = &request->ops[index];

	if ((live && old.size > (alone ? driver->mixed_bytes : 3000)) ||
	    model->live_charge + (live ? old.size : 0) > driver->capacity * 95 / 100) {
		return false;
	}
	old.key = key;
	*op = (struct lwckv_batch_op){LWCKV_BATCH_EXPIRE, .key = model->keys[key].bytes,
				      .key_len = model->keys[key].len};
	depend_on_store(driver, request);
	if (!live || (old.content == 0 && driver_dice(driver, 8) > 0)) {
		make_add(driver, request, index, old, ends_batch);
		return true;
	}

	struct model_write *write = model_write(model, key, old.size, ends_batch);

	write->content = old.content;
	write->number = old.number;
	op->lifetime = make_lifetime(driver, request, write);
	driver->deeds[DEED_EXPIRE]++;
	return true;
}

static struct lwckv_batch_op
make_range_check(struct driver *driver, struct request *request, uint32_t first)
{
	const struct model *model = &driver->model;
	uint32_t keys = driver_dice(driver, 5), end = spdk_min(first + keys, model->key_count);

	for (uint32_t key = first; key < end; key++) {
		request->doomed |=
			model_is_live(&model->writes[model->keys[key].newest], driver->time_ms);
	}
	return (struct lwckv_batch_op){
		LWCKV_BATCH_CHECK_EMPTY, .key = model->keys[first].bytes,
		.key_len = model->keys[first].len,
		.end = end < model->key_count ? model->keys[end].bytes : NULL,
		.end_len = end < model->key_count ? model->keys[end].len : 0};
}

struct lwckv_batch_op
make_check(struct driver *driver, struct request *request)
{
	const struct model *model = &driver->model;
	uint32_t index = driver_pick_key(driver), dice = driver_dice(driver, 8);
	const struct model_key *key = &model->keys[index];
	const struct model_write *write = &model->writes[key->newest];
	uint64_t version = model_is_live(write, driver->time_ms) ? write->version : 0;
	uint64_t older = model->writes[write->older].version;

	depend_on_store(driver, request);
	if (dice == 0) {
		return make_range_check(driver, request, index);
	}
	request->doomed = dice == 1 ? version == 0 : driver_dice(driver, 3) == 0;
	return (struct lwckv_batch_op){dice == 1 ? LWCKV_BATCH_CHECK_EXISTS : LWCKV_BATCH_CHECK,
				       .key = key->bytes, .key_len = key->len,
				       .version = !request->doomed   ? version
						  : older != version ? older
								     : 1};
}
