/* SPDX-License-Identifier: BSD-3-Clause */

/* The list of stores. */

#include "api/api.h"

#include "spdk/env.h"

#include "util/reactor.h"

static TAILQ_HEAD(, lwckv_store) g_stores = TAILQ_HEAD_INITIALIZER(g_stores);
static pthread_mutex_t g_stores_lock = PTHREAD_MUTEX_INITIALIZER;

#define STORE_STRINGS(opts) \
	{ \
		&(opts).name, &(opts).bdev_name, &(opts).capacity_bdev_name, &(opts).pm_path, \
			&(opts).core_mask, &(opts).log_bdev_name \
	}

const char *
lwckv_last_error(void)
{
	return cause_get();
}

void
store_unref(struct lwckv_store *store)
{
	const char **strings[] = STORE_STRINGS(store->opts);

	if (atomic_fetch_sub(&store->refs, 1) == 1) {
		for (size_t i = 0; i < SPDK_COUNTOF(strings); i++) {
			free((void *)*strings[i]);
		}
		pthread_mutex_destroy(&store->lock);
		free(store);
	}
}

static int
store_list(struct lwckv_store *store)
{
	struct lwckv_store *other;

	pthread_mutex_lock(&g_stores_lock);
	TAILQ_FOREACH(other, &g_stores, home.link) {
		if (strcmp(other->opts.name, store->opts.name) == 0) {
			break;
		}
	}
	if (other == NULL) {
		TAILQ_INSERT_TAIL(&g_stores, store, home.link);
	}
	pthread_mutex_unlock(&g_stores_lock);
	if (other != NULL) {
		return fail(-EBUSY,
			    "a store named '%s' is already open, or has failed: close it first, or "
			    "use another name",
			    store->opts.name);
	}
	return 0;
}

void
store_unlist(struct lwckv_store *store)
{
	pthread_mutex_lock(&g_stores_lock);
	TAILQ_REMOVE(&g_stores, store, home.link);
	pthread_mutex_unlock(&g_stores_lock);
}

static int
store_copy_opts(struct lwckv_store *store, const struct lwckv_store_opts *opts)
{
	const char **strings[] = STORE_STRINGS(store->opts);
	struct spdk_uuid uuid;
	int rc = 0;

	store->opts = *opts;
	store->opts.uuid = NULL;
	/* One size serves, whatever the buffer is made of. */
	store->opts.pm_size_bytes |= opts->buffer_bytes;
	for (size_t i = 0; i < SPDK_COUNTOF(strings); i++) {
		*strings[i] = strdup(*strings[i] != NULL ? *strings[i] : "");
		rc = *strings[i] == NULL ? fail(-ENOMEM, "the process is out of memory") : rc;
	}
	if (opts->uuid != NULL && spdk_uuid_parse(&uuid, opts->uuid) == 0) {
		spdk_uuid_fmt_lower(store->uuid, sizeof(store->uuid), &uuid);
	}
	return rc;
}

static int
store_choose_thread(struct lwckv_store *store)
{
	struct spdk_cpuset cores;
	int rc = reactor_parse_mask(store->opts.core_mask, &cores);

	if (rc != 0) {
		return rc;
	}
	store->core = store->opts.spread ? reactor_least_used(&cores) : spdk_env_get_current_core();
	store->thread = store->opts.spread ? reactor_get(store->core, true) : store->home.thread;
	store->channel = (struct lwckv_channel){.store = store, .thread = store->thread};
	return store->thread != NULL ? 0 : -ENOMEM;
}

int
store_alloc(const struct lwckv_store_opts *opts, struct lwckv_store **result)
{
	struct lwckv_store *store = calloc(1, sizeof(*store));

	if (store == NULL) {
		return fail(-ENOMEM, "the process is out of memory");
	}
	store->refs = 1;
	store->home.thread = spdk_get_thread();
	store->wanted_options.opts_size = sizeof(store->wanted_options);
	pthread_mutex_init(&store->lock, NULL);
	flow_queue_init(&store->queue);

	int rc = store_copy_opts(store, opts);

	if (rc == 0 && (rc = store_list(store)) == 0 && (rc = store_choose_thread(store)) != 0) {
		store_unlist(store);
	}
	if (rc != 0) {
		store_unref(store);
		return rc;
	}
	*result = store;
	return 0;
}

struct lwckv_store *
lwckv_next_store(struct lwckv_store *store)
{
	pthread_mutex_lock(&g_stores_lock);
	do {
		store = store == NULL ? TAILQ_FIRST(&g_stores) : TAILQ_NEXT(store, home.link);
	} while (store != NULL && store->home.thread != spdk_get_thread());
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
