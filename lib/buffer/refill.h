/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lays the log's records out in a blank buffer, each in its run as before, and leaves out those of
 * retired runs. Recovery then goes on as if the buffer had been persistent.
 */

#ifndef LWCKV_BUFFER_REFILL_H
#define LWCKV_BUFFER_REFILL_H

#include "buffer/replay.h"

struct refill {
	struct buffer *buffer;
	struct replay_facts facts;
	/* A hash table by the run's id, which is never 0. */
	struct record_tail *tails;
	uint32_t mask;
	uint32_t count;
};

int refill_init(struct refill *refill, struct buffer *buffer, const struct replay_facts *facts,
		struct arena *arena);

int refill_take(void *refill, const struct log_entry *entry);

/* Leaves the chunks for replay_init() to claim. */
void refill_end(struct refill *refill);

#endif
