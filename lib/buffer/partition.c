/* SPDX-License-Identifier: BSD-3-Clause */

/* Changes the partitions' bounds. No record moves: a run may then be shared by several. */

#include "buffer/buffer.h"

#define SPLIT_SAMPLES 256U

/* Whether the old partition has exactly the range of new one. */
static bool
buffer_range_stays(const struct radix *old, uint32_t old_index, const struct key *bounds,
		   uint32_t count, uint32_t index)
{
	bool old_last = old_index + 1 == old->count;

	return index < count && key_equal(old->bounds[old_index], bounds[index]) &&
	       old_last == (index + 1 == count) &&
	       (old_last || key_equal(old->bounds[old_index + 1], bounds[index + 1]));
}

int
buffer_repartition(struct buffer *buffer, const struct key *bounds, uint32_t count)
{
	struct partition **kept = buffer->partitions_scratch;
	struct radix *radix = &buffer->radix;
	struct run *run;
	int rc = 0;

	memset(kept, 0, count * sizeof(void *));
	for (uint32_t old = 0, index = 0; old < radix->count; old++) {
		struct partition *partition = buffer->partitions[old];

		while (index < count && key_compare(bounds[index], radix->bounds[old]) < 0) {
			index++;
		}
		if (buffer_range_stays(radix, old, bounds, count, index)) {
			kept[index] = partition;
		} else if (partition->active != NULL &&
			   (rc = buffer_freeze(buffer, partition->active)) != 0) {
			return rc;
		}
	}
	for (uint32_t old = 0, index = 0; old < radix->count; old++) {
		while (index < count && kept[index] == NULL) {
			index++;
		}
		if (index < count && kept[index] == buffer->partitions[old]) {
			index++;
		} else {
			pool_put(&buffer->partition_pool, buffer->partitions[old]);
		}
	}
	for (uint32_t index = 0; index < count; index++) {
		struct partition *partition = kept[index];

		if (partition == NULL) {
			partition = partition_create(buffer, bounds[index]);
		} else if (partition->active != NULL) {
			partition->active->first_partition = partition->active->last_partition =
				index;
		}
		partition->run_count = 0;
		buffer->partitions[index] = partition;
		radix->bounds[index] = key_of(&partition->lower);
	}
	radix->count = count;
	radix_build(radix);
	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (run->leaf == NULL && buffer_locate(buffer, run) != 0) {
			rc = -EBADMSG;
		}
		buffer_list_run(buffer, run);
	}
	return rc;
}

/* Evenly spaced entries of the partition's PMTables, as far as they are its own. Returns how many.
 */
static uint32_t
split_sample(const struct buffer *buffer, uint32_t index, struct key *keys)
{
	const struct partition *partition = buffer->partitions[index];
	uint64_t entries = 0, at = 0;
	uint32_t count = 0;

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < partition->run_count; i++) {
			for (const struct pmtable *table = partition->runs[i]->pmtables;
			     table != NULL; table = table->next) {
				entries += pass == 0 ? table->facts.count : 0;
				for (; pass == 1 && at < table->facts.count;
				     at += entries / SPLIT_SAMPLES + 1) {
					struct record record;
					uint64_t offset;

					if (pmtable_load(table, buffer->chunks, (uint32_t)at,
							 &offset, &record) == 0 &&
					    radix_find(&buffer->radix, record.key) == index) {
						keys[count++] = record.key;
					}
				}
				at -= pass == 1 ? table->facts.count : 0;
			}
		}
	}
	return count;
}

int
buffer_split(struct buffer *buffer, uint32_t index, uint32_t parts)
{
	struct partition *partition = buffer->partitions[index];
	const struct radix *radix = &buffer->radix;
	struct key *bounds = buffer->new_bounds, keys[SPLIT_SAMPLES];
	int rc = partition->active != NULL ? buffer_freeze(buffer, partition->active) : 0;
	uint32_t samples = split_sample(buffer, index, keys), count = index + 1;

	qsort(keys, samples, sizeof(keys[0]), key_sort_order);
	memcpy(bounds, radix->bounds, count * sizeof(*bounds));
	for (uint32_t part = 1; part < parts; part++) {
		uint32_t at = samples * part / parts;

		if (at > 0 && key_compare(keys[at], keys[0]) > 0 &&
		    key_compare(keys[at], bounds[count - 1]) > 0) {
			bounds[count++] = keys[at];
		}
	}
	/* Too few keys. It is tried again once the partition has changed. */
	partition->indivisible = count == index + 1;
	if (rc != 0 || partition->indivisible) {
		return rc;
	}
	memcpy(bounds + count, radix->bounds + index + 1,
	       (radix->count - index - 1) * sizeof(*bounds));
	return buffer_repartition(buffer, bounds, count + radix->count - index - 1);
}

int
buffer_join(struct buffer *buffer, uint32_t index)
{
	const struct radix *radix = &buffer->radix;
	struct key *bounds = buffer->new_bounds;

	memcpy(bounds, radix->bounds, (index + 1) * sizeof(*bounds));
	memcpy(bounds + index + 1, radix->bounds + index + 2,
	       (radix->count - index - 2) * sizeof(*bounds));
	return buffer_repartition(buffer, bounds, radix->count - 1);
}

struct run_range {
	struct key least;
	struct key greatest;
	uint64_t charge;
};

int
buffer_follow_runs(struct buffer *buffer, uint32_t most)
{
	struct run_range ranges[BUFFER_PARTITIONS_MAX * BUFFER_RUNS_PER_PARTITION];
	struct key greatest = KEY_LOWEST;
	uint32_t runs = 0, count = 1;
	uint64_t charge = 0;
	struct run *run;

	TAILQ_FOREACH(run, &buffer->runs, link) {
		struct record first, last;

		if (record_load(buffer->chunks, run->summary.least_offset, &first) != 0 ||
		    record_load(buffer->chunks, run->summary.greatest_offset, &last) != 0) {
			return -EBADMSG;
		}
		ranges[runs++] = (struct run_range){first.key, last.key, run_charge(run)};
	}
	qsort(ranges, runs, sizeof(ranges[0]), key_sort_order);
	buffer->new_bounds[0] = KEY_LOWEST;
	for (const struct run_range *range = ranges; range < ranges + runs; range++) {
		if (charge > buffer->charge / most && count < most &&
		    key_compare(range->least, greatest) > 0) {
			buffer->new_bounds[count++] = key_separator(greatest, range->least);
			charge = 0;
		}
		charge += range->charge;
		greatest = key_compare(range->greatest, greatest) > 0 ? range->greatest : greatest;
	}
	return buffer_repartition(buffer, buffer->new_bounds, count);
}
