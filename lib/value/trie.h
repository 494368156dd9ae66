/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * KT-Store's trie: it picks the stream of a large value by its key, so that the value tables which
 * are being written are in key order. Its prefixes follow the quantiles of the latest keys.
 */

#ifndef LWCKV_VALUE_TRIE_H
#define LWCKV_VALUE_TRIE_H

#include "util/radix.h"
#include "zone/stream.h"

#define TRIE_LEAVES_MAX 8U
#define TRIE_SAMPLES 128U

struct trie {
	const struct zones *zones;
	struct radix radix;
	struct key bounds[TRIE_LEAVES_MAX];
	struct radix_node nodes[TRIE_LEAVES_MAX];
	/* A ring of samples, and then the bounds. */
	struct key_buf *keys;
	uint64_t samples;
	/* Of values: until the next sample, and between two. */
	int64_t due_bytes;
	uint64_t spacing_bytes;
};

void trie_init(struct trie *trie, const struct zones *zones, struct arena *arena);

/* Hears of each large value that is put. */
void trie_note(struct trie *trie, struct key key, uint32_t bytes);

uint64_t trie_stream(const struct trie *trie, struct key key);

#endif
