/* SPDX-License-Identifier: BSD-3-Clause */

/* What to run, from the command line and a job file. */

#ifndef LWCKV_BENCH_OPTIONS_H
#define LWCKV_BENCH_OPTIONS_H

#include "spdk/stdinc.h"

#define BENCH_JOBS_MAX 64
#define BENCH_MULTIGET_MAX 256
#define BENCH_REACTORS_MAX 64
#define BENCH_SERIES_MAX 4096

enum engine {
	ENGINE_LWCKV,
	ENGINE_ROCKSDB,
	ENGINE_ROCKSDB_UNIVERSAL,
	ENGINE_ROCKSDB_BLOB,
	ENGINE_LEVELDB,
	ENGINE_LMDB,
	ENGINE_LWCKV_DB,
};

extern const char *const g_engine_names[];

enum distribution {
	DISTRIBUTION_UNIFORM,
	DISTRIBUTION_ZIPFIAN,
	DISTRIBUTION_LATEST,
	DISTRIBUTION_SEQUENTIAL,
	/* The workload's own. */
	DISTRIBUTION_DEFAULT,
};

struct job_options {
	const char *name;
	const struct workload *workload;
	uint64_t iodepth;
	uint64_t reactors;
	/* For these four, 0 is no limit. */
	uint64_t runtime_ms;
	uint64_t ops;
	uint64_t rate;
	uint64_t write_rate;
	uint64_t scan_length;
	uint64_t series;
	/* In percent. */
	uint64_t share;
	uint64_t multiget;
	uint64_t settle;
	enum distribution distribution;
	double theta;
};

struct options {
	const char *dir;
	const char *pm_dir;
	const char *core_mask;
	const char *spdk_json_conf;
	const char *bdev;
	const char *capacity_bdev;
	const char *log_bdev;
	const char *engine_library;
	const char *engine_options;
	/* An enum engine. Like all numbers, choices and switches it is a word, for one parser. */
	uint64_t engine;
	uint64_t pm_size;
	uint64_t device_size;
	uint64_t zone_size;
	uint64_t memory;
	uint64_t spdk_memory;
	uint64_t records;
	uint64_t value_min;
	uint64_t value_max;
	/* The sizes between those two are not even, but mixgraph's. */
	uint64_t pareto_values;
	uint64_t seed;
	uint64_t sparse;
	uint64_t no_pm;
	uint64_t nosync;
	uint64_t force;
	uint64_t hugepages;
	uint64_t progress;
	uint64_t json;
	struct job_options jobs[BENCH_JOBS_MAX];
	uint32_t job_count;
};

/* Exits on an error, or after --help. */
void options_parse(struct options *options, int argc, char **argv);

/* Where an option was given. Without a file, on the command line. */
struct origin {
	const char *file;
	uint32_t line;
};

/* Exits. */
void __attribute__((format(printf, 2, 3), noreturn))
options_fail(const struct origin *origin, const char *format, ...);

/* A section of a job file, or the defaults. It makes one job for each of its workloads. */
struct section {
	struct job_options job;
	const struct workload *workloads[BENCH_JOBS_MAX];
	uint32_t workload_count;
	struct origin origin;
};

extern const char g_usage[];

/* These two exit on an error. `text` is NULL for a name alone, and must stay valid. */
const struct setting *setting_find(const char *name, const struct origin *origin);
void setting_apply(const struct setting *setting, const char *text, const struct origin *origin,
		   struct options *options, struct section *section);

/* The jobs share one store, so such a setting cannot differ between them. */
bool setting_is_for_all_jobs(const struct setting *setting);
bool setting_is_switch(const struct setting *setting);

struct job_file {
	struct section defaults;
	struct section sections[BENCH_JOBS_MAX];
	uint32_t section_count;
	/* The settings point into it. */
	char *text;
};

/* Exits on an error. */
void job_file_read(struct job_file *file, const char *path, struct options *options);

#endif
