/* SPDX-License-Identifier: BSD-3-Clause */

/* An admitted write: its entries become records in the buffer, and it is acknowledged once they are
 * durable. */

#include "write/entry.h"

void
write_order_values(struct op_write *write, struct lwckv_store *store)
{
	for (const struct lwckv_batch_op *entry = write->ops; entry < write->ops + write->count;
	     entry++) {
		if (entry_value_place(write, entry, iovs_bytes(entry_value(entry))) ==
		    VALUE_DIRECT) {
			struct order *order = order_place(&store->orders, entry_key(entry),
							  entry_value(entry), write->opts.dma);

			write->first_order =
				write->first_order != NULL ? write->first_order : order;
		}
	}
	sched_note_orders(&store->sched);
}

/* Makes the entry's record. Its value is in the returned iovecs, which may be `own`. */
static struct iovs
append_record(const struct op_write *write, const struct lwckv_batch_op *entry,
	      struct order **order, struct record *record, struct iovec *own)
{
	struct iovs value = entry_value(entry);
	uint64_t size = iovs_bytes(value);
	enum value_place place = entry_value_place(write, entry, size);

	*record =
		(struct record){entry_key(entry),
				.kind = entry->type == LWCKV_BATCH_PUT ? RECORD_PUT : RECORD_DELETE,
				.flags = place == VALUE_STAGED ? RECORD_STAGED : 0};
	if (entry->type == LWCKV_BATCH_DELETE_RANGE) {
		record->flags = RECORD_RANGE;
		*own = (struct iovec){(void *)entry->end, entry->end_len};
	} else if (place == VALUE_DIRECT) {
		record->kind = RECORD_POINTER;
		record->large_bytes = (uint32_t)size;
		*own = (struct iovec){(*order)->pointer, (*order)->pointer_bytes};
		*order = order_next(*order);
	} else {
		record->value_bytes = (uint32_t)size;
		return value;
	}
	record->value_bytes = (uint32_t)own->iov_len;
	return (struct iovs){own, 1};
}

/* Fails only on damage to PM. */
static int
append_entries(const struct op_write *write, struct lwckv_store *store)
{
	uint64_t keep_seq = views_before(&store->mvcc.views, UINT64_MAX);
	struct order *order = write->first_order;
	uint32_t left = write->records;

	for (const struct lwckv_batch_op *entry = write->ops; left > 0; entry++) {
		struct record record;
		struct iovec own;

		if (!entry_is_record(entry)) {
			continue;
		}

		struct iovs value = append_record(write, entry, &order, &record, &own);

		record.flags |= --left > 0 ? RECORD_BATCH_GOES_ON : 0;
		if (buffer_append(&store->buffer, &record, value.iov, value.count, keep_seq) != 0) {
			return -EBADMSG;
		}
		if (record.kind != RECORD_DELETE) {
			voids_fill(&store->voids, record.key);
		}
		if (record.flags & RECORD_RANGE) {
			sched_note_range_delete(&store->sched);
			erasures_add(store->manifest.shape.erasures, record.key, entry_end(entry),
				     record.seq);
			store->peeks.erased_seq = record.seq;
			/* Jobs see it only once it is durable. */
			log_want(&store->buffer.log, record.seq);
			store->ops.counts.range_deletes++;
		} else if (record.flags & RECORD_STAGED) {
			trie_note(&store->orders.trie, record.key, record.value_bytes);
			store->ops.counts.values_staged++;
		}
		store->ops.counts.deletes += entry->type == LWCKV_BATCH_DELETE;
	}
	store->ops.counts.puts += write->puts;
	store->ops.counts.values_direct += write->orders;
	store->ops.counts.user_bytes += write->bytes;
	store->mvcc.put_charge += write->puts > 0 ? write_charge(write) : 0;
	return 0;
}

void
write_retire_orders(struct op *op)
{
	struct order *order = op->write.first_order;

	for (uint32_t i = 0; order != NULL && i < op->write.orders;
	     i++, order = order_next(order)) {
		order_retire(&op->store->orders, order, op->store->buffer.log.written.seq);
	}
}

void
write_append(struct op *op)
{
	struct lwckv_store *store = op->store;
	int rc = append_entries(&op->write, store);

	write_retire_orders(op);
	if (rc != 0) {
		store->torn = true;
		store_fail(store, rc);
		op_finish(op, -EIO);
		return;
	}
	op->sync_seq = op->result.version = store->buffer.log.written.seq;
	op->nosync = op->write.opts.nosync;
	trace_op(TRACE_APPEND, op, (int64_t)op->result.version);
	op_finish(op, 0);
}
