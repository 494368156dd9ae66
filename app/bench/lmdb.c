/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * LMDB as a peer for data that fits in memory. It reads a mapped file, so its cache is the page
 * cache and has no limit. Each write is a transaction, and they run one at a time.
 */

#include "peer.h"

/* From lmdb.h, with void for its opaque types. */
#define MDB_NOSYNC 0x10000U
#define MDB_RDONLY 0x20000U
#define MDB_WRITEMAP 0x80000U
#define MDB_NOTLS 0x200000U
#define MDB_NEXT 8
#define MDB_SET_RANGE 17
#define MDB_NOTFOUND (-30798)

struct mdb_val {
	size_t size;
	const void *data;
};

#define FUNCTIONS(F) \
	F(char *, strerror, int) \
	F(int, env_create, void **) \
	F(int, env_set_mapsize, void *, size_t) \
	F(int, env_set_maxreaders, void *, unsigned) \
	F(int, env_open, void *, const char *, unsigned, mode_t) \
	F(int, env_sync, void *, int) \
	F(void, env_close, void *) \
	F(int, txn_begin, void *, void *, unsigned, void **) \
	F(int, txn_commit, void *) \
	F(void, txn_abort, void *) \
	F(void, txn_reset, void *) \
	F(int, txn_renew, void *) \
	F(int, dbi_open, void *, const char *, unsigned, unsigned *) \
	F(int, get, void *, unsigned, struct mdb_val *, struct mdb_val *) \
	F(int, put, void *, unsigned, struct mdb_val *, struct mdb_val *, unsigned) \
	F(int, del, void *, unsigned, struct mdb_val *, struct mdb_val *) \
	F(int, cursor_open, void *, unsigned, void **) \
	F(void, cursor_close, void *) \
	F(int, cursor_get, void *, struct mdb_val *, struct mdb_val *, int) \
	F(int, cursor_del, void *, unsigned)

static struct {
	FUNCTIONS(PEER_POINTER)
} g_api;

static struct {
	void *env;
	unsigned dbi;
	/* Each thread's read transaction. It is reset between reads, and freed with the thread. */
	pthread_key_t reader;
} g_mdb;

/* To find no key is no error. */
static void
lmdb_report(int rc, char **error)
{
	if (rc != 0 && rc != MDB_NOTFOUND) {
		*error = strdup(g_api.strerror(rc));
	}
}

static void
lmdb_end_write(void *txn, int rc, char **error)
{
	if (rc == 0 || rc == MDB_NOTFOUND) {
		rc = g_api.txn_commit(txn);
	} else if (txn != NULL) {
		g_api.txn_abort(txn);
	}
	lmdb_report(rc, error);
}

static int
lmdb_begin_read(void **txn)
{
	*txn = pthread_getspecific(g_mdb.reader);
	if (*txn != NULL) {
		return g_api.txn_renew(*txn);
	}

	int rc = g_api.txn_begin(g_mdb.env, NULL, MDB_RDONLY, txn);

	return rc != 0 ? rc : pthread_setspecific(g_mdb.reader, *txn);
}

static void
lmdb_end_read(void *txn, int rc, char **error)
{
	if (txn != NULL) {
		g_api.txn_reset(txn);
	}
	lmdb_report(rc, error);
}

static void
lmdb_open(const struct peer_config *config, char **error)
{
	static const char *const names[] = {FUNCTIONS(PEER_NAME) NULL};
	static const char *const paths[] = {"liblmdb.so.0", NULL};
	const struct options *options = config->options;
	unsigned flags = MDB_WRITEMAP | MDB_NOTLS | (config->sync ? 0 : MDB_NOSYNC);
	void *txn = NULL;

	if (!peer_load(options, paths, "mdb", names, &g_api, error)) {
		return;
	}

	int rc = pthread_key_create(&g_mdb.reader, g_api.txn_abort);

	rc = rc != 0 ? rc : g_api.env_create(&g_mdb.env);
	rc = rc != 0 ? rc
		     : g_api.env_set_mapsize(g_mdb.env, options->device_size + options->pm_size);
	rc = rc != 0 ? rc : g_api.env_set_maxreaders(g_mdb.env, LWCKV_QUEUE_DEPTH);
	rc = rc != 0 ? rc : g_api.env_open(g_mdb.env, config->data_dir, flags, 0600);
	rc = rc != 0 ? rc : g_api.txn_begin(g_mdb.env, NULL, 0, &txn);
	rc = rc != 0 ? rc : g_api.dbi_open(txn, NULL, 0, &g_mdb.dbi);
	lmdb_end_write(txn, rc, error);
}

static void
lmdb_put(const char *key, const char *value, size_t size, char **error)
{
	struct mdb_val name = {BENCH_KEY_BYTES, key}, data = {size, value};
	void *txn = NULL;
	int rc = g_api.txn_begin(g_mdb.env, NULL, 0, &txn);

	lmdb_end_write(txn, rc != 0 ? rc : g_api.put(txn, g_mdb.dbi, &name, &data, 0), error);
}

static void
lmdb_remove(const char *key, char **error)
{
	struct mdb_val name = {BENCH_KEY_BYTES, key};
	void *txn = NULL;
	int rc = g_api.txn_begin(g_mdb.env, NULL, 0, &txn);

	lmdb_end_write(txn, rc != 0 ? rc : g_api.del(txn, g_mdb.dbi, &name, NULL), error);
}

/* It has no range delete, so each key is found and deleted. */
static void
lmdb_remove_range(const char *start, const char *end, char **error)
{
	struct mdb_val key = {BENCH_KEY_BYTES, start}, value;
	void *txn = NULL, *cursor = NULL;
	int rc = g_api.txn_begin(g_mdb.env, NULL, 0, &txn);

	/* The transaction's end frees the cursor. */
	rc = rc != 0 ? rc : g_api.cursor_open(txn, g_mdb.dbi, &cursor);
	for (int move = MDB_SET_RANGE; rc == 0; move = MDB_NEXT) {
		rc = g_api.cursor_get(cursor, &key, &value, move);
		if (rc != 0 || memcmp(key.data, end, BENCH_KEY_BYTES) >= 0) {
			break;
		}
		rc = g_api.cursor_del(cursor, 0);
	}
	lmdb_end_write(txn, rc, error);
}

static void
lmdb_get(struct job *job, struct op *ops, size_t count, char **error)
{
	void *txn;
	int rc = lmdb_begin_read(&txn);

	for (size_t i = 0; i < count && rc == 0; i++) {
		struct mdb_val key = {BENCH_KEY_BYTES, ops[i].key}, value = {};

		rc = g_api.get(txn, g_mdb.dbi, &key, &value);
		if (rc == 0 || rc == MDB_NOTFOUND) {
			job_got(job, &ops[i], rc == 0 ? value.data : NULL, value.size);
			rc = 0;
		}
	}
	lmdb_end_read(txn, rc, error);
}

static void
lmdb_scan(struct job *job, struct op *op, char **error)
{
	struct mdb_val key = {BENCH_KEY_BYTES, op->key}, value;
	void *txn, *cursor = NULL;
	int rc = lmdb_begin_read(&txn);

	rc = rc != 0 ? rc : g_api.cursor_open(txn, g_mdb.dbi, &cursor);
	for (int move = MDB_SET_RANGE; rc == 0 && op->scan_left > 0; move = MDB_NEXT) {
		rc = g_api.cursor_get(cursor, &key, &value, move);
		if (rc == 0) {
			job_scanned(job, op, key.data, key.size, value.data, value.size);
		}
	}
	if (cursor != NULL) {
		g_api.cursor_close(cursor);
	}
	lmdb_end_read(txn, rc, error);
}

static void
lmdb_settle(char **error)
{
	lmdb_report(g_api.env_sync(g_mdb.env, true), error);
}

static void
lmdb_close(void)
{
	if (g_mdb.env != NULL) {
		g_api.env_close(g_mdb.env);
	}
}

const struct peer g_lmdb = {
	.open = lmdb_open,
	.put = lmdb_put,
	.remove = lmdb_remove,
	.remove_range = lmdb_remove_range,
	.get = lmdb_get,
	.scan = lmdb_scan,
	.settle = lmdb_settle,
	.close = lmdb_close,
};
