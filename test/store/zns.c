/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/zns.h"

#include "spdk/bdev_module.h"
#include "spdk/nvme_spec.h"
#include "spdk/thread.h"

#include "common/test.h"

#define ZNS_WRITE_BYTES_MAX (128U << 10)
/* The identifier of the first handle: one of another reclaim group than 0. */
#define ZNS_FIRST_PLACEMENT 0x8000U

struct zns {
	struct spdk_bdev bdev;
	struct zns_model model;
	char name[32];
	uint8_t *medium;
	/* For each zone, in bytes. */
	uint64_t *written;
	uint32_t active;
	uint32_t active_peak;
	struct zns_placements placements;
};

static struct spdk_bdev_module g_zns_module = {.name = "test_zns"};

static bool
zns_is_active(const struct zns *zns, uint64_t zone)
{
	return zns->written[zone] > 0 && zns->written[zone] < zns->model.capacity_bytes;
}

static void
zns_move_pointer(struct zns *zns, uint64_t zone, uint64_t written)
{
	REQUIRE(zone >= zns->model.conventional_zones, "a zone command for a conventional zone");
	zns->active -= zns_is_active(zns, zone);
	zns->written[zone] = written;
	zns->active += zns_is_active(zns, zone);
	zns->active_peak = spdk_max(zns->active_peak, zns->active);
	REQUIRE(zns->model.active_max == 0 || zns->active <= zns->model.active_max,
		"%u zones are active", zns->active);
}

static bool
zns_transfer(struct zns *zns, struct spdk_bdev_io *io)
{
	uint64_t offset = io->u.bdev.offset_blocks * zns->model.block_bytes;
	uint64_t bytes = io->u.bdev.num_blocks * zns->model.block_bytes;
	uint64_t zone = offset / zns->model.zone_bytes;

	if (io->type == SPDK_BDEV_IO_TYPE_ZONE_APPEND) {
		offset += zns->written[zone];
		io->u.bdev.offset_blocks = offset / zns->model.block_bytes;
	}

	uint64_t at = offset % zns->model.zone_bytes;
	bool sequential = zone >= zns->model.conventional_zones;

	REQUIRE(at + bytes <= zns->model.capacity_bytes, "an I/O goes past its zone's capacity");
	if (io->type == SPDK_BDEV_IO_TYPE_READ) {
		spdk_copy_buf_to_iovs(io->u.bdev.iovs, io->u.bdev.iovcnt, zns->medium + offset,
				      bytes);
		/* No abort: SPDK looks for a partition table on every new bdev. */
		return !sequential || zns->written[zone] == 0 || at + bytes <= zns->written[zone];
	}
	REQUIRE(!io->internal.f.split && bytes <= ZNS_WRITE_BYTES_MAX, "a write was split");
	if (sequential) {
		REQUIRE(at == zns->written[zone], "a write is not at the write pointer");
		zns_move_pointer(zns, zone, at + bytes);
	}
	spdk_copy_iovs_to_buf(zns->medium + offset, bytes, io->u.bdev.iovs, io->u.bdev.iovcnt);
	return true;
}

static void
zns_report(const struct zns *zns, uint64_t zone, struct spdk_bdev_zone_info *info)
{
	uint32_t block_bytes = zns->model.block_bytes;

	*info = (struct spdk_bdev_zone_info){
		.zone_id = zone * zns->model.zone_bytes / block_bytes,
		.write_pointer = (zone * zns->model.zone_bytes + zns->written[zone]) / block_bytes,
		.capacity = zns->model.capacity_bytes / block_bytes,
		.state = zns->written[zone] == 0 ? SPDK_BDEV_ZONE_STATE_EMPTY
						 : SPDK_BDEV_ZONE_STATE_FULL,
	};
	if (zone < zns->model.conventional_zones) {
		info->state = SPDK_BDEV_ZONE_STATE_NOT_WP;
	} else if (zns_is_active(zns, zone)) {
		info->state = SPDK_BDEV_ZONE_STATE_CLOSED;
	}
}

/* With handles, `written` has that of each zone, and one. */
static void
zns_place(struct zns *zns, const struct spdk_nvme_cmd *command, void *buf, size_t bytes)
{
	if (command->opc == SPDK_NVME_OPC_IO_MANAGEMENT_RECEIVE) {
		struct spdk_nvme_fdp_ruhs *status = buf;

		REQUIRE(command->cdw10 == SPDK_NVME_FDP_IO_MGMT_RECV_RUHS &&
				(command->cdw11 + 1) * 4UL == bytes,
			"a wrong query");
		status->nruhsd = zns->model.handles;
		for (uint32_t i = 0; i < zns->model.handles; i++) {
			status->ruhs_desc[i].pid = ZNS_FIRST_PLACEMENT + i;
		}
		return;
	}

	uint64_t offset =
		((uint64_t)command->cdw11 << 32 | command->cdw10) * zns->model.block_bytes;
	uint64_t *owner = &zns->written[offset / zns->model.zone_bytes];
	uint32_t handle = (command->cdw13 >> 16) - ZNS_FIRST_PLACEMENT;

	REQUIRE(command->opc == SPDK_NVME_OPC_WRITE && handle < zns->model.handles &&
			bytes <= ZNS_WRITE_BYTES_MAX &&
			command->cdw12 == (SPDK_NVME_IO_FLAGS_DATA_PLACEMENT_DIRECTIVE |
					   (bytes / zns->model.block_bytes - 1)),
		"a wrong write");
	zns->placements.bytes[handle] += bytes;
	zns->placements.mixed += *owner != 0 && *owner != handle + 1;
	*owner = handle + 1;
	memcpy(zns->medium + offset, buf, bytes);
}

static void
zns_submit_placed(struct zns *zns, struct spdk_bdev_io *io)
{
	uint64_t offset = io->u.bdev.offset_blocks * zns->model.block_bytes;

	if (io->type == SPDK_BDEV_IO_TYPE_NVME_IO) {
		zns_place(zns, &io->u.nvme_passthru.cmd, io->u.nvme_passthru.buf,
			  io->u.nvme_passthru.nbytes);
	} else if (io->type == SPDK_BDEV_IO_TYPE_UNMAP) {
		zns->written[offset / zns->model.zone_bytes] = 0;
		zns->placements.unmaps++;
	} else if (io->type == SPDK_BDEV_IO_TYPE_READ) {
		spdk_copy_buf_to_iovs(io->u.bdev.iovs, io->u.bdev.iovcnt, zns->medium + offset,
				      io->u.bdev.num_blocks * zns->model.block_bytes);
	}
	zns->placements.unplaced += io->type == SPDK_BDEV_IO_TYPE_WRITE;
	spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_SUCCESS);
}

static void
zns_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *io)
{
	struct zns *zns = io->bdev->ctxt;

	if (zns->model.handles > 0) {
		zns_submit_placed(zns, io);
		return;
	}

	uint64_t zone = io->u.zone_mgmt.zone_id / io->bdev->zone_size;
	bool done = true;

	if (io->type == SPDK_BDEV_IO_TYPE_GET_ZONE_INFO) {
		for (uint32_t i = 0; i < io->u.zone_mgmt.num_zones; i++) {
			zns_report(zns, zone + i,
				   (struct spdk_bdev_zone_info *)io->u.zone_mgmt.buf + i);
		}
	} else if (io->type == SPDK_BDEV_IO_TYPE_ZONE_MANAGEMENT) {
		zns_move_pointer(zns, zone,
				 io->u.zone_mgmt.zone_action == SPDK_BDEV_ZONE_RESET
					 ? 0
					 : zns->model.capacity_bytes);
	} else if (io->type != SPDK_BDEV_IO_TYPE_FLUSH) {
		done = zns_transfer(zns, io);
	}
	spdk_bdev_io_complete(io, done ? SPDK_BDEV_IO_STATUS_SUCCESS : SPDK_BDEV_IO_STATUS_FAILED);
}

static bool
zns_supports(void *zns, enum spdk_bdev_io_type type)
{
	if (type == SPDK_BDEV_IO_TYPE_NVME_IO || type == SPDK_BDEV_IO_TYPE_UNMAP) {
		return ((struct zns *)zns)->model.handles > 0;
	}
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_FLUSH || type == SPDK_BDEV_IO_TYPE_GET_ZONE_INFO ||
	       type == SPDK_BDEV_IO_TYPE_ZONE_MANAGEMENT || type == SPDK_BDEV_IO_TYPE_ZONE_APPEND;
}

static int
zns_destruct(void *zns)
{
	spdk_io_device_unregister(&((struct zns *)zns)->model, NULL);
	return 0;
}

static struct spdk_io_channel *
zns_get_channel(void *zns)
{
	return spdk_get_io_channel(&((struct zns *)zns)->model);
}

static int
zns_channel_create(void *device, void *channel)
{
	return 0;
}

static void
zns_channel_destroy(void *device, void *channel)
{
}

static const struct spdk_bdev_fn_table g_zns_functions = {
	.destruct = zns_destruct,
	.submit_request = zns_submit,
	.io_type_supported = zns_supports,
	.get_io_channel = zns_get_channel,
};

struct zns *
zns_create(const char *name, const struct zns_model *model)
{
	struct zns *zns = calloc(1, sizeof(*zns));

	REQUIRE(zns != NULL, "out of memory");
	zns->model = *model;
	zns->model.block_bytes = model->block_bytes != 0 ? model->block_bytes : 4096;
	zns->model.capacity_bytes =
		model->capacity_bytes != 0 ? model->capacity_bytes : model->zone_bytes;
	snprintf(zns->name, sizeof(zns->name), "%s", name);
	zns->written = calloc(model->zones, sizeof(*zns->written));
	zns->medium = mmap(NULL, model->zones * model->zone_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(zns->written != NULL && zns->medium != MAP_FAILED, "out of memory");
	return zns;
}

void
zns_free(struct zns *zns)
{
	munmap(zns->medium, zns->model.zones * zns->model.zone_bytes);
	free(zns->written);
	free(zns);
}

void
zns_plug(struct zns *zns)
{
	const struct zns_model *model = &zns->model;

	zns->bdev = (struct spdk_bdev){
		.ctxt = zns,
		.name = zns->name,
		.product_name = "Test ZNS",
		.write_cache = true,
		.blocklen = model->block_bytes,
		.blockcnt = model->zones * model->zone_bytes / model->block_bytes,
		.max_rw_size = ZNS_WRITE_BYTES_MAX / model->block_bytes,
		.zoned = model->handles == 0,
		.ctratt.bits.fdps = model->handles > 0,
		.zone_size = model->zone_bytes / model->block_bytes,
		.max_zone_append_size = ZNS_WRITE_BYTES_MAX / model->block_bytes,
		.max_open_zones = model->active_max,
		.max_active_zones = model->active_max,
		.module = &g_zns_module,
		.fn_table = &g_zns_functions,
	};
	spdk_io_device_register(&zns->model, zns_channel_create, zns_channel_destroy, 0, zns->name);
	REQUIRE(spdk_bdev_register(&zns->bdev) == 0, "cannot register %s", zns->name);
}

void
zns_unplug(struct zns *zns, void (*done)(void *arg, int rc), void *arg)
{
	spdk_bdev_unregister(&zns->bdev, done, arg);
}

void
zns_tear(struct zns *zns)
{
	for (uint32_t zone = 0; zone < zns->model.zones; zone++) {
		if (zns_is_active(zns, zone)) {
			zns_move_pointer(zns, zone, zns->written[zone] + zns->model.block_bytes);
		}
	}
}

const struct zns_placements *
zns_placements(const struct zns *zns)
{
	return &zns->placements;
}

uint32_t
zns_active(const struct zns *zns)
{
	return zns->active;
}

uint32_t
zns_active_peak(const struct zns *zns)
{
	return zns->active_peak;
}
