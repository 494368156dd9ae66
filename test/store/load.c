/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/load.h"

#include "spdk/util.h"

#include "common/test.h"

#define NOISE_BYTES 65521U
/* A prime above any count of keys, so that its multiples visit each once. */
#define SCATTER 2654435761ULL

static uint8_t g_noise[NOISE_BYTES + LOAD_VALUE_BYTES_MAX];

void
load_init(struct load *load, struct rig *rig, uint64_t charge, uint32_t value_bytes)
{
	*load = (struct load){
		.rig = rig,
		.keys = charge / (LOAD_KEY_BYTES + value_bytes + LWCKV_RECORD_CHARGE_BYTES),
		.value_bytes = value_bytes,
		.random = test_setting("LWCKV_SEED", 1),
	};
	load->stamps = calloc(load->keys, sizeof(*load->stamps));
	REQUIRE(load->stamps != NULL, "out of memory");
	random_fill(&(uint64_t){0}, g_noise, sizeof(g_noise));
}

void
load_init_mixed(struct load *load, struct rig *rig, uint64_t charge)
{
	/* Less than the mean, so that no room stays unused for long. */
	load_init(load, rig, charge, 30000);
	load->sizes = calloc(load->keys, sizeof(*load->sizes));
	load->room = charge - (uint64_t)load->keys * (LOAD_KEY_BYTES + LWCKV_RECORD_CHARGE_BYTES);
	REQUIRE(load->sizes != NULL, "out of memory");
}

static uint32_t
load_size(const struct load *load, uint32_t index)
{
	return load->sizes != NULL ? load->sizes[index] : load->value_bytes;
}

static void
load_resize(struct load *load, uint32_t index)
{
	uint32_t size = random_below(&load->random,
				     LOAD_VALUE_BYTES_MAX >> random_below(&load->random, 16));

	load->room += load->sizes[index];
	load->sizes[index] = spdk_min(size, load->room);
	load->room -= load->sizes[index];
}

void
load_fini(struct load *load)
{
	free(load->sizes);
	free(load->stamps);
}

static uint8_t *
load_value(uint32_t stamp)
{
	return g_noise + stamp * 7919ULL % NOISE_BYTES;
}

static void
load_written(void *arg, int rc, const struct lwckv_result *result)
{
	struct load_slot *slot = arg;

	REQUIRE(rc == 0 || (rc == -ENOSPC && slot->value.iov_base != NULL), "%s",
		lwckv_last_error());
	if (rc != 0) {
		slot->load->failures++;
		slot->load->stamps[slot->index] = slot->older_stamp;
	}
	slot->busy = false;
	slot->load->in_flight--;
}

static void
load_await(struct load *load, uint32_t in_flight)
{
	for (time_t deadline = time(NULL) + 300; load->in_flight > in_flight; rig_poll()) {
		REQUIRE(time(NULL) < deadline, "the store hangs");
	}
}

static void
load_write(struct load *load, uint32_t index, bool put)
{
	struct lwckv_channel *channel = load->rig->channel;
	struct lwckv_write_opts opts = {sizeof(opts), .lifetime = load->lifetime};
	struct load_slot *slot = load->slots;

	load_await(load, LOAD_DEPTH - 1);
	while (slot->busy) {
		slot++;
	}
	*slot = (struct load_slot){load, true, index, load->stamps[index]};
	snprintf(slot->key, sizeof(slot->key), "%016x", index);
	load->stamps[index] = put ? ++load->stamp : 0;
	if (load->sizes != NULL) {
		load_resize(load, index);
	}
	slot->value = (struct iovec){put ? load_value(load->stamp) : NULL, load_size(load, index)};
	load->in_flight++;
	REQUIRE((put ? lwckv_put(channel, slot->key, LOAD_KEY_BYTES, &slot->value, 1, &opts,
				 load_written, slot)
		     : lwckv_delete(channel, slot->key, LOAD_KEY_BYTES, NULL, load_written,
				    slot)) == 0,
		"%s", lwckv_last_error());
}

static uint32_t
load_pick(struct load *load, enum load_order order, uint64_t turn)
{
	if (order == LOAD_ZIPFIAN) {
		/* The inverse of the continuous distribution, with the exponent 0.99. */
		double share = (double)(random_next(&load->random) >> 11) / (1ULL << 53);

		turn = (uint64_t)pow(1 + share * (pow(load->keys + 1.0, 0.01) - 1), 100) - 1;
	}
	if (order == LOAD_UNIFORM) {
		return random_below(&load->random, load->keys);
	}
	turn += load->first_turn;
	if (order == LOAD_FALLING) {
		return load->keys - 1 - turn % load->keys;
	}
	if (order == LOAD_SERIES) {
		return turn % LOAD_SERIES_COUNT * (load->keys / LOAD_SERIES_COUNT) +
		       turn % load->keys / LOAD_SERIES_COUNT;
	}
	return (order == LOAD_SEQUENTIAL ? turn : turn * SCATTER) % load->keys;
}

void
load_write_all(struct load *load, enum load_order order, uint64_t count)
{
	for (uint64_t turn = 0; turn < count; turn++) {
		load_write(load, load_pick(load, order, turn), true);
	}
	load_await(load, 0);
}

void
load_get(struct load *load, enum load_order order, uint64_t count)
{
	static uint8_t value[LOAD_VALUE_BYTES_MAX];
	char key[LOAD_KEY_BYTES + 1];

	for (uint64_t turn = 0; turn < count; turn++) {
		uint32_t index = load_pick(load, order, turn);

		snprintf(key, sizeof(key), "%016x", index);
		REQUIRE(rig_get(load->rig, key, value, sizeof(value), NULL) == 0 &&
				memcmp(value, load_value(load->stamps[index]),
				       load_size(load, index)) == 0,
			"key %s is missing or wrong", key);
	}
}

double
load_put(struct load *load, enum load_order order, uint64_t count)
{
	struct lwckv_stats before = rig_stats(load->rig);

	load_write_all(load, order, count);
	REQUIRE(rig_flush(load->rig) == 0, "%s", lwckv_last_error());

	struct lwckv_stats after = rig_stats(load->rig);

	return (double)(after.device_write_bytes - before.device_write_bytes) /
	       (double)(after.user_bytes - before.user_bytes);
}

void
load_thin(struct load *load, uint32_t keep_one_in)
{
	for (uint32_t index = 0; index < load->keys; index++) {
		if (index % keep_one_in != 0) {
			load_write(load, index, false);
		}
	}
	load_await(load, 0);
}

void
load_delete(struct load *load, uint32_t first, uint32_t end)
{
	for (uint32_t index = first; index < end; index++) {
		load_write(load, index, false);
	}
	load_await(load, 0);
}

void
load_scan(const struct load *load, uint32_t first, uint32_t end, uint64_t snapshot)
{
	static uint8_t buffer[8 << 20];
	struct lwckv_item items[500];
	struct lwckv_scan_opts opts;
	struct outcome page = {.result.more = true};
	char bounds[2][LOAD_KEY_BYTES + 1], key[LOAD_KEY_BYTES + 1];
	uint32_t index = first;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	opts.snapshot = snapshot;
	opts.start = bounds[0];
	opts.start_len = first > 0 ? sprintf(bounds[0], "%016x", first) : 0;
	opts.end = bounds[1];
	opts.end_len = end < load->keys ? sprintf(bounds[1], "%016x", end) : 0;
	while (page.result.more) {
		page.done = false;
		REQUIRE(rig_wait(lwckv_scan(load->rig->channel, items, SPDK_COUNTOF(items), buffer,
					    sizeof(buffer), &opts, rig_done, &page),
				 &page) == 0,
			"%s", lwckv_last_error());
		for (const struct lwckv_item *item = items; item < items + page.result.count;
		     item++, index++) {
			while (index < end && load->stamps[index] == 0) {
				index++;
			}
			snprintf(key, sizeof(key), "%016x", index);
			REQUIRE(index < end && memcmp(item->key, key, LOAD_KEY_BYTES) == 0 &&
					item->value_len == load_size(load, index) &&
					memcmp(item->value, load_value(load->stamps[index]),
					       item->value_len) == 0,
				"key %s is missing or wrong", key);
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
	}
	for (; index < end; index++) {
		REQUIRE(load->stamps[index] == 0, "key %x is missing", index);
	}
}

void
load_check(struct load *load)
{
	load_scan(load, 0, load->keys, 0);
}
