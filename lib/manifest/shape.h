/* SPDX-License-Identifier: BSD-3-Clause */

/* The store's shape: levels of DTables, and their segments. Only an edit changes it. */

#ifndef LWCKV_MANIFEST_SHAPE_H
#define LWCKV_MANIFEST_SHAPE_H

#include "spdk/tree.h"

#include "manifest/catalog.h"
#include "manifest/geometry.h"
#include "manifest/loss.h"
#include "manifest/values.h"
#include "util/filter.h"
#include "util/pool.h"
#include "zone/stream.h"

#define TABLE_INLINE_KEY_BYTES 48U
/* A table's worth of the smallest records, or of the longest keys, makes this many segments. */
#define SEGMENTS_PER_WEIGHT 4U
#define TABLE_OVERWEIGHT_MAX 16U
#define SEGMENT_INDEX_DEPTH_MAX 32U

/* The segment was merged from all that its table held. */
#define SEGMENT_REWRITTEN 1U
/* Its `covers` may be too low, as when metadata was not in PM. */
#define SEGMENT_UNSURE 2U
/* It points into value tables. */
#define SEGMENT_POINTS 4U
/* It has tombstones that were later than a bookmark. */
#define SEGMENT_BOOKMARKED 8U

#define EXPIRY_MARKS 7U
#define EXPIRY_WHOLE 64U

/* Stored. The share of a segment that a mark is for, out of EXPIRY_WHOLE. */
static inline uint32_t
expiry_share(uint32_t mark)
{
	static const uint8_t shares[EXPIRY_MARKS] = {1, 8, 16, 32, 48, 56, EXPIRY_WHOLE};

	return shares[mark];
}

/* What the manifest says of a segment. Offsets count from the segment's start. */
struct segment_info {
	uint64_t id;
	uint64_t newest_seq;
	uint32_t flags;
	uint32_t data_bytes;
	uint32_t root_offset;
	uint32_t root_bytes;
	uint32_t index_depth;
	uint32_t filter_offset;
	uint32_t filter_lines;
	/* They follow the filter. */
	uint32_t sample_lines;
	uint32_t records;
	uint32_t tombstones;
	/* What its puts count for against the capacity. */
	uint64_t charge;
	/* Of its largest record. */
	uint32_t charge_max;
	/* Estimates of the charge that it makes dead: in its own table, and in the levels below. */
	uint64_t covers;
	uint64_t covers_below;
	/* Those leave out the values in value tables: its own, and those that it makes dead
	 * anywhere. */
	uint64_t value_bytes;
	uint64_t value_covers;
	/* What the older versions count for that it keeps for readers. */
	uint64_t kept;
	/* The range tombstones up to this one cover nothing in it. */
	uint64_t erased_seq;
	/* Before the first, less than its share of the charge has expired. From each of the others
	 * on, at least its share has. 0 is never. */
	uint64_t expiry_marks[EXPIRY_MARKS];
	uint32_t extent_count;
	struct extent extents[STREAM_EXTENTS_MAX];
};

/* All that a get needs to rule it out is in its first cache line. */
struct segment {
	/* Seeds the checksums of its blocks, together with their offsets. */
	_Alignas(SPDK_CACHE_LINE_SIZE) uint32_t seed;
	/* One for its table, and one for each reader. */
	uint32_t refs;
	struct segment_info info;
	bool in_table;
	RB_ENTRY(segment) node;
};

struct table {
	/* It holds the keys from `lower` to below next->lower. */
	struct key lower;
	uint8_t inline_key[TABLE_INLINE_KEY_BYTES];
	struct table *next;
	uint32_t level;
	/* Oldest first. */
	uint32_t segment_count;
	struct segment *segments[TABLE_SEGMENTS_MAX];

	/* Sums over the segments. */
	uint64_t weight;
	uint64_t charge;
	uint64_t covers;
	uint64_t covers_below;
	uint64_t value_bytes;
	uint64_t value_covers;
	uint64_t kept;
	uint64_t records;
	uint64_t tombstones;
	/* Those with marks of expiry. */
	uint32_t expiring;

	/* Since it was last merged: what scans have spent on its segments, in bytes merged, and the
	 * tombstones that held them up. */
	uint64_t scan_bytes;
	uint64_t scan_tombstones;
	/* A job has it. */
	bool busy;
	/* Renewed, like `emptied_at`, whenever it is emptied. */
	uint64_t stream;
	/* The level's `received` then. */
	uint64_t emptied_at;
};

struct level {
	/* In key order. There is always one, and the first begins at the empty key. */
	struct table **tables;
	uint32_t count;
	uint64_t segments;
	uint64_t weight;
	/* Of the tables that have taken segment after segment, as those of a series do not. */
	uint64_t appended_weight;
	/* What its tables make dead, in them and below, with their tombstones. */
	uint64_t waste;
	uint64_t value_waste;
	/* All the weight that was ever added. */
	uint64_t received;
	/* Grows when a boundary changes. */
	uint64_t reshapes;
};

struct shape {
	const struct geometry *geometry;
	/* Of all devices. */
	struct zones *zones;
	uint32_t salt;
	struct level levels[LEVELS_MAX];
	/*
	 * The index of level 1, which takes the flushes. Each level above it is still one empty
	 * table. A store starts with one level for each device, and gains one when an edit divides
	 * that table.
	 */
	uint32_t top;
	/* The buffer's size, which that of the levels follows. */
	uint64_t pm_bytes;
	struct pool tables;
	struct pool segments;
	uint8_t *long_keys;
	struct losses *losses;
	/* Writers add to these at once, and the next commit records that. */
	struct erasures *erasures;
	uint64_t purged_seq;
	struct values values;
	/* No reader is at an earlier sequence number. */
	uint64_t oldest_view;
	/* Nor at an earlier time, so what has expired by then is dead. The scheduler moves it on.
	 */
	uint64_t expired_ms;
	/* As it is stored. Tombstones after the oldest bookmark, stored or about to be, must stay.
	 */
	struct catalog *catalog;
	uint64_t oldest_bookmark;
	RB_HEAD(segment_tree, segment) by_id;
	uint64_t next_stream;
	/* Those that only readers still have. */
	uint32_t unlisted_segments;
	/* An estimate of the charge of all live records. */
	int64_t live_charge;
	uint64_t kept;
	uint64_t tombstones;
	/* Of all segments: their size without padding, what their records count for, the largest.
	 */
	uint64_t stored_bytes;
	uint64_t stored_charge;
	uint32_t charge_max;
	/* Of their indexes, filters and samples. */
	uint64_t metadata_bytes;
	/* How many tables weigh more than one, two, and so on times what they should. */
	uint32_t overweight[TABLE_OVERWEIGHT_MAX];
	/* A checkpoint of its tables and segments is no longer. */
	uint64_t checkpoint_bytes;
	/* Called before a segment that nobody refers to is freed. */
	void (*on_free)(void *arg, const struct segment *segment);
	void *on_free_arg;
};

void shape_init(struct shape *shape, const struct geometry *geometry, struct zones *zones,
		uint32_t salt, struct arena *arena);

/* After the manifest is loaded: tells the zones what they hold. */
int shape_start(struct shape *shape);

/* The index of the table whose range holds the key. */
uint32_t level_find(const struct level *level, struct key key);

static inline struct table *
shape_table(const struct shape *shape, uint32_t level, struct key key)
{
	return shape->levels[level].tables[level_find(&shape->levels[level], key)];
}

/* Where its range ends. The empty key is no end. */
static inline struct key
table_upper(const struct table *table)
{
	return table->next != NULL ? table->next->lower : KEY_LOWEST;
}

/* Among the sources of a merge, which rank 0 is below. */
static inline uint32_t
table_segment_rank(const struct table *table, uint32_t index)
{
	return (LEVELS_MAX - table->level) * TABLE_SEGMENTS_MAX + index;
}

static inline uint32_t
rank_level(uint32_t rank)
{
	return LEVELS_MAX - rank / TABLE_SEGMENTS_MAX;
}

/* Narrows a range, in which an empty key is no bound, to the table's. */
static inline void
table_clip(const struct table *table, struct key *lower, struct key *upper)
{
	if (key_compare(*lower, table->lower) < 0) {
		*lower = table->lower;
	}
	if (upper->len == 0 && table->next != NULL) {
		*upper = table->next->lower;
	}
}

static inline bool
shape_is_last(const struct shape *shape, uint32_t level)
{
	return level + 1 == shape->geometry->levels;
}

static inline uint32_t
shape_depth(const struct shape *shape)
{
	return shape->geometry->levels - shape->top;
}

static inline uint32_t
shape_level_tables(const struct shape *shape, uint32_t level)
{
	return geometry_level_tables(shape->geometry, shape->pm_bytes, shape->top, level);
}

static inline struct zones *
shape_level_zones(const struct shape *shape, uint32_t level)
{
	return &shape->zones[geometry_level_device(shape->geometry, level)];
}

/* Fails once one of the devices has been removed. */
int shape_check_devices(const struct shape *shape);

/* zones_recycling(), of any device. */
static inline bool
shape_is_recycling(const struct shape *shape)
{
	return zones_recycling(&shape->zones[0]) || zones_recycling(&shape->zones[1]);
}

/* No table weighs more. */
uint64_t shape_weight_max(const struct shape *shape);

/* Returns NULL unless a table has it. */
struct segment *shape_segment(struct shape *shape, uint64_t id);

static inline uint32_t
segment_pages(const struct segment_info *info)
{
	uint32_t pages = 0;

	for (uint32_t i = 0; i < info->extent_count; i++) {
		pages += info->extents[i].pages;
	}
	return pages;
}

static inline uint32_t
segment_device(const struct segment_info *info)
{
	return info->extents[0].device;
}

/* Where its sample starts, and where it ends. Its metadata starts at `data_bytes`. */
static inline uint32_t
segment_sample_offset(const struct segment_info *info)
{
	return info->filter_offset + info->filter_lines * FILTER_LINE_BYTES;
}

static inline uint32_t
segment_end(const struct segment_info *info)
{
	return segment_sample_offset(info) + info->sample_lines * FILTER_LINE_BYTES;
}

/* The space that merging the table down to the last level would free. */
static inline uint64_t
table_waste(const struct table *table)
{
	return table->covers + table->covers_below + table->tombstones * RECORD_CHARGE_BYTES;
}

/* Nothing was added since the table was rewritten. */
static inline bool
table_is_rewritten(const struct table *table)
{
	for (uint32_t i = table->segment_count; i-- > 0;) {
		if (!(table->segments[i]->info.flags & SEGMENT_REWRITTEN)) {
			return false;
		}
	}
	return true;
}

/* What it keeps for readers and bookmarks that have gone. */
uint64_t table_released(const struct shape *shape, const struct table *table);

/* What has expired of its charge, and of its large values. Both are rather too low. */
struct expired {
	uint64_t charge;
	uint64_t value_bytes;
};

struct expired table_expired(const struct shape *shape, const struct table *table);

/* Those that no bookmark needs. */
uint64_t table_loose_tombstones(const struct shape *shape, const struct table *table);

/* A rewrite would change nothing. */
static inline bool
table_is_settled(const struct shape *shape, const struct table *table)
{
	return table_is_rewritten(table) && table_released(shape, table) == 0 &&
	       table_expired(shape, table).charge == 0;
}

/* How full records make a table: by their bytes, or by their number where they are tiny. */
static inline uint64_t
weight_of(uint64_t bytes, uint64_t records)
{
	return spdk_max(bytes, records * RECORD_CHARGE_BYTES);
}

static inline uint64_t
segment_weight(const struct segment_info *info)
{
	return weight_of((uint64_t)segment_pages(info) * PAGE_BYTES, info->records);
}

/* A segment ends early at this many keys, or at an index this large, which bounds a job's memory.
 */
static inline uint32_t
segment_keys_max(uint64_t table_bytes)
{
	return (uint32_t)(table_bytes / SEGMENTS_PER_WEIGHT / RECORD_CHARGE_BYTES);
}

static inline uint32_t
segment_index_bytes_max(uint64_t table_bytes)
{
	return (uint32_t)(table_bytes / SEGMENTS_PER_WEIGHT / 6);
}

static inline void
segment_ref(struct segment *segment)
{
	segment->refs++;
}

/* The last reference gives the segment's space back. */
void segment_unref(struct shape *shape, struct segment *segment);

/* The changes that edits are made of. Those that can fail do so only for a malformed edit. */

/* Gives the keys from `key` on to a new, empty table. */
struct table *shape_cut(struct shape *shape, struct table *table, struct key key);
/* The table takes the next one's range and segments. */
bool shape_join(struct shape *shape, struct table *table);
void shape_clear(struct shape *shape, struct table *table, uint32_t kept);
/* Drops so many of its oldest segments. */
void shape_shed(struct shape *shape, struct table *table, uint32_t count);
bool shape_add(struct shape *shape, struct table *table, const struct segment_info *info);
/* Forgets the range tombstones up to this one, and the lost ranges that they cover. */
void shape_purge(struct shape *shape, uint64_t seq);

/* `moved` gives a segment's id and new extents. One that no table has any more is ignored. */
bool shape_move(struct shape *shape, const struct segment_info *moved);

#endif
