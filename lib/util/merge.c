/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/merge.h"

#include "util/flow.h"

/* Starting a source costs a search, so one call starts only so many. */
#define MERGE_STARTS_MAX 64

static inline bool
merge_before(const struct merge *merge, const struct source *a, const struct source *b)
{
	int order = key_compare(a->record.key, b->record.key);

	if (spdk_likely(order != 0)) {
		return (order < 0) != merge->reverse;
	}
	return a->record.seq != b->record.seq ? a->record.seq > b->record.seq : a->rank > b->rank;
}

static void
merge_sift_down(struct merge *merge)
{
	struct source **heap = merge->sources;
	struct source *moving = heap[0];
	uint32_t at = 0;

	for (uint32_t child = 1; child < merge->ready; child = 2 * at + 1) {
		if (child + 1 < merge->ready) {
			child += merge_before(merge, heap[child + 1], heap[child]);
		}
		if (!merge_before(merge, heap[child], moving)) {
			break;
		}
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = moving;
}

static void
merge_push(struct merge *merge, struct source *source)
{
	struct source **heap = merge->sources;
	uint32_t at = merge->ready++;

	while (at > 0 && merge_before(merge, source, heap[(at - 1) / 2])) {
		heap[at] = heap[(at - 1) / 2];
		at = (at - 1) / 2;
	}
	heap[at] = source;
}

/* Goes on past a blocked source, so that their first reads are in flight together. */
static int
merge_start_sources(struct merge *merge)
{
	uint32_t started = 0;

	for (uint32_t at = merge->ready; at < merge->count && started < MERGE_STARTS_MAX;) {
		struct source *source = merge->sources[at];
		int rc = source->advance(source);

		if (rc == STEP_BLOCKED) {
			at++;
			continue;
		}
		if (rc < 0) {
			return rc;
		}
		started++;
		if (rc == SOURCE_END) {
			merge->sources[at] = merge->sources[--merge->count];
		} else {
			merge->sources[at++] = merge->sources[merge->ready];
			merge_push(merge, source);
		}
	}
	return merge->ready < merge->count ? STEP_BLOCKED : 0;
}

void
merge_init(struct merge *merge, struct source **array)
{
	merge->sources = array;
	merge->ready = 0;
	merge->count = 0;
	merge->top_consumed = merge->reverse = false;
	merge->previous.len = 0;
}

void
merge_add(struct merge *merge, struct source *source)
{
	merge->sources[merge->count++] = source;
}

int
merge_peek(struct merge *merge, struct source **top)
{
	int rc = 0;

	if (merge->top_consumed) {
		rc = merge->sources[0]->advance(merge->sources[0]);
		if (rc < 0) {
			return rc;
		}
		if (rc == SOURCE_END) {
			merge->sources[0] = merge->sources[--merge->ready];
			merge->count--;
		}
		merge_sift_down(merge);
		merge->top_consumed = false;
	} else if (merge->ready < merge->count) {
		rc = merge_start_sources(merge);
		if (rc < 0) {
			return rc;
		}
	}
	if (merge->ready == 0) {
		return SOURCE_END;
	}
	*top = merge->sources[0];
	merge->first_of_key = !key_equal((*top)->record.key, key_of(&merge->previous));
	/* It may have waited here for as long as the merge has run. */
	return (*top)->recheck != NULL ? (*top)->recheck(*top) : 0;
}

void
merge_consume(struct merge *merge)
{
	const struct record *record = &merge->sources[0]->record;

	if (merge->first_of_key) {
		key_copy(&merge->previous, record->key);
	}
	merge->newer_seq = record->seq;
	merge->top_consumed = true;
}
