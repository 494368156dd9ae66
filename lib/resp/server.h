/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's parts. A connection takes the commands that have come, and runs as many as it can in
 * one transaction: it gets their keys at one moment, runs them in order on copies, and writes the
 * changes as one batch, which checks that what it relied on is still so. If not, it runs again.
 */

#ifndef LWCKV_RESP_SERVER_H
#define LWCKV_RESP_SERVER_H

#include "spdk/queue.h"

#include "lwckv/lwckv.h"
#include "resp/parse.h"
#include "resp/reply.h"
#include "resp/resp.h"

#define RESP_ARGS_MAX (256U << 10)
/* Also of the commands that a MULTI has queued, with its watched keys. */
#define RESP_REQUEST_BYTES_MAX (64U << 20)
/* Of the values that one command or transaction reads. */
#define RESP_VALUES_BYTES_MAX (64U << 20)
/* Of one transaction. What its buffer holds of earlier ones never makes it fail. */
#define RESP_REPLY_BYTES_MAX (128U << 20)
/* Of the room that values get while their sizes are unknown. */
#define RESP_GUESSES_BYTES_MAX (2U << 20)
/* All that the connections hold together. Past it, the one that holds most is closed. */
#define RESP_MEMORY_BYTES_MAX (512U << 20)
#define RESP_CONNS_MAX 10000U
#define RESP_PASSWORD_BYTES_MAX 512U
#define RESP_CURSORS_MAX 4096U
/* Clients choose their commands by it. */
#define RESP_REDIS_VERSION "7.0.15"

enum command_flags {
	COMMAND_WRITES = 1 << 0,
	/* It needs its keys' sizes, versions and times of expiry; and their values too. */
	COMMAND_LOOKS = 1 << 1,
	COMMAND_VALUES = 1 << 2,
	/* The store can do it with no read, unless another command has the same key. */
	COMMAND_ADDS = 1 << 3,
	COMMAND_ERASES = 1 << 4,
	/* It shares no transaction with other commands of a pipeline. */
	COMMAND_ALONE = 1 << 5,
	/* It follows no write in one, since it needs the lifetime that a prefix gives. */
	COMMAND_TIMED = 1 << 6,
	COMMAND_BEFORE_AUTH = 1 << 7,
	/* A MULTI does not queue it. */
	COMMAND_AT_ONCE = 1 << 8,
	/* It writes, and needs no room. */
	COMMAND_FREES = 1 << 9,
	/* Only a replica has it, for its node. */
	COMMAND_FOR_NODE = 1 << 10,
	/* It may need room for the largest value, however short it is itself. */
	COMMAND_INFLATES = 1 << 11,
};

struct txn;
struct call;
struct listing;

struct command {
	const char *name;
	/* It writes one reply, and may be run again. */
	void (*run)(struct txn *txn, const struct call *call);
	/* With its name. If it is negative, so many at least. */
	int arity;
	uint32_t flags;
	/* Its keys among the arguments. A `last` of -1 is the last of all. */
	int first, last, step;
	/* If not NULL, it gives more flags. */
	uint32_t (*needs)(const struct call *call);
	/* If not NULL, it says what range to read before the run. */
	void (*lists)(struct txn *txn, const struct call *call, struct listing *listing);
};

struct call {
	const struct command *command;
	struct arg *args;
	uint32_t count;
	uint32_t flags;
	struct listing *listing;
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `i`
#define CALL_FOREACH_KEY(i, call) \
	for (uint32_t i = (uint32_t)(call)->command->first; \
	     i > 0 && i <= ((call)->command->last < 0 ? (call)->count - 1 \
						      : (uint32_t)(call)->command->last); \
	     i += (uint32_t)(call)->command->step)
// NOLINTEND(bugprone-macro-parentheses)

/* A key, as its transaction has it. */
struct cell {
	const uint8_t *key;
	uint32_t key_len;
	/* Those of its commands. */
	uint32_t flags;
	/* As it was read; 0 if it was absent. */
	uint64_t version;
	/* A command has seen what was read; has replaced that; the store is to be told. */
	bool relied;
	bool replaced;
	bool dirty;
	bool exists;
	/* Without COMMAND_VALUES it has only the size. */
	struct iovec value;
	uint64_t expires_ms;
	/* For its put. */
	uint64_t lifetime;
	/* Holds the value once a command has changed that. */
	struct buffer own;
};

/* What a command reads of a range. */
struct listing {
	/* A reply to give in place of all that. */
	const char *error;
	struct lwckv_scan_opts opts;
	const struct arg *pattern;
	/* It stops after so many keys, whether they match or not. */
	uint64_t limit;
	bool estimates;
	bool only_counts;
	/* One page is enough. */
	bool is_loose;
	/* If nothing follows `after`, it starts at the first key. */
	bool wraps;
	uint8_t prefix[LWCKV_KEY_BYTES_MAX];
	uint8_t after[LWCKV_KEY_BYTES_MAX];

	/* The keys that match, and their values, as bulk strings. `after` is the last that was
	 * seen. */
	struct reply found;
	uint64_t count;
	uint64_t seen;
	bool more;
};

struct txn {
	struct resp_conn *conn;
	struct reply *reply;
	struct call *calls;
	uint32_t call_count;
	/* Of all its commands. */
	uint32_t flags;
	/* It is an EXEC: all or nothing. */
	bool atomic;
	bool without_adds;
	uint32_t conflicts;
	/* It counts among the listener's writers; is the only one. */
	bool admitted;
	bool exclusive;
	uint64_t now_ms;

	/* Arrays, which keep their memory for the next. */
	struct buffer cells;
	struct buffer slots;
	struct buffer gets;
	struct buffer values;
	struct buffer ranges;
	struct buffer adds;
	struct buffer ops;
	struct buffer results;
	/* Of the gets and the calls, those that have been read; and the gets in flight. */
	uint32_t got;
	uint32_t listed;
	uint32_t getting;
	/* In an entry: the record of how far it has come, and whether its write waits for a sync.
	 */
	char position[64];
	struct iovec position_value;
	bool syncs;
	/* What the cells hold of their own. */
	size_t owned_bytes;
	/* The room that a value of unknown size gets. */
	size_t guess_bytes;

	/* While it waits for its turn, or for a place in the store's queue. */
	void (*resume)(struct txn *txn);
	STAILQ_ENTRY(txn) link;
};

struct watch {
	/* Or, in a replica, whose versions are its own, a digest. */
	uint64_t version;
	struct arg key;
};

/* The entry of the cluster's log that a node is applying. */
struct entry {
	/* 0 if there is none. */
	uint64_t time_ms;
	uint64_t index;
	/* Its commands that have run. */
	uint64_t done;
};

struct replica {
	struct replica *next;
	bool is_open;
	/* The store's time. It stays behind the last entry that is durable. */
	_Atomic uint64_t clock_ms;
	uint64_t synced_ms;
	char store[];
};

struct resp_conn {
	struct resp_listener *listener;
	TAILQ_ENTRY(resp_conn) link;
	TAILQ_ENTRY(resp_conn) ready_link;
	/* -1 once it is closed. */
	int fd;
	uint32_t events;
	uint64_t id;
	char address[64];
	char name[128];
	char library[2][64];
	uint64_t opened_ticks;
	uint64_t active_ticks;
	size_t held_bytes;
	bool is_ready;
	bool authenticated;
	/* The client sends no more; is not heard any more. */
	bool drained;
	bool leaving;
	bool running;

	/* The calls point into `in`, so meanwhile new bytes go to `later`. */
	struct buffer in;
	struct buffer later;
	size_t parsed;
	struct parser parser;
	struct buffer args;
	struct buffer calls;
	uint32_t next_call;
	/* The next transaction has no more calls, since a larger one has failed. */
	uint32_t calls_max;

	/* The replies before `settled` are final. */
	struct reply reply;
	size_t settled;
	uint64_t refusals_before;
	size_t sent;

	bool in_multi;
	bool multi_failed;
	/* Calls and watches, each with memory of its own. */
	struct buffer queued;
	struct buffer watches;
	size_t queued_bytes;
	uint32_t queued_flags;
	struct entry entry;
	struct txn txn;
};

/* A SCAN in progress. It can go on from its last two replies. */
struct cursor {
	uint64_t used;
	struct {
		uint64_t id;
		struct buffer key;
	} steps[2];
};

STAILQ_HEAD(txn_queue, txn);

struct resp_listener {
	TAILQ_ENTRY(resp_listener) link;
	struct resp_options options;
	char store[LWCKV_NAME_BYTES_MAX + 1];
	char listen[PATH_MAX];
	char password_file[PATH_MAX];
	char password[RESP_PASSWORD_BYTES_MAX];
	size_t password_len;
	/* -1 once it is stopped. The port is 0 for a path. */
	int fd;
	uint16_t port;
	uint64_t started_ticks;
	TAILQ_HEAD(, resp_conn) conns;
	uint32_t conn_count;
	uint32_t running;
	uint64_t accepted;
	uint64_t refused;
	uint64_t commands;

	/* NULL until it has found its store. It changes to another only while no command runs. */
	struct lwckv_store *open_store;
	struct lwckv_channel *channel;
	struct lwckv_store_info info;
	/* NULL unless it is one. */
	struct replica *replica;

	/* A transaction that keeps meeting conflicts becomes the only writer for once. */
	uint32_t writers;
	bool exclusive;
	struct txn_queue waiting;
	struct txn_queue stalled;

	struct cursor cursors[RESP_CURSORS_MAX];
	uint64_t cursor_clock;
	/* RANDOMKEY draws from the keys after this one. */
	struct buffer drawn;
	unsigned int seed;
};

/* address.c: fills in the listener's socket, `listen`, `port` and password. */
int address_listen(struct resp_listener *listener, char *cause);
void address_close(struct resp_listener *listener);
bool address_password_is(const struct resp_listener *listener, const struct arg *given);

/* server.c */
void server_wake(struct resp_conn *conn);
void server_watch(struct resp_conn *conn, uint32_t events);

/* conn.c */
void conn_receive(struct resp_conn *conn);
void conn_serve(struct resp_conn *conn);
void conn_close(struct resp_conn *conn);
void conn_free(struct resp_conn *conn);
size_t conn_held_bytes(const struct resp_conn *conn);
/* Ends its MULTI and its watches. */
void conn_reset_multi(struct resp_conn *conn);
/* The end of its transaction. One that is `split` has had no effect, and is to run in halves. */
void conn_ran(struct resp_conn *conn, bool split);

/* txn.c */
void txn_start(struct resp_conn *conn, struct call *calls, uint32_t count, bool atomic);
void txn_free(struct txn *txn);
bool txn_poll(struct resp_listener *listener);
/* Ends it after a failed call of the library; or lets it wait, and then `retry`. */
void txn_fail(struct txn *txn, int rc, void (*retry)(struct txn *txn));
/* Goes on with the next thing to read. */
void txn_read(struct txn *txn);

/* listing.c: reads the range of the transaction's next call. */
void listing_start(struct txn *txn);
void listing_free(struct txn *txn, struct listing *listing);

/* cell.c, for the commands. A cell's fields count only after cell_read(). */
struct cell *cell_read(const struct arg *key);
void cell_put(struct cell *cell, const void *data, size_t len);
void cell_delete(struct cell *cell);
/* Makes the value its own, and at least so long, with zeros. NULL, with a reply, if it cannot be.
 */
uint8_t *cell_edit(struct txn *txn, struct cell *cell, uint64_t len);
/* Replaces the value, and keeps the lifetime. */
bool cell_rewrite(struct txn *txn, struct cell *cell, const void *data, size_t len);
/* 0 is never. */
void cell_expire(struct txn *txn, struct cell *cell, int64_t at_ms, bool relative);
void cell_reply(struct txn *txn, const struct cell *cell);
void txn_erase(struct txn *txn, const struct arg *start, const struct arg *end);
/* If it returns true, the store will add, and the sum becomes the reply. */
bool txn_add(struct txn *txn, const struct cell *cell, int64_t delta);

struct add {
	const struct cell *cell;
	int64_t delta;
	size_t reply_offset;
};

/* These reply with the error, if they return false. */
bool txn_integer(struct txn *txn, const struct arg *arg, int64_t *number);
bool txn_deadline(struct txn *txn, const struct call *call, const struct arg *arg, int64_t unit_ms,
		  bool relative, bool positive, int64_t *at_ms);
void txn_wrong_arity(struct reply *reply, const char *name);

/* Each file of commands has a table, which ends with an empty entry. */
extern const struct command g_string_commands[], g_key_commands[], g_range_commands[],
	g_session_commands[], g_server_commands[], g_node_commands[];

/* table.c */
const struct command *command_find(const struct arg *name);
void command_run(struct txn *txn, const struct call *call);

/* replica.c */
struct replica *replica_find(const char *store);
/* The key of the position. An entry's commands see only those below it. */
extern const struct arg g_position_key;
/* For the batch of an entry's transaction; and once that is written. */
struct lwckv_batch_op replica_position(struct txn *txn);
void replica_committed(const struct txn *txn);
uint64_t replica_digest(const struct cell *cell);

/* The store's clock is behind an entry's, so it may still give a record that has expired. */
static inline bool
txn_sees(const struct txn *txn, uint64_t expires_ms)
{
	return txn->conn->entry.time_ms == 0 || expires_ms == 0 || expires_ms > txn->now_ms;
}

/* session.c: replies if it returns false. */
bool session_watch(struct txn *txn, const struct arg *key, uint64_t version);

/* lcs.c */
void lcs_run(struct txn *txn, const struct call *call);

/* The length to give printf() for an argument that an error quotes. */
#define ARG_QUOTED(arg) (int)spdk_min((arg)->len, 128U), (const char *)(arg)->data

#endif
