/* SPDX-License-Identifier: BSD-3-Clause */

/* The manifest of a store without a device: its last commit alone, in two copies in PM. */

#ifndef LWCKV_MANIFEST_JOURNAL_H
#define LWCKV_MANIFEST_JOURNAL_H

#include "manifest/edit.h"
#include "pm/pm.h"

struct journal {
	struct flow flow;
	struct flow *caller;
	struct pm *pm;
	/* The copy that is written first, since the other is at least as new. */
	uint32_t copy;
	uint32_t copies_left;
	uint64_t sync_ticket;
	uint8_t *image;
};

void journal_init(struct journal *journal, struct pm *pm, struct arena *arena);
int journal_load(struct journal *journal, struct shape *shape, struct manifest_state *state);

/* As I/O of the caller: makes all of PM durable, and then the edit: all range tombstones, and a
 * state. */
void journal_commit(struct journal *journal, const struct edit *edit, struct flow *caller);

#endif
