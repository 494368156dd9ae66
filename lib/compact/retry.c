/* SPDX-License-Identifier: BSD-3-Clause */

#include "compact/retry.h"

#include "spdk/env.h"
#include "spdk/log.h"

#include "compact/job.h"

/* The first pause is this part of a second. */
#define RETRY_FIRST_PAUSES_PER_SECOND 16U
/* Up to 4 s after a write. Up to 64 s after a read, since a merge may write much before it fails.
 */
#define RETRY_WRITE_DOUBLINGS_MAX 6U
#define RETRY_READ_DOUBLINGS_MAX 10U
/* The pauses before so many failures come to 4 s. */
#define RETRY_OVERDUE_FAILURES 7U

void
retry_note_failure(struct compactor *compactor, int rc)
{
	struct retry *retry = &compactor->retry;

	if (compactor->rc != 0) {
		return;
	}
	retry->reading = rc == DEVICE_UNREADABLE;
	retry->refusing |= !retry->reading;
	compactor->inputs.resting |= retry->reading;
	snprintf(compactor->cause, sizeof(compactor->cause), "%s. %s", cause_get(),
		 retry->reading
			 ? "Nothing is lost, and the store tries again by itself. If the zone "
			   "stays unreadable, see lwckv_give_up_zone"
			 : "Nothing is lost, and the store tries again by itself");
	/* Jobs that ran together fail together. */
	if (retry->due_ticks != 0) {
		return;
	}

	uint32_t doublings = spdk_min(retry->failures, retry->reading ? RETRY_READ_DOUBLINGS_MAX
								      : RETRY_WRITE_DOUBLINGS_MAX);

	if (retry->failures++ == 0 && retry->reading) {
		SPDK_WARNLOG("%s\n", compactor->cause);
	}
	retry->due_ticks = spdk_get_ticks() +
			   (spdk_get_ticks_hz() / RETRY_FIRST_PAUSES_PER_SECOND << doublings);
}

void
retry_note_success(struct compactor *compactor, bool has_read)
{
	struct retry *retry = &compactor->retry;

	if (retry->due_ticks == 0 && (has_read || !retry->reading)) {
		*retry = (struct retry){};
	}
}

void
retry_note_idle(struct compactor *compactor)
{
	compactor->retry.refusing &= compactor->retry.due_ticks != 0;
}

void
retry_now(struct compactor *compactor)
{
	if (compactor->retry.due_ticks == 0 || compactor->paused ||
	    (compactor->rc != 0 && compactor->rc != DEVICE_REFUSED)) {
		return;
	}
	compactor->retry.due_ticks = 0;
	compactor->inputs.resting = false;
	compactor->rc = 0;
	for (uint32_t i = 0; i < DEVICES_MAX; i++) {
		compactor->shape->zones[i].rc = 0;
	}
	commit_resume(compactor);
	compactor_reconsider(compactor);
}

void
retry_poll(struct compactor *compactor)
{
	if (spdk_unlikely(compactor->retry.due_ticks != 0) &&
	    spdk_get_ticks() >= compactor->retry.due_ticks) {
		compactor->retry.asked = false;
		retry_now(compactor);
	}
}

bool
retry_disappoints(struct compactor *compactor)
{
	struct retry *retry = &compactor->retry;

	if (retry->failures < RETRY_OVERDUE_FAILURES) {
		return false;
	}
	retry->asked = !retry->asked;
	if (retry->asked) {
		retry_now(compactor);
	}
	return !retry->asked;
}
