/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev module and its two methods. It follows the devices as they go and come back. */

#include "bdev_zbd/disk.h"

#include "spdk/log.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#define ZBD_WATCH_US 500000

enum zbd_state {
	ZBD_ABSENT,
	ZBD_REGISTERED,
	ZBD_LEAVING,
};

/* What the operator has asked for. */
struct zbd_entry {
	struct zbd_disk disk;
	TAILQ_ENTRY(zbd_entry) link;
	char *name;
	/* The entry stays while the device is absent. */
	bool optional;
	enum zbd_state state;
	/* Why it could not be opened the last time, so that this is logged once. */
	int last_rc;
};

static TAILQ_HEAD(, zbd_entry) g_entries = TAILQ_HEAD_INITIALIZER(g_entries);
static struct spdk_poller *g_watcher;
static struct spdk_bdev_module g_zbd_module;

static void
zbd_entry_free(struct zbd_entry *entry)
{
	TAILQ_REMOVE(&g_entries, entry, link);
	free(entry->name);
	free(entry->disk.filename);
	free(entry);
}

static struct zbd_entry *
zbd_entry_find(const char *name)
{
	struct zbd_entry *entry;

	TAILQ_FOREACH(entry, &g_entries, link) {
		if (strcmp(entry->name, name) == 0) {
			break;
		}
	}
	return entry;
}

static void
zbd_detached(void *arg)
{
	struct zbd_entry *entry = arg;

	zbd_disk_close(&entry->disk);
	entry->state = ZBD_ABSENT;
	spdk_bdev_destruct_done(&entry->disk.bdev, 0);
	if (!entry->optional) {
		zbd_entry_free(entry);
	}
}

static int
zbd_destruct(void *arg)
{
	struct zbd_entry *entry = arg;

	entry->state = ZBD_LEAVING;
	zbd_io_detach(&entry->disk, zbd_detached);
	return 1;
}

static int
zbd_dump_info(void *disk, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_object_begin(w, "zbd");
	spdk_json_write_named_string(w, "filename", ((struct zbd_disk *)disk)->filename);
	spdk_json_write_object_end(w);
	return 0;
}

static int
zbd_entry_register(struct zbd_entry *entry, char *message)
{
	static struct spdk_bdev_fn_table functions = {.destruct = zbd_destruct,
						      .dump_info_json = zbd_dump_info};
	struct zbd_disk *disk = &entry->disk;

	disk->bdev = (struct spdk_bdev){.name = entry->name, .module = &g_zbd_module};

	int rc = zbd_disk_open(disk, disk->filename, message);

	if (rc != 0) {
		return rc;
	}
	zbd_io_attach(disk, &functions);
	entry->state = ZBD_REGISTERED;
	rc = spdk_bdev_register(&disk->bdev);
	if (rc != 0) {
		snprintf(message, ZBD_MESSAGE_BYTES, "cannot register the bdev: %s",
			 spdk_strerror(-rc));
		entry->state = ZBD_ABSENT;
		zbd_io_detach(disk, NULL);
		zbd_disk_close(disk);
	}
	return rc;
}

static int
zbd_watch(void *arg)
{
	char message[ZBD_MESSAGE_BYTES];
	struct zbd_entry *entry;

	TAILQ_FOREACH(entry, &g_entries, link) {
		if (entry->state == ZBD_REGISTERED && !zbd_disk_is_present(&entry->disk)) {
			SPDK_ERRLOG("the device of bdev '%s' has gone\n", entry->name);
			entry->state = ZBD_LEAVING;
			spdk_bdev_unregister(&entry->disk.bdev, NULL, NULL);
		} else if (entry->state == ZBD_ABSENT) {
			int rc = zbd_entry_register(entry, message);

			if (rc != 0 && rc != -ENODEV && rc != entry->last_rc) {
				SPDK_ERRLOG("%s\n", message);
			}
			entry->last_rc = rc;
		}
	}
	return SPDK_POLLER_IDLE;
}

static int
zbd_module_init(void)
{
	g_watcher = SPDK_POLLER_REGISTER(zbd_watch, NULL, ZBD_WATCH_US);
	return 0;
}

static void
zbd_module_stop(void)
{
	spdk_poller_unregister(&g_watcher);
}

static void
zbd_module_fini(void)
{
	struct zbd_entry *entry, *next;

	TAILQ_FOREACH_SAFE(entry, &g_entries, link, next) {
		entry->optional = false;
		if (entry->state == ZBD_ABSENT) {
			zbd_entry_free(entry);
		}
	}
}

static int
zbd_task_bytes(void)
{
	return sizeof(struct zbd_task);
}

static int
zbd_write_config(struct spdk_json_write_ctx *w)
{
	const struct zbd_entry *entry;

	TAILQ_FOREACH(entry, &g_entries, link) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "method", "bdev_zbd_create");
		spdk_json_write_named_object_begin(w, "params");
		spdk_json_write_named_string(w, "name", entry->name);
		spdk_json_write_named_string(w, "filename", entry->disk.filename);
		spdk_json_write_named_bool(w, "optional", entry->optional);
		spdk_json_write_object_end(w);
		spdk_json_write_object_end(w);
	}
	return 0;
}

static struct spdk_bdev_module g_zbd_module = {
	.name = "zbd",
	.module_init = zbd_module_init,
	.fini_start = zbd_module_stop,
	.module_fini = zbd_module_fini,
	.get_ctx_size = zbd_task_bytes,
	.config_json = zbd_write_config,
};

SPDK_BDEV_MODULE_REGISTER(zbd, &g_zbd_module)

static const struct spdk_json_object_decoder g_zbd_params[] = {
	{"name", offsetof(struct zbd_entry, name), spdk_json_decode_string},
	{"filename", offsetof(struct zbd_entry, disk.filename), spdk_json_decode_string},
	{"optional", offsetof(struct zbd_entry, optional), spdk_json_decode_bool, true},
};

static int
zbd_create(struct zbd_entry *entry, const struct spdk_json_val *params, char *message)
{
	if (spdk_json_decode_object(params, g_zbd_params, SPDK_COUNTOF(g_zbd_params), entry) != 0 ||
	    entry->name[0] == '\0') {
		snprintf(message, ZBD_MESSAGE_BYTES,
			 "the parameters are name, filename and optional");
		return -EINVAL;
	}
	if (zbd_entry_find(entry->name) != NULL || spdk_bdev_get_by_name(entry->name) != NULL) {
		snprintf(message, ZBD_MESSAGE_BYTES, "there is a bdev of this name already");
		return -EEXIST;
	}

	int rc = zbd_entry_register(entry, message);

	return rc == -ENODEV && entry->optional ? 0 : rc;
}

static void
rpc_bdev_zbd_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	char message[ZBD_MESSAGE_BYTES] = "the daemon is out of memory";
	struct zbd_entry *entry = calloc(1, sizeof(*entry));
	int rc = entry != NULL ? zbd_create(entry, params, message) : -ENOMEM;

	if (entry != NULL) {
		TAILQ_INSERT_TAIL(&g_entries, entry, link);
	}
	if (rc == 0) {
		struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

		spdk_json_write_string(w, entry->name);
		spdk_jsonrpc_end_result(request, w);
		return;
	}
	spdk_jsonrpc_send_error_response(request, rc, message);
	if (entry != NULL) {
		zbd_entry_free(entry);
	}
}
SPDK_RPC_REGISTER("bdev_zbd_create", rpc_bdev_zbd_create, SPDK_RPC_RUNTIME)

static void
zbd_deleted(void *request, int rc)
{
	if (rc == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		spdk_jsonrpc_send_error_response(request, rc, spdk_strerror(-rc));
	}
}

static void
rpc_bdev_zbd_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct zbd_entry named = {};
	int rc = spdk_json_decode_object(params, g_zbd_params, 1, &named);
	struct zbd_entry *entry = rc == 0 ? zbd_entry_find(named.name) : NULL;

	free(named.name);
	if (entry == NULL) {
		spdk_jsonrpc_send_error_response(request, rc != 0 ? -EINVAL : -ENODEV,
						 rc != 0 ? "the one parameter is name"
							 : "there is no such zbd bdev");
		return;
	}
	entry->optional = false;
	if (entry->state == ZBD_REGISTERED) {
		entry->state = ZBD_LEAVING;
		spdk_bdev_unregister(&entry->disk.bdev, zbd_deleted, request);
		return;
	}
	if (entry->state == ZBD_ABSENT) {
		zbd_entry_free(entry);
	}
	zbd_deleted(request, 0);
}
SPDK_RPC_REGISTER("bdev_zbd_delete", rpc_bdev_zbd_delete, SPDK_RPC_RUNTIME)
