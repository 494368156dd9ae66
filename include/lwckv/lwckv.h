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
 * of either kind of failure. Writes through one channel take effect in the order of their calls. A
 * read may or may not see a write that is still in flight.
 *
 * Keys, values, iovecs and arrays are the caller's. They must stay valid and unchanged until the
 * callback runs, and need not be DMA memory. Option structs are read only during the call.
 *
 * Reserved fields must be zero. If one is not, or a field that only a later release knows, the call
 * gets -EINVAL. Structs that are passed in arrays or inside others keep their size for ever.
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

/** The release that this header belongs to. */
#define LWCKV_VERSION_MAJOR 1
#define LWCKV_VERSION_MINOR 1
#define LWCKV_VERSION_PATCH 0

/** Keys are 1 to this many arbitrary bytes, and are ordered by memcmp(). */
#define LWCKV_KEY_BYTES_MAX 4096U
/** No store takes a longer value. lwckv_store_info has each store's own limit. */
#define LWCKV_VALUE_BYTES_MAX (16U << 20)

/** Longer values never pass through PM, and do not count towards max_batch_bytes. */
#define LWCKV_STAGED_BYTES_MAX (128U << 10)

/** The default of large_value_bytes, without compression. */
#define LWCKV_LARGE_VALUE_BYTES 4096U

/** Of one store. An iterator that is given none takes one. */
#define LWCKV_SNAPSHOTS_MAX 64U

/** Keys in one lwckv_multi_get(). */
#define LWCKV_MULTI_GET_MAX 256U

#define LWCKV_LEVELS_MAX 6U

/** The entries of one batch that add or expire. */
#define LWCKV_BATCH_UPDATES_MAX 1024U

/** What a record counts for against the capacity and a batch, besides its key and value. */
#define LWCKV_RECORD_CHARGE_BYTES 48U
/** The longest name of a store. */
#define LWCKV_NAME_BYTES_MAX 63U
/** With this many operations in flight on a store or a channel, the next gets -ENOMEM. Try it again
 * from the callback of another. */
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
	/**
	 * Opened so, or after an error. Writes get -EROFS. After failed reads or writes of a bdev,
	 * it comes online again by itself.
	 */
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
	/** tmpfs, hugetlbfs, or DAX in ordinary memory. Writes wait for a log on a bdev. */
	LWCKV_PM_VOLATILE,
	/** There is no PM file. The buffer is DRAM, and writes wait for a log on a bdev. */
	LWCKV_PM_NONE,
};

/** Of the blocks that hold the keys, and the values that lie with them. */
enum lwckv_compression {
	LWCKV_COMPRESSION_NONE,
	LWCKV_COMPRESSION_LZ4,
	LWCKV_COMPRESSION_ZSTD,
};

/** The names that JSON-RPC uses, such as "read_only" and "dax". */
const char *lwckv_state_name(enum lwckv_state state);
const char *lwckv_pm_kind_name(enum lwckv_pm_kind kind);
const char *lwckv_compression_name(enum lwckv_compression compression);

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
	/**
	 * A file, or a DAX device; or NULL for a store without PM. It may differ at each open, if
	 * the store has a log or was closed with a flush.
	 */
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
	/**
	 * With pm_path: at least 16 MiB. An open uses it only if it makes the file anew, and
	 * defaults to the size before.
	 */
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
	 * writes. It gets -EEXIST if the file at pm_path opens the store. Any other is renamed to
	 * pm_path.refused-N, and a DAX device is overwritten. No earlier PM file opens the store
	 * again.
	 */
	bool rebuild_pm;
	/**
	 * Without rebuild_pm: go on with what is left of a log or a PM file that has lost records,
	 * or whose NVDIMM had an unsafe shutdown.
	 */
	bool accept_data_loss;
	/**
	 * Run the store on the reactor in core_mask that has the fewest. By default it runs on the
	 * calling thread, whose operations then cost no message.
	 */
	bool spread;
	/**
	 * Trust volatile memory at pm_path like PM, and keep no log. A reboot then loses
	 * acknowledged writes, so this is for benchmarks. Without a bdev, a create in such memory
	 * needs it.
	 */
	bool emulate_pm;
	uint8_t reserved[5];
	/** Create only, with a bdev. Default: none. */
	enum lwckv_compression compression;
	/**
	 * Without pm_path: the DRAM for the buffer and the cache, at least 16 MiB. A create
	 * defaults to a sixteenth of the bdev, up to 512 MiB and half of memory_bytes; an open to
	 * the size before.
	 */
	uint64_t buffer_bytes;
	/**
	 * If not NULL, the log is on this bdev and not on the first. It may differ at each open, if
	 * the store was closed with a flush. A new one must be blank.
	 */
	const char *log_bdev_name;
	/**
	 * Gives the Unix time in milliseconds, on the store's thread. If it goes back, the store's
	 * clock stands still meanwhile. Default: the machine's time.
	 */
	uint64_t (*clock_fn)(void *clock_arg);
	void *clock_arg;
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
	/** The most that it can come to have. */
	uint64_t levels;
	/** The most DRAM that the store takes, and the part of it that is SPDK's DMA memory. */
	uint64_t memory_bytes;
	uint64_t dma_bytes;
	/** With this much PM, a get costs one read even if the store is full of 1 KiB records. */
	uint64_t pm_wanted_bytes;
};

/** \param plan NULL unless rc is 0. */
typedef void (*lwckv_plan_fn)(void *cb_arg, const struct lwckv_plan *plan, int rc);

/** A dry run of lwckv_create_store(). It writes nothing. -ENOSPC if the PM file has no room. */
int lwckv_plan_store(const struct lwckv_store_opts *opts, lwckv_plan_fn cb_fn, void *cb_arg);

/**
 * Recovers and opens a store. It ignores the fields that are for a create, so one struct can serve
 * both. -ESTALE if the PM file and the bdev do not belong together. -ENODEV if the bdev, its store
 * or the PM file is missing: lwckv_probe() tells which.
 */
int lwckv_open_store(const struct lwckv_store_opts *opts, lwckv_open_fn cb_fn, void *cb_arg);

struct lwckv_close_opts {
	size_t opts_size;
	/** Default true: empty the buffer. Without it, all is durable in PM or in the log. */
	bool flush;
	uint8_t reserved[7];
};

void lwckv_close_opts_init(struct lwckv_close_opts *opts, size_t opts_size);

typedef void (*lwckv_close_fn)(void *cb_arg, int rc);

/**
 * Waits for the operations in flight, and closes the store. It is closed even if the callback gets
 * an error, which means that it could not flush, or had failed with writes in PM. Closing a store
 * that has never opened only withdraws the open.
 *
 * \param opts NULL for the defaults.
 */
int lwckv_close_store(struct lwckv_store *store, const struct lwckv_close_opts *opts,
		      lwckv_close_fn cb_fn, void *cb_arg);

/**
 * Closes a store that is online, and erases it: its zones are reset or unmapped, and its PM file is
 * removed, or zeroed if it is a device. It is closed even if the callback gets an error.
 */
int lwckv_delete_store(struct lwckv_store *store, lwckv_close_fn cb_fn, void *cb_arg);

enum lwckv_contents {
	/** No zone is written, and nothing is at the start, at the end, or where metadata lies. */
	LWCKV_CONTENTS_BLANK,
	/** A store's first bdev, or its second. */
	LWCKV_CONTENTS_STORE,
	LWCKV_CONTENTS_CAPACITY,
	LWCKV_CONTENTS_OTHER,
	/** The bdev of a store's log. */
	LWCKV_CONTENTS_LOG,
};

/** The library's, and valid during the callback. Later releases may add fields. */
struct lwckv_probe {
	enum lwckv_contents contents;
	/** The rest only for a store's bdev. */
	uint32_t format_version;
	const char *uuid;
	uint64_t capacity_bytes;
	uint64_t zone_size_bytes;
	/** As it was created. */
	uint64_t pm_size_bytes;
	uint64_t devices;
};

/** \param probe NULL unless rc is 0. */
typedef void (*lwckv_probe_fn)(void *cb_arg, const struct lwckv_probe *probe, int rc);

/** Says what a bdev holds, and writes nothing. -EBUSY if a store has it open for writing. */
int lwckv_probe(const char *bdev_name, lwckv_probe_fn cb_fn, void *cb_arg);

enum lwckv_value_path {
	/**
	 * Staged if a write to the bdev is durable only after a cache flush, and otherwise direct.
	 * With a log, values from 32 KiB on are always direct.
	 */
	LWCKV_VALUE_PATH_AUTO,
	/** Large values go to the bdev before their write completes, and PM gets only their keys.
	 */
	LWCKV_VALUE_PATH_DIRECT,
	/** Up to LWCKV_STAGED_BYTES_MAX they go through PM. This is the setting for disks. */
	LWCKV_VALUE_PATH_STAGED,
};

/** What can change while a store is open. It is kept with the store. */
struct lwckv_options {
	size_t opts_size;
	/**
	 * A limit on what compaction writes and verify reads. Flushes are free, and so is
	 * compaction while lwckv_flush() or a close waits. Default 0: none.
	 */
	uint64_t background_bytes_per_sec;
	/**
	 * From this size on, a value that is 16 times as long as its key is large, and goes to a
	 * value table. 1024 to LWCKV_STAGED_BYTES_MAX. Default 0: LWCKV_LARGE_VALUE_BYTES, or with
	 * compression the most.
	 */
	uint32_t large_value_bytes;
	enum lwckv_value_path value_path;
	/** For when PM's battery has failed: the store keeps a log, as if its PM were volatile. */
	bool durable_on_device;
	uint8_t reserved[7];
};

/** Gives them as they were set, for the caller to change some. */
void lwckv_get_options(struct lwckv_store *store, struct lwckv_options *options, size_t opts_size);

/**
 * In any state. They hold for the calls that are made afterwards, and are stored by the time that a
 * later lwckv_sync() completes. Of those set before the store has recovered, a field that has its
 * default takes the stored value.
 */
int lwckv_set_options(struct lwckv_store *store, const struct lwckv_options *options);

/** \return NULL if the calling thread has opened no such store. */
struct lwckv_store *lwckv_find_store(const char *name);

/** Walks the calling thread's stores. \param store NULL for the first. \return NULL at the end. */
struct lwckv_store *lwckv_next_store(struct lwckv_store *store);

/** The strings are the store's, and valid until the caller returns to the reactor. */
struct lwckv_store_info {
	const char *name;
	/** Empty until it is known. */
	const char *uuid;
	/** These four are empty if they were not given. */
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
	/** Counted like the capacity. Values over LWCKV_STAGED_BYTES_MAX may add max_value_bytes.
	 */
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
	enum lwckv_compression compression;
	uint32_t snapshots;
	/** An upper estimate of what only they keep. It is part of used_bytes. */
	uint64_t pinned_bytes;
	/** Empty if it was not given. */
	const char *log_bdev_name;
	/** Writes are made durable by a log on a bdev, and not by PM. */
	bool logged;
	/** It was opened so. */
	bool emulate_pm;
};

/** \param info_size sizeof(*info). */
void lwckv_get_info(struct lwckv_store *store, struct lwckv_store_info *info, size_t info_size);

/** From the start on the store's thread to the callback, in nanoseconds and to within an eighth. */
struct lwckv_latency {
	uint64_t count;
	uint64_t p50;
	uint64_t p99;
	uint64_t p999;
	uint64_t max;
};

struct lwckv_level_stats {
	uint64_t tables;
	uint64_t segments;
	uint64_t bytes;
};

/** Counts run from the open, or from lwckv_grow_store(). */
struct lwckv_stats {
	uint64_t puts;
	uint64_t deletes;
	uint64_t range_deletes;
	uint64_t checks_failed;
	/** For their lease, or to make room. */
	uint64_t snapshots_expired;
	uint64_t gets;
	uint64_t scans;
	/** Of the keys and values that were written. */
	uint64_t user_bytes;
	/** Gets that were answered from PM, and those of them by its index of hot records. */
	uint64_t pm_hits;
	uint64_t hot_hits;
	/** Such copies that were made, and those of them that a flush made. */
	uint64_t hot_copies;
	uint64_t hot_kept;
	/** Writes that had to wait for room, or for their turn as PM filled. */
	uint64_t write_waits;
	/** The time for which some write was waiting so, or for its large values. */
	uint64_t write_wait_us;
	/** Turns that jobs gave up for background_bytes_per_sec. */
	uint64_t throttled_polls;
	/** Large values, by their path; device reads of value tables; their bytes that needed no
	 * copy. */
	uint64_t values_direct;
	uint64_t values_staged;
	uint64_t value_reads;
	uint64_t zero_copy_bytes;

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
	/** Reads among them, and the rest. */
	uint64_t read_errors;
	uint64_t write_errors;
	/** How often an operation, a verify or a collection has met damaged data. */
	uint64_t damage_errors;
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
	/** Value tables that were dropped, and the values that were moved out of them. */
	uint64_t collections;
	uint64_t collected_values;
	/** Passes that removed what range deletes covered. */
	uint64_t purges;
	uint64_t commits;
	/** What each kind of job wrote to the device. */
	uint64_t flush_bytes;
	uint64_t push_down_bytes;
	uint64_t rewrite_bytes;
	uint64_t cleaning_bytes;
	uint64_t weight_merge_bytes;
	uint64_t direct_value_bytes;
	uint64_t collection_bytes;

	/** From here on, the present state. */
	uint64_t jobs_running;
	uint64_t pm_used_bytes;
	uint64_t pm_metadata_bytes;
	uint64_t pm_hot_bytes;
	uint64_t partitions;
	/** Those in use. A store gains them as it grows. */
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
	uint64_t value_tables;
	/** What segments and PM point at in them. */
	uint64_t value_live_bytes;
	/** Range deletes that are not purged yet. */
	uint64_t range_tombstones;
	struct lwckv_level_stats level_stats[LWCKV_LEVELS_MAX];
	/** Without the gets that other threads have answered themselves. */
	struct lwckv_latency get_latency;
	struct lwckv_latency write_latency;
	struct lwckv_latency scan_latency;
	/** What went to the log, of device_write_bytes; its flushes; the zones that it has now. */
	uint64_t log_write_bytes;
	uint64_t log_syncs;
	uint64_t log_zones;
	/** Reads of data blocks that PM has answered, and what it has of those now. */
	uint64_t block_hits;
	uint64_t pm_block_bytes;
	/** Times that a scan has come to a range which it knew to hold only deleted keys. */
	uint64_t void_hits;
	/** Segments that were dropped unread, since all of their records had expired. */
	uint64_t expired_segments;
	uint64_t adds;
	/** Writes that got -EDQUOT. Estimates, those for quotas too. */
	uint64_t quota_refusals;
	uint64_t estimates;
	/** Those that it has now, and those that it has dropped to make room. */
	uint64_t bookmarks;
	uint64_t bookmarks_dropped;
};

/** \param stats_size sizeof(*stats). \return 0, or the error that a get would have. */
int lwckv_get_stats(struct lwckv_store *store, struct lwckv_stats *stats, size_t stats_size);

/* ---- Operations ---- */

/**
 * The calling SPDK thread's channel, which only that thread may use and put. It stays valid until
 * it is put, even if the store is closed first. On another thread than the store's, most errors
 * come through the callback, and the caller sees to it that the store's close does not complete
 * during this call.
 *
 * \return NULL if there is no memory, or the caller is not an SPDK thread.
 */
struct lwckv_channel *lwckv_get_channel(struct lwckv_store *store);

void lwckv_put_channel(struct lwckv_channel *channel);

/** The library's, and valid during the callback. Later releases may add fields. */
struct lwckv_result {
	/** Of the record that was read, or of the last that was written. Never issued twice. */
	uint64_t version;
	/** Get: the value's whole size, which may be more than was copied. Scan: after -E2BIG, the
	 * buffer that it needs. */
	uint64_t size;
	/** Scan and verify: how many items or ranges were filled in, and whether there are more. */
	uint32_t count;
	bool more;
	/** From lwckv_create_snapshot(). */
	uint64_t snapshot;
	/** When the record that has `version` expires, in Unix milliseconds; 0 for never. */
	uint64_t expires_at_ms;
	/** Get, scan and snapshot: the store's time that it sees. 0 if no lifetime was ever set. */
	uint64_t time_ms;
	/** The counter after a write's last add. Estimate: the records. */
	int64_t number;
	/** After a check, an add or an expire has failed: its index in the batch. `version` is then
	 * that of the record which it found, or 0. */
	uint32_t entry;
};

/** \param result Never NULL, even after an error. */
typedef void (*lwckv_op_fn)(void *cb_arg, int rc, const struct lwckv_result *result);

/**
 * A record's lifetime is one number. It is one of these two, or made by lwckv_ttl() or
 * lwckv_until(). The default is that of the key's prefix, or else never.
 */
#define LWCKV_LIFETIME_DEFAULT 0ULL
#define LWCKV_LIFETIME_NEVER (1ULL << 62)

/** The most that those two take, in the year 6429. More gets -E2BIG from the write, and 0 -EINVAL.
 */
#define LWCKV_TIME_MS_MAX ((1ULL << 47) - 1)

/** It expires so long after the write has its turn. */
static inline uint64_t
lwckv_ttl(uint64_t ms)
{
	return 2ULL << 62 | (ms <= LWCKV_TIME_MS_MAX ? ms : LWCKV_TIME_MS_MAX + 1);
}

/** It is absent from this Unix time on, which may have passed. */
static inline uint64_t
lwckv_until(uint64_t unix_ms)
{
	return 3ULL << 62 | (unix_ms <= LWCKV_TIME_MS_MAX ? unix_ms : LWCKV_TIME_MS_MAX + 1);
}

struct lwckv_entry_result {
	/** 0 for a check or an empty range. */
	uint64_t version;
	/** Add only: the counter after it. */
	int64_t number;
};

struct lwckv_write_opts {
	size_t opts_size;
	/**
	 * Do not wait for the sync of a log or of an ordinary PM file. Until the next, the write
	 * then survives a crash of the process, and without a PM file not even that.
	 */
	bool nosync;
	/** Let a write of up to 64 KiB that frees space pass a store that is just full. */
	bool use_reserve;
	/**
	 * The values are SPDK's DMA memory. On the direct path, stretches of 32 KiB and more that
	 * are aligned to 4 KiB then go to the bdev without a copy.
	 */
	bool dma;
	uint8_t reserved[5];
	/** For lwckv_put() and lwckv_add(). A batch's entries have their own. */
	uint64_t lifetime;
	/** If not NULL, a write that succeeds fills in one for each entry. It stays until the
	 * callback. */
	struct lwckv_entry_result *results;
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

/**
 * Deletes the keys from `start`, which may be empty, to below `end`, which may not. It takes as
 * long as one delete. The space comes back in the background. `end` may have one byte more than a
 * key: so many bytes of 0xff lie above all keys.
 */
int lwckv_delete_range(struct lwckv_channel *channel, const void *start, size_t start_len,
		       const void *end, size_t end_len, const struct lwckv_write_opts *opts,
		       lwckv_op_fn cb_fn, void *cb_arg);

/**
 * Adds to a counter: a value that is a signed 64-bit number in decimal, as printf() writes it. It
 * keeps its time of expiry. An absent key counts as 0, and gets the options' lifetime. The callback
 * gets -EINVAL for any other value, and -ERANGE if the sum does not fit.
 */
int lwckv_add(struct lwckv_channel *channel, const void *key, size_t key_len, int64_t delta,
	      const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

/** Writes the key's value again, with this lifetime. The callback gets -ENOENT for an absent key.
 */
int lwckv_expire(struct lwckv_channel *channel, const void *key, size_t key_len, uint64_t lifetime,
		 const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

enum lwckv_batch_type {
	LWCKV_BATCH_PUT = 1,
	LWCKV_BATCH_DELETE = 2,
	/** From `key` to below `end`. */
	LWCKV_BATCH_DELETE_RANGE = 3,
	/** The batch gets -ECANCELED unless, before it, the key has `version`, or is absent for 0.
	 */
	LWCKV_BATCH_CHECK = 4,
	/** Like lwckv_add() and lwckv_expire(). They see the entries before them. */
	LWCKV_BATCH_ADD = 5,
	LWCKV_BATCH_EXPIRE = 6,
	/** The same check that the key exists. */
	LWCKV_BATCH_CHECK_EXISTS = 7,
	/** And that none does from `key` to below `end`. Length 0 is no bound. */
	LWCKV_BATCH_CHECK_EMPTY = 8,
};

struct lwckv_batch_op {
	enum lwckv_batch_type type;
	/** Put only, like `value`. */
	int value_count;
	const struct iovec *value;
	const void *key;
	size_t key_len;
	const void *end;
	size_t end_len;
	__extension__ union {
		uint64_t version;
		int64_t delta;
	};
	/** Put, add and expire only. */
	uint64_t lifetime;
};

/** Applies all the entries or none. Later entries win. They get consecutive versions, but for
 * checks and empty ranges. If an entry fails, the result names it. */
int lwckv_write_batch(struct lwckv_channel *channel, const struct lwckv_batch_op *ops, size_t count,
		      const struct lwckv_write_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

struct lwckv_snapshot_opts {
	size_t opts_size;
	/** It expires once it has not been used for so long. Default 300; 0 is no limit. */
	uint64_t lease_sec;
	uint8_t reserved[8];
};

void lwckv_snapshot_opts_init(struct lwckv_snapshot_opts *opts, size_t opts_size);

/**
 * Lets reads see the store as it is now, until the snapshot is released or the store is closed. Its
 * id is never used again. The oldest also expires before a write would fail for what it keeps.
 * Reads then get -ETIME.
 */
int lwckv_create_snapshot(struct lwckv_channel *channel, const struct lwckv_snapshot_opts *opts,
			  lwckv_op_fn cb_fn, void *cb_arg);
int lwckv_release_snapshot(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
			   void *cb_arg);

struct lwckv_snapshot {
	uint64_t id;
	uint64_t version;
	/** The store's time when it was made. It sees no record expire after that. */
	uint64_t time_ms;
	uint64_t lease_sec;
	/** Since it was last used. */
	uint64_t idle_ms;
};

/** Lists those that are held, oldest first. The array has room for LWCKV_SNAPSHOTS_MAX. */
int lwckv_get_snapshots(struct lwckv_channel *channel, struct lwckv_snapshot *snapshots,
			lwckv_op_fn cb_fn, void *cb_arg);

struct lwckv_read_opts {
	size_t opts_size;
	/** Where in the value to start copying. Of a large value, only the pieces that are needed
	 * are read. */
	uint64_t offset;
	/** Default 0: the present. */
	uint64_t snapshot;
	/** The iovecs are SPDK's DMA memory. Pieces that are aligned to 4 KiB are then read without
	 * a copy. */
	bool dma;
	uint8_t reserved[7];
};

void lwckv_read_opts_init(struct lwckv_read_opts *opts, size_t opts_size);

/** Copies as much of the value as the iovecs hold. The callback gets -ENOENT for an absent key.
 * After any other error the iovecs may hold anything. */
int lwckv_get(struct lwckv_channel *channel, const void *key, size_t key_len,
	      const struct iovec *value, int value_count, const struct lwckv_read_opts *opts,
	      lwckv_op_fn cb_fn, void *cb_arg);

/** Reads cached records from a thread that need not be SPDK's. One thread uses it at a time. */
struct lwckv_peeker;

/** These two on the thread that opened the store. NULL if there is no memory. */
struct lwckv_peeker *lwckv_peeker_create(struct lwckv_store *store);
void lwckv_peeker_free(struct lwckv_peeker *peeker);

/**
 * Gives the value and fills in the result, with no wait. The value stays until the next call. NULL
 * says nothing of the key: then make a get, from which the store also learns what to cache.
 */
const void *lwckv_peek(struct lwckv_peeker *peeker, const void *key, size_t key_len,
		       struct lwckv_result *result);

struct lwckv_get_op {
	const void *key;
	size_t key_len;
	const struct iovec *value;
	int value_count;
	/** The results, as of lwckv_get(). */
	int rc;
	uint64_t size;
	uint64_t version;
	uint64_t expires_at_ms;
};

/**
 * Gets all the keys as they are at one moment, with their reads in flight together. Each counts as
 * an operation in flight. The callback gets the first error other than -ENOENT, if there is one.
 */
int lwckv_multi_get(struct lwckv_channel *channel, struct lwckv_get_op *ops, size_t count,
		    const struct lwckv_read_opts *opts, lwckv_op_fn cb_fn, void *cb_arg);

/** Follows one verify or compaction. It is the caller's, starts as zeros, and stays until the
 * callback. */
struct lwckv_job {
	uint32_t opaque[4];
};

/** These two from any thread. A job that is cancelled before its end gets -ECANCELED. */
uint32_t lwckv_job_percent(const struct lwckv_job *job);
void lwckv_job_cancel(struct lwckv_job *job);

/** The most ranges that a struct lwckv_gaps tells apart. With more, the last one grows. */
#define LWCKV_GAPS_MAX 16U

/** The keys from `start` to below `end`. Length 0 is no bound. */
struct lwckv_gap {
	size_t start_len;
	size_t end_len;
	uint8_t start[LWCKV_KEY_BYTES_MAX];
	uint8_t end[LWCKV_KEY_BYTES_MAX];
};

/**
 * Where scans have left records out, as they are lost, damaged or cannot be read. It is the
 * caller's, and scans add to it: set `count` to 0 first. The ranges are in no order and may
 * overlap. A page may add one that lies beyond its last item.
 */
struct lwckv_gaps {
	uint32_t count;
	struct lwckv_gap ranges[LWCKV_GAPS_MAX];
};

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
	/** Above this key, or in reverse below it. To get the next page, pass the last key of the
	 * page before. */
	const void *after;
	size_t after_len;
	/** Leave the values out. Items still give their length. */
	bool keys_only;
	/** From the greatest key down. */
	bool reverse;
	uint8_t reserved[6];
	/** Default 0: the present. */
	uint64_t snapshot;
	/** For a verify or a compaction. May be NULL. */
	struct lwckv_job *job;
	/**
	 * If not NULL, a scan goes past what it cannot give, and notes that here. With an iterator,
	 * look at it after the last page.
	 */
	struct lwckv_gaps *gaps;
	/**
	 * For a scan. Keys that have it after the prefix give one item together: a folder, whose
	 * key ends with it and whose version is 0. What lies in a folder is not read.
	 */
	const void *delimiter;
	size_t delimiter_len;
	/**
	 * For a scan. Not 0: only the keys that were written after this version, deleted ones too.
	 * -ESTALE unless a bookmark is at or below it. lwckv_get_deleted_ranges() has the rest.
	 */
	uint64_t since;
};

void lwckv_scan_opts_init(struct lwckv_scan_opts *opts, size_t opts_size);

/** With `since`: the value_len of a key that is deleted or has expired. */
#define LWCKV_ITEM_DELETED SIZE_MAX

/** The key and the value point into the scan's buffer. */
struct lwckv_item {
	const void *key;
	size_t key_len;
	const void *value;
	size_t value_len;
	uint64_t version;
	/** 0 for never. */
	uint64_t expires_at_ms;
};

/**
 * Reads one page in key order, as the store was at one moment. Without `gaps` it stops before
 * damage or a failed read, and a page that would start there gets -EBADMSG or -EIO. The page ends
 * when the items or the buffer are full; -E2BIG if not even one record fits. The conditions' keys
 * must stay valid until the callback, and may lie in the buffer.
 */
int lwckv_scan(struct lwckv_channel *channel, struct lwckv_item *items, uint32_t item_count,
	       void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
	       lwckv_op_fn cb_fn, void *cb_arg);

/** Goes through what a scan's options select, at one moment, and reads a page ahead. */
struct lwckv_iterator;

/**
 * It belongs to the channel's thread, and copies the options and their keys. It stays valid until
 * it is freed, even if the channel is put or the store is closed first.
 *
 * \return NULL if they are wrong, or there is no memory.
 */
struct lwckv_iterator *lwckv_iterator_create(struct lwckv_channel *channel,
					     const struct lwckv_scan_opts *opts);

/** Not while a fill is in flight. It ends in the background. */
void lwckv_iterator_free(struct lwckv_iterator *iterator);

/**
 * Takes the next page. The last lacks `more`, and fills after it have a `count` of 0. One at a
 * time. Without a snapshot in the options, the first takes the moment. Once that expires, every
 * fill gets -ETIME.
 */
int lwckv_iterator_fill(struct lwckv_iterator *iterator, lwckv_op_fn cb_fn, void *cb_arg);

/** \return The page's next item, which is valid until the next fill; or NULL when a fill is due. */
const struct lwckv_item *lwckv_iterator_next(struct lwckv_iterator *iterator);

/**
 * The next page starts at the first key that is not below this one, or in reverse not above it. An
 * empty key starts over. Not while a fill is in flight.
 */
int lwckv_iterator_seek(struct lwckv_iterator *iterator, const void *key, size_t key_len);

/** The keys from `start` to below `end`, which point into the caller's buffer. Length 0 is no
 * bound. */
struct lwckv_range {
	const void *start;
	size_t start_len;
	const void *end;
	size_t end_len;
	/** The bdev has failed a read of some of them. Those may be intact, and come back. */
	bool unreadable;
	uint8_t reserved[7];
};

/**
 * Reads and checks all records of the keys that the options select, and lists the ranges in which
 * some are damaged or lost. Damage is a result, and no error. It stops when the ranges or the
 * buffer are full: go on with the last range's end as `start`. -E2BIG if not even one range fits.
 * Verifies run one at a time, and take each key as it is when they reach it.
 */
int lwckv_verify(struct lwckv_channel *channel, struct lwckv_range *ranges, uint32_t range_count,
		 void *buffer, size_t buffer_bytes, const struct lwckv_scan_opts *opts,
		 lwckv_op_fn cb_fn, void *cb_arg);

/**
 * Flushes, merges the tables that hold the keys which the options select down to the last level,
 * and drops what is dead in them. Without bounds it collects value tables too. -EBUSY while another
 * runs. Of the options it uses the keys and the job.
 */
int lwckv_compact(struct lwckv_channel *channel, const struct lwckv_scan_opts *opts,
		  lwckv_op_fn cb_fn, void *cb_arg);

/**
 * What the keys that the options select count for against the capacity, as the result's `size`, and
 * how many they are, as its `number`. A small range is counted. Of a larger one it reads a sample,
 * the larger the more the records differ, and is typically off by a few percent. Of the options it
 * uses the keys.
 */
int lwckv_estimate(struct lwckv_channel *channel, const struct lwckv_scan_opts *opts,
		   lwckv_op_fn cb_fn, void *cb_arg);

/** All of a store's prefixes together, with LWCKV_PREFIX_CHARGE_BYTES more for each. In PM alone it
 * is a 24th of this. */
#define LWCKV_PREFIXES_BYTES (48U << 10)
#define LWCKV_PREFIX_CHARGE_BYTES 24U
#define LWCKV_PREFIXES_MAX (LWCKV_PREFIXES_BYTES / LWCKV_PREFIX_CHARGE_BYTES)

/** A policy for the keys that start with `prefix`, which may be empty. 0 is none of each. */
struct lwckv_prefix {
	const void *prefix;
	size_t prefix_len;
	/**
	 * Counted like the capacity. A put or an add that would pass it, or that of a shorter
	 * prefix, gets -EDQUOT. While the store measures such a prefix, its writes wait, and later
	 * writes to other keys go first.
	 */
	uint64_t quota_bytes;
	/** For records without a lifetime of their own. The longest prefix that has one counts. */
	uint64_t default_ttl_ms;
	uint8_t reserved[16];
};

/** Replaces the prefix's policy for all later writes, and completes once that is stored. */
int lwckv_set_prefix(struct lwckv_channel *channel, const struct lwckv_prefix *prefix,
		     lwckv_op_fn cb_fn, void *cb_arg);

/** In key order. They point into the buffer. -E2BIG if that or the array is too small for all. */
int lwckv_get_prefixes(struct lwckv_channel *channel, struct lwckv_prefix *prefixes,
		       uint32_t prefix_count, void *buffer, size_t buffer_bytes, lwckv_op_fn cb_fn,
		       void *cb_arg);

#define LWCKV_BOOKMARKS_MAX 8U

/**
 * Stores the snapshot's version as a bookmark, and gives it. The store
 * then remembers later deletes, so that a scan can give all changes `since` it. The bookmark that
 * was used longest ago makes way for a new one. The oldest is dropped before it would fail a write,
 * and all are when the store has lost writes.
 */
int lwckv_create_bookmark(struct lwckv_channel *channel, uint64_t snapshot, lwckv_op_fn cb_fn,
			  void *cb_arg);

/** -ENOENT if there is none at that version. */
int lwckv_drop_bookmark(struct lwckv_channel *channel, uint64_t version, lwckv_op_fn cb_fn,
			void *cb_arg);

/** The one that was used longest ago comes first. The array has room for LWCKV_BOOKMARKS_MAX. */
int lwckv_get_bookmarks(struct lwckv_channel *channel, uint64_t *versions, lwckv_op_fn cb_fn,
			void *cb_arg);

/** Always enough for lwckv_get_deleted_ranges(). */
#define LWCKV_DELETED_RANGES_MAX 2080U
#define LWCKV_DELETED_RANGES_BYTES (136U << 10)

/**
 * Ranges that hold all that range deletes have removed since that version. They may be wider than
 * those, and may overlap. To bring a copy up to a snapshot, ask for them after it was made, and
 * replace each with a plain scan of it. -ESTALE as for `since`.
 */
int lwckv_get_deleted_ranges(struct lwckv_channel *channel, uint64_t since,
			     struct lwckv_range *ranges, uint32_t range_count, void *buffer,
			     size_t buffer_bytes, lwckv_op_fn cb_fn, void *cb_arg);

/**
 * Takes the room that the store's bdevs have gained, if any, and gives the capacity as the result's
 * `size`. It flushes while the store serves, and then holds all calls for as long as an open takes.
 * Snapshots stay. After a crash the store has the old size or the new. -EBUSY during a verify, a
 * compaction or another growth.
 */
int lwckv_grow_store(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg);

enum lwckv_zone_state {
	/** It holds the manifest, or a label. */
	LWCKV_ZONE_MANIFEST,
	LWCKV_ZONE_EMPTY,
	LWCKV_ZONE_OPEN,
	LWCKV_ZONE_FULL,
	LWCKV_ZONE_RESETTING,
	/** The drive has made it read-only or taken it offline. */
	LWCKV_ZONE_BROKEN,
	LWCKV_ZONE_LOG,
};

struct lwckv_zone {
	uint32_t device;
	uint32_t index;
	enum lwckv_zone_state state;
	uint32_t reserved;
	uint64_t capacity_bytes;
	uint64_t written_bytes;
	/** Its segments and live values, which are all while PM points at some; the size of its
	 * value table. */
	uint64_t live_bytes;
	uint64_t value_bytes;
};

/**
 * Describes up to 4096 zones from the `first` on, counting through both devices.
 *
 * \param zone_size sizeof(*zones).
 */
int lwckv_get_zones(struct lwckv_channel *channel, uint64_t first, struct lwckv_zone *zones,
		    uint32_t zone_count, size_t zone_size, lwckv_op_fn cb_fn, void *cb_arg);

/**
 * Background work waits for as long as a read fails. This lets it treat what it cannot read in one
 * zone as damage, which loses those records for good. It holds until the zone is emptied or the
 * store is closed. The failed read's error names the zone, and lwckv_verify() the keys.
 */
int lwckv_give_up_zone(struct lwckv_channel *channel, uint32_t device, uint32_t index,
		       lwckv_op_fn cb_fn, void *cb_arg);

/** Completes when all writes that completed before the call are durable, `nosync` ones too. */
int lwckv_sync(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg);

/** Completes when all writes that completed before the call are on the bdev, or durable if there is
 * none. */
int lwckv_flush(struct lwckv_channel *channel, lwckv_op_fn cb_fn, void *cb_arg);

/** The greatest version that lwckv_advance_version() takes. */
#define LWCKV_ADVANCE_VERSION_MAX (1ULL << 62)

/**
 * Gives every later write a version above this one, after a crash or a rebuild of PM too. A restore
 * calls it first, so that no version of the lost store is issued again. Writes wait meanwhile. It
 * does nothing if the store is past it.
 */
int lwckv_advance_version(struct lwckv_channel *channel, uint64_t version, lwckv_op_fn cb_fn,
			  void *cb_arg);

#ifdef __cplusplus
}
#endif

#endif
