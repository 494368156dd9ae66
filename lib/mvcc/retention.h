/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one rule of which versions survive a flush, a merge, a copy or a collection. A version is
 * kept while it is its key's newest, or while a reader's view lies between it and what replaces it.
 * A tombstone that is kept so is dropped all the same once it has nothing left to hide, unless it
 * is later than a bookmark. A record that has expired for all who can see it becomes a tombstone.
 *
 * The list of range tombstones has an end, so it may be purged under an older reader. Each version
 * that is kept for that reader then gets a tombstone of its own.
 */

#ifndef LWCKV_MVCC_RETENTION_H
#define LWCKV_MVCC_RETENTION_H

#include "manifest/erasure.h"
#include "manifest/loss.h"
#include "mvcc/views.h"

/* A copy, so that a worker can use it. A later view sees only newest versions, which stay anyway.
 */
struct retention {
	struct views views;
	/* The range tombstones that are durable. Up to `erased_seq`, no reader is older than they.
	 */
	struct erasures *erasures;
	uint64_t erased_seq;
	/* The output needs none up to this one. */
	uint64_t purged_seq;
	uint64_t time_ms;
	/* The oldest, or UINT64_MAX. */
	uint64_t bookmark;
	/* The output replaces all older versions of its keys: none lies in a table below it. */
	bool bottom;
	/* Lost ranges, or NULL. In one, a tombstone is what tells an absent key from a lost one. */
	const struct losses *losses[2];
};

/* Takes the views, and the range tombstones up to `durable_seq`, of which a purge is for those up
 * to `purge_seq`. `erasures` must be set. */
static inline void
retention_take(struct retention *rule, const struct views *views, const struct erasures *erasures,
	       uint64_t durable_seq, uint64_t purge_seq)
{
	uint64_t erased_seq = spdk_min(durable_seq, views_oldest(views));

	*rule = (struct retention){*views, rule->erasures, erased_seq,
				   spdk_max(erased_seq, purge_seq), .bookmark = UINT64_MAX};
	if (rule->erasures->count + erasures->count > 0) {
		erasures_select(rule->erasures, erasures, 0, durable_seq);
	}
}

static inline bool
retention_is_lost(const struct retention *rule, struct key key)
{
	return (rule->losses[0] != NULL && losses_hide(rule->losses[0], key, 0)) ||
	       (rule->losses[1] != NULL && losses_hide(rule->losses[1], key, 0));
}

static inline bool
retention_has_expired(const struct retention *rule, const struct record *record)
{
	return record_has_expired(record, rule->time_ms) &&
	       record_has_expired(record, views_earliest(&rule->views, record->seq, rule->time_ms));
}

static inline bool
retention_is_tombstone(const struct retention *rule, const struct record *record)
{
	return record->kind == RECORD_DELETE || retention_has_expired(rule, record);
}

/* `newer_seq` is the next version of the record's key, or UINT64_MAX. */
static inline bool
retention_keeps(const struct retention *rule, const struct record *record, uint64_t newer_seq)
{
	uint64_t replaced_seq =
		spdk_min(newer_seq, erasures_around(rule->erasures, record->key, record->seq).next);

	if (replaced_seq != UINT64_MAX && views_before(&rule->views, replaced_seq) < record->seq) {
		return false;
	}
	return !retention_is_tombstone(rule, record) || !rule->bottom ||
	       views_oldest(&rule->views) < record->seq || rule->bookmark < record->seq ||
	       retention_is_lost(rule, record->key);
}

/* For a version that is kept below the one at `kept_seq`: that of the tombstone which it needs
 * between them, or 0. */
static inline uint64_t
retention_tombstone_for(const struct retention *rule, const struct record *record,
			uint64_t kept_seq)
{
	if (spdk_likely(rule->purged_seq == rule->erased_seq) ||
	    retention_is_tombstone(rule, record)) {
		return 0;
	}

	uint64_t seq = erasures_around(rule->erasures, record->key, record->seq).next;

	return seq <= rule->purged_seq && seq < kept_seq ? seq : 0;
}

#endif
