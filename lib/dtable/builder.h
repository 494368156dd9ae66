/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes sorted records to a stream as a segment. It fills one buffer while the other is written.
 */

#ifndef LWCKV_DTABLE_BUILDER_H
#define LWCKV_DTABLE_BUILDER_H

#include "dtable/calendar.h"
#include "dtable/index.h"
#include "dtable/seek.h"
#include "util/merge.h"

/* A buffer is written once it has this much. */
#define BUILDER_WRITE_BYTES (256U << 10)
#define BUILDER_BUFFER_BYTES (BUILDER_WRITE_BYTES + (176U << 10))

struct builder {
	struct stream_writer *writer;
	struct metadata *metadata;
	struct blocks *blocks;
	/* The caller adds what only it knows: flags and covers. */
	struct segment_info info;
	uint32_t seed;
	struct index_builder index;
	struct codec codec;
	struct calendar calendar;

	uint8_t *buffers[2];
	/* Offsets in the segment: the first in buffers[0], the open block's, and the end. */
	uint32_t buffer_offset;
	uint32_t block_offset;
	uint32_t offset;
	/* The open block's key in the index. */
	struct key_buf block_key;
	struct key_buf last_key;
	uint64_t last_hash;
	/* Of the record that was just added. */
	const uint8_t *value;
	bool indexed;
};

void builder_init(struct builder *builder, struct stream_writer *writer, struct dtables *dtables,
		  const struct geometry *geometry, struct arena *arena);

/* The caller begins the stream. `time_ms` is the present. */
void builder_begin(struct builder *builder, uint64_t id, uint32_t salt, uint64_t time_ms);

/* Adds the source's record. Unless it returns 0, it has not: -EBADMSG for a damaged value. */
int builder_add(struct builder *builder, struct source *source);

/* After one record or more. Returns 0 once all is written and `info` is complete, or as above. */
int builder_finish(struct builder *builder);

static inline uint64_t
builder_weight(const struct builder *builder)
{
	return weight_of(builder->offset, builder->info.records);
}

#endif
