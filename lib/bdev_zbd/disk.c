/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev_zbd/disk.h"

#include "spdk/file.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#include <libzbd/zbd.h>
#include <sys/sysmacros.h>

#define ZBD_REPORT_ZONES 128U
#define ZBD_PAGE_BYTES 4096U

static enum spdk_bdev_zone_state
zbd_state_of(const struct zbd_zone *zone)
{
	switch (zbd_zone_cond(zone)) {
	case ZBD_ZONE_COND_NOT_WP:
		return SPDK_BDEV_ZONE_STATE_NOT_WP;
	case ZBD_ZONE_COND_EMPTY:
		return SPDK_BDEV_ZONE_STATE_EMPTY;
	case ZBD_ZONE_COND_IMP_OPEN:
		return SPDK_BDEV_ZONE_STATE_IMP_OPEN;
	case ZBD_ZONE_COND_EXP_OPEN:
		return SPDK_BDEV_ZONE_STATE_EXP_OPEN;
	case ZBD_ZONE_COND_CLOSED:
		return SPDK_BDEV_ZONE_STATE_CLOSED;
	case ZBD_ZONE_COND_FULL:
		return SPDK_BDEV_ZONE_STATE_FULL;
	case ZBD_ZONE_COND_READONLY:
		return SPDK_BDEV_ZONE_STATE_READ_ONLY;
	default:
		return SPDK_BDEV_ZONE_STATE_OFFLINE;
	}
}

static enum spdk_bdev_zone_type
zbd_type_of(const struct zbd_zone *zone)
{
	if (zbd_zone_cnv(zone)) {
		return SPDK_BDEV_ZONE_TYPE_CNV;
	}
	return zbd_zone_swr(zone) ? SPDK_BDEV_ZONE_TYPE_SEQWR : SPDK_BDEV_ZONE_TYPE_SEQWP;
}

/* libzbd counts in bytes, and SPDK in blocks. */
static bool
zbd_disk_report(const struct zbd_disk *disk, uint64_t zone_id, uint32_t left,
		struct spdk_bdev_zone_info *info)
{
	const struct spdk_bdev *bdev = &disk->bdev;
	struct zbd_zone zones[ZBD_REPORT_ZONES];

	while (left > 0) {
		unsigned count = spdk_min(left, ZBD_REPORT_ZONES);

		if (zbd_report_zones(disk->fd, (off_t)(zone_id * bdev->blocklen),
				     (off_t)(count * bdev->zone_size * bdev->blocklen), ZBD_RO_ALL,
				     zones, &count) != 0 ||
		    count == 0) {
			return false;
		}
		for (const struct zbd_zone *zone = zones; zone < zones + count; zone++) {
			*info++ = (struct spdk_bdev_zone_info){
				.zone_id = zbd_zone_start(zone) / bdev->blocklen,
				.write_pointer = zbd_zone_wp(zone) / bdev->blocklen,
				.capacity = zbd_zone_capacity(zone) / bdev->blocklen,
				.state = zbd_state_of(zone),
				.type = zbd_type_of(zone),
			};
		}
		zone_id += count * bdev->zone_size;
		left -= count;
	}
	return true;
}

static bool
zbd_disk_run(const struct zbd_disk *disk, const struct spdk_bdev_io *io)
{
	static const enum zbd_zone_op ops[] = {
		[SPDK_BDEV_ZONE_CLOSE] = ZBD_OP_CLOSE,
		[SPDK_BDEV_ZONE_FINISH] = ZBD_OP_FINISH,
		[SPDK_BDEV_ZONE_OPEN] = ZBD_OP_OPEN,
		[SPDK_BDEV_ZONE_RESET] = ZBD_OP_RESET,
	};
	const struct spdk_bdev *bdev = &disk->bdev;
	uint64_t zone_id = io->u.zone_mgmt.zone_id;
	bool report = io->type == SPDK_BDEV_IO_TYPE_GET_ZONE_INFO;

	if (io->type == SPDK_BDEV_IO_TYPE_FLUSH) {
		return fdatasync(disk->fd) == 0;
	}
	/* libzbd would round a range out to whole zones, and so take in a neighbour. */
	if (zone_id % bdev->zone_size != 0 || zone_id >= bdev->blockcnt ||
	    (report && io->u.zone_mgmt.num_zones > (bdev->blockcnt - zone_id) / bdev->zone_size)) {
		return false;
	}
	if (report) {
		return zbd_disk_report(disk, zone_id, io->u.zone_mgmt.num_zones,
				       io->u.zone_mgmt.buf);
	}
	return io->u.zone_mgmt.zone_action < SPDK_COUNTOF(ops) &&
	       zbd_zones_operation(disk->fd, ops[io->u.zone_mgmt.zone_action],
				   (off_t)(zone_id * bdev->blocklen),
				   (off_t)(bdev->zone_size * bdev->blocklen)) == 0;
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

static void
zbd_disk_describe(struct zbd_disk *disk, const struct zbd_info *info)
{
	struct spdk_bdev *bdev = &disk->bdev;
	/* The kernel splits anything longer, and may reorder the pieces. Each page may be a
	 * segment. */
	uint64_t limit_bytes =
		spdk_min(zbd_disk_queue_limit(disk, "max_sectors_kb") * 1024ULL,
			 (uint64_t)zbd_disk_queue_limit(disk, "max_segments") * ZBD_PAGE_BYTES);

	bdev->product_name = "Zoned block device";
	bdev->write_cache = true;
	bdev->blocklen = info->lblock_size;
	bdev->phys_blocklen = info->pblock_size;
	/* A sequential zone is written in physical sectors. */
	bdev->write_unit_size = info->pblock_size / info->lblock_size;
	bdev->required_alignment = (uint8_t)spdk_u32log2(info->lblock_size);
	bdev->max_rw_size =
		spdk_max(limit_bytes / ZBD_PAGE_BYTES, 1U) * ZBD_PAGE_BYTES / bdev->blocklen;
	bdev->zoned = true;
	bdev->zone_size = info->zone_size / info->lblock_size;
	/* A smaller last zone is left out. */
	bdev->blockcnt = info->nr_lblocks / bdev->zone_size * bdev->zone_size;
	bdev->max_open_zones = info->max_nr_open_zones;
	bdev->max_active_zones = info->max_nr_active_zones;
	bdev->optimal_open_zones = spdk_max(info->max_nr_open_zones, 1U);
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
	struct zbd_info info;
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
	errno = 0;
	disk->fd = zbd_open(filename, O_RDWR | O_DIRECT | O_EXCL | O_CLOEXEC, &info);
	if (disk->fd < 0 && errno == EBUSY) {
		return zbd_refuse(message, -EBUSY, filename,
				  "it is mounted, or another bdev or program has it");
	}
	if (disk->fd < 0) {
		return zbd_refuse(message, -EIO, filename, spdk_strerror(errno != 0 ? errno : EIO));
	}
	zbd_disk_describe(disk, &info);
	TAILQ_INIT(&disk->commands);
	disk->stopping = false;
	pthread_mutex_init(&disk->lock, NULL);
	pthread_cond_init(&disk->wake, NULL);
	if (pthread_create(&disk->helper, NULL, zbd_disk_help, disk) != 0) {
		zbd_close(disk->fd);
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
	zbd_close(disk->fd);
}
