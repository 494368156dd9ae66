/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks of what a store says about its records as a whole: their changes, and their size. */

#include "sim/scenario.h"

#include "spdk/util.h"

void
scenario_bookmark(void)
{
	struct lwckv_channel *channel = g_trial.driver.channel;

	if (trial_disturbed() ||
	    trial_wait(lwckv_create_snapshot(channel, NULL, trial_done, NULL)) != 0) {
		return;
	}

	struct lwckv_result snapshot = *trial_result();

	trial_work(world_dice(300));
	if (!trial_disturbed() &&
	    trial_wait(lwckv_create_bookmark(channel, snapshot.snapshot, trial_done, NULL)) == 0 &&
	    !g_world.crashed) {
		/* The older one then lets go of its tombstones. */
		uint64_t older = g_trial.bookmark;

		g_trial.bookmark = snapshot.version;
		g_trial.driver.durable = spdk_max(g_trial.driver.durable, snapshot.version);
		if (older != snapshot.version && world_dice(4) > 0) {
			trial_wait(lwckv_drop_bookmark(channel, older, trial_done, NULL));
		}
	}
	trial_wait(lwckv_release_snapshot(channel, snapshot.snapshot, trial_done, NULL));
}

static uint64_t
live_version(uint32_t key, uint64_t version)
{
	const struct model_write *write = model_at(&g_trial.driver.model, key, version);

	return model_is_live(write, g_trial.driver.time_ms) ? write->version : 0;
}

static int
copy_deleted_ranges(uint64_t *copy)
{
	static struct lwckv_range ranges[LWCKV_DELETED_RANGES_MAX];
	const struct model *model = &g_trial.driver.model;
	int rc = trial_wait(lwckv_get_deleted_ranges(
		g_trial.driver.channel, g_trial.bookmark, ranges, SPDK_COUNTOF(ranges),
		g_trial.driver.requests->buffer, LWCKV_DELETED_RANGES_BYTES, trial_done, NULL));

	for (const struct lwckv_range *range = ranges;
	     range < ranges + trial_result()->count && rc == 0; range++) {
		uint32_t end = range->end_len > 0 ? model_find(model, range->end, range->end_len)
						  : model->key_count;

		for (uint32_t key = model_find(model, range->start, range->start_len); key < end;
		     key++) {
			copy[key] = live_version(key, UINT64_MAX);
		}
	}
	return rc;
}

/* The start of a deleted range may show as a delete, though no record ever had that key. */
static void
copy_change(uint64_t *copy, const struct lwckv_item *item)
{
	const struct model *model = &g_trial.driver.model;
	uint32_t key = model_find(model, item->key, item->key_len);
	bool deleted = item->value_len == LWCKV_ITEM_DELETED;

	if (key < model->key_count && test_compare(model->keys[key].bytes, model->keys[key].len,
						   item->key, item->key_len) == 0) {
		copy[key] = deleted ? 0 : item->version;
	} else {
		REQUIRE(deleted, "a change has a key that was never written");
	}
}

static int
copy_changed_records(uint64_t *copy)
{
	struct request *request = g_trial.driver.requests;
	struct lwckv_scan_opts opts = {sizeof(opts), .keys_only = true,
				       .reverse = world_dice(4) == 0, .since = g_trial.bookmark};
	int rc;

	do {
		rc = trial_wait(lwckv_scan(g_trial.driver.channel, request->items,
					   DRIVER_PAGE_ITEMS, request->buffer, DRIVER_BUFFER_BYTES,
					   &opts, trial_done, NULL));
		for (const struct lwckv_item *item = request->items;
		     rc == 0 && item < request->items + trial_result()->count; item++) {
			REQUIRE(item->version > g_trial.bookmark,
				"a change is from before the bookmark");
			copy_change(copy, item);
			opts.after = item->key;
			opts.after_len = item->key_len;
		}
	} while (rc == 0 && trial_result()->more);
	return rc;
}

bool
scenario_check_changes(void)
{
	static uint64_t copy[TRIAL_KEYS_MAX];
	const struct model *model = &g_trial.driver.model;

	for (uint32_t key = 0; key < model->key_count; key++) {
		copy[key] = live_version(key, g_trial.bookmark);
	}

	int rc = copy_deleted_ranges(copy) ?: copy_changed_records(copy);

	if (rc == -ESTALE) {
		return false;
	}
	REQUIRE(rc == 0, "%s", lwckv_last_error());
	for (uint32_t key = 0; key < model->key_count; key++) {
		REQUIRE(copy[key] == live_version(key, UINT64_MAX),
			"the changes since %" PRIu64 " leave key %u at version %" PRIu64
			", not %" PRIu64,
			g_trial.bookmark, key, copy[key], live_version(key, UINT64_MAX));
	}
	g_trial.counts.increments++;
	return true;
}

/* With values of any size, a few of them weigh as much as all others, so the margin is wide. */
void
scenario_check_estimate(void)
{
	const struct model *model = &g_trial.driver.model;
	uint32_t first = world_dice(2) ? 0 : world_dice(model->key_count);
	uint32_t last =
		world_dice(2) ? model->key_count - 1 : first + world_dice(model->key_count - first);
	struct lwckv_scan_opts opts = {sizeof(opts), model->keys[first].bytes,
				       model->keys[first].len, model->keys[last].bytes,
				       model->keys[last].len};
	uint64_t bytes = 0, records = 0;

	for (uint32_t key = first; key < last; key++) {
		const struct model_write *write = model_at(model, key, UINT64_MAX);

		if (model_is_live(write, g_trial.driver.time_ms)) {
			bytes += model->keys[key].len + write->size + LWCKV_RECORD_CHARGE_BYTES;
			records++;
		}
	}
	REQUIRE(trial_wait(lwckv_estimate(g_trial.driver.channel, &opts, trial_done, NULL)) == 0,
		"%s", lwckv_last_error());

	uint64_t size = trial_result()->size, margin = bytes / 2 + g_trial.driver.capacity / 20;

	REQUIRE(size <= bytes + margin && bytes <= size + margin,
		"the estimate is %" PRIu64 " bytes, for %" PRIu64, size, bytes);
	g_trial.counts.sampled_estimates +=
		size != bytes || (uint64_t)trial_result()->number != records;
}

void
scenario_watch_usage(void)
{
	struct lwckv_prefix all = {.quota_bytes = g_trial.driver.capacity * 3 / 2};

	REQUIRE(trial_wait(lwckv_set_prefix(g_trial.driver.channel, &all, trial_done, NULL)) == 0,
		"%s", lwckv_last_error());
}
