/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Value tables, as the manifest knows them. A zone has at most one: the large values in it. They
 * are on the device with the last level.
 */

#ifndef LWCKV_MANIFEST_VALUES_H
#define LWCKV_MANIFEST_VALUES_H

#include "zone/zone.h"

/* What a job changes about one table. A checkpoint has one that gives all of it. */
struct value_change {
	uint64_t id;
	uint32_t zone;
	/* What was written, where its last directory ends, and the padding that collection added.
	 */
	uint32_t pages;
	uint32_t end_page;
	uint64_t slack_bytes;
	/* What segments have come to point at, or ceased to. */
	int64_t live_bytes;
};

struct value_table {
	/* It exists while it has pages. */
	struct value_change sum;
	/* Jobs that have written to it and not ended, and where the last of them stopped. */
	uint32_t writers;
	uint32_t tail_page;
	/* The last direct write to it, and the last pointer into it that PM got. */
	uint64_t order;
	uint64_t pm_seq;
	/* Its directory cannot be read, so it stays until nothing points into it. */
	bool spared;
	bool idle;
	TAILQ_ENTRY(value_table) idle_link;
	/* Dropped pages that readers from before that moment may need. */
	uint32_t lingering_pages;
	uint64_t dropped_at;
	TAILQ_ENTRY(value_table) lingering_link;
};

/* Somebody who may follow pointers that it found earlier. */
struct value_reader {
	uint64_t since;
	TAILQ_ENTRY(value_reader) link;
};

struct values {
	/* Of all devices, and of theirs. */
	struct zones *all;
	struct zones *zones;
	/* By zone. */
	struct value_table *tables;
	uint32_t zone_count;
	uint32_t count;
	uint64_t live_bytes;
	/* Tables that no segment points into. */
	TAILQ_HEAD(, value_table) idle;
	/* These two are in the order of `drops`. */
	TAILQ_HEAD(, value_table) lingering;
	TAILQ_HEAD(, value_reader) readers;
	uint64_t drops;
};

void values_init(struct values *values, struct zones *all, uint32_t device, uint32_t zone_count,
		 struct arena *arena);

/* After the manifest is loaded: tells the zones what they hold. */
int values_start(struct values *values);

/* These ignore a table that is gone. They fail only for a malformed edit. */
bool values_change(struct values *values, const struct value_change *change);
bool values_drop(struct values *values, uint32_t zone, uint64_t id);

/* A job that has written these pages ends. */
void values_end_writer(struct values *values, const struct value_change *change);

static inline void
values_begin_read(struct values *values, struct value_reader *reader)
{
	reader->since = values->drops;
	TAILQ_INSERT_TAIL(&values->readers, reader, link);
}

void values_end_read(struct values *values, struct value_reader *reader);

static inline uint32_t
value_table_zone(const struct values *values, const struct value_table *table)
{
	return (uint32_t)(table - values->tables);
}

#endif
