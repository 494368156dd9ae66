/* SPDX-License-Identifier: BSD-3-Clause */

/* Verify and compact, and the list in which they can be followed and cancelled. */

#include "rpc/range.h"
#include "rpc/server.h"

#include "spdk/queue.h"

#define VERIFY_RANGES_MAX 1000U
#define VERIFY_KEYS_BYTES (1U << 20)
/* Of a daemon: those that run, and the background ones that have ended and are still listed. */
#define JOBS_RUNNING_MAX 64U
#define JOBS_ENDED_MAX 16U

struct rpc_job {
	TAILQ_ENTRY(rpc_job) link;
	uint64_t id;
	char store[LWCKV_NAME_BYTES_MAX + 1];
	char uuid[40];
	bool verifies;
	/* NULL in the background. */
	struct spdk_jsonrpc_request *request;
	enum encoding encoding;
	struct rpc_range range;
	struct lwckv_job progress;
	bool ended;
	int rc;
	struct rpc_error error;
	struct lwckv_result result;
	struct lwckv_range ranges[VERIFY_RANGES_MAX];
	uint8_t keys[];
};

static TAILQ_HEAD(, rpc_job) g_jobs = TAILQ_HEAD_INITIALIZER(g_jobs);
static uint64_t g_last_id;
static uint32_t g_running;
static uint32_t g_ended;

static void
rpc_job_free(struct rpc_job *job)
{
	TAILQ_REMOVE(&g_jobs, job, link);
	rpc_range_fini(&job->range);
	free(job);
}

static void
rpc_jobs_forget(uint32_t kept)
{
	struct rpc_job *job, *next;

	TAILQ_FOREACH_SAFE(job, &g_jobs, link, next) {
		if (job->ended && g_ended > kept) {
			rpc_job_free(job);
			g_ended--;
		}
	}
}

void
rpc_jobs_fini(void)
{
	rpc_jobs_forget(0);
}

static void
rpc_write_findings(struct spdk_json_write_ctx *w, const struct rpc_job *job)
{
	spdk_json_write_named_array_begin(w, "errors");
	for (uint32_t i = 0; i < job->result.count; i++) {
		rpc_write_range(w, job->encoding, &job->ranges[i]);
	}
	spdk_json_write_array_end(w);
	if (job->result.more) {
		spdk_json_write_named_bool(w, "more", true);
	}
}

static void
rpc_job_done(void *arg, int rc, const struct lwckv_result *result)
{
	struct rpc_job *job = arg;

	g_running--;
	job->ended = true;
	job->rc = rc;
	job->result = *result;
	rpc_error_set(&job->error, "%s", rc != 0 ? lwckv_last_error() : "");
	if (job->request == NULL) {
		g_ended++;
		rpc_jobs_forget(JOBS_ENDED_MAX);
		return;
	}
	if (rc != 0 || !job->verifies) {
		rpc_send_version(job->request, rc, result);
	} else {
		struct spdk_json_write_ctx *w = rpc_begin_object(job->request);

		rpc_write_findings(w, job);
		rpc_end_object(job->request, w);
	}
	rpc_job_free(job);
}

static int
rpc_job_submit(struct rpc_job *job, struct lwckv_store *store, struct rpc_error *error)
{
	struct lwckv_channel *channel = lwckv_get_channel(store);
	const struct lwckv_scan_opts *opts = &job->range.opts;

	job->range.opts.job = &job->progress;

	int rc = rpc_called(job->verifies ? lwckv_verify(channel, job->ranges, VERIFY_RANGES_MAX,
							 job->keys, VERIFY_KEYS_BYTES, opts,
							 rpc_job_done, job)
					  : lwckv_compact(channel, opts, rpc_job_done, job),
			    error);

	lwckv_put_channel(channel);
	return rc;
}

/* Nobody would hear what such a verify finds. */
static void
rpc_jobs_cancel_orphans(void)
{
	struct rpc_job *job;

	TAILQ_FOREACH(job, &g_jobs, link) {
		if (job->verifies && job->request != NULL && rpc_server_is_ours() &&
		    (job->request->conn == NULL || job->request->conn->fd < 0)) {
			lwckv_job_cancel(&job->progress);
		}
	}
}

static int
rpc_start_job(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json, bool verifies,
	      struct rpc_error *error)
{
	static const struct param table[] = {
		RANGE_PARAMS, PARAM(struct range_params, background, BOOL), {}};
	struct range_params params = {};
	struct lwckv_store_info info;
	struct lwckv_store *store;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_serving(params.name, &store, &info, error)) != 0) {
		return rc;
	}
	rpc_jobs_cancel_orphans();

	struct rpc_job *job = g_running < JOBS_RUNNING_MAX
				      ? calloc(1, sizeof(*job) + (verifies ? VERIFY_KEYS_BYTES : 0))
				      : NULL;

	if (job == NULL) {
		return rpc_fail(error, -ENOMEM, "at most %u jobs run at a time: retry",
				JOBS_RUNNING_MAX);
	}
	TAILQ_INSERT_TAIL(&g_jobs, job, link);
	snprintf(job->store, sizeof(job->store), "%s", info.name);
	snprintf(job->uuid, sizeof(job->uuid), "%s", info.uuid);
	job->verifies = verifies;
	job->request = params.background ? NULL : request;
	job->encoding = params.encoding;
	if ((rc = rpc_range_decode(&job->range, &params, error)) != 0 ||
	    (rc = rpc_job_submit(job, store, error)) != 0) {
		rpc_job_free(job);
		return rc;
	}
	job->id = ++g_last_id;
	g_running++;
	if (params.background) {
		rpc_send_number(request, "job", job->id);
	}
	return 0;
}

static int
rpc_verify(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	   struct rpc_error *error)
{
	return rpc_start_job(request, json, true, error);
}
RPC_METHOD(verify)

static int
rpc_compact(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	    struct rpc_error *error)
{
	return rpc_start_job(request, json, false, error);
}
RPC_METHOD(compact)

/* Another store may have had the name before. */
static bool
rpc_job_is_of(const struct rpc_job *job, struct lwckv_store *store)
{
	struct lwckv_store_info info;

	lwckv_get_info(store, &info, sizeof(info));
	return strcmp(job->store, info.name) == 0 && strcmp(job->uuid, info.uuid) == 0;
}

static void
rpc_write_job(struct spdk_json_write_ctx *w, const struct rpc_job *job)
{
	bool done = job->ended && job->rc == 0;

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "job", job->id);
	spdk_json_write_named_string(w, "kind", job->verifies ? "verify" : "compact");
	spdk_json_write_named_string(w, "state",
				     !job->ended	     ? "running"
				     : done		     ? "done"
				     : job->rc == -ECANCELED ? "cancelled"
							     : "failed");
	spdk_json_write_named_uint32(w, "percent", done ? 100 : lwckv_job_percent(&job->progress));
	if (job->rc != 0 && job->rc != -ECANCELED) {
		rpc_write_message(w, "error", job->error.message);
	}
	if (job->ended && job->verifies) {
		spdk_json_write_named_string(w, "encoding", encoding_name(job->encoding));
		rpc_write_findings(w, job);
	}
	spdk_json_write_object_end(w);
}

static int
rpc_get_jobs(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	     struct rpc_error *error)
{
	struct lwckv_store *store;
	const struct rpc_job *job;
	int rc = rpc_named_store(json, &store, error);

	if (rc != 0) {
		return rc;
	}

	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_array_begin(w);
	TAILQ_FOREACH(job, &g_jobs, link) {
		if (rpc_job_is_of(job, store)) {
			rpc_write_job(w, job);
		}
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(request, w);
	return 0;
}
RPC_METHOD(get_jobs)

static int
rpc_cancel_job(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	       struct rpc_error *error)
{
	struct job_params {
		char name[PATH_MAX];
		uint64_t job;
	} params;
	static const struct param table[] = {PARAM_REQUIRED(struct job_params, name, NAME),
					     PARAM_REQUIRED(struct job_params, job, UINT64),
					     {}};
	struct lwckv_store *store;
	struct rpc_job *job;
	int rc = params_decode(json, table, &params, error);

	if (rc != 0 || (rc = rpc_find_store(params.name, &store, error)) != 0) {
		return rc;
	}
	TAILQ_FOREACH(job, &g_jobs, link) {
		if (job->id == params.job && rpc_job_is_of(job, store)) {
			lwckv_job_cancel(&job->progress);
			rpc_send_true(request, 0);
			return 0;
		}
	}
	return rpc_fail(error, -EINVAL, "there is no job %" PRIu64 ": lwckv_get_jobs lists them",
			params.job);
}
RPC_METHOD(cancel_job)
