/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/buffer.h"

/* A partition that takes writes has two partly filled chunks, which this keeps to a small share. */
#define CHUNKS_PER_PARTITION 16U
#define BUFFER_SAMPLES_SHIFT 15
/* For the jobs that are making some. */
#define BUFFER_PMTABLES_SPARE 16U

struct partition *
partition_create(struct buffer *buffer, struct key lower)
{
	struct partition *partition = pool_take(&buffer->partition_pool);
	size_t index = pool_index(&buffer->partition_pool, partition);

	partition->active = NULL;
	partition->indivisible = false;
	partition->pmtables_debt = partition->tombstones_debt = (struct scan_debt){};
	partition->runs = buffer->run_lists + index * buffer->pool.runs.count;
	partition->run_count = 0;
	/* It may be the bound that this partition had before. */
	memmove(partition->lower.bytes, lower.bytes, lower.len);
	partition->lower.len = lower.len;
	return partition;
}

void
buffer_init(struct buffer *buffer, struct chunk_pool *chunks, uint64_t run_bytes_max,
	    uint32_t hot_copies, struct arena *arena)
{
	uint32_t partitions = spdk_min(chunks->count / CHUNKS_PER_PARTITION, BUFFER_PARTITIONS_MAX);
	uint32_t runs = partitions * BUFFER_RUNS_PER_PARTITION;

	*buffer = (struct buffer){.pm = chunks->pm,
				  .policy = buffer_policy_for(chunks->pm),
				  .chunks = chunks,
				  .log.pm = chunks->pm};
	TAILQ_INIT(&buffer->runs);
	run_pool_init(&buffer->pool, chunks, runs, partitions, arena);
	/* Even of the smallest records, recovery then makes no more PMTables than a run may have.
	 */
	buffer->run_bytes_max =
		spdk_min(run_bytes_max, (uint64_t)buffer->pool.leaf_entries * RECORD_CHARGE_BYTES *
						BUFFER_RUN_PMTABLES_MAX);
	buffer->sample_unit =
		(uint32_t)(chunks->pm->superblock.layout.bytes >> BUFFER_SAMPLES_SHIFT);
	ARENA_ARRAY(arena, buffer->new_bounds, partitions);
	pool_init(&buffer->partition_pool, arena, partitions, sizeof(struct partition));
	buffer->partitions = arena_take(arena, partitions, sizeof(void *));
	buffer->partitions_scratch = arena_take(arena, partitions, sizeof(void *));
	buffer->run_lists = arena_take_sparse(arena, (size_t)partitions * runs, sizeof(void *));
	ARENA_ARRAY(arena, buffer->radix.bounds, partitions);
	ARENA_ARRAY(arena, buffer->radix.nodes, partitions);
	ARENA_ARRAY(arena, buffer->staging, RECORD_STAGING_BYTES + PM_LINE_BYTES);
	ARENA_ARRAY(arena, buffer->scratch, INLINE_BYTES_MAX);
	hot_init(&buffer->hot, chunks, hot_copies, buffer->staging, buffer->scratch, arena);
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
	uint64_t spans = bytes + (uint64_t)records *
					 (record_key_offset(RECORD_EXPIRES) + RECORD_ALIGN_BYTES);

	/* A chunk's end stays empty where a key does not fit, which at worst doubles the space. */
	return (uint32_t)(2 * spans >> buffer->chunks->shift) + 2 * partitions +
	       records / LEAF_ENTRIES_MIN + 1;
}

bool
buffer_has_room(const struct buffer *buffer, uint32_t records, uint64_t bytes,
		uint32_t spare_chunks)
{
	return buffer->chunks->free >= buffer_chunks_for(buffer, records, bytes) + spare_chunks &&
	       buffer->pool.runs.free >=
		       spdk_min(records, buffer->radix.count) + buffer_spare_runs(buffer) &&
	       buffer->pool.pmtables.free >= buffer->partition_pool.count +
						     records / LEAF_ENTRIES_MIN +
						     BUFFER_PMTABLES_SPARE;
}

void
buffer_list_run(struct buffer *buffer, struct run *run)
{
	for (uint32_t i = run->first_partition; i <= run->last_partition; i++) {
		struct partition *partition = buffer->partitions[i];
		uint32_t at = partition->run_count++;

		partition->indivisible = false;
		for (; at > 0 && partition->runs[at - 1]->tail.rank > run->tail.rank; at--) {
			partition->runs[at] = partition->runs[at - 1];
		}
		partition->runs[at] = run;
	}
}

static int
partition_find(struct buffer *buffer, const struct partition *partition, const struct query *query,
	       bool reading, struct finding *found)
{
	int rc = -ENOENT;

	for (uint32_t i = partition->run_count; i-- > 0 && rc == -ENOENT;) {
		found->run = partition->runs[i];
		if (reading) {
			run_note_read(&buffer->pool, found->run);
		}
		rc = run_find(&buffer->pool, found->run, query, &found->offset, &found->record);
	}
	return rc;
}

static void
buffer_add_dead(struct buffer *buffer, struct run *run, uint64_t charge)
{
	run->dead += charge;
	buffer->dead += charge;
}

void
buffer_note_time(struct buffer *buffer, uint64_t time_ms)
{
	struct run *run;

	TAILQ_FOREACH(run, &buffer->runs, link) {
		if (run->expiring == 0 || run->first_expiry_ms > time_ms) {
			continue;
		}
		run->unsure = true;
		if (run->last_expiry_ms <= time_ms && !run->busy) {
			buffer_add_dead(buffer, run,
					run->expiring - spdk_min(run->expiring, run->dead));
			run->expired_ms = run->last_expiry_ms;
		}
	}
}

/* Without a device, a tombstone hides nothing that a copy keeps, so it is dead from the start. */
static void
buffer_count_dead(struct buffer *buffer, const struct partition *partition,
		  const struct record *record, uint64_t hash)
{
	uint32_t point = sample_point(hash, buffer->sample_unit);
	bool alone = !buffer->policy.flushes;
	struct query query = {record->key, hash, UINT64_MAX};
	struct finding old;

	if (point < buffer->charge_max &&
	    partition_find(buffer, partition, &query, false, &old) == 0 &&
	    point < record_charge(&old.record) &&
	    !record_has_expired(&old.record, old.run->expired_ms) &&
	    !(alone && old.record.kind == RECORD_DELETE)) {
		buffer_add_dead(buffer, old.run,
				spdk_max(record_charge(&old.record), buffer->sample_unit));
	}
	if (alone && record->kind == RECORD_DELETE) {
		buffer_add_dead(buffer, partition->active, record_charge(record));
	}
	buffer->charge_max = spdk_max(buffer->charge_max, (uint32_t)record_charge(record));
}

int
buffer_append(struct buffer *buffer, struct record *record, const struct iovec *value,
	      int value_count, uint64_t keep_seq)
{
	uint64_t hash = key_hash(record->key);
	uint32_t index = radix_find(&buffer->radix, record->key);
	struct run *run = buffer->partitions[index]->active;

	/* Not twice in a batch, whose room was reckoned with one new run for each partition. */
	if (run != NULL &&
	    spdk_unlikely(run_charge(run) >= buffer->run_bytes_max ||
			  run->pmtable_count >= BUFFER_RUN_PMTABLES_MAX) &&
	    run->summary.newest_seq <= buffer->batch_end_seq) {
		int rc = buffer_freeze(buffer, run);

		if (rc != 0) {
			return rc;
		}
		run = NULL;
	}
	if (spdk_unlikely(run == NULL)) {
		run = buffer->partitions[index]->active = run_create(&buffer->pool);
		run_take_leaf(&buffer->pool, run);
		record_tail_init(&run->tail, buffer->chunks, CHUNK_RECORDS,
				 buffer_run_horizon(buffer), 0);
		run->log_page = buffer->log.head_page;
		run->first_partition = run->last_partition = index;
		TAILQ_INSERT_TAIL(&buffer->runs, run, link);
		buffer_list_run(buffer, run);
	}
	leaf_prefetch(run->leaf, hash);
	hot_prefetch_drop(&buffer->hot, hash);
	buffer_count_dead(buffer, buffer->partitions[index], record, hash);
	buffer->hot.recent_writes++;
	record->seq = log_issue(&buffer->log);
	buffer->charge += record_charge(record);
	buffer->large_bytes += record->large_bytes;
	buffer->tombstones += record->kind == RECORD_DELETE;

	uint64_t offset = record_append(&run->tail, buffer->chunks, buffer->staging, record, value,
					value_count);

	log_append(&buffer->log,
		   &(struct log_entry){record, {value, value_count}, run->tail.run_id});
	if (!(record->flags & RECORD_BATCH_GOES_ON)) {
		buffer->batch_end_seq = record->seq;
	}
	hot_drop(&buffer->hot, hash);
	return run_index(&buffer->pool, run, record, hash, offset, keep_seq);
}

int
buffer_find(struct buffer *buffer, const struct query *query, struct finding *found)
{
	return partition_find(buffer, buffer->partitions[radix_find(&buffer->radix, query->key)],
			      query, true, found);
}

uint64_t
buffer_oldest_pointer(const struct buffer *buffer)
{
	uint64_t oldest = UINT64_MAX;

	for (const struct run *run = TAILQ_FIRST(&buffer->runs);
	     run != NULL && buffer->large_bytes > 0; run = TAILQ_NEXT(run, link)) {
		if (run->summary.pointer_seq != 0) {
			oldest = spdk_min(oldest, run->summary.pointer_seq);
		}
	}
	return oldest;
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
int
buffer_locate(const struct buffer *buffer, struct run *run)
{
	struct record least, greatest;

	if (record_load(buffer->chunks, run->summary.least_offset, &least) != 0 ||
	    record_load(buffer->chunks, run->summary.greatest_offset, &greatest) != 0) {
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
	struct run *older = TAILQ_LAST(&buffer->runs, run_list);
	int rc = buffer_locate(buffer, run);

	while (older != NULL && older->tail.rank > run->tail.rank) {
		older = TAILQ_PREV(older, run_list, link);
	}
	if (older != NULL) {
		TAILQ_INSERT_AFTER(&buffer->runs, older, run, link);
	} else {
		TAILQ_INSERT_HEAD(&buffer->runs, run, link);
	}
	buffer->charge += run_charge(run);
	buffer->dead += run->dead;
	buffer->large_bytes += run->summary.large_bytes;
	buffer->tombstones += run->summary.tombstones;
	buffer->charge_max =
		spdk_max(buffer->charge_max, (uint32_t)(run_charge(run) / run->summary.records));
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
	buffer->retired_seq = spdk_max(buffer->retired_seq, run->summary.newest_seq);
	buffer->charge -= run_charge(run);
	buffer->dead -= run->dead;
	buffer->large_bytes -= run->summary.large_bytes;
	buffer->tombstones -= run->summary.tombstones;
	TAILQ_REMOVE(&buffer->runs, run, link);
	run->retired = true;
	buffer->pool.unlisted_runs++;
	run_unref(&buffer->pool, run);
}
