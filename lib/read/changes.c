/* SPDX-License-Identifier: BSD-3-Clause */

/* What has changed since a bookmark, besides the records that a scan gives. */

#include "read/read.h"

SPDK_STATIC_ASSERT(LWCKV_DELETED_RANGES_MAX >= ERASURES_BYTES / ERASURE_BYTES + SWATHS_MAX &&
			   LWCKV_DELETED_RANGES_BYTES >=
				   ERASURES_BYTES + 2 * SWATHS_MAX * SWATH_KEY_BYTES,
		   "they are enough");

int
changes_check(const struct lwckv_store *store, uint64_t since)
{
	if (since > store->buffer.log.written.seq) {
		return fail(-ESTALE, "store '%s' has not come to version %" PRIu64 " yet",
			    store->opts.name, since);
	}
	if (since != 0 && since < bookmarks_oldest(store_catalog(store))) {
		return fail(
			-ESTALE,
			"store '%s' has no bookmark at version %" PRIu64 " or before: it was "
			"dropped for newer ones, to make room or after lost writes. Start again "
			"from a full copy",
			store->opts.name, since);
	}
	return 0;
}

static const void *
changes_keep(struct op_list_args *list, struct key key)
{
	list->buffer += key.len;
	list->buffer_bytes -= key.len;
	return memcpy(list->buffer - key.len, key.bytes, key.len);
}

/* A bound that no key can reach becomes none. */
static int
changes_add_range(struct op *op, struct op_list_args *list, struct key lower, struct key upper)
{
	struct lwckv_range *range = (struct lwckv_range *)list->array + op->result.count;
	struct key_buf end;

	key_copy(&end, upper);
	key_shorten_bound(&end);
	if (op->result.count == list->count || lower.len + end.len > list->buffer_bytes) {
		return fail(-E2BIG, "the array or the buffer is too small for the deleted ranges");
	}
	*range = (struct lwckv_range){changes_keep(list, lower), lower.len, NULL, end.len};
	range->end = changes_keep(list, key_of(&end));
	op->result.count++;
	return 0;
}

int
deleted_ranges_start(struct op *op, const struct call *call)
{
	const struct catalog *catalog = store_catalog(op->store);
	const struct erasures *erasures = op->store->manifest.shape.erasures;
	struct op_list_args list = call->list;
	/* An empty copy has nothing to delete. */
	uint64_t since = list.since ?: UINT64_MAX;
	int rc = changes_check(op->store, list.since);

	for (const struct swath *swath = catalog->swaths;
	     rc == 0 && swath < catalog->swaths + catalog->swath_count; swath++) {
		if (swath->seq > since) {
			rc = changes_add_range(op, &list, swath_key(&swath->lower),
					       swath_key(&swath->upper));
		}
	}
	for (const struct erasure *range = erasures->ranges;
	     rc == 0 && range < erasures->ranges + erasures->count; range++) {
		if (range->seq > since) {
			rc = changes_add_range(op, &list, range->lower, range->upper);
		}
	}
	op_finish(op, rc);
	return 0;
}
