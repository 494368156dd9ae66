/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a scan learns from the deleted keys that it passes. A long stretch of them becomes a void,
 * and their cost is charged to where their tombstones lie, so that those are merged away.
 */

#ifndef LWCKV_READ_TRAIL_H
#define LWCKV_READ_TRAIL_H

#include "read/slice.h"

struct trail {
	/* Its keys are watched. */
	bool watching;
	struct void_range watch;
	/* The stretch since the last live key, if one has begun, and what it has cost in keys. */
	bool in_stretch;
	struct bounds stretch;
	uint32_t stretch_keys;

	/* Of the slice: the live keys, and the tombstones in the buffer and on each level. */
	uint32_t live;
	uint32_t in_buffer;
	uint32_t on_level[LEVELS_MAX];
};

/* In the turn in which the slice gets its view. */
void trail_begin(struct trail *trail, const struct slice *slice, const struct bounds *keys);
void trail_end(struct trail *trail);

/* After the slice is opened; before it is closed. `last`: the scan has been through all its keys.
 */
void trail_enter_slice(struct trail *trail, const struct slice *slice);
void trail_leave_slice(struct trail *trail, const struct slice *slice, bool last);

/* For each key that the view has no longer, with the version that says so. */
void trail_pass_dead(struct trail *trail, const struct slice *slice, const struct source *source);

void trail_end_stretch(struct trail *trail, const struct slice *slice, struct key live);

static inline void
trail_pass_live(struct trail *trail, const struct slice *slice, struct key key)
{
	trail->live++;
	if (trail->in_stretch) {
		trail_end_stretch(trail, slice, key);
	}
}

#endif
