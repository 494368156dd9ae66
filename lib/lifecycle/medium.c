/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an open makes the buffer of. A PM file that has the last writes is used as it is. With a
 * log, the buffer is only working memory, and is made anew: in the file at pm_path, or else in
 * DRAM.
 */

#include "lifecycle/lifecycle.h"

#include "spdk/log.h"

/* For a store that loses its PM, or comes to a machine with less memory, unless it is given a size.
 */
#define MEDIUM_BUFFER_BYTES_MAX (1ULL << 30)
/* Of an ordinary bdev for the log: how many zones it has at least, and their largest size. */
#define MEDIUM_LOG_ZONES 64U
#define MEDIUM_LOG_ZONE_BYTES_MAX (64ULL << 20)

int
medium_lay_out_log_bdev(struct lwckv_store *store)
{
	const struct superblock *label = store->life.opener->labels[LOG_DEVICE];
	uint64_t bytes = clamp(store->devices[LOG_DEVICE].bytes / MEDIUM_LOG_ZONES,
			       1ULL << PROBE_ZONE_SHIFT_MIN, MEDIUM_LOG_ZONE_BYTES_MAX);

	return open_lay_out_zones(store, LOG_DEVICE,
				  label != NULL ? superblock_zones(label)->zone_bytes
						: 1ULL << spdk_u64log2(bytes));
}

int
medium_check_log_bdev(const struct lwckv_store *store, uint64_t buffer_bytes)
{
	const struct zones *zones = &store->zones[LOG_DEVICE];

	if (zones->device == NULL) {
		return 0;
	}

	/* With its label's, and one for after a failed write. */
	uint32_t needed = geometry_first_data_zone(LOG_DEVICE) + 1 +
			  geometry_log_zones_least(&store->manifest.superblock.geometry,
						   buffer_bytes, zones->zone_pages);

	if (zones->count < needed) {
		return fail(-EINVAL,
			    "bdev '%s' is too small for the log: it has %u zones of %" PRIu64
			    " bytes, and needs %u",
			    zones->device->name, zones->count, zones->zone_bytes, needed);
	}
	return 0;
}

int
medium_match_log_bdev(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;

	if (store->opts.log_bdev_name[0] == '\0') {
		return STEP_NEXT;
	}
	if (opener->blank_devices != LOG_DEVICE) {
		int rc = open_find_label(store, LOG_DEVICE) ?: medium_lay_out_log_bdev(store);

		if (rc != 0 || opener->labels[LOG_DEVICE] != NULL) {
			return rc;
		}
		opener->blank_devices = LOG_DEVICE;
	}
	return open_check_blank(flow, "it is not this store's log, and a new one must be blank");
}

static bool
medium_has_records(const struct lwckv_store *store)
{
	const struct manifest_state *state = &store->manifest.state;

	return state->log.count > 0 && !(state->flags & MANIFEST_WHOLE) &&
	       !store->life.opener->salvaging;
}

/* The log's records are sure to fit only a buffer like the one that they were in. */
static int
medium_choose_size(struct lwckv_store *store)
{
	const struct log_layout *log = &store->manifest.state.log;
	struct opener *opener = store->life.opener;
	uint64_t before = log->buffer_bytes ?: (uint64_t)store->manifest.superblock.pm_kib << 10;
	uint64_t most = store_has_pm(store)	   ? UINT64_MAX
			: log->medium == LOG_IN_PM ? MEDIUM_BUFFER_BYTES_MAX
						   : create_machine_bytes();
	uint64_t bytes = store->opts.pm_size_bytes
				 ?: before <= most ? before
						   : spdk_min(most, MEDIUM_BUFFER_BYTES_MAX);

	opener->new_bytes = medium_has_records(store) ? before : bytes;
	store->life.resizing =
		opener->new_bytes != bytes && !store->opts.read_only && !store->life.resized;
	if (create_check_size(before, true) != 0) {
		return fail(-EBADMSG, "the manifest has a size of the buffer that makes no sense");
	}
	return create_check_size(bytes, store_has_pm(store)) ?: medium_check_log_bdev(store, bytes);
}

int
medium_choose_buffer(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct opener *opener = store->life.opener;
	struct pm *pm = &store->pm;

	if (store->manifest.state.log.medium == LOG_IN_PM && !opener->salvaging) {
		return medium_check_log_bdev(store, pm->file.bytes);
	}

	int rc = medium_choose_size(store);

	if (store->opts.read_only && pm_exists(pm)) {
		pm_close(pm, flow);
		return rc;
	}
	if (rc != 0 || !pm_exists(pm) || pm->unused || (rc = salvage_check_owner(store)) != 0) {
		return rc;
	}

	/* One with no state is from an open that did not get far. */
	bool spare = !spdk_uuid_is_null(&pm->superblock.head.uuid) &&
		     (pm->state.spare || pm->state_turn == 0 ||
		      pm->superblock.id == store->manifest.state.pm_id);

	if (!spare || store->manifest.state.log.medium == LOG_IN_PM ||
	    pm->state.commit > store->manifest.state.commit) {
		pm_set_aside(pm, flow);
	}
	return STEP_NEXT;
}

int
medium_allocate_buffer(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	uint64_t bytes = store->life.opener->new_bytes;

	if (bytes == 0) {
		return STEP_NEXT;
	}
	if (!store_has_pm(store) || store->opts.read_only) {
		return store->pm.file.kind == PM_NONE
			       ? 0
			       : pm_create_in_memory(&store->pm, bytes, &store->arena);
	}
	pm_create(&store->pm, bytes, store_device_count(store) == 0, flow);
	return STEP_NEXT;
}

int
medium_format_buffer(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct manifest_state *state = &store->manifest.state;
	struct spdk_uuid random;

	if (store->life.opener->new_bytes == 0) {
		return STEP_NEXT;
	}
	spdk_uuid_generate(&random);
	state->pm_id = load_u64(&random);
	pm_format(&store->pm, &store->manifest.superblock.head.uuid, state->pm_id);
	if (store->life.opener->salvaging) {
		store->pm.state.mark = (struct pm_mark){state->durable_seq, state->retired_records};
		salvage_skip_versions(store);
	}
	/* The log is not read, and its zones are free. Those on a bdev may not even be there. */
	if (state->log.medium == LOG_ON_OWN_BDEV && store->opts.log_bdev_name[0] == '\0') {
		SPDK_WARNLOG("store '%s' had its log on another bdev, and is opened without that\n",
			     store->opts.name);
	}
	if (!medium_has_records(store)) {
		state->log.medium = LOG_IN_PM;
		state->log.count = 0;
	}
	return STEP_NEXT;
}
