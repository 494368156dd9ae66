/* SPDX-License-Identifier: BSD-3-Clause */

/* Gets on a thread of their own, beside the store's. */

#include <stdatomic.h>

#include "spdk/env.h"
#include "spdk/thread.h"

#include "store/rig.h"

#define KEYS 64U
#define WRITES 60000U
#define VALUE_WORDS 40U

/* A key's value is its count of puts, over and over. */
static struct {
	struct rig rig;
	struct spdk_thread *thread;
	/* The least count that a get may still see; and once the key is absent, the next put's. */
	_Atomic uint64_t least[KEYS];
	_Atomic uint64_t deletes[KEYS];
	_Atomic bool stopped;
	_Atomic uint64_t gets;
} g;

static const char *
key_name(uint32_t index, char *name)
{
	sprintf(name, "key-%02u", index);
	return name;
}

static void
read_one(struct lwckv_channel *channel, uint32_t index)
{
	uint64_t value[VALUE_WORDS] = {UINT64_MAX}, least = g.least[index],
		 deletes = g.deletes[index];
	struct iovec iov = {value, sizeof(value)};
	struct outcome outcome = {};
	char name[16];
	int rc = lwckv_get(channel, key_name(index, name), 6, &iov, 1, NULL, rig_done, &outcome);

	REQUIRE(!outcome.done, "a get has called back before its return");
	while (rc == 0 && !outcome.done) {
		spdk_thread_poll(g.thread, 0, 0);
	}
	if (rc != 0 || outcome.rc != 0) {
		REQUIRE(value[0] == UINT64_MAX, "a get without a result has left a value");
		/* The count of deletes is odd from before one until after the next put. */
		REQUIRE(outcome.rc == -ENOENT ? deletes % 2 == 1 || g.deletes[index] != deletes
					      : g.stopped,
			"%s", lwckv_last_error());
		return;
	}
	REQUIRE(value[0] >= least, "%s is stale", name);
	REQUIRE(outcome.result.size == sizeof(value) && value[0] == value[VALUE_WORDS - 1],
		"%s is torn", name);
	g.gets++;
}

static void *
read_all(void *arg)
{
	uint64_t random = 1;

	spdk_unaffinitize_thread();
	spdk_set_thread(g.thread);

	struct lwckv_channel *channel = lwckv_get_channel(g.rig.store);

	for (uint32_t after = 0; after < 1000; after += g.stopped) {
		read_one(channel, random_below(&random, KEYS));
	}
	lwckv_put_channel(channel);
	spdk_thread_exit(g.thread);
	while (!spdk_thread_is_exited(g.thread)) {
		spdk_thread_poll(g.thread, 0, 0);
	}
	return NULL;
}

static void
write_one(uint32_t index, uint64_t count)
{
	uint64_t value[VALUE_WORDS];
	char name[16];

	for (uint32_t i = 0; i < VALUE_WORDS; i++) {
		value[i] = count;
	}
	REQUIRE(rig_put(&g.rig, key_name(index, name), value, sizeof(value)) == 0, "%s",
		lwckv_last_error());
	g.least[index] = count;
	g.deletes[index] += g.deletes[index] % 2;
}

static void
delete_one(uint32_t index, uint64_t count, bool as_range)
{
	struct outcome outcome = {};
	char name[16], below[16];

	g.deletes[index] |= 1;
	key_name(index, name);
	/* A range that starts at the key itself would drop it from the index. */
	key_name(index, below);
	below[5]--;
	REQUIRE((as_range ? rig_wait(lwckv_delete_range(g.rig.channel, below, 7, name, 7, NULL,
							rig_done, &outcome),
				     &outcome)
			  : rig_delete(&g.rig, name)) == 0,
		"%s", lwckv_last_error());
	g.least[index] = count;
}

TEST(gets_on_another_thread_are_linearizable_and_need_no_message)
{
	uint64_t random = test_setting("LWCKV_SEED", 1);
	pthread_t reader;

	g.rig.zns = (struct zns_model){.zones = 128, .zone_bytes = 2 * MIB};
	rig_begin(&g.rig);
	for (uint32_t index = 0; index < KEYS; index++) {
		write_one(index, 0);
	}
	g.thread = spdk_thread_create("reader", NULL);
	REQUIRE(pthread_create(&reader, NULL, read_all, NULL) == 0, "no thread");
	for (uint64_t count = 1; count < WRITES; count++) {
		/* Most keys are seldom written, and stay cached through copies, flushes and purges.
		 */
		uint32_t index = random_below(&random, count % 64 == 0 ? KEYS : 4);

		if (count % 97 == 0) {
			delete_one(index, count, count % 2 == 0);
		} else {
			write_one(index, count);
		}
		REQUIRE(count % 20000 != 0 || rig_flush(&g.rig) == 0, "%s", lwckv_last_error());
	}

	for (uint32_t index = 0; index < KEYS; index++) {
		write_one(index, WRITES);
	}

	struct lwckv_stats before = rig_stats(&g.rig), after = before;

	printf("\n    %" PRIu64 " of %" PRIu64 " gets came to the store's thread ",
	       before.get_latency.count, before.gets);
	for (; after.gets < before.gets + 2000; after = rig_stats(&g.rig)) {
		rig_poll();
	}
	CU_ASSERT(after.get_latency.count - before.get_latency.count <
		  (after.gets - before.gets) / 4);
	g.stopped = true;
	CU_ASSERT(rig_close(&g.rig, false) == 0);
	pthread_join(reader, NULL);
	spdk_thread_destroy(g.thread);
	rig_fini(&g.rig);
}
