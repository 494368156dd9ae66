/* SPDX-License-Identifier: BSD-3-Clause */

/* A path-compressed radix tree over the lower bounds of key ranges. */

#ifndef LWCKV_UTIL_RADIX_H
#define LWCKV_UTIL_RADIX_H

#include "util/key.h"

/* The end of a key, and the 256 bytes. */
#define RADIX_SYMBOLS 257U

struct radix_node {
	/* All its bounds share this many bytes, and differ in the next. */
	uint16_t depth;
	/* The bounds with each symbol there begin at this index. */
	uint16_t starts[RADIX_SYMBOLS + 1];
	/* For a symbol with several bounds. */
	uint16_t children[RADIX_SYMBOLS];
};

struct radix {
	/* Ascending, and the first is the empty key. */
	struct key *bounds;
	uint32_t count;
	/* As many as there can be bounds. */
	struct radix_node *nodes;
};

/* Builds the nodes anew from the bounds. */
void radix_build(struct radix *radix);

/* The index of the last bound that is not above the key. */
uint32_t radix_find(const struct radix *radix, struct key key);

/* Where the range of that bound ends. The empty key is no end. */
static inline struct key
radix_upper(const struct radix *radix, uint32_t index)
{
	return index + 1 < radix->count ? radix->bounds[index + 1] : KEY_LOWEST;
}

#endif
