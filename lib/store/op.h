/* SPDX-License-Identifier: BSD-3-Clause */

/* One operation, from its call to its callback. */

#ifndef LWCKV_STORE_OP_H
#define LWCKV_STORE_OP_H

#include "dtable/lookup.h"
#include "store/store.h"
#include "store/trace.h"

/* The reads that writers have in flight together, and one write's. */
#define WRITERS_READS 48U
#define WRITE_FACTS 8U
/* Callers never get the last operations, which are for those reads, for the first writer's next,
 * and for estimates. */
#define OP_SPARE (WRITERS_READS + 4U)
/* The longest counter, which is the least. */
#define COUNTER_BYTES_MAX 20U
#define GET_PIECES 16U
#define GET_READS 2U

struct op_write {
	/* NULL for a single write, whose one entry is `only`. */
	const struct lwckv_batch_op *ops;
	size_t count;
	struct lwckv_write_opts opts;
	struct lwckv_batch_op only;

	/* The options when it began. */
	uint32_t large_bytes;
	uint32_t staged_bytes_max;
	/* From this size on, a large value takes the direct path. */
	uint32_t direct_bytes;
	/* Of its entries: those that become records, and the puts among them. */
	uint32_t records;
	uint32_t puts;
	/* Of keys and values: all, and what goes to PM. */
	uint64_t bytes;
	uint64_t pm_bytes;
	/* What its range tombstones, and its orders, take of their room. */
	uint32_t erasure_bytes;
	uint32_t order_bytes;
	uint32_t orders;
	struct order *first_order;
	/* Its entries that depend on what the store holds; the adds and expires among them. */
	uint32_t reads;
	uint32_t adds;
	uint32_t expires;
	/* Some entry has a lifetime. */
	bool mortal;
};

/* What a key held when the store was at some version. */
struct fact {
	struct op *op;
	/* The entry that it is for, or NULL. */
	const struct lwckv_batch_op *entry;
	bool reading;
	uint64_t seen_seq;
	/* 0 if the key was absent. */
	uint64_t version;
	uint64_t expires_ms;
	uint64_t size;
	struct iovec value;
	char text[COUNTER_BYTES_MAX];
};

/* How far a write is with the entries that depend on the store. */
struct resolving {
	/* The next entry; those before it that have read, and that have made an update. */
	uint32_t next;
	uint32_t reads;
	uint32_t updates;
	uint32_t values_used;
	/* Its gets in flight. */
	uint32_t in_flight;
	bool first_in_line;
	/* A record that it has relied on expires then. */
	uint64_t valid_until_ms;
	/* For the next reads, in turn. */
	struct fact facts[WRITE_FACTS];
};

struct get_args {
	struct key key;
	struct iovs value;
	struct lwckv_read_opts opts;
	/* Not 0: the time that it sees, unless it has a snapshot. */
	uint64_t time_ms;
};

struct op_get {
	struct get_args args;
	struct query query;
	/* It gets a copy in PM, unless a commit since this one may have taken a newer version away.
	 */
	bool earned_copy;
	uint64_t commits;
	uint64_t written_seq;
	/* With a run, whose reference it has, if it is a pointer in PM. */
	struct finding found;
	struct value_reader reader;
	struct pointer_reader pointer;
	struct fetch fetch;
	struct fetch_piece pieces[GET_PIECES];
	struct fetch_read reads[GET_READS];
	struct lookup lookup;
};

struct op_multi_get {
	struct lwckv_get_op *ops;
	uint32_t count;
	uint32_t left;
	struct lwckv_read_opts opts;
};

struct op_scan {
	const struct scan_policy *policy;
	struct lwckv_scan_opts opts;
	/* A scan has items, and a verify ranges: `item_count` of them. */
	struct lwckv_item *items;
	struct lwckv_range *ranges;
	uint32_t item_count;
	uint8_t *buffer;
	size_t buffer_bytes;
	size_t used_bytes;
	struct scan *scan;
};

struct op_zones {
	uint64_t first;
	void *zones;
	uint32_t count;
	size_t zone_size;
};

struct op_estimate {
	struct lwckv_scan_opts opts;
	/* The blocks that it reads in a pass. */
	uint32_t blocks;
	/* The standard error that it aims for: of its result, or of scale_bytes if that is more. */
	uint32_t error_percent;
	uint64_t scale_bytes;
	struct census *census;
};

/* The caller's array, and the buffer for the keys that it points at. */
struct op_list_args {
	void *array;
	uint32_t count;
	uint8_t *buffer;
	size_t buffer_bytes;
	uint64_t since;
};

struct op_zone {
	uint32_t device;
	uint32_t index;
};

/* A call of the public API, which may travel to the store's thread before it starts. */
struct call {
	/* Has the operation call back, or returns an error. */
	int (*start)(struct op *op, const struct call *call);
	bool writing;
	lwckv_op_fn cb_fn;
	void *cb_arg;
	enum op_kind kind;
	/* The operations that it takes besides its own. */
	uint32_t parts;
	/* The store makes it for its own sake, so its result need not be durable. It tells this
	 * operation, which may be NULL, what has to be. */
	bool internal;
	struct op *owner;
	union {
		struct op_write write;
		struct get_args get;
		struct op_multi_get multi_get;
		struct op_scan scan;
		struct op_zones zones;
		struct op_zone zone;
		struct op_estimate estimate;
		struct op_list_args list;
		struct lwckv_prefix prefix;
		uint64_t number;
	};
};

struct op {
	STAILQ_ENTRY(op) link;
	struct lwckv_store *store;
	lwckv_op_fn cb_fn;
	void *cb_arg;
	enum op_kind kind;
	uint64_t start_ticks;
	int rc;
	/* The callback waits until this is durable, or as far as a write with `nosync` needs it. */
	uint64_t sync_seq;
	bool nosync;
	/* And until the clock is stored past this: the last time of expiry that it has relied on.
	 */
	uint64_t expired_ms;
	bool internal;
	struct op *owner;
	struct lwckv_result result;
	/* Of a flush or a compaction. */
	struct waiter waiter;
	union {
		struct {
			struct op_write write;
			struct resolving resolving;
		};
		struct op_get get;
		struct {
			struct op_multi_get multi_get;
			/* The arguments of its gets' callbacks. */
			struct multi_get_part {
				struct op *op;
			} parts[LWCKV_MULTI_GET_MAX];
		};
		struct op_scan scan;
		struct op_estimate estimate;
		uint64_t flush_horizon;
		uint64_t catalog_changes;
	};
	/* Its cause is the operation's, whether or not that runs as a flow. */
	struct flow flow;
};

static inline struct op *
op_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct op, flow);
}

/* At the start of an open; once it takes its memory. */
void operations_init(struct operations *ops);
void operations_allocate(struct lwckv_store *store, struct arena *arena);

/* On the store's thread. */
int op_start(struct lwckv_store *store, const struct call *call);

/* For a part of another, whatever the state. One must be free. */
int op_spawn(struct lwckv_store *store, const struct call *call);

/* Whether a caller may start so many more. */
static inline bool
op_has_room(const struct lwckv_store *store, uint32_t count)
{
	return store->ops.pool.free + store->ops.internal >= OP_SPARE + count;
}

/* Returns -ENOMEM, with the cause. */
int op_queue_is_full(void);

/* Makes the last turn's writes durable, and then the callbacks that are due. */
void op_persist_all(struct lwckv_store *store);
bool op_call_back_all(struct lwckv_store *store);

/* Queues the callback, with the current cause if rc is an error. */
void op_finish(struct op *op, int rc);

/* The same for an error that tells what the store holds, and so waits like a result. */
void op_answer(struct op *op, int rc);

/* The same as the end of its flow. */
void op_flow_done(struct flow *flow, int rc);

/* A read must not show a write that its writer still waits for, and power loss could take back. */
static inline void
op_await_writers(struct op *op, uint64_t seq)
{
	op->sync_seq = spdk_min(seq, op->store->buffer.log.wanted_seq);
}

/* Whether the record has expired for a reader at this time, who then waits for the clock. */
static inline bool
op_sees_expired(struct op *op, const struct record *record, uint64_t time_ms)
{
	if (!record_has_expired(record, time_ms)) {
		return false;
	}
	op->expired_ms = spdk_max(op->expired_ms, record->expires_ms);
	return true;
}

int op_check_key(const void *key, size_t key_len);

int op_check_iovs(const struct iovec *iov, int count);

/* The fields of a struct lwckv_job. */
enum {
	JOB_PERMILLE,
	JOB_CANCELLED,
};

/* Tells the job, which may be NULL, how far it is. Fails if it was cancelled, or the store is
 * closing. */
int progress_report(struct lwckv_store *store, struct lwckv_job *job, uint32_t permille);

#endif
