/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds a command by its name, and describes them all to clients. */

#include "resp/server.h"

/* A power of two, and over twice the commands. */
#define TABLE_SLOTS 256U

static const struct command *g_slots[TABLE_SLOTS];
static size_t g_count;

static size_t
table_hash(const uint8_t *name, size_t len)
{
	size_t hash = 0;

	for (size_t i = 0; i < len && i < 16; i++) {
		hash = hash * 31 + (name[i] | 0x20);
	}
	return hash;
}

__attribute__((constructor)) static void
table_fill(void)
{
	const struct command *tables[] = {g_string_commands,  g_key_commands,	 g_range_commands,
					  g_session_commands, g_server_commands, g_node_commands};

	for (size_t i = 0; i < SPDK_COUNTOF(tables); i++) {
		for (const struct command *command = tables[i]; command->name != NULL; command++) {
			size_t at =
				table_hash((const uint8_t *)command->name, strlen(command->name));

			while (g_slots[at % TABLE_SLOTS] != NULL) {
				at++;
			}
			g_slots[at % TABLE_SLOTS] = command;
			g_count += !(command->flags & COMMAND_FOR_NODE);
		}
	}
}

const struct command *
command_find(const struct arg *name)
{
	size_t at = table_hash(name->data, name->len);

	while (g_slots[at % TABLE_SLOTS] != NULL &&
	       !arg_is(name, g_slots[at % TABLE_SLOTS]->name)) {
		at++;
	}
	return g_slots[at % TABLE_SLOTS];
}

static struct resp_command
table_entry(const struct command *command)
{
	bool writes = command->flags & COMMAND_WRITES;
	bool reads = command->first > 0 ||
		     (command->lists != NULL && strcmp(command->name, "info") != 0);

	return (struct resp_command){command->name,
				     command->arity,
				     command->first,
				     command->last,
				     command->step,
				     writes,
				     writes && !(command->flags & COMMAND_FREES),
				     reads && !writes,
				     (command->flags & COMMAND_INFLATES) != 0};
}

static const struct command *
table_next(size_t *at)
{
	while (*at < TABLE_SLOTS) {
		const struct command *command = g_slots[(*at)++];

		if (command != NULL && !(command->flags & COMMAND_FOR_NODE)) {
			return command;
		}
	}
	return NULL;
}

bool
resp_next_command(size_t *at, struct resp_command *entry)
{
	const struct command *command = table_next(at);

	if (command != NULL) {
		*entry = table_entry(command);
	}
	return command != NULL;
}

static void
table_describe(struct reply *reply, const struct command *command)
{
	if (command == NULL || command->flags & COMMAND_FOR_NODE) {
		reply_null(reply, '*');
		return;
	}

	struct resp_command entry = table_entry(command);

	reply_array(reply, 10);
	reply_text(reply, command->name);
	reply_integer(reply, command->arity);
	reply_array(reply, 1 + entry.grows);
	reply_status(reply, entry.writes ? "write" : entry.reads ? "readonly" : "loading");
	if (entry.grows) {
		reply_status(reply, "denyoom");
	}
	reply_integer(reply, command->first);
	reply_integer(reply, command->last);
	reply_integer(reply, command->step);
	/* No categories, tips, specifications of keys or subcommands. */
	for (int i = 0; i < 4; i++) {
		reply_array(reply, 0);
	}
}

static void
table_list(struct reply *reply, bool names_only)
{
	size_t at = 0;

	reply_array(reply, g_count);
	for (const struct command *command; (command = table_next(&at)) != NULL;) {
		if (names_only) {
			reply_text(reply, command->name);
		} else {
			table_describe(reply, command);
		}
	}
}

static void
table_keys(struct reply *reply, const struct call *asked)
{
	const struct call *call =
		&(struct call){command_find(asked->args + 2), asked->args + 2, asked->count - 2};
	size_t count = 0;

	if (call->command == NULL || call->count < (uint32_t)abs(call->command->arity)) {
		reply_error(reply, "ERR Invalid command, or number of arguments, specified");
		return;
	}
	CALL_FOREACH_KEY(i, call) {
		count++;
	}
	if (count == 0) {
		reply_error(reply, "ERR The command has no key arguments");
		return;
	}
	reply_array(reply, count);
	CALL_FOREACH_KEY(i, call) {
		reply_bulk(reply, call->args[i].data, call->args[i].len);
	}
}

void
command_run(struct txn *txn, const struct call *call)
{
	const struct arg *what = &call->args[1];

	if (call->count == 1 ||
	    (call->count == 2 && (arg_is(what, "info") || arg_is(what, "list")))) {
		table_list(txn->reply, call->count == 2 && arg_is(what, "list"));
	} else if (arg_is(what, "info")) {
		reply_array(txn->reply, call->count - 2);
		for (uint32_t i = 2; i < call->count; i++) {
			table_describe(txn->reply, command_find(&call->args[i]));
		}
	} else if (arg_is(what, "count")) {
		reply_integer(txn->reply, (int64_t)g_count);
	} else if (arg_is(what, "getkeys") && call->count > 2) {
		table_keys(txn->reply, call);
	} else {
		/* Without DOCS, redis-cli uses the help that it has itself. */
		reply_error(txn->reply, "ERR unknown subcommand '%.*s'", ARG_QUOTED(what));
	}
}
