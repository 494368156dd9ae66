/* SPDX-License-Identifier: BSD-3-Clause */

#include "job.h"

#define PREFETCH_OPS 4

static const struct workload g_workloads[] = {
	{"fillseq", OP_PUT, ORDER_FILL_SORTED},
	{"fillrandom", OP_PUT, ORDER_FILL_RANDOM},
	{"overwrite", OP_PUT},
	{"readrandom", OP_GET},
	{"readmissing", OP_GET_MISSING},
	{"scan", OP_SCAN},
	{"readwhilewriting", OP_GET, .has_writer = true},
	{"deleterandom", OP_DELETE, ORDER_SHUFFLED},
	{"ycsb-a", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 50, OP_PUT},
	{"ycsb-b", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 5, OP_PUT},
	{"ycsb-c", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN},
	{"ycsb-d", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_LATEST, 5, OP_INSERT},
	{"ycsb-e", OP_SCAN, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 5, OP_INSERT,
	 .scans_vary = true},
	{"ycsb-f", OP_GET, ORDER_DISTRIBUTION, DISTRIBUTION_ZIPFIAN, 50, OP_MODIFY},
};

const struct workload *
workload_find(const char *name, size_t length)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_workloads); i++) {
		if (strlen(g_workloads[i].name) == length &&
		    strncasecmp(name, g_workloads[i].name, length) == 0) {
			return &g_workloads[i];
		}
	}
	return NULL;
}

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

void
job_init(struct job *job, const struct options *options, uint32_t index, struct dataset *dataset)
{
	const struct job_options *own = &options->jobs[index];
	bool fills = workload_fills(own->workload);

	*job = (struct job){
		.options = own,
		.dataset = dataset,
		.salt = scramble(scramble(options->seed) + index + 1),
		.records = dataset_settled(dataset),
		.op_limit = own->ops > 0 ? own->ops : UINT64_MAX,
	};
	job->origin = random_below(scramble(~job->salt), job->records);
	zipf_init(&job->zipf, job->records, own->theta);
	shuffle_init(&job->shuffle, job->records, job->salt);
	if (own->workload->order != ORDER_DISTRIBUTION) {
		job->op_limit = fills ? dataset->records : spdk_min(job->op_limit, job->records);
	}
}

void
job_start_clock(struct job *job)
{
	uint64_t runtime_ms = workload_fills(job->options->workload) ? 0 : job->options->runtime_ms;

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

	if (job->stopping || now_ns >= job->end_ns || job->issued >= job->op_limit) {
		return false;
	}
	*number = op->of_writer ? job->writer_issued++ : job->issued++;
	op->start_ns = rate == 0 ? now_ns
				 : job->start_ns + *number / rate * SPDK_SEC_TO_NSEC +
					   *number % rate * SPDK_SEC_TO_NSEC / rate;
	return op->start_ns < job->end_ns && (op->of_writer || *number < job->op_limit);
}

static uint64_t
job_pick(struct job *job, uint64_t number, uint64_t word)
{
	struct dataset *dataset = job->dataset;

	switch (job->options->workload->order) {
	case ORDER_FILL_SORTED:
		return shuffle_undo(&dataset->ranks, number);
	case ORDER_FILL_RANDOM:
		return number;
	case ORDER_SHUFFLED:
		return shuffle_apply(&job->shuffle, number);
	case ORDER_DISTRIBUTION:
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

bool
job_prepare(struct job *job, struct op *op, uint64_t number)
{
	const struct workload *workload = job->options->workload;
	struct dataset *dataset = job->dataset;
	uint64_t word = scramble(job->salt + (op->of_writer ? ~number : number));
	uint64_t dice = scramble(word);
	bool other = random_below(dice, 100) < workload->other_percent;

	op->type = op->of_writer ? OP_PUT : other ? workload->other_type : workload->type;
	op->failed = false;
	op->found = 0;
	op->bytes = op->type == OP_SCAN ? 0 : BENCH_KEY_BYTES;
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
	} else if (op->type == OP_SCAN) {
		op->scan_left = job->options->scan_length;
		op->scan_left -= workload->scans_vary ? (uint32_t)dice % op->scan_left : 0;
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
		op->bytes += size;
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
	op->bytes += key_len + size;
	op->scan_left--;
	op_check(job, op, dataset_check_item(job->dataset, &op->scan, key, key_len, data, size));
}

void
job_finish(struct job *job, struct op *op, const char *error, struct tally *tally, uint64_t now_ns)
{
	bool writes = op->type == OP_PUT || op->type == OP_DELETE;
	size_t size = op->type == OP_PUT ? value_size(&op->value) : 0;

	op_check(job, op, error);
	if (op->type == OP_SCAN && op->scan_left > 0 && !op->failed) {
		op_check(job, op, dataset_check_end(job->dataset, &op->scan));
	}
	if (op->failed) {
		return;
	}
	if (op->type == OP_PUT) {
		dataset_end_put(job->dataset, op->record);
	} else if (op->type == OP_DELETE) {
		dataset_end_delete(job->dataset, op->record);
	}
	tally->writes += writes;
	tally->written_bytes += writes ? BENCH_KEY_BYTES + size : 0;
	spdk_histogram_data_tally(writes ? tally->write_ns : tally->read_ns,
				  spdk_max(now_ns - op->start_ns, 1U));
	if (!op->of_writer) {
		atomic_store_explicit(&tally->ops, tally->ops + 1, memory_order_relaxed);
		tally->found += op->found;
		tally->bytes += op->bytes + size;
		tally->end_ns = now_ns;
	}
}
