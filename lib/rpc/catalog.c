/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods for a store's prefixes and bookmarks. */

#include "rpc/range.h"

struct catalog_params {
	char name[PATH_MAX];
	enum encoding encoding;
	const struct spdk_json_val *prefix;
	uint64_t quota_bytes;
	uint64_t default_ttl_ms;
	uint64_t snapshot;
	uint64_t version;
	uint64_t since;
};

#define CATALOG_NAME PARAM_REQUIRED(struct catalog_params, name, NAME)
#define CATALOG_ENCODING PARAM(struct catalog_params, encoding, ENCODING)

/* Decodes the parameters, and makes room for what the call gives. */
static int
catalog_begin(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      const struct param *table, struct catalog_params *params, size_t bytes,
	      struct rpc_list **list, struct rpc_error *error)
{
	struct lwckv_store *store;

	*params = (struct catalog_params){};

	int rc = params_decode(json, table, params, error);

	if (rc == 0 && (rc = rpc_find_store(params->name, &store, error)) == 0 &&
	    (rc = rpc_list_create(request, store, bytes, list, error)) == 0) {
		(*list)->encoding = params->encoding;
	}
	return rc;
}

static void
catalog_changed(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;

	rpc_send_true(list->request, rc);
	rpc_list_end(list, NULL);
}

struct catalog_prefix {
	struct lwckv_prefix policy;
	uint8_t key[LWCKV_KEY_BYTES_MAX];
};

static int
rpc_set_prefix(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	static const struct param table[] = {
		CATALOG_NAME,
		CATALOG_ENCODING,
		PARAM_REQUIRED(struct catalog_params, prefix, STRING),
		PARAM(struct catalog_params, quota_bytes, UINT64),
		PARAM(struct catalog_params, default_ttl_ms, UINT64),
		{},
	};
	struct catalog_params params;
	struct bytes key = {};
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params, sizeof(struct catalog_prefix), &list,
			       error);

	if (rc != 0) {
		return rc;
	}

	struct catalog_prefix *prefix = (void *)list->items;

	rc = encoding_decode(params.encoding, params.prefix, "prefix", &key, error);
	if (rc == 0 && key.len > sizeof(prefix->key)) {
		rc = rpc_fail(error, -E2BIG, "the prefix is over %u bytes", LWCKV_KEY_BYTES_MAX);
	}
	if (rc != 0) {
		rpc_list_end(list, NULL);
	} else {
		prefix->policy = (struct lwckv_prefix){prefix->key, key.len, params.quota_bytes,
						       params.default_ttl_ms};
		if (key.len > 0) {
			memcpy(prefix->key, key.data, key.len);
		}
		rc = rpc_list_called(
			list,
			lwckv_set_prefix(list->channel, &prefix->policy, catalog_changed, list),
			error);
	}
	free(key.data);
	return rc;
}
RPC_METHOD(set_prefix)

struct catalog_prefixes {
	struct lwckv_prefix policies[LWCKV_PREFIXES_MAX];
	uint8_t keys[LWCKV_PREFIXES_BYTES];
	char scratch[2 * LWCKV_KEY_BYTES_MAX + 8];
};

static void
catalog_prefixes_listed(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;
	struct catalog_prefixes *all = (void *)list->items;
	struct spdk_json_write_ctx *w = rpc_list_begin(list, rc);

	for (uint32_t i = 0; w != NULL && i < result->count; i++) {
		const struct lwckv_prefix *policy = &all->policies[i];
		bool carried =
			encoding_can_carry(list->encoding, policy->prefix, policy->prefix_len);

		spdk_json_write_object_begin(w);
		encoding_write(w, "prefix", carried ? list->encoding : ENCODING_BASE64,
			       policy->prefix, policy->prefix_len, all->scratch);
		rpc_write_if_given(w, "encoding", carried ? "" : "base64");
		rpc_write_if_set(w, "quota_bytes", policy->quota_bytes);
		rpc_write_if_set(w, "default_ttl_ms", policy->default_ttl_ms);
		spdk_json_write_object_end(w);
	}
	rpc_list_end(list, w);
}

static int
rpc_get_prefixes(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	static const struct param table[] = {CATALOG_NAME, CATALOG_ENCODING, {}};
	struct catalog_params params;
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params, sizeof(struct catalog_prefixes),
			       &list, error);

	if (rc != 0) {
		return rc;
	}

	struct catalog_prefixes *all = (void *)list->items;

	return rpc_list_called(list,
			       lwckv_get_prefixes(list->channel, all->policies, LWCKV_PREFIXES_MAX,
						  all->keys, sizeof(all->keys),
						  catalog_prefixes_listed, list),
			       error);
}
RPC_METHOD(get_prefixes)

static void
catalog_bookmarked(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;

	rpc_send_version(list->request, rc, result);
	rpc_list_end(list, NULL);
}

static int
rpc_create_bookmark(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		    struct rpc_error *error)
{
	static const struct param table[] = {
		CATALOG_NAME, PARAM_REQUIRED(struct catalog_params, snapshot, UINT64), {}};
	struct catalog_params params;
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params, 0, &list, error);

	return rc != 0 ? rc
		       : rpc_list_called(list,
					 lwckv_create_bookmark(list->channel, params.snapshot,
							       catalog_bookmarked, list),
					 error);
}
RPC_METHOD(create_bookmark)

static int
rpc_drop_bookmark(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		  struct rpc_error *error)
{
	static const struct param table[] = {
		CATALOG_NAME, PARAM_REQUIRED(struct catalog_params, version, UINT64), {}};
	struct catalog_params params;
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params, 0, &list, error);

	return rc != 0 ? rc
		       : rpc_list_called(list,
					 lwckv_drop_bookmark(list->channel, params.version,
							     catalog_changed, list),
					 error);
}
RPC_METHOD(drop_bookmark)

static void
catalog_bookmarks_listed(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;
	struct spdk_json_write_ctx *w = rpc_list_begin(list, rc);

	for (uint32_t i = 0; w != NULL && i < result->count; i++) {
		spdk_json_write_uint64(w, list->items[i]);
	}
	rpc_list_end(list, w);
}

static int
rpc_get_bookmarks(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		  struct rpc_error *error)
{
	static const struct param table[] = {CATALOG_NAME, {}};
	struct catalog_params params;
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params,
			       LWCKV_BOOKMARKS_MAX * sizeof(uint64_t), &list, error);

	return rc != 0 ? rc
		       : rpc_list_called(list,
					 lwckv_get_bookmarks(list->channel, list->items,
							     catalog_bookmarks_listed, list),
					 error);
}
RPC_METHOD(get_bookmarks)

struct catalog_ranges {
	struct lwckv_range ranges[LWCKV_DELETED_RANGES_MAX];
	uint8_t keys[LWCKV_DELETED_RANGES_BYTES];
};

static void
catalog_ranges_listed(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_list *list = arg;
	const struct catalog_ranges *all = (const void *)list->items;
	struct spdk_json_write_ctx *w = rpc_list_begin(list, rc);

	for (uint32_t i = 0; w != NULL && i < result->count; i++) {
		rpc_write_range(w, list->encoding, &all->ranges[i]);
	}
	rpc_list_end(list, w);
}

static int
rpc_get_deleted_ranges(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		       struct rpc_error *error)
{
	static const struct param table[] = {CATALOG_NAME,
					     CATALOG_ENCODING,
					     PARAM_REQUIRED(struct catalog_params, since, UINT64),
					     {}};
	struct catalog_params params;
	struct rpc_list *list;
	int rc = catalog_begin(request, json, table, &params, sizeof(struct catalog_ranges), &list,
			       error);

	if (rc != 0) {
		return rc;
	}

	struct catalog_ranges *all = (void *)list->items;

	return rpc_list_called(list,
			       lwckv_get_deleted_ranges(list->channel, params.since, all->ranges,
							LWCKV_DELETED_RANGES_MAX, all->keys,
							sizeof(all->keys), catalog_ranges_listed,
							list),
			       error);
}
RPC_METHOD(get_deleted_ranges)
