/* SPDX-License-Identifier: BSD-3-Clause */

#include "stream.h"

#include "job.h"

/* A time series loses its oldest records once it has grown by one part in so many. */
#define EXPIRY_PARTS 8U
#define POSITION_BITS 48

static bool
stream_is_queue(const struct job *job)
{
	return job->options->workload->order == ORDER_QUEUE;
}

static struct stream *
stream_of(const struct job *job, const struct op *op)
{
	return stream_is_queue(job) ? &job->streams->queues[op->series]
				    : &job->streams->series[op->series];
}

/* It is never a number of the dataset's records, and so gives values of its own. */
static uint64_t
stream_record(const struct job *job, const struct op *op, uint64_t position)
{
	return (stream_is_queue(job) ? 1ULL : 2ULL) << 60 | op->series << POSITION_BITS | position;
}

/* A sign that sorts below the digits, 3 hex digits of the series, and 12 of the position. */
static void
stream_key(const struct job *job, const struct op *op, uint64_t position, char *key)
{
	key_from_word(stream_record(job, op, position), key);
	key[0] = stream_is_queue(job) ? '#' : '%';
}

static void
stream_put(const struct job *job, struct op *op, uint64_t position)
{
	op->type = OP_PUT;
	stream_key(job, op, position, op->key);
	dataset_value(job->dataset, stream_record(job, op, position), 0, &op->value);
}

/* From the stream's fixed start, so the engine must get past all that was ever deleted. */
static void
stream_scan_first(const struct job *job, struct op *op)
{
	op->type = OP_SCAN;
	op->scan_left = 1;
	op->position = stream_of(job, op)->head;
	stream_key(job, op, 0, op->key);
}

void
stream_start(const struct job *job, struct op *op)
{
	const struct job_options *options = job->options;

	/* A lane takes turns among every `iodepth`th stream. */
	if (op->lane + op->turn * options->iodepth >= options->series) {
		op->turn = 0;
	}
	op->series = op->lane + op->turn++ * options->iodepth;

	const struct stream *stream = stream_of(job, op);
	uint64_t length = stream->tail - stream->head;
	uint64_t kept = spdk_max(job->dataset->records / options->series, 1U);

	if (!stream_is_queue(job) && length > kept + kept / EXPIRY_PARTS) {
		op->type = OP_DELETE_RANGE;
		op->position = stream->tail - kept;
		stream_key(job, op, 0, op->key);
		stream_key(job, op, op->position, op->end);
	} else if (op->type == OP_SCAN && length > 0) {
		op->scan_left = spdk_min(op->scan_left, length);
		op->position = stream->tail - op->scan_left;
		stream_key(job, op, op->position, op->key);
	} else {
		stream_put(job, op, stream->tail);
	}
}

bool
stream_advance(const struct job *job, struct op *op)
{
	struct stream *stream = stream_of(job, op);
	bool consumes = stream_is_queue(job) && !job->options->workload->sweeps;

	switch (op->type) {
	case OP_PUT:
		stream->tail++;
		if (consumes) {
			stream_scan_first(job, op);
		}
		return consumes;
	case OP_SCAN:
		if (consumes) {
			op->type = OP_DELETE;
			stream_key(job, op, stream->head, op->key);
		}
		return consumes;
	case OP_DELETE_RANGE:
		/* Scans of recent records would never show that it took too much or too little. */
		stream->head = op->position;
		stream_scan_first(job, op);
		return true;
	default:
		stream->head++;
		return false;
	}
}

const char *
stream_check_item(const struct job *job, struct op *op, const char *key, size_t key_len,
		  const void *data, size_t size)
{
	uint64_t position = op->position++;
	char expected[BENCH_KEY_BYTES];
	struct value value;

	if (key_len != BENCH_KEY_BYTES) {
		return "a scan returned a key that was never written";
	}
	stream_key(job, op, position, expected);

	int order = memcmp(key, expected, BENCH_KEY_BYTES);

	if (order != 0) {
		return order > 0 ? "a scan left out a key"
				 : "a scan returned a key that was deleted, or out of order";
	}
	dataset_value(job->dataset, stream_record(job, op, position), 0, &value);
	return value_equals(&value, data, size) ? NULL : "a read did not return what was written";
}
