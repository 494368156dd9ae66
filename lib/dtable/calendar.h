/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds the times by which given shares of a segment will have expired, in fixed memory. */

#ifndef LWCKV_DTABLE_CALENDAR_H
#define LWCKV_DTABLE_CALENDAR_H

#include "manifest/shape.h"

/* A span is longer the further off it is: there are so many for each doubling. */
#define CALENDAR_STEP_BITS 3U
#define CALENDAR_SPANS (50U << CALENDAR_STEP_BITS)

struct calendar {
	uint64_t start_ms;
	/* Of all the spans. Until it is not 0, they hold those of an earlier segment. */
	uint64_t charge;
	struct calendar_span {
		uint64_t charge;
		uint64_t first_ms;
		uint64_t last_ms;
	} spans[CALENDAR_SPANS];
};

static inline void
calendar_begin(struct calendar *calendar, uint64_t time_ms)
{
	calendar->start_ms = time_ms;
	calendar->charge = 0;
}

void calendar_add(struct calendar *calendar, uint64_t expires_ms, uint32_t charge);

/* Fills in the marks of a segment whose charges are counted. */
void calendar_mark(const struct calendar *calendar, struct segment_info *info);

#endif
