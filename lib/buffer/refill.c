/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/refill.h"

#include "util/crc.h"

int
refill_init(struct refill *refill, struct buffer *buffer, const struct replay_facts *facts,
	    struct arena *arena)
{
	*refill = (struct refill){buffer, *facts,
				  .mask = spdk_align32pow2(2 * buffer->pool.runs.count) - 1};
	ARENA_ARRAY(arena, refill->tails, refill->mask + 1);
	chunk_pool_start(buffer->chunks, 0);
	return arena->rc;
}

int
refill_take(void *arg, const struct log_entry *entry)
{
	struct refill *refill = arg;
	struct buffer *buffer = refill->buffer;
	const struct record *record = entry->record;
	enum chunk_kind kind = entry->copy_rank != 0 ? CHUNK_COPIES : CHUNK_RECORDS;
	uint32_t slot = crc_word(0, entry->run_id) & refill->mask;

	while (refill->tails[slot].run_id != 0 && refill->tails[slot].run_id != entry->run_id) {
		slot = (slot + 1) & refill->mask;
	}

	struct record_tail *tail = &refill->tails[slot];

	if (tail->run_id == 0 && !replay_wants_run(&refill->facts, entry->run_id, kind)) {
		return 0;
	}
	refill->count += tail->run_id == 0;
	if (refill->count > buffer->pool.runs.count ||
	    buffer->chunks->free < (record_span(record) >> buffer->chunks->shift) + 2) {
		return fail(-EBADMSG, "the log holds more than the buffer can have had");
	}
	if (tail->run_id == 0) {
		record_tail_init(tail, buffer->chunks, kind, entry->run_id, entry->copy_rank);
	}
	record_append(tail, buffer->chunks, buffer->staging, record, entry->value.iov,
		      entry->value.count);
	return 0;
}

void
refill_end(struct refill *refill)
{
	chunk_pool_forget(refill->buffer->chunks);
}
