/* SPDX-License-Identifier: BSD-3-Clause */

/* An open store of lwckv/db.h, and the shape of its calls. */

#ifndef LWCKV_DB_DB_H
#define LWCKV_DB_DB_H

#include <stdatomic.h>

#include "spdk/stdinc.h"
#include "spdk/util.h"

#include "db/host.h"
#include "lwckv/db.h"

/* So many threads can read the cache at one instant. */
#define DB_PEEKERS 64U

struct folder {
	/* -1 for a store of a configuration. */
	int dir_fd;
	int lock_fd;
	int device_fd;
	char path[PATH_MAX];
	/* Empty without one. */
	char pm_path[PATH_MAX];
	bool is_new;
	bool has_bdev;
};

struct lwckv_db {
	/* Of the store, and of a folder's bdev. */
	char name[LWCKV_NAME_BYTES_MAX + 1];
	struct lwckv_store *store;
	struct lwckv_channel *channel;
	/* Unless a configuration has opened it. */
	bool closes;
	struct folder folder;

	pthread_mutex_t growing;
	_Atomic uint64_t capacity_bytes;
	/* The host notes it after writes, and a writer then grows the file. */
	_Atomic bool crowded;
	uint64_t crowded_capacity_bytes;
	uint64_t looked_ticks;

	struct {
		_Alignas(64) atomic_flag taken;
		struct lwckv_peeker *peeker;
	} peekers[DB_PEEKERS];
};

/* The fields that a call has are the arguments of its function in lwckv.h. */
struct db_call {
	struct host_call host;
	struct lwckv_db *db;
	const void *opts;
	const void *key;
	size_t key_len;
	void *items;
	size_t count;
	struct iovec buffer;
	uint64_t number;
	struct lwckv_result result;
};

static inline struct db_call *
db_call_of(struct host_call *call)
{
	return SPDK_CONTAINEROF(call, struct db_call, host);
}

/* The callback of its operation. */
void db_done(void *call, int rc, const struct lwckv_result *result);

int db_run(struct db_call *call);

/* Makes the folder, locks it, and makes a bdev of its file. Call folder_close() even if it fails.
 */
int folder_open(struct lwckv_db *db, const char *path, const struct lwckv_db_opts *opts);
/* Once a new one holds a store. */
int folder_settle(struct folder *folder);
/* Doubles the file, unless the capacity is no longer this. Returns whether it is larger now. */
bool folder_grow(struct lwckv_db *db, uint64_t capacity_bytes);
void folder_close(struct lwckv_db *db);

#endif
