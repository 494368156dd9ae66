/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens a store from its device alone, with a new PM file. */

#include "lifecycle/lifecycle.h"

/* More versions than a store can issue between two commits. */
#define SALVAGE_SEQ_GAP (1ULL << 36)

/* The other side may be the newer one if none of its superblocks was found, and one not even read.
 */
static bool
salvage_may_miss_a_side(const struct lwckv_store *store)
{
	const struct superblock *superblock = &store->manifest.superblock;
	const struct probe *probe = store->life.opener->probes;
	uint64_t zone_bytes = superblock->geometry.devices[0].zone_bytes;
	bool unread = false;

	for (uint32_t i = 0; i < probe->found; i++) {
		if (probe->superblocks[i]->generation != superblock->generation) {
			return false;
		}
	}
	for (const struct probe_read *place = probe->places; place < probe->places + probe->count;
	     place++) {
		for (uint32_t copy = 0; copy < MANIFEST_COPIES; copy++) {
			unread |= place->rc != 0 &&
				  place->io.offset ==
					  manifest_anchor(superblock->generation + 1, copy) *
						  zone_bytes;
		}
	}
	return unread;
}

static int
salvage_check_reads(const struct lwckv_store *store)
{
	if (salvage_may_miss_a_side(store)) {
		return fail(-EIO,
			    "bdev '%s' has failed the reads of a part of the manifest, which may "
			    "be the newest: mend the drive, and open the store again",
			    store->opts.bdev_name);
	}
	return 0;
}

static bool
salvage_is_whole(const struct lwckv_store *store)
{
	/* A newer side that is damaged may have followed the clean close. */
	return store->manifest.state.flags & MANIFEST_WHOLE &&
	       store->life.opener->loader.candidate == 0;
}

int
salvage_advise(const struct lwckv_store *store, int rc)
{
	if (salvage_check_reads(store) != 0) {
		return -EIO;
	}
	if (salvage_is_whole(store)) {
		return fail(rc,
			    "%s. The device holds everything that the store had at its last close: "
			    "open with rebuild_pm to make a new PM file",
			    cause_get());
	}
	return fail(rc,
		    "%s. Check the path and its mount; or open with rebuild_pm and "
		    "accept_data_loss, and lose the writes since the last flush",
		    cause_get());
}

int
salvage_refuse(const struct lwckv_store *store)
{
	return fail(-EEXIST,
		    "the PM file '%s' still opens the store: open without rebuild_pm, and with "
		    "accept_data_loss if it has damaged records. To do without it, move it away or "
		    "give another pm_path",
		    store->opts.pm_path);
}

bool
salvage_goes_on(struct lwckv_store *store, int rc)
{
	if (!store->life.opener->trying_plainly || rc != -EBADMSG) {
		return false;
	}
	store->life.pm_refused = store->opts.rebuild_pm = true;
	store->opts.accept_data_loss = store->life.opener->accept_data_loss;
	return true;
}

/* Of a file that is not blank. */
static int
salvage_check_owner(struct lwckv_store *store)
{
	struct pm *pm = &store->pm;

	/* Whatever else is wrong with the file, an intact superblock says whose it is. */
	pm_load(pm);

	bool known = !spdk_uuid_is_null(&pm->superblock.head.uuid);

	if (known ? spdk_uuid_compare(&pm->superblock.head.uuid,
				      &store->manifest.superblock.head.uuid) != 0
		  : !store->opts.accept_data_loss) {
		return fail(-EEXIST,
			    "'%s' holds data that is not this store's: give another pm_path",
			    pm->path);
	}
	if (pm->state.commit > store->manifest.state.commit && !store->opts.accept_data_loss) {
		return fail(
			-ESTALE,
			"the PM file '%s' is newer than the device: pass accept_data_loss to go on "
			"without it",
			pm->path);
	}
	return 0;
}

int
salvage_check(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	struct lwckv_store_opts *opts = &store->opts;

	if (!opts->rebuild_pm) {
		return STEP_NEXT;
	}
	if (!store->life.pm_refused && open_match_pm(store) == 0) {
		store->life.opener->trying_plainly = true;
		store->life.opener->accept_data_loss = opts->accept_data_loss;
		opts->rebuild_pm = opts->accept_data_loss = false;
		return STEP_NEXT;
	}
	if (!opts->accept_data_loss && salvage_check_reads(store) != 0) {
		return -EIO;
	}
	if (!opts->accept_data_loss && !salvage_is_whole(store)) {
		return fail(
			-ESTALE,
			"the store on bdev '%s' was not closed with a flush, so rebuild_pm "
			"would lose the writes that are only in PM: pass accept_data_loss to go on",
			opts->bdev_name);
	}

	int rc = pm_is_blank(&store->pm) ? 0 : salvage_check_owner(store);

	if (rc == 0 && !pm_is_blank(&store->pm)) {
		pm_set_aside(&store->pm, flow);
	}
	return rc;
}

int
salvage_allocate_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	uint64_t bytes = store->opts.pm_size_bytes;

	if (store->opts.rebuild_pm) {
		pm_create(&store->pm,
			  bytes != 0 ? bytes : (uint64_t)store->manifest.superblock.pm_kib << 10,
			  false, flow);
	}
	return STEP_NEXT;
}

void
salvage_format_pm(struct lwckv_store *store)
{
	struct manifest_state *state = &store->manifest.state;

	open_format_pm(store);
	store->pm.state.mark =
		(struct pm_mark){state->durable_seq + SALVAGE_SEQ_GAP, state->retired_records};
}
