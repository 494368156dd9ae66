/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A scan goes through the key space in slices. Each lies within one partition and one table of each
 * level, and the same range tombstones cover all of it. It holds only that slice's runs and
 * segments. Its view keeps the versions that it sees from being dropped in the slices ahead.
 */

#ifndef LWCKV_READ_SLICE_H
#define LWCKV_READ_SLICE_H

#include "store/store.h"

struct slice_cursor {
	struct reverse_cursor cursor;
	uint32_t level;
};

struct slice {
	struct lwckv_store *store;
	struct flow *flow;
	uint64_t view;
	uint64_t time_ms;
	/* Not 0: only later versions are wanted, tombstones too. */
	uint64_t since;
	bool reverse;
	/* It reads everything, for a verify. */
	bool thorough;
	/* Hears of keys that are lost or damaged, like a cursor_loss_fn. */
	int (*on_loss)(struct slice *slice, struct key lower, struct key upper, int rc);
	/* That never ends the slice. */
	bool passes_losses;
	/* The scan has met keys that it could not read, and so cannot tell that a range is empty.
	 */
	bool incomplete;
	/* What the reader may still take. */
	uint32_t items;
	size_t bytes;
	/* Counts the scan's slices that have had sources. */
	uint32_t number;

	bool open;
	struct bounds bounds;
	/* It lies in a void, and so has no sources; the last time of expiry that made that. */
	bool is_void;
	uint64_t void_ms;
	/* Earlier versions are deleted. */
	uint64_t erased_seq;
	/* The latest version that a segment may have had in what it could not give, or 0. */
	uint64_t damaged_seq;
	struct merge merge;
	struct value_reader reader;

	struct source **sources;
	struct run **runs;
	uint32_t run_count;
	struct pmtable_cursor *pmtable_cursors;
	/* A sorted copy of the leaf. */
	struct pmtable leaf;
	struct pmtable_builder leaf_builder;
	struct slice_cursor *cursors;
	uint32_t cursor_count;
};

void slice_init(struct slice *slice, struct lwckv_store *store, struct arena *arena);

/* Opens the first slice of these keys, or in reverse the last. Unless it is blocked, close it. */
int slice_open(struct slice *slice, const struct bounds *keys);

/* The flow must have no I/O in flight. */
void slice_close(struct slice *slice);

/* Tells `on_loss` of a key whose value has failed. */
int slice_lose_key(struct slice *slice, struct key key, int rc);

/* The same of the whole slice, if the error is damage to an index or a key in PM. */
int slice_lose_all(struct slice *slice, int rc);

/* Whether a key that the merge gives has not left the slice yet. */
static inline bool
slice_holds(const struct slice *slice, struct key key)
{
	return slice->reverse ? key_compare(key, key_of(&slice->bounds.lower)) >= 0
			      : key_is_below(key, key_of(&slice->bounds.upper));
}

#endif
