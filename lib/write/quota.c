/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Quotas. A write does not read what it replaces, so a prefix's usage is only known to lie between
 * two bounds, which part as it is written to. When they no longer decide a write, the prefix is
 * measured again. Meanwhile its tenant's writes are held here, outside the queue of all writers. A
 * key's tenant is its shortest prefix that has a quota.
 */

#include "write/entry.h"

#include "spdk/env.h"

/* More records than a prefix can have. */
#define QUOTA_ALL_RECORDS (1ULL << 36)

/* What one write asks. */
struct bill {
	struct usage *usages;
	const struct catalog *catalog;
	/* The list of the prefixes that it has keys of. */
	uint32_t first;
	/* That of all its keys, or PREFIX_NONE. */
	uint32_t tenant;
};

static void
bill_add(struct bill *bill, uint32_t index, uint64_t bytes, uint64_t changes)
{
	struct usage *usage = &bill->usages[index];

	if (!usage->listed) {
		usage->listed = true;
		usage->asked = usage->asked_changes = 0;
		usage->next = bill->first;
		bill->first = index;
	}
	usage->asked += bytes;
	usage->asked_changes += changes;
}

/* To each prefix of the key. Returns its tenant. */
static uint32_t
bill_add_key(struct bill *bill, struct key key, uint64_t bytes, uint64_t changes)
{
	uint32_t tenant = PREFIX_NONE;

	for (uint32_t index = prefixes_match(bill->catalog, key); index != PREFIX_NONE;
	     index = bill->catalog->prefixes[index].parent) {
		if (bill->catalog->prefixes[index].quota_bytes != 0) {
			bill_add(bill, tenant = index, bytes, changes);
		}
	}
	return tenant;
}

static uint32_t
bill_add_range(struct bill *bill, const struct lwckv_batch_op *entry)
{
	const struct catalog *catalog = bill->catalog;
	uint64_t changes = entry->type == LWCKV_BATCH_DELETE_RANGE ? QUOTA_ALL_RECORDS : 0;
	uint32_t tenant = bill_add_key(bill, entry_key(entry), 0, changes);
	struct key_buf end = {};

	for (uint32_t index = prefixes_below(catalog, entry_key(entry));
	     index < catalog->prefix_count &&
	     key_is_below(prefix_key(catalog, index), entry_end(entry));
	     index++) {
		bill_add(bill, index, 0, changes);
	}
	if (tenant != PREFIX_NONE) {
		key_copy(&end, prefix_key(catalog, tenant));
		key_pass_prefix(&end);
	}
	return end.len > 0 && key_is_below(key_of(&end), entry_end(entry)) ? PREFIX_NONE : tenant;
}

static void
bill_add_write(struct bill *bill, const struct op_write *write)
{
	for (size_t i = 0; i < write->count; i++) {
		const struct lwckv_batch_op *entry = &write->ops[i];
		bool adds = entry->type == LWCKV_BATCH_ADD;
		uint64_t bytes = adds || entry->type == LWCKV_BATCH_PUT
					 ? entry->key_len + RECORD_CHARGE_BYTES +
						   (adds ? COUNTER_BYTES_MAX
							 : iovs_bytes(entry_value(entry)))
					 : 0;
		uint32_t tenant = entry_is_range(entry)
					  ? bill_add_range(bill, entry)
					  : bill_add_key(bill, entry_key(entry), bytes,
							 !entry_is_check(entry));

		bill->tenant = i == 0 || tenant == bill->tenant ? tenant : PREFIX_NONE;
	}
}

/* Returns 0, -EDQUOT, or STEP_BLOCKED if the prefix must be measured first. */
static int
quota_judge(struct lwckv_store *store, const struct usage *usage, uint64_t quota_bytes)
{
	uint64_t most = usage->bytes + usage->added + usage->asked;

	if (usage->asked == 0 || usage->asked > quota_bytes) {
		return usage->asked == 0 ? 0 : -EDQUOT;
	}
	if (!usage->known || (usage->doubtful && spdk_get_ticks() >= usage->rest_ticks)) {
		return STEP_BLOCKED;
	}
	if (usage->bytes + usage->asked <= quota_bytes) {
		return (double)most * 100 <= (double)quota_bytes * QUOTA_SLACK_PERCENT
			       ? 0
			       : STEP_BLOCKED;
	}

	/* No record is larger, so no change has freed more. */
	double largest = store->buffer.large_bytes > 0 ? VALUE_BYTES_MAX
						       : spdk_max(store->manifest.shape.charge_max,
								  store->buffer.charge_max);
	bool certain = (double)usage->changes * largest <
		       (double)(usage->bytes + usage->asked - quota_bytes);

	return certain && (store->clock.stored_ms == 0 || spdk_get_ticks() < usage->rest_ticks)
		       ? -EDQUOT
		       : STEP_BLOCKED;
}

static int
quota_refuse(struct lwckv_store *store, const struct usage *usage, uint32_t index)
{
	const struct catalog *catalog = store_catalog(store);

	store->ops.counts.quota_refusals++;
	return fail(
		-EDQUOT,
		"the key's first %u bytes are a prefix with a quota of %" PRIu64 " bytes. It has "
		"about %" PRIu64 ", and the write counts for %" PRIu64 ": %s",
		catalog->prefixes[index].len, catalog->prefixes[index].quota_bytes, usage->bytes,
		usage->asked,
		usage->asked > catalog->prefixes[index].quota_bytes ? "raise the quota"
								    : "delete some of its keys");
}

/* Returns like quota_judge(), for all of the write's prefixes. */
static int
quota_judge_all(struct lwckv_store *store, const struct bill *bill)
{
	struct quotas *quotas = &store->writers.quotas;
	int verdict = quotas->holds_all ? STEP_BLOCKED : 0;

	for (uint32_t index = bill->first; index != PREFIX_NONE; index = bill->usages[index].next) {
		verdict = bill->usages[index].held ? STEP_BLOCKED : verdict;
	}
	for (uint32_t index = bill->first; index != PREFIX_NONE && verdict == 0;
	     index = bill->usages[index].next) {
		verdict = quota_judge(store, &bill->usages[index],
				      bill->catalog->prefixes[index].quota_bytes);
		if (verdict == -EDQUOT) {
			return quota_refuse(store, &bill->usages[index], index);
		}
		if (verdict == STEP_BLOCKED && STAILQ_EMPTY(&quotas->held) && !quotas->measuring) {
			key_copy(&quotas->wanted, prefix_key(bill->catalog, index));
			quotas->after_writes = store->writers.joined;
		}
	}
	return verdict;
}

static void
quota_decide(struct op *op)
{
	struct quotas *quotas = &op->store->writers.quotas;
	struct bill bill = {quotas->usages, store_catalog(op->store), PREFIX_NONE, PREFIX_NONE};

	bill_add_write(&bill, &op->write);

	int verdict = quota_judge_all(op->store, &bill);

	for (uint32_t index = bill.first; index != PREFIX_NONE; index = bill.usages[index].next) {
		struct usage *usage = &bill.usages[index];

		usage->listed = false;
		usage->added += verdict == 0 ? usage->asked : 0;
		usage->changes =
			spdk_min(usage->changes + (verdict == 0 ? usage->asked_changes : 0),
				 QUOTA_ALL_RECORDS);
	}
	if (verdict == 0) {
		write_enqueue(op);
	} else if (verdict != STEP_BLOCKED) {
		op_finish(op, verdict);
	} else if (bill.tenant != PREFIX_NONE) {
		bill.usages[bill.tenant].held = true;
		STAILQ_INSERT_TAIL(&quotas->held, op, link);
	} else {
		quotas->holds_all = true;
		STAILQ_INSERT_TAIL(&quotas->held, op, link);
	}
}

void
quota_charge(struct op *op)
{
	if (spdk_likely(store_catalog(op->store)->quotas == 0)) {
		write_enqueue(op);
	} else {
		quota_decide(op);
	}
}

static void
quota_decide_again(struct lwckv_store *store)
{
	struct quotas *quotas = &store->writers.quotas;
	struct op_list held = STAILQ_HEAD_INITIALIZER(held);
	struct op *op;

	STAILQ_CONCAT(&held, &quotas->held);
	quotas->holds_all = false;
	for (uint32_t index = 0; index < store_catalog(store)->prefix_count; index++) {
		quotas->usages[index].held = false;
	}
	while ((op = STAILQ_FIRST(&held)) != NULL) {
		STAILQ_REMOVE_HEAD(&held, link);
		quota_charge(op);
	}
}

static uint32_t
quota_wanted_index(struct lwckv_store *store)
{
	return prefixes_below(store_catalog(store), key_of(&store->writers.quotas.wanted));
}

/* While reads fail, writes go on by the last count. */
static void
quota_measured(void *arg, int rc, const struct lwckv_result *result)
{
	struct lwckv_store *store = arg;
	struct quotas *quotas = &store->writers.quotas;
	uint64_t now = spdk_get_ticks();
	uint64_t rest = spdk_max((now - quotas->start_ticks) * QUOTA_REST_FACTOR,
				 spdk_get_ticks_hz() / 1000 * QUOTA_REST_MS_MIN);

	if (!quotas->stale) {
		struct usage *usage = &quotas->usages[quota_wanted_index(store)];

		*usage = (struct usage){true, rc == 0 ? result->size : usage->bytes,
					.doubtful = rc != 0, .rest_ticks = now + rest};
	}
	quotas->measuring = false;
	quota_decide_again(store);
}

void
quota_poll(struct lwckv_store *store)
{
	struct quotas *quotas = &store->writers.quotas;

	if (quotas->measuring || store->writers.left < quotas->after_writes) {
		return;
	}

	uint64_t quota_bytes =
		store_catalog(store)->prefixes[quota_wanted_index(store)].quota_bytes;

	quotas->measuring = true;
	quotas->stale = false;
	quotas->start_ticks = spdk_get_ticks();
	op_spawn(store,
		 &(struct call){estimate_start, false, quota_measured, store, .internal = true,
				.estimate = {{.prefix = quotas->wanted.bytes,
					      .prefix_len = quotas->wanted.len},
					     CENSUS_QUOTA_BLOCKS,
					     CENSUS_QUOTA_ERROR_PERCENT,
					     quota_bytes}});
}

void
quota_note_prefix(struct lwckv_store *store, uint32_t index, int more)
{
	struct quotas *quotas = &store->writers.quotas;
	struct usage *usage = &quotas->usages[index];
	uint32_t later = store_catalog(store)->prefix_count - index - (more >= 0);

	memmove(usage + (more >= 0), usage + (more <= 0), later * sizeof(*usage));
	if (more >= 0) {
		*usage = (struct usage){};
	}
	quotas->stale = true;
	quota_decide_again(store);
}
