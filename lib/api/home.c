/* SPDX-License-Identifier: BSD-3-Clause */

/* Between a store's thread and the thread that opened it, which may be the same. */

#include "api/api.h"
#include "lifecycle/lifecycle.h"

#include "spdk/log.h"

#include "util/reactor.h"

static void
store_start(void *arg)
{
	struct lwckv_store *store = arg;

	reactor_set_polling(true);
	store->poller = spdk_poller_register_named(store_poll, store, 0, "lwckv");
	open_begin(store);
}

void
store_launch(struct lwckv_store *store)
{
	struct home *home = &store->home;

	if (store->thread == home->thread) {
		store_start(store);
		return;
	}
	reactor_set_polling(true);
	store_publish(store);
	home->poller = spdk_poller_register_named(store_announce, store, 0, "lwckv_home");
	/* Kept, so that getting a channel for each call is cheap here. */
	home->channel = lwckv_get_channel(store);
	spdk_thread_send_msg(store->thread, store_start, store);
}

/* One that had failed, or was not open yet, has done none of the close's steps. */
static int
store_close_result(const struct lwckv_store *store)
{
	if (store->life.close_started) {
		return fail(store->life.rc, "%s", store->reason);
	}
	if (store->close_request == CLOSE_AND_ERASE) {
		return fail(-EIO, "%s", store->reason);
	}
	if (store->close_request == CLOSE_WITH_FLUSH && store->life.unflushed) {
		return fail(-EIO,
			    "the store is closed, but it had failed and could not flush: its "
			    "last writes are in its %s",
			    store->wal.medium == LOG_IN_PM ? "PM file, so keep that" : "log");
	}
	return 0;
}

/* The store's thread has let go of it, so all of it may be read. */
static void
store_announce_end(struct lwckv_store *store)
{
	struct home *home = &store->home;
	int rc = store->life.rc;

	if (home->open_fn == NULL && home->plan_fn == NULL) {
		SPDK_NOTICELOG("store '%s' is closed\n", store->opts.name);
	}
	store_unlist(store);
	spdk_poller_unregister(&home->poller);
	if (home->channel != NULL) {
		/* Answers come before the close's callback. */
		channel_poll(home->channel);
		lwckv_put_channel(home->channel);
	}
	if (store->thread == home->thread && store->channel.poller != NULL) {
		channel_poll(&store->channel);
	}
	cause_set("%s", store->reason);
	if (home->plan_fn != NULL) {
		home->plan_fn(home->open_arg, rc == 0 ? &store->life.plan : NULL, rc);
	} else if (home->open_fn != NULL) {
		home->open_fn(home->open_arg, NULL, rc);
	}
	if (home->close_fn != NULL) {
		home->close_fn(home->close_arg, store_close_result(store));
	}
	store_unref(store);
}

int
store_announce(void *arg)
{
	struct lwckv_store *store = arg;
	struct home *home = &store->home;

	if (atomic_load_explicit(&store->notices, memory_order_relaxed) == 0) {
		return SPDK_POLLER_IDLE;
	}

	uint32_t notices = atomic_exchange(&store->notices, 0);
	enum lwckv_state state = store_report(store)->info.state;

	if (notices & NOTICE_OPENED) {
		lwckv_open_fn open_fn = home->open_fn;

		home->open_fn = NULL;
		home->announced_state = store->opts.wait ? state : home->announced_state;
		open_fn(home->open_arg, store, 0);
	}
	if (notices & NOTICE_ENDED) {
		store_announce_end(store);
	} else if (home->open_fn == NULL && home->plan_fn == NULL &&
		   state != home->announced_state) {
		home->announced_state = state;
		if (store->opts.event_fn != NULL) {
			store->opts.event_fn(store->opts.event_arg, store, state);
		}
	}
	return SPDK_POLLER_BUSY;
}
