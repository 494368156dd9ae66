/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads pages of a segment from wherever its extents are now. */

#ifndef LWCKV_DTABLE_READ_H
#define LWCKV_DTABLE_READ_H

#include "manifest/shape.h"

/* A block counts as damaged or unreadable after this many reads, the later ones of it alone. */
#define SEGMENT_READ_ATTEMPTS 4U

struct segment_read {
	struct zones *zones;
	struct flow *flow;
	const struct segment *segment;
	uint8_t *to;
	uint32_t offset;
	uint32_t left_bytes;
	/* STEP_BLOCKED until it ends. Its failure does not fail the flow. */
	int rc;
	struct device_io io;
};

/* The caller keeps a reference to the segment until the read ends. */
void segment_read(struct segment_read *read, struct zones *all, struct flow *flow,
		  const struct segment *segment, uint32_t offset, uint32_t bytes, void *to);

/* Returns 0, STEP_BLOCKED, or zones_read_error(). */
int segment_read_result(const struct segment_read *read);

/* Returns -EBADMSG, with the cause. */
int segment_damaged(const struct segment *segment, uint32_t offset);

#endif
