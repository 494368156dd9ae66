/* SPDX-License-Identifier: BSD-3-Clause */

/* The calls that read. */

#include "db/db.h"

/* The room that a value of unknown size gets at least; and all of a multi-get at most. */
#define READS_GUESS_BYTES 4096U
#define READS_GUESSES_BYTES_MAX (4U << 20)

/* A thread's values tend to be of like size. */
static __thread size_t g_guess_bytes;

static int
reads_out_of_memory(void)
{
	host_fail(-ENOMEM, "the process is out of memory");
	return -ENOMEM;
}

static size_t
reads_guess(size_t last_bytes)
{
	g_guess_bytes = spdk_max(spdk_max(last_bytes, READS_GUESS_BYTES),
				 g_guess_bytes - g_guess_bytes / 8);
	return g_guess_bytes;
}

/* Copies a cached value to the buffer; or, if that has none, to memory that it takes. */
static bool
reads_peek(struct lwckv_db *db, const void *key, size_t key_len, const struct lwckv_read_opts *opts,
	   struct iovec *buffer, struct lwckv_result *result)
{
	static _Atomic uint32_t threads;
	static __thread uint32_t thread;

	thread = thread ?: ++threads;
	if (db == NULL || host_check() != 0 ||
	    (opts != NULL &&
	     (opts->opts_size != sizeof(*opts) || opts->snapshot != 0 || opts->offset != 0))) {
		return false;
	}

	typeof(db->peekers[0]) *slot = &db->peekers[thread % DB_PEEKERS];

	if (slot->peeker == NULL ||
	    atomic_flag_test_and_set_explicit(&slot->taken, memory_order_acquire)) {
		thread += slot->peeker != NULL;
		return false;
	}

	const void *value = lwckv_peek(slot->peeker, key, key_len, result);

	if (value != NULL && buffer->iov_base == NULL) {
		*buffer = (struct iovec){malloc(result->size + 1), result->size};
	}
	if (value != NULL && buffer->iov_base != NULL) {
		memcpy(buffer->iov_base, value, spdk_min(result->size, buffer->iov_len));
	}
	atomic_flag_clear_explicit(&slot->taken, memory_order_release);
	return value != NULL && buffer->iov_base != NULL;
}

static int
get_start(struct host_call *host)
{
	struct db_call *call = db_call_of(host);

	return lwckv_get(call->db->channel, call->key, call->key_len, &call->buffer, 1, call->opts,
			 db_done, call);
}

int
lwckv_db_read(struct lwckv_db *db, const void *key, size_t key_len, void *buffer,
	      size_t buffer_bytes, const struct lwckv_read_opts *opts, struct lwckv_result *result)
{
	struct iovec room = {buffer, buffer_bytes};
	struct db_call call = {{get_start}, db, opts, key, key_len, .buffer = room};
	int rc = room.iov_base != NULL && reads_peek(db, key, key_len, opts, &room, &call.result)
			 ? 0
			 : db_run(&call);

	if (result != NULL) {
		*result = call.result;
	}
	return rc;
}

static size_t
reads_wanted_bytes(uint64_t size, const struct lwckv_read_opts *opts)
{
	return size - spdk_min(size, opts != NULL ? opts->offset : 0);
}

/* Makes a value of it, with a NUL after its end. */
static void *
reads_fit(const struct iovec *room, size_t size)
{
	char *value = room->iov_len > size ? realloc(room->iov_base, size + 1) ?: room->iov_base
					   : room->iov_base;

	value[size] = '\0';
	return value;
}

int
lwckv_db_get(struct lwckv_db *db, const void *key, size_t key_len, void **value, size_t *size,
	     const struct lwckv_read_opts *opts)
{
	struct db_call call = {{get_start}, db, opts, key, key_len};
	size_t wanted = 0;
	int rc = 0;

	if (value == NULL) {
		return host_fail(-EINVAL, "a get needs a place for the value");
	}
	if (reads_peek(db, key, key_len, opts, &call.buffer, &call.result)) {
		wanted = call.result.size;
	}
	while (rc == 0 && (call.buffer.iov_base == NULL || wanted > call.buffer.iov_len)) {
		free(call.buffer.iov_base);
		call.buffer.iov_len = reads_guess(wanted);
		call.buffer.iov_base = malloc(call.buffer.iov_len + 1);
		rc = call.buffer.iov_base != NULL ? db_run(&call) : reads_out_of_memory();
		wanted = rc == 0 ? reads_wanted_bytes(call.result.size, opts) : 0;
		g_guess_bytes = spdk_max(g_guess_bytes, wanted);
	}
	if (rc != 0) {
		free(call.buffer.iov_base);
	}
	*value = rc == 0 ? reads_fit(&call.buffer, wanted) : NULL;
	if (size != NULL) {
		*size = wanted;
	}
	return rc;
}

static int
multi_get_start(struct host_call *host)
{
	struct db_call *call = db_call_of(host);

	return lwckv_multi_get(call->db->channel, call->items, call->count, call->opts, db_done,
			       call);
}

/* Returns 1 if a value has needed more room, which it has now. */
static int
multi_get_make_room(struct lwckv_get_op *ops, struct iovec *rooms, size_t count,
		    const struct lwckv_read_opts *opts)
{
	size_t guess = spdk_min(reads_guess(0), READS_GUESSES_BYTES_MAX / spdk_max(count, 1U));
	int grown = 0;

	for (size_t i = 0; i < count; i++) {
		size_t wanted = ops[i].rc == 0 ? reads_wanted_bytes(ops[i].size, opts) : 0;

		if (rooms[i].iov_base == NULL || wanted > rooms[i].iov_len) {
			free(rooms[i].iov_base);
			rooms[i].iov_len = spdk_max(wanted, guess);
			if ((rooms[i].iov_base = malloc(rooms[i].iov_len + 1)) == NULL) {
				return reads_out_of_memory();
			}
			grown = 1;
		}
	}
	return grown;
}

int
lwckv_db_multi_get(struct lwckv_db *db, struct lwckv_item *items, size_t count,
		   const struct lwckv_read_opts *opts)
{
	struct lwckv_get_op ops[LWCKV_MULTI_GET_MAX];
	struct iovec rooms[LWCKV_MULTI_GET_MAX];
	int rc;

	for (size_t i = 0; i < count; i++) {
		items[i] = (struct lwckv_item){items[i].key, items[i].key_len};
	}
	if (count > LWCKV_MULTI_GET_MAX) {
		return host_fail(-E2BIG, "a multi-get has at most %u keys", LWCKV_MULTI_GET_MAX);
	}
	for (size_t i = 0; i < count; i++) {
		rooms[i] = (struct iovec){};
		ops[i] = (struct lwckv_get_op){items[i].key, items[i].key_len, &rooms[i], 1};
	}
	while ((rc = multi_get_make_room(ops, rooms, count, opts)) > 0 &&
	       (rc = db_run(&(struct db_call){
			{multi_get_start}, db, opts, .items = ops, .count = count})) == 0) {
	}
	for (size_t i = 0; i < count; i++) {
		if (rc != 0 || ops[i].rc != 0) {
			free(rooms[i].iov_base);
			continue;
		}
		items[i].value_len = reads_wanted_bytes(ops[i].size, opts);
		items[i].value = reads_fit(&rooms[i], items[i].value_len);
		items[i].version = ops[i].version;
		items[i].expires_at_ms = ops[i].expires_at_ms;
	}
	return rc;
}

static int
scan_start(struct host_call *host)
{
	struct db_call *call = db_call_of(host);

	return lwckv_scan(call->db->channel, call->items, (uint32_t)call->count,
			  call->buffer.iov_base, call->buffer.iov_len, call->opts, db_done, call);
}

int
lwckv_db_scan(struct lwckv_db *db, struct lwckv_item *items, uint32_t item_count, void *buffer,
	      size_t buffer_bytes, const struct lwckv_scan_opts *opts, struct lwckv_result *result)
{
	struct db_call call = {{scan_start},   db,	   opts,
			       .items = items, item_count, {buffer, buffer_bytes}};
	int rc = db_run(&call);

	*result = call.result;
	return rc;
}

static int
estimate_start(struct host_call *host)
{
	return lwckv_estimate(db_call_of(host)->db->channel, db_call_of(host)->opts, db_done, host);
}

int
lwckv_db_estimate(struct lwckv_db *db, const struct lwckv_scan_opts *opts, uint64_t *bytes,
		  uint64_t *records)
{
	struct db_call call = {{estimate_start}, db, opts};
	int rc = db_run(&call);

	*bytes = call.result.size;
	*records = (uint64_t)call.result.number;
	return rc;
}

static int
snapshot_start(struct host_call *host)
{
	struct db_call *call = db_call_of(host);

	return call->opts != NULL
		       ? lwckv_create_snapshot(call->db->channel, call->opts, db_done, call)
		       : lwckv_release_snapshot(call->db->channel, call->number, db_done, call);
}

int
lwckv_db_create_snapshot(struct lwckv_db *db, uint64_t *snapshot)
{
	struct db_call call = {{snapshot_start},
			       db,
			       &(struct lwckv_snapshot_opts){sizeof(struct lwckv_snapshot_opts)}};
	int rc = db_run(&call);

	*snapshot = call.result.snapshot;
	return rc;
}

int
lwckv_db_release_snapshot(struct lwckv_db *db, uint64_t snapshot)
{
	return db_run(&(struct db_call){{snapshot_start}, db, .number = snapshot});
}
