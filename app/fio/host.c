/* SPDX-License-Identifier: BSD-3-Clause */

#include "host.h"

#include "spdk/stdinc.h"
#include "spdk/event.h"
#include "spdk/log.h"
#include "spdk/thread.h"

#define HOST_RETRY_US 1000U

static struct {
	pthread_mutex_t lock;
	bool tried;
	/* A copy, since fio frees a job's options when the job ends. */
	struct host_options options;
	pthread_t thread;
	/* Posted when the application runs, or has failed to. */
	sem_t decided;
	_Atomic bool running;
} g_host = {PTHREAD_MUTEX_INITIALIZER};

static void
host_wait(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0 && errno == EINTR) {
	}
}

static void
host_started(void *arg)
{
	g_host.running = true;
	sem_post(&g_host.decided);
}

static void *
host_run(void *arg)
{
	const struct host_options *options = &g_host.options;
	struct spdk_app_opts opts;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "lwckv_fio";
	opts.rpc_addr = NULL;
	opts.json_config_file = options->json_conf;
	opts.reactor_mask = options->core_mask;
	opts.mem_size = (int)options->memory_mb;
	opts.no_huge = !options->hugepages;
	opts.no_pci = !options->hugepages;
	opts.disable_cpumask_locks = true;
	opts.disable_signal_handlers = true;
	opts.num_entries = 0;
	opts.print_level = SPDK_LOG_ERROR;
	spdk_app_start(&opts, host_started, NULL);
	spdk_app_fini();
	g_host.running = false;
	sem_post(&g_host.decided);
	return NULL;
}

/* The subsystem flushes and closes the stores. */
static void
host_stop(void)
{
	if (g_host.running && !pthread_equal(pthread_self(), g_host.thread)) {
		spdk_app_start_shutdown();
		pthread_join(g_host.thread, NULL);
	}
}

static void
host_launch(const struct host_options *options)
{
	g_host.tried = true;
	g_host.options = *options;
	g_host.options.json_conf = strdup(options->json_conf);
	g_host.options.core_mask = strdup(options->core_mask);
	sem_init(&g_host.decided, 0, 0);
	if (g_host.options.json_conf != NULL && g_host.options.core_mask != NULL &&
	    pthread_create(&g_host.thread, NULL, host_run, NULL) == 0) {
		host_wait(&g_host.decided);
		atexit(host_stop);
	}
}

const char *
host_start(const struct host_options *options)
{
	const struct host_options *first = &g_host.options;

	pthread_mutex_lock(&g_host.lock);
	if (!g_host.tried) {
		host_launch(options);
	}
	pthread_mutex_unlock(&g_host.lock);
	if (!g_host.running) {
		return "SPDK did not start with spdk_json_conf; its messages above say why";
	}
	if (strcmp(options->json_conf, first->json_conf) != 0 ||
	    strcmp(options->core_mask, first->core_mask) != 0 ||
	    options->memory_mb != first->memory_mb || options->hugepages != first->hugepages) {
		return "the jobs share one SPDK, so their spdk_ options must be the same";
	}
	return NULL;
}

struct call {
	bool (*function)(void *arg);
	void *arg;
	bool done;
	sem_t returned;
};

static void
host_called(void *arg)
{
	struct call *call = arg;

	call->done = call->function(call->arg);
	sem_post(&call->returned);
}

void
host_call(bool (*function)(void *arg), void *arg)
{
	struct call call = {function, arg};

	sem_init(&call.returned, 0, 0);
	for (uint32_t pause_us = 0; !call.done; pause_us = HOST_RETRY_US) {
		usleep(pause_us);
		spdk_thread_send_msg(spdk_thread_get_app_thread(), host_called, &call);
		host_wait(&call.returned);
	}
	sem_destroy(&call.returned);
}
