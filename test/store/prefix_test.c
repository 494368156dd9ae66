/* SPDX-License-Identifier: BSD-3-Clause */

/* What goes by the beginnings of keys: estimates, quotas and folders. */

#include "store/load.h"

#define DEPTH 64U
#define RARE_BYTES (400U << 10)

static const struct zns_model g_drive = {.zones = 256, .zone_bytes = 2 * MIB};

struct filler {
	struct rig *rig;
	/* Not 0: so many keys have one value of RARE_BYTES among them. */
	uint32_t rare;
	uint64_t taken;
	uint32_t refused;
	struct outcome outcomes[DEPTH];
	char keys[DEPTH][48];
	struct iovec values[DEPTH];
};

/* Writes the keys PREFIX/NUMBER from `first` on, in no order. A size of -1 deletes them. */
static void
fill(struct filler *filler, const char *prefix, uint32_t first, uint32_t count, int size)
{
	static uint8_t value[RARE_BYTES];
	struct lwckv_channel *channel = filler->rig->channel;

	for (uint32_t i = 0; i < count + DEPTH; i++) {
		struct outcome *outcome = &filler->outcomes[i % DEPTH];
		char *key = filler->keys[i % DEPTH];

		if (i >= DEPTH) {
			int rc = rig_wait(0, outcome);

			REQUIRE(rc == 0 || rc == -EDQUOT, "%s", lwckv_last_error());
			filler->taken += rc == 0 && size >= 0
						 ? strlen(key) + filler->values[i % DEPTH].iov_len +
							   LWCKV_RECORD_CHARGE_BYTES
						 : 0;
			filler->refused += rc != 0;
		}
		if (i >= count) {
			continue;
		}

		size_t len = (size_t)sprintf(key, "%s/%08u", prefix,
					     first + (uint32_t)(i * 2654435761ULL % count));

		*outcome = (struct outcome){};
		filler->values[i % DEPTH] = (struct iovec){
			value,
			filler->rare != 0 && i % filler->rare == 0 ? RARE_BYTES : (size_t)size};
		REQUIRE((size < 0 ? lwckv_delete(channel, key, len, NULL, rig_done, outcome)
				  : lwckv_put(channel, key, len, &filler->values[i % DEPTH], 1,
					      NULL, rig_done, outcome)) == 0,
			"%s", lwckv_last_error());
	}
}

static void
expect_estimate(struct rig *rig, const char *prefix, double records, uint32_t size, double margin)
{
	struct lwckv_scan_opts opts = {sizeof(opts), .prefix = prefix,
				       .prefix_len = strlen(prefix)};
	double bytes = records * (double)(10 + size + LWCKV_RECORD_CHARGE_BYTES);
	struct outcome outcome;

	REQUIRE(RIG_CALL(&outcome, lwckv_estimate, rig->channel, &opts) == 0, "%s",
		lwckv_last_error());
	printf("%+.1f%% ", ((double)outcome.result.size - bytes) * 100 / (bytes + 1));
	CU_ASSERT(fabs((double)outcome.result.size - bytes) <= bytes * margin);
	CU_ASSERT(fabs((double)outcome.result.number - records) <= records * margin);
}

TEST(prefix_estimates_follow_sizes_overwrites_and_deletes)
{
	struct rig rig = {.zns = g_drive};
	struct filler filler = {&rig};

	rig_begin(&rig);
	fill(&filler, "a", 0, 100000, 20);
	expect_estimate(&rig, "a", 100000, 20, 0.1);
	fill(&filler, "b", 0, 50000, 1000);
	fill(&filler, "c", 0, 1000, 30000);
	fill(&filler, "d", 0, 70, 100);
	fill(&filler, "b", 10000, 20000, 1000);
	fill(&filler, "a", 0, 30000, -1);
	for (int round = 0; round < 3; round++) {
		uint64_t before = rig_stats(&rig).device_read_bytes;

		expect_estimate(&rig, "b", 50000, 1000, 0.1);
		CU_ASSERT(rig_stats(&rig).device_read_bytes - before < 8 * MIB);
		expect_estimate(&rig, "b/0003", 10000, 1000, 0.1);
		expect_estimate(&rig, "a", 70000, 20, 0.1);
		expect_estimate(&rig, "c", 1000, 30000, 0.1);
		expect_estimate(&rig, "d", 70, 100, 0);
		expect_estimate(&rig, "e", 0, 0, 0);
		REQUIRE((round == 0 ? rig_flush(&rig) : rig_compact(&rig)) == 0, "%s",
			lwckv_last_error());
	}
	rig_fini(&rig);
}

TEST(prefix_estimates_hold_where_few_records_decide)
{
	struct rig rig = {.zns = g_drive};
	struct filler filler = {&rig};

	rig_begin(&rig);
	fill(&filler, "a", 0, 200000, 100);
	for (uint32_t i = 0; i < 200000; i += 1000) {
		fill(&filler, "a", i, 997, -1);
	}
	expect_estimate(&rig, "a", 600, 100, 0.1);
	filler.rare = 2000;
	for (uint32_t count = 40000; count <= 320000; count += 40000) {
		fill(&filler, "b", count, 40000, 100);
		REQUIRE(count % 160000 != 0 || rig_flush(&rig) == 0, "%s", lwckv_last_error());
		expect_estimate(&rig, "b", count, 100 + (RARE_BYTES - 100) / 2000, 0.1);
	}
	rig_fini(&rig);
}

static void
set_quota(struct rig *rig, const char *prefix, uint64_t bytes)
{
	struct lwckv_prefix policy = {prefix, strlen(prefix), bytes};
	struct outcome outcome;

	REQUIRE(RIG_CALL(&outcome, lwckv_set_prefix, rig->channel, &policy) == 0, "%s",
		lwckv_last_error());
}

TEST(prefix_a_quota_lets_in_about_its_bytes)
{
	static const struct {
		uint64_t quota;
		int size;
		uint32_t rare;
	} cases[] = {{100000, 100},
		     {8 * MIB, 100},
		     {60 * MIB, 1000},
		     {60 * MIB, 30000},
		     {60 * MIB, 100, 1000}};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct rig rig = {.zns = g_drive, .no_pm = i % 2};
		struct filler filler = {&rig, cases[i].rare};
		int size = cases[i].size;
		uint32_t mean = size + 58 + (filler.rare != 0 ? RARE_BYTES / filler.rare : 0);
		uint32_t fit = (uint32_t)(cases[i].quota / mean);

		rig_begin(&rig);
		set_quota(&rig, "t/", cases[i].quota);
		/* Overwrites use none of it. */
		for (int round = 0; round < 3; round++) {
			filler.taken = 0;
			fill(&filler, "t", 0, fit / 2, size);
		}
		CU_ASSERT(filler.refused == 0);
		fill(&filler, "t", fit, fit, size);

		double share = (double)filler.taken / (double)cases[i].quota;

		printf("%.3f ", share);
		CU_ASSERT(share >= 0.95 && share <= 1.1);
		CU_ASSERT(rig_put(&rig, "t/more", "", 0) == -EDQUOT && error_says("quota"));
		filler.refused = 0;
		fill(&filler, "u", 0, 100, size);
		fill(&filler, "t", 0, fit / 2, -1);
		fill(&filler, "t", 0, fit / 4, size);
		CU_ASSERT(filler.refused == 0);
		rig_fini(&rig);
	}
}

TEST(prefix_a_tenant_that_is_measured_holds_up_no_other)
{
	struct rig rig = {.zns = g_drive};
	struct filler filler = {&rig};
	struct outcome first = {}, second = {}, range;
	struct iovec values[] = {{"1", 1}, {"2", 1}};
	struct lwckv_result result;
	char value;

	rig_begin(&rig);
	fill(&filler, "t", 0, 40000, 1000);
	set_quota(&rig, "t/", 100 * MIB);
	set_quota(&rig, "t/small/", 10);
	CU_ASSERT(lwckv_put(rig.channel, "t/key", 5, &values[0], 1, NULL, rig_done, &first) == 0);
	CU_ASSERT(lwckv_put(rig.channel, "t/key", 5, &values[1], 1, NULL, rig_done, &second) == 0);
	CU_ASSERT(rig_put(&rig, "u/key", "", 0) == 0 && !first.done);
	CU_ASSERT(rig_wait(0, &second) == 0 && first.done);
	CU_ASSERT(rig_get(&rig, "t/key", &value, 1, &result) == 0 && value == '2');
	CU_ASSERT(rig_put(&rig, "t/small/key", "", 0) == -EDQUOT);
	set_quota(&rig, "t/small/", 0);
	CU_ASSERT(rig_put(&rig, "t/small/key", "", 0) == 0);
	set_quota(&rig, "t/", MIB);
	CU_ASSERT(rig_put(&rig, "t/key", "", 0) == -EDQUOT);
	CU_ASSERT(RIG_CALL(&range, lwckv_delete_range, rig.channel, "", 0, "z", 1, NULL) == 0);
	CU_ASSERT(rig_put(&rig, "t/key", "", 0) == 0);
	rig_fini(&rig);
}

/* Joins the items' keys with spaces, in pages of so many. Folders have a star. */
static const char *
list(struct rig *rig, const char *prefix, const char *delimiter, bool reverse, uint32_t page)
{
	static char text[4096];
	struct lwckv_scan_opts opts = {
		sizeof(opts),	    .prefix = prefix,	    .prefix_len = strlen(prefix),
		.reverse = reverse, .delimiter = delimiter, .delimiter_len = strlen(delimiter)};
	struct lwckv_item items[200];
	struct outcome outcome;
	char buffer[8192], *at = text;

	do {
		REQUIRE(RIG_CALL(&outcome, lwckv_scan, rig->channel, items, page, buffer,
				 sizeof(buffer), &opts) == 0,
			"%s", lwckv_last_error());
		for (const struct lwckv_item *item = items; item < items + outcome.result.count;
		     item++) {
			at += sprintf(at, "%.*s%s ", (int)item->key_len, (const char *)item->key,
				      item->version == 0 ? "*" : "");
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
	} while (outcome.result.more);
	*at = '\0';
	return text;
}

TEST(prefix_a_delimiter_lists_folders)
{
	static const char *const keys[] = {"a",	   "d/",       "d/a",	"d/b/",	 "d/b/x",
					   "d/b0", "d/gone/x", "d/z//", "e\xff", "\xff\xff"};
	struct rig rig = {.zns = g_drive};
	struct filler filler = {&rig};

	rig_begin(&rig);
	for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++) {
		CU_ASSERT(rig_put(&rig, keys[i], "value", 5) == 0);
	}
	fill(&filler, "d/many", 0, 30000, 1000);
	CU_ASSERT(rig_delete(&rig, "d/gone/x") == 0);
	for (uint32_t page = 1; page <= 100; page *= 10) {
		CU_ASSERT_STRING_EQUAL(list(&rig, "d/", "/", false, page),
				       "d/ d/a d/b/* d/b0 d/many/* d/z/* ");
		CU_ASSERT_STRING_EQUAL(list(&rig, "d/", "/", true, page),
				       "d/z/* d/many/* d/b0 d/b/* d/a d/ ");
		CU_ASSERT_STRING_EQUAL(list(&rig, "", "/", false, page), "a d/* e\xff \xff\xff ");
		CU_ASSERT_STRING_EQUAL(list(&rig, "\xff", "\xff", false, page), "\xff\xff* ");
		CU_ASSERT_STRING_EQUAL(list(&rig, "d/z", "//", false, page), "d/z//* ");
		CU_ASSERT(rig_flush(&rig) == 0);
	}
	rig_fini(&rig);
}

TEST(prefix_a_listing_costs_the_same_however_large_the_folders_are)
{
	uint64_t bytes[2];

	for (int large = 0; large < 2; large++) {
		struct rig rig = {.zns = g_drive, .no_pm = true};
		struct filler filler = {&rig};
		uint32_t keys = large ? 10000 * (uint32_t)test_setting("LWCKV_SCALE", 1) : 1000;

		rig.zns.zones *= (uint32_t)test_setting("LWCKV_SCALE", 1);
		rig_begin(&rig);
		for (int folder = 0; folder < 100; folder++) {
			char name[8];

			snprintf(name, sizeof(name), "%03d", folder);
			fill(&filler, name, 0, keys, 100);
		}
		CU_ASSERT(rig_compact(&rig) == 0 && rig_close(&rig, true) == 0 &&
			  rig_open(&rig) == 0);
		bytes[large] = rig_stats(&rig).device_read_bytes;
		CU_ASSERT(strlen(list(&rig, "", "/", false, 200)) == 600);
		bytes[large] = rig_stats(&rig).device_read_bytes - bytes[large];
		printf("%" PRIu64 " KiB read ", bytes[large] >> 10);
		rig_fini(&rig);
	}
	CU_ASSERT(bytes[1] <= 2 * bytes[0]);
}
