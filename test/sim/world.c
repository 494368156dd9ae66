/* SPDX-License-Identifier: BSD-3-Clause */

/* The reactor and the helper threads, and what else the engine takes from SPDK. */

#include "sim/drive.h"

#include "spdk/env.h"
#include "spdk/thread.h"
#include "spdk/uuid.h"

#include "store/trace.h"
#include "util/offload.h"
#include "util/reactor.h"
#include "util/workers.h"

#define WORKERS_WORK_MAX 3U

struct world g_world;
void (*g_world_on_poll)(void);

/* The store's, and its channel's while it holds calls. */
static struct spdk_poller {
	spdk_poller_fn fn;
	void *arg;
} g_pollers[2];

void
world_plan(enum mishap mishap, uint64_t events_from_now)
{
	g_world.planned = mishap;
	g_world.planned_event = g_world.events + events_from_now;
	g_world.armed = MISHAP_NONE;
}

void
world_crash(enum mishap kind)
{
	if (g_world.crashed) {
		return;
	}
	g_world.mishaps[kind]++;
	g_world.crashed = true;
	g_world.power_lost |= kind == POWER_LOSS;
	sim_pm_crash(kind == POWER_LOSS);
	sim_drive_crash(kind == POWER_LOSS);
	world_on_mishap();
}

void
world_event(void)
{
	enum mishap mishap = g_world.planned;

	if (g_world.crashed || ++g_world.events < g_world.planned_event || mishap == MISHAP_NONE) {
		return;
	}
	g_world.planned = MISHAP_NONE;
	if (mishap == POWER_LOSS || mishap == PROCESS_CRASH) {
		world_crash(mishap);
		return;
	}
	g_world.armed = mishap;
	if (world_strikes(HOT_REMOVAL)) {
		sim_drive_remove();
	}
}

bool
world_strikes(enum mishap fault)
{
	bool error = fault >= READ_ERROR && fault <= SYNC_ERROR;

	if ((g_world.armed != fault && !(g_world.armed == ANY_ERROR && error)) || g_world.crashed) {
		return false;
	}
	g_world.armed = MISHAP_NONE;
	g_world.mishaps[fault]++;
	if (error || fault == HOT_REMOVAL) {
		g_world.faulted = true;
		world_on_mishap();
	}
	return true;
}

bool
world_is_out(bool read, uint32_t zone)
{
	const struct outage *outage = &g_world.outage;

	return g_world.polls < outage->end_polls && outage->reads == read &&
	       zone % outage->zone_step == 0 && world_dice(100) < outage->percent;
}

void
world_copy(bool save)
{
	static struct world saved;

	sim_pm_copy(save);
	drive_copy(save);
	if (save) {
		saved = g_world;
	} else {
		memcpy(&g_world, &saved, offsetof(struct world, mishaps));
	}
}

void
world_reboot(void)
{
	REQUIRE(g_pollers[0].fn == NULL && g_pollers[1].fn == NULL, "the store is still open");
	sim_pm_reboot();
	sim_drive_reboot();
	g_world.crashed = g_world.faulted = false;
	g_world.outage.end_polls = g_world.haste = 0;
	world_plan(MISHAP_NONE, 0);
}

void
world_poll(void)
{
	g_world.polls += 1 + g_world.haste;
	sim_pm_poll();
	sim_drive_poll();
	for (int i = 0; i < 2; i++) {
		if (g_pollers[i].fn != NULL) {
			g_pollers[i].fn(g_pollers[i].arg);
		}
	}
	if (g_world_on_poll != NULL) {
		g_world_on_poll();
	}
}

struct spdk_thread *
spdk_get_thread(void)
{
	return (struct spdk_thread *)g_pollers;
}

struct spdk_poller *
spdk_poller_register_named(spdk_poller_fn fn, void *arg, uint64_t period_us, const char *name)
{
	struct spdk_poller *poller = &g_pollers[strcmp(name, "lwckv") != 0];

	REQUIRE(poller->fn == NULL, "one store at a time");
	*poller = (struct spdk_poller){fn, arg};
	return poller;
}

void
spdk_poller_unregister(struct spdk_poller **poller)
{
	if (*poller != NULL) {
		(*poller)->fn = NULL;
	}
	*poller = NULL;
}

uint64_t
spdk_get_ticks(void)
{
	return g_world.polls;
}

uint64_t
spdk_get_ticks_hz(void)
{
	return 100000;
}

uint32_t
spdk_env_get_current_core(void)
{
	return 0;
}

int
spdk_thread_send_msg(const struct spdk_thread *thread, spdk_msg_fn fn, void *ctx)
{
	abort();
}

int
reactor_parse_mask(const char *mask, struct spdk_cpuset *cores)
{
	return 0;
}

uint32_t
reactor_least_used(const struct spdk_cpuset *cores)
{
	abort();
}

struct spdk_thread *
reactor_get(uint32_t core, bool store)
{
	abort();
}

void
reactor_put(uint32_t core, bool store)
{
	abort();
}

void
reactor_set_polling(bool polling)
{
}

void
reactor_give_way(uint64_t *since_ticks)
{
	abort();
}

void
trace_op(enum trace_point point, const void *op, int64_t argument)
{
}

int
spdk_pci_register_error_handler(spdk_pci_error_handler sighandler, void *ctx)
{
	return 0;
}

void __wrap_spdk_uuid_generate(struct spdk_uuid *uuid); // NOLINT

void
__wrap_spdk_uuid_generate(struct spdk_uuid *uuid) // NOLINT
{
	random_fill(&g_world.random, (uint8_t *)uuid, sizeof(*uuid));
}

/* A helper runs its first call at one random poll, and reports it at another. */
struct offload {
	STAILQ_HEAD(, offload_call) calls;
	bool ran;
};

int
offload_create(struct offload **offload)
{
	*offload = calloc(1, sizeof(**offload));
	REQUIRE(*offload != NULL, "out of memory");
	STAILQ_INIT(&(*offload)->calls);
	return 0;
}

void
offload_destroy(struct offload *offload)
{
	REQUIRE(offload == NULL || STAILQ_EMPTY(&offload->calls), "a call is outstanding");
	free(offload);
}

void
offload_submit(struct offload *offload, struct offload_call *call)
{
	STAILQ_INSERT_TAIL(&offload->calls, call, link);
}

bool
offload_poll(struct offload *offload)
{
	struct offload_call *call = STAILQ_FIRST(&offload->calls);

	if (call == NULL || world_dice(3) > 0) {
		return false;
	}
	offload->ran = !offload->ran;
	if (offload->ran) {
		call->rc = call->fn(call);
		snprintf(call->cause, sizeof(call->cause), "%s", cause_get());
		return false;
	}
	STAILQ_REMOVE_HEAD(&offload->calls, link);
	cause_set("%s", call->cause);
	call->done(call, call->rc);
	return true;
}

/* Workers run a slice of any of their work at a random poll, and report its end at another. */
struct workers {
	uint32_t count;
	struct work *work[WORKERS_WORK_MAX];
	bool ended[WORKERS_WORK_MAX];
};

int
workers_create(const struct spdk_cpuset *cores, struct workers **workers)
{
	*workers = calloc(1, sizeof(**workers));
	REQUIRE(*workers != NULL, "out of memory");
	return 0;
}

void
workers_destroy(struct workers *workers)
{
	REQUIRE(workers == NULL || workers->count == 0, "work is outstanding");
	free(workers);
}

bool
workers_submit(struct workers *workers, struct work *work)
{
	if (workers->count == WORKERS_WORK_MAX) {
		return false;
	}
	workers->ended[workers->count] = false;
	workers->work[workers->count++] = work;
	return true;
}

bool
workers_poll(struct workers *workers)
{
	uint32_t index = workers != NULL && workers->count > 0 ? world_dice(WORKERS_WORK_MAX)
							       : WORKERS_WORK_MAX;

	if (workers == NULL || index >= workers->count) {
		return false;
	}

	struct work *work = workers->work[index];

	if (!workers->ended[index]) {
		workers->ended[index] = !work->run(work);
		return false;
	}
	workers->work[index] = workers->work[--workers->count];
	workers->ended[index] = workers->ended[workers->count];
	work->done(work);
	return true;
}
