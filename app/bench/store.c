/* SPDX-License-Identifier: BSD-3-Clause */

/* Sets up the files and SPDK, and takes an lwckv store through the jobs. */

#include "bench.h"

#include "spdk/event.h"
#include "spdk/json.h"
#include "spdk/log.h"
#include "spdk/string.h"

static struct {
	struct bench *bench;
	char device_path[PATH_MAX];
	char pm_path[PATH_MAX];
	struct lwckv_store *store;
} g_store;

static void
store_closed(void *arg, int rc)
{
	if (rc != 0) {
		bench_fail(g_store.bench, "%s", lwckv_last_error());
	}
	spdk_app_stop(0);
}

static void
store_next_job(void)
{
	struct job_result *result = bench_next_job(g_store.bench);

	if (result != NULL) {
		runner_start(g_store.bench, g_store.store, result, store_next_job);
		return;
	}
	/* The user's bdev is left blank, as the next run needs it. */
	if (g_store.bench->options.bdev != NULL) {
		if (lwckv_delete_store(g_store.store, store_closed, NULL) == 0) {
			return;
		}
		bench_fail(g_store.bench, "the bdev is not erased: %s", lwckv_last_error());
	}

	int rc = lwckv_close_store(g_store.store, NULL, store_closed, NULL);

	if (rc != 0) {
		store_closed(NULL, rc);
	}
}

static void
store_created(void *arg, struct lwckv_store *store, int rc)
{
	struct bench *bench = g_store.bench;
	struct lwckv_store_info info;

	if (rc != 0) {
		store_closed(NULL, rc);
		return;
	}
	g_store.store = store;
	lwckv_get_info(store, &info, sizeof(info));
	bench->pm_kind = lwckv_pm_kind_name(info.pm_kind);
	bench->memory_bytes = info.memory_bytes;
	bench->durable = info.pm_kind == LWCKV_PM_DAX ||
			 (info.pm_kind != LWCKV_PM_VOLATILE && !bench->options.nosync);
	store_next_job();
}

static void
store_start(void *arg)
{
	const struct options *options = &g_store.bench->options;
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));
	opts.name = "bench";
	opts.bdev_name = g_store.device_path[0] != '\0' ? "bench" : options->bdev;
	opts.capacity_bdev_name = options->capacity_bdev;
	opts.core_mask = options->core_mask;
	opts.memory_bytes = options->memory;
	opts.pm_path = g_store.pm_path;
	*(options->no_pm ? &opts.buffer_bytes : &opts.pm_size_bytes) = options->pm_size;
	opts.emulate_pm = !options->no_pm;
	opts.log_bdev_name = options->log_bdev;
	opts.zone_size_bytes = options->zone_size;
	opts.force = options->force;

	int rc = lwckv_create_store(&opts, store_created, NULL);

	if (rc != 0) {
		store_closed(NULL, rc);
	}
}

static void
store_interrupt(void)
{
	struct bench *bench = g_store.bench;

	bench_fail(bench, "interrupted");
	if (bench->started > 0) {
		bench->results[bench->started - 1].job.stopping = true;
	}
}

/* Returns 0 or an errno. */
static int
store_size_file(int fd, off_t bytes)
{
	if (g_store.bench->options.sparse) {
		return ftruncate(fd, bytes) == 0 ? 0 : errno;
	}
	return posix_fallocate(fd, 0, bytes);
}

/* Makes a file under a new name, so that no user's file is ever touched. */
static bool
store_make_file(char *path, const char *folder, const char *kind, uint64_t bytes)
{
	mkdir(folder, 0777);
	snprintf(path, PATH_MAX, "%s/lwckv_bench.%s.XXXXXX", folder, kind);

	int fd = mkstemp(path);
	int error = fd < 0 ? errno : 0;

	if (fd < 0) {
		path[0] = '\0';
	} else {
		error = bytes > 0 ? store_size_file(fd, (off_t)bytes) : 0;
		close(fd);
	}
	if (error != 0) {
		bench_fail(g_store.bench, "cannot make the %s file in '%s': %s", kind, folder,
			   spdk_strerror(error));
	}
	return error == 0;
}

static int
store_write_config(void *file, const void *data, size_t size)
{
	return fwrite(data, 1, size, file) == size ? 0 : -1;
}

static bool
store_config(struct spdk_app_opts *opts)
{
	char *text = NULL;
	size_t size = 0;
	FILE *file = open_memstream(&text, &size);
	struct spdk_json_write_ctx *w =
		file != NULL ? spdk_json_write_begin(store_write_config, file, 0) : NULL;

	if (w == NULL) {
		return false;
	}
	fputs("{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": [{\"method\": "
	      "\"bdev_aio_create\", "
	      "\"params\": ",
	      file);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "name", "bench");
	spdk_json_write_named_string(w, "filename", g_store.device_path);
	spdk_json_write_named_uint32(w, "block_size", 4096);
	spdk_json_write_object_end(w);

	int rc = spdk_json_write_end(w);

	fputs("}]}]}", file);
	rc |= fclose(file);
	opts->json_data = text;
	opts->json_data_size = size;
	return rc == 0;
}

static void
store_run_app(const struct options *options)
{
	struct spdk_app_opts opts;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "lwckv_bench";
	opts.rpc_addr = NULL;
	opts.reactor_mask = options->core_mask;
	opts.json_config_file = options->spdk_json_conf;
	opts.no_huge = !options->hugepages;
	opts.no_pci = !options->hugepages;
	opts.mem_size = (int)(options->spdk_memory >> 20);
	opts.disable_cpumask_locks = true;
	opts.num_entries = 0;
	opts.print_level = SPDK_LOG_ERROR;
	opts.shutdown_cb = store_interrupt;
	if (g_store.device_path[0] != '\0' && !store_config(&opts)) {
		bench_fail(g_store.bench, "out of memory");
	} else {
		if (spdk_app_start(&opts, store_start, NULL) != 0) {
			bench_fail(g_store.bench, "SPDK did not start");
		}
		/* SPDK's handlers would send a message to a thread that is gone. */
		signal(SIGINT, SIG_IGN);
		signal(SIGTERM, SIG_IGN);
		spdk_app_fini();
	}
	free(opts.json_data);
}

void
store_run(struct bench *bench)
{
	const struct options *options = &bench->options;
	bool needs_file = options->bdev == NULL && options->device_size > 0;

	g_store.bench = bench;
	if ((!needs_file ||
	     store_make_file(g_store.device_path, options->dir, "device", options->device_size)) &&
	    (options->no_pm || store_make_file(g_store.pm_path, options->pm_dir, "pm", 0))) {
		store_run_app(options);
	}
	unlink(g_store.device_path);
	unlink(g_store.pm_path);
}
