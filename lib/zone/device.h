/* SPDX-License-Identifier: BSD-3-Clause */

/* A claimed bdev, addressed in bytes. It hides what differs between kinds of bdev. */

#ifndef LWCKV_ZONE_DEVICE_H
#define LWCKV_ZONE_DEVICE_H

#include "spdk/stdinc.h"
#include "spdk/bdev.h"
#include "spdk/bdev_zone.h"

#include "util/flow.h"
#include "util/offload.h"
#include "zone/through.h"

/* The unit of all device I/O. */
#define PAGE_BYTES 4096U
/* The first holds the manifest. The second, if there is one, holds the last level. */
#define DEVICES_MAX 2U
/* After them comes the one that holds nothing but the log. */
#define LOG_DEVICE DEVICES_MAX
#define BDEVS_MAX (DEVICES_MAX + 1)

#define DEVICE_PLACEMENTS_MAX 16U

/* Errors of a write, reset or finish in a zone whose state the drive has changed by itself. */
#define DEVICE_ZONE_FULL (-EXFULL)
/* Read-only or offline. */
#define DEVICE_ZONE_BROKEN (-ENXIO)

static inline bool
device_zone_changed(int rc)
{
	return rc == DEVICE_ZONE_FULL || rc == DEVICE_ZONE_BROKEN;
}

/* Any other failure of a write, reset or finish. Unlike a failed flush, it harms nothing else. */
#define DEVICE_REFUSED (-EREMOTEIO)
/* A read of a data zone has failed. That is no damage: the next one may work. */
#define DEVICE_UNREADABLE (-ENODATA)

/* The API has one errno for these four. */
static inline int
device_public_error(int rc)
{
	return device_zone_changed(rc) || rc == DEVICE_REFUSED || rc == DEVICE_UNREADABLE ? -EIO
											  : rc;
}

struct device_counters {
	uint64_t reads;
	uint64_t read_bytes;
	/* Appends are among the writes. */
	uint64_t writes;
	uint64_t appends;
	uint64_t written_bytes;
	uint64_t flushes;
	uint64_t errors;
	uint64_t read_errors;
};

enum device_flush {
	FLUSH_NEEDLESS,
	FLUSH_BDEV,
	/* SPDK may answer a flush of an NVMe bdev itself, so the command is passed through. */
	FLUSH_NVME,
	FLUSH_FILE,
};

struct device {
	const char *name;
	uint64_t bytes;
	/* 0 for an ordinary bdev. */
	uint64_t zone_bytes;
	/* The lower of the open and active limits, or 0 for none. */
	uint32_t active_zones_max;
	uint32_t block_bytes;
	/* The longest zone append, or 0 if the bdev has none. */
	uint32_t append_bytes;
	enum device_flush flush;
	/* Its module is bdev_nvme, which passes commands through. */
	bool nvme;
	bool unmaps;
	bool encrypted;
	/* After a crash, two reads of what was not flushed may differ. It has no zones. */
	bool mirrored;
	/* It takes DEVICE_WRITE_THROUGH. */
	bool writes_through;
	/* With Flexible Data Placement: the identifiers of its reclaim unit handles. */
	uint16_t placements[DEVICE_PLACEMENTS_MAX];
	uint32_t placement_count;
	struct device_counters counters;
	/* Written to since a flow last sent a flush. */
	bool dirty;
	/* What that flush was to cover may be gone, so no later one can succeed. */
	bool flush_failed;
	/* The bdev is going away and waits for us to close it. */
	bool removed;

	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *channel;
	/* Beneath a crypto bdev, for reading. Only there does a blank drive read as zeros. */
	struct device *ciphertext;
	int backing_fd;
	struct offload *helper;
	/* For a file: the write through that is in flight, or NULL. */
	struct through through;
	struct device_io *through_io;
};

enum device_op {
	DEVICE_READ,
	DEVICE_WRITE,
	/* To the zone that holds `offset`, which is then set to where it has landed. */
	DEVICE_APPEND,
	/* It is durable when it ends, for less than a write and a flush. One at a time. */
	DEVICE_WRITE_THROUGH,
	DEVICE_FLUSH,
	/* Of the zone at `offset`. On an ordinary bdev a reset unmaps `bytes`, if the bdev can. */
	DEVICE_RESET,
	DEVICE_FINISH,
	/* Makes writes through to `bytes` that hold nothing faster, if the bdev is a file. */
	DEVICE_PREPARE,
	/* Fills `buf` with `bytes` of spdk_bdev_zone_info, from the zone at `offset` on. */
	DEVICE_REPORT,
	/* Fills `buf` with the status of the reclaim unit handles. */
	DEVICE_PLACEMENTS,
};

struct device_io {
	enum device_op op;
	void *buf;
	uint64_t offset;
	uint64_t bytes;
	/* Of a write: the stream of its zone. */
	uint64_t stream;
	/* May run inside device_submit(). On error the cause is set. */
	void (*done)(struct device_io *io, int rc);
	void *arg;
	struct device *device;
	/* It has failed, and is asking for its zone's state. */
	bool asking;
	struct spdk_bdev_zone_info zone;
	union {
		struct spdk_bdev_io_wait_entry wait;
		struct offload_call call;
	};
};

bool device_exists(const char *name);

/* As I/O of the flow. A new bdev cannot be claimed while SPDK's modules examine it. */
int device_await_examine(struct flow *flow);

/*
 * Call device_close() even if this fails. -EAGAIN: another has it open, but has not claimed it, or
 * it gives no channel, as NVMe does during a reset.
 */
int device_open(struct device *device, const char *name, bool writing);

/* More than `bytes` if the bdev has grown since it was opened. */
uint64_t device_present_bytes(const struct device *device);

/* No I/O may be in flight. */
void device_close(struct device *device);

/* The longest write at this offset that the bdev layer will not split into concurrent ones. */
uint32_t device_write_limit(const struct device *device, uint64_t offset);
uint32_t device_write_through_limit(const struct device *device, uint64_t offset);

/* As I/O of the flow, which it never fails: asks whether its drive has placement handles. `page` is
 * DMA memory. */
void device_ask_placements(struct device *device, struct device_io *io, void *page,
			   struct flow *flow);

/* Sets up `io` and sends it. `done` and `arg` are the caller's to set. */
void device_submit(struct device *device, struct device_io *io, enum device_op op, void *buf,
		   uint64_t offset, uint64_t bytes);

/* Fails once the bdev has been removed. */
int device_check(const struct device *device);

bool device_poll(struct device *device);

/* The same as I/O of a flow, which fails if it does. */
static inline void
device_flow_io_done(struct device_io *io, int rc)
{
	flow_io_end(io->arg, rc);
}

static inline void
device_flow_io(struct device *device, struct device_io *io, struct flow *flow, enum device_op op,
	       void *buf, uint64_t offset, uint64_t bytes)
{
	io->done = device_flow_io_done;
	io->arg = flow;
	device->dirty &= op != DEVICE_FLUSH;
	flow_io_begin(flow);
	device_submit(device, io, op, buf, offset, bytes);
}

#endif
