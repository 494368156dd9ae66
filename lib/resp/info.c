/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands that tell of the server. */

#include "resp/server.h"

#include "spdk/env.h"

static bool
info_wants(const struct call *call, const char *section)
{
	bool wanted = call->count == 1;

	for (const struct arg *arg = call->args + 1; arg < call->args + call->count; arg++) {
		wanted |= arg_is(arg, section) || arg_is(arg, "all") || arg_is(arg, "default") ||
			  arg_is(arg, "everything");
	}
	return wanted;
}

static bool
info_begins(const struct call *call, struct buffer *text, const char *section)
{
	if (info_wants(call, section)) {
		buffer_printf(text, "%s# %s\r\n", text->len > 0 ? "\r\n" : "", section);
	}
	return info_wants(call, section);
}

static void
info_lists(struct txn *txn, const struct call *call, struct listing *listing)
{
	listing->estimates = info_wants(call, "keyspace");
	listing->limit = 0;
}

static void
info_of_store(const struct call *call, struct buffer *text, const struct resp_listener *listener)
{
	struct lwckv_store *store = lwckv_find_store(listener->store);
	struct lwckv_store_info info = {.state = LWCKV_STATE_WAITING};

	if (store != NULL) {
		lwckv_get_info(store, &info, sizeof(info));
	}
	if (info_begins(call, text, "Memory")) {
		buffer_printf(text,
			      "used_memory:%" PRIu64
			      "\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n",
			      info.memory_bytes);
	}
	if (info_begins(call, text, "Persistence")) {
		buffer_printf(text,
			      "loading:%d\r\nlwckv_store:%s\r\nlwckv_state:%s\r\nlwckv_used_bytes:"
			      "%" PRIu64 "\r\nlwckv_capacity_bytes:%" PRIu64 "\r\n",
			      info.state < LWCKV_STATE_ONLINE, listener->store,
			      lwckv_state_name(info.state), info.used_bytes, info.capacity_bytes);
	}
	if (info_begins(call, text, "Keyspace") && call->listing->count > 0) {
		buffer_printf(text, "db0:keys=%" PRIu64 "\r\n", call->listing->count);
	}
}

static void
info_run(struct txn *txn, const struct call *call)
{
	const struct resp_listener *listener = txn->conn->listener;
	struct buffer text = {};

	if (info_begins(call, &text, "Server")) {
		buffer_printf(
			&text,
			"redis_version:" RESP_REDIS_VERSION
			"\r\nlwckv_version:%d.%d.%d\r\nredis_mode:standalone\r\n"
			"arch_bits:64\r\nprocess_id:%d\r\ntcp_port:%u\r\nuptime_in_seconds:%" PRIu64
			"\r\n",
			LWCKV_VERSION_MAJOR, LWCKV_VERSION_MINOR, LWCKV_VERSION_PATCH, getpid(),
			listener->port,
			(spdk_get_ticks() - listener->started_ticks) / spdk_get_ticks_hz());
	}
	if (info_begins(call, &text, "Clients")) {
		buffer_printf(&text,
			      "connected_clients:%u\r\nmaxclients:%u\r\nblocked_clients:0\r\n",
			      listener->conn_count, RESP_CONNS_MAX);
	}
	if (info_begins(call, &text, "Stats")) {
		buffer_printf(&text,
			      "total_connections_received:%" PRIu64
			      "\r\ntotal_commands_processed:%" PRIu64
			      "\r\nrejected_connections:%" PRIu64 "\r\n",
			      listener->accepted, listener->commands, listener->refused);
	}
	if (info_begins(call, &text, "Replication")) {
		buffer_printf(&text, "role:master\r\nconnected_slaves:0\r\n");
	}
	if (info_begins(call, &text, "Cluster")) {
		buffer_printf(&text, "cluster_enabled:0\r\n");
	}
	info_of_store(call, &text, listener);
	reply_bulk(txn->reply, text.data, text.len);
	buffer_free(&text);
}

/* What Redis would be set to, to behave like this. */
static const char *const g_settings[][2] = {
	{"appendonly", "yes"}, {"appendfsync", "always"}, {"save", ""},
	{"databases", "1"},    {"maxmemory", "0"},	  {"maxmemory-policy", "noeviction"},
	{"timeout", "0"},
};

static void
config_run(struct txn *txn, const struct call *call)
{
	bool wanted[SPDK_COUNTOF(g_settings)] = {};
	size_t count = 0;

	if (call->count < 3 || !arg_is(&call->args[1], "get")) {
		reply_error(txn->reply,
			    "ERR there is only CONFIG GET: the store is set up through JSON-RPC");
		return;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(g_settings); i++) {
		for (const struct arg *arg = call->args + 2; arg < call->args + call->count;
		     arg++) {
			wanted[i] |= pattern_matches(arg, (const uint8_t *)g_settings[i][0],
						     strlen(g_settings[i][0]));
		}
		count += wanted[i];
	}
	reply_map(txn->reply, count);
	for (size_t i = 0; i < SPDK_COUNTOF(g_settings); i++) {
		if (wanted[i]) {
			reply_text(txn->reply, g_settings[i][0]);
			reply_text(txn->reply, g_settings[i][1]);
		}
	}
}

static void
time_run(struct txn *txn, const struct call *call)
{
	struct timespec now;
	char text[24];

	clock_gettime(CLOCK_REALTIME, &now);
	reply_array(txn->reply, 2);
	reply_bulk(txn->reply, text, (size_t)snprintf(text, sizeof(text), "%ld", now.tv_sec));
	reply_bulk(txn->reply, text,
		   (size_t)snprintf(text, sizeof(text), "%ld", now.tv_nsec / 1000));
}

/* Clients flush the scripts when they clean up, and there never are any. */
static void
function_run(struct txn *txn, const struct call *call)
{
	if (arg_is(&call->args[1], "flush")) {
		reply_status(txn->reply, "OK");
	} else {
		reply_error(txn->reply, "ERR unknown command '%.*s'", ARG_QUOTED(call->args));
	}
}

const struct command g_server_commands[] = {
	{"info", info_run, -1, COMMAND_ALONE, .lists = info_lists},
	{"config", config_run, -2},
	{"time", time_run, 1},
	{"command", command_run, -1},
	{"function", function_run, -2},
	{},
};
