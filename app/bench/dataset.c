/* SPDX-License-Identifier: BSD-3-Clause */

#include "dataset.h"

#include "mixgraph.h"

#include "spdk/util.h"

#define NOISE_BYTES (256U << 10)
#define RESIDENT_RECORDS_MAX (1ULL << 27)
#define INSERTS_MAX (1ULL << 27)
/* The last is that of the missing keys. */
#define GENERATIONS (1U << 16)
/* A count of versions that has reached this stands for all of them. */
#define VERSIONS_ALL 1023U
#define SCAN_AHEAD 4U

/*
 * A record's puts have versions from 0 up. Puts in flight together may take effect in any order, so
 * older versions are ruled out only when a whole burst of overlapping puts has ended.
 */
union state {
	uint64_t word;
	struct {
		uint32_t versions;
		/* How many of the latest a read may return, and how many are of this burst. */
		uint32_t readable : 10;
		uint32_t burst : 10;
		uint32_t in_flight : 11;
		bool present : 1;
	};
};

bool
dataset_init(struct dataset *dataset, const struct options *options)
{
	uint64_t records = options->records;
	size_t noise_bytes = SPDK_ALIGN_CEIL(NOISE_BYTES + options->value_max, sizeof(uint64_t));

	*dataset = (struct dataset){
		.records = records,
		.value_min = options->value_min,
		.value_sizes = options->value_max - options->value_min + 1,
		.pareto_values = options->pareto_values,
		.salt = scramble(~options->seed),
		.rank_width = UINT64_MAX / records,
		.generation_width = UINT64_MAX / records / 2 / GENERATIONS,
		.capacity = spdk_min(records + INSERTS_MAX, records * (GENERATIONS - 1)),
		.count = records,
		.settled = records,
	};
	shuffle_init(&dataset->ranks, records, options->seed);
	dataset->states = mmap(NULL, dataset->capacity * sizeof(uint64_t), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (dataset->states == MAP_FAILED) {
		return false;
	}
	madvise(dataset->states, dataset->capacity * sizeof(uint64_t), MADV_HUGEPAGE);
	/* In a job, the fault of a huge page would count as milliseconds of the engine's. */
	madvise(dataset->states, spdk_min(records, RESIDENT_RECORDS_MAX) * sizeof(uint64_t),
		MADV_POPULATE_WRITE);
	dataset->noise = malloc(noise_bytes);
	if (dataset->noise == NULL) {
		dataset_fini(dataset);
		return false;
	}
	for (size_t i = 0; i < noise_bytes; i += sizeof(uint64_t)) {
		uint64_t word = scramble(dataset->salt + i);

		memcpy(dataset->noise + i, &word, sizeof(word));
	}
	return true;
}

void
dataset_fini(struct dataset *dataset)
{
	munmap(dataset->states, dataset->capacity * sizeof(uint64_t));
	free(dataset->noise);
}

static union state
dataset_state(const struct dataset *dataset, uint64_t record)
{
	return (union state){atomic_load(&dataset->states[record])};
}

static uint64_t
dataset_rank_start(const struct dataset *dataset, uint64_t rank)
{
	return rank * dataset->rank_width +
	       random_below(scramble(rank ^ dataset->salt), dataset->rank_width / 2);
}

static void
dataset_key_at(const struct dataset *dataset, uint64_t rank, uint64_t generation, char *key)
{
	key_from_word(dataset_rank_start(dataset, rank) + generation * dataset->generation_width,
		      key);
}

void
dataset_key(const struct dataset *dataset, uint64_t record, char *key)
{
	dataset_key_at(dataset, shuffle_apply(&dataset->ranks, record % dataset->records),
		       record / dataset->records, key);
}

void
dataset_missing_key(const struct dataset *dataset, uint64_t record, char *key)
{
	dataset_key_at(dataset, shuffle_apply(&dataset->ranks, record % dataset->records),
		       GENERATIONS - 1, key);
}

bool
value_equals(const struct value *value, const void *data, size_t size)
{
	size_t tag_bytes = value->parts[0].iov_len;

	return size == value_size(value) && memcmp(data, &value->tag, tag_bytes) == 0 &&
	       memcmp((const char *)data + tag_bytes, value->parts[1].iov_base, size - tag_bytes) ==
		       0;
}

void
dataset_value(const struct dataset *dataset, uint64_t record, uint32_t version, struct value *value)
{
	value->tag = scramble(scramble(record ^ dataset->salt) + version);

	size_t size = dataset->pareto_values
			      ? mixgraph_value_size(value->tag)
			      : dataset->value_min + random_below(value->tag, dataset->value_sizes);
	size_t tag_bytes = spdk_min(size, sizeof(value->tag));

	value->parts[0] = (struct iovec){&value->tag, tag_bytes};
	value->parts[1] =
		(struct iovec){dataset->noise + value->tag % NOISE_BYTES, size - tag_bytes};
}

bool
dataset_insert(struct dataset *dataset, uint64_t *record)
{
	*record = atomic_load(&dataset->count);
	while (*record < dataset->capacity &&
	       !atomic_compare_exchange_weak(&dataset->count, record, *record + 1)) {
	}
	return *record < dataset->capacity;
}

uint64_t
dataset_settled(struct dataset *dataset)
{
	uint64_t settled = atomic_load(&dataset->settled);

	while (settled < atomic_load(&dataset->count)) {
		union state state = dataset_state(dataset, settled);

		if (state.versions == 0 || state.in_flight > 0) {
			break;
		}
		settled += atomic_compare_exchange_strong(&dataset->settled, &settled, settled + 1)
				   ? 1
				   : 0;
	}
	return settled;
}

void
dataset_start_put(struct dataset *dataset, uint64_t record, struct value *value)
{
	union state old = dataset_state(dataset, record), state;

	do {
		state = old;
		state.versions++;
		state.readable += state.readable < VERSIONS_ALL;
		state.burst += state.burst < VERSIONS_ALL;
		state.in_flight++;
	} while (!atomic_compare_exchange_weak(&dataset->states[record], &old.word, state.word));
	dataset_value(dataset, record, old.versions, value);
}

/* Comes before the change of the state, so a scan that sees the new state sees the stamp too. */
static void
dataset_stamp(struct dataset *dataset, uint64_t record)
{
	_Atomic uint64_t *stamp = &dataset->stamps[record % DATASET_STAMPS];
	uint64_t scans = atomic_load(&dataset->scans);
	uint64_t old = scans > 0 ? atomic_load(stamp) : 0;

	while (old < scans && !atomic_compare_exchange_weak(stamp, &old, scans)) {
	}
}

void
dataset_end_put(struct dataset *dataset, uint64_t record)
{
	union state old = dataset_state(dataset, record), state;

	dataset_stamp(dataset, record);
	do {
		state = old;
		state.present = true;
		state.in_flight--;
		if (state.in_flight == 0) {
			state.readable = state.burst;
			state.burst = 0;
		}
	} while (!atomic_compare_exchange_weak(&dataset->states[record], &old.word, state.word));
}

void
dataset_end_delete(struct dataset *dataset, uint64_t record)
{
	union state state = {.versions = dataset_state(dataset, record).versions};

	atomic_store(&dataset->states[record], state.word);
}

uint64_t
dataset_start_get(const struct dataset *dataset, uint64_t record)
{
	return dataset_state(dataset, record).word;
}

const char *
dataset_check_get(const struct dataset *dataset, uint64_t record, uint64_t start, const void *data,
		  size_t size)
{
	union state before = {start};
	uint32_t oldest = before.readable == VERSIONS_ALL ? 0 : before.versions - before.readable;
	uint32_t versions = dataset_state(dataset, record).versions;

	if (data == NULL) {
		return before.present ? "a key that was written was not found" : NULL;
	}
	for (uint32_t version = versions; version != oldest; version--) {
		struct value value;

		dataset_value(dataset, record, version - 1, &value);
		if (value_equals(&value, data, size)) {
			return NULL;
		}
	}
	return versions == oldest ? "a key was found that was deleted or never written"
				  : "a read did not return what was written";
}

void
dataset_start_scan(struct dataset *dataset, uint64_t record, struct scan_check *check)
{
	*check = (struct scan_check){shuffle_apply(&dataset->ranks, record % dataset->records),
				     record / dataset->records, dataset_settled(dataset),
				     ++dataset->scans};
}

/* If a put may have ended since the scan began, the scan may show any version, or none. */
static union state
dataset_scan_state(const struct dataset *dataset, const struct scan_check *check, uint64_t record)
{
	union state state = dataset_state(dataset, record);

	if (atomic_load(&dataset->stamps[record % DATASET_STAMPS]) >= check->number) {
		state.readable = VERSIONS_ALL;
		state.present = false;
	}
	return state;
}

/* Moves on to the place, and sees that no key before it was left out. */
static const char *
dataset_pass(const struct dataset *dataset, struct scan_check *check, uint64_t rank,
	     uint64_t generation)
{
	while (check->rank < rank || check->generation < generation) {
		uint64_t record = check->generation * dataset->records;

		if (record < check->settled) {
			record += shuffle_undo(&dataset->ranks, check->rank);
		}
		if (record < check->settled && dataset_scan_state(dataset, check, record).present) {
			return "a scan left out a key";
		}
		check->generation++;
		if (record >= check->settled && check->rank < rank) {
			check->rank++;
			check->generation = 0;
		}
	}
	return NULL;
}

void
dataset_start_first_scan(struct dataset *dataset, struct scan_check *check)
{
	dataset_start_scan(dataset, shuffle_undo(&dataset->ranks, 0), check);
	/* It stops at the first key that a scan must not leave out. */
	dataset_pass(dataset, check, dataset->records, 0);
}

const char *
dataset_check_item(const struct dataset *dataset, struct scan_check *check, const char *key,
		   size_t key_len, const void *data, size_t size)
{
	static const char unknown[] = "a scan returned a key that was never written";
	char expected[BENCH_KEY_BYTES];
	uint64_t word = 0;

	if (key_len != BENCH_KEY_BYTES) {
		return unknown;
	}
	for (int i = 0; i < BENCH_KEY_BYTES; i++) {
		word = word << 4 | (uint64_t)((key[i] & 15) + (key[i] > '9' ? 9 : 0));
	}

	uint64_t rank = word / dataset->rank_width;
	uint64_t generation =
		(word - dataset_rank_start(dataset, rank)) / dataset->generation_width;

	dataset_key_at(dataset, rank, generation, expected);
	if (rank >= dataset->records || generation >= GENERATIONS ||
	    memcmp(key, expected, BENCH_KEY_BYTES) != 0) {
		return unknown;
	}
	if (rank < check->rank || (rank == check->rank && generation < check->generation)) {
		return "a scan returned a key that was deleted, or out of order";
	}

	uint64_t record = generation * dataset->records + shuffle_undo(&dataset->ranks, rank);
	const char *error = record < atomic_load(&dataset->count)
				    ? dataset_pass(dataset, check, rank, generation)
				    : unknown;

	if (error != NULL) {
		return error;
	}
	/* States lie by record, so each would be a cache miss that counts as the engine's time. */
	if (rank + SCAN_AHEAD < dataset->records) {
		__builtin_prefetch(
			&dataset->states[shuffle_undo(&dataset->ranks, rank + SCAN_AHEAD)]);
	}
	check->generation++;
	return dataset_check_get(dataset, record, dataset_scan_state(dataset, check, record).word,
				 data, size);
}

const char *
dataset_check_end(const struct dataset *dataset, struct scan_check *check)
{
	return dataset_pass(dataset, check, dataset->records, 0);
}
