/* SPDX-License-Identifier: BSD-3-Clause */

#include "job.h"

#define PREFETCH_OPS 4
#define CLAIM_OPS 256

bool
tally_init(struct tally *tally)
{
	*tally = (struct tally){.read_ns = spdk_histogram_data_alloc(),
				.write_ns = spdk_histogram_data_alloc()};
	return tally->read_ns != NULL && tally->write_ns != NULL;
}

void
tally_fini(struct tally *tally)
{
	spdk_histogram_data_free(tally->read_ns);
	spdk_histogram_data_free(tally->write_ns);
}

void
tally_add(struct tally *sum, const struct tally *tally)
{
	sum->ops += tally->ops;
	sum->writes += tally->writes;
	sum->found += tally->found;
	sum->bytes += tally->bytes;
	sum->written_bytes += tally->written_bytes;
	sum->end_ns = spdk_max(sum->end_ns, tally->end_ns);
	spdk_histogram_data_merge(sum->read_ns, tally->read_ns);
	spdk_histogram_data_merge(sum->write_ns, tally->write_ns);
}

static uint64_t
job_op_limit(const struct job *job)
{
	const struct job_options *options = job->options;
	const struct workload *workload = options->workload;
	uint64_t limit = options->ops > 0 ? options->ops : UINT64_MAX;

	if (workload->sweeps) {
		return job->dataset->records *
		       (workload->type == OP_DELETE ? options->share : 100) / 100;
	}
	return workload->order == ORDER_SHUFFLED ? spdk_min(limit, job->records) : limit;
}

/*
 * A counter that cores share would cost a cached get a good part of its time. Where the order and
 * the count of the operations do not matter, a lane therefore takes many numbers at once.
 */
static uint64_t
job_claim_ops(const struct job_options *options)
{
	bool is_random = options->workload->order == ORDER_DISTRIBUTION &&
			 options->distribution != DISTRIBUTION_SEQUENTIAL;

	return is_random && options->ops == 0 && options->rate == 0 ? CLAIM_OPS : 1;
}

void
job_init(struct job *job, const struct options *options, uint32_t index, struct dataset *dataset,
	 struct streams *streams)
{
	const struct job_options *own = &options->jobs[index];

	*job = (struct job){
		.options = own,
		.dataset = dataset,
		.streams = workload_has_streams(own->workload) ? streams : NULL,
		.salt = scramble(scramble(options->seed) + index + 1),
		.records = dataset_settled(dataset),
		.claim_ops = job_claim_ops(own),
	};
	job->op_limit = job_op_limit(job);
	job->origin = random_below(scramble(~job->salt), job->records);
	zipf_init(&job->zipf, job->records, own->theta);
	shuffle_init(&job->shuffle, job->records, job->salt);
	mixgraph_init(&job->mixgraph, dataset->records, job->salt);
	if (own->workload->order == ORDER_FIRST) {
		dataset_start_first_scan(dataset, &job->first);
	}
}

void
job_start_clock(struct job *job)
{
	uint64_t runtime_ms = job->options->workload->sweeps ? 0 : job->options->runtime_ms;

	job->start_ns = clock_ns();
	job->end_ns = runtime_ms == 0 ? UINT64_MAX : job->start_ns + runtime_ms * 1000000;
}

void
job_fail(struct job *job, const char *message)
{
	job->stopping = true;
	if (job->errors++ == 0) {
		fprintf(stderr, "lwckv_bench: %s: %s\n", job->options->name, message);
	}
}

static void
op_check(struct job *job, struct op *op, const char *error)
{
	char message[1024];

	if (error != NULL && !op->failed) {
		op->failed = true;
		snprintf(message, sizeof(message), "%s (at key %.*s)", error, BENCH_KEY_BYTES,
			 op->key);
		job_fail(job, message);
	}
}

bool
job_schedule(struct job *job, struct op *op, uint64_t now_ns, uint64_t *number)
{
	uint64_t rate = op->of_writer ? job->options->write_rate : job->options->rate;

	if (job->stopping || now_ns >= job->end_ns ||
	    (op->of_writer && job->issued >= job->op_limit)) {
		return false;
	}
	if (!op->of_writer && op->claimed == op->claimed_end) {
		op->claimed = atomic_fetch_add(&job->issued, job->claim_ops);
		op->claimed_end = op->claimed + job->claim_ops;
	}
	*number = op->of_writer ? job->writer_issued++ : op->claimed++;
	op->start_ns = rate == 0 ? now_ns
				 : job->start_ns + *number / rate * SPDK_SEC_TO_NSEC +
					   *number % rate * SPDK_SEC_TO_NSEC / rate;
	return op->start_ns < job->end_ns && (op->of_writer || *number < job->op_limit);
}

/* Takes turns among `series` ranges of ranks. The first few are longer by one, to cover all. */
static uint64_t
series_rank(uint64_t records, uint64_t series, uint64_t number)
{
	uint64_t index = number % series;

	return index * (records / series) + spdk_min(index, records % series) + number / series;
}

static uint64_t
job_pick(struct job *job, uint64_t number, uint64_t word)
{
	struct dataset *dataset = job->dataset;

	switch (job->options->workload->order) {
	case ORDER_RISING:
		return shuffle_undo(&dataset->ranks, number);
	case ORDER_FALLING:
		return shuffle_undo(&dataset->ranks, dataset->records - 1 - number);
	case ORDER_SERIES:
		return shuffle_undo(&dataset->ranks,
				    series_rank(dataset->records, job->options->series, number));
	case ORDER_FIRST:
		return shuffle_undo(&dataset->ranks, 0);
	case ORDER_MIXGRAPH:
		return shuffle_undo(&dataset->ranks, mixgraph_rank(&job->mixgraph, word));
	case ORDER_NUMBERED:
		return number;
	case ORDER_SHUFFLED:
		return shuffle_apply(&job->shuffle, number);
	default:
		break;
	}
	switch (job->options->distribution) {
	case DISTRIBUTION_ZIPFIAN:
		/* Records that were written together must not be hot together. */
		return shuffle_apply(&job->shuffle, zipf_rank(&job->zipf, word));
	case DISTRIBUTION_LATEST:
		return dataset_settled(dataset) - 1 - zipf_rank(&job->zipf, word);
	case DISTRIBUTION_SEQUENTIAL:
		return shuffle_undo(&dataset->ranks, (job->origin + number) % dataset->records);
	default:
		/* The checker's word for a key is the one cache miss that the benchmark adds. */
		dataset_prefetch(dataset, random_below(scramble(job->salt + number + PREFETCH_OPS),
						       job->records));
		return random_below(word, job->records);
	}
}

/* Chooses the operation's type, and a scan's length. */
static void
job_draw(const struct job *job, struct op *op, uint64_t dice)
{
	const struct workload *workload = job->options->workload;
	bool other = random_below(dice, 100) < workload->other_percent;

	if (workload->order == ORDER_MIXGRAPH) {
		op->type = mixgraph_op_type(dice);
		op->scan_left = op->type == OP_SCAN ? mixgraph_scan_length(scramble(dice)) : 0;
		return;
	}
	op->type = op->of_writer ? OP_PUT : other ? workload->other_type : workload->type;
	if (op->type == OP_SCAN) {
		op->scan_left = workload_longest_scan(job->options);
		op->scan_left -= workload->scans_vary ? (uint32_t)dice % op->scan_left : 0;
	}
}

/* A put's value is about as long as a counter. */
static void
job_prepare_hot(struct job *job, struct op *op, uint64_t word)
{
	op->record = random_below(word, JOB_HOT_KEYS);
	key_from_word(job->salt + op->record, op->key);
	op->key[0] = '-';
	op->value = (struct value){word, {{&op->value.tag, sizeof(word)}, {&op->value.tag, 0}}};
	op->get_state = job->hot[op->record].ended;
	job->hot[op->record].started++;
}

void
job_added(struct job *job, struct op *op, int64_t sum)
{
	bool right = (uint64_t)sum > op->get_state && (uint64_t)sum <= job->hot[op->record].started;

	op_check(job, op, right ? NULL : "a counter has lost an add, or has gained one");
}

bool
job_prepare(struct job *job, struct op *op, uint64_t number)
{
	struct dataset *dataset = job->dataset;
	uint64_t word = scramble(job->salt + (op->of_writer ? ~number : number));

	job_draw(job, op, scramble(word));
	op->failed = false;
	op->found = 0;
	op->written_bytes = 0;
	op->read_bytes = op->type == OP_GET || op->type == OP_GET_MISSING ? BENCH_KEY_BYTES : 0;
	if (job->streams != NULL) {
		stream_start(job, op);
		return true;
	}
	if (job->options->workload->order == ORDER_HOT) {
		job_prepare_hot(job, op, word);
		return true;
	}
	if (op->type != OP_INSERT) {
		op->record = job_pick(job, number, word);
	} else if (!dataset_insert(dataset, &op->record)) {
		job_fail(job, "there are no keys left to insert: use more --records");
		return false;
	}
	if (op->type == OP_GET_MISSING) {
		dataset_missing_key(dataset, op->record, op->key);
		return true;
	}
	dataset_key(dataset, op->record, op->key);
	if (op->type == OP_GET || op->type == OP_MODIFY) {
		op->get_state = dataset_start_get(dataset, op->record);
	} else if (job->options->workload->order == ORDER_FIRST) {
		op->scan = job->first;
	} else if (op->type == OP_SCAN) {
		dataset_start_scan(dataset, op->record, &op->scan);
	} else if (op->type != OP_DELETE) {
		op->type = OP_PUT;
		dataset_start_put(dataset, op->record, &op->value);
	}
	return true;
}

void
job_got(struct job *job, struct op *op, const void *data, size_t size)
{
	if (data != NULL) {
		op->found++;
		op->read_bytes += size;
	}
	if (op->type == OP_GET_MISSING) {
		op_check(job, op, data != NULL ? "a key was found that was never written" : NULL);
		return;
	}
	op_check(job, op, dataset_check_get(job->dataset, op->record, op->get_state, data, size));
	if (op->type == OP_MODIFY && !op->failed) {
		op->type = OP_PUT;
		dataset_start_put(job->dataset, op->record, &op->value);
	}
}

void
job_scanned(struct job *job, struct op *op, const char *key, size_t key_len, const void *data,
	    size_t size)
{
	op->found++;
	op->read_bytes += key_len + size;
	op->scan_left--;
	op_check(job, op,
		 job->streams != NULL
			 ? stream_check_item(job, op, key, key_len, data, size)
			 : dataset_check_item(job->dataset, &op->scan, key, key_len, data, size));
}

bool
job_continue(struct job *job, struct op *op)
{
	if (op->type == OP_SCAN && op->scan_left > 0 && !op->failed) {
		op_check(job, op,
			 job->streams != NULL ? "a scan left out a key"
					      : dataset_check_end(job->dataset, &op->scan));
	}
	if (op->failed) {
		return false;
	}
	if (op->type == OP_PUT || op->type == OP_ADD) {
		op->written_bytes += BENCH_KEY_BYTES + value_size(&op->value);
	} else if (op->type != OP_SCAN) {
		op->written_bytes +=
			op->type == OP_DELETE_RANGE ? 2 * BENCH_KEY_BYTES : BENCH_KEY_BYTES;
	}
	if (job->streams != NULL) {
		return stream_advance(job, op);
	}
	if (job->options->workload->order == ORDER_HOT) {
		job->hot[op->record].ended++;
	} else if (op->type == OP_PUT) {
		dataset_end_put(job->dataset, op->record);
	} else if (op->type == OP_DELETE) {
		dataset_end_delete(job->dataset, op->record);
	}
	return false;
}

void
job_finish(struct job *job, struct op *op, const char *error, struct tally *tally, uint64_t now_ns)
{
	bool writes = op->written_bytes > 0;

	op_check(job, op, error);
	if (op->failed) {
		return;
	}
	tally->writes += writes;
	tally->written_bytes += op->written_bytes;
	spdk_histogram_data_tally(writes ? tally->write_ns : tally->read_ns,
				  spdk_max(now_ns - op->start_ns, 1U));
	if (!op->of_writer) {
		atomic_store_explicit(&tally->ops, tally->ops + 1, memory_order_relaxed);
		tally->found += op->found;
		tally->bytes += op->read_bytes + op->written_bytes;
		tally->end_ns = now_ns;
	}
}
