/* SPDX-License-Identifier: BSD-3-Clause */

/* Any JSON as the parameters of a batch, through the decoders that all methods use. */

#include "rpc/batch.h"

#define VALUES_MAX 1024

struct params {
	char name[PATH_MAX];
	const struct spdk_json_val *ops;
	const struct spdk_json_val *key;
	enum encoding encoding;
	uint64_t limit;
	bool nosync;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct param table[] = {
		PARAM(struct params, name, NAME),
		PARAM(struct params, ops, ARRAY),
		PARAM(struct params, key, STRING),
		PARAM(struct params, encoding, ENCODING),
		PARAM(struct params, limit, UINT64),
		PARAM(struct params, nosync, BOOL),
		{},
	};
	static struct spdk_json_val values[VALUES_MAX];
	struct rpc_batch *batch = rpc_batch_create(
		&(struct lwckv_store_info){.max_value_bytes = 100, .max_batch_bytes = 200});
	uint8_t *text = malloc(size + 1);
	struct params params = {};
	struct rpc_error error;

	if (text == NULL || batch == NULL || utf8_prefix(data, size) > size) {
		abort();
	}
	memcpy(text, data, size);

	ssize_t count = spdk_json_parse(text, size, values, VALUES_MAX, NULL,
					SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);

	if (count > 0 && count <= VALUES_MAX &&
	    params_decode(values, table, &params, &error) == 0) {
		if (params.key != NULL) {
			rpc_batch_add(batch, params.encoding, LWCKV_BATCH_PUT,
				      &(struct rpc_op){.key = params.key, .value = params.key},
				      &error);
		}
		if (params.ops != NULL) {
			rpc_batch_add_ops(batch, params.encoding, params.ops, true, &error);
		}
	}
	rpc_batch_free(batch);
	free(text);
	return 0;
}
