/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The file behind an aio or uring bdev. The bdev's own flush and unmap block the reactor (aio) or
 * do not exist (uring, zone_block), and nothing locks the file, so we do those three on it
 * directly.
 */

#ifndef LWCKV_ZONE_BACKING_H
#define LWCKV_ZONE_BACKING_H

#include "spdk/stdinc.h"

struct spdk_bdev;
struct spdk_bdev_desc;

/* The bdev beneath zone_block and crypto, or else the bdev itself. */
struct spdk_bdev *backing_bdev(struct spdk_bdev *bdev);

/* The bdev beneath a crypto bdev, or NULL for any other. */
struct spdk_bdev *backing_ciphertext(struct spdk_bdev *bdev);

/* Whether it, or any bdev beneath it, is of this module. */
bool backing_has(struct spdk_bdev *bdev, const char *module);

/* Fails if it lies on a RAID 1 that cannot remember which of its drives are up to date. */
int backing_check_mirror(struct spdk_bdev_desc *desc);

/* Whether its write pointers say nothing of earlier use: zone_block starts with all zones full. */
bool backing_forgets_zones(struct spdk_bdev_desc *desc);

/* Of an NVMe bdev. */
bool backing_is_on_pcie(struct spdk_bdev *bdev);

/*
 * Fails if a drive beneath the bdev has zones that the bdev hides, or a write cache that the bdev's
 * flushes, if any, miss.
 */
int backing_check_stack(struct spdk_bdev *bdev, bool flushed);

/* Opens and locks the file, unless it is a host-managed disk. `fd` is -1 if the bdev has none. */
int backing_open(struct spdk_bdev *bdev, bool writing, int *fd);

/* It lets go of the locks though a child of a fork has the descriptor too. */
void backing_close(int fd);

/* These block. */
int backing_flush(int fd);

/*
 * The first write to a file's block makes the file system sync its own metadata too, which takes as
 * long again. This writes zeros over such a range, unless the file is sparse and would grow.
 */
int backing_prepare(int fd, uint64_t offset, uint64_t bytes);
int backing_unmap(int fd, uint64_t offset, uint64_t bytes);

#endif
