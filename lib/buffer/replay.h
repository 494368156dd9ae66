/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Rebuilds the buffer from PM. Records up to the mark must all be there. Whole PMTables stand for
 * theirs, so that only unsealed records are read. Above the mark, the longest
 * gapless prefix of whole batches is kept, and the rest is erased before any new write.
 */

#ifndef LWCKV_BUFFER_REPLAY_H
#define LWCKV_BUFFER_REPLAY_H

#include "buffer/buffer.h"
#include "manifest/edit.h"

/* The mark on the medium can be one sync behind the one that writers were held to. */
#define REPLAY_SEQ_WINDOW (2ULL * LOG_SEQ_WINDOW)

/* What the manifest knows of PM. */
struct replay_facts {
	struct pm_mark mark;
	uint64_t retired_records;
	/* The manifest has the range tombstones up to this one. */
	uint64_t committed_seq;
	/* Of the runs below the horizon, only these are not retired. Copies count only if they are
	 * here. */
	uint64_t run_horizon;
	uint64_t *runs;
	uint32_t run_count;
	/* Read every record, and go on if records up to the mark are missing. */
	bool accept_loss;
};

struct replay_chunk {
	uint64_t run_id;
	/* UINT32_MAX for an index chunk. */
	uint32_t ordinal;
	uint32_t chunk;
};

struct replay_run {
	struct record_tail tail;
	/* Those that are kept, newest first. */
	struct pmtable *pmtables;
	uint32_t pmtable_count;
	/* Its index chunks, in the replay's `found`. */
	uint32_t first_index;
	uint32_t index_count;
	/* After the records that its PMTables stand for. */
	struct record_place sealed_end;
};

struct replay {
	struct buffer *buffer;
	struct replay_facts facts;
	struct replay_chunk *found;
	struct replay_run *runs;
	uint32_t run_count;
	/* For each page of PM: it belongs to a PMTable that is kept. */
	uint8_t *pages_taken;
	/* The pages of PMTables that must never be taken, and are erased. */
	uint32_t *headers;
	uint32_t header_count;

	/* The walk through all runs that is in progress. */
	uint32_t run_index;
	struct record_place place;
	struct run *run;
	struct key previous;
	bool walking;
	uint64_t walked;

	/* For each sequence number above the mark: a record has it; that record ends a batch. */
	uint8_t *seen;
	/* Of all labels, free ones too. */
	uint64_t newest_generation;
	uint64_t records_to_mark;
	uint64_t records_sealed;
	uint64_t records_lost;
	/* The last record that is kept. */
	struct pm_mark end;
};

struct replay_facts replay_facts_of(struct manifest_state *state, bool accept_loss);

/* Whether such a chunk of that run counts. */
bool replay_wants_run(const struct replay_facts *facts, uint64_t run_id, enum chunk_kind kind);

/* Finds and claims the chunks of the runs that are not retired. */
int replay_init(struct replay *replay, struct buffer *buffer, const struct replay_facts *facts,
		struct arena *arena);

/* Steps, in this order. Only the third writes, and needs the chunk pool started. */
int replay_take_pmtables(struct replay *replay);
int replay_survey(struct replay *replay);
int replay_index(struct replay *replay);
int replay_erasures(struct replay *replay, struct erasures *erasures);
/* Then: gives each pointer in the buffer's `staging`. Returns 0, STEP_AGAIN, -EBADMSG, or -ENOENT
 * at the end. */
int replay_next_pointer(struct replay *replay, struct record *record);

/* Shared by the replay's two files. */
static inline void
replay_walk_from(struct replay *replay, uint32_t run_index)
{
	replay->run_index = run_index;
	replay->previous = KEY_LOWEST;
	if (run_index < replay->run_count) {
		replay->place = replay->runs[run_index].sealed_end;
	}
}

#endif
