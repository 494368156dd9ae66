/* SPDX-License-Identifier: BSD-3-Clause */

/* The public calls: they check their arguments, and bring them to the store's thread. */

#ifndef LWCKV_API_API_H
#define LWCKV_API_API_H

#include "store/op.h"

/* On any other thread, or while the store holds its calls. */
int channel_send(struct lwckv_channel *channel, const struct call *call);

static inline int
channel_call(struct lwckv_channel *channel, const struct call *call)
{
	assert(spdk_get_thread() == channel->thread);
	if (call->cb_fn == NULL) {
		return fail(-EINVAL, "the callback is NULL");
	}
	return channel->poller == NULL && !channel->store->holding ? op_start(channel->store, call)
								   : channel_send(channel, call);
}

/* Copies the options, lists the store under its name, and finds it a thread. */
int store_alloc(const struct lwckv_store_opts *opts, struct lwckv_store **store);
void store_unlist(struct lwckv_store *store);
void store_unref(struct lwckv_store *store);

/* Has the store's thread start its poller and its lifecycle. */
void store_launch(struct lwckv_store *store);
int store_poll(void *store);

/* On the home thread: makes the callbacks that were noticed. The store may be gone afterwards. */
int store_announce(void *store);

/* On the store's thread: starts the calls from other threads. With `last`, no more are taken. */
bool store_serve_channels(struct lwckv_store *store, bool last);

/* On a channel's thread: makes the callbacks of the calls that were answered. */
int channel_poll(void *channel);

/* Copies as much of the caller's struct as both sides know over the defaults. */
int opts_copy(void *to, size_t size, const void *from, const void *reserved, size_t reserved_bytes);

#define OPTS_COPY(to, from) \
	opts_copy(to, sizeof(*(to)), from, (to)->reserved, sizeof((to)->reserved))

/* Copies and checks the caller's options. */
int scan_take_opts(struct lwckv_scan_opts *opts, const struct lwckv_scan_opts *theirs);

#endif
