/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_bench: runs jobs one after another on a new store, and checks every read. */

#ifndef LWCKV_BENCH_BENCH_H
#define LWCKV_BENCH_BENCH_H

#include "job.h"

#include "lwckv/lwckv.h"

struct job_result {
	struct job job;
	struct tally tally;
	/* The rate in each whole second, and where the present one began. */
	double *per_second;
	uint64_t seconds;
	uint64_t second_ns;
	uint64_t second_ops;
	/* At the end, without PM and the dataset. */
	uint64_t resident_bytes;
	/* These run until the buffers are flushed and the background is idle. NAN if unknown. */
	double device_write_bytes;
	double device_reads;
	uint64_t settled_ns;

	/* The rest is lwckv's alone. */
	uint64_t pm_write_bytes;
	double pm_hit_rate;
	double last_pm_hit_rate;
	struct spdk_histogram_data *poll_ns;
	uint64_t longest_poll_cpu_ns;
};

struct bench {
	struct options options;
	struct dataset dataset;
	struct streams streams;
	struct job_result results[BENCH_JOBS_MAX];
	uint32_t started;
	/* Set once the engine is open. */
	const char *pm_kind;
	bool durable;
	/* The most DRAM that lwckv takes; what a peer has for its buffers and caches. */
	uint64_t memory_bytes;
	_Atomic bool failed;
};

void __attribute__((format(printf, 2, 3))) bench_fail(struct bench *bench, const char *format, ...);

/* NULL after the last job, or a failure. */
struct job_result *bench_next_job(struct bench *bench);

/* Each makes its engine's files, runs the jobs, and removes the files. */
void store_run(struct bench *bench);
void peer_run(struct bench *bench);

/* Starts the job's clock, once its buffers and threads are there. */
void progress_start(struct job_result *result);

/* Keeps the rate of each second, and shows it. True if a second has just ended. */
bool progress_tick(const struct bench *bench, struct job_result *result, uint64_t ops,
		   uint64_t now_ns);

/* After the job's last operation, and once the engine has settled. */
void progress_ran(const struct bench *bench, struct job_result *result);
void progress_settled(const struct bench *bench, struct job_result *result);

/* One job at a time, on the store's thread. `count_ops` gives the operations so far. */
void watch_start(const struct bench *bench, struct lwckv_store *store, struct job_result *result,
		 uint64_t (*count_ops)(void));
void watch_stop(void);

/* Runs a job. It is called on the store's thread, and calls back there. */
void runner_start(struct bench *bench, struct lwckv_store *store, struct job_result *result,
		  void (*done)(void));

void report_print(const struct bench *bench);

#endif
