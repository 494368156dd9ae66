/* SPDX-License-Identifier: BSD-3-Clause */

#include "client.h"

/* A longer scan takes several pages. */
#define PAGE_ITEMS_MAX 1024U
#define PAGE_BYTES_MAX (8U << 20)

struct slot {
	struct client *client;
	struct op op;
	uint64_t number;
	struct iovec buffer;
	struct lwckv_item *items;
	char after[BENCH_KEY_BYTES];
	STAILQ_ENTRY(slot) link;
};

static void
client_release(struct client *client)
{
	if (--client->active > 0) {
		return;
	}
	spdk_poller_unregister(&client->poller);
	if (client->channel != NULL) {
		lwckv_put_channel(client->channel);
	}
	client->done(client);
}

static void slot_done(void *arg, int rc, const struct lwckv_result *result);

static int
slot_scan(struct slot *slot)
{
	struct client *client = slot->client;
	struct lwckv_scan_opts opts;

	lwckv_scan_opts_init(&opts, sizeof(opts));
	if (slot->op.found == 0) {
		opts.start = slot->op.key;
		opts.start_len = BENCH_KEY_BYTES;
	} else {
		opts.after = slot->after;
		opts.after_len = BENCH_KEY_BYTES;
	}
	return lwckv_scan(client->channel, slot->items,
			  (uint32_t)spdk_min(slot->op.scan_left, client->page_items),
			  slot->buffer.iov_base, slot->buffer.iov_len, &opts, slot_done, slot);
}

static void
slot_submit(struct slot *slot)
{
	struct client *client = slot->client;
	struct lwckv_channel *channel = client->channel;
	const struct op *op = &slot->op;
	int rc;

	if (op->type == OP_PUT) {
		rc = lwckv_put(channel, op->key, sizeof(op->key), op->value.parts, 2,
			       &client->write_opts, slot_done, slot);
	} else if (op->type == OP_ADD) {
		rc = lwckv_add(channel, op->key, sizeof(op->key), 1, &client->write_opts, slot_done,
			       slot);
	} else if (op->type == OP_DELETE) {
		rc = lwckv_delete(channel, op->key, sizeof(op->key), &client->write_opts, slot_done,
				  slot);
	} else if (op->type == OP_DELETE_RANGE) {
		rc = lwckv_delete_range(channel, op->key, sizeof(op->key), op->end, sizeof(op->end),
					&client->write_opts, slot_done, slot);
	} else if (op->type == OP_SCAN) {
		rc = slot_scan(slot);
	} else {
		rc = lwckv_get(channel, op->key, sizeof(op->key), &slot->buffer, 1, NULL, slot_done,
			       slot);
	}
	if (rc != 0) {
		job_fail(client->job, lwckv_last_error());
		client_release(client);
	}
}

static void
slot_start(struct slot *slot)
{
	struct client *client = slot->client;

	if (!client->job->stopping && job_prepare(client->job, &slot->op, slot->number)) {
		slot_submit(slot);
	} else {
		client_release(client);
	}
}

static void
slot_next(struct slot *slot, uint64_t now_ns)
{
	struct client *client = slot->client;

	if (!job_schedule(client->job, &slot->op, now_ns, &slot->number)) {
		client_release(client);
	} else if (slot->op.start_ns > now_ns) {
		STAILQ_INSERT_TAIL(&client->early[slot->op.of_writer], slot, link);
	} else {
		slot_start(slot);
	}
}

/* True if the scan wants another page. */
static bool
slot_take_page(struct slot *slot, const struct lwckv_result *result)
{
	struct op *op = &slot->op;

	for (uint32_t i = 0; i < result->count; i++) {
		const struct lwckv_item *item = &slot->items[i];

		job_scanned(slot->client->job, op, item->key, item->key_len,
			    item->value_len > 0 ? item->value : "", item->value_len);
	}
	if (op->failed || op->scan_left == 0 || !result->more || result->count == 0) {
		return false;
	}
	memcpy(slot->after, slot->items[result->count - 1].key, BENCH_KEY_BYTES);
	return true;
}

static void
slot_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct slot *slot = arg;
	struct client *client = slot->client;
	struct op *op = &slot->op;
	bool again = false;

	if (op_is_get(op) && (rc == 0 || rc == -ENOENT)) {
		/* No value of a size that was written is longer than the buffer. */
		job_got(client->job, op, rc == 0 ? slot->buffer.iov_base : NULL,
			rc == 0 ? result->size : 0);
		again = op->type == OP_PUT;
		rc = 0;
	} else if (rc == 0) {
		if (op->type == OP_ADD) {
			job_added(client->job, op, result->number);
		}
		again = (op->type == OP_SCAN && slot_take_page(slot, result)) ||
			job_continue(client->job, op);
	}
	if (again) {
		slot_submit(slot);
		return;
	}

	uint64_t now_ns = clock_ns();

	job_finish(client->job, op, rc != 0 ? lwckv_last_error() : NULL, &client->tally, now_ns);
	slot_next(slot, now_ns);
}

static int
client_pace(void *arg)
{
	struct client *client = arg;
	uint64_t now_ns = clock_ns();
	bool busy = false;

	for (size_t i = 0; i < SPDK_COUNTOF(client->early); i++) {
		struct slot *slot;

		while ((slot = STAILQ_FIRST(&client->early[i])) != NULL &&
		       (slot->op.start_ns <= now_ns || client->job->stopping)) {
			STAILQ_REMOVE_HEAD(&client->early[i], link);
			slot_start(slot);
			busy = true;
		}
	}
	return busy ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

bool
client_init(struct client *client, const struct options *options, struct lwckv_store *store,
	    struct job *job, uint64_t index)
{
	const struct job_options *own = job->options;
	uint64_t lanes = own->iodepth + own->workload->has_writer;
	uint64_t count = SPDK_CEIL_DIV(lanes - index, own->reactors);
	uint64_t record_bytes = BENCH_KEY_BYTES + options->value_max;

	*client = (struct client){
		.job = job,
		.store = store,
		.slots = calloc(count, sizeof(struct slot)),
		.page_items = (uint32_t)spdk_min(workload_longest_scan(own), PAGE_ITEMS_MAX),
	};
	STAILQ_INIT(&client->early[0]);
	STAILQ_INIT(&client->early[1]);
	lwckv_write_opts_init(&client->write_opts, sizeof(client->write_opts));
	client->write_opts.nosync = options->nosync;
	if (!tally_init(&client->tally) || client->slots == NULL) {
		return false;
	}
	client->slot_count = count;

	size_t bytes =
		spdk_min(client->page_items * record_bytes, spdk_max(record_bytes, PAGE_BYTES_MAX));

	for (uint64_t i = 0; i < count; i++) {
		struct slot *slot = &client->slots[i];

		slot->client = client;
		slot->op.lane = index + i * own->reactors;
		slot->op.of_writer = slot->op.lane == own->iodepth;
		slot->buffer = (struct iovec){malloc(bytes), bytes};
		slot->items = calloc(client->page_items, sizeof(*slot->items));
		if (slot->buffer.iov_base == NULL || slot->items == NULL) {
			return false;
		}
	}
	return true;
}

void
client_fini(struct client *client)
{
	for (uint64_t i = 0; i < client->slot_count; i++) {
		free(client->slots[i].buffer.iov_base);
		free(client->slots[i].items);
	}
	free(client->slots);
	tally_fini(&client->tally);
}

void
client_start(struct client *client, void (*done)(struct client *client))
{
	const struct job_options *options = client->job->options;

	client->done = done;
	client->channel = lwckv_get_channel(client->store);
	if (client->channel == NULL) {
		job_fail(client->job, "out of memory");
	}
	if (options->rate > 0 || options->write_rate > 0) {
		client->poller = SPDK_POLLER_REGISTER(client_pace, client, 0);
	}
	client->active = client->slot_count + 1;
	for (uint64_t i = 0; i < client->slot_count; i++) {
		slot_next(&client->slots[i], clock_ns());
	}
	client_release(client);
}
