/* SPDX-License-Identifier: BSD-3-Clause */

/* What all methods do: find their store, and answer. */

#ifndef LWCKV_RPC_METHOD_H
#define LWCKV_RPC_METHOD_H

#include "spdk/rpc.h"

#include "lwckv/lwckv.h"
#include "rpc/encoding.h"

/* A method returns 0 if it has answered or will, and otherwise its error. */
typedef int (*rpc_method_fn)(struct spdk_jsonrpc_request *request,
			     const struct spdk_json_val *params, struct rpc_error *error);

void rpc_run(rpc_method_fn method, struct spdk_jsonrpc_request *request,
	     const struct spdk_json_val *params);

#define RPC_METHOD(name) \
	static void rpc_entry_##name(struct spdk_jsonrpc_request *request, \
				     const struct spdk_json_val *params) \
	{ \
		rpc_run(rpc_##name, request, params); \
	} \
	SPDK_RPC_REGISTER("lwckv_" #name, rpc_entry_##name, SPDK_RPC_RUNTIME)

void rpc_send_error(struct spdk_jsonrpc_request *request, int rc, const char *message);

/* The callback of an operation whose result is `true`, or its version. The argument is the request.
 */
void rpc_send_true(void *request, int rc);
void rpc_send_version(void *request, int rc, const struct lwckv_result *result);

/* Writes a message as a string that is safe to show. */
void rpc_write_message(struct spdk_json_write_ctx *w, const char *name, const char *message);

static inline void
rpc_write_if_given(struct spdk_json_write_ctx *w, const char *name, const char *text)
{
	if (text[0] != '\0') {
		spdk_json_write_named_string(w, name, text);
	}
}

int rpc_find_store(const char *name, struct lwckv_store **store, struct rpc_error *error);

/* Passes on the result of a call to the library. */
static inline int
rpc_called(int rc, struct rpc_error *error)
{
	return rc != 0 ? rpc_fail(error, rc, "%s", lwckv_last_error()) : 0;
}

/* Finds a store that can read now. */
int rpc_find_serving(const char *name, struct lwckv_store **store, struct lwckv_store_info *info,
		     struct rpc_error *error);

/* Forgets the staged batches. */
void rpc_staging_fini(void);

#endif
