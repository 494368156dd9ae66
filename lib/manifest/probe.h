/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds a store's superblocks on a device whose zone size is not known yet. */

#ifndef LWCKV_MANIFEST_PROBE_H
#define LWCKV_MANIFEST_PROBE_H

#include "manifest/layout.h"

/* The zone sizes that a store on an ordinary bdev may have are the powers of two between these. */
#define PROBE_ZONE_SHIFT_MIN 18U
#define PROBE_ZONE_SHIFT_MAX 33U
/* 0, and 1, 2 and 3 times each size. */
#define PROBE_PLACES_MAX (2 * (PROBE_ZONE_SHIFT_MAX - PROBE_ZONE_SHIFT_MIN + 1) + 2)
/* File systems, partition tables and RAID sign a device within this much of its start. */
#define PROBE_HEAD_BYTES (128U << 10)

struct probe_read {
	struct device_io io;
	struct flow *flow;
	int rc;
};

struct probe {
	struct device *device;
	uint32_t count;
	struct probe_read places[PROBE_PLACES_MAX];
	struct probe_read head;

	/* The store's superblocks, newest first. */
	uint32_t found;
	const struct superblock *superblocks[MANIFEST_ANCHORS];
};

/* Reads as I/O of the flow, which a failed read does not fail. `zones` is NULL if not zoned. */
int probe_start(struct probe *probe, struct device *device, const struct zones *zones,
		struct arena *arena, struct flow *flow);

/* Then fills in `found` and `superblocks`. With none found, a failed read is an error. */
int probe_finish(struct probe *probe);

/* Where a superblock may be, in ascending order. Returns their count, up to PROBE_PLACES_MAX. */
uint32_t probe_offsets(const struct device *device, uint64_t *offsets);

/* How much can be read from this offset on. A drive may refuse to read past a write pointer. */
uint64_t probe_readable(const struct device *device, const struct zones *zones, uint64_t offset);

/* As I/O of the flow: erases every superblock, of any store. */
void probe_wipe(struct probe *probe, struct zones *zones, struct flow *flow);

/* A read whose failure is left in `rc`. */
void probe_read(struct probe_read *read, struct device *device, struct flow *flow, void *buf,
		uint64_t offset, uint64_t bytes);

#endif
