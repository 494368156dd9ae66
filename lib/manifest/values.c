/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/values.h"

#include "spdk/util.h"

#include "manifest/geometry.h"

/* A table's pages need not be next to each other. This has their number and their end. */
static struct extent
values_extent(const struct values *values, uint32_t zone, uint32_t pages, uint32_t end_page)
{
	return (struct extent){values->zones->index, zone, end_page - pages, pages};
}

void
values_init(struct values *values, struct zones *all, uint32_t device, uint32_t zone_count,
	    struct arena *arena)
{
	*values = (struct values){.all = all, .zones = &all[device], .zone_count = zone_count};
	TAILQ_INIT(&values->idle);
	TAILQ_INIT(&values->lingering);
	TAILQ_INIT(&values->readers);
	ARENA_ARRAY(arena, values->tables, zone_count);
}

int
values_start(struct values *values)
{
	int rc = 0;

	for (uint32_t zone = 0; zone < values->zone_count && rc == 0; zone++) {
		const struct value_change *sum = &values->tables[zone].sum;
		struct extent extent = values_extent(values, zone, sum->pages, sum->end_page);

		rc = sum->pages > 0 ? zones_recover(values->all, &extent, STREAM_VALUES) : 0;
	}
	return rc;
}

static void
values_review(struct values *values, struct value_table *table)
{
	bool idle = table->sum.pages > 0 && table->sum.live_bytes <= 0;

	if (idle && !table->idle) {
		TAILQ_INSERT_TAIL(&values->idle, table, idle_link);
	} else if (!idle && table->idle) {
		TAILQ_REMOVE(&values->idle, table, idle_link);
	}
	table->idle = idle;
	if (table->sum.pages == 0 && table->writers == 0) {
		table->sum = (struct value_change){};
		table->tail_page = 0;
		table->spared = false;
	}
}

bool
values_change(struct values *values, const struct value_change *change)
{
	if (change->zone >= values->zone_count) {
		return false;
	}

	struct value_table *table = &values->tables[change->zone];
	struct value_change *sum = &table->sum;
	struct extent extent = values_extent(values, change->zone, change->pages, change->end_page);

	if (change->pages == 0 && (sum->pages == 0 || sum->id != change->id)) {
		return true;
	}
	if (change->pages > 0) {
		if ((sum->pages > 0 && sum->id != change->id) || change->id == 0 ||
		    change->zone < geometry_first_data_zone(extent.device) ||
		    (uint64_t)sum->pages + change->pages >
			    spdk_max(sum->end_page, change->end_page) ||
		    !zones_contain(values->all, &extent)) {
			return false;
		}
		zones_hold(values->all, &extent);
		values->count += sum->pages == 0;
		sum->id = change->id;
		sum->zone = change->zone;
		sum->pages += change->pages;
		sum->end_page = spdk_max(sum->end_page, change->end_page);
		sum->slack_bytes += change->slack_bytes;
		table->tail_page = spdk_max(table->tail_page, sum->end_page);
	}
	sum->live_bytes += change->live_bytes;
	values->live_bytes += (uint64_t)change->live_bytes;
	values_review(values, table);
	return true;
}

static void
values_release_dropped(struct values *values)
{
	const struct value_reader *oldest = TAILQ_FIRST(&values->readers);
	struct value_table *table;

	while ((table = TAILQ_FIRST(&values->lingering)) != NULL &&
	       (oldest == NULL || oldest->since >= table->dropped_at)) {
		struct extent extent =
			values_extent(values, value_table_zone(values, table),
				      table->lingering_pages, table->lingering_pages);

		TAILQ_REMOVE(&values->lingering, table, lingering_link);
		table->lingering_pages = 0;
		zones_release(values->all, &extent);
	}
}

bool
values_drop(struct values *values, uint32_t zone, uint64_t id)
{
	if (zone >= values->zone_count) {
		return false;
	}

	struct value_table *table = &values->tables[zone];
	struct extent extent = values_extent(values, zone, table->sum.pages, table->sum.end_page);

	if (table->sum.pages == 0 || table->sum.id != id) {
		return true;
	}
	if (table->lingering_pages > 0) {
		TAILQ_REMOVE(&values->lingering, table, lingering_link);
	}
	TAILQ_INSERT_TAIL(&values->lingering, table, lingering_link);
	table->lingering_pages += extent.pages;
	table->dropped_at = ++values->drops;
	zones_unlist(values->all, &extent);
	values->count--;
	values->live_bytes -= (uint64_t)table->sum.live_bytes;
	table->sum.pages = 0;
	values_review(values, table);
	values_release_dropped(values);
	return true;
}

void
values_end_writer(struct values *values, const struct value_change *change)
{
	struct extent extent = values_extent(values, change->zone, change->pages, change->pages);

	zones_release(values->all, &extent);
	values->tables[change->zone].writers--;
	values_review(values, &values->tables[change->zone]);
}

void
values_end_read(struct values *values, struct value_reader *reader)
{
	TAILQ_REMOVE(&values->readers, reader, link);
	values_release_dropped(values);
}
