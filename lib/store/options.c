/* SPDX-License-Identifier: BSD-3-Clause */

/* What the operator's options mean for this store, and their form in the manifest. */

#include "store/store.h"

enum log_medium
store_wanted_medium(const struct lwckv_store *store)
{
	enum pm_kind kind = store->pm.file.kind;
	bool trusted = kind != PM_NONE && (kind != PM_VOLATILE || store->opts.emulate_pm) &&
		       !store->options.durable_on_device;

	if (trusted || store_device_count(store) == 0) {
		return LOG_IN_PM;
	}
	return store->opts.log_bdev_name[0] != '\0' ? LOG_ON_OWN_BDEV : LOG_ON_FIRST_BDEV;
}

void
store_load_options(struct lwckv_store *store)
{
	const struct stored_options *stored = &store->manifest.state.options;
	struct lwckv_options *options = &store->wanted_options;

	pthread_mutex_lock(&store->lock);
	options->background_bytes_per_sec = options->background_bytes_per_sec ?: stored->numbers[0];
	options->large_value_bytes = options->large_value_bytes ?: (uint32_t)stored->numbers[1];
	options->value_path = options->value_path ?: (enum lwckv_value_path)stored->numbers[2];
	options->durable_on_device |= stored->numbers[3] != 0;
	pthread_mutex_unlock(&store->lock);
	store->sched.shop.committer.stored_options = *stored;
	store_take_options(store);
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
	store->sched.shop.committer.options = (struct stored_options){
		{options->background_bytes_per_sec, options->large_value_bytes, options->value_path,
		 options->durable_on_device}};
	if (options->large_value_bytes == 0) {
		/* Value tables are not compressed. */
		options->large_value_bytes =
			geometry->codec != CODEC_NONE ? INLINE_BYTES_MAX : LWCKV_LARGE_VALUE_BYTES;
	}
	if (options->value_path == LWCKV_VALUE_PATH_AUTO &&
	    store->devices[0].flush == FLUSH_NEEDLESS &&
	    store->devices[1].flush == FLUSH_NEEDLESS) {
		options->value_path = LWCKV_VALUE_PATH_DIRECT;
	}
	store->throttle.bytes_per_second = options->background_bytes_per_sec;
	store->wal.wanted_medium = store->opts.read_only || store->life.resizing
					   ? store->wal.medium
					   : store_wanted_medium(store);
}
