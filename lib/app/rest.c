/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SPDK's own interrupt mode would leave the stores' pollers spinning. So the main reactor sleeps on
 * the clients' sockets, and has the others wait for it meanwhile. Timers and completions wake
 * nobody, so a nap is short at first, and grows with the time for which nothing has happened.
 */

#include "app/rest.h"

#include <malloc.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "spdk/bdev.h"
#include "spdk/env.h"
#include "spdk/event.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#include "lwckv/lwckv.h"
#include "resp/resp.h"
#include "rpc/activity.h"

/* It looks this often, so each reactor polls for about as long between two naps. */
#define REST_LOOK_US 50U
/* A client that sends one request at a time has its next one ready well before this. */
#define REST_AFTER_US 1000U
#define REST_NAP_SHARE 4U
#define REST_NAP_US_MAX 20000U
#define REST_TRIM_AFTER_US 1000000U

static struct {
	struct spdk_poller *poller;
	struct rest_bell *bell;
	/* As last seen, and since when. */
	uint64_t requests;
	uint64_t commands;
	uint64_t idle_ticks;
	/* The requests as of the last time that it gave freed memory back. */
	uint64_t trimmed_requests;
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

static uint64_t
rest_count_requests(void)
{
	return rpc_activity().count + resp_activity().count + g_rest.bell->count;
}

static void
rest_nap_along(void *arg, void *unused)
{
	while (sem_wait(&g_rest.wake) != 0) {
	}
	g_rest.napping--;
}

static void
rest_nap(uint64_t us)
{
	struct pollfd sockets[] = {{rpc_activity().fd, POLLIN},
				   {resp_activity().fd, POLLIN},
				   {g_rest.bell->fd, POLLIN}};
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
	g_rest.bell->napping = true;
	if (rest_count_requests() == g_rest.requests) {
		ppoll(sockets, SPDK_COUNTOF(sockets),
		      &(struct timespec){.tv_nsec = (long)us * 1000}, NULL);
	}
	g_rest.bell->napping = false;
	if (sockets[2].revents != 0) {
		eventfd_read(g_rest.bell->fd, &(eventfd_t){0});
	}
	while (others-- > 0) {
		sem_post(&g_rest.wake);
	}
}

static int
rest_look(void *arg)
{
	uint64_t requests = rest_count_requests();
	uint64_t now = spdk_get_ticks(), commands = 0;
	uint64_t idle_us = (now - g_rest.idle_ticks) / (spdk_get_ticks_hz() / 1000000);

	/* A replica's next entry is a sync and a round trip away, for which its node needs a core.
	 */
	idle_us += resp_activity().only_replicas ? REST_AFTER_US * REST_NAP_SHARE : 0;
	if (requests != g_rest.requests) {
		g_rest.requests = requests;
		g_rest.idle_ticks = now;
	} else if (idle_us < REST_AFTER_US || now < g_rest.look_ticks || g_rest.napping > 0) {
		return SPDK_POLLER_IDLE;
	} else if (!rest_count_commands(&commands) || commands != g_rest.commands) {
		g_rest.commands = commands;
		g_rest.idle_ticks = now;
	} else if (idle_us > REST_TRIM_AFTER_US && requests != g_rest.trimmed_requests &&
		   g_rest.bell->fd < 0) {
		/* free() keeps all below the last block in use. A guest's heap is its host's. */
		g_rest.trimmed_requests = requests;
		malloc_trim(0);
	} else {
		rest_nap(spdk_min(idle_us / REST_NAP_SHARE, REST_NAP_US_MAX));
		g_rest.look_ticks = spdk_get_ticks() + REST_LOOK_US * spdk_get_ticks_hz() / 1000000;
	}
	return SPDK_POLLER_IDLE;
}

/* DPDK's headers are not among SPDK's. */
const char *rte_eal_get_runtime_dir(void);

void
rest_start(struct rest_bell *bell)
{
	static struct rest_bell silent = {.fd = -1};

	/* DPDK makes a folder for each process, even with nothing to put there. */
	rmdir(rte_eal_get_runtime_dir());
	g_rest.bell = bell ?: &silent;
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

void
rest_shrink_pools(struct spdk_app_opts *app, uint32_t reactors)
{
	uint32_t threads = 2 * reactors + 2;
	struct spdk_iobuf_opts buffers;
	struct spdk_bdev_opts bdevs;

	spdk_iobuf_get_opts(&buffers, sizeof(buffers));
	buffers.small_pool_count = spdk_min(buffers.small_pool_count, 512UL * threads);
	buffers.large_pool_count = spdk_min(buffers.large_pool_count, 48UL * threads);
	spdk_iobuf_set_opts(&buffers);
	spdk_bdev_get_opts(&bdevs, sizeof(bdevs));
	bdevs.bdev_io_pool_size =
		spdk_min(bdevs.bdev_io_pool_size, spdk_align32pow2(1024 * threads) - 1);
	spdk_bdev_set_opts(&bdevs);
	app->msg_mempool_size = app->msg_mempool_size ?: spdk_align32pow2(4096 * threads) - 1;
}
