/* SPDX-License-Identifier: BSD-3-Clause */

/* Reservations, and the queue of those who wait for room. */

#include "common/test.h"
#include "space/space.h"
#include "util/flow.h"

TEST(room_is_reserved_until_its_holder_releases_it)
{
	struct room first = {}, second = {};
	struct space space;

	space_init(&space);
	space_acquire(&space, &first, (struct room){.tables = 2, .chunks = 10});
	space_acquire(&space, &second, (struct room){.tables = 1, .segments = 4});
	space_acquire(&space, &first, (struct room){.tables = 1});
	CU_ASSERT(space.reserved.tables == 4 && space.reserved.chunks == 10);
	space_release(&space, &first);
	space_release(&space, &first);
	CU_ASSERT(space.reserved.tables == 1 && space.reserved.chunks == 0 &&
		  space.reserved.segments == 4);
}

TEST(the_need_is_that_of_all_who_are_waiting)
{
	struct waiter writer = {}, flush = {};
	struct space space;

	space_init(&space);
	CU_ASSERT(space_wait(&space, &writer, (struct need){.chunks = 8}) == STEP_BLOCKED);
	CU_ASSERT(space_wait(&space, &flush, (struct need){.chunks = 3}) == STEP_BLOCKED);
	CU_ASSERT(space.need.chunks == 8 && !space.need.exact_usage);
	space_wait(&space, &writer, (struct need){.exact_usage = true});
	CU_ASSERT(space.need.chunks == 3 && space.need.exact_usage);
	space_leave(&space, &writer);
	CU_ASSERT(space.need.chunks == 3 && !space.need.exact_usage);
	space_leave(&space, &flush);
	CU_ASSERT(space.need.chunks == 0 && !space_has_waiters(&space));
}

TEST(a_refusal_is_given_once_and_only_for_the_need_that_was_refused)
{
	const struct need hopeless = {.exact_usage = true, .spares_snapshots = true};
	struct waiter writer = {}, flush = {};
	struct space space;

	space_init(&space);
	space_wait(&space, &writer, hopeless);
	space_wait(&space, &flush, (struct need){});
	space_refuse(&space, -ENOSPC, false);
	CU_ASSERT(space_wait(&space, &flush, (struct need){}) == STEP_BLOCKED);
	CU_ASSERT(space_wait(&space, &writer, hopeless) == -ENOSPC);
	CU_ASSERT(space_wait(&space, &writer, hopeless) == STEP_BLOCKED);
	space_refuse(&space, -EIO, true);
	CU_ASSERT(!space_has_waiters(&space));
	CU_ASSERT(space_wait(&space, &flush, (struct need){}) == -EIO);
	CU_ASSERT(space_wait(&space, &writer, (struct need){.chunks = 1}) == STEP_BLOCKED);
}
