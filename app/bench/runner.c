/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps a workload's operations in flight, and checks what they return. */

#include "bench.h"

#include "spdk/env.h"
#include "spdk/thread.h"
#include "spdk/zipf.h"

/* Values are windows into this many random bytes, behind a word that names the key and the write.
 */
#define RUNNER_NOISE_BYTES (256U << 10)

struct slot {
	struct runner *runner;
	uint64_t index;
	uint64_t start_ticks;
	uint64_t tag;
	char key[BENCH_KEY_BYTES];
	struct iovec value[2];
	uint8_t *buffer;
};

struct runner {
	const struct options *options;
	struct lwckv_store *store;
	struct lwckv_channel *channel;
	struct lwckv_write_opts write_opts;
	struct slot *slots;
	uint8_t *noise;
	uint8_t *buffers;
	/* For each key, how often it was written: 0 for never, then 1 to 255 over and over. */
	uint8_t *writes;
	uint64_t random;
	struct spdk_zipf *zipf;
	/* The hottest key of this job. */
	uint64_t hottest;

	struct job_result *result;
	void (*done)(void);
	struct spdk_poller *settler;
	uint64_t issued;
	uint32_t in_flight;
	uint64_t start_ticks;
	uint64_t end_ticks;
	bool stopping;
};

/* A bijection, so different numbers give different keys, in no order. */
static uint64_t
scramble(uint64_t x)
{
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93ULL;
	x = (x ^ x >> 32) * 0xd6e8feb86659fd93ULL;
	return x ^ x >> 32;
}

static void
slot_choose(struct slot *slot, uint64_t index)
{
	uint64_t word = scramble(index + (slot->runner->options->seed << 40));

	slot->index = index;
	for (int i = 0; i < BENCH_KEY_BYTES; i++) {
		slot->key[i] = "0123456789abcdef"[word >> (60 - 4 * i) & 15];
	}
}

/* Points `value` at what the key's last write wrote. */
static void
slot_expect(struct slot *slot, struct iovec *value)
{
	const struct runner *runner = slot->runner;
	size_t size = runner->options->value_size;
	size_t tag_bytes = spdk_min(size, sizeof(slot->tag));

	slot->tag = scramble(slot->index << 8 | runner->writes[slot->index]);
	value[0] = (struct iovec){&slot->tag, tag_bytes};
	value[1] = (struct iovec){runner->noise + slot->tag % RUNNER_NOISE_BYTES, size - tag_bytes};
}

static const char *
slot_check_read(struct slot *slot, int rc, const struct lwckv_result *result)
{
	const struct runner *runner = slot->runner;
	struct iovec expected[2];

	if (rc != 0 && rc != -ENOENT) {
		return lwckv_last_error();
	}
	if (slot->index >= runner->options->records || runner->writes[slot->index] == 0) {
		return rc == -ENOENT ? NULL : "a key was found that was never written";
	}
	slot_expect(slot, expected);
	if (rc != 0 || result->size != runner->options->value_size ||
	    memcmp(slot->buffer, expected[0].iov_base, expected[0].iov_len) != 0 ||
	    memcmp(slot->buffer + expected[0].iov_len, expected[1].iov_base, expected[1].iov_len) !=
		    0) {
		return "a get did not return what was written";
	}
	return NULL;
}

static void
runner_error(struct runner *runner, const char *message)
{
	if (runner->result->errors++ == 0) {
		fprintf(stderr, "lwckv_bench: %s: %s\n", g_workload_names[runner->result->workload],
			message);
	}
	runner->stopping = true;
}

static int
runner_settle(void *arg)
{
	struct runner *runner = arg;
	struct job_result *result = runner->result;

	if (lwckv_get_stats(runner->store, &result->after, sizeof(result->after)) != 0) {
		runner_error(runner, lwckv_last_error());
		result->after = result->before;
	} else if (result->after.jobs_running > 0) {
		return SPDK_POLLER_IDLE;
	}
	spdk_poller_unregister(&runner->settler);
	runner->done();
	return SPDK_POLLER_BUSY;
}

static void
runner_flushed(void *arg, int rc, const struct lwckv_result *result)
{
	struct runner *runner = arg;

	if (rc != 0) {
		runner_error(runner, lwckv_last_error());
	}
	runner->settler = SPDK_POLLER_REGISTER(runner_settle, runner, 1000);
}

static void slot_issue(struct slot *slot, uint64_t now);

static void
slot_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct slot *slot = arg;
	struct runner *runner = slot->runner;
	uint64_t now = spdk_get_ticks();
	const char *error = rc != 0 ? lwckv_last_error() : NULL;

	if (runner->result->workload >= WORKLOAD_READRANDOM) {
		error = slot_check_read(slot, rc, result);
	}
	if (error != NULL) {
		runner_error(runner, error);
	} else {
		runner->result->ops++;
	}
	spdk_histogram_data_tally(runner->result->latency_ticks,
				  spdk_max(now - slot->start_ticks, 1U));
	slot_issue(slot, now);
}

static uint64_t
runner_pick(struct runner *runner)
{
	uint64_t number = runner->zipf != NULL ? runner->hottest + spdk_zipf_generate(runner->zipf)
					       : scramble(runner->random++);

	return number % runner->options->records;
}

static int
slot_submit(struct slot *slot)
{
	struct runner *runner = slot->runner;
	enum workload workload = runner->result->workload;
	uint64_t records = runner->options->records;
	uint64_t index = workload == WORKLOAD_FILLRANDOM ? runner->issued : runner_pick(runner);

	slot_choose(slot, workload == WORKLOAD_READMISSING ? records + index : index);
	runner->issued++;
	if (workload >= WORKLOAD_READRANDOM) {
		slot->value[0] = (struct iovec){slot->buffer, runner->options->value_size};
		return lwckv_get(runner->channel, slot->key, sizeof(slot->key), slot->value, 1,
				 NULL, slot_done, slot);
	}
	/* One channel's writes are admitted in the order of their calls, so the last call wins. */
	runner->writes[index] = runner->writes[index] % UINT8_MAX + 1;
	slot_expect(slot, slot->value);
	return lwckv_put(runner->channel, slot->key, sizeof(slot->key), slot->value, 2,
			 &runner->write_opts, slot_done, slot);
}

static void
slot_issue(struct slot *slot, uint64_t now)
{
	struct runner *runner = slot->runner;
	bool fill = runner->result->workload == WORKLOAD_FILLRANDOM;

	if (!runner->stopping &&
	    (fill ? runner->issued < runner->options->records : now < runner->end_ticks)) {
		slot->start_ticks = now;
		if (slot_submit(slot) == 0) {
			return;
		}
		runner_error(runner, lwckv_last_error());
	}
	if (--runner->in_flight == 0) {
		watch_stop();
		runner->result->seconds =
			(double)(now - runner->start_ticks) / (double)spdk_get_ticks_hz();

		int rc = lwckv_flush(runner->channel, runner_flushed, runner);

		if (rc != 0) {
			runner_flushed(runner, rc, NULL);
		}
	}
}

void
runner_start(struct runner *runner, struct job_result *result, void (*done)(void))
{
	const struct options *options = runner->options;

	runner->result = result;
	runner->done = done;
	runner->issued = 0;
	runner->hottest = scramble(runner->random++) % options->records;
	runner->in_flight = (uint32_t)options->iodepth;
	lwckv_get_stats(runner->store, &result->before, sizeof(result->before));
	watch_start(runner->store, result);
	runner->start_ticks = spdk_get_ticks();
	runner->end_ticks = runner->start_ticks + options->runtime * spdk_get_ticks_hz();
	for (uint64_t i = 0; i < options->iodepth; i++) {
		slot_issue(&runner->slots[i], spdk_get_ticks());
	}
}

void
runner_stop(struct runner *runner)
{
	runner->stopping = true;
}

struct runner *
runner_create(const struct options *options, struct lwckv_store *store)
{
	struct runner *runner = calloc(1, sizeof(*runner));
	size_t noise_words = (RUNNER_NOISE_BYTES + options->value_size) / sizeof(uint64_t) + 1;

	if (runner == NULL) {
		return NULL;
	}
	*runner = (struct runner){
		.options = options,
		.store = store,
		.channel = lwckv_get_channel(store),
		.slots = calloc(options->iodepth, sizeof(struct slot)),
		.noise = malloc(noise_words * 8),
		.buffers = calloc(options->iodepth, options->value_size + 1),
		.writes = calloc(options->records, 1),
		.random = scramble(options->seed),
		.zipf = options->zipfian
				? spdk_zipf_create(options->records, 0.99, (uint32_t)options->seed)
				: NULL,
	};
	if (!runner->slots || !runner->noise || !runner->buffers || !runner->writes ||
	    (options->zipfian && !runner->zipf)) {
		runner_free(runner);
		return NULL;
	}
	lwckv_write_opts_init(&runner->write_opts, sizeof(runner->write_opts));
	runner->write_opts.nosync = options->nosync;
	for (size_t i = 0; i < noise_words; i++) {
		uint64_t word = scramble(runner->random++);

		memcpy(runner->noise + 8 * i, &word, sizeof(word));
	}
	for (uint64_t i = 0; i < options->iodepth; i++) {
		runner->slots[i].runner = runner;
		runner->slots[i].buffer = runner->buffers + i * options->value_size;
	}
	return runner;
}

void
runner_free(struct runner *runner)
{
	lwckv_put_channel(runner->channel);
	spdk_zipf_free(&runner->zipf);
	free(runner->slots);
	free(runner->noise);
	free(runner->buffers);
	free(runner->writes);
	free(runner);
}
