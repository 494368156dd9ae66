/* SPDX-License-Identifier: BSD-3-Clause */

/**
 * \file
 * lwckv: an ordered key-value store on an SPDK reactor.
 *
 * A store is managed from the SPDK thread that opened it: the functions that take the store itself
 * are called there, and call back there. Any SPDK thread may read and write through a channel of
 * its own, and is called back on that thread.
 *
 * A function that takes a callback returns 0, and then calls it exactly once, never before it has
 * returned; or it returns a negative errno and does not call it. lwckv_last_error() gives the cause
 * of either kind of failure. Operations in flight together may take effect in either order.
 *
 * Keys, values, iovecs and arrays are the caller's. They must stay valid and unchanged until the
 * callback runs, and need not be DMA memory. Option structs are read only during the call.
 */

#ifndef LWCKV_H
#define LWCKV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Keys are 1 to this many arbitrary bytes, and are ordered by memcmp(). */
#define LWCKV_KEY_BYTES_MAX 4096U
/** What a record counts for against the capacity and a batch, besides its key and value. */
#define LWCKV_RECORD_CHARGE_BYTES 48U
/** The longest name of a store. */
#define LWCKV_NAME_BYTES_MAX 63U
/** With this many operations in flight on a channel, the next gets -ENOMEM. */
#define LWCKV_QUEUE_DEPTH 1024U

struct lwckv_store;
struct lwckv_channel;

/**
 * The cause of the failure that was just returned, or passed to the running callback, on this
 * thread. The text is the library's, and valid until the thread's next call to it.
 */
const char *lwckv_last_error(void);

/* ---- Stores ---- */

enum lwckv_state {
	/** For its bdev to appear. Operations get -EAGAIN. */
	LWCKV_STATE_WAITING,
	/** Operations get -EAGAIN. */
	LWCKV_STATE_RECOVERING,
	LWCKV_STATE_ONLINE,
	/** Opened so, or after an error. Writes get -EROFS. */
	LWCKV_STATE_READ_ONLY,
	/**
	 * It has let go of its PM and bdevs, and operations get -EIO. It opens again by itself when
	 * a bdev that was gone comes back. Otherwise close it and open it again.
	 */
	LWCKV_STATE_FAILED,
	/** Operations get -ENODEV. */
	LWCKV_STATE_CLOSING,
};

enum lwckv_pm_kind {
	/** The PM file is not mapped. */
	LWCKV_PM_UNKNOWN,
	/** Persistent memory. A write is durable after a cache flush. */
	LWCKV_PM_DAX,
	/** An ordinary file. Writes wait for a shared msync(). */
	LWCKV_PM_FILE,
	/** tmpfs. Its contents survive the process but not the machine. */
	LWCKV_PM_VOLATILE,
};

/** The names that JSON-RPC uses, such as "read_only" and "dax". */
const char *lwckv_state_name(enum lwckv_state state);
const char *lwckv_pm_kind_name(enum lwckv_pm_kind kind);

/** Tells of a new state, some time after the change. The store may be called from it. */
typedef void (*lwckv_event_fn)(void *event_arg, struct lwckv_store *store, enum lwckv_state state);

struct lwckv_store_opts {
	/** Set by lwckv_store_opts_init(). Fields beyond it take their defaults. */
	size_t opts_size;
	/** Unique in the process: letters, digits and `._-`. It is not stored. */
	const char *name;
	/** NULL for a store that lives in PM alone. */
	const char *bdev_name;
	/** If not NULL, it takes the last level, and gives the store its capacity. */
	const char *capacity_bdev_name;
	/** A file, or a DAX device. */
	const char *pm_path;
	/**
	 * The reactors that the store may use, such as "0x6" or "[1-2]". Those that it does not run
	 * on get a worker. Default: all with `spread`, and otherwise the calling thread alone.
	 */
	const char *core_mask;
	/** Open only: fail with -ENODEV unless the store has this UUID. Default: any. */
	const char *uuid;
	lwckv_event_fn event_fn;
	void *event_arg;
	/** For create and rebuild_pm: at least 16 MiB. A rebuild defaults to the first size. */
	uint64_t pm_size_bytes;
	/** Create only, on a bdev that is not zoned: a power of two. Default: from the sizes. */
	uint64_t zone_size_bytes;
	/** A ceiling on its DRAM, DMA memory included. Default: what serves speed best. */
	uint64_t memory_bytes;
	/** Create only: overwrite whatever the bdev and the PM file hold. */
	bool force;
	/**
	 * Open only, default true. If false, the callback runs at once, the store waits for its
	 * bdev, and a failure leaves it in LWCKV_STATE_FAILED.
	 */
	bool wait;
	/** Open only: write nothing to the bdev or the PM file, and refuse writes with -EROFS. */
	bool read_only;
	/**
	 * Open only: make a new PM file, and open from the bdev alone. Unless the store was closed
	 * with a flush, this needs accept_data_loss: each key range then holds a prefix of its
	 * writes.
	 */
	bool rebuild_pm;
	/** Without rebuild_pm: go on with what is left of a PM file that has lost records. */
	bool accept_data_loss;
	/**
	 * Run the store on the reactor in core_mask that has the fewest. By default it runs on the
	 * calling thread, whose operations then cost no message.
	 */
	bool spread;
	uint8_t reserved[2];
};

/** \param opts_size sizeof(*opts). */
void lwckv_store_opts_init(struct lwckv_store_opts *opts, size_t opts_size);

/** \param store NULL unless rc is 0. Valid until its close completes. */
typedef void (*lwckv_open_fn)(void *cb_arg, struct lwckv_store *store, int rc);

/** Formats the bdev and the PM file, and opens the store. -EEXIST if either is not blank. */
int lwckv_create_store(const struct lwckv_store_opts *opts, lwckv_open_fn cb_fn, void *cb_arg);

/** The library's, and valid during the callback. Later releases may add fields. */
struct lwckv_plan {
	uint64_t capacity_bytes;
	/** What the zones of the device with the last level hold. */
	uint64_t raw_bytes;
	uint64_t zone_size_bytes;
	uint64_t zones;
	uint64_t levels;
	/** The most DRAM that the store takes, and the part of it that is SPDK's DMA memory. */
	uint64_t memory_bytes;
	uint64_t dma_bytes;
	/** With this much PM, a get costs one read even if the store is full of 1 KiB records. */
	uint64_t pm_wanted_bytes;
};

/** \param plan NULL unless rc is 0. */
typedef void (*lwckv_plan_fn)(void *cb_arg, const struct lwckv_plan *plan, int rc);

/** A dry run of lwckv_create_store(): it makes the same checks, and writes nothing. */
int lwckv_plan_store(const struct lwckv_store_opts *opts, lwckv_plan_fn cb_fn, void *cb_arg);

/** Recovers and opens a store. -ESTALE if the PM file and the bdev do not belong together. */
int lwckv_open_store(const struct lwckv_store_opts *opts, lwckv_open_fn cb_fn, void *cb_arg);

struct lwckv_close_opts {
	size_t opts_size;
	/** Default true: move everything from PM to the bdev. Without it, all is durable in PM. */
	bool flush;
	uint8_t reserved[7];
};

void lwckv_close_opts_init(struct lwckv_close_opts *opts, size_t opts_size);

typedef void (*lwckv_close_fn)(void *cb_arg, int rc);

/**
 * Waits for the operations in flight, and closes the store. It is closed even if the callback gets
 * an error, which means that it could not flush.
 *
 * \param opts NULL for the defaults.
 */
int lwckv_close_store(struct lwckv_store *store, const struct lwckv_close_opts *opts,
		      lwckv_close_fn cb_fn, void *cb_arg);

/** \return NULL if the calling thread has opened no such store. */
struct lwckv_store *lwckv_find_store(const char *name);

/** Walks the calling thread's stores. \param store NULL for the first. \return NULL at the end. */
struct lwckv_store *lwckv_next_store(struct lwckv_store *store);

/** The strings are the store's, and valid until the caller returns to the reactor. */
struct lwckv_store_info {
	const char *name;
	/** Empty until it is known. */
	const char *uuid;
	/** These three are empty if they were not given. */
	const char *bdev_name;
	const char *capacity_bdev_name;
	const char *core_mask;
	const char *pm_path;
	/** Why the store is read-only or has failed. Otherwise empty. */
	const char *reason;
	enum lwckv_state state;
	enum lwckv_pm_kind pm_kind;
	/** The rest is 0 until the store has recovered. A record counts as key + value + 48 bytes.
	 */
	uint64_t capacity_bytes;
	/** An estimate. What is in PM counts as new, even if it replaces what the device has. */
	uint64_t used_bytes;
	uint64_t max_value_bytes;
	/** Counted like the capacity. */
	uint64_t max_batch_bytes;
	uint64_t pm_size_bytes;
	uint64_t zone_size_bytes;
	/** The most DRAM that it takes, and the ceiling that it was given, or 0. */
	uint64_t memory_bytes;
	uint64_t memory_ceiling_bytes;
	/** The reactor that it runs on. */
	uint32_t core;
	/** It was opened so. */
	bool read_only;
	uint8_t reserved[3];
};

/** \param info_size sizeof(*info). */
void lwckv_get_info(struct lwckv_store *store, struct lwckv_store_info *info, size_t info_size);

/** Counts run from the open. */
struct lwckv_stats {
	uint64_t puts;
	uint64_t deletes;
	uint64_t gets;
	uint64_t scans;
	/** Of the keys and values that were written. */
	uint64_t user_bytes;
	/** Gets that were answered from PM, and those of them from a copy of a hot record. */
	uint64_t pm_hits;
	uint64_t hot_hits;
	/** Such copies that were made, and those of them that a flush made. */
	uint64_t hot_copies;
	uint64_t hot_kept;
	/** Writes that had to wait for room, or for their turn as PM filled. */
	uint64_t write_waits;

	uint64_t device_reads;
	uint64_t device_read_bytes;
	uint64_t device_writes;
	uint64_t device_write_bytes;
	/** Writes that were zone appends. */
	uint64_t device_appends;
	/** What went to the capacity bdev, of device_write_bytes. */
	uint64_t capacity_write_bytes;
	uint64_t device_flushes;
	/** Commands that a bdev has failed. */
	uint64_t device_errors;
	uint64_t pm_write_bytes;
	/** Reads of an index or a filter that was not in PM. */
	uint64_t metadata_misses;

	/** Leaves sealed as PMTables. */
	uint64_t seals;
	/** Zero-copy merges of PMTables, those that ORed their filters, and the entries that they
	 * made. */
	uint64_t pmtable_merges;
	uint64_t filters_ored;
	uint64_t pmtable_merge_entries;
	uint64_t lazy_copies;
	/** What those two kinds of job wrote to PM. */
	uint64_t pmtable_merge_bytes;
	uint64_t lazy_copy_bytes;
	/** Besides those that follow the tables of level 1. */
	uint64_t partition_splits;
	uint64_t partition_joins;
	/** Slices of jobs that ran on other reactors. */
	uint64_t worker_slices;
	/** Records that the open had to read, since no PMTable stood for them. */
	uint64_t replayed_records;
	uint64_t flushes;
	uint64_t push_downs;
	uint64_t rewrites;
	/** Tables that rewrites split off. */
	uint64_t divisions;
	/** Emptied tables that gave away a part of their range. */
	uint64_t balances;
	uint64_t joins;
	uint64_t cleanings;
	/** Merges of a table's segments for the sake of scans. */
	uint64_t weight_merges;
	uint64_t commits;
	/** What each kind of job wrote to the device. */
	uint64_t flush_bytes;
	uint64_t push_down_bytes;
	uint64_t rewrite_bytes;
	uint64_t cleaning_bytes;
	uint64_t weight_merge_bytes;

	/** From here on, the present state. */
	uint64_t jobs_running;
	uint64_t pm_used_bytes;
	uint64_t pm_metadata_bytes;
	uint64_t pm_hot_bytes;
	uint64_t partitions;
	uint64_t levels;
	uint64_t tables;
	uint64_t segments;
	uint64_t zones;
	uint64_t empty_zones;
	/** Zones that the manifest has grown into, besides its four. */
	uint64_t manifest_zones;
	/** Zones that the drive has made read-only or taken offline. */
	uint64_t broken_zones;
	/** Key ranges that jobs could not read. lwckv_verify() names them. */
	uint64_t lost_ranges;
};

/** \param stats_size sizeof(*stats). \return 0, or the error that a get would have. */
int lwckv_get_stats(struct lwckv_store *store, struct lwckv_stats *stats, size_t stats_size);

/* ---- Operations ---- */

/**
 * The calling SPDK thread's channel, which only that thread may use and put. It stays valid until
 * it is put, even if the store is closed first. On another thread than the store's, most errors
 * come through the callback.
 *
 * \return NULL if there is no memory, or the caller is not an SPDK thread.
 */
struct lwckv_channel *lwckv_get_channel(struct lwckv_store *store);

void lwckv_put_channel(struct lwckv_channel *channel);

/** The library's, and valid during the callback. Later releases may add fields. */
struct lwckv_result {
	/** Of the record that was read, or of the last that was written. Never issued twice. */
	uint64_t version;
	/** Get: the value's whole size, which may be more than was copied. */
	uint64_t size;
	/** Scan and verify: how many items or ranges were filled in, and whether there are more. */
	uint32_t count;
	bool more;
};

typedef void (*lwckv_op_fn)(void *cb_arg, int rc, const struct lwckv_result *result);

struct lwckv_write_opts {
	size_t opts_size;
	/** Do not wait for an ordinary PM file's sync. The write then survives only a process
	 * crash. */
	bool nosync;
	/** Let a write of up to 64 KiB that frees space pass a store that is just full. */
	bool use_reserve;
	uint8_t reserved[6];
};

void lwckv_write_opts_init(struct lwckv_write_opts *opts, size_t opts_size);

/**
 * Writes wait while PM is full. One that fails with -EIO may have taken effect; with any other
 * error it has not.
 *
 * \param opts NULL for the defaults, here and below.
 */
int lwckv_put(struct lwckv_channel *channel, const void *key, size_t key_len,
	      const struct iovec *value, int value_count, const struct lwckv_write_opts *opts,
	      lwckv_op_fn cb_fn, void *cb_arg);

/** Succeeds for an absent key too. */
int lwckv_delete(struct lwckv_channel *channel, const void *key, size_t key_len,
		 const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

enum lwckv_batch_type {
	LWCKV_BATCH_PUT = 1,
	LWCKV_BATCH_DELETE = 2,
};

struct lwckv_batch_op {
	enum lwckv_batch_type type;
	/** Put only, like `value`. */
	int value_count;
	const struct iovec *value;
	const void *key;
	size_t key_len;
};

/** Applies all the entries or none. Later entries win, and they get consecutive versions. */
int lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		      const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

struct lwckv_read_opts {
	size_t opts_size;
	/** Where in the value to start copying. */
	uint64_t offset;
};

void lwckv_read_opts_init(struct lwckv_read_opts *opts, size_t opts_size);

/** Copies as much of the value as the iovecs hold. The callback gets -ENOENT for an absent key. */
int lwckv_get(struct lwckv_channel *channel, const void *key, size_t key_len,
	      const struct iovec *value, int value_count, const struct lwckv_read_opts *opts,
	      lwckv_op_fn cb_fn, void *cb_arg);

/** A scan returns the keys that meet all the conditions. One of length 0 is no condition. */
struct lwckv_scan_opts {
	size_t opts_size;
	/** From this key on. */
	const void *start;
	size_t start_len;
	/** Below this key. */
	const void *end;
	size_t end_len;
	const void *prefix;
	size_t prefix_len;
	/** Above this key. To get the next page, pass the last key of the page before. */
	const void *after;
	size_t after_len;
	/** Leave the values out. Items still give their length. */
	bool keys_only;
	uint8_t reserved[7];
};

void lwckv_scan_opts_init(struct lwckv_scan_opts *opts, size_t opts_size);

/** The key and the value point into the scan's buffer. */
struct lwckv_item {
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
	uint64_t version;
};

/**
 * Reads one page in key order, as the store was at one moment. It stops before damage, and a page
 * that would start with damage gets -EBADMSG. The page ends when the items or the buffer are full;
 * -E2BIG if not even one record fits. The conditions' keys must stay valid until the callback, and
 * may lie in the buffer.
 */
int lwckv_scan(struct lwckv_channel *channel, struct lwckv_item *items, uint32_t item_count,
	       void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
	       lwckv_op_fn cb_fn, void *cb_arg);

/** The keys from `start` to below `end`, which point into the caller's buffer. Length 0 is no
 * bound. */
struct lwckv_range {
	const void *start;
	size_t start_len;
	const void *end;
	size_t end_len;
};

/**
 * Reads and checks all records of the keys that the options select, and lists the ranges in which
 * some are damaged or lost. Damage is a result, and no error. It stops when the ranges or the
 * buffer are full.
 */
int lwckv_verify(struct lwckv_channel *channel, struct lwckv_range *ranges, uint32_t range_count,
		 void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
		 lwckv_op_fn cb_fn, void *cb_arg);

/** Completes when all writes that completed before the call are durable, `nosync` ones too. */
int lwckv_sync(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg);

/** Completes when all writes that completed before the call are on the bdev, or durable if there is
 * none. */
int lwckv_flush(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg);

#ifdef __cplusplus
}
#endif

#endif
