/* SPDX-License-Identifier: BSD-3-Clause */

/* What a store's state allows, and what changes it. */

#include "store/store.h"

#include "spdk/log.h"

int
state_check(const struct lwckv_store *store, enum lwckv_state state, const char *reason,
	    bool writing)
{
	const struct lwckv_store_opts *opts = &store->opts;

	switch (state) {
	case LWCKV_STATE_ONLINE:
		return 0;
	case LWCKV_STATE_READ_ONLY:
		return writing ? fail(-EROFS, "store '%s' is read-only: %s", opts->name, reason)
			       : 0;
	case LWCKV_STATE_WAITING:
		return fail(-EAGAIN, "store '%s' is waiting for bdev '%s'", opts->name,
			    store_bdev_name(store, device_exists(opts->bdev_name) &&
							   store_device_count(store) > 1));
	case LWCKV_STATE_RECOVERING:
		return fail(-EAGAIN, "store '%s' is recovering: try again", opts->name);
	case LWCKV_STATE_FAILED:
		return fail(-EIO, "store '%s' has failed: %s", opts->name, reason);
	default:
		return fail(-ENODEV, "store '%s' is being closed", opts->name);
	}
}

int
store_check_zones(const struct lwckv_store *store)
{
	for (uint32_t i = 0; i < DEVICES_MAX; i++) {
		if (store->zones[i].rc != 0) {
			return fail(store->zones[i].rc, "%s", store->zones[i].cause);
		}
	}
	return 0;
}

void
store_fail(struct lwckv_store *store, int rc)
{
	if (store->state == LWCKV_STATE_FAILED) {
		return;
	}
	snprintf(store->reason, sizeof(store->reason), "%s", cause_get());
	health_fail(&store->health, rc);
	if (!store->life.open_awaited && rc != -ECANCELED) {
		SPDK_ERRLOG("store '%s' has failed: %s\n", store->opts.name, store->reason);
	}
	if (store->state != LWCKV_STATE_CLOSING) {
		store->state = LWCKV_STATE_FAILED;
	}
}

void
store_take_close(struct lwckv_store *store)
{
	if (atomic_load_explicit(&store->close_request, memory_order_acquire) != CLOSE_NOT_ASKED) {
		store->state = LWCKV_STATE_CLOSING;
	}
}

void
store_take_options(struct lwckv_store *store)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	struct lwckv_options *options = &store->options;

	pthread_mutex_lock(&store->lock);
	store->options_changed = false;
	*options = store->wanted_options;
	pthread_mutex_unlock(&store->lock);
	if (options->large_value_bytes == 0) {
		/* Value tables are not compressed. */
		options->large_value_bytes =
			geometry->codec != CODEC_NONE ? INLINE_BYTES_MAX : LWCKV_LARGE_VALUE_BYTES;
	}
	if (options->value_path == LWCKV_VALUE_PATH_AUTO) {
		options->value_path = store->devices[0].flush == FLUSH_NEEDLESS &&
						      store->devices[1].flush == FLUSH_NEEDLESS
					      ? LWCKV_VALUE_PATH_DIRECT
					      : LWCKV_VALUE_PATH_STAGED;
	}
	store->throttle.bytes_per_second = options->background_bytes_per_sec;
}
