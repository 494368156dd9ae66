/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/drives.h"

#include "spdk/bdev.h"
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
};

struct drive_call {
	TAILQ_ENTRY(drive_call) link;
	const struct drive_kind *kind;
	char *name;
	char *base;
	/* As JSON. NULL if it is a delete. */
	char *params;
	bool configured;
	/* The drive had a bdev before the call. */
	bool existed;
	/* Its module saves it, present or not. */
	bool optional;
	/* The operator has deleted it, so it is kept only while a store names it. */
	bool deleted;
	bool needed;
};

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

	struct spdk_json_write_ctx *w = spdk_json_write_begin(drive_append_params, call, 0);

	if (w == NULL) {
		return false;
	}
	spdk_json_write_val(w, params);
	return spdk_json_write_end(w) == 0;
}

struct drive_call *
drives_begin_call(const struct spdk_json_val *method, const struct spdk_json_val *params,
		  bool configured)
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
	call->configured = configured;
	call->existed = drive_exists(call);
	return call;
}

bool
drives_deletes_missing(const struct drive_call *call)
{
	return call != NULL && call->params == NULL && !call->existed && drive_is_known(call);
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

void
drives_write_config(struct spdk_json_write_ctx *w)
{
	const struct drive_call *drive;

	drives_prune(NULL);
	TAILQ_FOREACH(drive, &g_drives, link) {
		if (drive_exists(drive)) {
			continue;
		}
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "method", "bdev_try_create");
		spdk_json_write_named_object_begin(w, "params");
		spdk_json_write_named_string(w, "method", drive->kind->create);
		spdk_json_write_name(w, "params");
		spdk_json_write_val_raw(w, drive->params, strlen(drive->params));
		spdk_json_write_object_end(w);
		spdk_json_write_object_end(w);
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
}

static int
drives_capture(const struct spdk_json_val *value, void *out)
{
	*(const struct spdk_json_val **)out = value;
	return 0;
}

static int
drives_try_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
		  struct rpc_error *error)
{
	struct try_params {
		const struct spdk_json_val *method;
		const struct spdk_json_val *params;
	} params;
	static const struct spdk_json_object_decoder decoders[] = {
		{"method", offsetof(struct try_params, method), drives_capture},
		{"params", offsetof(struct try_params, params), drives_capture},
	};
	bool known = false;

	if (spdk_json_decode_object(json, decoders, SPDK_COUNTOF(decoders), &params) != 0 ||
	    params.params->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
		return rpc_fail(error, -EINVAL, "the parameters are method, and its params");
	}
	for (size_t i = 0; i < SPDK_COUNTOF(g_kinds); i++) {
		known |= spdk_json_strequal(params.method, g_kinds[i].create);
	}
	if (!known) {
		return rpc_fail(
			error, -EINVAL,
			"method must make an aio, uring, zbd, nvme, zone_block or delay bdev");
	}
	if (!rpc_server_is_ours()) {
		return rpc_fail(error, -ENOTSUP,
				"this program has SPDK's JSON-RPC server: call the method itself");
	}
	rpc_request_try(request, params.method, params.params);
	return 0;
}

static void
rpc_bdev_try_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	rpc_run(drives_try_create, request, params);
}
SPDK_RPC_REGISTER("bdev_try_create", rpc_bdev_try_create, SPDK_RPC_RUNTIME)
