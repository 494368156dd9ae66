/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/test.h"
#include "util/crc.h"
#include "dtable/sample.h"
#include "util/filter.h"
#include "util/flow.h"
#include "util/format.h"
#include "util/key.h"
#include "util/pool.h"

TEST(crc_is_castagnoli_at_every_length)
{
	uint8_t bytes[300];
	uint64_t random = 1;

	/* The check value of CRC-32C. */
	CU_ASSERT(~crc_bytes(~0U, "123456789", 9) == 0xe3069283U);
	random_fill(&random, bytes, sizeof(bytes));
	for (size_t len = 0; len < sizeof(bytes); len++) {
		CU_ASSERT(crc_bytes(7, bytes + 1, len) == spdk_crc32c_update(bytes + 1, len, 7));
	}
}

TEST(the_key_hash_is_xxh3)
{
	/* From the xxHash reference. Stored filters depend on it. */
	CU_ASSERT(key_hash(KEY_LOWEST) == 0x2d06800538d394c2ULL);
}

TEST(varints_come_back_and_short_input_is_noticed)
{
	for (int bits = 0; bits < 64; bits++) {
		uint8_t bytes[VARINT_BYTES_MAX];
		uint64_t value = UINT64_MAX >> bits;
		uint8_t *end = varint_put(bytes, value);
		struct decoder whole = {bytes, end}, cut = {bytes, end - 1}, bounded = whole;

		CU_ASSERT(decode_varint(&whole) == value && whole.at == end && !whole.bad);
		CU_ASSERT(decode_varint(&cut) == 0 && cut.bad);
		CU_ASSERT(decode_bounded(&bounded, value - 1) == 0 && bounded.bad);
	}
}

TEST(keys_are_ordered_like_memcmp)
{
	uint64_t random = 1;

	for (int round = 0; round < 20000; round++) {
		uint8_t bytes[2][20];
		struct key a = {bytes[0], random_below(&random, 21)},
			   b = {bytes[1], random_below(&random, 21)};

		for (size_t i = 0; i < 20; i++) {
			bytes[0][i] = random_below(&random, 12) == 0 ? 0xff : 0;
			bytes[1][i] = random_below(&random, 12) == 0 ? 0xff : 0;
		}

		int order = test_compare(a.bytes, a.len, b.bytes, b.len);

		CU_ASSERT((key_compare(a, b) < 0) == (order < 0) &&
			  key_equal(a, b) == (order == 0));
		if (order < 0) {
			CU_ASSERT(key_word(a, 0) <= key_word(b, 0));
			CU_ASSERT(key_compare(a, key_separator(a, b)) < 0 &&
				  key_compare(key_separator(a, b), b) <= 0);
		}
	}
}

TEST(a_full_line_of_a_sample_keeps_its_heaviest_keys)
{
	uint8_t line[FILTER_LINE_BYTES] = {};

	/* 7 and 15 have no common factor, so each of the weights 1 to 15 comes once. */
	for (uint32_t i = 0; i < 15; i++) {
		uint32_t weight = i * 7 % 15 + 1;

		sample_add(line, 1, weight, weight * 100 | (weight % 2 ? SAMPLE_LARGE : 0));
	}
	for (uint32_t weight = 1; weight <= 15; weight++) {
		CU_ASSERT(sample_find(line, weight) ==
			  (weight > 5 ? weight * 100 | (weight % 2 ? SAMPLE_LARGE : 0) : 0));
	}
}

TEST(a_filter_has_its_keys_and_few_others)
{
	enum {
		KEYS = 30000,
		TRIES = 1000000
	};
	static uint8_t filter[(KEYS / FILTER_KEYS_PER_LINE + 1) * FILTER_LINE_BYTES];
	uint32_t lines = filter_lines(KEYS), passed = 0;
	uint64_t random = 1;

	for (int i = 0; i < KEYS; i++) {
		filter_add(filter, lines, random_next(&random));
	}
	for (size_t at = 0; at < sizeof(filter); at += FILTER_LINE_BYTES) {
		crc_seal(5, filter + at, FILTER_LINE_BYTES);
	}
	random = 1;
	for (int i = 0; i < KEYS + TRIES; i++) {
		uint64_t hash = random_next(&random);

		passed +=
			filter_probe(filter + filter_offset(hash, lines), 5, hash) == FILTER_MAYBE;
		REQUIRE(i >= KEYS || passed == i + 1U, "key %d is missing", i);
	}
	CU_ASSERT(passed - KEYS < TRIES / 800);
	for (uint32_t bit = 0; bit < FILTER_LINE_BYTES * 8; bit++) {
		filter[bit / 8] ^= 1U << bit % 8;
		CU_ASSERT(filter_probe(filter, 5, 0) == FILTER_UNKNOWN);
		filter[bit / 8] ^= 1U << bit % 8;
	}
}

TEST(nobody_overtakes_the_first_who_waits_for_a_pool)
{
	struct arena arena = {};
	struct pool pool;
	int large, small;

	pool_init(&pool, &arena, 3, 8);

	void *first = pool_take(&pool);

	CU_ASSERT(!pool_admit(&pool, &large, 3) && !pool_admit(&pool, &small, 1));
	pool_put(&pool, first);
	CU_ASSERT(!pool_admit(&pool, &small, 1) && pool_admit(&pool, &large, 3) &&
		  pool_admit(&pool, &small, 1));
	CU_ASSERT(pool_take(&pool) == first && pool_index(&pool, pool_take(&pool)) == 1);
	arena_free(&arena);
}

TEST(unknown_features_are_refused_by_their_kind)
{
	struct spdk_uuid uuid = {};
	struct format_head head;

	format_head_init(&head, "LWCKV-DV", &uuid);
	head.compatible = 1;
	CU_ASSERT(format_check(&head, "it", true) == 0);
	head.read_only_compatible = 1;
	CU_ASSERT(format_check(&head, "it", true) == -EROFS);
	CU_ASSERT(format_check(&head, "it", false) == 0);
	head.read_only_compatible = 0;
	head.incompatible = FORMAT_FEATURE_LOG;
	CU_ASSERT(format_check(&head, "it", true) == 0);
	head.incompatible |= 1ULL << 63;
	CU_ASSERT(format_check(&head, "it", true) == -EINVAL);
}

static int g_later_steps, g_flow_rc;

static int
start_two_ios(struct flow *flow)
{
	flow_io_begin(flow);
	flow_io_begin(flow);
	return STEP_NEXT;
}

static int
count_step(struct flow *flow)
{
	g_later_steps++;
	return STEP_NEXT;
}

static void
note_end(struct flow *flow, int rc)
{
	g_flow_rc = rc;
}

TEST(a_flow_waits_for_all_its_io_and_keeps_the_first_error)
{
	static const struct step steps[] = {{"start", start_two_ios}, {"count", count_step}, {}};
	struct flow_queue queue;
	struct flow flow = {};

	flow_queue_init(&queue);
	for (int failing = 0; failing < 2; failing++) {
		g_flow_rc = 1;
		g_later_steps = 0;
		flow_start(&flow, &queue, steps, note_end);
		CU_ASSERT(flow.pending == 0 && flow_queue_run(&queue));
		flow_io_end(&flow, failing ? fail(-EIO, "first") : 0);
		flow_queue_run(&queue);
		CU_ASSERT(g_flow_rc == 1 && g_later_steps == 0);
		flow_io_end(&flow, failing ? fail(-EBADMSG, "second") : 0);
		CU_ASSERT(g_flow_rc == 1 && flow_queue_run(&queue));
		CU_ASSERT(g_flow_rc == (failing ? -EIO : 0) && g_later_steps == !failing);
	}
	CU_ASSERT_STRING_EQUAL(cause_get(), "first");
}
