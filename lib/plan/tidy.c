/* SPDX-License-Identifier: BSD-3-Clause */

/* Dead records are merged away though no room is needed: for the sake of scans, or in an idle
 * store. */

#include "plan/planner.h"
#include "util/tuning.h"

uint64_t
plan_partition_price(const struct plan_inputs *inputs, const struct partition *partition)
{
	return plan_load(inputs->buffer, partition).records +
	       inputs->shape->geometry->table_bytes / SCAN_JOB_TABLE_BYTES;
}

bool
plan_drops_tombstones(const struct plan_inputs *inputs, struct partition_load load)
{
	const struct shape *shape = inputs->shape;
	/* At most, since a delete does not read what it hides, which may be a large value. */
	uint64_t hidden =
		load.tombstones * spdk_max(shape->charge_max, inputs->buffer->charge_max) +
		shape->values.count * shape->geometry->table_bytes;

	return inputs->buffer->policy.flushes &&
	       (load.tombstones_paid ||
		(inputs->idle && load.tombstones * TIDY_TOMBSTONE_SHARE > load.records &&
		 hidden >= shape->geometry->table_bytes / TIDY_TABLE_SHARE));
}

bool
plan_scans_have_paid_for_tombstones(const struct table *table)
{
	return table->scan_tombstones * SCAN_TOMBSTONE_RECORDS > table->records;
}

/* A merge would keep what a reader still needs, and so be due again. */
static bool
tidy_is_futile(const struct shape *shape, const struct table *table)
{
	for (uint32_t i = 0; i < table->segment_count; i++) {
		if (table->segments[i]->info.newest_seq > shape->oldest_view) {
			return true;
		}
	}
	return shape_is_last(shape, table->level) && table_is_settled(shape, table);
}

/* What merging the table would free, if that is so much of all that it handles; or 0. */
static uint64_t
tidy_gain(const struct shape *shape, const struct table *table, uint32_t permille)
{
	struct expired expired = table_expired(shape, table);
	uint64_t tombstones = table_loose_tombstones(shape, table);
	uint64_t replaced = table->covers + table->covers_below + table->value_covers;
	uint64_t dead = spdk_max(replaced, expired.charge + expired.value_bytes) +
			tombstones * RECORD_CHARGE_BYTES + table_released(shape, table);
	uint64_t all = table->charge + table->kept + table->tombstones * RECORD_CHARGE_BYTES +
		       table->covers_below +
		       (expired.value_bytes > 0 ? table->value_bytes : table->value_covers);
	/* Overwrites on an upper level always make as much dead below. They wait for their turn. */
	bool worthwhile =
		dead >= shape->geometry->table_bytes / TIDY_TABLE_SHARE &&
		dead * 1000 >= all * permille &&
		(shape_is_last(shape, table->level) || expired.charge * 2 > table->charge ||
		 table->tombstones * TIDY_TOMBSTONE_SHARE > table->records);

	return (worthwhile || plan_scans_have_paid_for_tombstones(table)) &&
			       !tidy_is_futile(shape, table)
		       ? dead + 1
		       : 0;
}

static uint64_t
tidy_idle_gain(const struct shape *shape, const struct table *table)
{
	return tidy_gain(shape, table, TIDY_IDLE_PERMILLE);
}

static uint64_t
tidy_busy_gain(const struct shape *shape, const struct table *table)
{
	/* The estimate for one table is rough, and the count of its tombstones may bear it out. */
	bool emptied = table->tombstones * 1000 >=
		       (table->records - table->tombstones) * TIDY_BUSY_PERMILLE;

	/* Small push-downs would leave the tables below with many tiny segments. */
	if (table->tombstones == 0 ||
	    (!shape_is_last(shape, table->level) && !plan_scans_have_paid_for_tombstones(table) &&
	     table_waste(table) < shape->geometry->table_bytes)) {
		return 0;
	}
	return tidy_gain(shape, table, emptied ? TIDY_IDLE_PERMILLE : TIDY_BUSY_PERMILLE);
}

enum plan_attempt
plan_tidy(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;

	if (plan_merging(inputs) > 0 || inputs->resting || inputs->careful) {
		return ATTEMPT_NOTHING;
	}

	struct table *table = plan_best_table(inputs, shape->top, shape->geometry->levels,
					      inputs->idle ? tidy_idle_gain : tidy_busy_gain);

	if (table != NULL && plan_relieve(inputs, table, plan) == ATTEMPT_READY) {
		return ATTEMPT_READY;
	}

	uint32_t gain = 0, zone = inputs->idle ? plan_deadest_values(inputs, &gain) : 0;

	return gain >= TIDY_IDLE_PERMILLE &&
			       plan_start_collection(inputs, zone, plan) == ATTEMPT_READY
		       ? ATTEMPT_READY
		       : ATTEMPT_NOTHING;
}
