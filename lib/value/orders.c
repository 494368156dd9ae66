/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/orders.h"

/* Enough for the largest batch of the least large values. */
#define ORDERS_BYTES (1U << 20)

void
orders_init(struct orders *orders, struct shape *shape, struct arena *arena)
{
	*orders = (struct orders){.shape = shape,
				  .capacity = shape->geometry->levels > 0 ? ORDERS_BYTES : 0};
	orders->bytes = arena_take_sparse(arena, orders->capacity, 1);
	TAILQ_INIT(&orders->queued);
	trie_init(&orders->trie, shape->values.zones, arena);
}

struct order *
order_place(struct orders *orders, struct key key, struct iovs value, bool dma)
{
	struct order *order = (struct order *)(orders->bytes + orders->len);
	uint32_t size = (uint32_t)iovs_bytes(value);

	trie_note(&orders->trie, key, size);
	*order = (struct order){.key = key,
				.value = value,
				.size = size,
				.dma = dma,
				.stream = trie_stream(&orders->trie, key),
				.span = order_span(orders->shape->geometry, size)};
	orders->len += order->span;
	orders->placed++;
	orders->queued_bytes += size;
	orders->pending_bytes += size;
	TAILQ_INSERT_TAIL(&orders->queued, order, link);
	return order;
}

void
order_retire(struct orders *orders, struct order *order, uint64_t written_seq)
{
	struct shape *shape = orders->shape;

	if (order->state == ORDER_QUEUED) {
		TAILQ_REMOVE(&orders->queued, order, link);
		orders->queued_bytes -= order->size;
	} else {
		struct record record = {.value_bytes = order->pointer_bytes,
					.large_bytes = order->size};

		for (struct pointer_reader pointer =
			     pointer_read(shape->geometry, &record, order->pointer);
		     pointer_next(&pointer);) {
			shape->values.tables[pointer.piece.zone].pm_seq = written_seq;
		}
	}
	orders->pending_bytes -= order->size;
	orders->len = ++orders->retired == orders->placed ? 0 : orders->len;
}
