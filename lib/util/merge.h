/* SPDX-License-Identifier: BSD-3-Clause */

/* The one iterator interface, and the merge of many iterators into key order. */

#ifndef LWCKV_UTIL_MERGE_H
#define LWCKV_UTIL_MERGE_H

#include "util/key.h"

#define SOURCE_END 1

/* Sorted records. A new source stands before its first. */
struct source {
	/* Valid until the next advance. */
	struct record record;
	/* Returns 0, SOURCE_END, an error, or STEP_BLOCKED: call again after the flow's I/O. */
	int (*advance)(struct source *source);
	/* Checks the current record's value, and copies it unless `to` is NULL. */
	int (*copy_value)(struct source *source, void *to);
	/* Checks the current record again, if its key lies in PM and may change. Else NULL. */
	int (*recheck)(struct source *source);
	/* Collection writes a version again, with a new pointer. Of the two, the higher rank
	 * counts. */
	uint32_t rank;
};

struct merge {
	/* A heap of `ready` sources, then those that must advance before they join it. */
	struct source **sources;
	uint32_t ready;
	uint32_t count;
	bool top_consumed;
	/* Keys descend, in the sources too. The caller may set it before it adds any. */
	bool reverse;
	/* Whether the current record is the newest of its key; if not, the version before it. */
	bool first_of_key;
	uint64_t newer_seq;
	/* The key of the record consumed last. */
	struct key_buf previous;
};

/* The array has room for every source that will be added. */
void merge_init(struct merge *merge, struct source **array);

/* Sources are added before the first peek. */
void merge_add(struct merge *merge, struct source *source);

/* Gives the source with the least record. Returns like advance(). It may be called repeatedly. */
int merge_peek(struct merge *merge, struct source **top);

void merge_consume(struct merge *merge);

#endif
