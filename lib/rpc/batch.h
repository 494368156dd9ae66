/* SPDX-License-Identifier: BSD-3-Clause */

/* A batch as it is put together from JSON. A put and a delete are batches of one. */

#ifndef LWCKV_RPC_BATCH_H
#define LWCKV_RPC_BATCH_H

#include "rpc/method.h"

struct rpc_batch;

struct rpc_batch *rpc_batch_create(const struct lwckv_store_info *info);
void rpc_batch_free(struct rpc_batch *batch);

/* One entry, as a method or an element of `ops` gives it. Its type has some of these. */
struct rpc_op {
	const struct spdk_json_val *op;
	const struct spdk_json_val *key;
	const struct spdk_json_val *value;
	const struct spdk_json_val *start;
	const struct spdk_json_val *end;
	const struct spdk_json_val *prefix;
	uint64_t version;
	int64_t delta;
	uint64_t ttl_ms;
	uint64_t expires_at_ms;
	bool no_expiry;
};

/* For the table of a structure that starts with an entry. */
#define OP_PARAM(field, type) PARAM_REQUIRED(struct rpc_op, field, type)
#define OP_LIFETIME \
	PARAM(struct rpc_op, ttl_ms, TTL), PARAM(struct rpc_op, expires_at_ms, UNTIL), \
		PARAM(struct rpc_op, no_expiry, BOOL)
#define OP_RANGE \
	PARAM(struct rpc_op, start, STRING), PARAM(struct rpc_op, end, STRING), \
		PARAM(struct rpc_op, prefix, STRING)

int rpc_batch_add(struct rpc_batch *batch, enum encoding encoding, enum lwckv_batch_type type,
		  const struct rpc_op *op, struct rpc_error *error);

/* In a staged batch an entry may also be "append", which lengthens the value of the put before it.
 */
int rpc_batch_add_ops(struct rpc_batch *batch, enum encoding encoding,
		      const struct spdk_json_val *ops, bool staged, struct rpc_error *error);

struct rpc_commit {
	bool nosync;
	bool use_reserve;
	/* A failed check is a result. */
	bool explain;
	/* The result lists the entries. */
	bool itemized;
};

/* Takes the batch over, whatever the result. */
int rpc_batch_submit(struct rpc_batch *batch, struct lwckv_store *store,
		     const struct rpc_commit *commit, struct spdk_jsonrpc_request *request,
		     struct rpc_error *error);

#endif
