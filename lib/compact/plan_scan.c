/* SPDX-License-Identifier: BSD-3-Clause */

/* Partition-based compaction: segments of like weight are merged once scans have paid for it. */

#include "compact/plan.h"

/* One more read costs a scan as much as merging this many bytes costs the store. */
#define SCAN_READ_BYTES (32U << 10)

/* The newest segments, as long as each weighs no more than twice those after it. */
static uint32_t
scan_group(const struct shape *shape, const struct table *table, uint64_t *weight)
{
	uint32_t count = 0;

	for (*weight = 0; count < table->segment_count; count++) {
		uint64_t next =
			segment_weight(&table->segments[table->segment_count - 1 - count]->info);

		if (count > 0 && next > 2 * *weight) {
			break;
		}
		*weight += next;
	}
	return count;
}

/* What scans have spent on the reads that the merge would have spared them, if that is over its
 * cost. */
static uint64_t
scan_debt(const struct shape *shape, const struct table *table)
{
	if (table->scan_reads == 0) {
		return 0;
	}

	uint64_t weight, records = 0;
	uint32_t count = scan_group(shape, table, &weight);

	for (uint32_t i = table->segment_count - count; i < table->segment_count; i++) {
		records += table->segments[i]->info.records;
	}

	uint64_t outputs = spdk_max(records / segment_keys_max(shape->geometry->table_bytes),
				    weight / shape->geometry->table_bytes) +
			   1;
	uint64_t debt = table->scan_reads * SCAN_READ_BYTES * (count - spdk_min(count, outputs)) /
			table->segment_count;

	return debt > weight ? debt : 0;
}

bool
plan_note_scan(const struct shape *shape, struct table *table)
{
	table->scan_reads += table->segment_count > 1 ? table->segment_count : 0;
	return !table->busy && scan_debt(shape, table) > 0;
}

uint32_t
plan_group(const struct shape *shape, struct table *table, struct plan *plan)
{
	*plan = (struct plan){
		.kind = JOB_WEIGHT_MERGE, .source = table, .target = table, .target_count = 1};
	plan->kept_segments = table->segment_count - scan_group(shape, table, &plan->weight);
	return table->segment_count - plan->kept_segments;
}

enum plan_attempt
plan_weight_merge(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct shape *shape = inputs->shape;
	struct table *table = plan_best_table(inputs, 0, shape->geometry->levels, scan_debt), *full;

	if (table == NULL) {
		return ATTEMPT_NOTHING;
	}
	plan_group(shape, table, plan);
	return plan_admit(inputs, plan, &full) == ATTEMPT_READY ? ATTEMPT_READY : ATTEMPT_NOTHING;
}
