/* SPDX-License-Identifier: BSD-3-Clause */

/* What one job changes about the value tables, until that is committed. */

#ifndef LWCKV_VALUE_LEDGER_H
#define LWCKV_VALUE_LEDGER_H

#include "manifest/edit.h"
#include "value/pointer.h"

struct ledger {
	struct values *values;
	struct ledger_entry {
		struct value_change change;
		/* The job is among the table's writers. */
		bool writes;
	} * entries;
	uint32_t count;
	/* For each zone, its entry, counted from 1. */
	uint32_t *places;
};

void ledger_init(struct ledger *ledger, struct values *values, struct arena *arena);

/* Makes the job a writer of the zone's table. */
struct value_change *ledger_write(struct ledger *ledger, uint32_t zone);

/* A segment gains the pointer, or with -1 loses it. From any thread. */
void ledger_count(struct ledger *ledger, struct pointer_reader pointer, int64_t sign);

void ledger_edit(const struct ledger *ledger, struct edit *edit);

/* At the job's end, whether or not it was committed. */
void ledger_clear(struct ledger *ledger);

#endif
