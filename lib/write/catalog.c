/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations on prefix policies and bookmarks. A change holds at once, and a commit stores it.
 */

#include "write/write.h"

static int
catalog_await_commit(struct flow *flow)
{
	struct op *op = op_of(flow);

	return op->store->sched.shop.committer.stored_changes >= op->catalog_changes
		       ? STEP_NEXT
		       : health_check(&op->store->health) ?: STEP_BLOCKED;
}

static int
catalog_store(struct op *op)
{
	static const struct step steps[] = {{"wait for the commit", catalog_await_commit}, {}};

	op->catalog_changes = commit_note_catalog(&op->store->sched.shop.committer);
	flow_start(&op->flow, &op->store->queue, steps, op_flow_done);
	return 0;
}

int
prefix_set_start(struct op *op, const struct call *call)
{
	const struct lwckv_prefix *wanted = &call->prefix;
	struct lwckv_store *store = op->store;
	struct catalog *catalog = store_catalog(store);
	struct key key = wanted->prefix_len > 0
				 ? (struct key){wanted->prefix, (uint32_t)wanted->prefix_len}
				 : KEY_LOWEST;
	uint32_t bytes_max = store_device_count(store) > 0 ? PREFIXES_BYTES : PREFIXES_BYTES_ALONE;
	uint32_t before = catalog->prefix_count;

	if (!prefixes_set(catalog, key, wanted->quota_bytes, wanted->default_ttl_ms, bytes_max)) {
		return fail(-E2BIG,
			    "the prefixes of store '%s' would be over the limit of %u bytes, which "
			    "counts %u for each besides its own: remove one",
			    store->opts.name, bytes_max, PREFIX_BYTES);
	}
	if (catalog->prefix_count != before || wanted->quota_bytes + wanted->default_ttl_ms != 0) {
		quota_note_prefix(store, prefixes_below(catalog, key),
				  (int)catalog->prefix_count - (int)before);
	}
	return catalog_store(op);
}

int
prefix_list_start(struct op *op, const struct call *call)
{
	const struct catalog *catalog = store_catalog(op->store);
	const struct op_list_args *list = &call->list;
	struct lwckv_prefix *prefixes = list->array;

	if (catalog->prefix_count > list->count || catalog->key_bytes > list->buffer_bytes) {
		return fail(-E2BIG,
			    "the store has %u prefixes of %u bytes, and there is no room for all",
			    catalog->prefix_count, catalog->key_bytes);
	}
	memcpy(list->buffer, catalog->keys, catalog->key_bytes);
	for (const struct prefix *prefix = catalog->prefixes;
	     prefix < catalog->prefixes + catalog->prefix_count; prefix++) {
		prefixes[op->result.count++] =
			(struct lwckv_prefix){list->buffer + prefix->offset, prefix->len,
					      prefix->quota_bytes, prefix->ttl_ms};
	}
	op_finish(op, 0);
	return 0;
}

/* A crash must not take back what the bookmark stands for. Its snapshot keeps the tombstones
 * meanwhile.
 */
static int
bookmark_await_log(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	struct view view;
	int rc = health_check(&store->health)
			 ?: snapshot_use(&store->mvcc, op->result.snapshot, &view);

	if (rc != 0 || store->buffer.log.durable.seq < op->result.version) {
		log_want(&store->buffer.log, op->result.version);
		return rc ?: STEP_BLOCKED;
	}
	/* All that a store holds has changed since it was empty. */
	if (op->result.version != 0) {
		bookmarks_add(store_catalog(store), op->result.version);
	}
	op->catalog_changes = commit_note_catalog(&store->sched.shop.committer);
	return STEP_NEXT;
}

int
bookmark_create_start(struct op *op, const struct call *call)
{
	static const struct step steps[] = {
		{"make its version durable", bookmark_await_log},
		{"wait for the commit", catalog_await_commit},
		{},
	};
	struct view view;
	int rc = snapshot_use(&op->store->mvcc, call->number, &view);

	if (rc == 0) {
		op->result.version = view.seq;
		op->result.snapshot = call->number;
		flow_start(&op->flow, &op->store->queue, steps, op_flow_done);
	}
	return rc;
}

int
bookmark_drop_start(struct op *op, const struct call *call)
{
	if (bookmarks_drop(store_catalog(op->store), call->number)) {
		return catalog_store(op);
	}
	return fail(-ENOENT, "store '%s' has no bookmark at version %" PRIu64, op->store->opts.name,
		    call->number);
}

int
bookmark_list_start(struct op *op, const struct call *call)
{
	const struct catalog *catalog = store_catalog(op->store);

	op->result.count = catalog->bookmark_count;
	memcpy(call->list.array, catalog->bookmarks, op->result.count * sizeof(uint64_t));
	op_finish(op, 0);
	return 0;
}
