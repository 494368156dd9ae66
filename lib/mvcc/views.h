/* SPDX-License-Identifier: BSD-3-Clause */

/* The sequence numbers that scans and snapshots read at. The versions that they see are kept. */

#ifndef LWCKV_MVCC_VIEWS_H
#define LWCKV_MVCC_VIEWS_H

#include "spdk/stdinc.h"

#define VIEWS_SCANS_MAX 8U
#define VIEWS_SNAPSHOTS_MAX 64U
/* With a verify. */
#define VIEWS_MAX (VIEWS_SCANS_MAX + VIEWS_SNAPSHOTS_MAX + 1)

struct views {
	uint32_t count;
	/* Ascending. */
	uint64_t seqs[VIEWS_MAX];
};

static inline void
views_add(struct views *views, uint64_t seq)
{
	uint32_t at = views->count++;

	assert(at < VIEWS_MAX);
	for (; at > 0 && views->seqs[at - 1] > seq; at--) {
		views->seqs[at] = views->seqs[at - 1];
	}
	views->seqs[at] = seq;
}

static inline void
views_remove(struct views *views, uint64_t seq)
{
	uint32_t at = 0;

	while (views->seqs[at] != seq) {
		at++;
	}
	views->count--;
	memmove(&views->seqs[at], &views->seqs[at + 1], (views->count - at) * sizeof(seq));
}

static inline uint64_t
views_oldest(const struct views *views)
{
	return views->count > 0 ? views->seqs[0] : UINT64_MAX;
}

/* The newest that is earlier than `seq`, or 0. */
static inline uint64_t
views_before(const struct views *views, uint64_t seq)
{
	uint32_t at = views->count;

	while (at > 0 && views->seqs[at - 1] >= seq) {
		at--;
	}
	return at > 0 ? views->seqs[at - 1] : 0;
}

#endif
