/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev API over the simulated drive: I/O ends in any order, and may fail or be turned away. */

#include "sim/drive.h"

#include "spdk/bdev_module.h"
#include "spdk/bdev_zone.h"
#include "spdk/thread.h"

#define IOS_MAX 1024U

enum io_kind {
	IO_READ,
	IO_WRITE,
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
	uint64_t stamp;
};

static struct {
	struct spdk_bdev bdev;
	spdk_bdev_event_cb_t event_cb;
	void *event_arg;
	bool removed;
	bool removal_told;
	uint64_t writes;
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
	g.bdev.max_rw_size = model->write_pages_max * WORLD_PAGE_BYTES / model->block_bytes;
	TAILQ_INIT(&g.waiting);
}

uint64_t
sim_drive_writes(void)
{
	return g.writes;
}

void
sim_drive_remove(void)
{
	g.removed = true;
}

void
sim_drive_crash(bool power_lost)
{
	/* What is in flight may have got some way. */
	for (const struct io *io = g.ios; io < g.ios + g.count && !g.removed; io++) {
		if (io->kind == IO_WRITE) {
			drive_write(io->buf, io->offset, io->bytes, true);
		} else if (io->kind == IO_RESET && world_dice(2)) {
			drive_reset(io->offset / WORLD_ZONE_BYTES);
		}
	}
	drive_forget_writers();
	if (power_lost) {
		drive_lose_power();
	}
	g.removed = true;
}

void
sim_drive_reboot(void)
{
	REQUIRE(g.count == 0 && g.event_cb == NULL, "the store was closed with its bdev in use");
	drive_forget_writers();
	g.removed = g.removal_told = false;
}

static bool
io_run(const struct io *io)
{
	uint32_t zone = io->offset / WORLD_ZONE_BYTES;
	bool failed = false;

	switch (io->kind) {
	case IO_READ:
		drive_read(io->buf, io->offset, io->bytes);
		if ((failed = world_strikes(READ_ERROR))) {
			memset(io->buf, 0xa5, io->bytes);
		}
		break;
	case IO_WRITE:
		failed = world_strikes(WRITE_ERROR);
		drive_write(io->buf, io->offset, io->bytes, failed);
		break;
	case IO_FLUSH:
		if (!(failed = world_strikes(FLUSH_ERROR))) {
			drive_flush(io->stamp);
		}
		break;
	case IO_RESET:
		if (!(failed = world_strikes(RESET_ERROR))) {
			drive_reset(zone);
		}
		break;
	case IO_FINISH:
		drive_finish(zone);
		break;
	case IO_REPORT:
		for (uint32_t i = 0; i < io->bytes; i++) {
			drive_report(zone + i, (struct spdk_bdev_zone_info *)io->buf + i);
		}
		break;
	}
	return !failed;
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
	if (g.removed && !g.removal_told && g.event_cb != NULL) {
		g.removal_told = true;
		g.event_cb(SPDK_BDEV_EVENT_REMOVE, &g.bdev, g.event_arg);
	}
	if (entry != NULL) {
		TAILQ_REMOVE(&g.waiting, entry, link);
		entry->cb_fn(entry->cb_arg);
	}
	for (uint32_t ending = world_dice(4); ending > 0 && g.count > 0; ending--) {
		uint32_t index = world_dice(g.count);

		/* Reads change nothing, so a crash before one is like a crash after it. */
		if (g.ios[index].kind != IO_READ || g_world.planned > PROCESS_CRASH) {
			world_event();
		}

		struct io io = g.ios[index];

		g.ios[index] = g.ios[--g.count];
		io.cb(NULL, !g.removed && io_run(&io), io.cb_arg);
	}
}

static int
io_submit(struct io io)
{
	if (world_dice(50) == 0) {
		g_world.mishaps[NO_MEMORY]++;
		return -ENOMEM;
	}
	REQUIRE(g.count < IOS_MAX, "too many I/Os");
	if (io.kind == IO_WRITE && !g.removed) {
		drive_check_write(io.offset, io.bytes);
	}
	if (io.kind == IO_RESET && !g.removed) {
		drive_check_reset(io.offset / WORLD_ZONE_BYTES);
	}
	g.writes += io.kind != IO_READ && io.kind != IO_REPORT;
	io.stamp = drive_stamp();
	g.ios[g.count++] = io;
	return 0;
}

int
spdk_bdev_read(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, void *buf, uint64_t offset,
	       uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit((struct io){IO_READ, buf, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_write(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, void *buf, uint64_t offset,
		uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit((struct io){IO_WRITE, buf, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_flush(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t offset,
		uint64_t length, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit((struct io){IO_FLUSH, NULL, 0, 0, cb, cb_arg});
}

int
spdk_bdev_unmap(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t offset,
		uint64_t nbytes, spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	REQUIRE(offset % WORLD_ZONE_BYTES == 0 && nbytes == WORLD_ZONE_BYTES,
		"an unmap is not of one zone");
	return io_submit((struct io){IO_RESET, NULL, offset, nbytes, cb, cb_arg});
}

int
spdk_bdev_zone_management(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t zone_id,
			  enum spdk_bdev_zone_action action, spdk_bdev_io_completion_cb cb,
			  void *cb_arg)
{
	return io_submit((struct io){action == SPDK_BDEV_ZONE_RESET ? IO_RESET : IO_FINISH, NULL,
				     zone_id * drive_model()->block_bytes, 0, cb, cb_arg});
}

int
spdk_bdev_get_zone_info(struct spdk_bdev_desc *desc, struct spdk_io_channel *ch, uint64_t zone_id,
			size_t num_zones, struct spdk_bdev_zone_info *info,
			spdk_bdev_io_completion_cb cb, void *cb_arg)
{
	return io_submit((struct io){IO_REPORT, info, zone_id * drive_model()->block_bytes,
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
	g.event_cb = event_cb;
	g.event_arg = event_ctx;
	*desc = (struct spdk_bdev_desc *)&g;
	return 0;
}

void
spdk_bdev_close(struct spdk_bdev_desc *desc)
{
	REQUIRE(g.count == 0 && TAILQ_EMPTY(&g.waiting), "the bdev is closed with I/O in flight");
	g.event_cb = NULL;
}

/* clang-format off */
#define ANSWER(type, name, value, ...) type name(__VA_ARGS__) { return value; }
#define PROPERTY(type, name, value) ANSWER(type, spdk_bdev_##name, value, const struct spdk_bdev *bdev)

PROPERTY(const char *, get_name, "sim")
PROPERTY(const char *, get_module_name, "sim")
PROPERTY(uint32_t, get_block_size, drive_model()->block_bytes)
PROPERTY(uint64_t, get_num_blocks, (uint64_t)drive_model()->zones * WORLD_ZONE_BYTES / drive_model()->block_bytes)
PROPERTY(uint32_t, get_write_unit_size, 1)
PROPERTY(bool, is_zoned, drive_model()->zoned)
PROPERTY(bool, has_write_cache, true)
PROPERTY(uint64_t, get_zone_size, WORLD_ZONE_BYTES / drive_model()->block_bytes)
PROPERTY(uint32_t, get_max_open_zones, 0)
PROPERTY(uint32_t, get_max_active_zones, drive_model()->active_max)
ANSWER(struct spdk_bdev *, spdk_bdev_get_by_name, &g.bdev, const char *bdev_name)
ANSWER(struct spdk_bdev *, spdk_bdev_desc_get_bdev, &g.bdev, struct spdk_bdev_desc *desc)
ANSWER(struct spdk_io_channel *, spdk_bdev_get_io_channel, (void *)&g, struct spdk_bdev_desc *desc)
ANSWER(bool, spdk_bdev_io_type_supported, true, struct spdk_bdev *bdev, enum spdk_bdev_io_type io_type)
ANSWER(int, spdk_bdev_dump_info_json, 0, struct spdk_bdev *bdev, struct spdk_json_write_ctx *w)
ANSWER(int, spdk_bdev_module_claim_bdev_desc, 0, struct spdk_bdev_desc *desc, enum spdk_bdev_claim_type type,
       struct spdk_bdev_claim_opts *opts, struct spdk_bdev_module *module)
void spdk_put_io_channel(struct spdk_io_channel *ch) {}
void spdk_bdev_free_io(struct spdk_bdev_io *bdev_io) {}
/* clang-format on */
