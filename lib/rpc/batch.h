/* SPDX-License-Identifier: BSD-3-Clause */

/* A batch as it is put together from JSON. A put and a delete are batches of one. */

#ifndef LWCKV_RPC_BATCH_H
#define LWCKV_RPC_BATCH_H

#include "rpc/method.h"

struct rpc_batch;

struct rpc_batch *rpc_batch_create(const struct lwckv_store_info *info);
void rpc_batch_free(struct rpc_batch *batch);

/* `value` is NULL for a delete, and the end for a range. */
int rpc_batch_add(struct rpc_batch *batch, enum encoding encoding, enum lwckv_batch_type type,
		  const struct spdk_json_val *key, const struct spdk_json_val *value,
		  struct rpc_error *error);

/* In a staged batch an entry may also be "append", which lengthens the value of the put before it.
 */
int rpc_batch_add_ops(struct rpc_batch *batch, enum encoding encoding,
		      const struct spdk_json_val *ops, bool staged, struct rpc_error *error);

/* Takes the batch over, whatever the result. */
int rpc_batch_submit(struct rpc_batch *batch, struct lwckv_store *store, bool nosync,
		     bool use_reserve, struct spdk_jsonrpc_request *request,
		     struct rpc_error *error);

#endif
