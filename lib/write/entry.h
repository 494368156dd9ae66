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
		       : entry->type != LWCKV_BATCH_CHECK;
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
