/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line. */

#include "bench.h"

#include "spdk/string.h"
#include "spdk/util.h"

const char *const g_workload_names[WORKLOADS] = {"fillrandom", "overwrite", "readrandom",
						 "readmissing"};

static const char g_usage[] =
	"usage: lwckv_bench --dir=FOLDER [--option=value ...]\n"
	"\n"
	"Makes a store on new files, runs the workloads in turn, and removes the files.\n"
	"\n"
	"  --dir=FOLDER          for the device's file; its file system must allow direct I/O\n"
	"  --pm-dir=FOLDER       for the PM file (--dir); tmpfs runs the code path of DAX\n"
	"  --pm-size=SIZE        512m; sizes take k, m, g and t\n"
	"  --device-size=SIZE    16g; with 0 the store is in PM alone\n"
	"  --memory=SIZE         the most DRAM that the store may take; no limit\n"
	"  --core-mask=MASK      the reactors, one by default; all but the first are workers\n"
	"  --zone-size=SIZE      chosen by the store\n"
	"  --records=N           1000000 keys of 16 bytes\n"
	"  --value-size=SIZE     1024 incompressible bytes\n"
	"  --iodepth=N           32 operations in flight\n"
	"  --runtime=SECONDS     10, for all but fillrandom, which writes each key once\n"
	"  --workload=A,B,...    of fillrandom, overwrite, readrandom, readmissing\n"
	"                        (fillrandom,readrandom)\n"
	"  --distribution=D      uniform, or zipfian (0.99) with other hot keys in each job\n"
	"  --nosync=0|1          0; with 1, writes do not wait for an ordinary PM file's sync\n"
	"  --seed=N              1\n"
	"  --output-format=F     normal or json\n";

static const struct number_option {
	const char *name;
	size_t offset;
	uint64_t min;
	uint64_t max;
} g_numbers[] = {
	{"pm-size", offsetof(struct options, pm_size), 1, INT64_MAX},
	{"device-size", offsetof(struct options, device_size), 0, INT64_MAX},
	{"memory", offsetof(struct options, memory), 1, INT64_MAX},
	{"zone-size", offsetof(struct options, zone_size), 1, INT64_MAX},
	{"records", offsetof(struct options, records), 1, 1ULL << 36},
	{"value-size", offsetof(struct options, value_size), 0, 16 << 20},
	{"iodepth", offsetof(struct options, iodepth), 1, LWCKV_QUEUE_DEPTH},
	{"runtime", offsetof(struct options, runtime), 1, 1 << 24},
	{"seed", offsetof(struct options, seed), 0, UINT64_MAX},
	{"nosync", offsetof(struct options, nosync), 0, 1},
};

static void __attribute__((format(printf, 1, 2), noreturn)) options_fail(const char *format, ...)
{
	va_list args;

	fputs("lwckv_bench: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs(" (see --help)\n", stderr);
	exit(2);
}

static bool
options_parse_size(const char *text, uint64_t *value)
{
	static const char units[] = "kmgt";
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || errno != 0 || *end == '\0') {
		return isdigit((unsigned char)text[0]) && errno == 0;
	}

	const char *unit = strchr(units, tolower((unsigned char)*end++));

	return unit != NULL &&
	       (*end == '\0' || strcasecmp(end, "b") == 0 || strcasecmp(end, "ib") == 0) &&
	       !__builtin_mul_overflow(*value, 1ULL << (10 * (unit - units + 1)), value);
}

static void
options_parse_workloads(struct options *options, char *list)
{
	options->workload_count = 0;
	for (char *name = strsep(&list, ","); name != NULL; name = strsep(&list, ",")) {
		enum workload workload = 0;

		while (workload < WORKLOADS && strcmp(name, g_workload_names[workload]) != 0) {
			workload++;
		}
		if (workload == WORKLOADS) {
			options_fail("there is no workload '%s'", name);
		}
		if (options->workload_count == BENCH_WORKLOADS_MAX) {
			options_fail("at most %d workloads run in turn", BENCH_WORKLOADS_MAX);
		}
		options->workloads[options->workload_count++] = workload;
	}
}

static void
options_set(struct options *options, const char *name, char *text)
{
	for (const struct number_option *option = g_numbers;
	     option < g_numbers + SPDK_COUNTOF(g_numbers); option++) {
		uint64_t *value = (uint64_t *)((char *)options + option->offset);

		if (strcmp(name, option->name) != 0) {
			continue;
		}
		if (!options_parse_size(text, value) || *value < option->min ||
		    *value > option->max) {
			options_fail("--%s takes a number from %" PRIu64 " to %" PRIu64
				     ", not '%s'",
				     name, option->min, option->max, text);
		}
		return;
	}
	if (strcmp(name, "dir") == 0) {
		options->dir = text;
	} else if (strcmp(name, "pm-dir") == 0) {
		options->pm_dir = text;
	} else if (strcmp(name, "core-mask") == 0) {
		options->core_mask = text;
	} else if (strcmp(name, "distribution") == 0) {
		options->zipfian = strcmp(text, "zipfian") == 0;
		if (!options->zipfian && strcmp(text, "uniform") != 0) {
			options_fail("--distribution is uniform or zipfian, not '%s'", text);
		}
	} else if (strcmp(name, "workload") == 0) {
		options_parse_workloads(options, text);
	} else if (strcmp(name, "output-format") == 0) {
		options->json = strcmp(text, "json") == 0;
		if (!options->json && strcmp(text, "normal") != 0) {
			options_fail("--output-format is normal or json, not '%s'", text);
		}
	} else {
		options_fail("there is no option --%s", name);
	}
}

void
options_parse(struct options *options, int argc, char **argv)
{
	*options = (struct options){
		.pm_size = 512ULL << 20,
		.device_size = 16ULL << 30,
		.records = 1000000,
		.value_size = 1024,
		.iodepth = 32,
		.runtime = 10,
		.seed = 1,
		.workloads = {WORKLOAD_FILLRANDOM, WORKLOAD_READRANDOM},
		.workload_count = 2,
	};
	for (int i = 1; i < argc; i++) {
		char *text = argv[i];

		if (strcmp(text, "--help") == 0 || strcmp(text, "-h") == 0) {
			fputs(g_usage, stdout);
			exit(0);
		}

		const char *name = strsep(&text, "=");

		if (strncmp(name, "--", 2) != 0 || (text == NULL && i + 1 == argc)) {
			options_fail("'%s' is not of the form --option=value", name);
		}
		options_set(options, name + 2, text != NULL ? text : argv[++i]);
	}
	if (options->dir == NULL) {
		options_fail("--dir is missing");
	}
	if (options->device_size > 0 && options->device_size < 1 << 20) {
		options_fail("--device-size takes a number from 1m up, or 0");
	}
	if (options->pm_dir == NULL) {
		options->pm_dir = options->dir;
	}
}
