/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/health.h"

#include "spdk/env.h"
#include "spdk/likely.h"
#include "spdk/log.h"
#include "spdk/util.h"

/* The first pause is this part of a second. */
#define HEALTH_FIRST_PAUSES_PER_SECOND 16U
/* Up to 4 s after a write. Up to 64 s after a read: a merge may write much before it fails. */
#define HEALTH_WRITE_DOUBLINGS_MAX 6U
#define HEALTH_READ_DOUBLINGS_MAX 10U
/* The pauses before so many failures come to 4 s. */
#define HEALTH_OVERDUE_FAILURES 7U

static void
health_pause(struct health *health, bool reading)
{
	uint32_t doublings = spdk_min(health->failures, reading ? HEALTH_READ_DOUBLINGS_MAX
								: HEALTH_WRITE_DOUBLINGS_MAX);

	health->reading = reading;
	health->resting |= reading;
	health->refusing |= !reading;
	snprintf(health->cause, sizeof(health->cause),
		 "%s. An open store keeps what it has, and tries again by itself%s", cause_get(),
		 reading ? ". If the zone stays unreadable, see lwckv_give_up_zone" : "");
	/* Jobs that ran together fail together. */
	if (health->due_ticks != 0) {
		return;
	}
	if (health->failures++ == 0 && reading) {
		SPDK_WARNLOG("%s\n", health->cause);
	}
	health->due_ticks = spdk_get_ticks() +
			    (spdk_get_ticks_hz() / HEALTH_FIRST_PAUSES_PER_SECOND << doublings);
}

void
health_fail(struct health *health, int rc)
{
	bool passes = rc == DEVICE_UNREADABLE || rc == DEVICE_REFUSED;

	if (rc == 0 || (health->rc != 0 && (passes || health->rc != DEVICE_REFUSED))) {
		return;
	}
	if (passes) {
		health_pause(health, rc == DEVICE_UNREADABLE);
	} else {
		snprintf(health->cause, sizeof(health->cause), "%s", cause_get());
	}
	health->rc = rc != DEVICE_UNREADABLE ? rc : 0;
}

void
health_note_success(struct health *health, bool has_read)
{
	if (health->due_ticks == 0 && (has_read || !health->reading)) {
		health->failures = 0;
		health->reading = health->asked = health->refusing = false;
	}
}

void
health_note_idle(struct health *health)
{
	health->refusing &= health->due_ticks != 0;
}

bool
health_resume(struct health *health, bool early)
{
	if (spdk_likely(health->due_ticks == 0) ||
	    (health->rc != 0 && health->rc != DEVICE_REFUSED) ||
	    (!early && spdk_get_ticks() < health->due_ticks)) {
		return false;
	}
	health->asked &= early;
	health->resting = false;
	health->due_ticks = health->rc = 0;
	return true;
}

enum health_patience
health_consult(struct health *health)
{
	if (health->failures < HEALTH_OVERDUE_FAILURES) {
		return HEALTH_WAIT;
	}
	health->asked = !health->asked;
	return health->asked ? HEALTH_TRY_NOW : HEALTH_GIVE_ERROR;
}
