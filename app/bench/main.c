/* SPDX-License-Identifier: BSD-3-Clause */

/* The run as a whole, on whichever engine. */

#include "bench.h"

void
bench_fail(struct bench *bench, const char *format, ...)
{
	va_list args;

	fputs("lwckv_bench: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	bench->failed = true;
}

struct job_result *
bench_next_job(struct bench *bench)
{
	if (bench->started > 0 && bench->results[bench->started - 1].job.errors > 0) {
		bench->failed = true;
	}
	if (bench->failed || bench->started == bench->options.job_count) {
		return NULL;
	}

	struct job_result *result = &bench->results[bench->started];

	result->poll_ns = spdk_histogram_data_alloc();
	if (!tally_init(&result->tally) || result->poll_ns == NULL) {
		bench_fail(bench, "out of memory");
		return NULL;
	}
	job_init(&result->job, &bench->options, bench->started++, &bench->dataset, &bench->streams);
	return result;
}

int
main(int argc, char **argv)
{
	static struct bench bench;
	const struct job_options *first = &bench.options.jobs[0];

	options_parse(&bench.options, argc, argv);
	if (first->workload->type != OP_PUT) {
		fprintf(stderr, "lwckv_bench: no fill comes before %s, so the store is empty\n",
			first->name);
	}
	if (!dataset_init(&bench.dataset, &bench.options)) {
		bench_fail(&bench, "out of memory for %" PRIu64 " records", bench.options.records);
		return 1;
	}
	if (bench.options.engine == ENGINE_LWCKV) {
		store_run(&bench);
	} else {
		peer_run(&bench);
	}
	if (bench.pm_kind != NULL) {
		report_print(&bench);
	}
	for (uint32_t i = 0; i < BENCH_JOBS_MAX; i++) {
		tally_fini(&bench.results[i].tally);
		spdk_histogram_data_free(bench.results[i].poll_ns);
		free(bench.results[i].per_second);
	}
	dataset_fini(&bench.dataset);
	return bench.failed ? 1 : 0;
}
