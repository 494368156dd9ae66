/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/loss.h"

bool
losses_add(struct losses *losses, struct key lower, struct key upper, uint64_t seq)
{
	struct loss *loss = losses->ranges;

	/* Only with the same version: a later one would hide what was written in between. */
	while (loss < losses->ranges + losses->count &&
	       (loss->seq != seq || key_ends_before(upper, key_of(&loss->lower)) ||
		key_ends_before(key_of(&loss->upper), lower))) {
		loss++;
	}
	if (loss == losses->ranges + LOSSES_MAX) {
		return false;
	}

	bool fresh = loss == losses->ranges + losses->count;

	if (fresh || key_compare(lower, key_of(&loss->lower)) < 0) {
		key_copy(&loss->lower, lower);
	}
	if (fresh || upper.len == 0 || key_ends_before(key_of(&loss->upper), upper)) {
		key_copy(&loss->upper, upper);
	}
	loss->seq = seq;
	losses->count += fresh;
	return true;
}

bool
losses_hide(const struct losses *losses, struct key key, uint64_t seq)
{
	for (uint32_t i = 0; i < losses->count; i++) {
		if (seq <= losses->ranges[i].seq && loss_holds(&losses->ranges[i], key)) {
			return true;
		}
	}
	return false;
}
