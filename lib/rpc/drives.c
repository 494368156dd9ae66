/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/drives.h"

#include "spdk/bdev.h"
#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/util.h"

#include "rpc/method.h"
#include "rpc/server.h"

struct drive_kind {
	const char *create;
	const char *delete;
	/* The parameter that names the bdev beneath it, if it has one. */
	const char *base;
	/* Its bdevs are NAMEn1, NAMEn2 and so on. */
	bool controller;
};

static const struct drive_kind g_kinds[] = {
	{"bdev_aio_create", "bdev_aio_delete"},
	{"bdev_uring_create", "bdev_uring_delete"},
	{"bdev_zbd_create", "bdev_zbd_delete"},
	{"bdev_nvme_attach_controller", "bdev_nvme_detach_controller", .controller = true},
	{"bdev_zone_block_create", "bdev_zone_block_delete", "base_bdev"},
	{"bdev_delay_create", "bdev_delay_delete", "base_bdev_name"},
	{"bdev_crypto_create", "bdev_crypto_delete", "base_bdev_name"},
};

struct drive_call {
	TAILQ_ENTRY(drive_call) link;
	const struct drive_kind *kind;
	char *name;
	char *base;
	/* As JSON. NULL if it is a delete. */
	char *params;
	/* It comes from a configuration, so it is remembered even if it fails. */
	bool configured;
	bool may_be_missing;
	/* The drive had a bdev before the call. */
	bool existed;
	/* Its module saves it, present or not. */
	bool optional;
	/* The operator has deleted it, so it is kept only while a store names it. */
	bool deleted;
	bool needed;
};

/* It holds for one client process, so an operator's later call still gets its error. */
struct allowance {
	struct allowance *next;
	pid_t client;
	char name[];
};

static struct allowance *g_allowances;

/* The creates, oldest first. An NVMe drive has one for each of its paths. */
static TAILQ_HEAD(, drive_call) g_drives = TAILQ_HEAD_INITIALIZER(g_drives);

void
drives_free_call(struct drive_call *call)
{
	if (call != NULL) {
		free(call->name);
		free(call->base);
		free(call->params);
		free(call);
	}
}

static bool
drive_gives(const struct drive_call *drive, const char *bdev_name)
{
	size_t len = strlen(drive->name);

	if (bdev_name == NULL || strncmp(bdev_name, drive->name, len) != 0) {
		return false;
	}

	const char *rest = bdev_name + len;

	return drive->kind->controller ? rest[0] == 'n' && rest[1] != '\0' &&
						 rest[1 + strspn(rest + 1, "0123456789")] == '\0'
				       : rest[0] == '\0';
}

static bool
drive_exists(const struct drive_call *drive)
{
	struct spdk_bdev *bdev = spdk_bdev_first();

	while (bdev != NULL && !drive_gives(drive, spdk_bdev_get_name(bdev))) {
		bdev = spdk_bdev_next(bdev);
	}
	return bdev != NULL;
}

static bool
drive_is_same(const struct drive_call *a, const struct drive_call *b)
{
	return a->kind->controller == b->kind->controller && strcmp(a->name, b->name) == 0;
}

static bool
drive_is_known(const struct drive_call *call)
{
	const struct drive_call *drive = TAILQ_FIRST(&g_drives);

	while (drive != NULL && (!drive_is_same(drive, call) || drive->deleted)) {
		drive = TAILQ_NEXT(drive, link);
	}
	return drive != NULL;
}

static bool
drive_is_repeat(const struct drive_call *call)
{
	const struct drive_call *drive = TAILQ_FIRST(&g_drives);

	while (drive != NULL &&
	       (drive->kind != call->kind || strcmp(drive->params, call->params) != 0)) {
		drive = TAILQ_NEXT(drive, link);
	}
	return drive != NULL;
}

/* Marks the drives that give this bdev, and those beneath them. */
static void
drives_need(const char *bdev_name)
{
	while (bdev_name != NULL) {
		const char *base = NULL;
		struct drive_call *drive;

		TAILQ_FOREACH(drive, &g_drives, link) {
			if (!drive->needed && drive_gives(drive, bdev_name)) {
				drive->needed = true;
				base = drive->base;
			}
		}
		bdev_name = base;
	}
}

/* Forgets the deleted drives that no store names, and all that `replacement` makes anew. */
static void
drives_prune(const struct drive_call *replacement)
{
	struct drive_call *drive, *next;

	for (struct lwckv_store *store = NULL; (store = lwckv_next_store(store)) != NULL;) {
		struct lwckv_store_info info;

		lwckv_get_info(store, &info, sizeof(info));
		drives_need(info.bdev_name);
		drives_need(info.capacity_bdev_name);
		drives_need(info.log_bdev_name);
	}
	TAILQ_FOREACH_SAFE(drive, &g_drives, link, next) {
		bool keep = drive->needed || !drive->deleted;

		drive->needed = false;
		if (!keep || (replacement != NULL && drive_is_same(drive, replacement))) {
			TAILQ_REMOVE(&g_drives, drive, link);
			drives_free_call(drive);
		}
	}
}

static int
drive_append_params(void *arg, const void *data, size_t size)
{
	struct drive_call *call = arg;
	char *longer =
		spdk_sprintf_append_realloc(call->params, "%.*s", (int)size, (const char *)data);

	call->params = longer != NULL ? longer : call->params;
	return longer != NULL ? 0 : -ENOMEM;
}

static bool
drive_decode(struct drive_call *call, const struct spdk_json_val *params, bool creates)
{
	const struct spdk_json_object_decoder decoders[] = {
		{"name", offsetof(struct drive_call, name), spdk_json_decode_string},
		{"optional", offsetof(struct drive_call, optional), spdk_json_decode_bool, true},
		{call->kind->base, offsetof(struct drive_call, base), spdk_json_decode_string,
		 true},
	};

	if (spdk_json_decode_object_relaxed(params, decoders, call->kind->base != NULL ? 3 : 2,
					    call) != 0) {
		return false;
	}
	if (!creates) {
		return true;
	}
	/* A crypto bdev's call may hold its secret, which must not be saved. */
	if (spdk_json_find_string((struct spdk_json_val *)params, "key", NULL, NULL) == 0) {
		return false;
	}

	struct spdk_json_write_ctx *w = spdk_json_write_begin(drive_append_params, call, 0);

	if (w == NULL) {
		return false;
	}
	spdk_json_write_val(w, params);
	return spdk_json_write_end(w) == 0;
}

static struct allowance *
drives_find_allowance(const char *name)
{
	struct allowance *allowance = g_allowances;

	while (allowance != NULL && strcmp(allowance->name, name) != 0) {
		allowance = allowance->next;
	}
	return allowance;
}

struct drive_call *
drives_begin_call(const struct spdk_json_val *method, const struct spdk_json_val *params,
		  pid_t client)
{
	const struct drive_kind *kind = g_kinds, *end = g_kinds + SPDK_COUNTOF(g_kinds);

	while (kind < end && !spdk_json_strequal(method, kind->create) &&
	       !spdk_json_strequal(method, kind->delete)) {
		kind++;
	}

	bool creates = kind < end && spdk_json_strequal(method, kind->create);
	struct drive_call *call =
		kind < end && spdk_rpc_is_method_allowed(creates ? kind->create : kind->delete,
							 spdk_rpc_get_state()) == 0
			? calloc(1, sizeof(*call))
			: NULL;

	if (call == NULL) {
		return NULL;
	}
	call->kind = kind;
	if (!drive_decode(call, params, creates)) {
		drives_free_call(call);
		return NULL;
	}

	const struct allowance *allowance = drives_find_allowance(call->name);

	call->may_be_missing = creates && allowance != NULL && allowance->client == client;
	/* SPDK loads a configuration through a socket, as its own client. */
	call->configured = call->may_be_missing || client == getpid();
	call->existed = drive_exists(call);
	return call;
}

bool
drives_excuse(const struct drive_call *call, const char *error, bool *result)
{
	if (call == NULL) {
		return false;
	}
	*result = call->params == NULL;
	if (call->may_be_missing && !call->existed) {
		SPDK_WARNLOG("going on without drive '%s', since %s failed: %s\n", call->name,
			     call->kind->create, error);
	}
	return call->may_be_missing ||
	       (call->params == NULL && !call->existed && drive_is_known(call));
}

void
drives_end_call(struct drive_call *call, bool succeeded)
{
	struct drive_call *drive;

	if (call == NULL) {
		return;
	}
	if (call->params == NULL && !drive_exists(call)) {
		TAILQ_FOREACH(drive, &g_drives, link) {
			drive->deleted |= drive_is_same(drive, call);
		}
		drives_prune(NULL);
	} else if (call->params != NULL && (succeeded || (call->configured && !call->existed))) {
		bool adds_path = call->kind->controller && drive_is_known(call) &&
				 (call->existed || call->configured);

		drives_prune(adds_path ? NULL : call);
		if (!call->optional && !drive_is_repeat(call)) {
			TAILQ_INSERT_TAIL(&g_drives, call, link);
			return;
		}
	}
	drives_free_call(call);
}

static void
drives_write_call(struct spdk_json_write_ctx *w, const char *method)
{
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "method", method);
	spdk_json_write_name(w, "params");
}

void
drives_write_config(struct spdk_json_write_ctx *w)
{
	const struct drive_call *drive;

	drives_prune(NULL);
	TAILQ_FOREACH(drive, &g_drives, link) {
		drives_write_call(w, "bdev_allow_missing");
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", drive->name);
		spdk_json_write_object_end(w);
		spdk_json_write_object_end(w);
		if (!drive_exists(drive)) {
			drives_write_call(w, drive->kind->create);
			spdk_json_write_val_raw(w, drive->params, strlen(drive->params));
			spdk_json_write_object_end(w);
		}
	}
}

void
drives_fini(void)
{
	struct drive_call *drive, *next;

	TAILQ_FOREACH_SAFE(drive, &g_drives, link, next) {
		drives_free_call(drive);
	}
	TAILQ_INIT(&g_drives);
	while (g_allowances != NULL) {
		struct allowance *allowance = g_allowances;

		g_allowances = allowance->next;
		free(allowance);
	}
}

static int
drives_allow_missing(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		     struct rpc_error *error)
{
	struct allow_params {
		char name[PATH_MAX];
	} params;
	static const struct param table[] = {PARAM_REQUIRED(struct allow_params, name, NAME), {}};
	int rc = params_decode(json, table, &params, error);

	if (rc != 0) {
		return rc;
	}

	struct allowance *allowance = drives_find_allowance(params.name);
	size_t name_bytes = strlen(params.name) + 1;

	if (allowance == NULL) {
		allowance = malloc(sizeof(*allowance) + name_bytes);
		if (allowance == NULL) {
			return rpc_fail(error, -ENOMEM, "the daemon is out of memory");
		}
		memcpy(allowance->name, params.name, name_bytes);
		allowance->next = g_allowances;
		g_allowances = allowance;
	}
	/* SPDK's own server shows us no calls, so there it has no effect. */
	allowance->client = rpc_server_is_ours() ? request->conn->pid : 0;
	rpc_send_true(request, 0);
	return 0;
}

static void
rpc_bdev_allow_missing(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	rpc_run(drives_allow_missing, request, params);
}
SPDK_RPC_REGISTER("bdev_allow_missing", rpc_bdev_allow_missing, SPDK_RPC_STARTUP | SPDK_RPC_RUNTIME)
