/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the keys hold that a write depends on. Most are in the buffer. The others are read while the
 * write still waits for its turn, beside those of other writes, and again only if they may have
 * changed since.
 */

#include "write/entry.h"

static bool
fact_is_for_one_key(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_CHECK || entry->type == LWCKV_BATCH_CHECK_EXISTS ||
	       entry->type == LWCKV_BATCH_ADD;
}

/* Returns false unless the buffer has the key. After damage it holds nothing. */
static bool
fact_take_from_buffer(struct fact *fact, const struct lwckv_batch_op *entry)
{
	struct lwckv_store *store = fact->op->store;
	struct query query = query_newest(entry_key(entry));
	struct finding found;
	int rc = buffer_find(&store->buffer, &query, &found);

	if (rc != 0) {
		fact->entry = rc == -ENOENT ? fact->entry : NULL;
		return false;
	}

	const struct record *record = &found.record;
	bool live = record->kind != RECORD_DELETE &&
		    !erasures_hide(store->manifest.shape.erasures, record);

	fact->entry = NULL;
	if (live && entry->type == LWCKV_BATCH_ADD && record_size(record) <= COUNTER_BYTES_MAX &&
	    record_copy_value(&store->chunks, found.offset, fact->text) != 0) {
		return false;
	}
	fact->entry = entry;
	fact->seen_seq = store->buffer.log.written.seq;
	fact->version = live ? record->seq : 0;
	fact->expires_ms = live ? record->expires_ms : 0;
	fact->size = record_size(record);
	return true;
}

static void
fact_read_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct fact *fact = arg;
	struct op *op = fact->op;
	bool scanned = fact->entry->type == LWCKV_BATCH_CHECK_EMPTY;

	op->store->writers.reads--;
	op->resolving.in_flight--;
	fact->reading = false;
	fact->version = scanned ? result->count > 0 : result->version;
	fact->expires_ms = result->expires_at_ms;
	fact->size = result->size;
	if (rc == 0 || rc == -ENOENT) {
		return;
	}
	/* An earlier write may yet replace what could not be read. */
	fact->entry = NULL;
	if (op->resolving.first_in_line && fact->seen_seq == op->store->buffer.log.written.seq &&
	    op->rc == 0) {
		op->rc = rc;
		snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
	}
}

static void
fact_read(struct fact *fact, const struct lwckv_batch_op *entry)
{
	struct op *op = fact->op;
	struct writers *writers = &op->store->writers;
	struct call call = {get_start,
			    false,
			    fact_read_done,
			    fact,
			    .internal = true,
			    .owner = op,
			    .get = {entry_key(entry), {&fact->value, 1}}};

	fact->entry = entry;
	fact->reading = true;
	fact->seen_seq = op->store->buffer.log.written.seq;
	fact->value =
		(struct iovec){fact->text, entry->type == LWCKV_BATCH_ADD ? COUNTER_BYTES_MAX : 0};
	if (entry->type == LWCKV_BATCH_EXPIRE) {
		fact->value = (struct iovec){writers->values + op->resolving.values_used,
					     writers->values_bytes - op->resolving.values_used};
	} else if (entry->type == LWCKV_BATCH_CHECK_EMPTY) {
		call.start = scan_start;
		call.scan = (struct op_scan){&g_first_policy,
					     {.start = entry->key,
					      .start_len = entry->key_len,
					      .end = entry->end,
					      .end_len = entry->end_len},
					     .item_count = 1};
	}
	writers->reads++;
	op->resolving.in_flight++;
	op_spawn(op->store, &call);
}

bool
write_read_ahead(struct op *op)
{
	const struct op_write *write = &op->write;
	struct resolving *resolving = &op->resolving;
	uint32_t end = spdk_min(resolving->reads + WRITE_FACTS, write->reads);
	const struct lwckv_batch_op *entry = write->ops + resolving->next;

	for (uint32_t read = resolving->reads; read < end; entry++) {
		if (!entry_is_check(entry) && !entry_is_update(entry)) {
			continue;
		}

		struct fact *fact = &resolving->facts[read++ % WRITE_FACTS];

		if (fact->entry == entry || fact->reading || !fact_is_for_one_key(entry) ||
		    fact_take_from_buffer(fact, entry)) {
			continue;
		}
		if (op->store->writers.reads >= WRITERS_READS) {
			return false;
		}
		fact_read(fact, entry);
	}
	return true;
}

/* Given that the buffer has no later version of its key. */
static bool
fact_still_holds(const struct fact *fact)
{
	const struct lwckv_store *store = fact->op->store;

	return fact->seen_seq >= spdk_max(store->buffer.retired_seq, store->writers.range_seq);
}

int
write_find_fact(struct op *op, const struct lwckv_batch_op *entry, const struct fact **found)
{
	struct resolving *resolving = &op->resolving;
	struct fact *fact = &resolving->facts[resolving->reads % WRITE_FACTS];
	struct lwckv_store *store = op->store;

	if (fact->reading) {
		return STEP_BLOCKED;
	}

	bool fresh = fact->entry == entry && fact->seen_seq == store->buffer.log.written.seq;

	if (!fresh &&
	    !(fact_is_for_one_key(entry) && (fact_take_from_buffer(fact, entry) ||
					     (fact->entry == entry && fact_still_holds(fact))))) {
		fact_read(fact, entry);
		write_read_ahead(op);
		return STEP_BLOCKED;
	}
	if (spdk_unlikely(fact->expires_ms != 0)) {
		if (fact->expires_ms <= clock_now(&store->clock)) {
			op->expired_ms = spdk_max(op->expired_ms, fact->expires_ms);
			fact->version = fact->expires_ms = 0;
		} else {
			resolving->valid_until_ms =
				spdk_min(resolving->valid_until_ms ?: UINT64_MAX, fact->expires_ms);
		}
	}
	*found = fact;
	return 0;
}
