/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/batch.h"

#include "spdk/util.h"

/* The keys and values follow each other in `data`, which moves as it grows. */
struct rpc_entry {
	enum lwckv_batch_type type;
	size_t key_len;
	/* Or the end of a range. */
	struct iovec value;
	/* Or the delta of an add. */
	uint64_t version;
	uint64_t lifetime;
};

struct rpc_batch {
	struct bytes data;
	struct bytes entries;
	size_t count;
	uint64_t batch_bytes_max;
	uint64_t value_bytes_max;
	struct lwckv_batch_op *ops;
	struct lwckv_entry_result *results;
	bool adds;
	struct rpc_commit commit;
	struct spdk_jsonrpc_request *request;
};

static struct rpc_entry *
rpc_batch_entry(const struct rpc_batch *batch, size_t index)
{
	return (struct rpc_entry *)batch->entries.data + index;
}

struct rpc_batch *
rpc_batch_create(const struct lwckv_store_info *info)
{
	struct rpc_batch *batch = calloc(1, sizeof(*batch));

	if (batch != NULL) {
		batch->batch_bytes_max = info->max_batch_bytes;
		batch->value_bytes_max = info->max_value_bytes;
	}
	return batch;
}

void
rpc_batch_free(struct rpc_batch *batch)
{
	if (batch != NULL) {
		free(batch->data.data);
		free(batch->entries.data);
		free(batch->ops);
		free(batch->results);
		free(batch);
	}
}

/* The store applies the exact limits. This one bounds the memory. */
static int
rpc_batch_check_size(const struct rpc_batch *batch, struct rpc_error *error)
{
	if (batch->data.len + batch->count * LWCKV_RECORD_CHARGE_BYTES >
	    batch->batch_bytes_max + batch->value_bytes_max) {
		return rpc_fail(error, -E2BIG,
				"the batch is over max_batch_bytes, which is %" PRIu64,
				batch->batch_bytes_max);
	}
	return 0;
}

static int
rpc_batch_decode(struct rpc_batch *batch, enum encoding encoding,
		 const struct spdk_json_val *string, const char *what, size_t *len,
		 struct rpc_error *error)
{
	size_t before = batch->data.len;
	int rc = encoding_decode(encoding, string, what, &batch->data, error);

	*len += batch->data.len - before;
	if (rc == 0 && *len > batch->value_bytes_max) {
		return rpc_fail(error, -E2BIG, "the %s is over max_value_bytes, which is %" PRIu64,
				what, batch->value_bytes_max);
	}
	return rc != 0 ? rc : rpc_batch_check_size(batch, error);
}

static int
rpc_bound_compare(const struct bytes *a, const struct bytes *b)
{
	size_t common = spdk_min(a->len, b->len);
	int order = common > 0 ? memcmp(a->data, b->data, common) : 0;

	return order != 0 ? order : (a->len > b->len) - (a->len < b->len);
}

/* The least bound above all keys that have the prefix. */
static int
rpc_bound_after(const struct bytes *prefix, struct bytes *after, struct rpc_error *error)
{
	int rc = bytes_reserve(after, LWCKV_KEY_BYTES_MAX + 1, error);

	if (rc == 0 && prefix->len > LWCKV_KEY_BYTES_MAX) {
		rc = rpc_fail(error, -E2BIG, "the prefix is over %u bytes", LWCKV_KEY_BYTES_MAX);
	}
	if (rc != 0) {
		return rc;
	}
	for (after->len = prefix->len; after->len > 0 && prefix->data[after->len - 1] == 0xff;) {
		after->len--;
	}
	if (after->len > 0) {
		memcpy(after->data, prefix->data, after->len);
		after->data[after->len - 1]++;
	} else {
		after->len = LWCKV_KEY_BYTES_MAX + 1;
		memset(after->data, 0xff, after->len);
	}
	return 0;
}

/* Adds the start and the end of the keys that are within the bounds, and have the prefix. */
static int
rpc_batch_narrow(struct rpc_batch *batch, struct rpc_entry *entry, enum encoding encoding,
		 const struct rpc_op *op, struct rpc_error *error)
{
	struct bytes start = {}, end = {}, prefix = {}, after = {};
	int rc = encoding_decode(encoding, op->prefix, "prefix", &prefix, error);

	if (rc == 0 && prefix.len == 0 && entry->type == LWCKV_BATCH_DELETE_RANGE) {
		rc = rpc_fail(error, -EINVAL, "the prefix is empty, which would delete every key");
	}
	if (rc == 0 && op->start != NULL) {
		rc = encoding_decode(encoding, op->start, "start", &start, error);
	}
	if (rc == 0 && op->end != NULL) {
		rc = encoding_decode(encoding, op->end, "end", &end, error);
	}
	if (rc == 0 && (rc = rpc_bound_after(&prefix, &after, error)) == 0) {
		const struct bytes *low = rpc_bound_compare(&start, &prefix) > 0 ? &start : &prefix;
		const struct bytes *high =
			end.len > 0 && rpc_bound_compare(&end, &after) < 0 ? &end : &after;

		high = rpc_bound_compare(high, low) < 0 ? low : high;
		entry->key_len = low->len;
		entry->value.iov_len = high->len;
		if ((rc = bytes_append(&batch->data, low->data, low->len, error)) == 0) {
			rc = bytes_append(&batch->data, high->data, high->len, error);
		}
	}
	free(start.data);
	free(end.data);
	free(prefix.data);
	free(after.data);
	return rc;
}

/* The years 2001 and 2286. As milliseconds, both are in 1970. */
#define UNIX_SECONDS_FROM 1000000000ULL
#define UNIX_SECONDS_UNTIL 10000000000ULL

static int
rpc_op_check(const struct rpc_op *op, enum lwckv_batch_type type, struct rpc_error *error)
{
	if ((op->ttl_ms != 0) + (op->expires_at_ms != 0) + op->no_expiry > 1) {
		return rpc_fail(error, -EINVAL, "give one of ttl_ms, expires_at_ms and no_expiry");
	}
	if (op->expires_at_ms > lwckv_until(UNIX_SECONDS_FROM) &&
	    op->expires_at_ms < lwckv_until(UNIX_SECONDS_UNTIL)) {
		return rpc_fail(
			error, -EINVAL,
			"expires_at_ms looks like a time in seconds, and would have long passed");
	}
	if (type == LWCKV_BATCH_DELETE_RANGE && op->prefix == NULL &&
	    (op->start == NULL || op->end == NULL)) {
		return rpc_fail(error, -EINVAL, "%s is missing, and there is no prefix",
				op->start == NULL ? "start" : "end");
	}
	return 0;
}

int
rpc_batch_add(struct rpc_batch *batch, enum encoding encoding, enum lwckv_batch_type type,
	      const struct rpc_op *op, struct rpc_error *error)
{
	bool range = op->key == NULL;
	const struct spdk_json_val *first = range ? op->start : op->key;
	const struct spdk_json_val *second = range ? op->end : op->value;
	int rc = rpc_op_check(op, type, error);

	if (rc != 0 ||
	    (rc = bytes_reserve(&batch->entries, sizeof(struct rpc_entry), error)) != 0) {
		return rc;
	}

	struct rpc_entry *entry = rpc_batch_entry(batch, batch->count++);

	batch->entries.len += sizeof(*entry);
	batch->adds |= type == LWCKV_BATCH_ADD;
	*entry = (struct rpc_entry){
		.type = type,
		.version = type == LWCKV_BATCH_ADD ? (uint64_t)op->delta : op->version,
		.lifetime = op->ttl_ms | op->expires_at_ms,
	};
	if (entry->lifetime == 0 && (op->no_expiry || type == LWCKV_BATCH_EXPIRE)) {
		entry->lifetime = LWCKV_LIFETIME_NEVER;
	}
	if (op->prefix != NULL) {
		rc = rpc_batch_narrow(batch, entry, encoding, op, error);
		first = second = NULL;
	}
	if (first != NULL) {
		rc = rpc_batch_decode(batch, encoding, first, range ? "start" : "key",
				      &entry->key_len, error);
	}
	if (rc == 0 && second != NULL) {
		rc = rpc_batch_decode(batch, encoding, second, range ? "end" : "value",
				      &entry->value.iov_len, error);
	}
	return rc != 0 ? rc : rpc_batch_check_size(batch, error);
}

static int
rpc_batch_append(struct rpc_batch *batch, enum encoding encoding, const struct spdk_json_val *value,
		 struct rpc_error *error)
{
	if (batch->count == 0 ||
	    rpc_batch_entry(batch, batch->count - 1)->type != LWCKV_BATCH_PUT) {
		return rpc_fail(error, -EINVAL, "an append follows a put");
	}
	return rpc_batch_decode(batch, encoding, value, "value",
				&rpc_batch_entry(batch, batch->count - 1)->value.iov_len, error);
}

#define OP_KEYED OP_PARAM(op, STRING), OP_PARAM(key, STRING)

static const struct op_form {
	const char *name;
	/* 0 for an append. */
	enum lwckv_batch_type type;
	struct param params[7];
} g_op_forms[] = {
	{"put", LWCKV_BATCH_PUT, {OP_KEYED, OP_PARAM(value, STRING), OP_LIFETIME}},
	{"delete", LWCKV_BATCH_DELETE, {OP_KEYED}},
	{"delete_range", LWCKV_BATCH_DELETE_RANGE, {OP_PARAM(op, STRING), OP_RANGE}},
	{"add", LWCKV_BATCH_ADD, {OP_KEYED, OP_PARAM(delta, INT64), OP_LIFETIME}},
	{"expire", LWCKV_BATCH_EXPIRE, {OP_KEYED, OP_LIFETIME}},
	{"check", LWCKV_BATCH_CHECK, {OP_KEYED, OP_PARAM(version, UINT64)}},
	{"check_exists", LWCKV_BATCH_CHECK_EXISTS, {OP_KEYED}},
	{"check_empty", LWCKV_BATCH_CHECK_EMPTY, {OP_PARAM(op, STRING), OP_RANGE}},
	{"append", 0, {OP_PARAM(op, STRING), OP_PARAM(value, STRING)}},
};

static const struct op_form *
rpc_batch_find_form(const struct spdk_json_val *json, bool staged)
{
	struct spdk_json_val *name;

	if (spdk_json_find_string((struct spdk_json_val *)json, "op", NULL, &name) != 0) {
		return NULL;
	}
	for (const struct op_form *form = g_op_forms; form < g_op_forms + SPDK_COUNTOF(g_op_forms);
	     form++) {
		if (spdk_json_strequal(name, form->name) && (staged || form->type != 0)) {
			return form;
		}
	}
	return NULL;
}

static int
rpc_batch_add_op(struct rpc_batch *batch, enum encoding encoding, const struct spdk_json_val *json,
		 bool staged, struct rpc_error *error)
{
	const struct op_form *form = rpc_batch_find_form(json, staged);
	struct rpc_op op = {};

	if (form == NULL) {
		return rpc_fail(error, -EINVAL,
				"an object is expected, whose op is \"put\", \"delete\", "
				"\"delete_range\", \"add\", \"expire\", \"check\", "
				"\"check_exists\" or \"check_empty\"");
	}

	int rc = params_decode(json, form->params, &op, error);

	if (rc != 0) {
		return rpc_fail(error, rc, "in a %s, %s", form->name, error->message);
	}
	return form->type == 0 ? rpc_batch_append(batch, encoding, op.value, error)
			       : rpc_batch_add(batch, encoding, form->type, &op, error);
}

int
rpc_batch_add_ops(struct rpc_batch *batch, enum encoding encoding, const struct spdk_json_val *ops,
		  bool staged, struct rpc_error *error)
{
	for (uint32_t at = 1, index = 0; at <= ops->len;
	     at += spdk_json_val_len(&ops[at]), index++) {
		int rc = rpc_batch_add_op(batch, encoding, &ops[at], staged, error);

		if (rc != 0) {
			return rpc_fail(error, rc, "entry %u: %s", index, error->message);
		}
	}
	return 0;
}

static void
rpc_batch_write_entries(struct spdk_json_write_ctx *w, const struct rpc_batch *batch)
{
	spdk_json_write_named_array_begin(w, "versions");
	for (size_t i = 0; i < batch->count; i++) {
		spdk_json_write_uint64(w, batch->results[i].version);
	}
	spdk_json_write_array_end(w);
	if (!batch->adds) {
		return;
	}
	spdk_json_write_named_array_begin(w, "values");
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->ops[i].type == LWCKV_BATCH_ADD) {
			spdk_json_write_int64(w, batch->results[i].number);
		} else {
			spdk_json_write_null(w);
		}
	}
	spdk_json_write_array_end(w);
}

static void
rpc_batch_answer(const struct rpc_batch *batch, int rc, const struct lwckv_result *result)
{
	struct spdk_json_write_ctx *w = rpc_begin_object(batch->request);

	if (rc != 0) {
		spdk_json_write_named_object_begin(w, "failed_check");
		spdk_json_write_named_uint32(w, "entry", result->entry);
		rpc_write_if_set(w, "version", result->version);
		spdk_json_write_object_end(w);
	} else if (batch->commit.itemized) {
		spdk_json_write_named_uint64(w, "version", result->version);
		rpc_batch_write_entries(w, batch);
	} else {
		if (batch->adds) {
			spdk_json_write_named_int64(w, "value", result->number);
		}
		spdk_json_write_named_uint64(w, "version", result->version);
	}
	rpc_end_object(batch->request, w);
}

static void
rpc_batch_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_batch *batch = arg;

	if ((rc == -ECANCELED && batch->commit.explain) || !rpc_refused(batch->request, rc)) {
		rpc_batch_answer(batch, rc, result);
	}
	rpc_batch_free(batch);
}

int
rpc_batch_submit(struct rpc_batch *batch, struct lwckv_store *store,
		 const struct rpc_commit *commit, struct spdk_jsonrpc_request *request,
		 struct rpc_error *error)
{
	struct lwckv_write_opts opts;
	uint8_t *at = batch->data.data;

	batch->request = request;
	batch->ops = calloc(batch->count + 1, sizeof(*batch->ops));
	batch->results = calloc(batch->count + 1, sizeof(*batch->results));
	batch->commit = *commit;
	if (batch->ops == NULL || batch->results == NULL) {
		rpc_batch_free(batch);
		return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
	}
	for (size_t i = 0; i < batch->count; i++) {
		struct rpc_entry *entry = rpc_batch_entry(batch, i);

		batch->ops[i] = (struct lwckv_batch_op){
			.type = entry->type,
			.key = at,
			.key_len = entry->key_len,
			.value = &entry->value,
			.value_count = 1,
			.end = at + entry->key_len,
			.end_len = entry->value.iov_len,
			.version = entry->version,
			.lifetime = entry->lifetime,
		};
		entry->value.iov_base = at + entry->key_len;
		at += entry->key_len + entry->value.iov_len;
	}
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = commit->nosync;
	opts.use_reserve = commit->use_reserve;
	opts.results = batch->results;

	struct lwckv_channel *channel = lwckv_get_channel(store);
	int rc = rpc_called(
		lwckv_write_batch(channel, batch->ops, batch->count, &opts, rpc_batch_done, batch),
		error);

	lwckv_put_channel(channel);
	if (rc != 0) {
		rpc_batch_free(batch);
	}
	return rc;
}
