/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Dead bytes, estimated without reading the device. Now and then a record that is being written is
 * looked up in the filters of the older segments. If one has its key, the records since the last
 * sample are taken to make as many of that segment's average records dead.
 */

#include "compact/job.h"

#define ESTIMATE_RECORDS 16U
#define ESTIMATE_BYTES (32U << 10)

static const struct segment *
estimate_find(struct builder *builder, const struct table *table)
{
	struct metadata *metadata = builder->metadata;
	uint64_t hash = builder->last_hash;
	const uint8_t *lines[TABLE_SEGMENTS_MAX];

	for (uint32_t i = 0; i < table->segment_count; i++) {
		lines[i] = metadata_filter_line(metadata, table->segments[i], hash);
	}
	for (uint32_t i = table->segment_count; i-- > 0;) {
		enum filter_answer answer = segment_probe(table->segments[i], lines[i], hash);

		builder->info.flags |= answer == FILTER_UNKNOWN ? SEGMENT_UNSURE : 0;
		if (answer == FILTER_MAYBE) {
			return table->segments[i];
		}
	}
	return NULL;
}

static void
estimate_sample(struct job *job)
{
	const struct shape *shape = job->compactor->shape;
	struct builder *builder = &job->builder;
	uint64_t *covers = &builder->info.covers;
	const struct segment *older = NULL;

	if (!route_is_blank(job)) {
		older = estimate_find(builder, job->table);
	}
	for (uint32_t level = job->table->level; older == NULL && !shape_is_last(shape, level);
	     level++) {
		covers = &builder->info.covers_below;
		older = estimate_find(builder,
				      shape_table(shape, level + 1, key_of(&builder->last_key)));
	}
	if (older != NULL) {
		*covers += job->unsampled_records * older->info.charge / older->info.records;
	}
	job->unsampled_records = 0;
	job->unsampled_bytes = 0;
}

void
estimate_record(struct job *job, const struct record *record)
{
	if (record->kind == RECORD_PUT) {
		job->builder.info.charge += record_charge(record);
	}
	job->unsampled_bytes += record->value_bytes;
	if (++job->unsampled_records == ESTIMATE_RECORDS ||
	    job->unsampled_bytes >= ESTIMATE_BYTES) {
		estimate_sample(job);
	}
}

void
estimate_finish(struct job *job)
{
	if (job->unsampled_records > 0) {
		estimate_sample(job);
	}
}
