/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/radix.h"
#include "common/model.h"

TEST(the_radix_tree_finds_what_a_search_of_its_bounds_does)
{
	static struct radix_node nodes[512];
	struct key bounds[512] = {KEY_LOWEST};
	uint64_t random = 1;

	for (unsigned styles = 1; styles < 32; styles++) {
		struct radix radix = {bounds, 1, nodes};
		uint32_t expected[2000];
		struct model model;

		model_init(&model, styles, styles, SPDK_COUNTOF(expected));
		for (uint32_t i = 0; i < model.key_count; i++) {
			if (random_below(&random, 4 + styles * styles) == 0 &&
			    radix.count < SPDK_COUNTOF(bounds)) {
				bounds[radix.count++] =
					(struct key){model.keys[i].bytes, model.keys[i].len};
			}
			expected[i] = radix.count - 1;
		}
		radix_build(&radix);
		for (uint32_t i = 0; i < model.key_count; i++) {
			CU_ASSERT(radix_find(&radix, (struct key){model.keys[i].bytes,
								  model.keys[i].len}) ==
				  expected[i]);
		}
		model_free(&model);
	}
}
