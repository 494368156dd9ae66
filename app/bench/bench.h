/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_bench: runs workloads one after another on a new store, and checks every read. */

#ifndef LWCKV_BENCH_BENCH_H
#define LWCKV_BENCH_BENCH_H

#include "spdk/stdinc.h"
#include "spdk/histogram_data.h"

#include "lwckv/lwckv.h"

#define BENCH_WORKLOADS_MAX 32
#define BENCH_KEY_BYTES 16

enum workload {
	WORKLOAD_FILLRANDOM,
	WORKLOAD_OVERWRITE,
	WORKLOAD_READRANDOM,
	WORKLOAD_READMISSING,
	WORKLOADS,
};

extern const char *const g_workload_names[WORKLOADS];

struct options {
	const char *dir;
	const char *pm_dir;
	uint64_t pm_size;
	uint64_t device_size;
	uint64_t zone_size;
	uint64_t records;
	uint64_t value_size;
	uint64_t iodepth;
	uint64_t runtime;
	uint64_t seed;
	uint64_t nosync;
	uint64_t memory;
	const char *core_mask;
	bool zipfian;
	bool json;
	enum workload workloads[BENCH_WORKLOADS_MAX];
	uint32_t workload_count;
};

/* Exits on an error, or after --help. */
void options_parse(struct options *options, int argc, char **argv);

/* What the reactor and the rate did while a job ran. */
struct watch {
	struct spdk_histogram_data *poll_ticks;
	uint64_t longest_poll_cpu_ns;
	/* Of the job's whole seconds. 0 if it had none. */
	double slowest_ops_per_sec;
	double last_pm_hit_rate;
	/* At the end, without PM. */
	uint64_t resident_bytes;
};

struct job_result {
	enum workload workload;
	uint64_t ops;
	uint64_t errors;
	double seconds;
	struct spdk_histogram_data *latency_ticks;
	struct watch watch;
	/* From before the job, and from when PM is flushed and the background is idle. */
	struct lwckv_stats before;
	struct lwckv_stats after;
};

/* One job at a time, on the thread that runs it. */
void watch_start(struct lwckv_store *store, struct job_result *result);
void watch_stop(void);

struct runner;

struct runner *runner_create(const struct options *options, struct lwckv_store *store);
void runner_free(struct runner *runner);

/* Runs `result->workload` on the calling SPDK thread. */
void runner_start(struct runner *runner, struct job_result *result, void (*done)(void));

/* Ends the job early. */
void runner_stop(struct runner *runner);

void report_print(const struct options *options, enum lwckv_pm_kind pm_kind,
		  const struct job_result *results, uint32_t count);

#endif
