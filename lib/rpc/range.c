/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/range.h"

int
rpc_range_decode(struct rpc_range *range, const struct range_params *params,
		 struct rpc_error *error)
{
	struct lwckv_scan_opts *opts = &range->opts;
	const struct {
		const char *name;
		const struct spdk_json_val *string;
		enum encoding encoding;
		const void **key;
		size_t *len;
	} bounds[RANGE_KEYS] = {
		{"start", params->start, params->encoding, &opts->start, &opts->start_len},
		{"end", params->end, params->encoding, &opts->end, &opts->end_len},
		{"prefix", params->prefix, params->encoding, &opts->prefix, &opts->prefix_len},
		{"cursor", params->cursor, ENCODING_BASE64, &opts->after, &opts->after_len},
	};
	int rc = 0;

	lwckv_scan_opts_init(opts, sizeof(*opts));
	opts->keys_only = params->keys_only;
	opts->reverse = params->reverse;
	opts->snapshot = params->snapshot;
	for (int i = 0; i < RANGE_KEYS && rc == 0; i++) {
		if (bounds[i].string != NULL) {
			rc = encoding_decode(bounds[i].encoding, bounds[i].string, bounds[i].name,
					     &range->keys[i], error);
			*bounds[i].key = range->keys[i].data;
			*bounds[i].len = range->keys[i].len;
		}
	}
	return rc;
}

void
rpc_range_fini(struct rpc_range *range)
{
	for (int i = 0; i < RANGE_KEYS; i++) {
		free(range->keys[i].data);
	}
}
