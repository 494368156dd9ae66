/* SPDX-License-Identifier: BSD-3-Clause */

#include "zone/device.h"

#include "spdk/bdev_module.h"
#include "spdk/nvme_spec.h"
#include "spdk/string.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#include "util/coding.h"
#include "zone/backing.h"

#define DEVICE_WRITE_BYTES_MAX (1U << 20)

/* Claims are made in a module's name. This one is not registered, as it has no bdevs. */
static struct spdk_bdev_module g_claimant = {.name = "lwckv"};

static const char *const g_op_names[] = {
	[DEVICE_READ] = "read",		 [DEVICE_WRITE] = "write",
	[DEVICE_FLUSH] = "flush",	 [DEVICE_RESET] = "zone reset",
	[DEVICE_FINISH] = "zone finish", [DEVICE_REPORT] = "zone report",
	[DEVICE_APPEND] = "zone append", [DEVICE_WRITE_THROUGH] = "write",
	[DEVICE_PLACEMENTS] = "query",
};

static struct spdk_bdev *
device_bdev(const struct device *device)
{
	return spdk_bdev_desc_get_bdev(device->desc);
}

static bool
device_can(const struct device *device, enum spdk_bdev_io_type type)
{
	return spdk_bdev_io_type_supported(device_bdev(device), type);
}

static void
device_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct device *device = arg;

	if (type == SPDK_BDEV_EVENT_REMOVE) {
		device->removed = true;
	}
}

static int
device_learn_flush(struct device *device)
{
	struct spdk_bdev *bdev = device_bdev(device);

	if (device->backing_fd >= 0) {
		device->flush = FLUSH_FILE;
		device->writes_through = backing_bdev(bdev) == bdev;
		return 0;
	}
	if (device->nvme) {
		device->flush = spdk_bdev_has_write_cache(bdev) ? FLUSH_NVME : FLUSH_NEEDLESS;
		/* SPDK's own target for fabrics ignores Force Unit Access. */
		device->writes_through = device->flush == FLUSH_NVME && backing_is_on_pcie(bdev);
		return 0;
	}
	device->flush = device_can(device, SPDK_BDEV_IO_TYPE_FLUSH) ? FLUSH_BDEV : FLUSH_NEEDLESS;
	return backing_check_stack(bdev, device->flush == FLUSH_BDEV);
}

static int
device_learn(struct device *device, bool writing)
{
	struct spdk_bdev *bdev = device_bdev(device);

	device->block_bytes = spdk_bdev_get_block_size(bdev);
	device->bytes = device_present_bytes(device);
	device->unmaps = device_can(device, SPDK_BDEV_IO_TYPE_UNMAP);
	device->encrypted = backing_has(bdev, "crypto");
	device->mirrored = backing_has(bdev, "raid") && !spdk_bdev_is_zoned(bdev);
	device->nvme = strcmp(spdk_bdev_get_module_name(bdev), "nvme") == 0;
	if (bdev->md_len != 0) {
		return fail(-EINVAL,
			    "bdev '%s' has metadata with each block: format it without any",
			    device->name);
	}
	if (PAGE_BYTES % (device->block_bytes * spdk_bdev_get_write_unit_size(bdev)) != 0) {
		return fail(-EINVAL, "bdev '%s' cannot write in units of %u bytes", device->name,
			    PAGE_BYTES);
	}
	if (spdk_bdev_is_zoned(bdev)) {
		uint32_t open = spdk_bdev_get_max_open_zones(bdev);
		uint32_t active = spdk_bdev_get_max_active_zones(bdev);
		uint64_t append =
			(uint64_t)spdk_bdev_get_max_zone_append_size(bdev) * device->block_bytes;

		device->zone_bytes = spdk_bdev_get_zone_size(bdev) * device->block_bytes;
		device->active_zones_max = open && active ? spdk_min(open, active) : open + active;
		if (device_can(device, SPDK_BDEV_IO_TYPE_ZONE_APPEND)) {
			device->append_bytes = round_down(
				spdk_min(append, device_write_limit(device, 0)), PAGE_BYTES);
		}
	}
	return writing ? device_learn_flush(device) : 0;
}

bool
device_exists(const char *name)
{
	return spdk_bdev_get_by_name(name) != NULL;
}

static void
device_examined(void *flow)
{
	flow_io_end(flow, 0);
}

int
device_await_examine(struct flow *flow)
{
	if (spdk_bdev_wait_for_examine(device_examined, flow) != 0) {
		return fail(-ENOMEM, "the process is out of memory");
	}
	flow_io_begin(flow);
	return 0;
}

static int
device_open_ciphertext(struct device *device)
{
	struct spdk_bdev *bdev = backing_ciphertext(device_bdev(device));

	if (bdev == NULL) {
		return 0;
	}

	struct device *base = device->ciphertext = malloc(sizeof(*base));

	if (base == NULL) {
		return fail(-ENOMEM, "the process is out of memory");
	}
	*base = (struct device){.name = device->name, .backing_fd = -1};
	if (spdk_bdev_open_ext(spdk_bdev_get_name(bdev), false, device_event, device,
			       &base->desc) != 0 ||
	    (base->channel = spdk_bdev_get_io_channel(base->desc)) == NULL) {
		return fail(-EIO, "cannot open the bdev beneath '%s'", device->name);
	}
	return device_learn(base, false);
}

int
device_open(struct device *device, const char *name, bool writing)
{
	*device = (struct device){.name = name, .backing_fd = -1};
	if (!device_exists(name)) {
		return fail(-ENODEV, "there is no bdev '%s': bdev_get_bdevs lists them", name);
	}

	int rc = spdk_bdev_open_ext(name, writing, device_event, device, &device->desc);

	if (rc == 0 &&
	    spdk_bdev_module_claim_bdev_desc(device->desc,
					     writing ? SPDK_BDEV_CLAIM_READ_MANY_WRITE_ONE
						     : SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE,
					     NULL, &g_claimant) != 0) {
		return fail(-EAGAIN, "bdev '%s' is open for writing elsewhere: close that first",
			    name);
	}
	if (rc == -EPERM) {
		return fail(-EBUSY, "bdev '%s' is in use by a store or a module: close that first",
			    name);
	}
	if (rc != 0) {
		return fail(rc == -ENODEV ? rc : -EIO, "cannot open bdev '%s': %s", name,
			    spdk_strerror(-rc));
	}
	device->channel = spdk_bdev_get_io_channel(device->desc);
	if (device->channel == NULL) {
		return fail(-EAGAIN, "bdev '%s' gives no I/O channel: it may be resetting", name);
	}
	rc = backing_open(backing_bdev(device_bdev(device)), writing, &device->backing_fd);
	if (rc == 0 && device->backing_fd >= 0) {
		rc = offload_create(&device->helper);
	}
	rc = rc ?: device_open_ciphertext(device);
	return rc ?: device_learn(device, writing);
}

uint64_t
device_present_bytes(const struct device *device)
{
	return spdk_bdev_get_num_blocks(device_bdev(device)) * device->block_bytes;
}

static void
device_release(struct device *device)
{
	if (device->desc == NULL) {
		return;
	}
	offload_destroy(device->helper);
	through_close(&device->through);
	if (device->backing_fd >= 0) {
		backing_close(device->backing_fd);
	}
	if (device->channel != NULL) {
		spdk_put_io_channel(device->channel);
	}
	spdk_bdev_close(device->desc);
	*device = (struct device){};
}

void
device_close(struct device *device)
{
	if (device->ciphertext != NULL) {
		device_release(device->ciphertext);
		free(device->ciphertext);
	}
	device_release(device);
}

uint32_t
device_write_limit(const struct device *device, uint64_t offset)
{
	const struct spdk_bdev *bdev = device_bdev(device);
	uint64_t limit = DEVICE_WRITE_BYTES_MAX;

	if (bdev->max_rw_size != 0) {
		limit = spdk_min(limit, (uint64_t)bdev->max_rw_size * device->block_bytes);
	}
	if (bdev->max_segment_size != 0) {
		limit = spdk_min(limit, bdev->max_segment_size);
	}
	if (bdev->optimal_io_boundary != 0) {
		uint64_t boundary = (uint64_t)bdev->optimal_io_boundary * device->block_bytes;

		limit = spdk_min(limit, boundary - offset % boundary);
	}
	return (uint32_t)spdk_max(round_down(limit, PAGE_BYTES), PAGE_BYTES);
}

uint32_t
device_write_through_limit(const struct device *device, uint64_t offset)
{
	return device->flush == FLUSH_FILE ? DEVICE_WRITE_BYTES_MAX
					   : device_write_limit(device, offset);
}

static bool
device_changes_zone(const struct device_io *io)
{
	return io->op != DEVICE_READ && io->op != DEVICE_FLUSH && io->op != DEVICE_REPORT &&
	       io->op != DEVICE_PLACEMENTS;
}

static int
device_io_error(const struct device_io *io)
{
	return fail(device_changes_zone(io) ? DEVICE_REFUSED : -EIO,
		    "bdev '%s' failed a %s at byte %" PRIu64, io->device->name, g_op_names[io->op],
		    io->offset);
}

/* The first block of the I/O's zone. */
static uint64_t
device_zone_id(const struct device_io *io)
{
	const struct device *device = io->device;

	return device->zone_bytes != 0
		       ? (io->offset - io->offset % device->zone_bytes) / device->block_bytes
		       : 0;
}

static uint64_t
device_landed_block(const struct device_io *io, struct spdk_bdev_io *bdev_io)
{
	if (!io->device->nvme) {
		return spdk_bdev_io_get_append_location(bdev_io);
	}

	/* A command that was passed through gives half of its result, which is enough for a zone.
	 * spdk_bdev_io_get_nvme_status() reads this field, but is not among the library's imports.
	 */
	uint32_t low_bits = bdev_io->internal.error.nvme.cdw0;

	return device_zone_id(io) + (uint32_t)(low_bits - device_zone_id(io));
}

static int
device_explain(const struct device_io *io)
{
	int rc = device_io_error(io);

	if (io->zone.state == SPDK_BDEV_ZONE_STATE_READ_ONLY ||
	    io->zone.state == SPDK_BDEV_ZONE_STATE_OFFLINE) {
		return fail(DEVICE_ZONE_BROKEN, "%s: the zone is read-only or offline",
			    cause_get());
	}
	if (io->zone.state == SPDK_BDEV_ZONE_STATE_FULL && io->buf != NULL) {
		return fail(DEVICE_ZONE_FULL, "%s: the drive has finished the zone", cause_get());
	}
	return rc;
}

static void device_send(void *arg);

/* Flushes overlap, and the kernel tells only the first of them of a failure. */
static void
device_end(struct device_io *io, int rc)
{
	struct device *device = io->device;

	if (io->op == DEVICE_FLUSH) {
		rc = rc == 0 && device->flush_failed ? device_io_error(io) : rc;
		device->flush_failed = rc != 0;
	}
	io->done(io, rc);
}

static void
device_bdev_done(struct spdk_bdev_io *bdev_io, bool success, void *arg)
{
	struct device_io *io = arg;
	struct device *device = io->device;

	if (success && io->op == DEVICE_APPEND && !io->asking) {
		io->offset = device_landed_block(io, bdev_io) * device->block_bytes;
	}
	/* A flush covers only what has ended before it was sent. */
	device->dirty |= device_changes_zone(io) && io->op != DEVICE_WRITE_THROUGH;
	device->counters.errors += !success && !io->asking && io->op != DEVICE_PLACEMENTS;
	device->counters.read_errors += !success && io->op == DEVICE_READ;
	spdk_bdev_free_io(bdev_io);
	if (io->asking) {
		io->done(io, success ? device_explain(io) : device_io_error(io));
	} else if (!success && device_changes_zone(io) && device->zone_bytes != 0) {
		io->asking = true;
		device_send(io);
	} else {
		device_end(io, success ? 0 : device_io_error(io));
	}
}

/*
 * bdev_nvme overwrites the zone of its own append with the completion's result, after an error too,
 * and so retries it in zone 0, which is the manifest's. It retries a raw command as it was.
 */
static int
device_call_append(struct device_io *io)
{
	struct device *device = io->device;
	uint64_t zone_id = device_zone_id(io), blocks = io->bytes / device->block_bytes;
	struct spdk_nvme_cmd command = {.opc = SPDK_NVME_OPC_ZONE_APPEND,
					.cdw10 = (uint32_t)zone_id,
					.cdw11 = (uint32_t)(zone_id >> 32),
					.cdw12 = (uint32_t)blocks - 1};

	return device->nvme ? spdk_bdev_nvme_io_passthru(device->desc, device->channel, &command,
							 io->buf, io->bytes, device_bdev_done, io)
			    : spdk_bdev_zone_append(device->desc, device->channel, io->buf, zone_id,
						    blocks, device_bdev_done, io);
}

/*
 * A drive keeps apart what has different handles, and so has nothing to copy when a zone is freed.
 * The first, which is also that of a write without one, is for what dies soon: manifest and log.
 */
static uint16_t
device_placement(const struct device_io *io)
{
	const struct device *device = io->device;

	return device->placements[io->stream == 0
					  ? 0
					  : 1 + (io->stream - 1) % (device->placement_count - 1)];
}

/* bdev_nvme drops a write's flags and its handle, so one that has either is a raw command. */
static int
device_call_write(struct device_io *io)
{
	struct device *device = io->device;
	uint64_t block = io->offset / device->block_bytes;
	uint32_t flags = io->op == DEVICE_WRITE_THROUGH ? SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS : 0;
	bool placed = device->placement_count > 1;

	if (flags == 0 && !placed) {
		return spdk_bdev_write(device->desc, device->channel, io->buf, io->offset,
				       io->bytes, device_bdev_done, io);
	}

	struct spdk_nvme_cmd command = {
		.opc = SPDK_NVME_OPC_WRITE,
		.cdw10 = (uint32_t)block,
		.cdw11 = (uint32_t)(block >> 32),
		.cdw12 = ((uint32_t)(io->bytes / device->block_bytes) - 1) | flags |
			 (placed ? SPDK_NVME_IO_FLAGS_DATA_PLACEMENT_DIRECTIVE : 0),
		.cdw13 = placed ? (uint32_t)device_placement(io) << 16 : 0,
	};

	return spdk_bdev_nvme_io_passthru(device->desc, device->channel, &command, io->buf,
					  io->bytes, device_bdev_done, io);
}

static int
device_call_placements(struct device_io *io)
{
	struct spdk_nvme_cmd command = {.opc = SPDK_NVME_OPC_IO_MANAGEMENT_RECEIVE,
					.cdw10 = SPDK_NVME_FDP_IO_MGMT_RECV_RUHS,
					.cdw11 = (uint32_t)io->bytes / sizeof(uint32_t) - 1};

	return spdk_bdev_nvme_io_passthru(io->device->desc, io->device->channel, &command, io->buf,
					  io->bytes, device_bdev_done, io);
}

static int
device_call_bdev(struct device_io *io)
{
	struct device *device = io->device;
	struct spdk_bdev_desc *desc = device->desc;
	struct spdk_io_channel *ch = device->channel;
	uint64_t zone_id = device_zone_id(io);

	if (io->asking) {
		return spdk_bdev_get_zone_info(desc, ch, zone_id, 1, &io->zone, device_bdev_done,
					       io);
	}
	switch (io->op) {
	case DEVICE_READ:
		return spdk_bdev_read(desc, ch, io->buf, io->offset, io->bytes, device_bdev_done,
				      io);
	case DEVICE_WRITE:
	case DEVICE_WRITE_THROUGH:
		return device_call_write(io);
	case DEVICE_PLACEMENTS:
		return device_call_placements(io);
	case DEVICE_APPEND:
		return device_call_append(io);
	case DEVICE_FLUSH:
		if (device->flush == FLUSH_NVME) {
			return spdk_bdev_nvme_io_passthru(
				desc, ch, &(struct spdk_nvme_cmd){.opc = SPDK_NVME_OPC_FLUSH}, NULL,
				0, device_bdev_done, io);
		}
		return spdk_bdev_flush(desc, ch, 0, device->bytes, device_bdev_done, io);
	case DEVICE_RESET:
		if (device->zone_bytes == 0) {
			return spdk_bdev_unmap(desc, ch, io->offset, io->bytes, device_bdev_done,
					       io);
		}
		return spdk_bdev_zone_management(desc, ch, zone_id, SPDK_BDEV_ZONE_RESET,
						 device_bdev_done, io);
	case DEVICE_FINISH:
		return spdk_bdev_zone_management(desc, ch, zone_id, SPDK_BDEV_ZONE_FINISH,
						 device_bdev_done, io);
	case DEVICE_REPORT:
		return spdk_bdev_get_zone_info(desc, ch, zone_id,
					       io->bytes / sizeof(struct spdk_bdev_zone_info),
					       io->buf, device_bdev_done, io);
	default:
		return -EINVAL;
	}
}

static void
device_send(void *arg)
{
	struct device_io *io = arg;
	int rc = device_call_bdev(io);

	if (rc == -ENOMEM) {
		io->wait = (struct spdk_bdev_io_wait_entry){
			.bdev = device_bdev(io->device),
			.cb_fn = device_send,
			.cb_arg = io,
		};
		rc = spdk_bdev_queue_io_wait(io->wait.bdev, io->device->channel, &io->wait);
	}
	if (rc != 0) {
		io->done(io, device_io_error(io));
	}
}

static int
device_call_backing(struct offload_call *call)
{
	struct device_io *io = SPDK_CONTAINEROF(call, struct device_io, call);
	int fd = io->device->backing_fd;

	if (io->op == DEVICE_PREPARE) {
		return backing_prepare(fd, io->offset, io->bytes);
	}
	return io->op == DEVICE_FLUSH ? backing_flush(fd)
				      : backing_unmap(fd, io->offset, io->bytes);
}

static void
device_backing_done(struct offload_call *call, int rc)
{
	struct device_io *io = SPDK_CONTAINEROF(call, struct device_io, call);

	io->device->counters.errors += rc != 0;
	device_end(io, rc != 0 && device_changes_zone(io) ? DEVICE_REFUSED : rc);
}

static void
device_end_through(struct device *device, int rc)
{
	struct device_io *io = device->through_io;

	device->through_io = NULL;
	device->counters.errors += rc != 0;
	device->flush_failed |= rc == -EIO;
	io->done(io, rc == -ENOSPC ? DEVICE_REFUSED : rc);
}

void
device_submit(struct device *device, struct device_io *io, enum device_op op, void *buf,
	      uint64_t offset, uint64_t bytes)
{
	bool ordinary = device->zone_bytes == 0;
	bool needless = false;
	bool blocks = false;

	io->device = device;
	io->asking = false;
	io->op = op;
	io->buf = buf;
	io->offset = offset;
	io->bytes = bytes;
	switch (op) {
	case DEVICE_READ:
		device->counters.reads++;
		device->counters.read_bytes += bytes;
		break;
	case DEVICE_APPEND:
	case DEVICE_WRITE:
	case DEVICE_WRITE_THROUGH:
		device->counters.appends += op == DEVICE_APPEND;
		device->counters.writes++;
		device->counters.written_bytes += bytes;
		break;
	case DEVICE_FLUSH:
		device->counters.flushes++;
		blocks = device->flush == FLUSH_FILE;
		needless = device->flush == FLUSH_NEEDLESS;
		break;
	case DEVICE_RESET:
		blocks = ordinary && device->backing_fd >= 0;
		needless = ordinary && !device->unmaps;
		break;
	case DEVICE_FINISH:
	case DEVICE_REPORT:
		needless = ordinary;
		break;
	case DEVICE_PREPARE:
		blocks = true;
		needless = device->flush != FLUSH_FILE || !device->writes_through;
		break;
	case DEVICE_PLACEMENTS:
		break;
	}
	if (needless) {
		io->done(io, 0);
	} else if (blocks) {
		io->call.fn = device_call_backing;
		io->call.done = device_backing_done;
		offload_submit(device->helper, &io->call);
	} else if (op == DEVICE_WRITE_THROUGH && device->flush == FLUSH_FILE) {
		int rc = through_send(&device->through, device->backing_fd, buf, offset, bytes);

		device->through_io = io;
		if (rc != 0) {
			device_end_through(device, rc);
		}
	} else {
		device_send(io);
	}
}

/* A drive that has the feature fails the command where it is not turned on. */
static void
device_take_placements(struct device_io *io, int rc)
{
	const struct spdk_nvme_fdp_ruhs *status = io->buf;
	struct device *device = io->device;

	device->placement_count = spdk_min(rc == 0 ? status->nruhsd : 0U, DEVICE_PLACEMENTS_MAX);
	for (uint32_t i = 0; i < device->placement_count; i++) {
		device->placements[i] = status->ruhs_desc[i].pid;
	}
	flow_io_end(io->arg, 0);
}

void
device_ask_placements(struct device *device, struct device_io *io, void *page, struct flow *flow)
{
	bool places = device_bdev(device)->ctratt.bits.fdps;

	if (places && device->zone_bytes == 0 && device_can(device, SPDK_BDEV_IO_TYPE_NVME_IO)) {
		*io = (struct device_io){.done = device_take_placements, .arg = flow};
		flow_io_begin(flow);
		device_submit(device, io, DEVICE_PLACEMENTS, memset(page, 0, PAGE_BYTES), 0,
			      PAGE_BYTES);
	}
}

int
device_check(const struct device *device)
{
	return device->removed ? fail(-EIO, "bdev '%s' was removed", device->name) : 0;
}

bool
device_poll(struct device *device)
{
	int rc = device->through_io != NULL ? through_poll(&device->through) : STEP_BLOCKED;

	if (rc != STEP_BLOCKED) {
		device_end_through(device, rc);
	}
	return (device->helper != NULL && offload_poll(device->helper)) || rc != STEP_BLOCKED;
}
