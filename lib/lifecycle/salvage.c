/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a store may be opened from its tree alone, without its PM file or its log. */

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

int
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

int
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
			    "'%s' holds data that is not this store's: give another pm_path%s",
			    pm->path,
			    store->manifest.state.log.medium != LOG_IN_PM
				    ? ". The store has a log, and needs nothing from a PM file"
				    : "");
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

static int
salvage_refuse_loss(const struct lwckv_store *store)
{
	const struct lwckv_store_opts *opts = &store->opts;

	if (store->manifest.state.flags & MANIFEST_WHOLE) {
		return fail(-ESTALE,
			    "the store on bdev '%s' was closed with a flush, but a later manifest "
			    "is damaged, or "
			    "was cut short by a crash during an open. Open it as it was last "
			    "opened, or pass "
			    "accept_data_loss, which loses nothing if no open has ended since that "
			    "close",
			    opts->bdev_name);
	}
	if (store->manifest.state.log.medium == LOG_ON_OWN_BDEV) {
		return fail(-ESTALE,
			    "the store on bdev '%s' was not closed with a flush, and has its last "
			    "writes in a "
			    "log on another bdev%s%s%s: give that as log_bdev_name, or pass "
			    "accept_data_loss to lose them",
			    opts->bdev_name, opts->log_bdev_name[0] != '\0' ? ", of which '" : "",
			    opts->log_bdev_name,
			    opts->log_bdev_name[0] != '\0' ? "' is no copy, or an old one" : "");
	}
	return fail(-ESTALE,
		    "the store on bdev '%s' was not closed with a flush, so %s would lose the "
		    "writes that "
		    "are only in PM: %spass accept_data_loss to go on",
		    opts->bdev_name, store_has_pm(store) ? "rebuild_pm" : "an open without PM",
		    store_has_pm(store) ? "" : "give its pm_path, or ");
}

/* Whether the open lacks the medium that has the store's last writes. */
static bool
salvage_is_needed(struct lwckv_store *store)
{
	struct opener *opener = store->life.opener;
	struct lwckv_store_opts *opts = &store->opts;
	const struct superblock *label = opener->labels[LOG_DEVICE];

	if (store->manifest.state.log.medium != LOG_IN_PM) {
		return store->manifest.state.log.medium == LOG_ON_OWN_BDEV &&
		       (label == NULL || (label_is_stamped(&store->zones[LOG_DEVICE]) &&
					  label->epoch < store->manifest.state.epoch));
	}
	if (opts->rebuild_pm && !store->life.pm_refused && open_match_pm(store) == 0) {
		opener->trying_plainly = true;
		opener->accept_data_loss = opts->accept_data_loss;
		opts->rebuild_pm = opts->accept_data_loss = false;
	}
	return opts->rebuild_pm || !store_has_pm(store);
}

int
salvage_check(struct flow *flow)
{
	struct lwckv_store *store = store_of(flow);
	bool salvaging = store->life.opener->salvaging = salvage_is_needed(store);

	if (store->opts.accept_data_loss) {
		return STEP_NEXT;
	}
	/* Only a PM file would tell that the manifest has gone on. */
	if ((salvaging || store->manifest.state.log.medium != LOG_IN_PM) &&
	    salvage_check_reads(store) != 0) {
		return -EIO;
	}
	return salvaging && !salvage_is_whole(store) ? salvage_refuse_loss(store) : STEP_NEXT;
}

void
salvage_skip_versions(struct lwckv_store *store)
{
	store->pm.state.mark.seq += SALVAGE_SEQ_GAP;
}
