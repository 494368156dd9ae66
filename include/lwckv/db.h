/* SPDX-License-Identifier: BSD-3-Clause */

/**
 * \file
 * lwckv for any program: blocking calls on a folder, from any number of threads.
 *
 * Link it with `pkg-config lwckv-db`. A call returns 0 or a negative errno, and
 * lwckv_db_last_error() then gives the cause. A write that returns 0 is durable, and concurrent
 * writes share their syncs. Options may be NULL for the defaults.
 *
 * The limits, errors, lifetimes and structs are those of lwckv.h. Of the functions there, this
 * library has only those that end in _opts_init() for reads, writes and scans.
 *
 * The first open starts a thread, which stays until the process ends and sleeps when it is idle. A
 * child that is forked after that gets -ECHILD from every call.
 */

#ifndef LWCKV_DB_H
#define LWCKV_DB_H

#include <lwckv/lwckv.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lwckv_db;

/** Of the calling thread's last call that failed. */
const char *lwckv_db_last_error(void);

struct lwckv_db_opts {
	/** Set by lwckv_db_opts_init(). */
	size_t opts_size;
	/** The most DRAM for the buffer and the cache, from 16 MiB on. Default: as before, or 128
	 * MiB. */
	uint64_t buffer_bytes;
	/** For a new store. */
	enum lwckv_compression compression;
	/** With either, a store that is not there gets -ENODEV. */
	bool must_exist;
	bool read_only;
	/** For NVMe drives on PCIe. Only the process's first open can ask for it. */
	bool spdk_hugepages;
	uint8_t reserved;
	/**
	 * An SPDK configuration, which is loaded once in a process. In place of a folder, the open
	 * then names a store that this opens, or else a bdev that it makes.
	 */
	const char *spdk_json_conf;
};

/** \param opts_size sizeof(*opts). */
void lwckv_db_opts_init(struct lwckv_db_opts *opts, size_t opts_size);

/** Creates the folder and the store if need be. -EBUSY if any process has it open. */
int lwckv_db_open(const char *folder, const struct lwckv_db_opts *opts, struct lwckv_db **db);

/** After every other call on it has returned. It is closed even after an error. NULL is allowed. */
int lwckv_db_close(struct lwckv_db *db);

/** The caller frees the value, which has a NUL after its end. -ENOENT for an absent key. */
int lwckv_db_get(struct lwckv_db *db, const void *key, size_t key_len, void **value, size_t *size,
		 const struct lwckv_read_opts *opts);

/** Like lwckv_get(): copies what fits, and gives the whole size, the version and the expiry. */
int lwckv_db_read(struct lwckv_db *db, const void *key, size_t key_len, void *buffer,
		  size_t buffer_bytes, const struct lwckv_read_opts *opts,
		  struct lwckv_result *result);

/**
 * Fills in up to LWCKV_MULTI_GET_MAX items, of which the caller gives the keys, as of one moment.
 * The caller frees each value. That of an absent key is NULL, as are all after an error.
 */
int lwckv_db_multi_get(struct lwckv_db *db, struct lwckv_item *items, size_t count,
		       const struct lwckv_read_opts *opts);

/** The options have its lifetime. */
int lwckv_db_put(struct lwckv_db *db, const void *key, size_t key_len, const void *value,
		 size_t size, const struct lwckv_write_opts *opts);

int lwckv_db_delete(struct lwckv_db *db, const void *key, size_t key_len,
		    const struct lwckv_write_opts *opts);

/** From `start` to below `end`. */
int lwckv_db_delete_range(struct lwckv_db *db, const void *start, size_t start_len, const void *end,
			  size_t end_len, const struct lwckv_write_opts *opts);

/** \param sum May be NULL. */
int lwckv_db_add(struct lwckv_db *db, const void *key, size_t key_len, int64_t delta, int64_t *sum,
		 const struct lwckv_write_opts *opts);

int lwckv_db_expire(struct lwckv_db *db, const void *key, size_t key_len, uint64_t lifetime,
		    const struct lwckv_write_opts *opts);

/** All or nothing. \param result May be NULL. It has the last version, or the entry that failed. */
int lwckv_db_write_batch(struct lwckv_db *db, const struct lwckv_batch_op *ops, size_t count,
			 const struct lwckv_write_opts *opts, struct lwckv_result *result);

/** Makes the writes with `nosync` durable. */
int lwckv_db_sync(struct lwckv_db *db);

/** Empties the buffer. */
int lwckv_db_flush(struct lwckv_db *db);

/** Frees at once the space of what is dead among the keys that the options select. */
int lwckv_db_compact(struct lwckv_db *db, const struct lwckv_scan_opts *opts);

/** Like lwckv_estimate(). */
int lwckv_db_estimate(struct lwckv_db *db, const struct lwckv_scan_opts *opts, uint64_t *bytes,
		      uint64_t *records);

/** Like lwckv_set_prefix(). */
int lwckv_db_set_prefix(struct lwckv_db *db, const struct lwckv_prefix *prefix);

/** For the `snapshot` of reads and scans. It has no lease. */
int lwckv_db_create_snapshot(struct lwckv_db *db, uint64_t *snapshot);
int lwckv_db_release_snapshot(struct lwckv_db *db, uint64_t snapshot);

/** One page, like lwckv_scan(). For a few records it costs less than an iterator. */
int lwckv_db_scan(struct lwckv_db *db, struct lwckv_item *items, uint32_t item_count, void *buffer,
		  size_t buffer_bytes, const struct lwckv_scan_opts *opts,
		  struct lwckv_result *result);

/** Goes through what the options select, as of one moment. One thread uses it at a time. */
struct lwckv_db_iterator;

int lwckv_db_iterator_create(struct lwckv_db *db, const struct lwckv_scan_opts *opts,
			     struct lwckv_db_iterator **iterator);

/** The item stays until the next call. -ENOENT after the last. */
int lwckv_db_iterator_next(struct lwckv_db_iterator *iterator, struct lwckv_item *item);

/** The next is the first key that is not below this one, or in reverse not above it. */
int lwckv_db_iterator_seek(struct lwckv_db_iterator *iterator, const void *key, size_t key_len);

/** NULL is allowed. */
void lwckv_db_iterator_free(struct lwckv_db_iterator *iterator);

#ifdef __cplusplus
}
#endif

#endif
