/* SPDX-License-Identifier: BSD-3-Clause */

#include "dtable/calendar.h"

static uint32_t
calendar_index(uint64_t ahead_ms)
{
	uint32_t shift = spdk_u64log2(ahead_ms | 1U << CALENDAR_STEP_BITS) - CALENDAR_STEP_BITS;

	return (uint32_t)spdk_min((shift << CALENDAR_STEP_BITS) + (ahead_ms >> shift),
				  CALENDAR_SPANS - 1);
}

void
calendar_add(struct calendar *calendar, uint64_t expires_ms, uint32_t charge)
{
	struct calendar_span *span = &calendar->spans[calendar_index(
		expires_ms - spdk_min(expires_ms, calendar->start_ms))];

	if (calendar->charge == 0) {
		memset(calendar->spans, 0, sizeof(calendar->spans));
	}
	span->first_ms = span->charge > 0 ? spdk_min(span->first_ms, expires_ms) : expires_ms;
	span->last_ms = spdk_max(span->last_ms, expires_ms);
	span->charge += charge;
	calendar->charge += charge;
}

void
calendar_mark(const struct calendar *calendar, struct segment_info *info)
{
	uint64_t all = info->charge + info->value_bytes + info->kept, expired = 0;
	uint32_t mark = 0;

	for (const struct calendar_span *span = calendar->spans; expired < calendar->charge;
	     span++) {
		expired += span->charge;
		for (; mark < EXPIRY_MARKS && expired * EXPIRY_WHOLE >= all * expiry_share(mark);
		     mark++) {
			info->expiry_marks[mark] = mark == 0 ? span->first_ms : span->last_ms;
		}
	}
}
