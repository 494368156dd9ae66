/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SplitKV's direct path. A write orders its large values to be stored, and goes to PM with their
 * pointers once they are committed. Orders are retired in the order in which they were placed.
 */

#ifndef LWCKV_VALUE_ORDERS_H
#define LWCKV_VALUE_ORDERS_H

#include "manifest/shape.h"
#include "util/arena.h"
#include "util/iov.h"
#include "value/pointer.h"
#include "value/trie.h"

#include "spdk/queue.h"

struct order {
	TAILQ_ENTRY(order) link;
	struct key key;
	struct iovs value;
	uint32_t size;
	bool dma;
	enum {
		ORDER_QUEUED,
		ORDER_WRITING,
		ORDER_DONE
	} state;
	uint64_t stream;
	uint32_t span;
	uint32_t pointer_bytes;
	uint8_t pointer[];
};

TAILQ_HEAD(order_list, order);

struct orders {
	struct shape *shape;
	struct trie trie;
	struct order_list queued;
	uint64_t queued_bytes;
	/* Of those that are not retired. */
	uint64_t pending_bytes;
	uint64_t placed;
	uint64_t retired;
	/* They follow each other here, and start afresh when all are retired. */
	uint8_t *bytes;
	uint32_t len;
	uint32_t capacity;
};

void orders_init(struct orders *orders, struct shape *shape, struct arena *arena);

/* What an order for such a value takes of their capacity. */
static inline uint32_t
order_span(const struct geometry *geometry, uint32_t size)
{
	return (uint32_t)round_up(sizeof(struct order) + pointer_bytes_max(geometry, size),
				  _Alignof(struct order));
}

/* The one that was placed after it, with none retired in between. */
static inline struct order *
order_next(struct order *order)
{
	return (struct order *)((uint8_t *)order + order->span);
}

/* There must be room. The key and the value must stay until it is retired. */
struct order *order_place(struct orders *orders, struct key key, struct iovs value, bool dma);

/* The oldest, unless it is being written. Its pointer, if it is used, is in PM by `written_seq`. */
void order_retire(struct orders *orders, struct order *order, uint64_t written_seq);

#endif
