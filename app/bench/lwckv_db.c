/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv through lwckv/db.h, on threads like a peer. That library has an SPDK of its own, so it is
 * loaded like one too. */

#include "peer.h"

#include "lwckv/db.h"

#define DB_PAGE_ITEMS 256U

#define FUNCTIONS(F) \
	F(last_error) \
	F(open) F(close) F(get) F(multi_get) F(put) F(delete) F(delete_range) F(scan) F(flush)
#define POINTER(name) typeof(lwckv_db_##name) *(name);
#define NAME(name) #name,

static struct {
	FUNCTIONS(POINTER)
} g_api;

static struct {
	struct lwckv_db *db;
	struct lwckv_write_opts writes;
	size_t page_bytes;
} g_db;

static bool
db_worked(int rc, char **error)
{
	if (rc != 0 && rc != -ENOENT) {
		*error = strdup(g_api.last_error());
	}
	return rc == 0 || rc == -ENOENT;
}

static void
db_open(const struct peer_config *config, char **error)
{
	static const char *const names[] = {FUNCTIONS(NAME) NULL};
	static const char *const paths[] = {"$ORIGIN/../lib/liblwckv_db.so.1", "liblwckv_db.so.1",
					    NULL};
	struct lwckv_db_opts opts = {sizeof(opts), config->options->pm_size};

	g_db.writes = (struct lwckv_write_opts){sizeof(g_db.writes), !config->sync};
	g_db.page_bytes = spdk_max(BENCH_KEY_BYTES + config->options->value_max, 120U << 10);
	if (peer_load(config->options, paths, "lwckv_db", names, &g_api, error)) {
		db_worked(g_api.open(config->data_dir, &opts, &g_db.db), error);
	}
}

static void
db_put(const char *key, const char *value, size_t size, char **error)
{
	db_worked(g_api.put(g_db.db, key, BENCH_KEY_BYTES, value, size, &g_db.writes), error);
}

static void
db_remove(const char *key, char **error)
{
	db_worked(g_api.delete(g_db.db, key, BENCH_KEY_BYTES, &g_db.writes), error);
}

static void
db_remove_range(const char *start, const char *end, char **error)
{
	db_worked(g_api.delete_range(g_db.db, start, BENCH_KEY_BYTES, end, BENCH_KEY_BYTES,
				     &g_db.writes),
		  error);
}

static void
db_get(struct job *job, struct op *ops, size_t count, char **error)
{
	struct lwckv_item items[LWCKV_MULTI_GET_MAX];
	size_t asked = spdk_min(count, LWCKV_MULTI_GET_MAX);

	for (size_t first = 0; first < count && *error == NULL;
	     first += asked, asked = spdk_min(count - first, asked)) {
		for (size_t i = 0; i < asked; i++) {
			items[i] = (struct lwckv_item){ops[first + i].key, BENCH_KEY_BYTES};
		}

		bool worked = db_worked(count == 1 ? g_api.get(g_db.db, ops->key, BENCH_KEY_BYTES,
							       (void **)&items->value,
							       &items->value_len, NULL)
						   : g_api.multi_get(g_db.db, items, asked, NULL),
					error);

		for (size_t i = 0; i < asked && worked; i++) {
			job_got(job, &ops[first + i], items[i].value, items[i].value_len);
			free((void *)items[i].value);
		}
	}
}

static void
db_scan(struct job *job, struct op *op, char **error)
{
	struct lwckv_scan_opts opts = {sizeof(opts), op->key, BENCH_KEY_BYTES};
	struct lwckv_result result = {.more = true};
	struct lwckv_item items[DB_PAGE_ITEMS];
	void *page = malloc(g_db.page_bytes);

	while (op->scan_left > 0 && result.more &&
	       db_worked(g_api.scan(g_db.db, items,
				    (uint32_t)spdk_min(op->scan_left, DB_PAGE_ITEMS), page,
				    g_db.page_bytes, &opts, &result),
			 error)) {
		for (const struct lwckv_item *item = items; item < items + result.count; item++) {
			job_scanned(job, op, item->key, item->key_len,
				    item->value_len > 0 ? item->value : "", item->value_len);
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
	}
	free(page);
}

static void
db_settle(char **error)
{
	db_worked(g_api.flush(g_db.db), error);
}

static void
db_close(void)
{
	if (g_db.db != NULL) {
		g_api.close(g_db.db);
	}
}

const struct peer g_lwckv_db = {false,	db_open, db_put,    db_remove, db_remove_range,
				db_get, db_scan, db_settle, db_close};
