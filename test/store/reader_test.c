/* SPDX-License-Identifier: BSD-3-Clause */

/* Verifies, scans and iterators beside writers. */

#include "spdk/thread.h"

#include "store/load.h"

#define VERIFIES 10U

struct verify {
	struct lwckv_job job;
	struct lwckv_range range;
	uint8_t buffer[2 * LWCKV_KEY_BYTES_MAX];
	struct outcome outcome;
};

static void
start_verify(struct rig *rig, struct verify *verify)
{
	struct lwckv_scan_opts opts;

	*verify = (struct verify){};
	lwckv_scan_opts_init(&opts, sizeof(opts));
	opts.job = &verify->job;
	REQUIRE(lwckv_verify(rig->channel, &verify->range, 1, verify->buffer,
			     sizeof(verify->buffer), &opts, rig_done, &verify->outcome) == 0,
		"%s", lwckv_last_error());
}

static void
limit_background(struct rig *rig, uint64_t bytes_per_sec)
{
	struct lwckv_options options = rig_options(rig);

	options.background_bytes_per_sec = bytes_per_sec;
	REQUIRE(lwckv_set_options(rig->store, &options) == 0, "%s", lwckv_last_error());
}

TEST(a_slow_verify_fails_no_put_in_pm_alone)
{
	struct rig rig = {.alone = true};
	struct verify verify;
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, rig_info(&rig).capacity_bytes * 98 / 100, 1000);
	load_write_all(&load, LOAD_SCATTERED, load.keys);
	limit_background(&rig, 1);
	start_verify(&rig, &verify);
	load_write_all(&load, LOAD_UNIFORM, 3ULL * load.keys);
	CU_ASSERT(load.failures == 0 && !verify.outcome.done);
	limit_background(&rig, 0);
	CU_ASSERT(rig_wait(0, &verify.outcome) == 0 && verify.outcome.result.count == 0);
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}

TEST(slow_verifies_let_scans_pass_and_can_be_cancelled)
{
	static struct verify verifies[VERIFIES];
	struct rig rig = {};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 20 * MIB, 1000);
	load_put(&load, LOAD_SCATTERED, load.keys);
	limit_background(&rig, 1);
	for (uint32_t i = 0; i < VERIFIES; i++) {
		start_verify(&rig, &verifies[i]);
	}
	load_check(&load);
	for (uint32_t i = VERIFIES; i-- > 0;) {
		lwckv_job_cancel(&verifies[i].job);
		CU_ASSERT(rig_wait(0, &verifies[i].outcome) == -ECANCELED);
	}
	load_fini(&load);
	rig_fini(&rig);
}

TEST(an_iterator_gives_up_its_snapshot_when_the_queue_is_full)
{
	struct rig rig = {.alone = true};
	static struct outcome syncs[LWCKV_QUEUE_DEPTH];
	struct outcome filled = {};

	rig_begin(&rig);

	struct lwckv_iterator *iterator = lwckv_iterator_create(rig.channel, NULL);

	CU_ASSERT(rig_wait(lwckv_iterator_fill(iterator, rig_done, &filled), &filled) == 0);
	for (uint32_t i = 0; i < LWCKV_QUEUE_DEPTH; i++) {
		REQUIRE(lwckv_sync(rig.channel, rig_done, &syncs[i]) == 0, "%s",
			lwckv_last_error());
	}
	CU_ASSERT(rig_info(&rig).snapshots == 1);
	lwckv_iterator_free(iterator);
	for (int i = 0; i < 100; i++) {
		rig_poll();
	}
	CU_ASSERT(rig_info(&rig).snapshots == 0);
	rig_fini(&rig);
}

TEST(an_option_of_a_later_release_is_refused)
{
	struct rig rig = {.alone = true};
	struct outcome outcome = {};
	struct {
		struct lwckv_write_opts known;
		uint64_t later;
	} opts;

	rig_begin(&rig);
	lwckv_write_opts_init(&opts.known, sizeof(opts));
	CU_ASSERT(rig_wait(lwckv_delete(rig.channel, "k", 1, &opts.known, rig_done, &outcome),
			   &outcome) == 0);
	opts.later = 1;
	CU_ASSERT(lwckv_delete(rig.channel, "k", 1, &opts.known, rig_done, &outcome) == -EINVAL);
	opts.later = 0;
	opts.known.reserved[4] = 1;
	CU_ASSERT(lwckv_delete(rig.channel, "k", 1, &opts.known, rig_done, &outcome) == -EINVAL);
	rig_fini(&rig);
}

#define CROWD 24U
#define CROWD_ITEMS 50U

/* Scans that start again as soon as they end. */
struct crowd {
	struct load *load;
	uint64_t random;
	uint32_t scans_left;
	uint32_t in_flight;
	struct scanner {
		struct crowd *crowd;
		char start[LOAD_KEY_BYTES + 1];
		struct lwckv_item items[CROWD_ITEMS];
		uint8_t buffer[CROWD_ITEMS * 2048];
	} scanners[CROWD];
};

static void
crowd_scan(void *arg, int rc, const struct lwckv_result *result)
{
	struct scanner *scanner = arg;
	struct crowd *crowd = scanner->crowd;
	struct lwckv_scan_opts opts;

	REQUIRE(rc == 0, "%s", lwckv_last_error());
	if (crowd->scans_left == 0) {
		crowd->in_flight--;
		return;
	}
	crowd->scans_left--;
	lwckv_scan_opts_init(&opts, sizeof(opts));
	opts.start = scanner->start;
	opts.start_len = sprintf(scanner->start, "%016x",
				 (uint32_t)random_below(&crowd->random, crowd->load->keys));
	REQUIRE(lwckv_scan(crowd->load->rig->channel, scanner->items, CROWD_ITEMS, scanner->buffer,
			   sizeof(scanner->buffer), &opts, crowd_scan, scanner) == 0,
		"%s", lwckv_last_error());
}

TEST(unceasing_scans_get_the_segments_merged)
{
	static struct crowd crowd;
	struct rig rig = {.zns = {.zones = 128, .zone_bytes = 4 * MIB}};
	struct load load;

	rig_begin(&rig);
	load_init(&load, &rig, 200 * MIB, 1024);
	load_put(&load, LOAD_SCATTERED, load.keys);
	/* The newest segments are far lighter than those before them. */
	load_put(&load, LOAD_UNIFORM, load.keys / 200);

	struct lwckv_stats stats = rig_stats(&rig);

	REQUIRE(stats.segments > 10 * stats.tables, "the scans would not use up the windows");
	crowd = (struct crowd){&load, 1, 50000, CROWD};
	for (uint32_t i = 0; i < CROWD; i++) {
		crowd.scanners[i].crowd = &crowd;
		crowd_scan(&crowd.scanners[i], 0, NULL);
	}
	while (crowd.scans_left > 0 && stats.segments > 2 * stats.tables) {
		rig_poll();
		stats = rig_stats(&rig);
	}
	CU_ASSERT(crowd.scans_left > 0);
	for (crowd.scans_left = 0; crowd.in_flight > 0;) {
		rig_poll();
	}
	load_check(&load);
	load_fini(&load);
	rig_fini(&rig);
}

/* Each flush adds a segment to the one table, which soon has to be merged first. */
TEST(the_limit_on_the_background_holds_up_no_flush)
{
	static const char value[3000];
	struct rig rig = {};

	rig_begin(&rig);
	limit_background(&rig, 1);
	for (int i = 0; i < 200 && rig_stats(&rig).throttled_polls == 0; i++) {
		char key[16];

		for (int j = 0; j < 10; j++) {
			snprintf(key, sizeof(key), "%d/%d", i, j);
			REQUIRE(rig_put(&rig, key, value, sizeof(value)) == 0, "%s",
				lwckv_last_error());
		}
		REQUIRE(rig_flush(&rig) == 0, "%s", lwckv_last_error());
	}
	CU_ASSERT(rig_stats(&rig).rewrites + rig_stats(&rig).push_downs +
			  rig_stats(&rig).weight_merges >
		  0);
	rig_fini(&rig);
}

static struct {
	struct lwckv_channel *channel;
	uint32_t in_flight;
	bool stopped;
} g_hog;

static void
hog_refill(void *arg, int rc, const struct lwckv_result *result)
{
	g_hog.in_flight -= result != NULL;
	while (!g_hog.stopped && lwckv_sync(g_hog.channel, hog_refill, NULL) == 0) {
		g_hog.in_flight++;
	}
}

TEST(a_multi_get_from_another_thread_gets_its_turn_in_a_full_queue)
{
	static struct lwckv_get_op gets[LWCKV_MULTI_GET_MAX];
	struct spdk_thread *home = spdk_get_thread(), *other = spdk_thread_create("other", NULL);
	struct rig rig = {.alone = true};
	struct outcome outcome = {};

	rig_begin(&rig);
	for (uint32_t i = 0; i < LWCKV_MULTI_GET_MAX; i++) {
		gets[i] = (struct lwckv_get_op){"k", 1};
	}
	g_hog.channel = rig.channel;
	hog_refill(NULL, 0, NULL);
	spdk_set_thread(other);

	struct lwckv_channel *channel = lwckv_get_channel(rig.store);

	CU_ASSERT(lwckv_multi_get(channel, gets, LWCKV_MULTI_GET_MAX, NULL, rig_done, &outcome) ==
		  0);
	lwckv_put_channel(channel);
	spdk_set_thread(home);
	for (int i = 0; i < 200; i++) {
		g_hog.stopped = i >= 100;
		CU_ASSERT(i != 100 || (outcome.done && outcome.rc == 0));
		rig_poll();
		spdk_thread_poll(other, 0, 0);
	}
	CU_ASSERT(g_hog.in_flight == 0);
	spdk_set_thread(other);
	spdk_thread_exit(other);
	while (!spdk_thread_is_exited(other)) {
		spdk_thread_poll(other, 0, 0);
	}
	spdk_thread_destroy(other);
	spdk_set_thread(home);
	rig_fini(&rig);
}
