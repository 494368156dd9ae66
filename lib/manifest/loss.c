/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/loss.h"

static struct key
losses_keep(struct losses *losses, struct key key)
{
	uint8_t *bytes = memmove(losses->keys + losses->used_bytes, key.bytes, key.len);

	losses->used_bytes += key.len;
	return (struct key){bytes, key.len};
}

static void
losses_append(struct losses *losses, struct loss loss)
{
	loss.lower = losses_keep(losses, loss.lower);
	loss.upper = losses_keep(losses, loss.upper);
	losses->ranges[losses->count++] = loss;
	losses->used_bytes += LOSS_BYTES;
}

void
losses_drop(struct losses *losses, bool (*is_cleared)(const struct loss *loss, const void *arg),
	    const void *arg)
{
	const struct loss *end = losses->ranges + losses->count;

	losses->count = losses->used_bytes = 0;
	for (const struct loss *loss = losses->ranges; loss < end; loss++) {
		if (!is_cleared(loss, arg)) {
			losses_append(losses, *loss);
		}
	}
}

static bool
loss_is(const struct loss *loss, const void *other)
{
	return loss == other;
}

bool
losses_add(struct losses *losses, struct key lower, struct key upper, uint64_t seq)
{
	const struct loss *loss = losses->ranges;
	struct key_buf joined[2];

	if (losses->used_bytes + LOSS_BYTES + lower.len + upper.len > sizeof(losses->keys)) {
		return false;
	}
	/* Only with the same version: a later one would hide what was written in between. */
	while (loss < losses->ranges + losses->count &&
	       (loss->seq != seq || key_ends_before(upper, loss->lower) ||
		key_ends_before(loss->upper, lower))) {
		loss++;
	}
	if (loss < losses->ranges + losses->count) {
		key_copy(&joined[0], key_compare(lower, loss->lower) < 0 ? lower : loss->lower);
		key_copy(&joined[1], upper.len == 0 || key_ends_before(loss->upper, upper)
					     ? upper
					     : loss->upper);
		lower = key_of(&joined[0]);
		upper = key_of(&joined[1]);
		losses_drop(losses, loss_is, loss);
	}
	losses_append(losses, (struct loss){seq, lower, upper});
	return true;
}

bool
losses_overlap(const struct losses *losses, struct key lower, struct key upper)
{
	for (const struct loss *loss = losses->ranges; loss < losses->ranges + losses->count;
	     loss++) {
		if (key_is_below(loss->lower, upper) && key_is_below(lower, loss->upper)) {
			return true;
		}
	}
	return false;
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
