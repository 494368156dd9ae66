/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The write-ahead log on a bdev, for a buffer that is not persistent. writer.c fills its pages and
 * makes them durable; spans.c takes and gives back its zones, which each commit lists.
 *
 * Pages are numbered through the listed zones, anew at each open:
 *
 *   base <= tail <= durable <= written <= head
 *
 * Before `tail`, all records are of retired runs. From `written` on, pages wait in the ring.
 */

#ifndef LWCKV_LOG_WAL_H
#define LWCKV_LOG_WAL_H

#include "log/log.h"
#include "log/page.h"
#include "manifest/log.h"
#include "zone/health.h"

/* A commit tells the manifest how far the log is durable, at the latest after so much more. */
#define WAL_COMMIT_PAGES 4096U
#define WAL_COMMIT_SECONDS 5U

/* The log's pages in one zone. */
struct wal_span {
	struct zone *zone;
	uint64_t id;
	/* What the zone holds, unless a crash or a failed write has ended the span early. */
	uint32_t pages;
	/* Not 0: only so much of its last page counts. */
	uint32_t last_bytes;
};

struct wal {
	struct log *log;
	struct manifest *manifest;
	struct health *health;
	/* Of all bdevs; and of the one that has the log, or NULL while PM is durable by itself. */
	struct zones *all_zones;
	struct zones *zones;
	/* As of the last commit that was applied, and what the next is to make it. */
	enum log_medium medium;
	enum log_medium wanted_medium;
	uint64_t commit;
	uint64_t next_id;

	/* Only the first `listed` may be written, since the manifest does not have the others yet.
	 */
	struct wal_span spans[MANIFEST_LOG_ZONES_MAX];
	uint32_t count;
	uint32_t listed;
	uint64_t base;
	uint64_t listed_end;
	/* Those that the commit in progress drops. */
	struct zones *leaving_zones;
	struct zone *leaving[MANIFEST_LOG_ZONES_MAX];
	uint32_t leaving_count;
	/* A span has ended early. No later page may be written until a commit says where. */
	enum {
		WAL_UNCUT,
		WAL_CUT,
		WAL_CUT_IN_COMMIT
	} cut;

	/* Of the largest batch; the zones that it needs, that it has by right, and may have now. */
	uint32_t batch_pages;
	uint32_t zones_least;
	uint32_t zones_own;
	uint32_t zones_most;
	/* How long it may grow before runs are flushed for it. */
	uint64_t budget_pages;
	bool wants_commit;

	/* No run began before this page, as of the last commit. */
	uint64_t oldest;
	uint64_t tail;
	uint64_t durable;
	uint64_t written;
	/* What the last commit has of `durable`, and when that was still all. */
	uint64_t committed;
	uint64_t committed_ticks;
	/* A copy waits for the pages before this one. */
	uint64_t wanted_page;
	/* Each page in the ring has the mark of the last batch that ends in it or before. */
	struct log_page *ring;
	struct pm_mark *marks;
	uint32_t ring_pages;
	/* That of the last batch; of the pages that are written; that a flush in flight covers. */
	struct pm_mark whole;
	struct pm_mark written_mark;
	struct pm_mark flushing_mark;
	uint64_t flushing;
	/* After the last page with a record; how far the last page sent says that all is durable.
	 */
	uint64_t records_end;
	uint64_t witnessed;
	/* A sync has ended since the last poll, so writers are about to be called back. */
	bool answering;
	uint64_t write_ticks;
	uint64_t flush_ticks;

	/* Each is in flight while it has a `done`. The first is a write, or a zone's finish. */
	struct device_io io;
	struct device_io flush_io;
	/* The error that ends it for good. */
	int rc;
	char cause[CAUSE_BYTES];

	uint64_t written_bytes;
	uint64_t syncs;
};

/* The log starts in PM. A store without a device never moves it. */
void wal_init(struct wal *wal, struct log *log, struct manifest *manifest, struct health *health,
	      struct arena *arena);

/* Before the zones are started: takes those that the manifest lists. */
int wal_adopt(struct wal *wal);

/* After that: the log ends after so many pages, and so many bytes of the last of them. */
void wal_end_at(struct wal *wal, uint64_t pages, uint32_t last_bytes);

/*
 * In each poll. The log may borrow some of the store's capacity that is `unused_bytes`. With
 * `idle`, no run needs it.
 */
void wal_watch(struct wal *wal, uint64_t unused_bytes, bool idle);

/*
 * For a commit: fills in the state, where no run begins before `oldest_page`. With `may_move`, the
 * buffer is empty. Then, once that commit is durable, puts it into effect.
 */
void wal_compose(struct wal *wal, uint64_t oldest_page, bool may_move);
void wal_apply(struct wal *wal);

/* Writers wait for that, since the log moves only while the buffer is empty. */
static inline bool
wal_is_moving(const struct wal *wal)
{
	return wal->wanted_medium != wal->medium || wal->manifest->state.log.medium != wal->medium;
}

static inline bool
wal_is_quiet(const struct wal *wal)
{
	return wal->io.done == NULL && wal->flush_io.done == NULL;
}

/* The zones of the first device that it has by right, outside the capacity. */
static inline uint32_t
wal_zones_outside(const struct wal *wal)
{
	return wal->zones == wal->all_zones ? wal->zones_own : 0;
}

/* The most that it takes, however many are free. */
uint32_t wal_zones_useful(const struct wal *wal);

/* Whether a commit has listed more zones, or would.  */
bool wal_can_grow(const struct wal *wal);

/* It cannot go on until jobs have freed a zone. */
static inline bool
wal_lacks_zone(const struct wal *wal)
{
	return wal->zones == wal->all_zones && wal->count + wal->leaving_count < wal->zones_least &&
	       !wal_can_grow(wal);
}

/* Shared by the two files. */
extern const struct log_ops g_wal_ops;

/* The index of the span that holds the page, which must be listed, and its place there. */
uint32_t wal_locate(const struct wal *wal, uint64_t page, uint32_t *place);
/* Ends the span before the page that could not be written. */
void wal_cut(struct wal *wal);

static inline struct log_page *
wal_page(const struct wal *wal, uint64_t number)
{
	return &wal->ring[number % wal->ring_pages];
}

static inline void
wal_begin_page(struct wal *wal, uint64_t number)
{
	wal->log->head_page = number;
	wal_page(wal, number)->bytes = 0;
	wal_page(wal, number)->first = LOG_NO_RECORD;
}

#endif
