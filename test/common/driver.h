/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps a store busy with mixed operations, and checks each result against the model. */

#ifndef LWCKV_TEST_COMMON_DRIVER_H
#define LWCKV_TEST_COMMON_DRIVER_H

#include "common/model.h"

#define DRIVER_DEPTH 24U
#define DRIVER_BATCH_MAX 24U
#define DRIVER_PAGE_ITEMS 300U
#define DRIVER_PAGE_BYTES (400U << 10)
#define DRIVER_BUFFER_BYTES (MODEL_VALUE_BYTES_MAX + LWCKV_KEY_BYTES_MAX)
#define DRIVER_SNAPSHOTS 3U
#define DRIVER_MULTI_GETS 4U

enum pattern {
	SWEEP,
	UNIFORM,
	HOT_RANGE,
	HOT_KEYS,
	DELETE_RANGE,
	PATTERNS,
	/* Puts at the head of a moving window, and deletes at its tail. */
	QUEUE = PATTERNS,
	/* Three series side by side, of which the first falls. */
	SERIES,
};

/* What has ended with a result that was checked. */
enum deed {
	DEED_SNAPSHOT_READ,
	DEED_PARTIAL_READ,
	DEED_REVERSE_SCAN,
	DEED_MULTI_GET,
	DEED_ITERATOR_PAGE,
	DEED_CHECK_PASSED,
	DEED_COMPACTION,
	DEED_ADD,
	DEED_EXPIRE,
	DEED_EXPIRED_READ,
	DEED_LONGEST_VALUE,
	DEEDS,
};

struct request {
	struct driver *driver;
	bool busy;
	bool synced;
	bool checks;
	/* Its outcome depends on the time, which stands still meanwhile. */
	bool timed;
	/* It must be cancelled by its check. */
	bool doomed;
	/* It reads at a snapshot, whose version it has. */
	bool at_snapshot;
	/* What was acknowledged when it began, or for a write the version that it must get. */
	uint64_t version;
	uint64_t time_ms;
	struct model_get gets[DRIVER_MULTI_GETS];
	struct lwckv_get_op get_ops[DRIVER_MULTI_GETS];
	struct model_scan scan;
	struct lwckv_iterator *iterator;
	uint32_t pages_left;
	uint32_t entries;
	struct lwckv_batch_op ops[DRIVER_BATCH_MAX + 1];
	struct iovec iovs[DRIVER_BATCH_MAX][2];
	struct lwckv_entry_result results[DRIVER_BATCH_MAX + 1];
	int64_t sums[DRIVER_BATCH_MAX];
	struct lwckv_item items[DRIVER_PAGE_ITEMS];
	/* Of DRIVER_BUFFER_BYTES. */
	uint8_t *buffer;
};

struct driver {
	struct lwckv_channel *channel;
	struct model model;
	uint64_t random;
	/* The mean size of values, and the size of the rare large ones. */
	uint32_t value_bytes;
	uint32_t large_bytes;
	/* Of so many puts in a thousand, the size is anything from 1 KiB to this. */
	uint32_t mixed_permille;
	uint32_t mixed_bytes;
	uint32_t batch_max;
	/* The rest of the writes are nosync. */
	uint32_t sync_percent;
	/* Of the writes, so many are gets instead, and there are more scans. */
	uint32_t read_percent;
	/* Of so many operations, about one is a range delete, a snapshot or an iterator. 0 is none.
	 */
	uint32_t rare_spacing;
	/* So many puts have a lifetime, of up to so long, and so many writes are adds and expires.
	 * The store must have driver_clock() then. */
	uint32_t mortal_percent;
	uint32_t lifetime_ms;
	uint32_t update_percent;
	/* Any aligned memory can go to the bdev. */
	bool dma;
	uint64_t capacity;
	enum pattern pattern;
	uint32_t focus;

	struct driver_snapshot {
		uint64_t id;
		uint64_t version;
		uint64_t time_ms;
	} snapshots[DRIVER_SNAPSHOTS];

	/* A read may fail at any time, and with it a batch's check, so no write follows one. */
	bool fallible;
	bool checking;
	bool compacting;
	/* Faults were injected, so operations may fail. The first failed write stops the driver. */
	bool faulty;
	bool stopped;
	/* The machine has crashed, so nobody hears what completes now. */
	bool deaf;

	/* The last version that was acknowledged, the last without nosync, and the last that must
	 * be durable. */
	uint64_t acknowledged;
	uint64_t synced;
	uint64_t durable;
	uint32_t in_flight;
	uint32_t timed;
	struct request requests[DRIVER_DEPTH];
	uint64_t deeds[DEEDS];
	/* It moves on with the operations. */
	uint64_t time_ms;
};

uint64_t driver_clock(void *driver);

/* Gives the requests their buffers, which all drivers share. */
void driver_init(struct driver *driver);

/* Starts up to this many operations, and returns how many. */
uint32_t driver_submit(struct driver *driver, uint64_t ops);

/* Shared by the driver's files. */

/* Returns whether there is a result to check. */
bool request_end(struct request *request, int rc);
uint32_t driver_pick_key(struct driver *driver);

/* Gives the write a lifetime, or none, and returns what says so. */
uint64_t make_lifetime(struct driver *driver, struct request *request, struct model_write *write);
/* Returns false if the key's value is of no use for an add or an expire. */
bool make_update(struct driver *driver, struct request *request, uint32_t index, bool alone,
		 bool ends_batch);
struct lwckv_batch_op make_check(struct driver *driver, struct request *request);

int submit_get(struct driver *driver, struct request *request);
int submit_multi_get(struct driver *driver, struct request *request);
int submit_scan(struct driver *driver, struct request *request);
int submit_iterator(struct driver *driver, struct request *request);
int submit_snapshot(struct driver *driver, struct request *request);
int submit_compaction(struct driver *driver, struct request *request);

static inline uint32_t
driver_dice(struct driver *driver, uint64_t sides)
{
	return random_below(&driver->random, sides);
}

#endif
