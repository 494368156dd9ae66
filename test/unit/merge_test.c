/* SPDX-License-Identifier: BSD-3-Clause */

/* The retention rule and the merge loop, on records in arrays. */

#include "common/test.h"
#include "merge/loop.h"

#define KEY(text) ((struct key){(const uint8_t *)(text), sizeof(text) - 1})
#define PUT(key, seq) ((struct record){KEY(key), seq, 0, RECORD_PUT})
#define DELETE(key, seq) ((struct record){KEY(key), seq, 0, RECORD_DELETE})
#define NEWEST UINT64_MAX

static struct erasures g_erasures, g_taken;

static struct retention
rule_with(struct views views, uint64_t durable_seq)
{
	struct retention rule = {.erasures = &g_taken};

	retention_take(&rule, &views, &g_erasures, durable_seq, 0);
	return rule;
}

TEST(an_old_version_is_kept_only_for_a_view_that_sees_it)
{
	struct retention rule = rule_with((struct views){2, {{5}, {20}}}, 0);

	CU_ASSERT(retention_keeps(&rule, &PUT("k", 30), NEWEST));
	CU_ASSERT(!retention_keeps(&rule, &PUT("k", 21), 30));
	CU_ASSERT(retention_keeps(&rule, &PUT("k", 20), 21));
	CU_ASSERT(!retention_keeps(&rule, &PUT("k", 6), 20));
	CU_ASSERT(retention_keeps(&rule, &PUT("k", 4), 6));
	CU_ASSERT(!retention_keeps(&rule, &PUT("k", 3), 5));
}

TEST(a_tombstone_goes_once_it_has_nothing_to_hide)
{
	static struct losses losses;
	struct retention rule = rule_with((struct views){1, {{10}}}, 0);

	CU_ASSERT(retention_keeps(&rule, &DELETE("k", 10), NEWEST));
	rule.bottom = true;
	CU_ASSERT(!retention_keeps(&rule, &DELETE("k", 10), NEWEST));
	/* The view sees what lies under it. */
	CU_ASSERT(retention_keeps(&rule, &DELETE("k", 11), NEWEST));
	CU_ASSERT(losses_add(&losses, KEY("j"), KEY("l"), 3));
	rule.losses[1] = &losses;
	CU_ASSERT(retention_keeps(&rule, &DELETE("k", 10), NEWEST));
	CU_ASSERT(!retention_keeps(&rule, &DELETE("l", 10), NEWEST));
}

TEST(only_a_durable_range_tombstone_drops_records)
{
	CU_ASSERT(erasures_add(&g_erasures, KEY("a"), KEY("m"), 10));

	struct retention rule = rule_with((struct views){}, 9);

	CU_ASSERT(retention_keeps(&rule, &PUT("k", 5), NEWEST));
	rule = rule_with((struct views){}, 10);
	CU_ASSERT(!retention_keeps(&rule, &PUT("k", 5), NEWEST));
	CU_ASSERT(retention_keeps(&rule, &PUT("k", 11), NEWEST) &&
		  retention_keeps(&rule, &PUT("m", 5), NEWEST));
	rule = rule_with((struct views){1, {{7}}}, 10);
	CU_ASSERT(retention_keeps(&rule, &PUT("k", 5), NEWEST) && rule.erased_seq == 7);
	erasures_select(&g_erasures, &g_erasures, 10, 10);
}

struct array {
	struct source source;
	const struct record *next;
	const struct record *end;
};

static int
array_advance(struct source *source)
{
	struct array *array = (struct array *)source;

	if (array->next == array->end) {
		return SOURCE_END;
	}
	source->record = *array->next++;
	return 0;
}

/* Spells out what it is given, and is blocked once before each record that it keeps. */
struct transcript {
	char text[100];
	char *at;
	bool blocked;
};

static int
transcript_keep(void *arg, struct source *source)
{
	struct transcript *transcript = arg;

	transcript->blocked = !transcript->blocked;
	if (transcript->blocked) {
		return STEP_BLOCKED;
	}
	transcript->at += sprintf(transcript->at, "%c%d ", source->record.key.bytes[0],
				  (int)source->record.seq);
	return 0;
}

static void
transcript_drop(void *arg, struct source *source)
{
	struct transcript *transcript = arg;

	transcript->at += sprintf(transcript->at, "(%c%d) ", source->record.key.bytes[0],
				  (int)source->record.seq);
}

static int
transcript_end(void *arg)
{
	return STEP_NEXT;
}

TEST(the_loop_gives_each_version_once_whatever_its_budget)
{
	static const struct loop_sink sink = {NULL, transcript_keep, transcript_drop,
					      transcript_end};
	const struct record newer[] = {PUT("a", 7), DELETE("b", 8), PUT("d", 9)};
	const struct record older[] = {PUT("a", 2), PUT("a", 1), PUT("b", 5), DELETE("c", 3)};

	for (uint32_t budget = 1; budget < 10 * LOOP_RECORD_BYTES; budget += LOOP_RECORD_BYTES) {
		struct array arrays[] = {
			{{.advance = array_advance}, older, older + SPDK_COUNTOF(older)},
			{{.advance = array_advance}, newer, newer + SPDK_COUNTOF(newer)}};
		struct loop loop = {.retention = rule_with((struct views){1, {{4}}}, 0)};
		struct transcript transcript = {.at = transcript.text};
		struct source *sources[2];
		uint32_t yields = 0;
		int rc;

		loop.retention.bottom = true;
		merge_init(&loop.inputs, sources);
		merge_add(&loop.inputs, &arrays[0].source);
		merge_add(&loop.inputs, &arrays[1].source);
		while ((rc = loop_run(&loop, &sink, &transcript, budget)) != STEP_NEXT) {
			yields += rc == STEP_YIELD;
		}
		CU_ASSERT_STRING_EQUAL(transcript.text, "a7 a2 (a1) b8 (b5) (c3) d9 ");
		CU_ASSERT(budget > 1 || yields == 7);
	}
}
