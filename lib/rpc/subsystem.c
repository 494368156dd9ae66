/* SPDX-License-Identifier: BSD-3-Clause */

/* The SPDK subsystem: saves the open stores in the configuration, and closes them at shutdown. */

#include "resp/resp.h"
#include "rpc/drives.h"
#include "rpc/method.h"
#include "rpc/server.h"

#include "spdk/log.h"
#include "spdk/thread.h"
#include "spdk/version.h"

#if SPDK_VERSION >= SPDK_VERSION_NUM(26, 5, 0)
#include "spdk/init.h"
#else
#include "spdk_internal/init.h"
#endif

static struct spdk_poller *g_closer;

static void
subsystem_init(void)
{
	if (!rpc_server_is_ours()) {
		SPDK_WARNLOG("this program has SPDK's JSON-RPC server, which a client can exhaust: "
			     "link -lspdk_jsonrpc after lwckv, and outside --whole-archive\n");
	}
	spdk_subsystem_init_next(0);
}

static void
subsystem_closed(void *arg, int rc)
{
	if (rc != 0) {
		SPDK_ERRLOG("%s\n", lwckv_last_error());
	}
}

/* Polls, since some stores may already be closing for somebody else. */
static int
subsystem_close_stores(void *arg)
{
	struct lwckv_store *store = lwckv_next_store(NULL);

	if (store == NULL && resp_has_ended()) {
		spdk_poller_unregister(&g_closer);
		rpc_staging_fini();
		rpc_jobs_fini();
		drives_fini();
		spdk_subsystem_fini_next();
	}
	for (; store != NULL; store = lwckv_next_store(store)) {
		struct lwckv_store_info info;

		lwckv_get_info(store, &info, sizeof(info));
		if (info.state != LWCKV_STATE_CLOSING) {
			subsystem_closed(NULL,
					 lwckv_close_store(store, NULL, subsystem_closed, NULL));
		}
	}
	return SPDK_POLLER_BUSY;
}

static void
subsystem_fini(void)
{
	for (struct resp_listener *listener; (listener = resp_next(NULL)) != NULL;) {
		resp_stop(listener);
	}
	g_closer = SPDK_POLLER_REGISTER(subsystem_close_stores, NULL, 1000);
}

/* Always an open, and never a create: a saved configuration must not be able to erase anything. */
static void
subsystem_write_config(struct spdk_json_write_ctx *w)
{
	spdk_json_write_array_begin(w);
	drives_write_config(w);
	for (struct lwckv_store *store = NULL; (store = lwckv_next_store(store)) != NULL;) {
		struct lwckv_store_info info;

		lwckv_get_info(store, &info, sizeof(info));
		/* A replica is opened by its node. */
		if (info.state == LWCKV_STATE_CLOSING || resp_is_replica(info.name)) {
			continue;
		}
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "method", "lwckv_open_store");
		spdk_json_write_named_object_begin(w, "params");
		spdk_json_write_named_string(w, "name", info.name);
		rpc_write_if_given(w, "bdev_name", info.bdev_name);
		rpc_write_if_given(w, "pm_path", info.pm_path);
		rpc_write_if_given(w, "log_bdev_name", info.log_bdev_name);
		rpc_write_if_given(w, "capacity_bdev_name", info.capacity_bdev_name);
		rpc_write_if_given(w, "core_mask", info.core_mask);
		rpc_write_if_given(w, "uuid", info.uuid);
		if (info.memory_ceiling_bytes != 0) {
			spdk_json_write_named_uint64(
				w, "memory_mb", (info.memory_ceiling_bytes + (1U << 20) - 1) >> 20);
		}
		if (info.emulate_pm) {
			spdk_json_write_named_bool(w, "emulate_pm", true);
		}
		if (info.read_only) {
			spdk_json_write_named_bool(w, "read_only", true);
		}
		spdk_json_write_named_bool(w, "wait", false);
		spdk_json_write_object_end(w);
		spdk_json_write_object_end(w);
		rpc_listeners_write_config(w, info.name);
	}
	spdk_json_write_array_end(w);
}

static struct spdk_subsystem g_subsystem_lwckv = {
	.name = "lwckv",
	.init = subsystem_init,
	.fini = subsystem_fini,
	.write_config_json = subsystem_write_config,
};

SPDK_SUBSYSTEM_REGISTER(g_subsystem_lwckv)
SPDK_SUBSYSTEM_DEPEND(lwckv, bdev)
