/* SPDX-License-Identifier: BSD-3-Clause */

#include "read/trail.h"

#include "store/op.h"

/* Fewer deleted keys cost a scan less than to start again after them. */
#define TRAIL_KEYS_MIN 64U
/* What a slice counts for that has no key at all. */
#define TRAIL_SLICE_KEYS 16U

void
trail_begin(struct trail *trail, const struct slice *slice, const struct bounds *keys)
{
	trail->in_stretch = false;
	trail->watching = !slice->thorough && slice->since == 0 &&
			  slice->view == slice->store->buffer.log.written.seq;
	if (trail->watching) {
		bounds_copy(&trail->watch.keys, keys);
		trail->watch.reverse = slice->reverse;
		trail->watch.view = slice->view;
		voids_watch(&slice->store->voids, &trail->watch);
	}
}

void
trail_end(struct trail *trail)
{
	if (trail->watching) {
		voids_end_watch(&trail->watch);
		trail->watching = false;
	}
}

void
trail_enter_slice(struct trail *trail, const struct slice *slice)
{
	trail->live = trail->in_buffer = 0;
	memset(trail->on_level, 0, sizeof(trail->on_level));
	if (!trail->in_stretch && trail->watching) {
		bounds_copy(&trail->stretch, &slice->bounds);
		trail->in_stretch = true;
		trail->stretch_keys = 0;
	}
	/* The next deleted key then makes the void longer. */
	trail->stretch_keys = spdk_max(trail->stretch_keys,
				       slice->is_void ? TRAIL_KEYS_MIN - TRAIL_SLICE_KEYS : 0);
}

/* It ends at that bound, in the slice's direction. */
static void
trail_close_stretch(struct trail *trail, const struct slice *slice, struct key bound)
{
	key_copy(slice->reverse ? &trail->stretch.lower : &trail->stretch.upper, bound);
	trail->watch.expired_ms = op_of(slice->flow)->expired_ms;
	if (!slice->incomplete) {
		voids_add(&slice->store->voids, &trail->watch, &trail->stretch);
	}
}

void
trail_end_stretch(struct trail *trail, const struct slice *slice, struct key live)
{
	struct key_buf above;

	if (trail->stretch_keys > TRAIL_KEYS_MIN) {
		key_copy_successor(&above, live);
		trail_close_stretch(trail, slice, slice->reverse ? key_of(&above) : live);
	}
	trail->in_stretch = false;
}

void
trail_pass_dead(struct trail *trail, const struct slice *slice, const struct source *source)
{
	const struct shape *shape = &slice->store->manifest.shape;
	const struct record *record = &source->record;

	if (!trail->in_stretch && trail->watching) {
		key_copy(&trail->stretch.lower, record->key);
		key_copy_successor(&trail->stretch.upper, record->key);
		trail->in_stretch = true;
		trail->stretch_keys = 0;
	}
	trail->stretch_keys++;
	/* No merge could drop one that a reader or a bookmark is older than. */
	if ((record->kind == RECORD_DELETE || record_has_expired(record, shape->expired_ms)) &&
	    record->seq <= spdk_min(shape->oldest_view, shape->oldest_bookmark)) {
		++*(source->rank == 0 ? &trail->in_buffer
				      : &trail->on_level[rank_level(source->rank)]);
	}
}

static bool
trail_was_costly(const struct trail *trail, uint32_t tombstones)
{
	return tombstones >= TRAIL_KEYS_MIN && tombstones > trail->live;
}

void
trail_leave_slice(struct trail *trail, const struct slice *slice, bool last)
{
	struct lwckv_store *store = slice->store;
	const struct shape *shape = &store->manifest.shape;
	struct key lower = key_of(&slice->bounds.lower);

	trail->stretch_keys += trail->live == 0 ? TRAIL_SLICE_KEYS : 0;
	if (last && trail->in_stretch && trail->stretch_keys > TRAIL_KEYS_MIN) {
		trail_close_stretch(trail, slice,
				    slice->reverse ? lower : key_of(&slice->bounds.upper));
	}
	if (slice->thorough) {
		return;
	}
	if (trail_was_costly(trail, trail->in_buffer)) {
		struct partition *partition =
			store->buffer.partitions[radix_find(&store->buffer.radix, lower)];

		sched_note_buffer_scan(&store->sched, partition, &partition->tombstones_debt,
				       (uint64_t)trail->in_buffer * SCAN_TOMBSTONE_RECORDS);
	}
	for (uint32_t level = shape->top; level < shape->geometry->levels; level++) {
		if (trail_was_costly(trail, trail->on_level[level])) {
			sched_note_tombstones(&store->sched, shape_table(shape, level, lower),
					      trail->on_level[level]);
		}
	}
}
