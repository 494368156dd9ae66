/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/loss.h"

static struct key
losses_keep(struct losses *losses, struct key key)
{
	uint8_t *bytes = memcpy(losses->keys + losses->used_bytes, key.bytes, key.len);

	losses->used_bytes += key.len;
	return (struct key){bytes, key.len};
}

bool
losses_add(struct losses *losses, struct key lower, struct key upper, uint64_t seq)
{
	struct loss *loss = losses->ranges;

	if (losses->used_bytes + LOSS_BYTES + lower.len + upper.len > sizeof(losses->keys)) {
		return false;
	}
	/* Only with the same version: a later one would hide what was written in between. */
	while (loss < losses->ranges + losses->count &&
	       (loss->seq != seq || key_ends_before(upper, loss->lower) ||
		key_ends_before(loss->upper, lower))) {
		loss++;
	}

	bool fresh = loss == losses->ranges + losses->count;

	if (fresh || key_compare(lower, loss->lower) < 0) {
		loss->lower = losses_keep(losses, lower);
	}
	if (fresh || upper.len == 0 || key_ends_before(loss->upper, upper)) {
		loss->upper = losses_keep(losses, upper);
	}
	loss->seq = seq;
	losses->count += fresh;
	losses->used_bytes += fresh ? LOSS_BYTES : 0;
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
