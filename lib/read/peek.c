/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A get on another thread than the store's first tries the hot index, with no message and no lock.
 * So cached gets use every reactor that has a channel.
 */

#include "read/read.h"

/* One get in so many goes to the store all the same, which so learns what is hot. */
#define PEEK_SAMPLE 64U

bool
peek_value(struct lwckv_channel *channel, struct key key, size_t bytes_max,
	   struct lwckv_result *result)
{
	struct lwckv_store *store = channel->store;
	struct peeks *peeks = &store->peeks;
	struct record record;

	if (++channel->gets % PEEK_SAMPLE == 0) {
		peek_report(channel);
		return false;
	}
	/* Either the store sees this, or we see that it has closed the way. */
	channel->peeking = true;

	bool found =
		peeks->open && store->close_request == CLOSE_NOT_ASKED &&
		hot_peek(&store->buffer.hot, key,
			 (struct iovec){channel->peeked, spdk_min(bytes_max, INLINE_BYTES_MAX)},
			 &record, &peeks->erased_seq) &&
		record.seq <= peeks->settled_seq;

	atomic_store_explicit(&channel->peeking, false, memory_order_release);
	if (found) {
		*result = (struct lwckv_result){.version = record.seq, .size = record.value_bytes};
		channel->peeks++;
	}
	return found;
}

bool
peek_get(struct lwckv_channel *channel, const struct get_args *args, struct lwckv_result *result)
{
	bool found = args->opts.snapshot == 0 && args->opts.offset == 0 && args->value.count > 0 &&
		     args->value.iov->iov_len > 0 &&
		     peek_value(channel, args->key, args->value.iov->iov_len, result);

	if (found) {
		memcpy(args->value.iov->iov_base, channel->peeked, result->size);
	}
	return found;
}

void
peek_report(struct lwckv_channel *channel)
{
	if (channel->peeks > 0) {
		channel->store->peeks.count += channel->peeks;
		channel->peeks = 0;
	}
}

/* A store costs the readers their cache line, so it is made only for a change. */
static void
peek_set(_Atomic uint64_t *to, uint64_t value)
{
	if (atomic_load_explicit(to, memory_order_relaxed) != value) {
		atomic_store_explicit(to, value, memory_order_release);
	}
}

void
peek_poll(struct lwckv_store *store)
{
	struct peeks *peeks = &store->peeks;
	const struct log *log = &store->buffer.log;
	const struct erasures *erasures = store->manifest.shape.erasures;
	bool open = store->state == LWCKV_STATE_ONLINE || store->state == LWCKV_STATE_READ_ONLY;
	uint64_t count = atomic_load_explicit(&peeks->count, memory_order_relaxed);

	peek_set(&peeks->settled_seq,
		 log->wanted_seq > log->durable.seq ? log->durable.seq : log->written.seq);
	if (erasures->count == 0) {
		peek_set(&peeks->erased_seq, 0);
	}
	if (spdk_unlikely(open != peeks->open)) {
		peek_set(&peeks->erased_seq,
			 erasures_within(erasures, KEY_LOWEST, KEY_LOWEST, UINT64_MAX));
		peeks->open = open;
	}
	store->buffer.hot.recent_reads +=
		(uint32_t)(count - peeks->counted) * store->buffer.policy.flushes;
	peeks->counted = count;
}

bool
peek_stop(struct lwckv_store *store)
{
	const struct lwckv_channel *channel;
	bool stopped = true;

	store->peeks.open = false;
	pthread_mutex_lock(&store->lock);
	LIST_FOREACH(channel, &store->channels, link) {
		stopped &= !channel->peeking;
	}
	pthread_mutex_unlock(&store->lock);
	return stopped;
}
