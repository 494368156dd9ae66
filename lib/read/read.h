/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations that read: gets, scans and verifies, and the snapshots that they read at. */

#ifndef LWCKV_READ_READ_H
#define LWCKV_READ_READ_H

#include "store/op.h"

/* Each is the `start` of a call. */
int get_start(struct op *op, const struct call *call);
int multi_get_start(struct op *op, const struct call *call);
int scan_start(struct op *op, const struct call *call);
int snapshot_create_start(struct op *op, const struct call *call);
int snapshot_release_start(struct op *op, const struct call *call);
int snapshot_list_start(struct op *op, const struct call *call);
int estimate_start(struct op *op, const struct call *call);
int deleted_ranges_start(struct op *op, const struct call *call);
int zones_list(struct op *op, const struct call *call);

/* What a scan does with its records: a page; a page that goes past damage; a verify; a count of 1
 * if there is any. */
extern const struct scan_policy g_page_policy, g_gaps_policy, g_verify_policy, g_first_policy;

/* Gives the store's readers room for so many scans at a time, and one verify. */
void readers_init(struct lwckv_store *store, uint32_t scans, struct arena *arena);

/* And for two estimates. */
void census_init(struct lwckv_store *store, struct arena *arena);

/* Fails with -ESTALE unless the store can tell all changes since the version, or that is 0. */
int changes_check(const struct lwckv_store *store, uint64_t since);

/* The keys that the options select. An empty bound is none. */
void scan_bounds(const struct lwckv_scan_opts *opts, struct key_buf *lower, struct key_buf *upper);

/* On a channel's own thread: answers a get if it can; counts such gets, before their callbacks. */
bool peek_get(struct lwckv_channel *channel, const struct get_args *args,
	      struct lwckv_result *result);
/* The same, but leaves the value in the channel's `peeked`. */
bool peek_value(struct lwckv_channel *channel, struct key key, size_t bytes_max,
		struct lwckv_result *result);
void peek_report(struct lwckv_channel *channel);

/* On the store's thread: in each poll while it serves; until it returns true, before the memory
 * goes. */
void peek_poll(struct lwckv_store *store);
bool peek_stop(struct lwckv_store *store);

#endif
