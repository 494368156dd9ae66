/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/survey.h"

#define SURVEY_ATTEMPTS 4U
/* Room for the keys of a table of 4 KiB values, if they are 30 bytes long. */
#define SURVEY_TABLE_SHARE 128U
/* The least that an entry takes: its size, and a byte. */
#define SURVEY_ENTRY_BYTES_MIN 3U

void
survey_init(struct survey *survey, const struct shape *shape, struct arena *arena)
{
	uint32_t bytes = shape->geometry->levels > 0
				 ? (uint32_t)(shape->geometry->table_bytes / SURVEY_TABLE_SHARE) +
					   2 * DIRECTORY_BYTES_MAX
				 : 0;

	*survey = (struct survey){.shape = shape, .key_bytes_max = bytes};
	survey->keys = arena_take_sparse(arena, bytes, 1);
	survey->heap =
		arena_take_sparse(arena, bytes / SURVEY_ENTRY_BYTES_MIN, sizeof(*survey->heap));
	survey->buffer = arena_take_dma(arena, bytes > 0 ? DIRECTORY_BYTES_MAX : 0);
}

void
survey_begin(struct survey *survey, const struct value_change *table)
{
	survey->zone = table->zone;
	survey->table_id = table->id;
	survey->end_page = table->end_page;
	survey->count = survey->attempts = 0;
	survey->pages = 1;
	survey->reading = false;
}

static bool
survey_before(const struct survey *survey, uint32_t a, uint32_t b)
{
	return key_compare(directory_key(survey->keys + a), directory_key(survey->keys + b)) < 0;
}

static void
survey_push(struct survey *survey, uint32_t entry)
{
	uint32_t at = survey->count++;

	for (; at > 0 && survey_before(survey, entry, survey->heap[(at - 1) / 2]);
	     at = (at - 1) / 2) {
		survey->heap[at] = survey->heap[(at - 1) / 2];
	}
	survey->heap[at] = entry;
}

void
survey_pop(struct survey *survey)
{
	struct key key = survey_least(survey);
	uint32_t *heap = survey->heap;

	while (survey->count > 0 && key_equal(survey_least(survey), key)) {
		uint32_t moving = heap[--survey->count], at = 0;

		for (uint32_t child = 1; child < survey->count; child = 2 * at + 1) {
			child += child + 1 < survey->count &&
				 survey_before(survey, heap[child + 1], heap[child]);
			if (!survey_before(survey, heap[child], moving)) {
				break;
			}
			heap[at] = heap[child];
			at = child;
		}
		heap[at] = moving;
	}
}

static bool
survey_add(struct survey *survey, const uint8_t *keys, uint32_t bytes)
{
	uint32_t end = survey->key_bytes + bytes;

	memcpy(survey->keys + survey->key_bytes, keys, bytes);
	while (survey->key_bytes + SURVEY_ENTRY_BYTES_MIN <= end) {
		struct key key = directory_key(survey->keys + survey->key_bytes);

		if (key.len == 0 || key.len > KEY_BYTES_MAX ||
		    survey->key_bytes + sizeof(uint16_t) + key.len > end) {
			return false;
		}
		survey_push(survey, survey->key_bytes);
		survey->key_bytes += sizeof(uint16_t) + key.len;
	}
	return survey->key_bytes == end;
}

/* Returns false for damage. It may find that the directory needs more pages. */
static bool
survey_parse(struct survey *survey)
{
	const uint8_t *end = survey->buffer + (size_t)survey->pages * PAGE_BYTES;
	struct directory_footer footer;

	memcpy(&footer, end - sizeof(footer), sizeof(footer));

	uint64_t pages =
		spdk_divide_round_up((uint64_t)footer.key_bytes + sizeof(footer), PAGE_BYTES);

	if (pages > spdk_min(DIRECTORY_BYTES_MAX / PAGE_BYTES, survey->end_page) ||
	    footer.previous_page > survey->end_page - pages) {
		return false;
	}
	if (pages > survey->pages) {
		survey->pages = (uint32_t)pages;
		return true;
	}

	const uint8_t *keys = end - sizeof(footer) - footer.key_bytes;

	if (!crc_equal(directory_crc(survey->shape, survey->table_id, survey->end_page, keys,
				     footer.key_bytes),
		       footer.crc)) {
		return false;
	}
	if (!survey_add(survey, keys, footer.key_bytes)) {
		survey->attempts = SURVEY_ATTEMPTS;
		return false;
	}
	survey->end_page = footer.previous_page;
	survey->pages = 1;
	survey->attempts = 0;
	return true;
}

static void
survey_read_done(struct device_io *io, int rc)
{
	struct survey *survey = io->arg;

	survey->rc = rc;
	flow_io_end(survey->flow, 0);
}

int
survey_read(struct survey *survey, struct flow *flow)
{
	struct zones *zones = survey->shape->values.zones;

	if (!survey->reading) {
		survey->key_bytes = 0;
	} else if ((survey->rc != 0 || !survey_parse(survey)) &&
		   ++survey->attempts >= SURVEY_ATTEMPTS) {
		return survey->rc != 0
			       ? zones_read_error(zones, survey->io.offset)
			       : fail(-EBADMSG, "a directory of the values in zone %u is damaged",
				      survey->zone);
	}
	survey->reading = survey->end_page > 0 &&
			  survey->key_bytes + DIRECTORY_BYTES_MAX <= survey->key_bytes_max;
	if (!survey->reading) {
		return STEP_NEXT;
	}
	survey->flow = flow;
	survey->io.done = survey_read_done;
	survey->io.arg = survey;
	flow_io_begin(flow);
	device_submit(zones->device, &survey->io, DEVICE_READ, survey->buffer,
		      zone_offset(zones, survey->zone, survey->end_page - survey->pages),
		      (uint64_t)survey->pages * PAGE_BYTES);
	return STEP_AGAIN;
}
