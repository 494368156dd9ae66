/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/workers.h"

#include "spdk/env.h"
#include "spdk/util.h"

#include "util/cause.h"
#include "util/reactor.h"

/* Enough that it does not wait for the store's next poll. Beyond that the store helps. */
#define WORKER_QUEUE_MAX 3U
#define WORKERS_MAX 8U

struct worker {
	struct mailbox inbox;
	/* Its last mail, after which it frees itself. */
	struct mail stop;
	struct mailbox *outbox;
	uint32_t core;
	/* The worker's own. */
	struct spdk_poller *poller;
	struct mail *queue;
	uint64_t yield_ticks;
};

struct workers {
	struct mailbox outbox;
	uint32_t count;
	struct worker *workers[WORKERS_MAX];
	uint32_t loads[WORKERS_MAX];
};

static int
worker_poll(void *arg)
{
	struct worker *worker = arg;

	if (worker->queue == NULL &&
	    (worker->queue = mailbox_take(&worker->inbox, false)) == NULL) {
		reactor_give_way(&worker->yield_ticks);
		return SPDK_POLLER_IDLE;
	}
	if (worker->queue == &worker->stop) {
		spdk_poller_unregister(&worker->poller);
		reactor_put(worker->core, false);
		free(worker);
		return SPDK_POLLER_BUSY;
	}

	struct work *work = SPDK_CONTAINEROF(worker->queue, struct work, mail);

	worker->queue = work->mail.next;
	mailbox_post(work->run(work) ? &worker->inbox : worker->outbox, &work->mail);
	return SPDK_POLLER_BUSY;
}

static void
worker_start(void *arg)
{
	struct worker *worker = arg;

	reactor_set_polling(true);
	worker->poller = spdk_poller_register_named(worker_poll, worker, 0, "lwckv_worker");
}

static int
workers_add(struct workers *workers, uint32_t core)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	struct spdk_thread *thread = worker != NULL ? reactor_get(core, false) : NULL;

	if (thread == NULL) {
		free(worker);
		return fail(-ENOMEM, "cannot start a worker on core %u", core);
	}
	worker->outbox = &workers->outbox;
	worker->core = core;
	workers->workers[workers->count++] = worker;
	spdk_thread_send_msg(thread, worker_start, worker);
	return 0;
}

int
workers_create(const struct spdk_cpuset *cores, struct workers **result)
{
	uint32_t core;
	int rc = 0;

	if (spdk_cpuset_count(cores) == 0) {
		return 0;
	}
	*result = calloc(1, sizeof(**result));
	if (*result == NULL) {
		return fail(-ENOMEM, "the process is out of memory");
	}
	SPDK_ENV_FOREACH_CORE(core) {
		if (rc == 0 && spdk_cpuset_get_cpu(cores, core) && (*result)->count < WORKERS_MAX) {
			rc = workers_add(*result, core);
		}
	}
	return rc;
}

void
workers_destroy(struct workers *workers)
{
	for (uint32_t i = 0; workers != NULL && i < workers->count; i++) {
		assert(workers->loads[i] == 0);
		mailbox_post(&workers->workers[i]->inbox, &workers->workers[i]->stop);
	}
	free(workers);
}

bool
workers_submit(struct workers *workers, struct work *work)
{
	uint32_t best = 0;

	if (workers == NULL) {
		return false;
	}
	for (uint32_t i = 1; i < workers->count; i++) {
		best = workers->loads[i] < workers->loads[best] ? i : best;
	}
	if (workers->loads[best] == WORKER_QUEUE_MAX) {
		return false;
	}
	workers->loads[best]++;
	work->worker = best;
	mailbox_post(&workers->workers[best]->inbox, &work->mail);
	return true;
}

bool
workers_poll(struct workers *workers)
{
	struct mail *mail = workers != NULL ? mailbox_take(&workers->outbox, false) : NULL;
	bool busy = mail != NULL;

	while (mail != NULL) {
		struct work *work = SPDK_CONTAINEROF(mail, struct work, mail);

		mail = mail->next;
		workers->loads[work->worker]--;
		work->done(work);
	}
	return busy;
}
