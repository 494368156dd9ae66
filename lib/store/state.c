/* SPDX-License-Identifier: BSD-3-Clause */

/* What a store's state allows, and what changes it. */

#include "store/store.h"

#include "spdk/log.h"

const char *
store_missing_bdev(const struct lwckv_store *store)
{
	STORE_FOREACH_BDEV(i, store) {
		if (!device_exists(store_bdev_name(store, i))) {
			return store_bdev_name(store, i);
		}
	}
	return NULL;
}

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
			    store_missing_bdev(store) ?: opts->bdev_name);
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
	for (uint32_t i = 0; i < BDEVS_MAX; i++) {
		if (store->zones[i].rc != 0) {
			return fail(store->zones[i].rc, "%s", store->zones[i].cause);
		}
	}
	return 0;
}

int
store_check_bdevs(const struct lwckv_store *store)
{
	return shape_check_devices(&store->manifest.shape)
		       ?: device_check(&store->devices[LOG_DEVICE]);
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
