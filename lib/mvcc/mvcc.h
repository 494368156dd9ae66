/* SPDX-License-Identifier: BSD-3-Clause */

/* Who reads the past: scans, which hold a view, and snapshots, which give one a name and a lease.
 */

#ifndef LWCKV_MVCC_MVCC_H
#define LWCKV_MVCC_MVCC_H

#include "manifest/shape.h"
#include "mvcc/views.h"
#include "util/clock.h"

struct snapshot {
	uint64_t id;
	struct view view;
	/* 0 for no limit. */
	uint64_t lease_ticks;
	uint64_t used_ticks;
	/* When it was made: what was live, and what all puts so far had counted for. */
	uint64_t live_charge;
	uint64_t put_charge;
};

struct mvcc {
	/* The store's, for messages. */
	const char *name;
	/* Its `oldest_view` follows the views. */
	struct shape *shape;
	struct clock *clock;
	struct views views;
	uint32_t snapshot_count;
	/* Oldest first. */
	struct snapshot snapshots[VIEWS_SNAPSHOTS_MAX];
	/* Counts the snapshots that were made or have ended; those that have expired. */
	uint64_t changes;
	uint64_t expired;
	/* Writers add what their puts count for. */
	uint64_t put_charge;
	uint64_t check_ticks;
};

/* Until the view is removed, jobs keep the versions that it sees. */
void mvcc_add_view(struct mvcc *mvcc, struct view view);
void mvcc_remove_view(struct mvcc *mvcc, struct view view);

/* Fails with -E2BIG if there are too many. */
int snapshot_create(struct mvcc *mvcc, uint64_t seq, uint64_t lease_sec, uint64_t live_charge,
		    uint64_t *id);

/* These two fail with -ETIME. A use renews the lease, and for the id 0 gives the present time, and
 * UINT64_MAX. */
int snapshot_release(struct mvcc *mvcc, uint64_t id);
int snapshot_use(struct mvcc *mvcc, uint64_t id, struct view *view);

/* For a store that was flushed and opened again in between: takes over the snapshots. */
void snapshot_adopt_all(struct mvcc *mvcc, const struct mvcc *before);

/* Ends those whose lease is over. */
void snapshot_poll(struct mvcc *mvcc, uint64_t now);

/*
 * For when no job can make room: expires the oldest snapshot. Returns whether that, or the end of a
 * scan, may yet make some.
 */
bool snapshot_yield(struct mvcc *mvcc, uint64_t written_seq);

/* An upper estimate of what only snapshots keep. */
uint64_t snapshot_pinned_bytes(const struct mvcc *mvcc, uint64_t live_charge);

#endif
