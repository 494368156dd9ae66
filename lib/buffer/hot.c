/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer/hot.h"
#include "util/tuning.h"

#include <stdatomic.h>

#define HOT_EARNING_READS 2U
/* The share of reads is that of about so many operations. */
#define HOT_RECENT_OPS 65536U
/* Of one call, in bytes, with each record counting for more than its own. */
#define HOT_EVICT_BYTES (32U << 10)
#define HOT_RECORD_BYTES 512U
/* Of one call, in buckets, with each copy counting for a full one more. */
#define HOT_PURGE_WORK 1024U

/* A slot, from its low bits: the offset in units of alignment, the uses, and the signature. */
#define SLOT_USES_SHIFT 40
#define SLOT_USES_MAX 15U
#define SLOT_SIGNATURE_SHIFT 44
#define GHOST_READS_MASK 3U

static uint64_t
slot_offset(uint64_t slot)
{
	return (slot & ((1ULL << SLOT_USES_SHIFT) - 1)) * RECORD_ALIGN_BYTES;
}

static uint32_t
slot_uses(uint64_t slot)
{
	return (uint32_t)(slot >> SLOT_USES_SHIFT) & SLOT_USES_MAX;
}

static uint64_t
slot_make(uint64_t hash, uint64_t offset, uint32_t uses)
{
	return hash >> SLOT_SIGNATURE_SHIFT << SLOT_SIGNATURE_SHIFT |
	       (uint64_t)uses << SLOT_USES_SHIFT | offset / RECORD_ALIGN_BYTES;
}

static uint64_t *
hot_bucket(const struct hot *hot, uint64_t hash)
{
	return hot->buckets[(hash & UINT32_MAX) * hot->bucket_count >> 32];
}

/* A bucket has each signature once. Returns NULL if it does not have this one. */
static uint64_t *
hot_slot(const struct hot *hot, uint64_t hash)
{
	uint64_t *bucket = hot_bucket(hot, hash);

	for (uint64_t *slot = bucket; slot < bucket + HOT_BUCKET_SLOTS; slot++) {
		if ((*slot ^ hash) >> SLOT_SIGNATURE_SHIFT == 0 && *slot != 0) {
			return slot;
		}
	}
	return NULL;
}

static void
hot_set(struct hot *hot, uint64_t *slot, uint64_t value)
{
	hot->count += (uint64_t)(value != 0) - (*slot != 0);
	hot->uses += (uint64_t)slot_uses(value) - slot_uses(*slot);
	__atomic_store_n(slot, value, __ATOMIC_RELEASE);
}

void
hot_init(struct hot *hot, struct chunk_pool *chunks, uint32_t copies, uint8_t *staging,
	 uint8_t *scratch, struct arena *arena)
{
	*hot = (struct hot){
		.chunks = chunks,
		.bucket_count = copies / HOT_BUCKET_SLOTS + 1,
		.ghost_count =
			(uint32_t)spdk_min(chunks->pm->superblock.layout.bytes >> 10, copies) + 1,
		.spare_chunks = chunk_cache_floor(chunks),
		.staging = staging,
		.scratch = scratch,
	};
	ARENA_ARRAY(arena, hot->buckets, hot->bucket_count);
	ARENA_ARRAY(arena, hot->ghosts, hot->ghost_count);
}

static _Atomic uint16_t *
hot_ghost(const struct hot *hot, uint64_t hash)
{
	return &hot->ghosts[(hash & UINT32_MAX) * hot->ghost_count >> 32];
}

static uint32_t
hot_ghost_reads(const struct hot *hot, uint64_t hash)
{
	uint32_t ghost = atomic_load_explicit(hot_ghost(hot, hash), memory_order_relaxed);

	return ((ghost ^ hash >> 48) & ~GHOST_READS_MASK) == 0 ? ghost & GHOST_READS_MASK : 0;
}

void
hot_prefetch(const struct hot *hot, uint64_t hash)
{
	__builtin_prefetch(hot_bucket(hot, hash), 1);
	__builtin_prefetch(hot_ghost(hot, hash), 1);
}

void
hot_prefetch_drop(const struct hot *hot, uint64_t hash)
{
	if (hot->count > 0) {
		__builtin_prefetch(hot_bucket(hot, hash), 1);
	}
}

bool
hot_is_earned(const struct hot *hot, uint64_t hash)
{
	return hot_ghost_reads(hot, hash) >= HOT_EARNING_READS;
}

bool
hot_note_read(struct hot *hot, uint64_t hash)
{
	uint32_t reads = hot_ghost_reads(hot, hash);

	reads += reads < GHOST_READS_MASK;
	atomic_store_explicit(hot_ghost(hot, hash),
			      (uint16_t)((hash >> 48 & ~GHOST_READS_MASK) | reads),
			      memory_order_relaxed);
	return reads >= HOT_EARNING_READS;
}

bool
hot_find(struct hot *hot, struct key key, uint64_t hash, uint64_t *offset, struct record *record)
{
	uint64_t *slot = hot->count > 0 ? hot_slot(hot, hash) : NULL;

	if (slot == NULL) {
		return false;
	}
	*offset = slot_offset(*slot);
	if (record_check(hot->chunks, *offset, record) == NULL || !key_equal(record->key, key)) {
		hot_set(hot, slot, 0);
		return false;
	}
	hot_set(hot, slot, slot_make(hash, *offset, spdk_min(slot_uses(*slot) + 1, SLOT_USES_MAX)));
	return true;
}

/* The offset in the hash's slot, or 0. */
static uint64_t
hot_peek_offset(const struct hot *hot, uint64_t hash)
{
	const uint64_t *bucket = hot_bucket(hot, hash);

	for (uint32_t i = 0; i < HOT_BUCKET_SLOTS; i++) {
		uint64_t slot = __atomic_load_n(&bucket[i], __ATOMIC_ACQUIRE);

		if ((slot ^ hash) >> SLOT_SIGNATURE_SHIFT == 0 && slot != 0) {
			return slot_offset(slot);
		}
	}
	return 0;
}

bool
hot_peek(const struct hot *hot, struct key key, struct iovec to, struct record *record,
	 const _Atomic uint64_t *erased_seq)
{
	uint64_t hash = key_hash(key), offset = hot_peek_offset(hot, hash);

	if (offset == 0 || !record_peek(hot->chunks, offset, key, to, record)) {
		return false;
	}
	/* Whatever replaces the record, puts another there or purges it, first drops its slot. On
	 * x86 no later load overtakes the copy. */
	atomic_signal_fence(memory_order_acquire);
	return record->seq > *erased_seq && hot_peek_offset(hot, hash) == offset;
}

void
hot_drop_slowly(struct hot *hot, uint64_t hash)
{
	uint64_t *slot = hot_slot(hot, hash);

	if (slot != NULL) {
		hot_set(hot, slot, 0);
	}
}

bool
hot_purge(struct hot *hot, const struct erasures *erasures, uint32_t *bucket)
{
	for (uint32_t work = 0; hot->count > 0 && *bucket < hot->bucket_count; ++*bucket) {
		if (work++ >= HOT_PURGE_WORK) {
			return false;
		}
		for (uint64_t *slot = hot->buckets[*bucket];
		     slot < hot->buckets[*bucket] + HOT_BUCKET_SLOTS; slot++) {
			struct record record;

			work += *slot != 0 ? HOT_BUCKET_SLOTS : 0;
			if (*slot != 0 &&
			    (record_check(hot->chunks, slot_offset(*slot), &record) == NULL ||
			     erasures_hide(erasures, &record))) {
				hot_set(hot, slot, 0);
			}
		}
	}
	return true;
}

static uint32_t
hot_chunks_for(const struct hot *hot, const struct record *record)
{
	return (record_span(record) >> hot->chunks->shift) + 2;
}

static uint64_t
hot_append(struct hot *hot, const struct record *record, const void *value)
{
	struct iovec iov = {(void *)value, record->value_bytes};
	struct record copy = {record->key, record->seq, record->value_bytes, RECORD_PUT,
			      .expires_ms = record->expires_ms};

	if (hot->chunk_count == 0) {
		record_tail_init(&hot->tail, hot->chunks, CHUNK_HOT, hot->chunks->next_generation,
				 0);
		hot->head = (struct record_place){hot->tail.first_chunk, 0};
		hot->chunk_count = 1;
	}

	uint32_t before = hot->tail.chunk_count;
	uint64_t offset = record_append(&hot->tail, hot->chunks, hot->staging, &copy, &iov, 1);

	hot->chunk_count += hot->tail.chunk_count - before;
	return offset;
}

static void
hot_free_before(struct hot *hot, uint32_t chunk)
{
	while (hot->tail.first_chunk != chunk) {
		uint32_t first = hot->tail.first_chunk;

		hot->tail.first_chunk = hot->chunks->chunks[first].next;
		hot->chunks->chunks[first].next = CHUNK_NONE;
		chunk_put_chain(hot->chunks, first);
		hot->chunk_count--;
	}
}

/* Takes the oldest copy off the queue. Returns the work that this was. */
static uint32_t
hot_evict(struct hot *hot, bool second_round)
{
	struct record record;
	uint64_t offset;

	if (record_walk(hot->chunks, &hot->head, &offset, &record) == NULL) {
		/* The queue is empty, or else damaged. */
		hot_free_before(hot, CHUNK_NONE);
		return HOT_EVICT_BYTES;
	}

	uint64_t hash = key_hash(record.key);
	uint64_t *slot = hot_slot(hot, hash);
	uint32_t work = HOT_RECORD_BYTES;

	if (slot != NULL && slot_offset(*slot) == offset) {
		/* As in SplitKV, the average is taken off those that stay. */
		uint32_t uses = slot_uses(*slot),
			 average = (uint32_t)spdk_max(hot->uses / hot->count, 1U);
		bool stays =
			second_round && uses > 0 &&
			hot->chunks->free > hot->spare_chunks / 2 + hot_chunks_for(hot, &record) &&
			record_copy_value(hot->chunks, offset, hot->scratch) == 0;

		hot_set(hot, slot,
			stays ? slot_make(hash, hot_append(hot, &record, hot->scratch),
					  uses - spdk_min(uses, average))
			      : 0);
		work += stays ? record.value_bytes : 0;
	}
	hot_free_before(hot, hot->head.chunk);
	return work;
}

void
hot_point(struct hot *hot, uint64_t hash, uint64_t offset)
{
	uint64_t *bucket = hot_bucket(hot, hash), *slot = hot_slot(hot, hash);

	if (slot == NULL) {
		slot = bucket;
		for (uint64_t *other = bucket; other < bucket + HOT_BUCKET_SLOTS && *slot != 0;
		     other++) {
			slot = *other == 0 || slot_uses(*other) < slot_uses(*slot) ? other : slot;
		}
	}
	hot_set(hot, slot, slot_make(hash, offset, 0));
}

bool
hot_insert(struct hot *hot, const struct record *record, uint64_t hash, const void *value)
{
	uint32_t chunks = hot_chunks_for(hot, record);

	/* It may go somewhat over the budget. The next polls make room. */
	if (hot->chunk_count + chunks > hot->budget_chunks + hot->budget_chunks / 16 + 2 ||
	    hot->budget_chunks == 0 || hot->chunks->free < hot->spare_chunks + chunks) {
		return false;
	}
	hot_point(hot, hash, hot_append(hot, record, value));
	hot->copies++;
	return true;
}

void
hot_poll(struct hot *hot, uint32_t budget_chunks)
{
	uint32_t ops = hot->recent_reads + hot->recent_scans + hot->recent_writes;

	hot->budget_chunks = budget_chunks;
	if (ops > spdk_min(HOT_RECENT_OPS, 16 * hot->ghost_count)) {
		hot->recent_reads /= 2;
		hot->recent_scans /= 2;
		hot->recent_writes /= 2;
	}
	/* One that is far over its budget is shrinking, and keeps nothing. */
	for (uint32_t work = 0; hot->chunk_count > hot->budget_chunks && work < HOT_EVICT_BYTES;) {
		work += hot_evict(hot, hot->chunk_count < hot->budget_chunks +
								  hot->budget_chunks / 8 + 3 &&
					       hot->budget_chunks > 2);
	}
}
