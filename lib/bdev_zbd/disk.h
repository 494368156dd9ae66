/* SPDX-License-Identifier: BSD-3-Clause */

/* One of the kernel's zoned block devices, and the thread that makes its blocking calls. */

#ifndef LWCKV_BDEV_ZBD_DISK_H
#define LWCKV_BDEV_ZBD_DISK_H

#include "spdk/bdev_module.h"

#include <libaio.h>

#define ZBD_MESSAGE_BYTES 400
#define ZBD_PAGE_BYTES 4096U
#define ZBD_QUEUE_DEPTH_MAX 128U

/* The module's part of a bdev I/O. */
struct zbd_task {
	TAILQ_ENTRY(zbd_task) link;
	struct iocb iocb;
	/* Stands in for buffers that are not aligned. */
	struct iovec bounce;
	bool failed;
};

TAILQ_HEAD(zbd_task_list, zbd_task);

struct zbd_disk {
	struct spdk_bdev bdev;
	char *filename;
	int fd;
	dev_t number;
	uint32_t queue_depth;

	pthread_t helper;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct zbd_task_list commands;
	bool stopping;
};

/* Opens the device for this process alone, and fills in the bdev's sizes and limits. */
int zbd_disk_open(struct zbd_disk *disk, const char *filename, char *message);
void zbd_disk_close(struct zbd_disk *disk);

/* Whether the kernel still has it. */
bool zbd_disk_is_present(const struct zbd_disk *disk);

/* Runs a flush, a zone report or a zone action on the helper, and completes it on this thread. */
void zbd_disk_command(struct zbd_disk *disk, struct spdk_bdev_io *io);

/* Gives the bdev the functions that do its I/O. `destruct` is the caller's. */
void zbd_io_attach(struct zbd_disk *disk, struct spdk_bdev_fn_table *functions);
void zbd_io_detach(struct zbd_disk *disk, void (*done)(void *disk));

static inline struct zbd_task *
zbd_task_of(struct spdk_bdev_io *io)
{
	return (struct zbd_task *)io->driver_ctx;
}

#endif
