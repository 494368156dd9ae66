/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How far the collection of one value table has come. A survey reads its keys. Then, a few level-1
 * tables at a time, a job asks the device's tree about each, moves the live values in key order,
 * and adds a segment with their new pointers. It has those tables, so no flush makes the answers
 * stale. PM takes no part: a table is collected only once PM has no pointer into it.
 */

#ifndef LWCKV_VALUE_COLLECTION_H
#define LWCKV_VALUE_COLLECTION_H

#include "value/survey.h"

struct collection {
	bool active;
	struct survey survey;
	/* Not 0: this segment could not say where the key's value is, so it is to be rewritten. */
	uint64_t damaged_segment_id;
	struct key_buf damaged_key;
};

#endif
