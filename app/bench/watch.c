/* SPDX-License-Identifier: BSD-3-Clause */

/* Watches a job from a poller of its own: each turn of the reactor, and each second. */

#include "bench.h"

#include "spdk/env.h"
#include "spdk/thread.h"

/* Reading the CPU clock is a system call. A turn's CPU time is overstated by up to this much. */
#define WATCH_CPU_CLOCK_US 50U

static struct {
	struct lwckv_store *store;
	struct job_result *result;
	struct spdk_poller *poller;
	uint64_t turn_ticks;
	uint64_t cpu_ticks;
	uint64_t cpu_ns;
	/* As they were when this second began. */
	uint64_t second_ticks;
	uint64_t ops;
	struct lwckv_stats stats;
	uint64_t seconds;
} g_watch;

static uint64_t
watch_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * SPDK_SEC_TO_NSEC + (uint64_t)now.tv_nsec;
}

static void
watch_end_second(struct watch *watch, uint64_t now)
{
	struct lwckv_stats before = g_watch.stats, *after = &g_watch.stats;
	double rate = (double)(g_watch.result->ops - g_watch.ops) * (double)spdk_get_ticks_hz() /
		      (double)(now - g_watch.second_ticks);

	lwckv_get_stats(g_watch.store, after, sizeof(*after));
	watch->last_pm_hit_rate = (double)(after->pm_hits - before.pm_hits) /
				  (double)spdk_max(after->gets - before.gets, 1U);
	watch->slowest_ops_per_sec =
		g_watch.seconds++ == 0 ? rate : spdk_min(watch->slowest_ops_per_sec, rate);
	g_watch.second_ticks = now;
	g_watch.ops = g_watch.result->ops;
}

static int
watch_turn(void *arg)
{
	struct watch *watch = &g_watch.result->watch;
	uint64_t now = spdk_get_ticks(), hz = spdk_get_ticks_hz();

	spdk_histogram_data_tally(watch->poll_ticks, spdk_max(now - g_watch.turn_ticks, 1U));
	g_watch.turn_ticks = now;
	if ((now - g_watch.cpu_ticks) * SPDK_SEC_TO_USEC >= WATCH_CPU_CLOCK_US * hz) {
		uint64_t cpu_ns = watch_cpu_ns();

		watch->longest_poll_cpu_ns =
			spdk_max(watch->longest_poll_cpu_ns, cpu_ns - g_watch.cpu_ns);
		g_watch.cpu_ns = cpu_ns;
		g_watch.cpu_ticks = now;
	}
	if (now - g_watch.second_ticks >= hz) {
		watch_end_second(watch, now);
	}
	return SPDK_POLLER_IDLE;
}

/* Of every mapping but that of the PM file. */
static uint64_t
watch_resident_bytes(void)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	char line[PATH_MAX + 128];
	uint64_t kib = 0;
	bool is_pm = false;

	if (maps == NULL) {
		return 0;
	}
	while (fgets(line, sizeof(line), maps) != NULL) {
		if (!isupper((unsigned char)line[0])) {
			is_pm = strstr(line, "/lwckv_bench.pm.") != NULL;
		} else if (!is_pm && strncmp(line, "Rss:", 4) == 0) {
			kib += strtoull(line + 4, NULL, 10);
		}
	}
	fclose(maps);
	return kib << 10;
}

void
watch_start(struct lwckv_store *store, struct job_result *result)
{
	g_watch.store = store;
	g_watch.result = result;
	g_watch.stats = result->before;
	g_watch.ops = g_watch.seconds = 0;
	g_watch.poller = SPDK_POLLER_REGISTER(watch_turn, NULL, 0);
	g_watch.cpu_ns = watch_cpu_ns();
	g_watch.turn_ticks = g_watch.cpu_ticks = g_watch.second_ticks = spdk_get_ticks();
}

void
watch_stop(void)
{
	spdk_poller_unregister(&g_watch.poller);
	g_watch.result->watch.resident_bytes = watch_resident_bytes();
}
