/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The kernel is asked directly. libzbd indexes a table of 1024 entries with the descriptor,
 * unchecked, and DPDK holds a descriptor for each hugepage.
 */

#include "bdev_zbd/disk.h"

#include "spdk/file.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#include <linux/blkzoned.h>
#include <linux/fs.h>
#include <sys/sysmacros.h>

#define ZBD_REPORT_ZONES 128U
/* The kernel puts no more pages in one piece of a direct I/O. */
#define ZBD_TRANSFER_PAGES_MAX 256U
/* The kernel's unit, whatever the disk's. */
#define ZBD_SECTOR_BYTES 512U

static enum spdk_bdev_zone_state
zbd_state_of(const struct blk_zone *zone)
{
	switch (zone->cond) {
	case BLK_ZONE_COND_NOT_WP:
		return SPDK_BDEV_ZONE_STATE_NOT_WP;
	case BLK_ZONE_COND_EMPTY:
		return SPDK_BDEV_ZONE_STATE_EMPTY;
	case BLK_ZONE_COND_IMP_OPEN:
		return SPDK_BDEV_ZONE_STATE_IMP_OPEN;
	case BLK_ZONE_COND_EXP_OPEN:
		return SPDK_BDEV_ZONE_STATE_EXP_OPEN;
	case BLK_ZONE_COND_CLOSED:
		return SPDK_BDEV_ZONE_STATE_CLOSED;
	case BLK_ZONE_COND_FULL:
		return SPDK_BDEV_ZONE_STATE_FULL;
	case BLK_ZONE_COND_READONLY:
		return SPDK_BDEV_ZONE_STATE_READ_ONLY;
	default:
		return SPDK_BDEV_ZONE_STATE_OFFLINE;
	}
}

static enum spdk_bdev_zone_type
zbd_type_of(const struct blk_zone *zone)
{
	if (zone->type == BLK_ZONE_TYPE_CONVENTIONAL) {
		return SPDK_BDEV_ZONE_TYPE_CNV;
	}
	return zone->type == BLK_ZONE_TYPE_SEQWRITE_REQ ? SPDK_BDEV_ZONE_TYPE_SEQWR
							: SPDK_BDEV_ZONE_TYPE_SEQWP;
}

static bool
zbd_disk_report(const struct zbd_disk *disk, uint64_t zone_id, uint32_t left,
		struct spdk_bdev_zone_info *info)
{
	uint32_t sectors_per_block = disk->bdev.blocklen / ZBD_SECTOR_BYTES;
	union {
		struct blk_zone_report report;
		uint8_t room[sizeof(struct blk_zone_report) +
			     ZBD_REPORT_ZONES * sizeof(struct blk_zone)];
	} answer;
	struct blk_zone_report *report = &answer.report;

	while (left > 0) {
		*report = (struct blk_zone_report){
			.sector = zone_id * sectors_per_block,
			.nr_zones = spdk_min(left, ZBD_REPORT_ZONES),
		};
		if (ioctl(disk->fd, BLKREPORTZONE, report) != 0 || report->nr_zones == 0) {
			return false;
		}
		for (uint32_t i = 0; i < report->nr_zones; i++) {
			const struct blk_zone *zone = &report->zones[i];
			bool has_capacity = report->flags & BLK_ZONE_REP_CAPACITY;

			*info++ = (struct spdk_bdev_zone_info){
				.zone_id = zone->start / sectors_per_block,
				.write_pointer = zone->wp / sectors_per_block,
				.capacity = (has_capacity ? zone->capacity : zone->len) /
					    sectors_per_block,
				.state = zbd_state_of(zone),
				.type = zbd_type_of(zone),
			};
		}
		zone_id += report->nr_zones * disk->bdev.zone_size;
		left -= report->nr_zones;
	}
	return true;
}

static bool
zbd_disk_run(const struct zbd_disk *disk, const struct spdk_bdev_io *io)
{
	static const unsigned long requests[] = {
		[SPDK_BDEV_ZONE_CLOSE] = BLKCLOSEZONE,
		[SPDK_BDEV_ZONE_FINISH] = BLKFINISHZONE,
		[SPDK_BDEV_ZONE_OPEN] = BLKOPENZONE,
		[SPDK_BDEV_ZONE_RESET] = BLKRESETZONE,
	};
	const struct spdk_bdev *bdev = &disk->bdev;
	uint64_t zone_id = io->u.zone_mgmt.zone_id;
	bool report = io->type == SPDK_BDEV_IO_TYPE_GET_ZONE_INFO;

	if (io->type == SPDK_BDEV_IO_TYPE_FLUSH) {
		return fdatasync(disk->fd) == 0;
	}
	if (zone_id % bdev->zone_size != 0 || zone_id >= bdev->blockcnt ||
	    (report && io->u.zone_mgmt.num_zones > (bdev->blockcnt - zone_id) / bdev->zone_size)) {
		return false;
	}
	if (report) {
		return zbd_disk_report(disk, zone_id, io->u.zone_mgmt.num_zones,
				       io->u.zone_mgmt.buf);
	}

	struct blk_zone_range range = {
		.sector = zone_id * bdev->blocklen / ZBD_SECTOR_BYTES,
		.nr_sectors = bdev->zone_size * bdev->blocklen / ZBD_SECTOR_BYTES,
	};

	return io->u.zone_mgmt.zone_action < SPDK_COUNTOF(requests) &&
	       ioctl(disk->fd, requests[io->u.zone_mgmt.zone_action], &range) == 0;
}

static void
zbd_disk_complete(void *io)
{
	spdk_bdev_io_complete(io, zbd_task_of(io)->failed ? SPDK_BDEV_IO_STATUS_FAILED
							  : SPDK_BDEV_IO_STATUS_SUCCESS);
}

static void *
zbd_disk_help(void *arg)
{
	struct zbd_disk *disk = arg;

	/* A new thread inherits the reactor's core, which is never idle. */
	spdk_unaffinitize_thread();
	for (;;) {
		pthread_mutex_lock(&disk->lock);
		while (TAILQ_EMPTY(&disk->commands) && !disk->stopping) {
			pthread_cond_wait(&disk->wake, &disk->lock);
		}

		struct zbd_task *task = TAILQ_FIRST(&disk->commands);

		if (task != NULL) {
			TAILQ_REMOVE(&disk->commands, task, link);
		}
		pthread_mutex_unlock(&disk->lock);
		if (task == NULL) {
			return NULL;
		}

		struct spdk_bdev_io *io = spdk_bdev_io_from_ctx(task);

		task->failed = !zbd_disk_run(disk, io);
		spdk_thread_send_msg(spdk_bdev_io_get_thread(io), zbd_disk_complete, io);
	}
}

void
zbd_disk_command(struct zbd_disk *disk, struct spdk_bdev_io *io)
{
	pthread_mutex_lock(&disk->lock);
	TAILQ_INSERT_TAIL(&disk->commands, zbd_task_of(io), link);
	pthread_cond_signal(&disk->wake);
	pthread_mutex_unlock(&disk->lock);
}

/* Returns 0 if the kernel does not say. */
static uint32_t
zbd_disk_queue_limit(const struct zbd_disk *disk, const char *name)
{
	uint32_t value = 0;

	spdk_read_sysfs_attribute_uint32(&value, "/sys/dev/block/%u:%u/queue/%s",
					 major(disk->number), minor(disk->number), name);
	return value;
}

bool
zbd_disk_is_present(const struct zbd_disk *disk)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(disk->number),
		 minor(disk->number));
	return access(path, F_OK) == 0;
}

static bool
zbd_disk_describe(struct zbd_disk *disk)
{
	struct spdk_bdev *bdev = &disk->bdev;
	uint32_t block_bytes = zbd_disk_queue_limit(disk, "logical_block_size");
	uint32_t physical_bytes = zbd_disk_queue_limit(disk, "physical_block_size");
	uint32_t unit_bytes = zbd_disk_queue_limit(disk, "zone_write_granularity");
	uint64_t zone_bytes =
		(uint64_t)zbd_disk_queue_limit(disk, "chunk_sectors") * ZBD_SECTOR_BYTES;
	/* The kernel splits anything longer, and may reorder the pieces. Each page may be a
	 * segment. */
	uint64_t limit_bytes =
		spdk_min(zbd_disk_queue_limit(disk, "max_sectors_kb") * 1024ULL,
			 (uint64_t)spdk_min(zbd_disk_queue_limit(disk, "max_segments"),
					    ZBD_TRANSFER_PAGES_MAX) *
				 ZBD_PAGE_BYTES);
	uint64_t bytes;

	/* Beyond this, a submission sleeps until the kernel has a free request. */
	disk->queue_depth =
		spdk_min(zbd_disk_queue_limit(disk, "nr_requests"), ZBD_QUEUE_DEPTH_MAX);
	disk->queue_depth = disk->queue_depth != 0 ? disk->queue_depth : ZBD_QUEUE_DEPTH_MAX;
	if (block_bytes == 0 || zone_bytes == 0 || ioctl(disk->fd, BLKGETSIZE64, &bytes) != 0) {
		return false;
	}
	bdev->product_name = "Zoned block device";
	bdev->write_cache = true;
	bdev->blocklen = block_bytes;
	bdev->phys_blocklen = physical_bytes;
	/* Kernels before 5.12 name no unit. An SMR disk's is its physical sector. */
	bdev->write_unit_size = (unit_bytes != 0 ? unit_bytes : physical_bytes) / block_bytes;
	/* With a required_alignment, SPDK would lower this to its bounce buffers' 128 KiB. */
	bdev->max_rw_size =
		spdk_max(limit_bytes / ZBD_PAGE_BYTES, 1U) * ZBD_PAGE_BYTES / block_bytes;
	bdev->zoned = true;
	bdev->zone_size = zone_bytes / block_bytes;
	/* A smaller last zone is left out. */
	bdev->blockcnt = bytes / zone_bytes * bdev->zone_size;
	bdev->max_open_zones = zbd_disk_queue_limit(disk, "max_open_zones");
	bdev->max_active_zones = zbd_disk_queue_limit(disk, "max_active_zones");
	bdev->optimal_open_zones = spdk_max(bdev->max_open_zones, 1U);
	return true;
}

static int
zbd_refuse(char *message, int rc, const char *filename, const char *reason)
{
	snprintf(message, ZBD_MESSAGE_BYTES, "cannot use '%.200s': %s", filename, reason);
	return rc;
}

int
zbd_disk_open(struct zbd_disk *disk, const char *filename, char *message)
{
	struct stat st;

	if (stat(filename, &st) != 0) {
		return zbd_refuse(message, errno == ENOENT ? -ENODEV : -errno, filename,
				  spdk_strerror(errno));
	}
	disk->number = st.st_rdev;
	if (!S_ISBLK(st.st_mode) || zbd_disk_queue_limit(disk, "nr_zones") == 0) {
		return zbd_refuse(message, -EINVAL, filename,
				  "it is not a zoned block device: use bdev_aio_create");
	}
	disk->fd = open(filename, O_RDWR | O_DIRECT | O_EXCL | O_CLOEXEC);
	if (disk->fd < 0 && errno == EBUSY) {
		return zbd_refuse(message, -EBUSY, filename,
				  "it is mounted, or another bdev or program has it");
	}
	if (disk->fd < 0) {
		return zbd_refuse(message, -EIO, filename, spdk_strerror(errno));
	}
	if (!zbd_disk_describe(disk)) {
		close(disk->fd);
		return zbd_refuse(message, -EIO, filename, "the kernel does not give its sizes");
	}
	TAILQ_INIT(&disk->commands);
	disk->stopping = false;
	pthread_mutex_init(&disk->lock, NULL);
	pthread_cond_init(&disk->wake, NULL);
	if (pthread_create(&disk->helper, NULL, zbd_disk_help, disk) != 0) {
		close(disk->fd);
		return zbd_refuse(message, -ENOMEM, filename, "no thread can be started for it");
	}
	pthread_setname_np(disk->helper, "zbd_helper");
	return 0;
}

void
zbd_disk_close(struct zbd_disk *disk)
{
	pthread_mutex_lock(&disk->lock);
	disk->stopping = true;
	pthread_cond_signal(&disk->wake);
	pthread_mutex_unlock(&disk->lock);
	pthread_join(disk->helper, NULL);
	pthread_cond_destroy(&disk->wake);
	pthread_mutex_destroy(&disk->lock);
	close(disk->fd);
}
