/* SPDX-License-Identifier: BSD-3-Clause */

/* The options, one by one: their names, and the values that they take. */

#include "job.h"

#include "spdk/util.h"

#include "lwckv/lwckv.h"

#define NAME_BYTES_MAX 32

const char g_usage[] =
	"usage: lwckv_bench [JOBFILE] [--option=value ...]\n"
	"\n"
	"Makes a new store, runs the jobs in turn, checks every read, and removes the store.\n"
	"A job file has [global] and [JOB] sections of option=value lines. Flags override it.\n"
	"\n"
	"For the whole run:\n"
	"  --dir=FOLDER          for the device's file; its file system must allow direct I/O\n"
	"  --pm-dir=FOLDER       for the PM file (--dir); on tmpfs it emulates PM, with no log\n"
	"  --no-pm=0|1           0; with 1 the buffer is DRAM, and the log is on the device.\n"
	"                        A peer then has its log in --dir\n"
	"  --pm-size=SIZE        512m; all numbers take k, m, g and t, as powers of 1024\n"
	"  --device-size=SIZE    16g; with 0 the store is in PM alone\n"
	"  --sparse=0|1          0; with 1 the device's file takes disk space only as it is "
	"written\n"
	"  --memory=SIZE         the most DRAM that the store may take; no limit. A peer gets\n"
	"                        this (512m) and --pm-size for its buffers and caches\n"
	"  --core-mask=MASK      the reactors, one by default; all but the first are workers.\n"
	"                        For a peer, the cores that it may use\n"
	"  --zone-size=SIZE      chosen by the store\n"
	"  --records=N           1000000 keys of 16 bytes\n"
	"  --value-size=SIZE     1024 incompressible bytes, a range such as 100-4k, or\n"
	"                        pareto: mixgraph's sizes, and the default in a run with it\n"
	"  --nosync=0|1          0; with 1, writes do not wait for the sync of a log or a file\n"
	"  --seed=N              1; it fixes the keys, the values and the operations\n"
	"  --spdk-json-conf=FILE an SPDK configuration that makes the bdevs, in place of a file\n"
	"  --bdev=NAME           the one of them to use; it must be blank, and is erased after\n"
	"  --capacity-bdev=NAME  another of them, for the last level\n"
	"  --log-bdev=NAME       another of them, for the log of --no-pm\n"
	"  --force=0|1           0; with 1, whatever those bdevs hold is overwritten\n"
	"  --hugepages=0|1       0; with 1, SPDK uses hugepages and PCI devices\n"
	"  --spdk-memory=SIZE    512m, for SPDK's own buffers and malloc bdevs\n"
	"  --engine=E            lwckv, or a peer: rocksdb (leveled), rocksdb-universal,\n"
	"                        rocksdb-blob, leveldb, lmdb; or lwckv-db, through lwckv/db.h\n"
	"  --engine-library=FILE the peer's shared library; by default that of `make peers`\n"
	"  --engine-options=TEXT more options for RocksDB, as name=value;name=value\n"
	"  --progress=0|1        a line each second on standard error; 1 on a terminal\n"
	"  --output-format=F     normal or json\n"
	"  --version             print the release, and run nothing\n"
	"\n"
	"For each job:\n"
	"  --workload=A,B,...    of fillseq, fillreverse, fillseries, fillrandom, overwrite,\n"
	"                        readrandom, readmissing, scan, scanfirst, readwhilewriting,\n"
	"                        deleteseq, deleterandom, fillqueue, queue, timeseries,\n"
	"                        addhot, puthot, mixgraph, ycsb-a to ycsb-f\n"
	"                        (a section's name, or fillrandom,readrandom)\n"
	"  --iodepth=N           32 operations in flight; for a peer, threads\n"
	"  --reactors=N          1; so many reactors of --core-mask share those operations\n"
	"  --runtime=TIME        10 seconds, or with ms, s, m or h. Fills write each key once\n"
	"  --ops=N               end after so many operations, and by default not before\n"
	"  --rate=N              operations a second; latency counts from the scheduled start\n"
	"  --write-rate=N        the same for the writer of readwhilewriting; no limit\n"
	"  --distribution=D      uniform, zipfian, latest or sequential; zipfian:0.8 sets the\n"
	"                        skew (0.99). By default uniform, or YCSB's own\n"
	"  --scan-length=N       100 records; in ycsb-e and timeseries, up to so many\n"
	"  --series=N            20 key ranges of fillseries or timeseries; 1 queue\n"
	"  --share=PERCENT       100: how many of the keys deleteseq deletes\n"
	"  --multiget=N          1; each thread of a peer gets N keys at once, and there are\n"
	"                        --iodepth / N threads\n"
	"  --settle=0|1          1: flush after the job, and wait until the background is idle.\n"
	"                        With 0 there is no write amplification to report\n";

const char *const g_engine_names[] = {"lwckv",	 "rocksdb", "rocksdb-universal", "rocksdb-blob",
				      "leveldb", "lmdb",    "lwckv-db",		 NULL};
static const char *const g_formats[] = {"normal", "json", NULL};
static const char *const g_distributions[] = {"uniform", "zipfian", "latest", "sequential", NULL};

enum setting_type {
	SETTING_TEXT,
	SETTING_NUMBER,
	SETTING_SWITCH,
	SETTING_CHOICE,
	SETTING_TIME,
	SETTING_VALUE_SIZE,
	SETTING_DISTRIBUTION,
	SETTING_WORKLOADS,
	/* fio's way to ask for jobs in turn, as they always run here. */
	SETTING_STONEWALL,
};

#define RUN(field) true, offsetof(struct options, field)
#define JOB(field) false, offsetof(struct job_options, field)

static const struct setting {
	const char *name;
	enum setting_type type;
	bool for_all_jobs;
	size_t offset;
	uint64_t min;
	uint64_t max;
	const char *const *choices;
} g_settings[] = {
	{"dir", SETTING_TEXT, RUN(dir)},
	{"pm-dir", SETTING_TEXT, RUN(pm_dir)},
	{"no-pm", SETTING_SWITCH, RUN(no_pm), 0, 1},
	{"pm-size", SETTING_NUMBER, RUN(pm_size), 1, INT64_MAX},
	{"device-size", SETTING_NUMBER, RUN(device_size), 0, INT64_MAX},
	{"sparse", SETTING_SWITCH, RUN(sparse), 0, 1},
	{"memory", SETTING_NUMBER, RUN(memory), 1, INT64_MAX},
	{"core-mask", SETTING_TEXT, RUN(core_mask)},
	{"zone-size", SETTING_NUMBER, RUN(zone_size), 1, INT64_MAX},
	{"records", SETTING_NUMBER, RUN(records), 1, DATASET_RECORDS_MAX},
	{"value-size", SETTING_VALUE_SIZE, RUN(value_min), 0, LWCKV_VALUE_BYTES_MAX},
	{"nosync", SETTING_SWITCH, RUN(nosync), 0, 1},
	{"seed", SETTING_NUMBER, RUN(seed), 0, UINT64_MAX},
	{"spdk-json-conf", SETTING_TEXT, RUN(spdk_json_conf)},
	{"bdev", SETTING_TEXT, RUN(bdev)},
	{"capacity-bdev", SETTING_TEXT, RUN(capacity_bdev)},
	{"log-bdev", SETTING_TEXT, RUN(log_bdev)},
	{"force", SETTING_SWITCH, RUN(force), 0, 1},
	{"hugepages", SETTING_SWITCH, RUN(hugepages), 0, 1},
	{"spdk-memory", SETTING_NUMBER, RUN(spdk_memory), 1 << 20, 1ULL << 40},
	{"engine", SETTING_CHOICE, RUN(engine), .choices = g_engine_names},
	{"engine-library", SETTING_TEXT, RUN(engine_library)},
	{"engine-options", SETTING_TEXT, RUN(engine_options)},
	{"progress", SETTING_SWITCH, RUN(progress), 0, 1},
	{"output-format", SETTING_CHOICE, RUN(json), .choices = g_formats},
	{"workload", SETTING_WORKLOADS, JOB(workload)},
	{"iodepth", SETTING_NUMBER, JOB(iodepth), 1, LWCKV_QUEUE_DEPTH},
	{"reactors", SETTING_NUMBER, JOB(reactors), 1, BENCH_REACTORS_MAX},
	{"runtime", SETTING_TIME, JOB(runtime_ms), 1, 1ULL << 34},
	{"ops", SETTING_NUMBER, JOB(ops), 1, INT64_MAX},
	{"rate", SETTING_NUMBER, JOB(rate), 0, 1000000000},
	{"write-rate", SETTING_NUMBER, JOB(write_rate), 0, 1000000000},
	{"distribution", SETTING_DISTRIBUTION, JOB(distribution), .choices = g_distributions},
	{"scan-length", SETTING_NUMBER, JOB(scan_length), 1, 1 << 24},
	{"series", SETTING_NUMBER, JOB(series), 1, BENCH_SERIES_MAX},
	{"share", SETTING_NUMBER, JOB(share), 1, 100},
	{"multiget", SETTING_NUMBER, JOB(multiget), 1, BENCH_MULTIGET_MAX},
	{"settle", SETTING_SWITCH, JOB(settle), 0, 1},
	{"stonewall", SETTING_STONEWALL},
};

/* How many letters must be added, dropped or changed. `known` is at most NAME_BYTES_MAX long. */
static size_t
name_distance(const char *name, const char *known)
{
	size_t row[NAME_BYTES_MAX + 1], length = strlen(known);

	for (size_t j = 0; j <= length; j++) {
		row[j] = j;
	}
	for (; *name != '\0'; name++) {
		int letter = *name == '_' ? '-' : tolower((unsigned char)*name);
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (letter != known[j - 1]);

			diagonal = row[j];
			row[j] = spdk_min(changed, spdk_min(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static const char *
setting_dashes(const struct origin *origin)
{
	return origin->file == NULL ? "--" : "";
}

const struct setting *
setting_find(const char *name, const struct origin *origin)
{
	const struct setting *nearest = g_settings;
	const char *dashes = setting_dashes(origin);

	for (size_t i = 1; i < SPDK_COUNTOF(g_settings); i++) {
		if (name_distance(name, g_settings[i].name) < name_distance(name, nearest->name)) {
			nearest = &g_settings[i];
		}
	}

	size_t distance = name_distance(name, nearest->name);

	if (distance > 2 || distance > strlen(name) / 2) {
		options_fail(origin, "there is no option %s%s", dashes, name);
	}
	if (distance > 0) {
		options_fail(origin, "there is no option %s%s; did you mean %s%s?", dashes, name,
			     dashes, nearest->name);
	}
	return nearest;
}

bool
setting_is_for_all_jobs(const struct setting *setting)
{
	return setting->for_all_jobs;
}

bool
setting_is_switch(const struct setting *setting)
{
	return setting->type == SETTING_SWITCH || setting->type == SETTING_STONEWALL;
}

/* Returns the rest of the text, or NULL if it does not start with a number in the range. */
static const char *
parse_size(const struct setting *setting, const char *text, uint64_t *value)
{
	static const char units[] = "kmgt";
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || errno != 0) {
		return NULL;
	}

	const char *unit = *end != '\0' ? strchr(units, tolower((unsigned char)*end)) : NULL;

	if (unit != NULL) {
		if (__builtin_mul_overflow(*value, 1ULL << (10 * (unit - units + 1)), value)) {
			return NULL;
		}
		end += strncasecmp(end + 1, "ib", 2) == 0 ? 2 : 1;
	}
	end += tolower((unsigned char)*end) == 'b';
	return *value >= setting->min && *value <= setting->max ? end : NULL;
}

static bool
parse_range(const struct setting *setting, const char *text, uint64_t *min, uint64_t *max)
{
	const char *rest = parse_size(setting, text, min);

	*max = *min;
	if (rest != NULL && *rest == '-') {
		rest = parse_size(setting, rest + 1, max);
	}
	return rest != NULL && *rest == '\0' && *min <= *max;
}

static bool
parse_time(const struct setting *setting, const char *text, uint64_t *ms)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}};
	char *end;
	double number = strtod(text, &end);

	for (size_t i = 0; i < SPDK_COUNTOF(units); i++) {
		double time = number * units[i].ms;

		if (strcasecmp(end, units[i].name) == 0 && time >= (double)setting->min &&
		    time <= (double)setting->max) {
			*ms = (uint64_t)time;
			return true;
		}
	}
	return false;
}

static uint64_t
parse_choice(const struct setting *setting, const char *text, size_t length,
	     const struct origin *origin)
{
	char list[128] = "";

	for (uint64_t i = 0; setting->choices[i] != NULL; i++) {
		const char *choice = setting->choices[i];
		const char *joint = setting->choices[i + 1] == NULL ? " or " : ", ";

		if (strlen(choice) == length && strncasecmp(text, choice, length) == 0) {
			return i;
		}
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s",
			 i > 0 ? joint : "", choice);
	}
	options_fail(origin, "%s%s is %s, not '%s'", setting_dashes(origin), setting->name, list,
		     text);
}

static void
parse_distribution(const struct setting *setting, const char *text, const struct origin *origin,
		   struct job_options *job)
{
	size_t length = strcspn(text, ":");
	char *end;

	job->distribution = (enum distribution)parse_choice(setting, text, length, origin);
	job->theta = ZIPF_THETA;
	if (text[length] == '\0') {
		return;
	}
	job->theta = strtod(text + length + 1, &end);
	if (job->distribution != DISTRIBUTION_ZIPFIAN && job->distribution != DISTRIBUTION_LATEST) {
		options_fail(origin, "only zipfian and latest take a skew, not '%s'", text);
	}
	if (*end != '\0' || !(job->theta > 0 && job->theta <= 3) || job->theta == 1) {
		options_fail(origin, "the skew in '%s' must be above 0 and up to 3, but not 1",
			     text);
	}
}

static void
parse_workloads(const char *text, const struct origin *origin, struct section *section)
{
	section->workload_count = 0;
	do {
		text += strspn(text, " \t");

		size_t length = strcspn(text, ","), used = length;

		while (used > 0 && isblank((unsigned char)text[used - 1])) {
			used--;
		}

		const struct workload *workload = workload_find(text, used);

		if (workload == NULL) {
			options_fail(origin, "there is no workload '%.*s'", (int)used, text);
		}
		if (section->workload_count == BENCH_JOBS_MAX) {
			options_fail(origin, "at most %d jobs run in turn", BENCH_JOBS_MAX);
		}
		section->workloads[section->workload_count++] = workload;
		text += length;
	} while (*text++ == ',');
}

void
setting_apply(const struct setting *setting, const char *text, const struct origin *origin,
	      struct options *options, struct section *section)
{
	const char *dashes = setting_dashes(origin), *name = setting->name, *rest;
	void *field =
		(setting->for_all_jobs ? (char *)options : (char *)&section->job) + setting->offset;

	text = text == NULL && setting_is_switch(setting) ? "1" : text;
	if (text == NULL || text[0] == '\0') {
		options_fail(origin, "%s%s needs a value", dashes, name);
	}
	switch (setting->type) {
	case SETTING_TEXT:
		*(const char **)field = text;
		break;
	case SETTING_NUMBER:
	case SETTING_SWITCH:
		rest = parse_size(setting, text, field);
		if (rest == NULL || *rest != '\0') {
			options_fail(origin,
				     "%s%s takes a number from %" PRIu64 " to %" PRIu64
				     ", not '%s'",
				     dashes, name, setting->min, setting->max, text);
		}
		break;
	case SETTING_CHOICE:
		*(uint64_t *)field = parse_choice(setting, text, strlen(text), origin);
		break;
	case SETTING_TIME:
		if (!parse_time(setting, text, field)) {
			options_fail(origin, "%s%s takes a time such as 10, 500ms or 2m, not '%s'",
				     dashes, name, text);
		}
		break;
	case SETTING_VALUE_SIZE:
		options->pareto_values = strcasecmp(text, "pareto") == 0;
		if (!options->pareto_values &&
		    !parse_range(setting, text, &options->value_min, &options->value_max)) {
			options_fail(origin,
				     "%s%s takes a size up to 16m, a range such as 100-4k, or "
				     "pareto, not '%s'",
				     dashes, name, text);
		}
		break;
	case SETTING_DISTRIBUTION:
		parse_distribution(setting, text, origin, &section->job);
		break;
	case SETTING_WORKLOADS:
		parse_workloads(text, origin, section);
		break;
	case SETTING_STONEWALL:
		break;
	}
}
