/* SPDX-License-Identifier: BSD-3-Clause */

/* LevelDB as a peer. It has no direct I/O and no batched get, and keeps its log with its tables. */

#include "peer.h"

#define WRITE_BUFFER_BYTES_MAX (256ULL << 20)
#define TABLE_BYTES (32U << 20)
#define FILTER_BITS 10
/* Nothing tells when its background is idle, but that it has written nothing for so long. */
#define QUIET_US 200000U

/* From leveldb/c.h, with void for its opaque types. */
#define FUNCTIONS(F) \
	F(void *, options_create, void) \
	F(void, options_destroy, void *) \
	F(void, options_set_create_if_missing, void *, uint8_t) \
	F(void, options_set_compression, void *, int) \
	F(void, options_set_write_buffer_size, void *, size_t) \
	F(void, options_set_max_file_size, void *, size_t) \
	F(void, options_set_cache, void *, void *) \
	F(void, options_set_filter_policy, void *, void *) \
	F(void *, cache_create_lru, size_t) \
	F(void, cache_destroy, void *) \
	F(void *, filterpolicy_create_bloom, int) \
	F(void, filterpolicy_destroy, void *) \
	F(void *, readoptions_create, void) \
	F(void, readoptions_destroy, void *) \
	F(void, readoptions_set_verify_checksums, void *, uint8_t) \
	F(void *, writeoptions_create, void) \
	F(void, writeoptions_destroy, void *) \
	F(void, writeoptions_set_sync, void *, uint8_t) \
	F(void *, open, const void *, const char *, char **) \
	F(void, close, void *) \
	F(void, put, void *, const void *, const char *, size_t, const char *, size_t, char **) \
	F(void, delete, void *, const void *, const char *, size_t, char **) \
	F(void *, writebatch_create, void) \
	F(void, writebatch_destroy, void *) \
	F(void, writebatch_delete, void *, const char *, size_t) \
	F(void, write, void *, const void *, void *, char **) \
	F(char *, get, void *, const void *, const char *, size_t, size_t *, char **)

static struct {
	struct peer_iterator iterator;
	FUNCTIONS(PEER_POINTER)
} g_api;

static struct {
	void *db;
	void *cache;
	void *filter;
	void *read_options;
	void *write_options;
} g_level;

static void
level_open(const struct peer_config *config, char **error)
{
	static const char *const names[] = {PEER_ITERATOR(PEER_NAME) FUNCTIONS(PEER_NAME) NULL};
	static const char *const paths[] = {"libleveldb.so.1d", "libleveldb.so.1", NULL};
	/* It has two of them. */
	uint64_t buffer_bytes = spdk_min(config->memory_bytes / 4, WRITE_BUFFER_BYTES_MAX);

	if (!peer_load(config->options, paths, "leveldb", names, &g_api, error)) {
		return;
	}

	void *options = g_api.options_create();

	g_level.cache = g_api.cache_create_lru(config->memory_bytes - 2 * buffer_bytes);
	g_level.filter = g_api.filterpolicy_create_bloom(FILTER_BITS);
	g_level.read_options = g_api.readoptions_create();
	g_level.write_options = g_api.writeoptions_create();
	g_api.readoptions_set_verify_checksums(g_level.read_options, true);
	g_api.writeoptions_set_sync(g_level.write_options, config->sync);
	g_api.options_set_create_if_missing(options, true);
	g_api.options_set_compression(options, 0);
	g_api.options_set_write_buffer_size(options, buffer_bytes);
	g_api.options_set_max_file_size(options, TABLE_BYTES);
	g_api.options_set_cache(options, g_level.cache);
	g_api.options_set_filter_policy(options, g_level.filter);
	g_level.db = g_api.open(options, config->data_dir, error);
	g_api.options_destroy(options);
}

static void
level_put(const char *key, const char *value, size_t size, char **error)
{
	g_api.put(g_level.db, g_level.write_options, key, BENCH_KEY_BYTES, value, size, error);
}

static void
level_remove(const char *key, char **error)
{
	g_api.delete(g_level.db, g_level.write_options, key, BENCH_KEY_BYTES, error);
}

/* It has no range delete, so each key is found and deleted. */
static void
level_remove_range(const char *start, const char *end, char **error)
{
	const struct peer_iterator *api = &g_api.iterator;
	void *iterator = api->create_iterator(g_level.db, g_level.read_options);
	void *batch = g_api.writebatch_create();

	for (api->iter_seek(iterator, start, BENCH_KEY_BYTES); api->iter_valid(iterator);
	     api->iter_next(iterator)) {
		size_t key_len;
		const char *key = api->iter_key(iterator, &key_len);

		if (memcmp(key, end, BENCH_KEY_BYTES) >= 0) {
			break;
		}
		g_api.writebatch_delete(batch, key, key_len);
	}
	api->iter_get_error(iterator, error);
	api->iter_destroy(iterator);
	if (*error == NULL) {
		g_api.write(g_level.db, g_level.write_options, batch, error);
	}
	g_api.writebatch_destroy(batch);
}

static void
level_get(struct job *job, struct op *ops, size_t count, char **error)
{
	for (size_t i = 0; i < count && *error == NULL; i++) {
		size_t size = 0;
		char *data = g_api.get(g_level.db, g_level.read_options, ops[i].key,
				       BENCH_KEY_BYTES, &size, error);

		if (*error == NULL) {
			job_got(job, &ops[i], data, size);
		}
		free(data);
	}
}

static void
level_scan(struct job *job, struct op *op, char **error)
{
	peer_scan(&g_api.iterator, g_level.db, g_level.read_options, job, op, error);
}

static void
level_settle(char **error)
{
	double before, written = peer_io_count("write_bytes");

	do {
		usleep(QUIET_US);
		before = written;
		written = peer_io_count("write_bytes");
	} while (written > before);
}

static void
level_close(void)
{
	if (g_level.db != NULL) {
		g_api.close(g_level.db);
	}
	if (g_level.cache != NULL) {
		g_api.cache_destroy(g_level.cache);
		g_api.filterpolicy_destroy(g_level.filter);
		g_api.readoptions_destroy(g_level.read_options);
		g_api.writeoptions_destroy(g_level.write_options);
	}
}

const struct peer g_leveldb = {
	.open = level_open,
	.put = level_put,
	.remove = level_remove,
	.remove_range = level_remove_range,
	.get = level_get,
	.scan = level_scan,
	.settle = level_settle,
	.close = level_close,
};
