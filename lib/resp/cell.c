/* SPDX-License-Identifier: BSD-3-Clause */

/* What commands do to the keys of their transaction. */

#include "resp/server.h"

struct cell *
cell_read(const struct arg *key)
{
	key->cell->relied |= !key->cell->replaced;
	return key->cell;
}

void
cell_put(struct cell *cell, const void *data, size_t len)
{
	cell->replaced = cell->dirty = cell->exists = true;
	cell->value = (struct iovec){(void *)data, len};
	cell->expires_ms = 0;
	cell->lifetime = LWCKV_LIFETIME_DEFAULT;
}

void
cell_delete(struct cell *cell)
{
	cell_put(cell, NULL, 0);
	cell->exists = false;
}

uint8_t *
cell_edit(struct txn *txn, struct cell *cell, uint64_t len)
{
	uint64_t most = txn->conn->listener->info.max_value_bytes;
	size_t before = cell->value.iov_len, capacity = cell->own.capacity;

	if (len > most) {
		reply_error(txn->reply,
			    "ERR string exceeds maximum allowed size, which is %" PRIu64 " bytes",
			    most);
		return NULL;
	}
	if (cell->value.iov_base != cell->own.data || before == 0) {
		buffer_cut(&cell->own, 0);
		buffer_append(&cell->own, cell->value.iov_base, before);
	}
	cell->own.len = cell->own.failed ? 0 : before;

	size_t more = len > before ? len - before : 0;
	uint8_t *zeros =
		txn->owned_bytes < RESP_VALUES_BYTES_MAX ? buffer_extend(&cell->own, more) : NULL;

	txn->owned_bytes += cell->own.capacity - capacity;
	if (zeros == NULL || cell->own.failed) {
		/* That ends the transaction before its commit. */
		txn->reply->out.failed = true;
		return NULL;
	}
	memset(zeros, 0, more);
	cell->replaced = cell->dirty = cell->exists = true;
	cell->value = (struct iovec){cell->own.data, cell->own.len};
	return cell->own.data;
}

bool
cell_rewrite(struct txn *txn, struct cell *cell, const void *data, size_t len)
{
	cell->value.iov_len = 0;

	uint8_t *to = cell_edit(txn, cell, len);

	if (to != NULL && len > 0) {
		memcpy(to, data, len);
	}
	return to != NULL;
}

void
cell_expire(struct txn *txn, struct cell *cell, int64_t at_ms, bool relative)
{
	if (at_ms != 0 && at_ms <= (int64_t)txn->now_ms) {
		cell_delete(cell);
		return;
	}
	cell->replaced = cell->dirty = true;
	cell->expires_ms = spdk_min((uint64_t)at_ms, LWCKV_TIME_MS_MAX);
	/* The store's clock may be ahead of the machine's. A replica's is behind. */
	relative &=
		cell->expires_ms < LWCKV_TIME_MS_MAX / 2 && txn->conn->listener->replica == NULL;
	cell->lifetime = at_ms == 0 ? LWCKV_LIFETIME_NEVER
			 : relative ? lwckv_ttl(cell->expires_ms - txn->now_ms)
				    : lwckv_until(cell->expires_ms);
}

void
cell_reply(struct txn *txn, const struct cell *cell)
{
	if (cell->exists) {
		reply_bulk(txn->reply, cell->value.iov_base, cell->value.iov_len);
	} else {
		reply_null(txn->reply, '$');
	}
}

static bool
cell_is_below(const struct cell *cell, const struct arg *bound)
{
	int order = memcmp(cell->key, bound->data, spdk_min(cell->key_len, bound->len));

	return order < 0 || (order == 0 && cell->key_len < bound->len);
}

void
txn_erase(struct txn *txn, const struct arg *start, const struct arg *end)
{
	struct lwckv_batch_op op = {
		LWCKV_BATCH_DELETE_RANGE, 0, NULL, start->data, start->len, end->data, end->len};

	buffer_append(&txn->ranges, &op, sizeof(op));
	for (size_t i = 0; i < BUFFER_COUNT(&txn->cells, struct cell); i++) {
		struct cell *cell = BUFFER_AT(&txn->cells, struct cell, i);

		if (!cell_is_below(cell, start) && cell_is_below(cell, end)) {
			cell_delete(cell);
			cell->dirty = false;
		}
	}
}

bool
txn_add(struct txn *txn, const struct cell *cell, int64_t delta)
{
	if (cell->flags & COMMAND_VALUES) {
		return false;
	}
	buffer_append(&txn->adds, &(struct add){cell, delta, txn->reply->out.len},
		      sizeof(struct add));
	return true;
}

bool
txn_integer(struct txn *txn, const struct arg *arg, int64_t *number)
{
	bool valid = parse_integer(arg->data, arg->len, number);

	if (!valid) {
		reply_error(txn->reply, REPLY_NO_INTEGER);
	}
	return valid;
}

bool
txn_deadline(struct txn *txn, const struct call *call, const struct arg *arg, int64_t unit_ms,
	     bool relative, bool positive, int64_t *at_ms)
{
	if (!txn_integer(txn, arg, at_ms)) {
		return false;
	}
	if ((positive && *at_ms <= 0) || __builtin_mul_overflow(*at_ms, unit_ms, at_ms) ||
	    __builtin_add_overflow(*at_ms, relative ? (int64_t)txn->now_ms : 0, at_ms)) {
		reply_error(txn->reply, "ERR invalid expire time in '%s' command",
			    call->command->name);
		return false;
	}
	/* 0 would be never. */
	*at_ms = spdk_max(*at_ms, 1);
	return true;
}

void
txn_wrong_arity(struct reply *reply, const char *name)
{
	reply_error(reply, "ERR wrong number of arguments for '%s' command", name);
}
