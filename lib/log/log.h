/* SPDX-License-Identifier: BSD-3-Clause */

/* How far the records that were written are durable, and the medium that makes them so. */

#ifndef LWCKV_LOG_LOG_H
#define LWCKV_LOG_LOG_H

#include "spdk/util.h"

#include "pm/pm.h"

/* Writers stay this close to the durable sequence number, which bounds what recovery sorts out. */
#define LOG_SEQ_WINDOW (1U << 20)

struct log;

struct log_ops {
	/* Whether a sync costs so little that none is put off until somebody waits for it. */
	bool (*is_cheap)(const struct log *log);
	/* Starts to make all records up to `syncing` durable. Returns a ticket, which is not 0. */
	uint64_t (*sync)(struct log *log);
	/* Returns 0 once that sync has ended, STEP_BLOCKED until then, or its error. */
	int (*result)(struct log *log, uint64_t ticket);
};

struct log {
	const struct log_ops *ops;
	void *medium;
	/* The last record written, the last that a sync in progress covers, the last durable. */
	struct pm_mark written;
	struct pm_mark syncing;
	struct pm_mark durable;
	/* 0 while no sync is in progress. */
	uint64_t ticket;
	/* Somebody waits for this to become durable. */
	uint64_t wanted_seq;
};

/* The runs in PM are their own log: a sync persists them in place. */
void log_init_in_pm(struct log *log, struct pm *pm);

/* Counts one more record as written, and returns its sequence number. */
static inline uint64_t
log_issue(struct log *log)
{
	log->written.records++;
	return ++log->written.seq;
}

static inline bool
log_has_room(const struct log *log, uint32_t records)
{
	return log->written.seq + records - log->durable.seq <= LOG_SEQ_WINDOW;
}

static inline void
log_want(struct log *log, uint64_t seq)
{
	log->wanted_seq = spdk_max(log->wanted_seq, seq);
}

/* Moves `durable` on. Only between batches. Fails once a sync has. */
int log_persist(struct log *log);

#endif
