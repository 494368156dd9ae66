/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The way of a write: measure.c checks it, quota.c charges it to its prefixes, queue.c gives it its
 * turn, resolve.c does what depends on the store's records, admit.c says when there is room, and
 * append.c puts it in the buffer and acknowledges it.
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
int prefix_set_start(struct op *op, const struct call *call);
int prefix_list_start(struct op *op, const struct call *call);
int bookmark_create_start(struct op *op, const struct call *call);
int bookmark_drop_start(struct op *op, const struct call *call);
int bookmark_list_start(struct op *op, const struct call *call);

/* At the start of an open; once it takes its memory, of which thrift leaves less. */
void writers_init(struct writers *writers);
void writers_allocate(struct lwckv_store *store, uint32_t thrift, struct arena *arena);

/* In every poll: tells the log what it may borrow, and empties the buffer if it is to move;
 * measures how fast jobs make room; lets the waiting writes in, as far as there is some. */
void admit_watch_log(struct lwckv_store *store);
void pace_poll(struct lwckv_store *store);
void write_admit_waiting(struct lwckv_store *store);

/* A step: waits until no run from before the horizon is left in PM. */
int store_await_drain(struct lwckv_store *store, struct waiter *waiter, uint64_t horizon);

/* The rest is what this folder's files give each other. */

/* Checks its entries, and fills in what they need. */
int write_measure(struct op *op);

/* Gives the write to write_enqueue() now or later, or else refuses it. */
void quota_charge(struct op *op);

/* Measures a prefix if writes wait for that. */
void quota_poll(struct lwckv_store *store);

/* The catalog has gained a prefix at this index, lost one (-1), or changed one (0). */
void quota_note_prefix(struct lwckv_store *store, uint32_t index, int more);

/* Starts the gets that its entries will need. Returns false if the writers have too many. */
bool write_read_ahead(struct op *op);

/* For the first in line: runs its checks, and turns its adds and expires into puts. Returns 0,
 * STEP_BLOCKED or an error. It starts over if a record that it has seen has expired since. */
int write_resolve(struct op *op);

/* Its fact for the entry, which is the next that reads. Returns like the last. */
int write_find_fact(struct op *op, const struct lwckv_batch_op *entry, const struct fact **fact);

/* Appends the write now, or when its turn comes. */
void write_enqueue(struct op *op);

/* Returns `rc`, unless the store takes no writes. */
int admit_check_health(const struct lwckv_store *store, int rc);

/* Returns 0 if the write may go in now, STEP_BLOCKED, or an error. */
int admit_write(struct op *op);

/* Whether its large values may be ordered now. Only the first in line can get an error. */
int admit_orders(struct op *op, bool first);

/* Whether a job may be reading its large values. */
bool write_has_orders_out(const struct op_write *write);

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
