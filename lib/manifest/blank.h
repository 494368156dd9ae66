/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Whether a device holds somebody's data. Write pointers say so exactly. Without them the device's
 * start is read, and the pages where file systems, partition tables, RAID and we keep metadata.
 */

#ifndef LWCKV_MANIFEST_BLANK_H
#define LWCKV_MANIFEST_BLANK_H

#include "manifest/probe.h"

/* It starts as zeros. */
struct blank_check {
	uint32_t place;
	struct probe_read read;
	/* The pages of the last read that were not zeros, while their ciphertext is read. */
	uint32_t doubted;
	bool has_data;
	/* The start of a page, or of a zone, that has some. */
	uint64_t data_offset;
};

/* A step, after probe_finish(). It reuses the buffer of the probe's `head`. */
int blank_check(struct blank_check *check, const struct probe *probe, const struct zones *zones,
		struct flow *flow);

/*
 * A step: writes the page of zeros wherever that check reads a zone without a write pointer, since
 * a reset may leave the data there. `place` starts as 0.
 */
int blank_restore(struct zones *zones, uint32_t *place, struct device_io *io, void *zeros,
		  struct flow *flow);

#endif
