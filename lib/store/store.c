/* SPDX-License-Identifier: BSD-3-Clause */

/* The list of stores, their states and their channels. */

#include "store/store.h"

#include "spdk/log.h"

static TAILQ_HEAD(, lwckv_store) g_stores = TAILQ_HEAD_INITIALIZER(g_stores);
static pthread_mutex_t g_stores_lock = PTHREAD_MUTEX_INITIALIZER;

const char *
lwckv_last_error(void)
{
	return cause_get();
}

static void
store_destroy(struct lwckv_store *store)
{
	free((void *)store->opts.name);
	free((void *)store->opts.bdev_name);
	free((void *)store->opts.pm_path);
	free((void *)store->opts.uuid);
	free(store);
}

static int
store_list(struct lwckv_store *store)
{
	struct lwckv_store *other;

	pthread_mutex_lock(&g_stores_lock);
	TAILQ_FOREACH(other, &g_stores, link) {
		if (strcmp(other->opts.name, store->opts.name) == 0) {
			break;
		}
	}
	if (other == NULL) {
		TAILQ_INSERT_TAIL(&g_stores, store, link);
	}
	pthread_mutex_unlock(&g_stores_lock);
	if (other != NULL) {
		return fail(-EBUSY,
			    "a store named '%s' is already open: close it, or use another name",
			    store->opts.name);
	}
	return 0;
}

int
store_alloc(const struct lwckv_store_opts *opts, struct lwckv_store **result)
{
	struct lwckv_store *store = calloc(1, sizeof(*store));

	if (store == NULL) {
		return fail(-ENOMEM, "the process is out of memory");
	}
	store->opts = *opts;
	store->opts.name = strdup(opts->name);
	store->opts.bdev_name = strdup(opts->bdev_name);
	store->opts.pm_path = strdup(opts->pm_path);
	store->opts.uuid = strdup(opts->uuid != NULL ? opts->uuid : "");
	store->thread = spdk_get_thread();
	store->channel.store = store;
	store->state = store->announced_state = LWCKV_STATE_WAITING;
	flow_queue_init(&store->queue);
	STAILQ_INIT(&store->waiting);
	STAILQ_INIT(&store->unsynced);
	STAILQ_INIT(&store->finished);
	store->poller = spdk_poller_register_named(store_poll, store, 0, "lwckv");

	int rc = store->poller && store->opts.name && store->opts.bdev_name &&
				 store->opts.pm_path && store->opts.uuid
			 ? store_list(store)
			 : fail(-ENOMEM, "the process is out of memory");

	if (rc != 0) {
		spdk_poller_unregister(&store->poller);
		store_destroy(store);
		return rc;
	}
	*result = store;
	return 0;
}

void
store_free(struct lwckv_store *store)
{
	pthread_mutex_lock(&g_stores_lock);
	TAILQ_REMOVE(&g_stores, store, link);
	pthread_mutex_unlock(&g_stores_lock);
	spdk_poller_unregister(&store->poller);
	store->state = LWCKV_STATE_CLOSING;
	store->closed = true;
	if (store->channel.refs == 0) {
		store_destroy(store);
	}
}

struct lwckv_store *
lwckv_next_store(struct lwckv_store *store)
{
	pthread_mutex_lock(&g_stores_lock);
	do {
		store = store == NULL ? TAILQ_FIRST(&g_stores) : TAILQ_NEXT(store, link);
	} while (store != NULL && store->thread != spdk_get_thread());
	pthread_mutex_unlock(&g_stores_lock);
	return store;
}

struct lwckv_store *
lwckv_find_store(const char *name)
{
	struct lwckv_store *store = lwckv_next_store(NULL);

	while (store != NULL && strcmp(store->opts.name, name) != 0) {
		store = lwckv_next_store(store);
	}
	return store;
}

struct lwckv_channel *
lwckv_get_channel(struct lwckv_store *store)
{
	if (spdk_get_thread() != store->thread) {
		cause_set("store '%s' belongs to another thread", store->opts.name);
		return NULL;
	}
	store->channel.refs++;
	return &store->channel;
}

void
lwckv_put_channel(struct lwckv_channel *channel)
{
	if (--channel->refs == 0 && channel->store->closed) {
		store_destroy(channel->store);
	}
}

int
store_check(const struct lwckv_store *store, bool writing)
{
	const char *name = store->opts.name;

	switch (store->state) {
	case LWCKV_STATE_ONLINE:
		return 0;
	case LWCKV_STATE_READ_ONLY:
		return writing ? fail(-EROFS, "store '%s' is read-only: %s", name, store->reason)
			       : 0;
	case LWCKV_STATE_WAITING:
		return fail(-EAGAIN, "store '%s' is waiting for bdev '%s'", name,
			    store->opts.bdev_name);
	case LWCKV_STATE_RECOVERING:
		return fail(-EAGAIN, "store '%s' is recovering: try again", name);
	case LWCKV_STATE_FAILED:
		return fail(-EIO, "store '%s' has failed: %s", name, store->reason);
	default:
		return fail(-ENODEV, "store '%s' is being closed", name);
	}
}

void
store_fail(struct lwckv_store *store, int rc)
{
	if (store->state == LWCKV_STATE_FAILED) {
		return;
	}
	snprintf(store->reason, sizeof(store->reason), "%s", cause_get());
	compactor_fail(&store->compactor, rc);
	if (store->open_fn == NULL && rc != -ECANCELED) {
		SPDK_ERRLOG("store '%s' has failed: %s\n", store->opts.name, store->reason);
	}
	if (store->state != LWCKV_STATE_CLOSING) {
		store->state = LWCKV_STATE_FAILED;
	}
}
