/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The only way in which the shape changes. A change becomes durable in this order: its runs in the
 * log, its data, a device flush, the manifest's record, a device flush, the manifest's position in
 * PM. Only then is it applied, in one turn, and only then may what it has dropped be reused.
 *
 * One commit is in progress at a time, and takes all the changes that were waiting for it.
 */

#ifndef LWCKV_COMMIT_COMMIT_H
#define LWCKV_COMMIT_COMMIT_H

#include "buffer/buffer.h"
#include "log/wal.h"
#include "util/clock.h"

struct change {
	STAILQ_ENTRY(change) link;
	struct flow *flow;
	struct edit edit;
	/* The runs that leave PM, and the copies that take their place. */
	struct run *const *runs;
	uint32_t run_count;
	struct run_list copies;
	/* Not 0: the range tombstones up to this one cover nothing any more. */
	uint64_t purged_seq;
	/* Those of the manifest's state. */
	uint32_t flags;
	/* Somebody waits, so its commit waits for no other change. */
	bool urgent;
	/* May be NULL. Just before it is applied; when its write has failed, and will be repeated.
	 */
	void (*on_durable)(struct change *change);
	void (*on_stall)(struct change *change);
};

STAILQ_HEAD(change_list, change);

struct committer {
	struct manifest *manifest;
	struct buffer *buffer;
	struct health *health;
	struct flow_queue *queue;
	struct clock *clock;
	/* No job is running or will start, so a commit that fails is not repeated. */
	bool stopped;
	struct change_list waiting;
	/* Not 0: the next commit moves the sequence number on to this, and writes wait for that. */
	uint64_t advance_seq;
	/* What the next commit is to store, and what the last has. */
	struct stored_options options;
	struct stored_options stored_options;
	/* The catalog that the next is to store. Its changes so far, as of the commit in progress,
	 * and as of the last. */
	struct catalog *catalog;
	uint64_t catalog_changes;
	uint64_t composed_changes;
	uint64_t stored_changes;
	/* Those that have ended, well or not; those that were applied. */
	uint64_t ended;
	uint64_t applied;
	/* The level that the partitions last followed, and its count then. */
	const struct level *level1;
	uint64_t level1_reshapes;

	/* The commit in progress. */
	struct flow flow;
	bool running;
	/* The failure during which it began, or 0. */
	int refusal;
	/* Its edit is whole, and may be on the device. Its write has failed, and is to be repeated.
	 */
	bool composed;
	bool stalled;
	struct change_list changes;
	struct edit edit;
	uint64_t sync_ticket;
};

/* It starts stopped. Its flow runs from the queue. */
void committer_init(struct committer *committer, struct manifest *manifest, struct buffer *buffer,
		    struct health *health, struct flow_queue *queue, struct clock *clock,
		    struct arena *arena);

/* As I/O of the flow. Fails with -ENOSPC, and does nothing, if the manifest has no room for it. */
int commit_submit(struct committer *committer, struct change *change, struct flow *flow);

/* While it is stopped: submits a change of nothing but the manifest's state, with these flags. */
int commit_state(struct committer *committer, struct change *change, uint32_t flags,
		 struct flow *flow);

/*
 * Starts a commit once half of the `expected` changes are ready, or an urgent one; or for the sake
 * of the log, the version, the clock, the catalog or the options. While it is stopped, that is only
 * for jobs that are `running`.
 */
void commit_poll(struct committer *committer, uint32_t expected, bool running);

/* After the manifest is loaded: takes its clock and its catalog. */
void commit_load(struct committer *committer);

/* After a change to `catalog`. It is stored once `stored_changes` is the result. */
uint64_t commit_note_catalog(struct committer *committer);

/* Whether the options and the catalog are stored as they were set, and the log is where they want
 * it. */
static inline bool
commit_is_settled(const struct committer *committer)
{
	return memcmp(&committer->options, &committer->stored_options,
		      sizeof(committer->options)) == 0 &&
	       committer->stored_changes == committer->catalog_changes &&
	       !wal_is_moving(committer->buffer->log.wal);
}

/* Writes a stalled commit again. */
void commit_resume(struct committer *committer);

/* Gives the buffer's partitions the bounds of the level-1 tables, as far as there are partitions.
 */
int commit_repartition(struct committer *committer);

#endif
