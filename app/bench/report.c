/* SPDX-License-Identifier: BSD-3-Clause */

/* The results, as a table or as JSON. */

#include "bench.h"

#define MIB (1024.0 * 1024)

struct percentiles {
	double p50_us;
	double p99_us;
	double p999_us;
	double max_us;
};

struct figures {
	double seconds;
	double ops_per_sec;
	double mib_per_sec;
	struct percentiles latency;
	struct percentiles read;
	struct percentiles write;
	struct percentiles poll;
	double write_amp;
	double pm_write_amp;
	double reads_per_op;
	/* Its rate, over the mean. 0 if the job had no whole second. */
	double slowest_second;
	double kept_rate;
};

static void
report_percentiles(void *arg, uint64_t start, uint64_t end, uint64_t count, uint64_t total,
		   uint64_t so_far)
{
	struct percentiles *found = arg;
	double us = (double)end / 1000;
	double before = count > 0 ? (double)(so_far - count) / (double)total : 1;

	found->p50_us = before < 0.5 ? us : found->p50_us;
	found->p99_us = before < 0.99 ? us : found->p99_us;
	found->p999_us = before < 0.999 ? us : found->p999_us;
	found->max_us = count > 0 ? us : found->max_us;
}

static double
ratio(double a, double b)
{
	return b > 0 ? a / b : 0;
}

/* The rate in the last tenth of the job's whole seconds, over that in the first. NAN if unknown. */
static double
report_kept_rate(const struct job_result *result)
{
	uint64_t tenth = result->seconds < 2 ? 0 : spdk_max(result->seconds / 10, 1U);
	double first = 0, last = 0;

	for (uint64_t i = 0; i < tenth; i++) {
		first += result->per_second[i];
		last += result->per_second[result->seconds - 1 - i];
	}
	return first > 0 ? last / first : NAN;
}

static struct figures
report_figures(const struct job_result *result)
{
	const struct tally *tally = &result->tally;
	struct spdk_histogram_data *all = spdk_histogram_data_alloc();
	double seconds = (double)(tally->end_ns - result->job.start_ns) / 1e9;
	struct figures figures = {
		.seconds = seconds,
		.ops_per_sec = ratio((double)tally->ops, seconds),
		.mib_per_sec = ratio((double)tally->bytes / MIB, seconds),
		.write_amp = ratio(result->device_write_bytes, (double)tally->written_bytes),
		.pm_write_amp = ratio((double)result->pm_write_bytes, (double)tally->written_bytes),
		.reads_per_op = ratio(result->device_reads, (double)tally->ops),
		.kept_rate = report_kept_rate(result),
	};

	if (!result->job.options->settle) {
		figures.write_amp = NAN;
	}
	if (all != NULL) {
		spdk_histogram_data_merge(all, tally->read_ns);
		if (!result->job.options->workload->has_writer) {
			spdk_histogram_data_merge(all, tally->write_ns);
		}
		spdk_histogram_data_iterate(all, report_percentiles, &figures.latency);
		spdk_histogram_data_free(all);
	}
	spdk_histogram_data_iterate(tally->read_ns, report_percentiles, &figures.read);
	spdk_histogram_data_iterate(tally->write_ns, report_percentiles, &figures.write);
	spdk_histogram_data_iterate(result->poll_ns, report_percentiles, &figures.poll);
	for (uint64_t i = 0; i < result->seconds; i++) {
		double share = ratio(result->per_second[i], figures.ops_per_sec);

		figures.slowest_second = i == 0 ? share : spdk_min(figures.slowest_second, share);
	}
	return figures;
}

/* A figure that may not be known. */
struct cell {
	char text[32];
};

static struct cell
report_cell(double figure, const char *unknown)
{
	struct cell cell;

	snprintf(cell.text, sizeof(cell.text), "%.4f", figure);
	if (isnan(figure)) {
		snprintf(cell.text, sizeof(cell.text), "%s", unknown);
	}
	return cell;
}

static void
report_json_latency(const char *name, const struct percentiles *found)
{
	printf("\"%s\": {\"p50\": %.1f, \"p99\": %.1f, \"p99.9\": %.1f, \"max\": %.1f}, ", name,
	       found->p50_us, found->p99_us, found->p999_us, found->max_us);
}

static void
report_json(const struct job_result *result, enum engine engine)
{
	const struct job_options *options = result->job.options;
	const struct tally *tally = &result->tally;
	struct figures figures = report_figures(result);

	printf("\n  {\"name\": \"%s\", \"workload\": \"%s\", \"iodepth\": %" PRIu64 ", ",
	       options->name, options->workload->name, options->iodepth);
	printf("\"ops\": %" PRIu64 ", \"writes\": %" PRIu64 ", \"found\": %" PRIu64 ", ",
	       (uint64_t)tally->ops, tally->writes, tally->found);
	printf("\"bytes\": %" PRIu64 ", \"seconds\": %.3f, \"settle_seconds\": %.3f, ",
	       tally->bytes, figures.seconds, (double)(result->settled_ns - tally->end_ns) / 1e9);
	printf("\"ops_per_sec\": %.0f, \"mib_per_sec\": %.1f, ", figures.ops_per_sec,
	       figures.mib_per_sec);
	report_json_latency("lat_us", &figures.latency);
	report_json_latency("read_lat_us", &figures.read);
	report_json_latency("write_lat_us", &figures.write);
	printf("\"write_amp\": %s, \"reads_per_op\": %s, ",
	       report_cell(figures.write_amp, "null").text,
	       report_cell(figures.reads_per_op, "null").text);
	if (engine == ENGINE_LWCKV) {
		printf("\"pm_write_amp\": %.4f, \"pm_hit_rate\": %.4f, \"last_pm_hit_rate\": "
		       "%.4f, ",
		       figures.pm_write_amp, result->pm_hit_rate, result->last_pm_hit_rate);
		printf("\"poll_us\": {\"p99.9\": %.1f, \"longest_cpu\": %.1f}, ",
		       figures.poll.p999_us, (double)result->longest_poll_cpu_ns / 1000);
	}
	printf("\"kept_rate\": %s, ", report_cell(figures.kept_rate, "null").text);
	printf("\"slowest_second\": %.3f, \"per_second\": [", figures.slowest_second);
	for (uint64_t i = 0; i < result->seconds; i++) {
		printf("%s%.0f", i > 0 ? ", " : "", result->per_second[i]);
	}
	printf("], \"resident_mib\": %.1f, \"errors\": %" PRIu64 "}",
	       (double)result->resident_bytes / MIB, (uint64_t)result->job.errors);
}

static void
report_tables(const struct bench *bench)
{
	const struct job_result *results = bench->results, *end = results + bench->started;
	int width = 12;

	for (const struct job_result *result = results; result < end; result++) {
		width = spdk_max(width, (int)strlen(result->job.options->name));
	}
	printf("%-*s %11s %10s %7s %9s %9s %9s %9s %8s %6s\n", width, "job", "ops", "ops/s",
	       "MiB/s", "p50 us", "p99 us", "p99.9 us", "write amp", "reads/op", "errors");
	for (const struct job_result *result = results; result < end; result++) {
		struct figures figures = report_figures(result);

		printf("%-*s %11" PRIu64 " %10.0f %7.0f %9.1f %9.1f %9.1f %9s %8s %6" PRIu64 "\n",
		       width, result->job.options->name, (uint64_t)result->tally.ops,
		       figures.ops_per_sec, figures.mib_per_sec, figures.latency.p50_us,
		       figures.latency.p99_us, figures.latency.p999_us,
		       report_cell(figures.write_amp, "-").text,
		       report_cell(figures.reads_per_op, "-").text, (uint64_t)result->job.errors);
	}
	if (bench->options.engine != ENGINE_LWCKV) {
		return;
	}
	printf("\n%-*s %7s %8s %10s %10s %14s %16s %9s\n", width, "job", "PM amp", "PM hits",
	       "in last s", "slowest s", "poll p99.9 us", "longest, CPU us", "DRAM MiB");
	for (const struct job_result *result = results; result < end; result++) {
		struct figures figures = report_figures(result);

		printf("%-*s %7.3f %8.3f %10.3f %10.2f %14.1f %16.0f %9.1f\n", width,
		       result->job.options->name, figures.pm_write_amp, result->pm_hit_rate,
		       result->last_pm_hit_rate, figures.slowest_second, figures.poll.p999_us,
		       (double)result->longest_poll_cpu_ns / 1000,
		       (double)result->resident_bytes / MIB);
	}
}

void
report_print(const struct bench *bench)
{
	const struct options *options = &bench->options;
	const char *engine = g_engine_names[options->engine];
	bool in_dram = options->no_pm && options->engine == ENGINE_LWCKV;
	const char *survives = bench->durable ? "power loss" : in_dram ? "close" : "process crash";

	if (!options->json) {
		if (options->engine == ENGINE_LWCKV) {
			printf("PM is %s%s; ", bench->pm_kind,
			       strcmp(bench->pm_kind, "volatile") == 0 ? " and emulated" : "");
		} else {
			printf("The engine is %s; ", engine);
		}
		printf("acknowledged writes survive a %s\n", survives);
		report_tables(bench);
		return;
	}
	printf("{\"engine\": \"%s\", \"pm_kind\": \"%s\", \"durability\": \"%s\", ", engine,
	       bench->pm_kind, survives);
	printf("\"memory_bytes\": %" PRIu64 ", \"seed\": %" PRIu64 ", \"jobs\": [",
	       bench->memory_bytes, options->seed);
	for (uint32_t i = 0; i < bench->started; i++) {
		fputs(i > 0 ? "," : "", stdout);
		report_json(&bench->results[i], (enum engine)options->engine);
	}
	puts("\n]}");
}
