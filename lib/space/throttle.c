/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/throttle.h"

#include "spdk/env.h"
#include "spdk/likely.h"
#include "spdk/util.h"

/* The background may run ahead of its limit by this part of a second. */
#define THROTTLE_BURST_SHARE 50

bool
throttle_charge(struct throttle *throttle, enum throttle_kind kind, uint64_t bytes)
{
	struct throttle_account *account = &throttle->accounts[kind];

	if (spdk_likely(throttle->bytes_per_second == 0) || account->exempt) {
		return false;
	}

	bool shared = throttle->accounts[THROTTLE_JOBS].active &&
		      throttle->accounts[THROTTLE_VERIFY].active;
	double rate = (double)throttle->bytes_per_second / (shared ? 2 : 1);
	uint64_t now = spdk_get_ticks();
	double earned = rate * (double)(now - account->ticks) / (double)spdk_get_ticks_hz();

	account->credit_bytes =
		spdk_min(account->credit_bytes + earned, rate / THROTTLE_BURST_SHARE) -
		(double)bytes;
	account->ticks = now;
	throttle->paused_turns += account->credit_bytes < 0;
	return account->credit_bytes < 0;
}
