/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands for keys, whatever they hold, and for their lifetimes. */

#include "resp/server.h"

static void
del_run(struct txn *txn, const struct call *call)
{
	int64_t count = 0;

	CALL_FOREACH_KEY(i, call) {
		if (cell_read(&call->args[i])->exists) {
			cell_delete(call->args[i].cell);
			count++;
		}
	}
	reply_integer(txn->reply, count);
}

static void
exists_run(struct txn *txn, const struct call *call)
{
	int64_t count = 0;

	CALL_FOREACH_KEY(i, call) {
		count += cell_read(&call->args[i])->exists;
	}
	reply_integer(txn->reply, count);
}

static void
type_run(struct txn *txn, const struct call *call)
{
	reply_status(txn->reply, cell_read(&call->args[1])->exists ? "string" : "none");
}

static bool
keys_copy(struct txn *txn, const struct cell *from, struct cell *to)
{
	if (!cell_rewrite(txn, to, from->value.iov_base, from->value.iov_len)) {
		return false;
	}
	to->expires_ms = from->expires_ms;
	to->lifetime = from->lifetime;
	return true;
}

/* Also RENAMENX. */
static void
rename_run(struct txn *txn, const struct call *call)
{
	struct cell *from = cell_read(&call->args[1]), *to = call->args[2].cell;
	bool only_new = !arg_is(call->args, "rename");
	bool moves = from != to && !(only_new && cell_read(&call->args[2])->exists);

	if (!from->exists) {
		reply_error(txn->reply, "ERR no such key");
		return;
	}
	if (moves && !keys_copy(txn, from, to)) {
		return;
	}
	if (moves) {
		cell_delete(from);
	}
	if (only_new) {
		reply_integer(txn->reply, moves);
	} else {
		reply_status(txn->reply, "OK");
	}
}

static void
copy_run(struct txn *txn, const struct call *call)
{
	struct cell *from = cell_read(&call->args[1]), *to = cell_read(&call->args[2]);
	bool replaces = false;
	int64_t db = 0;

	for (const struct arg *arg = call->args + 3, *end = call->args + call->count; arg < end;
	     arg++) {
		if (arg_is(arg, "replace")) {
			replaces = true;
		} else if (!arg_is(arg, "db") || ++arg == end) {
			reply_error(txn->reply, REPLY_SYNTAX);
			return;
		} else if (!txn_integer(txn, arg, &db)) {
			return;
		}
	}
	if (db != 0) {
		reply_error(txn->reply, "ERR DB index is out of range");
	} else if (from == to) {
		reply_error(txn->reply, "ERR source and destination objects are the same");
	} else if (!from->exists || (to->exists && !replaces)) {
		reply_integer(txn->reply, 0);
	} else if (keys_copy(txn, from, to)) {
		reply_integer(txn->reply, 1);
	}
}

enum expire_only {
	ONLY_LASTING = 1,
	ONLY_EXPIRING = 2,
	ONLY_LATER = 4,
	ONLY_SOONER = 8,
};

static bool
expire_options(struct txn *txn, const struct call *call, uint32_t *only)
{
	static const char *const names[] = {"nx", "xx", "gt", "lt"};

	for (const struct arg *arg = call->args + 3; arg < call->args + call->count; arg++) {
		size_t i = 0;

		while (i < SPDK_COUNTOF(names) && !arg_is(arg, names[i])) {
			i++;
		}
		if (i == SPDK_COUNTOF(names)) {
			reply_error(txn->reply, "ERR Unsupported option %.*s", ARG_QUOTED(arg));
			return false;
		}
		*only |= 1U << i;
	}

	const char *clash = *only & ONLY_LASTING && *only != ONLY_LASTING ? "NX and XX, GT or LT"
			    : *only & ONLY_LATER && *only & ONLY_SOONER	  ? "GT and LT"
									  : NULL;

	if (clash != NULL) {
		reply_error(txn->reply, "ERR %s options at the same time are not compatible",
			    clash);
	}
	return clash == NULL;
}

static int64_t
keys_unit_ms(const struct call *call)
{
	return call->command->name[0] == 'p' ? 1 : 1000;
}

/* Also with a P before it, and with AT after it. */
static void
expire_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = cell_read(&call->args[1]);
	bool relative = strstr(call->command->name, "at") == NULL;
	int64_t before = cell->expires_ms != 0 ? (int64_t)cell->expires_ms : INT64_MAX, at_ms;
	uint32_t only = 0;

	if (!expire_options(txn, call, &only) ||
	    !txn_deadline(txn, call, &call->args[2], keys_unit_ms(call), relative, false, &at_ms)) {
		return;
	}

	uint32_t holds = (cell->expires_ms == 0 ? ONLY_LASTING : ONLY_EXPIRING) |
			 (at_ms > before ? ONLY_LATER : 0) | (at_ms < before ? ONLY_SOONER : 0);
	bool applies = cell->exists && (only & ~holds) == 0;

	if (applies) {
		cell_expire(txn, cell, at_ms, relative);
	}
	reply_integer(txn->reply, applies);
}

static void
persist_run(struct txn *txn, const struct call *call)
{
	struct cell *cell = cell_read(&call->args[1]);

	reply_integer(txn->reply, cell->expires_ms != 0);
	if (cell->expires_ms != 0) {
		cell_expire(txn, cell, 0, false);
	}
}

/* Also EXPIRETIME, and both with a P before them. */
static void
ttl_run(struct txn *txn, const struct call *call)
{
	const struct cell *cell = cell_read(&call->args[1]);
	uint64_t since_ms = strstr(call->command->name, "ttl") != NULL ? txn->now_ms : 0;
	int64_t ms = (int64_t)(cell->expires_ms - spdk_min(since_ms, cell->expires_ms)),
		unit = keys_unit_ms(call);

	reply_integer(txn->reply, !cell->exists		  ? -2
				  : cell->expires_ms == 0 ? -1
							  : (ms + unit / 2) / unit);
}

#define TIMES (COMMAND_LOOKS | COMMAND_TIMED)
#define CHANGES (COMMAND_WRITES | COMMAND_VALUES)

/* Only its conditions depend on the lifetime before. */
static uint32_t
expire_needs(const struct call *call)
{
	return call->count > 3 ? COMMAND_TIMED : 0;
}

const struct command g_key_commands[] = {
	{"del", del_run, -2, COMMAND_WRITES | COMMAND_FREES | COMMAND_LOOKS, 1, -1, 1},
	{"unlink", del_run, -2, COMMAND_WRITES | COMMAND_FREES | COMMAND_LOOKS, 1, -1, 1},
	{"exists", exists_run, -2, COMMAND_LOOKS, 1, -1, 1},
	{"touch", exists_run, -2, COMMAND_LOOKS, 1, -1, 1},
	{"type", type_run, 2, COMMAND_LOOKS, 1, 1, 1},
	{"rename", rename_run, 3, CHANGES, 1, 2, 1},
	{"renamenx", rename_run, 3, CHANGES, 1, 2, 1},
	{"copy", copy_run, -3, CHANGES | COMMAND_INFLATES, 1, 2, 1},
	{"expire", expire_run, -3, CHANGES | COMMAND_FREES, 1, 1, 1, expire_needs},
	{"pexpire", expire_run, -3, CHANGES | COMMAND_FREES, 1, 1, 1, expire_needs},
	{"expireat", expire_run, -3, CHANGES | COMMAND_FREES, 1, 1, 1, expire_needs},
	{"pexpireat", expire_run, -3, CHANGES | COMMAND_FREES, 1, 1, 1, expire_needs},
	{"persist", persist_run, 2, CHANGES | COMMAND_TIMED, 1, 1, 1},
	{"ttl", ttl_run, 2, TIMES, 1, 1, 1},
	{"pttl", ttl_run, 2, TIMES, 1, 1, 1},
	{"expiretime", ttl_run, 2, TIMES, 1, 1, 1},
	{"pexpiretime", ttl_run, 2, TIMES, 1, 1, 1},
	{},
};
