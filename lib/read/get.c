/* SPDX-License-Identifier: BSD-3-Clause */

/* A get: the buffer, then the filters and indexes in PM, then one read of the device, or two. */

#include "read/read.h"

/* A large value up to this size may earn a copy in PM. */
#define GET_COPY_BYTES_MAX (32U << 10)

static void
get_deliver(struct op *op, const uint8_t *value, uint32_t bytes)
{
	const struct get_args *args = &op->get.args;

	if (args->opts.offset < bytes) {
		iovs_copy(args->value, 0, (uint8_t *)value + args->opts.offset,
			  bytes - args->opts.offset, true);
	}
}

static int
get_found(struct op *op, const struct record *record)
{
	op_await_writers(op, spdk_max(record->seq, op->get.query.erased_seq));
	if (record->kind == RECORD_DELETE || record->seq < op->get.query.erased_seq ||
	    op_sees_expired(op, record, op->result.time_ms)) {
		return -ENOENT;
	}
	op->result.version = record->seq;
	op->result.size = record_size(record);
	op->result.expires_at_ms = record->expires_ms;
	return 0;
}

/* The caller's first iovec, if that takes all of such a value. */
static void *
get_whole(const struct op *op, uint32_t bytes)
{
	const struct get_args *args = &op->get.args;

	return args->opts.offset == 0 && args->value.count > 0 && args->value.iov->iov_len >= bytes
		       ? args->value.iov->iov_base
		       : NULL;
}

/* Returns 0, or -EBADMSG. */
static int
get_copy_from_pm(struct op *op, const struct finding *found)
{
	struct lwckv_store *store = op->store;
	void *whole = get_whole(op, found->record.value_bytes);
	int rc = record_copy_value(&store->chunks, found->offset,
				   whole != NULL ? whole : store->buffer.staging);

	if (rc == 0 && whole == NULL) {
		get_deliver(op, store->buffer.staging, found->record.value_bytes);
	}
	return rc;
}

static void
get_keep_copy(struct op *op, const struct record *record, const uint8_t *value)
{
	struct lwckv_store *store = op->store;
	struct buffer *buffer = &store->buffer;
	const struct op_get *get = &op->get;
	struct finding newer;

	if (get->earned_copy && get->commits == store->sched.shop.committer.applied &&
	    (buffer->log.written.seq == get->written_seq ||
	     (buffer_find(buffer, &get->query, &newer) == -ENOENT &&
	      !erasures_hide(store->manifest.shape.erasures, record)))) {
		hot_insert(&buffer->hot, record, get->query.hash, value);
	}
}

/* `seq` is of the version that the device has, or 0 for none. */
static int
get_check_losses(const struct op *op, uint64_t seq)
{
	if (losses_hide(op->store->manifest.shape.losses, op->get.args.key,
			spdk_max(seq, op->get.query.erased_seq))) {
		return fail(
			-EBADMSG,
			"the key is in a range that was lost to damage: write or delete it again");
	}
	return 0;
}

static int
get_absent(struct op *op)
{
	int rc = get_check_losses(op, 0);

	op_await_writers(op, op->get.query.erased_seq);
	return rc != 0 ? rc : -ENOENT;
}

/* Each of these two leaves a pointer in the lookup's buffer, and otherwise ends the flow. */
static int
get_pointer_from_pm(struct op *op)
{
	struct op_get *get = &op->get;
	int rc = lookup_take_buffer(&get->lookup);

	/* PM may have been damaged during the wait for the buffer. */
	if (rc == 0) {
		rc = record_load(&op->store->chunks, get->found.offset, &get->found.record);
	}
	return rc != 0 ? rc
		       : record_copy_value(&op->store->chunks, get->found.offset,
					   get->lookup.buffer);
}

static int
get_from_segments(struct op *op)
{
	struct op_get *get = &op->get;
	struct record *record = &get->found.record;
	const uint8_t *value;
	int rc = lookup_run(&get->lookup, record, &value);

	if (rc == -ENOENT) {
		rc = get_absent(op);
	} else if (rc == 0 && (rc = get_check_losses(op, record->seq)) == 0) {
		rc = get_found(op, record);
	}
	if (rc != 0) {
		op->rc = rc == -ENOENT ? rc : 0;
		return rc == -ENOENT ? STEP_END : rc;
	}
	if (record->kind == RECORD_POINTER) {
		memmove(get->lookup.buffer, value, record->value_bytes);
		return STEP_NEXT;
	}
	get_deliver(op, value, record->value_bytes);
	get_keep_copy(op, record, value);
	return STEP_END;
}

static int
get_search(struct flow *flow)
{
	struct op *op = op_of(flow);

	return op->get.found.run != NULL ? get_pointer_from_pm(op) : get_from_segments(op);
}

static void
get_note_damage(struct fetch *fetch, uint32_t tag, int rc)
{
	struct op *op = op_of(fetch->flow);

	op->rc = rc;
	snprintf(op->flow.cause, sizeof(op->flow.cause), "%s", cause_get());
}

static int
get_open_pointer(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct op_get *get = &op->get;

	lookup_release(&get->lookup);
	get->pointer = pointer_read(op->store->manifest.shape.geometry, &get->found.record,
				    get->lookup.buffer);
	memset(get->reads, 0, sizeof(get->reads));
	get->fetch =
		(struct fetch){&op->store->fetcher, flow,      get->pieces,	GET_PIECES,
			       get->reads,	    GET_READS, get->args.value, get->args.opts.dma,
			       get_note_damage};
	trace_op(TRACE_VALUE, op, get->pointer.size);
	return STEP_NEXT;
}

/* Takes the next pieces that have some of the bytes that are asked for. */
static void
get_gather(struct op_get *get)
{
	struct pointer_reader *pointer = &get->pointer;
	uint64_t offset = spdk_min(get->args.opts.offset, pointer->size),
		 end = offset + iovs_bytes(get->args.value);

	while (get->fetch.count < GET_PIECES && offset < end && pointer_next(pointer) &&
	       pointer->position < end) {
		if (pointer->position + pointer->piece.bytes > offset) {
			fetch_add(&get->fetch, &pointer->piece,
				  (int64_t)pointer->position - (int64_t)offset, 0);
		}
	}
}

/* The caller's buffer may have changed since its pieces were checked, so a copy is checked again.
 */
static void
get_keep_large_copy(struct op *op)
{
	struct op_get *get = &op->get;
	struct record record = get->found.record;
	struct pointer_reader pointer =
		pointer_read(op->store->manifest.shape.geometry, &record, get->lookup.buffer);
	const void *whole = get_whole(op, record.large_bytes);
	uint8_t *value = op->store->buffer.scratch;

	if (!get->earned_copy || whole == NULL || record.large_bytes > GET_COPY_BYTES_MAX) {
		return;
	}
	memcpy(value, whole, record.large_bytes);
	while (pointer_next(&pointer)) {
		if (piece_crc(value + pointer.position, pointer.piece.bytes) != pointer.piece.crc) {
			return;
		}
	}
	record.value_bytes = record.large_bytes;
	record.key = get->args.key;
	get_keep_copy(op, &record, value);
}

static int
get_read_value(struct flow *flow)
{
	struct op *op = op_of(flow);
	struct op_get *get = &op->get;

	if (get->fetch.count == 0 && op->rc == 0) {
		get_gather(get);
	}
	if (get->fetch.count > 0) {
		int rc = fetch_run(&get->fetch);

		if (rc != 0 ||
		    get->pointer.position + get->pointer.piece.bytes < get->pointer.size) {
			return rc != 0 ? rc : STEP_YIELD;
		}
	}
	if (op->rc != 0 || get->pointer.in.bad) {
		return op->rc != 0 ? fail(op->rc, "%s", flow->cause) : pointer_damaged();
	}
	get_keep_large_copy(op);
	return STEP_NEXT;
}

static const struct step g_get_steps[] = {
	{"search the segments, or copy the pointer in PM", get_search},
	{"open the pointer", get_open_pointer},
	{"read the pieces", get_read_value},
	{},
};

static void
get_done(struct flow *flow, int rc)
{
	struct op *op = op_of(flow);
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;

	lookup_end(&get->lookup);
	values_end_read(&store->manifest.shape.values, &get->reader);
	if (get->found.run != NULL) {
		run_unref(&store->buffer.pool, get->found.run);
	}
	op_finish(op, rc != 0 ? rc : op->rc);
}

/* In the turn of the call, which is the moment that the get sees. Returns STEP_BLOCKED if it goes
 * on. */
static int
get_leave_pm(struct op *op, bool pointer)
{
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;

	lookup_begin(&get->lookup, &store->manifest.shape, &store->dtables, &op->flow,
		     pointer ? NULL : &get->query);
	if (pointer) {
		get->found.run->refs++;
	} else if (get->lookup.count == 0) {
		return get_absent(op);
	} else {
		get->found.run = NULL;
		trace_op(TRACE_SEGMENTS, op, get->lookup.count);
	}
	op->rc = 0;
	values_begin_read(&store->manifest.shape.values, &get->reader);
	flow_start(&op->flow, &store->queue, g_get_steps, get_done);
	return STEP_BLOCKED;
}

static int
get_look_up(struct op *op)
{
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;
	struct finding *found = &get->found;
	struct hot *hot = &store->buffer.hot;

	hot->recent_reads += store->buffer.policy.flushes;
	get->earned_copy =
		(hot_note_read(hot, get->query.hash) || store->dtables.blocks.values_fit) &&
		get->query.view == UINT64_MAX;
	/* A damaged copy costs nothing but the read of the original. */
	if (hot_find(hot, get->args.key, get->query.hash, &found->offset, &found->record) &&
	    found->record.seq <= get->query.view && found->record.seq > get->query.erased_seq &&
	    (record_has_expired(&found->record, op->result.time_ms) ||
	     get_copy_from_pm(op, found) == 0)) {
		store->ops.counts.pm_hits++;
		hot->hits++;
		return get_found(op, &found->record);
	}
	get->commits = store->sched.shop.committer.applied;
	get->written_seq = store->buffer.log.written.seq;

	int rc = buffer_find(&store->buffer, &get->query, found);

	if (rc != 0) {
		return rc == -ENOENT ? get_leave_pm(op, false) : rc;
	}
	rc = get_found(op, &found->record);
	if (rc == 0 && found->record.kind == RECORD_POINTER) {
		return get_leave_pm(op, true);
	}
	if (rc == 0 && get->query.view == UINT64_MAX) {
		hot_point(hot, get->query.hash, found->offset);
	}
	store->ops.counts.pm_hits++;
	return rc != 0 ? rc : get_copy_from_pm(op, found);
}

int
get_start(struct op *op, const struct call *call)
{
	struct lwckv_store *store = op->store;
	struct op_get *get = &op->get;

	get->args = call->get;
	get->query = query_newest(call->get.key);
	hot_prefetch(&store->buffer.hot, get->query.hash);
	store->ops.counts.gets++;

	struct view view;
	int rc = snapshot_use(&store->mvcc, get->args.opts.snapshot, &view);

	if (rc == 0) {
		get->query.view = view.seq;
		op->result.time_ms = spdk_min(view.time_ms, get->args.time_ms ?: UINT64_MAX);
		get->query.erased_seq = erasures_around(store->manifest.shape.erasures,
							get->args.key, get->query.view)
						.latest;
		rc = get_look_up(op);
	}
	if (rc != STEP_BLOCKED) {
		op_finish(op, rc);
	}
	return 0;
}
