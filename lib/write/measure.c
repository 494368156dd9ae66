/* SPDX-License-Identifier: BSD-3-Clause */

/* The start of a write: checks its entries, and measures the room that they need. */

#include "write/entry.h"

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
	if (entry_value_place(write, entry, size) == VALUE_DIRECT) {
		*apart += size > write->staged_bytes_max ? size : 0;
		write->orders++;
		write->order_bytes += order_span(geometry, (uint32_t)size);
		size = pointer_bytes_max(geometry, (uint32_t)size);
	}
	write->pm_bytes += entry->key_len + size;
	return 0;
}

static int
batch_measure(struct op_write *write, const struct lwckv_store *store)
{
	const struct geometry *geometry = &store->manifest.superblock.geometry;
	uint64_t limit = store_batch_bytes_max(store), apart = 0;

	write->large_bytes = geometry->levels > 0 ? store->options.large_value_bytes : UINT32_MAX;
	write->staged_bytes_max = geometry->levels > 0
					  ? (uint32_t)spdk_min(limit * 3 / 4, INLINE_BYTES_MAX)
					  : UINT32_MAX;
	write->direct_bytes = store->options.value_path == LWCKV_VALUE_PATH_DIRECT ? 0 : UINT32_MAX;
	if (store->options.value_path == LWCKV_VALUE_PATH_AUTO &&
	    store->wal.wanted_medium != LOG_IN_PM) {
		write->direct_bytes = LOG_DIRECT_BYTES;
	}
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

int
write_start(struct op *op, const struct call *call)
{
	struct op_write *write = &op->write;

	*write = call->write;
	write->ops = write->ops != NULL ? write->ops : &write->only;
	op->rc = 0;

	int rc = batch_measure(write, op->store);

	if (rc == 0) {
		write_enqueue(op);
	}
	return rc;
}
