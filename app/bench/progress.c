/* SPDX-License-Identifier: BSD-3-Clause */

/* Follows a job second by second, and shows it on standard error. */

#include "bench.h"

/* A terminal keeps one line, which is cleared after each job. */
static void __attribute__((format(printf, 3, 4)))
progress_show(const struct bench *bench, const struct job *job, const char *format, ...)
{
	bool terminal = isatty(STDERR_FILENO);
	char text[128];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (bench->options.progress) {
		fprintf(stderr, "%s[%u/%u] %s: %s%c", terminal ? "\033[K" : "", bench->started,
			bench->options.job_count, job->options->name, text, terminal ? '\r' : '\n');
	}
}

void
progress_start(struct job_result *result)
{
	job_start_clock(&result->job);
	result->second_ns = result->tally.end_ns = result->job.start_ns;
}

bool
progress_tick(const struct bench *bench, struct job_result *result, uint64_t ops, uint64_t now_ns)
{
	const struct job *job = &result->job;

	if (now_ns - result->second_ns < SPDK_SEC_TO_NSEC) {
		return false;
	}

	double rate =
		(double)(ops - result->second_ops) * 1e9 / (double)(now_ns - result->second_ns);
	double by_time = (double)(now_ns - job->start_ns) / (double)(job->end_ns - job->start_ns);
	double share = spdk_max(by_time, (double)ops / (double)job->op_limit);
	double *rates = reallocarray(result->per_second, result->seconds + 1, sizeof(*rates));

	if (rates != NULL) {
		result->per_second = rates;
		rates[result->seconds++] = rate;
	}
	result->second_ns = now_ns;
	result->second_ops = ops;
	progress_show(bench, job, "%" PRIu64 " s, %.0f%%, %.0f ops/s", result->seconds,
		      100 * spdk_min(share, 1), rate);
	return true;
}

static uint64_t
progress_resident_bytes(const struct dataset *dataset)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	char line[PATH_MAX + 128];
	uint64_t kib = 0;
	bool counts = false;

	if (maps == NULL) {
		return 0;
	}
	while (fgets(line, sizeof(line), maps) != NULL) {
		if (!isupper((unsigned char)line[0])) {
			counts = strstr(line, "/lwckv_bench.pm.") == NULL &&
				 strtoull(line, NULL, 16) != (uintptr_t)dataset->states;
		} else if (counts && strncmp(line, "Rss:", 4) == 0) {
			kib += strtoull(line + 4, NULL, 10);
		}
	}
	fclose(maps);
	return kib << 10;
}

void
progress_ran(const struct bench *bench, struct job_result *result)
{
	result->resident_bytes = progress_resident_bytes(&bench->dataset);
	progress_show(bench, &result->job, "%" PRIu64 " ops; waiting for the background",
		      (uint64_t)result->tally.ops);
}

void
progress_settled(const struct bench *bench, struct job_result *result)
{
	result->settled_ns = clock_ns();
	if (bench->options.progress && isatty(STDERR_FILENO)) {
		fputs("\033[K", stderr);
	}
}
