/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs a job on a peer, whose calls block: a thread for each operation in flight, or each batch. */

#include "peer.h"

#include <sys/prctl.h>

#define THREADS_WATCH_US 10000U
/* A sleeper looks this often whether the job has stopped. */
#define WORKER_NAP_NS 100000000U
/* A lone thread ends a wait by spinning, like a reactor: a late wake-up counts as latency. */
#define WORKER_SPIN_NS 100000U

struct worker {
	const struct peer *peer;
	struct job *job;
	uint64_t lane;
	pthread_t thread;
	bool is_writer;
	bool spins;
	_Atomic bool ended;
	struct tally tally;
	char *value;
	/* The gets that wait for a full batch. */
	struct op *gets;
	size_t get_count;
} __attribute__((aligned(64)));

/* Shut while threads are made, or the first would keep the cores from the last. */
static pthread_rwlock_t g_gate = PTHREAD_RWLOCK_INITIALIZER;

static void
worker_step(struct worker *worker, struct op *op, char **error)
{
	const struct iovec *parts = op->value.parts;

	if (op->type == OP_PUT) {
		memcpy(worker->value, parts[0].iov_base, parts[0].iov_len);
		memcpy(worker->value + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
		worker->peer->put(op->key, worker->value, value_size(&op->value), error);
	} else if (op->type == OP_DELETE) {
		worker->peer->remove(op->key, error);
	} else if (op->type == OP_DELETE_RANGE) {
		worker->peer->remove_range(op->key, op->end, error);
	} else {
		worker->peer->scan(worker->job, op, error);
	}
}

/* Anything but a get. Returns the time of its end. */
static uint64_t
worker_execute(struct worker *worker, struct op *op)
{
	char *error = NULL;

	do {
		worker_step(worker, op, &error);
	} while (error == NULL && job_continue(worker->job, op));

	uint64_t now_ns = clock_ns();

	job_finish(worker->job, op, error, &worker->tally, now_ns);
	free(error);
	return now_ns;
}

static uint64_t
worker_get(struct worker *worker)
{
	char *error = NULL;

	if (worker->get_count > 0) {
		worker->peer->get(worker->job, worker->gets, worker->get_count, &error);
	}

	uint64_t now_ns = clock_ns();

	for (size_t i = 0; i < worker->get_count; i++) {
		struct op *op = &worker->gets[i];

		if (op->type == OP_PUT) {
			now_ns = worker_execute(worker, op);
		} else {
			job_finish(worker->job, op, error, &worker->tally, now_ns);
		}
	}
	worker->get_count = 0;
	free(error);
	return now_ns;
}

static void
worker_wait(const struct worker *worker, uint64_t due_ns)
{
	uint64_t wake_ns = due_ns - (worker->spins ? WORKER_SPIN_NS : 0);

	for (uint64_t now_ns; (now_ns = clock_ns()) < due_ns && !worker->job->stopping;) {
		if (now_ns < wake_ns) {
			uint64_t nap_ns = spdk_min(wake_ns - now_ns, WORKER_NAP_NS);

			nanosleep(&(struct timespec){0, (long)nap_ns}, NULL);
		}
	}
}

static void *
worker_run(void *arg)
{
	struct worker *worker = arg;
	struct job *job = worker->job;
	struct op op = {.lane = worker->lane, .of_writer = worker->is_writer};

	prctl(PR_SET_TIMERSLACK, 1UL);
	pthread_rwlock_rdlock(&g_gate);
	pthread_rwlock_unlock(&g_gate);

	uint64_t now_ns = clock_ns(), number;

	while (job_schedule(job, &op, now_ns, &number)) {
		if (op.start_ns > now_ns) {
			worker_get(worker);
			worker_wait(worker, op.start_ns);
			now_ns = op.start_ns;
		}
		if (job->stopping || !job_prepare(job, &op, number)) {
			break;
		}
		if (!op_is_get(&op)) {
			now_ns = worker_execute(worker, &op);
			continue;
		}
		worker->gets[worker->get_count++] = op;
		if (worker->get_count == job->options->multiget) {
			now_ns = worker_get(worker);
		}
	}
	worker_get(worker);
	worker->ended = true;
	return NULL;
}

static bool
worker_start(struct worker *worker, uint64_t value_max)
{
	worker->value = malloc(value_max + 1);
	worker->gets = calloc(worker->job->options->multiget, sizeof(*worker->gets));
	if (tally_init(&worker->tally) && worker->value != NULL && worker->gets != NULL &&
	    pthread_create(&worker->thread, NULL, worker_run, worker) == 0) {
		return true;
	}
	tally_fini(&worker->tally);
	free(worker->value);
	free(worker->gets);
	return false;
}

void
threads_run(const struct bench *bench, const struct peer *peer, struct job_result *result,
	    const _Atomic bool *interrupted)
{
	struct job *job = &result->job;
	uint64_t clients = job->options->iodepth / job->options->multiget;
	uint64_t count = clients + job->options->workload->has_writer, started = 0;
	struct worker *workers = aligned_alloc(_Alignof(struct worker), count * sizeof(*workers));

	pthread_rwlock_wrlock(&g_gate);
	for (; workers != NULL && started < count; started++) {
		workers[started] = (struct worker){
			peer, job, started, .is_writer = started == clients, .spins = count == 1};
		if (!worker_start(&workers[started], bench->options.value_max)) {
			break;
		}
	}
	if (started < count) {
		job_fail(job, "out of memory or threads");
	}
	progress_start(result);
	pthread_rwlock_unlock(&g_gate);
	for (bool running = true; running;) {
		uint64_t ops = 0;

		usleep(THREADS_WATCH_US);
		running = false;
		for (uint64_t i = 0; i < started; i++) {
			running |= !workers[i].ended;
			ops += workers[i].tally.ops;
		}
		if (*interrupted) {
			job->stopping = true;
		}
		progress_tick(bench, result, ops, clock_ns());
	}
	for (uint64_t i = 0; i < started; i++) {
		pthread_join(workers[i].thread, NULL);
		tally_add(&result->tally, &workers[i].tally);
		tally_fini(&workers[i].tally);
		free(workers[i].value);
		free(workers[i].gets);
	}
	free(workers);
}
