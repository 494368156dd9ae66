/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads and writes, direct and asynchronous. A channel has one write in flight in each zone. */

#include "bdev_zbd/disk.h"

#include "spdk/thread.h"
#include "spdk/util.h"

struct zbd_channel {
	struct zbd_disk *disk;
	io_context_t context;
	struct spdk_poller *poller;
	uint32_t in_flight;
	/* The writes in flight, and those that wait behind one of them, oldest first. */
	struct zbd_task_list writing;
	struct zbd_task_list held;
};

static uint64_t
zbd_zone_of(struct zbd_task *task)
{
	const struct spdk_bdev_io *io = spdk_bdev_io_from_ctx(task);

	return io->u.bdev.offset_blocks / io->bdev->zone_size;
}

static struct zbd_task *
zbd_find_zone(struct zbd_task_list *list, uint64_t zone)
{
	struct zbd_task *task;

	TAILQ_FOREACH(task, list, link) {
		if (zbd_zone_of(task) == zone) {
			break;
		}
	}
	return task;
}

/* Direct I/O needs whole blocks, and one that starts inside a page may have a segment too many. */
static bool
zbd_is_aligned(const struct spdk_bdev_io *io)
{
	for (int i = 0; i < io->u.bdev.iovcnt; i++) {
		const struct iovec *iov = &io->u.bdev.iovs[i];
		uint32_t unit = i + 1 < io->u.bdev.iovcnt ? ZBD_PAGE_BYTES : io->bdev->blocklen;

		if ((uintptr_t)iov->iov_base % ZBD_PAGE_BYTES != 0 || iov->iov_len % unit != 0) {
			return false;
		}
	}
	return true;
}

static int
zbd_send(struct zbd_channel *channel, struct spdk_bdev_io *io)
{
	struct zbd_task *task = zbd_task_of(io);
	struct iocb *iocb = &task->iocb;
	bool write = io->type == SPDK_BDEV_IO_TYPE_WRITE;
	struct iovec *iovs = io->u.bdev.iovs;
	int count = io->u.bdev.iovcnt;

	task->bounce = (struct iovec){NULL, io->u.bdev.num_blocks * io->bdev->blocklen};
	if (!zbd_is_aligned(io)) {
		if (posix_memalign(&task->bounce.iov_base, ZBD_PAGE_BYTES, task->bounce.iov_len) !=
		    0) {
			return -ENOMEM;
		}
		if (write) {
			spdk_copy_iovs_to_buf(task->bounce.iov_base, task->bounce.iov_len, iovs,
					      count);
		}
		iovs = &task->bounce;
		count = 1;
	}
	(write ? io_prep_pwritev
	       : io_prep_preadv)(iocb, channel->disk->fd, iovs, count,
				 (long long)io->u.bdev.offset_blocks * io->bdev->blocklen);
	iocb->data = io;

	int rc = io_submit(channel->context, 1, &iocb);

	if (rc != 1) {
		free(task->bounce.iov_base);
		return rc;
	}
	if (write) {
		TAILQ_INSERT_TAIL(&channel->writing, task, link);
	}
	channel->in_flight++;
	return rc;
}

static void
zbd_end_write(struct zbd_channel *channel, struct zbd_task *task)
{
	struct zbd_task *next;

	TAILQ_REMOVE(&channel->writing, task, link);
	while ((next = zbd_find_zone(&channel->held, zbd_zone_of(task))) != NULL) {
		TAILQ_REMOVE(&channel->held, next, link);
		if (zbd_send(channel, spdk_bdev_io_from_ctx(next)) == 1) {
			return;
		}
		spdk_bdev_io_complete(spdk_bdev_io_from_ctx(next), SPDK_BDEV_IO_STATUS_FAILED);
	}
}

static int
zbd_poll(void *arg)
{
	struct zbd_channel *channel = arg;
	struct io_event events[ZBD_QUEUE_DEPTH_MAX];
	int count = channel->in_flight > 0 ? io_getevents(channel->context, 0, ZBD_QUEUE_DEPTH_MAX,
							  events, &(struct timespec){})
					   : 0;

	for (int i = 0; i < count; i++) {
		struct spdk_bdev_io *io = events[i].data;
		struct iovec *bounce = &zbd_task_of(io)->bounce;
		bool whole = events[i].res == io->u.bdev.num_blocks * io->bdev->blocklen;

		channel->in_flight--;
		if (whole && bounce->iov_base != NULL && io->type == SPDK_BDEV_IO_TYPE_READ) {
			spdk_copy_buf_to_iovs(io->u.bdev.iovs, io->u.bdev.iovcnt, bounce->iov_base,
					      bounce->iov_len);
		}
		free(bounce->iov_base);
		if (io->type == SPDK_BDEV_IO_TYPE_WRITE) {
			zbd_end_write(channel, zbd_task_of(io));
		}
		spdk_bdev_io_complete(io, whole ? SPDK_BDEV_IO_STATUS_SUCCESS
						: SPDK_BDEV_IO_STATUS_FAILED);
	}
	return count > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static void
zbd_transfer(struct spdk_io_channel *ch, struct spdk_bdev_io *io, bool has_buffer)
{
	struct zbd_channel *channel = spdk_io_channel_get_ctx(ch);
	struct zbd_task *task = zbd_task_of(io);

	if (has_buffer && io->type == SPDK_BDEV_IO_TYPE_WRITE &&
	    zbd_find_zone(&channel->writing, zbd_zone_of(task)) != NULL) {
		TAILQ_INSERT_TAIL(&channel->held, task, link);
	} else if (has_buffer && channel->in_flight == channel->disk->queue_depth) {
		/* The bdev layer sends it again, and keeps the order. */
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_NOMEM);
	} else if (!has_buffer || zbd_send(channel, io) != 1) {
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_FAILED);
	}
}

static bool
zbd_supports(void *disk, enum spdk_bdev_io_type type)
{
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_FLUSH || type == SPDK_BDEV_IO_TYPE_GET_ZONE_INFO ||
	       type == SPDK_BDEV_IO_TYPE_ZONE_MANAGEMENT;
}

static void
zbd_submit(struct spdk_io_channel *ch, struct spdk_bdev_io *io)
{
	if (io->type == SPDK_BDEV_IO_TYPE_READ || io->type == SPDK_BDEV_IO_TYPE_WRITE) {
		/* Gives it a buffer, if it has none. */
		spdk_bdev_io_get_buf(io, zbd_transfer, io->u.bdev.num_blocks * io->bdev->blocklen);
	} else if (zbd_supports(NULL, io->type)) {
		zbd_disk_command(io->bdev->ctxt, io);
	} else {
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_FAILED);
	}
}

static int
zbd_channel_create(void *disk, void *arg)
{
	struct zbd_channel *channel = arg;

	*channel = (struct zbd_channel){.disk = disk};
	TAILQ_INIT(&channel->writing);
	TAILQ_INIT(&channel->held);

	int rc = io_setup(ZBD_QUEUE_DEPTH_MAX, &channel->context);

	if (rc == 0) {
		channel->poller = SPDK_POLLER_REGISTER(zbd_poll, channel, 0);
	}
	return rc;
}

static void
zbd_channel_destroy(void *disk, void *arg)
{
	struct zbd_channel *channel = arg;

	spdk_poller_unregister(&channel->poller);
	io_destroy(channel->context);
}

void
zbd_io_attach(struct zbd_disk *disk, struct spdk_bdev_fn_table *functions)
{
	functions->submit_request = zbd_submit;
	functions->io_type_supported = zbd_supports;
	functions->get_io_channel = spdk_get_io_channel;
	disk->bdev.fn_table = functions;
	disk->bdev.ctxt = disk;
	spdk_io_device_register(disk, zbd_channel_create, zbd_channel_destroy,
				sizeof(struct zbd_channel), disk->bdev.name);
}

void
zbd_io_detach(struct zbd_disk *disk, void (*done)(void *disk))
{
	spdk_io_device_unregister(disk, done);
}
