/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps a store busy with mixed operations, and checks each result against the model. */

#ifndef LWCKV_TEST_COMMON_DRIVER_H
#define LWCKV_TEST_COMMON_DRIVER_H

#include "common/model.h"

#define DRIVER_DEPTH 24U
#define DRIVER_BATCH_MAX 24U
#define DRIVER_PAGE_ITEMS 300U
#define DRIVER_PAGE_BYTES (400U << 10)

enum pattern {
	SWEEP,
	UNIFORM,
	HOT_RANGE,
	HOT_KEYS,
	DELETE_RANGE,
	PATTERNS,
	/* Puts at the head of a moving window, and deletes at its tail. */
	QUEUE = PATTERNS,
};

struct request {
	struct driver *driver;
	bool busy;
	bool synced;
	uint32_t key;
	uint32_t end;
	/* What was acknowledged when it began, or for a write the version that it must get. */
	uint64_t version;
	struct lwckv_batch_op ops[DRIVER_BATCH_MAX];
	struct iovec iovs[DRIVER_BATCH_MAX][2];
	struct lwckv_item items[DRIVER_PAGE_ITEMS];
	uint8_t buffer[DRIVER_PAGE_BYTES];
};

struct driver {
	struct lwckv_channel *channel;
	struct model model;
	uint64_t random;
	/* The mean size of values, and the size of the rare large ones. */
	uint32_t value_bytes;
	uint32_t large_bytes;
	uint32_t batch_max;
	/* The rest of the writes are nosync. */
	uint32_t sync_percent;
	/* Of the writes, so many are gets instead, and there are more scans. */
	uint32_t read_percent;
	uint64_t capacity;
	enum pattern pattern;
	uint32_t focus;

	/* Faults were injected, so operations may fail. The first failed write stops the driver. */
	bool faulty;
	bool stopped;
	/* The machine has crashed, so nobody hears what completes now. */
	bool deaf;

	/* The last version that was acknowledged, and the last that was promised to be durable. */
	uint64_t acknowledged;
	uint64_t durable;
	uint32_t in_flight;
	struct request requests[DRIVER_DEPTH];
};

/* Starts up to this many operations, and returns how many. */
uint32_t driver_submit(struct driver *driver, uint64_t ops);

#endif
