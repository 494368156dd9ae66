/* SPDX-License-Identifier: BSD-3-Clause */

/* A store: all the layers below, tied to one SPDK thread by one poller. */

#ifndef LWCKV_STORE_STORE_H
#define LWCKV_STORE_STORE_H

#include "spdk/thread.h"

#include <stdatomic.h>

#include "mvcc/voids.h"
#include "sched/sched.h"
#include "lwckv/lwckv.h"
#include "store/latency.h"

SPDK_STATIC_ASSERT(LWCKV_KEY_BYTES_MAX == KEY_BYTES_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_RECORD_CHARGE_BYTES == RECORD_CHARGE_BYTES, "one charge");

SPDK_STATIC_ASSERT(LWCKV_VALUE_BYTES_MAX == VALUE_BYTES_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_STAGED_BYTES_MAX == INLINE_BYTES_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_SNAPSHOTS_MAX == VIEWS_SNAPSHOTS_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_LEVELS_MAX == LEVELS_MAX, "one limit");
SPDK_STATIC_ASSERT(LWCKV_PREFIXES_BYTES == PREFIXES_BYTES && LWCKV_PREFIXES_MAX == PREFIXES_MAX &&
			   LWCKV_BOOKMARKS_MAX == BOOKMARKS_MAX,
		   "one limit");

struct op;
struct growth;
struct opener;

STAILQ_HEAD(op_list, op);

/* What the store's thread tells the thread that opened it. */
enum notice {
	NOTICE_OPENED = 1,
	NOTICE_STATE = 2,
	NOTICE_ENDED = 4,
};

enum close_request {
	CLOSE_NOT_ASKED,
	CLOSE_WITH_FLUSH,
	CLOSE_WITHOUT_FLUSH,
	CLOSE_AND_ERASE,
};

/* What a store says about itself. */
struct report {
	struct lwckv_store_info info;
	struct lwckv_stats stats;
	char uuid[SPDK_UUID_STRING_LEN];
	char reason[CAUSE_BYTES];
};

/* Belongs to the thread that opened the store. */
struct home {
	TAILQ_ENTRY(lwckv_store) link;
	struct spdk_thread *thread;
	/* These two only if the store runs on another. */
	struct spdk_poller *poller;
	struct lwckv_channel *channel;
	/* Whoever still waits for the open or the dry run, and for the close. */
	lwckv_open_fn open_fn;
	lwckv_plan_fn plan_fn;
	void *open_arg;
	lwckv_close_fn close_fn;
	void *close_arg;
	enum lwckv_state announced_state;
	struct report report;
};

struct lwckv_channel {
	struct lwckv_store *store;
	struct spdk_thread *thread;
	/* Its thread's, and one for each message in flight. */
	uint32_t refs;
	/* The rest only on another thread than the store's, or for calls that it has held. */
	struct spdk_poller *poller;
	LIST_ENTRY(lwckv_channel) link;
	struct arena arena;
	struct pool messages;
	struct mailbox answered;
	/* It is reading the store's memory. Its gets so far; those that it answered since its last
	 * poll. */
	_Atomic bool peeking;
	uint32_t gets;
	uint32_t peeks;
	/* Holds a value until it is known to be the one. */
	uint8_t *peeked;
};

/* Belongs to read/peek.c. What other threads need to answer gets from the hot index, in cache lines
 * apart. */
struct peeks {
	uint8_t before[SPDK_CACHE_LINE_SIZE];
	_Atomic bool open;
	/* No range tombstone is later than the first. No writer waits for a record up to the
	 * second. */
	_Atomic uint64_t erased_seq;
	_Atomic uint64_t settled_seq;
	uint8_t between[SPDK_CACHE_LINE_SIZE];
	/* The gets that were answered so, and how many of them the caches' shares have heard of. */
	_Atomic uint64_t count;
	uint64_t counted;
};

/* Spaces the writes out as PM fills. */
struct pace {
	uint64_t ticks;
	uint64_t retired_chunks;
	/* The PM that flushes gave back lately, and the time for which jobs ran meanwhile. */
	double drained_bytes;
	/* What the jobs wrote to the device in that time, and in all. */
	double written_bytes;
	uint64_t device_bytes;
	double busy_ticks;
	/* A write may go while this is not negative. */
	double credit_bytes;
};

/* Takes the page faults of PM and DRAM on the helper. */
struct warming {
	struct offload_call call;
	bool running;
	uint64_t pm_offset;
	struct arena_warmth arena;
	bool arena_is_warm;
};

/* Belongs to store/op.c. */
struct operations {
	struct pool pool;
	/* The free ones that the oldest message from another thread needs. Other calls leave them.
	 */
	uint32_t promised;
	/* Those that the store has started for its own sake, out of the spare ones. */
	uint32_t internal;
	/* Those that wait for a sync; those due for their callback. */
	struct op_list unsynced;
	struct op_list finished;
	/* Grows with the sequence numbers and the time that those wait for. As of the last look
	 * through them. */
	uint64_t checked;
	/* Only the counts of operations. */
	struct lwckv_stats counts;
	struct latencies latencies;
};

/* Belongs to lib/read. */
struct readers {
	struct pool scans;
	struct pool verifies;
	/* For callers' estimates, and for quotas. */
	struct pool censuses;
	struct pool quota_censuses;
};

/* Belongs to write/quota.c. */
struct quotas {
	/* Indexed like the catalog's prefixes. */
	struct usage *usages;
	/* The writes that wait until a prefix is measured, in the order of their calls. One of them
	 * has keys that are not all of one tenant, so all later writes wait too. */
	struct op_list held;
	bool holds_all;
	/* The prefix that the first waits for. It is measured once so many writes have ended. */
	struct key_buf wanted;
	uint64_t after_writes;
	bool measuring;
	uint64_t start_ticks;
	/* The prefixes have changed meanwhile. */
	bool stale;
};

/* Belongs to lib/write. */
struct writers {
	/* The writes that wait for their turn, and the first whose large values are not ordered
	 * yet. */
	struct op_list queue;
	struct op *unordered;
	/* The first whose keys are not being read yet, and the reads in flight. */
	struct op *unread;
	uint32_t reads;
	/* The writes that have joined the queue, and those that have left it. */
	uint64_t joined;
	uint64_t left;
	/* The last range tombstone. */
	uint64_t range_seq;
	/* For the first in line: what its adds and expires come to, and the values of those. */
	struct update *updates;
	uint8_t *values;
	uint32_t values_bytes;
	struct quotas quotas;
	/* Stands for the first of them in the queue for room. */
	struct waiter waiter;
	uint64_t wait_ticks;
	struct pace pace;
	/* An operator's compaction is running. */
	bool compacting;
};

/* Belongs to lib/lifecycle. */
struct lifecycle {
	/* Opening, closing or letting go: one at a time. */
	struct flow flow;
	bool running;
	struct opener *opener;
	/* Somebody waits for the open to end, so a failure ends the store. */
	bool open_awaited;
	bool dry_run;
	struct lwckv_plan plan;
	bool zones_started;
	struct warming warming;
	/* The commit of an open or a close. */
	struct change change;
	bool close_started;
	uint64_t close_horizon;
	struct waiter close_waiter;
	/* It has let go of its PM, its bdevs and its memory. */
	bool released;
	/* Erasing: how far it is. */
	struct flow erasing;
	uint32_t erased_device;
	uint32_t erased_zones;
	uint32_t erased_bytes;
	uint32_t erased_places[BDEVS_MAX];
	/* What the open's or the close's caller is told. */
	int rc;
	/* It has failed: and has seen a bdev missing since; with writes that are not on the device.
	 */
	bool bdev_was_gone;
	bool unflushed;
	/* A rebuild has found that a plain open refuses the PM file. */
	bool pm_refused;
	/* It is to be flushed and opened again, to give its buffer another size; it has been. */
	bool resizing;
	bool resized;
	/* Not NULL: the same, to take all of its bdevs. Whether it had its log on the first then,
	 * and how that has ended. */
	struct growth *growth;
	bool logs_on_first;
	int growth_rc;
	char growth_cause[CAUSE_BYTES];
	uint32_t idle_polls;
	/* Not 0: the drive failed the open, which starts again then. */
	uint64_t retry_ticks;
};

struct lwckv_store {
	/* Fixed, or shared between threads. */

	/* Its strings are our copies, and empty for NULL. */
	struct lwckv_store_opts opts;
	struct spdk_thread *thread;
	uint32_t core;
	/* The list's, and one for each channel. */
	_Atomic uint32_t refs;
	_Atomic uint32_t notices;
	_Atomic enum close_request close_request;
	struct mailbox inbox;
	struct peeks peeks;
	/* Held only to copy the report or the options, or to change the list of channels. */
	pthread_mutex_t lock;
	struct report published;
	struct lwckv_options wanted_options;
	_Atomic bool options_changed;
	LIST_HEAD(, lwckv_channel) channels;

	struct home home;

	/* The rest belongs to `thread`. */
	struct spdk_poller *poller;
	struct lwckv_channel channel;
	/* Messages that wait for a free operation, oldest first. */
	struct mail *backlog;
	/* Of the lifecycle and the operations. */
	struct flow_queue queue;
	char uuid[SPDK_UUID_STRING_LEN];
	enum lwckv_state state;
	enum lwckv_state noticed_state;
	char reason[CAUSE_BYTES];
	/* Recovery is over, and the parts below have not been let go of yet. */
	bool serving;
	/* A batch may be half written, so nothing more may be marked durable. */
	bool torn;
	/* It is being opened again. Calls wait in the inbox, and its report stays as it was. */
	bool holding;
	struct lwckv_options options;
	struct clock clock;

	/* Its parts, from the media up. Each is named like the folder or the file that owns it. */
	struct arena arena;
	struct pm pm;
	struct chunk_pool chunks;
	struct device devices[BDEVS_MAX];
	struct zones zones[BDEVS_MAX];
	struct health health;
	struct manifest manifest;
	struct buffer buffer;
	struct wal wal;
	struct dtables dtables;
	struct fetcher fetcher;
	struct orders orders;
	struct mvcc mvcc;
	struct voids voids;
	struct space space;
	struct throttle throttle;
	struct sched sched;
	struct operations ops;
	struct readers readers;
	struct writers writers;
	struct lifecycle life;
};

/* On the store's thread: publishes the report, and tells the home thread. */
void store_notify(struct lwckv_store *store, enum notice notice);

/* On the store's thread, if that is not the home thread: copies its report out. */
void store_publish(struct lwckv_store *store);
/* On the store's thread: sets `holding`. */
void store_hold_calls(struct lwckv_store *store);
/* On the home thread. */
const struct report *store_report(struct lwckv_store *store);

/* On the store's thread, once it knows its devices: takes the options that were set. At an open, it
 * first fills in those that were not from the manifest. */
void store_load_options(struct lwckv_store *store);
void store_take_options(struct lwckv_store *store);

/* Enters LWCKV_STATE_CLOSING, if that was asked for. */
void store_take_close(struct lwckv_store *store);

/* The error for reading, or writing, in this state, with its cause; or 0. */
int state_check(const struct lwckv_store *store, enum lwckv_state state, const char *reason,
		bool writing);

/* Whether the store can read, or write, now: 0, or the error with its cause. */
static inline int
store_check(const struct lwckv_store *store, bool writing)
{
	return spdk_likely(store->state == LWCKV_STATE_ONLINE)
		       ? 0
		       : state_check(store, store->state, store->reason, writing);
}

/* Fails once a reset has; once a bdev was removed. */
int store_check_zones(const struct lwckv_store *store);
int store_check_bdevs(const struct lwckv_store *store);

/* With the current cause as the reason. The store lets go of its layers once it is quiet. */
void store_fail(struct lwckv_store *store, int rc);

static inline uint32_t
store_device_count(const struct lwckv_store *store)
{
	return (store->opts.bdev_name[0] != '\0') + (store->opts.capacity_bdev_name[0] != '\0');
}

static inline const char *
store_bdev_name(const struct lwckv_store *store, uint32_t device)
{
	return device == 0   ? store->opts.bdev_name
	       : device == 1 ? store->opts.capacity_bdev_name
			     : store->opts.log_bdev_name;
}

/* Gives the index of each bdev that the store has, the log's too. */
#define STORE_FOREACH_BDEV(index, store) \
	for (uint32_t index = 0; (index) < BDEVS_MAX; (index)++) \
		if (store_bdev_name(store, index)[0] != '\0')

/* The first of its bdevs that does not exist, or NULL. */
const char *store_missing_bdev(const struct lwckv_store *store);

static inline bool
store_has_pm(const struct lwckv_store *store)
{
	return store->opts.pm_path[0] != '\0';
}

/* Once the kind of its PM is known. */
enum log_medium store_wanted_medium(const struct lwckv_store *store);

static inline uint64_t
store_batch_bytes_max(const struct lwckv_store *store)
{
	return geometry_batch_bytes(&store->manifest.superblock.geometry,
				    store->pm.superblock.layout.bytes);
}

/* An estimate of what the live records count for. */
static inline uint64_t
store_live_charge(const struct lwckv_store *store)
{
	return (uint64_t)spdk_max(store->manifest.shape.live_charge, 0) +
	       buffer_live_charge(&store->buffer) + store->buffer.large_bytes;
}

/* The catalog that holds for writers. It may not be stored yet. */
static inline struct catalog *
store_catalog(const struct lwckv_store *store)
{
	return store->sched.shop.committer.catalog;
}

/* Writers leave these free. */
static inline uint32_t
store_spare_chunks(const struct lwckv_store *store)
{
	return store->chunks.count / store->buffer.policy.spare_share + 2;
}

/* A later release's option must not be ignored in silence. */
int opts_check_unused(const void *bytes, size_t count);

/* Fills in as much of the caller's struct as it has, with zeros for what we do not know. */
void struct_export(void *to, size_t to_size, const void *from, size_t from_size);

#endif
