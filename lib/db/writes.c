/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that write, and those that work on the store as a whole. */

#include "db/db.h"

#include "spdk/env.h"

#define WRITES_LOOKS_PER_SECOND 100U

void
db_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct db_call *call = arg;

	call->result = *result;
	host_end(&call->host, rc, rc != 0 ? lwckv_last_error() : NULL);
}

int
db_run(struct db_call *call)
{
	return call->db != NULL ? host_run(&call->host)
				: host_fail(-EINVAL, "the store is NULL: it has not opened");
}

static void
writes_watch_room(struct lwckv_db *db)
{
	uint64_t now = spdk_get_ticks();
	struct lwckv_store_info info;

	if (now - db->looked_ticks > spdk_get_ticks_hz() / WRITES_LOOKS_PER_SECOND) {
		db->looked_ticks = now;
		lwckv_get_info(db->store, &info, sizeof(info));
		if (info.used_bytes > info.capacity_bytes / 2 &&
		    info.capacity_bytes != db->crowded_capacity_bytes) {
			db->crowded_capacity_bytes = info.capacity_bytes;
			db->crowded = true;
		}
	}
}

static int
writes_start(struct host_call *host)
{
	struct db_call *call = db_call_of(host);

	writes_watch_room(call->db);
	return lwckv_write_batch(call->db->channel, call->items, call->count, call->opts, db_done,
				 call);
}

int
lwckv_db_write_batch(struct lwckv_db *db, const struct lwckv_batch_op *ops, size_t count,
		     const struct lwckv_write_opts *opts, struct lwckv_result *result)
{
	struct db_call call = {{writes_start}, db, opts, .items = (void *)ops, .count = count};
	uint64_t capacity_bytes;
	char cause[HOST_CAUSE_BYTES];
	int rc;

	/* One writer waits for the growth, and the others go on until the store is full. */
	if (db != NULL && db->crowded && host_check() == 0 &&
	    atomic_exchange(&db->crowded, false)) {
		folder_grow(db, db->capacity_bytes);
	}
	do {
		capacity_bytes = db != NULL ? db->capacity_bytes : 0;
		rc = db_run(&call);
		if (rc == -ENOSPC) {
			snprintf(cause, sizeof(cause), "%s", host_cause());
		}
	} while (rc == -ENOSPC && folder_grow(db, capacity_bytes));
	if (result != NULL) {
		*result = call.result;
	}
	return rc == -ENOSPC ? host_fail(rc, "%s", cause) : rc;
}

static uint64_t
writes_lifetime(const struct lwckv_write_opts *opts)
{
	return opts != NULL && opts->opts_size >= offsetof(struct lwckv_write_opts, results)
		       ? opts->lifetime
		       : 0;
}

/* The options' lifetime has gone to the entry. */
static int
writes_one(struct lwckv_db *db, const struct lwckv_batch_op *op,
	   const struct lwckv_write_opts *given, struct lwckv_result *result)
{
	struct lwckv_write_opts opts;

	if (writes_lifetime(given) == 0) {
		return lwckv_db_write_batch(db, op, 1, given, result);
	}
	lwckv_write_opts_init(&opts, sizeof(opts));
	memcpy(&opts, given, spdk_min(given->opts_size, sizeof(opts)));
	opts.opts_size = sizeof(opts);
	opts.lifetime = 0;
	return lwckv_db_write_batch(db, op, 1, &opts, result);
}

int
lwckv_db_put(struct lwckv_db *db, const void *key, size_t key_len, const void *value, size_t size,
	     const struct lwckv_write_opts *opts)
{
	struct lwckv_batch_op op = {LWCKV_BATCH_PUT,
				    1,
				    &(struct iovec){(void *)value, size},
				    key,
				    key_len,
				    .lifetime = writes_lifetime(opts)};

	return writes_one(db, &op, opts, NULL);
}

int
lwckv_db_delete(struct lwckv_db *db, const void *key, size_t key_len,
		const struct lwckv_write_opts *opts)
{
	return writes_one(db, &(struct lwckv_batch_op){LWCKV_BATCH_DELETE, 0, NULL, key, key_len},
			  opts, NULL);
}

int
lwckv_db_delete_range(struct lwckv_db *db, const void *start, size_t start_len, const void *end,
		      size_t end_len, const struct lwckv_write_opts *opts)
{
	struct lwckv_batch_op op = {
		LWCKV_BATCH_DELETE_RANGE, 0, NULL, start, start_len, end, end_len};

	return writes_one(db, &op, opts, NULL);
}

int
lwckv_db_add(struct lwckv_db *db, const void *key, size_t key_len, int64_t delta, int64_t *sum,
	     const struct lwckv_write_opts *opts)
{
	struct lwckv_batch_op op = {LWCKV_BATCH_ADD,
				    0,
				    NULL,
				    key,
				    key_len,
				    .delta = delta,
				    .lifetime = writes_lifetime(opts)};
	struct lwckv_result result;
	int rc = writes_one(db, &op, opts, &result);

	if (rc == 0 && sum != NULL) {
		*sum = result.number;
	}
	return rc;
}

int
lwckv_db_expire(struct lwckv_db *db, const void *key, size_t key_len, uint64_t lifetime,
		const struct lwckv_write_opts *opts)
{
	struct lwckv_batch_op op = {LWCKV_BATCH_EXPIRE,	 0, NULL, key, key_len,
				    .lifetime = lifetime};

	return writes_one(db, &op, opts, NULL);
}

static int
sync_start(struct host_call *host)
{
	return lwckv_sync(db_call_of(host)->db->channel, db_done, host);
}

int
lwckv_db_sync(struct lwckv_db *db)
{
	return db_run(&(struct db_call){{sync_start}, db});
}

static int
flush_start(struct host_call *host)
{
	return lwckv_flush(db_call_of(host)->db->channel, db_done, host);
}

int
lwckv_db_flush(struct lwckv_db *db)
{
	return db_run(&(struct db_call){{flush_start, true}, db});
}

static int
compact_start(struct host_call *host)
{
	return lwckv_compact(db_call_of(host)->db->channel, db_call_of(host)->opts, db_done, host);
}

int
lwckv_db_compact(struct lwckv_db *db, const struct lwckv_scan_opts *opts)
{
	return db_run(&(struct db_call){{compact_start, true}, db, opts});
}

static int
set_prefix_start(struct host_call *host)
{
	return lwckv_set_prefix(db_call_of(host)->db->channel, db_call_of(host)->opts, db_done,
				host);
}

int
lwckv_db_set_prefix(struct lwckv_db *db, const struct lwckv_prefix *prefix)
{
	return db_run(&(struct db_call){{set_prefix_start, true}, db, prefix});
}
