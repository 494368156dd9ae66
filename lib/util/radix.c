/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/radix.h"

static inline uint32_t
radix_symbol(struct key key, uint32_t depth)
{
	return depth < key.len ? key.bytes[depth] + 1U : 0;
}

static void
radix_node_init(struct radix_node *node, const struct key *bounds, uint32_t low, uint32_t high)
{
	uint32_t at = low;

	node->depth = (uint16_t)key_shared(bounds[low], bounds[high - 1]);
	for (uint32_t symbol = 0; symbol <= RADIX_SYMBOLS; symbol++) {
		while (at < high && radix_symbol(bounds[at], node->depth) < symbol) {
			at++;
		}
		node->starts[symbol] = (uint16_t)at;
	}
}

void
radix_build(struct radix *radix)
{
	uint32_t count = 1;

	if (radix->count == 1) {
		return;
	}
	radix_node_init(&radix->nodes[0], radix->bounds, 0, radix->count);
	for (uint32_t index = 0; index < count; index++) {
		struct radix_node *node = &radix->nodes[index];

		for (uint32_t symbol = 0; symbol < RADIX_SYMBOLS; symbol++) {
			if (node->starts[symbol + 1] - node->starts[symbol] > 1) {
				node->children[symbol] = (uint16_t)count;
				radix_node_init(&radix->nodes[count++], radix->bounds,
						node->starts[symbol], node->starts[symbol + 1]);
			}
		}
	}
}

uint32_t
radix_find(const struct radix *radix, struct key key)
{
	const struct radix_node *node = &radix->nodes[0];
	/* The key is known to have this many bytes of the node's bounds. */
	uint32_t matched = 0;

	if (radix->count == 1) {
		return 0;
	}
	for (;;) {
		if (node->depth > matched) {
			struct key path = {radix->bounds[node->starts[0]].bytes, node->depth};
			uint32_t shared = key_shared(key, path);

			if (shared < node->depth) {
				return node->starts[key_order(key, path, shared) < 0
							    ? 0
							    : RADIX_SYMBOLS] -
				       1U;
			}
		}

		uint32_t symbol = radix_symbol(key, node->depth);
		uint32_t first = node->starts[symbol];
		uint32_t count = node->starts[symbol + 1] - first;

		if (count <= 1) {
			return first - (count == 0 || key_compare(key, radix->bounds[first]) < 0);
		}
		matched = node->depth + 1U;
		node = &radix->nodes[node->children[symbol]];
	}
}
