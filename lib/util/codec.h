/* SPDX-License-Identifier: BSD-3-Clause */

/* Compression of blocks, in memory whose ceiling the arena counts. One thread at a time uses a
 * codec. */

#ifndef LWCKV_UTIL_CODEC_H
#define LWCKV_UTIL_CODEC_H

#include "util/arena.h"

/* Stored. */
enum codec_kind {
	CODEC_NONE = 0,
	CODEC_LZ4 = 1,
	CODEC_ZSTD = 2,
	CODEC_KINDS,
};

struct codec {
	enum codec_kind kind;
	void *compressor;
	void *expander;
	/* Holds a block in its other form. */
	uint8_t *scratch;
};

void codec_init(struct codec *codec, enum codec_kind kind, size_t block_bytes_max, bool compresses,
		struct arena *arena);

/* Compresses into `scratch`. Returns the size, or 0 if that would be over `most`. */
uint32_t codec_compress(struct codec *codec, const uint8_t *from, uint32_t bytes, uint32_t most);

/* Returns false unless the untrusted input gives exactly `to_bytes`. */
bool codec_expand(struct codec *codec, const uint8_t *from, uint32_t bytes, uint8_t *to,
		  uint32_t to_bytes);

#endif
