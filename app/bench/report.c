/* SPDX-License-Identifier: BSD-3-Clause */

/* The results, as a table or as JSON. */

#include "bench.h"

#include "spdk/env.h"

struct figures {
	double ops_per_sec;
	double mib_per_sec;
	double p50_us;
	double p99_us;
	double p999_us;
	double write_amp;
	double reads_per_op;
};

static void
report_percentiles(void *arg, uint64_t start, uint64_t end, uint64_t count, uint64_t total,
		   uint64_t so_far)
{
	struct figures *figures = arg;
	double us = (double)end * 1e6 / (double)spdk_get_ticks_hz();
	double before = count > 0 ? (double)(so_far - count) / (double)total : 1;

	figures->p50_us = before < 0.5 ? us : figures->p50_us;
	figures->p99_us = before < 0.99 ? us : figures->p99_us;
	figures->p999_us = before < 0.999 ? us : figures->p999_us;
}

static double
ratio(double a, double b)
{
	return b > 0 ? a / b : 0;
}

static struct figures
report_figures(const struct options *options, const struct job_result *result)
{
	const struct lwckv_stats *before = &result->before, *after = &result->after;
	uint64_t value_bytes = result->workload == WORKLOAD_READMISSING ? 0 : options->value_size;
	struct figures figures = {
		.ops_per_sec = ratio((double)result->ops, result->seconds),
		.write_amp = ratio((double)(after->device_write_bytes - before->device_write_bytes),
				   (double)(after->user_bytes - before->user_bytes)),
		.reads_per_op = ratio((double)(after->device_reads - before->device_reads),
				      (double)result->ops),
	};

	figures.mib_per_sec =
		figures.ops_per_sec * (double)(BENCH_KEY_BYTES + value_bytes) / (1 << 20);
	spdk_histogram_data_iterate(result->latency_ticks, report_percentiles, &figures);
	return figures;
}

void
report_print(const struct options *options, enum lwckv_pm_kind pm_kind,
	     const struct job_result *results, uint32_t count)
{
	const char *kind = lwckv_pm_kind_name(pm_kind);
	bool durable = pm_kind == LWCKV_PM_DAX || (pm_kind == LWCKV_PM_FILE && !options->nosync);
	const char *survives = durable ? "power loss" : "process crash";

	if (options->json) {
		printf("{\"pm_kind\": \"%s\", \"durability\": \"%s\", \"jobs\": [", kind, survives);
	} else {
		printf("PM is %s; acknowledged writes survive a %s\n", kind, survives);
		printf("%-12s %11s %10s %7s %9s %9s %9s %9s %8s %6s\n", "job", "ops", "ops/s",
		       "MiB/s", "p50 us", "p99 us", "p99.9 us", "write amp", "reads/op", "errors");
	}
	for (uint32_t i = 0; i < count; i++) {
		struct figures figures = report_figures(options, &results[i]);

		if (options->json) {
			printf("%s\n  {\"name\": \"%s\", \"ops\": %" PRIu64
			       ", \"ops_per_sec\": %.0f, "
			       "\"mib_per_sec\": %.1f, \"lat_us\": {\"p50\": %.1f, \"p99\": %.1f, "
			       "\"p99.9\": %.1f}, "
			       "\"write_amp\": %.4f, \"reads_per_op\": %.4f, \"errors\": %" PRIu64
			       "}",
			       i > 0 ? "," : "", g_workload_names[results[i].workload],
			       results[i].ops, figures.ops_per_sec, figures.mib_per_sec,
			       figures.p50_us, figures.p99_us, figures.p999_us, figures.write_amp,
			       figures.reads_per_op, results[i].errors);
		} else {
			printf("%-12s %11" PRIu64
			       " %10.0f %7.0f %9.1f %9.1f %9.1f %9.3f %8.4f %6" PRIu64 "\n",
			       g_workload_names[results[i].workload], results[i].ops,
			       figures.ops_per_sec, figures.mib_per_sec, figures.p50_us,
			       figures.p99_us, figures.p999_us, figures.write_amp,
			       figures.reads_per_op, results[i].errors);
		}
	}
	if (options->json) {
		puts("\n]}");
	}
}
