/* SPDX-License-Identifier: BSD-3-Clause */

/* Decodes a method's parameters. Unlike SPDK's decoders, it says which one is wrong, and why. */

#ifndef LWCKV_RPC_PARAMS_H
#define LWCKV_RPC_PARAMS_H

#include "spdk/stdinc.h"
#include "spdk/json.h"

#define RPC_MESSAGE_BYTES 512

struct rpc_error {
	char message[RPC_MESSAGE_BYTES];
};

void rpc_error_set(struct rpc_error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Sets the message and gives rc. */
#define rpc_fail(error, rc, ...) (rpc_error_set(error, __VA_ARGS__), (rc))

enum param_type {
	/* A char[PATH_MAX]: not empty, and with no NUL. */
	PARAM_NAME,
	/* These two are a pointer to the request's spdk_json_val. */
	PARAM_STRING,
	PARAM_ARRAY,
	PARAM_BOOL,
	PARAM_UINT64,
	PARAM_INT64,
	/* Milliseconds, which become the lifetime that lwckv_ttl() or lwckv_until() makes. */
	PARAM_TTL,
	PARAM_UNTIL,
	PARAM_ENCODING,
};

struct param {
	const char *name;
	enum param_type type;
	size_t offset;
	bool required;
};

#define PARAM(owner, field, type) \
	{ \
#field, PARAM_##type, offsetof(owner, field), false \
	}
#define PARAM_REQUIRED(owner, field, type) \
	{ \
#field, PARAM_##type, offsetof(owner, field), true \
	}

/* The table ends with an empty entry. `object` may be NULL. A null counts as left out. */
int params_decode(const struct spdk_json_val *object, const struct param *params, void *out,
		  struct rpc_error *error);

#endif
