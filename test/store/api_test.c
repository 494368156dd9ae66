/* SPDX-License-Identifier: BSD-3-Clause */

/* What the public header promises. */

#include "store/rig.h"

static uint8_t g_bytes[128 << 10];

static bool
has_value(struct rig *rig, const char *key, const char *expected)
{
	struct lwckv_result result;
	char value[64];

	return rig_get(rig, key, value, sizeof(value), &result) == 0 &&
	       result.size == strlen(expected) && memcmp(value, expected, result.size) == 0;
}

TEST(get_copies_a_part_and_gives_the_whole_size)
{
	struct rig rig = {};

	rig_begin(&rig);
	CU_ASSERT(rig_put(&rig, "k", "0123456789", 10) == 0);
	for (int on_device = 0; on_device < 2; on_device++) {
		struct outcome outcome = {};
		struct lwckv_read_opts opts;
		char part[5] = "....";
		struct iovec iov = {part, 3};

		lwckv_read_opts_init(&opts, sizeof(opts));
		opts.offset = 4;
		CU_ASSERT(lwckv_get(rig.channel, "k", 1, &iov, 1, &opts, rig_done, &outcome) == 0 &&
			  !outcome.done);
		CU_ASSERT(rig_wait(0, &outcome) == 0 && outcome.result.size == 10);
		CU_ASSERT_STRING_EQUAL(part, "456.");
		CU_ASSERT(rig_stats(&rig).pm_hits == 1);
		CU_ASSERT(rig_flush(&rig) == 0);
	}
	rig_fini(&rig);
}

TEST(a_bad_entry_refuses_the_whole_batch)
{
	struct iovec large = {g_bytes, LWCKV_VALUE_BYTES_MAX + 1};
	struct lwckv_batch_op ops[] = {{LWCKV_BATCH_PUT, 0, NULL, "a", 1},
				       {LWCKV_BATCH_PUT, 1, &large, "b", 1}};
	struct outcome outcome = {};
	struct rig rig = {};

	rig_begin(&rig);
	CU_ASSERT(lwckv_write_batch(rig.channel, ops, 2, NULL, rig_done, &outcome) == -E2BIG);
	CU_ASSERT(error_says("entry 1") && error_says("max_value_bytes"));
	ops[1] = (struct lwckv_batch_op){LWCKV_BATCH_DELETE, 0, NULL, "", 0};
	CU_ASSERT(lwckv_write_batch(rig.channel, ops, 2, NULL, rig_done, &outcome) == -EINVAL);
	ops[1] = (struct lwckv_batch_op){0, 0, NULL, "b", 1};
	CU_ASSERT(lwckv_write_batch(rig.channel, ops, 2, NULL, rig_done, &outcome) == -EINVAL);
	CU_ASSERT(rig_get(&rig, "a", NULL, 0, NULL) == -ENOENT && !outcome.done);
	rig_fini(&rig);
}

TEST(the_largest_batch_of_tiny_entries_goes_in_again_and_again)
{
	struct rig rig = {};
	uint64_t random = 1;

	rig_begin(&rig);

	size_t count = rig_info(&rig).max_batch_bytes / (LWCKV_RECORD_CHARGE_BYTES + 4);
	struct lwckv_batch_op *ops = calloc(count + 1, sizeof(*ops));

	REQUIRE(ops != NULL, "out of memory");
	for (size_t i = 0; i <= count; i++) {
		ops[i] = (struct lwckv_batch_op){LWCKV_BATCH_PUT, 0, NULL, g_bytes + 4 * i, 4};
	}
	for (int round = 0; round < 40; round++) {
		struct outcome outcome = {};

		random_fill(&random, g_bytes, sizeof(g_bytes));
		CU_ASSERT(lwckv_write_batch(rig.channel, ops, count + 1, NULL, rig_done,
					    &outcome) == -E2BIG);
		CU_ASSERT(rig_wait(lwckv_write_batch(rig.channel, ops, count, NULL, rig_done,
						     &outcome),
				   &outcome) == 0);
	}
	CU_ASSERT(rig_stats(&rig).write_waits > 0);
	free(ops);
	rig_fini(&rig);
}

TEST(a_full_queue_says_retry_and_close_waits_for_it)
{
	static struct outcome outcomes[LWCKV_QUEUE_DEPTH + 1];
	struct rig rig = {.pm_on_disk = true};

	rig_begin(&rig);
	CU_ASSERT(rig_info(&rig).pm_kind == LWCKV_PM_FILE);
	for (uint32_t i = 0; i <= LWCKV_QUEUE_DEPTH; i++) {
		int rc = lwckv_put(rig.channel, "k", 1, NULL, 0, NULL, rig_done, &outcomes[i]);

		CU_ASSERT(rc == (i < LWCKV_QUEUE_DEPTH ? 0 : -ENOMEM));
	}

	struct lwckv_channel *kept = lwckv_get_channel(rig.store);

	CU_ASSERT(rig_close(&rig, true) == 0);
	CU_ASSERT(outcomes[LWCKV_QUEUE_DEPTH - 1].done && outcomes[LWCKV_QUEUE_DEPTH - 1].rc == 0);
	CU_ASSERT(lwckv_sync(kept, rig_done, &outcomes[LWCKV_QUEUE_DEPTH]) == -ENODEV);
	lwckv_put_channel(kept);
	rig_fini(&rig);
}

TEST(structs_may_be_shorter_or_longer_than_ours)
{
	struct {
		struct lwckv_stats stats;
		uint64_t later;
	} longer = {.later = 7};
	struct lwckv_stats shorter = {.deletes = 7};
	struct lwckv_write_opts unset = {};
	struct outcome outcome = {};
	struct rig rig = {};

	rig_begin(&rig);
	CU_ASSERT(rig_put(&rig, "k", "v", 1) == 0);
	CU_ASSERT(lwckv_get_stats(rig.store, &longer.stats, sizeof(longer)) == 0 &&
		  longer.later == 0);
	CU_ASSERT(lwckv_get_stats(rig.store, &shorter, sizeof(uint64_t)) == 0);
	CU_ASSERT(shorter.puts == 1 && shorter.deletes == 7);
	CU_ASSERT(lwckv_delete(rig.channel, "k", 1, &unset, rig_done, &outcome) == -EINVAL);
	rig_fini(&rig);
}

TEST(a_full_store_refuses_puts_and_takes_deletes)
{
	struct rig rig = {};
	uint32_t stored = 0;
	char key[16];
	int rc;

	rig_begin(&rig);
	do {
		snprintf(key, sizeof(key), "%08x", stored * 2654435761U);
		rc = rig_put(&rig, key, g_bytes, 3000);
		stored += rc == 0;
	} while (rc == 0);

	double filled = stored * (8 + 3000.0 + LWCKV_RECORD_CHARGE_BYTES) /
			(double)rig_info(&rig).capacity_bytes;

	CU_ASSERT(rc == -ENOSPC && error_says("is full"));
	CU_ASSERT(filled >= 1 && filled <= 1.05);
	for (uint32_t i = 0; i < stored; i++) {
		snprintf(key, sizeof(key), "%08x", i * 2654435761U);
		REQUIRE(rig_delete(&rig, key) == 0, "%s", lwckv_last_error());
	}
	for (uint32_t i = 0; i < stored * 9 / 10; i++) {
		snprintf(key, sizeof(key), "new%08x", i * 2654435761U);
		REQUIRE(rig_put(&rig, key, g_bytes, 3000) == 0, "put %u: %s", i,
			lwckv_last_error());
	}
	rig_fini(&rig);
}

TEST(deleting_the_few_large_values_makes_room)
{
	struct rig rig = {};
	uint32_t groups = 0;
	char key[32];

	rig_begin(&rig);
	for (int rc = 0; rc == 0; groups++) {
		for (int member = 0; member <= 30 && rc == 0; member++) {
			snprintf(key, sizeof(key), "%08x/%d", groups * 2654435761U, member);
			rc = rig_put(&rig, key, g_bytes, member == 0 ? 120000 : 10);
		}
	}
	for (uint32_t i = 0; i < groups; i++) {
		snprintf(key, sizeof(key), "%08x/0", i * 2654435761U);
		REQUIRE(rig_delete(&rig, key) == 0, "%s", lwckv_last_error());
	}
	for (uint32_t i = 0; i < groups * 9 / 10; i++) {
		snprintf(key, sizeof(key), "%08x/new", i * 2654435761U);
		REQUIRE(rig_put(&rig, key, g_bytes, 120000) == 0, "put %u: %s", i,
			lwckv_last_error());
	}
	CU_ASSERT(rig_stats(&rig).rewrites > 0);
	rig_fini(&rig);
}

TEST(large_batches_of_long_keys_do_not_overfill_a_table)
{
	enum {
		BATCHES = 40,
		ENTRIES = 120,
		KEY_BYTES = 4010
	};
	static char keys[ENTRIES][KEY_BYTES + 1];
	struct iovec value = {g_bytes, 30000};
	struct lwckv_batch_op ops[ENTRIES];
	struct rig rig = {.device_bytes = 512 * MIB, .zone_bytes = MIB};

	rig_init(&rig);
	rig.opts.pm_size_bytes = 512 * MIB;
	REQUIRE(rig_create(&rig) == 0, "%s", lwckv_last_error());
	for (int batch = 0; batch < BATCHES; batch++) {
		struct outcome outcome = {};

		for (int i = 0; i < ENTRIES; i++) {
			snprintf(keys[i], sizeof(keys[i]), "%0*d", KEY_BYTES, batch * ENTRIES + i);
			ops[i] = (struct lwckv_batch_op){LWCKV_BATCH_PUT, 1, &value, keys[i],
							 KEY_BYTES};
		}
		REQUIRE(rig_wait(lwckv_write_batch(rig.channel, ops, ENTRIES, NULL, rig_done,
						   &outcome),
				 &outcome) == 0,
			"%s", lwckv_last_error());
	}
	REQUIRE(rig_close(&rig, true) == 0, "%s", lwckv_last_error());
	REQUIRE(rig_open(&rig) == 0, "%s", lwckv_last_error());
	CU_ASSERT(rig_get(&rig, keys[0], NULL, 0, NULL) == 0);
	rig_fini(&rig);
}

TEST(a_queue_runs_through_more_tables_than_there_can_be)
{
	enum {
		LENGTH = 3000,
		ITEMS = 50000,
		VALUE_BYTES = 20000
	};
	struct rig rig = {};
	char key[16];

	rig_begin(&rig);
	rig_set_values(&rig, LWCKV_VALUE_PATH_STAGED, LWCKV_STAGED_BYTES_MAX);
	for (int i = 0; i < ITEMS; i++) {
		snprintf(key, sizeof(key), "%08d", i);
		REQUIRE(rig_put(&rig, key, g_bytes, VALUE_BYTES) == 0, "put %d: %s", i,
			lwckv_last_error());
		snprintf(key, sizeof(key), "%08d", i - LENGTH);
		REQUIRE(rig_delete(&rig, key) == 0, "%s", lwckv_last_error());
	}
	CU_ASSERT(rig_stats(&rig).joins > 0);
	CU_ASSERT(rig_close(&rig, false) == 0 && rig_open(&rig) == 0);
	for (int i = 0; i < ITEMS; i++) {
		snprintf(key, sizeof(key), "%08d", i);
		REQUIRE(rig_get(&rig, key, NULL, 0, NULL) == (i < ITEMS - LENGTH ? -ENOENT : 0),
			"key %d", i);
	}
	rig_fini(&rig);
}

static void
note_state(void *last, struct lwckv_store *store, enum lwckv_state state)
{
	*(enum lwckv_state *)last = state;
}

static void
await_state(const enum lwckv_state *last, enum lwckv_state state)
{
	for (time_t deadline = time(NULL) + 60; *last != state; rig_poll()) {
		REQUIRE(time(NULL) < deadline, "the store is still %s", lwckv_state_name(*last));
	}
}

TEST(a_store_fails_without_its_bdev_and_can_wait_for_it)
{
	enum lwckv_state last = LWCKV_STATE_WAITING;
	struct rig rig = {};

	rig_init(&rig);
	rig.opts.event_fn = note_state;
	rig.opts.event_arg = &last;
	CU_ASSERT(rig_create(&rig) == 0 && rig_put(&rig, "k", "v", 1) == 0);
	rig_delete_bdevs(&rig);
	await_state(&last, LWCKV_STATE_FAILED);
	CU_ASSERT(rig_put(&rig, "k", "w", 1) == -EIO && error_says("removed"));
	CU_ASSERT(rig_close(&rig, true) == -EIO && error_says("could not flush"));

	CU_ASSERT(rig_open(&rig) == -ENODEV);
	rig.opts.wait = false;
	CU_ASSERT(rig_open(&rig) == 0 && rig_close(&rig, true) == 0);
	CU_ASSERT(rig_open(&rig) == 0 && rig_put(&rig, "k", "w", 1) == -EAGAIN);
	rig_add_bdevs(&rig);
	await_state(&last, LWCKV_STATE_ONLINE);
	CU_ASSERT(has_value(&rig, "k", "v"));
	rig_fini(&rig);
}
