/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/space.h"

#include "spdk/util.h"

#include "util/flow.h"

void
space_init(struct space *space)
{
	*space = (struct space){};
	TAILQ_INIT(&space->waiters);
}

static void
room_add(struct room *room, struct room more, uint32_t sign)
{
	room->tables += sign * more.tables;
	room->segments += sign * more.segments;
	room->loss_bytes += sign * more.loss_bytes;
	room->chunks += sign * more.chunks;
	room->chunks_freeing += sign * more.chunks_freeing;
}

void
space_acquire(struct space *space, struct room *held, struct room more)
{
	room_add(&space->reserved, more, 1);
	room_add(held, more, 1);
}

void
space_release(struct space *space, struct room *held)
{
	assert(space->reserved.tables >= held->tables && space->reserved.chunks >= held->chunks &&
	       space->reserved.segments >= held->segments);
	room_add(&space->reserved, *held, (uint32_t)-1);
	*held = (struct room){};
}

static void
need_add(struct need *sum, const struct need *need)
{
	sum->chunks = spdk_max(sum->chunks, need->chunks);
	sum->exact_usage |= need->exact_usage;
	sum->log_zone |= need->log_zone;
}

static void
space_sum_needs(struct space *space)
{
	const struct waiter *waiter;

	space->need = (struct need){};
	TAILQ_FOREACH(waiter, &space->waiters, link) {
		need_add(&space->need, &waiter->need);
	}
}

int
space_wait(struct space *space, struct waiter *waiter, struct need need)
{
	bool same = need_equal(&need, &waiter->need);
	int rc = waiter->rc;

	waiter->rc = 0;
	waiter->need = need;
	/* A refusal says nothing of another need. */
	if (rc != 0 && same) {
		return rc;
	}
	if (!waiter->queued) {
		TAILQ_INSERT_TAIL(&space->waiters, waiter, link);
		waiter->queued = true;
		need_add(&space->need, &need);
	} else if (!same) {
		space_sum_needs(space);
	}
	return STEP_BLOCKED;
}

void
space_leave(struct space *space, struct waiter *waiter)
{
	waiter->rc = 0;
	if (waiter->queued) {
		TAILQ_REMOVE(&space->waiters, waiter, link);
		waiter->queued = false;
		if (waiter->need.chunks > 0 || waiter->need.exact_usage) {
			space_sum_needs(space);
		}
	}
}

void
space_refuse(struct space *space, int rc, bool all)
{
	struct waiter *waiter, *next;

	TAILQ_FOREACH_SAFE(waiter, &space->waiters, link, next) {
		if (all || waiter->need.spares_snapshots) {
			space_leave(space, waiter);
			waiter->rc = rc;
		}
	}
}
