/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens a store from its device alone, with a new PM file. */

#include "store/open.h"

/* More versions than a store can issue between two commits. */
#define SALVAGE_SEQ_GAP (1ULL << 36)

static bool
salvage_is_whole(const struct lwckv_store *store)
{
	/* A newer side that cannot be read may have followed the clean close. */
	return store->manifest.state.flags & MANIFEST_WHOLE && store->opener->loader.candidate == 0;
}

int
salvage_advise(const struct lwckv_store *store, int rc)
{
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
salvage_allocate_pm(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	const struct lwckv_store_opts *opts = &store->opts;
	const struct superblock *superblock = &store->manifest.superblock;
	struct pm *pm = &store->pm;

	if (!opts->rebuild_pm) {
		return STEP_NEXT;
	}
	if (!salvage_is_whole(store) && !opts->accept_data_loss) {
		const char *advice = open_match_pm(store) == 0
					     ? "they are in this PM file, so open without "
					       "rebuild_pm, or pass accept_data_loss to erase them"
					     : "pass accept_data_loss to go on";

		return fail(-ESTALE,
			    "the store on bdev '%s' was not closed with a flush, so rebuild_pm "
			    "would lose the writes that are only in PM: %s",
			    store->opts.bdev_name, advice);
	}
	if (!pm_is_blank(pm)) {
		/* Whatever else is wrong with the file, an intact superblock says whose it is. */
		pm_load(pm);

		bool known = !spdk_uuid_is_null(&pm->superblock.head.uuid);

		if (known ? spdk_uuid_compare(&pm->superblock.head.uuid, &superblock->head.uuid) !=
				    0
			  : !opts->accept_data_loss) {
			return fail(
				-EEXIST,
				"'%s' holds data that is not this store's: give another pm_path",
				pm->path);
		}
		if (pm->state.commit > store->manifest.state.commit && !opts->accept_data_loss) {
			return fail(-ESTALE,
				    "the PM file '%s' is newer than the device: pass "
				    "accept_data_loss to erase it",
				    pm->path);
		}
	}
	pm_create(pm,
		  opts->pm_size_bytes != 0 ? opts->pm_size_bytes
					   : (uint64_t)superblock->pm_kib << 10,
		  false, flow);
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
