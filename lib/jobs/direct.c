/* SPDX-License-Identifier: BSD-3-Clause */

/* Large values go straight to value tables, while their writers wait. */

#include "jobs/job.h"

/* With less than this for each leaf of the trie, one write for all is worth more than their order.
 */
#define DIRECT_LEAF_BYTES (128U << 10)

struct direct {
	struct order_list orders;
	/* The one that is being written. */
	struct order *order;
};

static void
direct_return_orders(struct job *job, bool done)
{
	struct direct *direct = job->state;
	struct workshop *shop = job->shop;
	struct orders *orders = shop->orders;
	struct order *order;

	/* Its value tables are not collected until the writers have put their pointers in PM. */
	for (uint32_t i = 0; i < job->ledger.count && !TAILQ_EMPTY(&direct->orders); i++) {
		shop->shape->values.tables[job->ledger.entries[i].change.zone].order =
			orders->placed;
	}
	while ((order = TAILQ_LAST(&direct->orders, order_list)) != NULL) {
		TAILQ_REMOVE(&direct->orders, order, link);
		order->state = done ? ORDER_DONE : ORDER_QUEUED;
		if (!done) {
			TAILQ_INSERT_HEAD(&orders->queued, order, link);
			orders->queued_bytes += order->size;
		}
	}
}

/* Its writers are not kept waiting for a commit that has to be repeated. */
static void
direct_stall(struct change *change)
{
	direct_return_orders(SPDK_CONTAINEROF(change, struct job, change), false);
}

static void
direct_take_orders(struct job *job)
{
	struct direct *direct = job->state;
	struct workshop *shop = job->shop;
	struct orders *orders = shop->orders;
	struct order *order = TAILQ_FIRST(&orders->queued), *next;
	bool mixed =
		orders->queued_bytes < (uint64_t)shop->orders->trie.radix.count * DIRECT_LEAF_BYTES;
	uint64_t bytes = 0;

	TAILQ_INIT(&direct->orders);
	job->change.urgent = true;
	job->change.on_stall = direct_stall;
	job->values.stream_id = mixed ? STREAM_VALUES : order->stream;
	TAILQ_FOREACH_SAFE(order, &orders->queued, link, next) {
		if (!mixed && order->stream != job->values.stream_id) {
			continue;
		}
		if (bytes + order->size > job->plan.value_bytes) {
			break;
		}
		bytes += order->size;
		order->state = ORDER_WRITING;
		TAILQ_REMOVE(&orders->queued, order, link);
		TAILQ_INSERT_TAIL(&direct->orders, order, link);
	}
	orders->queued_bytes -= bytes;
	direct->order = TAILQ_FIRST(&direct->orders);
	job->values.size = 0;
}

static int
direct_slice(struct job *job, uint32_t budget_bytes)
{
	struct direct *direct = job->state;
	struct value_writer *writer = &job->values;

	for (uint32_t work = 0; direct->order != NULL;) {
		struct order *order = direct->order;

		if (work >= budget_bytes) {
			return STEP_YIELD;
		}
		if (writer->size == 0) {
			value_writer_begin(writer, order->key, order->size, order->pointer);
		}

		uint32_t before = writer->position;
		int rc = value_writer_add(writer, order->value, order->dma);

		if (rc != 0) {
			return rc;
		}
		work += writer->position - before;
		if (writer->position == writer->size) {
			order->pointer_bytes = (uint32_t)(writer->pointer.at - order->pointer);
			direct->order = TAILQ_NEXT(order, link);
			writer->size = 0;
		}
	}
	return value_writer_end(writer);
}

static int
direct_write(struct flow *flow)
{
	return job_run_here(job_of(flow), direct_slice);
}

static void
direct_end(struct job *job, int rc)
{
	direct_return_orders(job, rc == 0);
}

static const struct step g_direct_steps[] = {
	{"write the values", direct_write},
	{"commit", job_commit},
	{},
};

const struct job_ops g_direct_job = {
	.steps = g_direct_steps,
	.state_bytes = sizeof(struct direct),
	.start = direct_take_orders,
	.end = direct_end,
	.unthrottled = true,
};
