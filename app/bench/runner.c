/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps a job's operations in flight on lwckv. */

#include "bench.h"

#include "spdk/thread.h"

/* A longer scan takes several pages. */
#define PAGE_ITEMS_MAX 1024U
#define PAGE_BYTES_MAX (8U << 20)

struct slot {
	struct op op;
	uint64_t number;
	struct iovec buffer;
	struct lwckv_item *items;
	char after[BENCH_KEY_BYTES];
	STAILQ_ENTRY(slot) link;
};

STAILQ_HEAD(slot_queue, slot);

static struct {
	struct bench *bench;
	struct lwckv_store *store;
	struct lwckv_channel *channel;
	struct job_result *result;
	struct job *job;
	void (*done)(void);
	struct lwckv_write_opts write_opts;
	struct lwckv_stats before;
	struct slot *slots;
	uint64_t slot_count;
	uint64_t active;
	uint32_t page_items;
	/* Slots whose operations are not due yet, in their order: the job's, and its writer's. */
	struct slot_queue early[2];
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
	for (uint64_t i = 0; i < g_runner.slot_count; i++) {
		free(g_runner.slots[i].buffer.iov_base);
		free(g_runner.slots[i].items);
	}
	free(g_runner.slots);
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
runner_release(void)
{
	if (--g_runner.active > 0) {
		return;
	}
	spdk_poller_unregister(&g_runner.poller);
	watch_stop();
	progress_ran(g_runner.bench, g_runner.result);

	bool settles = g_runner.job->options->settle;
	int rc = settles ? lwckv_flush(g_runner.channel, runner_flushed, NULL) : 0;

	if (rc != 0 || !settles) {
		runner_flushed(NULL, rc, NULL);
	}
}

static void slot_done(void *arg, int rc, const struct lwckv_result *result);

static int
slot_scan(struct slot *slot)
{
	struct lwckv_scan_opts opts;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	if (slot->op.found == 0) {
		opts.start = slot->op.key;
		opts.start_len = BENCH_KEY_BYTES;
	} else {
		opts.after = slot->after;
		opts.after_len = BENCH_KEY_BYTES;
	}
	return lwckv_scan(g_runner.channel, slot->items,
			  (uint32_t)spdk_min(slot->op.scan_left, g_runner.page_items),
			  slot->buffer.iov_base, slot->buffer.iov_len, &opts, slot_done, slot);
}

static void
slot_submit(struct slot *slot)
{
	struct lwckv_channel *channel = g_runner.channel;
	const struct op *op = &slot->op;
	int rc;

	if (op->type == OP_PUT) {
		rc = lwckv_put(channel, op->key, sizeof(op->key), op->value.parts, 2,
			       &g_runner.write_opts, slot_done, slot);
	} else if (op->type == OP_DELETE) {
		rc = lwckv_delete(channel, op->key, sizeof(op->key), &g_runner.write_opts,
				  slot_done, slot);
	} else if (op->type == OP_DELETE_RANGE) {
		rc = lwckv_delete_range(channel, op->key, sizeof(op->key), op->end, sizeof(op->end),
					&g_runner.write_opts, slot_done, slot);
	} else if (op->type == OP_SCAN) {
		rc = slot_scan(slot);
	} else {
		rc = lwckv_get(channel, op->key, sizeof(op->key), &slot->buffer, 1, NULL, slot_done,
			       slot);
	}
	if (rc != 0) {
		job_fail(g_runner.job, lwckv_last_error());
		runner_release();
	}
}

static void
slot_start(struct slot *slot)
{
	if (!g_runner.job->stopping && job_prepare(g_runner.job, &slot->op, slot->number)) {
		slot_submit(slot);
	} else {
		runner_release();
	}
}

static void
slot_next(struct slot *slot, uint64_t now_ns)
{
	if (!job_schedule(g_runner.job, &slot->op, now_ns, &slot->number)) {
		runner_release();
	} else if (slot->op.start_ns > now_ns) {
		STAILQ_INSERT_TAIL(&g_runner.early[slot->op.of_writer], slot, link);
	} else {
		slot_start(slot);
	}
}

/* True if the scan wants another page. */
static bool
slot_take_page(struct slot *slot, const struct lwckv_result *result)
{
	struct op *op = &slot->op;

	for (uint32_t i = 0; i < result->count; i++) {
		const struct lwckv_item *item = &slot->items[i];

		job_scanned(g_runner.job, op, item->key, item->key_len,
			    item->value_len > 0 ? item->value : "", item->value_len);
	}
	if (op->failed || op->scan_left == 0 || !result->more || result->count == 0) {
		return false;
	}
	memcpy(slot->after, slot->items[result->count - 1].key, BENCH_KEY_BYTES);
	return true;
}

static void
slot_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct slot *slot = arg;
	struct op *op = &slot->op;
	bool again = false;

	if (op_is_get(op) && (rc == 0 || rc == -ENOENT)) {
		/* No value of a size that was written is longer than the buffer. */
		job_got(g_runner.job, op, rc == 0 ? slot->buffer.iov_base : NULL,
			rc == 0 ? result->size : 0);
		again = op->type == OP_PUT;
		rc = 0;
	} else if (rc == 0) {
		again = (op->type == OP_SCAN && slot_take_page(slot, result)) ||
			job_continue(g_runner.job, op);
	}
	if (again) {
		slot_submit(slot);
		return;
	}

	uint64_t now_ns = clock_ns();

	job_finish(g_runner.job, op, rc != 0 ? lwckv_last_error() : NULL, &g_runner.result->tally,
		   now_ns);
	slot_next(slot, now_ns);
}

static int
runner_pace(void *arg)
{
	uint64_t now_ns = clock_ns();
	bool busy = false;

	for (size_t i = 0; i < SPDK_COUNTOF(g_runner.early); i++) {
		struct slot *slot;

		while ((slot = STAILQ_FIRST(&g_runner.early[i])) != NULL &&
		       (slot->op.start_ns <= now_ns || g_runner.job->stopping)) {
			STAILQ_REMOVE_HEAD(&g_runner.early[i], link);
			slot_start(slot);
			busy = true;
		}
	}
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static bool
runner_make_slots(const struct job_options *options, uint64_t value_max)
{
	uint64_t count = options->iodepth + options->workload->has_writer;
	uint64_t record_bytes = BENCH_KEY_BYTES + value_max;

	g_runner.page_items = (uint32_t)spdk_min(workload_longest_scan(options), PAGE_ITEMS_MAX);
	g_runner.slots = calloc(count, sizeof(struct slot));
	if (g_runner.slots == NULL) {
		return false;
	}
	g_runner.slot_count = count;

	size_t bytes = spdk_min(g_runner.page_items * record_bytes,
				spdk_max(record_bytes, PAGE_BYTES_MAX));

	for (uint64_t i = 0; i < count; i++) {
		struct slot *slot = &g_runner.slots[i];

		slot->op.lane = i;
		slot->op.of_writer = i == options->iodepth;
		slot->buffer = (struct iovec){malloc(bytes), bytes};
		slot->items = calloc(g_runner.page_items, sizeof(*slot->items));
		if (slot->buffer.iov_base == NULL || slot->items == NULL) {
			return false;
		}
	}
	return true;
}

void
runner_start(struct bench *bench, struct lwckv_store *store, struct job_result *result,
	     void (*done)(void))
{
	const struct job_options *options = result->job.options;

	memset(&g_runner, 0, sizeof(g_runner));
	g_runner.bench = bench;
	g_runner.store = store;
	g_runner.channel = lwckv_get_channel(store);
	g_runner.result = result;
	g_runner.job = &result->job;
	g_runner.done = done;
	STAILQ_INIT(&g_runner.early[0]);
	STAILQ_INIT(&g_runner.early[1]);
	lwckv_write_opts_init(&g_runner.write_opts, sizeof(g_runner.write_opts));
	g_runner.write_opts.nosync = bench->options.nosync;
	if (!runner_make_slots(options, bench->options.value_max)) {
		job_fail(g_runner.job, "out of memory");
	}
	lwckv_get_stats(store, &g_runner.before, sizeof(g_runner.before));
	progress_start(result);
	watch_start(bench, store, result);
	if (options->rate > 0 || options->write_rate > 0) {
		g_runner.poller = SPDK_POLLER_REGISTER(runner_pace, NULL, 0);
	}
	g_runner.active = g_runner.slot_count + 1;
	for (uint64_t i = 0; i < g_runner.slot_count; i++) {
		slot_next(&g_runner.slots[i], clock_ns());
	}
	runner_release();
}
