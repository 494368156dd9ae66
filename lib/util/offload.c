/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/offload.h"

#include <stdatomic.h>

#include "spdk/env.h"

#include "util/reactor.h"

struct offload {
	pthread_t thread;
	/* Of the reactor that it serves. */
	int cpu;
	/* Posted for each call, and once with no call to stop the thread. */
	sem_t wake;
	struct offload_call *_Atomic running;
	atomic_bool ended;
	/* The reactor's alone. The first is the one that runs. */
	STAILQ_HEAD(, offload_call) calls;
};

/*
 * A new thread inherits the reactor's core, where each of its time slices would stop the store. It
 * takes the cores that have no reactor, or else those of the others.
 */
static void
offload_leave_cpu(int cpu)
{
	cpu_set_t others, idle;
	uint32_t core;

	spdk_unaffinitize_thread();
	if (cpu < 0 || sched_getaffinity(0, sizeof(others), &others) != 0) {
		return;
	}
	CPU_CLR(cpu, &others);
	idle = others;
	SPDK_ENV_FOREACH_CORE(core) {
		CPU_CLR(core, &idle);
	}
	/* An empty set is refused. */
	sched_setaffinity(0, sizeof(others), CPU_COUNT(&idle) > 0 ? &idle : &others);
}

static void *
offload_main(void *arg)
{
	struct offload *offload = arg;

	offload_leave_cpu(offload->cpu);
	reactor_set_polling(false);
	for (;;) {
		while (sem_wait(&offload->wake) != 0) {
		}

		struct offload_call *call = atomic_exchange(&offload->running, NULL);

		if (call == NULL) {
			return NULL;
		}
		call->rc = call->fn(call);
		if (call->rc < 0) {
			snprintf(call->cause, sizeof(call->cause), "%s", cause_get());
		}
		atomic_store(&offload->ended, true);
	}
}

static void
offload_hand_over(struct offload *offload)
{
	atomic_store(&offload->running, STAILQ_FIRST(&offload->calls));
	sem_post(&offload->wake);
}

int
offload_create(struct offload **result)
{
	struct offload *offload = calloc(1, sizeof(*offload));

	if (offload == NULL) {
		return fail(-ENOMEM, "no memory for a helper thread");
	}
	offload->cpu = sched_getcpu();
	STAILQ_INIT(&offload->calls);
	sem_init(&offload->wake, 0, 0);
	if (pthread_create(&offload->thread, NULL, offload_main, offload) != 0) {
		free(offload);
		return fail(-ENOMEM, "cannot start a helper thread");
	}
	pthread_setname_np(offload->thread, "lwckv_helper");
	*result = offload;
	return 0;
}

void
offload_destroy(struct offload *offload)
{
	if (offload == NULL) {
		return;
	}
	assert(STAILQ_EMPTY(&offload->calls));
	offload_hand_over(offload);
	pthread_join(offload->thread, NULL);
	sem_destroy(&offload->wake);
	free(offload);
}

void
offload_submit(struct offload *offload, struct offload_call *call)
{
	bool idle = STAILQ_EMPTY(&offload->calls);

	STAILQ_INSERT_TAIL(&offload->calls, call, link);
	if (idle) {
		offload_hand_over(offload);
	}
}

bool
offload_poll(struct offload *offload)
{
	struct offload_call *call = STAILQ_FIRST(&offload->calls);

	if (call == NULL || !atomic_load(&offload->ended)) {
		return false;
	}
	atomic_store(&offload->ended, false);
	STAILQ_REMOVE_HEAD(&offload->calls, link);
	if (!STAILQ_EMPTY(&offload->calls)) {
		offload_hand_over(offload);
	}
	if (call->rc < 0) {
		cause_set("%s", call->cause);
	}
	call->done(call, call->rc);
	return true;
}
