/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An edit is a list of small changes to the shape, as bytes. The running store and recovery apply
 * the same bytes with the same code, and a checkpoint is just an edit that builds the whole shape.
 * Changes work on a current table, chosen by key, so edits of different jobs commute.
 */

#ifndef LWCKV_MANIFEST_EDIT_H
#define LWCKV_MANIFEST_EDIT_H

#include "manifest/shape.h"

#define MANIFEST_RUNS_MAX 2048U

/* The device holds every write: the store was closed with a flush. */
#define MANIFEST_WHOLE 1U

#define MANIFEST_LOG_ZONES_MAX 256U

/* Stored. */
enum log_medium {
	LOG_IN_PM = 0,
	LOG_ON_FIRST_BDEV = 1,
	LOG_ON_OWN_BDEV = 2,
};

struct log_zone {
	/* Never issued twice. It seeds the checksums of the zone's pages. */
	uint64_t id;
	uint32_t zone;
	/* Those that are durable. If `last_bytes` is not 0, only so much of the last counts. */
	uint32_t pages;
	uint32_t last_bytes;
};

struct log_layout {
	enum log_medium medium;
	/* Its records fit a buffer of this size. */
	uint64_t buffer_bytes;
	/* Counted through the zones. No record before it is needed. */
	uint64_t first_page;
	/* So many zones end with their `pages`. The others may go on until they are full. */
	uint32_t ended;
	uint32_t count;
	struct log_zone zones[MANIFEST_LOG_ZONES_MAX];
};

/* The operator's options, which are nothing but numbers here. 0 is the default of each. */
#define MANIFEST_OPTIONS 4U

struct stored_options {
	uint64_t numbers[MANIFEST_OPTIONS];
};

/* All that the manifest holds besides the shape. Every commit ends with it. */
struct manifest_state {
	uint64_t epoch;
	uint64_t commit;
	uint64_t pm_id;
	uint32_t flags;
	/* PM's mark at the commit, and how many of its records have left PM. */
	uint64_t durable_seq;
	uint64_t durable_records;
	uint64_t retired_records;
	/* The range tombstones up to this one cover nothing any more. */
	uint64_t purged_seq;
	/* Of the runs below the horizon, only those listed are not retired. */
	uint64_t run_horizon;
	uint32_t run_count;
	uint64_t runs[MANIFEST_RUNS_MAX];
	struct stored_options options;
	struct log_layout log;
	/* The store's time, or 0 if no record has had a lifetime. */
	uint64_t clock_ms;
};

struct edit {
	uint8_t *bytes;
	size_t len;
	size_t capacity;
};

void edit_init(struct edit *edit, size_t capacity, struct arena *arena);

/* These choose the current table. edit_cut() leaves the new one current. */
void edit_select(struct edit *edit, uint32_t level, struct key key);
void edit_next(struct edit *edit);
void edit_cut(struct edit *edit, struct key key);

void edit_join(struct edit *edit);
/* Drops all but this many of the oldest segments. */
void edit_clear(struct edit *edit, uint32_t kept);
/* Drops this many of the oldest. */
void edit_shed(struct edit *edit, uint32_t count);
void edit_add(struct edit *edit, const struct segment_info *info);
void edit_move(struct edit *edit, const struct segment_info *info);
void edit_losses(struct edit *edit, const struct losses *losses);
/* Those that are later than `after`, and not than `until`. */
void edit_erasures(struct edit *edit, const struct erasures *erasures, uint64_t after,
		   uint64_t until);
void edit_values(struct edit *edit, const struct value_change *change);
void edit_drop_values(struct edit *edit, const struct value_change *table);
void edit_catalog(struct edit *edit, const struct catalog *catalog);
void edit_state(struct edit *edit, const struct manifest_state *state);

/* Appends bytes that are an edit, or a part of one. */
void edit_append(struct edit *edit, const void *bytes, size_t len);

struct edit_reader {
	struct decoder in;
	struct table *table;
	/* The store has so many more levels, on top, than when the edit was written. */
	uint32_t levels_gained;
};

static inline struct edit_reader
edit_read(const struct edit *edit)
{
	return (struct edit_reader){.in = {edit->bytes, edit->bytes + edit->len}};
}

/* Applies up to `count` changes. Returns STEP_NEXT at the end, STEP_AGAIN or -EBADMSG. */
int edit_apply(struct edit_reader *reader, struct shape *shape, struct manifest_state *state,
	       uint32_t count);

#endif
