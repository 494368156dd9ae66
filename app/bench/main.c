/* SPDX-License-Identifier: BSD-3-Clause */

/* Sets up the files and SPDK, and takes the store through the jobs. */

#include "bench.h"

#include "spdk/event.h"
#include "spdk/json.h"
#include "spdk/log.h"
#include "spdk/string.h"

static struct {
	struct options options;
	char device_path[PATH_MAX];
	char pm_path[PATH_MAX];
	struct lwckv_store *store;
	struct runner *runner;
	struct job_result results[BENCH_WORKLOADS_MAX];
	uint32_t started;
	bool failed;
} g_bench;

static void
bench_fail(const char *message)
{
	fprintf(stderr, "lwckv_bench: %s\n", message);
	g_bench.failed = true;
}

static void
bench_closed(void *arg, int rc)
{
	if (rc != 0) {
		bench_fail(lwckv_last_error());
	}
	spdk_app_stop(0);
}

static void
bench_finish(void)
{
	struct lwckv_store_info info;

	lwckv_get_info(g_bench.store, &info, sizeof(info));
	report_print(&g_bench.options, info.pm_kind, g_bench.results, g_bench.started);
	for (uint32_t i = 0; i < g_bench.started; i++) {
		spdk_histogram_data_free(g_bench.results[i].latency_ticks);
		spdk_histogram_data_free(g_bench.results[i].watch.poll_ticks);
	}
	if (g_bench.runner != NULL) {
		runner_free(g_bench.runner);
		g_bench.runner = NULL;
	}

	int rc = lwckv_close_store(g_bench.store, NULL, bench_closed, NULL);

	if (rc != 0) {
		bench_closed(NULL, rc);
	}
}

static void
bench_next_job(void)
{
	g_bench.failed |= g_bench.started > 0 && g_bench.results[g_bench.started - 1].errors > 0;
	if (g_bench.failed || g_bench.started == g_bench.options.workload_count) {
		bench_finish();
		return;
	}

	struct job_result *result = &g_bench.results[g_bench.started];

	result->workload = g_bench.options.workloads[g_bench.started];
	result->latency_ticks = spdk_histogram_data_alloc();
	result->watch.poll_ticks = spdk_histogram_data_alloc();
	if (g_bench.runner == NULL || result->latency_ticks == NULL ||
	    result->watch.poll_ticks == NULL) {
		bench_fail("out of memory");
		bench_finish();
		return;
	}
	g_bench.started++;
	runner_start(g_bench.runner, result, bench_next_job);
}

static void
bench_created(void *arg, struct lwckv_store *store, int rc)
{
	if (rc != 0) {
		bench_closed(NULL, rc);
		return;
	}
	g_bench.store = store;
	g_bench.runner = runner_create(&g_bench.options, store);
	bench_next_job();
}

static void
bench_start(void *arg)
{
	struct lwckv_store_opts opts;

	lwckv_store_opts_init(&opts, sizeof(opts));
	opts.name = "bench";
	opts.bdev_name = g_bench.options.device_size > 0 ? "bench" : NULL;
	opts.core_mask = g_bench.options.core_mask;
	opts.memory_bytes = g_bench.options.memory;
	opts.pm_path = g_bench.pm_path;
	opts.pm_size_bytes = g_bench.options.pm_size;
	opts.zone_size_bytes = g_bench.options.zone_size;

	int rc = lwckv_create_store(&opts, bench_created, NULL);

	if (rc != 0) {
		bench_closed(NULL, rc);
	}
}

static void
bench_interrupt(void)
{
	bench_fail("interrupted");
	if (g_bench.runner != NULL) {
		runner_stop(g_bench.runner);
	}
}

/* Makes a file under a new name, so that no user's file is ever touched. */
static bool
bench_make_file(char *path, const char *folder, const char *kind, uint64_t bytes)
{
	mkdir(folder, 0777);
	snprintf(path, PATH_MAX, "%s/lwckv_bench.%s.XXXXXX", folder, kind);

	int fd = mkstemp(path);
	int error = fd < 0 ? errno : 0;

	if (fd < 0) {
		path[0] = '\0';
	} else {
		error = bytes > 0 ? posix_fallocate(fd, 0, (off_t)bytes) : 0;
		close(fd);
	}
	if (error != 0) {
		fprintf(stderr, "lwckv_bench: cannot make the %s file in '%s': %s\n", kind, folder,
			spdk_strerror(error));
	}
	return error == 0;
}

static int
bench_write_config(void *file, const void *data, size_t size)
{
	return fwrite(data, 1, size, file) == size ? 0 : -1;
}

static bool
bench_config(struct spdk_app_opts *opts)
{
	char *text = NULL;
	size_t size = 0;
	FILE *file = open_memstream(&text, &size);
	struct spdk_json_write_ctx *w =
		file != NULL ? spdk_json_write_begin(bench_write_config, file, 0) : NULL;

	if (w == NULL) {
		return false;
	}
	fputs("{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": [{\"method\": "
	      "\"bdev_aio_create\", "
	      "\"params\": ",
	      file);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "name", "bench");
	spdk_json_write_named_string(w, "filename", g_bench.device_path);
	spdk_json_write_named_uint32(w, "block_size", 4096);
	spdk_json_write_object_end(w);

	int rc = spdk_json_write_end(w);

	fputs("}]}]}", file);
	rc |= fclose(file);
	opts->json_data = text;
	opts->json_data_size = size;
	return rc == 0;
}

static int
bench_run(void)
{
	struct spdk_app_opts opts;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "lwckv_bench";
	opts.rpc_addr = NULL;
	opts.reactor_mask = g_bench.options.core_mask;
	opts.no_huge = true;
	opts.no_pci = true;
	opts.mem_size = 512;
	opts.disable_cpumask_locks = true;
	opts.num_entries = 0;
	opts.print_level = SPDK_LOG_ERROR;
	opts.shutdown_cb = bench_interrupt;

	bool configured = g_bench.options.device_size == 0 || bench_config(&opts);
	int rc = configured ? spdk_app_start(&opts, bench_start, NULL) : -ENOMEM;

	spdk_app_fini();
	free(opts.json_data);
	return rc;
}

int
main(int argc, char **argv)
{
	struct options *options = &g_bench.options;

	options_parse(options, argc, argv);

	bool ran = bench_make_file(g_bench.device_path, options->dir, "device",
				   options->device_size) &&
		   bench_make_file(g_bench.pm_path, options->pm_dir, "pm", 0) && bench_run() == 0;

	unlink(g_bench.device_path);
	unlink(g_bench.pm_path);
	return ran && !g_bench.failed ? 0 : 1;
}
