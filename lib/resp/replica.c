/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store as a replica of a cluster. Its node sends each entry of the shared log as KAT and then
 * the entry's commands. They run at the entry's time, so that replicas agree on what has expired,
 * and each batch stores how far they have come. The log is the durable one, so few batches are
 * synced.
 */

#include "resp/server.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* One write in so long is synced. */
#define REPLICA_SYNC_MS 1000U
/* After a crash, entries run again from the last of those on. The store's clock must not have
 * passed it, though a commit stores that clock a little ahead. */
#define REPLICA_CLOCK_LAG_MS 1000U

const struct arg g_position_key = {(const uint8_t *)"\xff\xff\xff\xff\xff\xff\xff\xff", 8};

/* They are never freed, since a store that is closing may still read its clock. */
static struct replica *g_replicas;

static struct replica *
replica_named(const char *store)
{
	struct replica *replica = g_replicas;

	while (replica != NULL && strcmp(replica->store, store) != 0) {
		replica = replica->next;
	}
	return replica;
}

struct replica *
replica_find(const char *store)
{
	struct replica *replica = replica_named(store);

	return replica != NULL && replica->is_open ? replica : NULL;
}

bool
resp_is_replica(const char *store)
{
	return replica_find(store) != NULL;
}

uint64_t
resp_read_clock(void *replica)
{
	return ((struct replica *)replica)->clock_ms;
}

void *
resp_begin_replica(const char *store)
{
	struct replica *replica = replica_named(store);

	if (replica == NULL &&
	    (replica = calloc(1, sizeof(*replica) + strlen(store) + 1)) != NULL) {
		memcpy(replica->store, store, strlen(store) + 1);
		replica->next = g_replicas;
		g_replicas = replica;
	}
	if (replica != NULL) {
		replica->is_open = true;
		replica->clock_ms = 1;
		replica->synced_ms = 0;
	}
	return replica;
}

void
resp_end_replica(const char *store)
{
	struct replica *replica = replica_named(store);

	if (replica != NULL) {
		replica->is_open = false;
	}
}

struct lwckv_batch_op
replica_position(struct txn *txn)
{
	const struct entry *entry = &txn->conn->entry;
	int len = snprintf(txn->position, sizeof(txn->position),
			   "%020" PRIu64 " %010" PRIu64 " %015" PRIu64, entry->index,
			   entry->done + (txn->atomic ? 1 : txn->call_count), entry->time_ms);

	txn->syncs |= entry->time_ms >= txn->conn->listener->replica->synced_ms + REPLICA_SYNC_MS;
	txn->position_value = (struct iovec){txn->position, (size_t)len};
	return (struct lwckv_batch_op){LWCKV_BATCH_PUT,	     1,
				       &txn->position_value, g_position_key.data,
				       g_position_key.len,   .lifetime = LWCKV_LIFETIME_NEVER};
}

void
replica_committed(const struct txn *txn)
{
	struct replica *replica = txn->conn->listener->replica;

	if (txn->syncs && replica != NULL) {
		replica->synced_ms = txn->now_ms;
		replica->clock_ms =
			spdk_max(txn->now_ms, REPLICA_CLOCK_LAG_MS + 1) - REPLICA_CLOCK_LAG_MS;
	}
}

uint64_t
replica_digest(const struct cell *cell)
{
	return cell->exists ? XXH3_64bits_withSeed(cell->value.iov_base, cell->value.iov_len,
						   cell->expires_ms) >>
					      1 |
				      1
			    : 0;
}

/* KAT time index done: the next command is the one after `done` of that entry. */
static void
kat_run(struct txn *txn, const struct call *call)
{
	int64_t time_ms, index, done;

	if (txn_integer(txn, &call->args[1], &time_ms) &&
	    txn_integer(txn, &call->args[2], &index) && txn_integer(txn, &call->args[3], &done)) {
		/* This one is counted when it ends. */
		txn->conn->entry =
			(struct entry){(uint64_t)time_ms, (uint64_t)index, (uint64_t)done - 1};
		reply_status(txn->reply, "OK");
	}
}

/* Stores the position, and makes all before it durable. */
static void
ksync_run(struct txn *txn, const struct call *call)
{
	txn->syncs = true;
	reply_status(txn->reply, "OK");
}

/* A WATCH in two steps: KDIGEST key... on the leader, and KWATCH key digest... before the MULTI. */
static void
kdigest_run(struct txn *txn, const struct call *call)
{
	reply_array(txn->reply, call->count - 1);
	CALL_FOREACH_KEY(i, call) {
		reply_integer(txn->reply, (int64_t)replica_digest(cell_read(&call->args[i])));
	}
}

static void
kwatch_run(struct txn *txn, const struct call *call)
{
	int64_t digest;

	CALL_FOREACH_KEY(i, call) {
		if (!txn_integer(txn, &call->args[i + 1], &digest) ||
		    !session_watch(txn, &call->args[i], (uint64_t)digest)) {
			return;
		}
	}
	reply_status(txn->reply, "OK");
}

const struct command g_node_commands[] = {
	{"kat", kat_run, 4, COMMAND_FOR_NODE | COMMAND_ALONE},
	{"ksync", ksync_run, 1, COMMAND_FOR_NODE | COMMAND_ALONE},
	{"kdigest", kdigest_run, -2, COMMAND_FOR_NODE | COMMAND_VALUES, 1, -1, 1},
	{"kwatch", kwatch_run, -3, COMMAND_FOR_NODE | COMMAND_ALONE, 1, -1, 2},
	{},
};
