/* SPDX-License-Identifier: BSD-3-Clause */

/* The parameters that select keys, for a scan, an estimate, a verify or a compaction. */

#ifndef LWCKV_RPC_RANGE_H
#define LWCKV_RPC_RANGE_H

#include "rpc/encoding.h"
#include "rpc/method.h"

struct range_params {
	char name[PATH_MAX];
	enum encoding encoding;
	const struct spdk_json_val *start;
	const struct spdk_json_val *end;
	const struct spdk_json_val *prefix;
	const struct spdk_json_val *cursor;
	const struct spdk_json_val *delimiter;
	uint64_t since;
	uint64_t limit;
	uint64_t snapshot;
	bool keys_only;
	bool reverse;
	bool background;
	bool skip_lost;
};

#define RANGE_PARAMS \
	PARAM_REQUIRED(struct range_params, name, NAME), \
		PARAM(struct range_params, encoding, ENCODING), \
		PARAM(struct range_params, start, STRING), \
		PARAM(struct range_params, end, STRING), \
		PARAM(struct range_params, prefix, STRING)

#define RANGE_KEYS 5

/* It starts as zeros. */
struct rpc_range {
	struct lwckv_scan_opts opts;
	struct bytes keys[RANGE_KEYS];
};

int rpc_range_decode(struct rpc_range *range, const struct range_params *params,
		     struct rpc_error *error);
void rpc_range_fini(struct rpc_range *range);

/* Writes the cursor of a page that ends with this item. */
void rpc_write_cursor(struct spdk_json_write_ctx *w, const struct rpc_range *range,
		      const struct lwckv_item *last);

/* Writes a range of keys that are missing, in the wanted encoding if that can carry it. */
void rpc_write_range(struct spdk_json_write_ctx *w, enum encoding wanted,
		     const struct lwckv_range *range);

#endif
