/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands for strings and counters. */

#include "resp/server.h"

#include <float.h>

#define STRINGS_BITS_MAX (1LL << 32)

struct set_options {
	bool only_new;
	bool only_old;
	bool gets;
	bool keeps;
	bool persists;
	/* 0 without one. */
	int64_t at_ms;
	bool relative;
};

/* Those of SET, or from GETEX those of the lifetime. Replies if they are wrong. */
static bool
strings_options(struct txn *txn, const struct call *call, bool sets, struct set_options *options)
{
	const struct arg *time = NULL, *unit = NULL;
	bool valid = true;

	*options = (struct set_options){};
	for (const struct arg *arg = call->args + 2 + sets; arg < call->args + call->count && valid;
	     arg++) {
		if (sets && arg_is(arg, "nx")) {
			options->only_new = true;
		} else if (sets && arg_is(arg, "xx")) {
			options->only_old = true;
		} else if (sets && arg_is(arg, "get")) {
			options->gets = true;
		} else if (arg_is(arg, sets ? "keepttl" : "persist")) {
			*(sets ? &options->keeps : &options->persists) = true;
		} else {
			valid = time == NULL && arg + 1 < call->args + call->count &&
				(arg_is(arg, "ex") || arg_is(arg, "px") || arg_is(arg, "exat") ||
				 arg_is(arg, "pxat"));
			unit = arg;
			time = ++arg;
		}
	}
	if (!valid || (options->only_new && options->only_old) ||
	    (time != NULL && (options->keeps || options->persists))) {
		reply_error(txn->reply, REPLY_SYNTAX);
		return false;
	}
	options->relative = unit != NULL && unit->len == 2;
	return time == NULL ||
	       txn_deadline(txn, call, time, tolower(unit->data[0]) == 'e' ? 1000 : 1,
			    options->relative, true, &options->at_ms);
}

/* A SET with no more than a lifetime reads nothing. */
static uint32_t
set_needs(const struct call *call)
{
	uint32_t flags = 0;

	for (const struct arg *arg = call->args + 3; arg < call->args + call->count; arg++) {
		flags |= arg_is(arg, "nx") || arg_is(arg, "xx") ? COMMAND_LOOKS : 0;
		flags |= arg_is(arg, "keepttl") ? COMMAND_LOOKS : 0;
		flags |= arg_is(arg, "get") ? COMMAND_VALUES : 0;
	}
	return flags;
}

static void
set_run(struct txn *txn, const struct call *call)
{
	struct set_options options;

	if (!strings_options(txn, call, true, &options)) {
		return;
	}

	struct cell *cell = call->flags & (COMMAND_LOOKS | COMMAND_VALUES)
				    ? cell_read(&call->args[1])
				    : call->args[1].cell;
	bool applies = !(cell->exists ? options.only_new : options.only_old);
	uint64_t expires_ms = cell->expires_ms, lifetime = cell->lifetime;

	if (options.gets) {
		cell_reply(txn, cell);
	} else if (applies) {
		reply_status(txn->reply, "OK");
	} else {
		reply_null(txn->reply, '$');
	}
	if (!applies) {
		return;
	}
	cell_put(cell, call->args[2].data, call->args[2].len);
	if (options.keeps) {
		cell->expires_ms = expires_ms;
		cell->lifetime = lifetime;
	} else if (options.at_ms != 0) {
		cell_expire(txn, cell, options.at_ms, options.relative);
	}
}

static void
setex_run(struct txn *txn, const struct call *call)
{
	int64_t at_ms;

	if (txn_deadline(txn, call, &call->args[2], call->command->name[0] == 'p' ? 1 : 1000, true,
			 true, &at_ms)) {
		cell_put(call->args[1].cell, call->args[3].data, call->args[3].len);
		cell_expire(txn, call->args[1].cell, at_ms, true);
		reply_status(txn->reply, "OK");
	}
}

static void
strings_put_pairs(const struct call *call)
{
	CALL_FOREACH_KEY(i, call) {
		cell_put(call->args[i].cell, call->args[i + 1].data, call->args[i + 1].len);
	}
}

static void
mset_run(struct txn *txn, const struct call *call)
{
	strings_put_pairs(call);
	reply_status(txn->reply, "OK");
}

static void
msetnx_run(struct txn *txn, const struct call *call)
{
	bool are_new = true;

	CALL_FOREACH_KEY(i, call) {
		are_new &= !cell_read(&call->args[i])->exists;
	}
	if (are_new) {
		strings_put_pairs(call);
	}
	reply_integer(txn->reply, are_new);
}

static void
get_run(struct txn *txn, const struct call *call)
{
	cell_reply(txn, cell_read(&call->args[1]));
}

static void
mget_run(struct txn *txn, const struct call *call)
{
	reply_array(txn->reply, call->count - 1);
	for (uint32_t i = 1; i < call->count && !txn->reply->out.failed; i++) {
		cell_reply(txn, cell_read(&call->args[i]));
	}
}

static void
getset_run(struct txn *txn, const struct call *call)
{
	get_run(txn, call);
	strings_put_pairs(call);
}

static void
getdel_run(struct txn *txn, const struct call *call)
{
	get_run(txn, call);
	if (call->args[1].cell->exists) {
		cell_delete(call->args[1].cell);
	}
}

static void
getex_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = call->args[1].cell;
	struct set_options options;

	if (!strings_options(txn, call, false, &options)) {
		return;
	}
	get_run(txn, call);
	if (cell->exists && (options.at_ms != 0 || (options.persists && cell->expires_ms != 0))) {
		cell_expire(txn, cell, options.at_ms, options.relative);
	}
}

static void
strlen_run(struct txn *txn, const struct call *call)
{
	reply_integer(txn->reply, (int64_t)cell_read(&call->args[1])->value.iov_len);
}

static void
strings_splice(struct txn *txn, struct cell *cell, uint64_t offset, const struct arg *piece)
{
	uint8_t *value = cell_edit(txn, cell, offset + piece->len);

	if (value != NULL) {
		memcpy(value + offset, piece->data, piece->len);
		reply_integer(txn->reply, (int64_t)cell->value.iov_len);
	}
}

static void
append_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = cell_read(&call->args[1]);

	strings_splice(txn, cell, cell->value.iov_len, &call->args[2]);
}

static void
setrange_run(struct txn *txn, const struct call *call)
{
	int64_t offset;

	if (!txn_integer(txn, &call->args[2], &offset)) {
		return;
	}
	if (offset < 0) {
		reply_error(txn->reply, "ERR offset is out of range");
	} else if (call->args[3].len == 0) {
		strlen_run(txn, call);
	} else {
		strings_splice(txn, cell_read(&call->args[1]), (uint64_t)offset, &call->args[3]);
	}
}

static void
getrange_run(struct txn *txn, const struct call *call)
{
	const struct cell *cell = cell_read(&call->args[1]);
	int64_t len = (int64_t)cell->value.iov_len, first, last;

	if (!txn_integer(txn, &call->args[2], &first) || !txn_integer(txn, &call->args[3], &last)) {
		return;
	}

	bool reversed = first < 0 && last < 0 && first > last;

	first = spdk_max(first < 0 ? first + len : first, 0);
	last = spdk_min(spdk_max(last < 0 ? last + len : last, 0), len - 1);
	if (reversed || first > last) {
		reply_text(txn->reply, "");
	} else {
		reply_bulk(txn->reply, (uint8_t *)cell->value.iov_base + first,
			   (size_t)(last - first + 1));
	}
}

/* Also GETBIT, which has no new bit. */
static void
setbit_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = cell_read(&call->args[1]);
	int64_t offset;

	if (!parse_integer(call->args[2].data, call->args[2].len, &offset) || offset < 0 ||
	    offset >= STRINGS_BITS_MAX) {
		reply_error(txn->reply, "ERR bit offset is not an integer or out of range");
		return;
	}
	if (call->count > 3 && !arg_is(&call->args[3], "0") && !arg_is(&call->args[3], "1")) {
		reply_error(txn->reply, "ERR bit is not an integer or out of range");
		return;
	}

	size_t at = (size_t)offset / 8;
	uint8_t mask = 0x80 >> offset % 8;
	uint8_t before = at < cell->value.iov_len ? ((uint8_t *)cell->value.iov_base)[at] : 0;

	if (call->count > 3) {
		uint8_t *value = cell_edit(txn, cell, at + 1);

		if (value == NULL) {
			return;
		}
		value[at] = call->args[3].data[0] == '1' ? before | mask : before & ~mask;
	}
	reply_integer(txn->reply, (before & mask) != 0);
}

/* Also DECR, and both with BY. */
static void
incr_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = call->args[1].cell;
	int64_t delta = 1, sum = 0;
	char text[24];

	if (call->count > 2 && !txn_integer(txn, &call->args[2], &delta)) {
		return;
	}
	if (call->command->name[0] == 'd' && __builtin_sub_overflow(0, delta, &delta)) {
		reply_error(txn->reply, "ERR decrement would overflow");
	} else if (txn_add(txn, cell, delta)) {
		return;
	} else if (cell_read(&call->args[1])->exists &&
		   !parse_integer(cell->value.iov_base, cell->value.iov_len, &sum)) {
		reply_error(txn->reply, REPLY_NO_INTEGER);
	} else if (__builtin_add_overflow(sum, delta, &sum)) {
		reply_error(txn->reply, "ERR increment or decrement would overflow");
	} else if (cell_rewrite(txn, cell, text,
				(size_t)snprintf(text, sizeof(text), "%" PRId64, sum))) {
		reply_integer(txn->reply, sum);
	}
}

static void
incrbyfloat_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = cell_read(&call->args[1]);
	char text[LDBL_MAX_10_EXP + 32];
	long double sum = 0, delta;

	if ((cell->exists && !parse_float(cell->value.iov_base, cell->value.iov_len, &sum)) ||
	    !parse_float(call->args[2].data, call->args[2].len, &delta)) {
		reply_error(txn->reply, "ERR value is not a valid float");
		return;
	}
	if (!isfinite(sum += delta)) {
		reply_error(txn->reply, "ERR increment would produce NaN or Infinity");
		return;
	}

	size_t len = (size_t)snprintf(text, sizeof(text), "%.17Lf", sum);

	while (text[len - 1] == '0') {
		len--;
	}
	len -= text[len - 1] == '.';

	size_t sign = len == 2 && text[0] == '-' && text[1] == '0';

	if (cell_rewrite(txn, cell, text + sign, len - sign)) {
		cell_reply(txn, cell);
	}
}

#define CHANGES (COMMAND_WRITES | COMMAND_VALUES)
#define COUNTS (COMMAND_WRITES | COMMAND_ADDS)

const struct command g_string_commands[] = {
	{"get", get_run, 2, COMMAND_VALUES, 1, 1, 1},
	{"mget", mget_run, -2, COMMAND_VALUES, 1, -1, 1},
	{"strlen", strlen_run, 2, COMMAND_LOOKS, 1, 1, 1},
	{"getrange", getrange_run, 4, COMMAND_VALUES, 1, 1, 1},
	{"substr", getrange_run, 4, COMMAND_VALUES, 1, 1, 1},
	{"getbit", setbit_run, 3, COMMAND_VALUES, 1, 1, 1},
	{"lcs", lcs_run, -3, COMMAND_VALUES | COMMAND_ALONE, 1, 2, 1},
	{"set", set_run, -3, COMMAND_WRITES, 1, 1, 1, set_needs},
	{"setex", setex_run, 4, COMMAND_WRITES, 1, 1, 1},
	{"psetex", setex_run, 4, COMMAND_WRITES, 1, 1, 1},
	{"setnx", msetnx_run, 3, COMMAND_WRITES | COMMAND_LOOKS, 1, 1, 1},
	{"mset", mset_run, -3, COMMAND_WRITES, 1, -1, 2},
	{"msetnx", msetnx_run, -3, COMMAND_WRITES | COMMAND_LOOKS, 1, -1, 2},
	{"getset", getset_run, 3, CHANGES, 1, 1, 1},
	{"getdel", getdel_run, 2, CHANGES | COMMAND_FREES, 1, 1, 1},
	{"getex", getex_run, -2, CHANGES | COMMAND_TIMED, 1, 1, 1},
	{"append", append_run, 3, CHANGES, 1, 1, 1},
	{"setrange", setrange_run, 4, CHANGES | COMMAND_INFLATES, 1, 1, 1},
	{"setbit", setbit_run, 4, CHANGES | COMMAND_INFLATES, 1, 1, 1},
	{"incr", incr_run, 2, COUNTS, 1, 1, 1},
	{"decr", incr_run, 2, COUNTS, 1, 1, 1},
	{"incrby", incr_run, 3, COUNTS, 1, 1, 1},
	{"decrby", incr_run, 3, COUNTS, 1, 1, 1},
	{"incrbyfloat", incrbyfloat_run, 3, CHANGES, 1, 1, 1},
	{},
};
