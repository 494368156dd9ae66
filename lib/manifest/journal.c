/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/journal.h"

#include "util/crc.h"

/* A copy is its checksum, its length with these two, and the edit. */
#define JOURNAL_HEADER_BYTES 8U

SPDK_STATIC_ASSERT(JOURNAL_HEADER_BYTES + ERASURES_BYTES_ALONE +
				   CATALOG_BYTES_FOR(PREFIXES_BYTES_ALONE, SWATHS_MAX_ALONE) +
				   EDIT_STATE_BYTES_MAX - EDIT_LOG_BYTES_MAX <=
			   PM_JOURNAL_BYTES,
		   "any state fits");

static struct journal *
journal_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct journal, flow);
}

static uint64_t
journal_offset(const struct journal *journal, uint32_t copy)
{
	return journal->pm->superblock.layout.journal_offset + (uint64_t)copy * PM_JOURNAL_BYTES;
}

void
journal_init(struct journal *journal, struct pm *pm, struct arena *arena)
{
	*journal = (struct journal){.pm = pm, .image = arena_take(arena, PM_JOURNAL_BYTES, 1)};
}

static bool
journal_read(const struct journal *journal, uint32_t copy, struct shape *shape,
	     struct manifest_state *state)
{
	const uint8_t *image = pm_at(journal->pm, journal_offset(journal, copy));
	uint32_t bytes = load_u32(image + 4);

	if (bytes <= JOURNAL_HEADER_BYTES || bytes > PM_JOURNAL_BYTES ||
	    !crc_holds(journal->pm->salt, image, bytes)) {
		return false;
	}

	struct edit_reader reader = {.in = {image + JOURNAL_HEADER_BYTES, image + bytes}};

	/* Of the other copy. */
	erasures_select(shape->erasures, shape->erasures, 0, 0);
	catalog_clear(shape->catalog);
	shape->purged_seq = state->commit = state->clock_ms = 0;
	return edit_apply(&reader, shape, state, UINT32_MAX) == STEP_NEXT && state->commit > 0;
}

int
journal_load(struct journal *journal, struct shape *shape, struct manifest_state *state)
{
	uint64_t first_commit = journal_read(journal, 0, shape, state) ? state->commit : 0;

	if (journal_read(journal, 1, shape, state) && state->commit >= first_commit) {
		return 0;
	}
	journal->copy = 1;
	if (!journal_read(journal, 0, shape, state)) {
		return fail(-EBADMSG, "both copies of the journal in the PM file '%s' are damaged",
			    journal->pm->path);
	}
	return 0;
}

/* What the commit names must be durable before it is, and one copy before the other can tear. */
static int
journal_write(struct flow *flow)
{
	struct journal *journal = journal_of(flow);
	int rc = pm_await_sync(journal->pm, &journal->sync_ticket);

	if (rc != 0) {
		return rc;
	}
	pm_write(journal->pm, journal_offset(journal, journal->copy), journal->image,
		 round_up(load_u32(journal->image + 4), PM_LINE_BYTES));
	journal->copy ^= 1;
	return --journal->copies_left > 0 ? STEP_AGAIN : STEP_NEXT;
}

static const struct step g_journal_steps[] = {
	{"sync PM and write a copy, twice", journal_write},
	{},
};

static void
journal_done(struct flow *flow, int rc)
{
	flow_io_end(journal_of(flow)->caller, rc);
}

void
journal_commit(struct journal *journal, const struct edit *edit, struct flow *caller)
{
	uint32_t bytes = JOURNAL_HEADER_BYTES + (uint32_t)edit->len;

	store_u32(journal->image + 4, bytes);
	memcpy(journal->image + JOURNAL_HEADER_BYTES, edit->bytes, edit->len);
	crc_seal(journal->pm->salt, journal->image, bytes);
	journal->caller = caller;
	journal->copies_left = 2;
	flow_io_begin(caller);
	flow_start(&journal->flow, caller->queue, g_journal_steps, journal_done);
}
