/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/trie.h"
#include "util/tuning.h"

void
trie_init(struct trie *trie, const struct zones *zones, struct arena *arena)
{
	trie->zones = zones;
	trie->bounds[0] = KEY_LOWEST;
	trie->radix = (struct radix){trie->bounds, 1, trie->nodes};
	trie->samples = trie->spacing_bytes = trie->due_bytes = 0;
	trie->keys = arena_take_sparse(arena, TRIE_SAMPLES + TRIE_LEAVES_MAX, sizeof(*trie->keys));
}

static void
trie_build(struct trie *trie)
{
	const struct zones *zones = trie->zones;
	uint32_t leaves = (uint32_t)clamp(
		spdk_min(zones->active_max / TRIE_ACTIVE_SHARE, zones->count / STREAM_RANGE_ZONES),
		1, TRIE_LEAVES_MAX);
	struct key sorted[TRIE_SAMPLES];
	uint32_t rises = 0;

	for (uint32_t i = 0; i < TRIE_SAMPLES; i++) {
		sorted[i] = key_of(&trie->keys[i]);
		rises += i > 0 && key_compare(sorted[i - 1], sorted[i]) < 0;
	}
	qsort(sorted, TRIE_SAMPLES, sizeof(sorted[0]), key_sort_order);
	/* Keys that come in order are in order in one stream. */
	leaves = rises >= TRIE_SAMPLES * 7 / 8 || rises <= TRIE_SAMPLES / 8 ? 1 : leaves;
	trie->radix.count = 1;
	for (uint32_t leaf = 1; leaf < leaves; leaf++) {
		const struct key *first = &sorted[leaf * TRIE_SAMPLES / leaves];
		struct key_buf *bound = &trie->keys[TRIE_SAMPLES + trie->radix.count];

		key_copy(bound,
			 key_equal(first[-1], *first) ? *first : key_separator(first[-1], *first));
		if (key_compare(key_of(bound), trie->bounds[trie->radix.count - 1]) > 0) {
			trie->bounds[trie->radix.count++] = key_of(bound);
		}
	}
	radix_build(&trie->radix);
	/* The prefixes change about as often as the leaves fill their zones. */
	trie->spacing_bytes = (uint64_t)zones->zone_pages * PAGE_BYTES * leaves / TRIE_SAMPLES;
}

void
trie_note(struct trie *trie, struct key key, uint32_t bytes)
{
	trie->due_bytes -= bytes;
	if (trie->due_bytes > 0) {
		return;
	}
	trie->due_bytes = (int64_t)trie->spacing_bytes;
	key_copy(&trie->keys[trie->samples++ % TRIE_SAMPLES], key);
	if (trie->samples % TRIE_SAMPLES == 0) {
		trie_build(trie);
	}
}

uint64_t
trie_stream(const struct trie *trie, struct key key)
{
	uint32_t leaf = stream_zones_are_scarce(trie->zones) ? 0 : radix_find(&trie->radix, key);

	/* Like a table's own, the others' zones are filled up by anybody once zones are scarce. */
	return leaf == 0 ? STREAM_VALUES : UINT64_MAX - leaf;
}
