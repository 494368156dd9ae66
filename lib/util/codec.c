/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/codec.h"

#include <lz4.h>

/* For contexts that never allocate. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#define CODEC_ZSTD_LEVEL 1

void
codec_init(struct codec *codec, enum codec_kind kind, size_t block_bytes_max, bool compresses,
	   struct arena *arena)
{
	*codec = (struct codec){.kind = kind};
	if (kind != CODEC_NONE) {
		codec->scratch = arena_take(arena, block_bytes_max, 1);
	}
	if (kind == CODEC_ZSTD) {
		size_t expanding = ZSTD_estimateDCtxSize();
		size_t compressing = compresses ? ZSTD_estimateCCtxSize(CODEC_ZSTD_LEVEL) : 0;
		void *expander = arena_take(arena, expanding, 1);
		void *compressor = arena_take(arena, compressing, 1);

		if (arena->rc == 0) {
			codec->expander = ZSTD_initStaticDCtx(expander, expanding);
			codec->compressor = ZSTD_initStaticCCtx(compressor, compressing);
		}
	}
}

uint32_t
codec_compress(struct codec *codec, const uint8_t *from, uint32_t bytes, uint32_t most)
{
	if (codec->kind == CODEC_LZ4) {
		return (uint32_t)LZ4_compress_default((const char *)from, (char *)codec->scratch,
						      (int)bytes, (int)most);
	}

	size_t size = ZSTD_compressCCtx(codec->compressor, codec->scratch, most, from, bytes,
					CODEC_ZSTD_LEVEL);

	return ZSTD_isError(size) ? 0 : (uint32_t)size;
}

bool
codec_expand(struct codec *codec, const uint8_t *from, uint32_t bytes, uint8_t *to,
	     uint32_t to_bytes)
{
	if (codec->kind == CODEC_LZ4) {
		return LZ4_decompress_safe((const char *)from, (char *)to, (int)bytes,
					   (int)to_bytes) == (int)to_bytes;
	}
	return codec->kind == CODEC_ZSTD &&
	       ZSTD_decompressDCtx(codec->expander, to, to_bytes, from, bytes) == to_bytes;
}
