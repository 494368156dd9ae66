/* SPDX-License-Identifier: BSD-3-Clause */

/* RocksDB as a peer: leveled, universal, or with blob files. */

#include "peer.h"

#include "spdk/string.h"

#define WRITE_BUFFERS 4U
#define WRITE_BUFFER_BYTES_MAX (256ULL << 20)

/* From rocksdb/c.h, with void for its opaque types. */
#define FUNCTIONS(F) \
	F(void *, options_create, void) \
	F(void, options_destroy, void *) \
	F(void, options_set_wal_dir, void *, const char *) \
	F(void, options_set_blob_cache, void *, void *) \
	F(void, options_set_write_buffer_manager, void *, void *) \
	F(void, options_set_block_based_table_factory, void *, void *) \
	F(void, get_options_from_string, const void *, const char *, void *, char **) \
	F(void *, block_based_options_create, void) \
	F(void, block_based_options_destroy, void *) \
	F(void, block_based_options_set_block_cache, void *, void *) \
	F(void *, cache_create_hyper_clock, size_t, size_t) \
	F(void, cache_destroy, void *) \
	F(void *, write_buffer_manager_create_with_cache, size_t, const void *, bool) \
	F(void, write_buffer_manager_destroy, void *) \
	F(void *, readoptions_create, void) \
	F(void, readoptions_destroy, void *) \
	F(void *, writeoptions_create, void) \
	F(void, writeoptions_destroy, void *) \
	F(void, writeoptions_set_sync, void *, unsigned char) \
	F(void *, open, const void *, const char *, char **) \
	F(void, close, void *) \
	F(void *, get_default_column_family_handle, void *) \
	F(void, column_family_handle_destroy, void *) \
	F(void, put, void *, const void *, const char *, size_t, const char *, size_t, char **) \
	F(void, delete, void *, const void *, const char *, size_t, char **) \
	F(void, delete_range_cf, void *, const void *, void *, const char *, size_t, const char *, \
	  size_t, char **) \
	F(void *, get_pinned, void *, const void *, const char *, size_t, char **) \
	F(void, batched_multi_get_cf, void *, const void *, void *, size_t, const char *const *, \
	  const size_t *, void **, char **, bool) \
	F(const char *, pinnableslice_value, const void *, size_t *) \
	F(void, pinnableslice_destroy, void *) \
	F(void *, wait_for_compact_options_create, void) \
	F(void, wait_for_compact_options_destroy, void *) \
	F(void, wait_for_compact_options_set_flush, void *, unsigned char) \
	F(void, wait_for_compact, void *, void *, char **)

static struct {
	struct peer_iterator iterator;
	FUNCTIONS(PEER_POINTER)
} g_api;

static struct {
	void *db;
	void *family;
	void *read_options;
	void *write_options;
} g_rocks;

static const char g_common_options[] =
	"create_if_missing=true;compression=kNoCompression;use_direct_reads=true;"
	"use_direct_io_for_flush_and_compaction=true;avoid_flush_during_shutdown=true;"
	"memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02;"
	"block_based_table_factory={filter_policy=bloomfilter:10:false;"
	"cache_index_and_filter_blocks=true;metadata_cache_options={unpartitioned_pinning=kAll}}";

static const char *const g_style_options[] = {
	[ENGINE_ROCKSDB] = "compaction_style=kCompactionStyleLevel",
	[ENGINE_ROCKSDB_UNIVERSAL] = "compaction_style=kCompactionStyleUniversal",
	[ENGINE_ROCKSDB_BLOB] = "enable_blob_files=true;enable_blob_garbage_collection=true;"
				"blob_compaction_readahead_size=2097152",
};

static bool
rocks_load(const struct options *options, char **error)
{
	static const char *const names[] = {PEER_ITERATOR(PEER_NAME) FUNCTIONS(PEER_NAME) NULL};
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	bool has_cache = cache != NULL && cache[0] != '\0';
	char own[PATH_MAX];

	/* Where mk/peers.sh puts it. */
	snprintf(own, sizeof(own), "%s%s/lwckv/rocksdb/lib/librocksdb.so",
		 has_cache ? cache : (home != NULL ? home : ""), has_cache ? "" : "/.cache");
	return peer_load(options, (const char *const[]){own, NULL}, "rocksdb", names, &g_api,
			 error);
}

/* Write buffers are charged to the one cache, so reads have all the memory when nothing writes. */
static void
rocks_share_memory(void *options, uint64_t memory_bytes)
{
	void *cache = g_api.cache_create_hyper_clock(memory_bytes, 0);
	void *manager = g_api.write_buffer_manager_create_with_cache(memory_bytes, cache, false);
	void *table = g_api.block_based_options_create();

	g_api.block_based_options_set_block_cache(table, cache);
	g_api.options_set_block_based_table_factory(options, table);
	g_api.options_set_blob_cache(options, cache);
	g_api.options_set_write_buffer_manager(options, manager);
	g_api.block_based_options_destroy(table);
	g_api.write_buffer_manager_destroy(manager);
	g_api.cache_destroy(cache);
}

static void
rocks_configure(void *options, const struct peer_config *config, char **error)
{
	uint64_t buffer_bytes =
		spdk_min(config->memory_bytes / 2 / WRITE_BUFFERS, WRITE_BUFFER_BYTES_MAX);
	char sizes[256];
	const char *const texts[] = {g_common_options, g_style_options[config->options->engine],
				     sizes, config->options->engine_options};

	/* Level 1 is as large as level 0 is when its compaction starts. */
	snprintf(sizes, sizeof(sizes),
		 "write_buffer_size=%" PRIu64 ";max_write_buffer_number=%u;"
		 "max_bytes_for_level_base=%" PRIu64
		 ";max_background_jobs=%u;max_subcompactions=%u",
		 buffer_bytes, WRITE_BUFFERS, 4 * buffer_bytes, config->cores + 1, config->cores);
	rocks_share_memory(options, config->memory_bytes);
	g_api.options_set_wal_dir(options, config->log_dir);
	for (size_t i = 0; i < SPDK_COUNTOF(texts) && texts[i] != NULL && *error == NULL; i++) {
		g_api.get_options_from_string(options, texts[i], options, error);
	}
}

static void
rocks_open(const struct peer_config *config, char **error)
{
	if (!rocks_load(config->options, error)) {
		return;
	}

	void *options = g_api.options_create();

	rocks_configure(options, config, error);
	g_rocks.db = *error == NULL ? g_api.open(options, config->data_dir, error) : NULL;
	g_api.options_destroy(options);
	if (g_rocks.db != NULL) {
		g_rocks.family = g_api.get_default_column_family_handle(g_rocks.db);
		g_rocks.read_options = g_api.readoptions_create();
		g_rocks.write_options = g_api.writeoptions_create();
		g_api.writeoptions_set_sync(g_rocks.write_options, config->sync);
	}
}

static void
rocks_put(const char *key, const char *value, size_t size, char **error)
{
	g_api.put(g_rocks.db, g_rocks.write_options, key, BENCH_KEY_BYTES, value, size, error);
}

static void
rocks_remove(const char *key, char **error)
{
	g_api.delete(g_rocks.db, g_rocks.write_options, key, BENCH_KEY_BYTES, error);
}

static void
rocks_remove_range(const char *start, const char *end, char **error)
{
	g_api.delete_range_cf(g_rocks.db, g_rocks.write_options, g_rocks.family, start,
			      BENCH_KEY_BYTES, end, BENCH_KEY_BYTES, error);
}

static void
rocks_get(struct job *job, struct op *ops, size_t count, char **error)
{
	const char *keys[BENCH_MULTIGET_MAX];
	size_t key_sizes[BENCH_MULTIGET_MAX];
	void *values[BENCH_MULTIGET_MAX];
	char *errors[BENCH_MULTIGET_MAX];

	for (size_t i = 0; i < count; i++) {
		keys[i] = ops[i].key;
		key_sizes[i] = BENCH_KEY_BYTES;
		errors[i] = NULL;
	}
	if (count == 1) {
		values[0] = g_api.get_pinned(g_rocks.db, g_rocks.read_options, keys[0],
					     BENCH_KEY_BYTES, errors);
	} else {
		g_api.batched_multi_get_cf(g_rocks.db, g_rocks.read_options, g_rocks.family, count,
					   keys, key_sizes, values, errors, false);
	}
	for (size_t i = 0; i < count; i++) {
		size_t size = 0;

		if (errors[i] != NULL) {
			free(*error);
			*error = errors[i];
		} else if (values[i] == NULL) {
			job_got(job, &ops[i], NULL, 0);
		} else {
			const char *data = g_api.pinnableslice_value(values[i], &size);

			job_got(job, &ops[i], size > 0 ? data : "", size);
			g_api.pinnableslice_destroy(values[i]);
		}
	}
}

static void
rocks_scan(struct job *job, struct op *op, char **error)
{
	peer_scan(&g_api.iterator, g_rocks.db, g_rocks.read_options, job, op, error);
}

static void
rocks_settle(char **error)
{
	void *options = g_api.wait_for_compact_options_create();

	g_api.wait_for_compact_options_set_flush(options, true);
	g_api.wait_for_compact(g_rocks.db, options, error);
	g_api.wait_for_compact_options_destroy(options);
}

static void
rocks_close(void)
{
	if (g_rocks.db != NULL) {
		g_api.column_family_handle_destroy(g_rocks.family);
		g_api.close(g_rocks.db);
		g_api.readoptions_destroy(g_rocks.read_options);
		g_api.writeoptions_destroy(g_rocks.write_options);
	}
}

const struct peer g_rocksdb = {
	.counts_reads = true,
	.open = rocks_open,
	.put = rocks_put,
	.remove = rocks_remove,
	.remove_range = rocks_remove_range,
	.get = rocks_get,
	.scan = rocks_scan,
	.settle = rocks_settle,
	.close = rocks_close,
};
