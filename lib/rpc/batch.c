/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/batch.h"

#include "spdk/util.h"

/* The keys and values follow each other in `data`, which moves as it grows. */
struct rpc_entry {
	enum lwckv_batch_type type;
	size_t key_len;
	/* Or the end of a range. */
	struct iovec value;
	uint64_t version;
};

struct rpc_batch {
	struct bytes data;
	struct bytes entries;
	size_t count;
	uint64_t batch_bytes_max;
	uint64_t value_bytes_max;
	struct lwckv_batch_op *ops;
	struct spdk_jsonrpc_request *request;
};

struct op_params {
	const struct spdk_json_val *op;
	const struct spdk_json_val *key;
	const struct spdk_json_val *value;
	const struct spdk_json_val *start;
	const struct spdk_json_val *end;
	uint64_t version;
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
		free(batch);
	}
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
	/* The store applies the exact limits. This one bounds the memory. */
	if (rc == 0 && batch->data.len + batch->count * LWCKV_RECORD_CHARGE_BYTES >
			       batch->batch_bytes_max + batch->value_bytes_max) {
		return rpc_fail(error, -E2BIG,
				"the batch is over max_batch_bytes, which is %" PRIu64,
				batch->batch_bytes_max);
	}
	return rc;
}

int
rpc_batch_add(struct rpc_batch *batch, enum encoding encoding, enum lwckv_batch_type type,
	      const struct spdk_json_val *key, const struct spdk_json_val *value,
	      struct rpc_error *error)
{
	bool range = type == LWCKV_BATCH_DELETE_RANGE;
	int rc = bytes_reserve(&batch->entries, sizeof(struct rpc_entry), error);

	if (rc != 0) {
		return rc;
	}

	struct rpc_entry *entry = rpc_batch_entry(batch, batch->count++);

	batch->entries.len += sizeof(*entry);
	*entry = (struct rpc_entry){.type = type};
	rc = rpc_batch_decode(batch, encoding, key, range ? "start" : "key", &entry->key_len,
			      error);
	if (rc != 0 || value == NULL) {
		return rc;
	}
	return rpc_batch_decode(batch, encoding, value, range ? "end" : "value",
				&entry->value.iov_len, error);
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

#define OP_PARAM(field, type) PARAM_REQUIRED(struct op_params, field, type)

static const struct op_form {
	const char *name;
	/* 0 for an append. */
	enum lwckv_batch_type type;
	struct param params[4];
} g_op_forms[] = {
	{"put",
	 LWCKV_BATCH_PUT,
	 {OP_PARAM(op, STRING), OP_PARAM(key, STRING), OP_PARAM(value, STRING)}},
	{"delete", LWCKV_BATCH_DELETE, {OP_PARAM(op, STRING), OP_PARAM(key, STRING)}},
	{"delete_range",
	 LWCKV_BATCH_DELETE_RANGE,
	 {OP_PARAM(op, STRING), OP_PARAM(start, STRING), OP_PARAM(end, STRING)}},
	{"check",
	 LWCKV_BATCH_CHECK,
	 {OP_PARAM(op, STRING), OP_PARAM(key, STRING), OP_PARAM(version, UINT64)}},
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
	struct op_params op = {};

	if (form == NULL) {
		return rpc_fail(error, -EINVAL,
				"an object is expected, whose op is \"put\", \"delete\", "
				"\"delete_range\" or \"check\"");
	}

	int rc = params_decode(json, form->params, &op, error);

	if (rc != 0) {
		return rpc_fail(error, rc, "in a %s, %s", form->name, error->message);
	}
	if (form->type == 0) {
		return rpc_batch_append(batch, encoding, op.value, error);
	}
	rc = rpc_batch_add(batch, encoding, form->type, op.key != NULL ? op.key : op.start,
			   op.value != NULL ? op.value : op.end, error);
	if (rc == 0) {
		rpc_batch_entry(batch, batch->count - 1)->version = op.version;
	}
	return rc;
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
rpc_batch_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_batch *batch = arg;

	rpc_send_version(batch->request, rc, result);
	rpc_batch_free(batch);
}

int
rpc_batch_submit(struct rpc_batch *batch, struct lwckv_store *store, bool nosync, bool use_reserve,
		 struct spdk_jsonrpc_request *request, struct rpc_error *error)
{
	struct lwckv_write_opts opts;
	uint8_t *at = batch->data.data;

	batch->request = request;
	batch->ops = calloc(batch->count + 1, sizeof(*batch->ops));
	if (batch->ops == NULL) {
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
		};
		entry->value.iov_base = at + entry->key_len;
		at += entry->key_len + entry->value.iov_len;
	}
	lwckv_write_opts_init(&opts, sizeof(opts));
	opts.nosync = nosync;
	opts.use_reserve = use_reserve;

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
