/* SPDX-License-Identifier: BSD-3-Clause */

/* One entry of a write: the record that it becomes, and where its value goes. */

#ifndef LWCKV_WRITE_ENTRY_H
#define LWCKV_WRITE_ENTRY_H

#include "write/write.h"
#include "util/tuning.h"

enum value_place {
	VALUE_INLINE,
	VALUE_STAGED,
	VALUE_DIRECT,
};

/* The put that an add or an expire comes to. */
struct update {
	struct lwckv_batch_op put;
	struct iovec value;
	int64_t number;
	char text[COUNTER_BYTES_MAX + 1];
};

/* What is known of a prefix with a quota. */
struct usage {
	/* When it was last measured, if `known`; what puts have added since, at most, and how many
	 * records may have gone. */
	bool known;
	uint64_t bytes;
	uint64_t added;
	uint64_t changes;
	/* The last measure failed, and `bytes` is from the one before. */
	bool doubtful;
	/* Before then, it is not measured again only for that, or because records expire. */
	uint64_t rest_ticks;
	/* It is a tenant, one of whose writes is held. */
	bool held;
	/* For the write that is being charged: the index of the next that it has keys of, what it
	 * adds, and its records. */
	bool listed;
	uint32_t next;
	uint64_t asked;
	uint64_t asked_changes;
};

#define LIFETIME_KIND_SHIFT 62
#define LIFETIME_MS_MASK ((1ULL << LIFETIME_KIND_SHIFT) - 1)

static inline bool
lifetime_is_ttl(uint64_t lifetime)
{
	return (lifetime & ~LIFETIME_MS_MASK) == lwckv_ttl(0);
}

static inline bool
lifetime_ends(uint64_t lifetime)
{
	return lifetime >= lwckv_ttl(0);
}

static inline bool
entry_is_check(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_CHECK || entry->type >= LWCKV_BATCH_CHECK_EXISTS;
}

static inline bool
entry_is_update(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_ADD || entry->type == LWCKV_BATCH_EXPIRE;
}

static inline bool
entry_is_range(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_DELETE_RANGE || entry->type == LWCKV_BATCH_CHECK_EMPTY;
}

/* For a write that is resolved, going through its entries: gives an update's put in its place. */
static inline const struct lwckv_batch_op *
entry_resolved(const struct lwckv_batch_op *entry, const struct update **updates)
{
	return spdk_unlikely(entry_is_update(entry)) ? &(*updates)++->put : entry;
}

static inline struct iovs
entry_value(const struct lwckv_batch_op *entry)
{
	return (struct iovs){entry->value, entry->type == LWCKV_BATCH_PUT ? entry->value_count : 0};
}

/* A range that starts at the empty key starts at the least. */
static inline struct key
entry_key(const struct lwckv_batch_op *entry)
{
	return entry->key_len > 0 ? (struct key){entry->key, (uint32_t)entry->key_len} : KEY_LEAST;
}

static inline struct key
entry_end(const struct lwckv_batch_op *entry)
{
	return (struct key){entry->end, (uint32_t)entry->end_len};
}

static inline bool
entry_is_record(const struct lwckv_batch_op *entry)
{
	return entry->type == LWCKV_BATCH_DELETE_RANGE
		       ? !key_equal(entry_key(entry), entry_end(entry))
		       : !entry_is_check(entry);
}

static inline enum value_place
entry_value_place(const struct op_write *write, const struct lwckv_batch_op *entry, uint64_t size)
{
	if (size > write->staged_bytes_max) {
		return VALUE_DIRECT;
	}
	if (spdk_likely(size < write->large_bytes) ||
	    size < BATCH_LARGE_KEY_FACTOR * entry->key_len) {
		return VALUE_INLINE;
	}
	return size >= write->direct_bytes ? VALUE_DIRECT : VALUE_STAGED;
}

#endif
