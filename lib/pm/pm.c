/* SPDX-License-Identifier: BSD-3-Clause */

#include "pm/pm.h"

#include "spdk/util.h"

#include "pm/chunk.h"
#include "util/crc.h"

#define PM_MAGIC "LWCKV-PM"
#define PM_PAGE_BYTES 4096ULL
#define PM_COPIES 2
#define PM_STATE_OFFSET (PM_COPIES * PM_PAGE_BYTES)
#define PM_BLANK_BYTES (128U << 10)
/* Enough chunks that each partition's partly filled ones waste little. */
#define PM_CHUNKS_WANTED 8192

struct pm_state_line {
	uint32_t crc;
	/* The file's, while the store is open. A close sets it to 0. */
	uint32_t shutdown_stamp;
	uint64_t turn;
	struct pm_state state;
	uint8_t padding[8];
};
SPDK_STATIC_ASSERT(sizeof(struct pm_state_line) == PM_LINE_BYTES, "part of the format");
SPDK_STATIC_ASSERT(PM_STATE_OFFSET + PM_COPIES * PM_PAGE_BYTES == CHUNK_LABELS_OFFSET, "layout");

void
pm_layout_for(uint64_t bytes, bool alone, struct pm_layout *layout)
{
	uint64_t chunk_bytes = CHUNK_BYTES_MIN;

	while (chunk_bytes * 2 * PM_CHUNKS_WANTED <= bytes && chunk_bytes < CHUNK_BYTES_MAX) {
		chunk_bytes *= 2;
	}
	layout->bytes = bytes;
	layout->chunk_bytes = (uint32_t)chunk_bytes;
	layout->chunks_offset =
		round_up(CHUNK_LABELS_OFFSET + bytes / chunk_bytes * PM_LINE_BYTES, PM_PAGE_BYTES);
	layout->journal_offset = alone ? layout->chunks_offset : 0;
	layout->chunks_offset += alone ? PM_COPIES * PM_JOURNAL_BYTES : 0;
	layout->chunk_count = (uint32_t)((bytes - layout->chunks_offset) / chunk_bytes);
}

static bool
pm_layout_is_sane(const struct pm_layout *layout)
{
	uint64_t count = layout->chunk_count;
	uint64_t labels_end = CHUNK_LABELS_OFFSET + count * PM_LINE_BYTES;

	if (layout->journal_offset != 0 &&
	    (layout->journal_offset < labels_end || layout->journal_offset > PM_BYTES_MAX ||
	     layout->journal_offset + PM_COPIES * (uint64_t)PM_JOURNAL_BYTES !=
		     layout->chunks_offset)) {
		return false;
	}
	return spdk_u32_is_pow2(layout->chunk_bytes) && layout->chunk_bytes >= CHUNK_BYTES_MIN &&
	       layout->chunk_bytes <= CHUNK_BYTES_MAX && count >= CHUNK_COUNT_MIN &&
	       layout->bytes <= PM_BYTES_MAX && layout->chunks_offset % PM_PAGE_BYTES == 0 &&
	       layout->chunks_offset >= labels_end && layout->chunks_offset <= layout->bytes &&
	       count * layout->chunk_bytes <= layout->bytes - layout->chunks_offset;
}

/* The first copy of the superblock that is whole, or NULL. */
static const void *
pm_find_superblock(const struct pm *pm)
{
	for (uint64_t copy = 0; copy < PM_COPIES; copy++) {
		uint64_t offset = copy * PM_PAGE_BYTES;

		if (offset + FORMAT_SUPERBLOCK_BYTES <= pm->file.bytes &&
		    format_is_intact(pm_at(pm, offset), PM_MAGIC)) {
			return pm_at(pm, offset);
		}
	}
	return NULL;
}

static int
pm_open_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);
	int rc = pm_file_open(&pm->file, pm->path);

	return rc == -ENODEV && !pm_exists(pm) ? 0 : rc;
}

/* A DAX device keeps whatever it had, so only its start says anything. */
static bool
pm_is_unused(const struct pm *pm)
{
	uint64_t bytes =
		pm->file.device ? spdk_min(pm->file.bytes, PM_BLANK_BYTES) : pm->file.bytes;
	uint64_t second = PM_PAGE_BYTES + FORMAT_SUPERBLOCK_BYTES;

	if (bytes < PM_BLANK_BYTES) {
		return pm_is_blank(pm);
	}
	return format_is_blank(pm_at(pm, FORMAT_SUPERBLOCK_BYTES),
			       PM_PAGE_BYTES - FORMAT_SUPERBLOCK_BYTES) &&
	       format_is_blank(pm_at(pm, second), bytes - second);
}

static int
pm_prepare_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	if (pm_find_superblock(pm) == NULL) {
		pm->unused = pm_is_unused(pm);
		return 0;
	}
	return pm_file_prepare(&pm->file, pm->path);
}

static int
pm_check_room_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	return pm_file_check_room(&pm->file, pm->path, pm->superblock.layout.bytes);
}

static int
pm_set_aside_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	return pm_file_set_aside(&pm->file, pm->path);
}

static int
pm_create_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	return pm_file_create(&pm->file, pm->path, pm->superblock.layout.bytes);
}

static int
pm_erase_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	return pm_file_erase(&pm->file, pm->path);
}

static uint64_t
pm_state_offset(uint64_t turn)
{
	return PM_STATE_OFFSET + turn % PM_COPIES * PM_PAGE_BYTES;
}

/* Once all writes are settled, no later shutdown can cost any. */
static void
pm_clear_shutdown_stamp(struct pm *pm)
{
	/* From the file, since `pm->state` may be ahead of what was saved. */
	struct pm_state_line line;

	memcpy(&line, pm_at(pm, pm_state_offset(pm->state_turn)), sizeof(line));
	if (crc_holds(pm->salt, &line, sizeof(line)) && pm_file_settle(&pm->file)) {
		line.turn++;
		line.shutdown_stamp = 0;
		crc_seal(pm->salt, &line, sizeof(line));
		pm_file_write(&pm->file, pm_state_offset(line.turn), &line, sizeof(line));
		pm_file_settle(&pm->file);
	}
}

static int
pm_close_blocking(struct offload_call *call)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, file_call);

	if (pm->stamped && pm->file.base != NULL) {
		pm_clear_shutdown_stamp(pm);
	}
	pm_file_close(&pm->file);
	return 0;
}

static void
pm_file_call_done(struct offload_call *call, int rc)
{
	flow_io_end(SPDK_CONTAINEROF(call, struct pm, file_call)->file_flow, rc);
}

static void
pm_file_call(struct pm *pm, int (*fn)(struct offload_call *call), struct flow *flow)
{
	pm->file_call.fn = fn;
	pm->file_call.done = pm_file_call_done;
	pm->file_flow = flow;
	flow_io_begin(flow);
	offload_submit(pm->helper, &pm->file_call);
}

int
pm_init(struct pm *pm, const char *path, bool read_only)
{
	*pm = (struct pm){.file = PM_FILE_CLOSED, .path = path};
	pm->file.read_only = read_only;
	return offload_create(&pm->helper);
}

void
pm_open(struct pm *pm, struct flow *flow)
{
	pm_file_call(pm, pm_open_blocking, flow);
}

void
pm_prepare(struct pm *pm, struct flow *flow)
{
	pm_file_call(pm, pm_prepare_blocking, flow);
}

void
pm_check_room(struct pm *pm, uint64_t bytes, struct flow *flow)
{
	pm->superblock.layout.bytes = bytes;
	pm_file_call(pm, pm_check_room_blocking, flow);
}

void
pm_set_aside(struct pm *pm, struct flow *flow)
{
	pm_file_call(pm, pm_set_aside_blocking, flow);
}

void
pm_create(struct pm *pm, uint64_t bytes, bool alone, struct flow *flow)
{
	pm_layout_for(bytes, alone, &pm->superblock.layout);
	pm_file_call(pm, pm_create_blocking, flow);
}

int
pm_create_in_memory(struct pm *pm, uint64_t bytes, struct arena *arena)
{
	assert(!pm_exists(pm));
	pm_layout_for(bytes, false, &pm->superblock.layout);
	pm->file.base = arena_take_sparse(arena, bytes, 1);
	pm->file.bytes = bytes;
	pm->file.kind = PM_NONE;
	/* One fault then serves many writes, and a get misses the TLB less. */
	madvise(pm->file.base, bytes, MADV_HUGEPAGE);
	return arena->rc;
}

void
pm_erase(struct pm *pm, struct flow *flow)
{
	pm->sync_wanted = pm->sync_started;
	pm_file_call(pm, pm_erase_blocking, flow);
}

void
pm_close(struct pm *pm, struct flow *flow)
{
	/* The helper works in order, so a sync in progress ends first. Start no other. */
	pm->sync_wanted = pm->sync_started;
	pm_file_call(pm, pm_close_blocking, flow);
}

void
pm_fini(struct pm *pm)
{
	offload_destroy(pm->helper);
	pm->helper = NULL;
}

bool
pm_is_blank(const struct pm *pm)
{
	return format_is_blank(pm->file.base, spdk_min(pm->file.bytes, PM_BLANK_BYTES));
}

static uint32_t
pm_salt(const struct pm_superblock *superblock)
{
	return crc_word(format_salt(&superblock->head.uuid), superblock->id);
}

void
pm_format(struct pm *pm, const struct spdk_uuid *uuid, uint64_t id)
{
	uint8_t encoded[FORMAT_SUPERBLOCK_BYTES];

	format_head_init(&pm->superblock.head, PM_MAGIC, uuid);
	pm->superblock.id = id;
	pm->state = (struct pm_state){};
	pm->state_turn = 0;
	pm->loaded_stamp = 0;
	pm->salt = pm_salt(&pm->superblock);
	format_encode(encoded, &pm->superblock.head, sizeof(pm->superblock));
	for (uint64_t copy = 0; copy < PM_COPIES; copy++) {
		pm_write(pm, copy * PM_PAGE_BYTES, encoded, sizeof(encoded));
	}
}

static int
pm_load_superblock(struct pm *pm)
{
	const void *stored = pm_find_superblock(pm);

	if (stored == NULL) {
		return fail(-ESTALE, "'%s' is not the PM file of a store", pm->path);
	}
	memcpy(&pm->superblock, stored, sizeof(pm->superblock));
	return format_check(&pm->superblock.head, "the PM file", !pm->file.read_only);
}

int
pm_load(struct pm *pm)
{
	const struct pm_layout *layout = &pm->superblock.layout;
	int rc = pm_load_superblock(pm);

	if (rc != 0) {
		return rc;
	}
	if (!pm_layout_is_sane(layout)) {
		return fail(-EBADMSG, "the superblock of the PM file '%s' is damaged", pm->path);
	}
	if (pm->file.bytes < layout->bytes) {
		return fail(-ESTALE,
			    "the PM file '%s' was cut from %" PRIu64 " to %" PRIu64 " bytes",
			    pm->path, layout->bytes, pm->file.bytes);
	}
	pm->salt = pm_salt(&pm->superblock);
	for (uint64_t copy = 0; copy < PM_COPIES; copy++) {
		const struct pm_state_line *line = pm_at(pm, pm_state_offset(copy));

		if (crc_holds(pm->salt, line, sizeof(*line)) && line->turn > pm->state_turn) {
			pm->state_turn = line->turn;
			pm->state = line->state;
			pm->loaded_stamp = line->shutdown_stamp;
		}
	}
	if (pm->state_turn == 0) {
		return fail(-EBADMSG, "both copies of the state in the PM file '%s' are damaged",
			    pm->path);
	}
	return 0;
}

int
pm_check_shutdown(const struct pm *pm)
{
	if (pm->loaded_stamp != 0 && pm->file.shutdown_stamp != 0 &&
	    pm->loaded_stamp != pm->file.shutdown_stamp) {
		return fail(-EBADMSG,
			    "the NVDIMMs of the PM file '%s' have had an unsafe shutdown since the "
			    "store was left open (their count went from %u to %u), so acknowledged "
			    "writes may be lost: open with accept_data_loss to keep what is there",
			    pm->path, pm->loaded_stamp - 1, pm->file.shutdown_stamp - 1);
	}
	return 0;
}

void
pm_mend_superblock(struct pm *pm)
{
	for (uint64_t copy = 0; copy < PM_COPIES; copy++) {
		if (!format_is_intact(pm_at(pm, copy * PM_PAGE_BYTES), PM_MAGIC)) {
			pm_write(pm, copy * PM_PAGE_BYTES, pm_at(pm, (1 - copy) * PM_PAGE_BYTES),
				 FORMAT_SUPERBLOCK_BYTES);
		}
	}
}

void
pm_save_state(struct pm *pm)
{
	struct pm_state_line line = {
		.shutdown_stamp = pm->file.shutdown_stamp,
		.turn = ++pm->state_turn,
		.state = pm->state,
	};

	pm->stamped = line.shutdown_stamp != 0;
	crc_seal(pm->salt, &line, sizeof(line));
	pm_write(pm, pm_state_offset(line.turn), &line, sizeof(line));
}

void
pm_save_state_twice(struct pm *pm)
{
	for (int copy = 0; copy < PM_COPIES; copy++) {
		/* The other copy must be whole before this one can tear. */
		pm_file_fence(&pm->file);
		pm_save_state(pm);
	}
}

static int
pm_sync_blocking(struct offload_call *call)
{
	return pm_file_sync(&SPDK_CONTAINEROF(call, struct pm, sync_call)->file);
}

static void pm_sync_start(struct pm *pm);

static void
pm_sync_done(struct offload_call *call, int rc)
{
	struct pm *pm = SPDK_CONTAINEROF(call, struct pm, sync_call);

	pm->sync_rc = rc;
	pm->sync_ended = pm->sync_started;
	pm_sync_start(pm);
}

static void
pm_sync_start(struct pm *pm)
{
	if (pm->sync_rc == 0 && pm->sync_ended == pm->sync_started &&
	    pm->sync_wanted > pm->sync_started) {
		pm->sync_started++;
		pm->sync_call.fn = pm_sync_blocking;
		pm->sync_call.done = pm_sync_done;
		offload_submit(pm->helper, &pm->sync_call);
	}
}

uint64_t
pm_sync(struct pm *pm)
{
	/* A sync in progress may have passed our pages already, so it takes the next one. */
	uint64_t ticket = pm->sync_started + 1;

	pm->sync_wanted = ticket;
	if (pm->file.kind == PM_FILE) {
		pm_sync_start(pm);
	} else {
		pm_file_fence(&pm->file);
		pm->sync_started = pm->sync_ended = ticket;
	}
	return ticket;
}

int
pm_check(const struct pm *pm)
{
	if (pm->file.faulted) {
		return fail(-EIO, "the PM file '%s' has had a memory error, or was cut short",
			    pm->path);
	}
	return 0;
}

int
pm_sync_result(const struct pm *pm, uint64_t ticket)
{
	if (pm->sync_rc != 0) {
		return fail(pm->sync_rc, "%s", pm->sync_call.cause);
	}
	return pm->sync_ended >= ticket ? pm_check(pm) : STEP_BLOCKED;
}

int
pm_await_sync(struct pm *pm, uint64_t *ticket)
{
	if (*ticket == 0) {
		*ticket = pm_sync(pm);
	}

	int rc = pm_sync_result(pm, *ticket);

	if (rc != STEP_BLOCKED) {
		*ticket = 0;
	}
	return rc;
}

bool
pm_poll(struct pm *pm)
{
	return pm->helper != NULL && offload_poll(pm->helper);
}
