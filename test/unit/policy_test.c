/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/test.h"
#include "manifest/catalog.h"
#include "util/clock.h"

#define KEY(text) ((struct key){(const uint8_t *)(text), (uint32_t)strlen(text)})
#define SECOND_NS 1000000000ULL

TEST(clock_goes_on_at_its_pace_when_the_machines_goes_back)
{
	struct clock clock = {};

	CU_ASSERT(clock_follow(&clock, 9000 * SECOND_NS, SECOND_NS) == 9000000);
	/* No record has a lifetime yet. */
	CU_ASSERT(clock_follow(&clock, 5000 * SECOND_NS, 2 * SECOND_NS) == 5000000);
	clock_load(&clock, 5000000);
	CU_ASSERT(clock_follow(&clock, 4999 * SECOND_NS, 3 * SECOND_NS) == 5000999);
	CU_ASSERT(clock.lead_ms == 1999);
	/* The machine's has caught up. */
	CU_ASSERT(clock_follow(&clock, 8999 * SECOND_NS, 4003 * SECOND_NS) == 8999000);
	clock = (struct clock){};
	clock_load(&clock, 8999000);
	CU_ASSERT(clock_follow(&clock, SECOND_NS, SECOND_NS) == 8999000);
	CU_ASSERT(clock_follow(&clock, 2 * SECOND_NS, 2 * SECOND_NS) == 8999999);
}

TEST(catalog_finds_the_longest_prefix_among_any_that_come_and_go)
{
	static struct catalog catalog;
	uint64_t ttls[32] = {}, random = 1;
	char texts[32][8] = {};

	/* A binary tree of them, from the empty one on. */
	for (int i = 2; i < 32; i++) {
		snprintf(texts[i], sizeof(texts[i]), "%.5s%d", texts[i / 2], i % 2);
	}
	for (uint64_t turn = 1; turn < 3000; turn++) {
		uint32_t changed = 1 + random_below(&random, 31),
			 asked = 1 + random_below(&random, 31);
		uint32_t nearest = asked;

		ttls[changed] = random_below(&random, 2) ? turn : 0;
		CU_ASSERT(prefixes_set(&catalog, KEY(texts[changed]), 0, ttls[changed],
				       PREFIXES_BYTES));
		while (nearest > 0 && ttls[nearest] == 0) {
			nearest /= 2;
		}
		CU_ASSERT(prefixes_ttl(&catalog, KEY(texts[asked])) == ttls[nearest]);
	}
	CU_ASSERT(!prefixes_set(&catalog, KEY("new"), 1, 0, PREFIX_BYTES));
}

TEST(catalog_swaths_cover_all_range_deletes_however_many)
{
	static struct catalog catalog;
	static struct erasures erasures;
	char bounds[200][2][160];
	uint64_t random = 1;

	bookmarks_add(&catalog, 1);
	for (int i = 0; i < 200; i++) {
		uint32_t start = random_below(&random, 100000);

		for (int end = 0; end < 2; end++) {
			snprintf(bounds[i][end], sizeof(bounds[i][end]), "%0*u", i % 2 ? 8 : 131,
				 start + 30 * end);
		}
		erasures_add(&erasures, KEY(bounds[i][0]), KEY(bounds[i][1]), 2 + i);
	}
	CU_ASSERT(swaths_add(&catalog, &erasures, UINT64_MAX, SWATHS_MAX) &&
		  catalog.swath_count == SWATHS_MAX);
	for (int i = 0; i < 200; i++) {
		bool covered = false;

		for (const struct swath *swath = catalog.swaths;
		     swath < catalog.swaths + SWATHS_MAX; swath++) {
			covered |= swath->seq >= 2U + i &&
				   key_compare(swath_key(&swath->lower), KEY(bounds[i][0])) <= 0 &&
				   !key_ends_before(swath_key(&swath->upper), KEY(bounds[i][1]));
		}
		CU_ASSERT(covered);
	}
	CU_ASSERT(bookmarks_drop(&catalog, 1) && catalog.swath_count == 0);
}
