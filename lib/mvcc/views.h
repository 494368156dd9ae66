/* SPDX-License-Identifier: BSD-3-Clause */

/* The sequence numbers and times that scans and snapshots read at. What they see is kept. */

#ifndef LWCKV_MVCC_VIEWS_H
#define LWCKV_MVCC_VIEWS_H

#include "spdk/stdinc.h"
#include "spdk/util.h"

#define VIEWS_SCANS_MAX 8U
#define VIEWS_SNAPSHOTS_MAX 64U
/* With a verify. */
#define VIEWS_MAX (VIEWS_SCANS_MAX + VIEWS_SNAPSHOTS_MAX + 1)

struct view {
	uint64_t seq;
	uint64_t time_ms;
};

struct views {
	uint32_t count;
	/* By sequence number. */
	struct view views[VIEWS_MAX];
};

static inline void
views_add(struct views *views, struct view view)
{
	uint32_t at = views->count++;

	assert(at < VIEWS_MAX);
	for (; at > 0 && views->views[at - 1].seq > view.seq; at--) {
		views->views[at] = views->views[at - 1];
	}
	views->views[at] = view;
}

static inline void
views_remove(struct views *views, struct view view)
{
	uint32_t at = 0;

	while (views->views[at].seq != view.seq || views->views[at].time_ms != view.time_ms) {
		at++;
	}
	views->count--;
	memmove(&views->views[at], &views->views[at + 1], (views->count - at) * sizeof(view));
}

/* The earliest time of those that can see this version, and of the present. */
static inline uint64_t
views_earliest(const struct views *views, uint64_t seq, uint64_t now_ms)
{
	for (uint32_t at = views->count; at > 0 && views->views[at - 1].seq >= seq; at--) {
		now_ms = spdk_min(now_ms, views->views[at - 1].time_ms);
	}
	return now_ms;
}

static inline uint64_t
views_oldest(const struct views *views)
{
	return views->count > 0 ? views->views[0].seq : UINT64_MAX;
}

/* The newest that is earlier than `seq`, or 0. */
static inline uint64_t
views_before(const struct views *views, uint64_t seq)
{
	uint32_t at = views->count;

	while (at > 0 && views->views[at - 1].seq >= seq) {
		at--;
	}
	return at > 0 ? views->views[at - 1].seq : 0;
}

#endif
