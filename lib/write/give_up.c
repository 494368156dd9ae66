/* SPDX-License-Identifier: BSD-3-Clause */

/* The operator's word that what cannot be read in a zone is lost. */

#include "write/write.h"

#include "spdk/log.h"

int
give_up_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	const struct op_zone *named = &call->zone;

	if (named->device >= store_device_count(store) ||
	    named->index >= store->zones[named->device].count) {
		return fail(-EINVAL, "store '%s' has no zone %u on device %u", store->opts.name,
			    named->index, named->device);
	}
	SPDK_WARNLOG("store '%s' gives up what it cannot read in zone %u of bdev '%s'\n",
		     store->opts.name, named->index, store_bdev_name(store, named->device));
	store->zones[named->device].zones[named->index].given_up = true;
	sched_retry_now(&store->sched);
	op_finish(op, 0);
	return 0;
}
