/* SPDX-License-Identifier: BSD-3-Clause */

/* Goes through the records that a view sees, for a page or for a verify. */

#ifndef LWCKV_READ_SCAN_H
#define LWCKV_READ_SCAN_H

#include "read/read.h"
#include "read/trail.h"

/* More than the longest value has. */
#define SCAN_PIECES (VALUE_PIECES_MAX + 512U)
#define SCAN_READS 32U
#define SCAN_KEYS_BYTES (32U << 10)

/* What is done with them. */
struct scan_policy {
	/* It reads everything, one at a time, with a new view for each slice. */
	bool thorough;
	/* A put, or with `since` any record. It may set the result's `more`, or return STEP_AGAIN:
	 * first fetch what it has asked for. */
	int (*on_record)(struct op *op, struct source *source);
	int (*on_loss)(struct slice *slice, struct key lower, struct key upper, int rc);
	void (*on_damage)(struct fetch *fetch, uint32_t tag, int rc);
	/* After the values that were asked for have been fetched. */
	void (*on_fetched)(struct op *op);
	/* Before each turn. Returns 0, STEP_BLOCKED or an error. */
	int (*on_turn)(struct op *op, uint64_t work_bytes);
	/* The slice's sources have failed. Returns 0 to go on after it. */
	int (*on_error)(struct op *op, int rc);
};

struct scan {
	const struct scan_policy *policy;
	/* What is left. */
	struct bounds keys;
	struct slice slice;
	struct trail trail;
	/* A verify had no room for a range, so it ends before that, with more to come. */
	bool cut_short;
	bool has_view;
	enum {
		SCAN_MERGING,
		SCAN_FETCHING,
		SCAN_ENDING_SLICE
	} phase;
	/* The version of the current key that the view sees has gone by. */
	bool key_decided;
	/* The folder that it has given last, if it is still in that; its records since. */
	struct key_buf folder;
	uint32_t folder_records;
	/* Of this turn, and what all the records so far count for. */
	uint64_t work_bytes;
	uint64_t seen_charge;
	/* The error that ends it, once the values before that are fetched. Its cause is the flow's.
	 */
	int rc;

	struct fetch fetch;
	struct iovec page;
	struct fetch_piece pieces[SCAN_PIECES];
	struct fetch_read reads[SCAN_READS];
	uint8_t pointer[POINTER_BYTES_MAX];
	/* For a verify: the keys of the values that are being fetched, and those of this turn. */
	uint64_t large_bytes;
	uint32_t key_bytes;
	uint8_t fetched_keys[SCAN_KEYS_BYTES];
};

/* Asks for the pieces of the source's large value. Returns STEP_AGAIN if there is no room yet. */
int scan_fetch_value(struct scan *scan, struct source *source, int64_t to, uint32_t tag);

/* The folder that a key of the scan lies in, or the empty key. */
struct key scan_folder(const struct lwckv_scan_opts *opts, struct key key);

/* Keeps the error, with the current cause. */
void scan_fail(struct op *op, int rc);

#endif
