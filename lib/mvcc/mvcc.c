/* SPDX-License-Identifier: BSD-3-Clause */

#include "mvcc/mvcc.h"

#include "spdk/env.h"
#include "spdk/log.h"

#include <stdatomic.h>

#define SNAPSHOT_CHECKS_PER_SECOND 20U
#define SNAPSHOT_LEASE_SECONDS_MAX (10ULL * 365 * 24 * 3600)

/* Of all stores. It starts from the clock, so that an id from before a restart names nothing. */
static _Atomic uint64_t g_last_id;

void
mvcc_add_view(struct mvcc *mvcc, struct view view)
{
	views_add(&mvcc->views, view);
	mvcc->shape->oldest_view = views_oldest(&mvcc->views);
}

void
mvcc_remove_view(struct mvcc *mvcc, struct view view)
{
	views_remove(&mvcc->views, view);
	mvcc->shape->oldest_view = views_oldest(&mvcc->views);
}

static uint64_t
snapshot_new_id(void)
{
	atomic_compare_exchange_strong(&g_last_id, &(uint64_t){0}, (uint64_t)time(NULL) << 20);
	return ++g_last_id;
}

static int
snapshot_find(struct mvcc *mvcc, uint64_t id, struct snapshot **snapshot)
{
	for (*snapshot = mvcc->snapshots; *snapshot < mvcc->snapshots + mvcc->snapshot_count;
	     ++*snapshot) {
		if ((*snapshot)->id == id) {
			return 0;
		}
	}
	return fail(-ETIME,
		    "there is no snapshot %" PRIu64
		    ": it was released, or has expired with its lease, at a close, or to make room",
		    id);
}

static void
snapshot_end(struct mvcc *mvcc, struct snapshot *snapshot)
{
	mvcc_remove_view(mvcc, snapshot->view);
	mvcc->snapshot_count--;
	memmove(snapshot, snapshot + 1,
		(size_t)(mvcc->snapshots + mvcc->snapshot_count - snapshot) * sizeof(*snapshot));
	mvcc->changes++;
}

static void
snapshot_expire(struct mvcc *mvcc, struct snapshot *snapshot, const char *why)
{
	SPDK_WARNLOG("snapshot %" PRIu64 " of store '%s' has expired %s\n", snapshot->id,
		     mvcc->name, why);
	mvcc->expired++;
	snapshot_end(mvcc, snapshot);
}

int
snapshot_use(struct mvcc *mvcc, uint64_t id, struct view *view)
{
	struct snapshot *snapshot;

	if (spdk_likely(id == 0)) {
		*view = (struct view){UINT64_MAX, clock_for_reading(mvcc->clock)};
		return 0;
	}

	int rc = snapshot_find(mvcc, id, &snapshot);

	if (rc == 0) {
		snapshot->used_ticks = spdk_get_ticks();
		*view = snapshot->view;
	}
	return rc;
}

void
snapshot_poll(struct mvcc *mvcc, uint64_t now)
{
	if (mvcc->snapshot_count == 0 || now < mvcc->check_ticks) {
		return;
	}
	mvcc->check_ticks = now + spdk_get_ticks_hz() / SNAPSHOT_CHECKS_PER_SECOND;
	for (uint32_t i = mvcc->snapshot_count; i-- > 0;) {
		struct snapshot *snapshot = &mvcc->snapshots[i];

		if (snapshot->lease_ticks != 0 &&
		    now > snapshot->used_ticks + snapshot->lease_ticks) {
			snapshot_expire(mvcc, snapshot, "with its lease");
		}
	}
}

bool
snapshot_yield(struct mvcc *mvcc, uint64_t written_seq)
{
	uint64_t oldest = mvcc->shape->oldest_view;
	uint64_t now_ms = clock_for_reading(mvcc->clock);

	/* A reader that sees the present keeps nothing. A scan is too short to keep much by its
	 * time.
	 */
	if (oldest >= written_seq &&
	    (mvcc->snapshot_count == 0 || mvcc->snapshots->view.time_ms >= now_ms)) {
		return false;
	}
	if (mvcc->snapshot_count > 0 && mvcc->snapshots->view.seq == oldest) {
		snapshot_expire(mvcc, mvcc->snapshots, "to make room");
	}
	return true;
}

int
snapshot_create(struct mvcc *mvcc, uint64_t seq, uint64_t lease_sec, uint64_t live_charge,
		uint64_t *id)
{
	if (mvcc->snapshot_count == VIEWS_SNAPSHOTS_MAX) {
		return fail(-E2BIG, "store '%s' has %u snapshots, which is the limit: release one",
			    mvcc->name, VIEWS_SNAPSHOTS_MAX);
	}

	struct view view = {seq, clock_now(mvcc->clock)};

	*id = snapshot_new_id();
	mvcc->snapshots[mvcc->snapshot_count++] = (struct snapshot){
		.id = *id,
		.view = view,
		.lease_ticks =
			spdk_min(lease_sec, SNAPSHOT_LEASE_SECONDS_MAX) * spdk_get_ticks_hz(),
		.used_ticks = spdk_get_ticks(),
		.live_charge = live_charge,
		.put_charge = mvcc->put_charge,
	};
	mvcc_add_view(mvcc, view);
	mvcc->changes++;
	return 0;
}

void
snapshot_adopt_all(struct mvcc *mvcc, const struct mvcc *before)
{
	mvcc->put_charge = before->put_charge;
	for (uint32_t i = 0; i < before->snapshot_count; i++) {
		mvcc->snapshots[mvcc->snapshot_count++] = before->snapshots[i];
		mvcc_add_view(mvcc, before->snapshots[i].view);
	}
}

int
snapshot_release(struct mvcc *mvcc, uint64_t id)
{
	struct snapshot *snapshot;
	int rc = snapshot_find(mvcc, id, &snapshot);

	if (rc == 0) {
		snapshot_end(mvcc, snapshot);
	}
	return rc;
}

/* Each keeps at most what has died between it and the next, and at most what it saw. */
uint64_t
snapshot_pinned_bytes(const struct mvcc *mvcc, uint64_t live_charge)
{
	struct snapshot next = {.live_charge = live_charge, .put_charge = mvcc->put_charge};
	uint64_t capacity = mvcc->shape->geometry->capacity_bytes, pinned = 0;

	for (uint32_t i = mvcc->snapshot_count; i-- > 0; next = mvcc->snapshots[i]) {
		const struct snapshot *snapshot = &mvcc->snapshots[i];
		uint64_t all = snapshot->live_charge + next.put_charge - snapshot->put_charge;

		pinned += spdk_min(all - spdk_min(all, next.live_charge), snapshot->live_charge);
	}
	return spdk_min(pinned, capacity - spdk_min(capacity, live_charge));
}
