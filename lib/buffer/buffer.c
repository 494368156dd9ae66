/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/buffer.h"

/* A partition that takes writes has two partly filled chunks, which this keeps to a small share. */
#define CHUNKS_PER_PARTITION 16U

static struct partition *
partition_create(struct buffer *buffer, struct key lower)
{
	struct partition *partition = pool_take(&buffer->partition_pool);
	size_t index = pool_index(&buffer->partition_pool, partition);

	partition->active = NULL;
	partition->runs = buffer->run_lists + index * buffer->pool.runs.count;
	partition->run_count = 0;
	key_copy(&partition->lower, lower);
	return partition;
}

void
buffer_init(struct buffer *buffer, struct chunk_pool *chunks, uint64_t run_bytes_max,
	    struct arena *arena)
{
	uint32_t partitions = spdk_min(chunks->count / CHUNKS_PER_PARTITION, BUFFER_PARTITIONS_MAX);
	uint32_t runs = partitions * BUFFER_RUNS_PER_PARTITION;

	*buffer =
		(struct buffer){.pm = chunks->pm, .chunks = chunks, .run_bytes_max = run_bytes_max};
	TAILQ_INIT(&buffer->runs);
	run_pool_init(&buffer->pool, chunks, runs, partitions, arena);
	pool_init(&buffer->partition_pool, arena, partitions, sizeof(struct partition));
	buffer->partitions = arena_take(arena, partitions, sizeof(void *));
	buffer->partitions_scratch = arena_take(arena, partitions, sizeof(void *));
	buffer->run_lists = arena_take(arena, (size_t)partitions * runs, sizeof(void *));
	ARENA_ARRAY(arena, buffer->radix.bounds, partitions);
	ARENA_ARRAY(arena, buffer->radix.nodes, partitions);
	ARENA_ARRAY(arena, buffer->staging, RECORD_STAGING_BYTES + PM_LINE_BYTES);
	if (arena->rc == 0) {
		buffer->partitions[0] = partition_create(buffer, KEY_LOWEST);
		buffer->radix.bounds[0] = KEY_LOWEST;
		buffer->radix.count = 1;
	}
}

uint32_t
buffer_chunks_for(const struct buffer *buffer, uint32_t records, uint64_t bytes)
{
	uint32_t partitions = spdk_min(records, buffer->radix.count);
	uint64_t spans =
		bytes + (uint64_t)records * (sizeof(struct record_header) + RECORD_ALIGN_BYTES);

	/* A chunk's end stays empty where a key does not fit, which at worst doubles the space. */
	return (uint32_t)(2 * spans >> buffer->chunks->shift) + 2 * partitions +
	       records / LEAF_ENTRIES_MIN + 1;
}

bool
buffer_has_room(const struct buffer *buffer, uint32_t records, uint64_t bytes,
		uint32_t spare_chunks)
{
	return buffer->chunks->free >= buffer_chunks_for(buffer, records, bytes) + spare_chunks &&
	       buffer->pool.runs.free >= spdk_min(records, buffer->radix.count) &&
	       buffer->written.seq + records - buffer->durable.seq <= BUFFER_SEQ_WINDOW;
}

static void
buffer_list_run(struct buffer *buffer, struct run *run)
{
	for (uint32_t i = run->first_partition; i <= run->last_partition; i++) {
		struct partition *partition = buffer->partitions[i];

		partition->runs[partition->run_count++] = run;
	}
}

int
buffer_append(struct buffer *buffer, struct record *record, const struct iovec *value,
	      int value_count, bool batch_goes_on, uint64_t keep_seq)
{
	uint64_t hash = key_hash(record->key);
	uint32_t index = radix_find(&buffer->radix, record->key);
	struct run *run = buffer->partitions[index]->active;

	/* Not twice in a batch, whose room was reckoned with one new run for each partition. */
	if (run != NULL && spdk_unlikely(run_charge(run) >= buffer->run_bytes_max) &&
	    run->last_seq <= buffer->batch_end_seq) {
		int rc = buffer_freeze(buffer, run);

		if (rc != 0) {
			return rc;
		}
		run = NULL;
	}
	if (spdk_unlikely(run == NULL)) {
		run = buffer->partitions[index]->active = run_create(&buffer->pool);
		record_tail_init(&run->tail, buffer->chunks);
		run->first_partition = run->last_partition = index;
		TAILQ_INSERT_TAIL(&buffer->runs, run, link);
		buffer_list_run(buffer, run);
	}
	leaf_prefetch(run->leaf, hash);
	record->seq = ++buffer->written.seq;
	buffer->written.records++;
	buffer->charge += record_charge(record);
	buffer->tombstones += record->kind == RECORD_DELETE;

	uint64_t offset =
		record_append(&run->tail, buffer->chunks, buffer->staging, record,
			      batch_goes_on ? RECORD_BATCH_GOES_ON : 0, value, value_count);

	if (!batch_goes_on) {
		buffer->batch_end_seq = record->seq;
	}
	return run_index(&buffer->pool, run, record, hash, offset, keep_seq);
}

int
buffer_find(const struct buffer *buffer, struct key key, uint64_t hash, uint64_t *offset,
	    struct record *record)
{
	const struct partition *partition = buffer->partitions[radix_find(&buffer->radix, key)];
	int rc = -ENOENT;

	for (uint32_t i = partition->run_count; i-- > 0 && rc == -ENOENT;) {
		rc = run_find(&buffer->pool, partition->runs[i], key, hash, offset, record);
	}
	return rc;
}

int
buffer_persist(struct buffer *buffer)
{
	struct pm *pm = buffer->pm;
	uint64_t behind = buffer->written.seq - buffer->durable.seq;
	/* Only a file's sync is worth putting off. */
	bool due = pm->file.kind != PM_FILE || buffer->wanted_seq > buffer->durable.seq ||
		   behind > BUFFER_SEQ_WINDOW / 2;

	if (buffer->sync_ticket == 0) {
		if (behind == 0 || !due) {
			return 0;
		}
		buffer->syncing = buffer->written;
		buffer->sync_ticket = pm_sync(pm);
	}

	int rc = pm_sync_result(pm, buffer->sync_ticket);

	if (rc != 0) {
		return rc == STEP_BLOCKED ? 0 : rc;
	}
	buffer->sync_ticket = 0;
	buffer->durable = pm->state.mark = buffer->syncing;
	pm_save_state(pm);
	return 0;
}

int
buffer_freeze(struct buffer *buffer, struct run *run)
{
	if (run->leaf == NULL) {
		return 0;
	}

	int rc = run_freeze(&buffer->pool, run);

	if (rc == 0) {
		buffer->partitions[run->first_partition]->active = NULL;
	}
	return rc;
}

/* Finds the partitions that a frozen run overlaps. */
static int
buffer_locate(const struct buffer *buffer, struct run *run)
{
	struct record least, greatest;

	if (record_load(buffer->chunks, run->least_offset, &least) != 0 ||
	    record_load(buffer->chunks, run->greatest_offset, &greatest) != 0) {
		run->first_partition = 0;
		run->last_partition = buffer->radix.count - 1;
		return -EBADMSG;
	}
	run->first_partition = radix_find(&buffer->radix, least.key);
	run->last_partition = radix_find(&buffer->radix, greatest.key);
	return 0;
}

int
buffer_adopt(struct buffer *buffer, struct run *run)
{
	int rc = buffer_locate(buffer, run);

	buffer->charge += run_charge(run);
	buffer->tombstones += run->tombstones;
	TAILQ_INSERT_TAIL(&buffer->runs, run, link);
	buffer_list_run(buffer, run);
	return rc;
}

void
buffer_retire(struct buffer *buffer, struct run *run)
{
	for (uint32_t i = run->first_partition; i <= run->last_partition; i++) {
		struct partition *partition = buffer->partitions[i];
		uint32_t kept = 0;

		for (uint32_t at = 0; at < partition->run_count; at++) {
			if (partition->runs[at] != run) {
				partition->runs[kept++] = partition->runs[at];
			}
		}
		partition->run_count = kept;
	}
	buffer->charge -= run_charge(run);
	buffer->tombstones -= run->tombstones;
	TAILQ_REMOVE(&buffer->runs, run, link);
	run_unref(&buffer->pool, run);
}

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
