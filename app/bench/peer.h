/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Other stores, for comparison. Their libraries are loaded at run time, through their C interfaces,
 * so that neither the build nor the product needs them.
 */

#ifndef LWCKV_BENCH_PEER_H
#define LWCKV_BENCH_PEER_H

#include "bench.h"

struct peer_config {
	const struct options *options;
	const char *data_dir;
	const char *log_dir;
	/* For its write buffers and caches together. */
	uint64_t memory_bytes;
	uint32_t cores;
	bool sync;
};

/* One database at a time. A function that fails sets `*error` to text that the caller frees. */
struct peer {
	/* Its reads are system calls, which can be counted. */
	bool counts_reads;
	void (*open)(const struct peer_config *config, char **error);
	void (*put)(const char *key, const char *value, size_t size, char **error);
	void (*remove)(const char *key, char **error);
	void (*remove_range)(const char *start, const char *end, char **error);
	/* These give what they find to job_got() and job_scanned(). */
	void (*get)(struct job *job, struct op *ops, size_t count, char **error);
	void (*scan)(struct job *job, struct op *op, char **error);
	/* Returns once the background is idle. */
	void (*settle)(char **error);
	/* Also after an open that failed. */
	void (*close)(void);
};

extern const struct peer g_rocksdb, g_leveldb, g_lmdb, g_lwckv_db;

/* A peer lists its functions as F(result, name, parameters), for a table of pointers to them. */
#define PEER_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
#define PEER_NAME(result, name, ...) #name,

/*
 * Fills `table` from the user's library, or else from the first of `paths` that loads. The lists
 * end with NULL.
 */
bool peer_load(const struct options *options, const char *const *paths, const char *prefix,
	       const char *const *names, void *table, char **error);

/* RocksDB's and LevelDB's iterators differ only in their prefix. */
#define PEER_ITERATOR(F) \
	F(void *, create_iterator, void *, const void *) \
	F(void, iter_destroy, void *) \
	F(void, iter_seek, void *, const char *, size_t) \
	F(void, iter_next, void *) \
	F(uint8_t, iter_valid, const void *) \
	F(const char *, iter_key, const void *, size_t *) \
	F(const char *, iter_value, const void *, size_t *) \
	F(void, iter_get_error, const void *, char **)

struct peer_iterator {
	PEER_ITERATOR(PEER_POINTER)
};

void peer_scan(const struct peer_iterator *api, void *db, const void *read_options, struct job *job,
	       struct op *op, char **error);

/* A count from /proc/self/io, such as "write_bytes". NAN if the kernel keeps none. */
double peer_io_count(const char *name);

/* Runs a job's operations on threads. It ends early once `*interrupted` is set. */
void threads_run(const struct bench *bench, const struct peer *peer, struct job_result *result,
		 const _Atomic bool *interrupted);

#endif
