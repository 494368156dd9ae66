/* SPDX-License-Identifier: BSD-3-Clause */

/* An admitted write: its entries become records in the buffer, and it is acknowledged once they are
 * durable. */

#include "write/entry.h"

void
write_order_values(struct op_write *write, struct lwckv_store *store)
{
	const struct update *updates = store->writers.updates;

	for (size_t i = 0; i < write->count; i++) {
		/* One that has only adds is not resolved yet, and they are never large. */
		const struct lwckv_batch_op *entry =
			write->expires > 0 ? entry_resolved(&write->ops[i], &updates)
					   : &write->ops[i];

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

/* `now_ms` is 0 until the write has needed it. */
static uint64_t
append_expiry(struct lwckv_store *store, const struct lwckv_batch_op *entry, uint64_t *now_ms)
{
	uint64_t lifetime = entry->lifetime;

	if (lifetime == LWCKV_LIFETIME_DEFAULT && entry->type == LWCKV_BATCH_PUT) {
		lifetime = lwckv_ttl(prefixes_ttl(store_catalog(store), entry_key(entry)));
	}

	uint64_t ms = lifetime & LIFETIME_MS_MASK;

	if (ms == 0 || !lifetime_is_ttl(lifetime)) {
		return ms;
	}
	*now_ms = *now_ms ?: clock_now(&store->clock);
	return spdk_min(*now_ms + ms, LWCKV_TIME_MS_MAX);
}

/* Tells those who must know of a record that is in the buffer. */
static void
append_announce(struct lwckv_store *store, const struct lwckv_batch_op *entry,
		const struct record *record)
{
	if (record->kind != RECORD_DELETE) {
		voids_fill(&store->voids, record->key);
	}
	if (record->flags & RECORD_RANGE) {
		sched_note_range_delete(&store->sched);
		erasures_add(store->manifest.shape.erasures, record->key, entry_end(entry),
			     record->seq);
		store->peeks.erased_seq = store->writers.range_seq = record->seq;
		/* Jobs see it only once it is durable. */
		log_want(&store->buffer.log, record->seq);
		store->ops.counts.range_deletes++;
	} else if (record->flags & RECORD_STAGED) {
		trie_note(&store->orders.trie, record->key, record->value_bytes);
		store->ops.counts.values_staged++;
	}
	store->ops.counts.deletes += entry->type == LWCKV_BATCH_DELETE;
}

/* Fails only on damage to PM. */
static int
append_entries(struct op *op)
{
	struct lwckv_store *store = op->store;
	const struct op_write *write = &op->write;
	const struct update *updates = store->writers.updates;
	uint64_t keep_seq = views_before(&store->mvcc.views, UINT64_MAX), now_ms = 0;
	struct order *order = write->first_order;
	uint32_t left = write->records;

	for (size_t i = 0; i < write->count; i++) {
		int64_t number = write->ops[i].type == LWCKV_BATCH_ADD
					 ? op->result.number = updates->number
					 : 0;
		const struct lwckv_batch_op *entry = entry_resolved(&write->ops[i], &updates);
		struct record record = {};
		struct iovec own;

		if (entry_is_record(entry)) {
			struct iovs value = append_record(write, entry, &order, &record, &own);

			record.flags |= --left > 0 ? RECORD_BATCH_GOES_ON : 0;
			if (spdk_unlikely(store->clock.stored_ms != 0)) {
				record.expires_ms = op->result.expires_at_ms =
					append_expiry(store, entry, &now_ms);
			}
			if (buffer_append(&store->buffer, &record, value.iov, value.count,
					  keep_seq) != 0) {
				return -EBADMSG;
			}
			append_announce(store, entry, &record);
		}
		if (write->opts.results != NULL) {
			write->opts.results[i] = (struct lwckv_entry_result){record.seq, number};
		}
	}
	store->ops.counts.puts += write->puts - write->adds;
	store->ops.counts.adds += write->adds;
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
	int rc = append_entries(op);

	write_retire_orders(op);
	if (rc != 0) {
		store->torn = true;
		store_fail(store, rc);
		op_finish(op, -EIO);
		return;
	}
	op->result.entry = 0;
	op->sync_seq = op->result.version = store->buffer.log.written.seq;
	op->nosync = op->write.opts.nosync;
	trace_op(TRACE_APPEND, op, (int64_t)op->result.version);
	op_finish(op, 0);
}
