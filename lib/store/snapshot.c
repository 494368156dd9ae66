/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/op.h"

#include "spdk/log.h"

#include "spdk/env.h"

#define SNAPSHOT_CHECKS_PER_SECOND 20U
#define SNAPSHOT_LEASE_SECONDS_MAX (10ULL * 365 * 24 * 3600)

/* Of all stores. It starts from the clock, so that an id from before a restart names nothing. */
static _Atomic uint64_t g_last_id;

static uint64_t
snapshot_new_id(void)
{
	atomic_compare_exchange_strong(&g_last_id, &(uint64_t){0}, (uint64_t)time(NULL) << 20);
	return ++g_last_id;
}

static int
snapshot_find(struct snapshots *snapshots, uint64_t id, struct snapshot **snapshot)
{
	for (*snapshot = snapshots->list; *snapshot < snapshots->list + snapshots->count;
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
snapshot_end(struct lwckv_store *store, struct snapshot *snapshot)
{
	struct snapshots *snapshots = &store->snapshots;

	compactor_remove_view(&store->compactor, snapshot->seq);
	store->compactor.inputs.snapshots = --snapshots->count;
	memmove(snapshot, snapshot + 1,
		(size_t)(snapshots->list + snapshots->count - snapshot) * sizeof(*snapshot));
	compactor_reconsider(&store->compactor);
}

static void
snapshot_expire(struct lwckv_store *store, struct snapshot *snapshot, const char *why)
{
	SPDK_WARNLOG("snapshot %" PRIu64 " of store '%s' has expired %s\n", snapshot->id,
		     store->opts.name, why);
	store->counts.snapshots_expired++;
	snapshot_end(store, snapshot);
}

int
snapshot_use(struct lwckv_store *store, uint64_t id, uint64_t *seq)
{
	struct snapshot *snapshot;

	*seq = UINT64_MAX;
	if (spdk_likely(id == 0)) {
		return 0;
	}

	int rc = snapshot_find(&store->snapshots, id, &snapshot);

	if (rc == 0) {
		snapshot->used_ticks = spdk_get_ticks();
		*seq = snapshot->seq;
	}
	return rc;
}

void
snapshot_poll(struct lwckv_store *store, uint64_t now)
{
	struct snapshots *snapshots = &store->snapshots;

	if (snapshots->count == 0 || now < snapshots->check_ticks) {
		return;
	}
	snapshots->check_ticks = now + spdk_get_ticks_hz() / SNAPSHOT_CHECKS_PER_SECOND;
	for (uint32_t i = snapshots->count; i-- > 0;) {
		struct snapshot *snapshot = &snapshots->list[i];

		if (snapshot->lease_ticks != 0 &&
		    now > snapshot->used_ticks + snapshot->lease_ticks) {
			snapshot_expire(store, snapshot, "with its lease");
		}
	}
}

bool
snapshot_yield(struct lwckv_store *store)
{
	uint64_t oldest = store->manifest.shape.oldest_view;

	/* A reader that sees the present keeps nothing. */
	if (oldest >= store->buffer.written.seq) {
		return false;
	}
	if (store->snapshots.count > 0 && store->snapshots.list->seq == oldest) {
		snapshot_expire(store, store->snapshots.list, "to make room");
	}
	return true;
}

/* Each keeps at most what has died between it and the next, and at most what it saw. */
uint64_t
snapshot_pinned_bytes(const struct lwckv_store *store)
{
	const struct snapshots *snapshots = &store->snapshots;
	struct snapshot next = {.live_charge = store_live_charge(store),
				.put_charge = snapshots->put_charge};
	uint64_t capacity = store->manifest.superblock.geometry.capacity_bytes;
	uint64_t room = capacity - spdk_min(capacity, next.live_charge), pinned = 0;

	for (uint32_t i = snapshots->count; i-- > 0; next = snapshots->list[i]) {
		const struct snapshot *snapshot = &snapshots->list[i];
		uint64_t all = snapshot->live_charge + next.put_charge - snapshot->put_charge;

		pinned += spdk_min(all - spdk_min(all, next.live_charge), snapshot->live_charge);
	}
	return spdk_min(pinned, room);
}

static int
snapshot_create(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct snapshots *snapshots = &store->snapshots;

	if (snapshots->count == LWCKV_SNAPSHOTS_MAX) {
		return fail(-E2BIG, "store '%s' has %u snapshots, which is the limit: release one",
			    store->opts.name, LWCKV_SNAPSHOTS_MAX);
	}
	op->result.snapshot = snapshot_new_id();
	op->result.version = store->buffer.written.seq;
	snapshots->list[snapshots->count++] = (struct snapshot){
		.id = op->result.snapshot,
		.seq = op->result.version,
		.lease_ticks =
			spdk_min(call->number, SNAPSHOT_LEASE_SECONDS_MAX) * spdk_get_ticks_hz(),
		.used_ticks = spdk_get_ticks(),
		.live_charge = store_live_charge(store),
		.put_charge = snapshots->put_charge,
	};
	store->compactor.inputs.snapshots = snapshots->count;
	compactor_add_view(&store->compactor, op->result.version);
	/* A purge that it holds up is no hope for a waiting writer any more. */
	store->compactor.events++;
	op_finish(op, 0);
	return 0;
}

int
lwckv_create_snapshot(struct lwckv_channel *channel, const struct lwckv_snapshot_opts *their_opts,
		      lwckv_op_fn cb_fn, void *cb_arg)
{
	struct lwckv_snapshot_opts opts;

	lwckv_snapshot_opts_init(&opts, sizeof(opts));

	int rc = OPTS_COPY(&opts, their_opts);

	return rc != 0 ? rc
		       : channel_call(channel, &(struct call){snapshot_create, false, cb_fn, cb_arg,
							      .number = opts.lease_sec});
}

static int
snapshot_release(struct op *op, const struct call *call)
{
	struct snapshot *snapshot;
	int rc = snapshot_find(&op->store->snapshots, call->number, &snapshot);

	if (rc == 0) {
		snapshot_end(op->store, snapshot);
	}
	op_finish(op, rc);
	return 0;
}

int
lwckv_release_snapshot(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
		       void *cb_arg)
{
	return channel_call(channel, &(struct call){snapshot_release, false, cb_fn, cb_arg,
						    .number = snapshot});
}
