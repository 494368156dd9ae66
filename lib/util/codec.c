/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/codec.h"

#include <lz4.h>
#include <stdatomic.h>
#include <zstd.h>

#define CODEC_ZSTD_LEVEL 1

static void
codec_free_compressor(void *compressor)
{
	ZSTD_freeCCtx(compressor);
}

static void
codec_free_expander(void *expander)
{
	ZSTD_freeDCtx(expander);
}

/*
 * A compressor takes its memory when it is used, and more for a longer block. zstd's stable API
 * does not say how much, so a block of the greatest length is tried. Returns 0 without memory.
 */
static size_t
codec_measure_compressor(const uint8_t *block, size_t bytes)
{
	/* All stores have the same greatest block, so once is enough. */
	static atomic_size_t measured;

	if (measured == 0) {
		ZSTD_CCtx *compressor = ZSTD_createCCtx();
		void *packed = malloc(ZSTD_compressBound(bytes));

		if (compressor != NULL && packed != NULL &&
		    !ZSTD_isError(ZSTD_compressCCtx(compressor, packed, ZSTD_compressBound(bytes),
						    block, bytes, CODEC_ZSTD_LEVEL))) {
			measured = ZSTD_sizeof_CCtx(compressor);
		}
		free(packed);
		ZSTD_freeCCtx(compressor);
	}
	return measured;
}

void
codec_init(struct codec *codec, enum codec_kind kind, size_t block_bytes_max, bool compresses,
	   struct arena *arena)
{
	*codec = (struct codec){.kind = kind};
	if (kind != CODEC_NONE) {
		codec->scratch = arena_take(arena, block_bytes_max, 1);
	}
	if (kind != CODEC_ZSTD || codec->scratch == NULL) {
		return;
	}

	/* It does not grow, since it expands each block in one call. */
	ZSTD_DCtx *expander = ZSTD_createDCtx();

	codec->expander =
		arena_adopt(arena, expander, ZSTD_sizeof_DCtx(expander), codec_free_expander);
	if (compresses) {
		size_t bytes = codec_measure_compressor(codec->scratch, block_bytes_max);

		codec->compressor = arena_adopt(arena, bytes != 0 ? ZSTD_createCCtx() : NULL, bytes,
						codec_free_compressor);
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
