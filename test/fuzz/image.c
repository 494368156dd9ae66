/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Patches one part of a store, with checksums turned off, and then reads all of it. LWCKV_FUZZ
 * names the part. An input is a list of patches: an offset in the part (3 bytes), a count less one,
 * and the bytes.
 */

#include "sim/trial.h"

#include "spdk/log.h"
#include "spdk/util.h"

#include "manifest/layout.h"

#define SPANS_MAX 8192U
#define PATCHES_MAX 32U
#define PATCH_BYTES_MAX 8U
#define FUZZ_KEYS 1500U

static struct iovec g_spans[SPANS_MAX];
static uint32_t g_span_count;
static size_t g_part_bytes;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Without the zeros at its end, which would dilute the patches. */
static void
add_span(uint8_t *bytes, size_t count)
{
	while (count > 64 && bytes[count - 64] == 0 &&
	       memcmp(bytes + count - 64, bytes + count - 63, 63) == 0) {
		count -= 32;
	}
	g_spans[g_span_count++] = (struct iovec){bytes, count};
	g_part_bytes += count;
}

static void
choose_part(const char *part)
{
	const uint32_t zone_pages = WORLD_ZONE_PAGES;
	const struct superblock *superblock = (const void *)sim_drive_page(0);
	uint32_t data_page = MANIFEST_ANCHORS * zone_pages;

	for (uint32_t page = 0; page < superblock->geometry.devices[0].zone_count * zone_pages;
	     page++) {
		bool anchor = page % zone_pages == 0 && page / zone_pages < MANIFEST_ANCHORS;
		const char *kind = anchor	      ? "superblocks"
				   : page < data_page ? "manifest"
						      : "segments";

		if (strcmp(kind, part) == 0 && sim_drive_page(page) != NULL) {
			add_span(sim_drive_page(page), WORLD_PAGE_BYTES);
		}
	}
	for (size_t at = 0; at < g_world.pm_bytes; at += WORLD_PAGE_BYTES) {
		if (strcmp(at < 2UL * WORLD_PAGE_BYTES ? "superblocks" : "pm", part) == 0) {
			add_span(sim_pm_bytes() + at, WORLD_PAGE_BYTES);
		}
	}
	REQUIRE(g_span_count > 0, "LWCKV_FUZZ is superblocks, manifest, segments or pm");
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *part = getenv("LWCKV_FUZZ");

	spdk_log_set_print_level(SPDK_LOG_DISABLED);
	spdk_log_set_level(SPDK_LOG_DISABLED);
	/* A store with compression has both kinds of block. */
	for (uint64_t seed = 2; trial_begin(seed, FUZZ_KEYS),
		      trial_is_alone() || g_trial.opts.capacity_bdev_name != NULL ||
					g_trial.opts.compression == LWCKV_COMPRESSION_NONE;
	     seed += 8) {
		trial_end();
	}
	g_trial.driver.mixed_permille = 0;
	g_trial.driver.rare_spacing = 200;
	/* Small records, so that most bytes are structure and not values. */
	g_trial.driver.value_bytes = 8;
	g_trial.driver.large_bytes = 10000;
	for (int round = 0; round < 4; round++) {
		trial_flush();
		trial_work(round == 0 ? 1500 : 300);
	}
	REQUIRE(trial_close(false) == 0, "%s", lwckv_last_error());
	choose_part(part != NULL ? part : "");
	/* With no copy of the indexes in PM, those on the device are read. */
	if (part != NULL && strcmp(part, "segments") == 0) {
		sim_pm_lose();
		g_trial.opts.rebuild_pm = g_trial.opts.accept_data_loss = true;
		REQUIRE(trial_open() == 0 && trial_close(false) == 0, "%s", lwckv_last_error());
		g_trial.opts.rebuild_pm = false;
	}
	g_trial.opts.read_only = true;
	return 0;
}

static uint8_t *
part_byte(size_t offset)
{
	const struct iovec *span = g_spans;

	for (offset %= g_part_bytes; offset >= span->iov_len; span++) {
		offset -= span->iov_len;
	}
	return (uint8_t *)span->iov_base + offset;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct {
		uint8_t *at;
		uint8_t old;
	} undo[PATCHES_MAX * PATCH_BYTES_MAX];
	const uint8_t *end = data + size;
	uint32_t count = 0;

	for (uint32_t patch = 0; patch < PATCHES_MAX && end - data > 4; patch++) {
		size_t offset = data[0] | data[1] << 8 | data[2] << 16;
		uint32_t bytes = data[3] % PATCH_BYTES_MAX + 1;

		for (data += 4; bytes > 0 && data < end; bytes--, count++) {
			undo[count].at = part_byte(offset++);
			undo[count].old = *undo[count].at;
			*undo[count].at = *data++;
		}
	}
	g_world.random = 1;
	if (trial_open() == 0) {
		trial_read_blindly();
		trial_close(false);
	}
	while (count-- > 0) {
		*undo[count].at = undo[count].old;
	}
	return 0;
}
