/* SPDX-License-Identifier: BSD-3-Clause */

/* The small lists that a store keeps beside its records: prefix policies, and bookmarks. */

#ifndef LWCKV_MANIFEST_CATALOG_H
#define LWCKV_MANIFEST_CATALOG_H

#include "manifest/erasure.h"

/* What a prefix counts for besides its bytes, and all together: with a device, and without. */
#define PREFIX_BYTES 24U
#define PREFIXES_BYTES (48U << 10)
#define PREFIXES_BYTES_ALONE (2U << 10)
#define PREFIXES_MAX (PREFIXES_BYTES / PREFIX_BYTES)
#define PREFIX_NONE UINT32_MAX

#define BOOKMARKS_MAX 8U
#define SWATHS_MAX 32U
#define SWATHS_MAX_ALONE 3U
#define SWATH_KEY_BYTES 128U

/* The most that it takes in an edit. */
#define CATALOG_BYTES_FOR(prefix_bytes, swaths) \
	(16 + BOOKMARKS_MAX * VARINT_BYTES_MAX + (prefix_bytes) + \
	 (swaths) * (2 * SWATH_KEY_BYTES + 4 + VARINT_BYTES_MAX))
#define CATALOG_BYTES_MAX CATALOG_BYTES_FOR(PREFIXES_BYTES, SWATHS_MAX)

struct prefix {
	uint64_t quota_bytes;
	uint64_t ttl_ms;
	/* In the catalog's `keys`. */
	uint32_t offset;
	uint32_t len;
	/* The longest of the others that it starts with, or PREFIX_NONE. */
	uint32_t parent;
};

/*
 * What is left of purged range deletes, for the bookmarks: keys among which some were removed, at
 * this version or before. A wider swath costs a larger backup, and loses nothing.
 */
struct swath {
	uint64_t seq;
	/* An empty key is no bound. */
	struct swath_bound {
		uint32_t len;
		uint8_t bytes[SWATH_KEY_BYTES];
	} lower, upper;
};

struct catalog {
	/* The one that was used longest ago comes first. */
	uint32_t bookmark_count;
	uint64_t bookmarks[BOOKMARKS_MAX];
	/* In key order. No two touch. One more than fits is there only for a moment. */
	uint32_t swath_count;
	struct swath swaths[SWATHS_MAX + 1];
	/* In key order. How many have a quota, and how many a lifetime. */
	uint32_t prefix_count;
	uint32_t quotas;
	uint32_t ttls;
	uint32_t key_bytes;
	struct prefix prefixes[PREFIXES_MAX];
	uint8_t keys[PREFIXES_BYTES];
};

void catalog_clear(struct catalog *catalog);
void catalog_copy(struct catalog *to, const struct catalog *from);

static inline bool
catalog_is_empty(const struct catalog *catalog)
{
	return catalog->bookmark_count + catalog->prefix_count == 0;
}

/* The most that it takes in an edit now. */
static inline uint32_t
catalog_bytes(const struct catalog *catalog)
{
	return CATALOG_BYTES_FOR(catalog->prefix_count * PREFIX_BYTES + catalog->key_bytes,
				 catalog->swath_count);
}

static inline struct key
prefix_key(const struct catalog *catalog, uint32_t index)
{
	return (struct key){catalog->keys + catalog->prefixes[index].offset,
			    catalog->prefixes[index].len};
}

/* How many prefixes are below the key. */
uint32_t prefixes_below(const struct catalog *catalog, struct key key);

/* The longest that the key starts with, or PREFIX_NONE. Its parents are the others. */
uint32_t prefixes_match(const struct catalog *catalog, struct key key);

/* With neither a quota nor a lifetime, removes it. Returns false if all would pass `bytes_max`. */
bool prefixes_set(struct catalog *catalog, struct key key, uint64_t quota_bytes, uint64_t ttl_ms,
		  uint32_t bytes_max);

/* Or 0. */
uint64_t prefixes_ttl(const struct catalog *catalog, struct key key);

/* Or UINT64_MAX. */
uint64_t bookmarks_oldest(const struct catalog *catalog);

/* Makes it the one that was used last. If it is new, another may have to make way. */
void bookmarks_add(struct catalog *catalog, uint64_t seq);

/* Returns whether it was there. */
bool bookmarks_drop(struct catalog *catalog, uint64_t seq);

/* Makes swaths, `most` in all, of the range tombstones up to `seq` that a bookmark needs. Returns
 * whether there were any. */
bool swaths_add(struct catalog *catalog, const struct erasures *erasures, uint64_t seq,
		uint32_t most);

static inline struct key
swath_key(const struct swath_bound *bound)
{
	return (struct key){bound->bytes, bound->len};
}

#endif
