/* SPDX-License-Identifier: BSD-3-Clause */

/* The results, as a table or as JSON. */

#include "bench.h"

#include "spdk/env.h"

struct percentiles {
	double p50_us;
	double p99_us;
	double p999_us;
};

struct figures {
	double ops_per_sec;
	double mib_per_sec;
	struct percentiles latency;
	struct percentiles poll;
	double write_amp;
	double pm_write_amp;
	double reads_per_op;
	double pm_hit_rate;
	/* Its rate, over the mean. */
	double slowest_second;
};

static void
report_percentiles(void *arg, uint64_t start, uint64_t end, uint64_t count, uint64_t total,
		   uint64_t so_far)
{
	struct percentiles *found = arg;
	double us = (double)end * 1e6 / (double)spdk_get_ticks_hz();
	double before = count > 0 ? (double)(so_far - count) / (double)total : 1;

	found->p50_us = before < 0.5 ? us : found->p50_us;
	found->p99_us = before < 0.99 ? us : found->p99_us;
	found->p999_us = before < 0.999 ? us : found->p999_us;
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
		.pm_write_amp = ratio((double)(after->pm_write_bytes - before->pm_write_bytes),
				      (double)(after->user_bytes - before->user_bytes)),
		.pm_hit_rate = ratio((double)(after->pm_hits - before->pm_hits),
				     (double)(after->gets - before->gets)),
		.reads_per_op = ratio((double)(after->device_reads - before->device_reads),
				      (double)result->ops),
	};

	figures.mib_per_sec =
		figures.ops_per_sec * (double)(BENCH_KEY_BYTES + value_bytes) / (1 << 20);
	spdk_histogram_data_iterate(result->latency_ticks, report_percentiles, &figures.latency);
	spdk_histogram_data_iterate(result->watch.poll_ticks, report_percentiles, &figures.poll);
	figures.slowest_second = ratio(result->watch.slowest_ops_per_sec, figures.ops_per_sec);
	return figures;
}

static void
report_json(const struct job_result *result, const struct figures *figures)
{
	const struct watch *watch = &result->watch;

	printf("\n  {\"name\": \"%s\", \"ops\": %" PRIu64
	       ", \"ops_per_sec\": %.0f, \"mib_per_sec\": %.1f, ",
	       g_workload_names[result->workload], result->ops, figures->ops_per_sec,
	       figures->mib_per_sec);
	printf("\"lat_us\": {\"p50\": %.1f, \"p99\": %.1f, \"p99.9\": %.1f}, ",
	       figures->latency.p50_us, figures->latency.p99_us, figures->latency.p999_us);
	printf("\"write_amp\": %.4f, \"pm_write_amp\": %.4f, \"reads_per_op\": %.4f, ",
	       figures->write_amp, figures->pm_write_amp, figures->reads_per_op);
	printf("\"pm_hit_rate\": %.4f, \"last_pm_hit_rate\": %.4f, \"slowest_second\": %.3f, ",
	       figures->pm_hit_rate, watch->last_pm_hit_rate, figures->slowest_second);
	printf("\"poll_us\": {\"p99.9\": %.1f, \"longest_cpu\": %.1f}, ", figures->poll.p999_us,
	       (double)watch->longest_poll_cpu_ns / 1000);
	printf("\"resident_mib\": %.1f, \"errors\": %" PRIu64 "}",
	       (double)watch->resident_bytes / (1 << 20), result->errors);
}

static void
report_tables(const struct options *options, const struct job_result *results, uint32_t count)
{
	printf("%-12s %11s %10s %7s %9s %9s %9s %9s %8s %6s\n", "job", "ops", "ops/s", "MiB/s",
	       "p50 us", "p99 us", "p99.9 us", "write amp", "reads/op", "errors");
	for (const struct job_result *result = results; result < results + count; result++) {
		struct figures figures = report_figures(options, result);

		printf("%-12s %11" PRIu64 " %10.0f %7.0f %9.1f %9.1f %9.1f %9.3f %8.4f %6" PRIu64
		       "\n",
		       g_workload_names[result->workload], result->ops, figures.ops_per_sec,
		       figures.mib_per_sec, figures.latency.p50_us, figures.latency.p99_us,
		       figures.latency.p999_us, figures.write_amp, figures.reads_per_op,
		       result->errors);
	}
	printf("\n%-12s %7s %8s %10s %10s %14s %16s %9s\n", "job", "PM amp", "PM hits", "in last s",
	       "slowest s", "poll p99.9 us", "longest, CPU us", "DRAM MiB");
	for (const struct job_result *result = results; result < results + count; result++) {
		struct figures figures = report_figures(options, result);

		printf("%-12s %7.3f %8.3f %10.3f %10.2f %14.1f %16.0f %9.1f\n",
		       g_workload_names[result->workload], figures.pm_write_amp,
		       figures.pm_hit_rate, result->watch.last_pm_hit_rate, figures.slowest_second,
		       figures.poll.p999_us, (double)result->watch.longest_poll_cpu_ns / 1000,
		       (double)result->watch.resident_bytes / (1 << 20));
	}
}

void
report_print(const struct options *options, enum lwckv_pm_kind pm_kind,
	     const struct job_result *results, uint32_t count)
{
	const char *kind = lwckv_pm_kind_name(pm_kind);
	bool durable = pm_kind == LWCKV_PM_DAX || (pm_kind == LWCKV_PM_FILE && !options->nosync);
	const char *survives = durable ? "power loss" : "process crash";

	if (!options->json) {
		printf("PM is %s; acknowledged writes survive a %s\n", kind, survives);
		report_tables(options, results, count);
		return;
	}
	printf("{\"pm_kind\": \"%s\", \"durability\": \"%s\", \"jobs\": [", kind, survives);
	for (uint32_t i = 0; i < count; i++) {
		struct figures figures = report_figures(options, &results[i]);

		fputs(i > 0 ? "," : "", stdout);
		report_json(&results[i], &figures);
	}
	puts("\n]}");
}
