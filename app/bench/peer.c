/* SPDX-License-Identifier: BSD-3-Clause */

/* Gives a peer what lwckv would have had, and takes it through the jobs. */

#include "peer.h"

#include "spdk/cpuset.h"
#include "spdk/string.h"

#include <dlfcn.h>
#include <ftw.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* About what lwckv takes without a ceiling. */
#define PEER_DRAM_BYTES (512ULL << 20)

static _Atomic bool g_interrupted;

bool
peer_load(const struct options *options, const char *const *paths, const char *prefix,
	  const char *const *names, void *table, char **error)
{
	const char *const given[] = {options->engine_library, NULL};
	void *library = NULL;
	char symbol[128];

	for (paths = given[0] != NULL ? given : paths; *paths != NULL && library == NULL; paths++) {
		library = dlopen(*paths, RTLD_NOW | RTLD_LOCAL);
		/* One that is there but broken must not give way to a slower build. */
		if (library == NULL && strchr(*paths, '/') != NULL && access(*paths, F_OK) == 0) {
			break;
		}
	}
	if (library == NULL) {
		*error = spdk_sprintf_alloc("%s; run `make peers`, or give --engine-library",
					    dlerror());
		return false;
	}
	for (size_t i = 0; names[i] != NULL; i++) {
		snprintf(symbol, sizeof(symbol), "%s_%s", prefix, names[i]);

		void *function = dlsym(library, symbol);

		if (function == NULL) {
			*error = spdk_sprintf_alloc("the library is another, or too old: %s",
						    dlerror());
			return false;
		}
		memcpy((char *)table + i * sizeof(function), &function, sizeof(function));
	}
	return true;
}

void
peer_scan(const struct peer_iterator *api, void *db, const void *read_options, struct job *job,
	  struct op *op, char **error)
{
	void *iterator = api->create_iterator(db, read_options);

	api->iter_seek(iterator, op->key, BENCH_KEY_BYTES);
	while (api->iter_valid(iterator)) {
		size_t key_len, size;
		const char *key = api->iter_key(iterator, &key_len);
		const char *data = api->iter_value(iterator, &size);

		job_scanned(job, op, key, key_len, size > 0 ? data : "", size);
		if (op->scan_left == 0) {
			break;
		}
		api->iter_next(iterator);
	}
	api->iter_get_error(iterator, error);
	api->iter_destroy(iterator);
}

double
peer_io_count(const char *name)
{
	FILE *file = fopen("/proc/self/io", "re");
	size_t length = strlen(name);
	double count = NAN;
	char line[128];

	if (file == NULL) {
		return count;
	}
	while (fgets(line, sizeof(line), file) != NULL) {
		if (strncmp(line, name, length) == 0 && line[length] == ':') {
			count = strtod(line + length + 1, NULL);
		}
	}
	fclose(file);
	return count;
}

/* Threads inherit the mask, so it holds for the peer's own too. Returns 0 if it is wrong. */
static uint32_t
peer_confine(struct bench *bench)
{
	const char *mask = bench->options.core_mask;
	struct spdk_cpuset cores = {};
	cpu_set_t set;

	CPU_ZERO(&set);
	if (mask != NULL && spdk_cpuset_parse(&cores, mask) == 0) {
		for (uint32_t core = 0; core < spdk_min(SPDK_CPUSET_SIZE, CPU_SETSIZE); core++) {
			if (spdk_cpuset_get_cpu(&cores, core)) {
				CPU_SET(core, &set);
			}
		}
	}
	if ((mask != NULL && sched_setaffinity(0, sizeof(set), &set) != 0) ||
	    sched_getaffinity(0, sizeof(set), &set) != 0) {
		bench_fail(bench, "--core-mask names no core of this machine");
		return 0;
	}
	return (uint32_t)CPU_COUNT(&set);
}

/* Under a new name, so that no user's file is ever touched. */
static bool
peer_make_folder(struct bench *bench, char *path, const char *parent, const char *kind)
{
	mkdir(parent, 0777);
	snprintf(path, PATH_MAX, "%s/lwckv_bench.%s.XXXXXX", parent, kind);
	if (mkdtemp(path) == NULL) {
		bench_fail(bench, "cannot make the %s folder in '%s': %s", kind, parent,
			   spdk_strerror(errno));
		path[0] = '\0';
	}
	return path[0] != '\0';
}

static int
peer_remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void
peer_interrupt(int number)
{
	g_interrupted = true;
}

/* The read system calls since `before`, without those that reading the count takes. */
static double
peer_reads_since(double before)
{
	double now = peer_io_count("syscr"), own = peer_io_count("syscr") - now;

	return now - before - own;
}

static void
peer_run_job(struct bench *bench, const struct peer *peer, struct job_result *result)
{
	double written = peer_io_count("write_bytes"), before = peer_io_count("syscr");
	char *error = NULL;

	threads_run(bench, peer, result, &g_interrupted);

	double reads = peer_reads_since(before);

	/* This reads /proc too, which would outweigh a job of a few operations. */
	progress_ran(bench, result);
	before = peer_io_count("syscr");
	if (result->job.options->settle && !g_interrupted && result->job.errors == 0) {
		peer->settle(&error);
	}
	reads += peer_reads_since(before);
	if (error != NULL) {
		job_fail(&result->job, error);
		free(error);
	}
	result->device_write_bytes = peer_io_count("write_bytes") - written;
	result->device_reads = peer->counts_reads ? reads : NAN;
	progress_settled(bench, result);
	if (g_interrupted) {
		bench_fail(bench, "interrupted");
	}
}

static const struct peer *
peer_of(enum engine engine)
{
	if (engine == ENGINE_LEVELDB) {
		return &g_leveldb;
	}
	if (engine == ENGINE_LWCKV_DB) {
		return &g_lwckv_db;
	}
	return engine == ENGINE_LMDB ? &g_lmdb : &g_rocksdb;
}

static void
peer_run_in(struct bench *bench, struct peer_config *config)
{
	const struct options *options = &bench->options;
	const struct peer *peer = peer_of((enum engine)options->engine);
	struct statfs system = {};
	struct rlimit files;
	char *error = NULL;

	/* Its tables stay open. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	statfs(config->log_dir, &system);

	bool is_volatile = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;

	config->sync = !is_volatile && !options->nosync;
	peer->open(config, &error);
	if (error != NULL) {
		bench_fail(bench, "%s: %s", g_engine_names[options->engine], error);
		free(error);
	} else {
		bench->pm_kind =
			lwckv_pm_kind_name(is_volatile ? LWCKV_PM_VOLATILE : LWCKV_PM_FILE);
		bench->durable = config->sync;
		bench->memory_bytes = config->memory_bytes;
	}
	for (struct job_result *result; (result = bench_next_job(bench)) != NULL;) {
		peer_run_job(bench, peer, result);
	}
	peer->close();
}

void
peer_run(struct bench *bench)
{
	const struct options *options = &bench->options;
	char folders[2][PATH_MAX] = {};
	struct peer_config config = {
		.options = options,
		.data_dir = folders[0],
		.log_dir = folders[1],
		.memory_bytes = options->pm_size +
				(options->memory > 0 ? options->memory : PEER_DRAM_BYTES),
		.cores = peer_confine(bench),
	};

	signal(SIGINT, peer_interrupt);
	signal(SIGTERM, peer_interrupt);
	if (isnan(peer_io_count("write_bytes"))) {
		bench_fail(bench, "a peer's writes cannot be counted without /proc/self/io");
	}
	if (!bench->failed && peer_make_folder(bench, folders[0], options->dir, "data") &&
	    peer_make_folder(bench, folders[1], options->pm_dir, "log")) {
		peer_run_in(bench, &config);
	}
	for (size_t i = 0; i < SPDK_COUNTOF(folders); i++) {
		if (folders[i][0] != '\0') {
			nftw(folders[i], peer_remove_file, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
		}
	}
}
