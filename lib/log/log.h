/* SPDX-License-Identifier: BSD-3-Clause */

/* How far the records that were written are durable, and the medium that makes them so. */

#ifndef LWCKV_LOG_LOG_H
#define LWCKV_LOG_LOG_H

#include "spdk/util.h"

#include "pm/pm.h"
#include "util/iov.h"
#include "util/key.h"

/* Writers stay this close to the durable sequence number, which bounds what recovery sorts out. */
#define LOG_SEQ_WINDOW (1U << 20)

/* A record, and the run that has it. */
struct log_entry {
	const struct record *record;
	struct iovs value;
	uint64_t run_id;
	/* Not 0 if the record is a copy: the rank of its run. */
	uint64_t copy_rank;
};

struct log;
struct wal;

/* See the functions of the same names. */
struct log_ops {
	int (*admit)(const struct log *log, uint64_t bytes);
	void (*append)(struct log *log, const struct log_entry *entry);
	int (*persist)(struct log *log);
	int (*await)(struct log *log, uint64_t *ticket);
	int (*check)(const struct log *log);
};

struct log {
	const struct log_ops *ops;
	struct pm *pm;
	struct wal *wal;
	/* The last record written, and the last that is durable. */
	struct pm_mark written;
	struct pm_mark durable;
	/* Somebody waits for this to become durable. */
	uint64_t wanted_seq;
	/* Writes with `nosync` are acknowledged up to this. */
	uint64_t nosync_seq;

	/* In PM: the sync in progress, or 0, and the last record that it covers. */
	uint64_t ticket;
	struct pm_mark syncing;

	/* On a device: the page that takes the next record. Runs that began before `due_page` must
	 * be flushed, and copies may add `spare_bytes`. */
	uint64_t head_page;
	uint64_t due_page;
	uint64_t spare_bytes;
};

/* From now on the runs in PM are their own log: a sync persists them in place. */
void log_use_pm(struct log *log);

/* All is durable, and the next record follows this mark. */
static inline void
log_restart(struct log *log, struct pm_mark mark)
{
	log->written = log->durable = mark;
	log->nosync_seq = mark.seq;
}

static inline bool
log_is_durable(const struct log *log)
{
	return log->durable.seq == log->written.seq;
}

/*
 * Whether so many new records, or for 0 one copy, can be appended now. `bytes` are their keys and
 * values. Returns 0, STEP_BLOCKED while the medium catches up, or -ENOSPC if runs must be flushed.
 */
static inline int
log_admit(const struct log *log, uint32_t records, uint64_t bytes)
{
	if (log->written.seq + records - log->durable.seq > LOG_SEQ_WINDOW) {
		return STEP_BLOCKED;
	}
	return log->ops->admit(log, bytes + (uint64_t)spdk_max(records, 1U) * RECORD_CHARGE_BYTES);
}

/* Counts one more record as written, and returns its sequence number. */
static inline uint64_t
log_issue(struct log *log)
{
	log->written.records++;
	return ++log->written.seq;
}

/* For each record that is appended to a run, in that order. */
static inline void
log_append(struct log *log, const struct log_entry *entry)
{
	log->ops->append(log, entry);
}

static inline void
log_want(struct log *log, uint64_t seq)
{
	log->wanted_seq = spdk_max(log->wanted_seq, seq);
}

/* For a medium: somebody waits, or the window is half used. */
static inline bool
log_is_awaited(const struct log *log)
{
	return log->wanted_seq > log->durable.seq ||
	       log->written.seq - log->durable.seq > LOG_SEQ_WINDOW / 2;
}

/* Moves `durable` on. Only between batches. Fails like log_check(). */
static inline int
log_persist(struct log *log)
{
	assert(log->durable.seq <= log->written.seq);
	return log->ops->persist(log);
}

/* A step: waits until the copies so far are durable. The ticket is 0 before and after. */
static inline int
log_await(struct log *log, uint64_t *ticket)
{
	return log->ops->await(log, ticket);
}

/* Fails, with the cause, while what was written cannot become durable. */
static inline int
log_check(const struct log *log)
{
	return log->ops->check(log);
}

#endif
