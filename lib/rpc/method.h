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

/* In a callback of the library: answers with its error, if rc is one. */
bool rpc_refused(struct spdk_jsonrpc_request *request, int rc);

/* These two go around the fields of a result. */
struct spdk_json_write_ctx *rpc_begin_object(struct spdk_jsonrpc_request *request);
void rpc_end_object(struct spdk_jsonrpc_request *request, struct spdk_json_write_ctx *w);

/* Answers with an object of one field. */
void rpc_send_number(struct spdk_jsonrpc_request *request, const char *name, uint64_t number);

/* The callback of an operation whose result is `true`, or its version. The argument is the request.
 */
void rpc_send_true(void *request, int rc);
void rpc_send_done(void *request, int rc, const struct lwckv_result *result);
void rpc_send_version(void *request, int rc, const struct lwckv_result *result);

/*
 * A get reads no more of a value than the server has set room aside for. With a longer one it does
 * not answer, but has the server call it again once there is room for that.
 */
size_t rpc_value_room(const struct spdk_jsonrpc_request *request);
void rpc_run_again(struct spdk_jsonrpc_request *request, size_t value_bytes);

/* Writes a message as a string that is safe to show. */
void rpc_write_message(struct spdk_json_write_ctx *w, const char *name, const char *message);

static inline void
rpc_write_if_given(struct spdk_json_write_ctx *w, const char *name, const char *text)
{
	if (text[0] != '\0') {
		spdk_json_write_named_string(w, name, text);
	}
}

static inline void
rpc_write_if_set(struct spdk_json_write_ctx *w, const char *name, uint64_t number)
{
	if (number != 0) {
		spdk_json_write_named_uint64(w, name, number);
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

/* For the methods that take nothing but the store. */
int rpc_named_store(const struct spdk_json_val *json, struct lwckv_store **store,
		    struct rpc_error *error);

/* A call to the library that fills an array, which becomes the result. */
struct rpc_list {
	struct spdk_jsonrpc_request *request;
	struct lwckv_channel *channel;
	enum encoding encoding;
	uint64_t items[];
};

int rpc_list_create(struct spdk_jsonrpc_request *request, struct lwckv_store *store, size_t bytes,
		    struct rpc_list **list, struct rpc_error *error);

/* Like rpc_called(). It frees the list if the call was refused. */
int rpc_list_called(struct rpc_list *list, int rc, struct rpc_error *error);

/* In the callback: NULL if it has answered with the error. The end frees the list in either case.
 */
struct spdk_json_write_ctx *rpc_list_begin(struct rpc_list *list, int rc);
void rpc_list_end(struct rpc_list *list, struct spdk_json_write_ctx *w);

/* Finds a string among so many names. If it is NULL, the choice stays. */
#define RPC_CHOICES 3U
int rpc_choose(const char *what, const struct spdk_json_val *string, const char *const *names,
	       unsigned *choice, struct rpc_error *error);

/* A size too large for bytes stays too large. */
static inline uint64_t
rpc_mib_to_bytes(uint64_t mib)
{
	return mib > UINT64_MAX >> 20 ? UINT64_MAX << 20 : mib << 20;
}

/* Writes the calls that start the store's listeners. */
void rpc_listeners_write_config(struct spdk_json_write_ctx *w, const char *store);

/* Forgets the jobs that have ended. */
void rpc_jobs_fini(void);

/* Forgets the staged batches. */
void rpc_staging_fini(void);

#endif
