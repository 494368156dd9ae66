/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The way of a write: measure.c checks it, queue.c gives it its turn, admit.c says when there is
 * room, and append.c puts it in the buffer and acknowledges it.
 */

#ifndef LWCKV_WRITE_WRITE_H
#define LWCKV_WRITE_WRITE_H

#include "read/read.h"

/* Each is the `start` of a call. */
int write_start(struct op *op, const struct call *call);
int sync_start(struct op *op, const struct call *call);
int flush_start(struct op *op, const struct call *call);
int compact_start(struct op *op, const struct call *call);
int advance_start(struct op *op, const struct call *call);
int give_up_start(struct op *op, const struct call *call);

void writers_init(struct writers *writers);

/* In every poll: tells the log what it may borrow, and empties the buffer if it is to move;
 * measures how fast jobs make room; lets the waiting writes in, as far as there is some. */
void admit_watch_log(struct lwckv_store *store);
void pace_poll(struct lwckv_store *store);
void write_admit_waiting(struct lwckv_store *store);

/* A step: waits until no run from before the horizon is left in PM. */
int store_await_drain(struct lwckv_store *store, struct waiter *waiter, uint64_t horizon);

/* The rest is what this folder's files give each other. */

/* Appends the write now, or when its turn comes. */
void write_enqueue(struct op *op);

/* Returns 0 if the write may go in now, STEP_BLOCKED, or an error. */
int admit_write(struct op *op);

/* Whether its large values may be ordered now. Only the first in line can get an error. */
int admit_orders(struct op *op, bool first);

/* Orders its large values to be stored; gives those orders up, used or not. */
void write_order_values(struct op_write *write, struct lwckv_store *store);
void write_retire_orders(struct op *op);

/* Puts its records in the buffer, and finishes the operation. */
void write_append(struct op *op);

static inline uint64_t
write_charge(const struct op_write *write)
{
	return write->bytes + (uint64_t)write->records * RECORD_CHARGE_BYTES;
}

#endif
