/* SPDX-License-Identifier: BSD-3-Clause */

/* Takes lwckv through one job: starts a client on each of its reactors, and then lets it settle. */

#include "client.h"

#include "spdk/env.h"

static struct {
	struct bench *bench;
	struct lwckv_store *store;
	struct spdk_thread *thread;
	struct lwckv_channel *channel;
	struct job_result *result;
	struct job *job;
	void (*done)(void);
	struct lwckv_stats before;
	/* The first runs on the store's thread, and the others on threads of their own. */
	struct client clients[BENCH_REACTORS_MAX];
	uint32_t client_count;
	uint32_t running;
	struct spdk_poller *poller;
} g_runner;

static int
runner_settle(void *arg)
{
	struct job_result *result = g_runner.result;
	struct lwckv_stats after, *before = &g_runner.before;

	if (lwckv_get_stats(g_runner.store, &after, sizeof(after)) != 0) {
		job_fail(g_runner.job, lwckv_last_error());
		after = *before;
	} else if (after.jobs_running > 0 && g_runner.job->options->settle) {
		return SPDK_POLLER_IDLE;
	}
	result->device_write_bytes =
		(double)(after.device_write_bytes - before->device_write_bytes);
	result->device_reads = (double)(after.device_reads - before->device_reads);
	result->pm_write_bytes = after.pm_write_bytes - before->pm_write_bytes;
	result->pm_hit_rate = (double)(after.pm_hits - before->pm_hits) /
			      (double)spdk_max(after.gets - before->gets, 1U);
	progress_settled(g_runner.bench, result);
	spdk_poller_unregister(&g_runner.poller);
	lwckv_put_channel(g_runner.channel);
	g_runner.done();
	return SPDK_POLLER_BUSY;
}

static void
runner_flushed(void *arg, int rc, const struct lwckv_result *result)
{
	if (rc != 0) {
		job_fail(g_runner.job, lwckv_last_error());
	}
	g_runner.poller = SPDK_POLLER_REGISTER(runner_settle, NULL, 1000);
}

static void
runner_release(void *arg)
{
	if (--g_runner.running > 0) {
		return;
	}
	watch_stop();
	for (uint32_t i = 0; i < g_runner.client_count; i++) {
		tally_add(&g_runner.result->tally, &g_runner.clients[i].tally);
		client_fini(&g_runner.clients[i]);
	}
	progress_ran(g_runner.bench, g_runner.result);

	bool settles = g_runner.job->options->settle;
	int rc = settles ? lwckv_flush(g_runner.channel, runner_flushed, NULL) : 0;

	if (rc != 0 || !settles) {
		runner_flushed(NULL, rc, NULL);
	}
}

static void
runner_client_done(struct client *client)
{
	struct spdk_thread *thread = spdk_get_thread();

	spdk_thread_send_msg(g_runner.thread, runner_release, NULL);
	if (thread != g_runner.thread) {
		spdk_thread_exit(thread);
	}
}

static void
runner_start_client(void *client)
{
	client_start(client, runner_client_done);
}

static uint64_t
runner_ops(void)
{
	uint64_t ops = 0;

	for (uint32_t i = 0; i < g_runner.client_count; i++) {
		ops += g_runner.clients[i].tally.ops;
	}
	return ops;
}

static void
runner_make_clients(void)
{
	if (g_runner.job->options->reactors > spdk_env_get_core_count()) {
		job_fail(g_runner.job, "--reactors is more than --core-mask has");
		return;
	}
	for (uint32_t i = 0; i < g_runner.job->options->reactors; i++) {
		if (!client_init(&g_runner.clients[i], &g_runner.bench->options, g_runner.store,
				 g_runner.job, i)) {
			client_fini(&g_runner.clients[i]);
			job_fail(g_runner.job, "out of memory");
			return;
		}
		g_runner.client_count++;
	}
}

static struct spdk_thread *
runner_make_thread(uint32_t core)
{
	struct spdk_cpuset only = {};

	spdk_cpuset_set_cpu(&only, core, true);
	return spdk_thread_create("bench", &only);
}

static void
runner_start_clients(void)
{
	uint32_t core = spdk_env_get_current_core();

	for (uint32_t i = 0; i < g_runner.client_count; i++) {
		struct spdk_thread *thread = i == 0 ? g_runner.thread : runner_make_thread(core);

		if (thread == NULL) {
			job_fail(g_runner.job, "cannot make an SPDK thread");
			return;
		}
		g_runner.running++;
		spdk_thread_send_msg(thread, runner_start_client, &g_runner.clients[i]);
		core = spdk_env_get_next_core(core);
		core = core == UINT32_MAX ? spdk_env_get_first_core() : core;
	}
}

void
runner_start(struct bench *bench, struct lwckv_store *store, struct job_result *result,
	     void (*done)(void))
{
	memset(&g_runner, 0, sizeof(g_runner));
	g_runner.bench = bench;
	g_runner.store = store;
	g_runner.thread = spdk_get_thread();
	g_runner.channel = lwckv_get_channel(store);
	g_runner.result = result;
	g_runner.job = &result->job;
	g_runner.done = done;
	runner_make_clients();
	lwckv_get_stats(store, &g_runner.before, sizeof(g_runner.before));
	progress_start(result);
	watch_start(bench, store, result, runner_ops);
	g_runner.running = 1;
	runner_start_clients();
	runner_release(NULL);
}
