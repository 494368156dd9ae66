/* SPDX-License-Identifier: BSD-3-Clause */

/* A store: all the layers below, tied to one SPDK thread by one poller. */

#ifndef LWCKV_STORE_STORE_H
#define LWCKV_STORE_STORE_H

#include "spdk/thread.h"

#include "compact/compactor.h"
#include "lwckv/lwckv.h"

SPDK_STATIC_ASSERT(LWCKV_KEY_BYTES_MAX == KEY_BYTES_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_RECORD_CHARGE_BYTES == RECORD_CHARGE_BYTES, "one charge");

#define BATCH_BYTES_MAX (4U << 20)

struct op;
struct opener;

STAILQ_HEAD(op_list, op);

struct lwckv_channel {
	struct lwckv_store *store;
	uint32_t refs;
};

struct lwckv_store {
	TAILQ_ENTRY(lwckv_store) link;
	struct spdk_thread *thread;
	struct spdk_poller *poller;
	/* Its strings are our copies. */
	struct lwckv_store_opts opts;
	char uuid[SPDK_UUID_STRING_LEN];
	enum lwckv_state state;
	enum lwckv_state announced_state;
	char reason[CAUSE_BYTES];
	/* The owner's. The store's memory stays until it is closed and this is put. */
	struct lwckv_channel channel;
	bool closed;

	struct flow_queue queue;
	/* Opening, closing or letting go: one at a time. */
	struct flow lifecycle;
	bool lifecycle_running;
	struct opener *opener;
	/* Whoever still waits for the open, and for the close. */
	lwckv_open_fn open_fn;
	void *open_arg;
	lwckv_close_fn close_fn;
	void *close_arg;
	bool close_flushes;
	bool close_started;
	uint64_t close_horizon;
	/* What they are told. */
	int lifecycle_rc;

	/* Recovery is over, and the layers have not been let go of yet. */
	bool serving;
	/* A batch may be half written, so nothing more may be marked durable. */
	bool torn;
	bool zones_started;
	bool released;
	struct arena arena;
	struct pm pm;
	struct device device;
	struct zones zones;
	struct manifest manifest;
	struct chunk_pool chunks;
	struct buffer buffer;
	struct dtables dtables;
	struct compactor compactor;

	struct pool ops;
	struct pool scans;
	/* Writes that wait for room; operations that wait for a sync; those due for their callback.
	 */
	struct op_list waiting;
	struct op_list unsynced;
	struct op_list finished;
	/* The durable sequence number when `unsynced` was last looked through. */
	uint64_t checked_seq;
	/* Only the counts of operations. */
	struct lwckv_stats counts;
};

/* Copies the options, and lists the store under its name. */
int store_alloc(const struct lwckv_store_opts *opts, struct lwckv_store **store);

/* Takes it off the list. It must have let go of its layers. */
void store_free(struct lwckv_store *store);

int store_poll(void *store);

/* Whether the store can read, or write, now: 0, or the error with its cause. */
int store_check(const struct lwckv_store *store, bool writing);

/* With the current cause as the reason. The store lets go of its layers once it is quiet. */
void store_fail(struct lwckv_store *store, int rc);

/* Starts the closing, or the letting go, that the state calls for. */
void store_wind_down(struct lwckv_store *store);

/* A step: waits until no run from before the horizon is left in PM. */
int store_await_drain(struct lwckv_store *store, uint64_t horizon);

static inline struct lwckv_store *
store_of(struct flow *lifecycle)
{
	return SPDK_CONTAINEROF(lifecycle, struct lwckv_store, lifecycle);
}

static inline uint64_t
store_batch_bytes_max(const struct lwckv_store *store)
{
	/* A batch is never split between flushes, and must not bring one table too many segments.
	 */
	uint64_t bytes = spdk_min(store->pm.superblock.layout.bytes / 16,
				  4 * store->manifest.superblock.geometry.table_bytes);

	return spdk_min(bytes, BATCH_BYTES_MAX);
}

/* Writers leave these free: for aggregated metadata to grow, and for recovery's indexes. */
static inline uint32_t
store_spare_chunks(const struct lwckv_store *store)
{
	return store->chunks.count / 32 + 2;
}

/* Copies as much of the caller's struct as both sides know over the defaults. */
int opts_copy(void *to, size_t size, const void *from);

/* Fills in as much of the caller's struct as it has, with zeros for what we do not know. */
void struct_export(void *to, size_t to_size, const void *from, size_t from_size);

#endif
