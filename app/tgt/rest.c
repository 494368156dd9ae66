/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SPDK's own interrupt mode would leave the stores' pollers spinning. So the main reactor sleeps on
 * the RPC socket, and has the others wait for it meanwhile. Timers and completions wake nobody, so
 * a nap is short at first, and grows with the time for which nothing has happened.
 */

#include "rest.h"

#include <stdatomic.h>

#include "spdk/env.h"
#include "spdk/event.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#include "lwckv/lwckv.h"
#include "rpc/activity.h"

/* It looks this often, so each reactor polls for about as long between two naps. */
#define REST_LOOK_US 50U
/* A client that sends one request at a time has its next one ready well before this. */
#define REST_AFTER_US 1000U
#define REST_NAP_SHARE 4U
#define REST_NAP_US_MAX 20000U

static struct {
	struct spdk_poller *poller;
	/* As last seen, and since when. */
	uint64_t requests;
	uint64_t commands;
	uint64_t idle_ticks;
	/* No nap begins before then. */
	uint64_t look_ticks;
	/* The other reactors take one of these to end their nap. */
	sem_t wake;
	_Atomic uint32_t napping;
} g_rest;

/* Returns false if one has work that may need no I/O for a while. */
static bool
rest_count_commands(uint64_t *commands)
{
	for (struct lwckv_store *store = NULL; (store = lwckv_next_store(store)) != NULL;) {
		struct lwckv_store_info info;
		struct lwckv_stats stats = {};

		lwckv_get_info(store, &info, sizeof(info));
		lwckv_get_stats(store, &stats, sizeof(stats));
		if (info.state == LWCKV_STATE_RECOVERING || info.state == LWCKV_STATE_CLOSING ||
		    stats.jobs_running > 0) {
			return false;
		}
		*commands += stats.device_reads + stats.device_writes + stats.device_flushes +
			     stats.commits + stats.empty_zones;
	}
	return true;
}

static void
rest_nap_along(void *arg, void *unused)
{
	while (sem_wait(&g_rest.wake) != 0) {
	}
	g_rest.napping--;
}

static void
rest_nap(int fd, uint64_t us)
{
	uint32_t core, others = 0;

	SPDK_ENV_FOREACH_CORE(core) {
		struct spdk_event *event =
			core != spdk_env_get_current_core()
				? spdk_event_allocate(core, rest_nap_along, NULL, NULL)
				: NULL;

		if (event != NULL) {
			g_rest.napping++;
			others++;
			spdk_event_call(event);
		}
	}
	ppoll(&(struct pollfd){fd, POLLIN}, 1, &(struct timespec){.tv_nsec = (long)us * 1000},
	      NULL);
	while (others-- > 0) {
		sem_post(&g_rest.wake);
	}
}

static int
rest_look(void *arg)
{
	struct rpc_activity activity = rpc_activity();
	uint64_t now = spdk_get_ticks(), commands = 0;
	uint64_t idle_us = (now - g_rest.idle_ticks) / (spdk_get_ticks_hz() / 1000000);

	if (activity.count != g_rest.requests) {
		g_rest.requests = activity.count;
		g_rest.idle_ticks = now;
	} else if (idle_us < REST_AFTER_US || now < g_rest.look_ticks || g_rest.napping > 0) {
		return SPDK_POLLER_IDLE;
	} else if (!rest_count_commands(&commands) || commands != g_rest.commands) {
		g_rest.commands = commands;
		g_rest.idle_ticks = now;
	} else {
		rest_nap(activity.fd, spdk_min(idle_us / REST_NAP_SHARE, REST_NAP_US_MAX));
		g_rest.look_ticks = spdk_get_ticks() + REST_LOOK_US * spdk_get_ticks_hz() / 1000000;
	}
	return SPDK_POLLER_IDLE;
}

void
rest_start(void)
{
	if (!spdk_interrupt_mode_is_enabled()) {
		sem_init(&g_rest.wake, 0, 0);
		g_rest.idle_ticks = spdk_get_ticks();
		g_rest.poller = SPDK_POLLER_REGISTER(rest_look, NULL, REST_LOOK_US);
	}
}

void
rest_stop(void)
{
	spdk_poller_unregister(&g_rest.poller);
}
