/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads a range for a command, page by page. */

#include "resp/server.h"

#define LISTING_ITEMS 1024U
#define LISTING_PAGE_BYTES (256U << 10)

struct reading {
	struct listing listing;
	struct buffer page;
	struct lwckv_item items[LISTING_ITEMS];
};

static struct reading *
reading_of(const struct txn *txn)
{
	return SPDK_CONTAINEROF(txn->calls[txn->listed].listing, struct reading, listing);
}

static void
listing_released(void *arg, int rc, const struct lwckv_result *result)
{
}

void
listing_free(struct txn *txn, struct listing *listing)
{
	if (listing == NULL) {
		return;
	}

	struct reading *reading = SPDK_CONTAINEROF(listing, struct reading, listing);

	/* If this fails, its lease ends it. */
	if (listing->opts.snapshot != 0) {
		lwckv_release_snapshot(txn->conn->listener->channel, listing->opts.snapshot,
				       listing_released, NULL);
	}
	buffer_free(&listing->found.out);
	buffer_free(&reading->page);
	free(reading);
}

static void
listing_end(struct txn *txn, const char *error)
{
	struct reading *reading = reading_of(txn);

	reading->listing.error = reading->listing.error ?: error;
	buffer_free(&reading->page);
	txn->listed++;
	txn_read(txn);
}

static void listing_next(struct txn *txn);
static void listing_hold(struct txn *txn);

static void
listing_held(void *arg, int rc, const struct lwckv_result *result)
{
	if (rc != 0) {
		txn_fail(arg, rc, listing_hold);
		return;
	}
	reading_of(arg)->listing.opts.snapshot = result->snapshot;
	listing_next(arg);
}

/* Snapshots are few, so only what one page cannot answer takes one. */
static void
listing_hold(struct txn *txn)
{
	struct lwckv_snapshot_opts opts;

	lwckv_snapshot_opts_init(&opts, sizeof(opts));
	opts.lease_sec = 30;

	int rc = lwckv_create_snapshot(txn->conn->listener->channel, &opts, listing_held, txn);

	if (rc != 0) {
		txn_fail(txn, rc, listing_hold);
	}
}

static void
listing_take(struct listing *listing, const struct lwckv_item *item)
{
	if (listing->pattern != NULL &&
	    !pattern_matches(listing->pattern, item->key, item->key_len)) {
		return;
	}
	listing->count++;
	if (!listing->only_counts) {
		reply_bulk(&listing->found, item->key, item->key_len);
	}
	if (!listing->opts.keys_only) {
		reply_bulk(&listing->found, item->value, item->value_len);
	}
}

static void
listing_paged(void *arg, int rc, const struct lwckv_result *result)
{
	struct txn *txn = arg;
	struct reading *reading = reading_of(txn);
	struct listing *listing = &reading->listing;

	if (rc == -E2BIG && buffer_reserve(&reading->page, result->size) != NULL) {
		listing_next(txn);
		return;
	}
	if (rc != 0) {
		txn_fail(txn, rc, listing_next);
		return;
	}
	if (listing->wraps && result->count == 0 && listing->opts.after_len > 0) {
		listing->opts.after_len = 0;
		listing_next(txn);
		return;
	}
	listing->more = result->more;

	bool goes_on = result->more && listing->seen + result->count < listing->limit &&
		       !listing->is_loose;

	if (goes_on && listing->opts.snapshot == 0) {
		listing_hold(txn);
		return;
	}
	for (uint32_t i = 0; i < result->count; i++) {
		if (txn_sees(txn, reading->items[i].expires_at_ms)) {
			listing_take(listing, &reading->items[i]);
		}
	}
	if (result->count > 0) {
		const struct lwckv_item *last = &reading->items[result->count - 1];

		memcpy(listing->after, last->key, listing->opts.after_len = last->key_len);
		listing->seen += result->count;
	}
	if (listing->found.out.len > RESP_VALUES_BYTES_MAX || listing->found.out.failed) {
		listing_end(txn, "ERR the reply would be over 64 MiB: use SCAN, or a LIMIT");
	} else if (goes_on && txn->conn->fd >= 0) {
		listing_next(txn);
	} else {
		listing_end(txn, NULL);
	}
}

static void
listing_next(struct txn *txn)
{
	struct reading *reading = reading_of(txn);
	struct listing *listing = &reading->listing;
	int rc = lwckv_scan(txn->conn->listener->channel, reading->items,
			    (uint32_t)spdk_min(listing->limit - listing->seen, LISTING_ITEMS),
			    reading->page.data, reading->page.capacity, &listing->opts,
			    listing_paged, txn);

	if (rc != 0) {
		txn_fail(txn, rc, listing_next);
	}
}

/* Whoever asks for an estimate can do without one. */
static void
listing_estimated(void *arg, int rc, const struct lwckv_result *result)
{
	reading_of(arg)->listing.count = rc == 0 ? (uint64_t)result->number : 0;
	listing_end(arg, NULL);
}

void
listing_start(struct txn *txn)
{
	struct lwckv_channel *channel = txn->conn->listener->channel;
	struct call *call = &txn->calls[txn->listed];
	struct reading *reading = malloc(sizeof(*reading));

	if (reading == NULL) {
		txn_fail(txn, -ENOMEM, listing_start);
		return;
	}

	struct listing *listing = call->listing = &reading->listing;

	reading->page = (struct buffer){};
	*listing = (struct listing){.limit = UINT64_MAX};
	lwckv_scan_opts_init(&listing->opts, sizeof(listing->opts));
	listing->opts.keys_only = true;
	listing->opts.prefix = listing->prefix;
	listing->opts.after = listing->after;
	call->command->lists(txn, call, listing);
	if (txn->conn->entry.time_ms != 0 && listing->opts.end_len == 0) {
		listing->opts.end = g_position_key.data;
		listing->opts.end_len = g_position_key.len;
	}
	if (listing->estimates) {
		if (channel == NULL ||
		    lwckv_estimate(channel, &listing->opts, listing_estimated, txn) != 0) {
			listing_end(txn, NULL);
		}
	} else if (listing->error != NULL || listing->limit == 0) {
		listing_end(txn, NULL);
	} else if (channel == NULL) {
		listing_end(txn, "LOADING the store is not open");
	} else if (buffer_reserve(&reading->page, LISTING_PAGE_BYTES) == NULL) {
		listing_end(txn, "ERR the daemon is out of memory");
	} else {
		listing_next(txn);
	}
}
