/* SPDX-License-Identifier: BSD-3-Clause */

/* Lays the command line over the job file, and makes the list of jobs. */

#include "job.h"

#include "lwckv/lwckv.h"

#define RUNTIME_DEFAULT_MS 10000
#define SERIES_DEFAULT 20
#define VALUE_DEFAULT_BYTES 1024
#define VALUE_SIZE_UNSET UINT64_MAX

static const struct origin g_command_line;

/* It holds the text of the options for the whole run. */
static struct job_file g_file = {
	.defaults.job = {.iodepth = 32,
			 .reactors = 1,
			 .scan_length = 100,
			 .share = 100,
			 .multiget = 1,
			 .settle = 1,
			 .distribution = DISTRIBUTION_DEFAULT,
			 .theta = ZIPF_THETA},
};

void
options_fail(const struct origin *origin, const char *format, ...)
{
	va_list args;

	fputs("lwckv_bench: ", stderr);
	if (origin->file != NULL) {
		fprintf(stderr, "%s:%u: ", origin->file, origin->line);
	}
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs(" (see --help)\n", stderr);
	/* Callers free nothing first, which a leak checker would report at exit(). */
	_exit(2);
}

struct argument {
	/* NULL for a job file. */
	const struct setting *setting;
	const char *text;
};

/* Takes one or two words. */
static struct argument
options_take(char ***words)
{
	const char *word = *(*words)++;
	char name[64];

	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
		fputs(g_usage, stdout);
		exit(0);
	}
	if (strcmp(word, "--version") == 0) {
		printf("lwckv_bench %d.%d.%d\n", LWCKV_VERSION_MAJOR, LWCKV_VERSION_MINOR,
		       LWCKV_VERSION_PATCH);
		exit(0);
	}
	if (word[0] != '-') {
		return (struct argument){NULL, word};
	}
	if (word[1] != '-') {
		options_fail(&g_command_line, "'%s' is not of the form --option=value", word);
	}
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);

	const struct setting *setting = setting_find(name, &g_command_line);
	const char *equals = strchr(word, '='), *next = **words;

	if (equals != NULL) {
		return (struct argument){setting, equals + 1};
	}
	if (next == NULL ||
	    (setting_is_switch(setting) && strcmp(next, "0") != 0 && strcmp(next, "1") != 0)) {
		return (struct argument){setting, NULL};
	}
	return (struct argument){setting, *(*words)++};
}

static void
options_read_file(struct options *options, char **words)
{
	const char *path = NULL;

	while (*words != NULL) {
		struct argument argument = options_take(&words);

		if (argument.setting == NULL && path != NULL) {
			options_fail(&g_command_line, "give one job file, not '%s' and '%s'", path,
				     argument.text);
		}
		path = argument.setting == NULL ? argument.text : path;
	}
	if (path != NULL) {
		job_file_read(&g_file, path, options);
	}
}

static void
options_read_flags(struct options *options, char **words)
{
	while (*words != NULL) {
		struct argument flag = options_take(&words);

		if (flag.setting == NULL) {
			continue;
		}
		if (flag.setting == setting_find("workload", &g_command_line)) {
			g_file.section_count = 0;
		}
		setting_apply(flag.setting, flag.text, &g_command_line, options, &g_file.defaults);
		for (uint32_t i = 0; i < g_file.section_count; i++) {
			setting_apply(flag.setting, flag.text, &g_command_line, options,
				      &g_file.sections[i]);
		}
	}
}

/* Fills in what depends on the workload. */
static void
options_complete_job(struct job_options *job)
{
	if (job->runtime_ms == 0 && job->ops == 0) {
		job->runtime_ms = RUNTIME_DEFAULT_MS;
	}
	if (job->distribution == DISTRIBUTION_DEFAULT) {
		job->distribution = job->workload->distribution;
	}
	if (job->series == 0) {
		job->series = job->workload->order == ORDER_QUEUE ? 1 : SERIES_DEFAULT;
	}
	if (workload_has_streams(job->workload)) {
		job->iodepth = spdk_min(job->iodepth, job->series);
		job->multiget = 1;
	}
	job->reactors = spdk_min(job->reactors, job->iodepth);
}

static void
options_complete_values(struct options *options)
{
	if (options->value_min == VALUE_SIZE_UNSET) {
		options->value_min = options->value_max = VALUE_DEFAULT_BYTES;
		for (uint32_t i = 0; i < options->job_count; i++) {
			options->pareto_values |=
				options->jobs[i].workload->order == ORDER_MIXGRAPH;
		}
	}
	if (options->pareto_values) {
		options->value_min = MIXGRAPH_VALUE_MIN;
		options->value_max = MIXGRAPH_VALUE_MAX;
	}
}

static void
options_add_jobs(struct options *options, const struct section *section)
{
	if (section->workload_count == 0) {
		options_fail(
			&section->origin,
			"[%s] is not a workload's name, and has no workload=", section->job.name);
	}
	for (uint32_t i = 0; i < section->workload_count; i++) {
		if (options->job_count == BENCH_JOBS_MAX) {
			options_fail(&section->origin, "at most %d jobs run in turn",
				     BENCH_JOBS_MAX);
		}

		struct job_options *job = &options->jobs[options->job_count++];

		*job = section->job;
		job->workload = section->workloads[i];
		if (job->name == NULL || section->workload_count > 1) {
			job->name = job->workload->name;
		}
		options_complete_job(job);
		if (job->multiget > 1 && options->engine == ENGINE_LWCKV) {
			options_fail(&section->origin, "multiget is for the peers; use iodepth");
		}
		if (job->reactors > 1 && options->engine != ENGINE_LWCKV) {
			options_fail(&section->origin, "reactors is for lwckv; use iodepth");
		}
		if (job->workload->type == OP_ADD && options->engine != ENGINE_LWCKV) {
			options_fail(&section->origin,
				     "addhot is for lwckv: the peers have no counters");
		}
		if (job->multiget > job->iodepth) {
			options_fail(&section->origin, "multiget cannot be more than iodepth");
		}
		if (job->workload->has_writer && job->iodepth == LWCKV_QUEUE_DEPTH) {
			options_fail(&section->origin, "iodepth must leave a place for the writer");
		}
	}
}

static void
options_check(struct options *options)
{
	const struct origin *origin = &g_command_line;
	bool has_bdev = options->bdev != NULL;

	if ((options->spdk_json_conf != NULL) != has_bdev ||
	    ((options->capacity_bdev != NULL || options->log_bdev != NULL) && !has_bdev)) {
		options_fail(origin, "a bdev needs both --spdk-json-conf and --bdev");
	}
	if (has_bdev && options->engine != ENGINE_LWCKV) {
		options_fail(origin, "a peer runs in --dir, and not on a bdev");
	}
	if (options->engine_options != NULL &&
	    (options->engine == ENGINE_LWCKV || options->engine == ENGINE_LEVELDB ||
	     options->engine == ENGINE_LMDB || options->engine == ENGINE_LWCKV_DB)) {
		options_fail(origin, "--engine-options is for RocksDB");
	}
	if (options->dir == NULL && !(has_bdev && (options->pm_dir != NULL || options->no_pm))) {
		options_fail(origin, "%s is missing", has_bdev ? "--pm-dir" : "--dir");
	}
	if (options->device_size > 0 && options->device_size < 1 << 20) {
		options_fail(origin, "--device-size takes a number from 1m up, or 0");
	}
	if (options->no_pm && options->device_size == 0 && !has_bdev) {
		options_fail(origin, "--no-pm needs a device: --device-size cannot be 0");
	}
	if (options->pm_dir == NULL || options->no_pm) {
		options->pm_dir = options->dir;
	}
}

void
options_parse(struct options *options, int argc, char **argv)
{
	*options = (struct options){
		.pm_size = 512ULL << 20,
		.device_size = 16ULL << 30,
		.spdk_memory = 512ULL << 20,
		.records = 1000000,
		.value_min = VALUE_SIZE_UNSET,
		.seed = 1,
		.progress = (uint64_t)isatty(STDERR_FILENO),
	};
	options_read_file(options, argv + 1);
	options_read_flags(options, argv + 1);
	for (uint32_t i = 0; i < g_file.section_count; i++) {
		options_add_jobs(options, &g_file.sections[i]);
	}
	if (g_file.section_count == 0) {
		if (g_file.defaults.workload_count == 0) {
			setting_apply(setting_find("workload", &g_command_line),
				      "fillrandom,readrandom", &g_command_line, options,
				      &g_file.defaults);
		}
		options_add_jobs(options, &g_file.defaults);
	}
	options_complete_values(options);
	options_check(options);
}
