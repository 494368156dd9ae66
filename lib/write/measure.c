/* SPDX-License-Identifier: BSD-3-Clause */

/* The start of a write: checks its entries, and measures the room that they need. */

#include "write/entry.h"

static int
batch_measure_range(struct op_write *write, const struct lwckv_batch_op *entry)
{
	int rc = entry->key_len > 0 ? op_check_key(entry->key, entry->key_len) : 0;
	bool endless = entry->end_len == 0 && entry->type == LWCKV_BATCH_CHECK_EMPTY;

	/* With one byte more than a key, the end can lie above any. */
	if (rc == 0 && !endless) {
		rc = op_check_key(entry->end,
				  entry->end_len - (entry->end_len == KEY_BYTES_MAX + 1));
	}
	if (rc != 0) {
		return fail(rc, "a bound of the range is wrong: %s", cause_get());
	}
	if (!endless && key_compare(entry_key(entry), entry_end(entry)) > 0) {
		return fail(-EINVAL, "the range ends before its start");
	}
	write->bytes += entry_key(entry).len + entry->end_len;
	if (entry->type == LWCKV_BATCH_CHECK_EMPTY) {
		return 0;
	}
	write->erasure_bytes += ERASURE_BYTES + entry_key(entry).len + entry_end(entry).len;
	write->pm_bytes += entry_key(entry).len + entry->end_len;
	return 0;
}

/* A record that is stored only to be absent at once would be a loss that nobody hears of. */
static int
batch_check_time(struct clock *clock, uint64_t time_ms)
{
	uint64_t now_ms = clock_now(clock);

	if (time_ms <= now_ms && time_ms > now_ms - clock->lead_ms &&
	    clock->lead_ms > CLOCK_LEASE_MS) {
		return fail(-EINVAL,
			    "the time of expiry has passed for the store, whose clock is %" PRIu64
			    " s ahead since the machine's went back: give a ttl instead",
			    spdk_divide_round_up(clock->lead_ms, 1000));
	}
	return 0;
}

static int
batch_check_lifetime(struct lwckv_store *store, const struct lwckv_batch_op *entry)
{
	uint64_t ms = entry->lifetime & LIFETIME_MS_MASK;

	if (entry->type != LWCKV_BATCH_PUT && !entry_is_update(entry)) {
		return fail(-EINVAL, "only a put, an add or an expire has a lifetime");
	}
	if (!lifetime_ends(entry->lifetime)) {
		return ms == 0 ? 0
			       : fail(-EINVAL,
				      "a lifetime is made by lwckv_ttl() or lwckv_until()");
	}
	if (ms == 0 || ms > LWCKV_TIME_MS_MAX) {
		return fail(ms == 0 ? -EINVAL : -E2BIG,
			    "a ttl or a time of expiry is from 1 to %llu ms", LWCKV_TIME_MS_MAX);
	}
	return lifetime_is_ttl(entry->lifetime) ? 0 : batch_check_time(&store->clock, ms);
}

/* Counts it by its type. */
static int
batch_count_entry(struct op *op, const struct lwckv_batch_op *entry)
{
	struct op_write *write = &op->write;

	if (entry->type < LWCKV_BATCH_PUT || entry->type > LWCKV_BATCH_CHECK_EMPTY) {
		return fail(-EINVAL, "%d is not a type of batch entry", entry->type);
	}
	write->puts += entry->type == LWCKV_BATCH_PUT;
	if (spdk_unlikely(entry->type >= LWCKV_BATCH_CHECK)) {
		write->reads++;
		write->puts += entry_is_update(entry);
		write->adds += entry->type == LWCKV_BATCH_ADD;
		write->expires += entry->type == LWCKV_BATCH_EXPIRE;
	}
	if (write->adds + write->expires > LWCKV_BATCH_UPDATES_MAX) {
		return fail(-E2BIG, "a batch has at most %u adds and expires",
			    LWCKV_BATCH_UPDATES_MAX);
	}
	write->mortal |= lifetime_ends(entry->lifetime);
	return spdk_unlikely(entry->lifetime != 0) ? batch_check_lifetime(op->store, entry) : 0;
}

/* Adds what does not count towards max_batch_bytes to `apart`. */
static int
batch_measure_entry(struct op_write *write, const struct geometry *geometry,
		    const struct lwckv_batch_op *entry, uint64_t *apart)
{
	if (entry_is_range(entry)) {
		return batch_measure_range(write, entry);
	}

	int rc = op_check_key(entry->key, entry->key_len);

	if (rc != 0 || (rc = op_check_iovs(entry->value, entry_value(entry).count)) != 0) {
		return rc;
	}

	uint64_t size =
		entry->type == LWCKV_BATCH_ADD ? COUNTER_BYTES_MAX : iovs_bytes(entry_value(entry));

	if (size > INLINE_BYTES_MAX && size > geometry_value_bytes_max(geometry)) {
		return fail(-E2BIG, "the value has %" PRIu64 " bytes: max_value_bytes is %u", size,
			    geometry_value_bytes_max(geometry));
	}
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

static void
batch_take_options(struct op_write *write, const struct lwckv_store *store)
{
	bool has_device = store->manifest.superblock.geometry.levels > 0;

	write->large_bytes = has_device ? store->options.large_value_bytes : UINT32_MAX;
	write->staged_bytes_max =
		has_device
			? (uint32_t)spdk_min(store_batch_bytes_max(store) * 3 / 4, INLINE_BYTES_MAX)
			: UINT32_MAX;
	write->direct_bytes = store->options.value_path == LWCKV_VALUE_PATH_DIRECT ? 0 : UINT32_MAX;
	if (store->options.value_path == LWCKV_VALUE_PATH_AUTO &&
	    store->wal.wanted_medium != LOG_IN_PM) {
		write->direct_bytes = LOG_DIRECT_BYTES;
	}
}

/* Once it is resolved, this is done again with the values of its expires. */
int
write_measure(struct op *op)
{
	struct op_write *write = &op->write;
	const struct geometry *geometry = &op->store->manifest.superblock.geometry;
	const struct update *updates =
		op->resolving.updates > 0 ? op->store->writers.updates : NULL;
	uint64_t limit = store_batch_bytes_max(op->store), apart = 0;

	write->bytes = write->pm_bytes = 0;
	write->records = write->erasure_bytes = write->order_bytes = write->orders = 0;
	for (size_t i = 0; i < write->count; i++) {
		const struct lwckv_batch_op *entry = &write->ops[i];
		int rc = updates == NULL ? batch_count_entry(op, entry) : 0;

		entry = updates != NULL ? entry_resolved(entry, &updates) : entry;
		rc = rc ?: batch_measure_entry(write, geometry, entry, &apart);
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
	memset(&op->resolving, 0, offsetof(struct resolving, facts));
	batch_take_options(write, op->store);

	int rc = write_measure(op);

	for (uint32_t i = 0; i < spdk_min(write->reads, WRITE_FACTS); i++) {
		struct fact *fact = &op->resolving.facts[i];

		fact->op = op;
		fact->entry = NULL;
		fact->reading = false;
	}
	/* What an expire writes again comes from the store's memory, and needs no more room. */
	write->opts.dma &= write->expires == 0;
	write->opts.use_reserve |= write->expires > 0 && write->expires == write->puts;
	if (rc == 0) {
		quota_charge(op);
	}
	return rc;
}
