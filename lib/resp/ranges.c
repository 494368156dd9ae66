/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands that read or delete ranges of keys. */

#include "resp/server.h"

#define SCAN_COUNT_DEFAULT 10
/* A pattern costs its size for each byte of a key. */
#define PATTERN_BYTES_MAX LWCKV_KEY_BYTES_MAX
#define RANDOM_KEYS 256U

static void
ranges_reply_found(struct reply *reply, const struct listing *listing)
{
	reply_array(reply, listing->count * (listing->opts.keys_only ? 1 : 2));
	buffer_append(&reply->out, listing->found.out.data, listing->found.out.len);
}

static void
found_run(struct txn *txn, const struct call *call)
{
	ranges_reply_found(txn->reply, call->listing);
}

static void
ranges_match(struct listing *listing, const struct arg *pattern)
{
	listing->pattern = pattern;
	listing->opts.prefix_len =
		pattern_prefix(pattern, listing->prefix, sizeof(listing->prefix));
	if (pattern->len > PATTERN_BYTES_MAX) {
		listing->error = "ERR a pattern has at most 4096 bytes";
	}
}

static void
ranges_go_on(struct listing *listing, const struct buffer *key)
{
	if (key->len > 0) {
		memcpy(listing->after, key->data, listing->opts.after_len = key->len);
	}
}

static void
keys_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	ranges_match(listing, &call->args[1]);
}

static void
dbsize_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	listing->only_counts = true;
}

static void
dbsize_run(struct txn *txn, const struct call *call)
{
	reply_integer(txn->reply, (int64_t)call->listing->count);
}

/* A cursor must be a number, so the key that it stands for stays here. Its low bits say where. */
static struct cursor *
scan_cursor(struct resp_listener *listener, const struct arg *arg, size_t *step)
{
	int64_t id;

	if (!parse_integer(arg->data, arg->len, &id) || id <= 0) {
		return NULL;
	}

	struct cursor *cursor = &listener->cursors[id % RESP_CURSORS_MAX];

	*step = cursor->steps[1].id == (uint64_t)id;
	return cursor->steps[*step].id == (uint64_t)id ? cursor : NULL;
}

static void
scan_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	int64_t count = SCAN_COUNT_DEFAULT;
	bool wants_strings = true;
	size_t step;
	const struct cursor *cursor = scan_cursor(txn->conn->listener, &call->args[1], &step);

	if (cursor != NULL) {
		ranges_go_on(listing, &cursor->steps[step].key);
	} else if (!arg_is(&call->args[1], "0")) {
		listing->error = "ERR invalid cursor: it is unknown, or too old. Scan again from 0";
	}
	for (const struct arg *arg = call->args + 2, *end = call->args + call->count; arg < end;
	     arg += 2) {
		if (arg + 1 < end && arg_is(arg, "match")) {
			ranges_match(listing, arg + 1);
		} else if (arg + 1 < end && arg_is(arg, "type")) {
			wants_strings = arg_is(arg + 1, "string");
		} else if (arg + 1 < end && arg_is(arg, "count") &&
			   !parse_integer(arg[1].data, arg[1].len, &count)) {
			listing->error = REPLY_NO_INTEGER;
		} else if (arg + 1 == end || !arg_is(arg, "count") || count < 1) {
			listing->error = REPLY_SYNTAX;
		}
	}
	listing->limit = wants_strings ? (uint64_t)count : 0;
	listing->is_loose = true;
}

static struct cursor *
scan_least_used(struct resp_listener *listener)
{
	struct cursor *least = listener->cursors;

	for (struct cursor *cursor = least;
	     cursor < listener->cursors + RESP_CURSORS_MAX && least->used != 0; cursor++) {
		least = cursor->used < least->used ? cursor : least;
	}
	least->steps[0].id = least->steps[1].id = 0;
	return least;
}

static void
scan_run(struct txn *txn, const struct call *call)
{
	struct resp_listener *listener = txn->conn->listener;
	const struct listing *listing = call->listing;
	char text[24] = "0";
	size_t step = 0;
	struct cursor *cursor = scan_cursor(listener, &call->args[1], &step);

	if (listing->more) {
		cursor = cursor ?: scan_least_used(listener);
		cursor->used = ++listener->cursor_clock;
		cursor->steps[!step].id =
			cursor->used * RESP_CURSORS_MAX + (uint64_t)(cursor - listener->cursors);
		buffer_cut(&cursor->steps[!step].key, 0);
		buffer_append(&cursor->steps[!step].key, listing->after, listing->opts.after_len);
		txn->reply->out.failed |= cursor->steps[!step].key.failed;
		snprintf(text, sizeof(text), "%" PRIu64, cursor->steps[!step].id);
	} else if (cursor != NULL) {
		/* It is the first to make way. */
		cursor->used = 1;
	}
	reply_array(txn->reply, 2);
	reply_text(txn->reply, text);
	ranges_reply_found(txn->reply, listing);
}

/* Each call draws from the next keys, and so they go round the store. */
static void
randomkey_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	ranges_go_on(listing, &txn->conn->listener->drawn);
	listing->limit = RANDOM_KEYS;
	listing->is_loose = listing->wraps = true;
}

static void
randomkey_run(struct txn *txn, const struct call *call)
{
	struct resp_listener *listener = txn->conn->listener;
	const struct listing *listing = call->listing;
	const char *at = (const char *)listing->found.out.data;

	buffer_cut(&listener->drawn, 0);
	buffer_append(&listener->drawn, listing->after,
		      listing->more ? listing->opts.after_len : 0);
	if (listing->count == 0) {
		reply_null(txn->reply, '$');
		return;
	}
	for (uint64_t left = (uint64_t)rand_r(&listener->seed) % listing->count;; left--) {
		char *head_end;
		size_t len = strtoul(at + 1, &head_end, 10);

		if (left == 0) {
			reply_bulk(txn->reply, head_end + 2, len);
			return;
		}
		at = head_end + len + 4;
	}
}

static void
krange_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	struct lwckv_scan_opts *opts = &listing->opts;
	int64_t limit = INT64_MAX;

	opts->start = call->args[1].data;
	opts->start_len = call->args[1].len;
	opts->end = call->args[2].data;
	opts->end_len = call->args[2].len;
	opts->keys_only = false;
	for (const struct arg *arg = call->args + 3, *end = call->args + call->count; arg < end;
	     arg++) {
		if (arg_is(arg, "rev")) {
			opts->reverse = true;
		} else if (arg_is(arg, "keysonly")) {
			opts->keys_only = true;
		} else if (!arg_is(arg, "limit") || ++arg == end) {
			listing->error = REPLY_SYNTAX;
		} else if (!parse_integer(arg->data, arg->len, &limit) || limit < 0) {
			listing->error = REPLY_NO_INTEGER;
		}
	}
	listing->limit = (uint64_t)limit;
}

static void
kdelrange_run(struct txn *txn, const struct call *call)
{
	const struct arg *start = &call->args[1], *end = &call->args[2];
	int order = memcmp(start->data, end->data, spdk_min(start->len, end->len));

	if (end->len == 0) {
		reply_error(txn->reply, "ERR the end is empty, which would delete without a bound");
	} else if (start->len > LWCKV_KEY_BYTES_MAX || end->len > LWCKV_KEY_BYTES_MAX + 1) {
		reply_error(txn->reply, "ERR keys are 1 to %u bytes", LWCKV_KEY_BYTES_MAX);
	} else if (order > 0 || (order == 0 && start->len > end->len)) {
		reply_error(txn->reply, "ERR the start is above the end");
	} else {
		txn_erase(txn, start, end);
		reply_status(txn->reply, "OK");
	}
}

static void
flush_run(struct txn *txn, const struct call *call)
{
	static uint8_t above_all[LWCKV_KEY_BYTES_MAX + 1];

	if (call->count > 2 || (call->count == 2 && !arg_is(&call->args[1], "sync") &&
				!arg_is(&call->args[1], "async"))) {
		reply_error(txn->reply, REPLY_SYNTAX);
		return;
	}
	if (above_all[0] == 0) {
		memset(above_all, 0xff, sizeof(above_all));
	}
	txn_erase(txn, &(struct arg){above_all, 0}, &(struct arg){above_all, sizeof(above_all)});
	reply_status(txn->reply, "OK");
}

#define ERASES (COMMAND_WRITES | COMMAND_FREES | COMMAND_ERASES | COMMAND_ALONE)

const struct command g_range_commands[] = {
	{"keys", found_run, 2, COMMAND_ALONE, .lists = keys_lists},
	{"scan", scan_run, -2, COMMAND_ALONE, .lists = scan_lists},
	{"dbsize", dbsize_run, 1, COMMAND_ALONE, .lists = dbsize_lists},
	{"randomkey", randomkey_run, 1, COMMAND_ALONE, .lists = randomkey_lists},
	{"krange", found_run, -3, COMMAND_ALONE, .lists = krange_lists},
	{"kdelrange", kdelrange_run, 3, ERASES},
	{"flushdb", flush_run, -1, ERASES},
	{"flushall", flush_run, -1, ERASES},
	{},
};
