/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Channels. A call on another thread than the store's travels there and back as a message of its
 * channel's, through two mailboxes. SPDK's own messages would abort when they run out.
 */

#include "api/api.h"
#include "read/read.h"

struct message {
	struct mail mail;
	struct lwckv_channel *channel;
	/* Its callback is ours, and these are the caller's. */
	struct call call;
	lwckv_op_fn cb_fn;
	void *cb_arg;
	int rc;
	struct lwckv_result result;
	char cause[CAUSE_BYTES];
};

static struct message *
message_of(struct mail *mail)
{
	return SPDK_CONTAINEROF(mail, struct message, mail);
}

static void
message_answer(void *arg, int rc, const struct lwckv_result *result)
{
	struct message *message = arg;

	message->rc = rc;
	message->result = *result;
	if (rc != 0) {
		memcpy(message->cause, cause_get(), strlen(cause_get()) + 1);
	}
	mailbox_post(&message->channel->answered, &message->mail);
}

static void
channel_stop_messages(struct lwckv_channel *channel)
{
	spdk_poller_unregister(&channel->poller);
	arena_free(&channel->arena);
}

static int
channel_start_messages(struct lwckv_channel *channel)
{
	channel->poller = spdk_poller_register_named(channel_poll, channel, 0, "lwckv_channel");
	pool_init(&channel->messages, &channel->arena, LWCKV_QUEUE_DEPTH, sizeof(struct message));
	ARENA_ARRAY(&channel->arena, channel->peeked, INLINE_BYTES_MAX);
	if (channel->poller == NULL || channel->arena.rc != 0) {
		channel_stop_messages(channel);
		return fail(-ENOMEM, "the process is out of memory");
	}
	return 0;
}

int
channel_send(struct lwckv_channel *channel, const struct call *call)
{
	if (spdk_unlikely(channel->poller == NULL) && channel_start_messages(channel) != 0) {
		return -ENOMEM;
	}
	if (channel->messages.free == 0) {
		return op_queue_is_full();
	}

	struct message *message = pool_take(&channel->messages);

	message->channel = channel;
	message->cb_fn = call->cb_fn;
	message->cb_arg = call->cb_arg;
	if (call->start == get_start && peek_get(channel, &call->get, &message->result)) {
		message->rc = 0;
		mailbox_post(&channel->answered, &message->mail);
		channel->refs++;
		return 0;
	}
	message->call = *call;
	message->call.cb_fn = message_answer;
	message->call.cb_arg = message;
	if (!mailbox_post(&channel->store->inbox, &message->mail)) {
		pool_put(&channel->messages, message);
		return state_check(channel->store, LWCKV_STATE_CLOSING, "", false);
	}
	channel->refs++;
	return 0;
}

static bool
store_start_backlog(struct lwckv_store *store)
{
	bool busy = false;

	while (store->backlog != NULL && !store->holding) {
		struct message *message = message_of(store->backlog);

		/* A store that does not serve answers at once, whatever is in flight. */
		if (store->serving && store->state <= LWCKV_STATE_READ_ONLY &&
		    !op_has_room(store, message->call.parts + 1)) {
			store->ops.promised = message->call.parts + 1;
			break;
		}
		store->ops.promised = 0;
		store->backlog = message->mail.next;

		int rc = op_start(store, &message->call);

		if (rc != 0) {
			message_answer(message, rc, &(struct lwckv_result){});
		}
		busy = true;
	}
	return busy;
}

bool
store_serve_channels(struct lwckv_store *store, bool last)
{
	bool busy = store_start_backlog(store);

	if (store->backlog == NULL) {
		store->backlog = mailbox_take(&store->inbox, last);
		busy |= store_start_backlog(store);
	}
	return busy;
}

int
channel_poll(void *arg)
{
	struct lwckv_channel *channel = arg;
	struct mail *mail = mailbox_take(&channel->answered, false);
	uint32_t count = 0;

	peek_report(channel);
	for (; mail != NULL; count++) {
		struct message *message = message_of(mail);
		struct lwckv_result result = message->result;

		mail = mail->next;
		if (message->rc != 0) {
			cause_set_literal(message->cause);
		}
		/* Free first, so that the callback can start the next one at full depth. */
		pool_put(&channel->messages, message);
		message->cb_fn(message->cb_arg, message->rc, &result);
	}
	if (channel == &channel->store->channel &&
	    channel->messages.free == channel->messages.count) {
		channel_stop_messages(channel);
	}
	if (count > 0) {
		channel->refs -= count - 1;
		lwckv_put_channel(channel);
	}
	return count > 0 ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
}

static void
channel_free(struct lwckv_channel *channel)
{
	channel_stop_messages(channel);
	free(channel);
}

static struct lwckv_channel *
channel_create(struct lwckv_store *store)
{
	struct lwckv_channel *channel = calloc(1, sizeof(*channel));

	if (channel == NULL) {
		return NULL;
	}
	channel->store = store;
	channel->thread = spdk_get_thread();
	if (channel_start_messages(channel) != 0) {
		free(channel);
		return NULL;
	}
	pthread_mutex_lock(&store->lock);
	LIST_INSERT_HEAD(&store->channels, channel, link);
	pthread_mutex_unlock(&store->lock);
	return channel;
}

struct lwckv_channel *
lwckv_get_channel(struct lwckv_store *store)
{
	struct lwckv_channel *channel = &store->channel;

	if (spdk_get_thread() != store->thread) {
		pthread_mutex_lock(&store->lock);
		LIST_FOREACH(channel, &store->channels, link) {
			if (channel->thread == spdk_get_thread()) {
				break;
			}
		}
		pthread_mutex_unlock(&store->lock);
	}
	if (channel == NULL &&
	    (spdk_get_thread() == NULL || (channel = channel_create(store)) == NULL)) {
		cause_set("a channel needs an SPDK thread, and memory");
		return NULL;
	}
	if (channel->refs++ == 0) {
		store->refs++;
	}
	return channel;
}

void
lwckv_put_channel(struct lwckv_channel *channel)
{
	struct lwckv_store *store = channel->store;

	if (--channel->refs > 0) {
		return;
	}
	if (channel != &store->channel) {
		pthread_mutex_lock(&store->lock);
		LIST_REMOVE(channel, link);
		pthread_mutex_unlock(&store->lock);
		channel_free(channel);
	}
	store_unref(store);
}

/* A channel of no thread, which sends no messages. */
struct lwckv_peeker {
	_Alignas(SPDK_CACHE_LINE_SIZE) struct lwckv_channel channel;
};

struct lwckv_peeker *
lwckv_peeker_create(struct lwckv_store *store)
{
	struct lwckv_peeker *peeker = aligned_alloc(SPDK_CACHE_LINE_SIZE, sizeof(*peeker));

	if (peeker == NULL) {
		return NULL;
	}
	peeker->channel = (struct lwckv_channel){.store = store, .refs = 1};
	peeker->channel.peeked = arena_take_sparse(&peeker->channel.arena, INLINE_BYTES_MAX, 1);
	if (peeker->channel.peeked == NULL) {
		free(peeker);
		return NULL;
	}
	store->refs++;
	pthread_mutex_lock(&store->lock);
	LIST_INSERT_HEAD(&store->channels, &peeker->channel, link);
	pthread_mutex_unlock(&store->lock);
	return peeker;
}

void
lwckv_peeker_free(struct lwckv_peeker *peeker)
{
	if (peeker != NULL) {
		lwckv_put_channel(&peeker->channel);
	}
}

const void *
lwckv_peek(struct lwckv_peeker *peeker, const void *key, size_t key_len,
	   struct lwckv_result *result)
{
	return key != NULL && key_len > 0 && key_len <= KEY_BYTES_MAX &&
			       peek_value(&peeker->channel, (struct key){key, (uint32_t)key_len},
					  SIZE_MAX, result)
		       ? peeker->channel.peeked
		       : NULL;
}
