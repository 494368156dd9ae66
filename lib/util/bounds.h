/* SPDX-License-Identifier: BSD-3-Clause */

/* A range of keys that owns its two ends. */

#ifndef LWCKV_UTIL_BOUNDS_H
#define LWCKV_UTIL_BOUNDS_H

#include "util/key.h"

/* From `lower` to below `upper`. An empty key is no bound. */
struct bounds {
	struct key_buf lower;
	struct key_buf upper;
};

static inline void
bounds_copy(struct bounds *to, const struct bounds *from)
{
	key_copy(&to->lower, key_of(&from->lower));
	key_copy(&to->upper, key_of(&from->upper));
}

/* These two narrow them. */
static inline void
bounds_raise(struct bounds *bounds, struct key lower)
{
	if (key_compare(lower, key_of(&bounds->lower)) > 0) {
		key_copy(&bounds->lower, lower);
	}
}

static inline void
bounds_lower(struct bounds *bounds, struct key upper)
{
	if (upper.len > 0 && key_is_below(upper, key_of(&bounds->upper))) {
		key_copy(&bounds->upper, upper);
	}
}

static inline bool
bounds_are_empty(const struct bounds *bounds)
{
	return !key_is_below(key_of(&bounds->lower), key_of(&bounds->upper));
}

static inline bool
bounds_hold(const struct bounds *bounds, struct key key)
{
	return key_compare(key, key_of(&bounds->lower)) >= 0 &&
	       key_is_below(key, key_of(&bounds->upper));
}

#endif
