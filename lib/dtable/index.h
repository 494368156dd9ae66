/* SPDX-License-Identifier: BSD-3-Clause */

/* Builds a segment's metadata in DRAM: the levels of its index, its filter and its sample. */

#ifndef LWCKV_DTABLE_INDEX_H
#define LWCKV_DTABLE_INDEX_H

#include "dtable/block.h"
#include "dtable/sample.h"
#include "manifest/shape.h"

struct index_builder {
	/* The metadata so far. It follows the data, whose size is known only at the end. */
	uint8_t *bytes;
	uint32_t len;
	uint64_t *hashes;
	uint32_t hash_count;
	uint32_t keys_max;
	uint32_t bytes_max;
	/* For each key: its charge if it is in the sample, or 0. */
	uint32_t *charges;
	uint32_t sampled_count;
	uint32_t sample_unit;

	/* The open block. */
	uint32_t block_start;
	uint32_t block_limit;
	uint32_t child_end;
	struct key_buf last_key;

	/* While finishing: the end of the level that is being sealed, and how far that has come. */
	uint32_t level_start;
	uint32_t level_end;
	uint32_t sealed;
	uint32_t hashed;
};

void index_init(struct index_builder *index, uint64_t table_bytes, struct arena *arena);

void index_begin(struct index_builder *index);

/* No key of the child is below `key`, and all keys of earlier children are. */
void index_add_child(struct index_builder *index, struct key key, struct block_span child);

static inline void
index_add_key(struct index_builder *index, uint64_t hash, uint32_t charge)
{
	bool sampled = sample_point(hash, index->sample_unit) < (charge & ~SAMPLE_LARGE);

	index->charges[index->hash_count] = sampled ? charge : 0;
	index->hashes[index->hash_count++] = hash;
	index->sampled_count += sampled;
}

/* Then it takes no more keys. */
static inline bool
index_is_full(const struct index_builder *index)
{
	return index->hash_count == index->keys_max || index->len >= index->bytes_max;
}

/* Does a bounded piece, and returns whether it is done. Needs `data_bytes`, and fills in the rest.
 */
bool index_finish(struct index_builder *index, struct segment_info *info, uint32_t seed);

#endif
