/* SPDX-License-Identifier: BSD-3-Clause */

/* Watches a job on lwckv from a poller of its own: each turn of the reactor, and each second. */

#include "bench.h"

#include "spdk/thread.h"

/* Reading the CPU clock is a system call. A turn's CPU time is overstated by up to this much. */
#define WATCH_CPU_CLOCK_NS 50000U

static struct {
	const struct bench *bench;
	struct lwckv_store *store;
	struct job_result *result;
	uint64_t (*count_ops)(void);
	struct spdk_poller *poller;
	uint64_t turn_ns;
	/* The CPU clock, and when it was read. */
	uint64_t cpu_ns;
	uint64_t cpu_read_ns;
	/* As they were when this second began. */
	struct lwckv_stats stats;
} g_watch;

static uint64_t
watch_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * SPDK_SEC_TO_NSEC + (uint64_t)now.tv_nsec;
}

static void
watch_end_second(struct job_result *result)
{
	struct lwckv_stats before = g_watch.stats, *after = &g_watch.stats;

	lwckv_get_stats(g_watch.store, after, sizeof(*after));
	result->last_pm_hit_rate = (double)(after->pm_hits - before.pm_hits) /
				   (double)spdk_max(after->gets - before.gets, 1U);
}

static int
watch_turn(void *arg)
{
	struct job_result *result = g_watch.result;
	uint64_t now = clock_ns();

	spdk_histogram_data_tally(result->poll_ns, spdk_max(now - g_watch.turn_ns, 1U));
	g_watch.turn_ns = now;
	if (now - g_watch.cpu_read_ns >= WATCH_CPU_CLOCK_NS) {
		uint64_t cpu_ns = watch_cpu_ns();

		result->longest_poll_cpu_ns =
			spdk_max(result->longest_poll_cpu_ns, cpu_ns - g_watch.cpu_ns);
		g_watch.cpu_ns = cpu_ns;
		g_watch.cpu_read_ns = now;
	}
	/* To count at each turn would keep taking the other reactors' tallies from their caches. */
	if (now - result->second_ns >= SPDK_SEC_TO_NSEC &&
	    progress_tick(g_watch.bench, result, g_watch.count_ops(), now)) {
		watch_end_second(result);
	}
	return SPDK_POLLER_IDLE;
}

void
watch_start(const struct bench *bench, struct lwckv_store *store, struct job_result *result,
	    uint64_t (*count_ops)(void))
{
	g_watch.bench = bench;
	g_watch.store = store;
	g_watch.result = result;
	g_watch.count_ops = count_ops;
	lwckv_get_stats(store, &g_watch.stats, sizeof(g_watch.stats));
	g_watch.poller = SPDK_POLLER_REGISTER(watch_turn, NULL, 0);
	g_watch.cpu_ns = watch_cpu_ns();
	g_watch.turn_ns = g_watch.cpu_read_ns = clock_ns();
}

void
watch_stop(void)
{
	spdk_poller_unregister(&g_watch.poller);
}
