/* SPDX-License-Identifier: BSD-3-Clause */

/* A transaction: plan, read, run, commit. */

#include "resp/server.h"

#include "spdk/crc32.h"

/* After so many conflicts a transaction waits until it is the listener's only writer. */
#define TXN_CONFLICTS_MAX 2U
#define TXN_GUESS_BYTES_MIN 256U

static void txn_begin(struct txn *txn);
static void txn_commit(struct txn *txn);

static struct cell *
txn_cell(const struct txn *txn, size_t index)
{
	return BUFFER_AT(&txn->cells, struct cell, index);
}

static size_t
txn_cell_count(const struct txn *txn)
{
	return BUFFER_COUNT(&txn->cells, struct cell);
}

static uint32_t
txn_get_count(const struct txn *txn)
{
	return (uint32_t)BUFFER_COUNT(&txn->gets, struct lwckv_get_op);
}

/* Forgets what it has read and done, and lets other writers in. */
static void
txn_undo(struct txn *txn)
{
	struct resp_listener *listener = txn->conn->listener;
	struct buffer *arrays[] = {&txn->cells,	 &txn->slots, &txn->gets, &txn->values,
				   &txn->ranges, &txn->adds,  &txn->ops,  &txn->results};

	for (size_t i = 0; txn->owned_bytes > 0 && i < txn_cell_count(txn); i++) {
		buffer_free(&txn_cell(txn, i)->own);
	}
	for (uint32_t i = 0; i < txn->call_count; i++) {
		listing_free(txn, txn->calls[i].listing);
		txn->calls[i].listing = NULL;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(arrays); i++) {
		buffer_clear(arrays[i]);
	}
	txn->got = txn->listed = 0;
	txn->owned_bytes = 0;
	listener->writers -= txn->admitted;
	listener->exclusive &= !(txn->admitted && txn->exclusive);
	txn->admitted = false;
}

void
txn_free(struct txn *txn)
{
	struct buffer *arrays[] = {&txn->cells,	 &txn->slots, &txn->gets, &txn->values,
				   &txn->ranges, &txn->adds,  &txn->ops,  &txn->results};

	for (size_t i = 0; i < SPDK_COUNTOF(arrays); i++) {
		buffer_free(arrays[i]);
	}
}

static void
txn_end(struct txn *txn, bool split)
{
	txn_undo(txn);
	conn_ran(txn->conn, split);
}

static void
txn_wait(struct txn *txn, struct txn_queue *queue, void (*resume)(struct txn *txn))
{
	txn->resume = resume;
	STAILQ_INSERT_TAIL(queue, txn, link);
}

/* A command before this one may have been refused for it, too. */
static bool
txn_replica_lacked_memory(const struct txn *txn)
{
	return txn->conn->entry.time_ms != 0 && g_buffer_refusals != txn->conn->refusals_before;
}

/* A write that has failed with -EIO may have taken effect, so it must not run again. */
static void
txn_abort(struct txn *txn, int rc, const char *cause)
{
	/* Other replicas need not fail alike, so this one must not go on. Limits are the same for
	 * all. */
	if (txn->conn->entry.time_ms != 0 && rc != -E2BIG) {
		buffer_cut(&txn->reply->out, txn->conn->settled);
		reply_error(txn->reply, "REPLICA %s", cause);
		txn->conn->leaving = true;
		txn_end(txn, false);
		return;
	}

	uint32_t count = txn->atomic ? 1 : txn->call_count;
	bool split = count > 1 && (rc != -EIO || txn->ops.len == 0);

	buffer_cut(&txn->reply->out, txn->conn->settled);
	for (uint32_t i = 0; i < count && !split; i++) {
		reply_errno(txn->reply, rc, cause);
	}
	txn_end(txn, split);
}

void
txn_fail(struct txn *txn, int rc, void (*retry)(struct txn *txn))
{
	if (rc == -ENOMEM && txn->conn->fd >= 0) {
		txn_wait(txn, &txn->conn->listener->stalled, retry);
	} else {
		txn_abort(txn, rc, lwckv_last_error());
	}
}

static void
txn_too_large(struct txn *txn)
{
	if (txn_replica_lacked_memory(txn)) {
		txn_abort(txn, -ENOMEM, "the daemon is out of memory");
	} else {
		txn_abort(txn, -E2BIG,
			  "it reads or makes over 64 MiB of values, or its reply is over 128 MiB");
	}
}

// A batch that is refused at once runs again once, without its adds.
// NOLINTBEGIN(misc-no-recursion)
static void
txn_again(struct txn *txn)
{
	txn_undo(txn);
	buffer_cut(&txn->reply->out, txn->conn->settled);
	txn_begin(txn);
}

/* Puts each sum where its command's reply belongs. */
static void
txn_reply_sums(struct txn *txn)
{
	size_t count = BUFFER_COUNT(&txn->adds, struct add), from = txn->conn->settled;
	const struct lwckv_entry_result *results =
		BUFFER_AT(&txn->results, struct lwckv_entry_result,
			  BUFFER_COUNT(&txn->ops, struct lwckv_batch_op) - count);
	struct buffer *out = &txn->reply->out;
	struct reply whole = {};

	for (size_t i = 0; i <= count; i++) {
		size_t to =
			i < count ? BUFFER_AT(&txn->adds, struct add, i)->reply_offset : out->len;

		if (to > from) {
			buffer_append(&whole.out, out->data + from, to - from);
		}
		if (i < count) {
			reply_integer(&whole, results[i].number);
		}
		from = to;
	}
	buffer_cut(out, txn->conn->settled);
	buffer_append(out, whole.out.data, whole.out.len);
	out->failed |= whole.out.failed;
	buffer_free(&whole.out);
}

static void
txn_committed(void *arg, int rc, const struct lwckv_result *result)
{
	struct txn *txn = arg;

	if (rc == 0) {
		if (txn->adds.len > 0) {
			txn_reply_sums(txn);
		}
		replica_committed(txn);
		txn_end(txn, false);
	} else if (rc == -ECANCELED) {
		txn->conflicts++;
		txn_again(txn);
	} else if (txn->adds.len > 0 && (rc == -EINVAL || rc == -ERANGE || rc == -E2BIG)) {
		/* With the counters read, each command finds its own error. */
		txn->without_adds = true;
		txn_again(txn);
	} else {
		txn_fail(txn, rc, txn_commit);
	}
}

static void
txn_commit(struct txn *txn)
{
	struct lwckv_write_opts opts;

	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = txn->conn->entry.time_ms != 0 && !txn->syncs;
	opts.results = txn->adds.len > 0 ? (void *)txn->results.data : NULL;

	int rc = lwckv_write_batch(txn->conn->listener->channel, (void *)txn->ops.data,
				   BUFFER_COUNT(&txn->ops, struct lwckv_batch_op), &opts,
				   txn_committed, txn);

	if (rc != 0) {
		txn_committed(txn, rc, NULL);
	}
}

static void
txn_emit(struct txn *txn, enum lwckv_batch_type type, const struct cell *cell, uint64_t number)
{
	bool puts = type == LWCKV_BATCH_PUT;
	struct lwckv_batch_op op = {type,
				    puts,
				    puts ? &cell->value : NULL,
				    cell->key,
				    cell->key_len,
				    .version = number,
				    .lifetime = puts ? cell->lifetime : 0};

	buffer_append(&txn->ops, &op, sizeof(op));
}

/* Returns whether the store needs to hear of it. */
static bool
txn_make_batch(struct txn *txn)
{
	/* What one multi-get has given is of one moment. */
	bool needed = txn->syncs || txn->ranges.len + txn->adds.len > 0 ||
		      txn_get_count(txn) > LWCKV_MULTI_GET_MAX;

	for (size_t i = 0; i < txn_cell_count(txn) && !needed; i++) {
		needed = txn_cell(txn, i)->dirty;
	}
	if (!needed) {
		return false;
	}
	for (const struct cell *cell = txn_cell(txn, 0); cell < txn_cell(txn, txn_cell_count(txn));
	     cell++) {
		if (cell->relied) {
			txn_emit(txn, LWCKV_BATCH_CHECK, cell, cell->version);
		}
	}
	buffer_append(&txn->ops, txn->ranges.data, txn->ranges.len);
	for (const struct cell *cell = txn_cell(txn, 0); cell < txn_cell(txn, txn_cell_count(txn));
	     cell++) {
		if (cell->dirty) {
			txn_emit(txn, cell->exists ? LWCKV_BATCH_PUT : LWCKV_BATCH_DELETE, cell, 0);
		}
	}
	for (size_t i = 0; i < BUFFER_COUNT(&txn->adds, struct add); i++) {
		const struct add *add = BUFFER_AT(&txn->adds, struct add, i);

		txn_emit(txn, LWCKV_BATCH_ADD, add->cell, (uint64_t)add->delta);
	}
	if (txn->conn->entry.time_ms != 0 && (txn->flags & COMMAND_WRITES || txn->syncs)) {
		struct lwckv_batch_op op = replica_position(txn);

		buffer_append(&txn->ops, &op, sizeof(op));
	}
	if (txn->adds.len > 0) {
		buffer_extend(&txn->results, BUFFER_COUNT(&txn->ops, struct lwckv_batch_op) *
						     sizeof(struct lwckv_entry_result));
	}
	return txn->ops.len > 0 || txn->ops.failed;
}

static size_t
txn_watch_count(const struct txn *txn)
{
	return txn->atomic ? BUFFER_COUNT(&txn->conn->watches, struct watch) : 0;
}

/* A pipeline is split long before the limits, so that a client which does not read holds little. */
static size_t
txn_limit(const struct txn *txn, size_t bytes)
{
	return txn->atomic || txn->call_count == 1 ? bytes : 2 * (size_t)RESP_GUESSES_BYTES_MAX;
}

static bool
txn_reply_fits(const struct txn *txn)
{
	return !txn->reply->out.failed &&
	       txn->reply->out.len - txn->conn->settled <= txn_limit(txn, RESP_REPLY_BYTES_MAX);
}

static void
txn_run(struct txn *txn)
{
	for (size_t i = 0; i < txn_watch_count(txn); i++) {
		const struct watch *watch = BUFFER_AT(&txn->conn->watches, struct watch, i);
		const struct cell *cell = cell_read(&watch->key);

		if ((txn->conn->entry.time_ms != 0 ? replica_digest(cell) : cell->version) !=
		    watch->version) {
			reply_null(txn->reply, '*');
			txn_end(txn, false);
			return;
		}
	}
	if (txn->atomic) {
		reply_array(txn->reply, txn->call_count);
	}
	for (uint32_t i = 0; i < txn->call_count && txn_reply_fits(txn); i++) {
		const struct call *call = &txn->calls[i];

		if (call->listing != NULL && call->listing->error != NULL) {
			reply_error(txn->reply, "%s", call->listing->error);
		} else {
			call->command->run(txn, call);
		}
	}

	bool commits = txn_make_batch(txn);

	if (!txn_reply_fits(txn) || txn->ranges.failed || txn->adds.failed || txn->ops.failed ||
	    txn->results.failed || txn_replica_lacked_memory(txn)) {
		txn_too_large(txn);
	} else if (commits) {
		txn_commit(txn);
	} else {
		txn_end(txn, false);
	}
}

/* A get's room is the value of its cell. Returns false if they cannot all have theirs. */
static bool
txn_give_room(struct txn *txn)
{
	size_t total = 0, known = 0, count = txn_get_count(txn);
	size_t guess = spdk_min(txn->guess_bytes, RESP_GUESSES_BYTES_MAX / count);

	for (size_t i = 0; i < count; i++) {
		const struct lwckv_get_op *get = BUFFER_AT(&txn->gets, struct lwckv_get_op, i);
		struct iovec *room = (struct iovec *)get->value;

		room->iov_len = get->value_count > 0 ? spdk_max(get->size, guess) : 0;
		total += room->iov_len;
		known += get->value_count > 0 ? get->size : 0;
	}
	buffer_cut(&txn->values, 0);

	uint8_t *at = known <= txn_limit(txn, RESP_VALUES_BYTES_MAX)
			      ? buffer_extend(&txn->values, total)
			      : NULL;

	for (size_t i = 0; i < count && at != NULL; i++) {
		struct iovec *room =
			(struct iovec *)BUFFER_AT(&txn->gets, struct lwckv_get_op, i)->value;

		room->iov_base = at;
		at += room->iov_len;
	}
	txn->got = 0;
	return at != NULL;
}

/* Returns false if a value was longer than its room. */
static bool
txn_take_gets(struct txn *txn)
{
	size_t longest = 0;
	bool whole = true;

	for (size_t i = 0; i < txn_get_count(txn); i++) {
		struct lwckv_get_op *get = BUFFER_AT(&txn->gets, struct lwckv_get_op, i);
		struct cell *cell = SPDK_CONTAINEROF(get->value, struct cell, value);

		cell->exists = get->rc == 0 && txn_sees(txn, get->expires_at_ms);
		get->size = cell->exists ? get->size : 0;
		whole &= get->value_count == 0 || get->size <= cell->value.iov_len;
		longest = spdk_max(longest, get->value_count > 0 ? get->size : 0);
		cell->value.iov_len = get->size;
		cell->version = get->rc == 0 ? get->version : 0;
		cell->expires_ms = cell->exists ? get->expires_at_ms : 0;
		cell->lifetime = !cell->exists		 ? LWCKV_LIFETIME_DEFAULT
				 : cell->expires_ms == 0 ? LWCKV_LIFETIME_NEVER
							 : lwckv_until(cell->expires_ms);
	}
	txn->guess_bytes = spdk_max(
		longest, spdk_max(txn->guess_bytes - txn->guess_bytes / 8, TXN_GUESS_BYTES_MIN));
	return whole;
}

static void
txn_got(void *arg, int rc, const struct lwckv_result *result)
{
	struct txn *txn = arg;

	if (rc != 0) {
		txn_fail(txn, rc, txn_read);
		return;
	}
	txn->now_ms = spdk_max(txn->now_ms, result->time_ms);
	txn->got += txn->getting;
	if (txn->got == txn_get_count(txn) && !txn_take_gets(txn) && !txn_give_room(txn)) {
		txn_too_large(txn);
	} else {
		txn_read(txn);
	}
}

void
txn_read(struct txn *txn)
{
	if (txn->got < txn_get_count(txn)) {
		txn->getting = spdk_min(txn_get_count(txn) - txn->got, LWCKV_MULTI_GET_MAX);

		int rc = lwckv_multi_get(txn->conn->listener->channel,
					 BUFFER_AT(&txn->gets, struct lwckv_get_op, txn->got),
					 txn->getting, NULL, txn_got, txn);

		if (rc != 0) {
			txn_fail(txn, rc, txn_read);
		}
		return;
	}
	while (txn->listed < txn->call_count && txn->calls[txn->listed].command->lists == NULL) {
		txn->listed++;
	}
	if (txn->listed < txn->call_count) {
		listing_start(txn);
	} else {
		txn_run(txn);
	}
}

/* Gives the key its cell. There is room for it. */
static void
txn_note_key(struct txn *txn, struct arg *key, uint32_t flags)
{
	size_t mask = BUFFER_COUNT(&txn->slots, struct cell *) - 1;
	struct cell **slots = (void *)txn->slots.data;
	size_t at = spdk_crc32c_update(key->data, key->len, 0) & mask;

	while (slots[at] != NULL && (slots[at]->key_len != key->len ||
				     memcmp(slots[at]->key, key->data, key->len) != 0)) {
		at = (at + 1) & mask;
	}
	if (slots[at] == NULL) {
		slots[at] = txn_cell(txn, txn_cell_count(txn));
		txn->cells.len += sizeof(struct cell);
		*slots[at] = (struct cell){key->data, (uint32_t)key->len, flags};
	}
	key->cell = slots[at];
	/* An add among other commands must see what they do, and they what it does. */
	if ((key->cell->flags ^ flags) & COMMAND_ADDS ||
	    (flags & COMMAND_ADDS && (txn->without_adds || txn->flags & COMMAND_ERASES))) {
		flags |= COMMAND_VALUES;
	}
	key->cell->flags |= flags;
}

static bool
txn_plan(struct txn *txn)
{
	size_t most = txn_watch_count(txn);

	for (const struct call *call = txn->calls; call < txn->calls + txn->call_count; call++) {
		CALL_FOREACH_KEY(i, call) {
			most++;
		}
	}

	size_t slot_bytes = spdk_align64pow2(2 * most + 1) * sizeof(struct cell *);

	if (buffer_reserve(&txn->cells, most * sizeof(struct cell)) == NULL ||
	    buffer_extend(&txn->slots, slot_bytes) == NULL) {
		return false;
	}
	memset(txn->slots.data, 0, slot_bytes);
	for (size_t i = 0; i < txn_watch_count(txn); i++) {
		txn_note_key(txn, &BUFFER_AT(&txn->conn->watches, struct watch, i)->key,
			     txn->conn->entry.time_ms != 0 ? COMMAND_VALUES : COMMAND_LOOKS);
	}
	for (const struct call *call = txn->calls; call < txn->calls + txn->call_count; call++) {
		CALL_FOREACH_KEY(i, call) {
			txn_note_key(txn, &call->args[i], call->flags);
		}
	}
	for (const struct cell *cell = txn_cell(txn, 0); cell < txn_cell(txn, txn_cell_count(txn));
	     cell++) {
		if (cell->flags & (COMMAND_LOOKS | COMMAND_VALUES)) {
			struct lwckv_get_op get = {cell->key, cell->key_len, &cell->value,
						   (cell->flags & COMMAND_VALUES) != 0};

			buffer_append(&txn->gets, &get, sizeof(get));
		}
	}
	return !txn->gets.failed && (txn->gets.len == 0 || txn_give_room(txn));
}

static void
txn_go(struct txn *txn)
{
	struct resp_listener *listener = txn->conn->listener;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	txn->now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
	if (listener->replica != NULL) {
		txn->now_ms = txn->conn->entry.time_ms ?: listener->replica->clock_ms;
	}
	if (!txn_plan(txn)) {
		txn_too_large(txn);
	} else if (listener->channel == NULL &&
		   (txn->cells.len > 0 || txn->flags & (COMMAND_ERASES | COMMAND_FOR_NODE))) {
		txn_abort(txn, -EAGAIN, "the store is not open");
	} else if (txn->cells.len > 0 && !STAILQ_EMPTY(&listener->stalled)) {
		txn_wait(txn, &listener->stalled, txn_read);
	} else {
		txn_read(txn);
	}
}

static bool
txn_admit(struct txn *txn)
{
	struct resp_listener *listener = txn->conn->listener;

	txn->admitted = !listener->exclusive && (!txn->exclusive || listener->writers == 0);
	listener->writers += txn->admitted;
	listener->exclusive |= txn->admitted && txn->exclusive;
	return txn->admitted;
}

static void
txn_begin(struct txn *txn)
{
	struct resp_listener *listener = txn->conn->listener;

	txn->exclusive |= txn->conflicts >= TXN_CONFLICTS_MAX;
	if ((!(txn->flags & COMMAND_WRITES) && !txn->exclusive) ||
	    (STAILQ_EMPTY(&listener->waiting) && txn_admit(txn))) {
		txn_go(txn);
	} else {
		txn_wait(txn, &listener->waiting, txn_go);
	}
}
// NOLINTEND(misc-no-recursion)

void
txn_start(struct resp_conn *conn, struct call *calls, uint32_t count, bool atomic)
{
	struct txn *txn = &conn->txn;

	txn->conn = conn;
	txn->reply = &conn->reply;
	txn->calls = calls;
	txn->call_count = count;
	txn->atomic = atomic;
	txn->flags = txn->conflicts = 0;
	txn->exclusive = txn->syncs = false;
	txn->without_adds = conn->listener->replica != NULL;
	txn->guess_bytes = spdk_max(txn->guess_bytes, TXN_GUESS_BYTES_MIN);
	for (uint32_t i = 0; i < count; i++) {
		txn->flags |= calls[i].flags;
		/* No check covers what a range held. */
		txn->exclusive |=
			count + txn_watch_count(txn) > 1 && calls[i].command->lists != NULL;
	}
	txn_begin(txn);
}

bool
txn_poll(struct resp_listener *listener)
{
	struct txn_queue stalled = STAILQ_HEAD_INITIALIZER(stalled);
	struct txn *txn;
	bool busy = false;

	STAILQ_CONCAT(&stalled, &listener->stalled);
	while (STAILQ_EMPTY(&listener->stalled) && (txn = STAILQ_FIRST(&stalled)) != NULL) {
		STAILQ_REMOVE_HEAD(&stalled, link);
		txn->resume(txn);
		busy = true;
	}
	STAILQ_CONCAT(&listener->stalled, &stalled);
	while ((txn = STAILQ_FIRST(&listener->waiting)) != NULL && txn_admit(txn)) {
		STAILQ_REMOVE_HEAD(&listener->waiting, link);
		txn->resume(txn);
		busy = true;
	}
	return busy;
}
