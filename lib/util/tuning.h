/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ratios that policy is made of. None is part of the format. A name ends in its unit: a SHARE
 * of n is one part in n, unless it is written as a fraction.
 */

#ifndef LWCKV_UTIL_TUNING_H
#define LWCKV_UTIL_TUNING_H

/* ---- The shape of the tree ---- */

/* Level 1 holds this many times the PM, so that a table fills in about ten flushes. */
#define LEVEL1_PM_FACTOR 16U
/* A store gains a level when the last has this much of its room in live data: soon its tables would
 * have to be divided, at the cost of a push-down. */
#define LEVEL_OUTGROWN_PERCENT 140U
/* Keys in order need no second level at any size. So half of that must be in tables with so many
 * segments. */
#define LEVEL_APPENDED_SEGMENTS 5U
/* An emptied table that filled this much faster than a neighbour gives it some of its range. Less
 * would be noise. */
#define BALANCE_NEIGHBOUR_RATIO 1.5
/* One that filled this much faster than its whole level is halved. */
#define BALANCE_LEVEL_RATIO 3.0
/* Dividing a last-level table with less than this dead would only copy it, so it may spill. */
#define PLAN_SPILL_PERMILLE 100U
/* Such a table, or one that a sweep is on its way to, grows to this much of a zone before it holds
 * up a flush. */
#define PLAN_SPILL_PERCENT 175U
/* A rewrite makes parts of at most this much of a zone, so that each takes appends for a while. */
#define REWRITE_PART_PERCENT 70U
/* A table that overwrites have filled gets smaller parts, where zones are shared and that costs no
 * room. */
#define REWRITE_HOT_PART_PERCENT 50U
/* From this much dead on, it counts as filled by overwrites. */
#define REWRITE_HOT_DEAD_PERMILLE 300U
/* One job gives so many series of keys in order tables of their own, if each has so many bytes. */
#define SERIES_PER_JOB_MAX 128U
#define SERIES_BYTES_MIN (32U << 10)
/* A series with less than this part of all writes would fill tiny tables, and counts as random
 * keys. */
#define SERIES_WRITES_SHARE 64U
/* Series leave this part of the tables to divisions. Very light neighbours are joined to keep it
 * so. */
#define SERIES_TABLES_SHARE 4U
/* One more read costs a scan as much as merging this many bytes costs the store. */
#define SCAN_READ_BYTES (32U << 10)
/* The same of one more segment whose blocks are in PM. */
#define SCAN_CACHED_BYTES (2U << 10)
/* In records merged: what a scan pays for a PMTable beyond the first few, and for a tombstone. The
 * second is far more than its cost, since one scan through deleted keys is seldom the last. */
#define SCAN_SOURCES_FREE 6U
#define SCAN_SOURCE_RECORDS 3U
#define SCAN_TOMBSTONE_RECORDS 8U
/* A job in PM costs as much as one record for so many bytes of a table, besides its own records. */
#define SCAN_JOB_TABLE_BYTES 2048U

/* ---- The reactor's time ---- */

/* In a poll, jobs may take this part of the time that all else has taken since the last, up to so
 * long. */
#define JOBS_POLL_SHARE 2U
#define JOBS_POLL_US_MAX 1000U

/* ---- Tidying ---- */

/* A store is idle after so long without a write. */
#define TIDY_IDLE_MS 1000U
/* A table or a value table is then rewritten if that frees as much as it writes. */
#define TIDY_IDLE_PERMILLE 500U
/* With so much deleted, it need not wait for that. */
#define TIDY_BUSY_PERMILLE 900U
/* No job is started to free less than this part of a table. */
#define TIDY_TABLE_SHARE 64U
/* A partition is flushed for its tombstones if they are this part of its records. */
#define TIDY_TOMBSTONE_SHARE 4U
/* The planner looks for expired records this often. */
#define TIDY_EXPIRY_MS 100U

/* ---- What stays in PM ---- */

/* Flushing, and the pacing of writers, start when less of PM than this is free or about to be. */
#define PLAN_PM_FREE_PERCENT 20U
/* With less free, writers would soon wait, so even a small partition is worth flushing. */
#define FLUSH_ANY_FREE_PERCENT 14U
/* Live data of up to this much of PM stays there, however often it is overwritten. Copies need as
 * much again. */
#define PM_KEPT_PERCENT 38U
/* With more, a partition is copied and not flushed only if this much of it is dead. */
#define PM_DEAD_PERCENT 60U
/* Where all records stay in PM a copy has no flush to beat, so this much is enough. */
#define PM_KEPT_DEAD_PERCENT 12U
/* A copy needs room for a partition's live records, so those are kept below this part of PM. */
#define PM_PARTITION_SHARE 16U
/* Indexes and filters have this much of PM as their own. */
#define METADATA_PM_PERCENT 40U
/* Gets that miss them borrow up to this much, which writers can take back. */
#define METADATA_BORROWING_PERCENT 76U
/* With reads alone, hot copies, data blocks and metadata together claim this much. The rest lets
 * writes start at once. */
#define CACHE_PM_PERCENT 66U
/* Each claims it by its share of the recent operations. In that, a scan counts for so many gets. */
#define CACHE_SCAN_GETS 4U
/* Gets give this part of their share to data blocks, for those of pointers. */
#define CACHE_GETS_BLOCKS_SHARE 8U
/* Beyond their claim, data blocks take PM while this much is free, and give it back before a flush
 * would be due. */
#define BLOCKS_TAKE_FREE_PERCENT 28U
#define BLOCKS_RETURN_FREE_PERCENT 24U
/* No cache grows into the last of the free PM, which writers need. */
#define CHUNK_CACHE_FLOOR_PERCENT 16U

/* ---- The log on a bdev ---- */

/* An even load writes 1.6 times the buffer in the life of a run, so with this many times the buffer
 * no flush is smaller for the log's sake. */
#define LOG_BUFFER_FACTOR 2U
/* Runs are flushed once the log has grown by this much of its budget since they began. */
#define LOG_DUE_PERCENT 85U
/* They come due this part of the budget at a time. */
#define LOG_DUE_STEPS 32U
/* It takes zones this part of its budget ahead, so that writers do not wait for their commit. */
#define LOG_AHEAD_SHARE 8U
/* It has this part of the zones however full the store is. More would cost the capacity. */
#define LOG_OWN_SHARE 50U
/* It borrows up to this part of the capacity that is unused. The rest is a margin for the estimate.
 */
#define LOG_BORROWED_SHARE 2U
/* The first of two devices has no capacity to keep, and lends this part of its zones. */
#define LOG_FIRST_DEVICE_SHARE 8U
/* From this size on, writing a value twice costs more than the commit that it would wait for. */
#define LOG_DIRECT_BYTES (32U << 10)

/* ---- Sweeps ---- */

/* An even load would fill all tables at once, so a level's sweep starts when this much of its room
 * is used. */
#define DEBT_START_PERCENT 36U
/* Writers are slowed in proportion as this much more goes. */
#define DEBT_SPAN_PERCENT 16U
/* That room is at least this much of the lasting data: a fuller store would pay too many rewrites
 * for an early sweep. */
#define DEBT_ROOM_PERCENT 250U
/* Where pacing starts, writers may go this many times as fast as PM has been draining. */
#define PACE_FACTOR 3.0
/* However far a sweep is behind, writers keep this fraction of the device's rate. */
#define PACE_SHARE_MIN 0.05

/* ---- Reclaiming zones ---- */

/* Space is reclaimed ahead of need by this part of the zones, and two at least. */
#define PLAN_AHEAD_SHARE 200U
/* A job that frees less is not worth its writes. */
#define RECLAIM_PERMILLE_MIN 50U
/* This is enough when writers would otherwise fail. */
#define RECLAIM_PERMILLE_URGENT 10U
/* A sweep takes a table that gains this much of what the best would. Neighbours then die together;
 * the deadest first gives a write amplification of 7.5 at 80% of raw. */
#define RECLAIM_SWEEP_PERCENT 25U
/* Upper levels are pushed down first while they make more than this of the spare space dead. At 40
 * the write amplification is 9.3. */
#define RECLAIM_UPPER_PERCENT 12U
/* A zone is cleaned only if that costs under this much of a rewrite, for each byte freed. At 8 the
 * write amplification is 5.6. */
#define RECLAIM_CLEAN_PERCENT 3U
/* Less dead in a value table may be no more than the padding and the pointers that collection adds.
 */
#define RECLAIM_COLLECT_PERMILLE_MIN 30U
/* A rewrite only finds dead values. They count for this part of what it frees itself. */
#define RECLAIM_FINDING_SHARE 4U
/* Pointers in PM hold up collection, so PM is flushed once they stand for this part of the spare
 * space. */
#define RECLAIM_POINTERS_SHARE 8U
/* An operator's compaction collects the value tables of which this much is dead. */
#define WALK_DEAD_PERMILLE 100U
/* A purge rests this many times as long as it took, so that steady range deletes cost little. */
#define PURGE_REST_FACTOR 20U
/* A value over this part of the capacity is too much to leave to a filter, which may be wrong. */
#define ESTIMATE_WEIGHTY_SHARE 100U

/* ---- Zones for streams ---- */

/* Tables get zones of their own while over this part of the zones is empty, since those are half
 * empty on average. */
#define STREAM_PLENTY_SHARE 6U
/* With under this part empty, writers fill up the open zones before they take new ones. */
#define STREAM_SCARCE_SHARE 10U
/* A stream for a range of keys keeps a zone partly empty, so there is at most one for so many
 * zones. */
#define STREAM_RANGE_ZONES 48U
/* The streams of large values take at most this part of the drive's active zones. */
#define TRIE_ACTIVE_SHARE 4U
/* A large value starts a page, which saves a read of one, if that wastes no more than this part of
 * it. */
#define WRITER_PADDING_SHARE 64U
/* A value table's directory repeats the key, so a value stays with its key unless it is this many
 * times as long. */
#define BATCH_LARGE_KEY_FACTOR 16U

/* ---- Admission, of the capacity ---- */

/* Puts fail once the device's live data is over this. The margin covers the error of the estimate.
 */
#define ADMIT_FULL_PERCENT 102
/* With PM's records, which may replace those, it stays under this. */
#define ADMIT_CEILING_PERCENT 104
/* A large value may be too much for the ceiling alone. It is taken while this much is used. */
#define ADMIT_LARGE_PERCENT 101
/* A small write with use_reserve is taken up to here, so that a full store can note what it
 * deletes. */
#define ADMIT_RESERVE_PERCENT 108
/* Large values that are on their way to the device are at most this part. */
#define ADMIT_ORDERS_SHARE 32U
/* The fraction of the usable zones that live data may take. The rest lets deletes go on. */
#define ADMIT_ZONES_SHARE 0.92

/* ---- Quotas and estimates ---- */

/* A prefix that was under its quota when it was measured is measured again before it could pass
 * this much of it. */
#define QUOTA_SLACK_PERCENT 105U
/* Where records expire, one that is full is measured again after this many times as long as that
 * took, and no sooner than this. */
#define QUOTA_REST_FACTOR 10U
#define QUOTA_REST_MS_MIN 20U
/* The blocks that a pass reads for an estimate, and for a quota. A range with no more pages than
 * the passes would read is counted. */
#define CENSUS_BLOCKS 256U
#define CENSUS_QUOTA_BLOCKS 1024U
/* For each of those, so many records of the buffer are looked at. */
#define CENSUS_BUFFER_FACTOR 16U
/* Passes go on until the standard error is about a third of the error that is promised, or until
 * they have read this many blocks, which takes seconds. */
#define CENSUS_ERROR_PERCENT 3U
#define CENSUS_QUOTA_ERROR_PERCENT 2U
#define CENSUS_BLOCKS_MAX 32768U

#endif
