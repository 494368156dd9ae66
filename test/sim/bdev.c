/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev API over the simulated drive: I/O ends in any order, and may fail or be turned away. */

#include "sim/drive.h"

#include "spdk/bdev_module.h"
#include "spdk/bdev_zone.h"
#include "spdk/thread.h"

#define IOS_MAX 1024U
#define STALL_SPACING 300U
#define STALL_POLLS_MAX 100U

enum io_kind {
	IO_READ,
	IO_WRITE,
	IO_APPEND,
	IO_FLUSH,
	IO_RESET,
	IO_FINISH,
	IO_REPORT
};

struct io {
	enum io_kind kind;
	void *buf;
	uint64_t offset;
	uint64_t bytes;
	spdk_bdev_io_completion_cb cb;
	void *cb_arg;
	bool through;
	uint64_t stamp;
	uint64_t serial;
};

/* It is its own descriptor and channel. */
struct sim_bdev {
	struct spdk_bdev bdev;
	const struct sim_bdev_model *model;
	spdk_bdev_event_cb_t event_cb;
	void *event_arg;
	bool removed;
	bool removal_told;
};

#define SIM_BDEV(handle) ((struct sim_bdev *)(handle))

static struct {
	struct sim_bdev bdevs[2];
	uint64_t serial;
	/* Of the I/O that is being completed. */
	struct spdk_bdev_io bdev_io;
	uint64_t writes;
	uint32_t stalled_polls;
	uint32_t count;
	struct io ios[IOS_MAX];
	TAILQ_HEAD(, spdk_bdev_io_wait_entry) waiting;
	spdk_bdev_wait_for_examine_cb examined;
	void *examined_arg;
} g;

void
sim_drive_init(const struct sim_drive_model *model)
{
	drive_init(model);
	for (int i = 0; i < 2; i++) {
		g.bdevs[i].bdev.max_rw_size =
			model->write_pages_max * WORLD_PAGE_BYTES / model->block_bytes;
		g.bdevs[i].bdev.optimal_io_boundary =
			model->boundary_pages * WORLD_PAGE_BYTES / model->block_bytes;
		g.bdevs[i].model = &drive_model()->bdevs[i];
	}
	TAILQ_INIT(&g.waiting);
}

uint64_t
sim_drive_writes(void)
{
	return g.writes;
}

static struct sim_bdev *
io_bdev(const struct io *io)
{
	return &g.bdevs[io->offset / WORLD_ZONE_BYTES >= g.bdevs[0].model->zones];
}

static uint32_t
sim_bdev_zones(const struct sim_bdev_model *model)
{
	return model->zones - model->hidden_zones;
}

void
sim_drive_grow(void)
{
	for (int i = 0; i < 2; i++) {
		((struct sim_bdev_model *)g.bdevs[i].model)->hidden_zones = 0;
	}
}

void
sim_drive_remove(void)
{
	g.bdevs[g.bdevs[1].model->zones > 0 && world_dice(2)].removed = true;
}

void
sim_drive_crash(bool power_lost)
{
	/* What is in flight may have got some way. */
	for (const struct io *io = g.ios; io < g.ios + g.count; io++) {
		uint64_t offset = io->offset;

		if (io_bdev(io)->removed || drive_is_broken(offset / WORLD_ZONE_BYTES)) {
			continue;
		}
		if (io->kind == IO_WRITE ||
		    (io->kind == IO_APPEND && drive_place_append(&offset, io->bytes))) {
			drive_write(io->buf, offset, io->bytes, true);
		} else if (io->kind == IO_RESET && world_dice(2)) {
			drive_reset(offset / WORLD_ZONE_BYTES);
		}
	}
	drive_forget_writers();
	if (power_lost) {
		drive_lose_power();
	}
	g.bdevs[0].removed = g.bdevs[1].removed = true;
}

void
sim_drive_reboot(void)
{
	for (int i = 0; i < 2; i++) {
		REQUIRE(g.count == 0 && g.bdevs[i].event_cb == NULL,
			"the store was closed with its bdev in use");
		g.bdevs[i].removed = g.bdevs[i].removal_told = false;
	}
	drive_forget_writers();
}

/* Whether the drive takes the zone away under this write or reset, or has done so. */
static bool
io_loses_zone(const struct io *io)
{
	uint32_t zone = io->offset / WORLD_ZONE_BYTES;

	if (drive_may_break(zone) && world_strikes(ZONE_READ_ONLY)) {
		drive_break(zone, false);
	}
	if (drive_is_sequential(zone) && io->buf != NULL && world_strikes(ZONE_FINISHED)) {
		drive_finish(zone);
		return true;
	}
	return drive_is_broken(zone);
}

static bool
io_write(const struct io *io)
{
	bool failed =
		world_strikes(WRITE_ERROR) || world_is_out(false, io->offset / WORLD_ZONE_BYTES);
	bool misdirected = world_strikes(MISDIRECTED_WRITE);

	drive_write(io->buf, io->offset, io->bytes, failed);
	if (io->through && !failed) {
		drive_persist(io->offset, io->bytes);
	}
	if (misdirected || world_strikes(LOST_WRITE)) {
		drive_mislay(io->offset, io->bytes, misdirected);
	}
	return !failed;
}

static bool
io_append(struct io *io)
{
	uint32_t zone = io->offset / WORLD_ZONE_BYTES;
	uint32_t *landed_block = &g.bdev_io.internal.error.nvme.cdw0;
	bool lost = io_loses_zone(io);

	for (const struct io *other = g.ios; other < g.ios + g.count; other++) {
		g_world.mishaps[APPENDS_REORDERED] += other->kind == IO_APPEND &&
						      other->offset == io->offset &&
						      other->serial < io->serial;
	}
	if (!drive_place_append(&io->offset, io->bytes) || lost) {
		return false;
	}
	*landed_block =
		(io->offset - (uint64_t)drive_bdev_of(zone)->first_zone * WORLD_ZONE_BYTES) /
		drive_model()->block_bytes;
	if (world_strikes(STRAY_APPEND)) {
		/* At the same place in the first zone, which this one hears nothing of. */
		*landed_block %= WORLD_ZONE_BYTES / drive_model()->block_bytes;
		return true;
	}
	return io_write(io);
}

static bool
io_run(struct io *io)
{
	uint32_t zone = io->offset / WORLD_ZONE_BYTES;

	switch (io->kind) {
	case IO_READ:
		if (!drive_read(io->buf, io->offset, io->bytes) || world_strikes(READ_ERROR) ||
		    world_is_out(true, zone)) {
			memset(io->buf, 0xa5, io->bytes);
			return false;
		}
		return true;
	case IO_WRITE:
		return !io_loses_zone(io) && io_write(io);
	case IO_APPEND:
		return io_append(io);
	case IO_FLUSH:
		return !world_strikes(FLUSH_ERROR) && drive_flush(drive_bdev_of(zone), io->stamp);
	case IO_RESET:
		return !io_loses_zone(io) && !world_strikes(RESET_ERROR) &&
		       !world_is_out(false, zone) && drive_reset(zone);
	case IO_FINISH:
		return !io_loses_zone(io) && !world_strikes(ZONE_COMMAND_ERROR) &&
		       !world_is_out(false, zone) && drive_finish(zone);
	default:
		for (uint32_t i = 0; i < io->bytes; i++) {
			drive_report(zone + i, (struct spdk_bdev_zone_info *)io->buf + i);
		}
		return !world_strikes(ZONE_COMMAND_ERROR);
	}
}

/* A job then fills its next buffer before the last is written. Only large segments have several. */
static bool
sim_drive_stalls(void)
{
	if (g.stalled_polls > 0) {
		g.stalled_polls--;
	} else if (WORLD_IS_LARGE && world_dice(STALL_SPACING) == 0) {
		g.stalled_polls = world_dice(STALL_POLLS_MAX);
	}
	return g.stalled_polls > 0;
}

void
sim_drive_poll(void)
{
	struct spdk_bdev_io_wait_entry *entry = TAILQ_FIRST(&g.waiting);
	spdk_bdev_wait_for_examine_cb examined = g.examined;

	g.examined = NULL;
	if (examined != NULL) {
		examined(g.examined_arg);
	}
	for (struct sim_bdev *bdev = g.bdevs; bdev < g.bdevs + 2; bdev++) {
		if (bdev->removed && !bdev->removal_told && bdev->event_cb != NULL) {
			bdev->removal_told = true;
			bdev->event_cb(SPDK_BDEV_EVENT_REMOVE, &bdev->bdev, bdev->event_arg);
		}
	}
	if (entry != NULL) {
		TAILQ_REMOVE(&g.waiting, entry, link);
		entry->cb_fn(entry->cb_arg);
	}
	if (sim_drive_stalls()) {
		return;
	}
	for (uint32_t ending = world_dice(4); ending > 0 && g.count > 0; ending--) {
		uint32_t index = world_dice(g.count);

		/* Reads change nothing, so a crash before one is like a crash after it. */
		if (g.ios[index].kind != IO_READ || g_world.planned > PROCESS_CRASH) {
			world_event();
		}

		struct io io = g.ios[index];

		g.ios[index] = g.ios[--g.count];
		bool done = !io_bdev(&io)->removed && io_run(&io);

		io.cb(&g.bdev_io, done, io.cb_arg);
	}
}

static int
io_submit(struct spdk_bdev_desc *desc, struct io io)
{
	const struct sim_bdev_model *model = SIM_BDEV(desc)->model;
	bool removed = SIM_BDEV(desc)->removed;

	if (world_dice(50) == 0) {
		g_world.mishaps[NO_MEMORY]++;
		return -ENOMEM;
	}
	REQUIRE(g.count < IOS_MAX, "too many I/Os");
	REQUIRE(io.offset + io.bytes <= (uint64_t)sim_bdev_zones(model) * WORLD_ZONE_BYTES,
		"an I/O past the end");
	io.offset += (uint64_t)model->first_zone * WORLD_ZONE_BYTES;
	if ((io.kind == IO_WRITE || io.kind == IO_APPEND) && !removed) {
		drive_check_write(io.offset, io.bytes, io.kind == IO_APPEND);
	}
	if ((io.kind == IO_RESET || io.kind == IO_FINISH) && !removed) {
		drive_check_reset(io.offset / WORLD_ZONE_BYTES);
	}
	g.writes += io.kind != IO_READ && io.kind != IO_REPORT;
	io.stamp = drive_stamp();
	io.serial = g.serial++;
	g.ios[g.count++] = io;
	return 0;
}

int
spdk_bdev_zone_append(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, void *buf,
		      uint64_t zone_id, uint64_t num_blocks, spdk_bdev_io_completion_cb cb,
		      void *cb_arg)
{
	uint32_t block_bytes = drive_model()->block_bytes;

	REQUIRE(!drive_model()->nvme, "bdev_nvme would retry this append in zone 0");
	return io_submit(desc, (struct io){IO_APPEND, buf, zone_id * block_bytes,
					   num_blocks * block_bytes, cb, cb_arg});
}

int
spdk_bdev_nvme_io_passthru(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch,
			   const struct spdk_nvme_cmd *cmd, void *buf, size_t nbytes,
			   spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	uint64_t block_bytes = drive_model()->block_bytes;
	uint64_t zone_id = (uint64_t)cmd->cdw11 << 32 | cmd->cdw10;

	if (cmd->opc == SPDK_NVME_OPC_FLUSH) {
		return spdk_bdev_flush(desc, ch, 0, 0, cb, cb_arg);
	}
	if (cmd->opc == SPDK_NVME_OPC_WRITE) {
		REQUIRE(((uint16_t)cmd->cdw12 + 1) * block_bytes == nbytes, "a wrong NVMe command");
		return io_submit(
			desc, (struct io){IO_WRITE, buf, zone_id * block_bytes, nbytes, cb, cb_arg,
					  cmd->cdw12 & SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS});
	}
	REQUIRE(cmd->opc == SPDK_NVME_OPC_ZONE_APPEND && (cmd->cdw12 + 1) * block_bytes == nbytes,
		"a wrong NVMe command");
	return io_submit(desc,
			 (struct io){IO_APPEND, buf, zone_id * block_bytes, nbytes, cb, cb_arg});
}

int
spdk_bdev_read(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, void *buf, uint64_t offset,
	       uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit(desc, (struct io){IO_READ, buf, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_write(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, void *buf, uint64_t offset,
		uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit(desc, (struct io){IO_WRITE, buf, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_dump_info_json(struct spdk_bdev *bdev, struct spdk_json_write_ctx *w)
{
	return drive_model()->nvme ? spdk_json_write_named_string(w, "trtype", "PCIe") : 0;
}

int
spdk_bdev_flush(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t offset,
		uint64_t length, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit(desc, (struct io){IO_FLUSH, NULL, 0, 0, cb, cb_arg});
}

int
spdk_bdev_unmap(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t offset,
		uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	REQUIRE(offset % WORLD_ZONE_BYTES == 0 && nbytes == WORLD_ZONE_BYTES,
		"an unmap is not of one zone");
	return io_submit(desc, (struct io){IO_RESET, NULL, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_zone_management(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t zone_id,
			  enum spdk_bdev_zone_action action, spdk_bdev_io_completion_cb cb,
			  void *cb_arg)
{
	return io_submit(desc,
			 (struct io){action == SPDK_BDEV_ZONE_RESET ? IO_RESET : IO_FINISH, NULL,
				     zone_id * drive_model()->block_bytes, 0, cb, cb_arg});
}

int
spdk_bdev_get_zone_info(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t zone_id,
			size_t num_zones, struct spdk_bdev_zone_info *info,
			spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit(desc, (struct io){IO_REPORT, info, zone_id * drive_model()->block_bytes,
					   num_zones, cb, cb_arg});
}

int
spdk_bdev_queue_io_wait(struct spdk_bdev *bdev, struct spdk_io_channel *ch,
			struct spdk_bdev_io_wait_entry *entry)
{
	TAILQ_INSERT_TAIL(&g.waiting, entry, link);
	return 0;
}

int
spdk_bdev_wait_for_examine(spdk_bdev_wait_for_examine_cb cb_fn, void *cb_arg)
{
	g.examined = cb_fn;
	g.examined_arg = cb_arg;
	return 0;
}

int
spdk_bdev_open_ext(const char *bdev_name, bool write, spdk_bdev_event_cb_t event_cb,
		   void *event_ctx, struct spdk_bdev_desc **desc)
{
	struct sim_bdev *bdev = SIM_BDEV(spdk_bdev_get_by_name(bdev_name));

	bdev->event_cb = event_cb;
	bdev->event_arg = event_ctx;
	*desc = (struct spdk_bdev_desc *)bdev;
	return 0;
}

void
spdk_bdev_close(struct spdk_bdev_desc *desc)
{
	REQUIRE(g.count == 0 && TAILQ_EMPTY(&g.waiting), "the bdev is closed with I/O in flight");
	SIM_BDEV(desc)->event_cb = NULL;
}

struct spdk_bdev *
spdk_bdev_get_by_name(const char *bdev_name)
{
	struct sim_bdev *bdev = &g.bdevs[strcmp(bdev_name, "sim") != 0];

	return bdev->removed && bdev->removal_told ? NULL : &bdev->bdev;
}

/* clang-format off */
#define ANSWER(type, name, value, ...) type name(__VA_ARGS__) { return value; }
#define PROPERTY(type, name, value) ANSWER(type, spdk_bdev_##name, value, const struct spdk_bdev *bdev)
#define BLOCKS(bytes) ((bytes) / drive_model()->block_bytes)

PROPERTY(const char *, get_name, "sim")
PROPERTY(const char *, get_module_name, drive_model()->nvme ? "nvme" : "sim")
PROPERTY(uint32_t, get_block_size, drive_model()->block_bytes)
PROPERTY(uint64_t, get_num_blocks, BLOCKS((uint64_t)sim_bdev_zones(SIM_BDEV(bdev)->model) * WORLD_ZONE_BYTES))
PROPERTY(uint32_t, get_write_unit_size, 1)
PROPERTY(bool, is_zoned, SIM_BDEV(bdev)->model->zoned)
PROPERTY(bool, has_write_cache, true)
PROPERTY(uint64_t, get_zone_size, BLOCKS(WORLD_ZONE_BYTES))
PROPERTY(uint32_t, get_max_open_zones, 0)
PROPERTY(uint32_t, get_max_active_zones, drive_model()->active_max)
PROPERTY(uint32_t, get_max_zone_append_size, drive_model()->appends ? bdev->max_rw_size : 0)
ANSWER(uint64_t, spdk_bdev_io_get_append_location, bdev_io->internal.error.nvme.cdw0, struct spdk_bdev_io *bdev_io)
ANSWER(struct spdk_bdev *, spdk_bdev_desc_get_bdev, (void *)desc, struct spdk_bdev_desc *desc)
ANSWER(struct spdk_io_channel *, spdk_bdev_get_io_channel, (void *)desc, struct spdk_bdev_desc *desc)
ANSWER(bool, spdk_bdev_io_type_supported, true, struct spdk_bdev *bdev, enum spdk_bdev_io_type io_type)
ANSWER(int, spdk_bdev_module_claim_bdev_desc, 0, struct spdk_bdev_desc *desc, enum spdk_bdev_claim_type type,
       struct spdk_bdev_claim_opts *opts, struct spdk_bdev_module *module)
void spdk_put_io_channel(struct spdk_io_channel *ch) {}
void spdk_bdev_free_io(struct spdk_bdev_io *bdev_io) {}
/* clang-format on */
