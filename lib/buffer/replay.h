/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Rebuilds the buffer from PM. Records up to the mark must all be there. Above it, the longest
 * gapless prefix of whole batches is kept, and the rest is erased before any new write.
 */

#ifndef LWCKV_BUFFER_REPLAY_H
#define LWCKV_BUFFER_REPLAY_H

#include "buffer/buffer.h"

/* The mark on the medium can be one sync behind the one that writers were held to. */
#define REPLAY_SEQ_WINDOW (2ULL * BUFFER_SEQ_WINDOW)

/* What the manifest knows of PM. */
struct replay_facts {
	struct pm_mark mark;
	uint64_t retired_records;
	/* Of the runs below the horizon, only these, in ascending order, are not retired. */
	uint64_t run_horizon;
	const uint64_t *runs;
	uint32_t run_count;
	/* Go on if records up to the mark are missing. */
	bool accept_loss;
};

struct replay_chunk {
	uint64_t run_id;
	uint32_t ordinal;
	uint32_t chunk;
};

/* A place in a run. */
struct replay_place {
	uint32_t chunk;
	uint32_t used_bytes;
};

struct replay {
	struct buffer *buffer;
	struct replay_facts facts;
	struct replay_chunk *found;
	struct record_tail *runs;
	uint32_t run_count;

	/* The walk through all runs that is in progress. */
	uint32_t run_index;
	struct replay_place place;
	struct run *run;

	/* For each sequence number above the mark: a record has it; that record ends a batch. */
	uint8_t *seen;
	uint64_t records_to_mark;
	uint64_t records_lost;
	/* The last record that is kept. */
	struct pm_mark end;
};

/* Finds and claims the chunks of the runs that are not retired. */
int replay_init(struct replay *replay, struct buffer *buffer, const struct replay_facts *facts,
		struct arena *arena);

/* Steps, in this order. The first writes nothing; the second needs the chunk pool started. */
int replay_survey(struct replay *replay);
int replay_index(struct replay *replay);

#endif
