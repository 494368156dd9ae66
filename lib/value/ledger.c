/* SPDX-License-Identifier: BSD-3-Clause */

#include "value/ledger.h"

void
ledger_init(struct ledger *ledger, struct values *values, struct arena *arena)
{
	*ledger = (struct ledger){.values = values};
	ledger->entries = arena_take_sparse(arena, values->zone_count, sizeof(*ledger->entries));
	ledger->places = arena_take_sparse(arena, values->zone_count, sizeof(*ledger->places));
}

/* A pointer may name a table that is gone. Its zone's next has a greater id. */
static struct ledger_entry *
ledger_entry(struct ledger *ledger, uint32_t zone, uint64_t id)
{
	if (ledger->places[zone] == 0) {
		ledger->entries[ledger->count] = (struct ledger_entry){};
		ledger->places[zone] = ++ledger->count;
	}

	struct ledger_entry *entry = &ledger->entries[ledger->places[zone] - 1];

	if (id > entry->change.id && !entry->writes) {
		entry->change = (struct value_change){id, zone};
	}
	return id == entry->change.id ? entry : NULL;
}

struct value_change *
ledger_write(struct ledger *ledger, uint32_t zone)
{
	struct value_table *table = &ledger->values->tables[zone];

	ledger_entry(ledger, zone, table->sum.id);

	struct ledger_entry *entry = &ledger->entries[ledger->places[zone] - 1];

	table->writers += !entry->writes;
	entry->writes = true;
	entry->change.id = table->sum.id;
	return &entry->change;
}

void
ledger_count(struct ledger *ledger, struct pointer_reader pointer, int64_t sign)
{
	while (pointer_next(&pointer) && pointer.piece.zone < ledger->values->zone_count) {
		struct ledger_entry *entry =
			ledger_entry(ledger, pointer.piece.zone, pointer.piece.table_id);

		if (entry != NULL) {
			entry->change.live_bytes += sign * pointer.piece.bytes;
		}
	}
}

void
ledger_edit(const struct ledger *ledger, struct edit *edit)
{
	for (uint32_t i = 0; i < ledger->count; i++) {
		edit_values(edit, &ledger->entries[i].change);
	}
}

void
ledger_clear(struct ledger *ledger)
{
	while (ledger->count > 0) {
		const struct ledger_entry *entry = &ledger->entries[--ledger->count];

		ledger->places[entry->change.zone] = 0;
		if (entry->writes) {
			values_end_writer(ledger->values, &entry->change);
		}
	}
}
