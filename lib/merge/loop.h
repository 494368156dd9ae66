/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The merge loop: takes records from sorted inputs, asks the retention rule about each version, and
 * gives it to a sink. Every job that goes through records uses it.
 */

#ifndef LWCKV_MERGE_LOOP_H
#define LWCKV_MERGE_LOOP_H

#include "mvcc/retention.h"
#include "util/flow.h"
#include "util/merge.h"

/* What a record counts for against a budget, besides the value that a sink adds to `work_bytes`. */
#define LOOP_RECORD_BYTES 256U

struct loop {
	struct merge inputs;
	struct retention retention;
	/* The version of the present key that was kept last, or UINT64_MAX. */
	uint64_t kept_seq;
	/* That is a tombstone which was added for the present record. */
	bool added;
	struct source tombstone;
	/* Of this turn. */
	uint32_t work_bytes;
};

/*
 * Each returns 0 once it has done its part. Any other result, such as STEP_BLOCKED, ends the turn,
 * and the next turn comes to the same record again.
 */
struct loop_sink {
	/* May be NULL. Before the newest version of a key is judged. */
	int (*on_key)(void *arg, const struct record *record);
	int (*on_keep)(void *arg, struct source *source);
	/* May be NULL. */
	void (*on_drop)(void *arg, struct source *source);
	/* After the last record. Its result is the turn's. */
	int (*on_end)(void *arg);
};

static inline int
loop_copy_nothing(struct source *source, void *to)
{
	return 0;
}

static inline struct source *
loop_tombstone(struct loop *loop, struct key key, uint64_t seq)
{
	loop->tombstone = (struct source){.record = {key, seq, .kind = RECORD_DELETE},
					  .copy_value = loop_copy_nothing};
	return &loop->tombstone;
}

static inline __attribute__((always_inline)) int
loop_keep(struct loop *loop, const struct loop_sink *sink, void *arg, struct source *source)
{
	const struct record *record = &source->record;
	uint64_t seq = retention_tombstone_for(&loop->retention, record, loop->kept_seq);
	bool expired = retention_has_expired(&loop->retention, record);
	bool first_of_key = loop->inputs.first_of_key;
	int rc;

	if (spdk_unlikely(seq != 0)) {
		rc = sink->on_keep(arg, loop_tombstone(loop, record->key, seq));
		if (rc != 0) {
			return rc;
		}
		loop->kept_seq = seq;
		loop->added = true;
	}
	loop->inputs.first_of_key &= !loop->added;
	rc = sink->on_keep(arg, expired ? loop_tombstone(loop, record->key, record->seq) : source);
	loop->inputs.first_of_key = first_of_key;
	if (rc == 0 && expired && sink->on_drop != NULL) {
		sink->on_drop(arg, source);
	}
	if (rc == 0) {
		loop->kept_seq = source->record.seq;
		loop->added = false;
	}
	return rc;
}

/* Merges up to `budget_bytes` of input, and then returns STEP_YIELD. Inlined with a constant sink.
 */
static inline __attribute__((always_inline)) int
loop_run(struct loop *loop, const struct loop_sink *sink, void *arg, uint32_t budget_bytes)
{
	struct merge *inputs = &loop->inputs;
	struct source *source;

	for (loop->work_bytes = 0; loop->work_bytes < budget_bytes;
	     loop->work_bytes += LOOP_RECORD_BYTES) {
		int rc = merge_peek(inputs, &source);

		if (rc != 0) {
			return rc == SOURCE_END ? sink->on_end(arg) : rc;
		}
		if (inputs->first_of_key && !loop->added) {
			loop->kept_seq = UINT64_MAX;
			if (sink->on_key != NULL &&
			    (rc = sink->on_key(arg, &source->record)) != 0) {
				return rc;
			}
		}
		if (retention_keeps(&loop->retention, &source->record,
				    inputs->first_of_key ? UINT64_MAX : inputs->newer_seq)) {
			rc = loop_keep(loop, sink, arg, source);
		} else if (sink->on_drop != NULL) {
			sink->on_drop(arg, source);
		}
		if (rc != 0) {
			return rc;
		}
		merge_consume(inputs);
	}
	return STEP_YIELD;
}

#endif
