/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/reactor.h"

#include <sys/syscall.h>

#include "spdk/env.h"

#include "util/cause.h"

/* Longer than the kernel's own. */
#define REACTOR_SLICE_NS 5000000U
#define REACTOR_YIELDS_PER_SECOND 6000U

static struct {
	struct spdk_thread *thread;
	uint32_t users;
	uint32_t stores;
} g_reactors[SPDK_CPUSET_SIZE];
static pthread_mutex_t g_reactors_lock = PTHREAD_MUTEX_INITIALIZER;

int
reactor_parse_mask(const char *mask, struct spdk_cpuset *cores)
{
	struct spdk_cpuset all = {};
	uint32_t core;

	SPDK_ENV_FOREACH_CORE(core) {
		spdk_cpuset_set_cpu(&all, core, true);
	}
	*cores = all;
	if (mask[0] != '\0' && spdk_cpuset_parse(cores, mask) != 0) {
		return fail(-EINVAL, "core_mask must be like 0x6 or [1-2]");
	}

	uint32_t named = spdk_cpuset_count(cores);

	spdk_cpuset_and(cores, &all);
	if (named == 0 || spdk_cpuset_count(cores) != named) {
		return fail(
			-EINVAL,
			"core_mask must name some of the application's reactors, which are 0x%s",
			spdk_cpuset_fmt(&all));
	}
	return 0;
}

uint32_t
reactor_least_used(const struct spdk_cpuset *cores)
{
	uint32_t best = 0, least = UINT32_MAX, core;

	pthread_mutex_lock(&g_reactors_lock);
	SPDK_ENV_FOREACH_CORE(core) {
		uint32_t load = 2 * g_reactors[core].stores + (core == spdk_env_get_current_core());

		if (spdk_cpuset_get_cpu(cores, core) && load < least) {
			least = load;
			best = core;
		}
	}
	pthread_mutex_unlock(&g_reactors_lock);
	return best;
}

struct spdk_thread *
reactor_get(uint32_t core, bool store)
{
	struct spdk_cpuset only = {};
	char name[32];

	spdk_cpuset_set_cpu(&only, core, true);
	snprintf(name, sizeof(name), "lwckv_%u", core);
	pthread_mutex_lock(&g_reactors_lock);
	if (g_reactors[core].users == 0) {
		g_reactors[core].thread = spdk_thread_create(name, &only);
	}

	struct spdk_thread *thread = g_reactors[core].thread;

	g_reactors[core].users += thread != NULL;
	g_reactors[core].stores += thread != NULL && store;
	pthread_mutex_unlock(&g_reactors_lock);
	if (thread == NULL) {
		cause_set("cannot make an SPDK thread on core %u", core);
	}
	return thread;
}

void
reactor_put(uint32_t core, bool store)
{
	pthread_mutex_lock(&g_reactors_lock);
	g_reactors[core].stores -= store;
	if (--g_reactors[core].users == 0) {
		spdk_thread_exit(g_reactors[core].thread);
	}
	pthread_mutex_unlock(&g_reactors_lock);
}

void
reactor_set_polling(bool polling)
{
	/* struct sched_attr, which few C libraries have. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = {};

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
	    attributes.policy == SCHED_OTHER) {
		attributes.runtime = polling ? REACTOR_SLICE_NS : 0;
		syscall(SYS_sched_setattr, 0, &attributes, 0);
	}
}

void
reactor_give_way(uint64_t *since_ticks)
{
	uint64_t now = spdk_get_ticks();

	if (now - *since_ticks > spdk_get_ticks_hz() / REACTOR_YIELDS_PER_SECOND) {
		*since_ticks = now;
		sched_yield();
	}
}
