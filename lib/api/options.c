/* SPDX-License-Identifier: BSD-3-Clause */

/* What an operator can change while a store is open. */

#include "api/api.h"

#define OPTIONS_LARGE_BYTES_MIN 1024U

void
lwckv_get_options(struct lwckv_store *store, struct lwckv_options *result, size_t opts_size)
{
	pthread_mutex_lock(&store->lock);

	struct lwckv_options options = store->wanted_options;

	pthread_mutex_unlock(&store->lock);
	options.opts_size = opts_size;
	struct_export(result, opts_size, &options, sizeof(options));
}

int
lwckv_set_options(struct lwckv_store *store, const struct lwckv_options *theirs)
{
	struct lwckv_options options;

	lwckv_get_options(store, &options, sizeof(options));

	int rc = OPTS_COPY(&options, theirs);

	if (rc != 0) {
		return rc;
	}
	if (options.large_value_bytes != 0 &&
	    (options.large_value_bytes < OPTIONS_LARGE_BYTES_MIN ||
	     options.large_value_bytes > INLINE_BYTES_MAX)) {
		return fail(-EINVAL, "large_value_bytes must be from %u to %u",
			    OPTIONS_LARGE_BYTES_MIN, INLINE_BYTES_MAX);
	}
	if (options.value_path > LWCKV_VALUE_PATH_STAGED) {
		return fail(-EINVAL, "value_path is auto, direct or staged");
	}
	if (options.durable_on_device && store_device_count(store) == 0) {
		return fail(-EINVAL,
			    "durable_on_device needs a bdev, and store '%s' is in PM alone",
			    store->opts.name);
	}
	pthread_mutex_lock(&store->lock);
	store->wanted_options = options;
	store->options_changed = true;
	pthread_mutex_unlock(&store->lock);
	return 0;
}
