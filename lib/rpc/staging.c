/* SPDX-License-Identifier: BSD-3-Clause */

/* Staged batches, for what does not fit in SPDK's 32 KiB request: open, add, commit. */

#include "rpc/batch.h"

#include "spdk/env.h"
#include "spdk/thread.h"

#define STAGED_MAX 64U
#define STAGED_IDLE_SECONDS 60U
/* When all are taken, one that is idle for this long makes way. */
#define STAGED_YIELD_SECONDS 5U
#define STAGED_SWEEP_US 1000000U

struct staged {
	/* 0 if the slot is free. */
	uint64_t id;
	char store[LWCKV_NAME_BYTES_MAX + 1];
	uint64_t used_ticks;
	struct rpc_batch *batch;
	/* A failed add spoils the batch, so that a commit that is already on its way writes no part
	 * of it. */
	int rc;
	struct rpc_error error;
};

struct staging_params {
	char name[PATH_MAX];
	uint64_t batch;
	const struct spdk_json_val *ops;
	enum encoding encoding;
	bool nosync;
	bool use_reserve;
	bool explain;
};

#define STAGING_PARAMS \
	PARAM_REQUIRED(struct staging_params, name, NAME), \
		PARAM_REQUIRED(struct staging_params, batch, UINT64)

static struct staged g_staged[STAGED_MAX];
static struct spdk_poller *g_sweeper;
static uint64_t g_last_id;

static void
staged_free(struct staged *staged)
{
	rpc_batch_free(staged->batch);
	*staged = (struct staged){};
}

static void
staging_drop_idle(uint64_t seconds)
{
	for (struct staged *staged = g_staged; staged < g_staged + STAGED_MAX; staged++) {
		if (staged->id != 0 &&
		    spdk_get_ticks() - staged->used_ticks > seconds * spdk_get_ticks_hz()) {
			staged_free(staged);
		}
	}
}

static int
staging_sweep(void *arg)
{
	staging_drop_idle(STAGED_IDLE_SECONDS);
	return SPDK_POLLER_IDLE;
}

void
rpc_staging_fini(void)
{
	spdk_poller_unregister(&g_sweeper);
	for (struct staged *staged = g_staged; staged < g_staged + STAGED_MAX; staged++) {
		staged_free(staged);
	}
}

static struct staged *
staging_by_id(uint64_t id)
{
	for (struct staged *staged = g_staged; staged < g_staged + STAGED_MAX; staged++) {
		if (staged->id == id) {
			return staged;
		}
	}
	return NULL;
}

static int
staging_find(const struct staging_params *params, struct staged **staged, struct rpc_error *error)
{
	*staged = staging_by_id(params->batch);
	if (*staged == NULL || strcmp((*staged)->store, params->name) != 0) {
		return rpc_fail(error, -EINVAL,
				"there is no such staged batch: one ends at its commit, or after "
				"%u idle seconds",
				STAGED_IDLE_SECONDS);
	}
	(*staged)->used_ticks = spdk_get_ticks();
	return 0;
}

/* Spoils the batch that a failed request names, whatever else is wrong with the request. */
static void
staging_spoil(const struct spdk_json_val *json, int rc, const struct rpc_error *error)
{
	static const struct spdk_json_object_decoder decoder = {"batch", 0,
								spdk_json_decode_uint64};
	uint64_t id = 0;

	spdk_json_decode_object_relaxed(json, &decoder, 1, &id);

	struct staged *staged = id != 0 ? staging_by_id(id) : NULL;

	if (staged != NULL) {
		staged->rc = rc;
		staged->error = *error;
	}
}

static int
rpc_open_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	static const struct param table[] = {PARAM_REQUIRED(struct staging_params, name, NAME), {}};
	struct staged *staged = staging_by_id(0);
	struct staging_params params;
	struct lwckv_store_info info;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_serving(params.name, &store, &info, error)) != 0) {
		return rc;
	}
	if (staged == NULL) {
		staging_drop_idle(STAGED_YIELD_SECONDS);
		staged = staging_by_id(0);
	}
	if (staged == NULL || (staged->batch = rpc_batch_create(&info)) == NULL) {
		return rpc_fail(error, -ENOMEM, "at most %u batches are staged at a time: retry",
				STAGED_MAX);
	}
	if (g_sweeper == NULL) {
		g_sweeper = SPDK_POLLER_REGISTER(staging_sweep, NULL, STAGED_SWEEP_US);
		/* An id from before a restart must not name another client's batch. */
		g_last_id = (uint64_t)time(NULL) << 20;
	}
	staged->id = ++g_last_id;
	staged->used_ticks = spdk_get_ticks();
	snprintf(staged->store, sizeof(staged->store), "%s", info.name);
	rpc_send_number(request, "batch", staged->id);
	return 0;
}
RPC_METHOD(open_batch)

static int
rpc_add_to_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	static const struct param table[] = {
		STAGING_PARAMS,
		PARAM_REQUIRED(struct staging_params, ops, ARRAY),
		PARAM(struct staging_params, encoding, ENCODING),
		{},
	};
	struct staging_params params = {};
	struct staged *staged;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = staging_find(&params, &staged, error)) == 0) {
		rc = staged->rc != 0 ? rpc_fail(error, staged->rc, "%s", staged->error.message)
				     : rpc_batch_add_ops(staged->batch, params.encoding, params.ops,
							 true, error);
	}
	if (rc == 0) {
		rpc_send_true(request, 0);
	} else {
		staging_spoil(json, rc, error);
	}
	return rc;
}
RPC_METHOD(add_to_batch)

static int
rpc_commit_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		 struct rpc_error *error)
{
	static const struct param table[] = {
		STAGING_PARAMS,
		PARAM(struct staging_params, nosync, BOOL),
		PARAM(struct staging_params, use_reserve, BOOL),
		PARAM(struct staging_params, explain, BOOL),
		{},
	};
	struct staging_params params = {};
	struct lwckv_store *store;
	struct staged *staged;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = staging_find(&params, &staged, error)) != 0) {
		return rc;
	}
	if (staged->rc != 0) {
		rc = rpc_fail(error, staged->rc, "%s", staged->error.message);
	} else if ((rc = rpc_find_store(params.name, &store, error)) == 0) {
		rc = rpc_batch_submit(staged->batch, store,
				      &(struct rpc_commit){params.nosync, params.use_reserve,
							   params.explain, true},
				      request, error);
		staged->batch = NULL;
	}
	staged_free(staged);
	return rc;
}
RPC_METHOD(commit_batch)

static int
rpc_abort_batch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		struct rpc_error *error)
{
	static const struct param table[] = {STAGING_PARAMS, {}};
	struct staging_params params;
	struct staged *staged;
	int rc = params_decode(json, table, &params, error);

	if (rc == 0 && (rc = staging_find(&params, &staged, error)) == 0) {
		staged_free(staged);
		rpc_send_true(request, 0);
	}
	return rc;
}
RPC_METHOD(abort_batch)
