/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The entries that depend on the store's records: checks, adds and expires. Their write is first in
 * line meanwhile, so nothing but time changes what they find.
 */

#include "write/entry.h"

/* Of one turn, in entries that are looked at. */
#define RESOLVE_TURN_ENTRIES 16384U
#define RESOLVE_FACT_ENTRIES 32U

/* What an update finds under its key. */
struct base {
	bool exists;
	uint64_t version;
	uint64_t lifetime;
	uint64_t size;
	struct iovs value;
};

static int
resolve_check(struct op *op, const struct lwckv_batch_op *entry, const struct fact *fact)
{
	uint32_t index = op->resolving.next;

	if (entry->type == LWCKV_BATCH_CHECK
		    ? fact->version == entry->version
		    : (fact->version != 0) == (entry->type == LWCKV_BATCH_CHECK_EXISTS)) {
		return 0;
	}
	op->store->ops.counts.checks_failed++;
	if (entry->type == LWCKV_BATCH_CHECK_EMPTY) {
		return fail(-ECANCELED, "entry %u: the range is not empty", index);
	}
	op->result.version = fact->version;
	if (entry->type == LWCKV_BATCH_CHECK_EXISTS) {
		return fail(-ECANCELED, "entry %u: the key is absent", index);
	}
	return fail(-ECANCELED,
		    "entry %u: the key's version is %" PRIu64 ", not %" PRIu64 " (0 is absent)",
		    index, fact->version, entry->version);
}

static bool
resolve_writes_key(const struct lwckv_batch_op *entry, struct key key)
{
	if (entry->type == LWCKV_BATCH_DELETE_RANGE) {
		return key_compare(key, entry_key(entry)) >= 0 &&
		       key_compare(key, entry_end(entry)) < 0;
	}
	return !entry_is_check(entry) && key_equal(entry_key(entry), key);
}

/* Returns false unless an earlier entry of the batch writes the key. */
static bool
resolve_look_back(struct op *op, const struct lwckv_batch_op *entry, struct base *base)
{
	const struct update *update = op->store->writers.updates + op->resolving.updates;
	struct key key = entry_key(entry);

	while (entry-- > op->write.ops) {
		const struct lwckv_batch_op *earlier =
			entry_is_update(entry) ? &(--update)->put : entry;

		if (resolve_writes_key(earlier, key)) {
			bool passed = lifetime_ends(earlier->lifetime) &&
				      !lifetime_is_ttl(earlier->lifetime) &&
				      (earlier->lifetime & LIFETIME_MS_MASK) <=
					      clock_now(&op->store->clock);

			*base = (struct base){earlier->type == LWCKV_BATCH_PUT && !passed, 0,
					      earlier->lifetime, iovs_bytes(entry_value(earlier)),
					      entry_value(earlier)};
			return true;
		}
	}
	return false;
}

/* Only the one spelling that each number has. strtoll() takes others, and a tenth of an add's time.
 */
static bool
resolve_parse(const struct base *base, int64_t *number)
{
	char text[COUNTER_BYTES_MAX] = "";

	if (base->size == 0 || base->size > COUNTER_BYTES_MAX) {
		return false;
	}
	iovs_copy(base->value, 0, text, base->size, false);

	bool negative = text[0] == '-' && base->size > 1;
	int64_t sum = 0;

	for (uint32_t i = negative; i < base->size; i++) {
		int digit = text[i] - '0';

		if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, negative ? -digit : digit, &sum)) {
			return false;
		}
	}
	*number = sum;
	return text[negative] != '0' || base->size == 1;
}

/* Without printf(), which would cost as much as the rest of the add. */
static struct iovec
resolve_format(struct update *update)
{
	char *end = update->text + COUNTER_BYTES_MAX, *at = end;
	uint64_t left = update->number < 0 ? -(uint64_t)update->number : (uint64_t)update->number;

	do {
		*--at = (char)('0' + left % 10);
	} while ((left /= 10) > 0);
	if (update->number < 0) {
		*--at = '-';
	}
	return (struct iovec){at, (size_t)(end - at)};
}

static int
resolve_add(const struct lwckv_batch_op *entry, const struct base *base, struct update *update)
{
	int64_t before = 0;

	if (base->exists && !resolve_parse(base, &before)) {
		return fail(-EINVAL,
			    "the key's value is not a counter: a signed 64-bit number in decimal");
	}
	if (__builtin_add_overflow(before, entry->delta, &update->number)) {
		return fail(-ERANGE, "%" PRId64 " and %" PRId64 " add up to more than 64 bits hold",
			    before, entry->delta);
	}
	update->value = resolve_format(update);
	update->put.lifetime = base->exists ? base->lifetime : entry->lifetime;
	return 0;
}

static int
resolve_expire(struct op *op, const struct base *base, struct update *update)
{
	struct writers *writers = &op->store->writers;
	uint32_t *used = &op->resolving.values_used;

	if (!base->exists) {
		return -ENOENT;
	}
	if (base->version == 0) {
		update->put.value = base->value.iov;
		update->put.value_count = base->value.count;
		return 0;
	}
	if (base->size > writers->values_bytes - *used) {
		return fail(-E2BIG,
			    "the values whose lifetime one write changes are over %u bytes, which "
			    "is less with a tight memory_mb",
			    writers->values_bytes);
	}
	update->value = (struct iovec){writers->values + *used, base->size};
	*used += (uint32_t)base->size;
	return 0;
}

static int
resolve_update(struct op *op, const struct lwckv_batch_op *entry)
{
	struct update *update = &op->store->writers.updates[op->resolving.updates];
	const struct fact *fact;
	struct iovec text;
	struct base base;
	int rc;

	if (!resolve_look_back(op, entry, &base)) {
		if ((rc = write_find_fact(op, entry, &fact)) != 0) {
			return rc;
		}
		text = (struct iovec){(void *)fact->text, COUNTER_BYTES_MAX};
		base = (struct base){fact->version != 0,
				     fact->version,
				     fact->expires_ms != 0 ? lwckv_until(fact->expires_ms)
							   : LWCKV_LIFETIME_NEVER,
				     fact->size,
				     {&text, 1}};
	}
	update->put = (struct lwckv_batch_op){LWCKV_BATCH_PUT, 1,
					      &update->value,  entry->key,
					      entry->key_len,  .lifetime = entry->lifetime};
	update->number = 0;
	rc = entry->type == LWCKV_BATCH_ADD ? resolve_add(entry, &base, update)
					    : resolve_expire(op, &base, update);
	op->resolving.updates += rc == 0;
	op->result.version = rc != 0 ? base.version : 0;
	return rc != 0 && rc != -ENOENT && op->write.count > 1
		       ? fail(rc, "entry %u: %s", op->resolving.next, cause_get())
		       : rc;
}

static int
resolve_entry(struct op *op, const struct lwckv_batch_op *entry)
{
	const struct fact *fact;

	if (entry_is_update(entry)) {
		return resolve_update(op, entry);
	}
	return write_find_fact(op, entry, &fact) ?: resolve_check(op, entry, fact);
}

/* Its large values may be on their way. They stay the same, or else an expire fails. */
static void
resolve_start_over(struct resolving *resolving)
{
	resolving->next = resolving->reads = resolving->updates = resolving->values_used = 0;
	resolving->valid_until_ms = 0;
}

static int
resolve_entries(struct op *op)
{
	struct resolving *resolving = &op->resolving;

	for (uint32_t work = 0; resolving->reads < op->write.reads; resolving->next++) {
		const struct lwckv_batch_op *entry = &op->write.ops[resolving->next];

		if (!entry_is_check(entry) && !entry_is_update(entry)) {
			continue;
		}

		int rc = work < RESOLVE_TURN_ENTRIES ? resolve_entry(op, entry) : STEP_BLOCKED;

		if (rc != 0) {
			op->result.entry = resolving->next;
			return rc;
		}
		resolving->reads++;
		work += RESOLVE_FACT_ENTRIES + (entry_is_update(entry) ? resolving->next : 0);
	}
	return op->write.expires > 0 ? write_measure(op) : 0;
}

int
write_resolve(struct op *op)
{
	struct resolving *resolving = &op->resolving;

	resolving->first_in_line = true;
	if (op->rc != 0) {
		return fail(op->rc, "%s", op->flow.cause);
	}
	if (resolving->reads == op->write.reads) {
		if (resolving->valid_until_ms == 0 ||
		    resolving->valid_until_ms > clock_now(&op->store->clock)) {
			return 0;
		}
		if (write_has_orders_out(&op->write)) {
			return STEP_BLOCKED;
		}
		resolve_start_over(resolving);
	}

	int rc = resolve_entries(op);

	if (rc != 0 && rc != STEP_BLOCKED) {
		op->rc = rc;
		snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
	}
	return rc;
}
