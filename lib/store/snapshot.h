/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots: views that have a name and a lease. */

#ifndef LWCKV_STORE_SNAPSHOT_H
#define LWCKV_STORE_SNAPSHOT_H

#include "compact/views.h"

struct lwckv_store;

struct snapshot {
	uint64_t id;
	uint64_t seq;
	/* 0 for no limit. */
	uint64_t lease_ticks;
	uint64_t used_ticks;
	/* When it was made: what was live, and what all puts so far had counted for. */
	uint64_t live_charge;
	uint64_t put_charge;
};

struct snapshots {
	uint32_t count;
	/* Oldest first. */
	struct snapshot list[VIEWS_SNAPSHOTS_MAX];
	uint64_t put_charge;
	uint64_t check_ticks;
};

/* Renews its lease, and gives its sequence number. The id 0 gives UINT64_MAX. Fails with -ETIME. */
int snapshot_use(struct lwckv_store *store, uint64_t id, uint64_t *seq);

/* Ends those whose lease is over. */
void snapshot_poll(struct lwckv_store *store, uint64_t now);

/*
 * For when no job can make room: expires the oldest snapshot. Returns whether that, or the end of a
 * scan, may yet make some.
 */
bool snapshot_yield(struct lwckv_store *store);

uint64_t snapshot_pinned_bytes(const struct lwckv_store *store);

#endif
