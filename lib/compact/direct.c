/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/job.h"

/* Enough for the largest batch of the least large values. */
#define ORDERS_BYTES (1U << 20)
/* With less than this for each leaf of the trie, one write for all is worth more than their order.
 */
#define DIRECT_LEAF_BYTES (128U << 10)

void
orders_init(struct orders *orders, const struct geometry *geometry, struct arena *arena)
{
	*orders = (struct orders){.capacity = geometry->levels > 0 ? ORDERS_BYTES : 0};
	orders->bytes = arena_take_sparse(arena, orders->capacity, 1);
	TAILQ_INIT(&orders->queued);
}

struct order *
order_place(struct compactor *compactor, struct key key, struct iovs value, bool dma)
{
	struct orders *orders = &compactor->orders;
	struct order *order = (struct order *)(orders->bytes + orders->len);
	uint32_t size = (uint32_t)iovs_bytes(value);

	trie_note(&compactor->trie, key, size);
	*order = (struct order){.key = key,
				.value = value,
				.size = size,
				.dma = dma,
				.stream = trie_stream(&compactor->trie, key),
				.span = order_span(compactor->shape->geometry, size)};
	orders->len += order->span;
	orders->placed++;
	orders->queued_bytes += size;
	orders->pending_bytes += size;
	TAILQ_INSERT_TAIL(&orders->queued, order, link);
	compactor->events++;
	if (compactor->stuck) {
		compactor_reconsider(compactor);
	}
	return order;
}

void
order_retire(struct compactor *compactor, struct order *order)
{
	struct orders *orders = &compactor->orders;
	struct shape *shape = compactor->shape;

	if (order->state == ORDER_QUEUED) {
		TAILQ_REMOVE(&orders->queued, order, link);
		orders->queued_bytes -= order->size;
	} else {
		struct record record = {.value_bytes = order->pointer_bytes,
					.large_bytes = order->size};

		for (struct pointer_reader pointer =
			     pointer_read(shape->geometry, &record, order->pointer);
		     pointer_next(&pointer);) {
			shape->values.tables[pointer.piece.zone].pm_seq =
				compactor->buffer->written.seq;
		}
	}
	orders->pending_bytes -= order->size;
	orders->len = ++orders->retired == orders->placed ? 0 : orders->len;
}

void
direct_take_orders(struct job *job)
{
	struct compactor *compactor = job->compactor;
	struct orders *orders = &compactor->orders;
	struct order *order = TAILQ_FIRST(&orders->queued), *next;
	bool mixed =
		orders->queued_bytes < (uint64_t)compactor->trie.radix.count * DIRECT_LEAF_BYTES;
	uint64_t bytes = 0;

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
		TAILQ_INSERT_TAIL(&job->orders, order, link);
	}
	orders->queued_bytes -= bytes;
	job->order = TAILQ_FIRST(&job->orders);
	job->values.size = 0;
}

static int
direct_slice(struct job *job, uint32_t bytes)
{
	struct value_writer *writer = &job->values;

	for (uint32_t work = 0; job->order != NULL;) {
		struct order *order = job->order;

		if (work >= bytes) {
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
			job->order = TAILQ_NEXT(order, link);
			writer->size = 0;
		}
	}
	return value_writer_end(writer);
}

int
direct_write(struct flow *flow)
{
	return job_run_here(job_of(flow), direct_slice);
}

void
direct_return_orders(struct job *job, bool done)
{
	struct compactor *compactor = job->compactor;
	struct orders *orders = &compactor->orders;
	struct order *order;

	for (uint32_t i = 0; i < job->ledger.count && !TAILQ_EMPTY(&job->orders); i++) {
		compactor->shape->values.tables[job->ledger.entries[i].change.zone].order =
			orders->placed;
	}
	while ((order = TAILQ_LAST(&job->orders, order_list)) != NULL) {
		TAILQ_REMOVE(&job->orders, order, link);
		order->state = done ? ORDER_DONE : ORDER_QUEUED;
		if (!done) {
			TAILQ_INSERT_HEAD(&orders->queued, order, link);
			orders->queued_bytes += order->size;
		}
	}
}
