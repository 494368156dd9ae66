/* SPDX-License-Identifier: BSD-3-Clause */

/* A get: the buffer, then the filters and indexes in PM, then one read of the device. */

#include "store/op.h"

static void
get_deliver(struct op *op, const uint8_t *value, uint32_t bytes)
{
	const struct op_get *get = &op->get;
	uint64_t at = get->args.offset;

	for (int i = 0; i < get->args.value_count && at < bytes; i++) {
		size_t piece = spdk_min(get->args.value[i].iov_len, bytes - at);

		if (piece > 0) {
			memcpy(get->args.value[i].iov_base, value + at, piece);
		}
		at += piece;
	}
}

static int
get_found(struct op *op, const struct record *record)
{
	op_await_writers(op, record->seq);
	if (record->kind == RECORD_DELETE) {
		return -ENOENT;
	}
	op->result.version = record->seq;
	op->result.size = record->value_bytes;
	return 0;
}

/* Returns 0, or -EBADMSG. */
static int
get_copy_from_pm(struct op *op, uint64_t offset, const struct record *record)
{
	struct lwckv_store *store = op->store;
	const struct get_args *args = &op->get.args;

	if (args->offset == 0 && args->value_count > 0 &&
	    args->value[0].iov_len >= record->value_bytes) {
		return record_copy_value(&store->chunks, offset, args->value[0].iov_base);
	}

	int rc = record_copy_value(&store->chunks, offset, store->buffer.staging);

	if (rc == 0) {
		get_deliver(op, store->buffer.staging, record->value_bytes);
	}
	return rc;
}

static void
get_keep_copy(struct op *op, const struct record *record, const uint8_t *value)
{
	struct buffer *buffer = &op->store->buffer;
	const struct op_get *get = &op->get;
	struct record newer;
	uint64_t offset;

	if (get->earned_copy && record->kind == RECORD_PUT &&
	    get->commits == op->store->compactor.counters.commits &&
	    (buffer->written.seq == get->written_seq ||
	     buffer_find(buffer, record->key, get->hash, &offset, &newer) == -ENOENT)) {
		hot_insert(&buffer->hot, record, get->hash, value);
	}
}

/* In the turn of the call, which is the moment that the get sees. */
static void
get_choose_segments(struct op *op)
{
	const struct shape *shape = &op->store->manifest.shape;
	struct op_get *get = &op->get;
	const uint8_t *lines[SPDK_COUNTOF(get->segments)];
	uint32_t count = 0;

	for (uint32_t level = 0; level < shape->geometry->levels; level++) {
		const struct table *table = shape_table(shape, level, get->args.key);

		for (uint32_t i = table->segment_count; i-- > 0; count++) {
			get->segments[count] = table->segments[i];
			lines[count] = metadata_filter_line(&op->store->dtables.metadata,
							    table->segments[i], get->hash);
		}
	}
	get->count = get->next = 0;
	for (uint32_t i = 0; i < count; i++) {
		if (segment_probe(get->segments[i], lines[i], get->hash) != FILTER_ABSENT) {
			segment_ref(get->segments[i]);
			get->segments[get->count++] = get->segments[i];
		}
	}
}

static int
get_take_buffer(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct pool *buffers = &op->store->dtables.seek_buffers;

	if (!pool_admit(buffers, op, 1)) {
		return STEP_BLOCKED;
	}
	op->get.buffer = pool_take(buffers);
	return STEP_NEXT;
}

static int
get_read_block(struct op *op, const uint8_t **block)
{
	struct dtables *dtables = &op->store->dtables;
	struct op_get *get = &op->get;
	struct seek *seek = &get->seek;
	uint32_t from = round_down(seek->span.offset, PAGE_BYTES);
	uint32_t bytes = round_up(seek->span.offset + seek->span.bytes, PAGE_BYTES) - from;

	if (bytes > SEEK_BUFFER_BYTES && get->window == NULL) {
		if (!pool_admit(&dtables->windows, op, 1)) {
			return STEP_BLOCKED;
		}
		get->window = pool_take(&dtables->windows);
	}

	uint8_t *buffer = get->window != NULL ? get->window : get->buffer;

	if (!get->reading) {
		get->reading = true;
		segment_read(&seek->read, dtables->zones, &op->flow, seek->segment, from, bytes,
			     buffer);
	}

	int rc = segment_read_result(&seek->read);

	*block = buffer + (seek->span.offset - from);
	if (rc == 0 && !block_holds(*block, seek->span, seek->segment->seed)) {
		return segment_damaged(seek->segment, seek->span.offset);
	}
	return rc;
}

/* Returns -ENOENT if the segment has no version of the key. */
static int
get_search_segment(struct op *op, struct record *record, const uint8_t **value)
{
	struct op_get *get = &op->get;
	const uint8_t *block;

	if (!get->seeking) {
		seek_init(&get->seek, &op->store->dtables, &op->flow, get->segments[get->next],
			  get->args.key, get->buffer);
		seek_with_filter(&get->seek, get->hash);
		get->seeking = true;
		get->reading = false;
	}

	int rc = seek_run(&get->seek);

	if (rc != 0 || (rc = get_read_block(op, &block)) != 0) {
		return rc;
	}
	rc = block_find_record(block, get->args.key, record, value);
	return rc == -EBADMSG ? segment_damaged(get->seek.segment, get->seek.span.offset) : rc;
}

/* `seq` is of the version that the device has, or 0 for none. */
static int
get_check_losses(const struct op *op, uint64_t seq)
{
	if (losses_hide(op->store->manifest.shape.losses, op->get.args.key, seq)) {
		return fail(
			-EBADMSG,
			"the key is in a range that was lost to damage: write or delete it again");
	}
	return 0;
}

static int
get_search(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct op_get *get = &op->get;

	for (; get->next < get->count; get->next++, get->seeking = false) {
		struct record record;
		const uint8_t *value;
		int rc = get_search_segment(op, &record, &value);

		if (rc == 0 && (rc = get_check_losses(op, record.seq)) == 0) {
			get_deliver(op, value, record.value_bytes);
			get_keep_copy(op, &record, value);
			op->rc = get_found(op, &record);
		}
		if (rc != -ENOENT) {
			return rc;
		}
	}
	op->rc = -ENOENT;
	return get_check_losses(op, 0);
}

static const struct step g_get_steps[] = {
	{"take a buffer", get_take_buffer},
	{"search the segments, newest first", get_search},
	{},
};

static void
get_done(struct flow *flow, int rc)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;

	pool_put(&store->dtables.seek_buffers, get->buffer);
	if (get->window != NULL) {
		pool_put(&store->dtables.windows, get->window);
	}
	for (uint32_t i = 0; i < get->count; i++) {
		segment_unref(&store->manifest.shape, get->segments[i]);
	}
	op_finish(op, rc != 0 ? rc : op->rc);
}

static void
get_look_up(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;
	struct record record;
	uint64_t offset;
	struct hot *hot = &store->buffer.hot;

	store->counts.gets++;
	hot->recent_reads += !pm_is_alone(&store->pm);
	/* A damaged copy costs nothing but the read of the original. */
	if (hot_find(hot, get->args.key, get->hash, &offset, &record) &&
	    get_copy_from_pm(op, offset, &record) == 0) {
		store->counts.pm_hits++;
		hot->hits++;
		op_finish(op, get_found(op, &record));
		return;
	}
	get->earned_copy = hot_note_read(hot, get->hash);
	get->commits = store->compactor.counters.commits;
	get->written_seq = store->buffer.written.seq;

	int rc = buffer_find(&store->buffer, get->args.key, get->hash, &offset, &record);

	if (rc != -ENOENT) {
		store->counts.pm_hits += rc == 0;
		rc = rc != 0 ? rc : get_found(op, &record);
		op_finish(op, rc != 0 ? rc : get_copy_from_pm(op, offset, &record));
		return;
	}
	get_choose_segments(op);
	if (get->count == 0) {
		rc = get_check_losses(op, 0);
		op_finish(op, rc != 0 ? rc : -ENOENT);
		return;
	}
	get->window = NULL;
	get->seeking = false;
	flow_start(&op->flow, &store->queue, g_get_steps, get_done);
}

static int
get_start(struct op *op, const struct call *call)
{
	op->get.args = call->get;
	op->get.hash = key_hash(call->get.key);
	get_look_up(op);
	return 0;
}

int
lwckv_get(struct lwckv_channel *channel, const void *key, size_t key_len, const struct iovec *value,
	  int value_count, const struct lwckv_read_opts *their_opts, lwckv_op_fn cb_fn,
	  void *cb_arg)
{
	struct lwckv_read_opts opts = {};
	int rc = op_check_key(key, key_len);

	if (value_count < 0 || (value_count > 0 && value == NULL)) {
		return fail(-EINVAL, "the value's iovecs are NULL, or their count is negative");
	}
	if (rc != 0 || (rc = opts_copy(&opts, sizeof(opts), their_opts)) != 0) {
		return rc;
	}

	struct get_args args = {{key, (uint32_t)key_len}, value, value_count, opts.offset};

	return channel_call(channel, &(struct call){get_start, false, cb_fn, cb_arg, .get = args});
}
