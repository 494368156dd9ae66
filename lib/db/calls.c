/* SPDX-License-Identifier: BSD-3-Clause */

/* The way of a call from any thread to the stores' thread, and back. */

#include "db/calls.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "spdk/env.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#include "lwckv/lwckv.h"

/* A caller that is alone spins for about as long as a read takes, and then sleeps. */
#define CALLS_SPIN_US 400U

enum call_state {
	CALL_SENT,
	CALL_SLEEPING,
	CALL_ENDED,
};

static struct {
	/* Newest first. */
	_Alignas(64) struct host_call *_Atomic inbox;
	_Atomic uint32_t callers;
	struct rest_bell bell;
	/* The host's own. Oldest first. */
	_Alignas(64) struct host_call *waiting;
	uint32_t running;
	uint32_t polls;
	bool has_cores;
	bool has_woken;
	struct spdk_poller *poller;
} g_calls;

static __thread char g_cause[HOST_CAUSE_BYTES];

const char *
host_cause(void)
{
	return g_cause;
}

int
host_fail(int rc, const char *format, ...)
{
	char text[HOST_CAUSE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(g_cause, text, strlen(text) + 1);
	return rc;
}

void
host_ring(void)
{
	g_calls.bell.count++;
	if (g_calls.bell.napping) {
		eventfd_write(g_calls.bell.fd, 1);
	}
}

void
host_end(struct host_call *call, int rc, const char *cause)
{
	g_calls.running--;
	call->rc = rc;
	if (rc != 0) {
		*(char *)mempcpy(call->cause, cause, strnlen(cause, HOST_CAUSE_BYTES - 1)) = '\0';
	}
	/* The caller may have left by the time of the wake, which is then a spurious one. */
	if (atomic_exchange(&call->state, CALL_ENDED) == CALL_SLEEPING) {
		syscall(SYS_futex, &call->state, FUTEX_WAKE_PRIVATE, 1);
		g_calls.has_woken = true;
	}
}

static void
calls_take_inbox(void)
{
	struct host_call **tail = &g_calls.waiting;

	while (*tail != NULL) {
		tail = &(*tail)->next;
	}
	for (struct host_call *call = atomic_exchange(&g_calls.inbox, NULL), *next; call != NULL;
	     call = next) {
		next = call->next;
		call->next = *tail;
		*tail = call;
		g_calls.running++;
	}
}

static int
calls_poll(void *arg)
{
	bool busy = false;

	/* Those that it has woken may need this core, to bring their next calls. */
	if (g_calls.has_woken || !g_calls.has_cores) {
		g_calls.has_woken = false;
		sched_yield();
	}
	if (atomic_load_explicit(&g_calls.inbox, memory_order_relaxed) != NULL) {
		calls_take_inbox();
	}
	for (struct host_call **at = &g_calls.waiting, *call; (call = *at) != NULL; busy = true) {
		struct host_call *next = call->next;
		int rc = call->start(call);

		/* A multi-get needs many places in the queue, so the others wait behind it. */
		if (rc == -ENOMEM) {
			break;
		}
		if (rc == HOST_AGAIN) {
			at = &call->next;
			continue;
		}
		*at = next;
		if (rc != 0) {
			host_end(call, rc, lwckv_last_error());
		}
	}
	if (g_calls.running > 0 && ++g_calls.polls % 16 == 0) {
		g_calls.bell.count++;
	}
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

bool
calls_start(bool has_cores)
{
	g_calls.has_cores = has_cores;
	g_calls.bell.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	g_calls.poller = SPDK_POLLER_REGISTER(calls_poll, NULL, 0);
	rest_start(&g_calls.bell);
	return g_calls.bell.fd >= 0 && g_calls.poller != NULL;
}

void
calls_stop(void)
{
	rest_stop();
	spdk_poller_unregister(&g_calls.poller);
}

static void
calls_spin(const struct host_call *call)
{
	uint64_t until = spdk_get_ticks() + CALLS_SPIN_US * (spdk_get_ticks_hz() / 1000000);

	for (uint32_t turn = 1;
	     call->state != CALL_ENDED && g_calls.callers == 1 && spdk_get_ticks() < until;
	     turn++) {
		spdk_pause();
		/* The host, or the kernel's worker that it waits for, may need this core. */
		if (turn % 64 == 0) {
			sched_yield();
		}
	}
}

int
host_run(struct host_call *call)
{
	uint32_t state = CALL_SENT;
	int rc = host_check();

	if (rc != 0) {
		return rc;
	}
	call->state = CALL_SENT;
	call->cause = g_cause;
	call->next = g_calls.inbox;
	g_calls.callers++;
	while (!atomic_compare_exchange_weak(&g_calls.inbox, &call->next, call)) {
	}
	host_ring();
	if (g_calls.has_cores && !call->is_slow) {
		calls_spin(call);
	}
	if (atomic_compare_exchange_strong(&call->state, &state, CALL_SLEEPING)) {
		while (call->state != CALL_ENDED) {
			syscall(SYS_futex, &call->state, FUTEX_WAIT_PRIVATE, CALL_SLEEPING, NULL);
		}
	}
	g_calls.callers--;
	return call->rc;
}

struct repeated {
	struct host_call call;
	bool (*function)(void *arg);
	void *arg;
};

static int
calls_repeat(struct host_call *call)
{
	struct repeated *repeated = SPDK_CONTAINEROF(call, struct repeated, call);

	if (!repeated->function(repeated->arg)) {
		return HOST_AGAIN;
	}
	host_end(call, 0, NULL);
	return 0;
}

int
host_until(bool (*function)(void *arg), void *arg)
{
	return host_run(&(struct repeated){{calls_repeat}, function, arg}.call);
}
