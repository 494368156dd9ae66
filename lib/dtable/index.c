/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/index.h"

#include "util/filter.h"

#define INDEX_BLOCKS_PER_STEP 128U
#define INDEX_KEYS_PER_STEP 1536U

void
index_init(struct index_builder *index, uint64_t table_bytes, struct arena *arena)
{
	index->keys_max = segment_keys_max(table_bytes);
	index->bytes_max = segment_index_bytes_max(table_bytes);
	/* The levels above are smaller each than the one below. Versions of one key may add a few
	 * blocks. */
	index->bytes = arena_take_sparse(
		arena,
		2UL * index->bytes_max + 32UL * BLOCK_INDEX_BYTES_MAX +
			(filter_lines(index->keys_max) + sample_lines(index->keys_max) + 1UL) *
				FILTER_LINE_BYTES,
		1);
	index->hashes = arena_take_sparse(arena, index->keys_max, sizeof(*index->hashes));
	index->sample_unit = sample_unit(table_bytes);
	index->charges = arena_take_sparse(arena, index->keys_max, sizeof(*index->charges));
}

void
index_begin(struct index_builder *index)
{
	index->len = index->sampled_count = index->hash_count = index->block_start = 0;
	index->level_start = index->level_end = index->sealed = index->hashed = 0;
}

static void
index_end_block(struct index_builder *index)
{
	if (index->len > index->block_start) {
		block_set_size(index->bytes + index->block_start, index->len - index->block_start);
		index->block_start = index->len;
	}
}

void
index_add_child(struct index_builder *index, struct key key, struct block_span child)
{
	if (index->len == index->block_start) {
		index->len += BLOCK_HEADER_BYTES;
		index->block_limit = index->len + key.len + BLOCK_INDEX_BYTES;
		index->child_end = 0;
		index->last_key.len = 0;
	}

	uint8_t *end = block_put_entry(index->bytes + index->len, key,
				       key_shared(key_of(&index->last_key), key), child.bytes,
				       child.offset - index->child_end);

	index->len = (uint32_t)(end - index->bytes);
	index->child_end = child.offset + child.bytes;
	key_copy(&index->last_key, key);
	if (index->len >= index->block_limit) {
		index_end_block(index);
	}
}

/* Seals the next block, and enters it in the level above unless it is the root. */
static void
index_seal_block(struct index_builder *index, struct segment_info *info, uint32_t seed)
{
	if (index->sealed == index->level_end) {
		index_end_block(index);
		index->level_start = index->level_end;
		index->level_end = index->len;
		info->index_depth++;
	}

	uint8_t *block = index->bytes + index->sealed;
	struct block_span span = {info->data_bytes + index->sealed, block_size(block)};
	struct decoder entries = block_entries(block);
	struct block_entry first;

	crc_seal(block_seed(seed, span.offset), block, span.bytes);
	index->sealed += span.bytes;
	if (span.bytes == index->level_end - index->level_start) {
		info->root_offset = span.offset;
		info->root_bytes = span.bytes;
		return;
	}
	block_get_entry(&entries, &first);
	index_add_child(index, first.rest, span);
}

static void
index_start_filter(struct index_builder *index, struct segment_info *info)
{
	uint32_t start = round_up(index->len, FILTER_LINE_BYTES);

	info->filter_offset = info->data_bytes + start;
	info->filter_lines = filter_lines(index->hash_count);

	info->sample_lines = sample_lines(index->sampled_count);

	uint32_t end = segment_end(info) - info->data_bytes;

	memset(index->bytes + index->len, 0, end - index->len);
	index->sealed = start;
	index->len = end;
}

bool
index_finish(struct index_builder *index, struct segment_info *info, uint32_t seed)
{
	for (uint32_t i = 0; info->root_bytes == 0; i++) {
		if (i == INDEX_BLOCKS_PER_STEP) {
			return false;
		}
		index_seal_block(index, info, seed);
	}
	if (info->filter_lines == 0) {
		index_start_filter(index, info);
	}

	uint8_t *filter = index->bytes + (info->filter_offset - info->data_bytes);

	for (uint32_t i = 0; index->hashed < index->hash_count; i++) {
		if (i == INDEX_KEYS_PER_STEP) {
			return false;
		}

		uint32_t charge = index->charges[index->hashed];
		uint64_t hash = index->hashes[index->hashed++];

		filter_add(filter, info->filter_lines, hash);
		if (charge != 0) {
			sample_add(filter + (size_t)info->filter_lines * FILTER_LINE_BYTES,
				   info->sample_lines, hash, charge);
		}
	}
	for (uint32_t i = 0; index->sealed < index->len; i++) {
		if (i == INDEX_KEYS_PER_STEP) {
			return false;
		}
		crc_seal(block_seed(seed, info->data_bytes + index->sealed),
			 index->bytes + index->sealed, FILTER_LINE_BYTES);
		index->sealed += FILTER_LINE_BYTES;
	}
	return true;
}
