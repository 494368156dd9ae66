/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/clock.h"

#include "spdk/util.h"

#define NS_PER_MS 1000000ULL
/* While it is ahead of the machine's time, it loses one part in so many, to let that catch up. */
#define CLOCK_SLEW_SHARE 1024U

static uint64_t
clock_read_ns(clockid_t id)
{
	struct timespec time;

	clock_gettime(id, &time);
	return (uint64_t)time.tv_sec * SPDK_SEC_TO_NSEC + (uint64_t)time.tv_nsec;
}

void
clock_load(struct clock *clock, uint64_t stored_ms)
{
	clock->stored_ms = stored_ms;
	clock->wanted = false;
	if (stored_ms > clock->now_ms) {
		clock->now_ms = stored_ms;
		clock->base_ns = stored_ms * NS_PER_MS;
		clock->steady_ns = 0;
	}
}

/* Until a lifetime is set, a wrong time leaves no trace. */
static uint64_t
clock_move(struct clock *clock, uint64_t followed_ms, uint64_t own_ms)
{
	clock->now_ms = clock->stored_ms != 0 ? spdk_max(clock->now_ms, own_ms) : followed_ms;
	clock->lead_ms = clock->now_ms - followed_ms;
	return clock->now_ms;
}

uint64_t
clock_follow(struct clock *clock, uint64_t machine_ns, uint64_t steady_ns)
{
	clock->steady_ns = clock->steady_ns ?: steady_ns;

	uint64_t passed_ns = steady_ns - clock->steady_ns;
	uint64_t own_ns = clock->base_ns + passed_ns - passed_ns / CLOCK_SLEW_SHARE;

	if (machine_ns >= own_ns || clock->stored_ms == 0) {
		own_ns = clock->base_ns = machine_ns;
		clock->steady_ns = steady_ns;
	}
	return clock_move(clock, machine_ns / NS_PER_MS, own_ns / NS_PER_MS);
}

uint64_t
clock_now(struct clock *clock)
{
	if (clock->read_fn != NULL) {
		uint64_t time_ms = clock->read_fn(clock->read_arg);

		return clock_move(clock, time_ms, time_ms);
	}

	uint64_t machine_ns = clock_read_ns(CLOCK_REALTIME);

	return clock_follow(clock, machine_ns, clock_read_ns(CLOCK_BOOTTIME));
}

uint64_t
clock_to_store(struct clock *clock, bool readers)
{
	if (clock->stored_ms == 0 && !clock->wanted) {
		return 0;
	}

	uint64_t time_ms = spdk_max(clock_now(clock), 1U);

	return readers ? spdk_max(clock->stored_ms, time_ms + (clock->wanted ? CLOCK_LEASE_MS : 0))
		       : time_ms;
}
