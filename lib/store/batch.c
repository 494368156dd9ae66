/* SPDX-License-Identifier: BSD-3-Clause */

/* A write's entries: their checks, where their values go, and the records that they become. */

#include "store/op.h"

/* A value table's directory repeats the key, so a value that is not much longer stays with it. */
#define BATCH_LARGE_KEY_FACTOR 16U

enum value_place {
	VALUE_INLINE,
	VALUE_STAGED,
	VALUE_DIRECT,
};

static struct iovs
entry_value(const struct lwckv_batch_op *entry)
{
	return (struct iovs){entry->value, entry->type == LWCKV_BATCH_PUT ? entry->value_count : 0};
}

/* A range that starts at the empty key starts at the least. */
static struct key
entry_key(const struct lwckv_batch_op *entry)
{
	return entry->key_len > 0 ? (struct key){entry->key, (uint32_t)entry->key_len} : KEY_LEAST;
}

static struct key
entry_end(const struct lwckv_batch_op *entry)
{
	return (struct key){entry->end, (uint32_t)entry->end_len};
}

static bool
entry_is_record(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_DELETE_RANGE
		       ? !key_equal(entry_key(entry), entry_end(entry))
		       : entry->type != LWCKV_BATCH_CHECK;
}

static enum value_place
batch_place(const struct op_write *write, const struct lwckv_batch_op *entry, uint64_t size)
{
	if (size > write->staged_bytes_max) {
		return VALUE_DIRECT;
	}
	if (spdk_likely(size < write->large_bytes) ||
	    size < BATCH_LARGE_KEY_FACTOR * entry->key_len) {
		return VALUE_INLINE;
	}
	return write->direct ? VALUE_DIRECT : VALUE_STAGED;
}

static int
batch_measure_range(struct op_write *write, const struct lwckv_batch_op *entry)
{
	int rc = entry->key_len > 0 ? op_check_key(entry->key, entry->key_len) : 0;

	/* With one byte more than a key, the end can lie above any. */
	if (rc != 0 || (rc = op_check_key(entry->end, entry->end_len - (entry->end_len ==
									KEY_BYTES_MAX + 1))) != 0) {
		return fail(rc, "a bound of the range is wrong: %s", cause_get());
	}
	if (key_compare(entry_key(entry), entry_end(entry)) > 0) {
		return fail(-EINVAL, "the range ends before its start");
	}
	write->erasure_bytes += ERASURE_BYTES + entry_key(entry).len + entry_end(entry).len;
	write->bytes += entry_key(entry).len + entry->end_len;
	write->pm_bytes += entry_key(entry).len + entry->end_len;
	return 0;
}

/* Adds what does not count towards max_batch_bytes to `apart`. */
static int
batch_measure_entry(struct op_write *write, const struct geometry *geometry,
		    const struct lwckv_batch_op *entry, uint64_t *apart)
{
	if (entry->type < LWCKV_BATCH_PUT || entry->type > LWCKV_BATCH_CHECK) {
		return fail(-EINVAL, "%d is not a type of batch entry", entry->type);
	}
	if (opts_check_unused(entry->reserved, sizeof(entry->reserved)) != 0) {
		return -EINVAL;
	}
	if (entry->type == LWCKV_BATCH_DELETE_RANGE) {
		return batch_measure_range(write, entry);
	}

	int rc = op_check_key(entry->key, entry->key_len);

	if (rc != 0 || (rc = op_check_iovs(entry->value, entry_value(entry).count)) != 0) {
		return rc;
	}

	uint64_t size = iovs_bytes(entry_value(entry));

	if (size > INLINE_BYTES_MAX && size > geometry_value_bytes_max(geometry)) {
		return fail(-E2BIG, "the value has %" PRIu64 " bytes: max_value_bytes is %u", size,
			    geometry_value_bytes_max(geometry));
	}
	write->checks += entry->type == LWCKV_BATCH_CHECK;
	write->puts += entry->type == LWCKV_BATCH_PUT;
	write->bytes += entry->key_len + size;
	if (batch_place(write, entry, size) == VALUE_DIRECT) {
		*apart += size > write->staged_bytes_max ? size : 0;
		write->orders++;
		write->order_bytes += order_span(geometry, (uint32_t)size);
		size = pointer_bytes_max(geometry, (uint32_t)size);
	}
	write->pm_bytes += entry->key_len + size;
	return 0;
}

int
batch_measure(struct op_write *write, const struct lwckv_store *store)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	uint64_t limit = store_batch_bytes_max(store), apart = 0;

	write->large_bytes = geometry->levels > 0 ? store->options.large_value_bytes : UINT32_MAX;
	write->staged_bytes_max = geometry->levels > 0
					  ? (uint32_t)spdk_min(limit * 3 / 4, INLINE_BYTES_MAX)
					  : UINT32_MAX;
	write->direct = store->options.value_path == LWCKV_VALUE_PATH_DIRECT;
	for (size_t i = 0; i < write->count; i++) {
		int rc = batch_measure_entry(write, geometry, &write->ops[i], &apart);

		if (rc != 0) {
			return write->count == 1 ? rc : fail(rc, "entry %zu: %s", i, cause_get());
		}
		write->records += entry_is_record(&write->ops[i]);
		if (write->bytes - apart + (i + 1) * RECORD_CHARGE_BYTES > limit) {
			return fail(-E2BIG,
				    "the batch is over max_batch_bytes, which is %" PRIu64
				    " and counts %u bytes for each entry besides its key and value",
				    limit, RECORD_CHARGE_BYTES);
		}
		if (apart > 0 && apart > geometry_value_bytes_max(geometry)) {
			return fail(-E2BIG,
				    "the batch's values of over %u bytes together have more than "
				    "max_value_bytes, which is %u",
				    INLINE_BYTES_MAX, geometry_value_bytes_max(geometry));
		}
	}
	if (write->erasure_bytes > geometry_erasures_bytes(geometry) / 2) {
		return fail(-E2BIG,
			    "the batch's range deletes are over the limit of %u bytes, which "
			    "counts %u for each besides its bounds",
			    geometry_erasures_bytes(geometry) / 2, ERASURE_BYTES);
	}
	return 0;
}

void
batch_order(struct op_write *write, struct lwckv_store *store)
{
	for (const struct lwckv_batch_op *entry = write->ops; entry < write->ops + write->count;
	     entry++) {
		if (batch_place(write, entry, iovs_bytes(entry_value(entry))) == VALUE_DIRECT) {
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
batch_record(const struct op_write *write, const struct lwckv_batch_op *entry, struct order **order,
	     struct record *record, struct iovec *own)
{
	struct iovs value = entry_value(entry);
	uint64_t size = iovs_bytes(value);
	enum value_place place = batch_place(write, entry, size);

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

int
batch_apply(const struct op_write *write, struct lwckv_store *store)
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

		struct iovs value = batch_record(write, entry, &order, &record, &own);

		record.flags |= --left > 0 ? RECORD_BATCH_GOES_ON : 0;
		if (buffer_append(&store->buffer, &record, value.iov, value.count, keep_seq) != 0) {
			return -EBADMSG;
		}
		if (record.flags & RECORD_RANGE) {
			sched_note_range_delete(&store->sched);
			erasures_add(store->manifest.shape.erasures, record.key, entry_end(entry),
				     record.seq);
			/* Jobs see it only once it is durable. */
			buffer_want_durable(&store->buffer, record.seq);
			store->counts.range_deletes++;
		} else if (record.flags & RECORD_STAGED) {
			trie_note(&store->orders.trie, record.key, record.value_bytes);
			store->counts.values_staged++;
		}
		store->counts.deletes += entry->type == LWCKV_BATCH_DELETE;
	}
	store->counts.puts += write->puts;
	store->counts.values_direct += write->orders;
	store->counts.user_bytes += write->bytes;
	store->mvcc.put_charge += write->puts > 0 ? write_charge(write) : 0;
	return 0;
}
