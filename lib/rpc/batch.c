/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/batch.h"

/* The keys and values follow each other in `data`, which moves as it grows. */
struct rpc_entry {
	size_t key_len;
	bool put;
	struct iovec value;
};

struct rpc_batch {
	struct bytes data;
	struct bytes entries;
	size_t count;
	uint64_t bytes_max;
	struct lwckv_batch_op *ops;
	struct spdk_jsonrpc_request *request;
};

struct op_params {
	const struct spdk_json_val *op;
	const struct spdk_json_val *key;
	const struct spdk_json_val *value;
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
		batch->bytes_max = info->max_batch_bytes;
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
	if (rc == 0 &&
	    batch->data.len + batch->count * LWCKV_RECORD_CHARGE_BYTES > batch->bytes_max) {
		return rpc_fail(error, -E2BIG,
				"the batch is over max_batch_bytes, which is %" PRIu64,
				batch->bytes_max);
	}
	return rc;
}

int
rpc_batch_add(struct rpc_batch *batch, enum encoding encoding, const struct spdk_json_val *key,
	      const struct spdk_json_val *value, struct rpc_error *error)
{
	int rc = bytes_reserve(&batch->entries, sizeof(struct rpc_entry), error);

	if (rc != 0) {
		return rc;
	}

	struct rpc_entry *entry = rpc_batch_entry(batch, batch->count++);

	batch->entries.len += sizeof(*entry);
	*entry = (struct rpc_entry){.put = value != NULL};
	rc = rpc_batch_decode(batch, encoding, key, "key", &entry->key_len, error);
	if (rc != 0 || value == NULL) {
		return rc;
	}
	return rpc_batch_decode(batch, encoding, value, "value", &entry->value.iov_len, error);
}

static int
rpc_batch_add_op(struct rpc_batch *batch, enum encoding encoding, const struct spdk_json_val *json,
		 bool staged, struct rpc_error *error)
{
	static const struct param table[] = {
		PARAM_REQUIRED(struct op_params, op, STRING),
		PARAM(struct op_params, key, STRING),
		PARAM(struct op_params, value, STRING),
		{},
	};
	struct op_params op = {};
	int rc = params_decode(json, table, &op, error);

	if (rc != 0) {
		return rc;
	}
	if (spdk_json_strequal(op.op, "put")) {
		return op.key != NULL && op.value != NULL
			       ? rpc_batch_add(batch, encoding, op.key, op.value, error)
			       : rpc_fail(error, -EINVAL, "a put needs a key and a value");
	}
	if (spdk_json_strequal(op.op, "delete")) {
		return op.key != NULL && op.value == NULL
			       ? rpc_batch_add(batch, encoding, op.key, NULL, error)
			       : rpc_fail(error, -EINVAL,
					  "a delete needs a key, and takes no value");
	}
	if (!staged || !spdk_json_strequal(op.op, "append")) {
		return rpc_fail(error, -EINVAL, "op must be \"put\" or \"delete\"");
	}
	if (op.key != NULL || op.value == NULL || batch->count == 0 ||
	    !rpc_batch_entry(batch, batch->count - 1)->put) {
		return rpc_fail(error, -EINVAL, "an append follows a put, and takes only a value");
	}
	return rpc_batch_decode(batch, encoding, op.value, "value",
				&rpc_batch_entry(batch, batch->count - 1)->value.iov_len, error);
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
			.type = entry->put ? LWCKV_BATCH_PUT : LWCKV_BATCH_DELETE,
			.key = at,
			.key_len = entry->key_len,
			.value = &entry->value,
			.value_count = 1,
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
